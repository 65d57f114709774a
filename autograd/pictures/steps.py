"""The steps that a picture shows, and what it calls their values.

Some operations are inlined: they get no card, and are written into the step that uses them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ..formulas.naming import Graph
from ..graph import Node, ancestors
from ..ops.linalg import matmul
from ..ops.results import field, whole_field
from ..ops.shape import concatenate, reshape, transpose
from ..ops.updates import setitem
from . import notation, readings

FIELDS = (field, whole_field)
MAX_NAME_LENGTH = 48
MAX_EXPRESSION_STEPS = 8  # operations that are written out as one expression
MAX_EXPRESSION_LENGTH = 60


class Steps:
    """`nodes` are the operations that are not `inlined`, in the order in which they ran.

    An operation with several results is one step, whose `fields` are the nodes that read them.
    """

    def __init__(self, graph: Graph, only_named: bool) -> None:
        self.graph = graph
        self.uses: dict[Node, list[Node]] = {node: [] for node in graph.nodes}
        for node, inputs in graph.inputs.items():
            for source in inputs:
                self.uses[source].append(node)
        self._names = _distinct_names(graph)
        self.g = "δ" if "g" in self._names.values() else "g"  # what labels call the upstream gradient

        unnamed = {node for node in graph.made_up if node.op} - set(graph.roots)
        records = [graph.inputs[x][0] for x in graph.nodes if x.op in FIELDS]
        self.fields = {x: self.uses[x] for x in records if x.op}  # a long history may be cut just there
        for record, fields in self.fields.items():
            if not unnamed.issuperset(fields):
                unnamed -= {record, *fields}
        plain = [node for node in graph.nodes if node in unnamed and len(self.uses[node]) == 1]
        # `X @ W.T` and `stack(a, b)` read better as one step each.
        self.transposes = {x for x in plain if _flips(x) and self.uses[x][0].op is matmul and not x.scopes}
        self.stacked = {x for x in plain if _adds_the_joined_axis(x, self.uses[x][0]) and not x.scopes}
        self.inlined = unnamed if only_named else self.transposes | self.stacked
        skipped = self.inlined.union(*self.fields.values())
        self.nodes = [node for node in graph.nodes if node.op and node not in skipped]

    def name(self, node: Node) -> str:
        node = self.graph.first_use.get(node, node)
        if node in self.transposes:
            return f"{self.name(self.source(node))}.T"
        if node in self.stacked:
            return self.name(self.source(node))
        if self.graph.is_number(node):
            return readings.number(node.known_value())
        return self._names.get(node) or self.graph.made_up[node]

    def source(self, operand: Node) -> Node:
        """The node that the arrow for `operand` starts from."""
        moved = operand in self.transposes or operand in self.stacked
        return self.graph.inputs[operand][0] if moved else operand

    def results(self, step: Node) -> list[Node]:
        return self.fields.get(step, [step])

    def with_inlined(self, steps: list[Node]) -> list[Node]:
        """`steps`, their results, and the operations that are written into them, oldest first."""
        ends = [*steps, *[x for step in steps for x in self.fields.get(step, ())]]
        return ancestors(ends, lambda node: [x for x in self.graph.inputs[node] if x in self.inlined])

    def sources(self, nodes: list[Node]) -> list[Node]:
        """The values that `nodes` take from elsewhere, bare numbers aside."""
        inside = set(nodes)
        used = dict.fromkeys(x for node in nodes for x in self.graph.inputs[node])
        return [x for x in used if x not in inside and not self.graph.is_number(x)]

    def is_simple(self, step: Node) -> bool:
        """Whether it is one operation, as the user sees it."""
        return not any(self.source(x) in self.inlined for x in self.graph.inputs[step])

    def word(self, node: Node) -> str:
        assert node.op is not None
        stacks = node.op is concatenate and not self.stacked.isdisjoint(self.graph.inputs[node])
        return "stack" if stacks else notation.symbol(node.op)

    def words(self, nodes: Iterable[Node]) -> str:
        """The first few kinds of operation among `nodes`."""
        words = list(dict.fromkeys(self.word(x) for x in nodes if self.source(x) is x and x.op not in FIELDS))
        return ", ".join(words[:4] + ["…"] * (len(words) > 4))

    def operands(self, node: Node) -> list[str]:
        return [self.name(x) for x in self.graph.inputs[node]]

    def expression(self, step: Node) -> str | None:
        """The step with all that is inlined into it, such as `tanh(W @ X + b)`; None if that is long."""
        nodes = [x for x in self.with_inlined([step]) if self.source(x) is x]
        if len(nodes) > MAX_EXPRESSION_STEPS:
            return None
        texts: dict[Node, str] = {}
        for node in nodes:
            operands = []
            for i, x in enumerate(self.graph.inputs[node]):
                if (text := texts.get(source := self.source(x))) is None:
                    operands.append(self.name(x))
                    continue
                flipped = x in self.transposes
                if notation.needs_brackets(source, x if flipped else node, 0 if flipped else i):
                    text = f"({text})"
                operands.append(text + ".T" * flipped)
            texts[node] = notation.expression(node, self.word(node), operands)
        return texts[step] if self.is_simple(step) or len(texts[step]) <= MAX_EXPRESSION_LENGTH else None


def _flips(node: Node) -> bool:
    return node.op is transpose and node.params["axes"] == (1, 0)


def _adds_the_joined_axis(node: Node, use: Node) -> bool:
    if node.op is not reshape or use.op is not concatenate:
        return False
    before, axis = node.inputs[0].shape, use.params["axis"]
    return node.shape == (*before[:axis], 1, *before[axis:])


def _distinct_names(graph: Graph) -> dict[Node, str]:
    """The user's names, numbered where a loop or a write has given one name to many nodes."""
    given = dict(graph.names)
    for node in reversed(graph.nodes):
        if node.op is setitem and node in given:  # the array had the same name before the write
            given.setdefault(graph.inputs[node][0], given[node])
    uses, seen = Counter(given.values()), Counter[str]()
    names = {}
    for node in graph.nodes:
        if (name := given.get(node)) is not None:
            seen[name] += 1
            names[node] = notation.shortened(name, MAX_NAME_LENGTH) + f"#{seen[name]}" * (uses[name] > 1)
    return names
