"""The message of a failed check."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..transforms.primitive import RuleShapeError
from .blame import Culprit
from .causes import Survey, cause, misused_upstream, shape_cause, survey
from .problem import Array, Problem, Slot
from .report import GradcheckError
from .search import Search
from .verdict import Entry

FURTHER = 5  # how many rare faults are tracked down in an input that is too large to survey


def _error(headline: str, rows: dict[str, str | None], **facts: Any) -> GradcheckError:
    lines = [headline] + [f"  {label + ':':<13} {text}" for label, text in rows.items() if text]
    error = GradcheckError("\n".join(lines))
    vars(error).update(facts)
    return error


def wrong_shape(slot: Slot, given: tuple[int, ...]) -> GradcheckError:
    why = shape_cause(given, slot.shape)
    rows = {
        "wrong shape": f"the gradient has shape {given}, but {slot.name} has {slot.shape}",
        "likely cause": why,
    }
    return _error(f"the gradient of {slot.name} is wrong", rows, argument=slot.name, cause=why)


def wrong_rule_shape(error: RuleShapeError) -> GradcheckError:
    why = shape_cause(error.given, error.wanted)
    rows = {"wrong shape": str(error), "likely cause": why}
    return _error(f"a gradient of {error.operation} is wrong", rows, operation=error.operation, cause=why)


def wrong_value(
    problem: Problem,
    first: Entry,
    further: Iterator[Entry],
    *,
    order: int = 1,
    culprit: Culprit | None = None,
    shape: tuple[int, ...] | None = None,
    sizes: set[int],
) -> GradcheckError:
    """`first` is a faulty entry and `further` yields others."""
    found = survey(first.problem, first.i)
    entry, count = _worst_and_count(found, first, further)
    inputs, outputs = entry.problem.inputs, entry.problem.outputs
    slot = inputs.slots[found.slot]

    why = misused_upstream(problem)
    if culprit and culprit.entry is not first:  # the pattern is plainest at the operation itself
        local = culprit.entry
        why = misused_upstream(culprit.problem) or cause(survey(local.problem, local.i), local, sizes) or why
    why = why or cause(found, entry, sizes) or (None if shape is None else shape_cause(shape, slot.shape))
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
        "wrong shape": None
        if shape is None
        else f"the gradient has shape {shape}, but {slot.name} has {slot.shape}",
        "operation": culprit.description if culprit else None,
        "likely cause": why,
    }
    what = {1: "gradient", 2: "second derivative"}.get(order, f"derivative of order {order}")
    return _error(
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
    problem, size = found.problem, math.prod(found.shape)
    off = found.off | (found.members == first.i)
    gaps = np.nan_to_num(abs(found.analytic - found.numerical), nan=np.inf)
    worst = int(found.members[np.argmax(np.where(off, gaps, -1))])
    entries = [first] if worst == first.i else [*Search(problem).single(worst), first]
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
    return _error(f"the gradient of {slot.name} is wrong in {dtype}", rows, argument=slot.name, **facts)
