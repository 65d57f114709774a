"""Three facts that every course states."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import nn
from autograd import grad, hessian
from tests.textbook import closed_forms as cf


@given(st.lists(cf.sizes, min_size=3, max_size=6), cf.generators)
def test_layers_without_an_activation_collapse_to_one_linear_map(widths, rng):
    model = nn.Sequential(*[nn.Linear(*pair, rng=rng) for pair in zip(widths, widths[1:])])
    W, b = np.eye(widths[0]), np.zeros(widths[0])
    for layer in model:
        layer.bias.data = rng.normal(size=layer.n_out)
        W, b = layer.weight.data @ W, layer.weight.data @ b + layer.bias.data
    X = rng.normal(size=(7, widths[0]))
    cf.assert_exact(model(X).data, X @ W.T + b)


@given(cf.activations, st.floats(0.1, 0.5), cf.generators)
def test_hidden_units_that_start_equal_stay_equal(activation, start, rng):
    X = rng.normal(size=(20, 3))
    equal = nn.MLP([3, 4, 1], activation, init=lambda shape, rng: np.full(shape, start))
    nn.fit(equal, X, X[:, 0] > 0, optimizer=nn.SGD, lr=0.3, epochs=10, rng=rng)
    W1, b1, W2, _ = (p.data for p in equal.parameters())
    assert abs(W1 - start).max() > 1e-3
    for by_unit in (W1, b1, W2.T):
        assert np.ptp(by_unit, axis=0).max() < 1e-12


def test_zeros_are_sound_only_without_hidden_layers():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > np.median(X[:, 0])
    flat, deep = (nn.MLP(sizes, "tanh", init="zeros") for sizes in ([2, 1], [2, 4, 1]))
    assert nn.fit(flat, X, y, lr=0.1, epochs=20, rng=0).final_score > 0.95
    assert nn.fit(deep, X, y, lr=0.1, epochs=20, rng=0).final_score == 0.5


def test_squared_error_through_a_sigmoid_is_not_convex():
    cost = lambda z: nn.half_squared_error(nn.sigmoid(z), 1.0)
    assert grad(grad(cost))(-2.0) < 0 < grad(grad(cost))(2.0)
    assert cost(-3.0) > (cost(-6.0) + cost(0.0)) / 2  # the curve lies above a chord


@given(cf.sizes, cf.sizes, cf.generators)
def test_the_log_loss_is_convex(n, m, rng):
    X, y, w = rng.normal(size=(m, n)), rng.integers(2, size=m), 3 * rng.normal(size=n)
    curvature = hessian(lambda w: nn.binary_cross_entropy(nn.sigmoid(X @ w), y))(w)
    a = cf.sigmoid(X @ w)
    cf.assert_exact(curvature, X.T * (a * (1 - a)) @ X / m)
    assert np.linalg.eigvalsh(curvature).min() > -1e-12
