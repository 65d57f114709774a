"""A check that has tested nothing, or another function, does not pass; and it leaves no trace."""

import numpy as np
import pytest

import nn
from autograd import GradcheckError, GradcheckInconclusive, Tensor, gradcheck, primitive
from autograd.extend import Cell, peek

X = np.random.default_rng(0).normal(size=(5, 3))


def batch_norm(x, gamma, beta):
    return gamma * (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + 1e-5) + beta


def test_a_sum_that_is_constant_tests_nothing():
    with pytest.raises(GradcheckInconclusive, match="vjp="):
        gradcheck(nn.softmax, X, grad=lambda x: 0 * x)
    with pytest.raises(GradcheckInconclusive, match="depends on x.*vjp="):
        gradcheck(batch_norm, X, X[0], X[1], grad=lambda x, gamma, beta: (0 * x, 0 * gamma, 5 + 0 * beta))
    with pytest.raises(GradcheckError):
        gradcheck(nn.softmax, X, grad=lambda x: x)
    assert gradcheck(np.cumsum, X[0], grad=lambda x: np.array([3.0, 2, 1]))
    assert gradcheck(lambda x, unused: X @ x, X[0], X[1], grad=lambda x, unused: (X.sum(axis=0), 0 * unused))


def test_a_resolution_above_the_size_of_the_derivative_is_no_pass():
    slope = primitive(lambda x: 2 * x).defvjp(lambda g, out, x: 2 * g * (x != 0).any())
    square = primitive(lambda x: x @ x).defvjp(lambda g, out, x: g * slope(x))
    with pytest.raises((GradcheckError, GradcheckInconclusive)):
        gradcheck(square, np.zeros(2), order=2)
    with pytest.raises(GradcheckInconclusive, match="rounding hides"):
        gradcheck(lambda x: np.sin(x) + 1e20, 1.0, grad=lambda x: 0.0)


@pytest.mark.parametrize("other", [lambda x: x**3, lambda x: x**2 + 1, lambda x: 1.0001 * x**2])
def test_another_function_on_tensors_than_on_arrays_is_told(other):
    with pytest.raises(GradcheckInconclusive, match="another value on Tensors than on plain arrays"):
        gradcheck(lambda x: other(x) if isinstance(x, np.ndarray) else x**2, X)


@pytest.mark.parametrize("z", [-800.0, -40.0, 20.0, 30.0, 35.0, 36.5, 40.0])
def test_the_stabler_formulas_of_tensors_are_not_another_function(z):
    assert gradcheck(lambda z: np.log(1 - nn.sigmoid(z)), z)
    assert gradcheck(lambda z: np.log(nn.sigmoid(-z)), [z, 1.0])
    assert gradcheck(lambda z: np.log(1 + np.exp(z)), z)


class Running:
    buffers = ("array", "in_place", "tensor", "cell", "count", "unset")

    def __init__(self):
        self.gain = nn.Parameter(np.ones(3))
        self.array, self.in_place, self.count = np.zeros(3), np.zeros(3), 0
        self.tensor, self.cell = Tensor(np.zeros(3)), Cell(np.zeros(3))

    def parameters(self):
        return [self.gain]

    def modules(self):
        return [self]

    def forward(self, x):
        mean = peek(x).mean(axis=0)
        out = self.gain * x - self.array - self.in_place - self.tensor - self.cell.value + self.count
        self.array, self.count, self.unset = self.array + mean, self.count + 1, mean
        self.in_place += mean
        self.tensor += mean
        self.cell.value = self.cell.value + mean
        return out

    __call__ = forward


class RunningLayer(nn.Module):
    buffers = Running.buffers
    __init__, forward = Running.__init__, Running.forward


@pytest.mark.parametrize(
    "check",
    [
        lambda model: gradcheck(model, X),
        lambda model: gradcheck(lambda x: model(x).sum(), X, order=2),
        lambda model: gradcheck(lambda x: model(x).data, X, grad=np.ones_like),
        lambda model: pytest.raises(GradcheckError, gradcheck, lambda x: model(x) * x.detach(), X),
    ],
)
@pytest.mark.parametrize("kind", [Running, RunningLayer])
def test_buffers_are_left_as_they_were(check, kind):
    layer = kind()
    held = {name: getattr(layer, name) for name in kind.buffers[:-1]}
    assert check(nn.Sequential(layer) if kind is RunningLayer else layer)
    assert not hasattr(layer, "unset")
    assert all(getattr(layer, name) is value for name, value in held.items())
    np.testing.assert_array_equal([layer.array, layer.in_place, peek(layer.tensor), layer.cell.value], 0)
