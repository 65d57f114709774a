"""What the numerical side sees: one flat float64 vector in, one out, and a claim about the gradient."""

from __future__ import annotations

import bisect
import copy
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .report import GradcheckInconclusive

Array = Any
Pullback = Callable[[Array], Array]  # from an upstream gradient to the gradient of every input

EPS = float(np.finfo(np.float64).eps)
SINGLE = float(np.finfo(np.float32).eps)


class Slot(NamedTuple):
    """One argument, parameter or result."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # as the user gave it

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def eps(self) -> float:
        return max(EPS, float(np.finfo(self.dtype).eps)) if self.dtype.kind == "f" else EPS


class Layout:
    """Where each slot lies in a flat vector."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self.slots = list(slots)
        edges = list(itertools.accumulate((slot.size for slot in self.slots), initial=0))
        self.spans = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.size = edges[-1]

    def split(self, flat: Array) -> list[Array]:
        return [flat[span].reshape(slot.shape).copy()[()] for slot, span in zip(self.slots, self.spans)]

    def join(self, parts: Iterable[Array]) -> Array:
        flat = np.empty(self.size)
        for slot, span, part in zip(self.slots, self.spans, parts, strict=True):
            flat[span].reshape(slot.shape)[...] = part
        return flat

    def position(self, i: int) -> int:
        """Which slot holds element `i`."""
        return bisect.bisect_right(self.spans, i, key=lambda span: span.stop)

    def index(self, i: int) -> tuple[int, ...]:
        k = self.position(i)
        return tuple(map(int, np.unravel_index(i - self.spans[k].start, self.slots[k].shape)))

    def label(self, i: int) -> str:
        index = self.index(i)
        return self.slots[self.position(i)].name + (str(list(index)) if index else "")


class Problem:
    """A function at the point `x`. `linearize(x)` gives the pullback that is to be checked.

    `rounding(x, upstream)` is what is known of the rounding inside `upstream @ function(x)`. `tolerance`
    is the user's `rtol`, for a function that is only approximate. Changes of less than `blur` times
    its value count as noise, so that only long steps tell.
    """

    def __init__(
        self,
        inputs: Layout,
        outputs: Layout,
        x: Array,
        function: Callable[[Array], Array],
        linearize: Callable[[Array], Pullback],
        rounding: Callable[[Array, Array], float] = lambda x, upstream: 0.0,
        tolerance: float = 0.0,
        blur: float = 0.0,
    ) -> None:
        self.tolerance, self.blur = tolerance, blur
        self._changes: dict[tuple[int, float], Array] = {}
        self.inputs, self.outputs, self.x = inputs, outputs, x
        self.function, self.linearize, self.rounding = function, linearize, rounding
        self.y = function(x)
        self.require_testable()
        self.pull = linearize(x)
        self.eps = outputs.join(slot.eps for slot in outputs.slots)  # the rounding of each output
        # Agreement to seven digits is enough in float64, and to six in a narrower dtype.
        narrow = any(slot.eps > EPS for slot in inputs.slots + outputs.slots)
        self.rtol = max(8 * SINGLE if narrow else SINGLE, tolerance)
        # Not all ones, which would hide a rule that forgets `g`, or that mixes its entries up.
        self.upstream = signed(np.random.default_rng(0), outputs.size) if outputs.size != 1 else np.ones(1)
        self.gradient = self.pull(self.upstream)
        # A function that returns float32 has rounded its inputs and its steps, however small an output is.
        inner = np.max(abs(self.gradient * x), where=np.isfinite(self.gradient), initial=0)
        self.noise = self.eps * np.where(self.eps > EPS, max(abs(self.y).max(initial=0), inner), abs(self.y))
        self.noise += blur * abs(self.y)

    def require_testable(self) -> None:
        if not (finite := np.isfinite(self.y)).all():
            j = int(np.argmin(finite))
            where = self.point(j if self.y.shape == self.x.shape else None)
            raise GradcheckInconclusive(
                f"the function is not finite at {where}: {self.outputs.label(j)} is {self.y[j]}. "
                "Check it at a point inside its domain."
            )
        if not np.isfinite(self.x).all():
            raise GradcheckInconclusive(f"an input is not finite, so no step leads from it: {self.point()}")
        self.require_repeatable(2)

    def require_repeatable(self, calls: int) -> None:
        for _ in range(calls):
            y = self.function(self.x)
            # Threads may add up in another order each time, which is only rounding.
            if (moved := ~(abs(y - self.y) <= max(16 * EPS, self.tolerance) * abs(self.y))).any():
                j = int(np.argmax(moved))
                raise GradcheckInconclusive(
                    f"the function is random, or keeps state: at the same point, {self.outputs.label(j)} was "
                    f"{self.y[j]} and then {y[j]}. Draw random numbers outside it, or seed them inside it."
                )

    def point(self, i: int | None = None) -> str:
        if i is None and not (finite := np.isfinite(self.x)).all():
            i = int(np.argmin(finite))
        shown = [i] if i is not None else range(self.x.size) if self.x.size <= 4 else []
        return ", ".join(f"{self.inputs.label(k)} = {self.x[k]:.9g}" for k in shown) or "this point"

    def change(self, x: Array) -> Array:
        """How much each output at `x` differs from that at the point; NaN outside the domain."""
        try:
            return self.function(x) - self.y
        except Exception:  # such as a factorisation that fails, or a label that is refused
            return np.full(self.y.shape, np.nan)

    def change_by(self, i: int, step: float) -> Array:
        """`change`, as input `i` alone moves. For one output it is remembered, since a verdict asks often."""
        if self.y.size > 1:
            return self.change(self.moved(i, step))
        if (key := (i, float(self.x[i] + step))) not in self._changes:
            self._changes[key] = self.change(self.moved(i, step))
        return self._changes[key]

    def allowance(self, members: Array) -> Array:
        """How far `tolerance` lets these elements of one input's gradient be off, however small they are.

        That is as far as the largest element, if the function's error can do so much.
        """
        if not self.tolerance:
            return 0.0
        largest = np.nanmax(abs(self.gradient[self.inputs.spans[self.inputs.position(np.min(members))]]))
        return self.tolerance * np.fmin(largest, abs(self.y).max() / abs(self.x[members]))

    def gradient_at(self, x: Array, upstream: Array) -> Array:
        try:
            return self.linearize(x)(upstream)
        except Exception:
            return np.full(x.shape, np.nan)

    def moved(self, i: int, step: float) -> Array:
        x = self.x.copy()
        x[i] += step
        return x

    def slope_at(self, x: Array, i: int) -> float:
        """The claimed derivative by input `i`, at another point."""
        return float(self.gradient_at(x, self.upstream)[i])

    def unit(self, j: int) -> Array:
        """The upstream gradient that picks out output `j`."""
        upstream = np.zeros(self.y.shape)
        upstream[j] = 1
        return upstream

    def at(self, x: Array) -> Problem:
        return Problem(
            self.inputs,
            self.outputs,
            x,
            self.function,
            self.linearize,
            self.rounding,
            self.tolerance,
            self.blur,
        )

    def blurred(self) -> Problem:
        """For a function whose short steps show nothing but its noise."""
        other = copy.copy(self)
        other.blur = self.tolerance
        return other.at(self.x)

    def of(
        self, outputs: Layout, function: Callable[[Array], Array], linearize: Callable[[Array], Pullback]
    ) -> Problem:
        """Another function, at the same point."""
        return Problem(
            self.inputs, outputs, self.x, function, linearize, tolerance=self.tolerance, blur=self.blur
        )

    def weighted(self, upstream: Array) -> Problem:
        """The scalar `sum(upstream * out)`, whose gradient the rules give for just this upstream."""

        def linearize(x: Array) -> Pullback:
            gradient = self.linearize(x)(upstream)
            return lambda u: u[0] * gradient

        name = "sum(g * out)" if upstream.size > 1 else f"({upstream[0]:g} * out)"
        out = Layout([Slot(name, (), max(self.outputs.slots, key=lambda slot: slot.eps).dtype)])
        return self.of(out, lambda x: (upstream * self.function(x)).sum()[None], linearize)

    def nonlinear(self) -> Array:
        """The inputs whose gradient fails to scale with the upstream one, as every right gradient does."""
        scaled = self.pull(-64 * self.upstream)  # a power of two, so that it is exact
        slack = self.tolerance * np.nanmax(abs(scaled)) if self.tolerance else 1e-300
        return abs(scaled + 64 * self.gradient) > 1e-6 * abs(scaled) + slack

    def is_elementwise(self, span: slice) -> bool:
        """Whether each input in `span` moves the output in the same place, and no other."""
        size = span.stop - span.start
        if size != self.y.size:
            return False
        rng = np.random.default_rng(0)
        step = 2.0**-10 * signed(rng, size) * np.where(self.x[span] == 0, 1, self.x[span])
        order = rng.permutation(size)
        for bit in range(min(4, (size - 1).bit_length())):
            for side in (0, 1):
                still, x = (order >> bit & 1) == side, self.x.copy()
                x[span] += np.where(still, 0, step)
                if self.change(x)[still].any():
                    return False
        return True


def signed(rng: np.random.Generator, size: int) -> Array:
    """Random numbers of either sign, from 1/2 to 1 in size and as unlike each other as 12 bits allow.

    None is near 0, where it would hide an element, and so few bits keep small steps exact.
    """
    magnitudes = np.resize(rng.permutation(2048), size) + 2048
    return rng.choice([-1.0, 1.0], size) * magnitudes / 4096
