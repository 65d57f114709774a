"""Checks gradients against numerical derivatives, and says where they go wrong.

`recorded` and `handwritten` turn the user's function into a flat `problem`. `search` looks for suspect
entries of its Jacobian with the derivatives of `slopes`, and `verdict` judges them, allowing for `rounding`.
On a failure, `blame` finds the operation and `causes` the kind of slip, for `explain`.
"""

from .report import GradcheckError, GradcheckInconclusive, Report
from .run import gradcheck

__all__ = ["GradcheckError", "GradcheckInconclusive", "Report", "gradcheck"]
