"""What a saved file says of a model besides its arrays: its layers, their settings, and column names."""

from __future__ import annotations

import dis
import json
from collections.abc import Iterator
from typing import Any

from .layers import Sequential
from .members import function_name, is_setting
from .module import Module, settings_of, with_functions
from .state import reachable
from .task import Task

Structure = dict[str, dict[str, Any]]  # by path


def structure_of(model: Module) -> Structure:
    return {path: _entry(layer) for path, layer in with_functions(reachable(model))}


def _entry(layer: Any) -> dict[str, Any]:
    if not isinstance(layer, Module):
        return {"type": _function(layer)}
    is_chain = type(layer).forward is Sequential.forward  # an MLP is one way to write a Sequential
    settings, built = settings_of(layer), dict(layer._built.settings)
    changed = [name for name, x in settings.items() if name not in built or not _same(x, built[name])]
    task = layer.fitted_for and layer.fitted_for.__getstate__()
    entry = {"settings": settings, "changed": changed, "columns": layer.feature_names, "task": task}
    kind = "Sequential" if is_chain else type(layer).__name__
    return {"type": kind} | {key: value for key, value in entry.items() if value}


def _function(f: Any) -> str:
    """A function's name. A lambda has none, and goes by the names and numbers that it uses."""
    if (name := function_name(f)) != "<lambda>":
        return name
    loaded = [x.argval for x in dis.get_instructions(f) if x.opname.endswith(("_CONST", "_SMALL_INT"))]
    numbers = [repr(x) for x in loaded if isinstance(x, int | float)]
    return f"lambda of {', '.join(sorted({*f.__code__.co_names, *numbers})) or 'its argument'}"


def _same(a: Any, b: Any) -> bool:
    return bool(_tuples(a) == _tuples(b)) or json.dumps(a) == json.dumps(b)  # the second is for NaN


def _tuples(x: Any) -> Any:
    """A setting as it was before JSON held it."""
    if isinstance(x, dict):
        return dict(_tuples(x["items"]))
    return tuple(map(_tuples, x)) if isinstance(x, list) else x


def _kind(entry: dict[str, Any]) -> str:
    return str(entry["type"]).lower().replace("_", "")  # so that the layer Tanh is the function tanh


def differences(model: Module, saved: Structure) -> Iterator[str]:
    """How `model` is another than the one that was saved."""
    layers = dict(with_functions(reachable(model)))
    for path in {**saved, **layers}:
        ours, theirs = _entry(layers[path]) if path in layers else None, saved.get(path)
        where = f"layer {path}" if path else "the model"
        if ours is None or theirs is None or _kind(ours) != _kind(theirs):
            here, there = (entry["type"] if entry else "absent" for entry in (ours, theirs))
            yield f"{where} is {here}, but was {there}"
        elif isinstance(layers[path], Module):
            built = dict(layers[path]._built.settings)
            for name, old in theirs.get("settings", {}).items():
                # What changed after the model was built, such as a count, is state, and is restored.
                new = ours.get("settings", {}).get(name, old)
                if not (
                    name in theirs.get("changed", ()) or _same(new, old) or _same(built.get(name, old), old)
                ):
                    yield f"{where} has {name}={_tuples(new)!r}, but had {_tuples(old)!r}"


def adopt(model: Module, saved: Structure) -> None:
    """Give each layer the column names, the task and the settings that it had."""
    for path, module in reachable(model):
        entry = saved.get(path, {})
        module.feature_names = _tuples(entry.get("columns", []))
        module.fitted_for = Task(**entry["task"]) if "task" in entry else None
        own = settings_of(module)
        for name, old in entry.get("settings", {}).items():
            is_new = name in entry.get("changed", ()) and is_setting(getattr(module, name, None))
            if not _same(own[name], old) if name in own else is_new:
                setattr(module, name, old if isinstance(getattr(module, name, None), list) else _tuples(old))
