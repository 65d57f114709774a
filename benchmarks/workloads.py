"""The training steps that steps.py times: the data and weights that every engine starts from."""

import itertools
from types import SimpleNamespace

import numpy as np


def _layers(rng, widths, dtype=np.float64):
    """W1, b1, W2, b2 and so on, for one example per row."""
    shapes = [(n_out, n_in) for n_in, n_out in itertools.pairwise(widths)]
    pairs = [(rng.normal(size=shape) / np.sqrt(shape[1]), rng.normal(size=shape[0]) / 10) for shape in shapes]
    return [array.astype(dtype) for pair in pairs for array in pair]


def scalar(rng, *sizes):
    """A ReLU network of scalars with the hinge loss. Sizes: the widths, then the number of points."""
    *widths, points = sizes
    X = rng.normal(size=(points, widths[0]))
    y = np.where(X[:, 0] * X[:, -1] > 0.1, 1.0, -1.0)
    arrays = _layers(rng, widths)

    def loss(weights, relu):
        total = 0.0
        for row, label in zip(X.tolist(), y.tolist()):
            supply = iter(weights)
            for depth, width in enumerate(widths[1:], 2):
                row = [sum([next(supply) * x for x in row], next(supply)) for _ in range(width)]
                row = row if depth == len(widths) else [relu(z) for z in row]
            total = total + relu(1 + -label * row[0])
        return total * (1 / points)

    weights = np.concatenate([np.column_stack(pair).ravel() for pair in zip(arrays[::2], arrays[1::2])])
    return SimpleNamespace(kind="scalars", weights=weights.tolist(), loss=loss, rate=0.05)


def stepping(rng, steps):
    """A spring with a stop, integrated in time: every step waits for the one before."""

    def loss(weights, relu):
        stiffness, damping, x, v = weights
        for _ in range(steps):
            v = v - (stiffness * x + damping * v + relu(x - 0.5)) * (5 / steps)
            x = x + v * (5 / steps)
        return (x - 0.3) * (x - 0.3) + v * v

    return SimpleNamespace(kind="scalars", weights=[2.0, 0.3, 1.0, 0.1], loss=loss, rate=0.01)


def shallow(rng, *sizes):
    """tanh layers, a sigmoid, the log loss and gradient descent, in float64. Sizes: widths, then examples."""
    *widths, m = sizes
    data = rng.normal(size=(m, widths[0])), rng.integers(2, size=(m, 1)).astype(float)
    return SimpleNamespace(kind="shallow", weights=_layers(rng, widths), data=data, rate=0.01)


def classifier(rng, *sizes):
    """ReLU layers, the cross-entropy and Adam, in float32. Sizes: the widths, then the batch."""
    *widths, m = sizes
    data = rng.normal(size=(m, widths[0])).astype(np.float32), rng.integers(widths[-1], size=m)
    return SimpleNamespace(kind="classifier", weights=_layers(rng, widths, np.float32), data=data, rate=1e-5)


def curve(rng, points):
    """Least squares of a formula with five parameters."""

    def loss(xp, weights, x, y):
        a, b, c, d, e = weights
        return ((a * xp.exp(-b * x * x) * xp.tanh(c * x + d) + e - y) ** 2).mean()

    x = rng.uniform(-3, 3, points)
    data = x, 2 * np.exp(-x * x / 3) * np.tanh(x - 0.5) + rng.normal(size=points) / 10
    weights = [np.array(w) for w in (1.0, 0.5, 0.8, 0.1, 0.2)]
    return SimpleNamespace(kind="formula", weights=weights, data=data, loss=loss, rate=0.01)


def recurrent(rng, inputs, hidden, length, batch):
    """A tanh network run along a sequence, with the squared error at its end, in float64."""

    def loss(xp, weights, X, y):
        U, b, W, c, V, d = weights
        h = xp.tanh(X[0] @ U.T + c)
        for t in range(1, length):
            h = xp.tanh(X[t] @ U.T + h @ W.T + b)
        return ((h @ V.T + d - y) ** 2).mean()

    data = rng.normal(size=(length, batch, inputs)), rng.normal(size=(batch, 1))
    weights = _layers(rng, [inputs, hidden, hidden, 1])
    return SimpleNamespace(kind="formula", weights=weights, data=data, loss=loss, rate=0.001)


def make(spec):
    """The workload for a name and its sizes, such as "shallow:20-4-1-100"."""
    name, sizes = spec.split(":")
    maker = {f.__name__: f for f in (scalar, stepping, shallow, classifier, curve, recurrent)}[name]
    return maker(np.random.default_rng(0), *map(int, sizes.split("-")))
