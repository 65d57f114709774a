"""Cutting one large step, or one loop of steps, into parts for the cores to share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....ops.indexing import ARRAY
from ....program.steps import Step
from ..kernels.factoring import solving_width
from ..kernels.loops import domain
from ..operations import LU_SOLVE, TRIANGULAR, Role
from .cuts import Cut, Region, cut_along, even_part, product_cuts, work_of

MIN_PARALLEL_WORK = 150_000  # in one loop or product
PARTS = 8  # into which it is cut
MAX_DOT_TERMS = 4096  # in one running sum of a product
MAX_PARTIAL_SIZE = 2**18  # elements in the result of a product that is added up from parts


def _parallel_product(step: Step) -> Region | None:
    *stack, (m, by_rows), (n, by_columns), (k, by_terms) = product_cuts(step)
    summed = [(length, cut) for length, cut in (*stack, (k, by_terms)) if cut.result is None]
    terms = math.prod(length for length, _ in summed)
    length, cut = next((option for option in summed if option[0] >= PARTS), max(summed, key=lambda x: x[0]))
    reads_most = 2 * PARTS * step.size <= sum(arg.size for arg in step.args) and terms >= 512
    if (terms > MAX_DOT_TERMS or reads_most) and step.size <= MAX_PARTIAL_SIZE:
        # In parts, a long sum is more accurate too.
        most = max(1, min(length * MAX_DOT_TERMS // terms, length // PARTS))
        return Region(length, even_part(length, most, 1), {step: cut})
    kept = [(length, cut) for length, cut in stack if cut.result is not None and length > 1]
    length, cut = next((option for option in kept if option[0] >= PARTS), kept[0] if kept else (0, cut))
    shares_large_b = cut.operands[1] is None and step.args[1].size > step.size and n >= 128
    if length >= max(2, min(PARTS, max(m, n) // 32)) and not shares_large_b:
        return _in_parts(length, 1, {step: cut})
    if min(m, 128) <= n and m < 2 * n:
        return _in_parts(n, 16, {step: by_columns})
    return _in_parts(m, 16, {step: by_rows}, longest=m)


def _in_parts(m: int, grain: int, cuts: dict[Step, Cut], longest: int = 0) -> Region | None:
    most = min(-(-m // PARTS), longest or 64 * grain)
    return Region(m, even_part(m, most, grain), cuts) if m >= 2 * grain else None


def _parallel_scatter(step: Step) -> Region | None:
    """If many rows go to a small table, each part of them can have a table of its own."""
    indices, m = step.params["indices"], sum(step.args[-1].shape[:1])
    pieces, arrays = step.args[: len(indices)], step.args[len(indices) :]
    by_rows = all(index == (ARRAY,) for index in indices) and all(x.shape == (m,) for x in arrays)
    if not by_rows or m < 16 * step.shape[0] or any(x.shape != (m, *step.shape[1:]) for x in pieces):
        return None
    return Region(m, even_part(m, -(-m // 4), 1), {step: Cut(None, (0,) * len(step.args))})


def parallel_region(group: Sequence[Step], roles: dict[Step, Role]) -> Region | None:
    """One large loop or other step, cut into a few parts for the cores to share."""
    step, role = group[0], roles[group[0]]
    if (
        role == "product" and step.args[0].size * step.args[1].size <= MAX_DOT_TERMS
    ):  # quickly, as there may be many
        return None
    if role == "product":
        long_sum = work_of(step, role) * 4 > MAX_DOT_TERMS * step.size
        return _parallel_product(step) if long_sum or work_of(step, role) >= MIN_PARALLEL_WORK else None
    if not (step.shape or role == "reduce") or sum([work_of(s, roles[s]) for s in group]) < MIN_PARALLEL_WORK:
        return None
    if role == "pieces":
        return _parallel_scatter(step)
    if step.op in (LU_SOLVE, TRIANGULAR):
        by_columns = Cut(step.ndim - 1, (None, step.args[1].ndim - 1))
        return _in_parts(step.shape[-1], solving_width(), {step: by_columns})
    shape = domain(step)
    m = next((n for n in shape if n >= 16), 0)
    cuts = {s: cut for s in group if m and (cut := cut_along(s, roles[s], m, {}))}
    if not cuts:
        return None
    grain = 16 if m >= 16 * PARTS or shape.index(m) == len(shape) - 1 else 1
    return _in_parts(m, grain, cuts, longest=m)
