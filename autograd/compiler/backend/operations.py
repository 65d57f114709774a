"""Which steps have a native form, and that form for the elementwise ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from ...ops import NUMPY, Op
from ...ops.arithmetic import add, multiply, positive
from ...ops.indexing import ARRAY, getitem, scatter
from ...ops.linalg import matmul
from ...ops.logic import where
from ...ops.reductions import amax, amin, every, some, total
from ...ops.results import field, whole_field
from ...ops.scans import cumprod, cumsum, prod
from ...ops.shape import astype, broadcast_to, concatenate, reshape, transpose, truncate
from ...ops.updates import setitem
from ...program.rewrites import number
from ...program.steps import CALL, CHECK, CONSTANT, INPUT, DType, Program, Step
from .kernels import elementary
from .kernels.ir import BOOL, F32, F64, I64, TYPES, Vec

MAX_PRODUCT_WORK = 2**31  # multiplications; BLAS takes a larger product, in blocks for the cache
SMALL_PART = 8  # an array has this many times the entries of a part that is updated in place

Role = Literal[
    "given",
    "view",
    "map",
    "reduce",
    "product",
    "pieces",
    "gather",
    "update",
    "factors",
    "running",
    "loop",
    "python",
]


def _singular(*_: object, **__: object) -> NoReturn:
    raise np.linalg.LinAlgError("Singular matrix")


def _ask_lapack(factors: Any, a: Any, pivoting: bool) -> None:
    """Rounding decides whether a matrix is singular or indefinite here, so let it decide as in NumPy."""
    n, side = a.shape[-1], factors.shape[-2]
    if pivoting:
        singular = np.linalg.slogdet(a).sign == 0
        for column in (n - 1, side + 1):
            factors[..., n - 1, column] = np.where(singular, 0, factors[..., n - 1, column])
    else:
        lower = np.linalg.cholesky(a)
        roots = np.linalg.diagonal(lower)
        factors[..., :n, :n], factors[..., :n, side + 1] = lower / roots[..., None, :], roots**2


def _add_at(x: Any, *args: Any, **params: Any) -> Any:
    return x + scatter.forward(*args, **params)


# Operations that only the back end has. Python runs one only after its kernel has failed.
PACK = Op("pack", NotImplemented)  # an array of the numbers that are its inputs
CONTRACT = Op("contract", NotImplemented)  # a stack of products, added up along some of its axes
WINDOW = Op("window", NotImplemented)  # a view that may overlap itself: see building.windowed
STORED = Op("stored", NotImplemented)  # a copy in C order, which no rule looks through
ADD_AT = Op("add_at", _add_at)  # its first input plus a scatter of the others, in place if it can be
LU = Op("lu", _ask_lapack)  # see factoring.py
LU_SOLVE = Op("lu_solve", _singular)
TRIANGULAR = Op("triangular", _singular)
LOOP = Op("loop", NotImplemented)  # `value` holds the steps that read its results, by their positions
LOOP_RESULT = Op("loop_result", NotImplemented)


@dataclass(frozen=True, eq=False)
class LoopBody:
    """Its inputs are the carries, a row of each of `xs`, and the rest. Its outputs are carries, then rows."""

    program: Program
    inputs: list[Step]
    outputs: list[Step]
    carries: int
    xs: int
    length: int
    reverse: bool


def _op(ufunc: np.ufunc) -> Op:
    op = NUMPY[ufunc]
    assert isinstance(op, Op)
    return op


def _maximum(x: Vec, y: Vec) -> Vec:
    return ((x > y) | x.differs(x)).choose(x, y)


def _minimum(x: Vec, y: Vec) -> Vec:
    return ((x < y) | x.differs(x)).choose(x, y)


def _divided(x: Vec, y: Vec) -> tuple[Vec, Vec]:
    """As NumPy divides integers: downwards, and to 0 by 0. The processor traps on 0, and may on -1."""
    quotient = y.equals(-1).choose(-x, x / (y.equals(0) | y.equals(-1)).choose(1, y))
    rest = x - quotient * y
    over = rest.differs(0) & ((rest ^ y) < 0)
    pair = over.choose(quotient - 1, quotient), over.choose(rest + y, rest)
    return y.equals(0).choose(0, pair[0]), y.equals(0).choose(0, pair[1])


def _intrinsic(name: str) -> Callable[..., Vec]:
    return lambda x, *others: x.call(name, *others)


# LLVM's names. Where the processor has no instruction, it calls the C library for each element.
_INTRINSICS: dict[np.ufunc, str] = {
    **{np.power: "pow", np.arctan2: "atan2"},
    **{np.arcsin: "asin", np.arccos: "acos", np.arctan: "atan"},
    **{f: f.__name__ for f in (np.sqrt, np.fabs, np.floor, np.ceil, np.rint, np.trunc, np.copysign)},
    **{f: f.__name__ for f in (np.tan, np.sinh, np.cosh, np.exp2, np.log2, np.log10)},
}

# operation: (the kinds of dtype that it works in, its instructions)
ELEMENTWISE: dict[Op, tuple[str, Callable[..., Vec]]] = {
    _op(np.add): ("fib", lambda x, y: x | y if x.dtype == BOOL else x + y),
    _op(np.subtract): ("fi", operator.sub),
    _op(np.multiply): ("fib", operator.mul),
    _op(np.divide): ("f", operator.truediv),
    _op(np.negative): ("fi", operator.neg),
    _op(np.positive): ("fib", lambda x: x),
    STORED: ("fib", lambda x: x),
    astype: ("fib", lambda x: x),
    truncate: ("ib", lambda x: x),
    _op(np.exp): ("f", elementary.exp),
    _op(np.log): ("f", elementary.log),
    _op(np.log1p): ("f", elementary.log1p),
    _op(np.tanh): ("f", elementary.tanh),
    _op(np.expm1): ("f", elementary.expm1),
    _op(np.logaddexp): ("f", elementary.logaddexp),
    _op(np.sin): ("f", lambda x: elementary.sine(x, "sin")),
    _op(np.cos): ("f", lambda x: elementary.sine(x, "cos")),
    _op(np.reciprocal): ("f", lambda x: x.like(1) / x),
    _op(np.sign): ("fi", lambda x: (x > 0).choose(1, (x < 0).choose(-1, x + 0))),
    _op(np.maximum): ("fi", _maximum),
    _op(np.minimum): ("fi", _minimum),
    _op(np.less): ("fi", operator.lt),
    _op(np.less_equal): ("fi", operator.le),
    _op(np.greater): ("fi", operator.gt),
    _op(np.greater_equal): ("fi", operator.ge),
    _op(np.equal): ("fib", Vec.equals),
    _op(np.not_equal): ("fib", Vec.differs),
    _op(np.bitwise_and): ("ib", operator.and_),
    _op(np.bitwise_or): ("ib", operator.or_),
    _op(np.bitwise_xor): ("ib", operator.xor),
    _op(np.invert): ("ib", operator.invert),
    _op(np.logical_and): ("b", operator.and_),
    _op(np.logical_or): ("b", operator.or_),
    _op(np.logical_xor): ("b", operator.xor),
    _op(np.logical_not): ("b", operator.invert),
    _op(np.isnan): ("f", lambda x: x.differs(x)),
    _op(np.isinf): ("f", lambda x: x.call("fabs").equals(math.inf)),
    _op(np.isfinite): ("f", lambda x: x.call("fabs") < math.inf),
    where: ("fib", Vec.choose),
    **{_op(ufunc): ("f", _intrinsic(name)) for ufunc, name in _INTRINSICS.items()},
    _op(np.absolute): ("fi", lambda x: x.call("fabs") if x.real else (x < 0).choose(-x, x)),
    _op(np.floor_divide): ("i", lambda x, y: _divided(x, y)[0]),
    _op(np.remainder): ("i", lambda x, y: _divided(x, y)[1]),
    _op(np.signbit): ("f", lambda x: x.like(1).call("copysign", x) < 0),
}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
_PREDICATES = {_op(f) for f in (*_COMPARISONS, np.isnan, np.isinf, np.isfinite, np.signbit)}
# Long chains, in which each instruction waits for the last.
TRANSCENDENTAL = {_op(f) for f in (np.exp, np.expm1, np.log, np.log1p, np.logaddexp, np.tanh, np.sin, np.cos)}

# operation: (kinds of dtype, how two parts combine, what it starts from)
REDUCTIONS: dict[Op, tuple[str, Callable[[Vec, Vec], Vec], Any]] = {
    total: ("fi", operator.add, 0),
    prod: ("fi", operator.mul, 1),
    amax: ("fi", _maximum, -math.inf),
    amin: ("fi", _minimum, math.inf),
    every: ("b", operator.and_, True),
    some: ("b", operator.or_, False),
}
RUNNING = {cumsum: total, cumprod: prod}


def working_dtype(step: Step) -> DType:
    """The dtype that NumPy converts the operands to."""
    if step.op not in _PREDICATES:
        return step.dtype
    dtype = np.result_type(*[arg.dtype.type(0).item() if arg.weak else arg.dtype for arg in step.args])
    if dtype.kind == "i" and not any(arg.dtype.kind == "i" and number(arg) is None for arg in step.args):
        return F32  # a truth value against a number in the code
    return I64 if dtype.kind == "i" else dtype


def on_integers(step: Step) -> bool:
    return step.dtype.kind == "i" or (step.dtype == BOOL and working_dtype(step).kind == "i")


def operand_dtypes(step: Step) -> list[DType]:
    dtype = working_dtype(step)
    return [BOOL, dtype, dtype] if step.op is where else [dtype] * len(step.args)


def compute(step: Step, operands: Sequence[Vec]) -> Vec:
    return ELEMENTWISE[step.op][1](*map(Vec.to, operands, operand_dtypes(step)))


def is_view(step: Step) -> bool:
    if step.op is getitem:
        return len(step.args) == 1 and is_basic(step.params["index"])
    return step.op in (reshape, transpose, broadcast_to, field, whole_field, WINDOW, LOOP_RESULT)


def is_basic(index: Sequence[Any]) -> bool:
    return not any(part is ARRAY or isinstance(part, bool | np.bool_) for part in index)


def role(step: Step) -> Role:
    """How it is carried out. An operation that no table here names is left to its own `forward`."""
    op, args = step.op, step.args
    if (op is add or op is multiply) and not step.shape and args[0].dtype is args[1].dtype is F64:
        return "map"  # the bulk of a scalar graph
    if op is INPUT or op is CONSTANT:
        return "given"
    if op is LOOP:
        return "loop"
    if is_view(step):
        return "view"
    if not all(x.dtype in TYPES and x.size for x in (step, *args)):
        return "python"
    if op in ELEMENTWISE:
        rounds = step.dtype.kind == "i" and op is truncate and args[0].dtype.kind == "f"
        return "map" if working_dtype(step).kind in ELEMENTWISE[op][0] and not rounds else "python"
    if op in REDUCTIONS and step.dtype.kind in REDUCTIONS[op][0]:
        return "reduce"
    if op is CONTRACT or (op is matmul and step.dtype.kind == "f" and _are_matrices(step)):
        return "product" if op is CONTRACT or step.size * args[0].shape[-1] <= MAX_PRODUCT_WORK else "python"
    if op is ADD_AT:
        return "update"
    if op in RUNNING:
        return "running"
    if op in (LU, LU_SOLVE, TRIANGULAR):
        return "factors"
    if op is PACK or (op is concatenate and step.dtype.kind != "b"):
        return "pieces"
    if op is scatter and step.dtype.kind == "f":
        indices = step.params["indices"]
        return "pieces" if _by_integers(args[len(indices) :], *indices) else "python"
    if op is getitem and _by_integers(args[1:], step.params["index"]):
        return "gather"
    if op is setitem and _by_integers(args[2:], step.params["index"]):
        return "update" if step.dtype.kind == "f" or args[1].dtype.kind != "f" else "python"
    return "python"


def is_effect(step: Step) -> bool:
    """Whether it must run in its turn, and even if its value is not used."""
    return step.op is CALL or step.op is CHECK


def with_own_memory(program: Program, steps: Iterable[Step]) -> list[Step]:
    """Each step, or a copy of it if it has no memory to itself."""
    owners: dict[Step, None] = {}
    for step in steps:
        shared = step in owners or role(step) in ("given", "view")
        owners[program.unique(positive, (step,), step.form) if shared else step] = None
    return list(owners)


def _are_matrices(product: Step) -> bool:
    return all(arg.ndim > 1 and arg.dtype == product.dtype for arg in product.args)


def _by_integers(arrays: Sequence[Step], *indices: Sequence[Any]) -> bool:
    """Whether there is no mask in these indices."""
    masks = [part for index in indices for part in index if isinstance(part, bool | np.bool_)]
    return not masks and all(array.dtype.kind == "i" for array in arrays)
