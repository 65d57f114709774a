"""SciPy's functions that do not take Tensors by themselves, under SciPy's names. It needs the extra `scipy`.

Every other name is SciPy's own, so `from autograd.scipy import stats` can replace `from scipy import stats`.
"""

import scipy

from . import linalg, special, stats
from .forwarding import forward_to

__all__ = ["linalg", "special", "stats"]
__getattr__ = forward_to(scipy)
