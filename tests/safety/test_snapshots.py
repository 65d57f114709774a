"""A gradient is that of the values that the forward pass saw, or it is refused."""

import contextlib
import copy
import math
import pickle

import numpy as np
import pytest

from autograd import Tensor, no_grad, primitive
from tests.shared.common import T, close, gradient

pytestmark = pytest.mark.usefixtures("either_size")


def subtract_in_place(x):
    with no_grad():
        x -= 1


WRITES = {
    "item": lambda x, view: x.data.__setitem__(0, 9),
    "earlier view": lambda x, view: view.fill(9),
    "add.at": lambda x, view: np.add.at(x.data, [0], 5),
    "out": lambda x, view: np.multiply(x.data, 2, out=x.data),
    "assignment": lambda x, view: setattr(x, "data", [9, 9]),
    "no_grad": lambda x, view: subtract_in_place(x),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_reaches_later_graphs_only(write):
    x = T([4.0, 5.0])
    view = x.data[:1]
    y = x * x
    write(x, view)
    now = x.data.copy()
    assert now[0] != 4
    z = x * x
    y.sum().backward()
    close(x.grad, [8, 10])
    x.grad = None
    z.sum().backward()
    close(x.grad, 2 * now)


def test_a_view_keeps_working_after_many_uses():
    x = T([1.0, 2.0])
    view = x.data[1:]
    for value in (3, 3, 4):
        view[0] = value
        assert (x * 1).tolist() == [1, value]


USES = {
    "multiply": lambda x, a: x * a,
    "matmul": lambda x, a: a @ x,
    "outer": lambda x, a: np.outer(a, x),
    "einsum": lambda x, a: np.einsum("i,i", x, a),
    "power": lambda x, a: x**a,
    "where": lambda x, a: np.where(a, x, 0),
    "index": lambda x, a: x[a],
    "index after sigmoid": lambda x, a: x.sigmoid()[a],
    "set": lambda x, a: x.at[a].set(0),
    "concatenate": lambda x, a: np.concatenate([x, a]) ** 2 * x[0],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_operand_may_be_refilled(use):
    expected = gradient(lambda x: np.log(use(x, np.array([2, 0, 2])) + 1), [1.0, 2.0, 3.0])
    x, a = T([1.0, 2.0, 3.0]), np.array([2, 0, 2])
    y = use(x, a)
    assert a.flags.writeable
    a[:] = 1
    np.log(y + 1).sum().backward()
    close(x.grad, expected)


def test_the_users_arrays_are_never_shared():
    a, seed = np.ones(2), np.ones(2)
    x = T(a)
    x.data[0] = 5
    x.data = a
    x.data *= 3
    (x + 1).backward(seed)
    x.grad *= 7
    assert a.tolist() == seed.tolist() == [1, 1]


def test_an_intermediate_cannot_be_written_to():
    x = T([1.0, 2.0])
    y = np.exp(x)
    with pytest.raises(ValueError, match="read-only"):
        y.data[0] = 0
    with pytest.raises(RuntimeError, match="leaf"):
        y.data = [0, 0]
    with contextlib.suppress(ValueError):
        np.add.at(y.data, [0], 5)  # which some versions of NumPy let through
    y.sum().backward()
    close(x.grad, np.exp([1, 2]))


def test_a_rule_that_edits_its_arguments_spoils_nothing():
    def doubled(g, out, x, y):
        g *= 2
        out[:] = x[:] = 0
        return g

    f = primitive(lambda x, y: 2 * x + y).defvjp(doubled, lambda g, out, x, y: g)
    dx, dy = gradient(lambda x, y: x * x + f(x, y), [1.0, 2.0], [0.0, 0.0])
    close(dx, [4, 6])
    close(dy, [1, 1])


def test_two_leaves_never_share_a_gradient():
    a, b = gradient(lambda a, b: (a + b) * [1, 2], [1.0, 2.0], [3.0, 4.0])
    assert not np.shares_memory(a, b)
    assert a.flags.writeable and b.flags.writeable


def test_an_update_keeps_the_leaf_with_its_shape_and_dtype():
    x = same = T(np.float32([1, 2]), name="x")
    with no_grad():
        x -= np.float64([1, 1])
        with pytest.raises(ValueError, match="shape"):
            x -= np.ones((2, 2))
    assert x is same and (x.tolist(), x.dtype, x.name, x.is_leaf) == ([0, 1], np.float32, "x", True)


def add_into_array(t):
    array = np.zeros(1)
    array += t


CUTS = {
    "float": (float, r"t\.item\(\)"),
    "int": (int, r"t\.item\(\)"),
    "math": (math.sin, r"np\.sin"),
    "array": (lambda t: np.array([t, t]), r"np\.stack"),
    "objects": (lambda t: np.array([t, t], dtype=object), r"np\.stack"),
    "list operand": (lambda t: t * [t, 1], r"np\.stack"),
    "Tensor": (Tensor, "detach"),
    "function": (lambda t: np.fft.fft(t[None]), r"np\.fft\.fft is not supported"),
    "ufunc": (lambda t: np.nextafter(t, 2), r"np\.nextafter is not supported"),
    "argument": (lambda t: np.sum(t, where=False), r"np\.sum with where="),
    "mode": (lambda t: np.pad(t[None], 1, "mean"), "mode=.mean."),
    "in place": (add_into_array, r"array = array \+"),
}


@pytest.mark.parametrize(("cut", "advice"), CUTS.values(), ids=CUTS)
def test_cutting_the_graph_is_refused_with_advice(cut, advice):
    with pytest.raises(TypeError, match=advice):
        cut(T(1.0))
    cut(Tensor(1.0))  # with no gradient at stake


def test_looking_is_always_allowed():
    t = T(1.25, name="t") * 2
    assert (t.item(), t.data, f"{t:.2f}", bool(t > 2)) == (2.5, 2.5, "2.50", True)
    assert repr(T([1.0], name="w")) == "Tensor([1.], requires_grad=True, name='w')"
    assert np.allclose(t, 2.5)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_a_leaf_can_be_copied_and_a_result_cannot(clone):
    x = T([1.0, 2.0], name="x")
    twin = clone(x)
    twin.data[0] = 5
    twin.sum().backward()
    assert (x.tolist(), x.grad, twin.name, twin.grad.tolist()) == ([1, 2], None, "x", [1, 1])
    with pytest.raises(TypeError, match="detach"):
        clone(x * 2)
