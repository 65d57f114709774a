"""Matrix calculus comes out about as short as The Matrix Cookbook has it, and with the same value."""

import ast

import numpy as np
import pytest

from autograd import Tensor
from tests.formulas.reading import FUNCTIONS, assert_close, backward_lines, check

rng = np.random.default_rng(0)
VALUES = {name: rng.normal(size=(4, 4)) + 4 * np.eye(4) for name in "XABC"}
VALUES |= {name: rng.normal(size=4) for name in "xabc"}
VALUES |= {"R": rng.normal(size=(5, 3)), "D": rng.normal(size=(5, 5)) + 4 * np.eye(5), "s": np.array(0.3)}


# What is differentiated, the function, and the book's form of its derivative. R is not square.
ENTRIES = [
    # Determinants
    ("X", "det(X)", "det(X) * inv(X).T"),
    ("X", "det(A @ X @ B)", "det(A @ X @ B) * inv(X).T"),
    ("X", "det(X.T @ A @ X)", "2 * det(X.T @ A @ X) * inv(X).T"),
    ("X", "det(matrix_power(X, 3))", "3 * det(matrix_power(X, 3)) * inv(X).T"),
    ("X", "log(det(X))", "inv(X).T"),
    ("X", "log(abs(det(X)))", "inv(X).T"),
    ("X", "slogdet(X)[1]", "inv(X).T"),
    ("R", "log(det(R.T @ R))", "2 * R @ inv(R.T @ R)"),
    ("R", "det(R.T @ D @ R)", "det(R.T @ D @ R) * (D @ R @ inv(R.T @ D @ R) + D.T @ R @ inv(R.T @ D.T @ R))"),
    ("s", "log(det(A + s * B))", "trace(inv(A + s * B) @ B)"),
    # Inverses
    ("X", "a @ inv(X) @ b", "-outer(solve(X.T, a), solve(X, b))"),
    ("X", "a @ solve(X, b)", "-outer(solve(X.T, a), solve(X, b))"),
    ("X", "det(inv(X))", "-det(inv(X)) * inv(X).T"),
    ("X", "trace(A @ inv(X) @ B)", "-(inv(X) @ B @ A @ inv(X)).T"),
    ("X", "trace(inv(X + A))", "-(inv(X + A) @ inv(X + A)).T"),
    # Forms of the first and the second order
    ("x", "x @ a", "a"),
    ("X", "a @ X @ b", "outer(a, b)"),
    ("X", "a @ X.T @ b", "outer(b, a)"),
    ("X", "b @ X.T @ X @ c", "X @ (outer(b, c) + outer(c, b))"),
    ("x", "(B @ x + b) @ C @ (A @ x + a)", "B.T @ C @ (A @ x + a) + A.T @ C.T @ (B @ x + b)"),
    ("x", "x @ B @ x", "(B + B.T) @ x"),
    ("x", "einsum('i,ij,j->', x, B, x)", "(B + B.T) @ x"),
    ("X", "b @ X.T @ A @ X @ c", "outer(A.T @ X @ b, c) + outer(A @ X @ c, b)"),
    ("X", "(X @ b + c) @ A @ (X @ b + c)", "outer((A + A.T) @ (X @ b + c), b)"),
    ("x", "(a - A @ x) @ (a - A @ x)", "-2 * A.T @ (a - A @ x)"),
    ("x", "(x @ A @ x) / (x @ x)", "(A + A.T) @ x / (x @ x) - 2 * (x @ A @ x) * x / (x @ x)**2"),
    # Traces
    ("X", "trace(X)", "eye(4)"),
    ("X", "trace(X @ A)", "A.T"),
    ("X", "trace(A @ X @ B)", "A.T @ B.T"),
    ("X", "trace(A @ X.T @ B)", "B @ A"),
    ("X", "trace(kron(A, X))", "trace(A) * eye(4)"),
    ("X", "trace(X @ X)", "2 * X.T"),
    ("X", "trace(X @ X @ B)", "(X @ B + B @ X).T"),
    ("X", "trace(X.T @ A @ X)", "(A + A.T) @ X"),
    ("X", "trace(X @ B @ X.T)", "X @ (B + B.T)"),
    ("X", "trace(A @ X @ B @ X)", "A.T @ X.T @ B.T + B.T @ X.T @ A.T"),
    ("X", "trace(B.T @ X.T @ C @ X @ B)", "(C + C.T) @ X @ B @ B.T"),
    ("X", "trace(X.T @ B @ X @ C)", "B @ X @ C + B.T @ X @ C.T"),
    ("X", "trace((A @ X @ B + C) @ (A @ X @ B + C).T)", "2 * A.T @ (A @ X @ B + C) @ B.T"),
    ("X", "trace(kron(X, X))", "2 * trace(X) * eye(4)"),
    ("X", "trace(matrix_power(X, 3))", "3 * (X @ X).T"),
    ("X", "sum(diag(X) * a)", "diag(a)"),
    # Norms
    ("x", "norm(x - a)", "(x - a) / norm(x - a)"),
    ("X", "norm(X) ** 2", "2 * X"),
    ("x", "norm(A @ x - b) ** 2", "2 * A.T @ (A @ x - b)"),
]


def length(formula):
    """Its names, numbers and operations."""
    return sum(isinstance(node, ast.expr) for node in ast.walk(ast.parse(formula)))


@pytest.mark.parametrize(("by", "function", "book"), ENTRIES, ids=[entry[1] for entry in ENTRIES])
def test_entry(by, function, book):
    names = {name: Tensor(value, name == by) for name, value in VALUES.items()}
    d = check(eval(function, FUNCTIONS | names), names)
    assert_close(names[by].grad, eval(book, FUNCTIONS | VALUES), book)
    assert backward_lines(d) == [f"d{by} = {d[f'd{by}']}"] and set(d) == {"J", f"d{by}"}
    assert length(d[f"d{by}"]) <= length(book) + 2, d[f"d{by}"]


def test_eigenvalues_and_singular_values():
    X = Tensor(VALUES["X"], True)
    w, V = np.linalg.eigh(X)
    d = check(np.sum(w**3), locals())
    assert "\nw, V = eigh(X)\n" in str(d) and "tied" in str(d)
    assert d["dX"] == "(V @ diag(dw) @ V.T) * (2 * tri(4, k=-1) + eye(4))"  # NumPy reads the lower triangle
    X.grad = None
    U, S, Vh = np.linalg.svd(X)
    assert check(S.sum(), locals())["dX"] == "U @ Vh"


def test_a_tie_of_eigenvalues_is_written_out_where_there_is_one():
    X = Tensor(np.diag([1.0, 1.0, 2.0]), True)
    assert "abs(" in check(np.linalg.eigvalsh(X)[0], {"X": X})["dX"]
