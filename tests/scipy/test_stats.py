"""The distributions against SciPy's: everywhere in value, and by differences in every parameter."""

import copy

import numpy as np
import pytest
from scipy import special
from scipy import stats as theirs

from autograd import Tensor, derive, grad, gradcheck, hessian, jit
from autograd.scipy import stats
from tests.formulas.reading import compiled
from tests.shared.common import T, close, gradient

INF, NAN = np.inf, np.nan
CONTINUOUS = {"norm": (), "t": (3.5,), "laplace": (), "expon": (), "lognorm": (0.7,)}
CONTINUOUS |= {"gamma": (2.5,), "chi2": (3.0,), "beta": (2.5, 1.5)}
DISCRETE = {"poisson": (2.5,), "bernoulli": (0.3,), "binom": (7, 0.3), "nbinom": (2.5, 0.3)}
TAILS = ["cdf", "sf", "logcdf", "logsf"]
X = np.array([-INF, -300, -30, -1, 0, 1e-20, 0.3, 0.5, 1 - 1e-12, 1, 2, 7, 30, 300, INF, NAN])


def same(name, method, *args, **kwargs):
    with np.errstate(all="ignore"):
        expected, cdf = (getattr(getattr(theirs, name), m)(*args, **kwargs) for m in (method, "cdf"))
    found = getattr(getattr(stats, name), method)(*map(T, args), **kwargs).data
    if method.endswith(("pdf", "pmf")):  # at infinity, some of SciPy's formulas give NaN for 0
        infinite = np.isinf(args[0]) & np.isnan(expected) & ~np.isnan(found)
        expected = np.where(infinite, -INF if "log" in method else 0, expected)
    if method == "logcdf":  # SciPy's can give 0 for parameters that make no sense
        expected = np.where(np.isnan(cdf), NAN, expected)
    rounding = 3e-16 * (name in DISCRETE and "log" in method)  # of SciPy's log(cdf) near 1
    np.testing.assert_allclose(found, expected, 2e-12, rounding or 1e-300, err_msg=method, strict=True)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_values(name):
    shapes = np.meshgrid(*[[-1, 0, 0.5, 1, 2, 60.5, NAN]] * len(CONTINUOUS[name]))
    shapes = [x.reshape(-1, 1) for x in shapes]
    for method in ["pdf", "logpdf", *TAILS]:
        same(name, method, X, *shapes)
        same(name, method, X, *CONTINUOUS[name], 0.5, [[1.5], [0], [-1]])
    for method in ("ppf", "isf"):
        same(name, method, np.array([-1, 0, 1e-30, 0.3, 0.9, 1, 2, NAN]), *CONTINUOUS[name], 0.5, [[2], [-1]])


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_values(name):
    grids = [[-1, 0, 1, 2.5, 7, 40], [-0.1, 0, 1e-20, 0.3, 1, 2.5, NAN]][-len(DISCRETE[name]) :]
    shapes = [x.reshape(-1, 1) for x in np.meshgrid(*grids)]
    for method in ["pmf", "logpmf", *TAILS]:
        same(name, method, X[~np.isinf(X)], *shapes)
        same(name, method, X, *DISCRETE[name], loc=1)


def differences(f, p, h=1e-6):
    return np.array([(f(p + step) - f(p - step)) / (2 * h) for step in h * np.eye(len(p))])


def agree(f, p):
    """The gradient and the Hessian against differences of SciPy's own values."""
    np.testing.assert_allclose(grad(f)(p), differences(f, p), 1e-6, 1e-8, equal_nan=False)
    np.testing.assert_allclose(hessian(f)(p), differences(grad(f), p), 1e-6, 1e-7, equal_nan=False)


def total(y):
    """As in a mixture, where what is impossible under one part is not under another."""
    return np.logaddexp(y, -1).sum()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_derivatives_with_entries_outside_the_support(name):
    dist, shapes = getattr(stats, name), CONTINUOUS[name]
    x = np.array([-INF, -2, 0.4, 1.1, 6])
    for method in ("pdf", "logpdf"):
        agree(lambda p, m=method: total(getattr(dist, m)(x, *p)), np.array([*shapes, 0.1, 1.3]))
    for method in TAILS:
        agree(lambda p, m=method: total(getattr(dist, m)([*x, INF], *shapes, *p)), np.array([0.1, 1.3]))


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_derivatives_with_entries_outside_the_support(name):
    dist, (*fixed, last) = getattr(stats, name), DISCRETE[name]
    k = np.array([-1, 0, 0.5, 1, 4, 7, 9])
    for method in ["pmf", "logpmf", *TAILS]:
        agree(lambda p, m=method: total(getattr(dist, m)(k, *fixed, *p)), np.array([last]))
    if name == "nbinom":
        agree(lambda p: total(dist.logpmf(k, *p) + dist.pmf(k, *p)), np.array(DISCRETE[name]))


@pytest.mark.parametrize("name", CONTINUOUS)
def test_quantiles(name):
    dist, shapes = getattr(stats, name), CONTINUOUS[name]
    fixed, free = ((), shapes) if name == "lognorm" else (shapes, ())
    both = lambda q, *p: dist.ppf(q, *fixed, *p) + 2 * dist.isf(q, *fixed, *p)
    agree(lambda p: both(*p), np.array([0.3, *free, 0.1, 1.3]))


@pytest.mark.parametrize("a", [1.0, 1.5, 2.0, 900.0])
def test_data_on_the_edge(a):
    for dist, shapes in (stats.gamma, (a,)), (stats.beta, (a, 900.0)), (stats.chi2, (2 * a,)):
        for method in ("pdf", "logpdf", "cdf"):
            f = getattr(dist, method)
            agree(lambda p, f=f, shapes=shapes: total(f(0.0, *shapes, scale=p[0])), np.array([1.3]))


def test_slopes_at_the_edge():
    close(gradient(lambda x: stats.gamma.pdf(x, [1, 2, 3], scale=2), np.zeros(3)), [-1 / 4, 1 / 4, 0])
    close(gradient(lambda x: stats.beta.pdf(x, 2, 2), [0.0, 1.0]), [6, -6])
    close(gradient(lambda mu: stats.poisson.pmf([0, 1, 2], mu), np.zeros(3)), [-1, 1, 0])
    close(gradient(lambda mu: stats.poisson.logpmf(0, mu), 0.0), -1)
    close(gradient(lambda p: stats.binom.pmf([0, 1, 3, 4], 4, p), [0.0, 0, 1, 1]), [-4, 4, -4, 4])
    close(gradient(lambda p: stats.binom.logpmf([0, 4], 4, p), [0.0, 1.0]), [-4, 4])
    close(gradient(lambda x: stats.dirichlet.pdf(x, [2, 2]), [0.0]), [6])


def test_a_saturated_sigmoid_keeps_its_logits():
    close(gradient(lambda z: stats.bernoulli.logpmf([0, 1], special.expit(z)), [900.0, -900.0]), [-1, 1])


def test_nonsense_gives_nan_in_the_gradient_too_unless_it_is_left_out():
    assert np.isnan(grad(lambda s: stats.norm.logpdf(1.0, 0, s))(-1.0))
    y = np.array([0.5, NAN, 2.0])
    agree(lambda p: np.where(np.isnan(y), 0, stats.t.logpdf(y, *p)).sum(), np.array([3.0, 0.1, 1.3]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: stats.gamma.cdf(1.0, x),
        lambda x: stats.t.logsf(1.0, x),
        lambda x: stats.beta.ppf(0.5, 1, x),
        lambda x: stats.nbinom.sf(1, x, 0.5),
        lambda x: stats.binom.logpmf(1, x, 0.5),
        lambda x: stats.binom.cdf(1, x, 0.5),
        lambda x: stats.poisson.logpmf(x, 1.0),
    ],
)
def test_what_has_no_derivative_is_refused(f):
    with pytest.raises(TypeError, match="no derivative"):
        grad(f)(2.0)


def test_compiled_code_and_source_follow_data_out_of_the_support():
    def f(p, x):
        return total(stats.gamma.logpdf(x, p[0], scale=p[1]) + stats.lognorm.logsf(x, p[0]))

    p, inside, outside = np.array([2.5, 1.3]), np.array([1.0, 2.0, 3.0]), np.array([-1.0, 0.0, 3.0])
    fast = jit(grad(f))
    for x in (inside, inside, inside, outside):
        close(fast(p, x), grad(f)(p, x))
    source = compiled(derive(f(T(p, name="p"), Tensor(inside, name="x"))))
    close(source(p=p, x=outside)[1]["p"], grad(f)(p, outside))


def test_scipys_ways_of_calling():
    mu = T(0.5)
    frozen = stats.gamma(2, loc=mu, scale=3)
    close(frozen.logpdf(x=[1, 2]).data, theirs.gamma.logpdf([1, 2], 2, 0.5, 3))
    close(stats.binom.pmf(p=mu, n=3, k=True).data, 0.375)
    close(stats.norm.logpdf(0, [mu, 1]).data, theirs.norm.logpdf(0, [0.5, 1]))
    plain = copy.deepcopy(stats.norm(1, 2))
    assert plain.logpdf(0) == theirs.norm(1, 2).logpdf(0) and plain.std() == 2
    assert stats.norm.fit([1, 3]) == (2, 1) and stats.cauchy is theirs.cauchy
    with pytest.raises(TypeError, match="'a'"):
        stats.gamma.pdf(mu)


COV = np.array([[2.0, 9.0], [0.5, 1.0]])  # the 9 is not read


@pytest.mark.parametrize(
    ("shape", "mean", "cov"),
    [
        ((2,), [1, 2], COV),
        ((3, 1, 2), None, COV),
        ((1, 2), [1, 2], 2.0),
        ((3, 2), [1, 2], [1.0, 3.0]),
        ((3,), 1.0, 2.0),
        ((), None, 2.0),
    ],
)
def test_multivariate_normal(shape, mean, cov):
    x, cov = np.random.default_rng(0).normal(size=shape), np.array(cov)
    expected = theirs.multivariate_normal(mean, cov)
    for given in (cov, T(cov)):
        close(stats.multivariate_normal(mean, given).logpdf(T(x)).data, expected.logpdf(x))
    close(stats.multivariate_normal(mean, T(cov)).entropy().data, expected.entropy())
    assert gradcheck(lambda x, cov: stats.multivariate_normal.pdf(x, mean, cov), x, cov)


def test_a_singular_covariance():
    x, cov = np.array([[1.0, 1.0], [1.0, 0.0]]), np.ones((2, 2))
    found = stats.multivariate_normal.logpdf(T(x), cov=cov, allow_singular=True)
    close(found.data, theirs.multivariate_normal.logpdf(x, cov=cov, allow_singular=True))
    with pytest.raises(np.linalg.LinAlgError):
        stats.multivariate_normal.logpdf(x, cov=T(cov))
    with pytest.raises(TypeError, match="diagonal"):
        stats.multivariate_normal.logpdf(x, cov=T(cov), allow_singular=True)


def test_dirichlet():
    x, alpha = np.array([[0.2, 0.0, 0.1], [0.3, 0.5, 0.1], [0.5, 0.5, 0.8]]), np.array([2.0, 0.5, 3.0])
    for given in (x, x[:2], x[:, 0], x[:, :1]):
        close(stats.dirichlet(T(alpha)).logpdf(given).data, theirs.dirichlet.logpdf(given, alpha))
        close(stats.dirichlet.pdf(T(given), alpha).data, theirs.dirichlet.pdf(given, alpha))
    agree(lambda a: total(stats.dirichlet.logpdf(x, a)) + stats.dirichlet.pdf(x, a).sum(), alpha)
    fast = jit(grad(lambda a, x: stats.dirichlet.logpdf(x, a)))
    for _ in range(3):
        fast(alpha, x[:, 0])
    with pytest.raises(ValueError, match="simplex"):
        fast(alpha, x[:, 0] / 2)
