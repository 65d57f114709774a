import pytest

from autograd import backward, graph, rules, tensor
from autograd.ops import indexing, linalg, memory


@pytest.fixture
def everything_is_huge(monkeypatch):
    """Send tiny arrays down the paths that are meant for large ones."""
    for module in (backward, graph, indexing, linalg, memory, rules, tensor):
        for name, size in {"SMALL": 1, "HUGE": 2, "BLOCK": 4, "PIECE": 3}.items():
            if hasattr(module, name):
                monkeypatch.setattr(module, name, size)


@pytest.fixture(params=["small", "huge"])
def either_size(request):
    if request.param == "huge":
        request.getfixturevalue("everything_is_huge")
