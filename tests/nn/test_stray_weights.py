"""`fit` does not train a part of a model and leave the rest unseen."""

import numpy as np
import pytest

import nn
from autograd import Tensor, elementwise_grad

X = np.random.default_rng(0).normal(size=(12, 3))
y = X[:, 0]


def around(layer):
    return nn.Sequential(lambda x: np.tanh(layer(x)), nn.Linear(4, 1))


def test_a_layer_in_a_closure_is_refused_before_anything_changes():
    model = around(nn.Linear(3, 4))
    before = nn.predict(model, X)
    with pytest.raises(ValueError, match="would not be trained.*attribute of the model"):
        nn.fit(model, X, y, epochs=1)
    assert (nn.predict(model, X) == before).all()


def test_it_may_be_frozen_or_given_to_an_optimizer():
    layer = nn.Linear(3, 4)
    model, start = around(layer), layer.weight.data.copy()
    nn.fit(model, X, y, epochs=1, optimizer=nn.SGD(model.parameters() + layer.parameters()))
    assert (layer.weight.data != start).all()
    for p in layer.parameters():
        p.requires_grad = False
    assert nn.fit(model, X, y, epochs=1).epochs == 1


@pytest.mark.parametrize(
    "step", [lambda x: x + Tensor(0.0, requires_grad=True), lambda x: elementwise_grad(np.tanh)(x)]
)
def test_leaves_that_the_forward_pass_makes_are_no_weights(step):
    model = nn.Sequential(step, nn.Linear(3, 3), step, nn.Linear(3, 1))
    assert nn.fit(model, X, y, epochs=1).epochs == 1


def test_a_shape_error_gives_the_shape_of_the_data():
    with pytest.raises(ValueError, match=r"(?s)x\[:, None\].*\(12, 8, 8\)"):
        nn.fit(nn.Sequential(nn.Conv2d(1, 1, 8), nn.Flatten()), np.full((12, 8, 8), 0.5), y)
