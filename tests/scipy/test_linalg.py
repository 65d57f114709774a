"""scipy.linalg, and products with sparse matrices."""

import itertools

import numpy as np
import pytest
from scipy import linalg as theirs
from scipy import sparse

from autograd import Tensor, grad, gradcheck, hessian, jit
from autograd.scipy import linalg
from tests.shared.common import T, close, gradient

RNG = np.random.default_rng(0)
M, G = RNG.normal(size=(2, 3, 3))
DEFINITE = M @ M.T + np.eye(3) + 0.1 * G  # its two triangles differ


@pytest.mark.parametrize(("trans", "lower", "unit"), list(itertools.product("NT", [0, 1], [0, 1])))
def test_solve_triangular(trans, lower, unit):
    for a, b in (DEFINITE, G[0]), (np.stack([DEFINITE, DEFINITE.T]), G[:, :2]):
        f = lambda a, b: linalg.solve_triangular(a, b, trans, lower, unit)
        close(f(T(a), b).data, f(a, b))
    assert gradcheck(f, a, b)


@pytest.mark.parametrize("lower", [False, True])
def test_cholesky(lower):
    triangle = np.tril if lower else np.triu
    close(triangle(linalg.cho_factor(T(DEFINITE), lower)[0].data), theirs.cholesky(DEFINITE, lower))
    for b in (G[0], G):
        f = lambda a, b: linalg.cho_solve(linalg.cho_factor(a, lower), b)
        close(f(T(DEFINITE), b).data, f(DEFINITE, b))
        close(f(DEFINITE, T(b)).data, f(DEFINITE, b))
    assert gradcheck(f, DEFINITE, G[0], order=2)
    with pytest.raises(ValueError, match="infs or NaNs"):
        f(T(DEFINITE), np.full(3, np.nan))


HARD = {
    "repeated": 2 * np.eye(3),
    "defective": 2 * np.eye(3) + np.eye(3, k=1),
    "close": np.diag([9 + 4e-15, 1, 9]),
    "rotation": np.array([[1, -2, 0], [2, 1, 0], [0, 0, 1.0]]),
}


@pytest.mark.parametrize("a", HARD.values(), ids=HARD)
def test_expm_and_sqrtm_without_distinct_eigenvalues(a):
    for g in (G, 1e200 * G, 1e-200 * G):
        expected = theirs.expm_frechet(a.T, G, compute_expm=False) * (g[0, 0] / G[0, 0])
        close(gradient(lambda a, g=g: g * linalg.expm(a), a), expected, 1e-11)
    squared = lambda a: np.sum(G * (linalg.sqrtm(a) @ linalg.sqrtm(a)))
    close(grad(squared)(a), G, 1e-11)
    assert abs(hessian(squared)(a)).max() < 1e-13
    volume = lambda a: np.linalg.slogdet(linalg.expm(a / 4)).logabsdet  # which is the trace
    assert abs(hessian(volume)(a)).max() < 1e-12


def test_stacks_and_matrices_without_a_smooth_real_root():
    for f in (linalg.expm, linalg.sqrtm):
        assert gradcheck(f, np.stack([DEFINITE[:2, :2], DEFINITE[1:, 1:]]) / 3)
    with pytest.raises(np.linalg.LinAlgError, match="complex"):
        linalg.sqrtm(T(-np.eye(2)))
    assert linalg.sqrtm(-np.eye(2)).dtype == complex and linalg.toeplitz is theirs.toeplitz
    with pytest.warns(theirs.LinAlgWarning):
        assert np.isnan(gradient(linalg.sqrtm, np.diag([1.0, 0.0]))).all()


DENSE = np.array([[0, 2, 0], [1, 0, -3]])


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_products_are_the_dense_ones(kind, format):
    A = kind(DENSE).asformat(format)
    for product, x in [
        (lambda A, x: A @ x, G[0]),
        (lambda A, x: A.dot(x), G),
        (lambda A, x: A @ x, np.stack([G, M])),
        (lambda A, x: x @ A, G[0, :2]),
        (lambda A, x: x @ A.T, G),
    ]:
        close(product(A, T(x)).data, DENSE @ x if product(A, T(x)).ndim == 3 else product(A, x))
        found, expected = (gradient(lambda x, f=product, B=B: f(B, x) ** 3, x) for B in (A, Tensor(DENSE)))
        close(found, expected)


def test_a_sparse_vector_and_wrong_shapes():
    v = sparse.coo_array(DENSE[1])
    close((v @ T(G)).data, DENSE[1] @ G)
    close((T(G) @ v).data, G @ DENSE[1])
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\)"):
        sparse.csr_array(DENSE) @ T([1.0, 2.0])
    with pytest.raises(TypeError):  # a product of matrices, unlike a Tensor's *
        sparse.csr_matrix(M) * T(G)


def test_a_sparse_matrix_stays_sparse_and_later_writes_change_no_gradient():
    n = 200_000  # as a dense matrix, 320 GB
    A, x = 2 * sparse.eye_array(n, format="csr"), T(np.ones(n))
    y = (A @ x).sum()
    A.data[:], A.indices[:] = 7, 0
    y.backward()
    assert (x.grad == 2).all()


def test_sparse_products_under_jit_follow_the_matrix():
    A = sparse.csr_array(DENSE * 1.0)
    fast = jit(hessian(lambda x: np.sum((A @ x) ** 2) / 2))
    for turn in range(8):
        if turn == 4:
            A.data *= 3
        close(fast(G[0]), (A.T @ A).toarray())
