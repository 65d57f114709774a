"""What a picture says about each value and each operation."""

import collections

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor, derive, draw, no_grad, primitive
from autograd.ops import OPS
from autograd.pictures.palette import LIGHT
from tests.pictures.models import cnn, gpt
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


def test_an_infinity_is_flagged_only_if_it_reaches_the_result():
    z, mask = T([1.0, 2.0], "z"), Tensor([0, -np.inf], name="mask")
    assert Read(nn.softmax(z + mask)[0], backward=True)["mask"] == ["(2,)", "[0, −∞]"]
    assert Read((z + mask).sum())["mask"][-1] == "infinite value"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_infinity_that_spoils_only_a_gradient_is_flagged():
    y = np.tanh(T(1.0, "w") * Tensor(np.inf, name="x"))
    assert Read(y)["x"] == ["∞"]
    read = Read(y, backward=True)
    assert (read["x"][-1], read["w"][-1]) == ("infinite value", "NaN grad")


@pytest.mark.parametrize("depth", [1, None])
@pytest.mark.parametrize("build", [cnn, gpt, lambda: gpt(1, d=32, length=16)])
def test_a_healthy_model_raises_no_alarm(build, depth):
    loss, names = build()
    loss.backward()
    dot = draw(loss, names, depth=depth, max_steps=None).dot
    assert LIGHT["fault"] not in dot and LIGHT["vanishing"] not in dot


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
        (lambda a, b: a - (-1), ["a − (−1)"]),
        (lambda a, b: np.stack([a, b], axis=1), ["stack", "(a, b)", "axis=1"]),
        (lambda a, b: a.sum(axis=0), ["sum", "axis=0"]),
        (lambda a, b: a[1:, 0], ["[1:, 0]"]),
        (lambda a, b: a.at[:, :].set(b), ["a with [:, :] = b"]),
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


def test_a_made_up_name_means_the_same_in_the_formulas():
    W, X = T(np.ones((2, 3)), "W"), Tensor(np.ones((3, 5)), name="X")
    shared = W @ X + 1
    J = (shared.sum(axis=0) * np.tanh(shared)).sum()
    [name] = [name for name, formula in derive(J).items() if formula == "W @ X + 1"]
    assert Read(J).arrows()["t1 + 1", name] == 1
    assert Read(J)[name] == ["2×5", "all 4"]


@pytest.mark.parametrize(
    ("function", "written"),
    [
        (lambda a, b: np.tanh(a @ b.T + 1), "tanh(a @ b.T + 1)"),
        (lambda a, b: (a - (a - b)) * b, "(a − (a − b)) × b"),
        (lambda a, b: a / (a * b), "a / (a × b)"),
        (lambda a, b: -((a + b) ** 2), "−((a + b) ** 2)"),
        (lambda a, b: (-a) ** 2, "(−a) ** 2"),
        (lambda a, b: (a + b).T @ a[::-1], "(a + b).T @ a[::-1]"),
        (lambda a, b: (a * b)[0], "(a × b)[0]"),
    ],
)
def test_only_named_writes_the_steps_between_as_one(function, written):
    read = Read(function(T(np.ones((2, 2)), "a"), T(np.ones((2, 2)), "b")).named("y"), only_named=True)
    assert read.titles("operation") == [written]
    assert read.titles("intermediate") == ["y"]


def test_only_named_keeps_the_arrows_of_a_shared_unnamed_value():
    x = T(1.0, "x")
    e = np.exp(x)
    read = Read({"u": e + 1, "v": e * 2}, only_named=True)
    assert set(read.arrows()) == {
        ("x", "exp(x) + 1"),
        ("exp(x) + 1", "u"),
        ("x", "exp(x) × 2"),
        ("exp(x) × 2", "v"),
    }


# Writes and views


def test_a_write_is_a_step_from_the_old_value_to_the_new():
    x, lap = T(np.arange(4.0)), T([10.0, 20.0])
    u = x * 2
    u[1:-1] += lap
    read = Read(u, locals(), backward=True, width=None)
    assert set(read.titles("operation")) == {"x × 2", "[1:-1]", "+", "u#1 with [1:-1] = t3"}
    assert (read["u#1"][1], read["u#2"][1]) == ("0 to 6", "0 to 24")
    assert read["lap"][-1] == "grad norm 1.4"


def test_a_view_shows_what_was_written_to_its_base():
    u = T(np.zeros(3), "x") * 1
    ends = u[::2]
    u[0] = T(7.0, "v")
    read = Read(ends, locals(), width=None)
    assert read["ends"] == ["(2,)", "[7, 0]"]
    assert read.arrows()["u#2", "[::2]"] == 1


def test_a_loop_of_writes_is_folded():
    x = T(np.arange(200.0))
    out = np.zeros_like(x)
    for i in range(200):
        out[i] = x[i] ** 2
    read = Read(out, {"x": x, "out": out}, backward=True)
    assert read.titles("fold")
    assert read["out#201"][1] == "0 to 39601"


# Several results


@pytest.mark.parametrize("only_named", [False, True])
def test_an_operation_with_two_results_has_an_arrow_to_each(only_named):
    @primitive
    def both(x):
        return np.sin(x), np.cos(x)

    both.defvjp(lambda g, out, x: g[0] * out[1] - g[1] * out[0])
    x = T(0.0)
    s, c = both(x)
    read = Read((3 * s + c).named("y"), locals(), backward=True, only_named=only_named)
    assert read.arrows()["x", "both"] == read.arrows()["both", "s"] == read.arrows()["both", "c"] == 1
    assert (read["s"], read["c"], read["x"]) == (["0", "grad 3"], ["1", "grad 1"], ["0", "grad 3"])
    assert "s, c = both(x)" in read.picture.html
    assert Read(both(x)[1] * 2, {"x": x}, only_named=True).titles("operation") == ["both(x)[1] × 2"]


@pytest.mark.parametrize("gather", [tuple, list, lambda results: dict(zip("uv", results))])
def test_several_results_share_a_picture_and_their_gradients_add_up(gather):
    x = T(2.0, "x")
    u, v = x * 3, x * x
    read = Read(gather([u, v]), locals(), backward=True)
    assert (read["u"], read["v"], read["x"]) == (["6", "grad 1"], ["4", "grad 1"], ["2", "grad 7"])
    assert "those of (u + v)" in read.legend
    assert x.grad is None


def test_a_result_that_leads_to_the_loss_shows_the_losss_gradient():
    L, names = neuron()
    assert Read({"logit": names["z"], "loss": L}, backward=True)["logit"] == ["−0.25", "grad −0.5622"]


def test_a_result_may_be_a_leaf_that_nothing_uses():
    assert Read([T(1.0, "a") * 2, T(5.0, "b")])["b"] == ["5"]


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
