"""Rows for the products that are operations of their own."""

import numpy as np

from tests.shared.table import call, real, row

call(np.kron, real(2, 3), real(3, 2))
call(np.cross, real(2, 3), real(3))
call(np.trace, real(2, 3))
row("einsum", lambda a, b: np.einsum("iij,k->ik", a, b), real(2, 2, 3), real(4))
row("einsum", lambda a, b: np.einsum("...i,...i", a, b), real(2, 1, 3), real(4, 1))
