"""Rounding that no dtype accounts for, found by its look.

`sigmoid(z) - 1` and `log(1 + exp(z))` are tiny numbers made from numbers near 1, and carry the rounding of
those. Seen closely, such a value climbs in stairs; one that is merely wrong varies smoothly. So the height
of the nearest stairs says how far it may be off.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .problem import Array

Curve = Callable[[float], float]


def stair_height(curve: Curve, distances: Array, level: Curve, share: float) -> float:
    """The height of the stairs on `curve`, which is 0 at 0, where it first gets past `level`; or 0.

    `distances` grow. Stairs over `share` of the curve's whole range are the function's own, as `floor`'s are.
    """
    values = np.abs([curve(t) for t in distances])

    def crossing(level: Curve, start: float) -> tuple[float, float, float] | None:
        past = [k for k, t in enumerate(distances) if t > start and level(t) < values[k] < np.inf]
        if not past:
            return None
        low, high = max(start, distances[past[0] - 1] if past[0] else 0), distances[past[0]]
        below, above = curve(low), curve(high)
        for _ in range(24):
            middle = (low + high) / 2
            if abs(value := curve(middle)) > level(middle):
                high, above = middle, value
            else:
                low, below = middle, value
        return high, abs(above), abs(above - below)

    if (first := crossing(level, 0.0)) is None:
        return 0.0
    # One jump proves nothing: a rule may be cut off there. Rounding goes on jumping.
    place, rise, _ = first
    later = [crossing(lambda t, k=k: k * rise, place) for k in (1.7, 2.6, 3.8)]  # type: ignore[misc]
    height = float(np.median([found[2] if found else 0.0 for found in later]))
    return height if rise / 64 <= height <= share * values[values < np.inf].max() else 0.0
