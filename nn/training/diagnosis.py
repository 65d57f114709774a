"""Reading the learning curves.

A loss means little by itself, so each is taken as a share of the baseline: the loss of the best answer that
ignores the features. A model that has learnt nothing is at 1, and a perfect one at 0.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .history import History

HIGH = 0.5  # a training loss above this share is under-fitting
WIDE = 0.25  # a gap to the validation loss above this share is over-fitting
RISEN = 0.1  # and so is a validation loss that has climbed back by this share, away from the training loss
UNSTEADY = 0.1  # a training loss that swings, or has climbed back, by this share is not converging


class Diagnosis(NamedTuple):
    verdict: str  # "under-fitting", "fitting", "over-fitting" or "not converging"
    reason: str
    advice: str
    figures: dict[str, float]

    def __repr__(self) -> str:
        return f"{self.verdict}: {self.reason}\nTry: {self.advice}"


def diagnose(history: History, good_loss: float | None) -> Diagnosis:
    if not history.epochs and history.stopped != "diverged":
        raise ValueError("there is nothing to diagnose: no epoch was completed")
    figures = _figures(history)
    trouble = _instability(history, figures)
    if trouble:
        advice = "a rate ten times lower or one that decays, larger batches, or scaled features and targets."
        return Diagnosis("not converging", trouble, advice, figures)

    facts = f"the training loss is {history.final_loss:.3g}, {figures['share']:.0%} of a constant guess's"
    if history.final_val_loss is not None:
        facts += f", and the validation loss {history.final_val_loss:.3g}, {figures['val_share']:.0%}"
    gap = figures.get("gap", 0)
    if not gap <= WIDE or min(gap, figures.get("val_rise", 0)) > RISEN:
        sign = f"it has climbed from {min(history.val_loss):.3g}" if gap <= WIDE else "a wide gap"
        advice = "dropout, weight decay, a smaller network, or more data"
        if history.best_epoch not in (None, history.kept_epoch):
            advice = f"early stopping with patience= (epoch {history.best_epoch} was the best), {advice}"
        return Diagnosis("over-fitting", f"{facts}: {sign}.", f"{advice}.", figures)

    if figures["share"] > HIGH if good_loss is None else history.final_loss > good_loss:
        if figures["fall"] > 0.01:
            advice = "more epochs or a higher rate, since the loss was still falling."
        else:
            advice = (
                "a wider or deeper network, less dropout or weight decay, scaled features, or another rate. "
                "If nothing helps, the features may not predict the targets any better."
            )
        return Diagnosis("under-fitting", f"{facts}: the training loss stays high.", advice, figures)

    if history.final_val_loss is None:
        advice = "validation=0.2, since over-fitting cannot be seen without held-out data."
        return Diagnosis("fitting", f"{facts}.", advice, figures)
    return Diagnosis("fitting", f"{facts}: a small gap.", "the test set, once all choices are made.", figures)


def _figures(history: History) -> dict[str, float]:
    # Constant targets leave no baseline, and then the first epoch's loss is the yardstick.
    first = abs(history.loss[0]) if history.loss else 1.0
    unit = history.baseline if history.baseline > 0 else first or 1.0
    figures = {"loss": history.final_loss, "baseline": history.baseline, "share": history.final_loss / unit}
    if history.final_val_loss is not None:
        # Held-out rows may be harder or easier than the rest, and a few of them may be all alike.
        loss, val_unit = history.final_val_loss, max(history.val_baseline or 0, unit)
        figures |= {"val_loss": loss, "val_share": loss / val_unit, "gap": loss / val_unit - figures["share"]}
        figures["val_rise"] = (loss - min(history.val_loss, default=loss)) / val_unit
    if history.loss:
        curve = np.array(history.loss) / unit
        tail = curve[-max(3, len(curve) // 3) :]
        figures["fall"] = float(tail[0] - tail[-1])
        figures["swing"] = float(np.diff(tail).clip(0).sum() * 2 / len(tail))
        figures["rebound"] = float(tail[-3:].min() - curve.min())
        figures["level"] = float(np.median(tail))
    return figures


def _instability(history: History, figures: dict[str, float]) -> str | None:
    if history.stopped == "diverged":
        return f"the loss stopped being finite after {history.epochs} epochs."
    level, swing, rebound = figures["level"], figures["swing"], figures["rebound"]
    # Dropout makes the curve noisy too, but then the weights do better without it than the curve shows.
    if figures["share"] < min(HIGH, 0.75 * level):
        return None
    if rebound > UNSTEADY * max(1, level - rebound) + 2 * swing or rebound > 1:
        return f"the training loss has climbed from {min(history.loss):.3g} to {history.loss[-1]:.3g}."
    if swing > UNSTEADY:
        return f"the training loss swings by {swing:.0%} of a constant guess's from one epoch to the next."
    if level > 1 + 2 * UNSTEADY and swing > UNSTEADY / 10 and figures["fall"] < 3 * swing:
        return f"the training loss wanders about {level:.0%} of a constant guess's, and does not fall."
    return None
