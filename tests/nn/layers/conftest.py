import pytest

from autograd.fast import slabs
from autograd.ops import convolution


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Cut small arrays into chunks and slabs, as large ones are."""
    for name, size in {"POOLED": 2, "SLAB_BYTES": 100}.items():
        monkeypatch.setattr(slabs, name, size)
    for name, size in {"POOLED": 2, "CHUNK_BYTES": 1, "MIN_COLUMNS": 20}.items():
        monkeypatch.setattr(convolution, name, size)
