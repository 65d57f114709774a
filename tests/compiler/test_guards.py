"""Python's own state: a change gives the new result, and an effect is refused."""

import collections
import contextvars
import functools
import gc
import itertools
import random
import time
import types
import weakref

import numpy as np
import pytest

from autograd import JitError, Tensor, grad, jit, no_grad
from autograd.compiler.programs import MAX_PROGRAMS

SCALE = 2.0
COUNT = 0


def helper(x):
    return x * SCALE


class Base:
    shared = 2.0

    def scaled(self, x):
        return x * self.shared


class Model(Base):
    def __init__(self):
        self.own, self.unrelated = 2.0, 0

    @property
    def doubled(self):
        return 2 * self.own

    def scaled(self, x):
        return super().scaled(x)


class Slotted:
    __slots__ = ("a",)


def follows(f, change):
    """After compiling, `change()` alters what `f` returns, and jit keeps up."""
    compiled = jit(f)
    before = [compiled(1.5) for _ in range(5)][-1]
    change()
    assert f(1.5) != before
    assert [compiled(1.5) for _ in range(4)] == [f(1.5)] * 4


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * SCALE,
        lambda x: helper(x),
        lambda x: sum([x * SCALE for _ in range(2)]),
        lambda x: x * globals()["SCALE"],
        lambda x: x * globals()["scale".upper()],
        lambda x: x * eval("2 * SCALE"),
        grad(helper),
        no_grad(helper),
        jit(helper),
        functools.partial(lambda f, x: f(x), helper),
    ],
)
def test_a_global(f, monkeypatch):
    follows(f, lambda: monkeypatch.setitem(globals(), "SCALE", 3.0))


def test_a_closure():
    scale = 0.0

    def change():
        nonlocal scale
        scale = -0.0

    follows(lambda x: np.copysign(x, scale), change)


def test_attributes(monkeypatch):
    model, slotted, module, space = (
        Model(),
        Slotted(),
        types.ModuleType("settings"),
        types.SimpleNamespace(a=1),
    )
    slotted.a = module.a = 1
    follows(lambda x: x * model.own, lambda: setattr(model, "own", 3.0))
    follows(lambda x: x * model.doubled, lambda: setattr(model, "own", 4.0))
    follows(lambda x: x * getattr(model, "o" + "wn".lower()), lambda: setattr(model, "own", 5.0))
    follows(lambda x: x * getattr(model, "late", 1), lambda: setattr(model, "late", 2))
    follows(model.scaled, lambda: monkeypatch.setattr(Base, "shared", 3.0))
    follows(model.scaled, lambda: setattr(model, "shared", 4.0))
    follows(lambda x: Model().scaled(x), lambda: monkeypatch.setattr(Base, "scaled", lambda self, x: -x))
    for holder in (slotted, module, space):
        follows(lambda x, holder=holder: x * holder.a, lambda holder=holder: setattr(holder, "a", 2))


@pytest.mark.parametrize(
    "container",
    [
        [1.0, 2.0],
        [1.0] * 50,
        {0: 1.0},
        dict.fromkeys(range(50), 1.0),
        collections.deque([1.0]),
        collections.UserList([1.0]),
        bytearray(b"a"),
        memoryview(bytearray(b"a")),
        np.ones(1, [("a", float)])[0],
        np.ones(3),
        np.ones(10_000),
        np.ones(10)[::2],
        np.ones((3, 3)).T,
        np.array([1.0, None]),
        np.ma.ones(3),
    ],
    ids=lambda x: type(x).__name__,
)
def test_an_edited_container(container):
    nested = ({"inner": container},)
    follows(lambda x: x * np.sum(nested[0]["inner"][0]), lambda: container.__setitem__(0, 3))


def test_an_array_that_numpy_works_on_first():
    labels = np.zeros(4)
    follows(lambda x: (Tensor(x) * (1 - labels)).sum().data, lambda: labels.__setitem__(3, 1))


def test_containers_that_grow():
    items, flags = [1.0], set()
    follows(lambda x: x * sum(items), lambda: items.append(1.0))
    follows(lambda x: x * (2 if "on" in flags else 1), lambda: flags.add("on"))


def test_names_that_appear_later(monkeypatch):
    class Meta(type):
        factor = 1

    class Child(Base, metaclass=Meta):
        pass

    def marked(x):
        return x * getattr(marked, "late", 1)

    child, module = Child(), types.ModuleType("settings")
    follows(lambda x: child.scaled(x), lambda: setattr(Child, "scaled", lambda self, x: -x))
    follows(lambda x: x * Child.factor, lambda: setattr(Meta, "factor", 2))
    follows(lambda x: abs(x), lambda: monkeypatch.setitem(globals(), "abs", np.negative))
    follows(marked, lambda: setattr(marked, "late", 2))
    follows(lambda x: x * getattr(module, "late", [1])[0], lambda: setattr(module, "late", [2]))
    follows(lambda x: x * getattr(module, "late", [1])[0], lambda: module.late.insert(0, 3))


def test_the_keys_of_a_dict():
    rates, model = collections.defaultdict(float, a=1.0, b=2.0), Model()
    follows(lambda x: x * next(iter(rates.values())), lambda: rates.update(a=rates.pop("a")))
    follows(lambda x: x * rates.get("a", 5), lambda: rates.update(c=rates.pop("a")))
    assert list(rates) == ["b", "c"]
    weights = {model: 1.0}
    follows(lambda x: x * sum(m.own for m in weights), lambda: setattr(model, "own", 3.0))


def test_state_that_is_held_indirectly():
    variable, model, rates = contextvars.ContextVar("rate", default=1), Model(), {"a": 1}
    reference, values = weakref.ref(model), rates.values()
    follows(lambda x: x * variable.get(), lambda: variable.set(2))
    follows(lambda x: x * reference().own, lambda: setattr(model, "own", 3.0))
    follows(lambda x: x * sum(values), lambda: rates.update(a=2))


def test_a_tensor_replaced_by_an_equal_one():
    tensors = [Tensor(1.0)]

    def change():
        tensors[0] = Tensor(1.0)
        tensors[0].data = 2.0

    follows(lambda x: (x * tensors[0]).data, change)


def test_what_the_function_does_not_name_may_change(compilations):
    model = Model()
    f = jit(lambda x: x * model.own)
    for i in range(10):
        model.unrelated, model.own = i, float("2")
        f(1.0)
    assert len(compilations) == 1


def count_globally(x):
    global COUNT
    COUNT += 1
    return x


def effects():
    history, model, generator, python = [], Model(), np.random.default_rng(0), random.Random(0)
    array, numbers, window = np.zeros(1), itertools.count(), collections.deque(maxlen=1)
    return [
        (lambda x: history.append(Tensor(x)), "history"),
        (lambda x: window.append(x), "window"),
        (lambda x: array.__iadd__(1), "array"),
        (lambda x: setattr(model, "own", x), "model.own"),
        (count_globally, "COUNT"),
        (lambda x: x + np.random.rand(), "np.random"),
        (lambda x: x if np.random.rand() < 2 else -x, "np.random"),
        (lambda x: x if random.random() < 2 else -x, "random"),
        (lambda x: x if generator.random() < 2 else -x, "generator"),
        (lambda x: x if python.random() < 2 else -x, "python"),
        (lambda x: x * (next(numbers) < 100), "numbers is an iterator"),
        (lambda x: x + time.perf_counter_ns(), "reads a clock"),
        (lambda x: x + np.random.default_rng().random(), "without a seed"),
    ]


@pytest.mark.parametrize("f, name", effects())
def test_effects_are_refused(f, name):
    compiled = jit(f)
    with pytest.raises(JitError, match=name):
        compiled(1.0), compiled(2.0)


def test_state_that_never_settles_runs_eagerly(compilations):
    settings = {"scale": 0}
    f = jit(lambda x: x * settings["scale"])
    with pytest.warns(UserWarning, match=r"settings\['scale'\] keeps changing"):
        for settings["scale"] in range(300):
            assert f(2.0) == 2 * settings["scale"]
    assert not compilations


def test_data_that_takes_longer_to_check_than_to_use_is_read_eagerly(compilations):
    table = np.ones((1000, 1000))
    with pytest.warns(UserWarning, match="pass the part that it needs"):
        follows(lambda x: x * table[0, 0], lambda: table.fill(2))
    assert not compilations


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr("autograd.compiler.programs.FREE_TRACES", 1000)
    f, alive = jit(lambda x, model: x * model.own), weakref.WeakSet()
    for _ in range(MAX_PROGRAMS + 20):
        model = Model()
        alive.add(model)
        assert [f(1.0, model) for _ in range(3)] == [2] * 3
    gc.collect()
    assert len(alive) == MAX_PROGRAMS


def test_a_parameter_that_was_skipped_while_it_was_frozen():
    params = [Tensor(1.0, requires_grad=True), Tensor(2.0)]
    penalty = lambda x: x * sum([p.data**2 for p in params if p.requires_grad])
    follows(penalty, lambda: setattr(params[1], "requires_grad", True))


def test_what_a_first_call_stores_is_a_plain_value():
    state, log, first = types.SimpleNamespace(mean=None), [], None

    @jit
    def centre(x):
        nonlocal first
        if state.mean is None:
            state.mean, first = x.mean(0), x[0, 0]
            log.append(x.sum())
        return x - state.mean

    for start in (1.0, 2.0):
        state.mean = None
        results = [centre(np.full((2, 1), start + i))[0, 0] for i in range(5)]
        assert results == [0, 1, 2, 3, 4]
        assert (type(state.mean), type(first), type(log[-1])) == (np.ndarray, np.float64, np.float64)
