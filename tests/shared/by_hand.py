"""The operations of the layers as a textbook defines them, an entry at a time."""

import itertools

import numpy as np


def _reads(size, kernel, stride, padding, dilation):
    """The output's size, and each (place in the kernel, output position, input position) that is inside."""
    axes = list(zip(size, kernel, stride, padding, dilation))
    out = [len(range(-a, n + b - d * (k - 1), s)) for n, k, s, (a, b), d in axes]
    reads = []
    for (place, tap), o in itertools.product(enumerate(np.ndindex(*kernel)), np.ndindex(*out)):
        i = [p * s - a + t * d for p, t, (_, _, s, (a, _), d) in zip(o, tap, axes)]
        if all(0 <= j < n for j, n in zip(i, size)):
            reads.append((place, o, i))
    return out, reads


def patches(x, kernel, fill=0, **window):
    """(examples, channels, place in the kernel, *output position)"""
    size, reads = _reads(x.shape[2:], kernel, **window)
    out = np.full((*x.shape[:2], np.prod(kernel), *size), fill, x.dtype)
    for place, o, i in reads:
        out[:, :, place, *o] = x[:, :, *i]
    return out


def added_back(patches, size, **window):
    out = np.zeros((*patches.shape[:2], *size), patches.dtype)
    for place, o, i in _reads(size, **window)[1]:
        out[:, :, *i] += patches[:, :, place, *o]
    return out


def _grouped(x, groups):
    return x.reshape(len(x), groups, -1, *x.shape[2:])


def _filters(w, groups):
    return w.reshape(groups, len(w) // groups, w.shape[1], -1)


def conv(x, w, groups, **window):
    out = np.einsum(
        "ngck...,gfck->ngf...", _grouped(patches(x, w.shape[2:], **window), groups), _filters(w, groups)
    )
    return out.reshape(len(x), len(w), *out.shape[3:])


def conv_transposed(y, w, size, groups, **window):
    spread = np.einsum("ngf...,gfck->ngck...", _grouped(y, groups), _filters(w, groups))
    return added_back(spread.reshape(len(y), -1, *spread.shape[3:]), size, kernel=w.shape[2:], **window)


def conv_weight(x, y, size, groups, **window):
    out = np.einsum(
        "ngck...,ngf...->gfck...", _grouped(patches(x, size, **window), groups), _grouped(y, groups)
    )
    return out.sum(tuple(range(4, out.ndim))).reshape(y.shape[1], -1, *size)


def sum_pool(x, **window):
    return patches(x, **window).sum(2)


def max_pool(x, **window):
    return patches(x, fill=-np.inf, **window).max(2)


def sum_unpool(y, size, **window):
    return added_back(np.stack([y] * np.prod(window["kernel"]), 2), size, **window)


def max_unpool(y, places, size, **window):
    spread = [y * (places == place) for place in range(np.prod(window["kernel"]))]
    return added_back(np.stack(spread, 2), size, **window)


def pool_take(x, places, **window):
    return np.take_along_axis(patches(x, **window), places[:, :, None], 2)[:, :, 0]


def normalize(x, axis, eps):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)
