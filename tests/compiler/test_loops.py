"""scan as a native loop, against the plain loop that it is eagerly."""

import numpy as np
import pytest

from autograd import jit, scan, value_and_grad
from autograd.compiler.backend.rules import scans

rng = np.random.default_rng(0)


def swapping(state, x, w):
    a, b = state
    return (b, np.tanh(a @ w + x)), a


def recurrent(state, x, w):
    z = np.concatenate([state[0] @ w, state[1] @ w.T], 1) + np.tile(x, 2)
    gate, new = np.split(z, 2, 1)
    return (np.tanh(new), state[1] * np.tanh(gate) + x), new


def in_numpy(state, x, w):
    return (np.cumsum(state[0] + x, 1) / len(w), state[1]), np.sort(state[0])


def solving(state, x, w):
    a = np.linalg.solve(w + 3 * np.eye(len(w)), (state[0] + x).T).T
    return (a, np.roll(state[1], 1, 0) * 0.9 + a), a[0, 0]


def writing(state, x, w):
    return (state[0].at[0].set(np.sin(state[0][1] + x[0])), state[1] + state[0]), x


def nested(state, x, w):
    row, rows = scan(lambda h, u: (np.tanh(h @ w + u),) * 2, state[0][0], x)
    return (rows + row, state[1] * 0.5), row


@pytest.mark.parametrize(
    "length, rows, width, reverse", [(1, 2, 3, False), (6, 3, 20, True), (5, 32, 96, False)]
)
@pytest.mark.parametrize("body", [swapping, recurrent, in_numpy, solving, writing, nested])
def test_value_and_gradient(body, length, rows, width, reverse, native, alike):
    def loss(params):
        a, b, xs, w = params
        (a, b), ys = scan(lambda state, x: body(state, x, w / width**0.5), (a, b), xs, reverse=reverse)
        return (a * b).sum() + np.sin(ys).sum()

    shapes = (rows, width), (rows, width), (length, rows, width), (width, width)
    draw = lambda: [rng.normal(size=shape) for shape in shapes]
    f, params = value_and_grad(loss), draw()
    alike(native(f, draw())(params), f(params), 1e-8)


def test_the_body_is_compiled_once_and_a_gradient_does_not_repeat_its_products(monkeypatch):
    def calls(length):
        f = value_and_grad(lambda w, xs: scan(lambda h, x: (np.tanh(h @ w + x), None), xs[0], xs)[0].sum())
        text = jit(f).explain(np.eye(8), np.ones((length, 2, 8)))
        assert f"a loop of {length} rounds" in text and "In Python: nothing" in text
        return int(text.split()[2])

    with_saving = calls(7)
    assert calls(700) == with_saving
    monkeypatch.setattr(scans, "MAX_SAVED_BYTES", 0)
    assert calls(7) > with_saving


def test_an_error_in_a_round_is_the_eager_one(native):
    f = lambda table, picks: scan(lambda total, i: (total + table[i], None), 0.0, picks)[0]
    table, picks = np.arange(4.0), np.array([0, 1, 2, 3, 1])
    compiled = native(f, table, picks)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        compiled(table, np.array([0, 1, 9, 3, 1]))
    assert compiled(table, picks) == 7
