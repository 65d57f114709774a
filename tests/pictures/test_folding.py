"""Layers, folds and rows: how a large graph is made to fit."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nn
from tests.pictures.models import cnn, gpt, loop, scalar_network, scanned
from tests.pictures.reader import Read, T, network


def tangle(steps, seed=0):
    """A graph of `steps` operations with no pattern, each of which leads to the result."""
    pick = random.Random(seed).choice
    values = [T(i / 10) for i in range(10)]
    for _ in range(steps):
        values.append(pick([np.subtract, np.maximum, np.minimum, np.arctan2])(values[-1], pick(values)))
    return values[-1]


def folded(read):
    """How many operations the picture says that it left out."""
    said = re.search(r"([\d,]+) of [\d,]+ operations are folded", read.legend)
    return int(said[1].replace(",", "")) if said else 0


def test_layers_are_boxed():
    assert Read(*network([3, 4, 2]), width=None).titles("cluster") == ["MLP", "Linear", "ReLU", "Linear"]


def test_layers_collapse_to_a_depth():
    J, names = network([3, 4, 2])
    read = Read(J, names, depth=1, width=None)
    assert read.of_kind("layer") == [["Linear", "16 parameters"], ["ReLU"], ["Linear", "10 parameters"]]
    assert read.titles("cluster") == ["MLP"]
    assert read.arrows()["Z1", "ReLU"] == 1
    whole = Read(J, names, depth=0)
    assert whole.of_kind("layer") == [["MLP", "26 parameters"]]
    assert whole.arrows()["X", "MLP"] == 1


def test_a_users_module_is_boxed_and_its_parameters_are_named():
    class Scale(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(2.0)

        def forward(self, x):
            return self.gain * x

    model = Scale()
    read = Read(model(model(np.ones(3))), locals(), width=None)
    assert read.titles("cluster") == ["Scale", "Scale"]
    assert read.titles("parameter") == ["model.gain"]


def test_a_module_with_two_results_is_one_block():
    class Cell(nn.Module):
        def forward(self, x):
            return np.sin(x).named("s"), np.cos(x).named("c")

    s, c = Cell()(T(1.0))
    read = Read(s * c, depth=0)
    assert read.titles("layer") == ["Cell"]
    assert read.arrows()["Cell", "s"] == read.arrows()["Cell", "c"] == 1


def test_a_long_loop_is_folded_and_says_so():
    read = Read(loop(3000))
    assert read.titles("fold") == ["2,998 repeats folded"]
    assert sorted(read.titles("operation")) == ["tanh", "tanh", "×", "×"]
    assert "5,996 of 6,000 operations are folded" in read.legend


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("rounds", [3, 50])
def test_a_scan_is_one_round_and_a_fold(rounds, shape):
    read = Read(*scanned(rounds, shape), width=None)
    assert read.titles("cluster") == ["scan"]
    assert read.titles("operation").count("tanh") == 1
    assert read.titles("fold") == [f"{rounds - 1} repeats folded"]


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("activation", [np.tanh, lambda z: 1 / (1 + np.exp(-z))])
def test_a_network_of_scalars_folds_into_examples_layers_and_neurons(activation, interleaved):
    read = Read(*scalar_network(activation=activation, interleaved=interleaved), width=None)
    assert read.titles("cluster") == ["example 1", "layer 1", "neuron 1"]
    blocks = {title: lines for title, *lines in read.of_kind("layer")}
    assert set(blocks) == {
        *[f"{x} {i}" for x in ("neuron", "example") for i in (2, 3, 4)],
        "layer 2",
        "layer 3",
    }
    assert blocks["layer 2"] == ["4 neurons", "20 parameters"]
    assert blocks["example 4"] == ["3 layers", "the same 41 parameters"]
    assert not folded(read)
    assert sum(title.endswith("** 2") for title in read.titles("operation")) == 4


def test_a_wide_network_of_scalars_on_many_examples_stays_small():
    read = Read(*scalar_network((2, 16, 16, 1), examples=8))
    assert {"neuron", "example"} <= {lines[1] for lines in read.of_kind("fold")}


@pytest.mark.parametrize("build", [cnn, lambda: gpt(4), lambda: gpt(12)])
def test_a_model_fits_a_slide_at_depth_one(build):
    loss, names = build()
    loss.backward()
    read = Read(loss, names, depth=1)
    assert int(read.root.get("height")) <= 720
    assert int(read.root.get("width")) <= 1280


def test_a_larger_limit_shows_more():
    h = loop(100)
    assert folded(Read(h)) > folded(Read(h, max_steps=100)) > folded(Read(h, max_steps=200)) == 0


@given(st.integers(1, 120), st.integers(1, 30), st.integers(0, 99), st.booleans())
def test_every_operation_is_drawn_or_counted(steps, limit, seed, backward):
    read = Read(tangle(steps, seed).named("y"), max_steps=limit, backward=backward)
    assert len(read.titles("operation")) + folded(read) == steps
    assert len(read.titles("operation", "fold")) <= limit
    assert read["y"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: tangle(5000),
        lambda: np.stack([T(1.0) for _ in range(5000)]).sum(),
        lambda: np.concatenate([T([1.0]) for _ in range(5000)]).sum(),
        lambda: sum(T(1.0) * T(2.0) for _ in range(2500)),
    ],
)
def test_a_large_graph_makes_a_small_picture(build):
    read = Read(build(), backward=True)
    assert read.titles("fold")
    assert len(read.shapes) < 400


def test_a_fold_does_not_hide_a_fault():
    h = T(1.0)
    for step in range(100):
        h = np.fmax(h + (np.nan if step == 50 else 1), 0)
    assert "NaN inside" in Read(h).of_kind("fold")[0]


def test_a_collapsed_layer_does_not_hide_a_vanishing_gradient():
    J, names = network([4] * 16, "sigmoid")
    J.backward()
    linear = [lines for lines in Read(J, names, depth=1).of_kind("layer") if lines[0] == "Linear"]
    assert sum("vanishing inside" in lines for lines in linear) in range(1, len(linear))


@pytest.mark.parametrize("max_steps", [40, None])
def test_a_deep_network_fits_a_notebook(max_steps):
    read = Read(*network([4] * 31), max_steps=max_steps)
    assert read["W1"] and read["W30"]
    assert int(read.root.get("width")) < 1100
    assert read.root.get("viewBox") and "max-width:100%" in read.root.get("style")


def test_a_row_starts_by_repeating_what_it_needs():
    J, names = network([3, 4, 4, 1])
    assert {"A1", "A2"} <= set(Read(J, names).titles("reminder"))
    assert not Read(J, names, width=None).titles("reminder")
