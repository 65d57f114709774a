"""Networks as scikit-learn estimators, for `Pipeline`, `GridSearchCV` and the rest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "nn.sklearn needs scikit-learn 1.6 or later: pip install --upgrade scikit-learn"
    ) from error

from .functions import log_softmax
from .layers import MLP, Sequential, StandardScaler
from .losses import cross_entropy, mse
from .optimizers import Adam, Rate
from .randomness import drawing_from, generator
from .training.fitting import fit
from .training.objective import Loss
from .training.prediction import predict

__all__ = ["Classifier", "Regressor"]


@dataclass(repr=False, eq=False)
class _Network(BaseEstimator):  # type: ignore[misc]
    hidden: int | Sequence[int] = (128,)
    _: KW_ONLY
    activation: Any = "relu"
    dropout: float = 0.0
    lr: Rate = 0.001
    weight_decay: float = 0.001
    epochs: int = 100
    batch_size: int | None = 32
    patience: int | None = None
    validation: float = 0.15
    scale: bool = True
    random_state: Any = None
    verbose: bool = False

    def _train(self, X: Any, y: Any, outputs: int, loss: Loss, class_weight: Any = None) -> None:
        hidden = list(self.hidden) if np.iterable(self.hidden) else [self.hidden]
        with drawing_from(self._seed()):
            network = MLP([X.shape[1], *hidden, outputs], self.activation, self.dropout)
            model = Sequential(StandardScaler(), *network) if self.scale else network
            history = fit(
                model,
                X,
                y,
                loss=loss,
                optimizer=Adam(model.parameters(), self.lr, weight_decay=self.weight_decay),
                epochs=self.epochs,
                batch_size=self.batch_size,
                validation=None if self.patience is None else self.validation,
                patience=self.patience,
                class_weight=class_weight,
                progress=self.verbose,
            )
        self.model_, self.history_, self.n_iter_ = model, history, history.epochs
        if history.stopped == "interrupted":
            raise KeyboardInterrupt  # or a search would go on to its next trial

    def _seed(self) -> Any:
        if isinstance(self.random_state, np.random.RandomState):
            return self.random_state.randint(2**31)
        return generator().integers(2**63) if self.random_state is None else self.random_state

    def _outputs(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return predict(self.model_, validate_data(self, X, reset=False))


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, _Network):  # type: ignore[misc]
    """A multi-layer network on standardised features, trained by Adam on the cross-entropy.

    `hidden` lists the widths. With `patience`, a `validation` share of the rows is held out to stop early.
    After `fit`, `model_` is the `nn` model and `history_` its History.
    """

    dropout: float = 0.2
    class_weight: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"a classifier needs two classes or more, but y has one class, {classes[0]}")
        self.classes_, weights = classes, self.class_weight
        if weights is not None:
            weights = compute_class_weight(weights, classes=classes, y=y)
        self._train(X, labels, len(classes), cross_entropy, weights)
        return self

    def predict(self, X: Any) -> Any:
        chosen = self._outputs(X).argmax(1)
        return self.classes_[chosen]

    def predict_log_proba(self, X: Any) -> Any:
        return log_softmax(self._outputs(X))

    def predict_proba(self, X: Any) -> Any:
        return np.exp(self.predict_log_proba(X))


class Regressor(RegressorMixin, _Network):  # type: ignore[misc]
    """The same for real values, in one column or several, which are standardised for the squared error."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self.target_scaler_ = StandardScaler().fit(y)
        self._train(X, self.target_scaler_(y), y[0].size, mse)
        return self

    def predict(self, X: Any) -> Any:
        outputs = self._outputs(X)
        return self.target_scaler_.inverse_transform(outputs.reshape(-1, *self.target_scaler_.offset.shape))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
