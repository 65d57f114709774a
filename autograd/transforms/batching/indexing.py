"""Reading, writing and adding at an index, which may differ from example to example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops import Value
from ...ops.indexing import ARRAY, Index, getitem, scatter
from ...ops.shape import permuted
from ...ops.updates import setitem
from ...program.steps import Step
from .general import Batch, aligned, rule, shape_of, stacked


class _Key:
    """One example's index into an array of `ndim` axes, as an index for all examples.

    NumPy puts the axes of the index arrays where they stand if they stand together, and else first. So what
    the new index picks has the batch's axis, and one example's, in the order `axes`.
    """

    def __init__(self, index: Index, arrays: Sequence[Value], ndim: int, size: int, of_batch: bool) -> None:
        supply, parts, self.arrays = iter(arrays), list[Any](), list[Value]()
        for part in index:
            given = [next(supply)] if part is ARRAY else []
            if given and type(given[0]) is np.ndarray and given[0].dtype == bool:
                given = list(given[0].nonzero())
            parts += [ARRAY] * len(given) or [part]
            self.arrays += given
        spare = ndim - sum([part is not None and part is not ... for part in parts])
        widths = [spare if part is ... else int(part is None or type(part) is slice) for part in parts]
        places = [
            i for i, part in enumerate(parts) if not (part is None or part is ... or type(part) is slice)
        ]
        together = not self.arrays or places[-1] - places[0] < len(places)
        picked = max([len(shape_of(x)) for x in self.arrays], default=0)
        before = sum(widths[: places[0]]) if self.arrays and together else 0
        self.ndim = picked + sum(widths) + (0 if any(part is ... for part in parts) else spare)

        own = list(range(1, self.ndim + 1))
        leading, from_arrays, rest = own[:before], own[before : before + picked], own[before + picked :]
        if Batch not in map(type, self.arrays):
            self.index = (slice(None), *parts)
            self.axes = [0, *own] if together else [*from_arrays, 0, *rest]
        elif of_batch:
            self.index, self.axes = (ARRAY, *parts), [0, *from_arrays, *leading, *rest]
            self.arrays.insert(0, Batch(np.arange(size)))
        else:
            self.index, self.axes = tuple(parts), [*leading, 0, *from_arrays, *rest]
        self.arrays = [aligned(x, picked) for x in self.arrays]

    def arranged(self, x: Value) -> Value:
        """What each example puts at its index, laid out as the new index takes it."""
        if type(x) is not Batch and not np.ndim(x):
            return x
        return permuted(aligned(x if type(x) is Batch else Batch(x[None]), self.ndim), self.axes)


def _has_unknown_count(indices: Sequence[Index], arrays: Sequence[Value]) -> bool:
    """Whether there is a mask that cannot be turned into positions."""
    values = [x.value if type(x) is Batch else x for x in arrays]
    if any(
        value.dtype == bool and not (type(x) is np.ndarray and x.ndim) for x, value in zip(arrays, values)
    ):
        return True
    return any(isinstance(part, bool | np.bool_) for index in indices for part in index)


@rule(getitem)
def _getitem(step: Step, size: int, x: Value, *arrays: Value) -> Value:
    if _has_unknown_count([index := step.params["index"]], arrays):
        return None
    key = _Key(index, arrays, len(shape_of(x)), size, type(x) is Batch)
    picked = getitem(x.value if type(x) is Batch else x, *key.arrays, index=key.index)
    return permuted(picked, np.argsort(key.axes).tolist())


@rule(setitem)
def _setitem(step: Step, size: int, x: Value, value: Value, *arrays: Value) -> Value:
    if _has_unknown_count([index := step.params["index"]], arrays):
        return None
    key = _Key(index, arrays, step.ndim, size, True)
    return setitem(stacked(x, size), key.arranged(value), *key.arrays, index=key.index)


@rule(scatter)
def _scatter(step: Step, size: int, *args: Value) -> Value:
    indices = step.params["indices"]
    if _has_unknown_count(indices, args[len(indices) :]):
        return None
    supply = iter(args[len(indices) :])
    keys = [_Key(i, [next(supply) for part in i if part is ARRAY], step.ndim, size, True) for i in indices]
    pieces = [key.arranged(piece) for key, piece in zip(keys, args)]
    arrays = [x for key in keys for x in key.arrays]
    return scatter(*pieces, *arrays, indices=tuple([key.index for key in keys]), shape=(size, *step.shape))
