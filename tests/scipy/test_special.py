"""scipy.special on Tensors: SciPy's values, and derivatives against mpmath's, in the tails too."""

import re
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from autograd import Tensor, grad, jit
from autograd.ops.special import SCIPY
from autograd.scipy import special as ours
from tests.shared.common import T, close, gradient

INF, NAN = np.inf, np.nan
POINTS = np.array([-INF, -800, -2, -1, -0.5, 0, 1e-300, 0.3, 0.5 + 1e-12, 1, 2, 40, 1e300, INF, NAN])


@pytest.mark.parametrize("f", SCIPY, ids=lambda f: f.__name__)
@np.errstate(all="ignore")
@pytest.mark.filterwarnings("ignore:floating point number truncated")
def test_values_and_dtypes_are_scipys(f):
    points = POINTS[np.isnan(POINTS) | (abs(POINTS) < 100)] if f.nin > 1 and f.__name__[0] != "x" else POINTS
    for dtype, tolerance in ((np.float64, 1e-14), (np.float32, 1e-6)):
        args = np.meshgrid(*[points.astype(dtype)] * f.nin)
        found = f(*map(T, args)).data
        np.testing.assert_allclose(found, f(*args), tolerance, np.finfo(dtype).tiny, strict=True)
    whole = [np.arange(3)] * f.nin
    np.testing.assert_allclose(f(*map(Tensor, whole)).data, f(*whole), 1e-14, strict=True)


def normal_quantile(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), special.ndtri(float(p)))


DERIVATIVES = {
    "gammaln": (special.gammaln, lambda x: mp.log(abs(mp.gamma(x))), [-2.5, 1e-8, 3, 1e9]),
    "rgamma": (special.rgamma, mp.rgamma, [-20, -3, -3 + 1e-9, -1, 0, 0.5, 30]),
    "betaln": (lambda a: special.betaln(a, 0.5), lambda a: mp.log(mp.beta(a, 0.5)), [1e-5, 199, 201]),
    "erfc": (special.erfc, mp.erfc, [-6, 25]),
    "erfcx": (special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-5, 0, 14, 15, 1e6]),
    "ndtr": (special.ndtr, mp.ncdf, [-37, 7]),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), [-1e6, -21, -19, 0, 8]),
    "ndtri": (special.ndtri, normal_quantile, [1e-20, 0.3]),
    "logit": (special.logit, lambda p: mp.log(p / (1 - p)), [1e-20, 0.4, 1 - 1e-12]),
    "log_expit": (special.log_expit, lambda z: -mp.log1p(mp.exp(-z)), [-3, 50]),
    "xlogy": (lambda y: special.xlogy(0, y), lambda y: 0 * y, [-1, 0, 2]),
    "xlog1py": (lambda y: special.xlog1py(0, y), lambda y: 0 * y, [-1]),
    "j0": (special.j0, mp.j0, [0, 1e-9, 30]),
    "j1": (special.j1, mp.j1, [0, -2]),
    "i0": (special.i0, lambda x: mp.besseli(0, x), [0, -50]),
    "i1": (special.i1, lambda x: mp.besseli(1, x), [0]),
    "jv": (lambda x: special.jv(np.uint8(0), x), mp.j0, [0, 1]),
    "iv": (lambda x: special.iv(2, x), lambda x: mp.besseli(2, x), [0, -1]),
    "ive": (lambda x: special.ive(1, x), lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [-2, 50]),
    "gammainc 1": (lambda x: special.gammainc(1, x), lambda x: -mp.expm1(-x), [0, 50]),
    "gammainc 2": (lambda x: special.gammaincc(2, x), lambda x: (1 + x) * mp.exp(-x), [0, 500]),
    "betainc": (lambda x: special.betainc(2, 2, x), lambda x: x * x * (3 - 2 * x), [0, 1]),
}


@pytest.mark.parametrize(("f", "exact", "points"), DERIVATIVES.values(), ids=DERIVATIVES)
def test_two_derivatives_in_the_tails_and_at_the_edges(f, exact, points):
    for x in map(float, points):
        with mp.workdps(70):
            expected = [float(mp.diff(exact, x, n, h=mp.mpf(10) ** -40)) for n in (1, 2)]
        np.testing.assert_allclose([grad(f)(x), grad(grad(f))(x)], expected, 2e-10, 1e-30 * (x in (0, 1)))


def test_slopes_that_would_cancel_or_overflow():
    close(grad(special.betaln)(1e12, 2.0), -1 / 1e12 - 1 / (1e12 + 1))
    close(gradient(special.log_ndtr, [-1e200, 50, INF]), [1e200, 0, 0])
    close(gradient(lambda x: special.betainc(900, 900, x), [0.0, 1.0]), [0, 0])
    assert [grad(grad(f))(INF) for f in (special.ndtr, special.log_ndtr)] == [0, 0]
    assert grad(special.gammainc, 1)(2, INF) == 0
    close(gradient(special.entr, [-1.0, 0.0, 1.0]), [0, INF, -1])


@pytest.mark.parametrize("f", [special.jv, special.yn, special.gammainc, special.stdtr, ours.polygamma])
@pytest.mark.parametrize("compiled", [lambda f: f, jit], ids=["eager", "jit"])
def test_a_parameter_without_a_derivative_is_refused_only_if_asked_for(f, compiled):
    with pytest.raises(TypeError, match="no derivative with respect to"):
        compiled(grad(f))(2.0, 1.5)
    close(compiled(grad(f, 1))(2.0, 1.5), grad(lambda x: f(2, x))(1.5))


@pytest.mark.parametrize("f", [special.xlogy, special.xlog1py, special.betaln, special.gammainc, special.jv])
def test_a_narrow_constant_costs_no_digits(f):
    for narrow in (np.float32(0.1), np.uint8(255), np.True_):
        close(grad(f, 1)(narrow, 250.0), grad(f, 1)(float(narrow), 250.0))
        if f not in (special.gammainc, special.jv):
            close(grad(f)(250.0, narrow), grad(f)(250.0, float(narrow)))
    single = np.ones(2, np.float32)
    assert f(2.0, T(single)).dtype == f(2.0, single).dtype and f(T(single), 2.0).dtype == f(single, 2.0).dtype


def test_a_number_at_a_pole_under_jit():
    assert jit(special.logit)(1.0) == INF


def test_expit_is_the_sigmoid():
    assert np.log(1 - special.expit(T(1000.0))).item() == -1000


def test_scipy_is_loaded_by_the_user_alone():
    program = """if True:
        import sys, autograd, nn
        assert "scipy" not in sys.modules
        from scipy.special import gammaln
        slope = autograd.jit(autograd.grad(gammaln))
        assert [round(slope(1.0), 4) for _ in range(4)] == [-0.5772] * 4
        assert "scipy.stats" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True)


A = np.array([[1.0, -2.0, 800.0], [-INF, 0.5, 0.1], [-INF, -INF, -INF]])


@pytest.mark.parametrize("b", [None, 2, np.array([1, 0, 0.5]), np.array([[1], [-1], [2]])])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
def test_logsumexp(axis, b):
    for keepdims in (False, True):
        found = ours.logsumexp(T(A), axis, b, keepdims).data
        np.testing.assert_allclose(found, special.logsumexp(A, axis, b, keepdims), 1e-14, strict=True)
    found = ours.logsumexp(T(A[:2]), axis, None if b is None else -np.ones(3), return_sign=True)
    expected = special.logsumexp(A[:2], axis, None if b is None else -np.ones(3), return_sign=True)
    close([x.data for x in found], expected)


def test_logsumexp_with_weights_of_zero_and_impossible_rows():
    da, db = gradient(lambda a, b: ours.logsumexp(a, -1, b), [[0, 1, INF], [-INF] * 3], [2.0, 0, 0])
    close(da, [[1, 0, 0], [0, 0, 0]])
    close(db[:2], [0.5, np.e / 2])


def test_the_other_functions():
    x = np.array([[1.5, 2.0], [4.0, 30.0]])
    for name, args in ("softmax", ()), ("log_softmax", (0,)), ("multigammaln", (3,)):
        close(getattr(ours, name)(T(x), *args).data, getattr(special, name)(x, *args))
    close(ours.polygamma([0, 2], T(x)).data, special.polygamma([0, 2], x))
    close(ours.logsumexp(T([0.0, -40.0])).data, np.exp(-40))
    close(ours.logsumexp([T(1.0), 2.0]).data, np.logaddexp(1, 2))
    with pytest.raises(ValueError, match="condition"):
        ours.multigammaln(T(x), 4)
    assert type(ours.softmax([1, 2])) is np.ndarray and ours.comb is special.comb


def test_the_manual_lists_the_ufuncs():
    page = (Path(__file__).parents[2] / "docs" / "scipy.md").read_text("utf-8").split("## Distributions")[0]
    names = " ".join(re.findall(r"^\|.*\| `(.*)` \|$", page, re.MULTILINE)).split()
    assert {getattr(special, name) for name in names} == SCIPY.keys()
