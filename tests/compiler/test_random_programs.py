"""Random programs and their gradients, eagerly and compiled."""

import functools
import os

import numpy as np
import pytest

from autograd import Tensor, scan
from tests.shared.thresholds import LOW_THRESHOLDS

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")  # the branch not taken
LONG = os.environ.get("LONG_TESTS")
SEEDS = range(300 if LONG else 6)

UNARY = [
    np.tanh,
    np.sin,
    np.negative,
    lambda x: x.sigmoid(),
    lambda x: x.softplus(),
    lambda x: (x + 0.123).relu(),
    lambda x: np.exp(-(x**2)),
    lambda x: np.log(1 + x * x),
    lambda x: np.sqrt(x * x + 0.5),
    lambda x: np.tanh(x) ** 3,
    lambda x: np.where(x > 0.123, np.sqrt(x), 0.5 * x),
    lambda x: x.T,
]
BINARY = [np.add, np.subtract, lambda x, y: x * np.tanh(y), lambda x, y: x / (1 + y * y), np.logaddexp]


def some_axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def reduced(rng, x, others):
    axis = [None, some_axis(rng, x), tuple(np.flatnonzero(rng.random(x.ndim) < 0.5).tolist())][
        rng.integers(3)
    ]
    return [np.sum, np.mean, np.mean, np.var][rng.integers(4)](x, axis, keepdims=bool(rng.integers(2)))


def sliced(rng, x, others):
    parts = [slice(None), slice(None, None, -1), slice(None, None, 2), slice(-3, None), 0, -1]
    return x[tuple(parts[rng.integers(len(parts))] for _ in range(x.ndim))]


def product(rng, x, others):
    fits = [z for y in others if 0 < y.ndim <= 2 for z in (y, y.T) if z.shape[0] == x.shape[-1]]
    fits = [y for y in fits if x.size * y.size // x.shape[-1] ** 2 < 300_000]
    return x @ fits[rng.integers(len(fits))] / x.shape[-1] ** 0.5 if fits else x


def scanned(rng, x, others):
    seed, reverse = rng.integers(1000), bool(rng.integers(2))

    def step(carry, row):
        rng = np.random.default_rng(seed)
        y = (
            WITH_AXES[rng.integers(1, len(WITH_AXES))](rng, carry * np.cos(row), others)
            if row.ndim
            else carry
        )
        return np.tanh(carry + row + y.mean()), [carry, y][rng.integers(2)]

    return scan(step, x[0], x[:5], reverse=reverse)[1]


WITH_AXES = [
    scanned,
    reduced,
    reduced,
    sliced,
    product,
    product,
    product,
    lambda rng, x, others: x.softmax(some_axis(rng, x)),
    lambda rng, x, others: x.log_softmax(some_axis(rng, x)),
    lambda rng, x, others: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda rng, x, others: x.reshape(x.shape[::-1]),
    lambda rng, x, others: x[rng.integers(-len(x), len(x), len(x))],
    lambda rng, x, others: np.concatenate([x, 2 * x], some_axis(rng, x)),
    lambda rng, x, others: np.concatenate(
        [x, *[y for y in others if y.shape == x.shape][:2]], some_axis(rng, x)
    ),
    lambda rng, x, others: np.roll(x, rng.integers(-2, 3), some_axis(rng, x)),
    lambda rng, x, others: np.pad(x, [(0, 0)] * (x.ndim - 1) + [(1, 2)]),
    lambda rng, x, others: x[..., rng.integers(x.shape[-1], size=3)],
    lambda rng, x, others: x.at[rng.integers(len(x), size=3)].add(x[0]),
    lambda rng, x, others: x.at[1::2].set(np.cos(x[0])),
    lambda rng, x, others: x.mT @ x / x.shape[-2] if x.ndim > 1 and x.shape[-1] < 400 else x,
    lambda rng, x, others: np.cumsum(x, some_axis(rng, x)) / x.size,
    lambda rng, x, others: x[..., None] if x.ndim < 3 else x,
]


def combined(rng, x, others):
    def fits(y):
        pairs = list(zip(x.shape[::-1], y.shape[::-1]))
        broadcasts = all(m == n or 1 in (m, n) for m, n in pairs)
        return broadcasts and np.prod(np.broadcast_shapes(x.shape, y.shape)) < 300_000

    partners = list(filter(fits, others)) or [x]
    return BINARY[rng.integers(len(BINARY))](x, partners[rng.integers(len(partners))])


def random_program(seed, *arrays):
    rng = np.random.default_rng(seed)
    inputs = [Tensor(array, requires_grad=True) for array in arrays]
    values = list(inputs)
    for _ in range(rng.integers(4, 18)):
        x, kind = values[-1 - min(rng.geometric(0.3) - 1, len(values) - 1)], rng.random()
        if kind < 0.4 and x.ndim:
            values.append(WITH_AXES[rng.integers(len(WITH_AXES))](rng, x, values))
        elif kind < 0.75:
            values.append(combined(rng, x, values))
        else:
            values.append(UNARY[rng.integers(len(UNARY))](x))
    total = sum((np.sin(value + i) + value).mean() for i, value in enumerate(values))
    total.backward()
    return total, values[-1] + 1, values[-2].data + 1, [x.grad for x in inputs]


NARROW = [1, 2, 3, 4, 7, 16, 21]
SIZES = {  # the choices for the long axis, and for the others
    "small": ([1, 2, 5, 8, 33, 100], NARROW),
    "low thresholds": ([16, 33, 48], [2, 3, 16, 21]),
    "tiled": ([3001, 4096, 9000], NARROW),
    "shared": ([128, 333], [128, 128, 250, 333]),
}


@pytest.mark.parametrize(
    "size, seed", [(size, seed) for i, size in enumerate(SIZES) for seed in SEEDS[:: 1 if i < 2 else 4]]
)
def test_array_programs(size, seed, native, alike, monkeypatch):
    rng = np.random.default_rng([seed, len(size)])
    for patches in LOW_THRESHOLDS if size == "low thresholds" else ():
        for patch in patches if rng.random() < 0.5 else ():
            monkeypatch.setattr(*patch)
    m, n, k = int(rng.choice(SIZES[size][0])), *rng.choice(SIZES[size][1], 2).tolist()
    shapes = [(), (k,), (n, k), (m, 1), (k, m), (m, n)] + [(2, m, n)] * (seed % 3 == 0)
    dtypes = rng.choice(list(["f", "fd", "d"][seed // 3 % 3]), len(shapes))
    orders = rng.choice(["C", "C", "F"], len(shapes))

    def draw():
        return [
            np.array(rng.normal(size=s), dtype, order=order)
            for s, dtype, order in zip(shapes, dtypes, orders)
        ]

    program = functools.partial(random_program, seed)
    compiled, arrays = native(program, *draw()), draw()
    alike(compiled(*arrays), program(*arrays), 2e-3 if "f" in dtypes else 1e-9)


@pytest.mark.parametrize("seed", range(0, 300 if LONG else 12, 4))
def test_scalar_programs(seed, native, alike):
    """The same formula on many examples, as a graph of scalars, which is batched once it is large."""
    examples = [1, 3, 37, 90][seed // 4 % 4]

    def program(weights, rows):
        shared, total = [Tensor(w, requires_grad=True) for w in weights], 0
        for i, row in enumerate(rows):
            rng = np.random.default_rng([seed, i % 7 == 5])
            values = [*shared, *[Tensor(x) for x in row], Tensor(0.1 * i)]
            for _ in range(200 if examples < 10 else 25):
                x, y = (values[-1 - min(rng.geometric(0.15) - 1, len(values) - 1)] for _ in "xy")
                unary, binary = UNARY[rng.integers(len(UNARY))], BINARY[rng.integers(4)]
                values.append(unary(x) if rng.random() < 0.3 else binary(x, y) * 0.7)
            total = total + sum(value * w for value, w in zip(values[::-1], shared))
        total.backward()
        return total, values[-1], [w.grad for w in shared]

    rng = np.random.default_rng(seed)
    draw = lambda: (rng.normal(size=5).tolist(), rng.normal(size=(examples, 2)).tolist())
    compiled, args = native(program, *draw()), draw()
    alike(compiled(*args), program(*args), 1e-9)
