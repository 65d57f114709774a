"""Attention: each query takes a mean of the values, weighted by how well it matches their keys."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import masked_softmax

from ..checks import operand, whole, within
from ..functions import floats
from ..init import xavier
from ..module import Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed, generator
from .base import Layer, changed, restart, unsupported
from .dropout import Dropout, drop
from .linear import Linear, affine


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """`softmax(query @ key.mT * scale) @ value`, for arrays of shape `(..., positions, features)`.

    A boolean `attn_mask` is true where a query MAY attend, and a float one is added to the scores. With
    `is_causal`, query i sees keys 0 to i. A query that may see nothing gives zeros. `scale` is one over the
    root of the features unless given. With `enable_gqa`, runs of query heads (axis -3) share a key head.
    """
    who = "scaled_dot_product_attention"
    query, key, value = floats(query), floats(key), floats(value)
    if min(query.ndim, key.ndim, value.ndim) < 2 or (query.shape[-1], value.shape[-2]) != key.shape[:-3:-1]:
        raise ValueError(
            f"{who} takes a query (..., L, E), a key (..., S, E) and a value (..., S, V), "
            f"not {query.shape}, {key.shape} and {value.shape}"
        )
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    masks = [] if attn_mask is None else [_as_mask(who, "attn_mask", attn_mask)]
    weights = _softmax(_scores(who, query, key, masks, is_causal, scale))
    return drop(weights, within("dropout_p", dropout_p, below=1)) @ value


def _as_mask(who: object, name: str, mask: Any) -> Any:
    mask = operand(mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"{who} takes booleans or floats as {name}, not {mask.dtype}: write mask.astype(bool)"
        )
    return mask


def _scores(
    who: object, query: Any, key: Any, masks: Sequence[Any], is_causal: bool, scale: Any = None
) -> Any:
    """A boolean mask is true where attention is allowed."""
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    for mask in masks:
        if mask.ndim > scores.ndim or any(
            m not in (1, n) for m, n in zip(mask.shape[::-1], scores.shape[::-1])
        ):
            raise ValueError(
                f"{who} has scores of shape {scores.shape}, which a mask of shape {mask.shape} does not fit: "
                "its last axes are (queries, keys)"
            )
        if mask.dtype.kind == "b":
            scores = np.where(mask, scores, -np.inf)
        else:
            scores = scores + mask.astype(scores.dtype, copy=False)
    if is_causal:
        scores = np.where(np.tri(query.shape[-2], key.shape[-2], dtype=bool), scores, -np.inf)
    return scores


def _softmax(scores: Any) -> Any:
    return masked_softmax(scores, axis=(scores.ndim - 1,))


class MultiheadAttention(Layer):
    """Projects queries, keys and values, attends in `num_heads` parts, and projects the joined results.

    Inputs are `(positions, examples, features)`, or `(examples, positions, features)` with `batch_first`.
    `kdim` and `vdim` are the features of keys and values, if those are not `embed_dim`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        *,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        unsupported(self, add_bias_kv=add_bias_kv, add_zero_attn=add_zero_attn)
        self.embed_dim = size = whole("embed_dim", embed_dim)
        self.num_heads, self.batch_first = whole("num_heads", num_heads), bool(batch_first)
        self.kdim = size if kdim is None else whole("kdim", kdim)
        self.vdim = size if vdim is None else whole("vdim", vdim)
        if size % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={size}")
        rng = None if rng is None else generator(rng)

        def weight(present: bool, name: str, *shape: int) -> Any:
            return Parameter(xavier(shape, rng), name=Automatic(name), dtype=dtype) if present else None

        packed = self.kdim == self.vdim == size  # then the three matrices are stacked in one
        self.in_proj_weight = weight(packed, "Wqkv", 3 * size, size)
        self.q_proj_weight = weight(not packed, "Wq", size, size)
        self.k_proj_weight = weight(not packed, "Wk", size, self.kdim)
        self.v_proj_weight = weight(not packed, "Wv", size, self.vdim)
        self.in_proj_bias = (
            Parameter(np.zeros(3 * size), name=Automatic("bqkv"), dtype=dtype) if bias else None
        )
        self.out_proj = Linear(size, size, bias, dtype=dtype, rng=rng)
        self.dropout = Dropout(dropout, rng=rng)

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Any, Any]:
        """The output, and the weights `(examples, queries, keys)` or None.

        A boolean mask is true where attention is NOT allowed, and a float one is added to the scores.
        `key_padding_mask` is `(examples, keys)`, and `attn_mask` is `(queries, keys)` or
        `(examples * num_heads, queries, keys)`. With `is_causal`, query i sees keys 0 to i.
        """
        inputs = [floats(x, self.out_proj.weight.dtype) for x in (query, key, value)]
        positions = 1 if self.batch_first and inputs[0].ndim == 3 else 0  # which axis they lie along
        self._check(positions, *[x.shape for x in inputs])
        q, k, v = (  # (examples, heads, positions, features of a head)
            np.moveaxis(
                x.reshape(*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads), positions, -2
            )
            for x in self._project(inputs)
        )
        masks = self._masks(key_padding_mask, attn_mask, (*q.shape[:-1], k.shape[-2]))
        scores = _scores(self, q, k, masks, is_causal)
        weights = _softmax(scores)
        kept = self.dropout(weights) if self.dropout.p else weights
        heads = kept @ v
        joined = np.moveaxis(heads, -2, positions).reshape(inputs[0].shape)
        out = self.out_proj(joined)
        for letter, x in zip("QKVSPOAZ", (q, k, v, scores, weights, heads, joined, out)):
            if isinstance(x, Tensor):
                x.name = f"{letter}{self._layer + (x is out)}"  # out_proj is the next layer
        if not need_weights:
            return out, None
        return out, kept.mean(-3) if average_attn_weights else kept

    def _project(self, inputs: list[Any]) -> list[Any]:
        parts = [slice(i * self.embed_dim, (i + 1) * self.embed_dim) for i in range(3)]
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        if self.in_proj_weight is not None:
            weights = [self.in_proj_weight[part] for part in parts]
        biases = [None if self.in_proj_bias is None else self.in_proj_bias[part] for part in parts]
        return list(map(affine, inputs, weights, biases))

    def _masks(self, padding: Any, pairs: Any, scores: tuple[int, ...]) -> list[Any]:
        """The masks in the form that `_scores` takes."""
        *examples, heads, queries, keys = scores
        per_head = (math.prod(examples) * heads, queries, keys)
        given: dict[str, tuple[Any, dict[tuple[int, ...], tuple[int, ...]]]] = {
            "key_padding_mask": (padding, {(*examples, keys): (*examples, 1, 1, keys)}),
            "attn_mask": (pairs, {(queries, keys): (queries, keys), per_head: scores}),
        }
        masks = []
        for name, (mask, shapes) in given.items():
            if mask is not None:
                mask = _as_mask(self, name, mask)
                if mask.shape not in shapes:
                    raise ValueError(
                        f"{self} needs {name} of shape {' or '.join(map(str, shapes))}, not {mask.shape}"
                    )
                masks.append((~mask if mask.dtype.kind == "b" else mask).reshape(shapes[mask.shape]))
        return masks

    def _check(self, positions: int, q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...]) -> None:
        if not (len(q) == len(k) == len(v) in (2, 3)):
            fix = "all three have 3 axes, or 2 for one example"
        elif (q[-1], k[-1], v[-1]) != (self.embed_dim, self.kdim, self.vdim):
            fix = f"for these, write embed_dim={q[-1]}, kdim={k[-1]}, vdim={v[-1]}"
        elif k[:-1] != v[:-1]:
            fix = "each key needs one value"
        elif len(q) == 3 and q[1 - positions] != k[1 - positions]:
            fix = f"their examples differ in number. Did you mean batch_first={not self.batch_first}?"
        else:
            return
        layout = "examples, positions" if self.batch_first else "positions, examples"
        raise ValueError(
            f"{self} takes ({layout}, features), but has query {q}, key {k} and value {v}: {fix}"
        )

    def _projections(self) -> dict[str, Any]:
        return {
            "Wqkv": self.in_proj_weight,
            "Wq": self.q_proj_weight,
            "Wk": self.k_proj_weight,
            "Wv": self.v_proj_weight,
        }

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        for weight in self._projections().values():
            restart(weight, xavier)
        restart(self.in_proj_bias, np.zeros)
        self.out_proj.reset_parameters()

    def _number(self, numbering: Numbering) -> None:
        numbering.layer += 1
        self._layer = numbering.layer
        for letter, parameter in (self._projections() | {"bqkv": self.in_proj_bias}).items():
            numbering.rename(parameter, letter)
        super()._number(numbering)

    def _settings(self) -> str:
        rest = changed(self, kdim=self.embed_dim, vdim=self.embed_dim, batch_first=False)
        return f"{self.embed_dim}, {self.num_heads}{rest}"
