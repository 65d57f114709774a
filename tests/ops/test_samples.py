"""Every row of the table: against NumPy, and against numerical derivatives."""

import numpy as np
import pytest

from autograd import JitError, Tensor, grad, jit, jvp, no_grad, vjp
from autograd.ops import NUMPY, OPS, Operand
from tests.shared.samples import SAMPLES, samples_of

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


def value_and_gradients(sample):
    def run(*arrays):
        tensors = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        out = sample.function(*tensors)
        if out.requires_grad:
            (out * out).sum().backward()
        return [out.data] + [x.grad for x in tensors if x.grad is not None]

    return run


def assert_all_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@each_sample
def test_jit_gives_the_eager_value_and_gradients(sample):
    eager = value_and_gradients(sample)
    compiled = jit(eager)
    if not sample.traceable:
        with pytest.raises(JitError):
            compiled(*sample.arrays())
        return
    for scale in (1.0, 1.01, 0.99, 1.02):  # the first two calls are traced
        args = [np.asarray(x * scale) if x.dtype.kind == "f" else x for x in sample.arrays()]
        assert_all_close(compiled(*args), eager(*args), 1e-11)


@each_sample
def test_working_in_blocks_changes_nothing(sample, request):
    run = value_and_gradients(sample)
    expected = [run(*sample.arrays(dtype)) for dtype in (np.float64, np.float32)]
    request.getfixturevalue("everything_is_huge")
    assert_all_close(run(*sample.arrays()), expected[0], 1e-12)
    assert_all_close(run(*[x.copy("F") for x in sample.arrays()]), expected[0], 1e-12)
    assert_all_close(run(*sample.arrays(np.float32)), expected[1], 1e-4)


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
    assert samples_of(name), f"add a row for {name} in tests/shared/rows"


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
