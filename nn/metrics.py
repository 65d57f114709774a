"""Scores of a model's outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.extend import Operand, read

from .checks import operand, require
from .losses import aligned


def accuracy(output: Any, target: Any, *, axis: int = -1, logits: bool | None = None) -> float:
    """The share of examples whose class `output` gets right.

    With a score per class along `axis`, the highest counts, and `target` holds labels or is one-hot. A single
    score says class 1 if it is a logit above 0, or a probability above 0.5. Unless `logits` says which they
    are, scores that all lie between 0 and 1 are taken for probabilities. Integers are taken for labels.
    """
    out, y = read(operand(output)), read(operand(target))
    if not y.size:
        raise ValueError("accuracy needs at least one example")
    # One row against as many targets is a row of examples, unless they are a single one-hot example.
    single = out.size == y.size and (out.ndim < 2 or 1 in out.shape)
    if single and out.dtype.kind != "f":
        chosen, classes, valid = out, np.inf, True
    elif single:
        are_logits = ((out < 0) | (out > 1)).any() if logits is None else logits
        chosen, classes, valid = out > np.where(are_logits, 0, 0.5), 2, ~np.isnan(out)
    else:
        y = y.argmax(axis) if y.shape == out.shape else y
        chosen, classes, valid = out.argmax(axis), out.shape[axis], ~np.isnan(out).any(axis)
    y = aligned(y, chosen.shape, "labels", out.shape)
    known = (y >= 0) & (y < classes) & (y == np.floor(y))
    require(known, f"a label must be a whole number from 0, and below {classes}", y)
    share = np.mean((chosen == y) & valid)
    return share if isinstance(share, Operand) else float(share)  # type: ignore[return-value]


def r2(output: Any, target: Any) -> float:
    """The share of the targets' variance that `output` explains: 1 is exact, and their mean scores 0."""
    out = read(operand(output))
    y = aligned(read(operand(target)), out.shape, "targets").astype(float)
    error, spread = np.sum((out - y) ** 2), np.sum((y - y.mean(0)) ** 2)
    return float(1 - error / spread) if spread else float(error == 0)
