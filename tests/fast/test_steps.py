"""The short ways give what the plain ones give."""

import operator

import numpy as np
import pytest

from autograd import Tensor
from autograd.backward import needing_gradients, shares, sweep
from autograd.fast.steps import TWO_SCALARS
from autograd.graph import ancestors
from autograd.inspection import saving_all
from tests.shared.common import T
from tests.shared.samples import SAMPLES

OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]


def graph(seed):
    rng = np.random.default_rng(seed)
    leaves = [T(x) for x in rng.uniform(1, 2, 3)]
    pool = [*leaves, Tensor(1.5), Tensor(3), T(np.float32(1.25)), 2, 0.75, np.float64(1.1), np.float32(3)]
    out = leaves[0]
    for _ in range(20):
        op, other = OPERATORS[rng.integers(4)], pool[rng.integers(len(pool))]
        out = op(*[out, other][:: rng.choice([1, -1])]) + 7
        pool.append(out)
    return out, leaves


@pytest.mark.parametrize("seed", range(10))
def test_values_and_gradients_are_the_same_to_the_bit(seed):
    quick, ours = graph(seed)
    with saving_all():  # any unusual mode takes the plain way
        plain, theirs = graph(seed)
    assert quick.node.params is TWO_SCALARS and quick.item() == plain.item()
    quick.backward()
    nodes = needing_gradients(plain.node)
    found = dict(sweep(nodes, np.float64(1), lambda node, *rest: shares(node, *rest) if node.op else ()))
    assert [x.grad for x in ours] == [found.get(x.node) for x in theirs]


def test_every_sample_records_the_same_graph():
    def recorded(sample):
        out = sample.function(*sample.tensors())
        nodes = ancestors([out.node], lambda node: node.inputs)
        return out.data.tobytes(), [(node.op, node.shape, node.dtype, node.requires_grad) for node in nodes]

    for sample in SAMPLES:
        with saving_all():
            plain = recorded(sample)
        assert recorded(sample) == plain, sample.name
