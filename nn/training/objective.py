"""What a model is trained for: the loss that suits its targets, and the score that goes with it."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd import Tensor, no_grad
from autograd.extend import read

from .. import losses, metrics
from ..members import is_setting
from ..module import Module
from ..sources import squashing, weights_behind, work_of
from ..tables import Columns, is_binary, labels_in
from ..task import Task
from .examples import Examples, dtype_of, rows_per_batch
from .prediction import evaluating, one_output, predict

Loss = Callable[..., Any]

MAX_CONSTANT_OUTPUTS = 2**21  # that are made at once, to find the loss of a constant answer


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
    """`loss, score = evaluate(model, X, y)`: how well the model does on these rows, without dropout.

    The loss and the kind of score are those of its last `fit`, or else those that `fit` would choose.
    """
    data, task = Examples.read(model, X, y, sample_weight), model.fitted_for
    objective = Objective(model, data, _loss_of(task) if loss is None and task else loss, task=task)
    objective.loss_of_constant(objective.sample, data)
    return objective.evaluate(objective.weighted(data, class_weight, data))


def cross_entropy_of_probabilities(output: Any, target: Any, **options: Any) -> Any:
    """For a model that ends in a softmax, whose logarithm the engine takes from the logits."""
    return losses.cross_entropy(np.log(output), target, **options)


_OF_VALUES = (losses.mse, losses.half_squared_error, losses.l1_loss, losses.huber_loss)
_OF_CLASSES = (losses.cross_entropy, cross_entropy_of_probabilities)
_OF_LOGITS = (losses.cross_entropy, losses.binary_cross_entropy_with_logits)
_KNOWN = (*_OF_VALUES, *_OF_CLASSES, *_OF_LOGITS, losses.binary_cross_entropy, losses.hinge_loss)


def _loss_of(task: Task) -> Loss:
    known: dict[str, Loss] = {loss.__name__: loss for loss in _KNOWN}
    if task.function is not None:
        return task.function
    if task.options is None or task.loss not in known:
        raise ValueError(
            f"this model was fitted with a loss that its file could not hold, {task.loss}: pass loss="
        )
    return functools.partial(known[task.loss], **task.options)


class Objective:
    """A loss, chosen from the model's output and the targets unless one is given, and a score.

    If the loss is that of `task`, so is the score, whatever these targets look like.
    """

    def __init__(
        self,
        model: Module,
        data: Examples,
        loss: Loss | None = None,
        held: Examples | None = None,
        task: Task | None = None,
    ) -> None:
        if loss is not None and not callable(loss):
            raise TypeError(f"loss is a function such as nn.mse, not {loss!r}")
        self.model, y = model, data.y
        try:
            with model.in_mode(training=False):  # recorded, to see what it ends in
                output = one_output(model(data.X[:2]))
        except ValueError as error:
            error.add_note(f"The model was tried on the first rows of X, whose shape is {data.X.shape}.")
            raise
        self.weights_used = weights_behind(output)
        self.sample = np.atleast_1d(read(output, "training or scoring a model"))[:1]  # one row of outputs
        self.work = work_of(output, len(data.X[:2]))
        end, options = squashing(output), getattr(loss, "keywords", {})
        axis = _class_axis(
            self.sample.shape, y, options.get("axis", -1 if getattr(loss, "func", loss) in _KNOWN else None)
        )
        self.loss = loss or _suited_loss(end, y, self.sample.size, axis)
        self._kind = kind = getattr(self.loss, "func", self.loss)  # functools.partial keeps the kind
        if end and kind in _OF_LOGITS:
            raise ValueError(
                f"{kind.__name__} takes logits, but the model ends in a {end}: drop that, or leave loss= out"
            )
        self.name = getattr(kind, "__name__", type(kind).__name__)

        # Whether the targets are labels, one for each example or for each position in it.
        self._ignored = options.get("ignore_index", losses.IGNORED)
        self._labelled = axis is not None and (
            kind in _OF_CLASSES or np.isin(y, [*range(self.sample.shape[axis]), self._ignored]).all()
        )
        self._axis = axis or options.get("axis", -1)
        self._classes = max(2, self.sample.shape[self._axis] if self.sample.ndim > 1 else 1)
        self._per_position = self._labelled and y.size > len(y)
        self._padded = self._labelled and any(
            (part.y == self._ignored).any() for part in (data, held or data)
        )

        task = task if task and task.loss == self.name else None
        comparable = y.size == len(y) * self.sample.size
        binary = comparable and is_binary(y) and (held is None or is_binary(held.y))
        binary = binary and not (task and task.metric == "r2")
        self.metric: str | None = None
        if kind in (*_OF_CLASSES, losses.hinge_loss) or self._labelled or binary:
            self.metric = "accuracy"
        elif comparable and kind not in _OF_LOGITS:
            self.metric = "r2"
        self._layout = () if self._labelled and not self._per_position else y.shape[1:]
        if comparable and self.sample.size == 1:
            self._layout = self._paired_layout(y)
        # Several yes-or-no answers per example are each right or wrong on their own.
        multilabel = labels_in(y) is None or bool(task and task.multilabel)
        self._separate = comparable and kind not in _OF_CLASSES and multilabel
        self._logits = kind in _OF_LOGITS or not (end or kind in (*_OF_VALUES, losses.binary_cross_entropy))

    def task(self, targets: Columns) -> Task:
        """What the model keeps of this, for `evaluate`."""
        options = getattr(self.loss, "keywords", {})
        is_plain = self._kind in _KNOWN and is_setting(tuple(options.values()))
        return Task(self.name, options if is_plain else None, self.metric, self._separate, targets, self.loss)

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
        return self.loss(output, y, sample_weight=weights) * self._mean_weight(weights, y)

    def _mean_weight(self, weights: Any, y: Any) -> Any:
        """Over the targets that count."""
        if not self._padded:
            return weights.mean()
        counted = (y != self._ignored).astype(weights.dtype)
        return (_per_target(weights, y) * counted).sum() / np.maximum(counted.sum(), 1)

    def count(self, y: Any) -> Any:
        """What a batch's mean loss counts for among other batches: its rows, less any padding."""
        return (y != self._ignored).mean() * len(y) if self._padded else len(y)

    def answers(self, output: Any, rows: int) -> Any:
        """What `score` needs of a batch's output. All the logits of a long text would not fit in memory."""
        output = read(output).reshape((rows, *self.sample.shape[1:]))
        return output.argmax(self._axis) if self._per_position else output

    def score(self, answers: Any, y: Any) -> float:
        if self.metric == "r2":
            return metrics.r2(answers, y.reshape(answers.shape))
        if self._per_position:
            return metrics.accuracy(answers.ravel(), y.ravel(), ignore_index=self._ignored)
        if self._separate or answers.size == len(answers):
            y = y == 1 if self._kind is losses.hinge_loss else y  # which takes -1 for 0
            return metrics.accuracy(answers.ravel(), y.ravel(), logits=self._logits)
        labels = y.argmax(self._axis) if y.shape == answers.shape else y
        return metrics.accuracy(answers, labels, axis=self._axis, ignore_index=self._ignored)

    def evaluate(self, data: Examples) -> Evaluation:
        """The loss and the score of the model as it is, without dropout."""
        total, answers = 0.0, []
        with evaluating(self.model):
            for X, y, weights in data.parts(rows_per_batch(data.X)):
                output = self.model(X)
                total += self.count(y) * read(self(output, y, weights), "scoring a model").item()
                answers += [self.answers(output, len(X))] if self.metric else []
        score = self.score(np.concatenate(answers), data.y) if self.metric else None
        return Evaluation(float(total / (self.count(data.y) or 1)), score)

    def loss_of_constant(self, output: Any, data: Examples) -> float:
        """The loss of giving one answer to every example. Bad targets show here, with their true rows."""
        total, size = 0.0, max(1, MAX_CONSTANT_OUTPUTS // max(1, self.sample.size))
        for i, (_, y, weights) in enumerate(data.parts(size)):
            outputs = Tensor(np.broadcast_to(output, (len(y), *self.sample.shape[1:])))
            try:
                with no_grad():
                    loss = np.asarray(read(self(outputs, y, weights)))
            except ValueError as error:
                if not i:
                    raise
                raise ValueError(f"counting from row {i * size}: {error}") from None
            if loss.size != 1:
                raise ValueError(
                    f"the loss must be one number, the mean over a batch, not shape {loss.shape}"
                )
            total += loss.item() * (self.count(y) / (self.count(data.y) or 1))
        return float(total)

    def best_constant(self, data: Examples) -> Any:
        """The best answer that ignores the features: the yardstick for a high or a low loss."""
        kind, y = self._kind, data.y
        weights = _per_target(data.weights, y)
        if kind is losses.hinge_loss:
            return 0 * self.sample
        if kind in _OF_CLASSES and self._labelled:
            counted = y != self._ignored
            counts = np.bincount(y[counted].astype(int), weights[counted], self._classes)
            later = self.sample.ndim - 1 - self._axis % self.sample.ndim
            mean = (counts / (counts.sum() or 1)).reshape(-1, *[1] * later)
        elif kind is losses.l1_loss:
            mean = np.median(y, 0).reshape(self.sample.shape)
        elif y.size == len(y) * self.sample.size and kind in _KNOWN:
            total = weights.sum(0, float)
            mean = ((weights * y).sum(0, float) / (total + (total == 0))).reshape(self.sample.shape)
        else:  # a loss that we know nothing of
            return sum(predict(self.model, X).sum(0) for X, *_ in data.parts(rows_per_batch(data.X))) / len(y)
        if kind in _OF_VALUES:
            return mean
        p = mean.clip(1e-6, 1 - 1e-6)
        if kind is losses.cross_entropy:
            return np.log(p)
        return np.log(p / (1 - p)) if kind in _OF_LOGITS else p

    def weighted(self, data: Examples, class_weight: Any, train: Examples) -> Examples:
        """`data` with its classes' weights taken into its own, and those scaled to a mean of 1."""
        weights = data.weights
        if class_weight is not None:
            labels, _ = self._labels(data.y)
            if isinstance(class_weight, str):
                if class_weight != "balanced":
                    raise ValueError(f"class_weight is 'balanced', a list or a dict, not {class_weight!r}")
                seen, seen_counted = self._labels(train.y)
                class_weight = 1 / np.bincount(seen[seen_counted], minlength=self._classes).clip(1)
            by_class = read(losses.class_weights(class_weight, self._classes), "class_weight")[labels]
            weights = _per_target(weights, by_class) * by_class
        if weights is None:
            return data
        if not (mean := self._mean_weight(weights, data.y)):
            raise ValueError("every example has a weight of 0")
        return data._replace(weights=(weights / mean).astype(dtype_of(self.model)))

    def _labels(self, y: Any) -> tuple[Any, Any]:
        """The class of each target, and whether it counts."""
        labels = y if self._per_position else labels_in(y)
        if self.metric != "accuracy" or labels is None:
            raise ValueError("class_weight needs targets that give each example one class")
        counted = labels != self._ignored
        return np.where(counted, labels.clip(0), 0).astype(int), counted


def _per_target(weights: Any, y: Any) -> Any:
    """A weight for each entry of `y`."""
    weights = np.ones(()) if weights is None else weights
    return np.broadcast_to(weights.reshape(weights.shape + (1,) * (y.ndim - weights.ndim)), y.shape)


def _class_axis(shape: tuple[int, ...], y: Any, given: int | None) -> int | None:
    """The axis of outputs of this `shape` that `y` lacks, if any: last for text, and second for images."""
    if len(shape) < 2:
        return None
    usual = (1, -1) if len(shape) > 3 else (-1, 1)
    for axis in usual if given is None else (given,):
        positions = np.delete(shape, axis)[1:].tolist()
        if shape[axis] > 1 and [n for n in y.shape[1:] if n != 1] == [n for n in positions if n != 1]:
            return axis
    return None


def _suited_loss(end: str | None, y: Any, outputs: int, axis: int | None) -> Loss:
    """Cross-entropy for classes, and squared error for real values."""
    onehot = y.size > len(y) and y.ndim < 4 and labels_in(y.reshape(-1, y.shape[-1])) is not None
    if end == "softmax" and outputs > 1:
        loss: Loss = cross_entropy_of_probabilities
    elif end:
        return losses.binary_cross_entropy
    elif axis is not None or (onehot and y.shape[-1] > 1):
        loss = losses.cross_entropy
    elif y.size > len(y) and not is_binary(y) and is_binary(y[y != losses.IGNORED]):
        raise ValueError(
            f"labels of {losses.IGNORED} mark padding, which needs a logit per class: give the model two "
            "outputs for each position. If they are real values, pass loss=nn.mse"
        )
    else:
        return losses.binary_cross_entropy_with_logits if is_binary(y) else losses.mse
    return loss if axis in (None, -1) else functools.partial(loss, axis=axis)
