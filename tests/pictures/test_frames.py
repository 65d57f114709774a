"""What the step-through page says."""

import json
import re

import numpy as np
import pytest

import nn
from autograd import draw
from tests.pictures.models import scalar_network
from tests.pictures.reader import T, network


def steps(*args, **options):
    frames = re.search(r'type="application/json">(.*?)</script>', draw(*args, **options).html)
    return [frame["lines"] + frame["table"] for frame in json.loads(frames[1])]


def words(*args, **options):
    return "\n".join(line for lines in steps(*args, **options) for line in lines)


def numbers(text):
    return [float(x) for x in re.findall(r"-?\d[\d.]*(?:e-?\d+)?", text.replace("−", "-"))]


def test_the_shares_of_a_reused_value_are_added_up():
    w = T(3.0, "w")
    assert steps((w * w).named("y"))[1:] == [
        ["y = w × w", "= 3 × 3 = 9"],
        ["∂y/∂y = 1", "The backward pass starts here."],
        ["∂y/∂w += ∂y/∂y × w", "= 1 × 3 = 3"],
        ["∂y/∂w += ∂y/∂y × w", "= 1 × 3 = 3", "Adding up its 2 shares, ∂y/∂w = 3 + 3 = 6"],
        ["The backward pass is done: every parameter has its gradient.", "∂y/∂w = 6"],
    ]


def test_a_fold_says_what_it_holds_and_gives_its_share():
    w, h = T(1.0, "w"), 0.5
    for _ in range(300):
        h = np.tanh(w * h + 0.001)
    said = words(h.named("h"))
    assert "passes back through 298 repeats of ×, +, tanh (894 operations in all) to w" in said
    *shares, total = numbers(re.search("Adding up its 3 shares, ∂h/∂w = (.*)", said)[1])
    h.backward()
    assert len(shares) == 3
    assert sum(shares) == pytest.approx(total, 1e-3) == pytest.approx(w.grad, 1e-3)


@pytest.mark.parametrize("options", [{}, {"max_steps": 12}, {"depth": 1}, {"only_named": True}])
def test_every_sum_of_shares_adds_up(options):
    sums = re.findall(
        r"(?:[Ss]o far|in all|shares, \S+ =) (.* \+ .* = .*)", words(*scalar_network(), **options)
    )
    assert sums
    for *shares, total in map(numbers, sums):
        assert sum(shares) == pytest.approx(total, abs=1e-3 * sum(map(abs, shares)))


def test_a_shared_unnamed_value_is_counted_once():
    e = T(1.0, "x") * 2
    y = (e + 1).named("u") + (e * 3).named("v")
    assert "∂y/∂x = 6 + 2 = 8" in words(y.named("y"), only_named=True)


def test_arrays_get_their_rule_and_a_summary():
    X, W = np.ones((2, 3)), T(np.ones((1, 2)))
    Z = W @ X
    J = Z.sum()
    assert steps(J, locals())[-2][:2] == ["∂J/∂W = ∂J/∂Z @ X.T", "= [3, 3] (shape 1×2)"]


def test_a_gradient_is_bracketed_before_a_method():
    y = T(np.ones((2, 3)), "x").reshape(6).named("r").sum().named("J")
    assert "∂J/∂x = (∂J/∂r).reshape(" in words(y)


def test_a_saturated_sigmoid_gives_the_gradient_that_backward_finds():
    z = T(800.0, "z")
    L = nn.binary_cross_entropy(nn.sigmoid(z), 0.0).named("L")
    assert steps(L)[-2][-1].endswith("∂L/∂z = 1")


@pytest.mark.parametrize("depth", [0, 1])
def test_the_pass_reaches_the_weights_of_the_first_layer(depth):
    J, names = network([3, 4, 4, 1])
    *_, first_layer, closing = steps(J, names, depth=depth)
    assert any(line.startswith("∂J/∂W1 = ") for line in first_layer)
    J.backward()
    shown = sorted(abs(numbers(line)[-1]) for line in closing[1:])
    assert shown == pytest.approx(sorted(np.linalg.norm(p.grad) for p in names["model"].parameters()), 0.05)


def test_an_array_result_is_summed():
    said = words((T([1.0, 2.0], "x") ** 2).named("y"))
    assert "so it takes sum(y)" in said
    assert "∂sum(y)/∂x = ∂sum(y)/∂y × 2 × x\n= [2, 4]" in said


def test_a_gradient_that_was_handed_in_is_not_called_that_of_a_loss():
    y = (T([1.0, 2.0], "x") * 3).named("y")
    y.backward(np.array([1.0, 10.0]))
    assert "x.grad = y.grad × 3\n= [3, 30]" in words(y)


def test_part_of_a_graph_says_what_came_from_outside_it():
    x = T(1.0, "x")
    y = (x * 3).named("y")
    (2 * y + x).backward()
    assert "= 2 × 3 = 6\nWith the paths outside this picture, x.grad = 7" in words(y)


def test_released_numbers_come_with_the_reason_and_the_remedy():
    J, names = network([3, 4, 1], examples=2000)
    assert "released" not in words(J, names)
    J.backward()
    assert "retain_graph=True" in words(J, names)
    assert [line[:6] for line in steps(J, names)[-1][1:]] == ["∂J/∂W1", "∂J/∂b1", "∂J/∂W2", "∂J/∂b2"]
