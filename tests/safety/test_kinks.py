"""Kinks, ties, zeros, saturation, and the branch that was not taken."""

import math

import numpy as np
import pytest

from autograd import grad, hessian, jacobian, jvp, no_grad
from autograd.backward import needing_gradients
from autograd.extend import log_loss, logit_loss
from tests.shared.common import T, close, gradient

pytestmark = pytest.mark.usefixtures("either_size")

KINKS = {
    "relu": (lambda x: x.relu(), [-1, 0, 1], [0, 1, 1]),
    "abs": (abs, [-1, 0, 1], [-1, 0, 1]),
    "maximum with 0": (lambda x: np.maximum(x, 0), [-1, 0, 1], [0, 0.5, 1]),
    "maximum with itself": (lambda x: np.maximum(x, x), [2, 3], [1, 1]),
    "minimum with itself": (lambda x: np.minimum(x, x), [2, 3], [1, 1]),
    "clip": (lambda x: np.clip(x, 0, 1), [0, 0.5, 1, 2], [0.5, 1, 0.5, 0]),
    "max": (np.max, [4, 4, 1], [0.5, 0.5, 0]),
    "min by row": (lambda x: x.min(-1), [[1, 1], [2, 1]], [[0.5, 0.5], [0, 1]]),
    "x**0": (lambda x: x**0, 0, 0),
    "x**zeros": (lambda x: x ** np.array([0, 1, 2]), [0, 0, 0], [0, 1, 0]),
    "0**x": (lambda x: 0.0**x, 2, 0),
    "negative base": (lambda x: x**2, -3, -6),
    "prod": (np.prod, [5, 0, 4], [0, 20, 0]),
    "prod of two zeros": (np.prod, [0, 0, 4], [0, 0, 0]),
    "cumprod": (np.cumprod, [2, 0, 3], [1, 8, 0]),
    "norm squared": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "3-norm": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "norm by row": (lambda x: np.linalg.norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "hypot": (lambda x: np.hypot(x, 0), [0, 2], [0, 1]),
    "std": (np.std, [2, 2, 2], [0, 0, 0]),
    "singular det": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
}


@pytest.mark.parametrize(("function", "x", "expected"), KINKS.values(), ids=KINKS)
def test_the_gradient_at_a_kink_or_a_zero(function, x, expected):
    close(gradient(function, x), expected)


def test_powers_at_zero_to_any_order():
    f, found = lambda x: x**2, []
    for _ in range(4):
        f = grad(f)
        found.append(f(0.0))
    assert found == [0, 2, 0, 0]


def test_a_singular_point_is_not_given_a_gradient():
    assert np.isnan(gradient(lambda x: np.sqrt(x) ** 2, [0.0, 1.0])).tolist() == [True, False]
    with_an_unmasked_use = lambda x: np.where(x > 1, root := np.sqrt(x), 0) + root * 0
    assert np.isnan(gradient(with_an_unmasked_use, [0.0, 4.0])).tolist() == [True, False]


X = [-4.0, 0.0, 9.0]
BRANCHES = {
    "first": lambda x: np.where(x > 1, np.sqrt(x), 0),
    "second": lambda x: np.where(x <= 1, 0, np.sqrt(x)),
    "elementwise": lambda x: np.where(x > 1, np.exp(np.log(x) / 2), 0),
    "nested": lambda x: np.where(x >= 0, np.where(x != 0, np.sqrt(x), 0), 0),
    "two uses": lambda x: (np.where(x > 1, root := np.sqrt(x), 0) + np.where(x > 2, root, 0)) / 2,
    "shapes": lambda x: np.where(x[::-1] > 1, np.sqrt(x).reshape(1, 3).T[::-1, 0], 0),
    "joined": lambda x: np.where([0, 0, 1, 0, 0, 0], np.concatenate([root := np.sqrt(x), root]), 0),
    "sum": lambda x: np.where(x > 1, np.sqrt(x[:, None] * np.ones(2)).mean(1), 0),
    "broadcast": lambda x: np.where(np.outer([1, 0], x > 1), np.sqrt(x), 0),
    "scalars": lambda x: sum(np.where(v > 1, np.sqrt(v), 0) for v in x),
    "select": lambda x: np.select([x > 1], [np.sqrt(x)]),
}


@pytest.mark.parametrize("f", BRANCHES.values(), ids=BRANCHES)
@np.errstate(all="ignore")
def test_the_branch_not_taken_contributes_nothing(f):
    x = np.array(X)
    close(gradient(f, X), [0, 0, 1 / 6])
    close(jvp(lambda x: f(x).sum(), (x,), (np.ones(3),))[1], 1 / 6)
    close(hessian(lambda x: f(x).sum())(x), np.diag([0, 0, -1 / 108]))


@np.errstate(all="ignore")
def test_a_scalar_in_a_branch_collects_from_the_taken_entries_only():
    x = np.arange(8.0)
    f = lambda w: np.where(x > 0, w * np.log(x) + w * w, 0)
    close(gradient(f, 2.0), np.log(x[1:]).sum() + 28)
    close(jacobian(f)(2.0), [0, *(np.log(x[1:]) + 4)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "value", "slope"),
    [
        ("sigmoid", [0, 1], [0, 0]),
        ("tanh", [-1, 1], [0, 0]),
        ("softplus", [0, 800], [0, 1]),
        ("softmax", [0, 1], [0, 0]),
        ("log_softmax", [-1600, 0], [1, -1]),
        ("logsumexp", 800, [0, 1]),
    ],
)
def test_saturation_is_finite_and_silent(name, value, slope, dtype):
    z = T([-800, 800], dtype=dtype)
    out = getattr(z, name)()
    out.sum().backward()
    assert (out.tolist(), z.grad.tolist(), out.dtype) == (value, slope, dtype)


def spelled_out(a, y):
    return -(y * np.log(a) + (1 - y) * np.log(1 - a))


@pytest.mark.parametrize("loss", [log_loss, spelled_out])
def test_the_log_loss_of_a_sigmoid_starts_from_the_logits(loss):
    z, y = T([-1000, -60, 0, 60, 1000, 1000]), np.array([1, 1, 1, 0, 0, 1.0])
    expected = [1000, 60, math.log(2), 60, 1000, 0]
    losses = loss(z.sigmoid().reshape(1, -1).T[:, 0], y)
    losses.sum().backward()
    close(losses.data, expected)
    close(z.grad, [-1, -1, -0.5, 1, 1, 0])
    with no_grad():
        close(loss(z.sigmoid(), y).data, expected)


@pytest.mark.parametrize(("z", "y", "loss", "slope"), [(0, 1, math.log(2), -0.5), (-np.inf, 0, 0, 0)])
def test_the_loss_from_logits(z, y, loss, slope):
    close(logit_loss(T(z), y).item(), loss)
    close(gradient(lambda z: logit_loss(z, y), z), slope)


def test_the_logarithm_of_a_softmax_starts_from_the_logits():
    z = T([[1000.0, -1000.0]])
    loss = -np.log(z.softmax()[[0], [1]]).sum()
    loss.backward()
    assert (loss.item(), z.grad.tolist()) == (2000, [[1, -1]])


def test_the_probability_still_gets_its_own_gradient():
    z, y = T([0.3, -1.0]), np.array([1.0, 0.0])
    a = z.sigmoid()
    (spelled_out(a, y) + 3 * a).sum().backward()
    p = a.data
    close(a.grad, -y / p + (1 - y) / (1 - p) + 3)
    close(z.grad, p - y + 3 * p * (1 - p))


@pytest.mark.parametrize("name", ["sigmoid", "softmax"])
def test_a_loop_over_probabilities_does_not_repeat_the_work_for_all(name):
    z = T(np.arange(12.0).reshape(4, 3))
    a = getattr(z, name)().ravel()
    with no_grad():
        np.log(a[0])
    loss = sum(np.log(a[i]) for i in range(12))
    assert sum(math.prod(node.shape) == 12 for node in needing_gradients(loss.node)) <= 3
    loss.backward()
    close(z.grad, gradient(lambda z: np.log(getattr(z, name)() + 0), z.data), 1e-9)
    close(a.grad, 1 / a.data)


def test_logits_are_forgotten_with_the_value_or_the_graph():
    z = T([0.0, 1.0])
    a = z.sigmoid().detach()
    assert not np.log(a).requires_grad
    a.data[0] = 0.25
    close(np.log(a).data[0], math.log(0.25))
    close(grad(lambda a: np.log(a).sum())(z.sigmoid().detach()), 1 / z.sigmoid().data)
