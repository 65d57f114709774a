"""Each of the compiler's rewrites, alone: it gives the steps that it promises, and the same value."""

import numpy as np
import pytest

from autograd.program.rewrites import REWRITES
from autograd.program.rewriting import Rewrites
from autograd.program.steps import CONSTANT, INPUT, form_of
from autograd.program.traced import Traced
from autograd.program.tracing import Trace

MATRIX = np.random.default_rng(0).uniform(1, 2, (3, 4))
LONG = np.full(1000, 0.1, np.float32)

# The rewrite, its input, a function, and the operations that are left of it.
CASES = [
    ("no_change", MATRIX, lambda x: np.broadcast_to(x, (3, 4)), ""),
    ("no_change", MATRIX, lambda x: x.astype(np.float32), "astype"),
    ("times_one", MATRIX, lambda x: 1 * x * 1.0, ""),
    ("times_one", np.arange(3), lambda x: x * 1.0, "multiply"),
    ("small_power", MATRIX, lambda x: x**3, "multiply multiply"),
    ("small_power", MATRIX, lambda x: x**0.5, "sqrt"),
    ("small_power", MATRIX, lambda x: x**-2, "divide multiply"),
    ("small_power", MATRIX, lambda x: x**2.5, "power"),
    ("square_as_product", MATRIX, np.square, "multiply"),
    ("mean_as_sum", MATRIX, lambda x: x.mean(0), "sum divide"),
    ("long_sum_in_double", LONG, np.sum, "astype sum astype"),
    ("long_sum_in_double", LONG[:9], np.sum, "sum"),
    ("one_reshape", MATRIX, lambda x: x.reshape(12).reshape(2, 6), "reshape"),
    ("indexing_as_reshape", MATRIX, lambda x: x[:, None], "reshape"),
    ("indexing_as_reshape", MATRIX, lambda x: x[1:], "getitem"),
    ("fewer_transposes", MATRIX[:1], lambda x: x.T, "reshape"),
    ("fewer_transposes", MATRIX[:, :3], lambda x: (x @ x).T, "transpose matmul"),
    ("plain_product", MATRIX[:1, :1], lambda x: x @ x, "multiply"),
]


def value_of(step, given):
    if step.op is INPUT or step.op is CONSTANT:
        return given if step.op is INPUT else step.value
    return step.op.forward(*[value_of(arg, given) for arg in step.args], **step.params)


@pytest.mark.parametrize(("name", "value", "function", "left"), CASES, ids=[case[0] for case in CASES])
def test_rewrite(name, value, function, left):
    rule, trace = REWRITES.by_name[name], Trace()
    trace.rewrites = Rewrites()
    trace.rewrites.on(*[op for op, rules in REWRITES.by_target.items() if rule in rules])(rule)
    result = function(Traced(trace, trace.unique(INPUT, (), form_of(value)), value)).step
    assert [step.op.name for step in trace.needed_for([result]) if step.args] == left.split()
    np.testing.assert_allclose(value_of(result, value), function(value), 1e-6, strict=True)


def test_every_rewrite_has_a_case():
    assert {case[0] for case in CASES} == set(REWRITES.by_name)


def test_equal_steps_are_one():
    trace = Trace()
    x = Traced(trace, trace.unique(INPUT, (), form_of(MATRIX)), MATRIX)
    assert np.sin(x).sum(0).step is np.sin(x).sum(0).step is not np.sin(x).sum(1).step
    assert (x + 0.0).step is not (x + -0.0).step
