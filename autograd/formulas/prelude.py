"""The functions of formulas that NumPy lacks. `source()` copies those that it needs, so each stands alone."""

from typing import Any

import numpy as np


def given(leaves: Any, name: str, shape: Any, dtype: Any) -> Any:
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


def sigmoid(z: Any) -> Any:
    return 1 / (1 + np.exp(-1.0 * z))


def relu(z: Any) -> Any:
    return np.maximum(z, 0)


def softplus(z: Any) -> Any:
    return np.logaddexp(0.0, z)


def logsumexp(z: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return np.logaddexp.reduce(1.0 * z, axis=axis, keepdims=keepdims)


def softmax(z: Any, axis: Any) -> Any:
    e = np.exp(z - np.max(z, axis, keepdims=True))
    return e / np.sum(e, axis, keepdims=True)


def log_softmax(z: Any, axis: Any) -> Any:
    z = z - np.max(z, axis, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis, keepdims=True))


def log_loss(a: Any, y: Any) -> Any:
    return -np.where(y == 0, 0, y * np.log(a)) - np.where(y == 1, 0, (1 - y) * np.log1p(-a))


def logit_loss(z: Any, y: Any) -> Any:
    """The log loss of sigmoid(z), which stays finite however large z is."""
    return np.where(y == 0, 0, y * np.logaddexp(0, -z)) + np.where(y == 1, 0, (1 - y) * np.logaddexp(0, z))


def class_loss(z: Any, y: Any, axis: Any) -> Any:
    """The log loss of softmax(z), where y marks the right class."""
    return np.logaddexp.reduce(1.0 * z, axis=axis) - np.sum(z, axis, where=y)


def one_hot(labels: Any, n: int) -> Any:
    return 1.0 * (labels[..., None] % n == np.arange(n))


def scatter(shape: Any, *pieces: Any) -> Any:
    """Zeros, with each (place, values) added in."""
    out = np.zeros(shape)
    for place, values in pieces:
        np.add.at(out, place, np.broadcast_to(values, out[place].shape))
    return out


def replaced(x: Any, place: Any, values: Any) -> Any:
    out = np.array(x, np.result_type(x, values))
    out[place] = values
    return out


def sum_like(g: Any, x: Any) -> Any:
    """`g`, added up over the axes along which `x` was repeated."""
    g = np.sum(g, axis=tuple(range(np.ndim(g) - np.ndim(x))))
    return np.sum(g, axis=tuple(i for i, n in enumerate(np.shape(x)) if n == 1), keepdims=True)


def slogdet(a: Any) -> Any:
    return np.array(np.linalg.slogdet(a))


def cofactors(a: Any) -> Any:
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    return np.sign(np.linalg.det(u @ vh))[..., None, None] * (u * others[..., None, :]) @ vh


def product_of_others(x: Any, axis: int) -> Any:
    x = np.moveaxis(x, axis, 0)
    before, after = np.ones_like(x), np.ones_like(x)
    before[1:], after[:-1] = np.cumprod(x[:-1], 0), np.cumprod(x[:0:-1], 0)[::-1]
    return np.moveaxis(before * after, 0, axis)


def recurrence(a: Any, b: Any, axis: int) -> Any:
    """y[i] = a[i] * y[i - 1] + b[i]."""
    a, y = np.moveaxis(a, axis, 0), np.moveaxis(1.0 * b, axis, 0)
    for i in range(1, len(y)):
        y[i] += a[i] * y[i - 1]
    return np.moveaxis(y, 0, axis)
