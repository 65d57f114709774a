"""Networks come out as a textbook has them, however they were spelled."""

import numpy as np
import pytest

import nn
from autograd import Tensor, derive
from tests.formulas.reading import backward_lines, check, lines_of, parameters

m = 10
rng = np.random.default_rng(0)
X, TARGETS, y = rng.normal(size=(3, m)), 1.0 * (rng.random((1, m)) > 0.5), rng.integers(0, 5, m)
ROWS = X.T.copy()

SIGMOIDS = {
    "nn": nn.sigmoid,
    "exp(-z)": lambda z: 1 / (1 + np.exp(-z)),
    "exp(z)": lambda z: np.exp(z) / (np.exp(z) + 1),
}
LOG_LOSSES = {
    "nn": nn.binary_cross_entropy,
    "mean": lambda A, Y: -(Y * np.log(A) + (1 - Y) * np.log(1 - A)).mean(),
    "sum / m": lambda A, Y: np.sum(-Y * np.log(A) - (1 - Y) * np.log(1 - A)) / m,
    "-1 / m * sum": lambda A, Y: -1 / m * np.sum(np.log(A) * Y + np.log(1 - A) * (1 - Y)),
    "dot": lambda A, Y: np.squeeze(-(Y @ np.log(A).T + (1 - Y) @ np.log(1 - A).T) / m),
}


def derived(names, **options):
    """The backward lines, which are also checked against the engine."""
    return backward_lines(check(names["J"], globals() | names, **options))


def shallow(sigmoid=nn.sigmoid, loss=nn.binary_cross_entropy):
    W1, b1, W2, b2 = parameters((4, 3), (4, 1), (1, 4), (1, 1))
    Y = Tensor(TARGETS)
    Z1 = W1 @ X + b1
    A1 = np.tanh(Z1)
    Z2 = W2 @ A1 + b2
    A2 = sigmoid(Z2)
    J = loss(A2, Y)
    return locals() | {"X": X}


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
@pytest.mark.parametrize("loss", LOG_LOSSES)
def test_shallow_network(sigmoid, loss):
    names = shallow(SIGMOIDS[sigmoid], LOG_LOSSES[loss])
    d = check(names["J"], names)
    assert backward_lines(d) == [
        "dZ2 = A2 - Y",
        "dW2 = dZ2 @ A1.T / m",
        "db2 = sum(dZ2, axis=1, keepdims=True) / m",
        "dZ1 = (W2.T @ dZ2) * (1 - A1**2)",
        "dW1 = dZ1 @ X.T / m",
        "db1 = sum(dZ1, axis=1, keepdims=True) / m",
    ]
    assert (d["dA2"], d["dA1"]) == ("(1 - Y) / (1 - A2) - Y / A2", "W2.T @ dZ2")
    assert "J is a mean over m = 10 examples; dZ2 and dZ1 are per example" in str(d)


def test_forward_pass_is_as_written():
    names = shallow(loss=LOG_LOSSES["-1 / m * sum"])
    assert lines_of(derive(names["J"], names))[:5] == [
        "Z1 = W1 @ X + b1",
        "A1 = tanh(Z1)",
        "Z2 = W2 @ A1 + b2",
        "A2 = sigmoid(Z2)",
        "J = -sum(log(A2) * Y + log(1 - A2) * (1 - Y)) / m",
    ]


def test_every_gradient_can_have_its_line():
    assert derived(shallow(), every=True)[4:6] == ["dA1 = W2.T @ dZ2", "dZ1 = dA1 * (1 - A1**2)"]


def test_steps():
    names = shallow()
    steps = str(derive(names["J"], names).steps())
    assert "dA2 = m × ∂J/∂A2\n" in steps
    assert "dZ2 = dA2 × ∂A2/∂Z2\n    = dA2 * A2 * (1 - A2)\n" in steps
    assert "    = A2 - Y\ndW2 = dZ2 × ∂Z2/∂W2 / m\n" in steps


def test_latex():
    names = shallow()
    d = derive(names["J"], names)
    for line in [
        r"A^{[2]} &= \sigma\left(Z^{[2]}\right)",
        r"dW^{[2]} &= \frac{1}{m} \, dZ^{[2]} \, A^{[1]\top}",
        r"\left(W^{[2]\top} \, dZ^{[2]}\right) \odot \left(1 - \left(A^{[1]}\right)^{2}\right)",
        r"\text{J is a mean over m = 10 examples",
    ]:
        assert line in d.latex()
    assert d._repr_latex_() == f"$${d.latex()}$$"
    assert r"dA^{[2]} \times \frac{\partial A^{[2]}}{\partial Z^{[2]}}" in d.steps()._repr_latex_()


@pytest.mark.parametrize("loss", ["nn", "mean"])
def test_neuron(loss):
    (w1, w2, b), x1, x2, y = parameters((), (), ()), Tensor(1.0), Tensor(2.0), Tensor(1.0)
    z = w1 * x1 + w2 * x2 + b
    a = nn.sigmoid(z)
    J = LOG_LOSSES[loss](a, y)
    assert backward_lines(check(J, locals())) == ["dz = a - y", "dw1 = x1 * dz", "dw2 = x2 * dz", "db = dz"]


def test_logistic_regression_with_a_penalty():
    (W, b), Y = parameters((3, 1), ()), Tensor(TARGETS)
    Z = W.T @ X + b
    A = nn.sigmoid(Z)
    J = nn.binary_cross_entropy(A, Y) + 0.1 * np.sum(W**2)  # 0.1 is 1 / m only by chance
    assert derived(locals()) == ["dZ = A - Y", "dW = X @ dZ.T / m + 0.2 * W", "db = sum(dZ) / m"]
    assert derive(J, locals())["J"].endswith("+ 0.1 * sum(W**2)")


def test_delta_rule():
    [W], x, t = parameters((2, 3)), X[:, 0], np.array([0.0, 1.0])
    z = W @ x
    o = nn.sigmoid(z)
    J = np.sum((t - o) ** 2) / 2  # of two outputs, but no mean
    assert derived(locals()) == ["dz = (o - t) * o * (1 - o)", "dW = outer(dz, x)"]


@pytest.mark.parametrize(
    ("activation", "slope"),
    [
        (nn.sigmoid, "a * (1 - a)"),
        (np.tanh, "1 - a**2"),
        (lambda z: (np.exp(z) - np.exp(-z)) / (np.exp(z) + np.exp(-z)), "1 - a**2"),
        (nn.relu, "1.0 * (z >= 0)"),
        (nn.leaky_relu, "where(z >= 0, 1, 0.01)"),
        (nn.softplus, "sigmoid(z)"),
        (lambda z: z**3 + 3 * z**2 - 4 * z, "3 * z**2 + 6 * z - 4"),
        (lambda z: np.where(abs(z) < 1, z**2 / 2, abs(z) - 0.5), "where(abs(z) < 1, z, sign(z))"),
    ],
)
def test_activations(activation, slope):
    [z] = parameters(())
    a = activation(z)
    assert check(a, {"z": z, "a": a})["dz"] == slope


def test_squared_errors():
    [A], Y = parameters((1, m)), TARGETS
    assert derive(nn.mse(A, Y), locals())["dA"] == "2 * (A - Y) / m"
    assert derive(nn.half_squared_error(A, Y, "sum"), locals())["dA"] == "A - Y"


def test_models_name_their_own_tensors():
    model = nn.MLP([3, 4, 6, 5], ["relu", "sigmoid"], dropout=[0.5, 0], rng=0)
    J = nn.cross_entropy(model(ROWS), y)
    names = {p.name: p for p in model.parameters()} | {"X": ROWS}
    assert backward_lines(check(J, names)) == [
        "dZ3 = softmax(Z3, axis=1) - onehot",
        "dW3 = dZ3.T @ A2 / m",
        "db3 = sum(dZ3, axis=0) / m",
        "dZ2 = (dZ3 @ W3) * A2 * (1 - A2)",
        "dW2 = dZ2.T @ D1 / m",
        "db2 = sum(dZ2, axis=0) / m",
        "dZ1 = (dZ2 @ W2) * mask * (Z1 >= 0)",
        "dW1 = dZ1.T @ X / m",
        "db1 = sum(dZ1, axis=0) / m",
    ]


@pytest.mark.parametrize("spelling", ["nn", "exp", "shifted"])
@pytest.mark.parametrize("labels", ["Y", "one_hot(y, 5)"])
def test_softmax_gives_probabilities_minus_labels(spelling, labels):
    [W], Y = parameters((3, 5)), np.eye(5)[y]
    Z = ROWS @ W
    E = np.exp(Z - Z.max(1, keepdims=True) if spelling == "shifted" else Z)
    A = nn.softmax(Z) if spelling == "nn" else E / E.sum(1, keepdims=True)
    J = -np.sum(Y * np.log(A)) / m if labels == "Y" else -np.log(A[np.arange(m), y]).mean()
    assert derived(locals())[0] == f"dZ = A - {labels}"


def test_targets_that_do_not_add_up_to_one_are_not_assumed_to():
    [Z], Y = parameters((m, 5)), 2 * np.eye(5)[y]
    A = nn.softmax(Z)
    J = -np.sum(Y * np.log(A))
    assert "sum(Y, axis=1, keepdims=True)" in derived(locals())[-1]


def test_weighted_log_loss_cancels_too():
    [W], Y = parameters((1, 3)), Tensor(TARGETS)
    Z = W @ X
    A = nn.sigmoid(Z)
    J = -np.mean(3 * Y * np.log(A) + (1 - Y) * np.log(1 - A))
    assert derived(locals())[0] == "dZ = (1 - Y) * A - 3 * Y * (1 - A)"


def test_residual_block_with_shared_weights():
    [W] = parameters((3, 3))
    Z1 = W @ X
    H = X + np.tanh(Z1)
    Z2 = W @ H
    J = np.sum((H + Z2) ** 2) / (2 * m)
    assert derived(locals())[-1] == "dW = (dZ2 @ H.T + dZ1 @ X.T) / m"


def test_recurrent_network_numbers_a_name_that_repeats():
    [W], h = parameters((3, 3)), X
    for _ in range(2):
        h = np.tanh((W @ h).named("z")).named("h")
    d = check(h.sum(), {"W": W, "X": X})
    assert (d["dz_1"], d["dW"]) == ("(W.T @ dz_2) * (1 - h_1**2)", "dz_2 @ h_1.T + dz_1 @ X.T")


def test_attention():
    Q, K, V = parameters((4, 2), (4, 2), (4, 3))
    S = Q @ K.T / np.sqrt(2)
    A = nn.softmax(S)
    H = A @ V
    J = np.sum(H**2)
    lines = derived(locals())
    assert "dS = (dA - sum(dA * A, axis=1, keepdims=True)) * A" in lines
    assert {"dV = A.T @ dH", "dK = dS.T @ Q / sqrt(d)"} < set(lines)


def test_twenty_layers_read_as_two_do():
    model = nn.MLP([3] * 20 + [1], "tanh", rng=0)
    Y = TARGETS.T.copy()
    d = derive(nn.binary_cross_entropy_with_logits(model(ROWS), Y), {"X": ROWS, "Y": Y})
    assert len(lines_of(d)) == 10 and "\n\n# Linear 19\ndZ19 = " in str(d)
    assert "2 lines repeat 18 more times, with A1, W2 and b2 in place of X, W1 and b1" in str(d)
    assert "3 lines repeat 18 more times, with dZ19, W19" in str(d) and "18 more times" in d.latex()
    assert (d["dZ20"], d["dZ7"]) == ("sigmoid(Z20) - Y", "(dZ8 @ W8) * (1 - A7**2)")
