"""From one faulty entry to the whole picture: the numerical gradient of the input that holds it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .patterns import Comparison
from .problem import Array, Problem
from .search import STEPS
from .slopes import SAFETY, Slopes, along_axis, along_direction, ladder, steps_for

QUICK = ladder(2.0**-5, 2.0**-19)  # steps that serve a smooth function, as shares of the input's size


@dataclass
class Survey(Comparison):
    """Both gradients of one input, for the problem's usual upstream gradient."""

    problem: Problem
    slot: int

    @property
    def span(self) -> slice:
        return self.problem.inputs.spans[self.slot]


def survey(problem: Problem, i: int) -> Survey:
    """Measure the input that holds element `i`: all of it if that is affordable, else a sample."""
    slot = problem.inputs.position(i)
    span, rng = problem.inputs.spans[slot], np.random.default_rng(3)
    members = np.arange(span.start, span.stop)
    if len(members) > 1 and problem.is_elementwise(span):
        numerical, tolerance = _elementwise(problem, span)
    else:
        affordable = int(np.clip(600_000 // (problem.x.size + problem.y.size), 4, 400))
        if len(members) > affordable:
            members = np.union1d(rng.choice(members, min(affordable, 64), replace=False), [i])
        numerical, tolerance = np.transpose([_element(problem, int(k)) for k in members])
    gradient = problem.gradient[span].reshape(problem.inputs.slots[slot].shape)
    tolerance = tolerance + problem.rtol * abs(numerical) + problem.allowance(members)
    return Survey(gradient, members - span.start, numerical, tolerance, problem, slot)


def interval(slopes: Slopes) -> tuple[Array, Array]:
    """The middle and the half-width of what each output's derivative may be."""
    left, right, best = slopes.left, slopes.right, slopes.best
    middle = np.where(slopes.kink, (left.value + right.value) / 2, best.value)
    wide = abs(left.value - right.value) / 2 + SAFETY * (left.error + right.error)
    return middle, np.where(slopes.kink, wide, SAFETY * best.error)


def _element(problem: Problem, i: int) -> tuple[float, float]:
    u = problem.upstream
    for steps in ((abs(problem.x[i]) or 1.0) * QUICK, steps_for(problem.x[i])):
        slopes = along_axis(problem, i, steps)
        middle, width = interval(slopes)
        moved = slopes.span > 0
        value, tolerance = u @ middle, abs(u[moved]) @ width[moved] if moved.any() else width.min()
        if tolerance <= 1e-6 * abs(value):
            break
    return value, tolerance


def _elementwise(problem: Problem, span: slice) -> tuple[Array, Array]:
    x, v = problem.x[span], np.zeros(problem.x.size)
    value, tolerance = np.zeros(x.size), np.full(x.size, np.inf)
    wide = np.maximum(abs(x), 1)
    for scale, steps in ((wide, QUICK), (wide, STEPS), (abs(x), STEPS)):
        blunt = ~(tolerance <= 1e-6 * abs(value)) & (scale > 1e-290)
        if blunt.sum() > x.size // 1000:  # a few, which lie where the slope is 0, are not worth another pass
            v[span] = np.where(blunt, np.ldexp(0.6875, np.frexp(scale)[1] - 1), 0)
            middle, width = interval(along_direction(problem, v, steps)) / v[span]
            better = blunt & (width < tolerance)
            value[better], tolerance[better] = middle[better], width[better]
    return problem.upstream * value, abs(problem.upstream) * tolerance
