"""Stacks of products, and linear algebra in terms of one LU factorization for each matrix."""

from __future__ import annotations

import numpy as np

from ....ops import OPS, functions
from ....ops.arithmetic import multiply
from ....ops.linalg import matmul
from ....ops.logic import where
from ....ops.matrices import cholesky, det, inv, slogdet, solve
from ....ops.reductions import total
from ....ops.scans import prod
from ....ops.shape import astype, concatenate, transpose
from ....program.rewrites import converted, reshaped
from ....program.rewriting import Rewrites
from ....program.steps import Program, Step
from ..kernels.factoring import factors_shape
from ..kernels.ir import F32, F64, TYPES
from ..operations import CONTRACT, LU, LU_SOLVE, TRIANGULAR, role
from .building import last_two_swapped, mapped, permuted, reduced, sliced

MAX_FACTORED = 1000  # rows; LAPACK shares the work of a larger matrix among the cores

RULES: Rewrites[Step] = Rewrites()


@RULES.on(matmul)
def stacked_product(program: Program, step: Step) -> Step | None:
    """With a stack on the right, leave stacks of matrices of one dtype, with an inner size above 1."""
    a, b = step.args
    if b.ndim < 3 or step.dtype not in (F32, F64) or not (a.size and b.size):
        return None
    left, right = converted(program, a, step.dtype), converted(program, b, step.dtype)
    left = reshaped(program, left, (1, a.size)) if a.ndim == 1 else left
    if b.shape[-2] > 1 and left is a and right is b:
        return None
    shape = (*np.broadcast_shapes(left.shape[:-2], b.shape[:-2]), left.shape[-2], b.shape[-1])
    product = program.add(matmul if b.shape[-2] > 1 else multiply, (left, right), {}, shape, step.dtype)
    return reshaped(program, product, step.shape)


def contracted(program: Program, a: Step, b: Step, axis: tuple[int, ...]) -> Step:
    """`(a @ b).sum(axis, keepdims=True)`, for axes of the stack."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = (*[1 if i in axis else n for i, n in enumerate(stack)], a.shape[-2], b.shape[-1])
    return program.add(CONTRACT, (a, b), {"axis": axis}, shape, a.dtype)


@RULES.on(total)
def sum_of_products(program: Program, step: Step) -> Step | None:
    """The gradient of a matrix that multiplies a whole stack needs no matrix for each of the stack."""
    x, axis = step.args[0], step.params["axis"]
    x = x.args[0] if x.op is astype and x.dtype == F64 else x  # a long product is added up in parts anyway
    product = _upright(x)
    if not (product.op is matmul and role(product) == "product" and axis and max(axis) < x.ndim - 2):
        return None
    a, b = product.args
    if product is not x:
        b, a = (permuted(program, factor, last_two_swapped(factor.ndim)) for factor in product.args)
    return converted(program, reshaped(program, contracted(program, a, b, axis), step.shape), step.dtype)


def _fits(step: Step) -> bool:
    native = all(x.size and x.dtype in TYPES for x in (step, *step.args))
    return native and step.args[0].shape[-1] <= MAX_FACTORED


def _factors(program: Program, a: Step, pivoting: bool = True) -> Step:
    """In double precision whatever the dtype, as NumPy does."""
    shape = (*a.shape[:-2], *factors_shape(a.shape[-1]))
    return program.add(LU, (converted(program, a, F64),), {"pivoting": pivoting}, shape, F64)


def _upright(a: Step) -> Step:
    """A matrix and its transpose share their factors."""
    return a.args[0] if a.op is transpose and a.params["axes"] == last_two_swapped(a.ndim) else a


def _solved(program: Program, step: Step, b: Step) -> Step:
    a = step.args[0]
    args = _factors(program, _upright(a)), converted(program, b, F64)
    x = program.add(LU_SOLVE, args, {"transposed": _upright(a) is not a}, step.shape, F64)
    return converted(program, x, step.dtype)


@RULES.on(solve)
def solve_by_factors(program: Program, step: Step) -> Step | None:
    return _solved(program, step, step.args[1]) if _fits(step) and step.args[1].ndim > 1 else None


@RULES.on(inv)
def inverse_by_factors(program: Program, step: Step) -> Step | None:
    return _solved(program, step, program.constant(np.eye(step.shape[-1]))) if _fits(step) else None


@RULES.on("other")
def triangular_solve(program: Program, step: Step) -> Step | None:
    """SciPy's operations exist only once they have been used, so this one is looked up each time."""
    if step.op is not OPS.get("solve_triangular") or not _fits(step) or step.args[1].ndim < 2:
        return None
    params = {name: bool(step.params.get(name)) for name in ("lower", "unit_diagonal")}
    x = program.add(
        TRIANGULAR, tuple(converted(program, arg, F64) for arg in step.args), params, step.shape, F64
    )
    return converted(program, x, step.dtype)


def _pivots(program: Program, factors: Step, n: int) -> Step:
    return sliced(program, factors, ..., slice(n), factors.shape[-2] + 1)


@RULES.on(det, slogdet)
def determinant_by_factors(program: Program, step: Step) -> Step | None:
    if not _fits(step):
        return None
    a = _upright(step.args[0])
    pivots, last = _pivots(program, _factors(program, a), a.shape[-1]), (a.ndim - 2,)
    sign = reduced(program, prod, mapped(program, functions.sign, pivots), last)
    logarithms = mapped(program, functions.log, mapped(program, functions.absolute, pivots))
    logarithm = reduced(program, total, logarithms, last)
    if step.op is det:
        value = mapped(program, multiply, sign, mapped(program, functions.exp, logarithm))
        return converted(program, value, step.dtype)
    both = tuple(
        reshaped(program, converted(program, x, step.dtype), (1, *x.shape)) for x in (sign, logarithm)
    )
    return program.add(concatenate, both, {"axis": 0}, step.shape, step.dtype)


@RULES.on(cholesky)
def cholesky_by_factors(program: Program, step: Step) -> Step | None:
    """A symmetric matrix is L D L', and its factor is L times the root of D."""
    if not _fits(step):
        return None
    a, n = step.args[0], step.shape[-1]
    lower, diagonal = program.constant(np.tri(n, dtype=bool)), program.constant(np.eye(n, dtype=bool))
    symmetric = mapped(program, where, lower, a, permuted(program, a, last_two_swapped(a.ndim)))
    factors = _factors(program, symmetric, pivoting=False)
    roots = sliced(
        program, mapped(program, functions.sqrt, _pivots(program, factors, n)), ..., None, slice(None)
    )
    scaled = mapped(program, multiply, sliced(program, factors, ..., slice(n), slice(n)), roots)
    below = mapped(program, where, lower, scaled, program.constant(np.float64(0)))
    return converted(program, mapped(program, where, diagonal, roots, below), step.dtype)
