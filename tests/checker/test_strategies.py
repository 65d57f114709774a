"""The Hypothesis strategies, and the checker on the awkward points that they draw."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import nn
from autograd import GradcheckError, gradcheck, primitive
from autograd.testing import arrays, broadcastable_shapes, broadcastable_tensors, shapes, tensors


@given(tensors((2, 3), -1.1, 0.7, min_magnitude=0.3, dtype=np.float32, unique=True))
def test_tensors_keep_to_their_domain(x):
    assert (x.shape, x.dtype, x.requires_grad) == ((2, 3), np.float32, True)
    values = x.data.ravel().tolist()
    assert all(-1.1 <= v <= 0.7 and abs(v) >= 0.3 for v in values)
    assert len(set(values)) == 6


@given(broadcastable_shapes(3), shapes(min_dims=2))
def test_shapes(three, one):
    assert len(np.broadcast_shapes(*three)) == max(map(len, three))
    assert len(one) >= 2


def test_an_empty_domain_is_refused():
    with pytest.raises(ValueError, match="magnitude"):
        arrays(min_value=-1, max_value=1, min_magnitude=2)
    with pytest.raises(TypeError, match="floats"):
        arrays(dtype=int)


@pytest.mark.parametrize("f", [np.tanh, np.abs, nn.relu, nn.softplus, np.max, np.prod, np.std])
@settings(max_examples=15)
@given(x=tensors())
def test_functions_pass_anywhere(f, x):
    assert gradcheck(f, x)


@given(tensors(min_value=1e-6))
def test_log_passes_within_its_domain(x):
    assert gradcheck(np.log, x)


@pytest.mark.parametrize("f", [np.multiply, np.maximum, np.logaddexp])
@settings(max_examples=15)
@given(pair=broadcastable_tensors())
def test_broadcasting_passes(f, pair):
    assert gradcheck(f, *pair)


def test_a_failure_shrinks_to_one_number():
    square = primitive(np.square).defvjp(lambda g, out, x: 2 * g * np.minimum(x, 3))

    @settings(phases=[Phase.generate, Phase.shrink])
    @given(tensors())
    def check(x):
        gradcheck(square, x)

    with pytest.raises(GradcheckError, match="at x = 4\n"):
        check()
