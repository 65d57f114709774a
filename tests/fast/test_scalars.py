"""The short way for scalars gives what the plain one gives."""

import operator

import numpy as np
import pytest

from autograd import Tensor
from autograd.backward import needing_gradients, shares, sweep
from autograd.fast.scalars import TWO_SCALARS
from tests.shared.common import T

PAIRS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
}


def graph(seed, spelled):
    rng = np.random.default_rng(seed)
    leaves = [T(x) for x in rng.uniform(1, 2, 3)]
    pool = [*leaves, Tensor(1.5), Tensor(3), T(np.float32(1.25)), 2, 0.75, np.float64(1.1), np.float32(3)]
    out = leaves[0]
    for _ in range(20):
        op, other = list(PAIRS)[rng.integers(4)], pool[rng.integers(len(pool))]
        out = spelled(op)(*[out, other][:: rng.choice([1, -1])]) + 7
        pool.append(out)
    return out, leaves


@pytest.mark.parametrize("seed", range(10))
def test_values_and_gradients_are_the_same_to_the_bit(seed):
    (quick, ours), (plain, theirs) = graph(seed, lambda op: op), graph(seed, PAIRS.get)
    assert quick.node.params is TWO_SCALARS and quick.item() == plain.item()
    quick.backward()
    nodes = needing_gradients(plain.node)
    found = dict(sweep(nodes, np.float64(1), lambda node, *rest: shares(node, *rest) if node.op else ()))
    assert [x.grad for x in ours] == [found.get(x.node) for x in theirs]
