"""Each of the back end's rewrites: it fires on a small case, whose compiled value is the eager one."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import nn
from autograd import grad
from autograd.compiler.backend.rules.expansions import RULES
from autograd.program.rewrites import REWRITES
from autograd.scipy.linalg import solve_triangular

SQUARE, STACK, IMAGES = (5, 5), (3, 4, 5), (2, 3, 6, 6)
PICKS = np.arange(40) % 7


def slope(function):
    return grad(lambda x: np.sin(function(x)).sum())


def pair(x):
    return np.stack([x[0], x[1] * x[2]])


def convolved(x):
    return nn.conv2d(x, x[..., :2, :2], stride=2)


def pooled(x):
    return nn.max_pool2d(x, 2)


CASES = {
    "move_numbers": ((3,), lambda x: pair(x)[::-1]),
    "scatter_numbers": ((3,), slope(pair)),
    "map_numbers": ((3,), lambda x: np.exp(pair(x)) + x[:2]),
    "sum_numbers": ((3,), lambda x: pair(x).sum()),
    "stacked_product": (STACK, lambda x: x[0, :, 0] @ x),
    "sum_of_products": (STACK, lambda x: (x.mT @ x).sum(0)),
    "solve_by_factors": (SQUARE, lambda x: np.linalg.solve(x.T, x)),
    "inverse_by_factors": (SQUARE, np.linalg.inv),
    "triangular_solve": (SQUARE, lambda x: solve_triangular(x, x)),
    "determinant_by_factors": (SQUARE, np.linalg.det),
    "cholesky_by_factors": (SQUARE, lambda x: np.linalg.cholesky(x @ x.T)),
    "fill_as_constant": (SQUARE, lambda x: np.full_like(x, 3) + x),
    "sliding_window_as_view": (STACK, lambda x: sliding_window_view(x, 2, -2)),
    "correlation_as_sum": ((30,), lambda x: np.convolve(x, x[:4])),
    "position_by_comparing": (STACK, lambda x: x.argmax(1)),
    "convolution_as_products": (IMAGES, convolved),
    "weight_gradient_as_products": (IMAGES, slope(convolved)),
    "transposed_convolution_by_phases": (IMAGES, slope(convolved)),
    "pooling_as_a_loop": (IMAGES, lambda x: nn.avg_pool2d(x, 6)),
    "first_place_of_the_maximum": (IMAGES, slope(pooled)),
    "unpooling_as_a_loop": (IMAGES, slope(pooled)),
    "take_as_choices": (IMAGES, slope(slope(pooled))),
    "transpose_after_map": (STACK, lambda x: np.exp(x.transpose(2, 0, 1)) + x[0, :, 0]),
    "transpose_after_reduction": (STACK, lambda x: x.transpose(2, 0, 1).sum(1)),
    "transpose_after_reshape": (STACK, lambda x: x.transpose(2, 0, 1)[:, None]),
    "transpose_before_outer_product": (SQUARE, lambda x: (x[:, :, None] * x[:, None]).mT),
    "pick_rows_not_columns": ((9, 7), slope(lambda x: x[:, PICKS])),
    "add_small_pieces_in_place": ((20, 3), slope(lambda x: x * x[4])),
    "partition_as_concatenation": ((6, 4), slope(lambda x: x[:, :2] * x[:, 2:])),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(name, native, alike, monkeypatch):
    rule, results = RULES.by_name[name], []

    def watched(program, step):
        results.append(rule(program, step))
        return results[-1]

    swapped = {op: [watched if r is rule else r for r in rules] for op, rules in RULES.by_target.items()}
    monkeypatch.setattr(RULES, "by_target", swapped)
    shape, function = CASES[name]
    first, x = np.random.default_rng(0).normal(size=(2, *shape))
    alike(native(function, first)(x), function(x), 1e-9)
    assert any(results)


def test_every_rule_has_a_case():
    assert set(CASES) == set(RULES.by_name) - set(REWRITES.by_name)
