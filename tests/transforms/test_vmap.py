"""vmap's arguments, its nesting, and the functions that one trace cannot stand for."""

import dataclasses
import itertools
import math
import pickle
import random
import types

import numpy as np
import pytest

import nn
from autograd import Tensor, derive, grad, hessian, jacobian, jit, jvp, no_grad, primitive, scan, vmap
from autograd.extend import read
from autograd.transforms import jacobians
from tests.compiler.conftest import assert_alike
from tests.shared.common import T

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(5, 3)), RNG.normal(size=(3, 3))
LABELS = np.array([0, 2, 1, 1, 0])


def by_loop(f):
    return lambda *args: np.stack([f(*[x[i] for x in args]) for i in range(len(args[0]))])


def test_axes_and_containers():
    f = lambda p, x, *, scale: {"y": scale * (p["W"] @ x + p["b"]), "W": 2 * p["W"], "none": None, "one": 1}
    axes = {"y": -1, "W": None, "none": 0, "one": 0}
    out = vmap(f, ({"b": 0, "W": None}, -1), axes)({"W": W, "b": X}, X.T, scale=np.arange(5))
    assert_alike(out["y"], ((X @ W.T + X) * np.arange(5)[:, None]).T)
    assert_alike([out["W"], out["one"]], [2 * W, np.ones(5, int)])
    assert out["none"] is None
    assert vmap(np.outer)(X[:0], X[:0]).shape == (0, 3, 3)
    assert_alike(pickle.loads(pickle.dumps(vmap(np.sum)))(X), X.sum(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(np.add)(X, W), r"5 in args\[0\], 3 in args\[1\]"),
        (lambda: vmap(np.add)(X, 2.0), r"args\[1\], which has shape \(\).*None"),
        (lambda: vmap(np.sin)([1.0, 2.0]), "np.array"),
        (lambda: vmap(np.sin, 2)(X), "axis 2"),
        (lambda: vmap(np.sin, None)(X), "cannot be None for all"),
        (lambda: vmap(np.add, (0,))(X, X), "an entry per value"),
        (lambda: vmap(np.sin, 0, None)(X), "depends on the example"),
        (lambda: vmap(lambda x: math.sin(x[0]), 0, None)(X), "depends on the example"),
        (lambda: vmap(np.sin, 0, 2)(X), "out_axes has 2"),
        (lambda: vmap(np.sin, 0.5), "integers and None"),
        (lambda: vmap(lambda x: x[x > 0])(X), "one shape"),
        (lambda: vmap(lambda x: "text")(X), "numbers and arrays"),
        (lambda: vmap(nn.cross_entropy)(X[:, None], LABELS[:, None] + [[0], [0], [7], [0], [0]]), "8"),
        (lambda: grad(lambda x: vmap(read)(x).sum() + x.sum())(X), "would lose the gradient"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_results_and_arguments_share_no_memory():
    def writing(x):
        x[0] = 9
        return x

    mine = X.copy()
    for f in (lambda x: x, lambda x: x[1:], writing):
        vmap(f)(mine)[...] = 0
        tensor = Tensor(mine)
        vmap(f)(tensor)[...] = 0
        assert np.array_equal(mine, X) and np.array_equal(tensor.data, X)


def cut(t):
    return t.detach() if isinstance(t, Tensor) else t


def without_recording(x, W):
    with no_grad():
        scale = x @ W
    return x * scale


cube = primitive(lambda x: np.asarray(x) ** 3).defvjp(lambda g, out, x: 3 * g * x**2)
pair = primitive(lambda x: (np.sin(x), x.sum())).defvjp(lambda g, out, x: g[0] * np.cos(x) + g[1])
FUNCTIONS = {
    "captured": lambda x, W: np.tanh(np.exp(W).T @ x),
    "only captured": lambda x, W: W * W,
    "detached": lambda x, W: x * cut(x) + x * x + cut(W) @ (W @ x),
    "no_grad": without_recording,
    "stabler formula": lambda x, W: np.log(nn.sigmoid(Tensor(1000.0) * (W @ x))) / 1000,
    "branch not taken": lambda x, W: np.where(x > 0, np.sqrt(abs(x) * (x > 0)), W[0]),
    "primitives": lambda x, W: cube(x @ cube(W)) + pair(x)[0] * pair(W @ x)[1],
    "gradient": lambda x, W: grad(lambda V: np.sin(V @ W @ x).sum())(W),
    "jacobian": lambda x, W: jacobian(lambda V: np.sin(V @ x) * V)(W),
    "jit": lambda x, W: jit(lambda y: np.sin(y) * y)(W @ x),
    "vmap": lambda x, W: vmap(lambda w: vmap(lambda a, b: np.sin(a * b * x @ W[0]))(w, x))(W),
    "shared index": lambda x, W: vmap(lambda table, i: table[i] * x, (None, 0))(X, LABELS) @ W,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_nests_with_derivatives_and_jit(name, traced_once):
    def results(mapped):
        def every(X, W):
            loss = lambda X, W: np.sin(mapped(lambda x: FUNCTIONS[name](x, W))(X)).sum()
            first = grad(loss, (0, 1))
            return loss(X, W), first(X, W), jvp(first, (X, W), (X, W))[1]

        return every

    expected = results(by_loop)(X, W)
    with traced_once():
        assert_alike(results(vmap)(X, W), expected, 1e-9)
        if name not in ("jacobian", "vmap"):
            compiled = jit(results(vmap))
            compiled(X / 2, W), compiled(X, W / 2)
            assert_alike(compiled(X, W), expected, 1e-9)


def test_backward_reaches_a_model(traced_once):
    model = nn.MLP([3, 4, 3], "tanh", rng=0)
    nn.cross_entropy(model(X), LABELS).backward()
    expected = [p.grad for p in model.parameters()]
    model.zero_grad()
    with traced_once():
        vmap(lambda x, y: nn.cross_entropy(model(x[None]), y[None]))(X, LABELS).mean().backward()
    assert_alike([p.grad for p in model.parameters()], expected)


def test_each_example_has_its_own_dropout_mask(traced_once):
    def run(wrap):
        f = wrap(vmap(nn.Dropout(rng=0)))
        return [f(np.ones((5, 40))).data for _ in range(4)]

    with traced_once():
        eager = run(lambda f: f)
        assert len(np.unique(eager[0], axis=0)) == 5
        assert_alike(run(jit), eager)


def impure():
    """Functions with state, made afresh for each use."""
    rng, other, log, count, w, total = np.random.default_rng(0), random.Random(0), [], 0, T(W), Tensor(X[0])
    norm = nn.BatchNorm1d(1)

    def counting(x):
        nonlocal count
        count += 1
        return x * count

    def filling(x):
        out = np.zeros(2)
        out[0] = x[1]
        return out

    return [
        lambda x: x if x[0] > 0 else -x,
        lambda x: np.array([x[1], math.sin(x[0])]),
        lambda x: X[np.argmax(x)],
        lambda x: x + rng.normal() + other.random(),
        lambda x: log.append(x) or x * len(log),
        lambda x: (w @ x).sum().backward() or w.grad.copy(),
        lambda x: np.add(total, x, out=total) * 1,
        lambda x: norm(x[:, None]) * norm.running_mean,
        counting,
        filling,
    ]


@pytest.mark.parametrize("i", range(len(impure())))
def test_what_one_trace_cannot_stand_for_is_looped_with_a_warning(i):
    many = np.concatenate([X, -X])
    with pytest.warns(UserWarning, match="once per example") as warned:
        found = vmap(impure()[i])(many)
    assert warned[0].filename == __file__
    assert_alike(found, by_loop(impure()[i])(many))


def test_backward_inside_reaches_the_argument():
    x = T(X)
    vmap(lambda row: (row**2).sum().backward())(x)
    assert_alike(x.grad, 2 * X)


def test_unseeded_random_numbers_differ_between_examples():
    for draw in (lambda: np.random.default_rng().random(), lambda: np.random.rand()):
        assert len(set(vmap(lambda x, draw=draw: x * draw())(np.ones(5)))) == 5


def test_formulas_and_pictures_read_a_batched_loop(traced_once):
    w = T(0.5, name="w")
    with traced_once():
        out = vmap(lambda x: scan(lambda c, t: (np.sin(c * t * w), None), 1.0, x)[0])(X).sum()
    assert "cos" in str(derive(out))


def test_a_value_that_is_smuggled_out_cannot_be_used():
    class Box:
        pass

    vmap(lambda x: setattr(Box, "kept", x) or x)(X)
    with pytest.raises(RuntimeError, match="return it"):
        Box.kept + 1


@pytest.mark.parametrize("budget", [1, 3000, 2**24])
@pytest.mark.parametrize("outputs", [12, 30])
def test_a_jacobian_in_batches_of_any_size(budget, outputs, monkeypatch):
    monkeypatch.setattr(jacobians, "MAX_BATCH_BYTES", budget)
    A, x, calls = RNG.normal(size=(outputs, 11)), RNG.normal(size=11), []
    sine = primitive(lambda z: calls.append(1) or np.sin(z)).defvjp(lambda g, out, z: g * np.cos(z))
    assert_alike(jacobian(lambda x: sine(A @ x))(x), np.cos(A @ x)[:, None] * A)
    assert calls == [1]
    assert_alike(hessian(lambda x: np.exp(A @ x).sum())(x), A.T @ (np.exp(A @ x)[:, None] * A))


@dataclasses.dataclass(frozen=True, slots=True)
class Line:
    slope: np.ndarray
    offset: float | None = None
    power: int = dataclasses.field(default=1, metadata={"static": True})

    def at(self, x):
        return (self.slope * x) ** self.power + (0 if self.offset is None else self.offset)


def test_dataclasses_are_containers():
    found = grad(lambda line: line.at(3.0))(Line(2.0, None, power=2))
    assert found == Line(36.0, None, 2)
    assert jvp(lambda line: line.at(3.0), (Line(2.0, 1.0),), (Line(1.0, 5.0),)) == (7.0, 8.0)
    assert_alike(vmap(Line.at, (Line(0, None), None))(Line(X, 1.0), 2.0), 2 * X + 1)

    step = jit(lambda line, x: (line.at(x), grad(lambda line: line.at(x).sum())(line)))
    for power in (1, 1, 1, 2, 2, 2, 1):
        line = Line(RNG.normal(size=3), RNG.normal(), power)
        value, slopes = step(line, X)
        assert_alike(value, line.at(X))
        assert_alike(slopes, grad(lambda line: line.at(X).sum())(line))
        assert slopes.power == power
    assert len(step.programs.entries) == 2


@dataclasses.dataclass(slots=True)
class Tally:
    total: np.ndarray


def _add_in_place(state, i):
    state["counts"][i] += 1
    return state["counts"] * 1


def _rebind(state, i):
    state["counts"] = state["counts"] + state["counts"][i] + i
    return state["counts"]


def _append(seen, i):
    seen.append(1)
    return i * len(seen)


def _set_field(tally, i):
    tally.total = tally.total + i
    return tally.total


@pytest.mark.parametrize(
    ("f", "make"),
    [
        (_add_in_place, lambda: {"counts": np.zeros(3)}),
        (_rebind, lambda: {"counts": np.zeros(3)}),
        (_append, list),
        (_set_field, lambda: Tally(np.zeros(2))),
    ],
)
def test_changes_to_a_shared_argument_reach_the_next_example(f, make):
    mine, theirs = make(), make()
    assert_alike(vmap(f, (None, 0))(mine, LABELS), np.stack([f(theirs, i) for i in LABELS]))
    assert_alike(mine, theirs)


def _counters():
    class Counter:
        n = 0

        @classmethod
        def up(cls):
            cls.n += 1
            return cls.n

    def on_function():
        on_function.n += 1
        return on_function.n

    def on_namespace():
        space.n += 1
        return space.n

    on_function.n, space, ticks, items = 0, types.SimpleNamespace(n=0), itertools.count(1), iter(range(1, 9))
    return [lambda: Counter.up(), on_function, on_namespace, lambda: next(ticks), lambda: next(items)]


@pytest.mark.parametrize("which", range(5))
def test_a_count_goes_on_wherever_it_is_kept(which):
    count = _counters()[which]
    assert vmap(lambda x: x * count())(np.ones(4)).tolist() == [1, 2, 3, 4]
    scaled = lambda xs: (count := _counters()[which]) and scan(lambda c, x: (c, x * count()), None, xs)[1]
    assert vmap(scaled)(np.ones((1, 4))).tolist() == [[1, 2, 3, 4]]


class Noise:
    def __init__(self):
        self.value = np.random.rand()


def _imports_its_noise():
    from random import gauss

    return gauss(0, 1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: Noise().value,
        lambda rng=None: np.random.default_rng(rng).random(),
        np.random.default_rng(0).normal,
        _imports_its_noise,
    ],
)
def test_each_example_draws_for_itself(draw):
    assert len(set(vmap(lambda x: x + draw())(np.zeros(4)))) == 4


def test_a_new_global_holds_the_last_example():
    def keep(x):
        global KEPT
        KEPT = x
        return x

    vmap(keep)(np.arange(3.0))
    assert globals().pop("KEPT") == 2


class Trainer(nn.Module):
    def __init__(self):
        self.batches, self.scale = iter(X), np.random.default_rng().random()

    def reset(self, seed):
        self.scale = np.random.default_rng(seed).random() * next(self.batches)

    def forward(self, x):
        return self.scale * x


class Noisy(nn.Module):
    def forward(self, x):
        return x + np.random.default_rng().random()


@pytest.mark.filterwarnings("error")
def test_only_the_methods_that_are_called_count():
    model = Trainer()
    assert vmap(model)(np.ones(9)).tolist() == [model.scale] * 9
    for f in (Noisy(), Noisy().forward):
        assert len(set(vmap(f)(np.zeros(4)).tolist())) == 4


def test_an_error_in_a_later_example_can_be_caught():
    def inverse_or_zeros(a):
        try:
            return np.linalg.inv(a)
        except np.linalg.LinAlgError:
            return 0 * a

    stack = np.stack([W, np.ones((3, 3)), W.T])
    assert_alike(vmap(inverse_or_zeros)(stack), by_loop(inverse_or_zeros)(stack))
    with pytest.raises(np.linalg.LinAlgError):
        vmap(np.linalg.inv)(stack)
