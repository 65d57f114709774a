"""Every row of the table: against NumPy, and against numerical derivatives."""

import numpy as np
import pytest

from autograd import Tensor, grad, jvp, no_grad, vjp
from autograd.ops import NUMPY, OPS, Operand
from tests.engine.samples import SAMPLES, samples_of

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


def slope(f, xs, vs, h=1e-4):
    """The derivative of f along vs, by a five-point stencil."""
    at = lambda t: f(*[x + t * v for x, v in zip(xs, vs)])
    return (8 * (at(h) - at(-h)) - (at(2 * h) - at(-2 * h))) / (12 * h)


def of_floats(sample, function):
    """The function of the sample's float arguments alone, and those."""
    args = sample.arrays()
    places = [i for i, x in enumerate(args) if x.dtype.kind == "f"]

    def f(*xs):
        given = dict(zip(places, xs))
        return function(*[given.get(i, x) for i, x in enumerate(args)])

    return f, [args[i] for i in places]


@each_sample
def test_value_shape_and_dtype_are_numpys(sample):
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 2e-5)):
        expected, tensors = sample.expected(dtype), sample.tensors(dtype)
        out = sample.function(*tensors)
        assert isinstance(out, Tensor)
        np.testing.assert_allclose(out.data, expected, tolerance, tolerance, strict=True)
        with no_grad():
            np.testing.assert_array_equal(sample.function(*tensors).data, out.data, strict=True)
        if out.requires_grad:
            out.sum().backward()
            for x in tensors:
                assert x.grad is None or (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)


@each_sample
def test_derivatives_match_numerical_ones(sample):
    expected = sample.expected()
    if expected.dtype.kind != "f":
        assert not sample.function(*sample.tensors()).requires_grad
        return
    rng = np.random.default_rng(1)
    f, xs = of_floats(sample, sample.function)
    plain, _ = of_floats(sample, sample.reference or sample.function)
    weights, vs = rng.normal(size=expected.shape), [rng.normal(size=x.shape) for x in xs]
    everything = tuple(range(len(xs)))

    # First order, entry by entry, in reverse; and forwards along one direction.
    for i, found in enumerate(vjp(f, *xs)[1](weights)):
        numerical = np.zeros(xs[i].shape)
        for entry in np.ndindex(xs[i].shape):
            unit = [np.zeros(x.shape) for x in xs]
            unit[i][entry] = 1
            numerical[entry] = np.sum(weights * slope(plain, xs, unit))
        np.testing.assert_allclose(found, numerical[()], 1e-7, 1e-8, strict=True)
    np.testing.assert_allclose(jvp(f, xs, vs)[1], slope(plain, xs, vs), 1e-6, 1e-8)

    # Second and third order, each against the one before. The sine makes the upstream gradient vary too.
    scale = max(1.0, np.abs(expected).max(initial=0))
    lower = lambda *xs: np.sum(weights * np.sin(f(*xs) / scale))
    along = lambda h: lambda *xs: sum(np.sum(g * v) for g, v in zip(grad(h, everything)(*xs), vs))
    for _ in range(2):
        lower = along(lower)
        np.testing.assert_allclose(along(lower)(*xs), slope(lower, xs, vs), 1e-6, 1e-7)


@pytest.mark.parametrize("sample", [s for s in SAMPLES if len(s.args) > 1], ids=lambda sample: sample.name)
def test_plain_arrays_mix_with_tensors(sample):
    together = sample.tensors()
    out = sample.function(*together)
    if not out.requires_grad:
        return
    out.sum().backward()
    for i, x in enumerate(sample.tensors()):
        if together[i].grad is None or (sample.name.split("#")[0], i) in NOT_DISPATCHED:
            continue
        args = [np.asfortranarray(a) if a.ndim else a for a in sample.arrays()]
        args[i] = x
        sample.function(*args).sum().backward()
        np.testing.assert_allclose(x.grad, together[i].grad, 1e-12, 1e-12)


# NumPy does not look for Tensors among these arguments, so it tries to convert them, and that is refused.
NOT_DISPATCHED = {("pad", 1), ("full_like", 1)}


@pytest.mark.parametrize("name", OPS)
def test_every_operation_has_a_row(name):
    assert samples_of(name), f"add a row for {name} to samples.py"


def test_every_numpy_function_has_a_row(monkeypatch):
    called = set()

    def spy(method):
        def dispatch(self, function, *args, **kwargs):
            called.add(function)
            return method(self, function, *args, **kwargs)

        return dispatch

    monkeypatch.setattr(Operand, "__array_function__", spy(Operand.__array_function__))
    monkeypatch.setattr(Operand, "__array_ufunc__", spy(Operand.__array_ufunc__))
    for sample in SAMPLES:
        sample.function(*sample.tensors())
    assert {function.__name__ for function in NUMPY.keys() - called} == set()
