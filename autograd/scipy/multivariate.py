"""The distributions of vectors. As in SciPy, parameters that make no sense raise an error."""

import math
from typing import Any

import numpy as np
from scipy import stats

from ..extend import check, peek
from ..ops import Value
from ..ops import special as ops
from .families import Distribution, flat_if_impossible
from .forwarding import doubles, has_operand
from .linalg import cholesky, solve_triangular

LOG_2PI = math.log(2 * math.pi)


def _dimension(mean: Value, cov: Any) -> int:
    if mean is not None:
        mean = doubles(mean)
        if mean.ndim > 1:
            raise ValueError(
                f"the mean must be a vector, not of shape {mean.shape}: for many, pass x - means"
            )
        return int(mean.size)
    shape = cov.shape if isinstance(cov, stats.Covariance) else doubles(cov).shape
    return int(shape[0]) if len(shape) > 1 else 1


def _factor(cov: Value, n: int, allow_singular: bool) -> Value:
    """The Cholesky factor of a covariance that is given as a number, a diagonal or a matrix."""
    if allow_singular:
        raise TypeError(
            "allow_singular=True needs a plain covariance, since the density jumps where the rank changes: "
            "leave it out, and add a little to the diagonal, as in cov + 1e-8 * np.eye(n)"
        )
    cov = doubles(cov)
    if cov.shape not in ((), (n,), (n, n)):
        raise ValueError(f"a covariance of shape {cov.shape} does not fit a mean of length {n}")
    return cholesky(cov if cov.ndim == 2 else cov * np.eye(n), lower=True)


def _with_plain_covariance(rows: Value, cov: Any, allow_singular: bool) -> Value:
    """The log-density about 0. SciPy factors the covariance, which may be singular."""
    n = rows.shape[-1]
    cov = stats.multivariate_normal(np.zeros(n), cov, allow_singular).cov_object
    whitening = cov.whiten(np.eye(n))
    out = -(cov.rank * LOG_2PI + cov.log_pdet + ((rows @ whitening) ** 2).sum(-1)) / 2
    if cov.rank == n:
        return out
    variances, axes = np.linalg.eigh(cov.covariance)
    tolerance = 1e9 * np.finfo(float).eps * variances[-1]  # SciPy's
    return np.where(np.linalg.norm(rows @ axes[:, : n - cov.rank], axis=-1) < tolerance, out, -np.inf)


class MultivariateNormal(Distribution):
    """The normal distribution of vectors. Only the lower triangle of `cov` is read."""

    def logpdf(self, x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
        """The logarithm of the density, for each vector along the last axis of x."""
        if not has_operand([x, mean, cov]):
            return self.scipy.logpdf(x, mean, cov, allow_singular)
        x, n = doubles(x), _dimension(mean, cov)
        x = x[..., None] if x.ndim == 0 or (x.ndim == 1 and n == 1) else x
        if x.shape[-1] not in (1, n):
            raise ValueError(
                f"x of shape {x.shape} must have the distribution's {n} entries on its last axis"
            )
        offsets = x - (np.zeros(n) if mean is None else doubles(mean))
        rows = offsets.reshape(-1, n)
        if has_operand(cov):
            low = _factor(cov, n, allow_singular)
            white = solve_triangular(low, rows.T, lower=True, check_finite=False)
            out = -(n * LOG_2PI + (white**2).sum(0)) / 2 - np.log(np.diagonal(low)).sum()
        else:
            out = _with_plain_covariance(rows, cov, allow_singular)
        return out.reshape(offsets.shape[:-1]).squeeze()

    def pdf(self, x: Value, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
        """The density, for each vector along the last axis of x."""
        return np.exp(self.logpdf(x, mean, cov, allow_singular))

    def entropy(self, mean: Value = None, cov: Value = 1, allow_singular: bool = False) -> Value:
        """The differential entropy, in nats."""
        n = _dimension(mean, cov)
        if not has_operand(cov):
            return self.scipy(np.zeros(n), cov, allow_singular).entropy()
        return n * (LOG_2PI + 1) / 2 + np.log(np.diagonal(_factor(cov, n, allow_singular))).sum()


class Dirichlet(Distribution):
    """The distribution of proportions. They lie along the first axis of x, and the last may be left out."""

    def _checked(self, x: Value, alpha: Value) -> tuple[Value, Value, Value]:
        """A row of x for each draw, alpha, and the logarithm of the density's constant."""
        x, alpha = doubles(x), doubles(alpha)
        if alpha.ndim != 1 or x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
            raise ValueError(
                f"x of shape {x.shape} needs a row for each entry of the vector alpha {alpha.shape}, "
                "or for all but the last"
            )
        if len(x) < len(alpha):
            x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
        p, a = peek(x).T, peek(alpha)
        wrong = (a <= 0) | (p < 0) | (p > 1) | ((p == 0) & (a < 1)) | (abs(p.sum(-1) - 1) > 1e-9)[..., None]
        check(~wrong, self.scipy.logpdf, peek(x), a)  # which says what is wrong
        return x.T, alpha, ops.gammaln(alpha.sum()) - ops.gammaln(alpha).sum()

    def logpdf(self, x: Value, alpha: Value) -> Value:
        """The logarithm of the density."""
        if not has_operand([x, alpha]):
            return self.scipy.logpdf(x, alpha)
        x, alpha, constant = self._checked(x, alpha)
        return flat_if_impossible(ops.xlogy(alpha - 1, x).sum(-1) + constant).squeeze()

    def pdf(self, x: Value, alpha: Value) -> Value:
        """The density."""
        if not has_operand([x, alpha]):
            return self.scipy.pdf(x, alpha)
        x, alpha, constant = self._checked(x, alpha)
        edge = x == 0
        logarithm = ops.xlogy(alpha - 1, np.where(edge, 1, x)).sum(-1, keepdims=True) + constant
        return ops.exp_times_power(logarithm / len(alpha), edge, x, alpha - 1).prod(-1).squeeze()
