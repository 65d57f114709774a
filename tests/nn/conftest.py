import numpy as np
import pytest

import nn


@pytest.fixture(autouse=True)
def seeded():
    nn.seed(0)


@pytest.fixture
def blobs():
    """90 rows of 4 features, in three classes that overlap a little."""
    y = np.arange(90) % 3
    return np.random.default_rng(0).normal(size=(90, 4)) + 3 * np.eye(4)[y], y
