"""Dividing rows into data sets, folds and batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd.extend import peek, varies

from ..checks import whole, within
from ..randomness import Seed, generator
from ..tables import labels_in, same_index, same_length, table


def split(
    *arrays: Any,
    validation: float = 0.2,
    test: float = 0.2,
    shuffle: bool = True,
    stratify: Any = None,
    rng: Seed = None,
) -> tuple[Any, ...]:
    """`train, validation, test = split(X, y)`, each an `(X, y)` pair. A part whose share is 0 is left out.

    If the second array holds classes, each part gets its share of each. `stratify` may be other groups, one
    per row, or False. Without `shuffle` the parts follow each other in order, as a time series needs.
    A DataFrame or a Series stays one.
    """
    data = _tables(arrays, stratify)
    shares = within("validation", validation, below=1), within("test", test, below=1)
    parts = split_rows(len(data[0]), shares, _strata(data, stratify), generator(rng) if shuffle else None)
    kept = _kept(arrays, data, frames=True)
    return tuple(_take(kept, rows) for rows in parts)


def kfold(
    *arrays: Any, k: int = 5, shuffle: bool = True, stratify: Any = None, rng: Seed = None
) -> Iterator[tuple[Any, Any]]:
    """`for train, held_out in kfold(X, y)`: each row is held out once. The settings are those of `split`."""
    data = _tables(arrays, stratify)
    folds = fold_rows(len(data[0]), k, _strata(data, stratify), generator(rng) if shuffle else None)
    kept = _kept(arrays, data, frames=True)
    return ((_take(kept, train), _take(kept, held)) for train, held in folds)


def batches(*arrays: Any, batch_size: int = 32, shuffle: bool = True, rng: Seed = None) -> Iterator[Any]:
    """One epoch: `for X_batch, y_batch in batches(X, y)`. The last batch may be short."""
    data, size = _kept(arrays, _tables(arrays), frames=False), whole("batch_size", batch_size)
    order = generator(rng).permutation(len(data[0])) if shuffle else np.arange(len(data[0]))
    return (_take(data, order[start : start + size]) for start in range(0, len(order), size))


def split_rows(m: int, shares: tuple[float, ...], strata: Any, rng: np.random.Generator | None) -> list[Any]:
    """The rows that remain, and then those of each share above 0."""
    counts = [max(1, round(share * m)) for share in shares if share]
    if sum(counts) >= m:
        raise ValueError(f"holding out {' and '.join(map(str, counts))} of {m} rows leaves none to train on")
    if rng is None:
        return np.split(np.arange(m), np.cumsum([m - sum(counts), *counts])[:-1])
    rest, parts = _by_class(m, strata, rng), []
    for count in reversed(counts):
        # Evenly spaced picks from rows that are grouped by class give each class its share, to within one.
        picks = (np.arange(count) * len(rest) + rng.integers(len(rest))) // count
        parts.append(rest[picks])
        rest = np.delete(rest, picks)
    return [rng.permutation(rows) for rows in (rest, *reversed(parts))]


def fold_rows(m: int, k: int, strata: Any, rng: np.random.Generator | None) -> Iterator[tuple[Any, Any]]:
    """The training rows and held-out rows of each fold."""
    if whole("k", k, least=2) > m:
        raise ValueError(f"{m} rows are too few for {k} folds")
    if rng is None:
        order, fold = np.arange(m), np.arange(m) * k // m
    else:
        mixed = rng.permutation(m)  # the rows are dealt out class by class, and then mixed again
        order, fold = _by_class(m, strata, rng)[mixed], mixed % k
    return ((order[fold != i], order[fold == i]) for i in range(k))


def _by_class(m: int, strata: Any, rng: np.random.Generator) -> Any:
    """The rows in a random order in which each class stands together."""
    order = rng.permutation(m)
    if strata is None:
        return order
    classes, index = np.unique(strata, return_inverse=True)
    return order[np.argsort(rng.permutation(len(classes))[index[order]], kind="stable")]


def _strata(data: list[Any], stratify: Any) -> Any:
    if stratify is False:
        return None
    if stratify is not None and stratify is not True:
        groups = np.asarray(peek(stratify)).reshape(-1)
        same_length({"X": data[0], "stratify": groups})
        return groups
    labels = labels_in(data[1]) if len(data) > 1 else None
    if labels is None and stratify:
        raise ValueError("stratify=True needs classes as the second array: or pass the groups themselves")
    return labels


def _tables(arrays: tuple[Any, ...], stratify: Any = None) -> list[Any]:
    """Several tables with the same rows, checked."""
    if not arrays:
        raise TypeError("pass at least one array, such as X, or X and y")
    names = ["X", "y", *(f"array {i + 1}" for i in range(2, len(arrays)))]
    found = {name: table(peek(array), name) for name, array in zip(names, arrays)}
    same_length(found)
    same_index(dict(zip(names, arrays), stratify=stratify))
    return list(found.values())


def _kept(arrays: tuple[Any, ...], tables: list[Any], frames: bool) -> list[Any]:
    """What to take rows from: the clean table, unless that would lose a gradient or the names of columns."""

    def choose(given: Any, clean: Any) -> Any:
        if frames and (hasattr(given, "iloc") or (hasattr(given, "columns") and hasattr(given, "to_numpy"))):
            return getattr(given, "iloc", given)
        return given if varies(given) else clean

    return list(map(choose, arrays, tables))


def _take(data: list[Any], rows: Any) -> Any:
    return data[0][rows] if len(data) == 1 else tuple(array[rows] for array in data)
