"""Runs what `derive` prints, as a reader would, and compares it with `backward()`."""

import inspect
from unittest import mock

import numpy as np

from autograd import Tensor, derive
from autograd.formulas import constants, operations, prelude
from autograd.formulas.text import WINDOWS
from autograd.ops import OPS, Op
from autograd.ops.results import is_record, unpack


def as_tuples(x):
    return tuple(map(as_tuples, x)) if isinstance(x, list) else x


def as_printed(op):
    """An operation that takes its settings as they are printed: one axis as a number, and no defaults."""

    def function(*args, **settings):
        takes = inspect.signature(op.forward).parameters
        if "keepdims" in takes:
            settings = {"axis": tuple(range(np.ndim(args[0]))), "keepdims": False} | settings
        if "axis" in takes and np.ndim(args[0]) == 1:
            settings.setdefault("axis", 0)
        axes = np.ndim(args[0]) - 2
        for key in WINDOWS.keys() - {"groups"} if "kernel" in settings else WINDOWS.keys() & takes:
            value, shape = settings.get(key, WINDOWS[key]), (axes, 2) if key == "padding" else axes
            settings[key] = value if key == "groups" else as_tuples(np.broadcast_to(value, shape).tolist())
        out = op.forward(*args, **settings)
        return unpack(out) if is_record(out) else out

    return function


FUNCTIONS = {name: as_printed(op) for name, op in OPS.items()} | vars(np.linalg) | vars(np) | vars(prelude)
FUNCTIONS |= {
    "bool": bool,
    "one_hot": operations.one_hot,
    "sum_like": operations.sum_like,
    "cofactors": lambda a: operations.cofactors(a, np.linalg.det(a)),
    "product_of_others": lambda x, axis: operations.product_of_others(
        x, x.prod(axis, keepdims=True), axis=axis
    ),
}


def parameters(*shapes):
    rng = np.random.default_rng(1)
    return [Tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]


def lines_of(d):
    return [line for line in str(d).splitlines() if line and not line.startswith("#")]


def backward_lines(d):
    return lines_of(str(d).partition("# Backward")[2])


def run_printed(d, **values):
    """The value of every name, the gradients that are not printed included."""
    space = FUNCTIONS | {"m": d.m} | {name: x[()] for name, x in d.leaves.items()} | values
    with np.errstate(all="ignore"):
        if " in place of " not in str(d):
            exec(str(d), dict(space))  # which needs no line that is left out
        for name, formula in d.items():
            space[name] = eval(formula, space)
    return space


def compiled(d):
    module = {}
    exec(d.source(), module)
    return module["forward_backward"]


def assert_close(found, expected, what, tolerance=1e-9):
    assert np.shape(found) == np.shape(expected), what
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(found, expected, tolerance, tolerance * scale, err_msg=what)


@mock.patch.object(constants, "ROUNDED_DIGITS", 17)
def check(J, names, tolerance=1e-9, singular=False, **options):
    """Derive, and test each line and the source against the engine.

    At a `singular` point the printed formulas, but not the source, may give NaN.
    """
    d = derive(J, names, **options)
    primitives = {name: x for name, x in names.items() if isinstance(x, Op)}
    printed, source = run_printed(d, **primitives), d.source()
    value, gradients = compiled(d)(**d.leaves, **primitives)
    J.backward()
    assert_close(value, np.asarray(J.data), source, tolerance)
    for name, x in names.items():
        if name not in printed or name not in {*d, *d.leaves} or not hasattr(x, "grad"):
            continue
        assert_close(printed[name], np.asarray(x.data), f"{name} in\n{d}", tolerance)
        if x.grad is not None and x is not J:
            scale = d.m if f"d{name}" in d.per_example else 1
            found, expected = printed[f"d{name}"], np.asarray(scale * x.grad)
            if singular:
                found = np.where(np.isnan(found), expected, found)
            assert_close(found, expected, f"d{name} in\n{d}", tolerance)
            if x.is_leaf:
                assert_close(gradients[name], np.asarray(x.grad), f"d{name} in\n{source}", tolerance)
                assert gradients[name].dtype == x.dtype
    return d
