"""The message of a failed check."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..transforms.primitive import RuleShapeError
from .approximate import Approximate
from .blame import Culprit
from .causes import cause, misused_upstream
from .patterns import in_shape, in_sums
from .problem import Array, Problem
from .report import GradcheckError, failure, listed
from .search import Search
from .subject import Subject
from .survey import Survey, survey
from .verdict import Entry

MOST_SHOWN = 4  # wrong inputs that are described in full
FURTHER = 5  # how many rare faults are tracked down in an input that is too large to survey


def together(errors: list[GradcheckError]) -> GradcheckError:
    """One error, with the attributes of the first. Those that have the same culprit are only listed."""
    first, shown = errors[0], errors[:1]
    for error in errors[1:]:
        told = error.operation and any(
            (e.operation, e.cause) == (error.operation, error.cause) for e in shown
        )
        if len(shown) < MOST_SHOWN and not told:
            shown.append(error)
    rest = [str(error.argument) for error in errors if error not in shown]
    first.args = ("\n".join([*map(str, shown), *([f"also wrong: {listed(rest, 40)}"] if rest else [])]),)
    first.arguments = tuple(str(error.argument) for error in errors)
    return first


def wrong_shape(subject: Subject, problem: Problem, position: int) -> GradcheckError:
    slot, (given, wanted) = problem.inputs.slots[position], subject.misfits[position]
    why = subject.mix_up(position)
    if not why and wanted == slot.shape:
        found = survey(problem, problem.inputs.spans[position].start)
        known = found.whole and isinstance(given, np.ndarray)
        why = in_shape(given.shape, wanted, (given, found.right.reshape(wanted)) if known else None)
    elif not why and given.shape == wanted[::-1]:
        why = "a transpose: a Jacobian has a row for each output, and a column for each input"
    rows = {"wrong shape": _shapes(subject, position), "likely cause": why}
    return failure(f"the gradient of {slot.name} is wrong", rows, argument=slot.name, cause=why)


def _shapes(subject: Subject, position: int) -> str:
    slot, (given, wanted) = subject.inputs.slots[position], subject.misfits[position]
    if wanted != slot.shape:
        return f"the Jacobian has shape {given.shape}, but that by {slot.name} has {wanted}"
    return f"the gradient has shape {given.shape}, but {slot.name} has {wanted}"


def wrong_rule_shape(error: RuleShapeError) -> GradcheckError:
    why = in_shape(error.given, error.wanted)
    rows = {"wrong shape": str(error), "likely cause": why}
    return failure(f"a gradient of {error.operation} is wrong", rows, operation=error.operation, cause=why)


def wrong_value(
    subject: Subject,
    problem: Problem,
    first: Entry,
    further: Iterator[Entry],
    *,
    order: int = 1,
    culprit: Culprit | None = None,
    sizes: set[int],
) -> GradcheckError:
    """`first` is a faulty entry and `further` yields others."""
    found = survey(first.problem, first.i)
    entry, count = _worst_and_count(found, first, further)
    inputs, outputs = entry.problem.inputs, entry.problem.outputs
    slot = inputs.slots[found.slot]

    misfit = subject.misfits.get(found.slot)
    if culprit and culprit.entry is not first:  # the pattern is plainest at the operation itself
        local = culprit.entry
        there = survey(local.problem, local.i)
        why = misused_upstream(culprit.problem, there.slot) or cause(there, local, sizes)
    elif misfit:  # one number, where an array was due
        why = subject.mix_up(found.slot) or next(in_sums(found), None)
        why = why or in_shape(misfit.given.shape, misfit.wanted)
    else:
        why = (
            misused_upstream(problem, found.slot) or subject.mix_up(found.slot) or cause(found, entry, sizes)
        )
    if first.status == "isolated":
        why = "the rule is right on both sides of this point: look at how it treats the point itself"

    digits = 9 if not 0 < entry.miss < 1e-6 * abs(entry.right) else 13
    numerical = f"{entry.right:.{digits}g} ± {entry.tolerance:.1g}"
    if entry.kink:
        numerical = (
            f"{entry.left:.{digits}g} from the left and {entry.right:.{digits}g} from the right (a kink)"
        )
    share = f" (off by {100 * entry.miss / abs(entry.right):.3g}%)" if entry.miss < abs(entry.right) else ""
    rows = {
        "worst": f"d {outputs.label(entry.j)} / d {inputs.label(entry.i)}, at {entry.problem.point(entry.i)}",
        "analytic": f"{entry.analytic:.{digits}g}{share}",
        "numerical": numerical,
        "elements off": count,
        "wrong shape": _shapes(subject, found.slot) if misfit else None,
        "operation": culprit.description if culprit else None,
        "likely cause": why,
    }
    what = {1: "gradient", 2: "second derivative"}.get(order, f"derivative of order {order}")
    return failure(
        f"the {what} {'of' if order == 1 else 'by'} {slot.name} is wrong",
        rows,
        argument=slot.name,
        index=inputs.index(entry.i),
        analytic=entry.analytic,
        numerical=entry.right,
        operation=culprit.name if culprit else None,
        cause=why,
    )


def _worst_and_count(found: Survey, first: Entry, further: Iterator[Entry]) -> tuple[Entry, str]:
    problem, size, members = found.problem, found.gradient.size, found.span.start + found.members
    off = found.off | (members == first.i)
    gaps = np.nan_to_num(abs(found.given - found.right), nan=np.inf)
    worst, entries = int(members[np.argmax(np.where(off, gaps, -1))]), [first]
    with suppress(Approximate):
        entries[:0] = Search(problem).single(worst) if worst != first.i else ()
    if found.whole:
        return entries[0], f"{off.sum():,} of {size:,}"
    if off.sum() > 1:
        share = (off.sum() - 1) / (len(off) - 1)
        return entries[0], f"about {share:.0%} of {size:,}, judging by a sample of {len(off) - 1}"
    more = list(itertools.islice(further, FURTHER))
    entries += [entry for entry in more if problem.inputs.position(entry.i) == found.slot]
    count = f"{'at least ' if len(more) == FURTHER else ''}{len({entry.i for entry in entries})} of {size:,}"
    return max(entries, key=lambda entry: entry.miss), count


def wrong_in_dtype(problem: Problem, narrow: Array, off: Array) -> GradcheckError:
    i = int(np.argmax(np.where(off, np.nan_to_num(abs(narrow - problem.gradient), nan=np.inf), -1)))
    k = problem.inputs.position(i)
    slot, dtype = problem.inputs.slots[k], max(problem.inputs.slots, key=lambda slot: slot.eps).dtype
    why = f"the rule is right in float64, but not in {dtype}: look for an overflow, or a test of the dtype"
    scale = problem.upstream[i] if problem.is_elementwise(slice(0, problem.x.size)) else 1.0
    analytic, numerical = float(narrow[i] / scale), float(problem.gradient[i] / scale)
    rows: dict[str, str | None] = {
        "worst": problem.point(i),
        "analytic": f"{analytic:.9g}",
        "numerical": f"{numerical:.9g}",
        "elements off": f"{off[problem.inputs.spans[k]].sum():,} of {slot.size:,}",
        "likely cause": why,
    }
    facts = {"index": problem.inputs.index(i), "analytic": analytic, "numerical": numerical, "cause": why}
    return failure(f"the gradient of {slot.name} is wrong in {dtype}", rows, argument=slot.name, **facts)
