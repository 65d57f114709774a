"""A write to something large from outside is seen, as one to something small is."""

import numpy as np
import pytest

from autograd import vmap


@pytest.mark.parametrize("make", [lambda: np.zeros(70_000), lambda: [0.0] * 70_000])
def test_vmap_gives_what_the_loop_gives(make):
    counts = make()

    def f(x):
        counts[0] += 1
        return x * counts[0]

    assert vmap(f)(np.ones(4)).tolist() == [1, 2, 3, 4]


def test_a_write_through_out_is_seen():
    counts = np.zeros(70_000)
    assert vmap(lambda x: x * np.subtract(counts, -1, out=counts)[0])(np.ones(3)).tolist() == [1, 2, 3]
