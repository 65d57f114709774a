import numpy as np
import pytest

from autograd import Tensor, jit
from autograd.compiler import programs
from autograd.tree import leaves


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows by one for each program that is compiled."""
    made, compile = [], programs.compiled_entry
    monkeypatch.setattr(programs, "compiled_entry", lambda recording: made.append(1) or compile(recording))
    return made


def assert_alike(got, expected, rtol=None):
    assert len(leaves(got)) == len(leaves(expected))
    for a, b in zip(leaves(got), leaves(expected)):
        assert type(a) is type(b)
        a, b = (np.asarray(x.data if isinstance(x, Tensor) else x) for x in (a, b))
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind == "f":
            tolerance = rtol or (1e-11 if b.dtype == np.float64 else 2e-4)
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, tolerance, tolerance * scale)
        else:
            np.testing.assert_array_equal(a, b)


@pytest.fixture(scope="session")
def alike():
    return assert_alike


@pytest.fixture(scope="session")
def native():
    """`native(f, *args)` is `jit(f)`, traced on `args` and compiled. It fails if a later call runs `f`."""

    def compile(f, *args, **kwargs):
        compiled = jit(f)
        compiled(*args, **kwargs), compiled(*args, **kwargs)
        compiled.programs.call = lambda *_: pytest.fail("this call was not compiled")
        return compiled

    return compile
