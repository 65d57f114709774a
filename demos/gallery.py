"""Draws the pictures of the manual into out/, or into the folder that is given, such as docs/images."""

import sys
from pathlib import Path

import numpy as np

import nn
from autograd import Tensor, draw


def neuron():
    x1, x2, y = Tensor(2.0), Tensor(-1.0), Tensor(1.0)
    w1, w2, b = (Tensor(value, requires_grad=True) for value in (0.5, 1.5, 0.25))
    z = w1 * x1 + w2 * x2 + b
    a = nn.sigmoid(z)
    L = nn.binary_cross_entropy(a, y)
    return L, locals()


def logistic():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 100))
    Y = (X[:1] + X[1:2] > 0).astype(float)
    W = Tensor(np.zeros((1, 3)), requires_grad=True)
    b = Tensor(0.0, requires_grad=True)
    Z = W @ X + b
    A = nn.sigmoid(Z)
    J = nn.binary_cross_entropy(A, Y)
    return J, locals()


def shallow():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 100))
    Y = (X[:1] * X[1:2] > 0).astype(float)
    W1, b1 = Tensor(rng.normal(size=(4, 3)), requires_grad=True), Tensor(np.zeros((4, 1)), requires_grad=True)
    W2, b2 = Tensor(rng.normal(size=(1, 4)), requires_grad=True), Tensor(np.zeros((1, 1)), requires_grad=True)
    Z1 = W1 @ X + b1
    A1 = np.tanh(Z1)
    Z2 = W2 @ A1 + b2
    A2 = nn.sigmoid(Z2)
    J = nn.binary_cross_entropy(A2, Y)
    return J, locals()


def mlp():
    nn.seed(0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(32, 4)), rng.integers(3, size=32)
    model = nn.MLP([4, 16, 16, 8, 8, 3])
    J = nn.cross_entropy(model(X), y)
    return J, locals()


def loop():
    w, b = Tensor(1.0, requires_grad=True), Tensor(0.001, requires_grad=True)
    h = Tensor(0.5, requires_grad=True, name="h0")
    for _ in range(3000):
        h = np.tanh(w * h + b)
    return h, locals()


def scalars():
    rng = np.random.default_rng(0)

    def make_neuron(n):
        *w, b = (Tensor(value, requires_grad=True) for value in rng.uniform(-1, 1, n + 1))
        return lambda x: np.tanh(sum((wi * xi for wi, xi in zip(w, x)), b))

    def predict(x):
        for layer in layers:
            x = [unit(x) for unit in layer]
        return x[0]

    layers = [[make_neuron(n) for _ in range(m)] for n, m in [(3, 4), (4, 4), (4, 1)]]
    xs, ys = rng.normal(size=(4, 3)).round(1).tolist(), [1, -1, -1, 1]
    predicted = [predict(x) for x in xs]
    loss = sum((out - y) ** 2 for out, y in zip(predicted, ys))
    return loss, locals()


def faults():
    x, w = Tensor(0.0, requires_grad=True), Tensor(10.0, requires_grad=True)
    y = np.sqrt(x) + np.tanh(w)
    return y, locals()


PICTURES = {
    "neuron": (neuron, {}),
    "neuron-backward": (neuron, {"backward": True}),
    "logistic": (logistic, {}),
    "shallow": (shallow, {}),
    "shallow-backward": (shallow, {"backward": True}),
    "shallow-named": (shallow, {"only_named": True}),
    "mlp": (mlp, {}),
    "mlp-collapsed": (mlp, {"depth": 1}),
    "loop": (loop, {}),
    "scalars": (scalars, {}),
    "faults": (faults, {}),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    for name, (example, options) in PICTURES.items():
        result, names = example()
        result.backward()
        print(draw(result, names, **options).save(folder / f"{name}.svg"))
