"""A plain function and its hand-written gradient as a `Subject`."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from ..values import as_value
from .arguments import Argument, Arguments, plain, results
from .claims import Form, claims
from .frameworks import Framework
from .problem import EPS, Array, Layout, Problem, Pullback, Slot, signed
from .report import GradcheckInconclusive
from .search import STEPS, Search, faults_of
from .slopes import along_direction
from .subject import Misfit, Subject, layout_of

# What the claim is: the gradient for a given upstream one; the whole Jacobian; its diagonal, which lets each
# output be tested to its own precision; or the gradient of the sum of the outputs.
Kind = Literal["pullback", "jacobian", "elementwise", "sum"]
MOST_CANDIDATES = 12  # arguments for which a wrong gradient may have been meant


class Handwritten(Subject):
    """`framework` is that of the arguments, if they are not NumPy's. The functions then get its tensors."""

    def __init__(self, form: Form, arguments: Arguments, framework: Framework | None = None) -> None:
        self.form, self.arguments, self.framework = form, arguments, framework
        self.vary([a for a in arguments.found if a.value.dtype.kind == "f"])
        self.outputs = layout_of(self.values(self.x))
        self.upstream = signed(np.random.default_rng(0), self.outputs.size)  # as a `Problem` draws it
        claimed = self._claims(self.x, self.upstream)
        self.taken = [k for k, g in enumerate(claimed) if g is not None]  # the claim for each checked input
        if not self.taken:
            raise ValueError(
                f"there is nothing to check: {form.keyword} returned no gradient for any argument"
            )
        self.vary([arguments.found[k] for k in self.taken])
        self.outputs = layout_of(self.values(self.x))

    def vary(self, checked: list[Argument]) -> None:
        self.checked, self.inputs = checked, Layout(a.slot for a in checked)
        self.x = self.inputs.join(a.value for a in checked)
        self.fixed = [a.name for a in self.arguments.found if all(a is not other for other in checked)]

    def _args(self, x: Array, as_given: bool) -> tuple[Any, ...]:
        # Lists, tables and Tensors become the arrays that NumPy code expects.
        found = self.arguments.found
        values = {a.path: a.value.copy() for a in found if not isinstance(a.given, int | np.ndarray)}
        for a, value in zip(self.checked, self.inputs.split(x)):
            values[a.path] = value.astype(a.value.dtype) if as_given and a.slot.eps > EPS else value
        for a in found:
            if self.framework and self.framework.owns(a.given):
                wide = a.value.dtype.kind == "f" and not as_given
                values[a.path] = self.framework.tensor(
                    values[a.path].astype(float if wide else a.value.dtype)
                )
        return self.arguments.replaced(values)

    def values(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        return [(name, as_value(plain(y))) for name, y in results(self.form.value(*self._args(x, as_given)))]

    def _claims(self, x: Array, u: Array | None, as_given: bool = False) -> list[Any]:
        upstream = None
        if self.form.takes_upstream:
            dtypes = (
                [y.dtype for _, y in self.values(x, True)] if as_given else [float] * len(self.outputs.slots)
            )
            upstream = [
                g.astype(np.result_type(t, np.float16)) for g, t in zip(self.outputs.split(u), dtypes)
            ]
            upstream = [self.framework.tensor(g) for g in upstream] if self.framework else upstream
        claimed = self.form.gradients(upstream, *self._args(x, as_given))
        return claims(claimed, self.arguments, self.outputs.size, self.form.keyword)

    def _gradients(self, x: Array, u: Array | None = None, as_given: bool = False) -> list[Array]:
        claimed = self._claims(x, u, as_given)
        return [g if _is_sparse(g) else as_value(plain(g)) for g in (claimed[k] for k in self.taken)]

    def problem(self, tolerance: float = 0.0) -> Problem:
        out, slots = self.outputs, self.inputs.slots

        def function(x: Array) -> Array:
            return out.join(y for _, y in self.values(x))

        self.whole = Problem(self.inputs, out, self.x, function, lambda x: lambda u: 0 * x)
        found = self._gradients(self.x, self.whole.upstream)
        self.kind = self._kind(found)
        self.misfits = {
            k: Misfit(g, self._shapes(slot)[0])
            for k, (slot, g) in enumerate(zip(slots, found))
            if not self._fits(g, slot)
        }
        if self.kind != "sum" or out.size == 1:
            return Problem(self.inputs, out, self.x, function, self.linearize, tolerance=tolerance)
        self.notes = ["only the gradient of sum(out) was checked: vjp= checks that of each output"]
        total = Layout([Slot("sum(out)", (), max(out.slots, key=lambda slot: slot.eps).dtype)])
        summed = lambda x: function(x).sum()[None]
        return Problem(self.inputs, total, self.x, summed, self.linearize, tolerance=tolerance)

    def _kind(self, found: list[Array]) -> Kind:
        size, pairs = self.outputs.size, list(zip(found, self.inputs.slots))
        if self.form.takes_upstream:
            return "pullback"
        full = [math.prod(g.shape) == size * slot.size for g, slot in pairs]
        if size > 1 and (all(full) or any(f and slot.size > 1 for f, (_, slot) in zip(full, pairs))):
            return "jacobian"
        if size == 1 and any(g.shape == (1, slot.size) != slot.shape for g, slot in pairs):
            return "jacobian" if self.outputs.slots[0].shape == (1,) else "sum"
        return "elementwise" if size > 1 and all(map(self.whole.is_elementwise, self.inputs.spans)) else "sum"

    def _shapes(self, slot: Slot) -> list[tuple[int, ...]]:
        """Those that the claim for `slot` may have, the usual one first."""
        if self.kind != "jacobian":
            return [slot.shape]
        out = self.outputs.slots[0].shape if len(self.outputs.slots) == 1 else (self.outputs.size,)
        return [out + slot.shape, (self.outputs.size, slot.size), *([out] if slot.size == 1 else [])]

    def _fits(self, g: Array, slot: Slot) -> bool:
        shapes = self._shapes(slot)
        return g.shape in shapes or math.prod(g.shape) == math.prod(shapes[0]) == 1

    def _joined(self, found: list[Array]) -> Array:
        """The gradients as one vector. One number is broadcast, as in an update; other misfits are 0."""
        dense = [g @ np.eye(g.shape[1]) if _is_sparse(g) and g.ndim > 1 else g for g in found]
        return self.inputs.join(
            g.reshape(slot.shape) if self._fits(g, slot) else g.reshape(()) if g.size == 1 else 0.0
            for slot, g in zip(self.inputs.slots, dense)
        )

    def linearize(self, x: Array, as_given: bool = False) -> Pullback:
        if self.kind == "pullback":
            return lambda u: self._joined(self._gradients(x, u, as_given))
        found = self._gradients(x, None, as_given)
        if self.kind == "jacobian":
            rows = self.outputs.size
            blocks = [
                (g if g.shape == (rows, slot.size) else g.reshape(rows, -1)).T
                if self._fits(g, slot)
                else None
                for g, slot in zip(found, self.inputs.slots)
            ]
            return lambda u: self.inputs.join(
                0.0 if block is None else np.reshape(block @ u, slot.shape)
                for block, slot in zip(blocks, self.inputs.slots)
            )
        gradient = self._joined(found)
        if self.kind == "elementwise":
            return lambda u: np.tile(u, len(found)) * gradient
        return lambda u: u[0] * gradient

    def require_meaningful(self, problem: Problem) -> None:
        """Outputs may move while their sum stays put, as a softmax's do. Then the sum tests nothing."""
        if problem.y.size == self.outputs.size:
            return
        rng = np.random.default_rng(6)
        for slot, span in zip(self.inputs.slots, self.inputs.spans):
            v = np.zeros(self.x.size)
            v[span] = signed(rng, slot.size) * np.where(self.x[span] == 0, 1, self.x[span])
            slopes = along_direction(self.whole, v, STEPS).best
            speed = abs(slopes.value)[abs(slopes.value) > 1e3 * slopes.error].sum()
            if abs(problem.gradient * v).sum() < 1e-3 * speed:
                raise GradcheckInconclusive(
                    "grad= checks the gradient of the sum of the outputs, and that sum hardly depends on "
                    f"{slot.name}, so zeros would pass. Write df(g, *args) for an upstream gradient g, and "
                    "pass it as vjp=df."
                )

    def mix_up(self, position: int) -> str | None:
        found = self._gradients(self.x, self.upstream)
        own, g, fitting = self.checked[position], found[position], None
        # An argument that has this very gradient already is not the one that it was meant for.
        served = [a.path for a, other in zip(self.checked, found) if other is g or _equal(other, g)]
        candidates = [a for a in self.arguments.found if a.path not in served and a.value.dtype.kind != "b"]
        for a in candidates[:MOST_CANDIDATES]:
            if math.prod(g.shape) not in (a.value.size, a.value.size * self.outputs.size):
                continue
            trial = copy.copy(self)
            trial.taken = [self.taken[position]]
            trial.vary([a])
            with suppress(Exception):  # the function may take this one as an index, say
                problem = trial.problem()
                if trial.misfits or not problem.gradient.any():
                    continue
                what = "Jacobian by" if trial.kind == "jacobian" else "gradient of"
                search = Search(problem)
                if next(faults_of(search), None) is None and search.is_sharp:
                    return f"it is the {what} {a.name}, and not of {own.name}. {self._advice(a)}"
                if position in self.misfits and trial.kind == "jacobian" and len(self.checked) == 1:
                    fitting = f"its shape fits the {what} {a.name}, and not {own.name}. {self._advice(a)}"
        return fitting

    def _advice(self, meant: Argument) -> str:
        names, k = self.arguments.names, meant.path[0]
        if len(self.checked) > 1 or len(meant.path) > 1:
            return "The gradients are mixed up: return each in the place of its argument."
        if self.form.takes_upstream:
            return f"Return ({'None, ' * k}d{meant.name}), with None for what is not to be checked."
        listed = ", ".join(names)
        return f"To check it by {meant.name}, write grad=lambda {listed}: ({'None, ' * k}jac({listed}))."


def _equal(a: Array, b: Array) -> bool:
    return not _is_sparse(a) and not _is_sparse(b) and np.array_equal(a, b)


def _is_sparse(g: Any) -> bool:
    """SciPy's sparse matrices and linear operators are kept: made dense, they might not fit in memory."""
    return type(g).__module__.startswith("scipy.sparse")
