"""Scores of a model's outputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.extend import Operand, check, peek, squashed_by, varies

from .checks import aligned, operand, require
from .losses import IGNORED
from .sources import is_affine
from .tables import same_index


def accuracy(
    output: Any,
    target: Any,
    *,
    axis: int = -1,
    logits: bool | None = None,
    multilabel: bool | None = None,
    ignore_index: int = IGNORED,
) -> float:
    """The share of the answers in `target` that `output` gets right.

    With a score per class along `axis`, the highest counts, and `target` holds labels or is one-hot.
    With a score per answer, a logit above 0 or a probability above 0.5 says 1. Integers are taken for labels.

    logits: which of the two such scores are. It is needed where neither their source nor their values tell.
    multilabel: whether each column is an answer of its own. By default, unless each target row sums to 1.
    ignore_index: a label that does not count, such as that of padding.
    """
    same_index({"output": output, "target": target})
    output = operand(output)
    out, y = peek(output), peek(operand(target))  # a score is flat, so no gradient is lost
    if not y.size:
        raise ValueError("accuracy needs at least one example")
    if y.size != out.size:
        return _plain(_highest(out, y, axis, ignore_index))

    exclusive: Any = False  # whether the targets give each example one class
    if y.shape == out.shape and out.ndim > 1 and out.shape[axis] > 1:
        # One row, said to hold logits or probabilities, is a row of examples.
        is_row = out.size == out.shape[axis] and (logits is not None or squashed_by(output) == "sigmoid")
        if multilabel is not None:
            exclusive = not multilabel
        elif not is_row and (out.dtype.kind == "f" or out.size > out.shape[axis]):
            exclusive = ((abs(y.sum(axis) - 1) < 1e-2) & (y >= 0).all(axis)).all()
    if logits is None and (squashed_by(output) or is_affine(output)):
        logits = not squashed_by(output)
    y = aligned(y, out.shape, "labels")
    separately = _each(out, y, logits, ignore_index, exclusive)
    if exclusive is False:
        return _plain(separately)
    return _plain(np.where(exclusive, _highest(out, y.argmax(axis), axis, ignore_index), separately))


def _highest(out: Any, y: Any, axis: int, ignored: int) -> Any:
    chosen = out.argmax(axis)
    y = aligned(y, chosen.shape, "labels", out.shape)
    return _share((chosen == y) & ~np.isnan(out).any(axis), y, out.shape[axis], ignored, False)


def _each(out: Any, y: Any, logits: bool | None, ignored: int, unused: Any) -> Any:
    if out.dtype.kind != "f" and not logits:
        return _share(np.where((out < 0).any(), out > 0, out) == y, y, np.inf, ignored, unused)
    are_logits: Any = logits
    if logits is None:
        are_logits = ((out < 0) | (out > 1)).any()
        check(are_logits | ((out > 0) == (out > 0.5)).all() | unused, _refuse_guess)
    right = ((out > np.where(are_logits, 0, 0.5)) == y) & ~np.isnan(out)
    return _share(right, y, 2, ignored, unused)


def _refuse_guess() -> None:
    raise ValueError(
        "these scores all lie between 0 and 1, and the accuracy depends on what they are: pass logits=True "
        "for a model's raw outputs, or logits=False for probabilities"
    )


def _share(right: Any, y: Any, classes: float, ignored: int, unused: Any) -> Any:
    counted = y != ignored
    known = ((y >= 0) & (y < classes) & (y % 1 == 0)) | ~counted | unused
    require(known, f"a label must be a whole number from 0, and below {classes}", y)
    return (right & counted).sum() / np.maximum(counted.sum(), 1)


def _plain(score: Any) -> float:
    return score if isinstance(score, Operand) else float(score)  # type: ignore[return-value]


def r2(output: Any, target: Any) -> float:
    """The share of the targets' variance that `output` explains: 1 is exact, and their mean scores 0.

    It is a plain number, but inside `grad` it passes the gradient on.
    """
    same_index({"output": output, "target": target})
    out, y = (x if varies(x) else peek(x) for x in (operand(output), operand(target)))
    y = aligned(y, out.shape, "targets").astype(float)
    error, spread = np.sum((out - y) ** 2), np.sum((y - y.mean(0)) ** 2)
    return _plain(1 - error / spread) if spread else float(peek(error) == 0)
