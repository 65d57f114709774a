"""The formulas of the distributions of one variable, in standard form, inside their supports."""

import math

import numpy as np

from ..ops import Value
from ..ops import special as ops
from .families import Continuous, Discrete, count

LOG_SQRT_2PI, LN2 = math.log(ops.SQRT_2PI), math.log(2)


def _normal(z: Value) -> Value:
    return -(z**2) / 2 - LOG_SQRT_2PI


def _gamma(z: Value, a: Value) -> Value:
    return ops.xlogy(a - 1, z) - z - ops.gammaln(a)


class Symmetric(Continuous):
    def _sf(self, z: Value, *shapes: Value) -> Value:
        return self._cdf(-z, *shapes)

    def _logsf(self, z: Value, *shapes: Value) -> Value:
        return self._logcdf(-z, *shapes)

    def _isf(self, q: Value, *shapes: Value) -> Value:
        return -self._ppf(q, *shapes)


class Normal(Symmetric):
    """The normal distribution, with mean `loc` and standard deviation `scale`."""

    _logpdf = staticmethod(_normal)
    _cdf = staticmethod(ops.ndtr)
    _logcdf = staticmethod(ops.log_ndtr)
    _ppf = staticmethod(ops.ndtri)


class StudentT(Symmetric):
    """Student's t distribution, with the shape `df`."""

    _logpdf = staticmethod(ops.t_log_density)
    _cdf = staticmethod(lambda z, df: ops.stdtr(df, z))
    _ppf = staticmethod(lambda q, df: ops.stdtrit(df, q))


class Laplace(Symmetric):
    """The Laplace, or double exponential, distribution."""

    _logpdf = staticmethod(lambda z: -abs(z) - LN2)
    _cdf = staticmethod(lambda z: np.where(z > 0, 1 - np.exp(-z) / 2, np.exp(z) / 2))
    _logcdf = staticmethod(lambda z: np.where(z > 0, np.log1p(-np.exp(-z) / 2), z - LN2))
    _ppf = staticmethod(lambda q: np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)))


class Exponential(Continuous):
    """The exponential distribution, whose rate is `1 / scale`."""

    low = 0.0
    _logpdf = _logsf = staticmethod(lambda z: -z)
    _cdf = staticmethod(lambda z: -np.expm1(-z))
    _sf = staticmethod(lambda z: np.exp(-z))
    _ppf = staticmethod(lambda q: -np.log1p(-q))
    _isf = staticmethod(lambda q: -np.log(q))


class LogNormal(Continuous):
    """The distribution whose logarithm is normal, with mean `log(scale)` and standard deviation `s`."""

    low = 0.0
    _inside = staticmethod(lambda z: ~((z <= 0) | np.isinf(z)))
    _logpdf = staticmethod(lambda z, s: _normal(np.log(z) / s) - np.log(z) - np.log(s))
    _cdf = staticmethod(lambda z, s: ops.ndtr(np.log(z) / s))
    _sf = staticmethod(lambda z, s: ops.ndtr(-np.log(z) / s))
    _logcdf = staticmethod(lambda z, s: ops.log_ndtr(np.log(z) / s))
    _logsf = staticmethod(lambda z, s: ops.log_ndtr(-np.log(z) / s))
    _ppf = staticmethod(lambda q, s: np.exp(s * ops.ndtri(q)))
    _isf = staticmethod(lambda q, s: np.exp(-s * ops.ndtri(q)))


class Gamma(Continuous):
    """The gamma distribution, with the shape `a`. Its rate is `1 / scale`."""

    low = 0.0
    _logpdf = staticmethod(_gamma)
    _pdf = staticmethod(lambda x, scale, a: ops.gamma_density(x, a, scale))
    _cdf = staticmethod(lambda z, a: ops.gammainc(a, z))
    _sf = staticmethod(lambda z, a: ops.gammaincc(a, z))
    _ppf = staticmethod(lambda q, a: ops.gammaincinv(a, q))
    _isf = staticmethod(lambda q, a: ops.gammainccinv(a, q))


class ChiSquared(Continuous):
    """The chi-squared distribution, with the shape `df`."""

    low = 0.0
    _logpdf = staticmethod(lambda z, df: _gamma(z / 2, df / 2) - LN2)
    _pdf = staticmethod(lambda x, scale, df: ops.gamma_density(x, df / 2, 2 * scale))
    _cdf = staticmethod(lambda z, df: ops.gammainc(df / 2, z / 2))
    _sf = staticmethod(lambda z, df: ops.gammaincc(df / 2, z / 2))
    _ppf = staticmethod(lambda q, df: 2 * ops.gammaincinv(df / 2, q))
    _isf = staticmethod(lambda q, df: 2 * ops.gammainccinv(df / 2, q))


class Beta(Continuous):
    """The beta distribution, with the shapes `a` and `b`."""

    low, high = 0.0, 1.0
    _logpdf = staticmethod(lambda z, a, b: ops.xlogy(a - 1, z) + ops.xlog1py(b - 1, -z) - ops.betaln(a, b))
    _pdf = staticmethod(lambda x, scale, a, b: ops.beta_density(x, a, b, scale))
    _cdf = staticmethod(lambda z, a, b: ops.betainc(a, b, z))
    _sf = staticmethod(lambda z, a, b: ops.betaincc(a, b, z))
    _ppf = staticmethod(lambda q, a, b: ops.betaincinv(a, b, q))
    _isf = staticmethod(lambda q, a, b: ops.betainccinv(a, b, q))


def _log_trials(successes: Value, failures: Value, p: Value) -> Value:
    """log(p**successes * (1 - p)**failures). Unlike xlogy, np.log starts from the logits of a sigmoid."""
    hits = np.where(successes == 0, 0, successes * np.log(p))
    return hits + np.where(failures == 0, 0, failures * np.log1p(-p))


class Poisson(Discrete):
    """The Poisson distribution, with mean `mu`."""

    _valid = staticmethod(lambda mu: mu >= 0)
    _logpmf = staticmethod(lambda k, mu: ops.xlogy(k, mu) - ops.gammaln(k + 1) - mu)
    _pmf = staticmethod(lambda k, mu: ops.gamma_density(mu, k + 1))
    _cdf = staticmethod(lambda k, mu: ops.gammaincc(k + 1, mu))
    _sf = staticmethod(lambda k, mu: ops.gammainc(k + 1, mu))


class Bernoulli(Discrete):
    """One trial, which gives 1 with probability `p`."""

    _valid = staticmethod(lambda p: (p >= 0) & (p <= 1))
    _largest = staticmethod(lambda p: 1)
    _logpmf = staticmethod(lambda k, p: _log_trials(k, 1 - k, p))
    _pmf = staticmethod(lambda k, p: k * p + (1 - k) * (1 - p))
    _cdf = staticmethod(lambda k, p: 1 - p + k)  # k is 0, or NaN
    _sf = staticmethod(lambda k, p: p + k)


class Binomial(Discrete):
    """The number of successes in `n` trials, each with probability `p`."""

    counts = ("k", "loc", "n")
    _valid = staticmethod(lambda n, p: (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1))
    _largest = staticmethod(lambda n, p: n)
    _pmf = staticmethod(lambda k, n, p: ops.beta_density(p, k + 1, count(n) - k + 1) / (n + 1))
    _cdf = staticmethod(lambda k, n, p: ops.betaincc(k + 1, n - k, p))
    _sf = staticmethod(lambda k, n, p: ops.betainc(k + 1, n - k, p))

    def _logpmf(self, k: Value, n: Value, p: Value) -> Value:
        ways = ops.gammaln(count(n) + 1) - (ops.gammaln(k + 1) + ops.gammaln(n - k + 1))
        return ways + _log_trials(k, n - k, p)


class NegativeBinomial(Discrete):
    """The number of failures before success number `n`, which need not be whole, with probability `p`."""

    _valid = staticmethod(lambda n, p: (np.minimum(n, p) > 0) & (p <= 1))
    _pmf = staticmethod(lambda k, n, p: ops.beta_density(p, n, k + 1) * p / (n + k))
    _cdf = staticmethod(lambda k, n, p: ops.betainc(n, k + 1, p))
    _sf = staticmethod(lambda k, n, p: ops.betaincc(n, k + 1, p))

    def _logpmf(self, k: Value, n: Value, p: Value) -> Value:
        ways = np.where(k == 0, 0, -ops.betaln(n, k + 1) - np.log(n + k))
        return ways + _log_trials(n, k, p)
