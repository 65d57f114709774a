"""Which steps have a native form, and that form for the elementwise ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ops.indexing import ARRAY
from ...program.rewrites import number
from ...program.steps import DType, Step
from . import elementary
from .ir import BOOL, F32, F64, I64, TYPES, Vec

LARGE_PRODUCT = 2**26  # multiplications
LONG_DOT = 4096  # terms


def _maximum(x: Vec, y: Vec) -> Vec:
    return ((x > y) | x.differs(x)).choose(x, y)


def _minimum(x: Vec, y: Vec) -> Vec:
    return ((x < y) | x.differs(x)).choose(x, y)


def _intrinsic(name: str) -> Callable[..., Vec]:
    return lambda x, *others: x.call(name, *others)


# LLVM's names. Where the processor has no instruction, it calls the C library for each element.
_INTRINSICS = {
    **{"absolute": "fabs", "power": "pow", "arctan2": "atan2"},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan")},
    **{name: name for name in ("sqrt", "fabs", "floor", "ceil", "rint", "trunc", "copysign")},
    **{name: name for name in ("tan", "sinh", "cosh", "exp2", "log2", "log10")},
}

# name: (the kinds of dtype that it works in, its instructions)
ELEMENTWISE: dict[str, tuple[str, Callable[..., Vec]]] = {
    "add": ("fib", lambda x, y: x | y if x.dtype == BOOL else x + y),
    "subtract": ("fi", operator.sub),
    "multiply": ("fib", operator.mul),
    "divide": ("f", operator.truediv),
    "negative": ("fi", operator.neg),
    "positive": ("fib", lambda x: x),
    "astype": ("fib", lambda x: x),
    "truncate": ("ib", lambda x: x),
    "exp": ("f", elementary.exp),
    "log": ("f", elementary.log),
    "log1p": ("f", elementary.log1p),
    "tanh": ("f", elementary.tanh),
    "expm1": ("f", elementary.expm1),
    "logaddexp": ("f", elementary.logaddexp),
    "sin": ("f", lambda x: elementary.sine(x, "sin")),
    "cos": ("f", lambda x: elementary.sine(x, "cos")),
    "reciprocal": ("f", lambda x: x.like(1) / x),
    "sign": ("fi", lambda x: (x > 0).choose(1, (x < 0).choose(-1, x + 0))),
    "maximum": ("fi", _maximum),
    "minimum": ("fi", _minimum),
    "less": ("fi", operator.lt),
    "less_equal": ("fi", operator.le),
    "greater": ("fi", operator.gt),
    "greater_equal": ("fi", operator.ge),
    "equal": ("fib", Vec.equals),
    "not_equal": ("fib", Vec.differs),
    "bitwise_and": ("ib", operator.and_),
    "bitwise_or": ("ib", operator.or_),
    "bitwise_xor": ("ib", operator.xor),
    "invert": ("ib", operator.invert),
    "logical_and": ("b", operator.and_),
    "logical_or": ("b", operator.or_),
    "logical_xor": ("b", operator.xor),
    "logical_not": ("b", operator.invert),
    "isnan": ("f", lambda x: x.differs(x)),
    "isinf": ("f", lambda x: x.call("fabs").equals(math.inf)),
    "isfinite": ("f", lambda x: x.call("fabs") < math.inf),
    "where": ("fib", Vec.choose),
    **{name: ("f", _intrinsic(function)) for name, function in _INTRINSICS.items()},
}
_TESTS = {
    "less",
    "less_equal",
    "greater",
    "greater_equal",
    "equal",
    "not_equal",
    "isnan",
    "isinf",
    "isfinite",
}

# name: (kinds of dtype, how two parts combine, what it starts from)
REDUCTIONS: dict[str, tuple[str, Callable[[Vec, Vec], Vec], Any]] = {
    "sum": ("fi", operator.add, 0),
    "max": ("f", _maximum, -math.inf),
    "min": ("f", _minimum, math.inf),
    "all": ("b", operator.and_, True),
    "any": ("b", operator.or_, False),
}


def working_dtype(step: Step) -> DType:
    """The dtype that NumPy converts the operands to."""
    if step.op.name not in _TESTS:
        return step.dtype
    dtype = np.result_type(*[arg.dtype.type(0).item() if arg.weak else arg.dtype for arg in step.args])
    if dtype.kind == "i" and not any(arg.dtype.kind == "i" and number(arg) is None for arg in step.args):
        return F32  # a truth value against a number in the code
    return I64 if dtype.kind == "i" else dtype


def on_integers(step: Step) -> bool:
    return step.dtype.kind == "i" or (step.dtype == BOOL and working_dtype(step).kind == "i")


def operand_dtypes(step: Step) -> list[DType]:
    dtype = working_dtype(step)
    return [BOOL, dtype, dtype] if step.op.name == "where" else [dtype] * len(step.args)


def compute(step: Step, operands: Sequence[Vec]) -> Vec:
    return ELEMENTWISE[step.op.name][1](*map(Vec.to, operands, operand_dtypes(step)))


def for_blas(product: Step) -> bool:
    """BLAS cuts a large product into blocks for the cache, which also keeps a long sum accurate."""
    inner = product.args[0].shape[1]
    return product.size * inner > LARGE_PRODUCT or inner > LONG_DOT


def is_view(step: Step) -> bool:
    name = step.op.name
    if name == "getitem":
        return len(step.args) == 1 and _is_basic(step.params["index"])
    return name in ("reshape", "transpose", "broadcast_to")


def _is_basic(index: Sequence[Any]) -> bool:
    return not any(part is ARRAY or isinstance(part, bool | np.bool_) for part in index)


def role(step: Step) -> str:
    """How it is carried out: "given", "view", "map", "reduce", "product", "pieces", "rows" or "python"."""
    name, args = step.op.name, step.args
    if name in ("add", "multiply") and not step.shape and args[0].dtype is args[1].dtype is F64:
        return "map"  # the bulk of a scalar graph
    if name in ("input", "constant"):
        return "given"
    if is_view(step):
        return "view"
    if not all(x.dtype in TYPES and x.size for x in (step, *args)):
        return "python"
    if name in ELEMENTWISE:
        rounds = step.dtype.kind == "i" and name == "truncate" and args[0].dtype.kind == "f"
        return "map" if working_dtype(step).kind in ELEMENTWISE[name][0] and not rounds else "python"
    if name in REDUCTIONS and step.dtype.kind in REDUCTIONS[name][0]:
        return "reduce"
    if name == "matmul" and step.dtype.kind == "f" and all(len(arg.shape) == 2 for arg in args):
        return "product"
    if name == "concatenate" or (name == "scatter" and all(map(_is_basic, step.params["indices"]))):
        return "pieces" if step.dtype.kind == "f" else "python"
    if name == "getitem" and len(args) == 2 and args[1].dtype.kind == "i":
        first, *rest = step.params["index"]
        if first is ARRAY and all(part is ... or part == slice(None) for part in rest):
            return "rows"
    return "python"
