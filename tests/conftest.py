import pytest
from hypothesis import HealthCheck, settings

from autograd import scipy, values  # noqa: F401 (SciPy's operations are declared whichever tests run)
from autograd.fast import blocks, buffers
from autograd.ops import linalg, sparse  # noqa: F401
from autograd.safety import passes, recording

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def everything_is_huge(monkeypatch):
    """Send tiny arrays down the paths that are meant for large ones."""
    for module in (blocks, buffers, linalg, passes, recording, values):
        for name, size in {
            "SMALL": 1,
            "SMALL_WRITTEN": 1,
            "WORTH_SHOWING": 1,
            "LAID_OUT": 1,
            "HUGE": 1,
            "POOLED": 2,
            "BLOCK": 4,
            "PIECE": 3,
        }.items():
            if hasattr(module, name):
                monkeypatch.setattr(module, name, size)


@pytest.fixture(params=["small", "huge"])
def either_size(request):
    if request.param == "huge":
        request.getfixturevalue("everything_is_huge")
