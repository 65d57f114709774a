"""The operations that formulas know something about, and a few that only formulas have.

An operation needs no entry here. Without one it prints as a call, and no rewrite touches it.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

import numpy as np

from ..ops import Op, Value
from ..ops.activations import log_softmax, logsumexp, masked_softmax, relu, sigmoid, softmax, softplus
from ..ops.arithmetic import (
    add,
    constant,
    divide,
    multiply,
    negative,
    positive,
    power,
    reciprocal,
    square,
    subtract,
)
from ..ops.counts import discrete, xdivy
from ..ops.decompositions import eigh, svd
from ..ops.einsum import einsum
from ..ops.functions import (
    absolute,
    exp,
    fabs,
    gap,
    log,
    logaddexp,
    maximum,
    minimum,
    rounded,
    sign,
    sqrt,
    tanh,
)
from ..ops.indexing import getitem, scatter
from ..ops.likelihood import class_loss, log_loss, logit_loss, ratio
from ..ops.linalg import linear, matmul
from ..ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    equal,
    greater,
    greater_equal,
    invert,
    less,
    less_equal,
    logical_not,
    not_equal,
    usually,
    where,
)
from ..ops.matrices import cofactors, det, inv, solve
from ..ops.norms import hypot, norm, outwards
from ..ops.products import outer
from ..ops.reductions import amax, amin, every, mean
from ..ops.reductions import some as any
from ..ops.reductions import total as sum
from ..ops.results import field, whole_field
from ..ops.results import pack as _pack
from ..ops.scans import cumprod, cumsum, prod
from ..ops.scans import others as product_of_others
from ..ops.selection import diag, diagonal, trace
from ..ops.shape import astype, broadcast_to, concatenate, full_like, reshape, transpose, truncate
from ..ops.statistics import std, var
from ..ops.updates import setitem


def _one_hot(labels: Value, n: int) -> Value:
    return 1.0 * (np.asarray(labels)[..., None] % n == np.arange(n))


def _sum_like(g: Value, x: Value) -> Value:
    """`g`, added up over the axes along which `x` was repeated."""
    g = np.sum(g, axis=tuple(range(np.ndim(g) - np.ndim(x))))
    return np.sum(g, axis=tuple(i for i, n in enumerate(np.shape(x)) if n == 1), keepdims=True)


arange = Op("arange", lambda n: np.arange(n), spelling="np.arange")
array = Op("array", lambda values: np.array(values), spelling="np.array")
eye = Op("eye", lambda n, dtype=float: np.eye(n, dtype=dtype), spelling="np.eye")
pad = Op("pad", lambda x, pad_width: np.pad(x, pad_width), spelling="np.pad")
pack = Op("pack", lambda *results: _pack(results), spelling="autograd.ops.results.pack")
tri = Op("tri", lambda N, M, k, dtype: np.tri(N, M, k, dtype), spelling="np.tri")
tril = Op("tril", lambda x, k=0: np.tril(x, k), spelling="np.tril")
triu = Op("triu", lambda x, k=0: np.triu(x, k), spelling="np.triu")
repeat = Op("repeat", lambda x, repeats, axis: np.repeat(x, repeats, axis), spelling="np.repeat")
take_along_axis = Op("take_along_axis", np.take_along_axis, spelling="np.take_along_axis")
stack = Op("stack", lambda *parts, axis: np.stack(parts, axis), spelling="np.stack")
one_hot = Op("one_hot", _one_hot)
sum_like = Op("sum_like", _sum_like)
