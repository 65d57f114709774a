"""SciPy's functions, several to a row. tests/scipy has the tails, the edges and the distributions."""

import numpy as np
from scipy import sparse

from autograd.ops.counts import discrete, xdivy
from autograd.ops.logic import usually
from autograd.ops.scipy_linalg import expm_frechet
from autograd.ops.sparse import product
from autograd.ops.special import digamma_difference, inverse_mills, normal_pdf
from autograd.scipy import linalg, special
from tests.shared.table import between, definite, invertible, positive, real, row


def together(names, *args, before=()):
    """A row for the sum of these functions. The arguments `before` have no derivative."""
    functions = [getattr(special, name) for name in names.split()]
    row(names.split()[0], lambda *xs: sum(f(*before, *xs) for f in functions), *args)


together("gammaln gamma rgamma digamma", [0.4, 1.9])
together("betaln beta poch xlogy xlog1py", positive(2), positive())
together("erf erfcx erfinv ndtr log_ndtr", [-0.4, 0.3])
together("erfc erfcinv ndtri logit entr expit log_expit log1p expm1", [0.2, 0.6])
together("j0 j1 y0 y1 i0 i1 i0e i1e", between(1, 2, 2))
together("jv yn iv ive kv gammainc stdtr", between(1, 2, 2), before=[2])
together("gammaincc polygamma", between(1, 2, 2), before=[2])
together("gammaincinv stdtrit", [0.3, 0.6], before=[2])
together("gammainccinv", [0.3], before=[2])
together("betainc betaincinv", [0.3], before=[2, 1.5])
together("betaincc betainccinv", [0.3], before=[0.5, 3])
row("scipy_logsumexp", special.logsumexp, real(3))
row("xdivy", lambda x, y: xdivy(x, y) + inverse_mills(x) + normal_pdf(y), positive(2), positive())
row("digamma_difference", digamma_difference, positive(2), positive())
row("discrete", lambda k, x: discrete(k) * x, [0, 3], positive(2))
row("usually", lambda x: np.where(usually(x > 0), x, 0), [-1.0, 2.0])

row("solve_triangular", lambda a, b: linalg.solve_triangular(a, b, "T"), invertible(2), real(2))
row("solve_sylvester", lambda a, q: linalg.solve_sylvester(a, a.T, q), definite(2), real(2, 2))
row("expm", lambda a: linalg.expm(a[:2, :2]), real(2, 2))
row("expm_frechet", lambda a, e: expm_frechet(a[:2, :2], e[:2, :2]), real(2, 2), real(2, 2))
row("sqrtm", lambda a: linalg.sqrtm(a[:2, :2]), definite(2))

A = sparse.csr_array(np.array([[0, 2], [1, 0], [3, -1]], np.float32))
row("sparse_matmul", lambda x: product(A, x), real(2), reference=lambda x: A @ x)
