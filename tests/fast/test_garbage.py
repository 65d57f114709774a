"""A derivative puts Python's collector back as it found it."""

import gc

import pytest

from autograd import grad


def test_the_thresholds_are_put_back():
    before = gc.get_threshold()
    assert grad(grad(lambda x: x**3))(2.0) == 12
    with pytest.raises(ZeroDivisionError):
        grad(lambda x: 1 // 0)(1.0)
    assert gc.get_threshold() == before
