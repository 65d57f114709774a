"""Compiled functions are copied, pickled and forked, and let go of data that is no longer used."""

import copy
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import nn
from autograd import JitError, Tensor, grad, jit, primitive

COPIERS = [
    copy.deepcopy,
    lambda x: pickle.loads(pickle.dumps(x)),
    lambda x: pickle.loads(cloudpickle.dumps(x)),
]


class Model(nn.Module):
    def __init__(self):
        self.w = nn.Parameter(2.0)
        self.fast = jit(self.forward)

    def forward(self, x):
        return self.w * x

    @jit
    def decorated(self, x):
        return self.w * x


def square(x):
    return x * x


@jit
def cube(x):
    return x**3


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("method", ["fast", "decorated"])
def test_a_copy_of_a_model_uses_its_own_weights(copier, method):
    model = Model()
    assert [getattr(model, method)(1.0).item() for _ in range(3)] == [2] * 3
    f, twin = copier((getattr(model, method), model))
    twin.w.data = 5.0
    assert [(f(1.0).item(), getattr(twin, method)(1.0).item()) for _ in range(3)] == [(5, 5)] * 3
    assert getattr(model, method)(1.0).item() == 2


@pytest.mark.parametrize("copier", COPIERS)
def test_functions_are_copied(copier):
    assert copier(cube) is cube
    assert copier(jit(square))(3.0) == copier(jit(jit(square)))(3.0) == 9


def test_cloudpickle_takes_local_functions():
    f = jit(grad(lambda x: x**3))
    assert [f(1.0) for _ in range(3)] == [3] * 3
    assert pickle.loads(cloudpickle.dumps(f))(2.0) == 12


SCRIPT = """
import pickle, cloudpickle, sys, __main__
from autograd import jit

@jit
def power(x, n):
    return x * power(x, n - 1) if n else 1

class Scale:
    @jit
    def __call__(self, x):
        return 2 * x

assert pickle.loads(pickle.dumps(power))(2.0, 3) == 8 == pickle.loads(pickle.dumps(Scale()))(4.0)
sys.stdout.buffer.write(cloudpickle.dumps((power, Scale())))
"""


def test_the_functions_of_a_script_run_in_another_process():
    root = Path(nn.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=root, stdout=subprocess.PIPE, check=True)
    power, scale = pickle.loads(done.stdout)
    assert [(power(2.0, 3), scale(4.0)) for _ in range(3)] == [(8, 8)] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("calls_before", [0, 3], ids=["tracing", "compiled"])
def test_a_child_forked_during_a_call(calls_before, monkeypatch):
    monkeypatch.setattr("autograd.compiler.programs.MAX_FORK_WAIT", 0.05)
    inside, done = threading.Event(), threading.Event()
    wait = primitive(lambda x: (inside.set(), done.wait(), x)[-1] if x < 0 else x)
    f = jit(lambda x: 2 * wait(x))
    for _ in range(calls_before):
        f(1.0)
    thread = threading.Thread(target=f, args=(-1.0,))
    thread.start()
    inside.wait()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit([f(2.0) for _ in range(4)] != [4] * 4)
        finally:
            os._exit(2)
    done.set()
    thread.join()
    assert (os.waitpid(child, 0)[1], f(3.0)) == (0, 6)


@pytest.mark.parametrize("calls", [1, 3])
@pytest.mark.parametrize("change", ["rebound", "refilled", "Tensor"])
def test_memory_stays_flat_when_named_data_is_replaced(change, calls):
    data, rng, held = np.zeros(200_000), np.random.default_rng(0), []
    f = jit(lambda x: np.tanh(data * x).sum())
    tracemalloc.start()
    try:
        for _ in range(6):
            if change == "refilled":
                rng.random(out=data)
            else:
                data = (Tensor if change == "Tensor" else np.asarray)(rng.random(200_000))
            for _ in range(calls):
                assert f(1.0) > 0
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[1] < 2 * 8 * 200_000  # of four more arrays; the engine may keep a spare buffer


def test_data_sets_that_take_turns_keep_their_programs(compilations):
    sets = list(np.random.default_rng(0).random((2, 200_000)))
    f = jit(lambda x: np.tanh(data * x).sum())
    for data in sets * 4:
        assert [f(1.0) for _ in range(3)] == pytest.approx([np.tanh(data).sum()] * 3)
    assert len(compilations) == 4  # each was let go once, and came back


def test_a_trace_has_a_limit(monkeypatch):
    monkeypatch.setattr("autograd.program.tracing.MAX_STEPS", 100)
    w = Tensor(1.0)

    @jit
    def iterate(n):
        for _ in range(n):
            w.data = np.sin(w.data)

    with pytest.raises(JitError, match="more than 100 steps.*scan"):
        iterate(101)
    assert w.item() == 1
    iterate(10)
