"""What a model keeps outside plain attributes is saved, and pandas' labels are heeded."""

import logging

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import nn
from autograd import Tensor

X = np.random.default_rng(0).normal(size=(12, 3))
y = (X[:, 0] > 0).astype(int)


class Features:
    def __init__(self, w):
        self.w = w

    def __call__(self, x):
        return x * self.w


class Slotted:
    __slots__ = ("w",)

    def __init__(self, w):
        self.w = Tensor(w)


class Model(nn.Module):
    def __init__(self, seed, hold, use):
        self.held = hold(np.random.default_rng(seed).normal(size=3))
        self.layer, self.use = nn.Linear(3, 1, rng=seed), use

    def forward(self, x):
        return self.layer(self.use(self.held, x))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "kind",
    [
        (Features, lambda held, x: held(x)),
        (Slotted, lambda held, x: x * held.w),
        (lambda w: Features(nn.Linear(3, 3, rng=int(1e3 * w[0] ** 2))), lambda held, x: held.w(x)),
        (lambda w: [Features([w])], lambda held, x: x * held[0].w[0]),
    ],
)
def test_arrays_in_a_helper_object_are_put_back(kind, path):
    model = Model(0, *kind)
    nn.save(model, path)
    assert (nn.predict(nn.load(Model(1, *kind), path), X) == nn.predict(model, X)).all()


@pytest.mark.parametrize("hold", [list, pd.Series, lambda w: pd.DataFrame([w])])
def test_other_numbers_in_a_list_or_a_frame_are_refused(hold, path):
    kind = hold, lambda held, x: x * np.asarray(held)
    nn.save(Model(0, *kind), path)
    assert type(nn.load(Model(0, *kind), path).held) is type(hold(X[0]))
    with pytest.raises(ValueError, match="held"):
        nn.load(Model(1, *kind), path)


def test_a_list_that_has_changed_comes_back_as_a_list(path):
    model, again = (Model(0, lambda w: [], np.add) for _ in range(2))
    model.held += [1.5, 2]
    nn.save(model, path)
    assert nn.load(again, path).held == [1.5, 2]


def test_tools_that_a_model_holds_are_no_part_of_it(path):
    model = nn.Linear(3, 1)
    model.tools = [np, logging.getLogger("model"), nn.Adam(model.parameters()), Features]
    nn.save(model, path)
    assert (nn.load(nn.Linear(3, 1), path).weight.data == model.weight.data).all()


def test_a_series_of_class_weights_goes_by_class():
    model, weights = nn.Linear(3, 2, rng=0), {1: 10.0, 0: 1.0}
    expected = nn.evaluate(model, X, y, class_weight=weights)
    assert nn.evaluate(model, X, y, class_weight=pd.Series(weights)) == expected


@pytest.mark.parametrize(
    "pair", [nn.accuracy, nn.r2, lambda a, b: nn.split(a, stratify=b), lambda a, b: nn.kfold(a, stratify=b)]
)
def test_one_index_in_two_orders_is_refused(pair):
    with pytest.raises(ValueError, match="different orders"):
        pair(pd.Series(y), pd.Series(y)[::-1])


def test_a_layer_in_a_helper_object_is_trained():
    model = Model(0, lambda w: Features([nn.Linear(3, 3)]), lambda held, x: held.w[0](x))
    before = model.state_dict()["held.w.0.weight"]
    nn.fit(model, X, y, epochs=1)
    assert (model.held.w[0].weight.data != before).all()


@pytest.mark.parametrize(
    "kind",
    [
        (lambda w: Features(w).__call__, lambda held, x: held(x)),
        (lambda w: scipy.sparse.csr_array(np.diag(w)), lambda held, x: x @ held.toarray()),
    ],
)
def test_arrays_behind_a_method_or_in_a_sparse_matrix_are_put_back(kind, path):
    test_arrays_in_a_helper_object_are_put_back(kind, path)


@pytest.mark.parametrize("hold", [lambda w: {0: w[0], "b": [1, 2]}, lambda w: w.__mul__])
def test_other_numbers_in_a_dict_or_behind_a_method_are_refused(hold, path):
    test_other_numbers_in_a_list_or_a_frame_are_refused(hold, path)


def test_private_numbers_are_compared_and_a_changed_dict_comes_back(path):
    class Tempered(nn.Module):
        def __init__(self, t):
            self._t, self.seen = t, {}

    model = Tempered(2.0)
    model.seen[3] = 0.5
    nn.save(model, path)
    assert nn.load(Tempered(2.0), path).seen == {3: 0.5}
    with pytest.raises(ValueError, match="_t=1.0, but had 2.0"):
        nn.load(Tempered(1.0), path)


@pytest.mark.parametrize("loss", [nn.mse, nn.hinge_loss, nn.binary_cross_entropy_with_logits])
def test_a_loss_refuses_one_index_in_two_orders(loss):
    with pytest.raises(ValueError, match="different orders"):
        loss(pd.Series(X[:, 0]), pd.Series(y)[::-1])
