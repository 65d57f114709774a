import numpy as np

from autograd import Tensor


def T(data, **options):
    return Tensor(data, requires_grad=True, **options)


def gradient(function, *values):
    """`.grad` after `.sum().backward()`: one array, or a list of them for several values."""
    leaves = [T(value) for value in values]
    function(*leaves).sum().backward()
    return [x.grad for x in leaves] if len(leaves) > 1 else leaves[0].grad


def close(found, expected, tolerance=1e-12):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, tolerance, 0, equal_nan=False)
