"""An error names the layer and the fix."""

import numpy as np
import pytest

import nn
from autograd import jit


def x(*shape):
    return np.zeros(shape)


CASES = {
    "nn.Conv2d(3, 4, 3)(x(2, 8, 8, 3))": ["Conv2d(3, 4, (3, 3))", "np.moveaxis(x, -1, 1)"],
    "nn.Conv2d(3, 4, 3)(x(8, 8, 3))": ["np.moveaxis(x, -1, 0)[None]"],
    "nn.Conv2d(3, 4, 3)(x(2, 5, 8, 8))": ["for 5 channels"],
    "nn.Conv2d(1, 4, 3)(x(20, 8, 8))": ["x[:, None]"],
    "nn.Conv2d(1, 4, 3)(x(20, 64))": ["x[None, None]", "x.reshape(-1, 1, 8, 8)"],
    "nn.Conv2d(1, 4, 5)(x(2, 1, 4, 4))": ["Conv2d(1, 4, (5, 5))", "smaller kernel"],
    "nn.Conv1d(3, 4, 3)(x(2, 9, 3))": ["Conv1d(", "np.moveaxis(x, -1, 1)"],
    "nn.Conv2d(3, 4, 3, 2, 'same')": ["stride of 1"],
    "nn.Conv2d(3, 4, 3, groups=2)": ["groups=2 must divide"],
    "nn.Conv2d(3, 4, 2.5)": ["kernel_size must be a whole number"],
    "nn.Conv2d(3, 4, (1, 2, 3))": ["each of 2 axes"],
    "nn.Conv2d(3, 4, 3, padding_mode='edge')": ["replicate"],
    "nn.conv2d(x(1, 1, 4, 4), x(3, 3))": ["conv2d needs a weight of shape"],
    "nn.conv2d(x(1, 1, 4, 4), x(2, 1, 3, 3), x(1))": ["bias of shape (2,)"],
    "nn.ConvTranspose2d(1, 1, 2, output_padding=1)": ["output_padding must be below"],
    "nn.ConvTranspose2d(1, 1, 2, 2)(x(1, 2, 2), (6, 6))": ["from (4, 4) to (5, 5)"],
    "nn.MaxPool2d(2)(x(2, 3, 1, 1))": ["MaxPool2d((2, 2))", "less pooling"],
    "nn.MaxPool2d(2, padding=2)(x(1, 4, 4))": ["at most half"],
    "nn.BatchNorm2d(3)(x(3, 8, 8))": ["BatchNorm2d(3)", "x[None]"],
    "nn.BatchNorm2d(3)(x(2, 8, 8, 3))": ["np.moveaxis(x, -1, 1)"],
    "nn.BatchNorm1d(3)(x(2, 3, 8, 8))": ["BatchNorm2d for images"],
    "nn.BatchNorm1d(3)(x(2, 5))": ["for 5 channels"],
    "nn.BatchNorm1d(3)(x(1, 3))": ["model.eval()"],
    "nn.LayerNorm(3)(x(2, 5))": ["LayerNorm((3,))", "normalized_shape=(5,)"],
    "nn.Sequential(nn.Flatten(), nn.Linear(9, 2))(x(5, 2, 4, 4))": ["Linear(9, 2)", "write Linear(32, 2)"],
    "nn.Sequential(nn.Flatten(), nn.Linear(9, 2))(x(9, 2, 4, 4))": ["Linear(32, 2)"],
    "nn.Linear(9, 2)(x(5, 2, 4, 4))": ["Flatten() and then Linear(32, 2)"],
    "nn.Flatten()(x(5))": ["Flatten()", "x[None]"],
    "nn.Embedding(5, 2)([[1, 7]])": ["Embedding(5, 2)", "num_embeddings=8", "row 0, column 1 holds 7"],
    "nn.Embedding(5, 2)([1, -1])": ["from 0 to 4", "holds -1"],
    "nn.Embedding(5, 2)(x(3))": ["tokens.astype(int)"],
    "nn.one_hot([0, 3], 3)": ["from 0 to 2"],
    "nn.LSTM(3, 4)(x(5, 2, 6))": ["LSTM(3, 4)", "input_size=6"],
    "nn.GRU(1, 4)(x(5, 2))": ["x[..., None]"],
    "nn.GRU(3, 4)(x(5, 2, 3), x(2, 4))": ["h of shape (1, 2, 4)"],
    "nn.LSTM(3, 4)(x(5, 2, 3), x(1, 2, 4))": ["(h, c)"],
    "nn.RNN(3, 4)(x(0, 2, 3))": ["at least one position"],
    "nn.MultiheadAttention(5, 2)": ["must divide"],
    "nn.MultiheadAttention(4, 2)(x(2, 3, 4), x(2, 5, 4), x(2, 5, 4))": ["batch_first=True"],
    "nn.MultiheadAttention(4, 2)(x(3, 4), x(5, 6), x(5, 4))": ["kdim=6"],
    "nn.MultiheadAttention(4, 2)(*[x(3, 2, 4)] * 3, x(3, 2))": ["key_padding_mask of shape (2, 3)"],
    "nn.scaled_dot_product_attention(x(3, 4), x(5, 3), x(5, 4))": ["(..., S, E)"],
    "nn.scaled_dot_product_attention(*[x(3, 4)] * 3, x(4, 4))": ["(queries, keys)"],
    "nn.scaled_dot_product_attention(*[x(3, 4)] * 3, np.eye(3, dtype=int))": ["mask.astype(bool)"],
    "nn.gelu(x(3), 'fast')": ['"tanh"'],
}


@pytest.mark.parametrize("call", CASES)
def test_message(call):
    with pytest.raises((TypeError, ValueError)) as caught:
        eval(call)
    assert [part for part in CASES[call] if part not in str(caught.value)] == [], caught.value


@pytest.mark.parametrize(
    "call",
    [
        "Embedding(3, 2, max_norm=1)",
        "Embedding(3, 2, sparse=True)",
        "Embedding(3, 2, scale_grad_by_freq=True)",
        "LSTM(3, 2, proj_size=1)",
        "MaxPool2d(2, return_indices=True)",
        "max_pool2d(x(1, 2, 2), 2, return_indices=True)",
        "MultiheadAttention(2, 1, add_bias_kv=True)",
        "MultiheadAttention(2, 1, add_zero_attn=True)",
        "ConvTranspose2d(1, 1, 1, padding_mode='reflect')",
    ],
)
def test_what_is_not_supported_is_refused_by_name(call):
    with pytest.raises(NotImplementedError, match=call.split()[-1].split("=")[0]):
        eval(f"nn.{call}")


def test_a_token_out_of_range_is_refused_under_jit_too():
    layer = nn.Embedding(5, 2)
    compiled = jit(lambda tokens: layer(tokens))
    for _ in range(3):
        compiled(np.array([1, 2]))
    for token in (5, -1):
        with pytest.raises(ValueError, match=f"row 1 holds {token}"):
            compiled(np.array([1, token]))
