import functools

import numpy as np
import pytest

import nn
from autograd import Tensor
from tests.nn.common import assert_same_state


def test_the_figures_are_those_of_a_pass_by_hand(blobs):
    X, y = blobs
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 5), np.tanh, nn.Linear(5, 3))
    model[0].bias.data = [-99, -99, 0, 0, 0, 0, 0, 0]
    report = nn.layer_report(model, X, y)
    outputs = [X]
    for layer in model:
        outputs.append(layer(outputs[-1]))
    loss = nn.cross_entropy(outputs[-1], y)
    loss.backward()
    assert [row.name for row in report.layers] == ["0 Linear", "1 ReLU", "2 Linear", "3 tanh", "4 Linear"]
    assert [row.parameters for row in report.layers] == [40, 0, 45, 0, 18] and report.loss == loss.item()
    for row, out in zip(report.layers, outputs[1:]):
        found = row.activations.mean, row.activations.std, row.gradients.mean, row.gradients.std
        assert found == pytest.approx((out.data.mean(), out.data.std(), out.grad.mean(), out.grad.std()))
        assert row.shape == out.shape and row.activations.histogram[0].sum() == out.size
    assert (report.layers[1].dead, report.layers[3].saturated) == (0.25, (abs(outputs[4].data) > 0.98).mean())
    assert "25% dead" in str(report)


def with_bias(model, value):
    model[0].bias.data = np.full(model[0].bias.shape, value)
    return model


class Spare(nn.Module):
    def __init__(self):
        self.used, self.spare = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        return self.used(x)


DEEP = [4, *[32] * 8, 3]
LARGE = functools.partial(nn.init.normal, std=1)


@pytest.mark.parametrize(
    ("build", "finding"),
    [
        (lambda: nn.MLP(DEEP), "Nothing looks wrong"),
        (lambda: nn.MLP(DEEP, "tanh", dropout=0.1), "Nothing looks wrong"),
        (lambda: nn.MLP(DEEP, "sigmoid"), "Gradients vanish"),
        (lambda: nn.MLP(DEEP, init="normal"), "Activations vanish"),
        (lambda: nn.MLP(DEEP, init=LARGE), "Gradients explode"),
        (lambda: nn.MLP(DEEP, "tanh", init=LARGE), "are saturated"),
        (lambda: nn.MLP([4, 8, 3], "tanh", init="zeros"), "0 Linear are all alike"),
        (lambda: with_bias(nn.MLP([4, 8, 3]), -20), "1 ReLU are dead"),
        (lambda: with_bias(nn.MLP([4, 8, 3]), np.nan), "0 Linear gives NaN"),
        (lambda: nn.MLP([4, 3]).append(lambda z: np.sqrt(z * 0)), "not finite from 0 Linear"),
        (lambda: nn.Sequential(lambda x: 1000 * x, nn.Linear(4, 3)), "scale the features"),
        (Spare, "No gradient reaches spare.weight, spare.bias"),
    ],
)
def test_what_looks_wrong_is_named(build, finding, blobs):
    assert finding in str(nn.layer_report(build(), *blobs))


def test_the_model_is_left_as_it_was(blobs):
    class Counting(nn.Module):
        buffers = ("calls",)
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x

    model = nn.Sequential(nn.StandardScaler(), nn.MLP([4, 5, 3], dropout=0.5), Counting(), np.sin).eval()
    bias = model[1][0].bias
    bias.grad = np.ones(5)
    state, text, random = model.state_dict(), repr(model), nn.randomness.generator().bit_generator.state
    nn.layer_report(model, *blobs)
    assert_same_state(model, state)
    assert repr(model) == text and not model.training and "forward" not in vars(model[2])
    assert [p for p in model.parameters() if p.grad is not None] == [bias] and (bias.grad == 1).all()
    assert nn.randomness.generator().bit_generator.state == random


def test_a_layer_that_runs_twice_or_gives_several_results(blobs):
    class Pair(nn.Module):
        def forward(self, x):
            return 2 * x, Tensor(0.0)

    shared = nn.Linear(4, 4)
    report = nn.layer_report(nn.Sequential(shared, shared, Pair(), lambda out: out[0][:, :3]), *blobs)
    assert [row.activations.histogram[0].sum() for row in report.layers] == [720, 360, 270]


def test_the_plot_has_two_histograms_for_each_layer(blobs, tmp_path):
    figure = nn.layer_report(nn.MLP([4, 5, 3], init="zeros"), *blobs).plot(tmp_path / "layers.png")
    assert sum(len(ax.patches) for ax in figure.axes) == 6 and (tmp_path / "layers.png").stat().st_size


def test_unscaled_pixels_are_not_taken_for_a_vanishing_signal():
    layers = [nn.Conv2d(1, 4, 3, rng=0), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 2, rng=0)]
    images = np.random.default_rng(0).integers(256, size=(8, 1, 4, 4), dtype=np.uint8)
    (finding,) = nn.layer_report(nn.Sequential(*layers), images, [0, 1] * 4).findings
    assert "scale the features" in finding
