"""The ways out of the graph: to plain numbers, arrays, text and pickles. None may lose a gradient unseen."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..ops import Params, Value
from ..ops.spellings import ATTRIBUTES, missing
from ..tree import map_leaves
from .advice import library_call
from .state import ESCAPES, Stateful
from .variables import varies

# These return truth values, positions or types, so there is no gradient to lose.
_INSPECTING = frozenset(
    getattr(np, name)
    for name in """allclose argpartition argwhere array_equal array_equiv can_cast count_nonzero digitize
    flatnonzero isclose iscomplexobj isin isneginf isposinf isrealobj lexsort may_share_memory nanargmax
    nanargmin nonzero result_type searchsorted shares_memory""".split()  # noqa: SIM905
)


class Convertible(Stateful):
    """The part of Tensor that hands its value to code that knows nothing of gradients."""

    __slots__ = ()

    def _escaped(self) -> Value:
        ESCAPES.note(self.node)
        return self.cell.held

    def _converted(self, what: str, instead: str) -> Value:
        """As `_constant`, for a conversion that another library may have asked for."""
        if self.requires_grad and (call := library_call()):
            what, instead = f"{call[0]} takes plain arrays, and", call[1]
        return self._constant(what, instead)

    def _unsupported(self, what: str, function: Callable[..., Any], args: Any, kwargs: Params) -> Any:
        """Leave the call to NumPy, if no gradient is at stake."""

        def plain(x: Any) -> Any:
            if not isinstance(x, Convertible):
                return x
            instead = (
                "it with supported operations or as a @primitive, or pass t.data if no gradient is needed"
            )
            x.cell.current()
            inspects = function in _INSPECTING
            value = x.cell.held if inspects else x._constant(f"{what} is not supported, and", instead)
            value = value.copy()
            if isinstance(value, np.ndarray):
                value.setflags(write=False)  # so that np.copyto and its like fail, rather than do nothing
            found.append(x)
            return value

        found: list[Convertible] = []
        args, kwargs = map_leaves(plain, (args, kwargs))
        if not found:  # it is in some other container, and NumPy would hand the call back for ever
            raise TypeError(f"{what} is not supported")
        return function(*args, **kwargs)

    def item(self, *index: Any) -> Any:
        """The value as a Python number."""
        return self._escaped().item(*index)

    def tolist(self) -> Any:
        """The value as nested lists of Python numbers."""
        return self._escaped().tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        instead = "np.stack([t, u]) to join Tensors, np.zeros(n, like=t) for an array to fill, "
        instead += "df.to_numpy() @ t for df @ t, or t.data for the array"
        return np.array(self._converted("converting to an array", instead), dtype)

    def __float__(self) -> float:
        instead = "np.sin(t) for math.sin(t) and its like, or t.item() for the plain number"
        return float(self._converted("converting to a float", instead))

    def __int__(self) -> int:
        return int(self._constant("converting to an int", "int(t.item())"))

    def __index__(self) -> int:
        value = self._constant("using it as an index", "int(t.item())")
        if value.shape or value.dtype.kind not in "iu":
            raise TypeError(f"an index is one integer, not {value.dtype} of shape {value.shape}")
        return value.__index__()  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self._value())

    def __format__(self, spec: str) -> str:
        if spec and self.size != 1:
            formatter: Any = {"all": lambda x: format(x, spec)}
            return np.array2string(np.asarray(self._value()), separator=", ", formatter=formatter)
        return format(self._value().item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        node, value = self.node, self.cell.held
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(value), separator=", ", prefix=prefix)]
        parts += ["requires_grad=True"] if node.requires_grad else []
        parts += [f"name={node.name!r}"] if node.name else []
        parts += [f"dtype={self.dtype}"] if self.dtype.name not in ("float64", "int64", "bool") else []
        return f"{prefix}{', '.join(parts)})"

    def __copy__(self, memo: dict[int, object] | None = None) -> Self:
        if varies(self):  # inside `grad`, as a copy of an array would, it depends on the argument
            return self.copy("K")
        state, twin = self.__getstate__(), object.__new__(type(self))
        if memo is not None:
            memo[id(self)] = twin
        twin.__setstate__(state if memo is None else copy.deepcopy(state, memo))
        return twin

    __deepcopy__ = __copy__

    def __getstate__(self: Any) -> tuple[Any, ...]:
        if not self.is_leaf or varies(self):
            raise TypeError("a copy of a computed Tensor would lose its graph: copy t.detach() instead")
        return self._value(), self.requires_grad, self.name, self.grad, getattr(self, "__dict__", None)

    def __setstate__(self: Any, state: tuple[Any, ...]) -> None:
        value, requires_grad, name, grad, attributes = state
        self._start(value, requires_grad, name)
        self.grad = grad
        if attributes:
            vars(self).update(attributes)


for _name in ATTRIBUTES:
    setattr(Convertible, _name, missing(_name))
