"""The manual's lists of operations are the registry's."""

import operator
import re
from pathlib import Path

import numpy as np

from autograd.ops import NUMPY, Operand

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")


def listed(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return " ".join(re.findall(r"^\|.*\| `(.*)` \|$", section, re.MULTILINE)).split()


def test_the_functions():
    assert {operator.attrgetter(name)(np) for name in listed("NumPy functions")} == NUMPY.keys()


def test_the_methods():
    assert set(listed("Methods")) == {
        name for name, x in vars(Operand).items() if callable(x) and name[0] != "_"
    }
