"""A model is a plain object whose attributes hold its parameters and its layers."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, Self

import numpy as np

from autograd import Tensor
from autograd.extend import mark, read, scope

from .naming import Numbering


class Parameter(Tensor):
    """A Tensor that a model learns. Set `requires_grad = False` to freeze it."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(read(data), requires_grad, name, dtype)


class Module:
    """Subclass it, keep parameters and layers in attributes, lists or dicts, and write `forward`."""

    training = True
    feature_names: tuple[Any, ...] = ()  # the columns of the DataFrame, if any, that `fit` last saw
    buffers: ClassVar[tuple[str, ...]] = ()  # attributes with arrays that are saved, but not trained

    def __init_subclass__(cls) -> None:
        """Number a model's layers once it is built, so that two networks inside it do not both have a W1."""
        if init := vars(cls).get("__init__"):

            @functools.wraps(init)
            def build(self: Module, *args: Any, **kwargs: Any) -> None:
                init(self, *args, **kwargs)
                if type(self).__init__ is build and next(self.children(), None) is not None:
                    self._number(Numbering())

            cls.__init__ = build  # type: ignore[method-assign, assignment]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        start = mark()
        out = self.forward(*args, **kwargs)
        scope(out, type(self).__name__, start)
        return out

    # What it holds

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def _members(self) -> Iterator[tuple[str, Module | Tensor]]:
        return _search(self._attributes(), "", set())

    def _walk(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module | Tensor]]:
        """Every module and parameter from here down, once for each path to it."""
        yield prefix[:-1], self
        above += (id(self),)
        for name, member in self._members():
            if isinstance(member, Tensor):
                yield prefix + name, member
            elif id(member) not in above:  # a layer may refer back to its model
                yield from member._walk(f"{prefix}{name}.", above)

    def _distinct(self, kind: type) -> list[tuple[str, Any]]:
        found: dict[int, tuple[str, Any]] = {}
        for path, member in self._walk():
            if isinstance(member, kind):
                found.setdefault(id(member), (path, member))
        return list(found.values())

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, with its path, such as "0.weight"."""
        return self._distinct(Tensor)

    def parameters(self) -> list[Tensor]:
        return [p for _, p in self.named_parameters()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module and each one inside it, once, with its path."""
        return self._distinct(Module)

    def modules(self) -> list[Module]:
        return [module for _, module in self.named_modules()]

    def children(self) -> Iterator[Module]:
        return (member for _, member in self._members() if isinstance(member, Module))

    def zero_grad(self) -> None:
        for p in self.parameters():
            p.grad = None

    def _number(self, numbering: Numbering) -> None:
        if numbering.first_visit(self):
            for child in self.children():
                child._number(numbering)

    # Modes

    def train(self, mode: bool = True) -> Self:
        """Turn dropout on, here and in every layer inside."""
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Turn dropout off."""
        return self.train(False)

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Train or evaluate for a while, and then give each layer back the mode that it had."""
        before = [(module, module.training) for module in self.modules()]
        try:
            for module, _ in before:
                module.training = training
            yield
        finally:
            for module, mode in before:
                module.training = mode

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Inside, every call uses the same dropout masks, and no random state moves."""
        with ExitStack() as stack:
            for position, module in enumerate(self.modules()):
                module._hold_still(stack, position)
            yield

    def _hold_still(self, stack: ExitStack, seed: int) -> None:
        """A random layer stops being random until `stack` closes."""

    # State

    def _slots(self) -> dict[str, Tensor | tuple[Module, str]]:
        slots: dict[str, Tensor | tuple[Module, str]] = {}
        for path, member in self._walk():
            if isinstance(member, Tensor):
                slots[path] = member
            else:
                slots |= {f"{path}.{name}".lstrip("."): (member, name) for name in member.buffers}
        return slots

    def state_dict(self) -> dict[str, Any]:
        """Copies of the parameters and buffers, as arrays, under PyTorch's names."""
        values = {key: _value(slot) for key, slot in self._slots().items()}
        return {key: np.array(value, order="C") for key, value in values.items() if value is not None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over the values in `state`: all of them or, if one does not fit, none."""
        slots = self._slots()
        values = {key: np.array(read(value)) for key, value in state.items()}
        faults = [f"{key} is not in the model" for key in values if key not in slots]
        for key, slot in slots.items():
            old, new = _value(slot), values.get(key)
            if new is None:
                faults += [f"{key} is missing"] if old is not None else []
            elif new.dtype.kind not in "fiub":
                faults.append(f"{key} holds {new.dtype}, not real numbers")
            elif old is not None and new.shape != np.shape(old):
                faults.append(f"{key} has shape {new.shape}, but the model's has {np.shape(old)}")
            elif isinstance(slot, Tensor):
                values[key] = new.astype(slot.dtype, copy=False)
        for path, module in self.named_modules():
            given = [f"{path}.{name}".lstrip(".") in values for name in module.buffers]
            faults += module._buffer_faults(path, values) if any(given) else []
        if faults:
            raise ValueError(f"this state does not fit the model: {'; '.join(dict.fromkeys(faults))}")
        for key, value in values.items():
            slot = slots[key]
            if isinstance(slot, Tensor):
                slot.data = value
            else:
                setattr(*slot, value)

    def _buffer_faults(self, path: str, values: Mapping[str, Any]) -> list[str]:
        """A module's buffers come together, even if it has none yet to compare them with."""
        keys = [f"{path}.{name}".lstrip(".") for name in self.buffers]
        return [f"{key} is missing" for key in keys if key not in values]

    def _settings(self) -> str:
        return ""

    def __repr__(self) -> str:
        layers = [(path, module) for path, module in self.named_modules() if path]
        lines = [f"  {path}: {type(module).__name__}({module._settings()})\n" for path, module in layers]
        inside = "\n" + "".join(lines) if lines else self._settings()
        return f"{type(self).__name__}({inside})"


def _value(slot: Tensor | tuple[Module, str]) -> Any:
    return read(slot) if isinstance(slot, Tensor) else getattr(*slot, None)


def _is_member(x: Any) -> bool:
    return isinstance(x, Module | Parameter) or (isinstance(x, Tensor) and x.requires_grad and x.is_leaf)


def _search(items: Iterable[tuple[Any, Any]], prefix: str, inside: set[int]) -> Iterator[tuple[str, Any]]:
    """The modules and parameters among `items`, however deep in lists and dicts."""
    for key, item in items:
        if _is_member(item):
            yield f"{prefix}{key}", item
        elif isinstance(item, Mapping | list | tuple | deque) and id(item) not in inside:
            pairs = item.items() if isinstance(item, Mapping) else enumerate(item)
            yield from _search(pairs, f"{prefix}{key}.", inside | {id(item)})
        elif isinstance(item, set | frozenset) and any(map(_is_member, item)):
            raise TypeError(f"{prefix}{key} is a set, which has no order to save layers in: use a list")
