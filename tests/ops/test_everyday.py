"""Composed functions give NumPy's values over their settings, and autograd.numpy takes Tensors."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import autograd.numpy as anp
from autograd import Tensor, grad, jit
from autograd.tree import leaves
from tests.shared.common import T, close

rng = np.random.default_rng(0)
r = lambda *shape: rng.normal(size=shape)
nan, inf = np.nan, np.inf

CALLS = [
    *[
        (f, [r(m), r(n)], {"mode": mode})
        for f, m, n, mode in itertools.product(
            [np.convolve, np.correlate], [1, 4, 5], [2, 4, 7], ["full", "same", "valid"]
        )
    ],
    (np.interp, [[-inf, 0, 1, 2, 1.5, inf, nan], [0, 1, 2, 2], r(4)], {"left": 7}),
    (np.interp, [[-1, 0, 1], [0], [3]], {"right": 2}),
    (np.interp, [0.5, [0, 1], np.float32([2, 4])], {}),
    *[(np.rot90, [r(2, 3, 4)], {"k": k, "axes": (2, 0)}) for k in range(-1, 5)],
    *[(np.rollaxis, [r(2, 3, 4)], {"axis": i, "start": j}) for i in (0, 1, -1) for j in (0, 2, 3, -1)],
    *[
        (np.quantile, [x], {"q": q, "axis": axis, "method": method, "keepdims": axis == 0})
        for x in (r(6, 3), rng.integers(9, size=(5, 1)), np.where(r(4, 3) > 1, nan, r(4, 3)))
        for q in (0.3, [0, 0.5, 1])
        for axis in (None, 0, 1)
        for method in ("linear", "lower", "higher", "nearest", "midpoint")
    ],
    (np.median, [[-inf, 1, inf]], {}),
    (np.median, [np.float32([1, 2, 4, 8])], {}),
    (np.partition, [r(300)], {"kth": [5, 100]}),
    (np.cov, [r(5)], {"bias": True}),
    (np.cov, [np.float32(r(4, 3))], {"rowvar": False, "ddof": 2, "fweights": [1, 2, 3, 1]}),
    (np.corrcoef, [r(5), r(5)], {}),
    (np.gradient, [rng.integers(9, size=(3, 4))], {}),
    (np.gradient, [np.float32(r(2))], {}),
    (np.gradient, [r(3, 5), 0.5, np.cumsum(1 + rng.random(5))], {"edge_order": 2}),
    (np.trapezoid, [r(3, 4), r(3, 4)], {"axis": 0}),
    (np.trapezoid, [r(4)], {"dx": 0.1}),
    (np.linspace, [0.1, 0.7], {"num": 7, "retstep": True}),
    (np.linspace, [r(2), r(2)], {"num": 1, "endpoint": False}),
    (np.meshgrid, [r(2), r(3), r(4)], {"sparse": True}),
    (np.meshgrid, [r(2), r(3)], {"indexing": "ij"}),
    (np.sinc, [np.linspace(-2, 2, 41)], {}),
    (np.bincount, [[1, 1, 3], [1, 2, 3]], {}),
    (np.nanmean, [[1, 2]], {}),
    (np.polyval, [[1, 2], 3.0], {}),
    (sliding_window_view, [r(6, 2)], {"window_shape": (5, 2), "axis": (0, 0)}),
]


@pytest.mark.parametrize(("f", "args", "settings"), CALLS, ids=lambda x: getattr(x, "__name__", ""))
def test_numpys_value(f, args, settings):
    found, expected = f(*map(Tensor, args), **settings), f(*map(np.asarray, args), **settings)
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        tolerance = 1e-6 if theirs.dtype == np.float32 else 1e-13
        np.testing.assert_allclose(ours.data, theirs, tolerance, tolerance, strict=True)


def test_sinc_is_smooth_at_zero():
    close(grad(grad(np.sinc))(0.0), -(np.pi**2) / 3)


BUILT = [
    lambda xp, v, a: xp.array([v, -xp.sin(a)]),
    lambda xp, v, a: xp.array([[v, 1], (0, a * v)], ndmin=3),
    lambda xp, v, a: xp.asarray([v, 2.0]) * xp.asarray(a),
    lambda xp, v, a: xp.r_[0, v, 1:3, [a, 4]],
    lambda xp, v, a: xp.r_["0,2", [v, a], [1, 2]],
    lambda xp, v, a: xp.c_[xp.array([v, a]), xp.ones((2, 2))],
]


@pytest.mark.parametrize("build", BUILT)
def test_autograd_numpy_builds_arrays_of_tensors(build):
    close(build(anp, T(0.3), T(1.1)).data, build(np, 0.3, 1.1))
    assert type(build(anp, 0.3, 1.1)) is np.ndarray
    f = lambda v: np.sum(build(anp, v, 2 * v) ** 2)
    compiled = jit(grad(f))
    for v in (0.2, 0.3, 0.4):
        close(compiled(v), (f(v + 1e-6) - f(v - 1e-6)) / 2e-6, 1e-7)


def test_autograd_numpy_is_otherwise_numpy():
    import autograd.numpy.random as npr
    from autograd.numpy.linalg import solve

    t = T([1.0])
    assert (npr, solve, anp.sin, anp.pi) == (np.random, np.linalg.solve, np.sin, np.pi)
    assert anp.asarray(t) is t and anp.array(t) is not t


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "var", "std", "max", "min"])
def test_autograd_numpy_reduces_lists_of_tensors(name):
    x, ours, numpys = np.array([0.5, 2.0]), getattr(anp, name), getattr(np, name)
    found = grad(lambda x: ours([x[0], 1, x[1]], axis=0))(x)
    np.testing.assert_allclose(found, grad(numpys)(np.array([0.5, 1, 2]))[::2])
    assert ours([3, 1, 2]) == numpys([3, 1, 2])


def test_a_central_difference_steps_over_a_missing_point():
    f = np.array([1, np.nan, 2, 5, 3])
    np.testing.assert_array_equal(np.gradient(T(f), 0.5).data, np.gradient(f, 0.5))
