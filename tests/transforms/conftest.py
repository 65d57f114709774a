import contextlib
import warnings

import pytest

from autograd.transforms import staging


@pytest.fixture
def traced_once(monkeypatch):
    """A block in which it is an error for vmap or scan to fall back to a plain loop, however short."""
    monkeypatch.setattr(staging, "MAX_QUIET_CALLS", 0)

    @contextlib.contextmanager
    def block(required=True):
        with warnings.catch_warnings():
            warnings.simplefilter("error" if required else "ignore", UserWarning)
            yield

    return block
