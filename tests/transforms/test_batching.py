"""Each operation under vmap gives what a loop over the examples gives, and so does its gradient."""

import itertools

import numpy as np
import pytest

from autograd import Tensor, grad, vmap
from tests.shared.samples import SAMPLES

pytestmark = pytest.mark.filterwarnings("error")
SIZE = 2


def examples(x):
    """Nearby floats, which stay in the function's domain, and integers as they are."""
    return np.stack([x * (1 - 0.01 * i) if x.dtype.kind == "f" else x for i in range(SIZE)]).astype(x.dtype)


def looped(f, axes, args):
    return np.stack([f(*[x if a is None else x[i] for x, a in zip(args, axes)]) for i in range(SIZE)])


def assert_same(found, expected):
    found, expected = (x.data if isinstance(x, Tensor) else x for x in (found, expected))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_sample_and_its_gradient(sample, traced_once):
    count = len(sample.args)
    floats = tuple(i for i, x in enumerate(sample.args) if x.dtype.kind == "f")
    for axes in {(0,) * count, *[tuple(0 if i == j else None for i in range(count)) for j in range(count)]}:
        args = [x if a is None else examples(x) for x, a in zip(sample.args, axes)]
        tensors = lambda args=args: [Tensor(x, requires_grad=x.dtype.kind == "f") for x in args]
        with traced_once(sample.traceable):
            found = vmap(sample.function, axes)(*(ours := tensors()))
        expected = looped(sample.function, axes, theirs := tensors())
        assert_same(found, expected)
        if not getattr(expected, "requires_grad", False):
            continue
        weights = np.cos(np.arange(found.size)).reshape(found.shape)
        found.backward(weights), expected.backward(weights)
        for a, b in zip(ours, theirs):
            assert (a.grad is None) == (b.grad is None)
            assert a.grad is None or assert_same(a.grad, b.grad) is None

        def slopes(*xs):
            xs = [x if x.dtype.kind == "f" or not isinstance(x, np.ndarray) else Tensor(x) for x in xs]
            parts = grad(lambda *xs: np.sin(sample.function(*xs)).sum(), floats)(*xs)
            return np.concatenate([part.ravel() for part in parts])

        with traced_once(sample.traceable):
            found = vmap(slopes, axes)(*args)
        assert_same(found, looped(slopes, axes, args))


PARTS = [1, slice(None), slice(None, None, -2), None, ..., "vector", "matrix", "scalar", "mask"]


def random_keys(rng, count):
    while count:
        key = [PARTS[i] for i in rng.integers(len(PARTS), size=rng.integers(1, 5))]
        if key.count(...) < 2 and key.count("mask") < 2:
            count -= 1
            yield key


@pytest.mark.parametrize("seed", range(4))
def test_any_index_in_reads_and_writes(seed, traced_once):
    rng = np.random.default_rng(seed)
    shapes = {"vector": (2,), "matrix": (3, 1), "scalar": ()}
    for key in random_keys(rng, 25):
        positions = [rng.integers(-3, 3, (SIZE, *shapes[part])) for part in key if part in list(shapes)]

        def index(arrays, key=key):
            supply = iter(arrays)
            mask = np.array([True, False, True])
            return tuple(next(supply) if p in list(shapes) else mask if p == "mask" else p for p in key)

        def f(x, v, *arrays, index=index):
            at = index(arrays)
            picked = x[at]
            return np.concatenate(
                [
                    np.ravel(y)
                    for y in (picked, x.at[at].set(picked * v), x.at[at].add(picked), x.at[at].set(v))
                ]
            )

        whole = [rng.normal(size=(SIZE, 3, 3, 3, 3)), rng.normal(size=SIZE), *positions]
        every = [axes for axes in itertools.product((0, None), repeat=len(whole)) if 0 in axes]
        for i in rng.permutation(len(every))[:3]:
            args = [Tensor(x if a == 0 else x[0]) for x, a in zip(whole, every[i])]
            with traced_once():
                found = vmap(f, every[i])(*args)
            assert_same(found, looped(f, every[i], args))


@pytest.mark.parametrize("left", [(3,), (1,), (2, 3), (4, 1), (5, 2, 3), (1, 1, 4, 3)])
@pytest.mark.parametrize("right", [(), (4,), (1,), (5, 4)])
@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_products_of_any_shapes(left, right, axes):
    rng = np.random.default_rng(0)
    shapes = left, (*right[:-1], left[-1], *right[-1:])
    args = [rng.normal(size=shape if a is None else (SIZE, *shape)) for shape, a in zip(shapes, axes)]
    assert_same(vmap(np.matmul, axes)(*args), looped(np.matmul, axes, args))
