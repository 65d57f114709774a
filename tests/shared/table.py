"""What a row of the sample table is. The rows are in rows/, and a new operation needs one.

A row is a function and its arguments. The function takes plain arrays or Tensors alike, and returns one
value. Float arguments are differentiated, and lie away from kinks; integer and boolean ones are held fixed.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from autograd import Tensor
from autograd.mode import using


class Sample(NamedTuple):
    name: str
    function: Callable
    args: tuple
    reference: Callable | None = None  # for the value, where the function is not NumPy's own
    traceable: bool = True  # False if the result's shape depends on values

    def arrays(self, dtype=np.float64):
        return [x.astype(dtype) if x.dtype.kind == "f" else x.copy() for x in self.args]

    def tensors(self, dtype=np.float64):
        return [Tensor(x, requires_grad=x.dtype.kind == "f") for x in self.arrays(dtype)]

    def expected(self, dtype=np.float64):
        return (self.reference or self.function)(*self.arrays(dtype))

    def operations(self):
        """The names of the operations that the call runs."""
        names = set()
        with using(watcher=SimpleNamespace(forward=lambda node, op, *_: names.add(op.name))):
            self.function(*self.tensors())
        return names


SAMPLES: list[Sample] = []
_random = np.random.default_rng(0)


def reseed():
    """For each file of rows, so that a new one changes no other's numbers."""
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def row(name, function, *args, **options):
    turn = sum(sample.name.split("#")[0] == name for sample in SAMPLES)
    args = tuple(np.asarray(x) for x in args)
    SAMPLES.append(Sample(f"{name}#{turn + 1}" if turn else name, function, args, **options))


def call(function, *args, **settings):
    """A row for `function(*args, **settings)`."""
    row(function.__name__, lambda *xs: function(*xs, **settings), *args)


def between(low, high, *shape):
    return _random.uniform(low, high, shape)


def real(*shape):
    return between(0.3, 1.7, *shape) * _random.choice([-1, 1], shape)


def positive(*shape):
    return between(0.3, 2.7, *shape)


def definite(*shape):
    a = real(*shape, shape[-1])
    return a @ a.mT + shape[-1] * np.eye(shape[-1])


def invertible(*shape):
    return real(*shape, shape[-1]) + 2 * shape[-1] * np.eye(shape[-1]) * real(*shape, 1)


def joined(parts):
    """Several results as one, in which their order and shapes still show."""
    return np.concatenate([np.ravel(part) * (i + part.ndim + 1) for i, part in enumerate(parts)])
