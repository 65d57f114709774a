"""Operations that users declare."""

import numpy as np
import pytest

from autograd import grad, primitive
from tests.shared.common import T, close, gradient


@primitive
def scaled_product(x, y, scale=1.0):
    return scale * x * y


scaled_product.defvjp(
    lambda g, out, x, y, scale=1.0: g * scale * y, lambda g, out, x, y, scale=1.0: g * scale * x
)


def test_it_takes_arrays_tensors_and_settings():
    assert scaled_product(2.0, 3.0) == 6
    dx, dy = gradient(lambda x, y: scaled_product(x, y, scale=10), [1.0, 2.0], 3.0)
    close(dx, [30, 30])
    close(dy, 30)


def test_its_rules_give_higher_derivatives():
    assert grad(grad(lambda x: scaled_product(x, x * x)))(2.0) == 12


def test_a_function_may_write_to_its_input_and_reuse_its_output():
    buffer = np.zeros(2)

    @primitive
    def exp(x):
        buffer[:] = np.exp(x, out=x)
        return buffer

    exp.defvjp(lambda g, out, x: g * out)
    close(gradient(lambda x: exp(x) + exp(-x) + x * x, [0.0, 1.0]), [0, 2 * np.sinh(1) + 2])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (None, "no derivative yet"),
        ([], "no rule for input 0"),
        ([None], "no rule for input 0"),
        ([lambda g, out, x: None], "returned None"),
        ([lambda g, out, x: g[:1]], r"returned shape \(1,\), but that input has \(2,\)"),
    ],
)
def test_a_missing_or_misshapen_rule_is_refused(rules, message):
    f = primitive(lambda x: 2 * x)
    if rules is not None:
        f.defvjp(*rules)
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        gradient(f, [1.0, 2.0])


def test_a_tensor_that_would_be_missed_is_refused():
    for call in (lambda t: scaled_product(1.0, 2.0, scale=t), lambda t: scaled_product([t], 2.0)):
        with pytest.raises(TypeError, match="positional arguments"):
            call(T(1.0))


def test_an_array_passed_by_keyword_may_be_refilled_before_backward():
    scaled = primitive(lambda x, by: x * by).defvjp(lambda g, out, x, by: g * by)
    x, factors = T([1.0, 1.0]), np.array([2.0, 3.0])
    y = scaled(x, by=factors).sum()
    factors[:] = 7
    y.backward()
    assert x.grad.tolist() == [2, 3]
