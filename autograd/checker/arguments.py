"""The arguments of a call, taken apart into named arrays, and put together again."""

from __future__ import annotations

import inspect
import numbers
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..extend import peek
from ..tensor import Tensor
from ..tree import children, leaves_with_paths, with_children
from ..values import as_value
from .problem import Array, Slot
from .scope import is_model

Path = tuple[Any, ...]
FOREIGN = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}


class Argument(NamedTuple):
    """A number or an array, somewhere in the arguments."""

    path: Path  # the position, and then the keys that lead to it
    name: str
    given: Any
    value: Array

    @property
    def slot(self) -> Slot:
        return Slot(self.name, self.value.shape, self.value.dtype)


def foreign(x: Any) -> str | None:
    """The package that `x` belongs to, if it is a tensor of PyTorch or JAX."""
    packages = (kind.__module__.partition(".")[0] for kind in type(x).__mro__)
    return next((FOREIGN[p] for p in packages if p in FOREIGN and hasattr(x, "dtype")), None)


def plain(x: Any) -> Any:
    """Any framework's tensor as NumPy's; as float64 if NumPy lacks its dtype. The rest passes through."""
    if isinstance(x, np.ndarray | np.generic | Tensor) or not (package := foreign(x)):
        return peek(x)
    narrow = re.search("bfloat|float8", str(x.dtype))
    if package == "torch":
        x = x.detach().to_dense()
        return (x.double() if narrow else x).numpy(force=True).copy()
    return np.array(x, float if narrow else None)


def is_array(x: Any) -> bool:
    """A list of numbers is one array, as it is to NumPy. A tuple is a container, since it may be a shape."""
    if not isinstance(x, list):
        return isinstance(x, numbers.Number) or hasattr(x, "__array__")
    if all(isinstance(item, numbers.Number) for item in x):
        return bool(x)
    return all(isinstance(row, list) and is_array(row) and np.shape(row) == np.shape(x[0]) for row in x)


def parameter_names(f: Callable[..., Any], count: int) -> list[str]:
    """What `f` calls its first `count` arguments."""
    try:
        parameters = list(
            inspect.signature(getattr(f, "forward", f) if is_model(f) else f).parameters.values()
        )
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if not names and count == 1:
        return ["x"]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return (names + [f"{rest}[{k}]" for k in range(count)])[:count]


class Arguments:
    def __init__(self, f: Callable[..., Any], args: Sequence[Any], names: list[str] | None = None) -> None:
        self.args, self.names = tuple(args), names or parameter_names(f, len(args))
        self.found = [leaf for k, x in enumerate(args) for leaf in self._find(x, (k,), self.names[k])]

    def _find(self, x: Any, path: Path, name: str) -> Iterator[Argument]:
        if is_array(x):  # but neither one of JAX's random keys, nor text
            if (
                not str(getattr(x, "dtype", "")).startswith("key")
                and np.asarray(plain(x)).dtype.kind not in "US"
            ):
                yield Argument(
                    path, (x.name if isinstance(x, Tensor) else None) or name, x, as_value(plain(x))
                )
        elif isinstance(x, dict | list | tuple):
            for key, item in children(x).items():
                yield from self._find(item, (*path, key), f"{name}[{key!r}]")

    def replaced(self, new: dict[Path, Any]) -> tuple[Any, ...]:
        """The arguments with these values in them. Other arrays are copies, which the function may spoil."""
        own = {
            a.path: a.value.copy()
            for a in self.found
            if isinstance(a.given, np.ndarray) and a.path not in new
        }
        return _replaced(self.args, (), own | new)  # type: ignore[no-any-return]


def _replaced(x: Any, path: Path, new: dict[Path, Any]) -> Any:
    if path in new:
        return new[path]
    if isinstance(x, dict | list | tuple):
        return with_children(x, [_replaced(item, (*path, key), new) for key, item in children(x).items()])
    return x


def results(out: Any) -> list[tuple[str, Any]]:
    """The numbers and arrays that a function returned, with names."""
    if isinstance(out, list) and is_array(out):  # residuals, as SciPy takes them
        return [("out", np.array(out))]
    found = [
        (f"out{path}", x) for path, x in leaves_with_paths(out) if x is not None and not isinstance(x, str)
    ]
    if not found:
        raise TypeError(f"the function to check returned {out!r}, and no numbers: does it lack a return?")
    return found
