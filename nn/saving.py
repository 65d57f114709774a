"""Models on disk, as safetensors files. docs/saving.md describes the format."""

from __future__ import annotations

import copy
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .layers.dropout import random_generators
from .module import Module
from .optimizers import Optimizer
from .state import State, restoring, state_of
from .structure import adopt, differences, structure_of

VERSION = "2"
READABLE = ("1", VERSION)
OPTIMIZER = "optimizer/"  # the start of the keys of its state
M = TypeVar("M", bound=Module)


def save(model: Module, path: str | os.PathLike[str], *, optimizer: Optimizer | None = None) -> None:
    """Write the model's state. With `optimizer`, also its state and the random state, to resume training."""
    from safetensors.numpy import save as serialize

    _check_model(model, "save")
    arrays = state_of(model, whole=True)
    metadata = {
        "chainrule.version": VERSION,
        "chainrule.layers": json.dumps(structure_of(model)),
        "chainrule.extras": json.dumps(arrays.extras),
    }
    if optimizer is not None:
        arrays |= {OPTIMIZER + key: value for key, value in optimizer.state_dict().items()}
        states = {name: rng.bit_generator.state for name, rng in random_generators(model).items()}
        metadata["chainrule.random"] = json.dumps(states, default=np.ndarray.tolist)
        metadata["chainrule.optimizer"] = _describe(optimizer, model)
    metadata["chainrule.sha256"] = _digest(arrays, metadata)
    _write_atomically(Path(path).resolve(), serialize(arrays, metadata))


def load(model: M, path: str | os.PathLike[str], *, optimizer: Optimizer | None = None) -> M:
    """Give `model` the state in a file that `save` or PyTorch wrote. If it does not fit, change nothing.

    With `optimizer`, its state and the random state are restored too.
    """
    _check_model(model, "load")
    arrays, metadata = _read(path)
    resumed = {key.removeprefix(OPTIMIZER): arrays.pop(key) for key in [*arrays] if key.startswith(OPTIMIZER)}
    state, layers = State(arrays), json.loads(metadata.get("chainrule.layers", "{}"))
    state.extras = json.loads(metadata.get("chainrule.extras", "{}"))
    try:
        states = _resumable(model, optimizer, resumed, metadata) if optimizer else {}
        put_back = restoring(model, state, whole=bool(layers))
        if layers and (found := list(differences(model, layers))):
            raise ValueError(
                f"it was saved from another model: {'; '.join(found)}. To take its weights all the same, "
                "write model.load_state_dict(safetensors.numpy.load_file(path))"
            )
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    put_back()
    adopt(model, layers)
    if optimizer:
        optimizer.load_state_dict(resumed)
        for name, rng in random_generators(model).items():
            rng.bit_generator.state = states[name]
    return model


def _check_model(model: Any, function: str) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"write {function}(model, path): the model is an nn.Module, not {type(model).__name__}"
        )


def _describe(optimizer: Optimizer, model: Module) -> str:
    paths = {id(p): path for path, p in model.named_parameters()}
    return json.dumps(
        {"type": type(optimizer).__name__, "params": [paths.get(id(p)) for p in optimizer.params]}
    )


def _resumable(model: Module, optimizer: Optimizer, state: dict[str, Any], metadata: dict[str, str]) -> Any:
    """The file's random states, once it is sure that they and the optimizer's state can be taken over."""
    saved, ours = metadata.get("chainrule.optimizer"), _describe(optimizer, model)
    if saved is None:
        raise ValueError("it holds no optimizer: save it with optimizer=, or load it without")
    if json.loads(saved) != json.loads(ours):
        raise ValueError(f"its optimizer is {saved}, but this one is {ours}")
    optimizer.check_state_dict(state)
    states, generators = json.loads(metadata.get("chainrule.random", "{}")), random_generators(model)
    if states.keys() != generators.keys():
        raise ValueError("it was saved from a model in which other layers had a Generator of their own")
    for name, rng in generators.items():
        copy.deepcopy(rng.bit_generator).state = states[name]
    return states


def _digest(arrays: dict[str, Any], metadata: dict[str, str]) -> str:
    """safetensors notices a file that is cut short, but not one whose numbers have changed."""
    described = [f"chainrule.{name}" for name in ("extras", "layers", "optimizer", "random")]
    texts = [(key, metadata[key]) for key in described if key in metadata]
    layout = [[key, arrays[key].dtype.name, arrays[key].shape] for key in sorted(arrays)]
    digest = hashlib.sha256(json.dumps([texts, layout]).encode())
    for key in sorted(arrays):
        digest.update(arrays[key].astype(arrays[key].dtype.newbyteorder("<"), copy=False).ravel())
    return digest.hexdigest()


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, str]]:
    from safetensors import SafetensorError, safe_open

    open(path, "rb").close()  # for Python's own errors, which name the path
    try:
        with safe_open(os.fspath(path), "numpy") as file:
            metadata, keys = file.metadata() or {}, file.keys()
            arrays = {key: file.get_tensor(key) for key in keys}
    except SafetensorError as error:
        raise ValueError(f"cannot load {path}: it is damaged, or not a safetensors file ({error})") from None
    except (TypeError, AttributeError) as error:
        raise ValueError(f"cannot load {path}: NumPy lacks its number type, so save it as float32") from error
    if any(key.startswith("chainrule.") for key in metadata):
        if (version := metadata.get("chainrule.version")) not in READABLE:
            raise ValueError(
                f"cannot load {path}: its format is version {version}, and this release reads up to {VERSION}"
            )
        if metadata.get("chainrule.sha256") != _digest(arrays, metadata):
            raise ValueError(
                f"cannot load {path}: it is damaged, since its contents do not match their checksum"
            )
    return arrays, metadata


def _write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a crash, finds the old file or the new one, never a part."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no directory {path.parent}")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
