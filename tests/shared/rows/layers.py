"""Convolution, pooling, normalisation and the normal distribution function, against their definitions."""

import functools
import math

import numpy as np

from autograd.ops.convolution import conv, conv_transposed, conv_weight
from autograd.ops.gaussian import normal_cdf
from autograd.ops.normalization import normalize
from autograd.ops.pooling import max_pool, max_unpool, pool_argmax, pool_take, sum_pool, sum_unpool
from tests.shared import by_hand
from tests.shared.table import real, row


def defined(op, *args, **settings):
    reference = functools.partial(getattr(by_hand, op.name), **settings)
    row(op.name, functools.partial(op, **settings), *args, reference=reference)


plain = {"stride": (1, 1), "padding": ((1, 0), (0, 1)), "dilation": (1, 1), "groups": 1}
defined(conv, real(2, 1, 3, 2), real(2, 1, 2, 2), **plain)
grouped = {"stride": (2,), "padding": ((1, 2),), "dilation": (2,), "groups": 2}
defined(conv, real(1, 4, 5), real(2, 2, 2), **grouped)
defined(conv_transposed, real(1, 2, 3), real(2, 2, 2), size=(5,), **grouped)
defined(conv_weight, real(1, 4, 5), real(1, 2, 3), size=(2,), **grouped)

window = {"kernel": (2, 2), "stride": (1, 2), "padding": ((0, 0), (1, 0)), "dilation": (1, 1)}
places = np.array([[[[1, 2], [3, 0]], [[3, 3], [1, 1]]]], np.uint8)
distinct = (
    np.array([3, 8, 1, 11, 5, 14, 0, 17, 9, 6, 2, 13, 16, 4, 10, 7, 15, 12]).reshape(1, 2, 3, 3) / 6 - 1
)
defined(sum_pool, real(1, 2, 3, 3), **window)
defined(sum_unpool, real(1, 2, 2, 2), size=(3, 3), **window)
defined(max_pool, distinct, **window)
defined(max_unpool, real(1, 2, 2, 2), places, size=(3, 3), **window)
defined(pool_take, real(1, 2, 3, 3), places, **window)
row(
    "pool_argmax",
    lambda x: pool_argmax(x, max_pool(x, **window), **window),
    distinct,
    reference=lambda x: by_hand.patches(x, fill=-np.inf, **window).argmax(2).astype(np.uint8),
)

for shape, axis in [((2, 4), (1,)), ((4, 2), (0,)), ((2, 2, 3), (0, 2))]:
    defined(normalize, real(*shape), axis=axis, eps=0.1)

row(
    "normal_cdf",
    normal_cdf,
    2 * real(2, 3),
    reference=lambda z: np.vectorize(math.erfc, [z.dtype])(-z / math.sqrt(2)) / 2,
)
