"""The models and Tensors that a function reaches without being passed them."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from ..reflection import names_in, owner, variables
from ..tensor import Tensor


def is_model(x: Any) -> bool:
    return not isinstance(x, type) and callable(inspect.getattr_static(x, "parameters", None))


class Scope:
    """What can be reached from `roots`, which are (name, object) pairs, by the names in their code."""

    def __init__(self, roots: list[tuple[str, Any]]) -> None:
        self.models: list[Any] = []
        self.parameters: dict[Tensor, str] = {}  # those of the models
        self.names: dict[Tensor, str] = {}
        self.sizes: set[int] = set()  # the lengths of the axes of the arrays
        self.reached: list[tuple[str, Any]] = []  # everything, with its name
        queue, seen = deque((name, x, set[str]()) for name, x in roots), set[int]()
        while queue:
            name, x, words = queue.popleft()
            if id(x) in seen:
                continue
            seen.add(id(x))
            self.reached.append((name, x))  # which also keeps its id from being used again
            if isinstance(x, Tensor):
                self.names[x] = name
            elif isinstance(x, np.ndarray):
                self.sizes.update(x.shape)
            elif is_model(x):
                self._add(name, x)
            else:
                queue.extend(_inside(name, x, words))

    def _add(self, name: str, model: Any) -> None:
        self.models.append(model)
        if hasattr(model, "named_parameters"):
            named = [(f"{name}.{path}".lstrip("."), p) for path, p in model.named_parameters()]
        else:
            named = [(f"{name}.parameters()[{k}]".lstrip("."), p) for k, p in enumerate(model.parameters())]
        for path, p in named:
            if isinstance(p, Tensor):
                self.parameters.setdefault(p, path)


def _words(code: CodeType) -> set[str]:
    return set(names_in(code).attributes)


def _inside(name: str, x: Any, words: set[str]) -> Iterator[tuple[str, Any, set[str]]]:
    """What `x` refers to. Of an object's attributes, only those count that the calling code names."""
    if isinstance(x, dict | list | tuple):
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            if not isinstance(item, int | float | str):
                yield f"{name}[{key!r}]", item, words
    elif isinstance(x, functools.partial):
        yield from (("model", item, words) for item in (x.func, *x.args))
        yield from ((key, item, words) for key, item in x.keywords.items())
    elif inspect.ismethod(x):
        yield name, x.__func__, words
        yield (
            name or "self",
            x.__self__,
            _words(x.__func__.__code__) if inspect.isfunction(x.__func__) else words,
        )
    elif inspect.isfunction(x):
        words = _words(x.__code__)
        if hasattr(x, "__wrapped__"):  # by no_grad, say
            yield name, x.__wrapped__, words
        own = owner(x.__globals__.get("__name__")) == "user"  # a library's globals hold no user's model
        yield from ((v.name, v.value, words) for v in variables(x) if own or v.kind != "global")
    elif not inspect.ismodule(x) and not isinstance(x, type):
        attributes = getattr(x, "__dict__", {})
        if inspect.isfunction(call := inspect.getattr_static(type(x), "__call__", None)):
            words = words | _words(call.__code__)
        if "__wrapped__" in attributes:  # by jit or grad, say
            yield name, attributes["__wrapped__"], words
        for key in sorted(words & attributes.keys()):
            yield f"{name}.{key}".lstrip("."), attributes[key], words
