"""The interpreter and its team of threads."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from autograd import JitError, value_and_grad
from autograd.compiler.backend import executable
from autograd.ops import Op

CALLS = 3000 if os.environ.get("LONG_TESTS") else 60


def least_squares(w, X):
    return (np.tanh(X @ w) ** 2).mean()


def test_results_do_not_depend_on_the_number_of_threads(native, monkeypatch):
    rng = np.random.default_rng(0)
    args, results = (rng.normal(size=(9, 5)), rng.normal(size=(40_001, 9))), set()
    for threads in (1, 2, 3):
        monkeypatch.setattr(executable, "cores", lambda threads=threads: threads)
        compiled = native(value_and_grad(least_squares), *args)
        results |= {np.append(*compiled(*args)).tobytes() for _ in range(5)}
    assert len(results) == 1


def test_programs_of_different_widths_compete_for_the_team(native, monkeypatch):
    """More threads than cores, so that workers are descheduled at every point of the protocol."""
    x, programs = np.random.default_rng(0).normal(size=50_000), []
    softmax = lambda x: np.exp(x) / np.exp(x).sum()
    for threads in (2, 5, 8):
        monkeypatch.setattr(executable, "cores", lambda threads=threads: threads)
        programs.append(native(softmax, x))

    def results(compiled):
        return {(i % 2, hash(compiled(x * (i % 2)).tobytes())) for i in range(CALLS)}

    with ThreadPoolExecutor(3) as pool:
        assert len(set.union(*pool.map(results, programs, timeout=300))) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_the_team_is_at_work_does_not_wait_for_it(native, monkeypatch):
    monkeypatch.setattr(executable, "cores", lambda: 3)
    x, done = np.zeros(1_000_000), threading.Event()
    busy, idle = (native(lambda x: np.exp(x).sum(), x) for _ in range(2))

    def keep_busy():
        while not done.is_set():
            busy(x)

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(3):
            child = multiprocessing.get_context("fork").Process(
                target=lambda: os._exit(int(idle(x) != x.size))
            )
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()


def test_an_error_in_numpy_passes_through_a_call_that_let_go_of_the_gil(native):
    f = lambda x, a: np.exp(x).sum() * np.linalg.inv(a)
    x, a = np.zeros(500_000), np.eye(200)
    compiled = native(f, x, a)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(x, 0 * a)
    np.testing.assert_array_equal(compiled(x, a), x.size * a)


def test_new_operations_need_no_entry_even_with_records_for_results(native, alike):
    record = np.dtype([("order", np.int32, (3,)), ("sorted", float, (3,))], align=True)
    both = Op("both", lambda x: np.array([(x.argsort(), np.sort(x))], record))
    part = Op("part", lambda x, name: x[name][0])

    def f(x):
        result = both(np.sin(x))
        return part(result, name="order") + 1, np.exp(part(result, name="sorted"))

    x = np.array([3.0, 1, 2])
    alike(native(f, -x)(x), f(x))


def test_results_whose_shapes_change_with_the_values_are_refused(native):
    a, b = np.vander(np.arange(4.0), 2), np.arange(4.0) ** 2
    compiled = native(lambda a, b: np.linalg.lstsq(a, b)[1], a, b)
    with pytest.raises(JitError, match="other shapes"):
        compiled(np.ones((4, 2)), b)
