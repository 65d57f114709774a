"""Checks gradients against numerical derivatives, and says where they go wrong.

`run` makes a `subject` of the user's call: `recorded`, `handwritten`, or one of `frameworks`. That is a flat
`problem`, on which `check` runs the rest. `search` looks for suspect entries of its Jacobian with the
derivatives of `slopes`, and `verdict` judges them, allowing for `rounding` and `approximate` functions.
On a failure, `blame` finds the operation, and `survey`, `causes` and `patterns` the slip, for `explain`.
`backprop` marks a hand-written backward pass line by line.
"""

from .report import GradcheckError, GradcheckInconclusive, Report
from .run import gradcheck

__all__ = ["GradcheckError", "GradcheckInconclusive", "Report", "gradcheck"]
