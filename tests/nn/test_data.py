import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nn
from tests.nn.common import T

class_sizes = st.lists(st.integers(1, 40), min_size=1, max_size=6).filter(lambda sizes: sum(sizes) >= 10)


@pytest.mark.parametrize(
    "form", [list, np.array, lambda y: np.c_[y] * 1.0, pd.Series, lambda y: np.eye(2)[y]]
)
def test_sorted_labels_are_stratified(form):
    y = [0] * 40 + [1] * 10
    for _ in range(10):
        parts = nn.split(np.arange(50), form(y))
        assert [np.bincount(rows >= 40).tolist() for rows, _ in parts] == [[24, 6], [8, 2], [8, 2]]


@given(class_sizes, st.floats(0.05, 0.6), st.integers(0, 99))
def test_split_gives_each_class_its_share_and_each_row_one_place(sizes, share, seed):
    y = np.repeat(range(len(sizes)), sizes)
    (train, y_train), (test, y_test) = nn.split(np.arange(len(y)), y, validation=0, test=share, rng=seed)
    assert sorted([*train, *test]) == [*range(len(y))] and len(test) == max(1, round(share * len(y)))
    assert (y[train] == y_train).all() and (y[test] == y_test).all()
    assert abs(np.bincount(y_test, minlength=len(sizes)) - np.array(sizes) * len(test) / len(y)).max() < 1


@given(class_sizes, st.integers(2, 7), st.integers(0, 99))
def test_kfold_holds_each_row_out_once(sizes, k, seed):
    y = np.repeat(range(len(sizes)), sizes)
    folds = list(nn.kfold(np.arange(len(y)), y, k=k, rng=seed))
    assert sorted(np.concatenate([held for _, (held, _) in folds])) == [*range(len(y))]
    assert all(sorted([*train, *held]) == [*range(len(y))] for (train, _), (held, _) in folds)
    assert np.ptp([np.bincount(held, minlength=len(sizes)) for _, (_, held) in folds], axis=0).max() <= 1


def test_whole_number_targets_do_not_bias_the_split():
    y = np.arange(20)
    held = np.concatenate([nn.split(y, y, validation=0)[1][0] for _ in range(300)])
    assert 35 < np.bincount(held, minlength=20).min() <= np.bincount(held).max() < 90


def test_without_shuffling_time_runs_forward():
    assert [part.tolist() for part in nn.split(range(5), shuffle=False)] == [[0, 1, 2], [3], [4]]
    assert [held.tolist() for _, held in nn.kfold(range(4), k=2, shuffle=False)] == [[0, 1], [2, 3]]


def test_other_strata():
    _, test = nn.split(range(20), validation=0, test=0.5, stratify=["a"] * 16 + ["b"] * 4)
    assert (test >= 16).sum() == 2


def test_batches():
    parts = list(nn.batches(np.arange(10), -np.arange(10), batch_size=4))
    assert [len(X) for X, _ in parts] == [4, 4, 2] and all((-y == X).all() for X, y in parts)
    order = np.concatenate([X for X, _ in parts]).tolist()
    assert order != sorted(order) == [*range(10)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.split(range(10), validation=0.5, test=0.5), "none to train on"),
        (lambda: nn.split(range(10), test=20), "test"),
        (lambda: nn.split(range(10), range(9)), "10 rows, but y has 9"),
        (lambda: nn.split(range(10), np.arange(10) / 3, stratify=True), "classes"),
        (lambda: nn.kfold(range(3)), "too few"),
        (lambda: nn.kfold(range(3), k=1), "at least 2"),
        (lambda: nn.batches(range(3), batch_size=0), "batch_size"),
        (lambda: nn.StandardScaler()([1.0]), "not fitted"),
        (lambda: nn.StandardScaler().fit([[1, np.nan]]), "row 0, column 1"),
        (lambda: nn.StandardScaler().fit(np.eye(3))(np.ones((3, 1))), "fitted on rows of shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call()


@pytest.mark.parametrize(
    ("scaler", "expected"), [(nn.StandardScaler, [-(1.5**0.5), 0, 1.5**0.5]), (nn.MinMaxScaler, [0, 0.5, 1])]
)
def test_scalers(scaler, expected):
    X = np.c_[[0.1] * 3, [0] * 3, np.outer([1, 2, 3], [1, 1e-20, 1e-200, 1e200]), 1e9 + np.arange(3)]
    fitted = scaler().fit(X)
    scaled = fitted.transform(X)
    assert not scaled[:, :2].any()
    np.testing.assert_allclose(scaled[:, 2:].T, [expected] * 5, atol=1e-12)
    np.testing.assert_allclose(fitted.inverse_transform(scaled), X)
    for column in ([1, 2, 3], np.array([0, 100, 200], np.uint8), pd.Series([1, 2, 3])):
        np.testing.assert_allclose(scaler().fit_transform(column), expected, atol=1e-12)
    assert scaler().fit_transform(np.float32([1, 2, 3])).dtype == np.float32


def test_gradients_pass_through_a_scaler():
    x = T([[1.0, 1.0]])
    nn.MinMaxScaler().fit([[0, 0], [2, 4]])(x).sum().backward()
    assert x.grad.tolist() == [[0.5, 0.25]]
