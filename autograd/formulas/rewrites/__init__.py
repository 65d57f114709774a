"""Small exact rewrites that need no algebra system, a file per subject."""

from . import choices, contractions, matrices, notation, picks, places
from .tables import DISPLAY, IDENTITIES, NOTATION, rewrite, rewrite_top

__all__ = [
    "DISPLAY",
    "IDENTITIES",
    "NOTATION",
    "choices",
    "contractions",
    "matrices",
    "notation",
    "picks",
    "places",
    "rewrite",
    "rewrite_top",
]
