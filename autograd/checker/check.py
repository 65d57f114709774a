"""One check, from a `Subject` to a report or an error."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from .approximate import COARSEST, Approximate
from .blame import blame
from .explain import together, wrong_in_dtype, wrong_shape, wrong_value
from .problem import EPS, Array, Problem, signed
from .report import GradcheckError, GradcheckInconclusive, Report
from .search import Search, faults_of
from .subject import Subject

BLUNT = 1e-4  # a check that would miss an error of this share of the gradient is repeated elsewhere
NEGLIGIBLE = 1e-6  # a derivative that is known to be smaller than this counts as 0


def check(subject: Subject, order: int, tolerance: float, sizes: set[int]) -> Report:
    """`sizes` are the lengths of the axes in play, of which a wrong factor may be one."""
    try:
        if tolerance:  # short steps are the sharper test, if the function is smooth in stretches
            with suppress(Approximate, GradcheckInconclusive):
                return _check_orders(subject, order, tolerance, sizes)
        return _check_orders(subject, order, tolerance, sizes, blurred=bool(tolerance))
    except Approximate as noise:
        with suppress(Approximate, GradcheckInconclusive):  # a gross error is one all the same
            _check_orders(subject, order, COARSEST, sizes)
        rtol = min(10.0 ** math.ceil(math.log10(2 * noise.share)), COARSEST)
        raise GradcheckInconclusive(
            f"the function is only approximate: {noise.label} disagrees with its slope over short steps, but "
            f"its noise explains that. Compute the function more accurately, or pass rtol={rtol:g}."
        ) from None


def _check_orders(
    subject: Subject, order: int, tolerance: float, sizes: set[int], blurred: bool = False
) -> Report:
    first, resolution, largest = subject, 0.0, 0.0
    kinks: list[str] = []
    for level in range(1, order + 1):
        problem = subject.problem(tolerance)
        problem = problem.blurred() if blurred else problem
        if not problem.x.size or not problem.y.size:
            break
        search = _require_right(subject, problem, level, sizes)
        # At a kink the gradient jumps, and has no derivative to check.
        testable = np.ones(problem.x.size, bool) if not kinks else ~search.rough
        _require_decided(search, testable)
        if level == 1:
            _require_right_as_given(subject, search)
            subject.require_meaningful(problem)
            _require_right_nearby(search)
        kinks += [problem.inputs.label(int(i)) for i in np.flatnonzero(search.kinks | ~testable)]
        size = abs(problem.gradient).max()
        resolution = max(
            resolution, search.margin * max(search.resolution[testable].max(initial=0), problem.rtol * size)
        )
        largest = max(largest, size)
        if level < order:
            subject = subject.derivative(problem.y.size)
    return Report(
        {slot.name: slot.shape for slot in first.inputs.slots},
        list(first.fixed),
        order,
        float(resolution),
        float(largest),
        list(dict.fromkeys(kinks)),
        tuple(first.notes),
    )


def _require_right(subject: Subject, problem: Problem, order: int, sizes: set[int]) -> Search:
    """Search again after each wrong input, without it, so that the error lists them all."""
    sizes = sizes | {n for s in problem.inputs.slots + problem.outputs.slots for n in (*s.shape, s.size)}
    # One number for a whole array has a meaning, as what every element would get, so it is searched too.
    single = [k for k, (g, wanted) in subject.misfits.items() if math.prod(g.shape) == 1]
    errors = {k: wrong_shape(subject, problem, k) for k in subject.misfits if k not in single}
    search = Search(problem, list(errors))
    try:
        while len(errors) < len(problem.inputs.slots) and (
            found := _first_error(subject, search, order, sizes)
        ):
            errors |= found
            search = Search(problem, list(errors))
    except (Approximate, GradcheckInconclusive):
        if not errors:
            raise
    errors |= {k: wrong_shape(subject, problem, k) for k in single if k not in errors}
    if errors:
        raise together([errors[k] for k in sorted(errors)])
    return search


def _first_error(subject: Subject, search: Search, order: int, sizes: set[int]) -> dict[int, GradcheckError]:
    faults, composed = faults_of(search), False
    for entry in faults:
        culprit = None
        if not (composed and entry.status == "isolated"):
            culprit, composed = blame(subject, entry)
        if entry.status == "isolated" and composed and not culprit:
            # Several kinks meet here. Each rule is right, but the chain rule promises nothing of their sum.
            search.kinks[entry.i], search.resolution[entry.i] = True, entry.tolerance
            continue
        error = wrong_value(subject, search.problem, entry, faults, order=order, culprit=culprit, sizes=sizes)
        return {search.problem.inputs.position(entry.i): error}
    return {}


def _require_decided(search: Search, testable: Array) -> None:
    problem = search.problem
    for doubt in search.doubts + (search.jumps if testable.all() else []):
        raise GradcheckInconclusive(doubt)
    largest = abs(problem.gradient).max()
    blunt = search.margin * search.resolution > max(
        largest, 0 if problem.tolerance and largest else NEGLIGIBLE
    )
    for i in np.flatnonzero(blunt & testable & ~search.saturated & ~search.kinks)[:1]:
        if search.resolution[i] == np.inf:
            raise GradcheckInconclusive(f"the function is not finite on either side of {problem.point(i)}")
        raise GradcheckInconclusive(
            f"the function is too noisy or too uneven to test at {problem.point(i)}: with values as large as "
            f"{abs(problem.y).max():.3g}, rounding hides errors of up to "
            f"{search.margin * search.resolution[i]:.1g} in a gradient of at most {largest:.3g}. "
            "Try a point nearby, or take a large constant out."
        )


def _is_blunt(search: Search) -> bool:
    return bool(search.margin * search.resolution.max() > BLUNT * abs(search.problem.gradient).max())


def _require_right_nearby(search: Search) -> None:
    """Where a function is flat, as at a minimum or where it saturates, nearly any small gradient passes.

    So such a pass must be backed by a point at which the slope can be measured.
    """
    problem, x = search.problem, search.problem.x
    if problem.tolerance and problem.gradient.any():  # it is blunt by request
        return
    shift = signed(np.random.default_rng(8), x.size) / 16
    for point in (x / 2, x / abs(x).max(), x + shift * np.maximum(abs(x), 1), shift):
        if not _is_blunt(search):
            return
        try:
            search = Search(problem.at(point))
            fault = next((entry for entry in faults_of(search) if entry.status == "wrong"), None)
        except Exception:  # it lies outside the domain, say
            continue
        if fault:
            there = fault.problem
            raise GradcheckInconclusive(
                f"the function is too flat at {problem.point(fault.i)} to tell a right gradient from a wrong "
                f"one. Where it is steeper the gradient is wrong: at {there.point(fault.i)} it gives "
                f"{fault.analytic:.6g} for {fault.right:.6g}. Check it at a random point."
            )


def _require_right_as_given(subject: Subject, search: Search) -> None:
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
    if not off.any():
        return
    y = np.concatenate([np.ravel(y) for _, y in subject.values(problem.x, as_given=True)])
    if not np.isfinite(y).all():
        raise GradcheckInconclusive(f"the function is not finite at {problem.point()} in the dtype given")
    exact = np.concatenate([np.ravel(y) for _, y in subject.values(problem.x)])
    if abs(y - exact).max() > 100 * eps * abs(exact).max():  # as when random numbers are drawn in that dtype
        subject.notes = [
            *subject.notes,
            "the function itself differs in the dtype given: only float64 was checked",
        ]
    else:
        raise wrong_in_dtype(problem, narrow, off)
