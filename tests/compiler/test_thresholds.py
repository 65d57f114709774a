"""Each kind of kernel at sizes on both sides of the back end's real limits, in mixed dtypes and orders."""

import itertools
import os

import numpy as np
import pytest

from autograd.compiler.backend import operations
from autograd.compiler.backend.kernels import scalars
from autograd.compiler.backend.planning import cuts, schedule, sharing, tiling
from autograd.program import rewrites

DTYPES = list(itertools.product([np.float32, np.float64], repeat=2))
VARIANTS = list(itertools.product(DTYPES, ["CF", "FC", "FF", "CC"]))


def chain(steps):
    def function(x, y):
        for _ in range(steps // 2):
            x = x * 0.99 + y
        return x

    return function


def layer(x, w):
    h = np.tanh(x @ w)
    return h.sum(0), x.T @ h, h.max(1)


def around(limit, step=1):
    return [(limit - 1) // step, limit // step + 1]


CASES = {
    "join": [(lambda x, y: np.hstack([x, y]), (n, 1), (n, m)) for n, m in ((3, 4), (4, 4), (7, 8), (10, 8))],
    "copy": [(lambda x, y: (x.reshape(-1), y.T.reshape(-1)), (n, 9), (9, n)) for n in (3, 4, 8, 33)],
    "unrolled": [(lambda x, y: np.exp(x) * y, (n, 2), (n, 2)) for n in (63, 64, 127, 129)],
    "short rows": [(lambda x, y: (x * y).sum(0), (37, n), (1, n)) for n in (4, 5, 8, 9)],
    "long sum": [(lambda x, y: (x.sum(0), y.mean(1)), (n, 3), (3, n)) for n in around(rewrites.LONG_SUM)],
    "long loop": [(chain(n), (5, 3), (5, 3)) for n in around(schedule.MAX_LOOP_STEPS)],
    "table": [(chain(n + 1), (), ()) for n in around(scalars.MIN_TABLE_STEPS - 1)],
    "long dot": [(np.matmul, (3, n), (n, 5)) for n in around(sharing.MAX_DOT_TERMS)],
    "large product": [
        (np.matmul, (2048, 1024), (1024, n)) for n in around(operations.MAX_PRODUCT_WORK, 2**21)
    ],
    "packed product": [(np.matmul, (m, 70), (70, n)) for m, n in ((4, 130), (5, 63), (49, 130), (130, 65))],
    "tiled axis": [(layer, (n, 30), (30, 20)) for n in around(tiling.MIN_TILED_AXIS)],
    "tiled work": [(lambda x, y: x + y, (n, 2), (n, 1)) for n in around(tiling.MIN_TILED_WORK, 2)],
    "tiled weights": [(layer, (1030, 250), (250, n)) for n in around(cuts.MAX_TILED_WEIGHTS, 250)],
    "parallel": [(lambda x, y: x - y, (500, n), (500, n)) for n in around(sharing.MIN_PARALLEL_WORK, 500)],
}
ROWS = [(name, *case) for name, cases in CASES.items() for case in cases]
CHOSEN = [
    pytest.param(*row[1:], *variant, id=f"{row[0]}-{i}-{j}")
    for i, row in enumerate(ROWS)
    for j, variant in enumerate(VARIANTS)
    if os.environ.get("LONG_TESTS") or j == 5 * i % len(VARIANTS)
]


@pytest.mark.parametrize("function, first, second, dtypes, orders", CHOSEN)
def test_both_sides_of_each_limit(function, first, second, dtypes, orders, native, alike):
    rng = np.random.default_rng(0)
    draw = lambda: [
        np.array(rng.normal(size=shape) / 4, dtype, order=order)
        for shape, dtype, order in zip((first, second), dtypes, orders)
    ]
    compiled, args = native(function, *draw()), draw()
    alike(compiled(*args), function(*args), 2e-4 if np.float32 in dtypes else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, bool])
def test_a_column_ordered_table_is_converted_as_it_is_joined(dtype, native, alike):
    X = np.asfortranarray(np.random.default_rng(0).integers(5, size=(10, 8)).astype(dtype))
    with_ones = lambda X: np.hstack([np.ones((10, 1)), X])
    alike(native(with_ones, X)(X), with_ones(X))
