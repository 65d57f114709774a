"""Each rewrite of formulas, alone: it gives the form that it promises, and the same value."""

import numpy as np
import pytest

from autograd.formulas import operations as ops
from autograd.formulas.rewrites import REWRITES
from autograd.formulas.symbolic import Symbolic, term_of
from autograd.formulas.terms import Symbol, spread
from autograd.formulas.text import text
from tests.formulas.reading import FUNCTIONS

rng = np.random.default_rng(0)
SHAPES = {"A": (3, 3), "B": (3, 3), "a": (3,), "b": (3,), "c": (3, 1), "s": ()}
VALUES = {name: rng.normal(size=shape) for name, shape in SHAPES.items()} | {"y": np.array([2, 0, 0])}
SYMBOLS = {name: Symbolic(Symbol(name, value)) for name, value in VALUES.items()}


def filled(value, shape):
    return Symbolic(spread(term_of(value), shape))


def put(piece, index, *arrays, shape=(3, 3)):
    return ops.scatter(piece, *arrays, indices=(index,), shape=shape)


# The rewrite, what it is given, and what it makes of that.
CASES = [
    ("implicit_broadcast", "A * broadcast_to(a, (3, 3))", "A * a"),
    ("moved_number", "broadcast_to(s, (3, 2)).T", "s"),
    ("stacked", "stack([a, b], 1)", "stack([a, b], axis=1)"),
    ("put_and_taken", "put(a, (1,))[1]", "a"),
    ("truth", "where(a, A, B)", "where(a != 0, A, B)"),
    ("logic", "(a > 0) | logical_not(a > 0)", "True"),
    ("neutral", "a * 1", "a"),
    ("needless_cast", "a.astype(float)", "a"),
    ("familiar", "square(a)", "a**2"),
    ("needless_move", "A.sum(1).reshape(3, 1)", "sum(A, axis=1, keepdims=True)"),
    ("transposed_product", "(A @ B.T).T", "B.T.T @ A.T"),
    ("product_with_number", "c @ filled(2.0, (1, 3))", "c * 2.0"),
    ("outer_product", "a[:, None] * b", "outer(a, b)"),
    ("repeated_sum", "broadcast_to(s, (3, 2)).sum()", "6 * s"),
    ("one_hot", "put(s, ('array', 'array'), arange(3), y)", "s * one_hot(y, 3)"),
    ("choice", "where(a > 0, where(a > 0, A, s), B)", "where(a > 0, A, B)"),
]


@pytest.mark.parametrize(("name", "given", "made"), CASES, ids=[case[0] for case in CASES])
def test_rewrite(name, given, made):
    term = eval(given, FUNCTIONS | SYMBOLS | {"filled": filled, "put": put}).term
    rule = REWRITES.by_name[name]
    assert rule in REWRITES.by_target.get(term.op, []) + REWRITES.by_target.get(term.op.kind, [])
    assert text(rule(term)) == made
    before, after = (eval(formula, FUNCTIONS | VALUES) for formula in (text(term), made))
    np.testing.assert_allclose(np.broadcast_to(after, before.shape), before, 1e-9, 1e-12)


def test_every_rewrite_has_a_case():
    assert {case[0] for case in CASES} == set(REWRITES.by_name)
