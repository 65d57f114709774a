"""What a check says."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import special

from autograd import GradcheckError, gradcheck, primitive
from benchmarks.checker_cases import WRONG, with_element

rng = np.random.default_rng(0)
X, SQUARE = rng.normal(size=7), rng.normal(size=(3, 3))


def failure(f, *args, **options):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(f, *args, **options)
    return caught.value


def test_a_failure_names_the_argument_the_index_and_both_values():
    @primitive
    def scale(a, weights):
        return a * weights

    scale.defvjp(lambda g, out, a, w: g * w, lambda g, out, a, w: with_element(g * a, (1, 0), 3))
    error = failure(scale, [[1.0, 2.0], [5.0, 4.0]], np.ones((2, 2)))
    assert (error.argument, error.index, error.operation) == ("weights", (1, 0), "scale")
    assert (error.analytic, error.numerical) == pytest.approx((15, 5))
    words = " ".join(str(error).split())
    for part in (
        "weights[1, 0]",
        "analytic: 15",
        "numerical: 5",
        "elements off: 1 of 4",
        "input 1 (weights)",
    ):
        assert part in words
    assert isinstance(error, AssertionError)


def test_the_worst_element_is_the_one_shown():
    error = failure(np.sum, np.ones(5), grad=lambda x: np.array([1.1, 1, 1, 1.7, 0.8]))
    assert error.index == (3,)
    assert "3 of 5" in str(error)


def test_the_faulty_operation_is_picked_out_of_a_composed_function():
    good = primitive(np.sinh).defvjp(lambda g, out, x: g * np.cosh(x))
    bad = primitive(special.expit).defvjp(lambda g, out, x: g * out * (out - 1))
    error = failure(lambda w: good(w @ bad(good(w)).named("hidden")).sum(), SQUARE)
    assert error.operation == "expit"
    assert "computes hidden" in str(error)
    assert error.cause.startswith("wrong sign")


CAUSES = {
    "off by 0.01%": "1.0001 times",
    "a tiny gradient": "2 times too small",
    "wrong where saturated": "0 in places where it should not be",
    "a missing transpose": "a missing transpose",
    "g ignored": "the upstream gradient is ignored",
    "g ignored, one output": "the upstream gradient is ignored",
    "a missing sum": "a missing sum",
    "a sum over the wrong axis": "a sum over the wrong axis",
    "NaN": "NaN",
    "one element of 3,000": None,
    "wrong at a small scale": None,
}


@pytest.mark.parametrize("case", [case for case in WRONG if case.name in CAUSES], ids=lambda case: case.name)
def test_the_likely_cause_is_given_only_where_the_pattern_shows_it(case):
    error = failure(primitive(case.forward).defvjp(lambda g, out, x: case.rule(g, x)), case.x)
    assert CAUSES[case.name] in error.cause if CAUSES[case.name] else error.cause is None


def test_a_sum_for_a_mean_is_named():
    error = failure(lambda x: np.mean(x**2), X, grad=lambda x: 2 * x)
    assert "7 times too large" in error.cause
    assert "division by m missing" in error.cause


def test_swapped_rules_are_named():
    product = primitive(np.multiply).defvjp(lambda g, out, a, b: g * a, lambda g, out, a, b: g * b)
    assert "mixed up" in failure(product, X, X**2).cause


def test_a_rule_of_the_wrong_shape_is_named():
    row_sums = primitive(lambda b: b + SQUARE).defvjp(lambda g, out, b: g.sum(axis=1))
    error = failure(row_sums, np.ones((3, 1)))
    assert "shape (3,), but that input has (3, 1)" in str(error)
    assert "keepdims" in error.cause


def test_a_pass_is_true_and_tells_of_kinks_and_of_what_was_held_fixed():
    report = gradcheck(lambda x, picks: abs(x)[picks], [2.0, 0.0, -1.0], np.array([0, 1, 2]))
    assert report
    assert (report.checked, report.fixed, report.kinks) == ({"x": (3,)}, ["picks"], ["x[1]"])
    assert "kink at x[1]" in str(report)
    assert gradcheck(abs, 1e-9).kinks == []


@pytest.mark.parametrize("offset", [0, 1e6, 1e10])
def test_an_error_above_the_stated_resolution_is_caught(offset):
    f = lambda x: np.sum(np.sin(x)) + offset
    resolution = gradcheck(f, X, grad=np.cos).resolution
    assert 0 < resolution < 0.05
    for i in range(X.size):
        assert failure(f, X, grad=lambda x, i=i: np.cos(x) + resolution * np.eye(7)[i]).index == (i,)


def test_under_pytest_a_failure_is_short_and_shows_none_of_our_frames(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "from autograd import gradcheck\n"
        "def test_it():\n"
        "    gradcheck(lambda x: x**2, 3.0, grad=lambda x: x)\n"
    )
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-q", "-rN"]
    out = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 times too small" in out
    assert "run.py" not in out
    assert len(out.splitlines()) <= 20


def test_an_operation_with_several_results_is_picked_out():
    both = primitive(lambda x: (np.sin(x), np.argmax(x), np.cos(x)))
    both.defvjp(lambda g, out, x: g[2] * out[0] - g[0] * out[2])
    error = failure(lambda x: both(2 * x)[0] + both(x)[2], X)
    assert (error.operation, error.cause[:10]) == (both.name, "wrong sign")
