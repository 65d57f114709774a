"""A layer with running statistics, through `fit`, early stopping, `save` and `cross_validate`."""

import numpy as np
import pytest

import nn
from tests.nn.common import assert_same_state


class Normalise(nn.Module):
    buffers = ("mean", "var", "batches")
    needs_batch = True

    def __init__(self):
        self.reset_parameters()

    def reset_parameters(self):
        self.mean, self.var, self.batches = np.zeros(5), np.ones(5), 0

    def forward(self, x):
        mean, var = (x.mean(0), x.var(0)) if self.training else (self.mean, self.var)
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * mean.detach()
            self.var = 0.9 * self.var + 0.1 * var.detach() * (len(x) / (len(x) - 1))
            self.batches += 1
        return (x - mean) / np.sqrt(var + 1e-5)


def build():
    return nn.Sequential(nn.Linear(4, 5, bias=False, rng=0), Normalise(), nn.Linear(5, 3, rng=1))


@pytest.mark.parametrize("jit", [False, True])
def test_early_stopping_restores_them_and_a_file_keeps_them(jit, blobs, tmp_path):
    (X, y), model, twin = blobs, build(), build()
    history = nn.fit(model, X, y, validation=(X, (y + 1) % 3), patience=2, lr=0.1, rng=0, jit=jit)
    nn.fit(twin, X, y, epochs=history.best_epoch, lr=0.1, rng=0, jit=False)
    assert history.compiled == jit and model[1].batches == 3 * history.best_epoch < history.iterations
    nn.save(model, tmp_path / "model")
    assert_same_state(nn.load(build(), tmp_path / "model"), twin, 1e-12)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(("rows", "iterations"), [(65, 2), (33, 1), (66, 3)])
def test_a_last_single_row_joins_the_batch_before(rows, iterations, jit, blobs):
    model = build()
    history = nn.fit(model, blobs[0][:rows], blobs[1][:rows], epochs=3, jit=jit)
    assert history.stopped == "epochs" and model[1].batches == history.iterations == 3 * iterations


def test_each_fold_starts_them_anew(blobs):
    model = build()
    model[1].mean = np.full(5, 1e9)
    assert nn.cross_validate(model, *blobs, k=3, lr=0.1, epochs=10).mean > 0.85
    assert (model[1].mean == 1e9).all()
