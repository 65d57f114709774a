"""`derive`: the formulas of the forward and the backward pass, in the user's names."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ..mode import MODE
from . import operations as ops
from .arrange import arrange
from .display import forward_lines, readable
from .forward import Forward, recorded_value
from .guards import without_idle_guards
from .latex import Latex, literal
from .layout import laid_out
from .lines import Gradient
from .names import Unused, unused_results
from .naming import Graph, Results
from .notes import listed, notes
from .reverse import Reverse
from .source import module
from .terms import Size, Symbol, Term, call, is_number, meaning, number, parts, replaced, symbols_in
from .text import Text, escaped, text

MAX_STEPS = 10_000
MAX_CLOSED_STEPS = 40  # operations in a graph whose formulas may do without temporaries
MAX_LINKS = 8  # of the chain rule, in one line of the working


def derive(
    t: Results, names: Mapping[str, Any] | None = None, *, every: bool = False, per_example: bool = True
) -> Derivation:
    """The formulas for `t` and for its gradients, derived by the engine's own rules. It changes no Tensor.

    t: a Tensor, or a tuple, list or dict of them.
    names: where to look for the names of Tensors and arrays, usually `locals()`.
    every: give each named Tensor's gradient a line. Otherwise an activation's is written into its layer's,
        and a block of lines that repeats is printed once.
    per_example: if `t` is a mean over m examples, write an intermediate's gradient as m times its `.grad`.
    """
    if MODE.get().tracer:
        raise RuntimeError(
            "derive needs a recorded graph, which jit does not have: call it outside the function"
        )
    graph = Graph(t, names)
    if not any(root.requires_grad for root in graph.roots):
        raise RuntimeError(
            "there is nothing to derive, for this Tensor depends on nothing that requires a gradient: "
            "create the inputs as Tensor(x, requires_grad=True), and compute it outside no_grad()"
        )
    if not any(root.op and root.requires_grad for root in graph.roots):
        raise ValueError(
            "there is nothing to derive, for this Tensor is a leaf: pass a result, such as the loss"
        )
    if (steps := sum(node.op is not None for node in graph.nodes)) > MAX_STEPS:
        raise ValueError(
            f"derive takes up to {MAX_STEPS:,} operations, and this graph has {steps:,}: "
            "derive a few turns of the loop, or use arrays instead of scalars"
        )
    return Derivation(graph, unused_results(names), every, per_example)


class Derivation(Mapping[str, str]):
    """What `derive` returns. Print it, or look up a right-hand side as `d["dZ"]`. Jupyter typesets it."""

    def __init__(self, graph: Graph, unused: Unused, every: bool, per_example: bool) -> None:
        self._every = every
        plain = without_idle_guards(graph)
        self._reverse = reverse = _shortest(plain, unused, every, per_example)
        self._whole = reverse.forward  # the forward pass that code is written from
        if plain is not graph:
            self._whole = Forward(graph, unused, per_example)
            reverse.rules.singular[ops.usually] = None
        self.m = reverse.forward.mean.m if reverse.forward.mean else None
        forward = forward_lines(reverse.forward)
        self._written = dict.fromkeys(parts(*forward.values()))
        self._products = _as_written(self._written) | {x: x for x in forward.values()}
        self._forward = {x: self._readable(term) for x, term in forward.items()}
        self._gradients = {x: self._readable(_definition(x)) for x in reverse.lines.gradients}
        self._backward = reverse.lines.needed()
        lines = self._forward | self._gradients
        lines = {x: meaning(x) for x in _sizes(reverse, lines.values())} | lines
        self._lines = {x.name: term for x, term in lines.items()}
        self._forward = reverse.forward.grouped(self._forward)

    def _readable(self, term: Term) -> Term:
        return readable(replaced(term, self._products), self._written)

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
        return [
            x.name
            for x in self._reverse.lines.gradients
            if x.of and self._reverse.forward.per_example(x.of.node)
        ]

    @property
    def leaves(self) -> dict[str, Any]:
        """Copies of the inputs' recorded values, for `forward_backward`; but none that was released."""
        values = {x.name: recorded_value(x) for x in self._whole.inputs}
        return {name: np.array(value) for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        return self._text(steps=False)

    __repr__ = __str__

    def steps(self) -> Steps:
        """Each gradient before it was simplified: upstream × local derivative, and then the result."""
        return Steps(self)

    def latex(self, steps: bool = False) -> str:
        """An `aligned` environment, to put between `$$` signs or into an equation. It needs amsmath."""
        tex = Latex()
        rows: list[str] = []
        forward, backward, remarks = self._passes(steps)
        for x in [*forward, *backward, *remarks]:
            if isinstance(x, str):
                rows += [f"&{literal(x)}"] * bool(x)
            else:
                rows += [
                    rf"{'' if i else tex(x)} &= {side}" for i, side in enumerate(self._sides(x, tex, steps))
                ]
                rows[-1] += rf" \quad {literal(f'({x.note})')}" if isinstance(x, Size) else ""
            rows[-1:] = [row + r" \\[1em]" * (x is forward[-1]) for row in rows[-1:]]
        ended = [row if row.endswith(r"\\[1em]") else row + r" \\" for row in rows[:-1]] + rows[-1:]
        return "\n".join([r"\begin{aligned}", *ended, r"\end{aligned}"])

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def source(self) -> str:
        """A NumPy module whose `forward_backward(**leaves)` gives (value, gradients)."""
        return self._source

    @cached_property
    def _source(self) -> str:
        reverse = Reverse(self._whole, fold=not self._every, guards=True)
        backward = reverse.lines.needed()
        used = symbols_in(*map(_definition, [*reverse.forward.lines, *backward]))
        forward = {x: meaning(x) for x in [*[x for x in used if isinstance(x, Size)], *reverse.forward.lines]}
        return module(
            reverse,
            reverse.forward.grouped(forward),
            {x: _definition(x) for x in backward},
            notes(reverse, backward),
        )

    def _passes(self, steps: bool) -> tuple[list[Symbol | str], list[Symbol | str], list[str]]:
        """The lines and comments of the forward pass, those of the backward pass, and the notes."""
        gradients = self._gradients if steps else {x: self._gradients[x] for x in self._backward}
        forward, backward = (
            list[Symbol | str](lines if self._every else laid_out(self._reverse.forward, lines))
            for lines in (self._forward, gradients)
        )
        forward[:0] = _sizes(self._reverse, [*self._forward.values(), *gradients.values()])
        return forward, backward, notes(self._reverse, list(gradients))

    def _text(self, steps: bool) -> str:
        forward, backward, remarks = self._passes(steps)
        rows = []
        for x in ["Forward", *forward, "", "Backward", *remarks, *backward]:
            if isinstance(x, str):
                rows.append(x and f"# {x}")
            else:
                sides = enumerate(self._sides(x, text, steps))
                rows += [f"{' ' * len(text(x)) if i else text(x)} = {side}" for i, side in sides]
                rows[-1] += f"  # {escaped(x.note)}" if isinstance(x, Size) else ""
        return "\n".join(rows)

    def _sides(self, line: Symbol, printer: Text, steps: bool) -> list[str]:
        if steps and line in self._gradients:
            return self._stages(self._reverse.lines.gradients[line], printer)
        return [printer(self._forward.get(line) or self._lines[line.name])]

    def _stages(self, gradient: Gradient, printer: Text) -> list[str]:
        stages = list(dict.fromkeys(printer(self._readable(x)) for x in gradient.stages))
        if not (of := gradient.symbol.of) or not gradient.upstream:
            return stages
        reverse, links = self._reverse, []
        for x in gradient.upstream[:MAX_LINKS]:
            upstream: Term = reverse.lines.gradient_of.get(x) or number(1)
            gained = reverse.forward.per_example(of.node) - reverse.forward.per_example(
                x.node
            )  # factors of m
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
        return self._derivation._text(steps=True)

    __repr__ = __str__

    def latex(self) -> str:
        return self._derivation.latex(steps=True)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


def _definition(line: Symbol) -> Term:
    assert line.definition is not None
    return line.definition


def _as_written(steps: Collection[Term]) -> dict[Term, Term]:
    """Algebra turns `x @ W` into `W.T @ x`. This leads back from its form of each product to the user's."""
    products = [x for x in steps if x.is_a(ops.matmul) and x.dtype.kind == "f"]
    inner = {arg for x in products for arg in x.args}
    return {arrange(x): x for x in products if x not in inner and x.length <= arrange(x).length}


def _sizes(reverse: Reverse, terms: Iterable[Term]) -> list[Size]:
    """Those that get a line. The number of examples has a note instead."""
    return [x for x in symbols_in(*terms) if isinstance(x, Size) and x is not reverse.m]


def _shortest(graph: Graph, unused: Unused, every: bool, per_example: bool) -> Reverse:
    """The backward pass; of a small graph in closed form, unless temporaries save much."""

    def length(reverse: Reverse) -> int:
        lines = [_definition(x) for x in reverse.lines.needed()]
        temporaries = [x for x in symbols_in(*lines) if reverse.forward.is_temporary(x)]
        return sum(x.length + 2 for x in [*lines, *map(meaning, temporaries)])

    stepwise = Reverse(Forward(graph, unused, per_example), fold=not every, guards=False)
    is_small = sum(node.op is not None for node in graph.nodes) <= MAX_CLOSED_STEPS
    if every or not is_small or not any(map(stepwise.forward.is_temporary, stepwise.forward.lines)):
        return stepwise
    closed = Reverse(Forward(graph, unused, per_example, closed=True), fold=True, guards=False)
    if any(x.is_a(ops.field) for x in parts(*map(_definition, closed.lines.needed()))):
        return stepwise  # svd(X)[0] is short, but says less than a name does
    return closed if length(closed) <= 1.25 * length(stepwise) else stepwise
