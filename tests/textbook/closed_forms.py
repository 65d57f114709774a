"""The textbook's formulas in plain NumPy, one example per column, and a numerical gradient to check them."""

import numpy as np
from hypothesis import strategies as st


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def log_loss(a, y):
    return -(y * np.log(a) + (1 - y) * np.log(1 - a))


# name: (g, g')
ACTIVATIONS = {
    "sigmoid": (sigmoid, lambda z: sigmoid(z) * (1 - sigmoid(z))),
    "tanh": (np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "relu": (lambda z: np.maximum(0, z), lambda z: 1.0 * (z >= 0)),
}

sizes = st.integers(1, 6)
generators = st.integers(0, 2**32).map(np.random.default_rng)
activations = st.sampled_from(sorted(ACTIVATIONS))


def forward(Ws, bs, hidden, X):
    """Z[l] and A[l] for each layer, with A[0] = X. The last layer is a sigmoid."""
    Z, A = [], [X]
    for W, b, name in zip(Ws, bs, [*hidden, "sigmoid"]):
        Z.append(W @ A[-1] + b)
        A.append(ACTIVATIONS[name][0](Z[-1]))
    return Z, A


def cost(Ws, bs, hidden, X, Y):
    return log_loss(forward(Ws, bs, hidden, X)[1][-1], Y).mean()


def backward(Ws, bs, hidden, X, Y):
    """dZ, dA, dW and db for each layer."""
    (Z, A), m = forward(Ws, bs, hidden, X), X.shape[1]
    dZ, dA = [A[-1] - Y], [-Y / A[-1] + (1 - Y) / (1 - A[-1])]
    for layer in reversed(range(len(hidden))):
        dA.insert(0, Ws[layer + 1].T @ dZ[0])
        dZ.insert(0, dA[0] * ACTIVATIONS[hidden[layer]][1](Z[layer]))
    dW = [d @ a.T / m for d, a in zip(dZ, A)]
    db = [np.sum(d, axis=1, keepdims=True) / m for d in dZ]
    return dZ, dA, dW, db


def numerical(f, x, h=1e-6):
    """Central differences of `f()` in each entry of the array `x`, which `f` reads."""
    slopes = np.zeros(x.shape)
    for at in np.ndindex(x.shape):
        middle = x[at]
        x[at] = middle + h
        above = f()
        x[at] = middle - h
        slopes[at] = (above - f()) / (2 * h)
        x[at] = middle
    return slopes


def assert_exact(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-13, strict=True)


def assert_agree(engine, closed, measured):
    assert_exact(engine, closed)
    for slope in (engine, closed):
        np.testing.assert_allclose(slope, measured, rtol=1e-5, atol=1e-7)
