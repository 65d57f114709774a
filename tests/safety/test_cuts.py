"""No gradient is dropped, leaked or made up, and a slip gets the message that mends it."""

import contextvars
import copy
import math
import pickle
import threading

import numpy as np
import pytest
from scipy import linalg, sparse, stats

from autograd import Tensor, grad, hessian, jacobian, jit, no_grad, value_and_grad
from autograd.ops.spellings import ATTRIBUTES
from tests.shared.common import T, close, gradient

X = np.array([1.0, 2.0])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_of_the_argument_has_its_gradient(clone):
    close(grad(lambda x: np.sum(clone(x) ** 2))(X), [2, 4])
    close(grad(lambda p: np.sum(clone({"w": p["w"] * 2})["w"]))({"w": X})["w"], [2, 2])
    close(hessian(lambda x: np.sum(clone(x) ** 2))(X), 2 * np.eye(2))
    w = T(X)
    assert grad(lambda x: x.sum() * clone(w).is_leaf)(X).tolist() == [1, 1]


def test_a_pickle_of_the_argument_is_refused():
    with pytest.raises(TypeError, match="graph"):
        grad(lambda x: pickle.loads(pickle.dumps(x)).sum())(X)


@pytest.mark.parametrize("x", [X, 0 * X, X.astype(np.float32)])
@pytest.mark.parametrize(
    "f",
    [lambda x: (x @ x).item(), lambda x: math.exp(sum(x.tolist())), lambda x: Tensor(np.sum(x.data**2)) * 2],
)
def test_a_result_that_left_the_graph_is_refused(f, x):
    for transform in (grad, value_and_grad, jacobian, hessian):
        with pytest.raises(TypeError, match="left the graph"):
            transform(f)(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 3.0,
        lambda x: (print(x.sum().item()), 3.0)[1],
        lambda x: x.sum() if x.sum().item() > 3 else 0.0,
        lambda x: x.detach().sum(),
    ],
)
def test_a_result_that_does_not_depend_on_the_argument_has_gradient_zero(f):
    close(grad(f)(X), [0, 0])


def test_an_inner_derivative_leaves_plain_values():
    f = lambda w, x: np.mean(grad(lambda x: np.tanh(x * w).sum())(x) ** 2)
    value, slope = value_and_grad(f)(2.0, np.ones(3))
    assert type(value) is type(slope) is np.float64
    close(slope, (f(2 + 1e-6, np.ones(3)) - f(2 - 1e-6, np.ones(3))) / 2e-6, 1e-7)
    assert grad(f)(2.0, T(np.ones(3))).requires_grad


norm = np.linalg.norm
SMOOTH = {
    "norm": (lambda x: norm(x) ** 2, 2 * np.eye(2)),
    "square": (lambda x: np.square(norm(x)), 2 * np.eye(2)),
    "product": (lambda x: 0.5 * norm(x) * norm(x), np.eye(2)),
    "scaled": (lambda x: (norm(x) / 2) ** 2.0, np.eye(2) / 2),
    "rows": (lambda x: np.sum(norm(np.stack([x, 2 * x]), axis=1)[::-1] ** 2), 10 * np.eye(2)),
    "abs": (lambda x: np.sum(abs(x) ** 2), 2 * np.eye(2)),
    "fourth": (lambda x: np.sum(abs(x) ** 4) + norm(x) ** 4, np.zeros((2, 2))),
    "cube": (lambda x: np.sum(abs(x) ** 3) + norm(x) ** 2.5, np.zeros((2, 2))),
    "penalty": (lambda x: np.sum(abs(x) * [0, 1]), np.zeros((2, 2))),
    "hypot": (lambda x: np.hypot(x[0], x[1]) ** 2, 2 * np.eye(2)),
    "std": (lambda x: np.std(x) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    "bump": (lambda x: np.exp(-(norm(x) ** 2)), -2 * np.eye(2)),
}


@pytest.mark.parametrize(("f", "expected"), SMOOTH.values(), ids=SMOOTH)
def test_a_smooth_function_through_a_kink(f, expected):
    close(hessian(f)(np.zeros(2)), expected)
    value, slope = value_and_grad(f)(X)
    close(value, f(X))
    close(slope, [(f(X + h) - f(X - h)) / 2e-6 for h in 1e-6 * np.eye(2)], 1e-7)


@pytest.mark.parametrize(
    "f",
    [
        norm,
        np.std,
        lambda x: np.cos(norm(x)),
        lambda x: norm(x, 3),
        lambda x: np.cos(abs(x)).sum(),
        lambda x: abs(x) @ abs(x),
    ],
)
def test_a_norm_has_no_second_derivative_at_zero(f):
    with np.errstate(all="ignore"):
        assert np.isnan(hessian(f)(np.zeros(2))).any()


def test_the_distance_of_a_point_to_itself_spoils_no_hessian():
    everyone = lambda p: norm(p[:, None] - p, axis=-1).sum()
    points = np.array([[0.0, 1.0], [2.0, 0.5]])
    close(hessian(everyone)(points), 2 * hessian(lambda p: norm(p[0] - p[1]))(points))


def test_a_bypassed_norm_still_gets_its_gradient():
    r = norm(T([3.0, 4.0]))
    (r * r + r**2).backward()
    close(r.grad, 20)


ONE_MINUS = {
    "log1p": lambda a: np.log1p(-a),
    "copy": lambda a: np.log(1 - a.copy()),
    "ones": lambda a: np.log(np.ones(1) - a),
    "ones_like": lambda a: np.log(np.ones_like(a) - a),
    "astype": lambda a: np.log(1 - a.astype(float)),
    "bits": lambda a: np.log2(1 - a) * math.log(2),
    "sum": lambda a: np.log(-a + 1.0),
    "turned": lambda a: np.log(-(a - 1)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("f", ONE_MINUS.values(), ids=ONE_MINUS)
def test_each_spelling_of_one_minus_a_sigmoid(f, dtype):
    z = T([40.0, 0.0], dtype=dtype)
    a = z.sigmoid()
    out = f(a)
    out.sum().backward()
    assert out.dtype == f(np.full(2, 0.5, dtype)).dtype
    close(out.data, [-40, math.log(0.5)], 1e-6)
    close(z.grad, [-1, -0.5], 1e-6)
    close(a.grad[1], -2, 1e-6)


def test_a_shortcut_does_not_go_past_the_argument_or_a_write():
    a = T([0.0, 1.0]).sigmoid()
    close(grad(lambda p: np.log(p).sum())(a).data, 1 / a.data)
    a[0] = 0.25
    close(np.log(a).data, np.log(a.data))


def test_an_impossible_path_has_no_weight():
    assert grad(lambda x: np.logaddexp(np.logaddexp(x - np.inf, x - np.inf), x))(0.5) == 1
    assert grad(grad(lambda x: np.logaddexp2(np.logaddexp2(x - np.inf, x - np.inf), x)))(0.5) == 0
    mask = np.array([[0, 0], [-np.inf, -np.inf]])
    f = lambda x: (x + mask).logsumexp(1)[0]
    close(gradient(f, np.zeros((2, 2))), [[0.5, 0.5], [0, 0]])
    assert np.isfinite(hessian(f)(np.zeros((2, 2)))).all()


@pytest.mark.parametrize("use", [lambda M, w: M * w, lambda M, w: w * M, lambda M, w: np.dot(M, w)])
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_an_array_with_other_arithmetic_is_refused(use):
    M = sparse.csr_matrix(np.eye(2)).todense()
    with pytest.raises(TypeError, match="np.asarray"):
        use(M, T(np.ones((2, 2))))
    assert Tensor(M).tolist() == np.eye(2).tolist()


@pytest.mark.parametrize(
    "f",
    [
        hessian(lambda x, i: np.exp(x[i]).sum()),
        hessian(lambda x, i: np.exp(np.sort(x) * i).sum()),
        grad(lambda x, i: np.sum(np.zeros_like(x).at[i].add(x) * [1, 2, 3])),
        grad(lambda x, i: np.sum(np.zeros_like(x).at[i].set(x) * [1, 2, 3])),
    ],
)
def test_an_index_may_be_an_input_of_jit(f):
    compiled, rng = jit(f), np.random.default_rng(0)
    for _ in range(5):
        x, i = rng.normal(size=3), rng.integers(3, size=3)
        close(compiled(x, i), f(x, i))


def test_a_derivative_can_be_pickled():
    close(pickle.loads(pickle.dumps(hessian(np.prod)))(X), [[0, 1], [1, 0]])


def test_a_thread_that_inherits_no_grad_records():
    found = []
    with no_grad():
        context = contextvars.copy_context()  # as free-threaded Python gives every new thread
        thread = threading.Thread(target=context.run, args=[lambda: found.append(T(1.0) * 2)])
        thread.start(), thread.join()
    assert found[0].requires_grad


def test_a_parameter_that_is_no_longer_a_leaf_is_named():
    w = T(X)
    with pytest.raises(RuntimeError, match=r"w is no longer a leaf.*w -= lr \* w.grad") as caught:
        for _ in range(3):
            (w * w).sum().backward()
            w = w - 0.1 * w.grad
    assert "retain_graph" not in str(caught.value)
    W = T(X) * 0.01
    W.sum().backward()
    with pytest.raises(RuntimeError, match=r"W is not a leaf.*Tensor\(0.01 \* array"):
        W.data -= 0.1 * W.grad


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda x: x.sum(dim=0), "axis="),
        (lambda x: x.mean(0, keepdim=True), "keepdims="),
        (lambda x: x.softmax(dim=0), "axis="),
        (lambda x: x.flatten(1), r"reshape\(len\(t\), -1\)"),
        (lambda x: stats.norm.logpdf(x), r"scipy.stats.norm.logpdf .* autograd.scipy"),
        (lambda x: linalg.expm(np.diag(x)), r"scipy.linalg.expm .* autograd.scipy"),
        (lambda x: setattr(x, "label", "a"), r"\.named"),
        *[(lambda x, name=name: getattr(x, name), "write") for name in ATTRIBUTES],
    ],
)
def test_another_librarys_spelling_gets_ours(use, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        use(T(X))


def test_plotting_tensors_names_the_call():
    from matplotlib.figure import Figure

    with pytest.raises(TypeError, match=r"matplotlib.*plot .*\.item\(\)"):
        Figure().subplots().plot([T(1.0), T(2.0)])
