"""The numbers in a picture, put in a few characters."""

from __future__ import annotations

import math

import numpy as np

from ..ops import Value
from ..ops.results import is_record

MAX_LISTED = 3  # an array of up to this many entries is shown whole


def number(x: Value, digits: int = 4) -> str:
    if isinstance(x, bool | np.bool_):
        return str(x)
    if isinstance(x, int | np.integer) and abs(int(x)) < 10**9:
        return str(x).replace("-", "−")
    text = format(x + 0, f".{digits}g")  # adding 0 drops the sign of -0
    if "e" in text:
        text = format(x, ".0f" if 1 < abs(x) < 1e6 else f".{min(digits, 3)}g")
    text = text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return text.replace("-", "−").replace("nan", "NaN").replace("inf", "∞")


def factor(x: Value) -> str:
    """A number as it is written after a sign."""
    text = "?" if x is None else number(x)
    return f"({text})" if text.startswith("−") else text


def summary(value: Value) -> str:
    """A number, a few numbers, or the range of many."""
    if is_record(value):
        return f"{len(value.dtype.names)} results"
    if np.ndim(value) == 0:
        return number(value)
    if value.size <= MAX_LISTED:
        return f"[{', '.join(number(x, 3) for x in value.flat)}]"
    if value.dtype == bool:
        return f"{np.count_nonzero(value):,} true"
    known = value[~np.isnan(value)]
    if not known.size:
        return "all NaN"
    low, high = known.min(), known.max()
    return f"all {number(low, 3)}" if low == high else f"{number(low, 3)} to {number(high, 3)}"


def with_shape(value: Value) -> str:
    return summary(value) + (f" (shape {dimensions(value.shape)})" if np.ndim(value) else "")


def dimensions(shape: tuple[int, ...]) -> str:
    return f"({shape[0]},)" if len(shape) == 1 else "×".join(map(str, shape))


def gradient_summary(grad: Value) -> str:
    return number(grad.item()) if grad.size == 1 else f"norm {number(norm(grad), 2)}"


@np.errstate(all="ignore")
def norm(x: Value) -> float:
    """The Euclidean norm, scaled so that huge and tiny entries neither overflow nor vanish."""
    sizes = np.abs(np.asarray(x, float))
    largest = float(sizes.max(initial=0))
    return largest * float(np.linalg.norm(sizes / largest)) if 0 < largest < math.inf else largest


def fault(value: Value) -> str:
    """What is wrong with it, "NaN" or "infinite"; nothing if it is finite or unknown."""
    if value is None or isinstance(value, int) or is_record(value):
        return ""
    if math.isfinite(value) if isinstance(value, float) else np.isfinite(value).all():
        return ""
    return "NaN" if np.isnan(value).any() else "infinite"
