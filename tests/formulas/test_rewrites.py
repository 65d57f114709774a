"""Each rewrite of formulas, alone: it gives the form that it promises, and the same value."""

from types import SimpleNamespace

import numpy as np
import pytest

from autograd.formulas import operations as ops
from autograd.formulas.rewrites import DISPLAY, IDENTITIES, NOTATION
from autograd.formulas.simplify import ALGEBRA, Simplifier
from autograd.formulas.symbolic import Symbolic, term_of
from autograd.formulas.terms import Size, Symbol, call, spread
from autograd.formulas.text import text
from autograd.ops.indexing import ARRAY
from tests.formulas.reading import FUNCTIONS

rng = np.random.default_rng(0)
SHAPES = {"A": (3, 3), "B": (3, 3), "C": (3, 2, 3), "a": (3,), "b": (3,), "c": (3, 1), "s": ()}
VALUES = {name: rng.normal(size=shape) for name, shape in SHAPES.items()} | {"y": np.array([2, 0, 0])}
VALUES |= {"h": VALUES["a"] / VALUES["s"], "m": np.array(3), "p": np.array([0.2, 0.5, 0.9])}
SYMBOLS = {name: Symbolic(Symbol(name, value)) for name, value in VALUES.items()}
SYMBOLS["h"].term.definition = (SYMBOLS["a"] / SYMBOLS["s"]).term
SYMBOLS["m"] = Symbolic(Size("m", 3, ""))
TABLES = (NOTATION, IDENTITIES, ALGEBRA, DISPLAY)


def filled(value, shape):
    return Symbolic(spread(term_of(value), shape))


def put(piece, index, *arrays, shape=(3, 3)):
    return ops.scatter(piece, *arrays, indices=(index,), shape=shape)


def made_of(op, *args, **params):
    return Symbolic(call(op, *map(term_of, args), **params))


HELPERS = {"filled": filled, "put": put, "made_of": made_of, "ops": ops, "ARRAY": ARRAY}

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
    ("product_with_number", "c @ filled(2.0, (1, 3))", "c * 2.0"),
    ("outer_product", "a.reshape(3, 1) * b", "outer(a, b)"),
    ("repeated_sum", "broadcast_to(s, (3, 2)).sum()", "6 * s"),
    ("one_hot", "put(2.0, (ARRAY, ARRAY), arange(3), y)", "2.0 * one_hot(y, 3)"),
    ("unstacked", "A.reshape(9)[3:6]", "A[1]"),
    ("unstacked", "A[:, 1:2].reshape(3)", "A[:, 1]"),
    ("solved_for_a_vector", "solve(A, a)", "solve(A, a.reshape(3, 1).reshape(3))"),
    ("on_the_diagonal", "put(a, (ARRAY, ARRAY), arange(3), arange(3))", "diag(a)"),
    ("triangle", "triu(A)", "triu(A)"),
    ("triangle_twice", "made_of(ops.tril, made_of(ops.tril, A))", "tril(A)"),
    ("new_axes_as_reshape", "a[:, None]", "a.reshape(3, 1)"),
    ("transposed_matrix", "(A @ B.T).T", "B @ A.T"),
    ("transposed_matrix", "inv(A.T @ A).T", "inv(A.T @ A)"),
    ("transposed_matrix", "outer(a, b).T", "outer(b, a)"),
    ("inverse", "inv(A.T)", "inv(A).T"),
    ("chain_of_factors", "B @ inv(A).T @ A.T", "B"),
    ("chain_of_factors", "a @ inv(A)", "solve(A.T, a)"),
    ("chain_of_factors", "A @ outer(a, b)", "outer(A @ a, b)"),
    ("chain_of_factors", "A @ B @ a", "A @ (B @ a)"),
    ("solved", "solve(A, A @ B)", "B"),
    ("outer_with_number", "outer(filled(2.0, (3,)), b)", "2.0 * b"),
    ("constant_diagonal", "diag(broadcast_to(s, (3,)))", "s * eye(3)"),
    ("known_diagonal", "diag(outer(a, b))", "a * b"),
    ("known_diagonal", "trace(A.T)", "trace(A)"),
    ("sum_as_trace", "sum(eye(3) * A)", "trace(A)"),
    ("factor_of_einsum", "einsum(',ij->ji', s, A)", 's * einsum("ij->ji", A)'),
    (
        "blocks_of_identity",
        "einsum('ikjl,kl->ij', made_of(ops.eye, n=6).reshape(2, 3, 2, 3), A)",
        'einsum("ij,kl,kl->ij", eye(2), eye(3), A)',
    ),
    ("einsum_as_product", "einsum('ji,j->i', A, a)", "A.T @ a"),
    ("scaled_mask", "where(a > 0, 2.0, 0)", "2.0 * (a > 0)"),
    ("probabilities", "exp(a.log_softmax())", "softmax(a)"),
    ("total_probability", "sum(3 * a.softmax())", "3.0"),
    ("centred_sum", "sum(B + b * (A - A.mean(0)), 0)", "sum(B, axis=0)"),
    ("sum_as_mean", "A.sum(0) / m", "mean(A, axis=0)"),
    ("named_quotient", "b * a / s**2", "b * h / s"),
    ("common_factor", "a / s - b / s", "(a - b) / s"),
    ("common_matrix", "A @ a + A.T @ a", "(A + A.T) @ a"),
    ("picked_first", "(stack([a, b]) ** 2)[0]", "a**2"),
    ("inverse_of_product", "inv(A @ B) @ A", "inv(B)"),
    ("repeated_entries", "a[[0, 0, 1, 1, 2, 2]]", "repeat(a, 2, axis=0)"),
    (
        "summed_repeats",
        "put(concatenate([a, b]), (ARRAY,), arange(3).repeat(2), shape=(3,))",
        "sum(concatenate([a, b]).reshape(3, 2), axis=1)",
    ),
    ("along_an_axis", "take_along_axis(A, y[:, None], 1)", "take_along_axis(A, y[:, None], axis=1)"),
    ("sign_and_size", "sign(a) * b / abs(a)", "b / a"),
    ("bracket_as_written", "A @ (b - a)", "-A @ (a - b)"),
    ("rows_in_place", "(C.reshape(6, 3) @ A).reshape(3, 2, 3)", "(C @ A).reshape(3, 2, 3)"),
    ("over_leading_axes", "C.reshape(6, 3).sum(0)", "sum(C, axis=(0, 1))"),
    ("over_leading_axes", "C.reshape(6, 3).T @ C.reshape(6, 3)", 'einsum("ijp,ijq->pq", C, C)'),
    ("variance", "mean((A - A.mean(1, keepdims=True)) ** 2, 1)", "var(A, axis=1)"),
    ("put_and_taken", "A.at[0].set(a)[1:]", "A[1:]"),
    ("on_the_identity", "eye(3) * a", "diag(a)"),
    ("spelled_loss", "ops.log_loss(p, a)", "-(a * log(p) + (1 - a) * log(1 - p))"),
    ("without_care", "ops.gap(a, b)", "a - b"),
    ("sign_first", "sum(-a)", "-sum(a)"),
    ("one_number", "a - a.mean(keepdims=True)", "a - mean(a)"),
    ("one_transpose", "A.T @ B.T @ A.T", "(A @ B @ A).T"),
    ("no_brackets", "A @ (B @ a)", "A @ B @ a"),
    ("power_of_root", "sqrt(p) ** 3", "p**1.5"),
    ("whole_axes", "A[0:3, 1:2]", "A[:, 1:2]"),
    ("reshape_as_index", "a.reshape(3, 1)", "a[:, None]"),
    ("labelled_rows", "put(A, (ARRAY,), y)", "one_hot(y, 3).T @ A"),
    (
        "joined_pieces",
        "ops.scatter(a, b, indices=((s_[3:],), (s_[:3],)), shape=(6,))",
        "concatenate([b, a])",
    ),
    ("padded", "put(a, (s_[1:4],), shape=(6,))", "pad(a, (1, 2))"),
    ("choice", "where(a > 0, where(a > 0, A, s), B)", "where(a > 0, A, B)"),
]


@pytest.mark.parametrize(("name", "given", "made"), CASES, ids=[case[0] for case in CASES])
def test_rewrite(name, given, made):
    term = eval(given, FUNCTIONS | SYMBOLS | HELPERS).term
    [table] = [table for table in TABLES if name in table.by_name]
    rule = table.by_name[name]
    assert rule in table.by_target.get(term.op, []) + table.by_target.get(term.op.kind, [])
    known = Simplifier(SimpleNamespace(lines=[SYMBOLS["h"].term]))
    known.has_softmax, known.shape = True, (3, 3)
    known.brackets = {(SYMBOLS["a"] - SYMBOLS["b"]).term}
    assert text(rule(known, term) if table is ALGEBRA else rule(term)) == made
    before, after = (eval(formula, FUNCTIONS | VALUES) for formula in (text(term), made))
    np.testing.assert_allclose(np.broadcast_to(after, np.shape(before)), before, 1e-9, 1e-12)


def test_every_rewrite_has_a_case():
    assert {case[0] for case in CASES} == {name for table in TABLES for name in table.by_name}
