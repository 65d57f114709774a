"""Functions that are only approximate, as an adaptive solver's result is.

Such a function is smooth in stretches, and each stretch has its own error. Where the solver changes its
steps the slope jumps, although the true function, and so its gradient, is smooth. The size of those jumps
says how far the slope may be off in between.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from .problem import Problem

COARSEST = 0.05  # a disagreement above this share of the gradient is never put down to approximation
POWERS = np.arange(-12, 17) / 4  # of two: the input is looked at from an eighth to 16 times its size
STEP = 2.0**-22  # for a slope that stays within one stretch, as a share of the input
JUMPS = 2  # one may be a kink whose term the gradient lacks


class Approximate(Exception):
    """The function's own error explains a disagreement of `share` of the gradient."""

    def __init__(self, label: str, share: float) -> None:
        self.label, self.share = label, share


def explained_share(single: Problem, i: int, miss: float, noise: float) -> float:
    """`miss` as a share of the gradient, if jumps in the slope by input `i` explain it; or else 0."""
    x = single.x[i]
    size = x or 1.0

    @cache
    def slopes(power: float) -> tuple[float, float, float]:
        """The numerical slope less the claimed one, the claimed one, and the rounding of the former."""
        offset, step = size * (2**power - 1), STEP * abs(size) * 2**power
        claim = single.slope_at(single.moved(i, offset), i)
        left, right = (single.change_by(i, offset + t)[0] for t in (-step, step))
        return float((right - left) / (2 * step) - claim), claim, (noise + single.eps[0] * abs(left)) / step

    def jumps(low: float, high: float) -> bool:
        for _ in range(14):
            gap = abs(slopes(high)[0] - slopes(low)[0])
            if not gap >= max(miss, share * abs(slopes(low)[1]), 64 * slopes(low)[2]) / 2:
                return False
            middle = (low + high) / 2
            nearer = abs(slopes(middle)[0] - slopes(low)[0]) < abs(slopes(middle)[0] - slopes(high)[0])
            low, high = (middle, high) if nearer else (low, middle)
        # It must stay put on either side, as no fast ripple does, and the claim must not jump along.
        drift = max(abs(slopes(p + s * (high - low))[0] - slopes(p)[0]) for p, s in ((low, -1), (high, 1)))
        return max(drift, abs(slopes(high)[1] - slopes(low)[1])) < gap / 4

    near = [slopes(power)[:2] for power in (-1.0, -0.25, 0.0, 0.25)]
    span = single.inputs.spans[single.inputs.position(i)]
    share = miss / np.nanmax([*abs(single.gradient[span]), *(abs(claim) for _, claim in near)])
    ratios = [np.divide(*pair) for pair in near]
    if not share <= COARSEST or np.ptp(ratios) < 0.01 * abs(ratios[0]):  # the latter is a constant factor
        return 0.0
    found = 0
    for low in sorted(POWERS[:-1], key=abs):
        found += jumps(float(low), float(low) + 0.25)
        if found == JUMPS:
            return float(share) if math.isfinite(share) else 0.0
    return 0.0
