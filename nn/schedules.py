"""Learning rates that change. Each function here returns a function of the step, to pass as `lr=`.

Steps are updates, counted from 0, and not epochs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from .checks import whole, within

__all__ = ["cosine", "exponential", "step", "warmup"]

Schedule = Callable[[int], float]


def step(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """`lr`, multiplied by `gamma` after every `step_size` steps."""
    return partial(_step, within("lr", lr), whole("step_size", step_size), within("gamma", gamma))


def exponential(lr: float, gamma: float) -> Schedule:
    """`lr * gamma**t`."""
    return step(lr, 1, gamma)


def cosine(lr: float, steps: int, min_lr: float = 0.0) -> Schedule:
    """Falls from `lr` to `min_lr` in `steps` steps, along half a cosine wave, and stays there."""
    return partial(_cosine, within("lr", lr), whole("steps", steps), within("min_lr", min_lr))


def warmup(lr: float | Schedule, steps: int) -> Schedule:
    """Climbs in `steps` equal steps to `lr`. If that is a schedule, it then starts, from its own step 0."""
    return partial(_warmup, lr if callable(lr) else exponential(lr, 1), whole("steps", steps, least=0))


# Partials of these can be pickled, as closures cannot.


def _step(lr: float, step_size: int, gamma: float, t: int) -> float:
    return lr * gamma ** (t // step_size)


def _cosine(lr: float, steps: int, min_lr: float, t: int) -> float:
    return min_lr + (lr - min_lr) * (1 + math.cos(math.pi * min(t / steps, 1))) / 2


def _warmup(then: Schedule, steps: int, t: int) -> float:
    return then(0) * (t + 1) / steps if t < steps else then(t - steps)
