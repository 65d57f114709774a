"""`fit`: from a table of data to a trained model."""

from __future__ import annotations

import math
import numbers
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..checks import whole, within
from ..layers.scalers import NotFittedError, Scaler
from ..module import Module
from ..optimizers import Adam, Optimizer, Rate
from ..randomness import Seed, drawing_from, generator
from ..tables import Columns, column_names, labels_in, same_columns, same_order
from .data import split_rows
from .examples import Examples, expected_columns
from .history import History
from .objective import Loss, Objective
from .prediction import predict
from .stepping import Snapshot, Stepper


class TrainingWarning(UserWarning):
    """Training ended before its time: it diverged, or was interrupted."""


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Loss | None = None,
    optimizer: Optimizer | Callable[..., Optimizer] = Adam,
    lr: Rate | None = None,
    clip: float | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    validation: Any = None,
    patience: int | None = None,
    monitor: str = "loss",
    target_loss: float | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    shuffle: bool = True,
    rng: Seed = None,
    jit: bool | None = None,
    progress: bool | None = None,
) -> History:
    """Train `model` in place, and return what happened.

    loss: `loss(output, target)`, a batch's mean. By default cross-entropy for classes, else squared error.
    optimizer: an optimizer, or its class or a function of the parameters. `lr` sets its rate.
    clip: the most that the joint norm of a step's gradients may be. Larger ones are scaled down.
    batch_size: the examples per update, or None for all.
    validation: `(X, y)`, or the share of the rows to hold out.
    patience: stop after so many epochs with no better validation result. However training then ends, the
        best weights are restored. `monitor` says what is watched: "loss", "accuracy" or "r2".
    target_loss: stop once the training loss is under it, both during an epoch and at its end.
    sample_weight, class_weight: one weight per row; one per class, or "balanced".
    rng: a seed or Generator for batch order and dropout, in place of the one that `nn.seed` sets.
    jit: whether to compile the step. By default it is compiled if that will pay, and if it can be.
    progress: whether to show a bar. By default, only on a terminal or in a notebook.
    """
    epochs = whole("epochs", epochs, least=0)
    if patience is not None and whole("patience", patience) and not _given(validation):
        raise ValueError("patience watches held-out data: pass validation=(X, y), or a share such as 0.2")
    if target_loss is not None and not isinstance(target_loss, numbers.Real):
        raise ValueError(f"target_loss must be a number, not {target_loss!r}")
    if clip is not None and not (isinstance(clip, numbers.Real) and float(clip) > 0):
        raise ValueError(f"clip is the largest norm of the gradients, a number above 0, not {clip!r}")
    data = Examples.read(model, X, y, sample_weight)
    columns = column_names(X) or expected_columns(model)
    size = len(data.X) if batch_size is None else whole("batch_size", batch_size)
    trains_all = callable(optimizer)  # with an optimizer of their own, users have chosen what to train
    optimizer = _optimizer(model, optimizer, lr)

    with drawing_from(rng), np.errstate(all="ignore"):  # overflow is reported once, as divergence
        train, held = _hold_out(model, data, validation, shuffle, columns, column_names(y))
        with scalers_fitted(model, train.X, columns):
            objective = Objective(model, data, loss, held)
            objective.loss_of_constant(objective.sample, data)
            if trains_all:
                _check_weights(objective)
            if held is not None:
                _check_validation(objective, train, held)
                held = objective.weighted(held, class_weight, train)
            train = objective.weighted(train, class_weight, train)
            if monitor not in ("loss", objective.metric or "loss"):
                score = f" or {objective.metric!r}" if objective.metric else ""
                raise ValueError(f"for these targets monitor is 'loss'{score}, not {monitor!r}")

        model.feature_names, task = columns, objective.task(column_names(y))
        if task != model.fitted_for:  # jit would take an equal one for a change
            model.fitted_for = task
        size = min(size, len(train.X))
        stepper = Stepper(objective, optimizer, train, size, epochs, jit, clip)
        history = History(objective.name, objective.metric, stepper.iterations)
        run = _Run(stepper, history, held, patience, monitor, target_loss)
        with model.in_mode(training=True), _progress_bar(history, epochs, progress) as show:
            run.train(epochs, shuffle, show)
        run.conclude()
    if history.stopped in ("diverged", "interrupted"):
        warnings.warn(str(history), TrainingWarning, stacklevel=2)
    return history


class _Run:
    """The loop over epochs: when to stop, and which weights to keep."""

    def __init__(
        self,
        stepper: Stepper,
        history: History,
        held: Examples | None,
        patience: int | None,
        monitor: str,
        target_loss: float | None,
    ) -> None:
        self.stepper, self.history, self.held = stepper, history, held
        self.patience, self.monitor, self.target_loss = patience, monitor, target_loss
        self.best_result = math.inf
        # (epoch, snapshot): the last two, and the one with the best validation result.
        self.recent = [(0, stepper.snapshot())]
        self.best: tuple[int, Snapshot] | None = None

    def train(self, epochs: int, shuffle: bool, show: Callable[[], None]) -> None:
        m = len(self.stepper.data.X)
        try:
            for epoch in range(1, epochs + 1):
                reason = self._epoch(epoch, generator().permutation(m) if shuffle else np.arange(m))
                show()
                if reason:
                    self.history.stopped = reason
                    return
        except KeyboardInterrupt:
            self.history.stopped = "interrupted"

    def _epoch(self, epoch: int, order: Any) -> str | None:
        history, stepper = self.history, self.stepper
        loss, score = stepper.epoch(order)
        if not (math.isfinite(loss) and stepper.finite()):
            return "diverged"
        checked = None if self.held is None else stepper.objective.evaluate(self.held)
        self.recent = [self.recent[-1], (epoch, stepper.snapshot())]
        history.record((loss, score), checked)
        if checked is not None:
            result = checked[0] if self.monitor == "loss" else -history.val_score[-1]
            if result < self.best_result:
                self.best_result, self.best, history.best_epoch = result, self.recent[-1], epoch
        # An epoch's loss was measured before its last update, which may have overshot.
        target = self.target_loss
        if target is not None and loss < target and stepper.objective.evaluate(stepper.data)[0] < target:
            return "target"
        if self.patience is not None and epoch - (history.best_epoch or 0) >= self.patience:
            return "patience"
        return None

    def conclude(self) -> None:
        history, stepper = self.history, self.stepper
        objective, train = stepper.objective, stepper.data
        # Weights can be finite and yet so large that the loss is not: then those before them are kept.
        choices = [self.best] if self.patience and self.best else self.recent[::-1]
        if history.stopped == "interrupted" and not history.epochs and stepper.finite():
            choices.insert(0, (0, stepper.snapshot()))  # a part of the first epoch is better than nothing
        for history.kept_epoch, snapshot in choices:
            stepper.restore(snapshot)
            history.final_loss, history.final_score = objective.evaluate(train)
            if math.isfinite(history.final_loss):
                break
            history.stopped = "diverged"
        constant = objective.best_constant(train)
        history.baseline = objective.loss_of_constant(constant, train)
        if self.held is not None:
            history.final_val_loss, history.final_val_score = objective.evaluate(self.held)
            history.val_baseline = objective.loss_of_constant(constant, self.held)
        history.compiled, history.jit_refusal = stepper.compiled, stepper.refusal


def _given(validation: Any) -> bool:
    return validation is not None and not (isinstance(validation, numbers.Real) and validation == 0)


def _hold_out(
    model: Module, data: Examples, validation: Any, shuffle: bool, columns: Columns, targets: Columns
) -> tuple[Examples, Examples | None]:
    if not _given(validation):
        return data, None
    if isinstance(validation, numbers.Real):
        shares = (within("validation", validation, below=1),)
        train, held = split_rows(len(data.X), shares, labels_in(data.y), generator() if shuffle else None)
        return data.take(train), data.take(held)
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise TypeError("validation is (X, y), (X, y, sample_weight), or the share of the rows to hold out")
    X, y, weights = (*validation, None)[:3]
    same_columns(X, "validation X", columns)
    same_order(y, "validation y", targets)
    return data, Examples.read(model, X, y, weights, "validation ")


def _check_validation(objective: Objective, train: Examples, held: Examples) -> None:
    if held.X.shape[1:] != train.X.shape[1:]:
        raise ValueError(
            f"X has shape {train.X.shape}, but validation X has {held.X.shape}: the columns differ"
        )
    try:
        objective.loss_of_constant(objective.sample, held)
    except ValueError as error:
        raise ValueError(f"in the validation data, {error}") from None


def _optimizer(model: Module, choice: Any, lr: Rate | None) -> Optimizer:
    params = model.parameters()
    optimizer = choice(params) if callable(choice) else choice
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer is an optimizer, or a class such as nn.SGD, not {choice!r}")
    if {*map(id, params)}.isdisjoint(map(id, optimizer.params)):
        raise ValueError(
            "this optimizer holds none of the model's parameters: make it from model.parameters()"
        )
    if lr is not None:
        optimizer.lr = lr
    return optimizer


def _check_weights(objective: Objective) -> None:
    """A layer that the model calls but does not hold would stay as it is, and the rest would train on."""
    held = {*map(id, objective.model.parameters())}
    for x in objective.weights_used:
        if id(x) not in held:
            raise ValueError(
                f"the model uses {x.name or 'a Tensor'} of shape {x.shape}, which requires a gradient but "
                "would not be trained: it is in a global variable or a closure. Keep it, or its layer, in an "
                "attribute of the model. If it is to stay as it is, set its requires_grad = False"
            )


@contextmanager
def scalers_fitted(model: Module, X: Any, columns: Columns) -> Iterator[None]:
    """Fit each new scaler on what reaches it from the training rows, and undo that if the call is refused."""
    new = [layer for layer in model.modules() if isinstance(layer, Scaler) and layer.offset is None]
    try:
        for _ in new:
            try:
                predict(model, X, batch_size=len(X))
            except NotFittedError as error:
                error.scaler.fit(error.data)
                error.scaler.feature_names = columns if np.array_equal(error.data, X) else ()
        yield
    except BaseException:
        for scaler in new:
            scaler.reset_parameters()
        raise


@contextmanager
def _progress_bar(history: History, epochs: int, wanted: bool | None) -> Iterator[Callable[[], None]]:
    if wanted is None:
        wanted = "ipykernel" in type(sys.stderr).__module__ or bool(sys.stderr and sys.stderr.isatty())
    if not wanted or not epochs:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=epochs, unit="epoch") as bar:

        def show() -> None:
            bar.set_postfix(history.latest(), refresh=False)
            bar.update(history.epochs - bar.n)

        yield show
