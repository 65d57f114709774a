"""The chain rule over a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy import float64

from .graph import Large, Node, by_order
from .masks import Masks
from .mode import MODE
from .ops import Value
from .ops.indexing import Scattered
from .ops.logic import where
from .rules import add_shares, fit, shares_of


def needing_gradients(root: Node, first: int = -1) -> list[Node]:
    """The nodes that `root`'s gradient flows to, oldest first, as far back as the order `first`."""
    nodes, seen = [root], {root}
    for node in nodes:  # grows as it goes, so no graph is too deep
        if node.order > first:
            for source in node.inputs:
                if source.requires_grad and source not in seen:
                    seen.add(source)
                    nodes.append(source)
    nodes.sort(key=by_order)
    return nodes


def between(sources: Sequence[Node], root: Node) -> list[Node]:
    """The nodes on a path from one of `sources` to `root`, oldest first."""
    path, reached = [], set(sources)
    if root.requires_grad and sources:
        for node in needing_gradients(root, min(map(by_order, sources))):
            if node in reached or not reached.isdisjoint(node.inputs):
                reached.add(node)
                path.append(node)
    return path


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
        if saved is None:
            if op is not None and any(source in grads for source in node.inputs):
                raise RuntimeError(
                    "an earlier backward() has released this graph: compute the result again, "
                    "or call the first one as backward(retain_graph=True)"
                )
            yield node, g
            continue

        values = saved if lift is None else tuple(map(lift, saved, (node, *node.inputs)))
        shares = None  # usually each rule is simply called, below
        if op.joint or masks or op is where or (type(node.value) is Large and type(g) is np.ndarray):
            wanted = [i for i, source in enumerate(node.inputs) if source in grads]
            shares = dict(shares_of(op, wanted, g, values, node.params))
            if masks or op is where:
                masks.carry(node, saved, shares, grads)

        i = 0
        for source in node.inputs:
            if source in grads:
                share = shares[i] if shares else op.rules[i](g, *values, **node.params)
                like = saved[i + 1]
                if not (type(share) is type(like) is float64):
                    share = fit(share, like)
                    if (old := grads[source]) is not None:
                        share = add_shares(old, share)
                elif (old := grads[source]) is not None:
                    share = old + share
                grads[source] = share
                if watcher:
                    watcher.backward(node, i, share)
            i += 1  # noqa: SIM113 (enumerate takes a tenth of a scalar step's time)
        yield node, g
