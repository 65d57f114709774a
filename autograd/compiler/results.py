"""What a function returns, as code that builds it afresh from the values of a program's results."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..graph import Node
from ..ops import NO_PARAMS, Op, Params, Value
from ..ops.indexing import join_index
from ..ops.views import View, Writable
from ..program.steps import Step
from ..program.traced import Traced
from ..program.tracing import JitError, Trace
from ..safety.cells import ValueCell, leaf
from ..safety.trails import PROBABILITIES, Trail, trail_of
from ..safety.trails import Step as Move
from ..tensor import Tensor
from ..tree import is_container, is_dataclass, leaves, map_leaves, rebuild
from ..values import kept
from .arguments import settings
from .source import Source, identity


def _no_gradient(*_: Value) -> NoReturn:
    raise JitError(
        "this Tensor comes from a compiled function, which keeps no graph: "
        "call backward() or grad() inside the function that jit compiles"
    )


COMPILED = Op("jit", NotImplemented, joint=_no_gradient)
_INSIDE = (Node(np.float64(0), True, None, (), NO_PARAMS),)  # stands for the graph that was not kept


def has_graph(x: Any) -> bool:
    """Whether a backward pass could still start from `x`."""
    return isinstance(x, Tensor) and not x.is_leaf and x.cell.node.saved is not None


def _leaf(value: Value, requires_grad: bool) -> Tensor:
    out = Tensor.of(value, leaf(value, requires_grad))
    out.cell.node.owner = weakref.ref(out)
    return out


def _spent(value: Value) -> Tensor:
    return Tensor.of(value, Node(kept(value), True, COMPILED, _INSIDE, NO_PARAMS))


def _unspent(value: Value, sources: Sequence[ValueCell]) -> Tensor:
    """Its node names what it depends on, so that any derivative reaches the rule that refuses."""
    out = _spent(value)
    node = out.cell.node
    node.inputs = node.sources = (*_INSIDE, *[source.current() for source in sources])
    node.saved = (value,) * (1 + len(node.inputs))
    return out


def _view_of(x: Value) -> View | None:
    return x._view if isinstance(x, Writable) else None


def _root(x: Value) -> Value:
    """What owns the memory of `x`."""
    return view.root if (view := _view_of(x)) else x


def _take_view(x: Value, op: Op, params: Params, *numbers: Value) -> Value:
    return x[join_index(params["index"], iter(numbers))] if numbers else op(x, **params)


class Results:
    """`source` returns the result, given the value of each of `steps` as r0, r1 and so on."""

    def __init__(
        self, out: Any, trace: Trace, outside: dict[int, str | None], sources: list[ValueCell]
    ) -> None:
        """`outside` has the ids of the objects that outlive the call, with a variable for arguments."""
        self.trace, self.outside, self.sources = trace, outside, sources
        self.source = Source("o")
        self.steps: list[Step] = []
        self.values: list[Value] = []  # in this call
        self._variables: dict[int, str] = {}  # for Tensors, and for arrays that share memory
        roots = Counter([id(_root(x)) for x in leaves(out) if isinstance(x, Writable | np.ndarray)])
        self._shared = {root for root, count in roots.items() if count > 1}.difference(outside)
        self._constants: list[Any] = []
        self.source.add(f"return {self._express(out)}")
        self.key: Hashable = (
            *self.source.lines,
            *[step.index for step in self.steps],
            *map(identity, self._constants),
        )
        del self.trace, self.outside

    def _fixed(self, x: Any) -> str:
        self._constants.append(x)
        return self.source.name(x)

    def _express(self, x: Any) -> str:
        if id(x) in self.outside and not isinstance(x, list | tuple | dict):
            return self.outside[id(x)] or self._fixed(x)
        if type(x) is dict:
            return f"dict([{', '.join(f'({self._fixed(k)}, {self._express(v)})' for k, v in x.items())}])"
        if type(x) in (list, tuple):
            items = "".join(f"{self._express(item)}, " for item in x)
            return f"[{items}]" if type(x) is list else f"({items})"
        if is_container(x):
            if is_dataclass(x):
                self._constants.append(settings(x))
            empty = self.source.name(map_leaves(lambda _: None, x))
            return f"{self.source.name(rebuild)}({empty}, {self._express(leaves(x))})"
        if isinstance(x, Tensor) and id(x.cell) in self.outside:
            return self._fixed(x)
        if id(x) in self._variables:
            return self._variables[id(x)]
        if isinstance(x, Tensor):
            return self._tensor(x)
        if type(x) is Traced or (type(x) is np.ndarray and x.dtype.kind in "fiub"):
            code = self._view(x) or self._result(x)
            return self._variable(x, code) if id(_root(x)) in self._shared else code
        if x is None or type(identity(x)) is tuple:
            return self._fixed(x)
        raise JitError(
            f"jit cannot build the {type(x).__name__} that the function returns: "
            "return Tensors, arrays and numbers, or lists, tuples, dicts and dataclasses of them"
        )

    def _result(self, x: Value) -> str:
        self.steps.append(self.trace.step_of(x))
        self.values.append(x.plain() if type(x) is Traced else x.copy()[()])
        return f"r{len(self.steps) - 1}"

    def _variable(self, x: Value, code: str) -> str:
        name = self._variables[id(x)] = f"y{len(self._variables)}"
        self.source.add(f"{name} = {code}")
        return name

    def _view(self, x: Value) -> str | None:
        """If `x` is a view, and another result has the same root: code that takes it from that root again."""
        view = _view_of(x)
        if not view or id(view.root) not in self._shared:
            return None
        code = self._express(view.root)
        for step in view.steps():
            numbers = "".join([f"{self._express(x)}, " for x in step.numbers])
            code = self.source.fill(f"{{}}({code}, {{}}, {{}}, {numbers})", _take_view, step.op, step.params)
        return code

    def _new_tensor(self, x: Tensor) -> str:
        value, fill = self._result(x.cell.held), self.source.fill
        if x.is_leaf:
            return fill(f"{{}}({value}, {x.requires_grad})", _leaf)
        if has_graph(x):
            return fill(f"{{}}({value}, {{}})", _unspent, self.sources)
        return fill(f"{{}}({value})", _spent)

    def _tensor(self, x: Tensor) -> str:
        x.cell.current()
        v, add = self._variable(x, self._view(x) or self._new_tensor(x)), self.source.add
        if x.name is not None:
            add(f"{v}.name = {self._fixed(x.name)}")
        if (grad := x.grad) is not None:
            add(f"{v}.cell.grad = {self._express(grad)}")
        if (trail := trail_of(x)) and trail.origin in PROBABILITIES:  # so that a logarithm of it stays finite
            name, moves = self.source.name, ""
            for step in trail.steps:
                op, args = self._fixed(step.op), self._express(step.args)
                moves += f"{name(Move)}({op}, {args}, 0, {name(step.params)}), "
            z, signs = self._express(trail.args), f"{trail.path}, {trail.flipped}, {trail.negated}"
            add(
                f"{v}.cell.trail = {{}}({{}}, {z}, {{}}, ({moves}), {signs})",
                Trail,
                trail.origin,
                trail.params,
            )
        return v
