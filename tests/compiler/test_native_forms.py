"""Linear algebra, indexing, stacks of products and values made of pieces, as native code."""

import os

import numpy as np
import pytest

import nn
from autograd import Tensor, jit, value_and_grad
from autograd.compiler.backend import executable
from autograd.compiler.backend.kernels import machine

rng = np.random.default_rng(0)


@pytest.fixture
def agrees(native, alike, monkeypatch):
    """Compares `f` compiled and eager on a new draw, and fails if any step is left to NumPy."""
    monkeypatch.setattr(executable, "in_python", lambda task, _: pytest.fail(f"{task.step.op} is not native"))

    def check(f, draw, rtol=None):
        compiled, args = native(f, *draw()), draw()
        alike(compiled(*args), f(*args), rtol)

    return check


def normal(*shapes, dtype=np.float64):
    return lambda: [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    "stack, n, wide",
    [((), 1, True), ((3,), 2, True), ((), 9, False), ((), 16, True), ((2,), 17, True), ((), 150, True)],
)
def test_linear_algebra(stack, n, wide, agrees, monkeypatch):
    monkeypatch.setattr(machine, "_has_wide_registers", lambda: wide)

    def f(a, b):
        solved = np.linalg.solve(a, b), np.linalg.solve(a.mT, b[:, 0]), np.linalg.inv(a)
        return (
            *solved,
            np.linalg.det(a / 4),
            *np.linalg.slogdet(a),
            np.linalg.cholesky(a @ a.mT + np.tri(n).T * np.eye(n)),
        )

    agrees(f, normal((*stack, n, n), (n, 37)), 1e-8)


@pytest.mark.parametrize("n", [2, 40, 200])
def test_singular_and_indefinite_matrices_raise(n, native):
    good = np.eye(n) + 0.01
    twice = np.vstack([good[:-1], good[:1]])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        native(np.linalg.inv, good)(twice)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        native(np.linalg.cholesky, good)(-good)
    assert tuple(native(lambda a: tuple(np.linalg.slogdet(a)), good)(twice)) == (0, -np.inf)


@pytest.mark.parametrize("n", [2, 3, 5])
@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky])
def test_what_numpy_finds_singular_is_never_inverted(function, n, native):
    """Whether the last pivot of such a matrix comes out as 0 depends on the order of the arithmetic."""
    compiled, refused, rng = native(function, np.eye(n)), 0, np.random.default_rng(n)
    for _ in range(400):
        u = rng.integers(-9, 10, (n, n - 1)).astype(float)
        try:
            expected = function(u @ u.T)
        except np.linalg.LinAlgError:
            refused += 1
            with pytest.raises(np.linalg.LinAlgError):
                compiled(u @ u.T)
        else:
            if function is np.linalg.cholesky:
                np.testing.assert_allclose(compiled(u @ u.T), expected, atol=1e-4)
    assert refused


def test_cholesky_reads_the_lower_triangle(native, alike):
    a = np.eye(5) * 3 + 0.5 + np.triu(rng.normal(size=(5, 5)), 1)
    alike(native(np.linalg.cholesky, a)(a), np.linalg.cholesky(a))


@pytest.mark.parametrize(
    "key",
    [
        lambda i, j: (i, j),
        lambda i, j: (slice(None), i, j),
        lambda i, j: (i, slice(None, None, -2), j),
        lambda i, j: (1, slice(1, None), j),
        lambda i, j: (None, slice(2), 2, i),
        lambda i, j: (slice(None), i, ..., j),
        lambda i, j: (..., j, None),
    ],
)
def test_advanced_indices(key, agrees):
    def f(x, i, j):
        picked = x[key(i, j)]
        return picked, Tensor(x).at[key(i, j)].add(picked).data, Tensor(x).at[key(i, j)].set(2 * picked).data

    agrees(
        f,
        lambda: [
            rng.normal(size=(4, 5, 19)),
            rng.integers(-4, 4, (3, 1)),
            rng.integers(4, size=6, dtype=np.int32),
        ],
    )


def test_forces_over_many_pairs(agrees, native):
    energy = value_and_grad(lambda x, i, j: np.exp(-((x[i] - x[j]) ** 2).sum(1)).sum())
    draw = lambda: [rng.normal(size=(50, 3)), *rng.integers(50, size=(2, 30_001))]
    agrees(energy, draw)
    compiled, (x, i, j) = native(energy, *draw()), draw()
    for place in (17_000, -1):
        bad = j.copy()
        bad[place] = 77
        with pytest.raises(IndexError, match="index 77 is out of bounds"):
            compiled(x, i, bad)
    np.testing.assert_allclose(compiled(x, i, j)[0], energy(x, i, j)[0])


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 7, 9), (5, 9, 33)],
        [(2, 1, 6, 3), (4, 3, 2)],
        [(20, 70, 40), (40, 50)],
        [(3, 40), (9, 40, 1)],
        [(8, 6, 6), (8, 6, 9000)],
        [(3, 5, 1), (3, 1, 4)],
        [(600, 2, 3), (3, 4)],
    ],
)
def test_stacks_of_products(shapes, agrees):
    f = value_and_grad(lambda pair: np.sin(pair[0] @ pair[1]).sum())
    agrees(f, lambda: [normal(*shapes, dtype=np.float32)()], 1e-3)


@pytest.mark.parametrize("shape", [(5, 4), (30, 40), (300, 500)])
def test_loops_over_pieces(shape, agrees):
    def f(u, edge):
        wide = np.concatenate([edge, u, edge.astype(np.float32)], 1)
        smooth = np.roll(u, (1, -2), (0, 1)) * wide[:, 2:] - np.pad(u[1:], ((0, 1), (0, 0))) + wide[:, :-2]
        return (smooth**2).mean() + smooth.max(0).sum() + np.roll(u, 1, 1).sum(0)[0] + np.sin(wide).sum(1)[1]

    agrees(value_and_grad(f), normal(shape, (shape[0], 1)))


def test_tiny_stacked_arrays(agrees):
    def f(y, k):
        for _ in range(3):
            slope = np.stack([y[1], -k * np.sin(y[0]), 1.0])
            y = np.where(slope > 0, y + slope, y * slope[::-1]).at[1].set(slope.sum())
        return (y[:, None] * y).sum()

    agrees(value_and_grad(f), normal((3,), ()))


def test_filling_an_array_reuses_its_memory_but_keeps_what_is_still_read(agrees):
    def f(x):
        first = out = Tensor(2 * x)
        for i in range(1, 6):
            out = out.at[i].set(out[i - 1] + x[i])
            out = out.at[:, 1:].set(out[:, :-1])
        return out.data, first.data + 1

    agrees(f, normal((6, 30)))


@pytest.mark.parametrize("seed", range(200 if os.environ.get("LONG_TESTS") else 10))
def test_convolution_and_pooling(seed, agrees):
    rng = np.random.default_rng(seed)
    pick = lambda *options: options[rng.integers(len(options))]
    pair = lambda *options: (pick(*options), pick(*options))
    groups, channels, filters, kernel = pick(1, 1, 2), pick(1, 3, 17), pick(1, 4, 20), pair(1, 2, 3, 4)
    groups, channels, filters = (19, 1, 1) if seed % 5 == 4 else (groups, channels, filters)
    window = {
        "stride": pair(1, 1, 2, 3),
        "padding": pair(0, 1, 4),
        "dilation": pair(1, 1, 2),
        "groups": groups,
    }
    pool, size = pick(nn.max_pool2d, nn.avg_pool2d), pick(2, 2, 3)
    pooling = {"stride": pick(size, size, 1, 2), "padding": pick(0, 1)}

    def f(pair):
        return np.sin(pool(nn.relu(nn.conv2d(*pair, **window) + 0.1), size, **pooling)).sum()

    shapes = (pick(1, 9), groups * channels, 14, 17), (groups * filters, channels, *kernel)
    agrees(value_and_grad(f), lambda: [normal(*shapes)()], 1e-9)


def test_the_gradient_of_filling_an_array_takes_few_kernels(agrees):
    def fill(x, rows):
        out = np.zeros_like(x)
        for i in range(1, len(x)):
            out[i] = np.sin(out[i - 1]) + x[i]
        return (out.at[rows].add(x[0]) ** 2).sum()

    draw = lambda: [rng.normal(size=(40, 30)), rng.integers(40, size=2)]
    agrees(value_and_grad(fill), draw)
    assert int(jit(value_and_grad(fill)).explain(*draw()).split()[5].rstrip(",.")) < 25
