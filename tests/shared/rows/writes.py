"""Rows for writes in place, and for operations with several results."""

import numpy as np

from autograd import primitive
from tests.shared.table import real, row


def writing(write):
    """A row's function: `write(out, x, ...)` on an array of the kind of the arguments, which it returns."""

    def function(x, *others):
        out = x + 0 * sum(np.sum(y) for y in others if y.dtype.kind == "f")
        write(out, x, *others)
        return out

    function.__name__ = write.__name__
    return function


def stencil(u, x):
    u[1:-1] += 0.3 * (u[2:] - 2 * u[1:-1] + u[:-2])


def through_views(a, x, v):
    column = a.T[1]
    column *= v
    a[1].reshape(3, 1)[::2, 0] = np.sin(column)


def recurrence(out, x):
    for i in range(1, len(out)):
        out[i] = np.tanh(out[i - 1]) * x[i]


def masked(a, x, v):
    a[x > 0] = v


def with_numpy(a, x, v):
    np.fill_diagonal(a, v)
    np.copyto(a[1], v, where=np.array([True, False]))
    np.multiply(a, x, out=a)
    np.add.at(a, [0, 0], v)


for write, *args in [
    (stencil, real(5)),
    (through_views, real(2, 3), real(2)),
    (recurrence, real(4)),
    (masked, real(2, 3), real()),
    (with_numpy, real(2, 2), real(2)),
]:
    row(write.__name__, writing(write), *args)


@primitive
def polar(x, y):
    return np.hypot(x, y), np.arctan2(y, x), np.argmax(x)


polar.defvjp(
    lambda g, out, x, y: g[0] * x / out[0] - g[1] * y / out[0] ** 2,
    lambda g, out, x, y: g[0] * y / out[0] + g[1] * x / out[0] ** 2,
)


def of_polar(x, y):
    radius, angle, top = polar(x, y)
    return radius * angle[top]


row("several", of_polar, real(3), real(3))
