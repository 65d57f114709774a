"""Functions that are only approximate, and whose slope over short steps is not that of what they stand for.

An adaptive solver's result is smooth in stretches, and each stretch has its own error. Where the solver
changes its steps the slope jumps, although the true function, and so its gradient, is smooth. The size of
those jumps says how far the slope may be off in between. Other noise is so fine that it has no stretches.
"""

from __future__ import annotations

import itertools
from functools import cache

import numpy as np

from .problem import Problem

COARSEST = 0.05  # a lasting disagreement above this share of the gradient is never put down to noise
# Of two: the input is looked at from an eighth to 16 times its size, and closely from a half to twice.
POWERS = np.union1d(np.arange(-12, 17) / 4, np.arange(-16, 17) / 16).tolist()
# Steps, as shares of the input: within one stretch, and across many.
SHORT, LONG = 2.0**-23, 2.0**-3


class Approximate(Exception):
    """The function's own error explains a disagreement. An `rtol` of `share` would allow for it."""

    def __init__(self, label: str, share: float) -> None:
        self.label, self.share = label, share


def lasting_miss(single: Problem, i: int, share: float) -> float:
    """How far the claim, added up over a step of `share` of input `i` to each side, is from the change."""
    step = share * (abs(single.x[i]) or 1.0)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    claim = weights @ [single.slope_at(single.moved(i, t * step), i) for t in nodes] / 2
    return float(abs((single.change_by(i, step) - single.change_by(i, -step))[0] / (2 * step) - claim))


def fine_noise(single: Problem, i: int, miss: float) -> float:
    """The function's relative error, if the disagreement fades over longer steps; or else 0.

    Unless the user says that the function is approximate, it must fade over even the shortest: a ripple that
    is slower than that counts as part of the function.
    """
    share = LONG if single.tolerance else SHORT
    if not lasting_miss(single, i, share) < miss / 4:
        return 0.0
    step = SHORT * (abs(single.x[i]) or 1.0)
    scatter = np.ptp([single.change_by(i, t)[0] - t * single.gradient[i] for t in step * np.arange(-4, 5)])
    return float(max(min(scatter / abs(single.y[0]), COARSEST), single.tolerance))


def solver_noise(single: Problem, i: int, miss: float, noise: float) -> float:
    """`miss` as a share of the gradient, if jumps in the slope by input `i` explain it; or else 0."""
    size = single.x[i] or 1.0

    @cache
    def slopes(power: float) -> tuple[float, float, float]:
        """The numerical slope less the claimed one, the claimed one, and the rounding of the former."""
        offset, step = size * (2**power - 1), SHORT * abs(size) * 2**power
        claim = single.slope_at(single.moved(i, offset), i)
        left, right = (single.change_by(i, offset + t)[0] for t in (-step, step))
        return float((right - left) / (2 * step) - claim), claim, (noise + single.eps[0] * abs(left)) / step

    def jump(low: float, high: float) -> float:
        """That between two powers, if it is worth counting."""
        for _ in range(14):
            gap = abs(slopes(high)[0] - slopes(low)[0])
            if not gap >= max(miss / 32, 32 * slopes(low)[2]):
                return 0.0
            middle = (low + high) / 2
            nearer = abs(slopes(middle)[0] - slopes(low)[0]) < abs(slopes(middle)[0] - slopes(high)[0])
            low, high = (middle, high) if nearer else (low, middle)
        # It must stay put on either side, as no fast ripple does, and the claim must not jump along.
        drift = max(abs(slopes(p + s * (high - low))[0] - slopes(p)[0]) for p, s in ((low, -1), (high, 1)))
        return gap if max(drift, abs(slopes(high)[1] - slopes(low)[1])) < gap / 4 else 0.0

    near = [slopes(power)[:2] for power in (-1.0, -0.25, 0.0, 0.25)]
    span = single.inputs.spans[single.inputs.position(i)]
    here = max(abs(single.gradient[span]).max(), min(abs(near[1][1]), abs(near[3][1])))  # it may cross 0
    largest = np.nanmax([here, *(abs(claim) for _, claim in near)])
    share, ratios = miss / here, [np.divide(*pair) for pair in near]
    if np.ptp(ratios) < 0.01 * abs(ratios[0]):  # a constant factor
        return 0.0
    if not (miss <= COARSEST * largest or lasting_miss(single, i, LONG) <= min(COARSEST * largest, miss / 4)):
        return 0.0
    if np.ptp([gap for gap, _ in near]) < 0.01 * miss:  # a constant term
        return 0.0
    count, large = 0, False
    for low, high in sorted(itertools.pairwise(POWERS), key=lambda pair: abs(sum(pair))):
        if gap := jump(low, high):
            count, large = count + 1, large or gap >= max(miss, share * abs(slopes(low)[1])) / 3
        if count > 1 and large:  # one alone may be a kink whose term the gradient lacks
            return float(share)
    return 0.0
