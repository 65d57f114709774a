"""Broadcasting, indexing and dtypes are NumPy's."""

import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from autograd import Tensor
from tests.shared.common import T, close, gradient

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow, np.maximum]


def numbered(shape):
    return 1.0 + np.arange(np.prod(shape, dtype=int)).reshape(shape)


def totals_by_position(positions, weights, shape):
    return np.bincount(np.ravel(positions), np.ravel(weights), np.prod(shape, dtype=int)).reshape(shape)


def test_broadcasting():
    da, db = gradient(operator.mul, [[1.0], [2.0]], [10.0, 20.0, 30.0])
    close(da, [[60], [60]])
    close(db, [3, 3, 3])


@given(hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=4))
def test_a_broadcast_entry_collects_from_all_its_copies(shapes):
    a, b = map(numbered, shapes.input_shapes)
    wide_a, wide_b = np.broadcast_arrays(a, b)
    close(gradient(operator.mul, a, b)[0], totals_by_position(wide_a.astype(int) - 1, wide_b, a.shape))


def test_repeated_indices():
    close(gradient(lambda x: x[[2, 2, 0]], [1.0, 2.0, 3.0]), [1, 0, 2])


@given(st.data())
def test_any_index_sends_the_gradient_back_where_it_read(data):
    shape = data.draw(hnp.array_shapes(max_side=4))
    key = data.draw(
        hnp.basic_indices(shape, allow_newaxis=True)
        | hnp.integer_array_indices(shape)
        | hnp.arrays(bool, shape)
    )
    x = numbered(shape)
    weights = numbered(np.shape(x[key]))
    close(gradient(lambda x: x[key] * weights, x), totals_by_position(x[key].astype(int) - 1, weights, shape))


@pytest.mark.parametrize("function", OPERATORS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_promotion_is_numpys_and_a_gradient_keeps_its_leafs_dtype(function, dtype, shape):
    a = np.full(shape, 1.5, dtype)[()]
    for other in (2, 2.5, True, np.float32(2), np.float64(2), np.int64(2), np.uint8([3, 4]), [1, 2]):
        plain = np.array(other) if isinstance(other, list) else other  # a NumPy scalar takes no list
        for ordered in (lambda x, y: function(x, y), lambda x, y: function(y, x)):
            x = T(a)
            out = ordered(x, other)
            assert isinstance(out, Tensor) and out.dtype == ordered(a, plain).dtype
            out.sum().backward()
            assert (x.grad.dtype, x.grad.shape) == (dtype, shape)


@pytest.mark.parametrize("narrow", [np.uint8, np.int16, np.float16, np.float32])
@pytest.mark.parametrize("function", [*OPERATORS, np.arctan2, np.hypot, np.logaddexp, np.remainder])
def test_a_narrow_operand_costs_the_gradient_no_digits(function, narrow):
    other = np.array([3, 100], narrow)
    for ordered in (lambda x, y: function(x, y), lambda x, y: function(y, x)):
        found = gradient(lambda x, f=ordered: f(x, other), [1.3, 0.7])
        close(found, gradient(lambda x, f=ordered: f(x, other.astype(float)), [1.3, 0.7]))


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("inner", [1, 2])
@pytest.mark.parametrize("columns", [1, 3])
@np.errstate(invalid="ignore")
def test_a_product_keeps_the_nans_that_it_multiplies_by_zero(rows, inner, columns):
    for a, b in ((0.0, np.nan), (np.inf, 0.0)):
        assert np.isnan(T(np.full((rows, inner), a)) @ np.full((inner, columns), b)).all()


def test_a_long_float16_mean_has_a_gradient():
    assert gradient(np.mean, np.ones(70_000, np.float16))[0] == np.float16(1 / 70_000)


def test_an_array_on_the_left_gives_a_tensor():
    x = T([1.0, 2.0])
    for y in (np.float64(3) * x, np.eye(2) @ x, np.ones(2) - x, pd.Series([1, 2]) * x):
        assert isinstance(y, Tensor) and y.requires_grad


def test_integers_that_require_a_gradient_become_floats():
    close(gradient(lambda x: x / 4, [3]), [0.25])
    assert (T([True]).dtype, Tensor([3]).dtype) == (np.float64, np.int64)
    with pytest.raises(TypeError, match="floats"):
        T([3], dtype=int)


TABLE = [[1.0, 2.0], [3.0, 4.0]]


@pytest.mark.parametrize(
    "data",
    [
        TABLE,
        np.array(TABLE, ">f8"),
        np.array(TABLE, order="F"),
        np.array(TABLE, int).repeat(2, 1)[:, ::2],
        pd.DataFrame({"a": [1, 3], "b": pd.array([2.0, 4.0], "Float64")}),
        [[Fraction(1), 2], [3, 4]],
    ],
)
def test_data_as_users_bring_it(data):
    close(gradient(lambda x: x * x, data), 2 * np.array(TABLE))
    close(gradient(lambda w: w @ data, [1.0, 1.0]), [3, 7])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (1j, "complex"),
        ([1j], "complex"),
        ("1", "text"),
        (None, "NoneType"),
        (np.ma.masked_equal([1], 1), "mask"),
    ],
)
def test_what_is_not_real_is_refused(data, cause):
    for use in (Tensor, lambda data: T([1.0]) * data):
        with pytest.raises(TypeError, match=cause):
            use(data)
