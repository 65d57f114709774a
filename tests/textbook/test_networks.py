"""Each network, from Tensors and from layers: the engine, the closed form and a numerical gradient agree."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import nn
from autograd import Tensor, jit
from tests.textbook import closed_forms as cf

numbers = st.floats(-2, 2)


def T(x):
    return Tensor(x, requires_grad=True)


def linear(W, b=None):
    layer = nn.Linear(W.shape[1], W.shape[0], bias=b is not None)
    layer.weight.data = W
    if b is not None:
        layer.bias.data = np.ravel(b)
    return layer


def problem(widths, m, rng):
    Ws = [rng.normal(size=(n_out, n_in)) / n_in**0.5 for n_in, n_out in zip(widths, widths[1:])]
    bs = [rng.normal(size=(n, 1)) / 2 for n in widths[1:]]
    return Ws, bs, rng.normal(size=(widths[0], m)), rng.integers(2, size=(1, m)).astype(float)


@given(numbers, numbers, numbers, numbers, numbers, st.sampled_from([0, 1]))
def test_one_neuron(w1, w2, b, x1, x2, y):
    point = np.array([w1, w2, b])
    dz = cf.sigmoid(w1 * x1 + w2 * x2 + b) - y
    closed = np.array([x1 * dz, x2 * dz, dz])
    measured = cf.numerical(lambda: cf.log_loss(cf.sigmoid(point @ [x1, x2, 1]), y), point)

    w1, w2, b = map(T, point)
    z = w1 * x1 + w2 * x2 + b
    cf.log_loss(z.sigmoid(), y).backward()
    cf.assert_exact(z.grad, dz)
    cf.assert_agree(np.array([w1.grad, w2.grad, b.grad]), closed, measured)

    layer = linear(point[None, :2], point[2])
    nn.binary_cross_entropy(nn.sigmoid(layer([x1, x2])), y).backward()
    cf.assert_agree(np.append(layer.weight.grad, layer.bias.grad), closed, measured)


@given(cf.sizes, cf.sizes, cf.generators)
def test_logistic_regression(n, m, rng):
    [W], _, X, Y = problem([n, 1], m, rng)
    W, b = W.T.copy(), np.array(rng.normal())
    dZ = cf.sigmoid(W.T @ X + b) - Y
    dW, db = X @ dZ.T / m, np.sum(dZ) / m
    cost = lambda: cf.log_loss(cf.sigmoid(W.T @ X + b), Y).mean()

    weights, bias = T(W), T(b)
    Z = weights.T @ X + bias
    cf.log_loss(Z.sigmoid(), Y).mean().backward()
    cf.assert_exact(m * Z.grad, dZ)
    cf.assert_agree(weights.grad, dW, cf.numerical(cost, W))
    cf.assert_agree(bias.grad, db, cf.numerical(cost, b))

    layer = linear(W.T, b)
    Z = layer(X.T)
    nn.binary_cross_entropy(nn.sigmoid(Z), Y[0]).backward()
    cf.assert_exact(m * Z.grad, dZ.T)
    cf.assert_agree(layer.weight.grad.T, dW, cf.numerical(cost, W))
    cf.assert_agree(layer.bias.grad[0], db, cf.numerical(cost, b))


def from_tensors(Ws, bs, hidden, X, Y):
    Ws, bs, Z, A = [*map(T, Ws)], [*map(T, bs)], [], [X]
    for W, b, name in zip(Ws, bs, [*hidden, "sigmoid"]):
        Z.append(W @ A[-1] + b)
        A.append(getattr(Z[-1], name)())
    cf.log_loss(A[-1], Y).mean().backward()
    return [[t.grad for t in group] for group in (Z, A[1:], Ws, bs)]


def from_layers(Ws, bs, hidden, X, Y):
    model = nn.MLP([len(X), *map(len, Ws)], hidden).append(nn.Sigmoid())
    for layer, W, b in zip(model[::2], Ws, bs):
        layer.weight.data, layer.bias.data = W, b[:, 0]
    outputs = [X.T]
    for layer in model:
        outputs.append(layer(outputs[-1]))
    nn.binary_cross_entropy(outputs[-1], Y.T).backward()
    dZ, dA = ([t.grad.T for t in outputs[first::2]] for first in (1, 2))
    return (
        dZ,
        dA,
        [layer.weight.grad for layer in model[::2]],
        [layer.bias.grad[:, None] for layer in model[::2]],
    )


def check_network(engine, widths, hidden, m, rng):
    Ws, bs, X, Y = problem(widths, m, rng)
    assume(all(((abs(z) > 1e-4) & (abs(z) < 8)).all() for z in cf.forward(Ws, bs, hidden, X)[0]))
    dZ, dA, dW, db = cf.backward(Ws, bs, hidden, X, Y)
    Z_grad, A_grad, W_grad, b_grad = engine(Ws, bs, hidden, X, Y)
    for found, closed in zip(Z_grad + A_grad, dZ + dA, strict=True):
        cf.assert_exact(m * found, closed)
    for found, closed, p in zip(W_grad + b_grad, dW + db, Ws + bs, strict=True):
        cf.assert_agree(found, closed, cf.numerical(lambda: cf.cost(Ws, bs, hidden, X, Y), p))


@pytest.mark.parametrize("engine", [from_tensors, from_layers])
@given(cf.sizes, cf.sizes, cf.sizes, cf.generators)
def test_shallow(engine, n, units, m, rng):
    check_network(engine, [n, units, 1], ["tanh"], m, rng)


@pytest.mark.parametrize("engine", [from_tensors, from_layers])
@given(
    cf.sizes, st.lists(st.tuples(cf.sizes, cf.activations), min_size=2, max_size=5), cf.sizes, cf.generators
)
def test_deep(engine, n, layers, m, rng):
    widths, hidden = zip(*layers)
    check_network(engine, [n, *widths, 1], list(hidden), m, rng)


@given(cf.sizes, cf.sizes, cf.generators)
def test_delta_rule(inputs, outputs, rng):
    w, o_j, t = rng.normal(size=(inputs, outputs)), rng.random(inputs), rng.random(outputs)
    o_k = cf.sigmoid(o_j @ w)
    closed = -(t - o_k) * o_k * (1 - o_k) * o_j[:, None]
    measured = cf.numerical(lambda: np.sum((t - cf.sigmoid(o_j @ w)) ** 2) / 2, w)

    weights = T(w)
    (np.sum((t - (o_j @ weights).sigmoid()) ** 2) / 2).backward()
    cf.assert_agree(weights.grad, closed, measured)

    layer = linear(w.T)
    nn.half_squared_error(nn.sigmoid(layer(o_j)), t, reduction="sum").backward()
    cf.assert_agree(layer.weight.grad.T, closed, measured)


def descend_tensors(Ws, bs, hidden, X, Y, rate):
    Ws, bs = [*map(T, Ws)], [*map(T, bs)]

    def step():
        A = X
        for W, b, name in zip(Ws, bs, [*hidden, "sigmoid"]):
            A = getattr(nn, name)(W @ A + b)
        cf.log_loss(A, Y).mean().backward()
        for p in Ws + bs:
            p.data -= rate * p.grad
            p.grad = None

    return step, Ws + bs


def descend_layers(Ws, bs, hidden, X, Y, rate):
    layers = [*map(linear, Ws, bs)]
    squashes = [getattr(nn, name) for name in [*hidden, "sigmoid"]]
    model = nn.Sequential(*[part for pair in zip(layers, squashes) for part in pair])
    optimizer = nn.SGD(model.parameters(), rate)

    def step():
        optimizer.zero_grad()
        nn.binary_cross_entropy(model(X.T), Y.T).backward()
        optimizer.step()

    return step, [layer.weight for layer in layers] + [layer.bias for layer in layers]


@pytest.mark.filterwarnings("error")  # jit warns if it gives up compiling
@pytest.mark.parametrize("rate", [0.001, 0.1])
@pytest.mark.parametrize("widths", [[20, 1], [20, 4, 1]], ids=["logistic", "shallow"])
@pytest.mark.parametrize(
    ("build", "compiled"), [(descend_tensors, False), (descend_layers, False), (descend_layers, True)]
)
def test_a_thousand_steps_follow_the_hand_derived_loop(build, compiled, widths, rate):
    hidden = ["tanh"] * (len(widths) - 2)
    Ws, bs, X, Y = problem(widths, 100, np.random.default_rng(1))
    step, params = build(Ws, bs, hidden, X, Y, rate)
    step = jit(step) if compiled else step
    for count in range(1, 1001):
        step()
        _, _, dW, db = cf.backward(Ws, bs, hidden, X, Y)
        for p, slope in zip(Ws + bs, dW + db):
            p -= rate * slope
        if count % 100 == 0:
            for found, expected in zip(params, Ws + bs):
                np.testing.assert_allclose(found.data.ravel(), expected.ravel(), rtol=0, atol=1e-10)
