import numpy as np

from autograd import Tensor


def T(x, **options):
    return Tensor(x, requires_grad=True, **options)


def assert_same_state(a, b, tolerance=0):
    a, b = (x if isinstance(x, dict) else x.state_dict() for x in (a, b))
    assert a.keys() == b.keys()
    for key in a:
        np.testing.assert_allclose(a[key], b[key], rtol=0, atol=tolerance, err_msg=key, strict=True)
