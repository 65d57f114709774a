"""Formulas and pictures of SciPy's functions show the mathematics, and not the care taken at its edges."""

import numpy as np

from autograd import Tensor, derive, draw
from autograd.scipy import linalg, stats


def test_a_poisson_regression_has_the_books_gradient():
    y, z = Tensor([0.0, 2, 5]), Tensor([0.1, 0.4, 1.5], requires_grad=True)
    rate = np.exp(z)
    d = derive(-stats.poisson.logpmf(y, rate).sum(), {"y": y, "z": z, "rate": rate})
    assert d["dz"] == "rate - y"
    assert "where" not in str(d) and "support" in str(d)


def test_source_keeps_the_guards_that_the_printed_formula_leaves_out():
    x = Tensor([1.0, 2.0], requires_grad=True)
    d, module = derive(stats.gamma.logpdf(x, 3).sum(), {"x": x}), {}
    assert "where" not in str(d)
    exec(d.source(), module)
    with np.errstate(all="ignore"):
        value, gradients = module["forward_backward"](**d.leaves | {"x": np.array([-1.0, 4.0])})
    assert value == -np.inf
    np.testing.assert_allclose(gradients["x"], [0, -0.5])


def test_a_guard_that_acted_is_printed():
    x = Tensor([-1.0, 2.0], requires_grad=True)
    assert "where" in derive(stats.expon.pdf(x).sum(), {"x": x})["dx"]


def test_a_density_can_be_the_result():
    x = Tensor(0.5, requires_grad=True)
    assert derive({"p": stats.norm.logpdf(x)}, {"x": x})["dx"] == "-x"


def test_a_density_is_one_block():
    assert "norm.logpdf" in draw(stats.norm.logpdf(Tensor(0.5, requires_grad=True) * 2), depth=0).dot


def test_the_derivative_of_expm_is_one_call():
    A, G = Tensor([[1.0, 2], [0, 3]], requires_grad=True), Tensor([[1.0, 2], [3, 4]])
    assert derive(np.sum(linalg.expm(A) * G), {"A": A, "G": G})["dA"] == "expm_frechet(A.T, G)"


def test_one_eigenvalue_has_the_outer_product_of_its_vector():
    A = Tensor([[1.0, 2], [2, 5]], requires_grad=True)
    w, V = np.linalg.eigh(A)
    assert "outer(V[:, 1], V[:, 1])" in derive(w[1], {"A": A, "V": V})["dA"]
