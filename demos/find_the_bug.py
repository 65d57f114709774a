"""Hand-written backprop with one slip in it. The network still learns, so only a gradient check tells."""

import numpy as np

from autograd import GradcheckError, gradcheck

rng = np.random.default_rng(0)
X = rng.normal(size=(2, 200))  # one example per column
Y = 1.0 * (np.hypot(*X) > 1.2)[None]  # a ring round a disc
m = X.shape[1]


def forward(W1, b1, W2, b2):
    A1 = np.tanh(W1 @ X + b1)
    return A1, W2 @ A1 + b2


def cost(W1, b1, W2, b2):
    _, Z2 = forward(W1, b1, W2, b2)
    return np.mean(np.logaddexp(0, Z2) - Y * Z2)  # the log loss of sigmoid(Z2)


def backprop(bias_gradient):
    def gradients(W1, b1, W2, b2):
        A1, Z2 = forward(W1, b1, W2, b2)
        dZ2 = 1 / (1 + np.exp(-Z2)) - Y
        dZ1 = (W2.T @ dZ2) * (1 - A1**2)
        return dZ1 @ X.T / m, bias_gradient(dZ1), dZ2 @ A1.T / m, bias_gradient(dZ2)

    return gradients


def accuracy_after_training(gradients, parameters):
    for _ in range(2000):
        parameters = [p - 0.5 * dp for p, dp in zip(parameters, gradients(*parameters))]
    return np.mean((forward(*parameters)[1] > 0) == Y)


start = rng.normal(size=(4, 2)), np.zeros((4, 1)), rng.normal(size=(1, 4)), np.zeros((1, 1))
versions = {
    "db = np.sum(dZ) / m": backprop(lambda dZ: np.sum(dZ) / m),
    "db = np.sum(dZ, axis=1, keepdims=True) / m": backprop(lambda dZ: np.sum(dZ, axis=1, keepdims=True) / m),
}
for line, gradients in versions.items():
    print(f"With {line}, training reaches {accuracy_after_training(gradients, start):.0%} accuracy.\n")
    try:
        print(gradcheck(cost, *start, grad=gradients), end="\n\n")
    except GradcheckError as error:
        print(error, end="\n\n")
