"""The checker passes every built-in rule, and catches a fault put into any of them."""

import numpy as np
import pytest

from autograd import GradcheckError, gradcheck
from autograd.inspection import dense
from autograd.ops import OPS
from autograd.ops.results import Fields
from tests.shared.samples import samples_of

FAULTS = {
    # A rule that gives 0, as that of `floor` does, is spoilt by adding to it.
    "off by 0.01%": lambda share, g: share * 1.0001 if np.any(share) else share + 1e-4 * np.sum(g),
    "wrong sign": lambda share, g: -share if np.any(share) else share - np.sum(g),
}
RULES = [
    (name, i)
    for name, op in OPS.items()
    for i in (
        [0] if op.joint else [i for i, rule in enumerate(op.rules[:3]) if rule]
    )  # einsum has dozens alike
]


def check(sample):
    return gradcheck(sample.function, *sample.tensors())


def inject(monkeypatch, op, i, fault):
    """Spoil the rule for input `i`. The list that is returned grows each time that the rule is used."""
    uses, rule = [], op.joint or op.rules[i]

    def spoil(share, g):
        uses.append(share)
        if isinstance(share, Fields):  # the gradient of an operation with several results
            return Fields({name: fault(part, g) for name, part in share.parts.items()}, share.dtype)
        return fault(dense(share), g)

    def single(g, *args, **params):
        return spoil(rule(g, *args, **params), g)

    def joint(g, *args, **params):
        return [None if share is None else spoil(share, g) for share in rule(g, *args, **params)]

    if op.joint:
        monkeypatch.setattr(op, "joint", joint)
    else:
        monkeypatch.setattr(op, "rules", (*op.rules[:i], single, *op.rules[i + 1 :]))
    return uses


@pytest.mark.parametrize(
    ("name", "i", "fault"),
    [(*rule, "off by 0.01%") for rule in RULES] + [(*rule, "wrong sign") for rule in RULES[::5]],
)
def test_a_fault_in_any_rule_is_caught_and_traced_to_it(monkeypatch, name, i, fault):
    uses = inject(monkeypatch, OPS[name], i, FAULTS[fault])

    def uses_the_rule(sample):
        uses.clear()
        out = sample.function(*sample.tensors())
        if out.requires_grad and out.size > 0:
            out.backward(np.ones(out.shape))
        return bool(uses)

    simplest_first = sorted(samples_of(name), key=lambda sample: len(sample.operations()))
    sample = next(filter(uses_the_rule, simplest_first))
    with pytest.raises(GradcheckError) as caught:
        check(sample)
    assert caught.value.operation == name
    monkeypatch.undo()
    assert check(sample)
