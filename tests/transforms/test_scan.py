"""Under jit, scan is one step. It must give what the plain loop gives, and so must its derivatives."""

import os

import numpy as np
import pytest

import nn
from autograd import JitError, Tensor, grad, hessian, jacobian, jit, jvp, no_grad, primitive, scan, vmap
from autograd.program import loop
from tests.compiler.conftest import assert_alike

RNG = np.random.default_rng(0)
XS, W, H = RNG.normal(size=(6, 3)), RNG.normal(size=(3, 3)) / 2, RNG.normal(size=3)


def assert_compiles(f, *args):
    """The traced calls, and compiled ones on other values, all agree with the eager call."""
    compiled = jit(f)
    for scale in (1, 0.9, 0.8, 0.7):
        now = [x * scale if np.result_type(x).kind == "f" else x for x in args]
        assert_alike(compiled(*now), f(*now))
    assert compiled.programs.entries


def rnn(W, h, xs, reverse=False):
    last, ys = scan(lambda h, x: (np.tanh(W @ h + x), h * x), h, xs, reverse=reverse)
    return last.sum() + np.sin(ys).sum()


def test_it_is_the_loop():
    total, before = scan(lambda c, x: (c + x, c), 0, np.arange(4))
    assert total == 6 and before.tolist() == [0, 0, 1, 3]
    total, after = scan(lambda c, x: (c + x, c), 0, np.arange(4), reverse=True)
    assert total == 6 and after.tolist() == [6, 5, 3, 0]
    assert scan(lambda c, x: (2 * c, x), 1, length=5) == (32, None)


def test_no_rounds():
    carry, ys = scan(lambda c, x: (c + x, {"y": np.outer(c, x)}), H, XS[:0])
    assert carry.tolist() == H.tolist() and ys["y"].shape == (0, 3, 3)


@pytest.mark.parametrize(
    ("step", "xs", "length", "message"),
    [
        (lambda c, x: (np.append(c, 1), x), XS, None, r"carry must keep its shape.*\(3,\) to \(4,\)"),
        (lambda c, x: ((c, c), x), XS, None, "carry must stay nested"),
        (lambda c, x: c, XS, None, "must return a pair"),
        (lambda c, x: (c, x), (XS, H), None, r"6 for xs\[0\], 3 for xs\[1\]"),
        (lambda c, x: (c, x), XS, 2, "2 for length"),
        (lambda c, x: (c, x), None, -1, "0 or more"),
        (lambda c, x: (c, x), None, None, "length="),
        (lambda c, x: (c, x), [1.0, 2.0], None, r"np.array\(xs\)"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, jit])
def test_mistakes(step, xs, length, message, wrap):
    with pytest.raises((TypeError, ValueError), match=message):
        wrap(lambda h: scan(step, h, xs, length))(H)


def swapping(W, h, xs):
    def step(c, x):
        return {"b": c["a"], "a": np.sin(c["b"]) @ W, "n": c["n"] + 1}, (c["n"], None, 2.0, W)

    c, (n, _, two, Ws) = scan(step, {"a": h, "b": 2 * h, "n": 0}, xs)
    return (c["a"] * c["b"]).sum() * c["n"] + (n * two).sum() + np.sin(Ws).sum()


def nested(W, h, xs):
    def outer(c, x):
        return scan(lambda d, w: (np.tanh(d * w + x + c + h), d.sum()), c, W)

    c, ys = scan(outer, h, xs)
    return c.sum() + (ys**2).sum()


def writing(W, h, xs):
    def step(c, x):
        x *= 2
        c[1:] += np.sin(c[:-1] * x[1:])
        scratch = np.zeros_like(W[0] * 3)
        scratch[0] = c[2]
        return c, c + scratch

    return (scan(step, h, xs)[1] @ W).sum() + (h * xs).sum()


def with_inner_gradient(W, h, xs):
    energy = lambda q, x: np.cos(W @ q + x).sum()
    return (scan(lambda q, x: (q - 0.1 * grad(energy)(q, x), None), h, xs)[0] ** 2).sum()


def with_a_cut(W, h, xs):
    cut = lambda t: t.detach() if isinstance(t, Tensor) else t

    def step(c, x):
        with no_grad():
            scale = np.tanh(c @ W)
        return np.sin(c * cut(c) + c * c + x * scale + cut(W)[0] * W[1]), None

    return scan(step, h, xs)[0].sum()


PROGRAMS = {
    "rnn": rnn,
    "reverse": lambda *args: rnn(*args, reverse=True),
    "swapping": swapping,
    "nested": nested,
    "writing": writing,
    "inner gradient": with_inner_gradient,
    "cut": with_a_cut,
    "from a plain 0": lambda W, h, xs: scan(lambda c, x: (np.sin(c + x @ W @ h), None), 0, xs)[0],
    "constant xs": lambda W, h, xs: scan(lambda c, i: (np.sin(c * W[i % 3]), c), h, np.arange(5))[1].sum(),
    "unused, with an infinite slope": lambda W, h, xs: scan(
        lambda c, x: ((np.sin(c[0] * x), np.sqrt(c[0] - c[0])), np.sqrt(x - x)), (h, h), xs
    )[0][0].sum(),
    "vmap inside": lambda W, h, xs: scan(lambda c, x: (vmap(lambda w: np.sin(w @ c))(W) + x, c), h, xs)[
        0
    ].sum(),
    "vmap outside": lambda W, h, xs: (vmap(lambda h: rnn(W, h, xs))(xs * h) ** 2).sum(),
    "vmap of a gradient": lambda W, h, xs: (
        vmap(grad(rnn), (None, None, 0))(W, h, xs.reshape(2, 3, 3)) ** 2
    ).sum(),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_value_and_gradient(name, traced_once):
    f = PROGRAMS[name]
    with traced_once():
        assert_compiles(lambda *args: (f(*args), grad(f, (0, 1, 2))(*args)), W, H, XS)


@pytest.mark.parametrize("name", ["rnn", "swapping", "nested", "cut"])
def test_higher_derivatives(name, traced_once):
    f = PROGRAMS[name]
    third = grad(lambda W, h, xs: (jvp(lambda h: grad(f)(W, h, xs), (h,), (H,))[1] ** 2).sum(), (0, 2))
    with traced_once():
        assert_compiles(hessian(f), W, H, XS)
        assert_alike(jit(third)(W, H, XS), third(W, H, XS))


def test_a_long_loop_is_traced_once_and_runs_as_native_code(monkeypatch):
    monkeypatch.setattr(loop.Body, "_interpret", None)
    calls = []

    def f(k, y):
        return scan(lambda y, _: (y + 1e-4 * np.sin(k * y), y[0]), y, length=20_000)[1].mean()

    monkeypatch.setattr(np, "stack", lambda *args: calls.append(args))
    compiled = jit(lambda k, y: (f(k, y), grad(f)(k, y)))
    found = [compiled(k, H) for k in (1.0, 1.0 - 1e-5, 1.0 + 1e-5)]
    assert not calls
    assert found[0][1] == pytest.approx((found[2][0] - found[1][0]) / 2e-5, rel=1e-6)


def test_python_numbers_do_not_widen_float32(traced_once):
    def f(h, xs, dt):
        step = lambda c, x: ((c[0] + dt, c[1] + c[0] * x * h), c[1])
        (t, y), ys = scan(step, (0.0, h), xs)
        return t * y, ys, scan(lambda c, x: (c + x.sum(), c), 0.0, xs)

    with traced_once():
        assert_compiles(f, H.astype(np.float32), XS.astype(np.float32), 0.1)
        assert_compiles(jacobian(f), H.astype(np.float32), XS.astype(np.float32), 0.1)


def train(wrap, make_step, steps=4):
    nn.seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.3))
    optimizer = nn.Adam(model.parameters(), 0.1)
    step = wrap(make_step(model, optimizer))
    return [step(XS.reshape(3, 2, 3) * (i + 1)) for i in range(steps)], model.state_dict()


def through_the_loop(layers):
    def make(model, optimizer):
        def step(xs):
            optimizer.zero_grad()
            loss = (scan(lambda h, x: (np.tanh(layers(model)(h + x)), None), xs[0], xs)[0] ** 2).sum()
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    return make


def inside_the_loop(model, optimizer):
    def one(_, x):
        optimizer.zero_grad()
        loss = np.sin(model[0](x)).sum()
        loss.backward()
        optimizer.step()
        return None, loss.detach()

    return lambda xs: scan(one, None, xs)[1]


@pytest.mark.parametrize(
    "make", [*[through_the_loop(lambda model, i=i: model[:i]) for i in (1, 2, 3)], inside_the_loop]
)
def test_models_with_state_and_dropout(make):
    assert_alike(train(jit, make)[0], train(lambda f: f, make)[0], 1e-6)


def test_what_cannot_be_traced_once_is_unrolled():
    double = primitive(lambda x: 2 * np.asarray(x)).defvjp(lambda g, out, x: 2 * g)

    def counting(h):
        count, log, total = 0, [], h * 0

        def step(c, i):
            nonlocal count
            count += 1
            log.append(c)
            return c * count, None

        def adding(c, x):
            total[:] += c
            return c + x, None

        return scan(step, h, length=4)[0] + sum(log) + scan(adding, h, XS)[0] + total

    assert_compiles(counting, H)
    assert_compiles(grad(lambda h: counting(h).sum()), H)
    assert_compiles(grad(lambda h: scan(lambda c, x: (np.sin(double(c)), None), h, XS)[0].sum()), H)
    with pytest.warns(UserWarning, match="scan is unrolled.*`if`"):
        assert_compiles(lambda h: scan(lambda c, i: (c + 1 if i % 2 else c * 2, c), h, np.arange(9)), H)
    with pytest.raises(JitError, match="np.where"):
        jit(lambda h: scan(lambda c, x: (c if c[0] > 0 else x, None), h, XS))(H)


def test_checks_hold_in_every_round(traced_once):
    f = jit(
        lambda z, y: scan(lambda c, x: (c + nn.binary_cross_entropy_with_logits(*x), None), 0.0, (z, y))[0]
    )
    good, bad = np.ones((6, 3)), np.ones((6, 3))
    bad[4, 1] = 7
    with traced_once():
        for _ in range(3):
            assert f(XS, good).item() == pytest.approx(np.logaddexp(0, -XS).mean(1).sum())
        with pytest.raises(ValueError, match="7"):
            f(XS, bad)


def test_a_row_that_a_changing_integer_picks_is_a_view(traced_once):
    def step(carry, j):
        i, table = carry
        row, before = table[i], table[i - 1].copy()
        table[i][j] = np.sin(row.sum())
        row *= 2
        table[i, :] += before
        table[0] = table[i]
        return (i + 1, table), row.reshape(3, 1) * 1

    def f(table):
        (_, table), rows = scan(step, (0, table), np.array([0, 2, 1, -1, 0]))
        return np.sin(table).sum() + np.cos(rows).sum()

    def one(table, i):
        return step((i, table * 1), i - 1)[0][1]

    with traced_once():
        assert_compiles(lambda table: (f(table), grad(f)(table)), XS)
        assert_alike(jit(one)(XS, np.int64(2)), one(XS, 2))
        assert_alike(vmap(one, (None, 0))(XS, np.arange(3)), np.stack([one(XS, i) for i in range(3)]))


MOVES = [np.sin, np.tanh, np.flip, np.sort, lambda a: np.cumsum(a) / 3, lambda a: np.where(a > 0, a, a / 9)]


@pytest.mark.parametrize("seed", range(100 if os.environ.get("LONG_TESTS") else 3))
def test_a_random_body(seed, traced_once):
    """Carries and ys are any of its values, so they swap, repeat, stay constant and go unused."""
    rng = np.random.default_rng(seed)
    plan = [(rng.integers(len(MOVES)), *rng.integers(6 + k, size=2)) for k in range(6)]
    picks = rng.integers(12, size=4)

    def f(h, w, xs):
        def step(carry, x):
            values = [*carry, x, w, np.arange(3.0)]
            for move, i, j in plan:
                values.append(MOVES[move](values[i] * np.cos(values[j])))
            return tuple(values[i] for i in picks[:3]), values[picks[3]]

        carry, ys = scan(step, (h, XS[0], w * h), xs, reverse=seed % 2)
        return np.sin(carry[seed % 3]).sum() + np.sin(ys).sum() + (h * w * xs).sum()

    slopes = grad(f, (0, 1, 2))
    expected = tuple(map(np.stack, zip(*[slopes(H, w, XS) for w in W])))
    with traced_once():
        assert_compiles(slopes, H, W[0], XS)
        assert_alike(vmap(slopes, (None, 0, None))(H, W, XS), expected)
        assert_alike(jit(grad(lambda W: vmap(f, (None, 0, None))(H, W, XS).sum()))(W), expected[1])


def _overwrite(c, x):
    c = c.copy()
    c[0] = x[0]
    return c * 0.5, c


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [2, 6])
@pytest.mark.parametrize(
    ("step", "init"),
    [
        (_overwrite, np.array([3, 1])),
        (lambda c, x: (c + c + x, c), np.ones(3, bool)),
        (lambda c, x: (c * c / 1e4 + x, None), np.full(3, 100, np.int8)),
    ],
)
def test_the_first_round_computes_in_the_dtype_of_init(step, init, length, reverse):
    assert_compiles(lambda xs: scan(step, init + (xs[0, 0] > 9), xs, reverse=reverse), XS[:length])


def test_gradients_pass_a_first_round_of_integers():
    assert_compiles(grad(rnn, (0, 2)), W, np.array([1, 0, 2]), XS)
    assert_alike(
        vmap(rnn, (None, 0, None))(W, np.eye(3, dtype=int), XS), vmap(rnn, (None, 0, None))(W, np.eye(3), XS)
    )
