"""Letters for the numbers that are lengths of axes: `x / m` says more than `x / 32`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..graph import Node
from . import operations as ops
from .mean import Mean
from .names import Names
from .naming import Graph
from .terms import Size, Term, call, number


class Sizes:
    """One letter for each count. If the cost is a mean, `m` is the number of its examples."""

    def __init__(self, graph: Graph, names: Names, mean: Mean | None) -> None:
        self._inputs, self._names, self._mean = graph.inputs, names, mean
        self.m = mean and Size(names.first_free("m", "n", "N"), mean.m, "")
        self._known = {self.m.value: self.m} if self.m else {}

    def along(self, x: Node, axis: Sequence[int], count: int | None = None) -> Term:
        """The number of entries of `x` along these axes, or a factor of it."""
        whole = math.prod(x.shape[i] for i in axis)
        count = count or whole
        if count < 2:
            return number(count)
        if count not in self._known:
            axis = [i for i in axis if x.shape[i] == count][-1:] or axis
            is_last = list(axis) == [len(x.shape) - 1] != [0]
            wishes = "dn" if is_last else "mn" if list(axis) == [0] else "n"
            which = self._described(x)
            if len(axis) == 1:
                note = (
                    f"the length of {which}"
                    if len(x.shape) == 1
                    else f"the length of axis {axis[0]} of {which}"
                )
            else:
                along = "" if len(axis) == len(x.shape) else f" along axes {tuple(axis)}"
                note = f"the number of entries of {which}{along}" + ", for each example" * (count < whole)
            self._known[count] = Size(self._names.first_free(*wishes, "k", "n"), count, note)
        return self._known[count]

    def _described(self, x: Node) -> str:
        """Its name, or that of an array of its shape that it was made from."""
        while x not in self._names.of and (alike := [y for y in self._inputs[x] if y.shape == x.shape]):
            x = alike[0]
        return self._names.of.get(x) or f"an array of shape {x.shape}"

    def written(self, constant: Node, use: Node) -> Term | None:
        """A number in the user's code, if it is the count of what it scales, its root, or divides by `m`."""
        inputs = self._inputs[use]
        divides = use.op is ops.divide and inputs[1] is constant
        if not (divides or use.op is ops.multiply) or (self._mean and use in self._mean.scalings):
            return None
        x, value = inputs[inputs[0] is constant], float(constant.known_value())
        divisor, found = value if divides or not value else 1 / value, None
        if x.op is ops.sum or x.op is ops.matmul:
            whole = self._inputs[x][0]
            axis = x.params["axis"] if x.op is ops.sum else [len(whole.shape) - 1]
            count = math.prod(whole.shape[i] for i in axis)
            if count > 2 and divisor == count:  # to halve is seldom to take a mean
                found = self.along(whole, axis)
            elif count > 1 and x.op is ops.matmul and math.isclose(divisor, math.sqrt(count), rel_tol=1e-15):
                # `/ 2` may only happen to be the root of 4.
                is_root = divisor % 1 or not isinstance(constant.known_value(), int)
                found = (
                    call(ops.sqrt, self.along(whole, axis)) if is_root and (divides or divisor % 1) else None
                )
        if self.m and self.m.value > 2 and divides and not x.shape and divisor / self.m.value in (1, 2):
            found = self.m if divisor == self.m.value else call(ops.multiply, number(2), self.m)
        return found if divides or not found else call(ops.divide, number(1), found)
