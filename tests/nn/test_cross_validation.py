import numpy as np
import pytest

import nn
from tests.nn.common import assert_same_state


def build():
    return nn.Sequential(nn.StandardScaler(), nn.MLP([4, 6, 3], dropout=0.1))


def test_scores(blobs):
    result = nn.cross_validate(build, *blobs, k=3, lr=0.05, epochs=10, validation=0.2, patience=3)
    assert result.metric == "accuracy" and len(result.scores) == len(result.histories) == 3
    assert (result.mean, result.std) == (np.mean(result.scores), np.std(result.scores))
    assert result.mean > 0.85


def test_folds_start_untrained_and_the_model_is_left_alone(blobs):
    model = build()
    assert nn.fit(model, *blobs, lr=0.05, epochs=10).final_score > 0.9
    before = model.state_dict()
    assert nn.cross_validate(model, *blobs, epochs=0).mean < 0.6
    assert_same_state(model, before)


def test_scalers_see_training_rows_only():
    seen = []

    class Spy(nn.MinMaxScaler):
        def fit(self, X):
            seen.append(sorted(np.ravel(X)))
            return super().fit(X)

    X = np.arange(6.0)
    scaler = Spy().fit(X)
    nn.cross_validate(lambda: nn.Sequential(scaler, nn.Linear(1, 1)), X, X, k=3, shuffle=False, epochs=1)
    assert seen[-3:] == [[2, 3, 4, 5], [0, 1, 4, 5], [0, 1, 2, 3]]


def test_refusals(blobs):
    X, y = blobs
    model = build()
    with pytest.raises(ValueError, match="row 77 holds 3"):
        nn.cross_validate(model, X, np.where(np.arange(90) == 77, 3, y))
    with pytest.raises(TypeError, match="own optimizer"):
        nn.cross_validate(model, X, y, optimizer=nn.SGD(model.parameters()))
    model.gain = nn.Parameter(1.0)
    with pytest.raises(ValueError, match="how gain starts"):
        nn.cross_validate(model, X, y)


def test_jobs_do_not_change_the_scores(blobs):
    from joblib import parallel_config

    def scores(**options):
        recipe = lambda: nn.MLP([4, 6, 3], dropout=0.1)
        return nn.cross_validate(
            recipe, *blobs, k=3, epochs=3, score=nn.cross_entropy, rng=0, **options
        ).scores

    serial = scores()
    np.testing.assert_allclose(scores(n_jobs=2), serial, rtol=1e-12)
    with parallel_config("threading"):
        np.testing.assert_allclose(scores(n_jobs=3), serial, rtol=1e-12)


def test_folds_and_searches_run_on_dask(blobs):
    from distributed import Client, LocalCluster
    from joblib import parallel_config
    from sklearn.model_selection import GridSearchCV

    def scores(n_jobs):
        options = {"k": 3, "epochs": 3, "score": nn.cross_entropy, "rng": 0, "n_jobs": n_jobs}
        folds = nn.cross_validate(nn.MLP([4, 6, 3], dropout=0.1), *blobs, **options)
        estimator = nn.sklearn.Classifier(epochs=3, random_state=0)
        search = GridSearchCV(estimator, {"lr": [0.001, 0.01]}, cv=2, scoring="neg_log_loss", n_jobs=n_jobs)
        return [*folds.scores, *search.fit(*blobs).cv_results_["mean_test_score"]]

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster,
        Client(cluster) as client,
        parallel_config("dask"),
    ):
        remote = scores(2)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    np.testing.assert_allclose(remote, scores(None), rtol=1e-12)
