import numpy as np
import pytest
from numpy import linalg

from autograd import Tensor, grad, gradcheck, hessian


def test_eigenvectors_of_the_upper_triangle_have_numpys_signs():
    a = np.random.default_rng(0).normal(size=(8, 4, 4))
    found = linalg.eigh(Tensor(a, requires_grad=True), "U").eigenvectors
    np.testing.assert_array_equal(found.data, linalg.eigh(a, "U").eigenvectors)
    gradcheck(lambda a: linalg.eigh(a, "U").eigenvectors, a[0])


@pytest.fixture
def regression():
    """Many rows in float32, with columns on different scales."""
    x = np.random.default_rng(0).normal(size=(20_000, 2)) * [1000, 1]
    return x.astype(np.float32), (x @ [0.001, 2]).astype(np.float32)


def test_least_squares_in_float32_keeps_a_small_column(regression):
    x, y = regression
    fit, _, rank, _ = linalg.lstsq(x, Tensor(y, requires_grad=True))
    np.testing.assert_allclose(fit.data, [0.001, 2], rtol=1e-4)
    assert rank == 2
    slope = grad(lambda y: linalg.lstsq(x, y)[0][1])(y)
    np.testing.assert_allclose(slope, linalg.pinv(x.astype(float))[1], atol=1e-9)


def test_a_cutoff_that_grows_with_the_rows_is_differentiated_as_one():
    x = np.random.default_rng(0).normal(size=(5000, 2)) * [1, 3e-4]
    cutoff = 5000 * np.finfo(np.float32).eps
    found = grad(lambda x: linalg.pinv(x, rtol=None)[1, 0])(x.astype(np.float32))
    right = grad(lambda x: linalg.pinv(x, rtol=cutoff)[1, 0])(x)
    np.testing.assert_allclose(found, right, atol=1e-5 * abs(right).max())


def test_a_smooth_function_keeps_its_curvature_at_a_singular_value_of_zero():
    found = hessian(lambda a: (linalg.svdvals(a) ** 2).sum())(np.diag([0.0, 1, 3]))
    np.testing.assert_allclose(found.reshape(9, 9), 2 * np.eye(9), atol=1e-12)


@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
@pytest.mark.parametrize(("dtype", "small"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_small_values_are_neither_tied_nor_zero(values, dtype, small):
    d = np.array([small, 2 * small, 1], dtype)
    found = grad(lambda a: np.log(values(a)).sum())(np.diag(d))
    np.testing.assert_allclose(found, np.diag(1 / d), rtol=1e-5)
