"""The slips that can be told from a wrong gradient and the right one, as two arrays.

A slip is named only if making it turns the right gradient into the wrong one.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from .problem import Array

Shape = tuple[int, ...]


@dataclass
class Comparison:
    """A claimed `gradient` beside the right one, which is known at the flat positions `members`."""

    gradient: Array
    members: Array
    right: Array
    tolerance: Array

    @property
    def whole(self) -> bool:
        return bool(len(self.members) == self.gradient.size)

    @property
    def given(self) -> Array:
        return self.gradient.ravel()[self.members]

    @property
    def off(self) -> Array:
        return ~(abs(self.given - self.right) <= self.tolerance)

    def fits(self, guess: Array, given: Array | None = None) -> bool:
        """Whether `guess`, which is made from the right gradient, is what was claimed."""
        given, guess = self.given if given is None else given, np.ravel(guess)
        sharp = self.tolerance <= 1e-2 * abs(self.right).max()
        if not (sharp & self.off).any():
            return False
        # It must explain the disagreement, and not merely be as close as the right gradient is.
        disagreement = abs(self.given - self.right)[sharp & self.off].max()
        slack = 1e-4 * abs(given) + self.tolerance[sharp].max() * len(given)
        return bool((abs(guess - given) <= np.minimum(slack, disagreement / 50))[sharp].all())

    def factor(self) -> tuple[float, float] | None:
        """The claim as a multiple of the right gradient, if it is one, and how uncertain that is."""
        given, right, tolerance = self.given, self.right, self.tolerance
        k = int(np.argmax(np.nan_to_num(abs(right) / tolerance)))
        factor, doubt = given[k] / right[k], tolerance[k] / abs(right[k])
        slack = (1 + abs(factor)) * (tolerance + doubt * abs(right))
        slack += min(1e-4, abs(factor - 1) / 10) * abs(given)
        scaled = (abs(given - factor * right) <= slack).all() and 0 < abs(factor) < np.inf
        if scaled and self.off[k] and doubt < 0.02:
            return float(factor), float(1e-4 + doubt * max(1, 1 / abs(factor)))
        return None


def in_values(found: Comparison, sizes: Collection[int]) -> Iterator[str]:
    """`sizes` are the lengths of the axes in play."""
    given, right = found.given, found.right
    if not np.isfinite(given).all():
        yield "the rule gives NaN or infinity, but the derivative is finite: look for 0/0 or an overflow"
    if not found.gradient.any():
        yield (
            "the gradient is all zeros: a term is missing, a mask lets nothing through, or the graph is cut "
            "(.data, .item(), .detach())"
        )
    if not (scaled := found.factor()):
        return
    factor, doubt = scaled
    if abs(factor + 1) < doubt:
        yield "wrong sign: the gradient is -1 times the right one"
    size = max(abs(factor), 1 / abs(factor))
    n, large = round(size), abs(factor) > 1
    # Any one number is some multiple of another. It takes a second, unlike it, to make that a pattern.
    sure = np.sum(abs(given - right) > 10 * found.tolerance) > 1
    if n > 1 and abs(size - n) < min(doubt * n, 0.5) and (n in sizes or n <= (100 if sure else 10)):
        text = f"a constant factor: the gradient is {n} times too {'large' if large else 'small'}"
        text += ", with the wrong sign" if factor < 0 else ""
        if n in sizes and n > 2:
            slip = "missing, or a sum used for a mean" if large else "too many, or a mean used for a sum"
            text += f". {n} is the length of an axis: is a division by m {slip}?"
        yield text
    if sure:
        yield f"a constant factor: the gradient is {factor:.7g} times the right one"


def in_arrangement(found: Comparison) -> Iterator[str]:
    shape = found.gradient.shape
    if len(shape) > 1 and shape[-1] > 1 < shape[-2]:
        swapped = found.gradient.reshape(*shape[:-2], shape[-1], shape[-2]).mT
        if found.fits(found.right, swapped.ravel()[found.members]):
            yield "a transpose: the gradient is the transpose of the right one"


def in_sums(found: Comparison) -> Iterator[str]:
    if not found.whole or found.gradient.size == 1:
        return
    right = found.right.reshape(found.gradient.shape)
    if found.fits(np.full(right.shape, right.sum())):
        yield f"a sum over the wrong axes: every element holds the sum of all. {keep_axes(right.shape)}"
    if right.size > 2 and found.fits(np.full(right.shape, right.mean())):
        yield f"a mean over the wrong axes: every element holds the mean of all. {keep_axes(right.shape)}"
    for axis in range(right.ndim):
        if found.fits(np.broadcast_to(right.sum(axis, keepdims=True), right.shape)):
            yield f"a sum over the wrong axis: the gradient was also summed over axis {axis}"
    off, resorted = found.off, found.right.copy()
    resorted[np.flatnonzero(off)[np.argsort(found.given[off])]] = np.sort(found.right[off])
    if found.fits(resorted):
        yield "the right values in the wrong places: look at a transpose, a reshape or an index"


def in_parts(found: Comparison) -> Iterator[str]:
    given, right, off = found.given, found.right, found.off
    confirmed = ~off & (abs(right) > 10 * found.tolerance)  # right, and not merely because it is 0
    if off.any() and confirmed.any():
        if not given[off].any():
            yield "the gradient is 0 in places where it should not be: look at a mask, a cut-off or an index"
        if (abs(right) <= found.tolerance)[off].all():
            yield "the gradient is not 0 in places where it should be: look for a mask that is left out"
        if found.fits(np.where(off, -right, right)):
            yield "wrong sign in some elements: look at the sign of each term, or each branch"
    gap = given - right
    if (
        len(gap) > 2
        and found.fits(right + gap.mean())
        and np.ptp(gap) < 1e-3 * min(abs(gap.mean()), np.ptp(right))
    ):
        yield f"a constant term: every element is off by {gap.mean():.4g}"


def keep_axes(shape: Shape) -> str:
    """How to sum a gradient down to `shape`."""
    axes = [k for k, n in enumerate(shape) if n == 1]
    if not axes:
        return "Sum only over the axis of the examples."
    return f"Sum with axis={axes[0] if len(axes) == 1 else tuple(axes)}, keepdims=True."


def in_shape(given: Shape, wanted: Shape, values: tuple[Array, Array] | None = None) -> str | None:
    """Why a gradient has the wrong shape. `values` are the claim and the right gradient, if known."""

    def proportional(undo: Array) -> bool:
        """A second slip, such as a missing division by m, should not hide the first."""
        assert values is not None
        a, b = np.ravel(undo), np.ravel(values[1])
        return bool(abs(a @ b) >= (1 - 1e-4) * np.linalg.norm(a) * np.linalg.norm(b) > 0)

    def same_total() -> bool:
        assert values is not None
        ratio = values[0].sum() / values[1].sum()
        return any(math.isclose(ratio, n, rel_tol=1e-4) for n in (1, *given))

    if math.prod(given) == 1:
        return f"a sum over the wrong axes: it was summed over all entries. {keep_axes(wanted)}"
    squeezed = tuple(n for n in wanted if n != 1)
    if tuple(n for n in given if n != 1) == squeezed and (values is None or proportional(values[0])):
        if len(given) < len(wanted):
            spread = np.broadcast_shapes(given, wanted) if len(given) == 1 and wanted[-1] == 1 else wanted
            harm = f": an update would turn {wanted} into {spread}" if spread != wanted else ""
            return f"a sum without keepdims=True{harm}"
        if len(given) > len(wanted):
            return "an extra axis of length 1: leave keepdims out, or reshape it"
        return "a transpose" + (", or a sum over the wrong axis" if values is None else "")
    if given == wanted[::-1] and (1 not in wanted or (values and proportional(values[0].T))):
        return "a transpose"
    spreads = len(given) >= len(wanted) and all(n in (1, m) for n, m in zip(wanted[::-1], given[::-1]))
    if spreads and values is not None:
        extra = len(given) - len(wanted)
        axes = (*range(extra), *(extra + k for k, n in enumerate(wanted) if n == 1))
        spreads = proportional(values[0].sum(axes)) if squeezed else same_total()
        if not spreads and len(wanted) == 2 and given == (wanted[0],) * 2 and proportional(values[0][0]):
            return f"a sum without keepdims=True, whose {squeezed} was then broadcast against {wanted}"
    if spreads:
        return "a missing sum over the axes along which the input was broadcast"
    if (1 in wanted or len(wanted) == 1) and (values is None or same_total()):
        return f"a sum over the wrong axis. {keep_axes(wanted)}"
    return None
