"""Writes and views are NumPy's."""

import gc
import os
import tracemalloc

import numpy as np
import pytest

from autograd import JitError, Tensor, grad, gradcheck, hessian, jit, no_grad, value_and_grad
from tests.shared.common import T, close, gradient

pytestmark = pytest.mark.usefixtures("either_size")
SEEDS = range(1000 if os.environ.get("LONG_TESTS") else 60)


def any_index(rng, shape, fancy):
    index = []
    for n in shape[: rng.integers(1, len(shape) + 1)]:
        start = int(rng.integers(n))
        choices = [start, slice(None), slice(start, None), slice(None, None, -1), slice(None, None, 2)]
        if fancy and not any(isinstance(part, np.ndarray) for part in index):
            choices += [rng.integers(n, size=3), np.arange(n) % 2 == 0]
        index.append(choices[rng.integers(len(choices))])
    return tuple(index)


DERIVED = [
    lambda a, rng: a,
    lambda a, rng: a[any_index(rng, a.shape, False)],
    lambda a, rng: a[any_index(rng, a.shape, False)],
    lambda a, rng: a[any_index(rng, a.shape, True)],
    lambda a, rng: a.T,
    lambda a, rng: a[np.argmax(a.reshape(len(a), -1)[:, 0] + rng.normal(size=len(a)))],
    lambda a, rng: np.ones_like(a),
    lambda a, rng: a.reshape(-1),
    lambda a, rng: a.reshape(a.shape[::-1]),
    lambda a, rng: a.ravel(),
    lambda a, rng: a.flatten(),
    lambda a, rng: a[None],
    lambda a, rng: a.copy(),
    lambda a, rng: np.copy(a),
    lambda a, rng: +a,
    lambda a, rng: a.astype(float),
    lambda a, rng: a.astype(float, copy=False),
    lambda a, rng: np.real(a),
    lambda a, rng: np.sin(a) * a,
    lambda a, rng: np.flip(a),
    lambda a, rng: np.array_split(a, 2)[0],
    lambda a, rng: np.take(a, 0, axis=0),
    lambda a, rng: np.tile(a, 1),
    lambda a, rng: np.clip(a, None, None),
    lambda a, rng: np.swapaxes(a, 0, -1),
    lambda a, rng: np.atleast_2d(a),
    lambda a, rng: np.diagonal(np.atleast_2d(a)),
    lambda a, rng: np.broadcast_to(a, (2, *a.shape)),
    lambda a, rng: np.einsum("i...->...i", a),
    lambda a, rng: np.zeros(a.shape, like=a),
]


def program(seed):
    """Makes views and copies of its argument at random, writes to them, and then reads them all."""

    def run(x):
        rng, pool = np.random.default_rng(seed), [x * 1]
        pick = lambda: pool[rng.integers(len(pool))]
        for _ in range(14):
            a, b, kind = pick(), pick(), rng.integers(7)
            value = np.cos(b).mean()
            if kind < 3:
                new = DERIVED[rng.integers(len(DERIVED))](a, rng)
                pool += [new] if 0 < new.ndim < 4 else []
                continue
            index = any_index(rng, a.shape, True)
            try:
                if kind == 3:
                    a += np.sin(b) if a.shape == b.shape else value
                elif kind == 4:
                    a[index] *= value
                elif kind == 5:
                    a[index] = np.sin(a[index]) + value
                else:
                    a[...] = a[::-1]
            except ValueError as error:
                assert "read-only" in str(error)
        return sum(np.sum(a * rng.normal(size=a.shape)) for a in pool)

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_has_numpys_value_and_its_gradient(seed):
    f, rng = program(seed), np.random.default_rng(seed)
    x, v = np.asarray(rng.normal(size=(3, 4)), order="CF"[seed % 2]), rng.normal(size=(3, 4))
    slope = lambda f: (
        (
            f(x + 1e-6 * np.asarray(v, order="CF"[seed % 2]))
            - f(x - 1e-6 * np.asarray(v, order="CF"[seed % 2]))
        )
        / 2e-6
    )
    value, found = value_and_grad(f)(x)
    np.testing.assert_allclose(value, f(x), 1e-11, 1e-11)
    np.testing.assert_allclose(np.sum(found * v), slope(f), 1e-5, 1e-7)
    with no_grad():
        np.testing.assert_allclose(f(Tensor(x)).item(), f(x), 1e-11, 1e-11)
    if seed % 3 == 0:
        along = lambda x: np.sum(grad(f)(x) * v)
        np.testing.assert_allclose(np.sum(grad(along)(x) * v), slope(along), 1e-5, 1e-6)
    if seed % 5 == 0:
        both = lambda x: (f(x), grad(f)(x))
        compiled = jit(both)
        for scale in (1, 2, 3):
            for ours, theirs in zip(compiled(x * scale), both(x * scale)):
                np.testing.assert_allclose(ours, theirs, 1e-9, 1e-10)


def test_a_function_may_write_to_its_argument():
    def kick(v, force):
        v += 0.1 * force

    def simulate(v):
        for _ in range(3):
            kick(v, np.sin(v))
        return np.sum(v**2)

    x = np.array([1.0, 2.0])
    close(value_and_grad(simulate)(x)[0], simulate(x.copy()))
    assert x.tolist() == [1, 2]
    assert gradcheck(lambda x: simulate(x.copy()), x, order=2)
    t = T(x) * 1
    grad(simulate)(t)
    assert t.tolist() == [1, 2]


def test_a_number_rebinds():
    total = same = T(1.0) * 2
    total += 1
    assert (total.item(), same.item()) == (3, 2)
    with pytest.raises(TypeError, match="scalar"):
        total[...] = 0


@pytest.mark.parametrize("write", [lambda w: w.__iadd__(1), lambda w: w.fill(0), lambda w: w[1:].__imul__(2)])
def test_a_leaf_is_written_to_under_no_grad_only(write):
    w, expected = T([1.0, 2.0]), np.array([1.0, 2.0])
    view = w[::-1]
    with pytest.raises(RuntimeError, match=r"with no_grad\(\)"):
        write(w)
    assert w.tolist() == [1, 2]
    with no_grad():
        write(w), write(expected)
    assert w.is_leaf and w.tolist() == expected.tolist() == view.tolist()[::-1]
    (view * [3, 4]).sum().backward()
    close(w.grad, [4, 3])


def test_no_grad_cannot_cut_a_graph_by_writing():
    h = T([1.0, 2.0]) * 2
    with no_grad(), pytest.raises(RuntimeError, match="detach"):
        h[0] = 0
    with pytest.raises(RuntimeError, match="graph"):
        grad(lambda x: (setattr(x, "data", [0.0]), x.sum())[1])(np.ones(1))


def test_what_does_not_fit_is_refused_and_changes_nothing():
    t, counts = Tensor([1.0, 2.0]), Tensor([1, 2])
    with pytest.raises(ValueError, match="shape"):
        t += np.ones((2, 2))
    with pytest.raises(IndexError):
        t[[0, 5]] = 7
    with pytest.raises(TypeError, match="float64"):
        counts += 0.5
    with pytest.raises(TypeError, match="gradient"):
        counts[0] = T(1.5)
    assert t.tolist() == counts.tolist() == [1, 2]
    counts[0] = 7.9
    assert counts.tolist() == [7, 2]


def test_a_copy_does_not_see_later_writes():
    out = np.zeros(100, like=T(1.0))
    out[0] = out[1] = 1
    copies = [out.copy(), out.detach(), +out, out.data, out[:60].copy()]
    out[2] = 5
    assert [float(c[2]) for c in copies] == [0] * 5


def test_the_gradient_of_what_was_overwritten_is_not_spoilt():
    x = T(np.linspace(1, 2, 100))
    out = np.zeros_like(x)
    out[0] = x[0]
    first = out.at[1].set(x[1])
    second = first.at[1].set(x[2] * 3)
    second.sum().backward()
    close(second.grad, np.ones(100))
    close(first.grad, np.arange(100) != 1)
    close(x.grad[:3], [1, 0, 3])


def filled(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = np.sin(out[i - 1]) + x[i]
    return out


@pytest.mark.parametrize("shape", [(300,), (40, 30)])
def test_filling_keeps_one_version_of_the_array(shape):
    def held(scale):
        x = T(np.ones((shape[0] * scale, *shape[1:])))
        gc.collect()
        tracemalloc.start()
        filled(x).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert held(3) < 3.6 * held(1)
    x = np.random.default_rng(0).normal(size=shape)

    def stacked(x):
        rows = [0 * x[0]]
        for row in x[1:]:
            rows.append(np.sin(rows[-1]) + row)
        return np.stack(rows)

    close(gradient(filled, x), gradient(stacked, x))


def test_writes_have_second_derivatives():
    f = lambda x: np.sum(filled(x) ** 2)
    x = np.array([0.3, -0.2, 0.9])
    assert gradcheck(grad(f), x)
    close(hessian(f)(x), hessian(f)(x).T)


def test_jit_follows_writes_to_state_and_views_of_it():
    state = Tensor(np.zeros(3))
    tail = state[1:]

    @jit
    def step(x):
        state[:2] += x
        return tail * 2

    for n in range(1, 6):
        assert step(np.array([1.0, 2.0])).tolist() == [4 * n, 0]
    assert (state.tolist(), tail.tolist()) == ([5, 10, 0], [10, 0])


def test_jit_refuses_what_it_cannot_keep_in_step():
    def double(x):
        x *= 2

    def reshaped(x):
        a = x * 2
        a.shape = (4,)
        return a

    def both(a, b):
        a += 1
        return b * 1

    base = Tensor(np.ones(4))
    for f, args in [(double, [np.ones(2)]), (reshaped, [np.ones((2, 2))]), (double, [base[:2]])]:
        with pytest.raises(JitError):
            jit(f)(*args)
    compiled = jit(both)
    for _ in range(3):
        compiled(base, Tensor(np.ones(4))[:2])
    with pytest.raises(JitError, match="view"):
        compiled(base, base[:2])
    assert base.tolist() == [4] * 4


@pytest.mark.parametrize("view", [np.diag, np.real, lambda a: np.einsum("ii->i", a)])
def test_a_view_follows_its_base_under_jit(view):
    def f(x):
        a = x * 2
        d = view(a)
        a += 1
        return d

    compiled = jit(f)
    for n in range(4):
        close(compiled(np.eye(2) * n), f(np.eye(2) * n))


def eliminate(A):
    """The determinant, by Gaussian elimination in place."""
    A = A * 1
    for k in range(len(A) - 1):
        p = k + np.argmax(abs(A[k:, k]))
        A[[k, p]] = A[[p, k]]
        A[k + 1 :] -= np.outer(A[k + 1 :, k] / A[k, k], A[k])
    return abs(np.prod(np.diag(A)))


def test_pivoting_works_in_place_and_under_jit():
    compiled, rng = jit(grad(eliminate)), np.random.default_rng(0)
    for _ in range(5):
        A = rng.normal(size=(3, 3))
        close(compiled(A), abs(np.linalg.det(A)) * np.linalg.inv(A).T, 1e-9)


def test_numpys_other_ways_to_write():
    t = Tensor([3.0, -1, 2])
    view = t[1:]
    assert np.clip(t, 0, 2.5, out=t) is t
    t.sort()
    assert view.tolist() == [2, 2.5]


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_a_shuffle_that_would_lose_rows_is_refused():
    t = Tensor(np.arange(8.0).reshape(4, 2))
    with pytest.raises(TypeError, match="permutation"):
        np.random.default_rng(0).shuffle(t)
    t[0] = t[1]
    assert t[:, 0].tolist() == [2, 2, 4, 6]
