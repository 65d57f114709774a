"""Each kernel gives what the NumPy function that it stands for gives."""

import itertools

import numpy as np
import pytest

from autograd.fast import kernels

rng = np.random.default_rng(0)


@pytest.mark.parametrize("y", [-7, -3, -2.0, -1, 0.5, 2, 3, 4.0, 6, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_power(y, dtype):
    x = np.concatenate([rng.normal(size=300), [0, -0.0, np.inf, -np.inf, np.nan]]).astype(dtype)
    np.testing.assert_allclose(kernels.power(x, y), x**y, 8 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("shape", [(5, 3), (300, 4), (40, 7, 5), (2, 5000), (5000, 2), (0, 3), (400, 1)])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(shape, keepdims):
    clean = rng.normal(size=shape)
    spoilt = np.where(rng.random(shape) < 0.01, rng.choice([np.nan, np.inf], shape), clean)
    axes = [axis for n in range(len(shape) + 1) for axis in itertools.combinations(range(len(shape)), n)]
    for x, axis in itertools.product([clean, spoilt, np.asfortranarray(clean), clean > 0], axes):
        expected = x.sum(axis, keepdims=keepdims)
        np.testing.assert_allclose(kernels.total(x, axis, keepdims), expected, 1e-12, 1e-12, strict=True)
        if x.size:
            found = kernels.extreme(np.maximum, x, axis, keepdims)
            np.testing.assert_array_equal(found, x.max(axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize("shape", [(9,), (9, 3), (9, 2, 40)])
@pytest.mark.parametrize("rows", [(3,), (20, 10)])
def test_add_rows(shape, rows):
    rows = rng.integers(-9, 9, rows).astype(np.int8)
    values, found, expected = rng.normal(size=rows.shape + shape[1:]), np.ones(shape), np.ones(shape)
    kernels.add_rows(found, rows, values), np.add.at(expected, rows, values)
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(IndexError):
        kernels.add_rows(found, rows + 20, values)
