"""`check_backward`: the first wrong line of a backward pass that was written by hand.

`replay` runs the recorded graph again for the right gradients, and `keys` finds the node that each of the
student's is about. `marking` tells wrong lines from those that inherit an error, and `slips` says why.
"""

from .report import BackwardReport
from .run import check_backward

__all__ = ["BackwardReport", "check_backward"]
