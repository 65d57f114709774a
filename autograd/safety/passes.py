"""What surrounds the chain rule in a backward pass: the rare cases, and handing the gradients over."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..fast.blocks import HUGE, in_blocks
from ..fast.buffers import copy_of
from ..fast.writes import Draft, draft_rules
from ..graph import Node
from ..lazy import Share, Thunk, force
from ..mode import MODE, Watcher
from ..ops import Op, Operand, Params, Value
from ..ops.base import Rule
from ..ops.indexing import Scattered
from ..ops.logic import where
from ..ops.pullback import pullback
from ..ops.results import Fields, field
from ..ops.updates import setitem
from ..values import SMALL, Array, Form
from .advice import released
from .masks import Masked, masked_rule, with_masks
from .state import Stateful

Gradients = dict[Node, Array | None]  # the sum of each node's shares so far
Shares = Callable[[Node, Array, Gradients], Iterable[tuple[Node, Array]]]
Lift = Callable[[Value, Node], Value]

_accumulating = threading.RLock()  # threads may share a leaf


class Shortcut(Node):
    """A step as it was written, whose gradient goes to a stabler formula for the same value."""

    __slots__ = ("skipped",)

    def __init__(
        self,
        value: Array,
        op: Op,
        inputs: tuple[Node, ...],
        params: Params,
        values: Sequence[Array],
        stable: Node,
        skipped: Sequence[Sequence[int]],
    ) -> None:
        super().__init__(value, True, op, inputs, params, (value, *values))
        self.sources, self.skipped = (stable,), skipped

    def bypassed(self, g: Value) -> Iterator[tuple[Node, Thunk]]:
        """The nodes that the shortcut went past, with their shares of `g`: to look at, not to pass on."""
        for way in self.skipped:
            node: Node = self
            share = g
            for i in way:
                if node.op is None or node.saved is None:
                    break
                share = Thunk(_quietly, pullback, node.op, i, share, node.saved, node.params)
                node = node.inputs[i]
                yield node, share


def careful(shares: Shares, lift: Lift | None = None) -> Shares:
    """`shares` for any node and any form of gradient. The rules get what `lift` makes of each value."""

    def step(node: Node, g: Value, wanted: Gradients) -> Iterable[tuple[Node, Array]]:
        op = node.op
        if op is None:
            return ()
        if node.saved is None:
            if any(source in wanted for source in node.sources):
                raise RuntimeError(released(node))
            return ()
        if node.sources is not node.inputs:
            return [(source, g) for source in node.sources if source in wanted]
        if op is field and type(g) is not Masked:  # it hands a sparse gradient on, to show what was used
            return shares(node, g, wanted)
        if type(g) is Scattered:
            g = g.force()
        if lift or op.joint or op is where or op is setitem or isinstance(g, Share) or g.size >= HUGE:
            return _unusual(shares, node, g, wanted, lift)
        return shares(node, g, wanted)

    if watcher := MODE.get().watcher:
        return _watched(step, watcher)
    step.is_usual = lift is None  # type: ignore[attr-defined]  # so fast/ may do scalars by itself
    return step


def _unusual(
    shares: Shares, node: Node, g: Value, wanted: Gradients, lift: Lift | None
) -> Iterable[tuple[Node, Array]]:
    """The same chain rule, on a twin of the node with other rules or other values."""
    op, saved = node.op, node.saved
    assert op and saved
    positions = [i for i, source in enumerate(node.inputs) if source in wanted]
    if not positions:
        return ()
    mask = g.truth() if type(g) is Masked else None
    if lift:
        saved = tuple(map(lift, saved, (node, *node.inputs)))
    rules: Sequence[Rule] = op.rules
    if op is setitem and type(g) in (np.ndarray, Draft) and not any(isinstance(x, Operand) for x in saved):
        rules = draft_rules(node, g)
    g = g if type(g) is Fields else force(g)
    if op.joint:
        rules, saved = [_returning(share) for share in op.joint(g, *saved, **node.params)], ()
    elif op.kind == "elementwise":
        if mask is not None and op is not where:
            rules, saved = list(map(masked_rule, rules)), (*saved, mask)
        rules = in_blocks(op, rules, g, saved)
    twin = node
    if rules is not op.rules or saved is not node.saved:
        twin = Node(
            node.value, True, op if rules is op.rules else _Rules(rules), node.inputs, node.params, saved
        )
    found = shares(twin, g, wanted)
    return with_masks(node, mask, positions, found) if mask is not None or op is where else found


class _Rules(Op):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules


def _returning(share: Value) -> Rule:
    return lambda *_, **__: share


def _watched(shares: Shares, watcher: Watcher) -> Shares:
    def step(node: Node, g: Array, wanted: Gradients) -> Iterator[tuple[Node, Array]]:
        for source, share in shares(node, g, wanted):
            yield source, share
            watcher.backward(node, source, wanted[source])  # by now the share has been added

    return step


def deliver(found: Iterable[tuple[Node, Value]], retain_graph: bool) -> None:
    """Leave each intermediate's gradient where `.grad` finds it, and add each leaf's to its Tensor."""
    leaves = []
    bypassed: dict[Node, list[Value]] = {}
    for node, g in found:
        if node.op is None:
            leaves.append((node, g.force() if isinstance(g, Share) else g))
            continue
        if type(node) is Shortcut:
            for other, share in node.bypassed(g):
                bypassed.setdefault(other, []).append(share)
        if bypassed and node in bypassed:
            bypassed[node].append(g)
        elif type(node.value) is Form:
            _store_gradient(node, g)
        else:
            node.grad = g
        if not retain_graph:
            node.saved = None
    for node, parts in bypassed.items():
        _store_gradient(node, Thunk(_quietly, _total, parts))
        node.saved = node.saved if retain_graph else None
    with _accumulating:
        for node, g in leaves:  # last, so that a pass that fails changes none
            node.grad = g if g.size <= SMALL else None
            if node.owner and isinstance(tensor := node.owner(), Stateful) and tensor.cell.node.requires_grad:
                old = tensor.cell.gradient()
                tensor.cell.grad = copy_of(g, "C") if old is None else old + g


def _store_gradient(node: Node, g: Value) -> None:
    """Store an intermediate's gradient on its node or, if large, with its Tensor if that is still held."""
    if type(node.value) is not Form:
        node.grad = g
    elif node.owner and isinstance(tensor := node.owner(), Stateful) and tensor.cell.node is node:
        tensor.cell.grad = Thunk(lambda: force(g).copy())


@np.errstate(all="ignore")
def _quietly(function: Callable[..., Value], *args: Value) -> Value:
    return function(*map(force, args))


def _total(parts: list[Value]) -> Value:
    return sum(map(force, parts[1:]), force(parts[0]))
