"""Gradients as courses and SciPy have them: layer pairs, `(value, gradient)`, Jacobians and solvers."""

import os

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import aslinearoperator

from autograd import GradcheckError, GradcheckInconclusive, gradcheck, primitive
from benchmarks.checker_cases import random_formula, softmax, softmax_rule
from benchmarks.checker_slips import causes, fault

LONG = bool(os.environ.get("LONG_TESTS"))
rng = np.random.default_rng(0)
X, W, B = rng.normal(size=(4, 3)), rng.normal(size=(3, 5)), rng.normal(size=5)


def failure(f, *args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, *args, **options)
    return caught.value


# Layer pairs


def affine_forward(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(dout, cache):
    x, w = cache
    return dout @ w.T, x.T @ dout, dout.sum(axis=0)


def test_a_layer_pair_is_checked_in_its_own_names():
    assert list(gradcheck(affine_forward, X, W, B, backward=affine_backward).checked) == ["x", "w", "b"]


def test_every_wrong_argument_is_listed():
    def backward(dout, cache):
        dx, dw, _ = affine_backward(dout, cache)
        return dx, -dw, dout.sum(axis=1)

    error = failure(affine_forward, X, W, B, backward=backward)
    assert (error.argument, error.arguments) == ("w", ("w", "b"))
    assert "wrong sign" in error.cause
    assert "the gradient of b is wrong" in str(error)
    assert "wrong axis" in str(error)
    bad = primitive(np.tanh).defvjp(lambda g, out, x: g * out)
    error = failure(lambda x, w, b: bad(x @ w) + b, X, W, B)
    assert error.arguments == ("x", "w")
    assert "also wrong: w" in str(error)


def test_gradients_in_the_wrong_order():
    error = failure(affine_forward, X, W, B, backward=lambda *args: affine_backward(*args)[::-1])
    assert error.arguments == ("x", "b")
    assert "it is the gradient of b, and not of x" in error.cause


def test_the_upstream_gradient_is_random():
    assert gradcheck(softmax, X, vjp=softmax_rule(1))
    assert "all zeros" in failure(softmax, X, vjp=lambda g, x: 0 * x).cause
    assert "ignored" in failure(np.sin, X, vjp=lambda g, x: np.cos(x)).cause
    assert "ignored" in failure(np.sum, X, vjp=lambda g, x: np.ones_like(x)).cause


def test_a_backward_pass_may_spoil_its_cache_and_its_upstream_gradient():
    def backward(dout, cache):
        dout[cache.pop() < 0] = 0
        return dout

    assert gradcheck(lambda x: (np.maximum(x, 0), [x]), X.astype(np.float32), backward=backward)


def test_several_results():
    step = lambda h, c: (np.tanh(h) * c, h + c, (h, c))
    back = lambda dh, dc, cache: (dh * cache[1] / np.cosh(cache[0]) ** 2 + dc, dh * np.tanh(cache[0]) + dc)
    assert gradcheck(step, X, X**2, backward=back)
    assert gradcheck(lambda x: {"a": 2 * x, "b": x.sum()}, X, vjp=lambda g, x: 2 * g["a"] + g["b"])


def test_indices_and_settings_get_no_gradient():
    def backward(dout, cache):
        dtable = np.zeros(W.shape)
        np.add.at(dtable, cache, dout)
        return dtable

    forward = lambda words, table, settings: (table[words], words)
    report = gradcheck(forward, np.array([[0, 2, 2]]), W, {"mode": "train", "eps": 0.1}, backward=backward)
    assert (list(report.checked), report.fixed) == (["table"], ["words", "settings['eps']"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backward": lambda dout, cache: dout}, r"returns \(out, cache\)"),
        ({"grad": True}, r"returns \(value, gradient\)"),
        ({"grad": np.cos, "vjp": np.multiply}, "only one"),
        ({"vjp": True}, "vjp must be a function"),
        ({"vjp": lambda g, x: None}, "vjp returned None"),
        ({"rtol": -1}, "rtol must be"),
    ],
)
def test_misuse_is_explained(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gradcheck(np.sin, B, **options)


# SciPy's conventions


def test_a_value_with_its_gradient():
    assert gradcheck(lambda x, k: (k * optimize.rosen(x), k * optimize.rosen_der(x)), B, 2.0, grad=True)
    assert "2 times" in failure(lambda x: (x @ x, x), B, grad=True).cause


def residuals(p):
    return [p[0] * p[1] - 1, np.sin(p[0]), p[1] ** 2]


def jacobian(p):
    return [[p[1], p[0]], [np.cos(p[0]), 0], [0, 2 * p[1]]]


@pytest.mark.parametrize("returned", [list, tuple, np.array])
@pytest.mark.parametrize(
    "matrix", [list, np.array, sparse.csr_matrix, sparse.coo_array, lambda J: aslinearoperator(np.array(J))]
)
def test_residuals_and_jacobians_in_any_container(returned, matrix):
    f = lambda p: returned(residuals(p))
    assert gradcheck(f, [0.3, 2.0], grad=lambda p: matrix(jacobian(p)))
    assert failure(f, [0.3, 2.0], grad=lambda p: matrix(jacobian(p[::-1]))).argument == "p"


def test_a_large_sparse_jacobian_stays_sparse():
    n = 30_000  # dense, it would take 7 GB
    jac = lambda x: sparse.diags([-2 * x[:-1], np.ones(n - 1)], [0, 1], shape=(n - 1, n))
    assert gradcheck(lambda x: x[1:] - x[:-1] ** 2, rng.normal(size=n), grad=jac)


@pytest.mark.parametrize("t", [0, 0.5])
@pytest.mark.parametrize("matrix", [list, np.array, sparse.csc_matrix])
def test_a_jacobian_by_the_second_argument(t, matrix):
    f = lambda t, y: [y[1], -np.sin(y[0]) + t]
    jac = lambda t, y: matrix([[0, 1], [-np.cos(y[0]), 0]])
    error = failure(f, t, B[:2], grad=jac)
    assert "it is the Jacobian by y" in error.cause
    assert "grad=lambda t, y: (None, jac(t, y))" in error.cause
    assert gradcheck(f, t, B[:2], grad=lambda t, y: (None, jac(t, y))).fixed == ["t"]
    assert "fits the Jacobian by y" in failure(f, t, B[:2], grad=lambda t, y: jac(t, 2 * y)).cause


def decay(k):
    return solve_ivp(lambda t, y: -k * y, (0, 5), [1.0]).y[0, -1]


@pytest.mark.parametrize("k", [0.1, 0.7])
def test_a_solver_needs_rtol_and_a_gross_error_fails_all_the_same(k):
    slope = lambda k: -5 * np.exp(-5 * k)
    with pytest.raises(GradcheckInconclusive, match="noise explains.*rtol="):
        gradcheck(decay, k, grad=slope)
    assert gradcheck(decay, k, grad=slope, rtol=1e-3)
    failure(decay, k, grad=lambda k: 1.2 * slope(k))
    failure(decay, k, grad=lambda k: 1.03 * slope(k), rtol=1e-3)


def test_kinks_that_the_gradient_ignores_are_no_noise():
    failure(lambda x: np.maximum(X[:, 0] * x + X[:, 1], 0).sum(), 1.0, grad=lambda x: X[:, 0].sum())
    failure(lambda x: np.sum(x**2 + 1e-3 * abs(x - 1)), B, grad=lambda x: 2 * x)


# Causes


def test_a_transposed_jacobian_is_called_so():
    assert failure(lambda x: W @ x, B, grad=lambda x: W.T).cause.startswith("a transpose")
    assert "transpose" in failure(lambda x: W[:, :3] @ x, B[:3], grad=lambda x: W[:, :3].T).cause


@pytest.mark.parametrize("n", [2, 4, 30])
def test_a_function_that_reads_one_triangle(n):
    A = rng.normal(size=(n, 2 * n))
    logdet = lambda K: 2 * np.log(np.diag(np.linalg.cholesky(K))).sum()
    cause = failure(logdet, A @ A.T, grad=np.linalg.inv).cause
    assert "only the lower triangle of K is read, and the two agree on symmetric changes" in cause
    assert gradcheck(lambda K: logdet((K + K.T) / 2), A @ A.T, grad=np.linalg.inv)
    assert "symmetric" not in (failure(logdet, A @ A.T, grad=lambda K: 2 * np.linalg.inv(K)).cause or "")


def test_planted_slips_are_all_caught_and_hardly_any_gets_a_wrong_cause():
    counts = causes(range(1500 if LONG else 40))
    share = {o: sum(n for (_, other), n in counts.items() if other == o) / counts.total() for _, o in counts}
    assert share.keys() <= {"right", "absent", "wrong"}
    assert share["right"] > 0.6
    assert share.get("wrong", 0) < 0.01


def test_no_planted_fault_passes():
    flat = [61, 68, 214, 264, 3582]  # the slope there is tiny, or too small to measure
    outcomes = [fault(random_formula(seed), seed) for seed in [*range(600 if LONG else 20), *flat]]
    assert set(outcomes) <= {"caught", "inconclusive", None}


def test_a_flat_point_passes_only_a_gradient_that_is_right_nearby():
    assert gradcheck(optimize.rosen, np.ones(3), grad=optimize.rosen_der)
    assert gradcheck(np.tanh, 25.0, grad=lambda x: 1 - np.tanh(x) ** 2)
    with pytest.raises(GradcheckInconclusive, match="too flat"):
        gradcheck(optimize.rosen, np.ones(3), grad=lambda x: -optimize.rosen_der(x))
    with pytest.raises(GradcheckInconclusive, match="too flat"):
        gradcheck(np.tanh, 25.0, grad=lambda x: 1 - np.tanh(x))


@pytest.mark.parametrize(
    "blur", [lambda y, x: y * (1 + 1e-4 * np.sin(1e12 * x.sum())), lambda y, x: round(y, 3)]
)
def test_noise_too_fine_to_have_a_slope(blur):
    f = lambda x: blur(x @ x, x)
    with pytest.raises(GradcheckInconclusive):
        gradcheck(f, B, grad=lambda x: 2 * x)
    assert gradcheck(f, B, grad=lambda x: 2 * x, rtol=1e-3)
    failure(f, B, grad=lambda x: 3 * x, rtol=1e-3)


def test_rows_of_a_jacobian_are_not_taken_for_one_gradient_per_argument():
    rows = lambda p, a, b: [np.array([a, 0]), np.array([0, b]), p[::-1]]
    assert gradcheck(lambda p, a, b: [p[0] * a, p[1] * b, p.prod()], B[:2], 1.0, 2.0, grad=rows).fixed == [
        "a",
        "b",
    ]
