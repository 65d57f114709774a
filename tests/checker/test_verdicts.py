"""Right gradients pass, wrong ones fail, and what cannot be tested is called so."""

import itertools

import numpy as np
import pytest
from scipy import linalg, optimize, special

import nn
from autograd import GradcheckError, GradcheckInconclusive, Tensor, gradcheck, primitive
from benchmarks.checker_cases import RIGHT, WRONG, random_formula, sigmoid, with_element

X = np.random.default_rng(1).normal(size=6)


def custom(forward, rule):
    return primitive(forward).defvjp(lambda g, out, x: rule(g, x))


@pytest.mark.parametrize("case", RIGHT, ids=lambda case: case.name)
def test_hard_cases_that_are_right_pass(case):
    assert gradcheck(custom(case.forward, case.rule), case.x)


@pytest.mark.parametrize("case", WRONG, ids=lambda case: case.name)
def test_hard_cases_that_are_wrong_fail(case):
    with pytest.raises(GradcheckError):
        gradcheck(custom(case.forward, case.rule), case.x)


# Textbook formulas at the points where they cancel, saturate or leave their domain.
ELEMENTWISE = {
    "erf": (special.erf, lambda x: 2 / np.sqrt(np.pi) * np.exp(-x * x), 4 * X),
    "gammaln": (special.gammaln, special.digamma, [1e-8, 1, 1.4616321449683623, 1e8]),
    "j0": (special.j0, lambda x: -special.j1(x), [0, 1e-6, 2.4048, 1e5]),
    "softplus": (lambda x: np.log(1 + np.exp(x)), sigmoid, [-50, -36, -30, 0, 100]),
    "sigmoid": (sigmoid, lambda x: sigmoid(x) * (1 - sigmoid(x)), [-700, -30, 0, 17, 30, 37]),
    "1 - cos": (lambda x: 1 - np.cos(x), np.sin, [0, 1e-9, 1e-6, 1]),
    "elu": (
        lambda x: np.where(x > 0, x, np.exp(x) - 1),
        lambda x: np.exp(np.minimum(x, 0)),
        [-38, -30, 0, 2],
    ),
    "huber": (lambda x: special.huber(1, x), lambda x: np.clip(x, -1, 1), [-1, 0, 1, 1 + 1e-9, 5]),
    "sinc": (np.sinc, lambda x: (np.cos(np.pi * x) - np.sinc(x)) / x, [1e-7, 1e-4, 1, 2.5]),
    "tan": (np.tan, lambda x: 1 + np.tan(x) ** 2, [1.5707, 1.57079632, 0, 1e6]),
    "polynomial": (lambda x: np.polyval(np.poly([1] * 7), x), lambda x: 7 * (x - 1) ** 6, [0.99, 1, 1.5]),
    "exp": (np.exp, np.exp, [-745, 0, 500, 700]),
    "oscillation": (lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x), X),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_rounding_is_no_fault_and_hides_none(name):
    f, df, x = ELEMENTWISE[name]
    x = np.array(x, float)
    assert gradcheck(custom(f, lambda g, x: g * df(x)), x)
    assert gradcheck(lambda x: np.sum(f(x)), x, grad=df)
    with pytest.raises(GradcheckError):
        gradcheck(custom(f, lambda g, x: 1.0001 * g * df(x)), x)


def logistic_map(x, steps):
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


COMPOSED = {
    "a constant in disguise": (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2, X),
    "a variance that cancels": (lambda x: np.mean(x * x) - np.mean(x) ** 2, 1e5 + X),
    "shares that cancel": (lambda a, b: ((a + b) - b) ** 3 * (a + b), 2e-5 * X, 3e5 * X[::-1]),
    "an unused tiny input": (lambda a, b: b + 1, 1e-8 * X, 1e8 * X),
    "an ill-conditioned inverse": (np.linalg.inv, linalg.hilbert(6)),
    "chaos": (logistic_map, 0.3, 30),
    "the edge of a domain": (lambda x: x**1.5, 0.0),
    "a norm at 0": (np.linalg.norm, np.zeros(3)),
    "a kink in float32, with a gradient of 0": (np.abs, np.zeros(2, np.float32)),
    "ties in max": (np.max, np.ones(5)),
    "three ties in sort": (np.sort, [1.0, 1.0, 2.0, 1.0]),
    "kinks that cancel": (lambda x: nn.relu(x) - nn.relu(-x), 0.0),
    "steps": (np.floor, X),
    "a detached shift": (lambda x: np.log(np.exp(x - x.max().detach()).sum()) + x.max().detach(), 100 * X),
    "float16": (np.sin, X.astype(np.float16)),
    "no elements": (np.sin, np.zeros((0, 2))),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_awkward_functions_pass(name):
    assert gradcheck(*COMPOSED[name])


def test_a_function_computed_by_iteration_passes():
    root = np.vectorize(lambda b: optimize.brentq(lambda t: t**3 - b, -9, 9, xtol=1e-8))
    assert gradcheck(root, X[:3], grad=lambda x: 1 / (3 * np.cbrt(x) ** 2))


FAULTS = {
    "a floor under a saturated slope": (sigmoid, lambda g, x: g * np.maximum(sigmoid(x), 1e-12), [-50.0]),
    "an epsilon that matters": (np.log, lambda g, x: g / (x + 1e-8), [1e-5, 1.0]),
    "outside a kink's range": (np.abs, lambda g, x: g * np.where(x == 0, 2, np.sign(x)), [0.0, 1.0]),
    "one side of a kink": (lambda x: np.maximum(x, 0.01 * x), lambda g, x: g * (x > 0), X),
    "a rule that wavers": (lambda x: 1 * x, lambda g, x: g * (1 + 1e-4 * np.cos(50 * x)), X),
    "straight through": (np.round, lambda g, x: g, X),
    "a ripple left out": (lambda x: x + 1e-8 * np.sin(1e6 * x), lambda g, x: g, X),
    "under a huge constant": (lambda x: np.sin(x) + 1e10, lambda g, x: 1.1 * g * np.cos(x), X),
    "a tiny input forgotten": (lambda x: x + 1e8, lambda g, x: 0 * g, 1e-9 * X),
    "the sign of g lost": (np.exp, lambda g, x: abs(g) * np.exp(x), 1.0),
    "g clipped": (np.exp, lambda g, x: np.clip(g, -5, 5) * np.exp(x), X),
    "g averaged": (np.exp, lambda g, x: g.mean() * np.exp(x), X),
    "infinity": (np.sin, lambda g, x: with_element(g * np.cos(x), 2, np.inf), X),
}


@pytest.mark.parametrize("name", FAULTS)
def test_subtle_faults_fail(name):
    forward, rule, x = FAULTS[name]
    with pytest.raises(GradcheckError):
        gradcheck(custom(forward, rule), x)


@pytest.mark.parametrize(
    "f", [lambda x: x * x.detach(), lambda x: Tensor(np.sin(x.data)), lambda x: np.where(x == 0, 0, x)]
)
def test_right_rules_in_a_wrong_graph_fail(f):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, [0.0, 1.0])
    assert caught.value.operation is None


def test_a_rule_that_overflows_only_in_float32_fails():
    softplus = custom(lambda x: np.logaddexp(0, x), lambda g, x: g * np.exp(x) / (1 + np.exp(x)))
    assert gradcheck(softplus, [1.0, 100.0])
    with pytest.raises(GradcheckError, match="wrong in float32") as caught:
        gradcheck(softplus, np.float32([1, 100]))
    assert caught.value.index == (1,)


def test_one_element_of_100_000_is_found():
    x = np.random.default_rng(2).normal(size=(250, 400))
    assert gradcheck(lambda x: np.sum(x * x * x), x, grad=lambda x: 3 * x**2)
    with pytest.raises(GradcheckError, match="1 of 100,000") as caught:
        gradcheck(lambda x: np.sum(x * x * x), x, grad=lambda x: with_element(3 * x**2, (77, 301), 1.01))
    assert caught.value.index == (77, 301)


def test_random_formulas_raise_no_false_alarm():
    deceptive, undecided = [368, 432, 497, 2451, 2741, 7344, 13036, 14166], 0  # rounding like faults
    for seed in [*range(100), *deceptive]:
        formula = random_formula(seed)
        try:
            gradcheck(formula.function(np), *formula.args)
        except GradcheckInconclusive:  # such as the sine of 1e20
            undecided += 1
    assert undecided <= 3


UNTESTABLE = {
    "not finite at x = -2": (np.log, -2.0),
    r"not finite at x\[1\] = 0": (np.log, [1.0, 0.0]),
    "an input is not finite": (np.tanh, np.inf),
    "the derivative is not finite": (np.sqrt, 0.0),
    "random": (lambda x, rng: x * rng.random(), 1.0, np.random.default_rng(0)),
    "keeps state": (lambda x, count: x + next(count), 1.0, itertools.count()),
    "too noisy": (logistic_map, 0.3, 100),
    "rounding hides": (lambda x: np.sin(x) + 1e20, X),
}


@pytest.mark.parametrize("reason", UNTESTABLE)
def test_what_cannot_be_tested_is_inconclusive(reason):
    with pytest.raises(GradcheckInconclusive, match=reason) as caught:
        gradcheck(*UNTESTABLE[reason])
    assert not isinstance(caught.value, AssertionError)


def test_second_derivatives():
    assert gradcheck(primitive(np.exp).defvjp(lambda g, out, x: g * out), X, order=2).order == 2
    assert gradcheck(lambda a, b: np.tanh(a @ b), X.reshape(2, 3), X[:3], order=3)
    assert gradcheck(lambda x: nn.relu(x) ** 2 + abs(x), [0.0, 1.0], order=2).kinks == ["x[0]"]


def test_a_wrong_second_derivative_fails_only_at_order_2():
    cosine = primitive(np.cos).defvjp(lambda g, out, x: g * np.sin(x))
    sine = primitive(np.sin).defvjp(lambda g, out, x: g * cosine(x))
    assert gradcheck(sine, X)
    with pytest.raises(GradcheckError, match="second derivative by x") as caught:
        gradcheck(sine, X, order=2)
    assert caught.value.operation == "cos"
