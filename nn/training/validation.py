"""k-fold cross-validation."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..layers.scalers import Scaler
from ..module import Module
from ..optimizers import Optimizer
from ..randomness import Seed, drawing_from, generator
from ..state import state_of
from ..tables import labels_in
from .data import fold_rows
from .examples import Examples
from .fitting import fit
from .history import History
from .objective import Objective
from .prediction import predict

Score = Callable[[Any, Any], Any]


@dataclass(repr=False)
class Scores:
    """Each fold's score on the rows that it held out."""

    metric: str
    scores: Any
    histories: list[History]

    @property
    def mean(self) -> float:
        return float(np.mean(self.scores))

    @property
    def std(self) -> float:
        return float(np.std(self.scores))

    def __repr__(self) -> str:
        folds = ", ".join(f"{score:.3g}" for score in self.scores)
        return f"{self.metric} {self.mean:.3g} ± {self.std:.2g} (folds: {folds})"


def cross_validate(
    model: Module | Callable[[], Module],
    X: Any,
    y: Any,
    *,
    k: int = 5,
    score: Score | None = None,
    n_jobs: int | None = None,
    shuffle: bool = True,
    rng: Seed = None,
    sample_weight: Any = None,
    **options: Any,
) -> Scores:
    """Train `k` untrained copies of `model`, or `k` models that it makes, and score each on its own fold.

    `score(output, target)` is by default accuracy for classes, and R² for real values. `n_jobs` is joblib's,
    and does not change the result. The other options are `fit`'s. `model` itself is not changed.
    """
    from joblib import Parallel, delayed

    if isinstance(options.get("optimizer"), Optimizer):
        raise TypeError(
            "each fold needs its own optimizer: pass a class, or lambda params: nn.SGD(params, 0.1)"
        )
    if isinstance(options.get("validation"), tuple | list):
        raise TypeError(
            "each fold takes validation rows from its own training rows: pass a share such as 0.2"
        )
    rng = generator(rng)
    with drawing_from(0):
        # A dry run on all the rows, so that an error names the true row, and all folds get the same loss.
        trial = _untrained(model)
        dry: dict[str, Any] = {**options, "epochs": 0, "sample_weight": sample_weight}
        fit(trial, X, y, **dry)
        data = Examples.read(trial, X, y, sample_weight)
        objective = Objective(trial, data, options.get("loss"))
    options = {"progress": False, **options, "loss": objective.loss, "shuffle": shuffle}

    folds = fold_rows(len(data.X), k, labels_in(data.y), rng if shuffle else None)
    seeds = rng.integers(2**63, size=k).tolist()
    jobs = (delayed(_fold)(model, data, *rows, seed, score, options) for rows, seed in zip(folds, seeds))
    scores, histories = zip(*Parallel(n_jobs)(jobs))
    metric = getattr(score, "__name__", "score") if score else objective.metric or objective.name
    return Scores(metric, np.array(scores), list(histories))


def _fold(
    recipe: Any,
    data: Examples,
    train: Any,
    held: Any,
    seed: int,
    score: Score | None,
    options: dict[str, Any],
) -> tuple[float, History]:
    with drawing_from(seed):
        model, (X, y, weights) = _untrained(recipe), data.take(train)
        history = fit(model, X, y, sample_weight=weights, **options)
    if history.stopped == "interrupted":
        raise KeyboardInterrupt
    test = data._replace(weights=None).take(held)
    if score is not None:
        return float(score(predict(model, test.X), test.y)), history
    loss, result = Objective(model, data, options["loss"]).evaluate(test)
    return loss if result is None else result, history


def _untrained(recipe: Any) -> Module:
    made = recipe if isinstance(recipe, Module) else recipe()
    if not isinstance(made, Module):
        raise TypeError(f"pass a Module, or a function that makes one: this one made a {type(made).__name__}")
    state_of(made, whole=True)  # inside `grad`, refuses weights that a copy would cut off from the argument
    model = copy.deepcopy(made)  # a function may hand out the same layers each time
    renewed: set[int] = set()
    for layer in model.modules():
        layer.feature_names, layer.fitted_for = (), None
        if hasattr(layer, "reset_parameters") and (made is recipe or isinstance(layer, Scaler)):
            layer.reset_parameters()
            renewed.update(map(id, layer.parameters()))
    for name, p in model.named_parameters() if made is recipe else ():
        if p.requires_grad and id(p) not in renewed:
            raise ValueError(
                f"each fold must start untrained, but nothing says how {name} starts: pass a function that "
                "makes the model, or give its layer a reset_parameters() method"
            )
    return model
