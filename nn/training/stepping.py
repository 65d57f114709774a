"""The updates of one epoch, compiled when that pays."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd
from autograd.extend import Cell, read, write

from ..layers.dropout import random_generators
from ..optimizers import Optimizer, clip_grad_norm_
from ..sources import Work
from .examples import Examples
from .objective import Objective

Snapshot = tuple[list[Any], list[Any], list[Any]]


def compiling_pays(calls: int, rows: int, shapes: list[tuple[int, ...]], work: Work) -> bool:
    """Whether so many steps, on batches of `rows`, with parameters of these shapes, win back the compilation.

    The figures are rough microseconds. No clock is read, so that a seeded run always takes the same path.
    """
    weights = sum(map(math.prod, shapes))
    products = rows * weights / 15_000  # they cost the same either way
    saved = 200 + 20 * work.operations + weights / 1_000 + rows * work.units / 200
    return calls * saved > 150_000 + 15_000 * len(shapes) + 4 * products and saved > products / 4


class Stepper:
    """Trains on the rows that it is given, a batch at a time, and can go back to an earlier state."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        data: Examples,
        size: int,
        epochs: int,
        jit: bool | None,
        clip: float | None,
    ) -> None:
        self.objective, self.data, self.size, self.insist = objective, data, size, jit
        self.params = list({id(p): p for p in (*objective.model.parameters(), *optimizer.params)}.values())
        self.cells = list(optimizer.cells().values())
        self.modules = objective.model.modules()
        self.buffers = [(module, name) for module in self.modules for name in module.buffers]
        self.generators = list(random_generators(objective.model).values())
        self.total = Cell(np.float64(0))
        self.eager = _step_function(objective, optimizer, self.params, self.total, clip)
        self.refusal: str | None = None
        self.forget_gradients()

        full, short = divmod(len(data.X), size)
        if short == 1 and any(module.needs_batch for module in self.modules):
            full, short = full - 1, size + 1  # one row has no spread to be normalised by
        self.full_batches, self.iterations = full, full + bool(short)
        # An odd last batch has shapes of its own. It comes once an epoch, which seldom repays compiling it.
        shapes = [p.shape for p in self.params]
        steps = [(epochs * full, size), (epochs, short)]
        wanted = [compiling_pays(calls, rows, shapes, objective.work) for calls, rows in steps]
        wanted = wanted if jit is None else [jit, jit]
        self.compiled = wanted[0] and (full > 0 or wanted[1])
        try:
            compiled = autograd.jit(self.eager) if self.compiled else self.eager
        except ImportError as missing:  # some platforms have no llvmlite
            if jit:
                raise
            compiled, self.compiled, self.refusal = self.eager, False, str(missing)
        self.full, self.short = compiled, compiled if wanted[1] else self.eager

    def epoch(self, order: Any) -> tuple[float, float | None]:
        """The loss and the score over these rows, each as it was just before its update."""
        if not self.compiled or self.insist:
            return self._epoch(order)
        start, random = self.snapshot(), [rng.bit_generator.state for rng in self.generators]
        attributes = [vars(module).copy() for module in self.modules]
        try:
            return self._epoch(order)
        except autograd.JitError as refusal:
            for module, before in zip(self.modules, attributes):  # take the epoch back, and run it again
                vars(module).clear()
                vars(module).update(before)
            self.restore(start)
            for rng, state in zip(self.generators, random):
                rng.bit_generator.state = state
            self.compiled, self.refusal = False, str(refusal)
            self.full = self.short = self.eager
            return self._epoch(order)

    def _epoch(self, order: Any) -> tuple[float, float | None]:
        (X, y, weights), step = self.data, self.full
        end = self.full_batches * self.size
        self.total.value = np.float64(0)
        outputs = [step(X, y, weights, rows) for rows in order[:end].reshape(-1, self.size)]
        if end < len(order):
            outputs.append(self.short(X, y, weights, order[end:]))
        score = self.objective.score(np.concatenate(outputs), y[order]) if self.objective.metric else None
        return float(self.total.value / (self.objective.count(y) or 1)), score

    def snapshot(self) -> Snapshot:
        """The model's state and the optimizer's. Only a buffer can change in place, and needs a copy."""
        buffers = [copy.copy(getattr(*buffer, None)) for buffer in self.buffers]
        return [*map(read, self.params)], [cell.value for cell in self.cells], buffers

    def restore(self, snapshot: Snapshot) -> None:
        params, cells, buffers = snapshot
        for p, value in zip(self.params, params):
            write(p, value.copy())
        for cell, value in zip(self.cells, cells):
            cell.value = value
        for buffer, value in zip(self.buffers, buffers):
            setattr(*buffer, copy.copy(value))
        self.forget_gradients()

    def finite(self) -> bool:
        return all(np.isfinite(read(p)).all() for p in self.params)

    def forget_gradients(self) -> None:
        for p in self.params:
            p.grad = None


def _step_function(
    objective: Objective, optimizer: Optimizer, params: list[Any], total: Cell, clip: float | None
) -> Callable[..., Any]:
    model, scored = objective.model, objective.metric is not None

    def step(X: Any, y: Any, weights: Any, rows: Any) -> Any:
        output, y = model(X[rows]), y[rows]
        loss = objective(output, y, None if weights is None else weights[rows])
        total.value += read(loss, "fit").reshape(()).astype(float) * objective.count(y)
        loss.backward()
        if clip is not None:
            clip_grad_norm_(optimizer.params, clip)
        optimizer.step()
        for p in params:
            p.grad = None
        return objective.answers(output, len(rows)) if scored else None

    return step
