"""Rows for decompositions, and for the norms that need them."""

import numpy as np
from numpy import linalg

from tests.shared.table import call, definite, joined, real, row


def spanned(full, k):
    """The first columns, and what does not depend on the choice of the others."""
    return [full[..., :k], full[..., k:] @ full[..., k:].mT]


def whole_svd(a):
    u, s, vh = linalg.svd(a)
    return joined([*spanned(u, s.shape[-1]), s, *spanned(vh.mT, s.shape[-1])])


def whole_qr(a):
    q, r = linalg.qr(a, "complete")
    return joined([*spanned(q, 2), r])


def apart(*shape):
    """With singular values that are far from each other, and from 0."""
    k = min(shape[-2:])
    return real(*shape) / 8 + np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1) * 3 / k


row("eigh", lambda a: joined(linalg.eigh(a)), apart(3, 3))
row("eigh", lambda a: linalg.eigh(a, "U").eigenvectors[..., -1], apart(2, 2, 2))
call(linalg.eigvalsh, definite(3))
for shape in ((3, 2), (2, 2, 3)):
    row("svd", lambda a: joined(linalg.svd(a, full_matrices=False)), apart(*shape))
    row("qr", lambda a: joined(linalg.qr(a)), apart(*shape))
    call(linalg.pinv, apart(*shape))
row("svd", whole_svd, apart(4, 2))
row("svd", whole_svd, apart(2, 3))
row("qr", whole_qr, apart(4, 2))
call(linalg.qr, apart(2, 2), mode="r")
call(linalg.svdvals, apart(2, 3))
call(linalg.pinv, apart(3, 3), rcond=0.5)
row("lstsq", lambda a, b: joined([linalg.lstsq(a, b)[i] for i in (0, 1, 3)]), apart(3, 2), real(3))
row("lstsq", lambda a, b: linalg.lstsq(a, b)[0], apart(2, 3), real(2, 2))
row("multi_dot", lambda *xs: linalg.multi_dot(xs), real(2), real(2, 3), real(3, 2), real(2, 1))
for order in (2, -2, "nuc"):
    call(linalg.norm, apart(2, 2, 3).transpose(2, 0, 1), ord=order, axis=(2, 0), keepdims=order == 2)
call(linalg.vector_norm, real(2, 3, 2), axis=(0, 2), ord=3, keepdims=True)
call(linalg.matrix_norm, real(2, 2, 2))
call(linalg.trace, real(2, 2, 3), offset=1)
call(linalg.diagonal, real(2, 2, 3))
