"""The ways in which people hand in a gradient, and which argument each part of it is for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..tree import leaves, rebuild
from .arguments import Argument, Arguments, is_array, plain
from .problem import Array

Function = Callable[..., Any]


class Form(NamedTuple):
    """`value(*args)` is the function. `gradients(upstream, *args)` is the claim, as the user returns it.

    `upstream` is a list with an array for each result, or None if the form takes none.
    """

    keyword: str
    value: Function
    gradients: Function

    @property
    def takes_upstream(self) -> bool:
        return self.keyword != "grad"


def with_grad(f: Function, df: Function) -> Form:
    def value(*args: Any) -> Any:
        out = f(*args)
        cached = isinstance(out, tuple) and out and isinstance(out[-1], dict | tuple)
        return out[0] if cached and np.ndim(plain(out[0])) == 0 else out  # (cost, cache)

    return Form("grad", value, lambda upstream, *args: df(*args))


def with_value_and_grad(f: Function) -> Form:
    def pair(*args: Any) -> Sequence[Any]:
        out = f(*args)
        if not isinstance(out, tuple | list) or len(out) < 2:
            raise TypeError(f"with grad=True the function returns (value, gradient), not {_kind(out)}")
        return out if len(out) == 2 else (out[0], tuple(out[1:]))

    return Form("grad", lambda *args: pair(*args)[0], lambda upstream, *args: pair(*args)[1])


def with_vjp(f: Function, df: Function) -> Form:
    nesting: list[Any] = []

    def value(*args: Any) -> Any:
        nesting[:] = [f(*args)]
        return nesting[0]

    return Form("vjp", value, lambda upstream, *args: df(_nested(nesting[0], upstream), *args))


def with_backward(forward: Function, backward: Function) -> Form:
    def run(*args: Any) -> tuple[Any, ...]:
        out = forward(*args)
        if not isinstance(out, tuple) or len(out) < 2:
            raise TypeError(
                f"with backward= the function returns (out, cache), not {_kind(out)}. If backward takes the "
                "arguments and no cache, pass it as vjp=. For a layer that keeps its own cache, write "
                "gradcheck(lambda x: (layer.forward(x), None), x, backward=lambda g, _: layer.backward(g))"
            )
        return out

    def value(*args: Any) -> Any:
        outs = run(*args)[:-1]
        return outs[0] if len(outs) == 1 else outs

    def gradients(upstream: list[Array], *args: Any) -> Any:
        *outs, cache = run(*args)  # afresh, since a backward pass may use its cache up
        douts = [_nested(outs[0], upstream)] if len(outs) == 1 else _nested(tuple(outs), upstream)
        return backward(*douts, cache)

    return Form("backward", value, gradients)


def _kind(x: Any) -> str:
    return f"a tuple of {len(x)}" if isinstance(x, tuple) else f"one {type(x).__name__}"


def _nested(out: Any, upstream: list[Array]) -> Any:
    """The upstream gradients, nested as the results are."""
    if is_array(out):
        return upstream[0]
    supply = iter(upstream)
    return rebuild(out, (None if x is None or isinstance(x, str) else next(supply) for x in leaves(out)))


def claims(claimed: Any, arguments: Arguments, outputs: int, keyword: str) -> list[Any]:
    """For each of the arguments' arrays its part of `claimed`, or None. The result has `outputs` entries.

    Gradients come by name, or in order for the first few arguments, and are nested as those are.
    """
    args, names = arguments.args, arguments.names
    if claimed is None:
        raise TypeError(f"{keyword} returned None: does it lack a return?")
    if isinstance(claimed, dict) and not (isinstance(args[0], dict) and _has_any(claimed, args[0])):
        per_argument = _by_name(claimed, arguments)
    elif isinstance(claimed, tuple | list) and not _is_one(claimed, arguments, outputs):
        if len(claimed) > len(args):
            raise ValueError(f"{keyword} returned {len(claimed)} gradients, for {len(args)} argument(s)")
        per_argument = _in_order(list(claimed), arguments, outputs)
    else:
        per_argument = _in_order([claimed], arguments, outputs)
    per_argument += [None] * (len(names) - len(per_argument))
    return [_follow(per_argument[a.path[0]], a, keyword) for a in arguments.found]


def _by_name(claimed: dict[Any, Any], arguments: Arguments) -> list[Any]:
    """A dict of parameters need not come first: in `loss(X, y, params)` the keys are still its keys."""
    return [
        claimed
        if isinstance(x, dict) and _under(claimed, name) is None and _has_any(claimed, x)
        else _under(claimed, name)
        for name, x in zip(arguments.names, arguments.args)
    ]


def _in_order(claimed: list[Any], arguments: Arguments, outputs: int) -> list[Any]:
    """An array of indices, as an embedding takes first, is passed over if the gradient cannot be its own."""
    for a in arguments.found:
        k = a.path[0]
        indices = len(a.path) == 1 and a.value.dtype.kind != "f" and a.value.ndim > 0
        if indices and k < len(claimed) < len(arguments.args) and is_array(claimed[k]):
            shape = np.shape(plain(claimed[k]))
            following = np.shape(plain(arguments.args[k + 1])) if is_array(arguments.args[k + 1]) else None
            if shape == following and np.prod(shape) not in (a.value.size, outputs * a.value.size):
                claimed.insert(k, None)
    return claimed


def _under(claimed: dict[Any, Any], key: Any) -> Any:
    """Students keep the gradient of "W1" under "W1" or "dW1"."""
    return claimed.get(key, claimed.get(f"d{key}"))


def _has_any(claimed: dict[Any, Any], given: dict[Any, Any]) -> bool:
    return any(_under(claimed, key) is not None for key in given)


def _is_one(claimed: Sequence[Any], arguments: Arguments, outputs: int) -> bool:
    """Whether a list or tuple is one gradient or Jacobian, rather than a gradient for each argument."""
    first, count = arguments.args[0], len(arguments.args)
    if len(claimed) == outputs > 1 and is_array(first):  # it may be the rows of a Jacobian
        rows, shapes = (
            {np.shape(plain(x)) if is_array(x) else None for x in xs} for xs in (claimed, arguments.args)
        )
        if outputs > count or (rows == {np.shape(plain(first))} != shapes and np.ndim(plain(first))):
            return True
    if is_array(claimed) and np.ndim(claimed) == 2 and outputs in np.shape(claimed):
        sizes = [a.value.size for a in arguments.found if len(a.path) == 1 and a.value.ndim]
        if np.size(claimed) // outputs in sizes:
            return True
    if isinstance(first, dict) or not (isinstance(first, list | tuple) or np.ndim(plain(first))):
        return False
    if len(claimed) != len(first):
        return len(claimed) > count
    if not len(first):
        return False
    item = first[0] if isinstance(first, list | tuple) else np.asarray(plain(first))[0]
    return _depth(claimed[0]) == _depth(item)


def _depth(x: Any) -> int:
    if isinstance(x, dict | list | tuple):
        return 1 + _depth(next(iter(x.values() if isinstance(x, dict) else x), 0))
    return int(np.ndim(plain(x)))


def _follow(claimed: Any, argument: Argument, keyword: str) -> Any:
    if argument.value.dtype.kind == "b":
        return None
    for key in argument.path[1:]:
        if claimed is None:
            break
        try:
            found = _under(claimed, key) if isinstance(claimed, dict) else claimed[key]
            if found is None and isinstance(claimed, dict) and key not in claimed:
                raise KeyError(key)
        except (LookupError, TypeError):
            if argument.value.dtype.kind != "f":
                return None
            raise ValueError(
                f"{keyword} returned no gradient for {argument.name}: nest the gradients as the arguments "
                "are, with None for one that is not to be checked"
            ) from None
        claimed = found
    return claimed
