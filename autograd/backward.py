"""The chain rule over a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from .graph import Node, ancestors
from .masks import Masks
from .mode import MODE
from .ops import Value
from .ops.indexing import Scattered
from .ops.logic import where
from .rules import add_shares, fit, shares_of


def needing_gradients(root: Node) -> list[Node]:
    """The nodes that `root`'s gradient flows to, oldest first."""
    nodes = ancestors([root], lambda node: node.inputs if node.requires_grad else ())
    return [node for node in nodes if node.requires_grad]


def between(sources: Sequence[Node], root: Node) -> list[Node]:
    """The nodes on a path from one of `sources` to `root`, oldest first."""
    first = min((source.order for source in sources), default=root.order)
    reached = set(sources)
    nodes = ancestors([root], lambda node: node.inputs if node.requires_grad and node.order > first else ())
    for node in nodes:
        if node.requires_grad and not reached.isdisjoint(node.inputs):
            reached.add(node)
    return [node for node in nodes if node in reached]


def sweep(
    nodes: list[Node], seed: Value, lift: Callable[[Value, Node], Value] | None = None
) -> Iterator[tuple[Node, Value]]:
    """Yield each of `nodes` with its gradient, from the last, whose gradient is `seed`, to the first.

    Going from young to old, every use of a node is met before the node itself, so its gradient is
    whole by then. Rules get the saved arrays; with `lift` they get Tensors, and this pass is recorded too.
    """
    live = set(nodes)
    for node in nodes:
        if node.saved is None and node.op is not None and not live.isdisjoint(node.inputs):
            raise RuntimeError(
                "an earlier backward() has released this graph: compute the result again, "
                "or call the first one as backward(retain_graph=True)"
            )
    grads = {nodes[-1]: seed} if nodes else {}
    masks, watcher = Masks(), MODE.get().watcher

    for node in reversed(nodes):
        g = grads.pop(node)
        if type(g) is Scattered:
            g = g.dense()
        op, inputs, saved = node.op, node.inputs, node.saved
        if op is not None and saved is not None:
            values = saved if lift is None else tuple(map(lift, saved, (node, *inputs)))
            wanted = [i for i, source in enumerate(inputs) if source in live]
            shares = shares_of(op, wanted, g, values, node.params)
            if masks or op is where:
                shares = masks.carry(node, saved, shares, grads)
            for i, share in shares:
                source, share = inputs[i], fit(share, saved[i + 1])
                grads[source] = add_shares(grads[source], share) if source in grads else share
                if watcher:
                    watcher.backward(node, i, grads[source])
        yield node, g
