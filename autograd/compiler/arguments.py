"""A call's arguments: which are inputs of the program, and the code that recognises a like call."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ..tensor import Tensor
from ..tree import attributes, children, is_container, is_dataclass, leaves, leaves_with_paths, map_leaves
from .source import Source, identity, same


def is_input(x: Any) -> bool:
    """Floats and NumPy's values may change freely. A Python integer may be a size, so it is fixed."""
    if type(x) is np.ndarray or isinstance(x, np.generic):
        return x.dtype.kind in "fiub" and x.dtype.isnative
    return type(x) is float


def in_columns(x: Any) -> bool:
    """Whether `x` is laid out as `X.T` is. The input is then its transpose, which needs no copy."""
    return type(x) is np.ndarray and x.flags.f_contiguous and not x.flags.c_contiguous


def settings(x: object) -> tuple[object, ...]:
    """What a dataclass has besides its values: their names, and its static fields."""
    return *attributes(x), *attributes(x, static=True).items()


def outline(tree: Any, describe: Callable[[Any], Hashable]) -> Hashable:
    if isinstance(tree, dict):
        return type(tree), *[(identity(key), outline(item, describe)) for key, item in tree.items()]
    if isinstance(tree, list | tuple):
        return type(tree), *[outline(item, describe) for item in tree]
    if is_dataclass(tree):
        return identity((type(tree), settings(tree))), outline(attributes(tree), describe)
    return describe(tree)


def _kind(x: Any) -> Any:
    if isinstance(x, Tensor):
        return type(x), x.shape, x.dtype, x.requires_grad
    if is_input(x):
        return type(x), np.shape(x), np.result_type(x), in_columns(x)
    return identity(x)


def _keys(tree: Any) -> list[Any]:
    """Those of dicts, and dataclasses' classes and settings."""
    if not is_container(tree):
        return []
    own = [type(tree), settings(tree)] if is_dataclass(tree) else list(tree) if isinstance(tree, dict) else []
    return own + [key for item in children(tree).values() for key in _keys(item)]


class Arguments:
    """`(args, kwargs)` of one call. Calls with equal signatures may share a program."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tree = args, kwargs
        first: dict[int, int] = {}  # an array that is passed twice is one input, so that `a is b` holds
        arrays = [id(x) for x in leaves(self.tree) if type(x) is np.ndarray]
        self.signature = outline(self.tree, _kind), *[first.setdefault(x, i) for i, x in enumerate(arrays)]
        self.tensors = list({id(x): x for x in leaves(self.tree) if isinstance(x, Tensor)}.values())

    def fixed(self) -> list[tuple[str, Any]]:
        """The arguments that a program is made for, each with a name."""
        found = [*leaves_with_paths(self.tree[0], "args"), *leaves_with_paths(self.tree[1], "kwargs")]
        fixed = [(path, x) for path, x in found if not (is_input(x) or isinstance(x, Tensor))]
        return fixed + [("a key in an argument", key) for key in _keys(self.tree)]

    def with_inputs(self, replace: Callable[[Any], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        arrays: dict[int, Any] = {}

        def replaced(x: Any) -> Any:
            if type(x) is np.ndarray and is_input(x):
                return arrays[id(x)] if id(x) in arrays else arrays.setdefault(id(x), replace(x))
            return replace(x) if is_input(x) else x

        return map_leaves(replaced, self.tree)  # type: ignore[no-any-return]

    def matcher(self, free: dict[int, str]) -> tuple[Source, list[str]]:
        """Code that returns MISS for an unlike call, and the expressions for the inputs.

        `free` has a variable's name for the id of each Tensor whose place another one may take.
        """
        source, inputs, met = Source("a"), [], set()
        arrays: dict[int, str] = {}
        alike: dict[Hashable, list[str]] = {}  # only arrays of one shape and dtype could be the same

        def require(template: str, *objects: Any) -> None:
            source.add(f"if not ({template}): return MISS", *objects)

        def unpack(items: Any, expression: str) -> None:
            names = [f"x{len(source.lines)}_{i}" for i in range(len(items))]
            if names:
                source.add(f"{', '.join(names)}, = {expression}")
            for name, item in zip(names, items):
                match(name, item)

        def match(v: str, x: Any) -> None:
            if isinstance(x, dict):
                if all(type(key) is str for key in x):
                    require(f"type({v}) is {{}} and [*{v}] == {{}}", type(x), list(x))
                else:  # 1 == True, and Tensors compare their values
                    require(f"type({v}) is {{}} and {{}}((*{v},), {{}})", type(x), same, tuple(x))
                unpack(x.values(), f"{v}.values()")
            elif isinstance(x, list | tuple):
                require(f"type({v}) is {{}} and len({v}) == {len(x)}", type(x))
                unpack(x, v)
            elif is_dataclass(x):
                require(f"type({v}) is {{}} and {{}}({{}}({v}), {{}})", type(x), same, settings, settings(x))
                unpack(attributes(x).values(), source.fill(f"{{}}({v}).values()", attributes))
            elif id(x) in met:
                require(f"{v} is {free[id(x)]}")
            elif id(x) in free:
                met.add(id(x))
                require(f"type({free[id(x)]} := {v}) is {{}}", type(x))
            elif not is_input(x):
                require(f"{v} is {{0}} or {{1}}({v}, {{0}})", x, same)
            elif id(x) in arrays:
                require(f"{v} is {arrays[id(x)]}_")
            elif type(x) is np.ndarray:
                arrays[id(x)] = v
                alike.setdefault((x.shape, x.dtype), []).append(f"{v}_")
                source.add(f"{v}_ = {v}")  # as it was passed, for it may be copied
                require(
                    f"type({v}) is {{}} and {v}.shape == {x.shape} and {v}.dtype == {{}}", type(x), x.dtype
                )
                turned = in_columns(x)
                if x.ndim:
                    strides = np.empty_like(x, order="F" if turned else "C").strides
                    source.add(f"if {v}.strides != {strides}:")
                    source.add(f" if {{}}({v}) != {turned}: return MISS", in_columns)
                    source.add(f" {v} = {v}.copy({'F' if turned else 'C'!r})")
                inputs.append(v)
            else:
                require(f"type({v}) is {{}}", type(x))
                inputs.append(v)

        args, kwargs = self.tree
        require(f"len(args) == {len(args)}" + ("" if kwargs else " and not kwargs"))
        unpack(args, "args")
        if kwargs:
            match("kwargs", kwargs)
        for names in alike.values():
            if len(names) == 2:
                require(" is not ".join(names))
            elif len(names) > 2:
                require(f"len({{{{{', '.join(f'id({v})' for v in names)}}}}}) == {len(names)}")
        return source, inputs
