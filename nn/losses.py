"""Losses.

Each takes `reduction="mean"`, `"sum"` or `"none"`, and `sample_weight=`, one weight per example. Those for
classes also take `class_weight=`, one per class. A weighted mean is divided by the sum of the weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd import Tensor, extend
from autograd.extend import Operand, check, peek

from .checks import aligned, operand, refuse_entry, require, within
from .functions import log_softmax
from .sources import require_logits, squashing
from .tables import same_index

IGNORED = -100  # the label that does not count, unless another is named


def mse(output: Any, target: Any, reduction: str = "mean", *, sample_weight: Any = None) -> Any:
    """The squared error, `(a - y)**2`."""
    return _reduce(_error(output, target) ** 2, reduction, sample_weight)


def half_squared_error(
    output: Any, target: Any, reduction: str = "mean", *, sample_weight: Any = None
) -> Any:
    """`(a - y)**2 / 2`, whose derivative is `a - y`."""
    return _reduce(_error(output, target) ** 2 / 2, reduction, sample_weight)


def l1_loss(output: Any, target: Any, reduction: str = "mean", *, sample_weight: Any = None) -> Any:
    """The absolute error, `abs(a - y)`."""
    return _reduce(abs(_error(output, target)), reduction, sample_weight)


def huber_loss(
    output: Any, target: Any, reduction: str = "mean", delta: float = 1.0, *, sample_weight: Any = None
) -> Any:
    """`(a - y)**2 / 2` up to an error of `delta`, and a straight line beyond it, so outliers count less."""
    if not (delta := within("delta", delta)):
        raise ValueError("delta must be above 0: for the absolute error there is l1_loss")
    error = _error(output, target)
    slope = np.clip(error, -delta, delta)
    return _reduce(slope * (error - slope / 2), reduction, sample_weight)


def hinge_loss(
    output: Any, target: Any, reduction: str = "mean", *, margin: float = 1.0, sample_weight: Any = None
) -> Any:
    """The loss of a support vector machine.

    With a score per target, which is -1 or 1 (or 0 for -1), it is `max(0, margin - y * a)`. With a score per
    class and a label, it is the sum of `max(0, margin - a[y] + a[c])` over the other classes, divided by the
    number of classes.
    """
    a, y, margin = _paired(output, target), peek(operand(target)), within("margin", margin)
    if a.ndim and a.shape[-1] > 1 and y.size * a.shape[-1] == a.size:
        onehot, ignored = _onehot(y, a.shape, a.ndim - 1, IGNORED)
        gaps = margin + a - np.where(onehot, a, 0).sum(-1, keepdims=True)
        return _reduce(_hinge(gaps, onehot).mean(-1), reduction, sample_weight, ~ignored)
    y = aligned(y, a.shape, "targets")
    require((y == 1) | (y == 0) | (y == -1), "hinge_loss takes targets of -1 and 1, or of 0 and 1", y)
    return _reduce(_hinge(margin - np.where(y == 1, a, -a), False), reduction, sample_weight)


def _hinge(gaps: Any, skipped: Any) -> Any:
    """`max(0, gaps)`, with no slope at 0: an example on the margin is left alone."""
    return np.where((peek(gaps) <= 0) | skipped, 0, gaps)


def binary_cross_entropy(
    output: Any, target: Any, reduction: str = "mean", *, sample_weight: Any = None, class_weight: Any = None
) -> Any:
    """The log loss of probabilities, `-(y*log(a) + (1-y)*log(1-a))`. It is finite for a sigmoid's output."""
    a = _paired(output, target)
    y = _binary_target(target, a)
    if not squashing(a):
        values = peek(a)
        # NaN passes: it comes from a diverging model, not from a wrong call.
        check((values < 0) == (values > 1), _not_probabilities, values)
    return _reduce_binary(extend.log_loss, a, y, reduction, sample_weight, class_weight)


def binary_cross_entropy_with_logits(
    logits: Any, target: Any, reduction: str = "mean", *, sample_weight: Any = None, class_weight: Any = None
) -> Any:
    """The log loss of `sigmoid(logits)`."""
    z = _paired(logits, target)
    require_logits(z, "binary_cross_entropy_with_logits")
    y = _binary_target(target, z)
    return _reduce_binary(extend.logit_loss, z, y, reduction, sample_weight, class_weight)


def cross_entropy(
    logits: Any,
    target: Any,
    reduction: str = "mean",
    *,
    axis: int = -1,
    sample_weight: Any = None,
    class_weight: Any = None,
    ignore_index: int = IGNORED,
    label_smoothing: float = 0.0,
) -> Any:
    """The log loss of `softmax(logits, axis)`. `target` holds labels from 0, or a probability per logit.

    ignore_index: a label that does not count, neither in the sum nor in the mean, such as that of padding.
    label_smoothing: the share of each target that is spread evenly over all the classes.
    """
    z, y = _paired(logits, target), operand(target)
    require_logits(z, "cross_entropy")
    if not z.ndim or z.shape[axis] < 2:
        raise ValueError(
            f"cross_entropy needs a logit per class along axis {axis}, but the shape is {z.shape}: "
            "for a single logit use binary_cross_entropy_with_logits"
        )
    if not (isinstance(label_smoothing, int | float | np.floating) and 0 <= label_smoothing <= 1):
        raise ValueError(f"label_smoothing must be a number from 0 to 1, not {label_smoothing!r}")
    axis = normalize_axis_index(axis, z.ndim)
    k, weights = z.shape[axis], None
    if y.shape == z.shape:
        shares, losses = y, _loss_of_shares(z, y, axis)
    else:
        shares, ignored = _onehot(peek(y), z.shape, axis, ignore_index)
        if isinstance(ignored, Operand) or np.count_nonzero(ignored):
            weights = ~ignored
            z = np.where(np.expand_dims(ignored, axis), 0, z)  # so that not even a NaN there counts
        losses = extend.class_loss(z, _named(shares, "onehot", z), axis=(axis,))
    by_class = None
    if class_weight is not None:
        by_class = class_weights(class_weight, k).reshape(_classes(z.shape, axis).shape)
        weights = (by_class * shares).sum(axis)
    if not label_smoothing:
        return _reduce(losses, reduction, sample_weight, weights)

    # As in PyTorch, each class's part of the spread has that class's weight, and not the target's.
    smoothing, log_p = float(label_smoothing), log_softmax(z, axis)
    spread = -(log_p if by_class is None else log_p * by_class.astype(log_p.dtype)).mean(axis)
    if weights is None:
        return _reduce((1 - smoothing) * losses + smoothing * spread, reduction, sample_weight)
    own, counted = weights.astype(losses.dtype), peek(shares).any(axis)
    weighted = (1 - smoothing) * own * losses + smoothing * np.where(counted, spread, 0)
    return _reduce(weighted, reduction, sample_weight, weights, applied=True)


def _classes(shape: tuple[int, ...], axis: int) -> Any:
    """0, 1, 2, ... along `axis`."""
    classes, later = np.arange(shape[axis]), len(shape) - 1 - axis
    return classes.reshape((-1,) + (1,) * later) if later else classes


def _onehot(y: Any, shape: tuple[int, ...], axis: int, ignore_index: int) -> tuple[Any, Any]:
    """Where each label's class is, and which labels are ignored. Those have no class."""
    before, k, after = shape[:axis], shape[axis], shape[axis + 1 :]
    labels = aligned(y, before + after, "labels", shape)
    onehot, ignored = labels.reshape((*before, 1, *after)) == _classes(shape, axis), labels == ignore_index
    if not (isinstance(onehot, Operand) or 0 <= ignore_index < k) and np.count_nonzero(onehot) == labels.size:
        return onehot, ignored  # each label has its class
    known = onehot.any(axis) if labels.dtype.kind == "f" else (labels >= 0) & (labels < k)
    require(known | ignored, f"with {k} outputs a label must be a whole number from 0 to {k - 1}", labels)
    return onehot & ~np.expand_dims(ignored, axis) if 0 <= ignore_index < k else onehot, ignored


def _loss_of_shares(z: Any, y: Any, axis: int) -> Any:
    shares, log_p = peek(y), log_softmax(z, axis)
    _check_targets(shares)
    sums = shares.sum(axis)
    require(abs(sums - 1) < 1e-2, "each example's target probabilities must add up to 1", sums)
    # A class that is not the target counts for 0 even if its logit is -inf, where a product gives NaN.
    masked = (shares == 0) & (peek(log_p) == -np.inf)
    if isinstance(masked, Operand) or masked.any():
        log_p = np.where(masked, 0, log_p)
    like = _like(y, log_p)
    return -(log_p * (y if like is y else _named(like, "y", z))).sum(axis)


def _named(x: Any, name: str, output: Any) -> Any:
    """An array that is made here, and not by the user, needs a name for pictures and formulas."""
    return Tensor(x, name=name) if isinstance(output, Tensor) and x.ndim and not isinstance(x, Tensor) else x


def _like(y: Any, output: Any) -> Any:
    """Integer labels would turn a float32 model's loss into float64, and booleans cannot be subtracted."""
    if y.dtype.kind == "f" or (y.dtype.kind != "b" and output.dtype == np.float64):
        return y
    return y.astype(output.dtype if output.dtype.kind == "f" else np.float64)


def _target(target: Any, output: Any) -> Any:
    if type(target) in (int, float) and output.dtype.kind == "f":
        target = np.asarray(target, output.dtype)
    y = _like(aligned(operand(target), output.shape, "targets"), output)
    return y if y is target else _named(y, "y", output)


def _paired(output: Any, target: Any) -> Any:
    """The output, whose rows go with the target's by position."""
    same_index({"output": output, "target": target})
    return operand(output)


def _error(output: Any, target: Any) -> Any:
    a = _paired(output, target)
    y = _target(target, a)
    if not getattr(y, "requires_grad", False):
        require(np.isfinite(peek(y)), "targets must be finite", peek(y))
    return a - y


def _binary_target(target: Any, output: Any) -> Any:
    y = _target(target, output)
    _check_targets(peek(y))
    return y


def _check_targets(y: Any) -> None:
    require((y >= 0) & (y <= 1), "targets must lie between 0 and 1", y)


def _not_probabilities(a: Any) -> None:
    rule = "binary_cross_entropy takes probabilities (for logits there is binary_cross_entropy_with_logits)"
    refuse_entry(rule, (a < 0) == (a > 1), a)


def checked_weights(weights: Any, name: str) -> Any:
    w = operand(weights)
    require((peek(w) >= 0) & (peek(w) < np.inf), f"{name} must be finite and not negative", peek(w))
    return w


def class_weights(weights: Any, k: int) -> Any:
    if hasattr(weights, "iloc") and weights.ndim == 1:  # value_counts() lists the classes by their size
        weights = weights.to_dict()
    if isinstance(weights, dict):
        if strays := [label for label in weights if label not in range(k)]:
            raise ValueError(f"class_weight names the class {strays[0]!r}, but the classes are 0 to {k - 1}")
        weights = [weights.get(label, 1.0) for label in range(k)]
    w = checked_weights(weights, "class_weight")
    if w.shape != (k,):
        raise ValueError(f"class_weight needs one weight for each of {k} classes, not shape {w.shape}")
    return w


def _reduce_binary(loss: Any, x: Any, y: Any, reduction: str, by_example: Any, class_weight: Any) -> Any:
    by_class = None
    if class_weight is not None:
        w = class_weights(class_weight, 2)
        by_class = w[0] * (1 - y) + w[1] * y
    return _reduce(loss(x, y), reduction, by_example, by_class)


def _reduce(losses: Any, reduction: str, by_example: Any, weights: Any = None, applied: bool = False) -> Any:
    """The mean, the sum or all of the weighted `losses`. They may have had `weights` `applied` already."""
    factor = None if applied else weights
    if by_example is not None:
        w, shape = checked_weights(by_example, "sample_weight"), losses.shape
        if w.ndim == 1 and w.shape == shape[:1]:
            w = w.reshape(shape[:1] + (1,) * (len(shape) - 1))
        elif w.ndim != len(shape) or any(n not in (1, m) for n, m in zip(w.shape, shape)):
            w = aligned(w, shape, "sample_weight")
        weights = w if weights is None else w * weights
        factor = w if applied else weights
    if factor is not None:
        losses = losses * _named(factor.astype(losses.dtype), "weights", losses)

    if reduction == "mean":
        if weights is None:
            return losses.mean() if losses.ndim else losses
        mean_weight = weights.astype(losses.dtype).mean()
        return losses.mean() / (mean_weight + (mean_weight == 0))  # no weight at all, no loss
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
