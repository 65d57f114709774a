"""The chain rule over a graph."""

from __future__ import annotations

from collections.abc import Iterator

from .fast.blocks import add
from .fast.steps import quick_sweep
from .graph import Node, by_order
from .ops.reductions import unbroadcast
from .safety.passes import Gradients, Shares, careful, deliver
from .values import Array


def backward(root: Node, seed: Array, retain_graph: bool) -> None:
    """Find the gradient of all that `root` depends on, given its own, which is usually 1."""
    nodes = needing_gradients(root)
    found = sweep(nodes, seed, careful(shares))  # `careful` skips the leaves, and sees to rare cases
    deliver(found, retain_graph)  # for each leaf, `node.owner().grad += g`


def needing_gradients(root: Node, first: int = 0) -> list[Node]:
    """The nodes that `root`'s gradient flows to, oldest first. It is not followed past any before `first`."""
    nodes = [root] if root.requires_grad else []
    seen = {root: True}  # smaller than a set
    for node in nodes:  # grows as it goes, so no graph is too deep
        if node.order >= first:
            for source in node.sources:
                if source.requires_grad and source not in seen:
                    seen[source] = True
                    nodes.append(source)
    nodes.sort(key=by_order)
    return nodes


@quick_sweep  # usually a copy runs that does scalars without calling `shares`
def sweep(nodes: list[Node], seed: Array, shares: Shares) -> Iterator[tuple[Node, Array]]:
    """Yield each of `nodes` with its gradient, from the last, whose gradient is `seed`, to the first.

    A value that is used several times gets a share from each use, and its gradient is their sum. Going
    from young to old, every use of a node is met before the node itself, so the sum is whole by then.
    """
    grads: Gradients = dict.fromkeys(nodes)  # the sum of each node's shares so far
    if nodes:
        grads[nodes[-1]] = seed
    for node in reversed(nodes):
        g = grads.pop(node)
        assert g is not None
        for source, share in shares(node, g, grads):
            so_far = grads[source]
            grads[source] = share if so_far is None else add(so_far, share)
        yield node, g


def shares(node: Node, g: Array, wanted: Gradients) -> list[tuple[Node, Array]]:
    """The chain rule: each input's rule turns `g`, the gradient of the result, into that input's share.

    Only the inputs in `wanted` need one.
    """
    assert node.op and node.saved is not None
    found = []
    for i, source in enumerate(node.inputs):
        if source in wanted:
            share = node.op.rules[i](g, *node.saved, **node.params)
            x = source.value
            if share.shape != x.shape:  # NumPy repeated x to fit, as it does a bias: each copy is a use
                share = unbroadcast(share, x.shape)
            found.append((source, share if share.dtype == x.dtype else share.astype(x.dtype)))
    return found
