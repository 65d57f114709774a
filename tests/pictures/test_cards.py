"""What a picture says about each value and each operation."""

import collections

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor, draw, no_grad, primitive
from autograd.ops import OPS
from tests.pictures.reader import AWKWARD_NAMES, Read, T, network, neuron
from tests.shared.samples import samples_of


def test_the_kinds_differ_and_are_in_the_legend():
    read = Read(*neuron())
    assert sorted(read.titles("parameter")) == ["b", "w1", "w2"]
    assert sorted(read.titles("data")) == ["x1", "x2", "y"]
    assert {"z", "a", "L"} <= set(read.titles("intermediate"))
    assert sorted(read.titles("operation")) == ["+", "+", "log loss", "×", "×", "σ"]
    assert read.legend.startswith("parameter data intermediate operation")


def test_a_scalar_shows_its_value_and_after_backward_its_gradient():
    L, names = neuron()
    assert Read(L, names)["w1"] == ["0.5"]
    L.backward()
    read = Read(L, names)
    assert read["w1"] == ["0.5", "grad −1.124"]
    assert read["z"] == ["−0.25", "grad −0.5622"]
    assert read["a"] == ["0.4378", "grad −2.284"]
    assert read["x1"] == ["2"]


@pytest.mark.parametrize(
    ("value", "lines"),
    [
        (np.arange(-1.0, 5).reshape(2, 3), ["2×3", "−1 to 4"]),
        (np.zeros(5), ["(5,)", "all 0"]),
        ([1, 2], ["(2,)", "[1, 2]"]),
        (np.arange(6) > 3, ["(6,)", "2 true"]),
        (np.zeros((0, 2)), ["0×2", "[]"]),
        (np.float32([0, 1, 2, np.nan]), ["(4,)", "0 to 2", "NaN value"]),
        (49998.0, ["49998"]),
        (-1.2345e-12, ["−1.23e−12"]),
        (-np.inf, ["−∞", "infinite value"]),
    ],
)
def test_summaries(value, lines):
    assert Read(Tensor(value, name="v"))["v"] == lines


def test_an_array_shows_the_norm_of_its_gradient():
    w = T(np.ones(4))
    y = (w * np.array([3, 4, 0, 0])).sum()
    y.backward()
    assert Read(y, locals())["w"] == ["(4,)", "all 1", "grad norm 5"]


@pytest.mark.parametrize(
    ("function", "x", "flag"),
    [
        (np.sqrt, 0.0, "infinite grad"),
        (lambda x: np.sqrt(x) ** 2, 0.0, "NaN grad"),
        (np.tanh, 10.0, "vanishing"),
        (nn.relu, -1.0, "zero grad"),
        (np.tanh, 0.0, "grad 1"),
    ],
)
def test_gradients_that_went_wrong_are_flagged(function, x, flag):
    y = function(T(x, "x"))
    y.backward()
    assert Read(y)["x"][-1] == flag


def test_the_threshold_for_vanishing_can_be_set():
    y = T(1.0, "x") * 0.001
    y.backward()
    assert "vanishing" not in Read(y)["x"]
    assert "vanishing" in Read(y, vanishing=0.01)["x"]


def test_gradients_are_this_graphs_whatever_ran_since():
    w = T(1.0, "w")
    first, second, third = w * 2, w * 3, w * 4
    first.backward()
    second.backward()
    assert Read(first)["w"] == ["1", "grad 2"]
    assert Read(third)["w"] == ["1"]


def test_part_of_a_graph_shows_the_gradients_of_the_whole():
    L, names = neuron()
    L.backward()
    assert Read(names["z"], names)["z"] == ["−0.25", "grad −0.5622"]


def test_values_are_those_that_the_forward_pass_saw():
    w = T(3.0)
    y = w * w
    y.backward()
    w.data -= 0.1 * w.grad
    assert Read(y, locals())["w"] == ["3", "grad 6"]


def test_large_arrays_keep_their_shapes_after_backward():
    J, names = network([3, 4, 1], examples=2000)
    before = Read(J, names)
    J.backward()
    after = Read(J, names)
    assert len(before["Z1"]) == 2
    assert after["Z1"] == ["2000×4"]
    assert after["W1"][-1].startswith("grad norm")
    assert "released" in after.legend
    assert "released" not in before.legend


def test_drawing_changes_no_tensor():
    L, names = neuron()
    assert draw(L, names, backward=True).html
    assert [names[name].grad for name in ("w1", "z", "a", "L")] == [None] * 4
    assert names["z"].name is None
    L.backward()
    assert draw(L, names, backward=True).html
    assert names["b"].grad == pytest.approx(names["a"].item() - 1)


def test_a_result_without_a_graph_is_one_card():
    with no_grad():
        y = T(2.0) * 3
    assert Read(y, locals(), backward=True)["y"] == ["6"]


# Identity


def test_a_leaf_used_twice_is_one_card_with_two_arrows():
    w = T(3.0, "w")
    read = Read(w * w)
    assert read.titles("parameter") == ["w"]
    assert read.arrows()["w", "×"] == 2


def test_a_plain_array_is_one_card_unless_it_was_refilled():
    X, w = np.ones(2), T(1.0)
    assert Read(w * X + X, locals()).titles("data") == ["X"]
    first = w * X
    X[:] = 2
    read = Read(first + X, locals())
    assert (read["X#1"][1], read["X#2"][1]) == ("[1, 1]", "[2, 2]")


def test_equal_leaves_stay_apart():
    assert len(Read(T(1.0) + T(1.0)).titles("parameter")) == 2


@pytest.mark.parametrize(
    ("function", "lines"),
    [
        (lambda a, b: a - b, ["a − b"]),
        (lambda a, b: b - a, ["b − a"]),
        (lambda a, b: a @ b, ["a @ b"]),
        (lambda a, b: b @ a.T, ["b @ a.T"]),
        (lambda a, b: b / a, ["b / a"]),
        (lambda a, b: 1 - a, ["1 − a"]),
        (lambda a, b: (-2) ** a, ["(−2) ** a"]),
        (lambda a, b: np.arctan2(b, a), ["arctan2", "(b, a)"]),
        (lambda a, b: a.sum(axis=0), ["sum", "axis=0"]),
        (lambda a, b: a[1:, 0], ["[1:, 0]"]),
        (lambda a, b: a.at[:, :].set(b), ["a.at[:, :].set(b)"]),
    ],
)
def test_an_operation_says_which_operand_is_which(function, lines):
    assert Read(function(T(np.ones((2, 2)), "a"), T(np.ones((2, 2)), "b"))).of_kind("operation") == [lines]


# Names


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_a_name_is_shown_literally(name):
    read = Read(np.exp(T(1.0, "other") - T(2.0, name)).named(name + "!") * 2, backward=True)
    assert read[name][0] == "2"
    assert f"other − {name}" in read.titles("operation")
    assert any(label.endswith(f" × {name}!") for label in read.titles("derivative"))


def test_control_characters_are_spelled_out():
    assert Read(T(1.0, "a\0b\n\ud800")).titles("parameter") == ["a\\x00b\\n\\ud800"]


def test_a_tensors_own_name_comes_before_a_variables():
    w = T(1.0, "weight")
    assert Read(w * 2, locals()).titles("parameter") == ["weight"]


def test_names_are_found_in_lists_dicts_tuples_and_models():
    class Unit:
        def __init__(self):
            self.w = [T(1.0)]

        def parameters(self):
            return self.w

    layers, params, pair = [Unit()], {"b": T(2.0)}, collections.namedtuple("Pair", "left")(T(3.0))
    layers.append(layers)
    y = layers[0].w[0] + params["b"] + pair.left
    assert sorted(Read(y, locals()).titles("parameter")) == ["layers[0].w[0]", "pair.left", 'params["b"]']


def test_a_data_frame_is_named_like_an_array():
    table = pd.DataFrame(np.ones((4, 3)))
    assert Read(T(np.ones(4)) @ table, locals()).titles("data") == ["table"]


def test_made_up_names_avoid_the_users():
    t1 = T(1.0)
    assert Read(np.exp(t1), {"t1": t1}).titles("intermediate") == ["t2"]


# The backward pass


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (lambda a, b: a * b, {"g × a", "g × b"}),
        (lambda a, b: a - b, {"g × 1", "g × (−1)"}),
        (lambda a, b: np.tanh(a), {"g × (1 − y²)"}),
        (lambda a, b: nn.sigmoid(a), {"g × y × (1 − y)"}),
        (lambda a, b: np.log(a), {"g / a"}),
        (lambda a, b: a / np.sqrt(8.0), {"g / 2.828"}),
        (lambda a, b: a @ b, {"g @ b.T", "a.T @ g"}),
        (lambda a, b: a @ b.T, {"g @ b", "g.T @ a"}),
        (lambda a, b: a * b.detach().named("c"), {"g × c"}),
    ],
)
def test_backward_arrows_carry_the_local_derivatives(function, labels):
    y = function(T(np.ones((2, 2)), "a"), T(np.ones((2, 2)), "b")).named("y")
    assert set(Read(y, backward=True).titles("derivative")) == labels
    assert not Read(y).titles("derivative")


def test_a_scalar_derivative_is_also_given_as_a_number():
    read = Read(*neuron(), backward=True)
    assert ["g × a × (1 − a)", "= g × 0.2461"] in read.of_kind("derivative")
    assert read["w1"] == ["0.5", "grad −1.124"]


def test_the_upstream_gradient_is_not_confused_with_a_users_g():
    assert Read(T(1.0) * Tensor(9.8, name="g"), backward=True).titles("derivative") == ["δ × g"]


def test_a_users_primitive_is_drawn_with_its_own_rule():
    @primitive
    def cube(x):
        return x**3

    cube.defvjp(lambda g, out, x: g * 3 * x**2)
    read = Read(cube(T(2.0, "x")), backward=True)
    assert read.titles("operation") == ["cube"]
    assert read["x"] == ["2", "grad 12"]
    assert "x²" in read.titles("derivative")[0]


@pytest.mark.parametrize("operation", sorted(OPS))
def test_every_operation_can_be_drawn_both_ways(operation):
    sample = samples_of(operation)[0]
    y = sample.function(*sample.tensors()).sum().named("y")
    read = Read(y, backward=True)
    assert read["y"]
    assert bool(read.titles("derivative")) == y.requires_grad
    assert "no rule" not in read.titles("derivative")
    assert "NaN" not in read.picture.html
