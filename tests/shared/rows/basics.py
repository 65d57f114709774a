"""Rows for NumPy's everyday functions."""

import functools

import numpy as np
from numpy import linalg
from scipy import special

from autograd import Tensor
from autograd.ops import OPS, Operand
from tests.shared.table import between, call, definite, invertible, joined, positive, real, row

# Elementwise

ANYWHERE = """negative positive square reciprocal exp exp2 expm1 cbrt sin cos sinh cosh tanh arctan arcsinh
    absolute fabs sign floor ceil rint trunc deg2rad rad2deg radians degrees conjugate real copy nan_to_num
    isnan isinf isfinite signbit logical_not"""
for name in ANYWHERE.split():
    call(getattr(np, name), real(2, 3))
for function in (np.log, np.log2, np.log10, np.log1p, np.sqrt):
    call(function, positive(2, 3))
for function in (np.tan, np.arcsin, np.arccos, np.arctanh):
    call(function, between(-0.9, 0.9, 2, 3))
call(np.arccosh, between(1.2, 3, 2, 3))
for shape in ((), (0, 2)):
    call(np.sin, real(*shape))
    call(np.multiply, real(*shape), real())
call(np.round, real(3), decimals=1)
call(np.around, real(3))

PAIRS = """add subtract multiply divide maximum minimum fmax fmin hypot arctan2 logaddexp logaddexp2 copysign
    remainder fmod floor_divide less less_equal greater greater_equal equal not_equal
    logical_and logical_or logical_xor"""
for name in PAIRS.split():
    call(getattr(np, name), real(2, 3), real(2, 3))
    call(getattr(np, name), real(2, 1), real(3))
for function in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
    row(function.__name__, lambda x, y, f=function: f(x > 0, np.invert(y > 0)), real(5), real(5))
call(np.power, positive(2, 3), real(2, 3))
call(np.power, positive(2, 1), real(3))
row("power", lambda x: x**3 + x**2 + x**1 + x**0 + x**-2, real(3))
row("power", lambda x: 2**x + 0.5**x, real(3))
row("power", lambda x, n: x**n, [0.0, -1.5, 0.0, 2.0], np.array([0, 3, 2, 1], np.uint8))
row(
    "operators", lambda x, y: (2 - x) * (3 + y) / (y * 4) - 1 / +x + abs(-y) % 0.25 + 7 // x, real(3), real(3)
)
row("operators", lambda x, y: ~(x > y) & (x <= 1) | (y < 0) ^ (x >= y), real(5), real(5))
row("outer", np.subtract.outer, real(2), real(3, 2))
row("dtype", lambda x, y: np.add(x, y, dtype=np.float64), real(2), real(2))
row("astype", lambda x: np.astype(x, np.float64) * x.astype(int), 2 * real(4))
row("clip", lambda x: np.clip(x, -1, 0.8), real(6))
row("clip", lambda x: x.clip(max=0.5), real(6))
call(np.clip, real(2, 3), -positive(3), positive(2, 1))
row("where", lambda x, y: np.where(x > y, x, y * x), real(2, 3), real(3))
row("where", lambda c, x, y: np.where(c, x, y), real(3), real(3), real())
row("where", lambda c, x: np.where(c, 2.0, x), [True, False, False], real(3))
row("select", lambda x: np.select([x < -1, x < 1], [x**2, np.sin(x)], 0.0), real(6))
row("zeros_like", lambda x: np.zeros_like(x) + np.ones_like(x) * x + np.full_like(x, 3), real(2, 3))
row("full_like", lambda x, v: np.full_like(x, v) * x, real(2, 3), real(3))
row("empty_like", lambda x: np.empty_like(x, shape=(0, 2)), real(2))
row("sizes", lambda x: x * np.shape(x)[0] * np.ndim(x) / np.size(x), real(2, 3))


# Those that NumPy lacks, against SciPy or their definitions


def own(name, reference, *args, **settings):
    row(name, lambda *xs: OPS[name](*xs, **settings), *args, reference=reference)


def log_loss(a, y):
    return -(y * np.log(a) + (1 - y) * np.log(1 - a))


own("sigmoid", special.expit, real(2, 3))
own("relu", lambda x: x * (x > 0), real(2, 3))
own("softplus", lambda x: np.logaddexp(0, x), real(2, 3))
own("ratio", np.divide, real(2, 3), real(3))
own("log_loss", log_loss, between(0.1, 0.9, 2, 3), between(0.1, 0.9, 3))
own("logit_loss", lambda z, y: log_loss(special.expit(z), y), real(2, 3), between(0.1, 0.9, 3))
for axis in ((0,), (1, 2)):
    own("softmax", functools.partial(special.softmax, axis=axis), real(2, 3, 2), axis=axis)
    own("log_softmax", functools.partial(special.log_softmax, axis=axis), real(2, 3, 2), axis=axis)
    for keepdims in (False, True):
        settings = {"axis": axis, "keepdims": keepdims}
        own("logsumexp", functools.partial(special.logsumexp, **settings), real(2, 3, 2), **settings)
ONE_HOT = np.eye(3, dtype=bool)[[2, 0]]
own("linear", lambda x, W, b: x @ W.T + b, real(2, 3), real(4, 3), real(4))
own("class_loss", lambda z, y: -special.log_softmax(z, axis=1)[y], real(2, 3), ONE_HOT, axis=(1,))
row("logsumexp", np.logaddexp.reduce, real(3, 2))
row("log_of_sigmoid", lambda z: np.log(1 - OPS["sigmoid"](z).T[1:]), real(2, 3))
row("log_of_softmax", lambda z: np.log(OPS["softmax"](z, axis=(1,))[[0, 1], [2, 0]]), real(2, 3))

# Reductions and scans

for function in (np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std):
    call(function, real(2, 3))
    call(function, real(2, 3), axis=-1)
    call(function, real(2, 3, 2), axis=(2, 0), keepdims=True)
    call(function, real(2, 3, 2), axis=(0, -2))
    call(function, real(0, 3), axis=1)
    if function is not np.std:
        call(function, real())
for function in (np.amax, np.amin, np.ptp, np.argmax, np.argmin, np.all, np.any, np.average):
    call(function, real(2, 3))
    call(function, real(2, 3), axis=-1, keepdims=True)
call(np.sum, real(0, 3), axis=0)
call(np.sum, real(2, 3), axis=())
call(np.prod, real(0, 3), axis=0)
call(np.prod, [2.0, 0.0, 3.0, -1.5])
call(np.prod, [[2.0, 0.0, 0.0], [1.0, 2.0, 3.0]], axis=1)
call(np.var, real(2, 4), axis=1, ddof=1)
call(np.std, real(2, 4), axis=0, correction=0.5)
call(np.mean, real(2, 3), axis=0, dtype=np.float64, out=None)
row("sum", lambda x: np.sum(x, 1, None, None, True), real(2, 3))
row("std", lambda x: x.std(1, None, None, 1), real(2, 3))
row("reduce", lambda x: np.add.reduce(x) * np.maximum.reduce(x, axis=None), real(2, 3))
row("average", lambda x, w: np.average(x, 1, w), real(2, 3), positive(3))
row("average", lambda x, w: np.average(x, (2, 0), w), real(2, 2, 3), positive(3, 2))
for function in (np.cumsum, np.cumprod):
    call(function, real(2, 3))
    call(function, real(2, 5), axis=-1)
    call(function, real(3, 2), axis=0)
    call(function, real())
    call(function, real(2, 0), axis=1)
call(np.cumprod, [2.0, 0.0, 3.0, 0.0, 1.5, 2.0])
row("accumulate", np.multiply.accumulate, real(3, 2))
call(np.diff, real(2, 4))
call(np.diff, real(4, 2), n=2, axis=0)
row("diff", lambda x, a, b: np.diff(x, prepend=a, append=b), real(2, 3), real(), real(2, 2))
for function in (np.sort, np.argsort):
    call(function, real(2, 4))
    call(function, real(3, 2), axis=0, kind="stable")
    call(function, real(2, 2), axis=None)


def recurrence(a, b):
    y = b.copy()
    for i in range(1, b.shape[1]):
        y[:, i] += a[:, i] * y[:, i - 1]
    return y


own("recurrence", recurrence, real(2, 6), real(2, 6), axis=1)
row(
    "product_of_others",
    lambda x: OPS["product_of_others"](x, OPS["constant"](np.prod(x, 1, keepdims=True)), axis=1),
    real(2, 4),
    reference=lambda x: np.stack([np.delete(x, i, 1).prod(1) for i in range(4)], 1),
)

# Shapes

row("reshape", lambda x: np.reshape(x, (3, -1)), real(2, 3))
row("reshape", lambda x: x.reshape(3, 2, order="F"), real(2, 3))
row("reshape", lambda x: x.reshape(()), real(1, 1))
row("transpose", lambda x: x.T, real(2, 3, 2))
row("transpose", lambda x: x.transpose(1, -1, 0), real(2, 2, 2))
call(np.transpose, real(2, 3))
call(np.matrix_transpose, real(2, 3, 2))
call(linalg.matrix_transpose, real(3, 3))
call(np.ravel, real(2, 3))
call(np.ravel, real(2, 3), order="F")
call(np.ravel, real())
call(np.squeeze, real(1, 3, 1))
call(np.squeeze, real(1, 3, 1), axis=-1)
call(np.expand_dims, real(2, 3), axis=(0, -1))
call(np.expand_dims, real(), axis=0)
call(np.swapaxes, real(2, 3, 2), axis1=0, axis2=-2)
call(np.moveaxis, real(2, 3, 2), source=0, destination=-1)
call(np.moveaxis, real(2, 3, 1, 2), source=(0, 1), destination=(2, 0))
call(np.broadcast_to, real(3, 1), shape=(2, 3, 2))
call(np.broadcast_to, real(), shape=2)
row("broadcast_arrays", lambda x, y: joined(np.broadcast_arrays(x, y)), real(2, 1), real(3))
for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    call(function, real())
    row(function.__name__, lambda x, y, f=function: joined(f(x, y)), real(2), real(2, 3))
call(np.atleast_3d, real(2))
row("concatenate", lambda x, y: np.concatenate([x, y, x], -1), real(2, 1), real(2, 3))
row("concatenate", lambda x, y: np.concatenate((x, y), axis=None), real(2, 2), real())
row("concatenate", lambda x, y: np.concatenate([x, [1.0, 2.0], y]), real(2), real(0))
row("stack", lambda x, y: np.stack([x, y, x]), real(2, 3), real(2, 3))
row("stack", lambda x, y: np.stack([x, y], axis=-1), real(2, 3), real(2, 3))
row("stack", lambda x, y: np.stack([x, 2.0, y]), real(), real())
for function in (np.hstack, np.vstack, np.dstack, np.column_stack):
    for shape in ((), (3,), (2, 2)):
        row(function.__name__, lambda x, y, f=function: f([x, y]), real(*shape), real(*shape))
call(np.append, real(2, 2), real(3))
row("split", lambda x: joined(np.split(x, 2, axis=-1)), real(2, 4))
row("split", lambda x: joined(np.split(x, [1, 3, 9])), real(4))
row("array_split", lambda x: joined(np.array_split(x, 3)), real(5))
row("hsplit", lambda x: joined(np.hsplit(x, 2) + np.vsplit(x, [1])), real(2, 4))
row("unstack", lambda x: joined(np.unstack(x, axis=1)), real(2, 3))
row("iteration", lambda x: sum(a * b for a, b in x), real(3, 2))
for function in (np.flip, np.flipud, np.fliplr):
    call(function, real(2, 3))
call(np.flip, real(2, 3, 2), axis=(0, -1))
call(np.flip, real())
call(np.roll, real(2, 3), shift=-2)
call(np.roll, real(2, 3), shift=(1, 4), axis=(0, -1))
call(np.roll, real(3, 3), shift=1, axis=(0, 1))
call(np.roll, real(0), shift=1)
for shape, reps in (((3,), 2), ((2, 2), 2), ((2,), (2, 1, 2)), ((), 3), ((2,), 0), ((), ())):
    call(np.tile, real(*shape), reps=reps)
call(np.repeat, real(2, 2), repeats=2)
call(np.repeat, real(2, 2), repeats=9, axis=0)
call(np.repeat, real(2, 3), repeats=[2, 0, 1], axis=-1)
call(np.pad, real(2, 2), pad_width=1)
call(np.pad, real(2, 2), pad_width=((1, 0), (2, 1)), constant_values=((1, 2), (3, 4)))
row("pad", lambda x, v: np.pad(x, (1, 2), constant_values=v), real(2), real())
for mode in ("edge", "reflect", "symmetric", "wrap"):
    call(np.pad, real(2, 3), pad_width=(1, 4), mode=mode)

# Indexing

KEYS = [
    1,
    (-1, 2),
    (),
    (slice(None), slice(None, None, -2)),
    (..., None, 1),
    slice(2, 1),
    [2, 2, 0],
    [],
    ([0, 2, 0], [1, 1, 1]),
    (np.array([[0], [-1]]), np.array([1, 3, 1])),
    (slice(1, None), [3, 0]),
    (np.int64(1), None),
    True,
    np.array([True, False, True]),
    (slice(None), np.array([True, False, True, True])),
    np.arange(12).reshape(3, 4) % 5 == 0,
]


def assigned(x, key, value, add=False):
    if isinstance(x, Operand):
        return x.at[key].add(value) if add else x.at[key].set(value)
    if isinstance(value, Operand):
        return assigned(Tensor(x), key, value, add)
    x = np.array(x)
    if add:
        np.add.at(x, key, np.broadcast_to(value, x[key].shape))
    else:
        x[key] = value
    return x


for key in KEYS:
    picked = np.zeros((3, 4))[key].shape
    row("getitem", lambda x, key=key: x[key], real(3, 4))
    row("at_set", lambda x, v, key=key: assigned(x, key, v), real(3, 4), real(*picked))
    row("at_add", lambda x, v, key=key: assigned(x, key, v, add=True), real(3, 4), real(*picked))
row("getitem", lambda x: x[[0, 1], :, [1, 1]], real(2, 3, 2))
row("getitem", lambda x, i: x[i, 1:], real(3, 3), [[2, 0], [2, 1]])
row("getitem", lambda x: x[x > 0], real(2, 3), traceable=False)
row("getitem", lambda x: x[np.where(x > 0)], real(2, 3), traceable=False)
for add in (False, True):
    name = "at_add" if add else "at_set"
    row(name, lambda x, v, add=add: assigned(x, x > 0, v, add), real(2, 3), real())
    row(name, lambda x, v, add=add: assigned(x, x[:, 0] > x[:, 1], v, add), real(4, 2), real(2))
    row(name, lambda x, i, v, add=add: assigned(x, i, v, add), real(4), [[1, 1, 3], [0, 3, 3]], real(3))
    row(name, lambda x, v, add=add: assigned(x, slice(1, 3), v, add), real(3, 2), real(2, 1))
call(np.take, real(2, 3), indices=[[5, 0], [0, -2]])
call(np.take, real(2, 3), indices=1, axis=-1)
call(np.take, real(3), indices=[4, -5, 1], mode="wrap")
call(np.take, real(3), indices=[4, -5, 1], mode="clip")
row("take", lambda x, i: np.take(x, i, 1), real(2, 3), [2, 2, 0])
row("take_along_axis", lambda x, i: np.take_along_axis(x, i, 1), real(2, 3), [[2, 2], [0, -1]])
row("take_along_axis", lambda x: np.take_along_axis(x, x.argmax(0, keepdims=True), 0), real(2, 3))
for k in (0, 1, -2):
    call(np.diag, real(3), k=k)
    call(np.diag, real(3, 4), k=k)
    call(np.tril, real(3, 4), k=k)
    call(np.triu, real(2, 3, 2), k=k)
call(np.diag, real(2, 2), k=5)
call(np.tril, real(3))
call(np.diagonal, real(2, 3, 3), offset=1, axis1=-1, axis2=1)
call(np.trace, real(3, 3))
call(np.trace, real(3, 2, 3), offset=-1, axis1=0, axis2=2)

# Products

MATRICES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3, 2)),
    ((3, 3), (3, 3)),
    ((2, 1), (1, 3)),
    ((2, 0), (0, 3)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3, 2)),
    ((2, 3), (2, 3, 2)),
    ((2, 1, 2, 3), (2, 3, 1)),
]
for left, right in MATRICES:
    call(np.matmul, real(*left), real(*right))
    call(np.dot, real(*left), real(*right))
call(linalg.matmul, real(2, 2), real(2, 2))
call(np.dot, real(), real(3))
for left, right in (((3,), (3,)), ((2, 3), (2, 2, 3)), ((), (2,))):
    for function in (np.inner, np.outer, np.kron):
        call(function, real(*left), real(*right))
call(linalg.outer, real(2), real(3))
call(np.vdot, real(2, 3), real(3, 2))
call(np.cross, real(2, 3), real(3))
call(np.tensordot, real(2, 3, 2), real(3, 2, 2))
call(np.tensordot, real(2), real(3), axes=0)
call(np.tensordot, real(2, 3, 2), real(2, 2, 3), axes=([1, 0], [-1, 1]))
call(linalg.tensordot, real(2, 3), real(3), axes=1)
EINSUMS = {
    "ij,jk": [(2, 3), (3, 2)],
    "ba": [(2, 3)],
    "ii": [(3, 3)],
    "iji->ij": [(2, 3, 2)],
    "ij->": [(2, 3)],
    "i,j->ji": [(2,), (3,)],
    "ij,ij->i": [(2, 3), (2, 3)],
    "ij,ij->ij": [(2, 3), (1, 3)],
    "ij,jk->ik": [(2, 1), (3, 2)],
    "ij,kl->i": [(2, 3), (2, 2)],
    "bij,bjk->bki": [(2, 2, 3), (2, 3, 2)],
    "...ij,...j->...i": [(2, 1, 2, 3), (2, 3)],
    "i...,i...": [(3, 2), (3,)],
    "i, ij, j": [(2,), (2, 3), (3,)],
    "ia,jb,ab,i->ij": [(2, 2), (3, 2), (2, 2), (2,)],
    ",i->i": [(), (3,)],
    "ij,j->i": [(2, 0), (0,)],
}
for subscripts, shapes in EINSUMS.items():
    row("einsum", functools.partial(np.einsum, subscripts), *[real(*shape) for shape in shapes])
row("einsum", lambda a, b: np.einsum(a, [0, 1], b, [..., 1], [..., 0], optimize=True), real(2, 3), real(2, 3))

# Linear algebra

for shape in ((3,), (2, 2)):
    call(linalg.inv, invertible(*shape))
    call(linalg.det, invertible(*shape))
    row("slogdet", lambda a: joined(linalg.slogdet(a)), invertible(*shape))
    call(linalg.cholesky, definite(*shape))
    call(linalg.solve, invertible(*shape), real(shape[-1]))
    call(linalg.solve, invertible(*shape), real(shape[-1], 2))
call(linalg.solve, invertible(2), real(3, 2, 1))
call(linalg.cholesky, definite(3), upper=True)
call(linalg.det, [[1.0, 2.0, 0.0], [2.0, 4.0, 0.0], [1.0, 0.5, 3.0]])
for n in (0, 3, -2):
    call(linalg.matrix_power, invertible(2) / 4, n=n)
row(
    "cofactors",
    lambda a: OPS["cofactors"](a, OPS["constant"](linalg.det(a))),
    invertible(3),
    reference=lambda a: np.cross(a[[1, 2, 0]], a[[2, 0, 1]]),
)
call(linalg.norm, real(2, 3, 2))
call(linalg.norm, real(2, 3), keepdims=True)
for order in (None, 0, 1, 2, 3, 0.5, -1, np.inf, -np.inf):
    call(linalg.norm, real(4), ord=order)
    call(linalg.norm, real(2, 3), ord=order, axis=-2, keepdims=True)
for order in ("fro", 1, -1, np.inf, -np.inf):
    call(linalg.norm, real(2, 3), ord=order)
    call(linalg.norm, real(2, 3, 2), ord=order, axis=(2, 1))

# What only rules call

row("gap", OPS["gap"], real(2, 3), real(3), reference=np.subtract)
row("outwards", OPS["outwards"], real(2, 1), real(2, 3), positive(2, 1), reference=lambda g, x, r: g * x / r)
row(
    "masked_softmax",
    lambda z: OPS["masked_softmax"](z, axis=(1,)),
    real(2, 3),
    reference=lambda z: special.softmax(z, 1),
)
row("signed", OPS["signed"], real(3), real(3), reference=lambda g, x: g * np.sign(x))
