"""A function of Tensors as a `Problem`: its gradient is the engine's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..extend import mark, peek
from ..graph import ancestors
from ..inspection import between, borrowed, gradients_along, restart, saving_all
from ..tensor import Tensor
from ..transforms.primitive import RuleShapeError
from ..transforms.runs import gradients
from .arguments import Argument, Arguments, Path, foreign, results
from .problem import EPS, Array, Layout, Problem, Pullback, Slot, signed
from .report import GradcheckInconclusive
from .rounding import in_value
from .scope import Scope
from .subject import Subject
from .verdict import one_output

Results = list[tuple[str, Tensor]]
HOW_TO_PASS = {"torch": "pass the point as torch.tensor(x)", "jax": "pass the point as jax.numpy.asarray(x)"}


class Recorded(Subject):
    """`run()` computes named results from `sources`, which are leaves that the check sets to many values."""

    def __init__(self, sources: list[Tensor], slots: list[Slot], run: Callable[[], Results]) -> None:
        self.sources, self.inputs, self.run = sources, Layout(slots), run
        self.x = self.inputs.join(map(peek, sources))
        self.run_on_arrays = run  # the same, with plain arrays for the arguments

    def results(self, x: Array, as_given: bool = False) -> Results:
        """The results at `x`: in float64, or in the dtypes that the user gave."""
        for source, slot, value in zip(self.sources, self.inputs.slots, self.inputs.split(x)):
            restart(source, value.astype(slot.dtype) if as_given and slot.eps > EPS else value)
        return self.run()

    def values(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        return [(name, peek(out)) for name, out in self.results(x, as_given)]

    def linearize(self, x: Array, as_given: bool = False) -> Pullback:
        out = joined(self.results(x, as_given))
        sources = [Tensor.of(peek(source), source.node) for source in self.sources]
        return lambda u: self.inputs.join(gradients(out, _seed(u, out), sources))

    def rounding(self, x: Array, upstream: Array) -> float:
        """How far `upstream @ out` may move if every step on the way is off by its last digit."""
        with saving_all():
            out, total = joined(self.results(x)), 0.0
        path = between([source.node for source in self.sources], out.node)
        for node, g in gradients_along(path, _seed(upstream, out)):
            if node.op and node.saved and node.op.kind != "move":
                total += np.nan_to_num(abs(g * node.saved[0]), posinf=0).sum()
        return float(EPS * total)

    def require_meaningful(self, problem: Problem) -> None:
        """The gradient is that of what the function does with Tensors, so arrays must give the same."""

        def on_arrays(x: Array) -> Array:
            for source, value in zip(self.sources, self.inputs.split(x)):
                restart(source, value)
            return problem.outputs.join(peek(out) for _, out in self.run_on_arrays())

        try:
            plain = problem.of(problem.outputs, on_arrays, lambda x: problem.pull)
        except Exception:  # it uses what only Tensors have, or overflows without their stabler formulas
            return
        gap = abs(plain.y - problem.y) - np.maximum(problem.rtol, 64 * problem.eps) * abs(problem.y)
        j = int(np.argmax(gap))
        if gap[j] <= 0 or gap[j] <= 16 * self.rounding(problem.x, problem.unit(j)):
            return
        if gap[j] > 8 * in_value(one_output(plain, j), gap[j]):
            raise GradcheckInconclusive(
                "the function gives another value on Tensors than on plain arrays: "
                f"{problem.outputs.label(j)} is {problem.y[j]:.9g} on Tensors and {plain.y[j]:.9g} on "
                "arrays, so its gradient is that of another function. Look for a test of an argument's "
                "type, or a write into an array."
            )

    def derivative(self, outputs: int) -> Recorded:
        """The gradient as a function, of the inputs and of the upstream gradient."""
        upstream = Tensor(signed(np.random.default_rng(2), outputs), requires_grad=True)

        def run() -> Results:
            out = joined(self.run())
            found = gradients(out, upstream.reshape(out.shape), self.sources, record=True)
            return [(f"grad({slot.name})", _tensor(g)) for slot, g in zip(self.inputs.slots, found)]

        self.results(self.x)
        slot = Slot("upstream", upstream.shape, upstream.dtype)
        return Recorded([*self.sources, upstream], [*self.inputs.slots, slot], run)


def joined(outs: Results) -> Tensor:
    """All the results as one Tensor of floats."""
    parts = [out if out.dtype.kind == "f" else out.astype(float) for _, out in outs]
    return parts[0] if len(parts) == 1 else np.concatenate([part.reshape(-1) for part in parts])  # type: ignore[return-value]


def _seed(upstream: Array, out: Tensor) -> Array:
    return upstream.astype(out.dtype).reshape(out.shape)[()]


def _tensor(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


@contextmanager
def recorded(f: Callable[..., Any], arguments: Arguments, scope: Scope) -> Iterator[Recorded]:
    """Decide what is to be checked: which arguments, and which other leaves that `f` uses."""

    def call(variables: dict[Path, Any]) -> Results:
        try:
            found = results(f(*arguments.replaced(variables)))
        except TypeError as error:
            for package in sys.modules.keys() & HOW_TO_PASS.keys():
                error.add_note(f"If the function uses {package}, {HOW_TO_PASS[package]}.")
            raise
        for package in filter(None, (foreign(out) for _, out in found if not isinstance(out, Tensor))):
            raise TypeError(f"the function uses {package}: to check its gradient, {HOW_TO_PASS[package]}")
        return [(name, _tensor(out)) for name, out in found]

    # As in PyTorch, a Tensor that needs no gradient is a constant if another one does need it.
    marked = any(isinstance(a.given, Tensor) and a.given.requires_grad for a in arguments.found)
    candidates = [a for a in arguments.found if not marked or getattr(a.given, "requires_grad", True)]
    floats = [a for a in candidates if a.value.dtype.kind == "f"]
    variables: dict[Path, Tensor] = {}
    for a in floats:
        # A leaf stands for itself, since `f` may also reach it in other ways, such as through its model.
        own = isinstance(a.given, Tensor) and a.given.is_leaf and a.given.requires_grad
        taken = own and any(a.given is other for other in variables.values())
        variables[a.path] = a.given if own and not taken else Tensor(a.value, True, a.name)

    with borrowed([*scope.parameters, *scope.names, *variables.values()]):
        if not floats or len(floats) < len(candidates):
            variables = _with_integers(call, variables, candidates, bool(scope.parameters))
        checked = [a for a in candidates if a.path in variables]
        passed = set(variables.values())
        # A model's parameter that the graph does not reach may have been cut off by mistake.
        others = [p for p in (*scope.parameters, *_leaves_of(lambda: call(variables))) if p.requires_grad]
        others = [p for p in dict.fromkeys(others) if p not in passed and p.is_leaf]
        slots = [a.slot for a in checked] + [
            Slot(scope.parameters.get(p) or p.name or scope.names.get(p, f"leaf {k}"), p.shape, p.dtype)
            for k, p in enumerate(others)
        ]
        if not slots:
            raise ValueError(
                "there is nothing to check: pass the point as arguments, gradcheck(f, x), or use Tensors "
                "that require a gradient inside the function"
            )
        with borrowed(others):
            subject = Recorded(
                [*(variables[a.path] for a in checked), *others], slots, lambda: call(variables)
            )
            subject.fixed = [a.name for a in arguments.found if a.path not in variables]
            subject.run_on_arrays = lambda: call({path: peek(t).copy() for path, t in variables.items()})
            yield subject


def _leaves_of(run: Callable[[], Results]) -> list[Tensor]:
    """The leaves that `run` uses each time, which leaves out those that it makes itself."""

    def once() -> list[Tensor]:
        start = mark()
        roots = [out.node for _, out in run()]
        # What was computed before the call will not follow its leaves, so the walk stops there.
        nodes = ancestors(
            roots, lambda node: node.inputs if node.requires_grad and node.order > start else ()
        )
        owners = [node.owner() for node in nodes if node.op is None and node.requires_grad and node.owner]
        return [t for t in owners if isinstance(t, Tensor)]

    first = set(once())
    return [t for t in once() if t in first]


def _with_integers(
    call: Callable[[dict[Path, Tensor]], Results],
    variables: dict[Path, Tensor],
    candidates: list[Argument],
    has_parameters: bool,
) -> dict[Path, Tensor]:
    """Add the integer arguments that the function is differentiable in; not labels, indices or sizes."""
    integers = [a for a in candidates if a.value.dtype.kind in "iu"]
    as_floats = {a.path: Tensor(a.value, True, a.name) for a in integers}
    if integers and not variables and not has_parameters:
        # With nothing else to check, `gradcheck(f, 3)` means 3.0, even if its gradient is 0 or wrong.
        first = dict([next(iter(as_floats.items()))])
        for attempt in (as_floats, first):
            with suppress(Exception):
                call(attempt)
                variables = first
    for path, t in as_floats.items():
        for attempt in (variables | {path: t}, variables | as_floats):
            try:
                out = joined(call(attempt))
                [g] = gradients(out, _seed(signed(np.random.default_rng(0), out.size), out), [t])
            except RuleShapeError:
                raise
            except Exception:  # it is used as an index, say, or has no rule
                continue
            if np.isfinite(g).all() and g.any():
                variables = variables | {path: t}
            break
    return variables
