"""What all distributions of one variable share: SciPy's arguments, freezing, and the ends of the support.

A family gives its formulas for the inside of the support. They are worked out for every entry, and
`np.where` then keeps those outside it from the value and from the gradient.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from ..ops import Operand, Value
from ..ops.counts import discrete
from ..ops.logic import usually
from ..scopes import mark, scope
from .forwarding import doubles, has_operand

Method = Callable[..., Value]


class Distribution:
    """Stands for SciPy's distribution of the same name, to which it leaves all that it does not define."""

    def __init__(self, name: str) -> None:
        self.scipy = getattr(stats, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "scipy":
            raise AttributeError(name)
        return getattr(self.scipy, name)

    def __call__(self, *args: Value, **kwargs: Value) -> Frozen:
        """The distribution with its parameters fixed."""
        return Frozen(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} distribution>"


class Frozen:
    """A distribution and its parameters, as `norm(0, 1)` gives."""

    def __init__(self, dist: Distribution, args: tuple[Value, ...], kwds: dict[str, Value]) -> None:
        self.dist, self.args, self.kwds = dist, args, kwds

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dist":
            raise AttributeError(name)
        if not hasattr(type(self.dist), name):
            return getattr(self._scipys, name)
        method, parameters = getattr(self.dist, name), {k: x for k, x in self.kwds.items() if k != "seed"}
        return lambda *x, **named: method(*x, *named.values(), *self.args, **parameters)

    @functools.cached_property
    def _plain(self) -> Any:
        return self.dist.scipy(*self.args, **self.kwds)

    @property
    def _scipys(self) -> Any:
        """SciPy's own. It keeps its random state from call to call, but never an old value of a Tensor."""
        changes = has_operand([self.args, *self.kwds.values()])
        return self.dist.scipy(*self.args, **self.kwds) if changes else self._plain


def choose(condition: Value, value: Value, otherwise: Value) -> Value:
    """`np.where`, left out of the graph if plain data settles it."""
    settled = not isinstance(condition, Operand) and np.all(condition)
    if settled and np.broadcast_shapes(np.shape(condition), np.shape(otherwise), value.shape) == value.shape:
        return value
    return np.where(usually(condition), value, otherwise)


def public(method: Method) -> Method:
    """Take SciPy's arguments, and give NaN, in the gradient too, where they make no sense.

    `method` gets x, the location, the scale if there is one, and the shapes.
    """
    first = list(inspect.signature(method).parameters)[1]

    @functools.wraps(method)
    def call(self: Family, *args: Value, **kwargs: Value) -> Value:
        if not has_operand([args, *kwargs.values()]):
            return getattr(self.scipy, method.__name__)(*args, **kwargs)
        start, given = mark(), self.signature(first).bind(*args, **kwargs)
        given.apply_defaults()
        named = {name: doubles(x) for name, x in given.arguments.items()}
        moving = [x for name, x in named.items() if isinstance(x, Operand) and name not in self.counts]
        placing = [named.pop(name) for name in (first, *self.placing)]
        with np.errstate(all="ignore"):
            out = method(self, *placing, *named.values())
            valid = self._valid(*named.values(), *placing[2:])
            out = choose(valid, out, np.where(valid, 0, np.nan) * sum(moving))
        scope(out, f"{self.scipy.name}.{method.__name__}", start)
        return out

    del call.__wrapped__  # whose signature is not the one to show
    return call


class Family(Distribution):
    """A subclass gives `_cdf` and `_sf` of the standard form, and `_valid` unless all shapes are positive."""

    placing: ClassVar[dict[str, float]]  # the parameters that follow the shapes, and their defaults
    counts: ClassVar[tuple[str, ...]] = ()  # the arguments that take whole values only
    _cdf: Method
    _sf: Method

    def signature(self, first: str) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        required = [first, *(self.scipy.shapes or "").replace(",", " ").split()]
        return inspect.Signature(
            [inspect.Parameter(name, kind) for name in required]
            + [inspect.Parameter(name, kind, default=x) for name, x in self.placing.items()]
        )

    def _valid(self, *parameters: Value) -> Value:
        """It gets the shapes, and the scale if there is one."""
        return functools.reduce(np.minimum, parameters) > 0

    def _logcdf(self, z: Value, *shapes: Value) -> Value:
        return _logarithm(self._cdf(z, *shapes), self._sf(z, *shapes))

    def _logsf(self, z: Value, *shapes: Value) -> Value:
        return _logarithm(self._sf(z, *shapes), self._cdf(z, *shapes))


def _logarithm(p: Value, complement: Value) -> Value:
    return np.where(p < 0.5, np.log(p), np.log1p(-complement))


def flat_if_impossible(logarithm: Value) -> Value:
    """The same, with no gradient at -inf. On the edge of the support the formula's would be infinite."""
    return np.where(usually(logarithm != -np.inf), logarithm, -np.inf)


class Continuous(Family):
    """A subclass also gives `_logpdf`, `_ppf` and `_isf`. Methods take `(x, *shapes, loc=0, scale=1)`."""

    placing: ClassVar = {"loc": 0.0, "scale": 1.0}
    low, high = -np.inf, np.inf  # of the standard form's support
    _logpdf: Method
    _ppf: Method
    _isf: Method

    def _inside(self, z: Value) -> Value:
        """NaN counts as inside, so that the formulas pass it on."""
        return ~((z < self.low) | (np.isinf(z) if self.high == np.inf else z > self.high))

    def _pdf(self, x: Value, scale: Value, *shapes: Value) -> Value:
        """It gets the scale, so that at x = 0 an infinite slope in x need not reach the scale's gradient."""
        return np.exp(self._logpdf(x / scale, *shapes)) / scale

    def _tail(self, f: Method, z: Value, shapes: tuple[Value, ...], below: float, above: float) -> Value:
        ends = np.where(z <= self.low, below, above)
        return choose(~((z <= self.low) | (z >= self.high)), f(z, *shapes), ends)

    def _quantile(self, q: Value, z: Value, loc: Value, scale: Value, first: float, last: float) -> Value:
        z = choose(q != 0, choose(q != 1, z, last), first)
        return np.where(np.isinf(z), z, loc + scale * z) * np.where((q >= 0) & (q <= 1), 1, np.nan)

    @public
    def logpdf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The logarithm of the density: `logpdf(x, *shapes, loc=0, scale=1)`."""
        z = (x - loc) / scale
        out = flat_if_impossible(self._logpdf(z, *shapes) - np.log(scale))
        return out if self.low == -np.inf else choose(self._inside(z), out, -np.inf)

    @public
    def pdf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The density: `pdf(x, *shapes, loc=0, scale=1)`."""
        return choose(self._inside((x - loc) / scale), self._pdf(x - loc, scale, *shapes), 0.0)

    @public
    def cdf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The probability of at most x: `cdf(x, *shapes, loc=0, scale=1)`."""
        return self._tail(self._cdf, (x - loc) / scale, shapes, 0.0, 1.0)

    @public
    def sf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The probability of more than x: `sf(x, *shapes, loc=0, scale=1)`."""
        return self._tail(self._sf, (x - loc) / scale, shapes, 1.0, 0.0)

    @public
    def logcdf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The logarithm of `cdf`."""
        return self._tail(self._logcdf, (x - loc) / scale, shapes, -np.inf, 0.0)

    @public
    def logsf(self, x: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The logarithm of `sf`."""
        return self._tail(self._logsf, (x - loc) / scale, shapes, 0.0, -np.inf)

    @public
    def ppf(self, q: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The inverse of `cdf`: `ppf(q, *shapes, loc=0, scale=1)`."""
        return self._quantile(q, self._ppf(q, *shapes), loc, scale, self.low, self.high)

    @public
    def isf(self, q: Value, loc: Value, scale: Value, *shapes: Value) -> Value:
        """The inverse of `sf`."""
        return self._quantile(q, self._isf(q, *shapes), loc, scale, self.high, self.low)


def count(k: Value) -> Value:
    return discrete(k) if isinstance(k, Operand) else k


class Discrete(Family):
    """A subclass also gives `_logpmf` and `_pmf`, from 0 up. Every method takes `(k, *shapes, loc=0)`."""

    placing: ClassVar = {"loc": 0.0}
    counts: ClassVar[tuple[str, ...]] = ("k", "loc")
    _logpmf: Method
    _pmf: Method

    def _largest(self, *shapes: Value) -> Value:
        return np.inf

    def _inside(self, k: Value, *shapes: Value) -> Value:
        return ~(np.isinf(k) | (k > np.floor(k)) | (k < 0) | (k > self._largest(*shapes)))

    def _tail(self, f: Method, k: Value, shapes: tuple[Value, ...], below: float, above: float) -> Value:
        k = np.floor(count(k))
        ends = np.where(k < 0, below, above)
        return choose(~((k < 0) | (k >= self._largest(*shapes))), f(k, *shapes), ends)

    @public
    def logpmf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The logarithm of the probability of k: `logpmf(k, *shapes, loc=0)`."""
        out = flat_if_impossible(self._logpmf(count(k - loc), *shapes))
        return choose(self._inside(k - loc, *shapes), out, -np.inf)

    @public
    def pmf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The probability of k: `pmf(k, *shapes, loc=0)`."""
        return choose(self._inside(k - loc, *shapes), self._pmf(count(k - loc), *shapes), 0.0)

    @public
    def cdf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The probability of at most k: `cdf(k, *shapes, loc=0)`."""
        return self._tail(self._cdf, k - loc, shapes, 0.0, 1.0)

    @public
    def sf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The probability of more than k: `sf(k, *shapes, loc=0)`."""
        return self._tail(self._sf, k - loc, shapes, 1.0, 0.0)

    @public
    def logcdf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The logarithm of `cdf`."""
        return self._tail(self._logcdf, k - loc, shapes, -np.inf, 0.0)

    @public
    def logsf(self, k: Value, loc: Value, *shapes: Value) -> Value:
        """The logarithm of `sf`."""
        return self._tail(self._logsf, k - loc, shapes, 0.0, -np.inf)
