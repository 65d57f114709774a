"""What each stage of a picture adds to the gradients of the values that it takes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from .. import inspection
from ..graph import Node
from ..ops import Value
from ..ops.results import is_record, pack, unpack
from .gradients import Gradients
from .items import Stage
from .steps import Steps


@dataclass
class Share:
    """What `source` gets as the operand at `position` or, with none, from all its `uses` in a block."""

    source: Node
    position: int | None
    value: Value  # None if the arrays that it takes have been released
    uses: int = 1
    factor: Value = None  # the local derivative, if that is one number


@np.errstate(all="ignore")
def shares_from(stage: Stage, steps: Steps, gradient: Gradients, wanted: set[Node]) -> list[Share]:
    """The shares that `stage` gives to those of its sources that are `wanted`."""
    inputs = steps.graph.inputs
    wanted = {x for x in steps.sources(stage.nodes) if x in wanted and x.requires_grad}

    inside = set(stage.nodes)
    # A gradient may also come by way of a result further on, or of another stage with the same inlined value.
    is_closed = gradient.goal is not None and all(
        inside.issuperset(steps.uses[x]) for x in stage.nodes if x in steps.inlined
    )

    def passed(node: Node, i: int, upstream: Value) -> Value:
        source, share = inputs[node][i], inspection.share(node, i, upstream)
        return gradient(source) if share is None and is_closed and len(steps.uses[source]) == 1 else share

    if node := stage.operation:
        shares = []
        for i, operand in enumerate(inputs[node]):
            if node.requires_grad and (source := steps.source(operand)) in wanted:
                value = passed(node, i, gradient(node))
                shares.append(Share(source, i, value if source is operand else passed(operand, 0, value)))
                if node.op and node.op.kind == "elementwise" and not node.shape:
                    shares[-1].factor = inspection.share(node, i, 1)
        return shares

    on_the_way = set(wanted)
    for node in stage.nodes:
        if node in steps.inlined and node.requires_grad and not on_the_way.isdisjoint(inputs[node]):
            on_the_way.add(node)
    sums: dict[Node, Value] = {}
    uses = Counter[Node]()
    for node in reversed(stage.nodes):
        if not node.requires_grad or (node in steps.inlined and node not in sums):
            continue
        upstream = sums[node] if node in steps.inlined else gradient(node)
        for i, source in enumerate(inputs[node]):
            if source in on_the_way:
                share = passed(node, i, upstream)
                sums[source] = _plus(sums[source], share) if source in sums else share
                uses[source] += 1
    # Where all the uses are in here, it is the gradient that backward() finds by its stabler formulas.
    whole = {x for x in sums if is_closed and inside.issuperset(steps.uses[x])}
    return [Share(x, None, gradient(x) if x in whole else sums[x], uses[x]) for x in sums if x in wanted]


def _plus(a: Value, b: Value) -> Value:
    if a is None or b is None:
        return None
    return pack([x + y for x, y in zip(unpack(a), unpack(b))]) if is_record(a) else a + b
