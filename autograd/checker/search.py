"""Finding the entries of the Jacobian that deserve a careful look.

One random direction tests all inputs at once. If it shows a disagreement, halving the outputs and then the
inputs leads to one entry, for `judge`. Inputs that no direction tests sharply are then taken one by one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator

import numpy as np

from .problem import EPS, Array, Problem, signed
from .report import GradcheckInconclusive
from .slopes import RATIO, SAFETY, TINY, Slope, Slopes, along_axis, along_direction, ladder, steps_for
from .verdict import Entry, compare, judge

STEPS = ladder(0.5, 2.0**-39)  # powers of two, so that `x + step * direction` is exact
SHARP = 1e-6  # an input is done with once an error of this share of its gradient would have shown
MANY_OUTPUTS = 2000
LEADS = 6  # how many disagreements of one screening may prove innocent before it is given up


class Outputs:
    """Numerical slopes of the outputs, each weighted so that all are equally uncertain.

    This is what keeps a large output from drowning a tiny one.
    """

    def __init__(self, problem: Problem, v: Array, slope: Slope, error: Array, signs: Array) -> None:
        self.problem, self.v = problem, v
        usable = error < np.inf
        self.slopes = np.where(usable, slope.value, 0)
        moving = error[usable & (self.slopes != 0)]
        self.error = error = np.maximum(error, moving.min() if moving.size else TINY)
        self.unit = float(np.median(error[usable])) if usable.any() else math.inf
        self.weights = np.where(usable, signs * np.minimum(self.unit / error, 1e30), 0)
        if error.size == 1:
            self.weights = 1.0 * usable
        self.gradient = problem.pull(self.weights)
        # The signs are random, so the outputs' errors add up as the square root of their number.
        rounding = 16 * EPS * abs(self._along(abs(self.gradient), abs(v)))
        self.tolerance = SAFETY * self.unit * math.sqrt(max(usable.sum(), 1)) + rounding
        self.residual = self._along(self.gradient, v) - float(self.weights @ self.slopes)

    @staticmethod
    def _along(gradient: Array, v: Array) -> float:
        return float(gradient[v != 0] @ v[v != 0])

    @property
    def agree(self) -> bool:
        return abs(self.residual) <= self.tolerance

    def suspect(self) -> tuple[int, float]:
        """An output that disagrees, and by how much. This takes backward passes only."""

        def residual(part: Array) -> float:
            weights = np.zeros(self.weights.shape)
            weights[part] = self.weights[part]
            return self._along(self.problem.pull(weights), self.v) - float(weights @ self.slopes)

        j, share = _halve(np.flatnonzero(self.weights), self.residual, residual)
        return j, share / self.weights[j]


def _halve(members: Array, total: float, residual: Callable[[Array], float]) -> tuple[int, float]:
    """Follow the larger part of a residual that is a sum over `members`, down to one of them."""
    while len(members) > 1:
        first, second = np.array_split(members, 2)
        part = residual(first)
        rest = total - part if math.isfinite(total - part) else residual(second)
        members, total = (second, rest) if abs(rest) > abs(part) or math.isnan(rest) else (first, part)
    return int(members[0]), total


class Search:
    """Iterating yields the faulty entries. Once it ends, the attributes say how sharp the test was."""

    def __init__(self, problem: Problem, skipped: Collection[int] = ()) -> None:
        """`skipped` are the positions of inputs that are already known to be wrong."""
        self.skipped, self.sharp = skipped, max(SHARP, 4 * problem.tolerance)
        # A fault must also show on a second ladder, whose best rung may be blunter than the resolution says.
        self.margin = 1.0 if problem.tolerance else RATIO
        self.problem, self.rng = problem, np.random.default_rng(1)
        size = problem.x.size
        self.resolution = np.full(size, np.inf)  # for each input, the least error that would have shown
        self.open = np.ones(size, bool)  # not yet tested sharply
        self.judged = np.zeros(size, bool)  # tested on its own
        self.kinks = np.zeros(size, bool)
        self.saturated = np.zeros(size, bool)  # flat here, but seen to move the output further away
        self.rough = np.zeros(size, bool)  # the function jumps or scatters there
        self.doubts: list[str] = []  # why some input cannot be tested
        self.jumps: list[str] = []  # the same, where the function jumps or scatters
        self.allowance = int(np.clip(300_000 // (size + problem.y.size), 2, 48))  # of inputs taken singly
        for span in (problem.inputs.spans[k] for k in skipped):
            self.open[span], self.judged[span], self.resolution[span] = False, True, 0

    @property
    def is_sharp(self) -> bool:
        """Whether an error of a tenth of the gradient would have shown."""
        return not self.doubts and self.resolution.max() < abs(self.problem.gradient).max() / 10

    def __iter__(self) -> Iterator[Entry]:
        problem = self.problem
        for i in np.flatnonzero(~np.isfinite(problem.gradient) & ~self.judged)[: self.allowance]:
            yield from self._not_finite(int(i))
        if self.doubts:
            return
        for direction in self._directions():
            if self.open.sum() > 1:
                yield from self._screen(np.where(self.open, direction, 0))
        left = np.flatnonzero(self.open)
        for i in left[np.argsort(-self.resolution[left], kind="stable")][: self.allowance]:
            yield from self.single(int(i))

    def _directions(self) -> Iterator[Array]:
        """Each suits other inputs: those of a kind, those of many scales, and those near 0 or an edge."""
        x, layout = self.problem.x, self.problem.inputs
        parts = [x[span] for span in layout.spans]
        typical = layout.join(np.median(abs(part[part != 0])) if part.any() else 1 for part in parts)
        for scale in (typical, abs(x)):
            yield signed(self.rng, x.size) * _power_of_two(scale)
        middle = layout.join(part.min() / 2 + part.max() / 2 if part.size else 0 for part in parts)
        inwards = abs(signed(self.rng, x.size)) * np.where(x > middle, -1, 1)
        yield inwards * _power_of_two(np.maximum(abs(x), 1))
        for span in layout.spans if len(parts) > 1 else ():
            if self.open[span].sum() > self.allowance / len(parts) and self.open[span].sum() > 4:
                yield _only(inwards * _power_of_two(typical), span)

    def _screen(self, v: Array) -> Iterator[Entry]:
        if not v.any():
            return
        problem = self.problem
        slopes = along_direction(problem, v, STEPS)
        if slopes.kink.any():  # a kink allows a range of values, so test beside it, and look at it singly
            try:
                problem = problem.at(problem.x + 2.0**-20 * v)
            except (GradcheckInconclusive, ValueError, ArithmeticError):
                return
            slopes = along_direction(problem, v, STEPS)
            for i in self._jumps_across(v)[: self.allowance]:
                yield from self.single(int(i))

        signs, floor = signed(self.rng, problem.y.size), 0.0
        for leads in range(LEADS + 1):
            best = slopes.best
            error = best.error + floor + problem.tolerance / SAFETY * abs(best.value)
            outputs = Outputs(problem, v, best, np.where(slopes.kink, np.inf, error), signs)
            if outputs.agree or not outputs.weights.any():
                break
            if leads == LEADS:
                return
            j, residual = outputs.suspect()
            i = self._suspect_input(problem, v, j, residual, float(best.step[j]))
            faults = list(self.single(i, j))
            yield from faults
            if not faults:  # the screening was too sure of itself, and probably not only there
                floor = max(2 * floor, abs(residual) if math.isfinite(residual) else 0.0)
            else:
                yield from self._screen(np.where(self.judged, 0, v))
                return
        flat = not outputs.slopes.any() and bool(outputs.weights.all())
        self._record(np.flatnonzero((v != 0) & ~self.judged), outputs, flat)

    def _jumps_across(self, v: Array) -> Array:
        """The inputs whose gradient jumps along `v`; first those furthest outside both sides' values."""
        problem, here = self.problem, self.problem.gradient
        left, right = (problem.gradient_at(problem.x + t * v, problem.upstream) for t in (-(2**-36), 2**-36))
        jump = np.fmax(abs(left - here), abs(right - here))
        jumpy = (jump > 1e-3 * abs(here) + 1e-9 * abs(here).max()) & (v != 0)
        self.kinks |= jumpy & ~self.judged
        outside = np.fmax(np.fmin(left, right) - here, here - np.fmax(left, right))
        return np.flatnonzero(jumpy)[np.argsort(-outside[jumpy], kind="stable")]

    def _suspect_input(self, problem: Problem, v: Array, j: int, total: float, step: float) -> int:
        row = problem.pull(problem.unit(j))
        steps = step * np.array([64.0, 16, 4, 1])
        # These weights take the difference quotients to step 0.
        weights = np.array([np.prod([s / (s - t) for s in steps if s != t]) for t in steps]) / steps

        def residual(part: Array) -> float:
            along = _only(v, part)
            for side in (1, -1):
                near = side * problem.change(problem.x + side * step * along)[j]
                if near == 0:  # as for all but one input of an elementwise function
                    return float(row[part] @ v[part])
                far = [side * problem.change(problem.x + side * t * along)[j] for t in steps[:-1]]
                if math.isfinite(slope := float(weights @ [*far, near])):
                    break
            return float(row[part] @ v[part]) - slope

        members = np.flatnonzero(v)
        claimed = members[row[members] != 0]  # in a sparse Jacobian, the few inputs that are likeliest
        if 0 < len(claimed) < len(members) / 16 and abs(share := residual(claimed)) > abs(total) / 2:
            members, total = claimed, share
        return _halve(members, total, residual)[0]

    def _record(self, members: Array, outputs: Outputs, flat: bool) -> None:
        """Note how sharply `outputs`, which agree, have tested each of these inputs."""
        seen = outputs.tolerance / abs(outputs.v[members])
        weighted, plain = abs(outputs.gradient[members]), abs(self.problem.gradient[members])
        usable = outputs.weights[outputs.weights != 0]
        if not usable.size:
            return
        resolution = np.where(weighted > seen, plain * (seen / weighted), seen / np.median(abs(usable)))
        if usable.size < outputs.weights.size:  # it may be just those other outputs that an input moves
            resolution[weighted == 0] = np.inf
        self.resolution[members] = np.fmin(self.resolution[members], resolution)
        far = abs(outputs.v[members]) >= np.maximum(abs(self.problem.x[members]), 1) / 4
        self.open[members[(seen <= self.sharp * weighted) | (flat & far & (weighted == 0))]] = False

    def single(self, i: int, lead: int | None = None) -> Iterator[Entry]:
        """Test input `i` on its own, against all outputs. `lead` is an output that is already suspected."""
        if self.judged[i]:
            return
        self.judged[i], self.kinks[i] = True, False
        # With many outputs, a whole column costs more than the verdict on the one that is suspected.
        many = self.problem.y.size > MANY_OUTPUTS
        if many and lead is not None and (entry := judge(self.problem, i, lead)).status == "wrong":
            self.open[i] = False
            yield entry
            return
        for reach in (1.0, 2.0**30):  # long steps lift a small slope above a huge constant
            slopes = along_axis(self.problem, i, steps_for(self.problem.x[i], reach=reach))
            fault = self._column(i, slopes, reach, lead)
            if fault:
                yield fault
            scale = max(abs(self.problem.x[i]), 1.0)
            self.saturated[i] |= reach == 1 and self.resolution[i] * scale <= SHARP * slopes.span.max()
            felt = (slopes.span > 1e-3 * abs(self.problem.y)).any()  # and a solver might never end out there
            if fault or self._is_rough(i, slopes) or not self.open[i] or self.saturated[i] or felt:
                break
        self.open[i] = False

    def _column(self, i: int, slopes: Slopes, reach: float, lead: int | None) -> Entry | None:
        problem, best = self.problem, slopes.best
        error = np.where(slopes.kink, np.inf, best.error + problem.rtol / SAFETY * abs(best.value))
        slack = 0.0
        kinked = self.rng.permutation(np.flatnonzero(slopes.kink))
        for j in map(int, [j for j in kinked if j == lead] + list(kinked[:16])):
            entry = compare(problem, i, j, float(problem.pull(problem.unit(j))[i]), slopes, j)
            entry = entry if entry.agrees else judge(problem, i, j, reach)
            if entry.status != "right":
                return entry
            self.kinks[i] |= entry.kink and entry.tolerance < abs(entry.left - entry.right) / 100
            slack = max(slack, entry.tolerance)

        v, signs = _only(np.ones(problem.x.size), i), signed(self.rng, error.size)
        for _ in range(LEADS):
            outputs = Outputs(problem, v, best, error, signs)
            if outputs.agree or not outputs.weights.any():
                break
            j, _ = outputs.suspect()
            entry = judge(problem, i, j, reach)
            if entry.status in ("wrong", "isolated"):
                return entry
            slack = max(slack, entry.tolerance)
            error = np.maximum(error, slack / SAFETY if problem.tolerance else slack)
        self._record(np.array([i]), outputs, False)
        if kinked.size:
            self.resolution[i], self.open[i] = min(self.resolution[i], slack), False
        self.resolution[i] = max(self.resolution[i], slack)
        return None

    def _is_rough(self, i: int, slopes: Slopes) -> bool:
        """Whether an output scatters, by far more than rounding, so much that its slope is lost."""
        problem, best = self.problem, slopes.best
        size = np.maximum(np.maximum(abs(problem.y), abs(problem.x).max()), 1)
        rough = (best.noise > np.maximum(1e-10 + 10 * problem.tolerance, 100 * problem.eps) * size) & (
            best.error > 1e-3 * abs(best.value)
        )
        if rough.any():
            self.rough[i] = True
            j = int(np.argmax(rough))
            self.jumps.append(
                f"the function is too noisy to test, or jumps, at {problem.point(i)}: the least of steps "
                f"moves {problem.outputs.label(j)} by about {best.noise[j]:.1g}"
            )
        return bool(rough.any())

    def _not_finite(self, i: int) -> Iterator[Entry]:
        """A NaN or an infinity is a fault if every output has a finite derivative there."""
        problem = self.problem
        self.judged[i], self.open[i] = True, False
        slopes = along_axis(problem, i, steps_for(problem.x[i]))
        errors = np.stack([slopes.left.error, slopes.right.error])
        least_sure = np.where(errors < np.inf, errors, 0).max(axis=0) * (slopes.span > 0)
        j = int(np.argmax(least_sure if least_sure.any() else slopes.span))
        if np.isfinite(problem.pull(problem.unit(j))[i]):  # it takes the whole upstream gradient to show
            problem, j = problem.weighted(problem.upstream), 0
        entry = judge(problem, i, j)
        if entry.status == "wrong":
            yield entry
        else:
            self.doubts.append(
                f"the derivative is not finite at {problem.point(i)}: the gradient is {problem.gradient[i]}, "
                "and the difference quotients do not settle either"
            )


def faults_of(search: Search) -> Iterator[Entry]:
    """Those that `search` finds, and those that only show with other upstream gradients."""
    problem = search.problem
    if problem.y.size == 1:
        yield from search
    if problem.nonlinear().any():  # then the Jacobian cannot be taken apart: try whole upstream gradients
        for scale in (1, -2, -64) if problem.y.size > 1 else (-2, -64):
            yield from Search(problem.weighted(scale * problem.upstream), search.skipped)
    if problem.y.size > 1:
        yield from search


def _power_of_two(x: Array) -> Array:
    """The greatest that is not above `x`; 0 for what is too small to take steps by."""
    return np.where(x > 1e-290, np.ldexp(0.5, np.frexp(x)[1]), 0)


def _only(v: Array, part: Array) -> Array:
    """`v`, with zeros outside `part`."""
    out = np.zeros(v.shape)
    out[part] = v[part]
    return out
