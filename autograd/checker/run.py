"""One check, from the user's call to a report or an error."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..mode import using
from ..transforms.primitive import RuleShapeError
from .arguments import Arguments, parameter_names
from .blame import blame
from .explain import wrong_in_dtype, wrong_rule_shape, wrong_shape, wrong_value
from .handwritten import Handwritten
from .problem import EPS, Problem, signed
from .recorded import Recorded, recorded
from .report import GradcheckError, GradcheckInconclusive, Report
from .rounding import in_value
from .scope import Scope
from .search import STEPS, Search, faults_of
from .slopes import RATIO, along_direction
from .state import keeping_buffers
from .verdict import one_output

NEGLIGIBLE = 1e-6  # a derivative that is known to be smaller than this counts as 0


class _Onlooker:
    """While its steps are watched, a function under `jit` runs eagerly, and so has a graph to check."""

    def forward(self, *step: Any) -> None: ...

    backward = forward


def gradcheck(
    f: Callable[..., Any], *args: Any, grad: Callable[..., Any] | None = None, order: int = 1
) -> Report:
    """Check the derivatives of `f` at `args` against numerical ones. There is no tolerance to set.

    `f` is a function of Tensors, a `primitive` or a model. Its arguments are checked, and so are the
    parameters and other leaves that it uses. With `grad`, `f` is a plain NumPy function, and `grad(*args)`
    returns its hand-written gradients. `order=2` checks second derivatives too.

    Returns a true `Report`. Raises `GradcheckError` if a gradient is wrong, and `GradcheckInconclusive`
    if the function cannot be tested at this point.
    """
    __tracebackhide__ = True  # pytest then shows the user's line and the message, and not our frames
    if not callable(f):
        raise TypeError(
            f"gradcheck takes a function, not {type(f).__name__}: write gradcheck(lambda x: ..., x)"
        )
    if grad is not None and not callable(grad):
        raise TypeError(f"grad must be a function that returns the gradient, not {type(grad).__name__}")
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    if grad is not None and order > 1:
        raise ValueError("grad gives first derivatives only: check second ones as gradcheck(df, x, grad=d2f)")
    watcher = None if grad else _Onlooker()
    try:
        with np.errstate(all="ignore"), using(recording=True, watcher=watcher), ExitStack() as stack:
            scope = Scope([("", f), ("", grad), *zip(parameter_names(f, len(args)), args)])
            for model in scope.models:
                if hasattr(model, "repeatable"):
                    stack.enter_context(model.repeatable())
            f, grad = keeping_buffers(f, scope.models), grad and keeping_buffers(grad, scope.models)
            subject = Handwritten(f, grad, args) if grad else stack.enter_context(recorded(f, args, scope))
            sizes = {n for a in Arguments(f, args).found for n in (*a.value.shape, a.value.size)}
            return _check_orders(subject, order, sizes | scope.sizes)
    except RuleShapeError as error:
        raise wrong_rule_shape(error) from None
    except (GradcheckError, GradcheckInconclusive) as error:
        raise error.with_traceback(None) from None


def _check_orders(subject: Recorded | Handwritten, order: int, sizes: set[int]) -> Report:
    checked = {slot.name: slot.shape for slot in subject.inputs.slots}
    fixed, resolution, largest = subject.fixed, 0.0, 0.0
    kinks: list[str] = []
    for level in range(1, order + 1):
        problem = subject.problem()
        if not problem.x.size or not problem.y.size:
            break
        search = _check(subject, problem, level, sizes)
        # At a kink the gradient jumps, and has no derivative to check.
        testable = np.ones(problem.x.size, bool) if not kinks else ~search.rough
        _require_decided(search, testable)
        if level == 1:
            _check_as_given(subject, search)
            if isinstance(subject, Recorded):
                _require_same_on_arrays(subject, problem)
            elif problem.y.size < subject.outputs.size:
                _require_telling_sum(subject, search)
        kinks += [problem.inputs.label(int(i)) for i in np.flatnonzero(search.kinks | ~testable)]
        size = abs(problem.gradient).max()
        resolution = max(resolution, search.resolution[testable].max(initial=0), problem.rtol * size)
        largest = max(largest, size)
        if level < order and isinstance(subject, Recorded):
            subject = subject.derivative(problem.y.size)
    resolution *= RATIO  # a fault must also show on a second ladder, whose best rung may be that much blunter
    return Report(checked, fixed, order, float(resolution), float(largest), list(dict.fromkeys(kinks)))


def _check(subject: Recorded | Handwritten, problem: Problem, order: int, sizes: set[int]) -> Search:
    misshapen = subject.misshapen if isinstance(subject, Handwritten) else {}
    for k, shape in misshapen.items():
        if np.prod(shape) != 1:  # one number has a meaning, as what every element would get
            raise wrong_shape(problem.inputs.slots[k], shape)
    search = Search(problem)
    faults, composed = faults_of(search), False
    for entry in faults:
        slot, culprit = problem.inputs.position(entry.i), None
        if isinstance(subject, Recorded) and not (composed and entry.status == "isolated"):
            culprit, composed = blame(subject, entry)
        if entry.status == "isolated" and composed and not culprit:
            # Several kinks meet here. Each rule is right, but the chain rule promises nothing of their sum.
            search.kinks[entry.i], search.resolution[entry.i] = True, entry.tolerance
            continue
        sizes = sizes | {n for s in problem.inputs.slots + problem.outputs.slots for n in (*s.shape, s.size)}
        raise wrong_value(
            problem, entry, faults, order=order, culprit=culprit, shape=misshapen.get(slot), sizes=sizes
        )
    for k, shape in misshapen.items():
        raise wrong_shape(problem.inputs.slots[k], shape)
    return search


def _require_decided(search: Search, testable: Any) -> None:
    problem = search.problem
    for doubt in search.doubts + (search.jumps if testable.all() else []):
        raise GradcheckInconclusive(doubt)
    largest = abs(problem.gradient).max()
    blunt = RATIO * search.resolution > max(largest, NEGLIGIBLE)
    for i in np.flatnonzero(blunt & testable & ~search.saturated)[:1]:
        if search.resolution[i] == np.inf:
            raise GradcheckInconclusive(f"the function is not finite on either side of {problem.point(i)}")
        raise GradcheckInconclusive(
            f"the function is too noisy or too uneven to test at {problem.point(i)}: with values as large as "
            f"{abs(problem.y).max():.3g}, rounding hides errors of up to {RATIO * search.resolution[i]:.1g} "
            f"in a gradient of at most {largest:.3g}. Try a point nearby, or take a large constant out."
        )


def _require_same_on_arrays(subject: Recorded, problem: Problem) -> None:
    """The gradient is that of what the function does with Tensors, so arrays must give the same."""
    try:
        plain = problem.of(lambda x: problem.outputs.join(subject.on_arrays(x)))
    except Exception:  # it uses what only Tensors have, or overflows without their stabler formulas
        return
    gap = abs(plain.y - problem.y) - np.maximum(problem.rtol, 64 * problem.eps) * abs(problem.y)
    j = int(np.argmax(gap))
    if gap[j] <= 0 or gap[j] <= 16 * problem.rounding(problem.x, problem.unit(j)):
        return
    if gap[j] > 8 * in_value(one_output(plain, j), gap[j]):
        raise GradcheckInconclusive(
            f"the function gives another value on Tensors than on plain arrays: {problem.outputs.label(j)} "
            f"is {problem.y[j]:.9g} on Tensors and {plain.y[j]:.9g} on arrays, so its gradient is that of "
            "another function. Look for a test of an argument's type, or a write into an array."
        )


def _require_telling_sum(subject: Handwritten, search: Search) -> None:
    """Outputs may move while their sum stays put, as a softmax's do. Then the sum tests nothing."""
    problem, rng = search.problem, np.random.default_rng(6)
    for slot, span in zip(problem.inputs.slots, problem.inputs.spans):
        v = np.zeros(problem.x.size)
        v[span] = signed(rng, slot.size) * np.where(problem.x[span] == 0, 1, problem.x[span])
        slopes = along_direction(subject.unsummed, v, STEPS).best
        speed = abs(slopes.value)[abs(slopes.value) > 1e3 * slopes.error].sum()
        if abs(problem.gradient * v).sum() < 1e-3 * speed:
            raise GradcheckInconclusive(
                f"grad= checks the gradient of the sum of the outputs, and that sum hardly depends on "
                f"{slot.name}, so zeros would pass. Write df(g, *args) for an upstream gradient g, and "
                "pass it as vjp=df."
            )


def _check_as_given(subject: Recorded | Handwritten, search: Search) -> None:
    """So far the rules ran in float64. In a narrower dtype they must give the same, to its rounding."""
    problem = search.problem
    eps = max(slot.eps for slot in problem.inputs.slots)
    if eps == EPS:
        return
    u, wide = problem.upstream, problem.gradient
    narrow = subject.linearize(problem.x, as_given=True)(u)
    # What the check could not resolve in float64 is rounding, and grows with the coarser dtype.
    slack = np.sqrt(eps) * abs(wide).max() + np.minimum(search.resolution * eps / EPS, np.finfo(float).max)
    limit = min(float(np.finfo(slot.dtype).max) for slot in problem.inputs.slots if slot.eps > EPS)
    off = ~(abs(narrow - wide) <= slack) & (abs(wide) < limit / 4) & ~search.kinks
    rng = np.random.default_rng(4)
    for _ in range(4 if off.any() else 0):  # rounding the inputs may also cross a kink
        shift = 4 * eps * rng.choice([-1, 1], wide.size) * problem.x
        for x in (problem.x - shift, problem.x + shift):
            off &= ~(abs(narrow - wide) <= 4 * abs(problem.gradient_at(x, u) - wide))
    if off.any():
        if not subject.is_finite_as_given():
            raise GradcheckInconclusive(f"the function is not finite at {problem.point()} in the dtype given")
        raise wrong_in_dtype(problem, narrow, off)
