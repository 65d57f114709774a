"""An operation of which the formulas know nothing prints, and has a source that runs."""

import math
import threading

import numpy as np
import pytest
from scipy import special

from autograd.formulas.derivation import derive
from autograd.ops import OPS, Op
from tests.formulas.reading import compiled, parameters

WIDTH, LOCK = 2.0, threading.Lock()


def bell(x, width=WIDTH):
    return np.exp(-((x / width) ** 2))


def locked(x):
    with LOCK:
        return bell(x)


def bell_rule(g, out, x):
    return -g * out * x / 2


def erf_rule(g, out, x):
    return g * 2 / math.sqrt(math.pi) * np.exp(-(x**2))


NEW = {
    "from scipy.special import erf": Op("erf", special.erf, erf_rule, spelling="scipy.special.erf"),
    "return np.exp(-(x / 2.0)**2)": Op("bell", bell, bell_rule, composite=True),
    "def bell_(x, width=2.0):": Op("bell", [lambda x: x, lambda x: bell(np.asarray(x))][1], bell_rule),
    "from autograd.ops import OPS": Op("bell", locked, bell_rule),
}


@pytest.mark.parametrize(("line", "op"), NEW.items(), ids=["spelled", "expanded", "copied", "imported"])
def test_a_new_operation(line, op, monkeypatch):
    monkeypatch.setitem(OPS, op.name, op)
    [x] = parameters(3)
    J = op(x).sum()
    d = derive(J, {"x": x})
    assert d["J"] == f"sum({op.name}(x))" and line in d.source()
    assert ("autograd" in d.source()) == (op.forward is locked)
    value, gradients = compiled(d)(x=x.data)
    J.backward()
    np.testing.assert_allclose([value, *gradients["x"]], [J.item(), *x.grad])
