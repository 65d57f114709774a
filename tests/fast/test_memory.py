"""Large arrays: reused memory, and formulas worked out in blocks."""

import collections

import numpy as np
import pytest

from autograd import Tensor
from autograd.fast import blocks, buffers
from tests.shared.common import close, gradient

FLOAT = np.dtype(float)


@pytest.fixture
def spare(monkeypatch):
    monkeypatch.setattr(buffers, "_spare", {})
    monkeypatch.setattr(buffers, "_recent_sizes", collections.deque(maxlen=64))
    return lambda: sum(x.nbytes for x in buffers._spare.values())


def test_memory_is_kept_only_for_a_size_that_comes_round(spare):
    buffers.empty((100,), FLOAT)
    assert spare() == 0
    address = buffers.empty((100,), FLOAT).ctypes.data
    assert spare() == 800
    assert buffers.empty((10, 10), FLOAT, "F").ctypes.data == address


def test_memory_is_not_reused_while_a_view_lives(spare):
    buffers.empty((100,), FLOAT)
    view = buffers.empty((10, 10), FLOAT).T[2:][::2]
    assert spare() == 0
    del view
    assert spare() == 800


def test_spare_memory_is_bounded(spare, monkeypatch):
    monkeypatch.setattr(buffers, "SPARE", 2000)
    for _ in range(3):
        arrays = [buffers.empty((n,), FLOAT) for n in (100, 100, 100, 90, 300)]
        arrays.clear()
    assert 0 < spare() <= 2000


def test_results_of_earlier_steps_survive_later_ones():
    x = np.linspace(0, 1, 3 * (2 * blocks.HUGE + 1)).reshape(3, -1)
    f = lambda x, b, s: np.tanh(s * x + b).T
    found = [gradient(f, x, np.ones((3, 1)), s) for s in range(4)]
    for s, (dx, db, ds) in enumerate(found):
        slope = 1 - np.tanh(s * x + 1) ** 2
        close(dx, s * slope)
        close(db, slope.sum(1, keepdims=True))
        close(ds, (x * slope).sum())


def test_every_core_follows_the_callers_error_settings():
    x = Tensor(np.full(blocks.HUGE, -1.0))
    with np.errstate(invalid="ignore"):  # a warning would fail the test
        assert np.isnan(np.log(x).data).all()
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        np.log(x)
