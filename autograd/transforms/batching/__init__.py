"""Runs a program for many examples at once, by turning each step into one step on all of them."""

from . import indexing, loops, products, shapes  # noqa: F401  # which declare their rules
from .general import Batch, run_batched, stacked

__all__ = ["Batch", "run_batched", "stacked"]
