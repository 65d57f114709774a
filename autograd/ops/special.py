"""The ufuncs of scipy.special. This loads SciPy, so it is imported only once one of them is called."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .activations import finite_max, logsumexp, sigmoid, softplus
from .base import NUMPY, Op, Rule, Value, define
from .counts import NoDerivative, xdivy
from .gaussian import normal_density
from .reductions import Axes

SCIPY: dict[np.ufunc, Callable[..., Any]] = {special.expit: sigmoid}  # SciPy's ufunc -> ours
SCIPY |= {getattr(special, name): NUMPY[getattr(np, name)] for name in ("log1p", "expm1")}

SQRT2, SQRT_PI, SQRT_2PI = math.sqrt(2), math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _cast(x: Value, dtype: Any) -> Value:
    return x if type(x) in (int, float, bool) else x.astype(dtype, copy=False)


def _in_double(rule: Rule) -> Rule:
    """SciPy works in double precision whatever it is given. A narrower order or shape must cost no digits."""
    if isinstance(rule, NoDerivative):
        return rule
    return lambda g, out, *inputs: rule(g, out, *[_cast(x, float) for x in inputs])


def ufunc(name: str, *rules: Rule, forward: Callable[..., Value] | None = None) -> Op:
    """Declare one of SciPy's ufuncs. With a `forward` in NumPy's operations, it compiles to native code."""
    theirs = getattr(special, name)
    op = SCIPY[theirs] = define(
        name,
        np.errstate(all="ignore")(forward) if forward else theirs,  # SciPy's do not warn
        *(rules if forward or len(rules) == 1 else map(_in_double, rules)),
        kind="elementwise",
        composite=forward is not None,
        spelling=f"scipy.special.{name}",
    )
    return op


def _helper(name: str, forward: Callable[..., Value], *rules: Rule) -> Op:
    return define(name, np.errstate(all="ignore")(forward), *rules, kind="elementwise", composite=True)


# Logarithms


def _logit(p: Value) -> Value:
    q = np.subtract(1.0, p)
    return np.where(p < 0.25, np.log(p / q), np.log1p((p - 0.5) * 2 / q))[()]


def _times(x: Value, logarithm: Callable[[Value], Value], y: Value) -> Value:
    single = all(getattr(v, "dtype", None) == np.float32 for v in (x, y))  # SciPy mixes no precisions
    y = y if single else _cast(y, float)
    return np.where((x == 0) & (y == y), 0, x * logarithm(y))[()]


xlogy = ufunc(
    "xlogy",
    lambda g, out, x, y: g * np.log(_cast(y, out.dtype)),
    lambda g, out, x, y: g * xdivy(x, y),
    forward=lambda x, y: _times(x, np.log, y),
)
xlog1py = ufunc(
    "xlog1py",
    lambda g, out, x, y: g * np.log1p(_cast(y, out.dtype)),
    lambda g, out, x, y: g * xdivy(x, 1 + _cast(y, out.dtype)),
    forward=lambda x, y: _times(x, np.log1p, y),
)
entr = ufunc(
    "entr",
    lambda g, out, x: np.where(x < 0, 0, -g * (np.log(x) + 1)),
    forward=lambda x: np.where(x < 0, -np.inf, 0.0 - xlogy(x, x))[()],
)
logit = ufunc("logit", lambda g, out, p: g / (p * (1 - p)), forward=_logit)
log_expit = ufunc("log_expit", lambda g, out, z: g * sigmoid(-z), forward=lambda z: -softplus(-1.0 * z))


@np.errstate(all="ignore")
def _logsumexp(z: Value, axis: Axes, keepdims: bool) -> Value:
    """It keeps the largest term, 1, out of the sum, so that a result near 0 has all its digits."""
    top = finite_max(z, axis)
    largest = (z == top).astype(z.dtype)
    rest = (np.exp(z - top) - largest).sum(axis, keepdims=keepdims)
    out = np.log1p(rest + (largest.sum(axis, keepdims=keepdims) - 1))
    return out + top.reshape(out.shape)


scipy_logsumexp = define("scipy_logsumexp", _logsumexp, *logsumexp.rules, composite=True)

# The gamma function and its relatives


def _digamma_difference(a: Value, b: Value) -> Value:
    """digamma(a + b) - digamma(a). For a large `a` they cancel, so subtract their series term by term."""
    u, v = np.divide(1.0, a), np.divide(1.0, a + b)
    series = np.log1p(b * u) + b * u * v * (1 / 2 + (u + v) * (1 / 12 - (u * u + v * v) / 120))
    return np.where((a > 200) & (a + b > 200), series, digamma(a + b) - digamma(a))[()]


def _rgamma_rule(g: Value, out: Value, x: Value) -> Value:
    # At gamma's poles -out * digamma(x) is 0 * inf. On their side, use 1/Γ(x) = Γ(1 - x) sin(πx) / π.
    left = x < 0.5
    y = np.where(left, 1 - x, x)
    return g * (np.where(left, gamma(y) * np.cos(np.pi * x), 0) - out * digamma(y))


polygamma: Op = define(
    "polygamma",
    lambda n, x: special.polygamma(n, x)[()],
    NoDerivative("the order n of polygamma(n, x)"),
    lambda g, out, n, x: g * polygamma(n + 1, x),
    kind="elementwise",
    spelling="scipy.special.polygamma",
)
digamma = ufunc("digamma", lambda g, out, x: g * polygamma(1, x))
digamma_difference = _helper(
    "digamma_difference",
    _digamma_difference,
    lambda g, out, a, b: g * (polygamma(1, a + b) - polygamma(1, a)),
    lambda g, out, a, b: g * polygamma(1, a + b),
)
gammaln = ufunc("gammaln", lambda g, out, x: g * digamma(x))
gamma = ufunc("gamma", lambda g, out, x: g * out * digamma(x))
rgamma = ufunc("rgamma", _rgamma_rule)
poch = ufunc(
    "poch",
    lambda g, out, a, m: g * out * digamma_difference(a, m),
    lambda g, out, a, m: g * out * digamma(a + m),
)
betaln = ufunc(
    "betaln",
    lambda g, out, a, b: -g * digamma_difference(a, b),
    lambda g, out, a, b: -g * digamma_difference(b, a),
)
beta = ufunc(
    "beta",
    lambda g, out, a, b: -g * out * digamma_difference(a, b),
    lambda g, out, a, b: -g * out * digamma_difference(b, a),
)

# The error function and the normal distribution


def _mills_excess(x: Value, ratio: Value) -> Value:
    """x + inverse_mills(x). Far to the left they cancel, and Laplace's continued fraction gives the sum."""
    fraction = 0.0
    for n in range(9, 0, -1):
        fraction = n / (fraction - x)
    return np.where(x < -20, fraction, x + ratio)


inverse_mills = _helper(  # the normal density over ndtr, both of which underflow on the left
    "inverse_mills",
    lambda x: (2 / SQRT_2PI) / erfcx(-x / SQRT2),
    lambda g, out, x: np.where(out == 0, 0, -g * out * _mills_excess(x, out)),
)
normal_pdf = _helper(  # flat at infinity, where an ordinal model has its outermost cut points
    "normal_pdf",
    normal_density,
    lambda g, out, x: np.where(out == 0, 0, -g * out * x),
)
erf = ufunc("erf", lambda g, out, x: g * (2 / SQRT_PI) * np.exp(-(x**2)))
erfc = ufunc("erfc", lambda g, out, x: -g * (2 / SQRT_PI) * np.exp(-(x**2)))
erfcx: Op = ufunc(
    "erfcx", lambda g, out, x: -g * SQRT2 * out * _mills_excess(-SQRT2 * x, inverse_mills(-SQRT2 * x))
)
erfinv = ufunc("erfinv", lambda g, out, y: g * (SQRT_PI / 2) * np.exp(out**2))
erfcinv = ufunc("erfcinv", lambda g, out, y: -g * (SQRT_PI / 2) * np.exp(out**2))
ndtr = ufunc("ndtr", lambda g, out, x: g * normal_pdf(x))
log_ndtr = ufunc("log_ndtr", lambda g, out, x: g * inverse_mills(x))
ndtri = ufunc("ndtri", lambda g, out, p: g / normal_pdf(out))

# Other distribution functions, whose derivatives are densities


def exp_times_power(logarithm: Value, edge: Value, base: Value, power: Value) -> Value:
    """exp(logarithm), times base**power at the `edge`, where the base is 0 and its logarithm has no slope."""
    vanishes = np.where(edge, power, 0) > 32  # with its derivatives, even if the other factor overflows
    return np.exp(np.where(vanishes, 0, logarithm)) * np.where(edge, base, 1) ** power


def gamma_density(x: Value, a: Value, scale: Value = 1.0) -> Value:
    edge = x == 0
    logarithm = xlogy(a - 1, np.where(edge, 1, x) / scale) - x / scale - gammaln(a)
    return exp_times_power(np.where(x == np.inf, -np.inf, logarithm), edge, x, a - 1) / scale


def beta_density(x: Value, a: Value, b: Value, scale: Value = 1.0) -> Value:
    z = x / scale
    low, high = z == 0, z == 1
    powers = xlogy(a - 1, np.where(low, 1, x) / scale) + xlog1py(b - 1, np.where(high, 0, -z))
    base, power = np.where(low, x, 1 - z), np.where(low, a - 1, b - 1)
    return exp_times_power(powers - betaln(a, b), low | high, base, power) / scale


def t_log_density(x: Value, df: Value) -> Value:
    finite = np.log(poch(df / 2, 0.5) / np.sqrt(np.pi * df)) - (df + 1) / 2 * np.log1p(x**2 / df)
    return np.where(df == np.inf, -(x**2) / 2 - math.log(SQRT_2PI), finite)


_A = NoDerivative("the shape a of gammainc(a, x), on which gamma's and chi2's distribution functions rest")
_AB = NoDerivative("a or b of betainc(a, b, x), on which beta's and nbinom's distribution functions rest")
_DF = NoDerivative("df of stdtr(df, x), on which t's distribution functions rest")
gammainc = ufunc("gammainc", _A, lambda g, out, a, x: g * gamma_density(x, a))
gammaincc = ufunc("gammaincc", _A, lambda g, out, a, x: -g * gamma_density(x, a))
betainc = ufunc("betainc", _AB, _AB, lambda g, out, a, b, x: g * beta_density(x, a, b))
betaincc = ufunc("betaincc", _AB, _AB, lambda g, out, a, b, x: -g * beta_density(x, a, b))
stdtr = ufunc("stdtr", _DF, lambda g, out, df, x: g * np.exp(t_log_density(x, df)))
gammaincinv = ufunc("gammaincinv", _A, lambda g, x, a, p: g / gamma_density(x, a))
gammainccinv = ufunc("gammainccinv", _A, lambda g, x, a, p: -g / gamma_density(x, a))
betaincinv = ufunc("betaincinv", _AB, _AB, lambda g, x, a, b, p: g / beta_density(x, a, b))
betainccinv = ufunc("betainccinv", _AB, _AB, lambda g, x, a, b, p: -g / beta_density(x, a, b))
stdtrit = ufunc("stdtrit", _DF, lambda g, x, df, p: g * np.exp(-t_log_density(x, df)))

# Bessel functions. Each slope comes from the orders on either side: the rules that divide by x fail at 0.


def _bessel(name: str, slope: Callable[..., Value]) -> Op:
    """Declare f(v, x), whose derivative is `slope(f(v - 1, x), f(v + 1, x), f(v, x), x)`."""

    def rule(g: Value, out: Value, v: Value, x: Value) -> Value:
        v = np.trunc(v) if name == "yn" else v  # as SciPy reads it
        return g * slope(op(v - 1, x), op(v + 1, x), out, x)

    op = ufunc(name, NoDerivative(f"the order v of {name}(v, x)"), rule)
    return op


jv = _bessel("jv", lambda below, above, out, x: (below - above) / 2)
yn = _bessel("yn", lambda below, above, out, x: (below - above) / 2)
iv = _bessel("iv", lambda below, above, out, x: (below + above) / 2)
ive = _bessel("ive", lambda below, above, out, x: (below + above) / 2 - np.sign(x) * out)
kv = _bessel("kv", lambda below, above, out, x: -(below + above) / 2)
j0: Op = ufunc("j0", lambda g, out, x: -g * j1(x))
j1: Op = ufunc("j1", lambda g, out, x: g * (j0(x) - jv(2, x)) / 2)
y0: Op = ufunc("y0", lambda g, out, x: -g * y1(x))
y1: Op = ufunc("y1", lambda g, out, x: g * (y0(x) - out / x))
i0: Op = ufunc("i0", lambda g, out, x: g * i1(x))
i1: Op = ufunc("i1", lambda g, out, x: g * (i0(x) + iv(2, x)) / 2)
i0e: Op = ufunc("i0e", lambda g, out, x: g * (i1e(x) - np.sign(x) * out))
i1e: Op = ufunc("i1e", lambda g, out, x: g * ((i0e(x) + ive(2, x)) / 2 - np.sign(x) * out))
