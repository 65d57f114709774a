"""Every operation of the engine, as a formula."""

import numpy as np
import pytest

from autograd import Tensor
from autograd.formulas.symbolic import is_built_in
from autograd.graph import ancestors
from tests.formulas.reading import check
from tests.shared.samples import SAMPLES


@pytest.mark.parametrize(
    "sample", [x for x in SAMPLES if x.function(*x.tensors()).requires_grad], ids=lambda sample: sample.name
)
def test_formulas_and_source_agree_with_backward(sample):
    names = dict(zip("xyzuvw", sample.tensors()))
    out = sample.function(*names.values())
    weights = Tensor(np.random.default_rng(0).normal(size=out.shape))
    J = np.sum(weights * out)
    singular = sample.name.startswith("power") and not sample.args[0].all()
    primitives = {
        op.name: op for node in ancestors([J.node], lambda x: x.inputs) if not is_built_in(op := node.op)
    }
    d = check(J, names | primitives | {"weights": weights, "J": J}, singular=singular)
    assert not singular or "Where the base of a power is 0" in str(d)
    assert d.steps().latex().count(r"\left") == d.steps().latex().count(r"\right")
