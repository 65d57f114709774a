"""Numerical derivatives that know their own error.

No one step suits every function, so a whole ladder of steps is tried, on each side separately: that copes
with kinks, and with the edge of a domain. Each output then takes the rung that serves it best.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .problem import Array, Problem

RATIO = 4.0  # between neighbouring steps
DEGREE = 4  # of the highest extrapolation
SPARE = 3  # the finest rungs only serve to measure the noise
SAFETY = 4.0  # a disagreement counts once it is this many times the estimated error
STRETCH = 0.83  # of the ladder on which a verdict is reached, so that it is not that of the search
TINY = float(np.finfo(np.float64).tiny)  # below this, values underflow
BLOCK = 1024  # outputs worked on at a time, to stay in the cache


class Slope(NamedTuple):
    """For each output, its derivative from one side."""

    value: Array
    error: Array  # infinite where there is no estimate
    step: Array  # the step that gave it
    noise: Array  # how far the output scatters about a smooth curve


class Slopes(NamedTuple):
    left: Slope
    right: Slope
    span: Array  # the greatest change that was seen in each output

    @property
    def kink(self) -> Array:
        return abs(self.left.value - self.right.value) > SAFETY * (self.left.error + self.right.error)

    @property
    def best(self) -> Slope:
        """From whichever side is known better."""
        return Slope(*np.where(self.left.error < self.right.error, self.left, self.right))


def ladder(top: float, bottom: float) -> Array:
    rungs = max(SPARE + 2, 1 + math.floor((math.log(top) - math.log(bottom)) / math.log(RATIO) + 1e-9))
    return top / RATIO ** np.arange(rungs)


def steps_for(x: float, stretch: float = 1.0, reach: float = 1.0) -> Array:
    """Steps for one input. The function may vary on the scale of 1, or on that of `x`, or far faster."""
    size = abs(x) if abs(x) > 1e-290 else 2.0**-46
    top = min(max(size, 1.0) * reach, 1e305) * 0.71 * stretch
    bottom = max(size * 2.0**-50, 1e-306)
    if size > 2.0**-60:
        return ladder(top, bottom)
    return np.concatenate([ladder(top, 2.0**-46), ladder(size * 0.71 * stretch, bottom)])


def along_axis(problem: Problem, i: int, steps: Array, noise: Array = 0.0) -> Slopes:
    """The derivatives of all outputs by input `i`."""
    x = problem.x[i]
    sides = [(x - steps) - x, (x + steps) - x]  # the steps as they come out after rounding
    return _both(problem, lambda t: problem.change_by(i, t), sides, noise, False)


def along_direction(problem: Problem, v: Array, steps: Array) -> Slopes:
    """The derivatives of all outputs along `v`. These only screen, and may be too sure of themselves."""
    return _both(problem, lambda t: problem.change(problem.x + t * v), [-steps, steps], 0.0, True)


def _both(
    problem: Problem, change: Callable[[float], Array], sides: list[Array], noise: Array, guess: bool
) -> Slopes:
    found, span = [], np.zeros(problem.y.shape)
    floor = problem.noise + noise + TINY
    for steps in sides:
        changes = np.empty((len(steps), problem.y.size))
        for k, t in enumerate(steps):
            changes[k] = change(t)
        # An output that never moved has slope 0, as far as the longest step can tell.
        longest = abs(steps[0])
        slope = np.stack([0 * floor, 2 * floor / longest, np.full(floor.shape, longest), 0 * floor])
        moving = np.flatnonzero(changes.any(axis=0))
        for start in range(0, len(moving), BLOCK):
            j = moving[start : start + BLOCK]
            block = changes.take(j, axis=1)
            sizes = abs(block)
            widest = np.where(sizes < np.inf, sizes, 0).max(axis=0)
            span[j] = np.maximum(span[j], widest)
            rounding = floor[j] + problem.eps[j] * sizes + (_stair(sizes, widest) if guess else 0)
            slope[:, j] = extrapolate(steps[:, None], block, rounding)
        found.append(Slope(*slope))
    return Slopes(found[0], found[1], span)


def _stair(sizes: Array, widest: Array) -> Array:
    """An output that ignores short steps, as `exp(x) - 1` does, is probably rounded to its least change."""
    if sizes[-1].all():
        return 0.0
    least = np.where(sizes > 0, sizes, np.inf).min(axis=0)
    return np.where((sizes[-1] == 0) & (least < 1e-4 * widest), least, 0)


def extrapolate(steps: Array, changes: Array, rounding: Array) -> Slope:
    """Slopes from `changes[k, j]`, the change of output j over step k. The steps get shorter."""
    count, size = len(steps) - SPARE, abs(steps)
    value, error = np.zeros(changes[:count].shape), np.full(changes[:count].shape, np.inf)
    table = changes / steps
    for degree in range(min(DEGREE, count - 1) + 1):
        if degree:  # Neville's scheme: row k becomes the limit at step 0 of a polynomial through row k
            shorter = steps[degree:]
            table = table[1:] + (table[1:] - table[:-1]) * (shorter / (steps[:-degree] - shorter))
        # What a row's estimate has wrong shows in its gap to the next row. Noise grows as steps shrink, so
        # the gaps of all the finer rows bound it, and no row can look good by luck.
        gap = abs(table[1:] - table[:-1])
        scatter = _from_finest(np.maximum, gap[1:] * size[degree + 2 :])
        rows = count - degree
        estimate = 3 * gap[:rows] + 4 * scatter[:rows] / size[degree:count]
        better = estimate < error[degree:]
        np.copyto(value[degree:], table[:rows], where=better)
        np.copyto(error[degree:], estimate, where=better)
    error += 2 * rounding[:count] / size[:count]
    error[np.isnan(error)] = np.inf

    # Long steps may agree on something false, having jumped over the detail. Shorter ones overrule them.
    low, high = value - SAFETY * error, value + SAFETY * error
    overruled = _from_finest(np.maximum, low) > _from_finest(np.minimum, high)
    error[overruled] = np.inf
    best, columns = error.argmin(axis=0), np.arange(error.shape[1])
    return Slope(value[best, columns], error[best, columns], size[best, 0], scatter[-SPARE:][0])


def _from_finest(combine: np.ufunc, rows: Array) -> Array:
    """Combine each row, in place, with all that follow it."""
    if rows.shape[1] < 64:
        return combine.accumulate(rows[::-1], axis=0)[::-1]
    for k in range(len(rows) - 2, -1, -1):  # many times as fast as `accumulate` on wide rows
        combine(rows[k], rows[k + 1], out=rows[k])
    return rows
