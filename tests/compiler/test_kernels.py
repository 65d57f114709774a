"""The native forms of operations, against NumPy's."""

import numpy as np
import pytest

import nn
from autograd import Tensor, value_and_grad
from autograd.compiler.backend.kernels import machine
from autograd.compiler.backend.operations import ELEMENTWISE, REDUCTIONS, STORED, role
from autograd.ops import NUMPY, OPS
from autograd.ops.indexing import ARRAY
from autograd.program.rewrites import REWRITES
from autograd.program.steps import INPUT, Step

FLOATS = [np.float32, np.float64]


def special(dtype):
    info = np.finfo(dtype)
    edges = np.log([info.max, info.tiny, info.smallest_subnormal])
    values = [0, 1, 0.5, 2, 1 - info.eps, 20, 800, np.inf, np.nan, info.max, info.tiny, info.tiny / 8, *edges]
    return np.array([*values, *np.negative(values), info.smallest_subnormal], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos])
@np.errstate(all="ignore")
def test_functions_agree_to_a_few_ulp(function, dtype, native):
    rng, size = np.random.default_rng(0), np.dtype(dtype).itemsize
    any_bits = np.frombuffer(rng.bytes(50_000 * size), dtype)
    spreads = [
        rng.uniform(-scale, scale, 20_000) + centre for scale in (1e-6, 1, 30, 760, 2e6) for centre in (0, 1)
    ]
    x = np.concatenate([special(dtype), any_bits, np.arange(50_000) * 7 * np.pi / 2, *spreads], dtype=dtype)
    got, expected = native(function, x)(x), function(x.astype(np.longdouble)).astype(dtype)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(got[finite], expected[finite], 3)
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(expected[finite]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64, bool])
@np.errstate(all="ignore")
def test_every_elementwise_form_on_special_values(dtype, native):
    values = special(dtype) if dtype in FLOATS else np.array([0, 1, -1, 7, -(2**31)]).astype(dtype)
    kind = np.dtype(dtype).kind
    ufuncs = [
        f for f, op in NUMPY.items() if isinstance(f, np.ufunc) and kind in ELEMENTWISE.get(op, [""])[0]
    ]
    ufuncs = [f for f in ufuncs if not (f is np.positive and kind == "b")]
    every = lambda x, y: [f(*(x, y)[: f.nin]) for f in ufuncs]
    x, y = values[:, None], values
    for f, got, expected in zip(ufuncs, native(every, x, y)(x, y), every(x, y)):
        assert got.dtype == expected.dtype
        if got.dtype.kind == "f":
            info = np.finfo(dtype)
            # logaddexp adds two terms that may cancel, in NumPy too, so its error is relative to those.
            floor = info.eps if f is np.logaddexp else info.smallest_subnormal
            np.testing.assert_allclose(got, expected, 4 * info.eps, floor, err_msg=f.__name__)
        else:
            np.testing.assert_array_equal(got, expected, f.__name__)


def test_tables_are_keyed_by_built_in_operations():
    assert {*ELEMENTWISE, *REDUCTIONS, *REWRITES.by_target} <= {*OPS.values(), STORED}


def test_what_has_no_kernel_is_left_to_its_own_forward():
    """With the compiled run of the sample table, this shows that every operation has a way to run."""
    x = Step(INPUT, (), {}, (2, 2), np.dtype(np.float16))  # no kernel works in half precision
    steps = [Step(op, (x, x), {"index": (ARRAY,)}, x.shape, x.dtype) for op in OPS.values()]
    assert set(map(role, steps)) == {"python", "view"}


@pytest.mark.parametrize("shape", [(1,), (7,), (5, 3), (33, 17), (2, 3, 5), (4, 1, 40), (30_000, 3)])
def test_reductions(shape, native, alike):
    axes = [None, *range(len(shape)), *[(0, -1)] * (len(shape) > 2)]
    f = lambda x: [
        [x.sum(a), x.max(a), x.min(a), (x > 0).sum(a).max(), (x > 0).all(a), (x > 1).any(a), (x > 0).sum(a)]
        for a in axes
    ]
    x = np.random.default_rng(0).normal(size=shape)
    compiled = native(f, -x)
    alike(compiled(x), f(x))
    x.flat[-1] = np.nan
    alike(compiled(x), f(x))


@pytest.mark.parametrize(
    "shape, axis", [((3_000_000,), 0), ((200_000,), 0), ((500_000, 3), 0), ((3, 500_000), 1)]
)
def test_long_float32_sums_keep_their_accuracy(shape, axis, native):
    x = np.full(shape, 0.1, np.float32)
    ones = np.ones(shape[axis], np.float32)
    f = lambda x, ones: (x.sum(axis), x.mean(axis) * len(ones), ones @ x if axis == 0 else x @ ones)
    for total in native(f, x, ones)(x, ones):
        assert total.dtype == np.float32
        np.testing.assert_allclose(total, shape[axis] * float(x.flat[0]), rtol=2e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("seed", range(8))
def test_matrix_products(seed, dtype, native, alike):
    rng = np.random.default_rng(seed)
    m, k, n = rng.choice([1, 2, 3, 5, 8, 17, 48, 100, 301], 3)
    f = lambda a, b, c, d: [a @ b, c.T @ b, a @ d.T, c.T @ d.T, a[::-1] @ b[:, ::2], a @ b[:, 0]]
    draw = lambda: [rng.normal(size=shape).astype(dtype) for shape in ((m, k), (k, n), (k, m), (n, k))]
    compiled, args = native(f, *draw()), draw()
    alike(compiled(*args), f(*args))


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_the_position_of_an_extreme_is_the_first_or_that_of_a_nan(axis, native, alike):
    x = np.array([[1, 3, 3, 0, 0], [2, np.nan, 9, np.nan, 0], [-np.inf] * 5])
    f = lambda x: (x.argmax(axis), x.argmin(axis, keepdims=True))
    alike(native(f, x)(x), f(x))


@pytest.mark.parametrize("bad", [3, -4, 2**40])
@pytest.mark.parametrize("f", [lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x.at[i].add(1.0)])
def test_indices_are_checked(f, bad, native, alike):
    x, good = np.arange(9.0).reshape(3, 3), np.array([-3, 2])
    g = lambda x, i: f(Tensor(x), i)
    compiled = native(g, x, np.zeros(2, int))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(x, np.array([0, bad]))
    alike(compiled(x, good), g(x, good))


def test_large_integers_stay_exact_beside_many_scalars(native):
    def f(x, n):
        for _ in range(400):
            x, n = x * 0.5 + 1, n + 1
        return x, n

    assert native(f, 0.0, np.int64(0))(1.0, np.int64(2**60 + 1)) == (2, 2**60 + 401)


def test_a_reduction_of_one_number_beside_many_scalars(native):
    def f(x):
        for _ in range(400):
            x = np.max(x * np.float64(0.5)) + 1
        return x

    assert native(f, np.float64(0))(np.float64(1)) == 2


@pytest.mark.parametrize("spelled_out", [False, True])
def test_the_log_loss_is_finite_at_any_logit(spelled_out, native):
    def f(z, y):
        z = Tensor(z, requires_grad=True)
        a = nn.sigmoid(z)
        loss = (
            -(y * np.log(a) + (1 - y) * np.log(1 - a))
            if spelled_out
            else nn.binary_cross_entropy(a, y, "none")
        )
        loss.sum().backward()
        return loss.data, z.grad

    z, y = np.array([-1000.0, -1000, 0, 1000, 1000]), np.array([0.0, 1, 1, 0, 1])
    loss, slope = native(f, 0 * z, y)(z, y)
    np.testing.assert_allclose(loss, [0, 1000, np.log(2), 1000, 0])
    assert slope.tolist() == [0, -1, -0.5, 1, 0]


def least_squares(w, X):
    return (np.tanh(X @ w) ** 2).mean()


@pytest.mark.parametrize("wide", [False, True])
def test_kernels_for_other_processors(wide, native, alike, monkeypatch):
    """LLVM maps any vector to the registers at hand, so both layouts run anywhere."""
    monkeypatch.setattr(machine, "_has_wide_registers", lambda: wide)
    rng = np.random.default_rng(0)
    for rows, dtype in ((37, np.float64), (37, np.float32), (9001, np.float32)):
        args = [rng.normal(size=shape).astype(dtype) for shape in ((45, 70), (rows, 45))]
        alike(native(value_and_grad(least_squares), *args)(*args), value_and_grad(least_squares)(*args))
