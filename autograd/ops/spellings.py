"""How to write here what PyTorch and micrograd spell otherwise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NoReturn

KEYWORDS = {
    "dim": "axis=",
    "keepdim": "keepdims=",
    "unbiased": "ddof=1",
    "start_dim": "t.reshape(len(t), -1)",
}
ATTRIBUTES = {
    "bmm": "t @ u",
    "chunk": "np.array_split(t, n, axis)",
    "clamp": "t.clip(low, high)",
    "clone": "t.copy()",
    "contiguous": "t.copy()",
    "cpu": "t itself",
    "dim": "t.ndim",
    "double": "t.astype(np.float64)",
    "expand": "np.broadcast_to(t, shape)",
    "flat": "t.reshape(-1)",
    "float": "t.astype(np.float32)",
    "gather": "np.take_along_axis(t, indices, axis)",
    "grad_fn": "draw(t), to see the graph",
    "label": 't.name, or t.named("a")',
    "long": "t.astype(int)",
    "masked_fill": "np.where(mask, value, t)",
    "matmul": "t @ u",
    "mm": "t @ u",
    "norm": "np.linalg.norm(t)",
    "numel": "t.size",
    "numpy": "t.data",
    "permute": "t.transpose(axes)",
    "pow": "t ** n",
    "requires_grad_": "t.requires_grad = True",
    "retain_grad": "nothing: every Tensor that you hold gets its .grad",
    "t": "t.T",
    "to": "t.astype(dtype)",
    "unsqueeze": "np.expand_dims(t, axis), or t[:, None]",
    "view": "t.reshape(shape)",
    "zero_": "t.fill(0), or t.grad = None to clear a gradient",
}
FLATTEN = "flatten() takes no axis: write t.reshape(len(t), -1) to keep the first"


def refuse_keywords(function: str, keywords: Iterable[str]) -> None:
    for keyword in keywords:
        if keyword in KEYWORDS:
            raise TypeError(f"{function} takes no {keyword}=: write {KEYWORDS[keyword]}")


def missing(name: str) -> property:
    """An attribute that says what to write in its place. A `__getattr__` would slow every look-up."""

    def refuse(*_: object) -> NoReturn:
        raise AttributeError(f"a Tensor has no .{name}: write {ATTRIBUTES[name]}")

    return property(refuse, refuse)
