"""Keeping a step from growing with an exploding gradient."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Operand, check

from ..module import Module
from .base import distinct_tensors


def clip_grad_norm_(
    parameters: Module | Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Any:
    """Scale the gradients down, all alike, until their joint norm is `max_norm` at most.

    Call it between `backward()` and `step()`. It returns the norm that they had.
    """
    if not isinstance(max_norm, Operand) and not (isinstance(max_norm, numbers.Real) and max_norm >= 0):
        raise ValueError(f"max_norm must be a number, at least 0, not {max_norm!r}")
    order = float(norm_type)
    if not order > 0:
        raise ValueError(f"norm_type must be above 0, such as 2 or math.inf, not {norm_type!r}")
    pairs = [(p, g) for p in distinct_tensors(parameters) if p.requires_grad and (g := p.grad) is not None]
    # In float64, since the gradients that need clipping are those whose squares overflow float32.
    wide = [g.astype(np.float64, copy=False) for _, g in pairs if g.size]
    if order == math.inf:
        norm = functools.reduce(np.maximum, [abs(g).max() for g in wide], np.float64(0))
    else:
        norm = sum([(g * g if order == 2 else abs(g) ** order).sum() for g in wide], np.float64(0)) ** (
            1 / order
        )
    if error_if_nonfinite:
        check(np.isfinite(norm), _refuse, norm)
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0)
    if isinstance(scale, Operand) or scale != 1:
        for p, g in pairs:
            p.grad = g * scale.astype(np.promote_types(g.dtype, np.float32))
    return norm


def _refuse(norm: float) -> None:
    raise RuntimeError(f"the norm of the gradients is {norm}, so they cannot be clipped")
