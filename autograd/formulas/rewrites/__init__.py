"""Small exact rewrites that need no algebra system, a file per subject."""

from . import choices, contractions, matrices, notation, picks
from .tables import IDENTITIES, NOTATION, rewrite, rewrite_top

__all__ = [
    "IDENTITIES",
    "NOTATION",
    "choices",
    "contractions",
    "matrices",
    "notation",
    "picks",
    "rewrite",
    "rewrite_top",
]
