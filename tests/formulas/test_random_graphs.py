"""What is printed is true: on random graphs, the formulas and the source agree with `backward()`."""

import os

import numpy as np
import pytest

from autograd import Tensor
from tests.formulas.reading import check

ROUNDS = 20 if os.environ.get("LONG_TESTS") else 1
SHAPES = [(), (3,), (1, 3), (3, 1), (3, 3), (3, 3), (1, 1)]
UNARY = [
    np.tanh,
    np.sin,
    np.negative,
    np.square,
    abs,
    Tensor.sigmoid,
    Tensor.relu,
    Tensor.softplus,
    lambda x: 1 - x,
    lambda x: x / 3,
    lambda x: 0.1 * x + 2,
    lambda x: x**3 - x,
    lambda x: x * (1 - x),
    lambda x: 1 / (1 + np.exp(-np.tanh(x))),
    lambda x: (1 + x**2) ** -1.5,
    lambda x: np.log(np.sin(x).sigmoid()),
    lambda x: np.log(1 - np.sin(x).sigmoid()),
    lambda x: np.where(x > 0.11, np.sqrt(x), x / 10),
    lambda x: np.clip(x, -0.53, 0.53),
    lambda x: x * (x > 0.11),
    lambda x: 1.0 * (x > 0.11) - x + (x < 0.47),
    lambda x: x.T,
    lambda x: x.sum(),
    lambda x: x.mean(),
    lambda x: x.sum(-1, keepdims=True) if x.ndim else x,
    lambda x: x.mean(0) if x.ndim else x,
    lambda x: x.max(0, keepdims=True) if x.ndim else x,
    lambda x: x.softmax(0) if x.ndim else x,
    lambda x: x.log_softmax() if x.ndim else x,
    lambda x: x[-1] if x.ndim else x[None],
    lambda x: x[[0, 0, -1]] if x.ndim else x.reshape(1, 1),
    lambda x: np.broadcast_to(x, (3, 3)),
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.multiply,
    np.logaddexp,
    lambda x, y: x / (1 + y * y),
    lambda x, y: (x - y) ** 2 / 2,
    lambda x, y: (x + y) * (x - y),
    lambda x, y: (2 + np.sin(x)) ** np.tanh(y),
    lambda x, y: np.where(y > 0.11, x, y),
    lambda x, y: np.where(y > 0.11, x * np.log(y), 0),
    lambda x, y: x @ y if x.ndim and y.ndim and x.shape[-1] == len(y) else x * y,
    lambda x, y: x.T @ y if x.ndim and y.ndim and len(x) == len(y) else y - x,
]
ENDINGS = [np.sum, np.mean, lambda x: -1 / x.size * x.sum(), lambda x: x.sum() / (2 * x.size)]


def random_graph(seed, steps=9):
    rng = np.random.default_rng(seed)
    pick = lambda items: items[rng.integers(len(items))]
    names = {name: Tensor(rng.normal(size=pick(SHAPES)), name != "X") for name in ("W", "X", "b")}
    names["K"] = Tensor(rng.integers(1, 4, pick(SHAPES)))
    made, naming = list(names.values())[:3], rng.random()
    for i in range(steps):
        x = pick(made[-2:])
        if rng.random() < 0.5:
            out = pick(UNARY)(x)
        else:
            out = pick(BINARY)(*[x, pick([*made, names["K"]])][:: pick([1, -1])])
        made.append(np.tanh(out / 10) if np.abs(out.data).max() > 20 else out)
        if rng.random() < naming and not any(made[-1] is x for x in names.values()):
            names[f"h{i}"] = made[-1]
    J = pick(ENDINGS)(made[-1] * made[-2]) + 0.01 * np.sum(names["W"] ** 2)
    return J, names | {"J": J}


@pytest.mark.parametrize("seed", range(40 * ROUNDS))
def test_formulas_and_source_agree_with_backward(seed):
    with np.errstate(all="ignore"):  # in branches that are not taken
        check(*random_graph(seed), every=seed % 4 == 0)


# Each takes two matrices and two vectors, and gives one or the other.
ALGEBRA = """
A @ B; A.T @ B; A @ A.T; A.T; A + B; A - A.T; A + A.T; 2 * A; -A; A * B; A / 3; tanh(A); A * a
A * a[:, None]; inv(A + 9 * eye(3)); solve(A + 9 * eye(3), B); inv(A.T @ A + eye(3)); det(A) * B
trace(A) * B; diag(a); outer(a, b); tril(A); triu(A, 1); stack([a, b, a]); stack([a, b, b], 1); A[::-1]
A[[0, 0, 2]]; pad(A[1:], ((0, 1), (0, 0))); einsum("ij,kj->ik", A, B); einsum("i,j->ji", a, b)
kron(A, B)[::3, 1::3]; A - A.mean(0); A - A.mean(1); A.softmax(); A - A.mean(1, keepdims=True)
(A - A.mean(0)) / sqrt(A.var(0) + 1); A * (A.var(1, keepdims=True) + 1) ** -0.5
concatenate([A[:, 1:], B[:, :1]], 1); A @ B / sqrt(3); ones((3, 3)) @ A; a[:, None] @ b[None]; A * a[1]
A @ a; a @ A; a + b; a - b; a * b; -a; diag(A); A.sum(0); A.sum(1) / 3; A.mean(1); A.var(0, ddof=1); A[1]
A[:, 2]; solve(A + 9 * eye(3), a); (a @ b) * a; a / sqrt(1 + a @ a); cross(a, b); (A + 9 * eye(3)).std(1)
a - a.mean(); einsum("ij,i->j", A, a); einsum("ij,ij->i", A, B); A @ ones(3); roll(a, 1)
A[arange(3), [1, 1, 0]]; a.log_softmax(); A.repeat(2, 1)[:, 1:4]
take_along_axis(A, array([[1], [0], [1]]), 1)[:, 0]; abs(a) * A; A * tri(3)
"""
COSTS = [
    "trace(A @ B)",
    "a @ A @ b",
    "sum(A * B) + a[0]",
    "mean(A**2) * sum(a)",
    "trace(A) + a @ b",
    "sum(A @ a)",
]


def random_algebra(seed, steps=7):
    rng = np.random.default_rng(seed)
    pick = lambda items: items[rng.integers(len(items))]
    names = {name: Tensor(rng.normal(size=(3,) * (1 + name.isupper())), name in "Xx") for name in "CXcx"}
    made, naming = list(names.values()), rng.random() - 0.3

    def value_of(formula):
        matrices, vectors = ([x for x in made if x.ndim == ndim] for ndim in (2, 1))
        given = {"A": matrices[-1], "B": pick(matrices), "a": vectors[-1], "b": pick(vectors)}
        return eval(formula, vars(np.linalg) | vars(np) | given)

    for i in range(steps):
        out = value_of(pick(ALGEBRA.strip().replace("\n", "; ").split("; ")))
        made.append(np.tanh(out / 10) if np.abs(out.data).max() > 5 else out)
        if rng.random() < naming:
            names[f"h{i}"] = made[-1]
    return value_of(pick(COSTS)) + 0 * names["x"][0], names


@pytest.mark.parametrize("seed", [*range(40 * ROUNDS), 2152])  # in the last, a name undoes a rewrite
def test_matrix_identities_keep_the_value(seed):
    check(*random_algebra(seed), tolerance=1e-8)
