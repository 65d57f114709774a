"""Cases for gradient checkers, in plain NumPy so that every engine gets the same ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    """A custom operation at a point. `rule(g, x)` is its vector-Jacobian product."""

    name: str
    forward: Callable
    rule: Callable
    x: np.ndarray


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def softmax_rule(axis):
    return lambda g, x: softmax(x) * (g - (g * softmax(x)).sum(axis=axis, keepdims=True))


def with_element(gradient, index, factor):
    gradient[index] *= factor
    return gradient


_rng = np.random.default_rng(0)
FEW, MANY, SQUARE, W = (_rng.normal(size=shape) for shape in (5, 3000, (3, 3), (3, 3)))
NEAR_ZERO = np.array([1e-12, 1e-7, 1e-3])
MIXED = np.array([1e-8, 1e-4, 1.0, 1e4, 1e8])

RIGHT = [
    Case("float32", np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2), FEW.astype(np.float32)),
    Case("log near 0", np.log, lambda g, x: g / x, NEAR_ZERO),
    Case("arcsin near 1", np.arcsin, lambda g, x: g / np.sqrt((1 - x) * (1 + x)), 1 - NEAR_ZERO),
    Case("very large inputs", lambda x: x**3, lambda g, x: 3 * g * x**2, 1e12 * FEW),
    Case("inputs of many scales", np.sqrt, lambda g, x: g / (2 * np.sqrt(x)), MIXED),
    Case("fast oscillation", lambda x: np.sin(1e6 * x), lambda g, x: 1e6 * g * np.cos(1e6 * x), FEW),
    Case("a huge constant", lambda x: np.sin(x) + 1e10, lambda g, x: g * np.cos(x), FEW),
    Case("on a kink", lambda x: np.maximum(x, 0), lambda g, x: g * (x >= 0), np.array([-1.0, 0.0, 2.0])),
    Case("beside a kink", np.abs, lambda g, x: g * np.sign(x), np.array([1e-9, -1e-7, 1.0])),
    Case("a view", lambda x: x.T, lambda g, x: g.T, SQUARE),
    Case("saturated", np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2), np.array([-25.0, 12.0, 18.0])),
    Case("softmax", softmax, softmax_rule(1), 10 * SQUARE),
]

WRONG = [
    Case("off by 0.01%", np.sin, lambda g, x: 1.0001 * g * np.cos(x), FEW),
    Case("off by 0.01%, float32", np.sin, lambda g, x: 1.0001 * g * np.cos(x), FEW.astype(np.float32)),
    Case("one element of 3,000", np.sin, lambda g, x: with_element(g * np.cos(x), 1234, 1.001), MANY),
    Case("a tiny gradient", lambda x: 1e-9 * x**2, lambda g, x: 1e-9 * g * x, FEW),
    Case(
        "wrong where saturated",
        sigmoid,
        lambda g, x: g * sigmoid(x) * sigmoid(-x) * (abs(x) < 15),
        np.array([-20.0, 0.5, 2.0]),
    ),
    Case("wrong at a small scale", np.square, lambda g, x: 2 * g * np.maximum(x, 1e-6), MIXED),
    Case("a missing transpose", lambda x: x @ W, lambda g, x: g @ W, SQUARE),
    Case("g ignored", np.exp, lambda g, x: np.exp(x), FEW),
    Case("g ignored, one output", lambda x: np.sum(x**2), lambda g, x: 2 * x, FEW),
    Case("a missing sum", lambda x: x + SQUARE, lambda g, x: g[0], FEW[:3]),
    Case("a sum over the wrong axis", softmax, softmax_rule(0), SQUARE),
    Case("NaN", lambda x: np.logaddexp(0, x), lambda g, x: g * np.exp(x) / (1 + np.exp(x)), 1e4 * FEW),
]


# Random formulas. `xp` is NumPy, or a library that copies its names.

UNARY = {
    "sin": lambda xp, a: xp.sin(a),
    "cos": lambda xp, a: xp.cos(a),
    "tanh": lambda xp, a: xp.tanh(a),
    "arctan": lambda xp, a: xp.arctan(a),
    "exp": lambda xp, a: xp.exp(a),
    "abs": lambda xp, a: xp.abs(a),
    "log_abs": lambda xp, a: xp.log(xp.abs(a)),
    "log1p_square": lambda xp, a: xp.log1p(a**2),
    "sqrt_abs": lambda xp, a: xp.sqrt(xp.abs(a)),
    "cube": lambda xp, a: a**3,
    "reciprocal": lambda xp, a: 1 / a,
    "plus_one": lambda xp, a: a + 1,
    "relu": lambda xp, a: xp.where(a > 0, a, 0 * a),
    "sum": lambda xp, a: xp.sum(a, axis=0, keepdims=True),
    "mean": lambda xp, a: xp.mean(a, axis=1, keepdims=True),
    "transpose": lambda xp, a: a.T,
}
BINARY = {
    "add": lambda xp, a, b: a + b,
    "subtract": lambda xp, a, b: a - b,
    "multiply": lambda xp, a, b: a * b,
    "divide": lambda xp, a, b: a / b,
    "maximum": lambda xp, a, b: xp.maximum(a, b),
    "matmul": lambda xp, a, b: a @ b,
}


class Formula(NamedTuple):
    """Step k applies an operation to earlier values, of which the arguments are the first."""

    steps: list[tuple[str, list[int]]]
    args: list[np.ndarray]

    def function(self, xp):
        def f(*args):
            values = list(args)
            for name, operands in self.steps:
                values.append((UNARY | BINARY)[name](xp, *[values[k] for k in operands]))
            return values[-1]

        return f


def random_formula(seed):
    """One to five operations on one or two matrices, each of a scale from 1e-8 to 1e8.

    Every value on the way is from 1e-60 to 1e60 in size, or is cut off by `relu`. So no derivative overflows
    or is singular, and the chain rule gives the right one, to rounding.
    """
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 4)
    args = [rng.normal(size=(n, n)) * 10 ** rng.uniform(-8, 8) for _ in range(rng.integers(1, 3))]
    values, steps, count = list(args), [], rng.integers(1, 6)
    while len(steps) < count:
        name = rng.choice(list(BINARY if rng.random() < 0.4 else UNARY))
        operands = [len(values) - 1] + ([rng.integers(len(values))] if name in BINARY else [])
        try:
            with np.errstate(all="raise"):
                value = (UNARY | BINARY)[name](np, *[values[k] for k in operands])
        except (ValueError, FloatingPointError):  # the shapes do not fit, or it leaves the domain
            continue
        cut = (value == 0) & (name == "relu")
        if np.all(cut | ((abs(value) > 1e-60) & (abs(value) < 1e60))):
            values.append(value)
            steps.append((str(name), [int(k) for k in operands]))
            if cut.any():  # what follows a zero would be refused above
                break
    return Formula(steps, args)
