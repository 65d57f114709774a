"""The arrays that make a model what it is: copying them out, and putting them back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Literal, NamedTuple

import numpy as np

from autograd import Tensor
from autograd.extend import read, varies

from .members import Found, Pairs, attributes, captured, contents, search
from .module import Module, held_by, is_parameter
from .tables import Columns
from .task import Task

# PyTorch's files hold the first two. A "tensor" is any other Tensor, and an "array" an undeclared buffer.
Role = Literal["parameter", "buffer", "tensor", "array"]


class State(dict[str, Any]):
    """Arrays by path. `extras` marks those that a model may lack until it has run, such as a cached mask."""

    extras: Mapping[str, Role] = {}
    fitted: Mapping[str, tuple[Columns, Task | None]] = {}  # what each module was fitted on, and for


class Place(NamedTuple):
    """Where a model keeps one array."""

    module: Module
    found: Found
    role: Role
    listed: bool  # whether `state_dict` has it; a saved file has them all

    @property
    def built(self) -> bool:
        return self.found.path in self.module._built.data

    @property
    def settable(self) -> bool:
        _, item, holder, key = self.found
        is_attribute = isinstance(key, str) if holder is None else key in dict(attributes(holder))
        return (is_attribute or isinstance(holder, MutableMapping | MutableSequence)) and not _is_frame(item)

    @property
    def in_place(self) -> bool:
        """Whether its Tensor stays. One that a call has stored may be the caller's own, and is replaced."""
        x = self.found.item
        return isinstance(x, Tensor) and x.is_leaf and (self.built or is_parameter(x) or not self.settable)

    def put(self, value: Any) -> None:
        _, old, holder, key = self.found
        if self.in_place:
            old.data = value
        elif self.settable:
            value = Tensor(value, name=old.name) if isinstance(old, Tensor) else value[()]
            if isinstance(holder, MutableMapping | MutableSequence):
                holder[key] = value
            else:
                object.__setattr__(self.module if holder is None else holder, key, value)


def _is_data(x: object) -> bool:
    return isinstance(x, Tensor) or (isinstance(x, np.ndarray) and x.dtype.kind in "fiub")


def _is_frame(x: Any) -> bool:
    """Whether `x` is a DataFrame or a Series of numbers. A file holds no labels, so it is only compared."""
    return hasattr(type(x), "iloc") and x.to_numpy().dtype.kind in "fiub"


def _is_member(x: object) -> bool:
    return isinstance(x, Module) or _is_data(x) or _is_frame(x)


def _look_into(x: object) -> Pairs:
    """An object's own arrays and layers count, but not the other objects in it: they lead anywhere."""
    if inside := contents(x):
        return inside
    own = [
        (key, item)
        for key, item in attributes(x)
        if _is_member(item) or isinstance(item, list | tuple | dict)
    ]
    return own + [(key, item) for key, item in captured(x) if _is_member(item) or hasattr(x, "__self__")]


def _members(module: Module) -> Iterator[tuple[Found, bool]]:
    """Its modules and data, and for each whether it is listed: one that a function has captured is not."""
    held = [pair for pair in module._attributes() if pair[0] not in module.buffers]
    listed = {found.path for found in search(held, _is_member, held_by)}
    return ((found, found.path in listed) for found in search(held, _is_member, _look_into))


def reachable(module: Module, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
    """Each module by each of its paths, even one that a function has captured."""
    yield path, module
    above += (id(module),)
    for (inner, x, *_), _ in _members(module):
        if isinstance(x, Module) and id(x) not in above:
            yield from reachable(x, f"{path}.{inner}".lstrip("."), above)


def _places(
    module: Module, prefix: str = "", listed: bool = True, above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Place]]:
    above += (id(module),)
    for name in module.buffers:
        buffer = Found(name, getattr(module, name, None), None, name)
        yield prefix + name, Place(module, buffer, "buffer", listed)
    for found, plain in _members(module):
        x, key, plain = found.item, prefix + found.path, listed and plain
        if isinstance(x, Module):
            yield from _places(x, f"{key}.", plain, above) if id(x) not in above else ()
        elif isinstance(x, Tensor):
            role: Role = "parameter" if plain and is_parameter(x) else "tensor"
            yield key, Place(module, found, role, plain and (x.is_leaf or varies(x)))
        else:
            yield key, Place(module, found, "array", False)


def state_of(model: Module, whole: bool = False) -> State:
    """Copies of what `state_dict` lists or, if `whole`, of every array that the model holds."""
    places = {key: p for key, p in _places(model) if (whole or p.listed) and p.found.item is not None}
    state = State(
        {key: np.array(read(p.found.item, "a model's state"), order="C") for key, p in places.items()}
    )
    state.extras = {key: p.role for key, p in places.items() if p.role in ("tensor", "array")}
    state.fitted = {path: (module.feature_names, module.fitted_for) for path, module in model.named_modules()}
    return state


def restoring(model: Module, state: Mapping[str, Any], whole: bool = False) -> Callable[[], None]:
    """A function that gives `model` all of `state`, if that fits. A `whole` state must leave nothing out."""
    places = dict(_places(model))
    values = {key: np.array(read(value, "load_state_dict")) for key, value in state.items()}
    rebuilt = _rebuilt(model, places, values, getattr(state, "extras", {}))
    faults = [*_missing(places, values, whole), *_misfits(places, values)]
    if faults:
        raise ValueError(f"this state does not fit the model: {'; '.join(faults)}")

    def put_back() -> None:
        for key, value in values.items():
            old = places[key].found.item
            rounded = value.dtype.kind == "f" and _is_data(old) and old.dtype.kind == "f"
            places[key].put(value.astype(old.dtype, copy=False) if rounded else value)
        for module, name, tree in rebuilt:
            setattr(module, name, tree)
        for path, module in model.named_modules():
            fitted = getattr(state, "fitted", {}).get(path)
            if fitted and fitted != (module.feature_names, module.fitted_for):  # jit would see a change
                module.feature_names, module.fitted_for = fitted

    return put_back


def _missing(places: dict[str, Place], values: dict[str, Any], whole: bool) -> Iterator[str]:
    # A module's buffers come together, even if it has none yet to compare them with.
    given = {id(places[key].module) for key in values if key in places and places[key].role == "buffer"}
    for key, place in places.items():
        if place.role == "buffer":
            needed = place.listed and (place.found.item is not None or id(place.module) in given)
        else:
            needed = place.role == "parameter" or (whole and place.built)
        if needed and key not in values:
            yield f"{key} is missing"


def _misfits(places: dict[str, Place], values: dict[str, Any]) -> Iterator[str]:
    first_key: dict[Any, str] = {}  # of each array, since a shared one has several
    yield from (f"{key} is not in the model" for key in values if key not in places)
    for key in filter(values.__contains__, places):
        place, old, new = places[key], places[key].found.item, values[key]
        twin = first_key.setdefault(id(old) if place.in_place else (id(place.module), place.found.path), key)
        if new.dtype.kind not in "fiub":
            yield f"{key} holds {new.dtype}, not real numbers"
        elif old is not None and new.shape != np.shape(old):
            yield f"{key} has shape {new.shape}, but the model's has {np.shape(old)}"
        elif not np.array_equal(values[twin], new, equal_nan=True):
            yield f"{twin} and {key} are one array in the model, but differ here"
        elif place.in_place:
            if new.dtype.kind == "f" and old.dtype.kind != "f":
                yield f"{key} holds fractions, but the model's holds {old.dtype}"
        elif not place.settable and not np.array_equal(read(old), new, equal_nan=True):
            yield f"{key} differs, and lies in a tuple, a function or a DataFrame: keep it in a Tensor"


def _rebuilt(
    model: Module, places: dict[str, Place], values: dict[str, Any], extras: Mapping[str, Role]
) -> list[tuple[Module, str, Any]]:
    """Take from `values` what calls had stored in attributes, where `model` has no such place yet."""
    modules = dict(reachable(model))
    groups: dict[tuple[str, str], dict[str, tuple[str, ...]]] = {}
    for key in extras:
        if key in values:
            parts = key.split(".")
            n = max(n for n in range(len(parts)) if ".".join(parts[:n]) in modules)
            groups.setdefault((".".join(parts[:n]), parts[n]), {})[key] = tuple(parts[n + 1 :])

    def fits(key: str) -> bool:
        return (
            key in places and places[key].settable and np.shape(places[key].found.item) == values[key].shape
        )

    rebuilt = []
    for (path, name), keys in groups.items():
        module = modules[path]
        if name.isidentifier() and _is_scratch(module, name) and not all(map(fits, keys)):
            made: dict[Role, Callable[[Any], Any]] = {"tensor": Tensor, "array": np.asarray}
            entries = {rest: made[extras[key]](values.pop(key)) for key, rest in keys.items()}
            rebuilt.append((module, name, _tree(entries)))
    return rebuilt


def _is_scratch(module: Module, name: str) -> bool:
    """Whether this attribute holds nothing but, perhaps, data that was stored after the module was built."""

    def is_scratch(x: Any, path: str) -> bool:
        if isinstance(x, list | tuple | dict):
            return all(is_scratch(item, f"{path}.{key}") for key, item in contents(x))
        return x is None or (_is_data(x) and not is_parameter(x) and path not in module._built.data)

    return is_scratch(getattr(module, name, None), name)


def _tree(entries: dict[tuple[str, ...], Any]) -> Any:
    """The lists and dicts in which these paths lead to these items."""
    if () in entries:
        return entries[()]
    branches: dict[str, dict[tuple[str, ...], Any]] = {}
    for path, item in entries.items():
        branches.setdefault(path[0], {})[path[1:]] = item
    tree = {int(key) if key.isdecimal() else key: _tree(branch) for key, branch in branches.items()}
    return [tree[i] for i in range(len(tree))] if tree.keys() == set(range(len(tree))) else tree
