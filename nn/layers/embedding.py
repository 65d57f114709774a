"""A table of vectors, one for each token."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from autograd.extend import check, peek

from ..checks import operand, refuse_entry, whole
from ..init import Init, normal, sample
from ..module import Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed
from .base import Layer, changed, restart, unsupported


class Embedding(Layer):
    """`weight[tokens]`: each integer below `num_embeddings` becomes a vector, along a new last axis.

    Unless `init` is given, the weights start as standard normal. Row `padding_idx` starts at 0, and gets no
    gradient.
    """

    _letter = "Z"

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        init: Init | None = None,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        unsupported(self, max_norm=max_norm is not None, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)
        self.num_embeddings = n = whole("num_embeddings", num_embeddings)
        self.embedding_dim = whole("embedding_dim", embedding_dim)
        if padding_idx is not None and not -n <= operator.index(padding_idx) < n:
            raise ValueError(f"padding_idx must be one of the {n} tokens, not {padding_idx}")
        self.padding_idx = None if padding_idx is None else int(padding_idx) % n
        self.init = init or functools.partial(normal, std=1.0)
        self.weight = Parameter(self._table(rng), name=Automatic("E"), dtype=dtype)

    def forward(self, tokens: Any) -> Any:
        tokens = operand(tokens)
        if tokens.dtype.kind not in "iu":
            raise TypeError(f"{self} takes integer tokens, not {tokens.dtype}: write tokens.astype(int)")
        plain = peek(tokens)
        check((plain >= 0) & (plain < self.num_embeddings), self._refuse, plain)
        vectors = self.weight[tokens]
        if self.padding_idx is None:
            return vectors
        return np.where((plain == self.padding_idx)[..., None], vectors.detach(), vectors)

    def _refuse(self, tokens: Any) -> None:
        last, largest = self.num_embeddings - 1, int(np.max(tokens))
        fix = f" (for these, write num_embeddings={largest + 1})" if largest > last else ""
        refuse_entry(f"{self} takes tokens from 0 to {last}{fix}", (tokens >= 0) & (tokens <= last), tokens)

    def _table(self, rng: Seed = None) -> Any:
        table = np.array(sample(self.init, (self.num_embeddings, self.embedding_dim), rng))
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        return table

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen table stays as it is."""
        restart(self.weight, lambda shape: self._table())

    def _number(self, numbering: Numbering) -> None:
        numbering.layer += 1
        numbering.rename(self.weight, "E")

    def _settings(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}{changed(self, padding_idx=None)}"
