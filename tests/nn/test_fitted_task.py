"""`evaluate` measures what `fit` trained for, however few rows it is given."""

import copy
import functools
import pickle

import numpy as np
import pandas as pd
import pytest

import nn

X = np.random.default_rng(0).normal(size=(24, 3))
counts = np.arange(24) % 3
few = counts < 2


def reloaded(model, path):
    nn.save(model, path / "model")
    return nn.load(nn.Linear(3, model.n_out), path / "model")


def by_state(model, path):
    twin = nn.Linear(3, model.n_out)
    twin.load_state_dict(model.state_dict())
    return twin


COPIES = [lambda m, _: m, lambda m, _: copy.deepcopy(m), by_state]
FILES = [reloaded, lambda m, _: pickle.loads(pickle.dumps(m))]


@pytest.mark.parametrize("again", COPIES + FILES)
@pytest.mark.parametrize("loss", [None, functools.partial(nn.huber_loss, delta=0.1)])
def test_counts_that_happen_to_be_0_or_1_stay_counts(again, loss, tmp_path):
    model = nn.Linear(3, 1)
    nn.fit(model, X, counts, loss=loss, epochs=1)
    output, y = nn.predict(model, X[few]), counts[few]
    expected = (loss or nn.mse)(output, y), nn.r2(output, y)
    assert nn.evaluate(again(model, tmp_path), X[few], y) == pytest.approx(expected)


def test_independent_answers_that_happen_to_be_one_hot_stay_independent(tmp_path):
    model, Y = nn.Linear(3, 3), X > 0
    nn.fit(model, X, Y, epochs=1)
    rows = Y.sum(1) == 1
    logits = nn.predict(model, X[rows])
    expected = nn.binary_cross_entropy_with_logits(logits, Y[rows]), ((logits > 0) == Y[rows]).mean()
    assert nn.evaluate(reloaded(model, tmp_path), X[rows], Y[rows]) == pytest.approx(expected)


def test_a_loss_of_ones_own_is_kept_in_memory_and_asked_for_after_a_file(tmp_path):
    model = nn.Linear(3, 1)
    history = nn.fit(model, X, counts, loss=lambda a, y: ((a - y) ** 4).mean(), epochs=1)
    for again in COPIES:
        assert nn.evaluate(again(model, tmp_path), X, counts).loss == history.final_loss
    for again in FILES:
        with pytest.raises(ValueError, match="pass loss="):
            nn.evaluate(again(model, tmp_path), X, counts)


@pytest.mark.parametrize("again", [by_state, reloaded])
def test_columns_in_another_order_are_refused(again, tmp_path):
    model, F, Y = nn.Linear(3, 2), pd.DataFrame(X, columns=[*"xyz"]), pd.DataFrame(X[:, :2], columns=[*"ab"])
    with pytest.raises(ValueError, match="'b' is column 0 of validation y"):
        nn.fit(model, F, Y, validation=(F, Y[["b", "a"]]))
    nn.fit(model, F, Y, epochs=1)
    with pytest.raises(ValueError, match="'b' is column 0 of y"):
        nn.evaluate(again(model, tmp_path), F, Y[["b", "a"]])
    with pytest.raises(ValueError, match="'z' is column 0 of X"):
        nn.predict(again(model, tmp_path), F[[*"zyx"]])


def test_a_second_fit_for_the_same_task_gives_jit_no_cause_to_compile_again():
    model = nn.Linear(3, 1)
    nn.fit(model, X, counts, epochs=1)
    first = model.fitted_for
    nn.fit(model, X, counts, epochs=1)
    assert model.fitted_for is first
    nn.fit(model, X, few, epochs=1)
    assert model.fitted_for.metric == "accuracy"
