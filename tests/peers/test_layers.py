"""Layers agree with PyTorch's on values, gradients and exchanged weights, over random settings."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

import nn
from autograd import Tensor, grad
from autograd.tree import leaves, map_leaves

each_seed = pytest.mark.parametrize("seed", range(400 if os.environ.get("LONG_TESTS") else 30))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *options):
        return options[self.rng.integers(len(options))]

    def flags(self, *names):
        return {name: self(True, False) for name in names}

    def sizes(self, axes, low, high):
        """One for all axes, or one for each."""
        each = tuple(self.rng.integers(low, high + 1, axes).tolist())
        return self(each, each[0])

    def array(self, *shape):
        return self.rng.normal(size=shape)

    def batch(self):
        return self((), (1,), (3,))

    def images(self, channels, axes=2):
        return self.array(*self.batch(), channels, *self.rng.integers(3, 10, axes))


def close(ours, theirs):
    ours = ours.data if isinstance(ours, Tensor) else ours
    np.testing.assert_allclose(ours, theirs.detach().numpy(), 1e-10, 1e-10, strict=True)


def agree(ours, theirs, *args, **settings):
    """Both refuse the call, or both give the same results and gradients."""

    def converted(make):
        return map_leaves(
            lambda x: make(x, requires_grad=x.dtype.kind == "f") if isinstance(x, np.ndarray) else x,
            (args, settings),
        )

    mine, others = converted(Tensor), converted(torch.tensor)
    try:
        expected = leaves(theirs(*others[0], **others[1]))
    except (RuntimeError, ValueError):
        with pytest.raises(ValueError):
            ours(*mine[0], **mine[1])
        return
    rng, totals = np.random.default_rng(0), [0, 0]
    for a, b in zip(leaves(ours(*mine[0], **mine[1])), expected, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            close(a, b)
            weights = rng.normal(size=a.shape)
            totals = [totals[0] + (a * weights).sum(), totals[1] + (b * torch.tensor(weights)).sum()]
    for total in totals:
        total.backward()
    pairs = list(zip(leaves(mine), leaves(others)))
    if isinstance(ours, nn.Module):
        pairs += zip(ours.parameters(), theirs.parameters(), strict=True)
    for a, b in pairs:
        if isinstance(a, Tensor) and a.requires_grad:
            close(a.grad, b.grad)


def twins(name, *args, **settings):
    """Our layer and PyTorch's, with random weights that have gone from one to the other and back."""
    source, theirs = getattr(nn, name)(*args, **settings), getattr(torch.nn, name)(*args, **settings).double()
    rng = np.random.default_rng(0)
    for p in source.parameters():
        p.data = rng.normal(size=p.shape) / 2
    theirs.load_state_dict({key: torch.tensor(x) for key, x in source.state_dict().items()})
    ours = getattr(nn, name)(*args, **settings)
    ours.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
    return ours, theirs


@each_seed
@pytest.mark.parametrize("axes", [1, 2])
def test_convolutions(axes, seed):
    draw = Draw(seed)
    groups, padding = draw(1, 2, 3), draw("same", "valid", draw.sizes(axes, 0, 2), draw.sizes(axes, 0, 2))
    window = {"padding": padding, "dilation": draw.sizes(axes, 1, 2), "groups": groups}
    window["stride"] = 1 if padding == "same" else draw.sizes(axes, 1, 3)
    sizes = (groups * draw(1, 2), groups * draw(1, 3), draw.sizes(axes, 1, 3))
    mode = draw("zeros", "zeros", "reflect", "replicate", "circular")
    ours, theirs = twins(f"Conv{axes}d", *sizes, **window, **draw.flags("bias"), padding_mode=mode)
    x = draw.images(sizes[0], axes)
    agree(ours, theirs, x)
    name = f"conv{axes}d"
    agree(getattr(nn, name), getattr(functional, name), x, ours.weight.data, draw.array(sizes[1]), **window)


@each_seed
def test_transposed_convolution(seed):
    draw = Draw(seed)
    groups, stride, dilation = draw(1, 2), draw(1, 2, 3), draw(1, 2)
    sizes = (groups * draw(1, 2), groups * draw(1, 3), draw.sizes(2, 1, 4), stride, draw.sizes(2, 0, 1))
    extra = draw.sizes(2, 0, max(stride, dilation) - 1)
    pair = twins("ConvTranspose2d", *sizes, extra, groups, draw(True, False), dilation)
    x = draw.images(sizes[0])
    agree(*pair, x)
    agree(*pair, x, output_size=[n + draw(-1, 0, 1) for n in pair[0](x).shape[-2:]])


@each_seed
def test_pooling(seed):
    draw = Draw(seed)
    window = (draw.sizes(2, 1, 4), draw(None, draw.sizes(2, 1, 3)), draw.sizes(2, 0, 1))
    x = draw.images(2).round(draw(0, 9))  # with ties, or without
    settings = draw.flags("ceil_mode") | {"dilation": draw.sizes(2, 1, 2)}
    agree(*twins("MaxPool2d", *window, **settings), x)
    agree(nn.max_pool2d, functional.max_pool2d, x, *window, **settings)
    settings = draw.flags("ceil_mode", "count_include_pad") | {"divisor_override": draw(None, None, 5)}
    agree(*twins("AvgPool2d", *window, **settings), x)
    agree(nn.avg_pool2d, functional.avg_pool2d, x, *window, **settings)
    agree(*twins("AdaptiveAvgPool2d", draw(1, (None, 2), draw.sizes(2, 1, 6))), x)


@each_seed
def test_batch_norm_in_training_and_afterwards(seed):
    draw = Draw(seed)
    name, size = draw(("BatchNorm1d", ()), ("BatchNorm1d", (4,)), ("BatchNorm2d", (2, 3)))
    flags = draw.flags("affine", "track_running_stats")
    ours, theirs = twins(name, 3, draw(1e-5, 0.1), draw(0.1, 0.7, None), **flags)
    for training in (True, True, False, True):
        agree(ours.train(training), theirs.train(training), 2 + 3 * draw.array(draw(2, 5), 3, *size))
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    for key, x in ours.state_dict().items():
        close(x, theirs.state_dict()[key])


@each_seed
def test_layer_norm(seed):
    draw = Draw(seed)
    shape = draw((4,), (2, 3), (1,))
    x = draw.array(*draw((), (3,), (2, 3)), *shape)
    agree(*twins("LayerNorm", shape, draw(1e-5, 0.1), **draw.flags("elementwise_affine", "bias")), x)
    agree(nn.layer_norm, functional.layer_norm, x, shape, *[draw(None, draw.array(*shape)) for _ in "wb"])


@each_seed
def test_embedding_and_one_hot(seed):
    draw = Draw(seed)
    tokens = draw.rng.integers(5, size=draw((), (7,), (3, 4)))
    agree(*twins("Embedding", 5, 3, draw(None, 0, -2)), tokens)
    count = draw(-1, 6)
    close(nn.one_hot(tokens, count), functional.one_hot(torch.tensor(tokens), count))


@each_seed
@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_recurrent_layers(name, seed):
    draw = Draw(seed)
    settings = draw.flags("bias", "batch_first", "bidirectional") | {"num_layers": draw(1, 2, 3)}
    settings |= {"nonlinearity": draw("tanh", "relu")} if name == "RNN" else {}
    ours, theirs = twins(name, 3, 4, dropout=draw(0, 0.5), **settings)
    batch, length = draw.batch(), draw(1, 5)
    x = draw.array(*batch, length, 3) if ours.batch_first else draw.array(length, *batch, 3)
    h, c = draw.array(2, ours.num_layers * (1 + ours.bidirectional), *batch, 4)
    agree(ours.eval(), theirs.eval(), x, draw(None, (h, c) if name == "LSTM" else h))


@each_seed
def test_lstm_cell(seed):
    draw = Draw(seed)
    batch = draw.batch()
    state = draw(None, tuple(draw.array(2, *batch, 4)))
    agree(*twins("LSTMCell", 3, 4, draw(True, False)), draw.array(*batch, 3), state)


@each_seed
def test_multihead_attention(seed):
    draw = Draw(seed)
    heads, kdim, vdim, batch = draw(1, 2, 3), draw(6, 6, 4), draw(6, 6, 5), draw.batch()
    ours, theirs = twins(
        "MultiheadAttention", 6, heads, kdim=kdim, vdim=vdim, **draw.flags("bias", "batch_first")
    )
    sizes = [(3, 6), (4, kdim), (4, vdim)]
    inputs = [draw.array(*batch, n, d) if ours.batch_first else draw.array(n, *batch, d) for n, d in sizes]
    boolean = draw(True, False)

    def mask(*shape):  # the first key stays, since PyTorch's layer gives NaN for a row with none
        x = draw.array(*shape)
        return draw(None, (x > 0) & (np.arange(4) > 0) if boolean else x)

    pairs = mask(*draw((), (heads * int(np.prod(batch)),)), 3, 4)
    flags = draw.flags("need_weights", "average_attn_weights")
    agree(ours, theirs, *inputs, key_padding_mask=mask(*batch, 4), attn_mask=pairs, **flags)


@each_seed
def test_scaled_dot_product_attention(seed):
    draw = Draw(seed)
    batch, grouped, keys = draw.batch(), draw(True, False), draw(2, 3, 5)
    shapes = [(4, 3, 2), (2 if grouped else 4, keys, 2), (2 if grouped else 4, keys, 5)]
    scores = draw.array(*draw((), (4,), (1,)), 3, keys)
    mask = draw({}, {"is_causal": True}, {"attn_mask": scores}, {"attn_mask": scores > 0.3})
    functions = nn.scaled_dot_product_attention, functional.scaled_dot_product_attention
    inputs = [draw.array(*batch, *shape) for shape in shapes]
    agree(*functions, *inputs, **mask, scale=draw(None, 0.3), enable_gqa=grouped)


@pytest.mark.parametrize(
    "layer",
    [("GELU",), ("GELU", "tanh"), ("SiLU",), ("Identity", 5), ("Flatten",), ("Flatten", 0, -2)],
    ids=str,
)
def test_layers_without_weights(layer):
    agree(*twins(*layer), 4 * Draw(0).array(2, 3, 50))


def torch_resnet(state, x):
    def unit(conv, norm, x, stride=1):
        weight = state[f"{conv}.weight"]
        x = functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *[state[f"{norm}.{name}"] for name in names])

    x = functional.max_pool2d(unit("conv1", "bn1", x, 2).relu(), 3, 2, 1)
    for block in [f"layer{i}.{j}" for i in (1, 2, 3, 4) for j in (0, 1)]:
        stride = 2 if f"{block}.downsample.0.weight" in state else 1
        skip = unit(f"{block}.downsample.0", f"{block}.downsample.1", x, 2) if stride == 2 else x
        x = unit(f"{block}.conv1", f"{block}.bn1", x, stride).relu()
        x = (unit(f"{block}.conv2", f"{block}.bn2", x) + skip).relu()
    return functional.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def test_the_resnet_demo_has_pytorchs_logits_and_input_gradient(tmp_path):
    build = runpy.run_path(str(Path(__file__).parents[2] / "demos" / "resnet.py"))["ResNet18"]
    nn.seed(0)
    model, images = build(), Draw(0).array(5, 3, 64, 64)
    for _ in range(10):  # so that the running statistics fit the weights
        model(images[1:])
    nn.save(model, tmp_path / "ours.safetensors")
    state = load_file(tmp_path / "ours.safetensors")
    save_file(state, tmp_path / "theirs.safetensors")
    model = nn.load(build(), tmp_path / "theirs.safetensors").eval()

    x = torch.tensor(images[:1], requires_grad=True)
    logits = torch_resnet(state, x)
    logits[0, 7].backward()
    close(model(images[:1]), logits)
    close(grad(lambda x: model(x)[0, 7])(images[:1]), x.grad)
    assert x.grad.abs().max() > 0.01
