"""The backward pass takes linear time, adds up at the leaves, and lets go of what it saved."""

import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

from autograd import Tensor, no_grad
from autograd.ops import indexing
from tests.shared.common import T, close, gradient


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_reused_node_counts_once_for_each_use():
    x = T(3.0)
    h = x * x
    (h * h + h).backward()
    assert (x.grad, h.grad) == (114, 19)


def test_repeated_doubling_visits_each_node_once():
    x = y = T(1.0)
    for _ in range(60):
        y = y + y
    y.backward()
    assert x.grad == 2**60


def test_equal_leaves_stay_two():
    assert gradient(lambda a, b: a + 2 * b, 1.0, 1.0) == [1, 2]


def test_a_deep_graph_needs_no_recursion_to_differentiate_or_to_free(no_collector):
    x = y = T(0.0)
    for _ in range(1_000_000):
        y = y + 1
    y.backward()
    assert x.grad == 1
    del y


def test_a_second_backward_needs_retain_graph():
    x = T(2.0)
    y = (x * 3) * 5
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad == 30
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        y.backward()
    assert x.grad == 30


def test_a_pass_that_meets_a_released_part_changes_no_leaf():
    x, w = T(2.0), T(1.0)
    h = x * x
    (h * 2).backward()
    with pytest.raises(RuntimeError, match="released"):
        (h + T(1.0) * w).backward()
    assert (x.grad, w.grad) == (8, None)


def test_leaves_accumulate_until_cleared():
    x = T([1.0, 2.0])
    for _ in range(2):
        (x * x).sum().backward()
    close(x.grad, [4, 8])
    x.grad = None
    x.backward([1, 3])
    close(x.grad, [1, 3])


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    x, w = T(2.0), T(3.0)
    y = x * w
    x.requires_grad = False
    y.backward()
    assert (x.grad, w.grad) == (None, 2)


@pytest.mark.parametrize("n", [3, 2000, 70_000])
def test_a_held_intermediate_gets_its_gradient(n):
    x = T(np.arange(n))
    h = x + 1
    (h * h).sum().backward()
    close(h.grad, 2 * x.data + 2)
    x.grad[:] = 0
    close(h.grad, 2 * x.data + 2)


def test_backward_says_what_it_needs():
    with pytest.raises(ValueError, match=r"shape \(2,\).*\.sum\(\)"):
        T([1.0, 2.0]).backward()
    with pytest.raises(ValueError, match=r"grad has shape \(3,\)"):
        T([1.0, 2.0]).backward(np.ones(3))
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        (Tensor(1.0) * 2).backward()


@pytest.mark.parametrize(
    "ending", [np.sum, lambda h: h[:3].sum(), lambda h: np.log(h.sigmoid()).mean(), lambda h: h[h > 0].max()]
)
def test_backward_releases_large_arrays(ending, no_collector):
    x = T(np.linspace(-1, 1, 50_000))
    tracemalloc.start()
    loss = ending(np.tanh(x * x.data + 1))
    loss.backward()
    x.grad = None
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * x.data.nbytes  # the copy that `.data` handed out


def test_a_graph_has_no_cycles(no_collector):
    while gc.collect():  # what other tests left may take several rounds
        pass
    x = T([1.0, -2.0])
    a = np.where(x > 0, x, x[0]).sigmoid()
    np.log(1 - a).sum().backward(retain_graph=True)
    alive = weakref.ref(x)
    del x, a
    assert alive() is None
    assert gc.collect() == 0


def test_a_running_total_without_gradients_stays_small():
    total, x = Tensor(0.0), T(1.0)
    tracemalloc.start()
    for _ in range(3000):
        total = total + (x * 2).detach()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000


def test_a_loop_over_entries_fills_in_one_array(monkeypatch):
    calls, add_pieces = [], indexing._add_pieces
    monkeypatch.setattr(indexing, "_add_pieces", lambda *a, **k: calls.append(1) or add_pieces(*a, **k))
    close(gradient(lambda x: sum(v * v for v in x) + x.sum(), np.arange(500)), 2.0 * np.arange(500) + 1)
    assert len(calls) == 1


def test_threads_may_share_a_leaf():
    x = T(np.ones(3))

    def work():
        for _ in range(200):
            (x * 2).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    close(x.grad, [1200] * 3)


def test_leaving_an_inner_no_grad_keeps_the_outer_one():
    x = T(1.0)
    with no_grad():
        with no_grad():
            pass
        assert not (x * x).requires_grad
    assert (x * x).requires_grad


def test_no_grad_ends_at_an_exception():
    with pytest.raises(KeyError), no_grad():
        raise KeyError
    assert (T(1.0) * 2).requires_grad


def test_no_grad_decorates_functions_and_generators():
    x = T(1.0)
    assert not no_grad()(lambda: x * 2)().requires_grad

    @no_grad()
    def doubles():
        yield x * 2
        yield x * 4

    assert [(y.requires_grad, (x * 2).requires_grad) for y in doubles()] == [(False, True)] * 2


def test_no_grad_is_per_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append((T(1.0) * 2).requires_grad))
    with no_grad():
        thread.start()
        thread.join()
    assert found == [True]
