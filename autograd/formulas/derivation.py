"""`derive`: the formulas of the forward and the backward pass, in the user's names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..mode import MODE
from ..tensor import Tensor
from . import operations as ops
from .display import forward_lines
from .forward import Forward, recorded_value
from .latex import Latex, literal
from .naming import Graph
from .notes import listed, notes
from .reverse import Gradient, Reverse
from .source import module
from .terms import Symbol, Term, call, is_number, number, symbols_in
from .text import Text, text

MAX_STEPS = 10_000
MAX_LINKS = 8  # of the chain rule, in one line of the working


def derive(t: Tensor, names: Mapping[str, Any] | None = None, *, every: bool = False) -> Derivation:
    """The formulas for `t` and for its gradients, derived by the engine's own rules. It changes no Tensor.

    names: where to look for the names of Tensors and arrays, usually `locals()`.
    every: give each named Tensor's gradient a line. Otherwise an activation's is written into its layer's.
    """
    if MODE.get().tracer:
        raise RuntimeError(
            "derive needs a recorded graph, which jit does not have: call it outside the function"
        )
    graph = Graph(t, names)
    if not graph.root.requires_grad:
        raise RuntimeError(
            "there is nothing to derive, for this Tensor depends on nothing that requires a gradient: "
            "create the inputs as Tensor(x, requires_grad=True), and compute it outside no_grad()"
        )
    if graph.root.op is None:
        raise ValueError(
            "there is nothing to derive, for this Tensor is a leaf: pass a result, such as the loss"
        )
    if (steps := sum(node.op is not None for node in graph.nodes)) > MAX_STEPS:
        raise ValueError(
            f"derive takes up to {MAX_STEPS:,} operations, and this graph has {steps:,}: "
            "derive a few turns of the loop, or use arrays instead of scalars"
        )
    return Derivation(graph, every)


class Derivation(Mapping[str, str]):
    """What `derive` returns. Print it, or look up a right-hand side as `d["dZ"]`. Jupyter typesets it."""

    def __init__(self, graph: Graph, every: bool) -> None:
        self._every = every
        self._reverse = reverse = Reverse(Forward(graph), fold=not every, guards=False)
        self.m = reverse.mean.m if reverse.mean else None
        self._forward = forward_lines(reverse)
        self._backward = _needed(reverse)
        lines = self._forward | {x: _definition(x) for x in reverse.gradients}
        self._lines = {x.name: term for x, term in lines.items()}

    def __getitem__(self, name: str) -> str:
        if name not in self._lines:
            raise KeyError(f"there is no formula for {name!r}, only for {listed(list(self._lines), 40)}")
        return text(self._lines[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def per_example(self) -> list[str]:
        """The gradients that are `m` times their Tensor's `.grad`."""
        return [x.name for x in self._reverse.gradients if x.of and self._reverse.per_example(x.of.node)]

    @property
    def leaves(self) -> dict[str, Any]:
        """Copies of the inputs' recorded values, for `forward_backward`; but none that was released."""
        values = {x.name: recorded_value(x) for x in self._reverse.forward.inputs}
        return {name: np.array(value) for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        return self._text([[text(_definition(x))] for x in self._backward], self._backward)

    __repr__ = __str__

    def steps(self) -> Steps:
        """Each gradient before it was simplified: upstream × local derivative, and then the result."""
        return Steps(self)

    def latex(self, steps: bool = False) -> str:
        """An `aligned` environment, to put between `$$` signs or into an equation. It needs amsmath."""
        tex = Latex()
        rows = [rf"{tex(x)} &= {tex(term)}" for x, term in self._forward.items()]
        if rows:
            rows[-1] += r" \\[1em]"
        lines = list(self._reverse.gradients) if steps else self._backward
        for x in lines:
            stages = self._stages(self._reverse.gradients[x], tex) if steps else [tex(_definition(x))]
            rows += [rf"{'' if i else tex(x)} &= {stage}" for i, stage in enumerate(stages)]
        rows += [f"&{literal(note)}" for note in notes(self._reverse, lines)]
        ended = [row if row.endswith(r"\\[1em]") else row + r" \\" for row in rows[:-1]] + rows[-1:]
        return "\n".join([r"\begin{aligned}", *ended, r"\end{aligned}"])

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def source(self) -> str:
        """A module that needs only NumPy, whose `forward_backward(**leaves)` gives (value, gradients)."""
        reverse = Reverse(self._reverse.forward, fold=not self._every, guards=True)
        forward = [reverse.m, *reverse.forward.lines] if reverse.m else reverse.forward.lines
        backward = _needed(reverse)
        return module(reverse, forward, backward, notes(reverse, backward))

    def _text(self, sides: list[list[str]], gradients: list[Symbol]) -> str:
        rows = ["# Forward", *(f"{text(x)} = {text(term)}" for x, term in self._forward.items())]
        rows += ["", "# Backward", *(f"# {note}" for note in notes(self._reverse, gradients))]
        for x, stages in zip(gradients, sides):
            rows += [f"{' ' * len(text(x)) if i else text(x)} = {stage}" for i, stage in enumerate(stages)]
        return "\n".join(rows)

    def _stages(self, gradient: Gradient, printer: Text) -> list[str]:
        stages = list(dict.fromkeys(map(printer, gradient.stages)))
        if not (of := gradient.symbol.of) or not gradient.upstream:
            return stages
        reverse, links = self._reverse, []
        for x in gradient.upstream[:MAX_LINKS]:
            upstream: Term = reverse.gradient_of.get(x) or number(1)
            gained = reverse.per_example(of.node) - reverse.per_example(x.node)  # factors of m
            if gained > 0 and reverse.m:
                upstream = reverse.m if is_number(upstream, 1) else call(ops.multiply, reverse.m, upstream)
            links.append(printer.link(upstream, x, of, reverse.m if gained < 0 else None))
        links += ["..."] * (len(gradient.upstream) > MAX_LINKS)
        return [" + ".join(links), *stages]


class Steps:
    """A derivation with its working shown. Print it; Jupyter typesets it."""

    def __init__(self, derivation: Derivation) -> None:
        self._derivation = derivation

    def __str__(self) -> str:
        d = self._derivation
        gradients = d._reverse.gradients
        return d._text([d._stages(gradient, text) for gradient in gradients.values()], list(gradients))

    __repr__ = __str__

    def latex(self) -> str:
        return self._derivation.latex(steps=True)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _definition(line: Symbol) -> Term:
    assert line.definition is not None
    return line.definition


def _needed(reverse: Reverse) -> list[Symbol]:
    """The lines to print: all but those that are written into the others."""
    gradients = reverse.gradients.values()
    used: set[Symbol] = set()
    for gradient in reversed(gradients):
        if gradient.symbol in used or (gradient.symbol.of and not gradient.folded):
            used.update([gradient.symbol, *symbols_in(_definition(gradient.symbol))])
    return [gradient.symbol for gradient in gradients if gradient.symbol in used]
