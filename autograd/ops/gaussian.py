"""The normal distribution function, which GELU needs and NumPy lacks, to full precision."""

import math

import numpy as np

from .base import INPUTS, Value, define

# The tail beyond a >= 0 is exp(-a² / 2) * P(u) / (a + 5), where u = (a - 5) / (a + 5) and P is smooth. Here
# are its Chebyshev fits (mpmath.chebyfit), up to where the tail underflows, with the highest power first.
_DOUBLE = (
    2.224938767716443e-09, 7.630410417873182e-09, -1.0618274174239376e-08, -6.667529339227571e-08,
    4.375841598285575e-08, 4.3443907263764586e-07, -3.374965203524632e-07, -2.7703209441469523e-06,
    3.981182741532577e-06, 1.668170360977268e-05, -4.9762853165030135e-05, -5.937586616736071e-05,
    0.000544899062695852, -0.0007978693748911934, -0.002993376769094473, 0.020795066797569855,
    -0.06911863870647982, 0.1650203661705007, -0.3135331566712971, 0.49530561596997413,
    -0.6653825028900567, 0.769193049750063,
)  # fmt: skip
_SINGLE = (
    -0.00189310697, -0.00337955839, 0.0212378492, -0.0688495155, 0.164970263,
    -0.313574893, 0.495307159, -0.665380916, 0.769193039,
)  # fmt: skip


def _bell(z: Value) -> Value:
    a = np.minimum(abs(z), 40.0)  # from here on the result is 0, and the square might overflow
    return np.exp(-0.5 * a * a)


def normal_density(z: Value) -> Value:
    return np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)


def _normal_cdf(z: Value) -> Value:
    t = 1.0 / (abs(z) + 5.0)
    u = 1.0 - 10.0 * t
    first, second, *rest = _DOUBLE if u.dtype.itemsize > 4 else _SINGLE
    polynomial = first * u + second
    for coefficient in rest:
        polynomial *= u
        polynomial += coefficient
    tail = _bell(z) * polynomial * t
    return abs((z > 0).astype(u.dtype) - tail)


normal_cdf = define(
    "normal_cdf",
    _normal_cdf,
    lambda g, out, z: g * normal_density(z),
    symbol="Φ",
    kind="elementwise",
    composite=True,
    saves=INPUTS,
)
