"""Derivatives as functions."""

import collections
import math

import numpy as np
import pytest
from scipy import optimize, special

from autograd import (
    Tensor,
    elementwise_grad,
    grad,
    hessian,
    jacobian,
    jit,
    jvp,
    no_grad,
    primitive,
    value_and_grad,
    vjp,
)
from autograd.ops import OPS
from tests.shared.common import T, close


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_results_are_numpy_values_in_the_arguments_dtype():
    assert type(grad(np.sin)(0)) is np.float64
    value, slope = value_and_grad(lambda x: (x * x).sum())(np.float32([1, 2]))
    assert (type(value), slope.dtype, slope.tolist()) == (np.float32, np.float32, [2, 4])
    assert jacobian(lambda x: x * np.ones(2))(np.float32([1, 2])).dtype == np.float32


def test_argnums_and_keywords():
    f = lambda a, b, c=1: a * b**2 * c
    assert grad(f, 1)(2, 3, c=10) == 120
    assert grad(f, (1, 0))(2, 3) == (12, 9)
    assert grad(f, -1)(2, 3) == 12
    assert hessian(f, (0, 1))(2, 3) == ((0, 6), (6, 4))


def test_nested_containers_keep_their_form():
    Pair = collections.namedtuple("Pair", "w b")
    f = lambda p: p["layers"][0].w * p["layers"][0].b + p["scale"][0] ** 2
    found = grad(f)({"layers": [Pair(2, 3)], "scale": (5.0, 1.0)})
    assert found == {"layers": [(3, 2)], "scale": (10, 0)}
    assert type(found["layers"][0]) is Pair


def test_the_function_may_change_the_containers_it_is_given():
    assert grad(lambda xs: xs.pop() * xs.pop())([2.0, 3.0]) == [3, 2]


def test_one_value_passed_twice_is_two_arguments():
    x = T(3.0)
    assert [g.item() for g in grad(lambda a, b: a * a * b, (0, 1))(x, x)] == [18, 9]


def test_any_order():
    f = np.sin
    for order in range(1, 7):
        f = grad(f)
        close(f(0.3), math.sin(0.3 + order * math.pi / 2))


def test_levels_are_not_confused():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: x * jvp(lambda y: x + y, (x,), (1.0,))[1])(2.0) == 1
    assert grad(lambda v: jvp(np.square, (3.0,), (v,))[1])(1.0) == 6
    assert grad(lambda c: vjp(np.square, 3.0)[1](c)[0])(1.0) == 6
    assert grad(lambda x: value_and_grad(lambda y: x * x)(1.0)[0])(3.0) == 6


def test_captured_tensors_keep_their_grad_and_their_graph():
    w = T(2.0)
    h = w * w
    slope = grad(lambda x: h * x * x)(3.0)
    assert (w.grad, h.grad, slope.item()) == (None, None, 24)
    slope.backward()
    assert w.grad == 24


def test_under_no_grad_the_result_is_plain():
    w = T(2.0)
    with no_grad():
        slope = grad(lambda x: w * x * x)(w)
    assert (type(slope), slope) == (np.float64, 8)


@pytest.mark.usefixtures("either_size")
def test_results_are_the_callers_own():
    x, c = np.ones((2, 2)), np.ones((2, 2))
    out, pullback = vjp(lambda a, b, d: a + b.T + d.reshape(2, 2), x, x, x.ravel())
    arrays = [x, c, out, *pullback(c), *pullback(c), *grad(lambda a, b: (a + b).sum(), (0, 1))(x, x)]
    for i, array in enumerate(arrays):
        array[...] = i
    assert [array.min() for array in arrays] == list(range(len(arrays)))


@pytest.mark.parametrize(("rows", "columns"), [(2, 9), (9, 2), (0, 2), (2, 0)])
def test_jacobian_by_rows_and_by_columns(rows, columns):
    rng = np.random.default_rng(0)
    A, x = rng.normal(size=(rows, columns)), rng.normal(size=columns)
    close(jacobian(lambda x: np.sin(A @ x))(x), np.cos(A @ x)[:, None] * A)


def test_jacobian_of_trees():
    found = jacobian(lambda a, b: {"p": a * b, "q": b}, (0, 1))(np.ones((3, 2)), 2.0)
    close(found["p"][0], 2 * np.eye(6).reshape(3, 2, 3, 2))
    close(found["p"][1], np.ones((3, 2)))
    close(found["q"][0], np.zeros((3, 2)))


def test_a_tall_jacobian_takes_a_pass_per_column(monkeypatch):
    calls, rules = [], OPS["multiply"].rules
    counted = [lambda *args, rule=rule: calls.append(1) or rule(*args) for rule in rules]
    monkeypatch.setattr(OPS["multiply"], "rules", counted)
    t = np.linspace(0, 1, 1000)
    close(jacobian(lambda p: p[0] * t + p[1])(np.ones(2)), np.column_stack([t, t**0]))
    assert len(calls) <= 3


def test_a_rule_for_plain_arrays_serves_the_first_order_only():
    erf = primitive(lambda x: special.erf(x)).defvjp(
        lambda g, out, x: np.asarray(g) * 2 / math.sqrt(math.pi) * np.exp(-(np.asarray(x) ** 2))
    )
    t = np.linspace(0, 1, 6)
    expected = t * 2 / math.sqrt(math.pi) * np.exp(-(t**2))
    close(jacobian(lambda p: erf(p * t))(1.0), expected)
    close(jvp(lambda p: erf(p * t), (1.0,), (1.0,))[1], expected)
    with pytest.raises(TypeError, match="higher derivatives"):
        grad(grad(erf))(1.0)


def test_scipy_takes_the_results_as_they_are():
    x = np.array([-1.2, 1, 0.5])
    close(hessian(rosenbrock)(x), optimize.rosen_hess(x))
    best = optimize.minimize(
        value_and_grad(rosenbrock), x, jac=True, hess=hessian(rosenbrock), method="trust-exact"
    )
    close(best.x, np.ones(3), 1e-5)
    t = np.linspace(0, 2, 20)
    residuals = lambda p: p[0] * np.exp(-p[1] * t) - 2 * np.exp(-3 * t)
    close(optimize.least_squares(residuals, [1, 1], jacobian(residuals)).x, [2, 3], 1e-7)


@pytest.mark.parametrize(("transform", "exact"), [(grad, optimize.rosen_der), (hessian, optimize.rosen_hess)])
def test_transforms_compile(transform, exact):
    compiled = jit(transform(rosenbrock))
    for x in np.random.default_rng(0).normal(size=(4, 3)):
        close(compiled(x), exact(x))


def overwrite(x):
    x.data[0] = 0
    return x.sum()


MISTAKES = {
    "use jacobian": lambda: grad(np.sin)(np.ones(2)),
    "2 results": lambda: grad(lambda x: (x, x))(1.0),
    "lack a return": lambda: grad(lambda x: None)(1.0),
    "argument 1": lambda: grad(np.sin, 1)(1.0),
    "twice": lambda: grad(np.add, (0, 0))(1.0, 1.0),
    "takes a function": lambda: grad(Tensor(1.0)),
    "changed its argument": lambda: grad(overwrite)(np.ones(2)),
    r"write jvp\(f, \(x,\)": lambda: jvp(np.sin, np.ones(2), np.ones(2)),
    r"tangents\[0\] has shape": lambda: jvp(np.sin, (np.ones(2),), (np.ones(3),)),
    "nested as": lambda: vjp(lambda x: [x, x], 1.0)[1]([1.0]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_explained(message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        MISTAKES[message]()


def test_aux_is_handed_back_and_an_outer_derivative_sees_it():
    def f(x, w):
        return w * x**2, {"product": w * x, "note": "text"}

    aux = {"product": 6.0, "note": "text"}
    assert grad(f, has_aux=True)(3.0, 2.0) == (12.0, aux)
    assert value_and_grad(f, has_aux=True)(3.0, 2.0) == ((18.0, aux), 12.0)
    assert hessian(f, has_aux=True)(3.0, 2.0) == (4.0, aux)
    assert vjp(f, 3.0, 2.0, has_aux=True)[2] == aux
    assert type(grad(f, has_aux=True)(3.0, 2.0)[1]["product"]) is np.float64
    assert grad(lambda w: grad(f, has_aux=True)(3.0, w)[1]["product"])(2.0) == 3.0
    with pytest.raises(TypeError, match="must return a pair"):
        grad(np.sin, has_aux=True)(1.0)


def test_elementwise_grad():
    x = np.linspace(-1, 1, 6).reshape(2, 3)
    np.testing.assert_allclose(elementwise_grad(elementwise_grad(np.sin))(x), -np.sin(x))
