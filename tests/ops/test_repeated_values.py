"""At a repeated eigenvalue or singular value, the gradient is right or NaN."""

import numpy as np
import pytest
from numpy import linalg

from autograd import grad, jacobian, jit
from tests.shared.common import close

rng = np.random.default_rng(0)
G, TURN = rng.normal(size=(3, 3)), linalg.qr(rng.normal(size=(3, 3))).Q
SPIKED = [np.diag([1.0, 1, 3]), TURN @ np.diag([1.0, 1, 3]) @ TURN.T, np.diag([0.0, 0, 3])]


def numerical(f, a):
    units = 1e-6 * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([(f(a + h) - f(a - h)) / 2e-6 for h in units], a.shape)


def top_pair(a):
    w, v = linalg.eigh(a)
    return w[-1] * (v[:, -1] @ G @ v[:, -1]) + np.sum(w**2)


def span(a):
    v = linalg.eigh(a).eigenvectors[:, :2]
    return np.sum(G * (v @ v.T))


def best_of_rank_one(a):
    u, s, vh = linalg.svd(a)
    return s[0] * u[:, 0] @ G @ vh[0]


def polar(a):
    u, _, vh = linalg.svd(a + np.eye(3))
    return np.sum(G * (u @ vh))


SMOOTH = [
    lambda a: np.sum(np.exp(linalg.eigvalsh(a))),
    lambda a: np.sum(linalg.svdvals(a) ** 2),
    lambda a: linalg.norm(a + np.eye(3), "nuc"),
    lambda a: linalg.norm(a, 2),
    top_pair,
    span,
    best_of_rank_one,
    polar,
]


@pytest.mark.parametrize("a", SPIKED)
@pytest.mark.parametrize("f", SMOOTH)
def test_a_smooth_function_has_its_gradient(f, a):
    np.testing.assert_allclose(grad(f)(a), numerical(f, a), 1e-6, 1e-7)


def test_and_so_it_has_under_jit():
    compiled = jit(grad(top_pair))
    for a in [G, G.T, *SPIKED]:
        np.testing.assert_allclose(compiled(a), grad(top_pair)(a), 1e-9, 1e-12)


def of_matrix(f, read):
    def function(a):
        w, v = linalg.eigh(a)
        return read(v * f(w) @ v.T)

    return function


def rebuilt(a):
    u, s, vh = linalg.svd(a)
    return (u * s @ vh)[1, 0]


@pytest.mark.parametrize("a", SPIKED)
@pytest.mark.parametrize(
    "f",
    [
        of_matrix(np.exp, np.sum),
        of_matrix(lambda w: w - 1, lambda m: m[1, 0]),  # all of whose cotangents are 0 at the tie
        lambda a: linalg.eigh(a).eigenvectors[:, 0] @ G[0],
        rebuilt,
    ],
)
def test_no_gradient_is_made_up(f, a):
    assert np.isnan(grad(f)(a)).any()
    assert np.isnan(jacobian(lambda t: f(a + t * G) * np.ones(9))(0.0)).all()


def test_tied_values_share_evenly():
    close(grad(lambda a: linalg.eigvalsh(a)[-1])(np.eye(2)), np.eye(2) / 2)
    close(grad(lambda a: linalg.norm(a, "nuc"))(np.zeros((2, 3))), np.zeros((2, 3)))


def test_least_squares_with_a_repeated_column():
    t, y = np.linspace(0, 1, 5), rng.normal(size=5)
    f = lambda k: np.sum(linalg.lstsq(np.stack([t**0, np.sin(k * t), np.sin(k * t)], 1), y)[0] ** 2)
    close(grad(f)(np.array(1.3)), numerical(f, np.array(1.3)), 1e-6)
