"""Trigonometric and hyperbolic functions, and their inverses. For tanh see functions.py."""

import math

import numpy as np

from .base import Value, elementwise, implements

sin = elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = elementwise(np.cos, lambda g, out, x: -(g * np.sin(x)))
tan = elementwise(np.tan, lambda g, out, x: g * (1 + out**2))
sinh = elementwise(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = elementwise(np.cosh, lambda g, out, x: g * np.sinh(x))
arctan = elementwise(np.arctan, lambda g, out, x: g / (1 + x**2))

# Written so that no digits cancel beside 1, and no square overflows.
arcsin = elementwise(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = elementwise(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
arctanh = elementwise(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))
arcsinh = elementwise(np.arcsinh, lambda g, out, x: g / np.cosh(out))
arccosh = elementwise(np.arccosh, lambda g, out, x: g / np.sinh(out))


def _over_squared_radius(g: Value, side: Value, x: Value, y: Value) -> Value:
    radius = np.hypot(x, y)
    return g * (side / radius / radius)


arctan2 = elementwise(
    np.arctan2,
    lambda g, out, y, x: _over_squared_radius(g, x, x, y),
    lambda g, out, y, x: -_over_squared_radius(g, y, x, y),
)

implements(np.deg2rad, np.radians)(lambda x: x * (math.pi / 180))
implements(np.rad2deg, np.degrees)(lambda x: x * (180 / math.pi))
