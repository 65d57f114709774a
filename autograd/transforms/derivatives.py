"""Derivatives of functions, as functions.

Each runs the function once on nodes of its own, and sweeps only what descends from those. So one level of
a nested derivative never sees another's, and no `.grad` changes.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ..backward import needing_gradients, shares, sweep
from ..graph import Node
from ..lazy import force
from ..mode import MODE, using
from ..ops import Operand, Value
from ..ops.shape import refuse_other_class
from ..safety.cells import leaf
from ..safety.passes import careful
from ..safety.state import ESCAPES
from ..safety.variables import with_variables
from ..tensor import Tensor
from ..tree import leaves, leaves_with_paths, map_leaves, rebuild
from ..values import NUMBERS, Form, as_value, one_like
from .paths import between, descending_from

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _lift(value: Value, node: Node) -> Value:
    plain = type(value) is Form or (type(value) in NUMBERS and not node.requires_grad)
    return value if plain else Tensor.of(value, node)


@np.errstate(all="ignore")
def _pull(path: list[Node], seed: Value, sources: list[Node], record: bool) -> list[Value]:
    found: dict[Node, Value] = dict.fromkeys(sources)
    for node, g in sweep(path, seed, careful(shares, _lift if record else None)):
        if node in found:
            found[node] = force(g)
    return [np.zeros(s.shape, s.dtype)[()] if found[s] is None else found[s] for s in sources]


def gradients(out: Tensor, seed: Value, sources: Sequence[Tensor], record: bool = False) -> list[Value]:
    """The gradients of `sources`, given that of `out`. No `.grad` changes, and the graph is kept.

    With `record`, the backward pass is itself recorded, and those that depend on a Tensor are Tensors.
    """
    nodes = [source.node for source in sources]
    return _pull(between(nodes, out.node), seed, nodes, record)


def _recording(f: Function, *args: Any) -> Any:
    if MODE.get().recording:
        return f(*args)
    with using(recording=True):
        return f(*args)


def _tracked(x: Any) -> bool:
    """Whether an outer derivative, or a later `backward()`, may ask how something depends on `x`."""
    return isinstance(x, Tensor) and x.requires_grad and MODE.get().recording


def _value_of(x: Any) -> Value:
    if not isinstance(x, Tensor):
        return as_value(x)
    x.cell.current()
    return x.cell.held


def _variable(x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        refuse_other_class(x)
        value = as_value(x)
    elif _tracked(x):
        own: Tensor = +x
        own.cell.trail = None  # or a shortcut would go past it
        return own
    else:
        value = _value_of(x)
    if value.dtype.kind != "f":
        value = value.astype(np.float64)
    return Tensor.of(value, leaf(value, True))


def _as_tensor(x: Any) -> Tensor:
    if x is None:
        raise TypeError("the function to differentiate returned None: does it lack a return?")
    return x if isinstance(x, Tensor) else Tensor(x)


def _join(parts: Sequence[Value]) -> Value:
    """Several values as one, so that one pass serves them all."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.reshape(-1) for part in parts])


def _parts(joined: Value, like: Sequence[Value], axis: int = 0) -> list[Value]:
    """Cut a flat axis of `joined` into the shapes of `like`."""
    before, after = joined.shape[:axis], joined.shape[axis + 1 :]
    edges = itertools.pairwise(itertools.accumulate((x.size for x in like), initial=0))
    pieces = [joined] if len(like) == 1 else [joined[(slice(None),) * axis + (slice(*e),)] for e in edges]
    return [piece.reshape(before + x.shape + after) for piece, x in zip(pieces, like)]


def _handed_out(values: Sequence[Value], seed: Value = None) -> list[Value]:
    """`values`, with each array the caller's own to write to. Fresh ones are not copied."""
    taken, own = {id(seed), id(seed.base)} if type(seed) is np.ndarray else set(), []
    for x in values:
        if type(x) is np.ndarray:
            whole = x if x.base is None else x.base
            fresh = type(whole) is np.ndarray and whole.size == x.size and id(whole) not in taken
            taken.add(id(whole))
            if not (x.ndim and fresh and x.flags.carray):
                x = x.copy() if x.ndim else x[()]
        elif isinstance(x, Operand) and x.shape:
            x = x.copy() if not isinstance(x, Tensor) else Tensor.of(_value_of(x), x.node)
        own.append(x)
    return own


def _call(f: Function, arguments: Any, variables: list[Tensor]) -> Any:
    """`f` of its own copies of the variables, in containers of its own: it may write to both."""
    nodes = [x.cell.node for x in variables]
    own = [Tensor.of(x.cell.held, x.cell.node) for x in variables]
    result = with_variables(nodes, _recording, f, rebuild(arguments, own))
    for x, node in zip(own, nodes):
        if x.node is not node and x.node.op is None and x.node.requires_grad:
            raise RuntimeError("the function to differentiate changed its argument's .data: write x[i] = v")
    return result


class _Run:
    """One call of a function, recorded from `arguments`, a tree of values, to its results."""

    def __init__(self, f: Function, arguments: Any) -> None:
        self.arguments = map_leaves(_variable, arguments)
        self.variables = leaves(self.arguments)
        self.sources = sources = [x.cell.node for x in self.variables]
        self.result = _call(f, arguments, self.variables)
        self.outputs = list(map(_as_tensor, leaves(self.result)))
        if not self.outputs:
            raise ValueError("the function to differentiate returned no numbers")
        self.out: Tensor = _recording(_join, self.outputs) if self.outputs[1:] else self.outputs[0]
        root = self.out.node
        first = (sources[0] if sources else root).order
        nodes = needing_gradients(root, first)
        self.path = descending_from(sources, nodes)
        if not self.path and ESCAPES.newest >= first and self._follows_plain_values(f, arguments):
            raise TypeError(
                "the result changes with the argument, but has left the graph through .item(), .tolist() or "
                ".data: return the Tensor itself, or use .detach() if a gradient of zero is meant"
            )
        # Does anything else flow in whose gradient may be asked for? Then the derivatives depend on it too.
        self.nested = MODE.get().recording and len(nodes) > len(self.path)
        if self.nested:  # the variables of an inner derivative, which has finished, do not count
            others = set(nodes).difference(self.path)
            self.nested = any(node.order < first or (node.op is None and node.owner) for node in others)

    def _follows_plain_values(self, f: Function, arguments: Any) -> bool:
        """Whether the result, though it has no graph, changes when the arguments move either way."""
        if MODE.get().tracer:
            return True
        rng, before = np.random.default_rng(0), _value_of(self.out)
        steps = [
            1e-3 * rng.uniform(0.5, 1, x.shape) * (abs(x) + (x == 0)) for x in map(_value_of, self.variables)
        ]
        for sign in (1, -1):
            moved = [(_value_of(x) + sign * h).astype(x.dtype) for x, h in zip(self.variables, steps)]
            try:
                out = _recording(
                    _join, list(map(_as_tensor, leaves(_call(f, arguments, list(map(_variable, moved))))))
                )
            except (ValueError, ArithmeticError):  # outside its domain
                continue
            if out.requires_grad or np.array_equal(_value_of(out), before, equal_nan=True):
                return False
        return True

    def value(self) -> Any:
        return rebuild(
            self.result, [x if self.nested and x.requires_grad else _value_of(x).copy() for x in self.outputs]
        )

    def pull(self, seed: Value) -> list[Value]:
        """The gradient of each variable, given that of the joined outputs."""
        record = (self.nested and MODE.get().recording) or isinstance(seed, Tensor)
        return _pull(self.path, seed, self.sources, record)

    def pusher(self) -> Callable[[Value], Value]:
        """From joined tangents to the outputs' tangent. `pull` is linear, so this is its own derivative."""
        seed = _variable(np.ones(self.out.shape, self.out.dtype))
        pulled = _recording(lambda: _as_tensor(_join(self.pull(seed))))
        path = between([seed.node], pulled.node)
        return lambda v: _pull(path, v, [seed.node], self.nested or isinstance(v, Tensor))[0]

    def matrix(self) -> Value:
        """The Jacobian, with outputs and variables flat, by whichever way takes fewer passes."""
        rows, columns = self.out.size, sum(x.size for x in self.variables)
        if not rows or not columns:
            return np.zeros((rows, columns), self.out.dtype)
        if rows > columns + 2:  # recording the backward pass costs about two more
            try:
                push = self.pusher()
                shape = self.variables[0].shape if len(self.variables) == 1 else (columns,)
                units = _units(shape, np.result_type(*[x.dtype for x in self.variables]))
                return np.stack([push(unit).reshape(-1) for unit in units], axis=1)
            except (TypeError, RuntimeError):
                pass  # a primitive's rule needs plain arrays; any other fault comes up again below
        units = _units(self.out.shape, self.out.dtype)
        return np.stack([_join(self.pull(unit)).reshape(-1) for unit in units])


def _units(shape: tuple[int, ...], dtype: Any) -> Any:
    for i in range(math.prod(shape)):
        unit = np.zeros(shape, dtype)
        unit.flat[i] = 1
        yield unit[()]


def _run(f: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]) -> _Run:
    """Record `f(*args, **kwargs)` as a function of the arguments at `argnums`."""
    if type(argnums) is int and argnums == 0 and args:
        return _Run(lambda x: f(x, *args[1:], **kwargs), args[0])
    single = not isinstance(argnums, tuple | list | range)
    places = [operator.index(i) for i in ([argnums] if single else argnums)]  # type: ignore[arg-type,union-attr]
    for i in places:
        if not -len(args) <= i < len(args):
            raise TypeError(f"argnums names argument {i}, but the call has {len(args)} positional arguments")
    if not single and len({i % len(args) for i in places}) < len(places):
        raise ValueError(f"argnums names an argument twice: {argnums}")

    def of_chosen(chosen: Any) -> Any:
        full = list(args)
        for i, x in zip(places, [chosen] if single else chosen):
            full[i] = x
        return f(*full, **kwargs)

    return _Run(of_chosen, args[places[0]] if single else tuple([args[i] for i in places]))


def _gradient(run: _Run) -> Any:
    out = _value_of(run.out)
    if len(run.outputs) > 1 or out.size != 1:
        found = f"shape {out.shape}" if len(run.outputs) == 1 else f"{len(run.outputs)} results"
        raise ValueError(
            f"grad needs a function that returns one number, not {found}: sum them, or use jacobian"
        )
    seed = one_like(out)
    return rebuild(run.arguments, _handed_out(run.pull(seed)))


class Derivative:
    """What `grad` and its relatives return. Unlike a closure, it can be pickled if its function can."""

    def __init__(self, name: str, read: Callable[[_Run], Any], f: Function, argnums: Argnums) -> None:
        if not callable(f):
            raise TypeError(
                f"{name} takes a function, not {type(f).__name__}: for a Tensor, call t.backward()"
            )
        self.__name__ = self.__qualname__ = f"{name}({getattr(f, '__name__', type(f).__name__)})"
        self.read, self.__wrapped__, self.argnums = read, f, argnums

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.read(_run(self.__wrapped__, self.argnums, args, kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


def _value_and_gradient(run: _Run) -> tuple[Any, Any]:
    return run.value(), _gradient(run)


def _jacobian(run: _Run) -> Any:
    trees = []
    for rows in _parts(run.matrix(), run.outputs):
        blocks = _parts(rows, run.variables, rows.ndim - 1)
        blocks = [_in_dtype(block, x.dtype) for block, x in zip(blocks, run.variables)]
        trees.append(rebuild(run.arguments, _handed_out(blocks)))
    return rebuild(run.result, trees)


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of `f`, which returns one number, with respect to the argument(s) at `argnums`."""
    return Derivative("grad", _gradient, f, argnums)


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """As `grad`, but the function returns `(value, gradient)`, from one call of `f`."""
    return Derivative("value_and_grad", _value_and_gradient, f, argnums)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each entry of `f`'s result by each of its argument: shape `out.shape + x.shape`."""
    return Derivative("jacobian", _jacobian, f, argnums)


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`, which returns one number: shape `x.shape + x.shape`."""
    derivative = Derivative("hessian", _jacobian, f, argnums)
    derivative.__wrapped__ = grad(f, argnums)
    return derivative


def _in_dtype(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


def _matching(given: Any, tree: Any, like: Sequence[Tensor], what: str) -> Value:
    """`given`, which has a value for each leaf of `tree`, checked and joined."""
    found: list[Any] = []

    def collect(item: Any, model: Any) -> None:
        if not isinstance(model, dict | list | tuple):
            found.append(item)  # a list here is an array
        elif isinstance(model, dict) and isinstance(item, dict) and item.keys() == model.keys():
            for key in model:
                collect(item[key], model[key])
        elif not isinstance(model, dict) and isinstance(item, list | tuple) and len(item) == len(model):
            for pair in zip(item, model):
                collect(*pair)
        else:
            raise ValueError(f"{what} must be nested as {map_leaves(np.shape, tree)} is")

    collect(given, tree)
    parts = [x if _tracked(x) else _value_of(x) for x in found]
    for part, x, (path, _) in zip(parts, like, leaves_with_paths(tree)):
        if part.shape != x.shape:
            raise ValueError(f"{what}{path} has shape {part.shape}, but must have {x.shape}")
    return _join([_in_dtype(part, x.dtype) if x.dtype.kind == "f" else part for part, x in zip(parts, like)])


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and a function from the gradient of that result to a tuple: one gradient per argument."""
    run = _Run(lambda args: f(*args), args)

    def pullback(cotangent: Any) -> Any:
        seed = _in_dtype(_matching(cotangent, run.result, run.outputs, "the cotangent"), run.out.dtype)
        return rebuild(run.arguments, _handed_out(run.pull(seed), seed))

    return run.value(), pullback


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*primals)`, and the rate at which it changes as the arguments move along `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents: write jvp(f, (x,), (v,))")
    run = _Run(lambda args: f(*args), tuple(primals))
    v = _matching(tangents, run.arguments, run.variables, "tangents")
    if not run.path:
        tangent = np.zeros(run.out.shape, run.out.dtype)
    else:
        try:
            tangent = run.pusher()(v)
        except (TypeError, RuntimeError):  # as in `matrix`
            units = _units(run.out.shape, run.out.dtype)
            tangent = np.stack([(_join(run.pull(unit)) * v).sum() for unit in units])
    parts = _parts(tangent.reshape(-1), run.outputs)
    parts = [_in_dtype(t, x.dtype if x.dtype.kind == "f" else float) for t, x in zip(parts, run.outputs)]
    return run.value(), rebuild(run.result, _handed_out(parts))
