"""Random numbers, clocks, files and the environment are followed, or refused before they have an effect."""

import copy
import cProfile
import datetime
import functools
import logging
import operator
import os
import random
import secrets
import string
import sys
import sysconfig
import time
import types
import uuid
from os import getenv
from time import monotonic as now

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.random import default_rng as make_rng

import nn
from autograd import JitError, Tensor, jit, primitive, reflection

NO_SEED, SEED = None, 3
stopwatch, system = functools.partial(time.time), random.SystemRandom()


def imported_inside():
    from time import process_time

    return process_time()


@pytest.mark.parametrize(
    "source, message",
    [
        (lambda: np.random.default_rng().random(), "without a seed"),
        (lambda: make_rng(NO_SEED).random(), "without a seed"),
        (lambda: np.random.RandomState().rand(), "without a seed"),
        (lambda: np.random.RandomState(NO_SEED).rand(), "without a seed"),
        (lambda: np.random.Generator(np.random.PCG64()).random(), "without a seed"),
        (lambda: random.Random().random(), "without a seed"),
        (lambda: system.random(), "without a seed"),
        (lambda: secrets.randbelow(2), "without a seed"),
        (lambda: os.urandom(1)[0], "without a seed"),
        (lambda: uuid.uuid4().int, "without a seed"),
        (lambda: np.random.rand(), "from np.random"),
        (lambda: scipy.stats.uniform.rvs(), "from np.random"),
        (lambda: random.random(), "from random"),
        (lambda: time.time(), "clock"),
        (lambda: now(), "clock"),
        (lambda: stopwatch(), "clock"),
        (imported_inside, "clock"),
        (lambda: __import__("time").time(), "clock"),
        (lambda: datetime.datetime.now().second, "clock"),
        (lambda: datetime.date.today().day, "clock"),
        (lambda: pd.Timestamp.now().second, "clock"),
        (lambda: np.datetime64("now").astype(int), "clock"),
        (lambda: len(os.environ), "os.environ"),
        (lambda: os.path.exists(__file__), "operating system"),
        (lambda: len(open(__file__).read()), "opens a file"),  # noqa: SIM115
    ],
)
def test_a_coin_is_refused_at_once(source, message):
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    with pytest.raises(JitError, match=message):
        jit(lambda x: x if source() > -1 else -x)(1.0)
    assert (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]) == before
    assert sys.getprofile() is None


def reseeded():
    np.random.seed(SEED)
    return np.random.rand()


@pytest.mark.parametrize(
    "source",
    [
        lambda: np.random.default_rng(0).random(),
        lambda: make_rng(SEED).random(),
        lambda: np.random.RandomState(0).rand(),
        lambda: np.random.RandomState(seed=SEED).rand(),
        lambda: copy.deepcopy(make_rng(0)).random(),
        lambda: scipy.stats.uniform.rvs(random_state=0),
        lambda: random.Random(0).random(),
        reseeded,
        lambda: time.time() if SEED is None else 2.0,
        lambda: datetime.timedelta(days=1).total_seconds(),
        lambda: logging.getLogger("step").error("a record has a time") or 2.0,
    ],
)
def test_what_is_deterministic_compiles(source, compilations):
    f = jit(lambda x: x * source())
    assert [f(2.0) for _ in range(6)] == [2 * source()] * 6
    assert len(compilations) == 1


def test_primitives_and_dropout_may_draw(compilations, alike):
    def run(wrap):
        np.random.seed(0)
        rng = np.random.default_rng(0)
        noise, drop = primitive(lambda: np.random.rand() + 0 * time.time()), nn.Dropout(rng=rng)
        f = wrap(lambda x: drop(x) * noise() * isinstance(rng, np.random.Generator))
        return [f(np.ones(8)) for _ in range(6)]

    alike(run(jit), run(lambda f: f))
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "make", [lambda: np.random, lambda: random, lambda: make_rng(1), lambda: random.Random(1)]
)
def test_fit_trains_a_model_with_a_coin_as_it_does_eagerly(make, alike):
    class Skipping(nn.Module):
        def __init__(self):
            self.block, self.last = nn.Linear(2, 2, rng=0), nn.Linear(2, 1, rng=1)

        def forward(self, x):
            return self.last(self.block(x) if self.training and coin.random() < 0.5 else x)

    X, states = make_rng(0).normal(size=(500, 2)), []
    for how in (None, False):
        np.random.seed(0), random.seed(0), nn.seed(0)
        coin, model = make(), Skipping()
        history = nn.fit(model, X, X[:, 0], loss=nn.mse, epochs=2, batch_size=1, jit=how)
        assert (history.jit_refusal is None) == (how is False)
        states.append(model.state_dict())
    alike(*states)


@pytest.mark.parametrize("read", [lambda: os.environ.get("GAIN", "1"), lambda: getenv("GAIN", "1")])
def test_the_environment_is_followed(read, monkeypatch, compilations):
    f = jit(lambda x: x * float(read()))
    assert [f(1.0) for _ in range(4)] == [1] * 4
    monkeypatch.setenv("GAIN", "2")
    assert [f(1.0) for _ in range(4)] == [2] * 4
    assert len(compilations) == 2


@pytest.mark.parametrize("used", [[(0,), (1,)], [(0,), (0, 1)], [(0, 1), (1, 0)]])
def test_traces_that_touch_different_state_are_compared(used):
    weights, library = [Tensor(1.0), Tensor(2.0)], {"__name__": "string", "turns": iter(used)}
    turn = eval("lambda: next(turns)", library)  # a foreign function, whose globals are not followed
    f = jit(lambda x: x * sum([weights[i] for i in turn()]))
    with pytest.raises(JitError, match="did different things"):
        f(1.0), f(1.0)


def test_a_tensor_that_a_cache_makes_in_the_first_call(compilations):
    weight = functools.cache(lambda: Tensor(2.0))
    f = jit(lambda x: x * weight())
    assert [f(1.0).item() for _ in range(5)] == [2] * 5
    assert len(compilations) == 1


def test_what_is_named_indirectly_is_followed(monkeypatch):
    settings, w = types.SimpleNamespace(a=1, b=1, c=1), Tensor(1.0, name="w")
    template, get = "{0.b}", operator.attrgetter("c")
    for f, change in [
        (lambda x: x * int("{0.a:d}".format(settings)), lambda: setattr(settings, "a", 2)),  # noqa: UP030, UP032
        (lambda x: x * int(template.format(settings)), lambda: setattr(settings, "b", 2)),
        (lambda x: x * get(settings), lambda: setattr(settings, "c", 2)),
        (lambda x: x * len(w.name), lambda: setattr(w, "name", "ww")),
        (lambda x: x * len(string.digits) / 10, lambda: monkeypatch.setattr(string, "digits", "0" * 20)),
    ]:
        compiled = jit(f)
        assert [compiled(1.0) for _ in range(4)] == [1] * 4
        change()
        assert compiled(1.0) == 2


def test_the_name_of_an_argument_is_followed():
    f = jit(lambda t: t * len(t.name))
    assert [f(Tensor(1.0, name=name)).item() for name in ["a", "bb"] * 4] == [1, 2] * 4


def test_the_exact_type_of_an_input_is_refused(native):
    with pytest.raises(JitError, match="isinstance"):
        jit(lambda x: x if type(x) is float else -x)(1.0)
    assert native(lambda x, n: x if type(n) is float else -x, 1.0, 1)(2.0, 1) == -2


def test_a_profiler_goes_on_after_a_trace():
    with cProfile.Profile() as profile:
        jit(lambda x: x * make_rng(0).random())(1.0)
        imported_inside()
    assert imported_inside.__code__ in [entry.code for entry in profile.getstats()]


def test_python_behind_a_link(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(sysconfig.get_path("stdlib"))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path / "link"))
    monkeypatch.setattr(reflection, "_is_foreign", reflection._is_foreign.__wrapped__)
    assert (reflection.owner("functools"), reflection.owner(__name__)) == ("foreign", "user")
    f = jit(functools.partial(lambda a, x: a * x * SEED, 1))
    assert [f(1.0) for _ in range(4)] == [3] * 4
    monkeypatch.setitem(globals(), "SEED", 30)
    assert f(1.0) == 30


@pytest.mark.parametrize("plain", [True, False])
def test_a_running_mean_is_told_how_to_be_declared(plain):
    class Centre(nn.Module):
        def __init__(self):
            self.gain, self.running = nn.Parameter(1.0), np.zeros(2)

        def forward(self, x):
            self.running = 0.9 * self.running + 0.1 * (x if plain else self.gain * x)
            return x - self.running

    f = jit(Centre())
    with pytest.raises(JitError, match=r'buffers = \("running",\)'):
        f(np.ones(2)), f(np.ones(2))


def test_a_coin_from_nn_is_refused():
    f = jit(lambda x: x if nn.init.uniform((1, 1))[0, 0] < 1 else -x)
    with pytest.raises(JitError, match="the random state of nn"):
        f(1.0), f(1.0)


def test_a_first_call_may_make_layers(compilations, alike):
    def run(wrap):
        nn.seed(0)
        made = []

        def f(x):
            if not made:
                made.append(nn.MLP([2, 3, 1], dropout=0.5))
            return made[0](x).data

        f = wrap(f)
        return [f(np.ones((4, 2))) for _ in range(6)]

    alike(run(jit), run(lambda f: f))
    assert len(compilations) == 1


def test_a_transform_that_is_an_object_is_followed(monkeypatch):
    class Scaled:
        __module__ = "autograd.transforms"

        def __call__(self, x):
            return self.factor * self.__wrapped__(x)

    scaled = functools.update_wrapper(Scaled(), lambda x: x * SEED)
    scaled.factor, f = 1, jit(scaled)
    assert [f(1.0) for _ in range(3)] == [3] * 3
    monkeypatch.setitem(globals(), "SEED", 4)
    assert [f(1.0) for _ in range(3)] == [4] * 3
    scaled.factor = 2
    assert f(1.0) == 8
