"""Reading data as users hold it: lists, DataFrames, arrays of any type and memory order."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd.extend import read

Columns = tuple[str | int, ...]


def table(data: Any, name: str = "X", dtype: Any = None) -> Any:
    """`data` as a C-ordered array of finite numbers, one example per row. Errors name the row and column."""
    array = _array(read(data, f"reading {name} as a table"), name)
    if not array.ndim:
        hint = ": call .toarray() on it" if hasattr(data, "toarray") else ""
        raise TypeError(f"{name} needs one row per example, but it is a {type(data).__name__}{hint}")
    columns = getattr(data, "columns", None)
    if array.dtype.kind not in "fiub":
        array = _numbers(data, array, name, columns)
    with np.errstate(over="ignore"):
        clean = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("="))
    if clean.dtype.kind == "f" and not (finite := np.isfinite(clean)).all():
        at = np.unravel_index(np.argmin(finite), finite.shape)
        found = "NaN" if np.isnan(array[at]) else array[at]
        advice = f"too large for {clean.dtype}" if np.isfinite(array[at]) else "fill it in, or drop the row"
        raise ValueError(f"{name} holds {found} in {_place(at, columns)}: {advice}")
    return clean


def same_length(arrays: dict[str, Any]) -> None:
    (first, rows), *others = ((name, len(array)) for name, array in arrays.items() if array is not None)
    for name, length in others:
        if length != rows:
            raise ValueError(f"{first} has {rows} rows, but {name} has {length}: each row is one example")


def same_index(frames: dict[str, Any]) -> None:
    """Rows are paired by position. Where pandas would pair them otherwise, one of the two is a slip."""
    indexed = [(name, frame.index) for name, frame in frames.items() if hasattr(frame, "iloc")]
    for (first, ours), (second, theirs) in zip(indexed, indexed[1:]):
        if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise ValueError(
                f"{first} and {second} have the same index in different orders: pass "
                f"{second}.loc[{first}.index] to pair rows by label, or {second}.to_numpy() by position"
            )


def column_names(data: Any) -> Columns:
    return _names(
        getattr(data, "columns", ()) if hasattr(data, "to_numpy") else getattr(data, "column_names", ())
    )


def _names(labels: Iterable[Any]) -> Columns:
    """Labels as a saved file can hold them."""
    return tuple(int(label) if isinstance(label, numbers.Integral) else str(label) for label in labels)


def same_columns(data: Any, name: str, expected: Columns) -> None:
    """Columns are taken by position too, so refuse a table whose names say that they are others."""
    given = column_names(data)
    if not given and hasattr(data, "iloc") and set(_names(expected)) & set(map(str, data.index)):
        given = _names(data.index)  # one row of a DataFrame
    if not given or not expected or given == (expected := _names(expected)):
        return
    if expected == tuple(range(len(expected))) and set(given).isdisjoint(expected):
        return  # it was fitted on columns that had no names
    advice = "pass the columns of training, in their order, or call .to_numpy() to take them by position"
    for i, (column, old) in enumerate(zip(given, expected)):
        if column != old:
            was = f"was column {expected.index(column)}" if column in expected else f"that was {old!r}"
            raise ValueError(f"{column!r} is column {i} of {name}, but {was} in training: {advice}")
    raise ValueError(f"{name} has {len(given)} columns, but there were {len(expected)} in training: {advice}")


def same_order(data: Any, name: str, expected: Columns) -> None:
    """Refuse the `expected` columns in another order. Other columns may be meant for something else."""
    if set(column_names(data)) == set(expected):
        same_columns(data, name, expected)


def labels_in(y: Any) -> Any:
    """A class for each row, if `y` is one column of whole numbers or is one-hot. Otherwise None."""
    if y.dtype.kind == "f" and (y != np.floor(y)).any():
        return None
    if y.size == len(y):
        return y.reshape(-1)
    return y.argmax(1) if y.ndim == 2 and is_binary(y) and (y.sum(1) == 1).all() else None


def is_binary(y: Any) -> bool:
    return bool(((y == 0) | (y == 1)).all())


def _array(data: Any, name: str) -> Any:
    if hasattr(data, "iloc") and data.ndim == 2:
        kinds = {dtype.kind for dtype in data.dtypes}
        if len(kinds) > 1 and kinds <= set("fiub"):  # NumPy would make an object of each entry
            return data.to_numpy(float, na_value=np.nan)
    if hasattr(data, "filled") and np.ma.is_masked(data):
        return data.astype(float).filled(np.nan)
    try:
        return np.asarray(data)
    except ValueError:
        shapes = [np.shape(np.array(row, object)) for row in data]
        for i, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise ValueError(
                    f"row {i} of {name} has shape {shape}, but row 0 has {shapes[0]}: "
                    "if they are sequences, pad them to one length"
                ) from None
        raise


def _numbers(data: Any, array: Any, name: str, columns: Any) -> Any:
    """An array of objects or text as numbers, if each entry is one."""
    if array.dtype.kind in "US":  # one piece of text turns a whole list into text
        array = np.array(data, object)
    elif array.dtype.kind != "O":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    entries = array.ravel().tolist()
    for i, entry in enumerate(entries):
        if not isinstance(entry, numbers.Number | np.bool_) or isinstance(entry, complex):
            place = _place(np.unravel_index(i, array.shape), columns)
            if entry is None or type(entry).__name__ == "NAType":
                raise ValueError(f"{name} has no value in {place}: fill it in, or drop the row")
            raise TypeError(
                f"{name} holds {entry!r} in {place}, which is not a real number: drop the column, or "
                "encode it, as np.unique(column, return_inverse=True) does for labels"
            )
    plain = np.array(entries).reshape(array.shape)
    return plain if plain.dtype.kind in "fiub" else plain.astype(float)


def _place(at: tuple[Any, ...], columns: Any) -> str:
    if len(at) == 1:
        return f"row {at[0]}"
    return f"row {at[0]}, column {at[1] if columns is None else repr(list(columns)[at[1]])}"
