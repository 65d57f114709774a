"""The formulas' rules. Each keeps a term's value, and may leave out a broadcast."""

from __future__ import annotations

from collections.abc import Sequence

from ...program.rewriting import Rewrites
from ..terms import Term, spread

NOTATION: Rewrites[Term] = Rewrites()  # for the forward pass too, which must stay as the user wrote it
IDENTITIES: Rewrites[Term] = Rewrites()
DISPLAY: Rewrites[Term] = Rewrites()  # only for reading: see display.py
BOTH = (NOTATION, IDENTITIES)


def rewrite(term: Term, tables: Sequence[Rewrites[Term]] = BOTH) -> Term:
    """`term`, of the same shape, with every rule applied from the inside out."""
    return rewrite_top(term.with_args(rewrite(x, tables) for x in term.args), tables) if term.args else term


def rewrite_top(term: Term, tables: Sequence[Rewrites[Term]] = BOTH) -> Term:
    for table in tables:
        if (new := table.apply(term)) is not None:
            return spread(rewrite(new, tables), term.shape)
    return term
