"""A Tensor is a value, and a node that says where it came from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .backward import backward
from .fast.blocks import run
from .fast.steps import quick_steps
from .graph import Node
from .ops import Op, Params, Value
from .safety.cells import ValueCell
from .safety.conversions import Convertible
from .safety.recording import constant, guarded, operands
from .values import Array, one_like


@guarded  # adds clear errors, stabler formulas, and views that follow their base
def apply(op: Op, args: Sequence[object], params: Params) -> Tensor:
    """Carry out `op`, and record the step. `w * x` is `apply(multiply, (w, x), {})`, and so on."""
    values, inputs, requires_grad = operands(op, args)  # each argument's value and node
    value = run(op, values, params)  # op.forward(*values, **params)
    if requires_grad:
        node = Node(value, True, op, inputs, params, (value, *values))
    else:
        node = constant(value, op, inputs, params)  # a node too, but no gradient will flow to it
    return Tensor.of(value, node)


@quick_steps  # the usual cases take a quicker copy of `apply`, which is tested against it
class Tensor(Convertible):  # which brings the operators, the methods and NumPy's functions
    """A number or an array that records how it is used, so that `backward()` can find gradients."""

    __slots__ = ()
    _apply = staticmethod(apply)  # type: ignore[assignment]

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._start(data, requires_grad, name, dtype)  # as a leaf: a node with no inputs

    @staticmethod
    def of(value: Array, node: Node) -> Tensor:
        """A Tensor for a step that has been recorded."""
        out = object.__new__(Tensor)
        out.cell = ValueCell(value, node)  # all that a Tensor holds: its value, its node and its `.grad`
        return out

    @np.errstate(all="ignore")  # a branch that is not taken may hold anything
    def backward(self, grad: ArrayLike | None = None, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to the `.grad` of every leaf that it depends on."""
        root = self.node
        if not root.requires_grad:
            raise RuntimeError(
                "this Tensor depends on nothing that requires a gradient: create the inputs as "
                "Tensor(x, requires_grad=True), and compute it outside no_grad()"
            )
        if grad is None and self.size != 1:
            raise ValueError(
                f"backward() needs one number, not shape {self.shape}: call .sum() or .mean() first, "
                "or pass the upstream gradient as backward(grad)"
            )
        seed = one_like(root.value) if grad is None else self._like(grad, "backward's grad")
        backward(root, seed, retain_graph)

    @property
    def data(self) -> Value:
        """The value, as NumPy holds it. A leaf's may be written to; no recorded graph will notice."""
        return self._data()

    @data.setter
    def data(self, data: ArrayLike) -> None:
        self._set_data(data)

    @property
    def grad(self) -> Value:
        """The gradient that `backward()` found, or None."""
        return self.cell.gradient()

    @grad.setter
    def grad(self, grad: ArrayLike | None) -> None:
        self.cell.set_gradient(None if grad is None else self._like(grad, "the new .grad (None clears it)"))

    @property
    def name(self) -> str | None:
        """What pictures, formulas and errors call this Tensor."""
        return self.cell.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.cell.node.name = name

    def named(self, name: str) -> Self:
        """Give this Tensor a name, and return it."""
        self.name = name
        return self
