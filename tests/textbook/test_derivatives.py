"""Each activation and loss: the engine, the closed form and a numerical gradient agree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import nn
from autograd import Tensor, jit, no_grad
from tests.textbook import closed_forms as cf

shapes = array_shapes(min_dims=0, max_dims=3, max_side=4)
SPELLINGS = {
    "sigmoid": [Tensor.sigmoid, nn.sigmoid, nn.Sigmoid(), lambda z: 1 / (1 + np.exp(-z))],
    "tanh": [Tensor.tanh, nn.tanh, nn.Tanh(), np.tanh],
    "relu": [Tensor.relu, nn.relu, nn.ReLU()],
}


def values(low, high, shape=shapes):
    return arrays(float, shape, elements=st.floats(low, high))


def pairs(low, high):
    return shapes.flatmap(lambda shape: st.tuples(values(low, high, shape), values(0, 1, shape)))


def gradient(f, x):
    t = Tensor(x, requires_grad=True)
    f(t).sum().backward()
    return t.grad


@pytest.mark.parametrize("name", SPELLINGS)
@given(z=values(-30, 30))
def test_activation(name, z):
    g, slope = cf.ACTIVATIONS[name]
    smooth = (abs(z) > 1e-3) & (abs(z) < 8)
    measured = cf.numerical(lambda: g(z).sum(), z)
    for spelling in SPELLINGS[name]:
        cf.assert_exact(spelling(Tensor(z)).data, g(z))
        found = gradient(spelling, z)
        cf.assert_exact(found, slope(z))
        cf.assert_agree(found[smooth], slope(z)[smooth], measured[smooth])


def test_relu_has_slope_one_at_zero():
    for spelling in SPELLINGS["relu"]:
        assert gradient(spelling, [-1e-300, 0.0, 1e-300]).tolist() == [0, 1, 1]


@given(pairs(-3, 3))
def test_half_squared_error(pair):
    a, y = pair
    measured = cf.numerical(lambda: np.sum((a - y) ** 2 / 2), a)
    for loss in (lambda t: (t - y) ** 2 / 2, lambda t: nn.half_squared_error(t, y, reduction="none")):
        cf.assert_agree(gradient(loss, a), a - y, measured)


@given(pairs(-3, 3))
def test_mean_squared_error(pair):
    a, y = pair
    measured = cf.numerical(lambda: np.mean((a - y) ** 2), a)
    for loss in (lambda t: np.mean((t - y) ** 2), lambda t: nn.mse(t, y)):
        cf.assert_agree(gradient(loss, a), 2 * (a - y) / a.size, measured)


@given(pairs(0.01, 0.99), st.booleans())
def test_log_loss(pair, hard):
    a, y = pair
    y = y.round() if hard else y
    measured = cf.numerical(lambda: cf.log_loss(a, y).sum(), a)
    for loss in (lambda t: cf.log_loss(t, y), lambda t: nn.binary_cross_entropy(t, y, reduction="none")):
        cf.assert_exact(loss(Tensor(a)).data, cf.log_loss(a, y))
        cf.assert_agree(gradient(loss, a), -y / a + (1 - y) / (1 - a), measured)


LOG_LOSSES = {
    "spelled out": lambda z, y: cf.log_loss(nn.sigmoid(z), y).sum(),
    "of probabilities": lambda z, y: nn.binary_cross_entropy(nn.Sigmoid()(z), y, "sum"),
    "of logits": lambda z, y: nn.binary_cross_entropy_with_logits(z, y, "sum"),
}


def exact_log_loss(z, y):
    return np.logaddexp(0, np.where(y, -z, z)).sum(), np.exp(-np.logaddexp(0, -z)) - y


@pytest.mark.parametrize("loss", LOG_LOSSES.values(), ids=LOG_LOSSES)
@given(pairs(-1000, 1000))
def test_log_loss_of_a_saturated_sigmoid(loss, pair):
    z, y = pair[0], pair[1].round()
    value, slope = exact_log_loss(z, y)
    cf.assert_exact(gradient(lambda t: loss(t, y), z), slope)
    cf.assert_exact(loss(Tensor(z, requires_grad=True), y).data, value)
    with no_grad():
        cf.assert_exact(loss(Tensor(z, requires_grad=True), y).data, value)


@pytest.mark.parametrize("loss", LOG_LOSSES.values(), ids=LOG_LOSSES)
def test_log_loss_of_a_saturated_sigmoid_compiled(loss):
    @jit
    def run(z, y):
        z = Tensor(z, requires_grad=True)
        J = loss(z, y)
        J.backward()
        return J.detach(), z.grad

    z = np.array([-1000, -710, -37, 0, 37, 710, 1000.0])
    for y in np.random.default_rng(0).integers(2, size=(5, 7)).astype(float):
        (J, dz), (value, slope) = run(z, y), exact_log_loss(z, y)
        cf.assert_exact(J.data, value)
        cf.assert_exact(dz, slope)


@given(values(-1000, 1000, array_shapes(min_dims=2, max_dims=2, min_side=2)), cf.generators)
def test_log_loss_of_a_softmax(z, rng):
    labels = rng.integers(z.shape[1], size=len(z))
    onehot = np.eye(z.shape[1])[labels]
    log_p = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
    for loss in (
        lambda t: -(onehot * np.log(nn.softmax(t))).sum(),
        lambda t: nn.cross_entropy(t, labels, "sum"),
        lambda t: nn.cross_entropy(t.T, labels[None], "sum", axis=0),
        lambda t: nn.cross_entropy(t, onehot, "sum"),
    ):
        np.testing.assert_allclose(gradient(loss, z), np.exp(log_p) - onehot, atol=1e-12)
        assert loss(Tensor(z)).item() == pytest.approx(-(onehot * log_p).sum(), abs=1e-11)
