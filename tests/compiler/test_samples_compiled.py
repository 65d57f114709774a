"""Every row of the sample table under jit, in mixed dtypes, memory orders and sizes.

A quick run takes one variant of each row, a different one from row to row. LONG_TESTS=1 takes many.
"""

import os
import zlib

import numpy as np
import pytest

from autograd import Tensor
from tests.shared.samples import SAMPLES
from tests.shared.thresholds import LOW_THRESHOLDS

ROUNDS = range(int(os.environ.get("LONG_TESTS", 0)) * 7 + 1)
ROWS = [sample for sample in SAMPLES if sample.traceable]

# How an array is stored, and how the function gets its values back, so that the back end sees the strides.
LAYOUTS = [
    (lambda x: x.copy(), lambda x: x),
    (lambda x: x.copy("F"), lambda x: x),
    (lambda x: np.stack([x, x], -1)[..., 0], lambda x: x),
    (lambda x: np.stack([x, x], -1), lambda x: x[..., 1]),
    (lambda x: np.flip(x).copy(), np.flip),
]
FLOATS = [[np.float64], [np.float32], [np.float32, np.float64], [np.float64, np.float32]]
INTEGERS = [np.int64, np.int32, np.int16]


def drawn(x, factor, rng):
    """Values like those of `x`, with each axis that is not broadcast `factor` times as long."""
    x = np.tile(x, [factor if n > 1 else 1 for n in x.shape]) if x.ndim else x
    return np.asarray(x * rng.uniform(0.98, 1, x.shape)) if x.dtype.kind == "f" else x


def with_gradients(sample, layouts):
    def function(upstream, *stored):
        leaves = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in stored]
        out = sample.function(*[read(x) for x, (_, read) in zip(leaves, layouts)])
        if isinstance(out, Tensor) and out.requires_grad:
            weights = np.cos(np.arange(out.size)).reshape(out.shape).astype(out.dtype)
            (out * (upstream * weights)).sum().backward()
        return out.data if isinstance(out, Tensor) else out, *[x.grad for x in leaves if x.grad is not None]

    return function


def grows(sample, factor):
    """Whether the row's call still makes sense on longer axes, and stays small."""
    arrays = [drawn(x, factor, np.random.default_rng(0)) for x in sample.args]
    if np.prod([float(x.size) for x in arrays]) > 3e6 or any(x.size > 20_000 for x in arrays):
        return False
    try:
        with_gradients(sample, LAYOUTS[:1] * len(arrays))(1.0, *arrays)
    except (ValueError, IndexError, TypeError):
        return False
    return True


@pytest.mark.parametrize("turn", ROUNDS)
@pytest.mark.parametrize("sample", ROWS, ids=[sample.name for sample in ROWS])
@np.errstate(all="ignore")
def test_value_and_gradient(sample, turn, native, monkeypatch):
    rng = np.random.default_rng([zlib.crc32(sample.name.encode()), turn])
    pick = lambda options: options[rng.integers(len(options))]
    for patch in pick(LOW_THRESHOLDS):
        monkeypatch.setattr(*patch)
    factor = next((n for n in (pick([1, 1, 4, 17]), 4) if n == 1 or grows(sample, n)), 1)
    floats, layouts = pick(FLOATS), [pick(LAYOUTS) for _ in sample.args]
    dtypes = [
        {"f": floats[i % len(floats)], "i": pick(INTEGERS)}.get(x.dtype.kind, x.dtype)
        for i, x in enumerate(sample.args)
    ]

    def draw():
        arrays = [drawn(x, factor, rng).astype(dtype) for x, dtype in zip(sample.args, dtypes)]
        return [rng.uniform(1, 2), *[np.asarray(store(x)) for x, (store, _) in zip(arrays, layouts)]]

    function = with_gradients(sample, layouts)
    compiled, arrays = native(function, *draw()), draw()
    found, expected = compiled(*arrays), function(*arrays)
    # Where single precision itself loses digits, as in a solve, compiled code may lose as many.
    precise = function(arrays[0], *[x.astype(float) if x.dtype.kind == "f" else x for x in arrays[1:]])
    tolerance = 1e-9 if floats == [np.float64] else 1e-4
    for got, wanted, exact in zip(found, expected, precise, strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            finite = np.isfinite(wanted)
            scale, lost = (np.abs(x)[finite].max(initial=0) for x in (wanted, wanted - exact))
            np.testing.assert_allclose(got, wanted, 0, tolerance * max(scale, 0.01) + 20 * lost)
        else:
            np.testing.assert_array_equal(got, wanted)
