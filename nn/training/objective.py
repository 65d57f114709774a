"""What a model is trained for: the loss that suits its targets, and the score that goes with it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import read

from .. import losses, metrics
from ..module import Module
from ..sources import squashing
from ..tables import is_binary, labels_in, same_columns, same_index, same_length, table
from .prediction import BATCH, dtype_of, evaluating, expected_columns, feature_dtype, predict

Loss = Callable[..., Any]


class Examples(NamedTuple):
    X: Any
    y: Any
    weights: Any = None

    @classmethod
    def read(cls, model: Module, X: Any, y: Any, weights: Any = None, kind: str = "") -> Examples:
        """Checked, and in the model's dtype, but for integer labels and for features that it will scale."""
        dtype = dtype_of(model)
        same_columns(X, f"{kind}X", expected_columns(model))
        same_index({f"{kind}X": X, f"{kind}y": y, "sample_weight": weights})
        X, y = table(X, f"{kind}X", feature_dtype(model, X)), table(y, f"{kind}y")
        y = y[0] if y.shape == (1, len(X)) and len(X) > 1 else y
        y = table(y, f"{kind}y", dtype if y.dtype.kind == "f" else np.int64)
        if weights is not None:
            weights = losses.checked_weights(table(weights, "sample_weight", dtype), "sample_weight").ravel()
        same_length({f"{kind}X": X, f"{kind}y": y, "sample_weight": weights})
        if not len(X):
            raise ValueError(f"{kind}X has no rows")
        return cls(X[:, None] if X.ndim == 1 else X, y, weights)

    def take(self, rows: Any) -> Examples:
        return Examples(*[None if array is None else array[rows] for array in self])


def cross_entropy_of_probabilities(output: Any, target: Any, **options: Any) -> Any:
    """For a model that ends in a softmax, whose logarithm the engine takes from the logits."""
    return losses.cross_entropy(np.log(output), target, **options)


_SQUARED = (losses.mse, losses.half_squared_error)
_OF_CLASSES = (losses.cross_entropy, cross_entropy_of_probabilities)
_OF_LOGITS = (losses.cross_entropy, losses.binary_cross_entropy_with_logits)
_KNOWN = (*_SQUARED, *_OF_CLASSES, *_OF_LOGITS, losses.binary_cross_entropy)


class Objective:
    """A loss, chosen from the model's output and the targets unless one is given, and a score."""

    def __init__(
        self, model: Module, data: Examples, loss: Loss | None = None, held: Examples | None = None
    ) -> None:
        if loss is not None and not callable(loss):
            raise TypeError(f"loss is a function such as nn.mse, not {loss!r}")
        self.model, y = model, data.y
        with model.in_mode(training=False):  # recorded, to see what it ends in
            output = model(data.X[:2])
        self.sample = np.atleast_1d(read(output, "training or scoring a model"))[:1]  # one row of outputs
        end = squashing(output)
        labelled = y.size == len(y) and self.sample.size > 1
        self.loss = loss or _suited_loss(end, y, self.sample.size, labelled)
        self._kind = kind = getattr(self.loss, "func", self.loss)  # functools.partial keeps the kind
        if end and kind in _OF_LOGITS:
            raise ValueError(
                f"{kind.__name__} takes logits, but the model ends in a {end}: drop that, or leave loss= out"
            )
        self.name = getattr(kind, "__name__", type(kind).__name__)

        comparable = y.size == len(y) * self.sample.size
        self.metric: str | None = None
        classes = labelled and np.isin(y, np.arange(self.sample.size)).all()
        binary = comparable and is_binary(y) and (held is None or is_binary(held.y))
        if kind in _OF_CLASSES or classes or binary:
            self.metric = "accuracy"
        elif comparable and kind not in _OF_LOGITS:
            self.metric = "r2"
        self._layout = () if classes else y.shape[1:]
        if comparable and self.sample.size == 1:
            self._layout = self._paired_layout(y)
        # Several yes-or-no answers per example are each right or wrong on their own.
        self._separate = comparable and kind not in _OF_CLASSES and labels_in(y) is None
        self._logits = kind in _OF_LOGITS or not (end or kind in (*_SQUARED, losses.binary_cross_entropy))

    def _paired_layout(self, y: Any) -> tuple[int, ...]:
        """The shape of one target. A user's `output - y` would broadcast `(m, 1)` against `(m,)` unseen."""
        usual: tuple[int, ...] = self.sample.shape[1:]
        other = () if usual else (1,)
        if self._kind in _KNOWN or self._minds_order(y, usual) or not self._minds_order(y, other):
            return usual
        return other

    def _minds_order(self, y: Any, layout: tuple[int, ...]) -> bool:
        """Whether the loss changes when two targets of this shape swap. One that broadcasts does not."""
        ends, inside = np.array([y.min(), y.max()]).reshape(2, *layout), np.array([0.25, 0.75])
        for guesses in (y.min() + inside * np.ptp(y), inside):
            output = Tensor(guesses.reshape(2, *self.sample.shape[1:]), dtype=self.sample.dtype)
            with contextlib.suppress(ValueError, TypeError, IndexError):  # it may not take this shape
                right, swapped = read(self.loss(output, ends)), read(self.loss(output, ends[::-1]))
                if not np.allclose(right, swapped, atol=0, equal_nan=True):
                    return True
        return False

    def __call__(self, output: Any, y: Any, weights: Any) -> Any:
        if y.size == len(y) and y.shape[1:] != self._layout and math.prod(self._layout) == 1:
            y = y.reshape(len(y), *self._layout)
        if weights is None:
            return self.loss(output, y)
        # Weights are relative to the whole data set: a weighted mean alone would cancel in a batch of one.
        return self.loss(output, y, sample_weight=weights) * weights.mean()

    def score(self, outputs: Any, y: Any) -> float:
        if self.metric == "r2":
            return metrics.r2(outputs, y.reshape(outputs.shape))
        if self._separate or outputs.size == len(outputs):
            return metrics.accuracy(outputs.ravel(), y.ravel(), logits=self._logits)
        return metrics.accuracy(outputs, y.argmax(-1) if y.shape == outputs.shape else y)

    def evaluate(self, data: Examples) -> Evaluation:
        """The loss and the score of the model as it is, without dropout."""
        total, outputs = 0.0, []
        with evaluating(self.model):
            for start in range(0, len(data.X), BATCH):
                X, y, weights = data.take(slice(start, start + BATCH))
                output = self.model(X)
                total += len(X) * read(self(output, y, weights), "scoring a model").item()
                outputs.append(np.atleast_1d(read(output)))
        score = self.score(np.concatenate(outputs), data.y) if self.metric else None
        return Evaluation(total / len(data.X), score)

    def loss_of_constant(self, output: Any, data: Examples) -> float:
        """The loss of giving one answer to every example. Bad targets show here, with their true rows."""
        outputs = np.broadcast_to(output, (len(data.y), *self.sample.shape[1:]))
        with no_grad():
            loss = np.asarray(read(self(Tensor(outputs), data.y, data.weights)))
        if loss.size != 1:
            raise ValueError(f"the loss must be one number, the mean over a batch, not shape {loss.shape}")
        return float(loss.item())

    def best_constant(self, data: Examples) -> Any:
        """The best answer that ignores the features: the yardstick for a high or a low loss."""
        kind, y, shape = self._kind, data.y, self.sample.shape[1:]
        if kind in _OF_CLASSES and y.size == len(y):
            mean = np.bincount(y.ravel().astype(int), data.weights, self.sample.size) / len(y)
        elif y.size == len(y) * self.sample.size and kind in _KNOWN:
            mean = np.average(y, 0, data.weights)
        else:  # a loss that we know nothing of
            return predict(self.model, data.X).mean(0)
        mean = np.reshape(mean, shape).astype(float)
        if kind in _SQUARED:
            return mean
        p = mean.clip(1e-6, 1 - 1e-6)
        if kind is losses.cross_entropy:
            return np.log(p)
        return np.log(p / (1 - p)) if kind in _OF_LOGITS else p

    def weighted(self, data: Examples, class_weight: Any, train: Examples) -> Examples:
        """`data` with its classes' weights taken into its own, and those scaled to a mean of 1."""
        weights = data.weights
        if class_weight is not None:
            k, labels = max(2, self.sample.size), labels_in(data.y)
            if self.metric != "accuracy" or labels is None:
                raise ValueError("class_weight needs targets that give each example one class")
            if isinstance(class_weight, str):
                if class_weight != "balanced":
                    raise ValueError(f"class_weight is 'balanced', a list or a dict, not {class_weight!r}")
                class_weight = 1 / np.bincount(labels_in(train.y).astype(int), minlength=k).clip(1)
            by_class = read(losses.class_weights(class_weight, k))[labels.astype(int)]
            weights = by_class if weights is None else weights * by_class
        if weights is None:
            return data
        if not weights.any():
            raise ValueError("every example has a weight of 0")
        return data._replace(weights=(weights / weights.mean()).astype(dtype_of(self.model)))


class Evaluation(NamedTuple):
    """A loss, and the accuracy or R² that goes with it, if either does."""

    loss: float
    score: float | None


def evaluate(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Loss | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
) -> Evaluation:
    """`loss, score = evaluate(model, X, y)`: what `fit` would report for these rows, without dropout."""
    data = Examples.read(model, X, y, sample_weight)
    objective = Objective(model, data, loss)
    objective.loss_of_constant(objective.sample, data)
    return objective.evaluate(objective.weighted(data, class_weight, data))


def _suited_loss(end: str | None, y: Any, outputs: int, labelled: bool) -> Loss:
    """Cross-entropy for classes, and squared error for real values."""
    if end == "softmax" and outputs > 1:
        return cross_entropy_of_probabilities
    if end:
        return losses.binary_cross_entropy
    if labelled or (y.size > len(y) and labels_in(y) is not None):
        return losses.cross_entropy
    return losses.binary_cross_entropy_with_logits if is_binary(y) else losses.mse
