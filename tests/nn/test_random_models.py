"""Random models through `save` and `load`: they predict the same afterwards, or the file is refused."""

import functools
import os
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import nn
from autograd import Tensor, no_grad

SEEDS = range(3000 if os.environ.get("LONG_TESTS") else 60)
WIDTH = 3
X = np.random.default_rng(0).normal(size=(7, WIDTH))

# How a value may be held: (to put it away, to get it back).
HOLDERS = [
    (lambda x: x, lambda held: held),
    (lambda x: ["text", x], lambda held: held[1]),
    (lambda x: (x,), lambda held: held[0]),
    (lambda x: {"a.b": {7: x}}, lambda held: held["a.b"][7]),
    (lambda x: deque([(None, x)]), lambda held: held[0][1]),
    (lambda x: SimpleNamespace(value=x), lambda held: held.value),
]


class Product(nn.Module):
    def __init__(self, matrix, holder):
        self.holder, self.matrix = holder, HOLDERS[holder][0](matrix)

    def forward(self, x):
        return x @ HOLDERS[self.holder][1](self.matrix)


class Residual(Product):
    def forward(self, x):
        return x + HOLDERS[self.holder][1](self.matrix)(x)


class Lazy(nn.Module):
    """Draws its constant on its first call, and keeps what it computes."""

    def __init__(self, rng, listed):
        self._draw, self.listed, self.offset = rng.normal, listed, None

    def forward(self, x):
        if self.offset is None:
            offset = Tensor(self._draw(size=WIDTH))
            self.offset = [offset] if self.listed else offset
        out = x + (self.offset[0] if self.listed else self.offset)
        self.last, self.both = out, (x, {"out": out})
        return out


class Counting(nn.Module):
    buffers = ("total",)

    def __init__(self):
        self.total, self.calls = np.zeros(WIDTH), 0

    def forward(self, x):
        if self.training:
            self.total, self.calls = self.total + 0.1, self.calls + 1
        return x + self.total + 0.1 * self.calls


def times(x, matrix):
    return x @ matrix


def build(structure, values, mutation=None):
    """One seed decides the structure, and another the numbers. Choice number `mutation` goes another way."""
    rng, numbers, choices = np.random.default_rng(structure), np.random.default_rng(values), []
    tensors, layers = [], []

    def choose(options):
        choices.append(None)
        return options[(int(rng.integers(2**30)) + (len(choices) == mutation)) % len(options)]

    def tensor():
        make = choose([nn.Parameter, Tensor, functools.partial(Tensor, requires_grad=True), None])
        if make is None and tensors:
            return choose(tensors)
        tensors.append((make or Tensor)(numbers.normal(size=(WIDTH, WIDTH)) / 2))
        return tensors[-1]

    def closure():
        matrix = tensor()
        return lambda x: x @ matrix

    def layer(depth):
        holder = choose(range(len(HOLDERS)))
        simple = [
            lambda: nn.Linear(WIDTH, WIDTH, choose([True, False]), rng=numbers),
            lambda: Product(tensor(), holder),
            lambda: Product(numbers.normal(size=(WIDTH, WIDTH)), choose([0, 1, 3, 5])),
            closure,
            lambda: functools.partial(times, matrix=tensor()),
            lambda: choose([nn.Tanh(), nn.ReLU(), np.sin, lambda x: 2 * x, lambda x: 3 * x, nn.Dropout(0.2)]),
            lambda: nn.LeakyReLU(choose([0.1, 0.2])),
            lambda: nn.StandardScaler().fit(numbers.normal(size=(9, WIDTH))),
            lambda: Lazy(numbers, choose([True, False])),
            Counting,
            lambda: choose(layers or [nn.Tanh()]),
        ]
        nested = [lambda: chain(depth - 1), lambda: Residual(chain(depth - 1), holder)]
        layers.append(choose(simple + 2 * nested * bool(depth))())
        return layers[-1]

    def chain(depth):
        return nn.Sequential(*[layer(depth) for _ in range(choose([1, 2, 3]))])

    return chain(2), tensors, len(choices)


def use(model, tensors, rng):
    """What may happen to a model before it is saved, or before a file is loaded into it."""
    for x in tensors:
        with no_grad():
            x.data = x.data + rng.normal(size=x.shape) / 10
        x.requires_grad = x.requires_grad and rng.random() < 0.6
    for _ in range(rng.integers(3)):
        model(Tensor(X[: rng.integers(1, 5)]))


def saved(seed, path):
    model, tensors, choices = build(seed, 1)
    use(model, tensors, np.random.default_rng(seed))
    expected = nn.predict(model, X)
    if seed % 2:
        nn.predict(model, X[:2])
    nn.save(model, path)
    return expected, choices


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_comes_back_whole(seed, tmp_path):
    expected, _ = saved(seed, tmp_path / "model")
    model, tensors, _ = build(seed, 2)
    if seed % 3:
        use(model, tensors, np.random.default_rng(seed + 1))
    np.testing.assert_array_equal(nn.predict(nn.load(model, tmp_path / "model"), X), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slightly_different_model_predicts_the_same_or_is_refused(seed, tmp_path):
    expected, choices = saved(seed, tmp_path / "model")
    for mutation in np.random.default_rng(seed).integers(choices, size=3) + 1:
        model = build(seed, 2, mutation)[0]
        try:
            nn.load(model, tmp_path / "model")
        except ValueError as error:
            assert "cannot load" in str(error)
            expected_now = nn.predict(build(seed, 2, mutation)[0], X)  # nothing has changed
        else:
            expected_now = expected
        np.testing.assert_array_equal(nn.predict(model, X), expected_now)
