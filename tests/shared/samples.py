"""The table of sample calls that drives every generic test: all the rows in rows/."""

import functools
import importlib
from pathlib import Path

from tests.shared.table import SAMPLES, reseed

for path in sorted(Path(__file__).with_name("rows").glob("*.py")):
    reseed()
    importlib.import_module(f"tests.shared.rows.{path.stem}")


@functools.cache
def samples_of(name):
    """The rows that run the operation of this name."""
    return [sample for sample, names in zip(SAMPLES, _operations()) if name in names]


@functools.cache
def _operations():
    return [sample.operations() for sample in SAMPLES]
