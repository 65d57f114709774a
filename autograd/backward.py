"""The chain rule over a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from numpy import float64, ndarray

from .graph import TWO_SCALARS, Node, by_order
from .mode import MODE
from .ops import Value
from .ops.indexing import Scattered
from .ops.logic import where
from .ops.memory import HUGE
from .rules import add_shares, fit, shares_of
from .safety.masks import Masks

RELEASED = (
    "an earlier backward() has released this graph: compute the result again, "
    "or call the first one as backward(retain_graph=True)"
)


def needing_gradients(root: Node, first: int = 0) -> list[Node]:
    """The nodes that `root`'s gradient flows to, oldest first. It is not followed past any before `first`."""
    nodes = [root] if root.requires_grad else []
    seen = {root: True}  # smaller than a set
    for node in nodes:  # grows as it goes, so no graph is too deep
        if node.order >= first:
            for source in node.inputs:
                if source.requires_grad and source not in seen:
                    seen[source] = True
                    nodes.append(source)
    nodes.sort(key=by_order)
    return nodes


def descending_from(sources: Sequence[Node], nodes: list[Node]) -> list[Node]:
    """Those of `nodes`, which are oldest first, that depend on one of `sources`."""
    path, reached = [], set(sources)
    for node in nodes:
        if node in reached or not reached.isdisjoint(node.inputs):
            reached.add(node)
            path.append(node)
    return path


def between(sources: Sequence[Node], root: Node) -> list[Node]:
    """The nodes on a path from one of `sources` to `root`, oldest first."""
    first = min(map(by_order, sources), default=root.order)
    return descending_from(sources, needing_gradients(root, first))


def sweep(
    nodes: list[Node], seed: Value, lift: Callable[[Value, Node], Value] | None = None
) -> Iterator[tuple[Node, Value]]:
    """Yield each of `nodes` with its gradient, from the last, whose gradient is `seed`, to the first.

    Going from young to old, every use of a node is met before the node itself, so its gradient is
    whole by then. Rules get the saved arrays; with `lift` they get Tensors, and this pass is recorded too.
    """
    grads: dict[Node, Value] = dict.fromkeys(nodes)  # the sum of each node's shares so far
    if nodes:
        grads[nodes[-1]] = seed
    masks, watcher = Masks(), MODE.get().watcher

    for node in reversed(nodes):
        g = grads.pop(node)
        if type(g) is Scattered:
            g = g.dense()
        op, saved = node.op, node.saved
        if op is None or saved is None:
            if op is not None and any(source in grads for source in node.inputs):
                raise RuntimeError(RELEASED)
        elif node.params is TWO_SCALARS and type(g) is float64 and not (lift or watcher or masks):
            _scalar_step(op.rules, g, saved, node.inputs, grads)
        else:
            args = (g,) + saved if lift is None else (g, *map(lift, saved, (node, *node.inputs)))
            shares = None
            if op.joint or masks or op is where or (type(g) is ndarray and g.size >= HUGE):
                # These few find all their shares at once: see rules.py and masks.py.
                wanted = [i for i, source in enumerate(node.inputs) if source in grads]
                shares = dict(shares_of(op, wanted, g, args[1:], node.params, masked=node in masks))
                if masks or op is where:
                    masks.carry(node, saved, shares, grads)
            rules: Any = op.rules
            for i, source in enumerate(node.inputs):
                if source in grads:
                    share = fit(shares[i] if shares else rules[i](*args, **node.params), saved[i + 1])
                    old = grads[source]
                    grads[source] = share if old is None else add_shares(old, share)
                    if watcher:
                        watcher.backward(node, i, grads[source])
        yield node, g


def _scalar_step(
    rules: Any, g: Value, saved: Sequence[Value], inputs: Sequence[Node], grads: dict[Node, Value]
) -> None:
    """The chain rule at its plainest: each input's rule turns `g` into a share of that input's gradient."""
    (out, x, y), (a, b) = saved, inputs
    if a in grads:
        share, old = rules[0](g, out, x, y), grads[a]
        grads[a] = share if old is None else old + share
    if b in grads:
        share, old = rules[1](g, out, x, y), grads[b]
        grads[b] = share if old is None else old + share
