import importlib
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from nn.sklearn import Classifier, Regressor


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_check_estimator(kind):
    check_estimator(kind(16, epochs=10, lr=0.03))


def test_the_defaults_learn_from_unscaled_data_and_text_labels():
    X, y = load_wine(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, np.array(["a", "b", "c"])[y], stratify=y, random_state=0)
    assert Classifier(random_state=0).fit(X, y).score(X_test, y_test) > 0.93


def test_the_regressor_is_indifferent_to_units(blobs):
    X = blobs[0]
    y = X[:, :2] ** 2
    plain, huge = (Regressor(epochs=5, random_state=0).fit(X * c, y * c).predict(X * c) for c in (1, 1e6))
    np.testing.assert_allclose(huge / 1e6, plain, atol=1e-8)


def test_a_search_over_a_pipeline(blobs):
    pipeline = make_pipeline(PCA(3), Classifier(epochs=10, patience=3, random_state=0))
    search = GridSearchCV(pipeline, {"classifier__lr": [1e-7, 0.03]}, cv=2).fit(*blobs)
    assert search.best_params_ == {"classifier__lr": 0.03} and search.best_score_ > 0.85


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "nn.sklearn")
    with pytest.raises(ImportError, match="pip install --upgrade scikit-learn"):
        importlib.import_module("nn.sklearn")
