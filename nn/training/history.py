"""What happened in a call of `fit`."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field
from typing import Any

from .diagnosis import Diagnosis, diagnose

Result = tuple[float, float | None]  # a loss and a score


@dataclass(repr=False)
class History:
    """Losses and scores per epoch, and how training ended. Epochs count from 1.

    `loss` and `score` are taken during the epoch, with dropout on; `val_loss` and `val_score` at its end,
    with dropout off. The `final_` figures are those of the weights that were kept, with dropout off.
    """

    loss_name: str
    metric: str | None  # what the scores are: "accuracy" or "r2"
    iterations_per_epoch: int
    loss: list[float] = field(default_factory=list)
    score: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_score: list[float] = field(default_factory=list)
    stopped: str = "epochs"  # or "target", "patience", "diverged", "interrupted"
    best_epoch: int | None = None  # by the validation result that was watched
    kept_epoch: int = 0  # the epoch whose weights the model has
    final_loss: float = math.nan
    final_score: float | None = None
    final_val_loss: float | None = None
    final_val_score: float | None = None
    baseline: float = math.nan  # the loss of the best answer that ignores the features
    val_baseline: float | None = None
    compiled: bool = False
    jit_refusal: str | None = None  # why the step ran eagerly, if compiling was tried

    @property
    def epochs(self) -> int:
        """How many passes over the data were completed."""
        return len(self.loss)

    @property
    def iterations(self) -> int:
        """How many updates those made."""
        return self.epochs * self.iterations_per_epoch

    def record(self, train: Result, validation: Result | None) -> None:
        values = (*train, *(validation or ()))
        for series, value in zip((self.loss, self.score, self.val_loss, self.val_score), values):
            if value is not None:
                series.append(value)

    def latest(self) -> dict[str, float]:
        """The last epoch's figures, by name."""
        names = ("loss", f"{self.metric}", "val_loss", f"val_{self.metric}")
        series = (self.loss, self.score, self.val_loss, self.val_score)
        return {name: values[-1] for name, values in zip(names, series) if values}

    def diagnose(self, good_loss: float | None = None) -> Diagnosis:
        """Under-fitting, fitting, over-fitting or not converging; why; and what to try.

        `good_loss` is a training loss that would satisfy you, if you know how noisy the targets are.
        """
        return diagnose(self, good_loss)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The learning curves, as a Matplotlib figure, which is saved if `path` is given."""
        from .figures import finished, grid

        panels = [(self.loss_name, self.loss, self.val_loss)]
        panels += [(self.metric, self.score, self.val_score)] if self.metric else []
        figure, axes = grid(1, len(panels), (5, 3.6))
        for ax, (name, *curves) in zip(axes[0], panels):
            for label, values in zip(("training", "validation"), curves):
                if values:
                    ax.plot(range(1, len(values) + 1), values, "-" if len(values) > 1 else "o", label=label)
            if self.kept_epoch != self.epochs:
                ax.axvline(self.kept_epoch, color="gray", linestyle=":", label="weights kept")
            ax.set(xlabel="epoch", ylabel=name)
            ax.locator_params("x", integer=True)
        if self.loss:
            axes[0, 0].legend()
            if 0 < 100 * min(self.loss) < max(self.loss):
                axes[0, 0].set_yscale("log")
        return finished(figure, path)

    def __repr__(self) -> str:
        ending = {
            "epochs": "finished",
            "target": "reached the target loss",
            "patience": "stopped early",
            "diverged": "diverged (try a lower rate, or scale the data)",
            "interrupted": "was interrupted",
        }[self.stopped]
        figures = {
            "loss": self.final_loss,
            self.metric: self.final_score,
            "validation loss": self.final_val_loss,
            f"validation {self.metric}": self.final_val_score,
        }
        shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items() if value is not None)
        work = f"{_count(self.epochs, 'epoch')}, {_count(self.iterations, 'iteration')}"
        return f"Training {ending} after {work}. It kept the weights of epoch {self.kept_epoch}: {shown}."


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'s' * (n != 1)}"
