"""`check_backward` names the first wrong line of a student's backward pass, and the slip in it."""

import pickle

import numpy as np
import pytest

import nn
from autograd import GradcheckError, GradcheckInconclusive, Tensor, check_backward, derive, primitive

M = 20
LINES = {
    "dA2": "-Y / A2 + (1 - Y) / (1 - A2)",
    "dZ2": "A2 - Y",
    "dW2": "dZ2 @ A1.T / m",
    "db2": "np.sum(dZ2, axis=1, keepdims=True) / m",
    "dA1": "W2.T @ dZ2",
    "dZ1": "dA1 * (1 - A1**2)",
    "dW1": "dZ1 @ X.T / m",
    "db1": "np.sum(dZ1, axis=1, keepdims=True) / m",
}


def forward(activation=np.tanh, scale=1.0, keep=None, penalty=0.0, dtype=float, units=4, m=M):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(3, m)).astype(dtype), rng.integers(0, 2, (1, m)).astype(dtype)
    W1, W2 = (Tensor(scale * rng.normal(size=s), True, dtype=dtype) for s in [(units, 3), (1, units)])
    b1, b2 = (Tensor(np.zeros((n, 1), dtype), True) for n in (units, 1))
    Z1 = W1 @ X + b1
    A1 = activation(Z1)
    if keep:
        D1 = rng.random(A1.shape) < keep
        A1 = A1 * D1 / keep
    Z2 = W2 @ A1 + b2
    A2 = nn.sigmoid(Z2)
    J = nn.binary_cross_entropy(A2, Y)
    if penalty:
        J = J + penalty / (2 * m) * (np.sum(W1**2) + np.sum(W2**2))
    return locals()


def backward(names, **changed):
    scope = {"np": np} | {key: x.data if isinstance(x, Tensor) else x for key, x in names.items()}
    lines = {key: line for key, line in (LINES | changed).items() if line}
    with np.errstate(all="ignore"):
        for key, line in lines.items():
            scope[key] = eval(line, scope)
    return {key: scope[key] for key in sorted(lines)}


def check(names, **changed):
    return check_backward(names["J"], backward(names, **changed), names)


def failure(names, **changed):
    with pytest.raises(GradcheckError) as caught:
        check(names, **changed)
    return caught.value


def statuses(error):
    return {key: line.status for key, line in error.report.lines.items() if line.status != "right"}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_right_pass_is_marked_in_backward_order(dtype):
    report = check(forward(dtype=dtype))
    assert report
    assert list(report.lines) == list(LINES)
    assert report.per_example == ["dA2", "dZ2", "dA1", "dZ1"]
    assert "per example: m = 20" in str(report)


def test_intermediates_may_be_as_in_grad_or_mixed():
    names = forward()
    undivided = {key: line.removesuffix(" / m") for key, line in LINES.items()}
    report = check(names, **undivided | {"dA2": None, "dZ2": "(A2 - Y) / m"})
    assert report.per_example == []
    assert "as in .grad" in str(report)
    assert check(names, **undivided | {"dZ2": "(A2 - Y) / m"}).per_example == ["dA2"]


def test_nothing_is_changed_and_backward_may_come_first():
    names = forward(m=2000)
    assert check(names)
    assert names["W1"].grad is None
    names["J"].backward()
    names["W1"].grad *= 3  # as if it had accumulated
    assert check(names)
    assert statuses(failure(names, dZ1="dA1")) == {"dZ1": "wrong", "dW1": "inherited", "db1": "inherited"}


def test_the_first_wrong_line_comes_with_its_formula_and_both_values():
    names = forward()
    error = failure(names, dZ1="dA1 * (1 - A1)", db1="np.sum(dZ1, axis=1, keepdims=True)")
    assert (error.argument, error.arguments) == ("dZ1", ("dZ1", "db1"))
    assert statuses(error) == {"dZ1": "wrong", "dW1": "inherited", "db1": "wrong"}
    assert f"dZ1 = {derive(names['J'], names)['dZ1']}" in str(error)
    assert error.numerical == pytest.approx(backward(names)["dZ1"][error.index])
    assert error.analytic == backward(names, dZ1="dA1 * (1 - A1)")["dZ1"][error.index]
    assert "division by m is missing" in error.report.lines["db1"].cause
    assert not error.report
    assert str(pickle.loads(pickle.dumps(error)).report) == str(error)


def test_a_wrong_line_that_is_not_used_taints_nothing():
    error = failure(forward(), dA2="Y / A2", dW1="dZ1 @ X.T")
    assert statuses(error) == {"dA2": "wrong", "dW1": "wrong"}


RELU = {"activation": nn.relu}
DROPOUT = {"activation": nn.relu, "keep": 0.8}
SLIPS = [
    ({}, "db1", "np.sum(dZ1) / m", "summed over all entries"),
    ({}, "db1", "np.sum(dZ1) / m + 0 * b1", "the sum of all"),
    ({}, "db1", "np.sum(dZ1, axis=1) / m", "without keepdims=True: an update would turn (4, 1) into (4, 4)"),
    ({}, "db1", "np.sum(dZ1, axis=1) / m + 0 * b1", "without keepdims"),
    ({}, "db1", "np.sum(dZ1, axis=0, keepdims=True) / m", "wrong axis"),
    ({}, "db1", "dZ1 / m", "a missing sum"),
    ({}, "dW2", "dZ2 @ A1.T", "division by m is missing"),
    ({}, "dW1", "X @ dZ1.T / m", "a transpose"),
    ({"units": 3}, "dW1", "X @ dZ1.T / m", "a transpose"),
    ({}, "dZ1", "dA1 * (1 - A1**2) / m", "division by m too many"),
    ({}, "dZ2", "Y - A2", "wrong sign"),
    ({}, "dA2", "-Y / A2 - (1 - Y) / (1 - A2)", "wrong sign where Y is 0"),
    ({}, "dZ1", "dA1", "left out: the derivative of A1 = tanh(Z1)"),
    ({}, "dZ1", "dA1 * (1 - Z1**2)", "Z1 stands where the result belongs"),
    ({}, "dZ1", "dA1 * (1 - np.tanh(A1) ** 2)", "at its result"),
    ({}, "dZ1", "dA1 * A1 * (1 - A1)", "the sigmoid's"),
    ({}, "dZ1", "dA1 * np.cos(3 * Z1)", None),
    ({"penalty": 0.7}, "dW2", "dZ2 @ A1.T / m", "a term is missing"),
    (
        {"scale": 400.0},
        "dZ1",
        "dA1 * (1 - ((np.exp(Z1) - np.exp(-Z1)) / (np.exp(Z1) + np.exp(-Z1))) ** 2)",
        "np.tanh",
    ),
    ({"scale": 40.0}, "dZ2", "dA2 * A2 * (1 - A2)", "divides 0 by 0"),
    (DROPOUT, "dA1", "W2.T @ dZ2 * D1", "rescaling is left out"),
    (DROPOUT, "dA1", "W2.T @ dZ2 * D1 / 0.2", "probabilities are mixed up"),
    (DROPOUT, "dZ1", "dA1 * D1 * (Z1 > 0)", "rescaling is left out"),
    (DROPOUT, "dZ1", "dA1 / 0.8 * (Z1 > 0)", "mask is left out"),
]


@pytest.mark.parametrize(("network", "key", "line", "cause"), SLIPS, ids=[slip[2] for slip in SLIPS])
def test_slips_are_named(network, key, line, cause):
    changed = {"dZ1": "dA1 * (Z1 > 0)"} if network is DROPOUT else {}
    if network.get("scale") == 400:
        changed["dA2"] = None
    error = failure(forward(**network), **changed | {key: line})
    if network.get("scale") == 40:  # the NaN shows in dA2 first, unless the true dA2 has it too
        assert error.argument in ("dA2", "dZ2")
    else:
        assert error.argument == key
    assert cause in error.cause if cause else error.cause is None
    assert len(error.arguments) == 1 or network in ({"penalty": 0.7}, {"scale": 40.0})


def neuron():
    x1, x2, y = 2.0, -1.0, Tensor(0.0)
    w1, w2, b = (Tensor(value, requires_grad=True) for value in (0.5, 1.5, 0.25))
    z = w1 * x1 + w2 * x2 + b
    a = 1 / (1 + np.exp(-z))
    L = -(y * np.log(a) + (1 - y) * np.log(1 - a))
    return locals()


def test_one_gradient_used_for_three_parameters():
    names = neuron()
    dz = names["a"].item()
    with pytest.raises(GradcheckError, match="same as dw1") as caught:
        check_backward(names["L"], {"db": 2 * dz, "dw2": 2 * dz, "dw1": 2 * dz, "dz": dz}, names)
    assert caught.value.arguments == ("dw2", "db")


def test_numbers_that_were_rounded_on_paper():
    names = neuron()
    assert "rounded" in str(check_backward(names["L"], {"dz": 0.44, "dw1": 0.88, "dw2": -0.44}, names))
    with pytest.raises(GradcheckError):
        check_backward(names["L"], {"dz": 0.46}, names)
    assert check_backward(names["L"], {"dz": 0.46}, names, atol=0.03)
    names = forward()
    assert check(names, **{key: f"np.round({line}, 4)" for key, line in LINES.items()})
    assert check(names, dA2="-Y / (A2 + 1e-8) + (1 - Y) / (1 - A2 + 1e-8)", dZ2="dA2 * A2 * (1 - A2)")
    assert failure(names, dW1="1.001 * dZ1 @ X.T / m").argument == "dW1"


@pytest.mark.parametrize("slope", ["Z1 > 0", "Z1 >= 0"])
@pytest.mark.parametrize("relu", [nn.relu, lambda Z: np.maximum(0, Z)])
def test_either_slope_passes_at_the_kink_of_relu(relu, slope):
    X, Y = np.array([[0.0, 1.0, -2.0]]), np.ones((1, 3))
    W1, b1 = Tensor([[1.0], [-1.0]], True), Tensor(np.zeros((2, 1)), True)
    Z1 = W1 @ X + b1
    J = np.sum((relu(Z1) - Y) ** 2) / 2
    dZ1 = (np.maximum(Z1.data, 0) - Y) * eval(slope, {"Z1": Z1.data})
    assert check_backward(J, {"db1": dZ1.sum(axis=1, keepdims=True)}, locals())


def test_dropout_passes_with_the_mask_on_either_line():
    names = forward(**DROPOUT)
    assert check(names, dZ1="dA1 * D1 / 0.8 * (Z1 > 0)")
    assert "before dropout" in str(check(names, dA1="W2.T @ dZ2 * D1 / 0.8", dZ1="dA1 * (Z1 > 0)"))


def test_names_in_dicts_and_the_gradient_of_the_data():
    names = forward()
    grouped = {"parameters": {k: names[k] for k in ("W1", "b1", "W2", "b2")}, "A0": names["X"]}
    grouped["cache"] = {k: names[k] for k in ("Z1", "A1", "Z2", "A2")}
    assert check_backward(names["J"], backward(names, dA0="W1.T @ dZ1"), {"X": names["X"]} | grouped)
    with pytest.raises(GradcheckError, match="dW1 = .*X.T"):
        check_backward(names["J"], backward(names, dW1="dZ1 @ X.T"), {"X": names["X"]} | grouped)


def test_a_forward_pass_that_overflows_is_named():
    with np.errstate(all="ignore"):
        names = forward(lambda Z: (np.exp(Z) - np.exp(-Z)) / (np.exp(Z) + np.exp(-Z)), scale=400.0)
    with pytest.raises(GradcheckInconclusive, match=r"in A1: exp overflows. Write np.tanh"):
        check(names)


def test_it_shows_itself_in_jupyter_and_names_stay_text():
    w = Tensor(2.0, requires_grad=True, name="<b>")
    assert "d&lt;b&gt;" in check_backward(w * w, {"d<b>": 4})._repr_html_()
    error = failure(forward(), dZ1="dA1")
    assert "inherits the error of dZ1" in error._repr_html_()
    assert error._render_traceback_()[0] == "GradcheckError: dZ1 is the first wrong line"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: check_backward(n["J"].item(), {"dW1": 0}, n), "cost as a Tensor"),
        (lambda n: check_backward(n["A2"], {"dW1": 0}, n), "one number"),
        (lambda n: check_backward(n["J"], [0], n), "must be a dict"),
        (lambda n: check_backward(n["J"], {}, n), "nothing to check"),
        (lambda n: check_backward(n["J"], {"dW1": None}, n), "dW1 must be a number"),
        (lambda n: check_backward(n["J"], {"dW3": 0}, n), "nothing of that name.*W1"),
        (lambda n: check_backward(n["J"], {"dW1": 0}), r"names=locals\(\)"),
        (lambda n: check_backward(n["J"], {"dW1": 0}, n, rtol=-1), "rtol must be"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(forward())


def test_writes_and_operations_with_several_results():
    both = primitive(lambda Z: (np.sin(Z), np.cos(Z)))
    both.defvjp(lambda g, out, Z: g[0] * out[1] - g[1] * out[0])
    X, W = np.arange(6.0).reshape(2, 3), Tensor([[0.3, -0.2]], requires_grad=True)
    Z = W @ X
    Z += 1
    A = both(Z)[0] * 2
    A[0, 0] = 0
    J = A.mean()
    dZ = 2 * np.cos(Z.data) * [0, 1, 1]
    assert check_backward(J, {"dZ": dZ, "dW": dZ @ X.T / 3}, locals())
    with pytest.raises(GradcheckError, match="dW  inherits"):
        check_backward(J, {"dZ": -dZ, "dW": -dZ @ X.T / 3}, locals())


def test_a_loop_whose_variable_is_a_second_name_for_the_last_layer():
    X, cache = np.arange(6.0).reshape(2, 3) / 6, {}
    W = [None, Tensor([[1.0, -0.5], [0.2, 0.3]], True), Tensor([[0.3, -0.2]], True)]
    A = X
    for layer in (1, 2):
        A = cache[f"A{layer}"] = np.tanh(W[layer] @ A)
    J = A.sum() + np.sum(W[2] * W[2])
    dW2 = (1 - A.data**2) @ cache["A1"].data.T
    assert check_backward(J, {"dA2": np.ones((1, 3)), "dW[2]": dW2 + 2 * W[2].data}, locals())
    with pytest.raises(GradcheckError, match="a term is missing"):
        check_backward(J, {"dW2": dW2}, locals())


def test_a_spelled_out_activation_that_is_left_out():
    error = failure(forward(lambda Z: 1 / (1 + np.exp(-Z))), dZ1="dA1")
    assert "this is dA1 itself" in error.cause


def test_the_right_formula_is_in_the_students_convention():
    names = forward()
    lines = {key: line.removesuffix(" / m") for key, line in LINES.items()} | {"dA2": None}
    lines["dZ2"] = "(A2 - Y) / m"
    for slip in [{"dW1": "-dZ1 @ X.T"}, {"dZ2": "(Y - A2) / m"}]:
        error = failure(names, **lines | slip)
        assert check(names, **lines | {error.argument: error.formula.partition(" = ")[2]})


@pytest.mark.parametrize(
    ("key", "line", "cause"),
    [
        ("dW2", "(dZ2 @ A1.T - 0.5 * W2) / m", "through power(W2, 2) has the wrong sign"),
        ("dW2", "(dZ2 @ A1.T + W2) / m", "twice too large"),
        ("dW2", "dZ2 @ A1.T / m + 0.5 * W2", "lacks a division by m"),
        ("dW2", "(dZ2 @ Z1.T + 0.5 * W2) / m", "Z1 stands where A1 belongs"),
        ("dW1", "(X @ dZ1.T + 0.5 * W1) / m", "product is transposed"),
        ("db1", "np.sum(dA1, axis=1, keepdims=True) / m", "dA1 stands where dZ1 belongs"),
        ("db1", "np.sum(dZ1, axis=0)[:, None] / m", "wrong axis"),
    ],
)
def test_a_slip_in_one_term_or_factor_is_named(key, line, cause):
    right = {"dW2": "(dZ2 @ A1.T + 0.5 * W2) / m", "dW1": "(dZ1 @ X.T + 0.5 * W1) / m"}
    error = failure(forward(penalty=0.5, units=3, m=3), **right | {key: line})
    assert error.arguments == (key,)
    assert cause in error.cause
