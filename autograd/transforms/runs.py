"""One recorded call of a function, from which its derivatives are read.

The function runs once on nodes of its own, and only what descends from those is swept. So one level
of a nested derivative never sees another's, and no `.grad` changes.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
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
from ..tree import (
    children,
    is_container,
    leaves,
    leaves_with_paths,
    map_leaves,
    numbers,
    rebuild,
    with_numbers,
)
from ..values import NUMBERS, Form, as_value
from .paths import between, descending_from
from .staging import is_tracked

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


def _value_of(x: Any) -> Value:
    if not isinstance(x, Tensor):
        return as_value(x)
    x.cell.current()
    return x.cell.held


def _variable(x: Any) -> Tensor:
    if not isinstance(x, Tensor):
        refuse_other_class(x)
        value = as_value(x)
    elif is_tracked(x):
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


def join(parts: Sequence[Value]) -> Value:
    """Several values as one, so that one pass serves them all."""
    return parts[0] if len(parts) == 1 else np.concatenate([part.reshape(-1) for part in parts])


def parts_of(joined: Value, like: Sequence[Value], axis: int = 0) -> list[Value]:
    """Cut a flat axis of `joined` into the shapes of `like`."""
    before, after = joined.shape[:axis], joined.shape[axis + 1 :]
    edges = itertools.pairwise(itertools.accumulate((x.size for x in like), initial=0))
    pieces = [joined] if len(like) == 1 else [joined[(slice(None),) * axis + (slice(*e),)] for e in edges]
    return [piece.reshape(before + x.shape + after) for piece, x in zip(pieces, like)]


def handed_out(values: Sequence[Value], seed: Value = None) -> list[Value]:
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
    result = with_variables(nodes, _recording, f, with_numbers(arguments, own))
    for x, node in zip(own, nodes):
        if x.node is not node and x.node.op is None and x.node.requires_grad:
            raise RuntimeError("the function to differentiate changed its argument's .data: write x[i] = v")
    return result


class Run:
    """One call of a function, recorded from `arguments`, a tree of values, to its results."""

    def __init__(self, f: Function, arguments: Any, has_aux: bool = False) -> None:
        self.arguments = arguments
        self.variables = (
            list(map(_variable, numbers(arguments))) if is_container(arguments) else [_variable(arguments)]
        )
        self.has_aux = has_aux
        self.sources = sources = [x.cell.node for x in self.variables]
        self.result, self._aux = self._split(_call(f, arguments, self.variables))
        self.outputs = list(map(_as_tensor, leaves(self.result)))
        if not self.outputs:
            raise ValueError("the function to differentiate returned no numbers")
        self.out: Tensor = _recording(join, self.outputs) if self.outputs[1:] else self.outputs[0]
        root = self.out.node
        self.first = first = (sources[0] if sources else root).order
        nodes = needing_gradients(root, first)
        self.path = descending_from(sources, nodes)
        if not self.path and ESCAPES.newest >= first and self._follows_plain_values(f, arguments):
            raise TypeError(
                "the result changes with the argument, but has left the graph through .item(), .tolist() or "
                ".data: return the Tensor itself, or use .detach() if a gradient of zero is meant"
            )
        self.nested = len(nodes) > len(self.path) and self._has_other_sources(nodes, self.path)

    def _split(self, result: Any) -> tuple[Any, Any]:
        if not self.has_aux:
            return result, None
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("with has_aux=True, the function must return a pair: (value, aux)")
        return result[0], result[1]

    def _has_other_sources(self, nodes: list[Node], path: list[Node]) -> bool:
        """Whether anything else flows in whose gradient may be asked for."""
        others = set(nodes).difference(path) if MODE.get().recording else ()
        # The variables of an inner derivative, which has finished, do not count.
        return any(node.order < self.first or (node.op is None and node.owner) for node in others)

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
                result, _ = self._split(_call(f, arguments, list(map(_variable, moved))))
                out = _recording(join, list(map(_as_tensor, leaves(result))))
            except (ValueError, ArithmeticError):  # outside its domain
                continue
            if out.requires_grad or np.array_equal(_value_of(out), before, equal_nan=True):
                return False
        return True

    def value(self) -> Any:
        return rebuild(
            self.result, [x if self.nested and x.requires_grad else _value_of(x).copy() for x in self.outputs]
        )

    def aux(self) -> Any:
        """What came beside the value, with arrays for the Tensors that nothing else flows into."""

        def handed_back(x: Any) -> Any:
            if not isinstance(x, Tensor) or (x.node.order < self.first and x.requires_grad):
                return x
            nodes = needing_gradients(x.node, self.first)
            is_nested = self._has_other_sources(nodes, descending_from(self.sources, nodes))
            return x if is_nested else _value_of(x).copy()

        return map_leaves(handed_back, self._aux)

    def with_aux(self, derivative: Any) -> Any:
        return (derivative, self.aux()) if self.has_aux else derivative

    def as_arguments(self, values: Sequence[Value], seed: Value = None) -> Any:
        """A value for each variable, nested as the arguments are."""
        return with_numbers(self.arguments, handed_out(values, seed))

    def pull(self, seed: Value) -> list[Value]:
        """The gradient of each variable, given that of the joined outputs."""
        record = (self.nested and MODE.get().recording) or isinstance(seed, Tensor)
        return _pull(self.path, seed, self.sources, record)

    def pusher(self) -> Callable[[Value], Value]:
        """From joined tangents to the outputs' tangent. `pull` is linear, so this is its own derivative."""
        seed = _variable(np.ones(self.out.shape, self.out.dtype))
        pulled = _recording(lambda: _as_tensor(join(self.pull(seed))))
        path = between([seed.node], pulled.node)
        return lambda v: _pull(path, v, [seed.node], self.nested or isinstance(v, Tensor))[0]


def run_at(f: Function, argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any], has_aux: bool) -> Run:
    """Record `f(*args, **kwargs)` as a function of the arguments at `argnums`."""
    if type(argnums) is int and argnums == 0 and args:
        return Run(lambda x: f(x, *args[1:], **kwargs), args[0], has_aux)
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

    return Run(of_chosen, args[places[0]] if single else tuple([args[i] for i in places]), has_aux)


def in_dtype(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else x.astype(dtype)


def matching(given: Any, tree: Any, like: Sequence[Tensor], what: str) -> Value:
    """`given`, which has a value for each leaf of `tree`, checked and joined."""
    found: list[Any] = []

    def collect(item: Any, model: Any) -> None:
        if not is_container(model):
            found.extend([] if model is None else [item])  # a list here is an array
        elif is_container(item) and children(item).keys() == children(model).keys():
            items = children(item)
            for key, part in children(model).items():
                collect(items[key], part)
        else:
            raise ValueError(f"{what} must be nested as {map_leaves(np.shape, tree)} is")

    collect(given, tree)
    parts = [x if is_tracked(x) else _value_of(x) for x in found]
    paths = [path for path, x in leaves_with_paths(tree) if x is not None]
    for part, x, path in zip(parts, like, paths):
        if part.shape != x.shape:
            raise ValueError(f"{what}{path} has shape {part.shape}, but must have {x.shape}")
    return join([in_dtype(part, x.dtype) if x.dtype.kind == "f" else part for part, x in zip(parts, like)])
