"""Hypothesis strategies, for testing an operation at many points.

@given(tensors(min_value=0.1))
def test_my_log(x):
    gradcheck(my_log, x)
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .tensor import Tensor

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as hnp
except ImportError as error:
    raise ImportError("autograd.testing needs Hypothesis: pip install hypothesis") from error

__all__ = ["arrays", "broadcastable_shapes", "broadcastable_tensors", "shapes", "tensors"]

Shape = tuple[int, ...]
ShapeLike = int | Shape | st.SearchStrategy[Shape] | None

SPAN = 10.0  # how far the entries reach on a side that has no bound


def shapes(min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 4) -> Any:
    """Small shapes, which shrink towards that of a scalar."""
    return hnp.array_shapes(
        min_dims=min_dims,
        max_dims=max(min_dims, max_dims),
        min_side=min_side,
        max_side=max(min_side, max_side),
    )


def broadcastable_shapes(
    count: int = 2, min_dims: int = 0, max_dims: int = 3, min_side: int = 1, max_side: int = 4
) -> st.SearchStrategy[tuple[Shape, ...]]:
    """Tuples of `count` shapes that broadcast against each other."""
    return hnp.mutually_broadcastable_shapes(
        num_shapes=count,
        min_dims=min_dims,
        max_dims=max(min_dims, max_dims),
        min_side=min_side,
        max_side=max(min_side, max_side),
    ).map(lambda found: found.input_shapes)


def _entries(
    low: float | None, high: float | None, min_magnitude: float, dtype: np.dtype[Any]
) -> st.SearchStrategy[float]:
    if dtype.kind != "f":
        raise TypeError(f"gradients are taken of floats, not {dtype}")
    if low is None:
        low = min(-min_magnitude, 0 if high is None else high) - SPAN
    if high is None:
        high = max(min_magnitude, low) + SPAN
    spans = [(low, high)]
    if min_magnitude > 0:
        spans = [(max(low, min_magnitude), high), (low, min(high, -min_magnitude))]
    sides = [
        hnp.from_dtype(dtype, min_value=a, max_value=b, allow_nan=False, allow_infinity=False)
        for a, b in (_rounded_inwards(*span, dtype) for span in spans)
        if a <= b
    ]
    if not sides:
        raise ValueError(f"no {dtype} from {low} to {high} has a magnitude of at least {min_magnitude}")
    return st.one_of(sides)


def _rounded_inwards(low: float, high: float, dtype: np.dtype[Any]) -> tuple[float, float]:
    a, b = dtype.type(low), dtype.type(high)
    return (
        float(a if float(a) >= low else np.nextafter(a, dtype.type(np.inf))),
        float(b if float(b) <= high else np.nextafter(b, dtype.type(-np.inf))),
    )


def arrays(
    shape: ShapeLike = None,
    min_value: float | None = None,
    max_value: float | None = None,
    *,
    min_magnitude: float = 0.0,
    unique: bool = False,
    dtype: Any = np.float64,
) -> st.SearchStrategy[Any]:
    """Finite arrays within a domain: by default of any small shape, with entries from -10 to 10.

    `shape` is a shape or a strategy for one. `min_magnitude` keeps entries away from 0, and `unique`
    rules out ties.
    """
    entries = _entries(min_value, max_value, min_magnitude, np.dtype(dtype))
    # Without a fill value every entry is drawn: equal entries would hide a transpose or a wrong axis.
    return hnp.arrays(
        dtype, shapes() if shape is None else shape, elements=entries, fill=st.nothing(), unique=unique
    )


def tensors(
    shape: ShapeLike = None,
    min_value: float | None = None,
    max_value: float | None = None,
    *,
    requires_grad: bool = True,
    **domain: Any,
) -> st.SearchStrategy[Tensor]:
    """Tensors that hold what `arrays` gives for the same arguments."""
    return arrays(shape, min_value, max_value, **domain).map(lambda x: Tensor(x, requires_grad))


def broadcastable_tensors(
    count: int = 2, min_value: float | None = None, max_value: float | None = None, **domain: Any
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """Tuples of `count` Tensors within one domain, whose shapes broadcast against each other."""
    return broadcastable_shapes(count).flatmap(
        lambda found: st.tuples(*[tensors(shape, min_value, max_value, **domain) for shape in found])
    )
