"""Optimizers, clipping, schedules and losses agree with PyTorch's, over random settings."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.optim import lr_scheduler

import nn
from autograd import Tensor, jit


def both(*arrays):
    return [Tensor(x, requires_grad=True) for x in arrays], [
        torch.tensor(x, requires_grad=True) for x in arrays
    ]


def settings(name, rng):
    choices = {"lr": [0.003, 0.05], "weight_decay": [0, 0.2]} | {
        "SGD": {"momentum": [0.5, 0.9], "nesterov": [False, True]},
        "RMSprop": {
            "alpha": [0.8, 0.99],
            "eps": [1e-8, 0.01],
            "momentum": [0, 0.6],
            "centered": [False, True],
        },
    }.get(name, {"betas": [(0.9, 0.999), (0.5, 0.8)], "eps": [1e-8, 0.01]})
    return {key: options[rng.integers(2)] for key, options in choices.items()}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_optimizers_with_groups_and_clipping(name, seed):
    rng = np.random.default_rng(seed)
    ours, theirs = both(rng.normal(size=(2, 3)), rng.normal(size=3), rng.normal(size=()))
    shared, own = settings(name, rng) if seed else {"lr": 0.01}, settings(name, rng)
    limit, order = rng.choice([0.5, 100]), rng.choice([1, 2, 3, math.inf])

    def run(params, optimizers, clip, wrap):
        groups = [{"params": params[:2]}, {"params": params[2:], **own}]
        optimizer = getattr(optimizers, name)(groups, **shared)

        @wrap
        def step():
            optimizer.zero_grad()
            (((params[0] @ params[1]) * params[2] - 1) ** 2).sum().backward()
            norm = clip(params, limit, order)
            optimizer.step()
            return norm

        norms = []
        for t in range(10):
            if t == 6:
                optimizer.param_groups[t % 2]["lr"] *= 0.5
            norms.append(float(step()))
        return norms

    norms = run(ours, nn, nn.clip_grad_norm_, jit if seed % 4 == 1 else lambda f: f)
    np.testing.assert_allclose(norms, run(theirs, torch.optim, torch.nn.utils.clip_grad_norm_, lambda f: f))
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose(a.data, b.detach().numpy(), rtol=1e-9)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop"])
def test_default_settings(name):
    ours, theirs = both(np.ones(2))
    group, expected = getattr(nn, name)(ours).param_groups[0], getattr(torch.optim, name)(theirs).defaults
    assert all(group[key] == expected[key] for key in group if key != "params")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.schedules.step(0.1, 3), lambda o: lr_scheduler.StepLR(o, 3)),
        (nn.schedules.exponential(0.1, 0.8), lambda o: lr_scheduler.ExponentialLR(o, 0.8)),
        (nn.schedules.cosine(0.1, 11, 0.02), lambda o: lr_scheduler.CosineAnnealingLR(o, 11, 0.02)),
        (nn.schedules.warmup(0.1, 4), lambda o: lr_scheduler.LinearLR(o, 1 / 4, total_iters=3)),
    ],
)
def test_schedules(ours, theirs):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 0.1)
    scheduler = theirs(optimizer)
    for step in range(12):
        assert ours(step) == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-12)
        optimizer.step()
        scheduler.step()


def assert_same_loss(ours, theirs, output):
    (a,), (b,) = both(output)
    mine, other = ours(a), theirs(b)
    np.testing.assert_allclose(mine.data, other.detach().numpy(), rtol=1e-12, strict=True)
    upstream = np.random.default_rng(0).normal(size=mine.shape)
    mine.backward(upstream)
    other.backward(torch.tensor(upstream))
    np.testing.assert_allclose(a.grad, b.grad.numpy(), atol=1e-13)


REDUCTIONS = ["mean", "sum", "none"]


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize(
    ("name", "options"), [("l1_loss", {}), ("huber_loss", {}), ("huber_loss", {"delta": 0.5})]
)
def test_losses_of_values(name, options, reduction):
    output, y = np.array([[0.0, 0.5, -0.5], [1, -3, 0.2]]), np.zeros((2, 3))  # each kink is among them
    assert_same_loss(
        lambda a: getattr(nn, name)(a, y, reduction, **options),
        lambda a: getattr(functional, name)(a, torch.tensor(y), reduction=reduction, **options),
        output,
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("margin", [1.0, 0.5])
def test_the_hinge_loss_of_classes(margin, reduction):
    output, y = np.array([[1.0, 0, 0.5], [0.3, -1, 2], [0, 0, 0]]), np.array([0, 1, 2])
    assert_same_loss(
        lambda a: nn.hinge_loss(a, y, reduction, margin=margin),
        lambda a: functional.multi_margin_loss(a, torch.tensor(y), margin=margin, reduction=reduction),
        output,
    )


@pytest.mark.parametrize(
    ("reduction", "smoothing", "ignored", "weighted", "shape"),
    [*itertools.product(REDUCTIONS, [0.0, 0.2, 1.0], [-100, 1], [False, True], [(9, 4), (3, 4, 5)])],
)
def test_cross_entropy_of_labels(reduction, smoothing, ignored, weighted, shape):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(4, size=(shape[0], *shape[2:])), rng.random(4) if weighted else None
    y[0] = ignored
    options = {"reduction": reduction, "label_smoothing": smoothing, "ignore_index": ignored}
    assert_same_loss(
        lambda z: nn.cross_entropy(z, y, axis=1, class_weight=weights, **options),
        lambda z: functional.cross_entropy(
            z, torch.tensor(y), torch.tensor(weights) if weighted else None, **options
        ),
        rng.normal(size=shape),
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_smoothed_cross_entropy_of_probabilities(reduction):
    rng = np.random.default_rng(0)
    y = rng.dirichlet(np.ones(4), size=6)
    assert_same_loss(
        lambda z: nn.cross_entropy(z, y, reduction, label_smoothing=0.3),
        lambda z: functional.cross_entropy(z, torch.tensor(y), reduction=reduction, label_smoothing=0.3),
        rng.normal(size=(6, 4)),
    )
