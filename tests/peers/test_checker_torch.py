"""`gradcheck` on PyTorch's own gradients."""

import pytest
import torch

from autograd import gradcheck


def test_a_torch_tensor_is_refused():
    with pytest.raises(TypeError, match="PyTorch"):
        gradcheck(lambda x: x * x, torch.ones(3))
