"""Each layer: the engine, a backward pass derived by hand, and a numerical gradient agree."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import nn
from autograd import Tensor
from autograd.extend import peek
from tests.shared import by_hand

rngs = st.integers(0, 2**32).map(np.random.default_rng)
small, flags = st.integers(1, 3), st.booleans()
pairs, margins = st.tuples(small, small), st.tuples(st.integers(0, 2), st.integers(0, 2))


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(peek(found), expected, tolerance, tolerance, strict=True)


def shuffled(layer, rng):
    """The layer's parameters, with random values."""
    for p in layer.parameters():
        p.data = rng.normal(size=p.shape)
    return [p.data.copy() for p in layer.parameters()]


def hold(f, arrays, parameters, out, backward, rng):
    """`f(*arrays)` is `out`, and `backward(dout)` gives the gradients of the arrays and the parameters."""
    inputs = [Tensor(x, requires_grad=True) for x in arrays]
    dout, found = rng.normal(size=out.shape), f(*inputs)
    close(found, out)
    found.backward(dout)
    for leaf, expected in zip([*inputs, *parameters], backward(dout), strict=True):
        close(leaf.grad, expected)
        start, direction, ends = leaf.data.copy(), rng.normal(size=leaf.shape), []
        for step in (1e-7, -1e-7, 0):
            leaf.data = start + step * direction
            ends.append(np.sum(dout * f(*inputs).data))
        assert (ends[0] - ends[1]) / 2e-7 == pytest.approx(np.sum(expected * direction), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("axes", [1, 2])
@given(rngs, pairs, small, pairs, pairs, margins, pairs)
def test_convolution(axes, rng, channels, groups, kernel, stride, padding, dilation):
    kernel, stride, padding, dilation = (x[:axes] for x in (kernel, stride, padding, dilation))
    sizes = [n * groups for n in channels]
    layer = (nn.Conv1d, nn.Conv2d)[axes - 1](*sizes, kernel, stride, padding, dilation, groups)
    (w, b), x = shuffled(layer, rng), rng.normal(size=(2, sizes[0], 7, 8)[: 2 + axes])
    window = {"stride": stride, "padding": [(p, p) for p in padding], "dilation": dilation, "groups": groups}

    def backward(dout):
        dx = by_hand.conv_transposed(dout, w, x.shape[2:], **window)
        return dx, by_hand.conv_weight(x, dout, kernel, **window), dout.sum((0, 2, 3)[: 1 + axes])

    out = by_hand.conv(x, w, **window) + b.reshape(-1, *[1] * axes)
    hold(layer, [x], layer.parameters(), out, backward, rng)


@given(rngs, pairs, small, pairs, pairs, st.integers(0, 1), st.integers(0, 2))
def test_transposed_convolution(rng, channels, groups, kernel, stride, padding, extra):
    assume(extra < min(stride))
    layer = nn.ConvTranspose2d(*[n * groups for n in channels], kernel, stride, padding, extra, groups)
    (w, b), x = shuffled(layer, rng), rng.normal(size=(2, layer.in_channels, 3, 4))
    size = [(n - 1) * s + k - 2 * padding + extra for n, s, k in zip((3, 4), stride, kernel)]
    window = {"stride": stride, "padding": [(padding, padding)] * 2, "dilation": (1, 1), "groups": groups}

    def backward(dout):
        dw = by_hand.conv_weight(dout, x, kernel, **window)
        return by_hand.conv(dout, w, **window), dw, dout.sum((0, 2, 3))

    out = by_hand.conv_transposed(x, w, size, **window) + b[:, None, None]
    hold(layer, [x], layer.parameters(), out, backward, rng)


@given(rngs, pairs, pairs, flags, flags)
def test_pooling(rng, kernel, stride, padded, count_include_pad):
    x, padding = rng.permutation(120).reshape(2, 2, 5, 6) / 10 - 9, [k // 2 * padded for k in kernel]
    window = {"kernel": kernel, "stride": stride, "padding": [(p, p) for p in padding], "dilation": (1, 1)}
    patches = by_hand.patches(x, fill=-np.inf, **window)
    backward = lambda dout: [by_hand.max_unpool(dout, patches.argmax(2), (5, 6), **window)]
    hold(nn.MaxPool2d(kernel, stride, padding), [x], [], patches.max(2), backward, rng)

    count = math.prod(kernel) if count_include_pad else np.isfinite(patches).sum(2)
    backward = lambda dout: [by_hand.sum_unpool(dout / count, (5, 6), **window)]
    layer = nn.AvgPool2d(kernel, stride, padding, count_include_pad=count_include_pad)
    hold(layer, [x], [], by_hand.sum_pool(x, **window) / count, backward, rng)


@given(rngs, pairs, pairs)
def test_adaptive_pooling(rng, size, output_size):
    def means(n, count):  # output i takes the cells that the i-th of `count` equal parts touches
        i, j = np.ogrid[:count, :n]
        inside = ((j + 1) * count > i * n) & (j * count < (i + 1) * n)
        return inside / inside.sum(1, keepdims=True)

    x = rng.normal(size=(2, 1, size[0] + 1, size[1] + 3))
    A, B = map(means, x.shape[2:], output_size)
    hold(nn.AdaptiveAvgPool2d(output_size), [x], [], A @ x @ B.T, lambda dout: [A.T @ dout @ B], rng)


@pytest.mark.parametrize(
    ("build", "shape", "axis", "shared"),
    [
        (nn.BatchNorm1d, (4, 3), (0,), (0,)),
        (nn.BatchNorm1d, (2, 3, 4), (0, 2), (0, 2)),
        (nn.BatchNorm2d, (2, 3, 2, 2), (0, 2, 3), (0, 2, 3)),
        (nn.LayerNorm, (2, 4, 3), (2,), (0, 1)),
    ],
)
@given(rngs, st.sampled_from([1e-5, 0.3]))
def test_normalisation(build, shape, axis, shared, rng, eps):
    layer, x = build(3, eps), 5 + rng.normal(size=shape)
    gamma, beta = (np.expand_dims(p, shared) for p in shuffled(layer, rng))
    m, total = math.prod(shape[i] for i in axis), lambda a: a.sum(axis, keepdims=True)
    centred = x - total(x) / m
    std = np.sqrt(total(centred**2) / m + eps)

    def backward(dout):  # through the mean and the variance, as Ioffe and Szegedy go
        dxhat = dout * gamma
        dvar, dmean = -0.5 * total(dxhat * centred) / std**3, -total(dxhat) / std
        dx = dxhat / std + 2 * dvar * centred / m + dmean / m
        return dx, (dout * centred / std).sum(shared), dout.sum(shared)

    hold(layer, [x], layer.parameters(), gamma * centred / std + beta, backward, rng)


@given(rngs, pairs)
def test_embedding(rng, shape):
    layer, tokens = nn.Embedding(4, 3), rng.integers(4, size=shape)
    (E,), codes = shuffled(layer, rng), np.eye(4)[tokens]
    backward = lambda dout: [np.einsum("ntv,ntd->vd", codes, dout)]
    hold(lambda: layer(tokens), [], layer.parameters(), codes @ E, backward, rng)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


@given(rngs)
def test_activations(rng):
    z = 3 * rng.normal(size=6)
    cdf, density = (1 + np.vectorize(math.erf)(z / 2**0.5)) / 2, np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
    hold(nn.GELU(), [z], [], z * cdf, lambda dout: [dout * (cdf + z * density)], rng)
    c, s = math.sqrt(2 / math.pi), sigmoid(z)
    t = np.tanh(c * (z + 0.044715 * z**3))
    slope = (1 + t) / 2 + z * (1 - t**2) * c * (1 + 3 * 0.044715 * z**2) / 2
    hold(nn.GELU("tanh"), [z], [], z * (1 + t) / 2, lambda dout: [dout * slope], rng)
    hold(nn.SiLU(), [z], [], z * s, lambda dout: [dout * s * (1 + z * (1 - s))], rng)


# A cell takes a = x @ Wx.T + bx, r = h @ Wh.T + bh and the state. It returns the new state, and a function
# from that one's gradients to those of a, r and the old state.


def rnn_cell(a, r, h, c):
    h = np.tanh(a + r)
    return h, c, lambda dh, dc: (dh * (1 - h**2), dh * (1 - h**2), 0, dc)


def gru_cell(a, r, h, c):
    (ar, az, an), (rr, rz, rn) = np.hsplit(a, 3), np.hsplit(r, 3)
    reset, z = sigmoid(ar + rr), sigmoid(az + rz)
    n = np.tanh(an + reset * rn)

    def backward(dh, dc):
        dn = dh * (1 - z) * (1 - n**2)
        gates = [dn * rn * reset * (1 - reset), dh * (h - n) * z * (1 - z)]
        return np.hstack([*gates, dn]), np.hstack([*gates, dn * reset]), dh * z, dc

    return (1 - z) * n + z * h, c, backward


def lstm_cell(a, r, h, c):
    i, f, g, o = np.hsplit(a + r, 4)
    i, f, g, o = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
    t = np.tanh(f * c + i * g)

    def backward(dh, dc):
        dc = dc + dh * o * (1 - t**2)
        dz = np.hstack(
            [dc * g * i * (1 - i), dc * c * f * (1 - f), dc * i * (1 - g**2), dh * t * o * (1 - o)]
        )
        return dz, dz, 0, dc * f

    return o * t, f * c + i * g, backward


def through_time(cell, xs, Wx, Wh, bx, bh):
    h = c = np.zeros((xs.shape[1], Wh.shape[1]))
    hs, steps = [h], []
    for x in xs:
        h, c, step = cell(x @ Wx.T + bx, h @ Wh.T + bh, h, c)
        hs, steps = [*hs, h], [*steps, step]

    def backward(dout):
        dh, dc, dxs, dWx, dWh, dbx, dbh = 0, 0, [], 0, 0, 0, 0
        for t in reversed(range(len(xs))):
            da, dr, dh, dc = steps[t](dout[t] + dh, dc)
            dh, dxs = dh + dr @ Wh, [da @ Wx, *dxs]
            dWx, dWh, dbx, dbh = dWx + da.T @ xs[t], dWh + dr.T @ hs[t], dbx + da.sum(0), dbh + dr.sum(0)
        return np.stack(dxs), dWx, dWh, dbx, dbh

    return np.stack(hs[1:]), backward


@pytest.mark.parametrize(("build", "cell"), [(nn.RNN, rnn_cell), (nn.GRU, gru_cell), (nn.LSTM, lstm_cell)])
@given(rngs, pairs, pairs)
def test_recurrent_layers(build, cell, rng, sizes, shape):
    layer, xs = build(*sizes), rng.normal(size=(*shape, sizes[0]))
    out, backward = through_time(cell, xs, *shuffled(layer, rng))
    hold(lambda xs: layer(xs)[0], [xs], layer.parameters(), out, backward, rng)


@given(rngs, pairs, small)
def test_lstm_cell(rng, sizes, m):
    cell, xs = nn.LSTMCell(*sizes), rng.normal(size=(2, m, sizes[0]))
    out, backward = through_time(lstm_cell, xs, *shuffled(cell, rng))

    def twice(xs):
        first = cell(xs[0])
        return np.stack([first[0], cell(xs[1], first)[0]])

    hold(twice, [xs], cell.parameters(), out, backward, rng)


def attention(Q, K, V, allowed):
    root = math.sqrt(Q.shape[-1])
    E = np.exp(Q @ K.mT / root) * allowed
    P = E / np.where(allowed.any(-1, keepdims=True), E.sum(-1, keepdims=True), 1)

    def backward(dO):
        dP = dO @ V.mT
        dS = P * (dP - np.sum(dP * P, axis=-1, keepdims=True))
        return dS @ K / root, dS.mT @ Q / root, P.mT @ dO

    return P @ V, backward


@given(rngs, pairs, pairs, flags, flags)
def test_attention(rng, lengths, sizes, causal, as_floats):
    (L, S), (E, F) = lengths, sizes
    arrays, mask = (
        [rng.normal(size=(2, *shape)) for shape in [(L, E), (S, E), (S, F)]],
        rng.random((L, S)) < 0.7,
    )
    out, backward = attention(*arrays, np.tril(mask) if causal else mask)
    mask = np.where(mask, 0, -np.inf) if as_floats else mask
    hold(lambda *qkv: nn.scaled_dot_product_attention(*qkv, mask, 0, causal), arrays, [], out, backward, rng)


@given(rngs, small, small, small)
def test_multihead_attention(rng, heads, size, length):
    layer, x = nn.MultiheadAttention(heads * size, heads), rng.normal(size=(length, heads * size)) / 3
    (W, b, Wo, bo), padding = shuffled(layer, rng), rng.random(length) < 0.3
    apart = lambda a: a.reshape(length, heads, size).swapaxes(0, 1)
    together = lambda a: a.swapaxes(0, 1).reshape(length, -1)
    attended, inner = attention(*map(apart, np.hsplit(x @ W.T + b, 3)), ~padding)

    def backward(dout):
        dz = np.hstack([together(d) for d in inner(apart(dout @ Wo))])
        return dz @ W, dz.T @ x, dz.sum(0), dout.T @ together(attended), dout.sum(0)

    out = together(attended) @ Wo.T + bo
    hold(lambda x: layer(x, x, x, padding)[0], [x], layer.parameters(), out, backward, rng)
