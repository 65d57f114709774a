"""Functions that `source()` copies: the check of its inputs, and the notation for writing at an index."""

from typing import Any

import numpy as np

from ..ops import Value


def given(leaves: dict[str, Value], name: str, shape: tuple[int, ...], dtype: str) -> Value:
    if name not in leaves:
        raise TypeError(f"forward_backward needs {name!r}, of shape {shape}")
    value = np.asarray(leaves[name])
    if value.squeeze().shape != tuple(n for n in shape if n != 1):
        raise ValueError(f"{name} has shape {value.shape}, but these formulas were derived for {shape}")
    if np.dtype(dtype).kind != "f" and not np.array_equal(value.astype(dtype), value):
        raise ValueError(
            f"{name} held {dtype} when these formulas were derived, and its values now do not fit"
        )
    return value.astype(dtype).reshape(shape)


def scatter(shape: tuple[int, ...], *pieces: tuple[Any, Value]) -> Value:
    """Zeros, with each (place, values) added in."""
    out = np.zeros(shape)
    for place, values in pieces:
        np.add.at(out, place, np.broadcast_to(values, out[place].shape))
    return out


def replaced(x: Value, place: Any, values: Value) -> Value:
    out = np.array(x, np.result_type(x, values))
    out[place] = values
    return out
