"""Rounding that no dtype accounts for, found by its look.

`sigmoid(z) - 1` and `log(1 + exp(z))` are tiny numbers made from numbers near 1, and carry the rounding of
those. Seen closely, such a value climbs in stairs; one that is merely wrong varies smoothly. So the height
of the nearest stairs says how far it may be off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from .problem import SINGLE, Array, Problem
from .slopes import STRETCH, steps_for

Curve = Callable[[float], float]
Path = Callable[[float], Array]  # from a distance to a point
STRIDE = 6


def in_function(
    single: Problem, i: int, slopes: tuple[float, float], miss: float, noise: float
) -> Iterator[float]:
    """Ever greater rounding inside the function, whose stairs are so wide that steps see a false slope."""

    def rest(path: Path, speed: int, bent: bool, t: float) -> float:
        bend = single.slope_at(path(t / 2), i) - single.gradient[i] if bent else 0.0
        change = single.change_by(i, speed * t) if speed else single.change(path(t))
        return float(change[0] - speed * t * (slopes[speed > 0] + bend))

    def level(speed: int, t: float) -> float:
        return 4 * noise + abs(speed) * t * miss / 4  # the stairs must make up for the miss, to be its cause

    ways = [(way, False) for way in _paths(single, i)]
    if miss < abs(slopes[1]) / 1000:  # low stairs hide in the function's own curve, unless that is taken off
        ways += [(way, True) for way, _ in ways[:2]]
    for (path, distances, speed), bent in ways:
        height = stair_height(partial(rest, path, speed, bent), distances, partial(level, speed), 1e-5, noise)
        if height > noise:
            yield (noise := height)


def in_rule(single: Problem, i: int, miss: float) -> float:
    """Rounding inside the backward pass, as `sigmoid(z) - y` has where it saturates."""
    here = single.gradient[i]

    def scaled(factor: float) -> float:
        return float(single.pull(factor * single.upstream)[i] / factor)

    def rise(path: Path, t: float) -> float:
        return float(single.slope_at(path(t), i) - here)

    # Where large shares cancel, another upstream gradient rounds them in another way.
    scatter = max(abs(scaled(factor) - here) for factor in (0.59, 0.71, 0.83, 0.97))
    if scaled(-64) == here and scatter >= miss / 8:
        return float(scatter)
    for path, distances, _ in _paths(single, i):
        # Each look takes a backward pass, so stride over the distances that are far too short.
        strides = range(0, len(distances), STRIDE)
        start = next((k for k in strides if not abs(rise(path, distances[k])) <= miss / 2), strides[-1])
        near = distances[max(start - STRIDE, 0) :]
        if height := stair_height(partial(rise, path), near, lambda t: miss / 2, 8 * SINGLE):
            return height
    return 0.0


def in_value(single: Problem, gap: float) -> float:
    """Rounding inside the function that could move its value by `gap`."""

    def rise(path: Path, t: float) -> float:
        return float(single.change(path(t))[0])

    for path, distances, _ in _paths(single, int(np.argmax(abs(single.gradient * single.x)))):
        if height := stair_height(partial(rise, path), distances, lambda t: gap / 2, 0.05):
            return height
    return 0.0


def _paths(single: Problem, i: int) -> Iterator[tuple[Path, Array, int]]:
    """Ways out of a saturated point: (path, distances, speed of input `i` if it alone moves)."""
    x = single.x[i]
    distances = np.sort(np.append(steps_for(x, STRETCH, 2.0**10), abs(x) * np.array([0.5, 0.9, 1])))
    distances = distances[distances > 0]
    yield (lambda t: single.moved(i, -t)), distances, -1
    yield (lambda t: single.moved(i, t)), distances, 1
    if single.x.size > 1:  # one weight of a network cannot undo what all have done
        shares = np.concatenate([4.0 ** np.arange(-24, 0), 1 - 2.0 ** -np.arange(1, 12), [1]])
        yield (lambda t: single.x * (1 - t)), shares, 0


def stair_height(curve: Curve, distances: Array, level: Curve, share: float, known: float = 0.0) -> float:
    """The height of the stairs on `curve`, which is 0 at 0, where it first gets past `level`; or 0.

    `distances` grow. Stairs over `share` of the curve's whole range are the function's own, as `floor`'s are.
    Those no higher than the rounding that is `known` already are not followed up.
    """
    size = cache(lambda t: abs(curve(t)))

    def crossing(level: Curve, start: float) -> tuple[float, float, float]:
        """Where the curve next gets past `level`, its size there, and how far it jumps."""
        high = next((t for t in distances if t > start and level(t) < size(t) < np.inf), None)
        if high is None:
            return 0.0, 0.0, 0.0
        low = distances[distances < high].max(initial=start)
        gaps = []
        for _ in range(44):
            gaps.append(abs(size(high) - size(low)))
            if gaps[-1] < max(level(high) / 256, known):
                return high, size(high), 0.0
            middle = (low + high) / 2
            low, high = (low, middle) if size(middle) > level(middle) else (middle, high)
        steep = gaps[-1] < gaps[-9] / 32  # a stair keeps its height, however closely one looks
        return high, size(high), 0.0 if steep else abs(curve(high) - curve(low))

    place, rise, jump = crossing(level, 0.0)
    if not jump:
        return 0.0
    # One jump proves nothing: a rule may be cut off there. Rounding goes on jumping.
    height = float(np.median([crossing(lambda t: k * rise, place)[2] for k in (1.7, 2.6, 3.8)]))  # noqa: B023
    whole = max(size(t) for t in distances if size(t) < np.inf)
    return height if rise / 64 <= height <= share * whole else 0.0
