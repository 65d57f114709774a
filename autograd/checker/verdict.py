"""The careful judgement of one entry of the Jacobian. Nothing else may call a gradient wrong."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from .approximate import Approximate, fine_noise, solver_noise
from .problem import EPS, Array, Layout, Problem, Slot, signed
from .rounding import in_function, in_rule
from .slopes import SAFETY, STRETCH, TINY, Slopes, along_axis, steps_for

SHARES = np.array([1, 0.83, 0.61, 0.43, 0.23, 0.13, 1 / 16, 0])  # of a step; uneven, to miss no period


class Entry(NamedTuple):
    """The derivative of output `j` by input `i`."""

    problem: Problem
    i: int
    j: int
    analytic: float
    left: float  # the numerical derivative from each side; they differ only at a kink
    right: float
    tolerance: float
    # "singular": there is no finite derivative. "isolated": wrong at the very point, and right beside it.
    status: Literal["right", "wrong", "isolated", "singular"] = "right"

    @property
    def kink(self) -> bool:
        return self.left != self.right

    def distance(self, value: float) -> float:
        """How far `value` lies outside the numerical derivatives."""
        low, high = sorted((self.left, self.right))
        return max(low - value, value - high, 0.0) if math.isfinite(value) else math.inf

    @property
    def miss(self) -> float:
        return self.distance(self.analytic)

    @property
    def agrees(self) -> bool:
        return self.miss <= self.tolerance < math.inf


def compare(problem: Problem, i: int, j: int, analytic: float, slopes: Slopes, column: int) -> Entry:
    sides = (slopes.left, slopes.right) if slopes.kink[column] else (slopes.best,) * 2
    left, right = (float(side.value[column]) for side in sides)
    error = max(float(side.error[column]) for side in sides)
    return Entry(
        problem, i, j, analytic, left, right, SAFETY * error + problem.rtol * max(abs(left), abs(right))
    )


def judge(problem: Problem, i: int, j: int, reach: float = 1.0) -> Entry:
    """Try every innocent explanation of a disagreement, the cheapest first."""
    single = one_output(problem, j)
    analytic = float(single.gradient[i])

    def measure(stretch: float, noise: float = 0.0) -> tuple[Entry, Slopes]:
        slopes = along_axis(single, i, steps_for(problem.x[i], stretch, reach), noise)
        entry = compare(problem, i, j, analytic, slopes, 0)
        return entry._replace(tolerance=max(entry.tolerance, single.allowance(i))), slopes

    entry, slopes = measure(STRETCH)
    if not math.isfinite(analytic):
        return entry._replace(status="wrong" if _is_finite(entry, slopes) else "singular")
    if entry.agrees or entry.tolerance == math.inf:
        return entry
    # An error estimate can be unlucky, but hardly on two ladders alike.
    other, _ = measure(0.59)
    if abs(other.miss - entry.miss) > entry.miss / 2 or other.agrees:
        return entry._replace(tolerance=2 * entry.miss)

    isolated = _right_beside(single, entry, slopes)
    if isolated:
        low, high = _range_around(single, i)
        if low <= analytic <= high:
            return entry._replace(left=low, right=high)
    noise = max(EPS * abs(single.y[0]), float(slopes.best.noise[0]), TINY)
    if not (isolated and entry.kink):
        known = problem.rounding(problem.x, problem.unit(j))
        for hidden in chain([known], in_function(single, i, (entry.left, entry.right), entry.miss, noise)):
            noise = max(noise, hidden)
            entry, _ = measure(STRETCH, noise)
            if entry.agrees:
                return entry
        if _right_closely(single, entry, noise) or entry.miss <= 8 * in_rule(single, i, entry.miss):
            return entry._replace(tolerance=2 * entry.miss)
    problem.require_repeatable(8)
    if not isolated and not problem.blur:
        label = f"d {problem.outputs.label(j)} / d {problem.inputs.label(i)}"
        share = solver_noise(single, i, entry.miss, noise)
        if share and problem.tolerance:
            return entry._replace(tolerance=2 * entry.miss)
        if share := share or fine_noise(single, i, entry.miss):
            raise Approximate(label, share)
    return entry._replace(status="isolated" if isolated else "wrong")


def one_output(problem: Problem, j: int) -> Problem:
    if problem.y.size == 1:
        return problem
    slot, unit = problem.outputs.slots[problem.outputs.position(j)], problem.unit(j)

    def linearize(x: Array) -> Callable[[Array], Array]:
        pull = problem.linearize(x)
        return lambda u: pull(u * unit)

    out = Layout([Slot(problem.outputs.label(j), (), slot.dtype)])
    return problem.of(out, lambda x: problem.function(x)[j : j + 1], linearize)


def _is_finite(entry: Entry, slopes: Slopes) -> bool:
    """Whether the quotients settle on each side that has values, rather than grow without end."""
    scale = max(abs(entry.problem.x[entry.i]), 1.0)
    rounding = 1e3 * (entry.problem.eps[entry.j] * abs(entry.problem.y[entry.j]) + TINY) / scale
    sides = [side for side in (slopes.left, slopes.right) if side.error[0] < math.inf]
    negligible = max(rounding, 1e-9 * min(slopes.span[0] / scale, 1.0))
    return bool(sides) and all(side.error[0] <= 1e-2 * abs(side.value[0]) + negligible for side in sides)


def _right_closely(single: Problem, entry: Entry, noise: float) -> bool:
    """Whether the rule follows fine detail, which the steps that gave the numerical value jumped over.

    Over a step `t` the disagreement changes the function by `miss * t`, which must rise above the noise.
    Over the shortest such step, the rule either swings too wildly to be tested, or adds up to the change.
    """
    i, x = entry.i, single.x[entry.i]
    ulp = float(np.spacing(max(abs(x), TINY)))
    noise += EPS * np.nansum(abs(single.gradient * single.x))  # what rounding the inputs would do
    shortest = max(32 * noise / entry.miss, 16 * ulp)
    gaps = []
    for step in ((x - shortest) - x, (x + shortest) - x):
        offsets = np.copysign(np.maximum(SHARES * shortest, ulp), step)  # a value for the point is no swing
        claims = np.array([single.slope_at(single.moved(i, t), i) for t in offsets])
        if (known := np.isfinite(claims)).sum() > 3:
            trend = np.polyfit(SHARES[known], claims[known], 2)
            if np.ptp((claims - np.polyval(trend, SHARES))[known]) >= entry.miss / 8:
                return True
            quotient = single.change(single.moved(i, step))[0] / step
            gaps += [trend @ [1 / 3, 1 / 2, 1] - quotient, trend[-1] - entry.analytic]
    return bool(gaps) and all(abs(gap) < entry.miss / 4 for gap in gaps)


def _right_beside(single: Problem, entry: Entry, slopes: Slopes) -> bool:
    """Whether the rule agrees with the numerical derivative as soon as the input moves, either way."""
    step = 2.0**-40 * max(abs(single.x[entry.i]), 1e-3)
    for sign, side in ((-1, slopes.left), (1, slopes.right)):
        beside = single.slope_at(single.moved(entry.i, sign * step), entry.i)
        if side.error[0] < math.inf and not abs(beside - side.value[0]) <= entry.miss / 100:
            return False
    return True


def _range_around(single: Problem, i: int) -> tuple[float, float]:
    """The least and the greatest claim as all inputs move a little.

    Where kinks meet, as in the median of three equal values, a move along one axis meets only some sides.
    """
    rng, size = np.random.default_rng(5), single.x.size
    ramp = np.linspace(0.5, 1, size)  # breaks ties by position, as a stable sort does
    steps = 2.0**-30 * np.maximum(abs(single.x), 1e-3)
    moves = [ramp, -ramp, *[signed(rng, size) for _ in range(8)]]
    near = [single.slope_at(single.x + steps * v, i) for v in moves]
    return min(near), max(near)
