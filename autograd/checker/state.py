"""Keeps a model's buffers, such as a running mean, as they were before the check."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..extend import Cell
from ..inspection import borrowed
from ..tensor import Tensor
from .scope import is_model

ABSENT = object()


def keeping_buffers(f: Callable[..., Any], models: list[Any]) -> Callable[..., Any]:
    """`f`, but each call puts the buffers back. So it is repeatable even if its result depends on them."""
    modules = {id(m): m for model in models for m in (model.modules() if hasattr(model, "modules") else ())}
    buffers = [(module, name) for module in modules.values() for name in _buffer_names(module)]
    if not buffers:
        return f

    @functools.wraps(getattr(f, "forward", f) if is_model(f) else f, updated=())
    def call(*args: Any) -> Any:
        with ExitStack() as stack:
            for module, name in buffers:
                stack.enter_context(_kept_attribute(module, name))
            return f(*args)

    return call


def _buffer_names(module: Any) -> Iterable[str]:
    declared = getattr(module, "buffers", ())
    return dict(module.named_buffers(recurse=False)) if callable(declared) else declared  # PyTorch's, or ours


@contextmanager
def _kept_attribute(module: object, name: str) -> Iterator[None]:
    held, attributes = getattr(module, name, ABSENT), dict(getattr(module, "__dict__", {}))
    try:
        with _kept_contents(held):
            yield
    finally:
        if held is ABSENT:  # the call may have set it, through whatever descriptor
            vars(module).clear()
            vars(module).update(attributes)
        elif getattr(module, name, ABSENT) is not held:
            setattr(module, name, held)


@contextmanager
def _kept_contents(held: object) -> Iterator[None]:
    """The object itself is restored, and not replaced, since others may refer to it."""
    if isinstance(held, Cell):
        with _kept_attribute(held, "value"):
            yield
    elif isinstance(held, Tensor):
        with borrowed([held]):
            yield
    elif isinstance(held, list) or (isinstance(held, np.ndarray) and held.flags.writeable):
        before = copy.copy(held)
        try:
            yield
        finally:
            held[slice(None) if isinstance(held, list) else ...] = before  # type: ignore[index]
    else:
        yield
