"""Compares gradients with numerical derivatives."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..tensor import Tensor
from ..transforms import gradients


class GradcheckError(AssertionError):
    """A gradient is wrong."""


class GradcheckInconclusive(RuntimeError):
    """The function cannot be tested at this point."""


def gradcheck(f: Any, *args: Any, grad: Any = None, order: int = 1) -> Any:
    """Check the gradient of `f` at `args` along a random direction."""
    rng = np.random.default_rng(0)
    xs = [np.array(x.data if isinstance(x, Tensor) else x, float) for x in args]
    call = lambda xs: np.asarray(f(*xs) if grad else f(*map(Tensor, xs)).data)
    u = 1.0 if grad else rng.normal(size=call(xs).shape)
    if grad:
        found = grad(*xs) if len(xs) > 1 else [grad(*xs)]
    else:
        leaves = [Tensor(x, requires_grad=True) for x in xs]
        found = gradients(f(*leaves), np.asarray(u)[()], leaves)
    vs = [rng.normal(size=x.shape) for x in xs]
    ahead, behind = (call([x + h * v for x, v in zip(xs, vs)]) for h in (1e-6, -1e-6))
    numeric, analytic = np.sum(u * (ahead - behind)) / 2e-6, sum(np.sum(g * v) for g, v in zip(found, vs))
    if not np.isclose(numeric, analytic, rtol=1e-5, atol=1e-7):
        raise GradcheckError(f"analytic {analytic}, numerical {numeric}")
    return True
