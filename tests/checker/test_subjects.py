"""What can be checked: arguments of every form, models, and hand-written gradients."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import nn
from autograd import GradcheckError, Tensor, detect_anomaly, grad, gradcheck, jit, no_grad, primitive

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(6, 3)), np.array([0, 1, 1, 0, 1, 0])
bad_tanh = primitive(np.tanh).defvjp(lambda g, out, x: g * (1 - out))


@pytest.mark.parametrize(
    "x",
    [2, 0.5, [1, 2], [[0.5], [1.5]], np.arange(1, 4), X.T, pd.DataFrame(X), Tensor(X), Tensor(X, True) * 2],
    ids=lambda x: type(x).__name__,
)
def test_any_form_of_input_is_checked(x):
    assert list(gradcheck(np.tanh, x).checked.values()) == [np.shape(x)]
    with pytest.raises(GradcheckError):
        gradcheck(bad_tanh, x)


def test_nested_arguments_and_results():
    point = {"w": X, "more": (X[0], 2.0)}
    report = gradcheck(lambda p: {"a": p["w"] @ p["more"][0], "b": [p["more"][1] ** 2]}, point)
    assert list(report.checked) == ["p['w']", "p['more'][0]", "p['more'][1]"]
    with pytest.raises(GradcheckError) as caught:
        gradcheck(lambda p: (p["w"], bad_tanh(p["more"][0])), point)
    assert caught.value.argument == "p['more'][0]"


def test_labels_axes_and_constants_are_held_fixed():
    assert gradcheck(lambda z, y: nn.cross_entropy(z, y), X, LABELS).fixed == ["y"]
    assert gradcheck(lambda x, axis: x.sum(axis), X, 1).fixed == ["axis"]
    assert gradcheck(lambda x, c: x * bad_tanh(c), Tensor(X, True), Tensor(X)).fixed == ["c"]


def test_tensors_that_the_function_captures_are_checked():
    w = Tensor(X[0], requires_grad=True)
    with pytest.raises(GradcheckError) as caught:
        gradcheck(lambda x: x @ bad_tanh(w), X)
    assert caught.value.argument == "w"


def test_arguments_are_left_as_they_were():
    def spoiling(x):
        x *= 2
        return np.sum(x)

    x, t = X.copy(), Tensor(X.astype(np.float32), requires_grad=True)
    pending = (t * t).sum()
    assert gradcheck(spoiling, x, grad=lambda x: np.full(x.shape, 2.0))
    assert gradcheck(np.sin, t).checked
    np.testing.assert_array_equal(x, X)
    assert t.grad is None
    pending.backward()
    np.testing.assert_array_equal(t.grad, 2 * X.astype(np.float32), strict=True)


@pytest.mark.parametrize("mode", [no_grad, detect_anomaly])
def test_the_surrounding_mode_does_not_matter(mode):
    with mode():
        assert gradcheck(np.log, 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gradcheck(Tensor(1.0), 1.0), "takes a function"),
        (lambda: gradcheck(lambda x: None, 1.0), "lack a return"),
        (lambda: gradcheck(lambda: 1.0), "nothing to check"),
        (lambda: gradcheck(np.sin, 1j), "omplex"),
        (lambda: gradcheck(np.sin, 1.0, order=0), "order must be"),
        (lambda: gradcheck(np.sin, 1.0, grad=0.54), "grad must be a function"),
        (lambda: gradcheck(np.sin, 1.0, grad=lambda x: None), "lack a return"),
        (lambda: gradcheck(np.sin, 1.0, grad=np.cos, order=2), "first derivatives only"),
        (lambda: gradcheck(np.sin, 1.0, grad=lambda x: (x, x)), "2 gradients"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


# Models


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_model_is_checked_with_its_parameters(activation):
    nn.seed(0)
    model = nn.MLP([3, 4, 2], activation=activation, dropout=0.3)
    assert list(gradcheck(model, X).checked) == ["x", *model.state_dict()]
    assert len(gradcheck(lambda: nn.cross_entropy(model(X), LABELS), order=2).checked) == 4


def test_a_relu_network_passes_with_every_unit_on_its_kink():
    nn.seed(0)
    assert gradcheck(nn.MLP([2, 3, 3, 1], activation="relu"), np.zeros((1, 2))).kinks


class Faulty(nn.Module):
    def __init__(self, slip):
        self.layer, self.dropout, self.gain = nn.Linear(3, 2), nn.Dropout(0.5), nn.Parameter(np.ones(2))
        self.slip = slip

    def forward(self, x):
        return self.dropout(self.layer(x)) * self.slip(self.gain)


@pytest.mark.parametrize("slip", [bad_tanh, Tensor.detach])
def test_the_faulty_parameter_is_named(slip):
    nn.seed(0)
    with pytest.raises(GradcheckError) as caught:
        gradcheck(Faulty(slip), X)
    assert caught.value.argument == "gain"


@pytest.mark.parametrize("fails", [False, True])
def test_a_model_its_gradients_and_its_random_state_are_left_as_they_were(fails):
    def after(check):
        nn.seed(0)
        model = Faulty(bad_tanh if fails else np.tanh)
        model(X).sum().backward()
        if check and fails:
            pytest.raises(GradcheckError, gradcheck, model, X)
        elif check:
            gradcheck(model, X)
        return model.state_dict(), [p.grad for p in model.parameters()], model(X).data

    np.testing.assert_equal(after(check=True), after(check=False))


def test_compiled_functions_and_models():
    nn.seed(0)
    assert "0.weight" in gradcheck(jit(nn.MLP([3, 4, 2], dropout=0.3)), X).checked
    f = lambda x: np.sum(np.exp(x) * np.sin(x))
    assert gradcheck(jit(f), X[0], grad=jit(grad(f)))
    with pytest.raises(GradcheckError) as caught:
        gradcheck(jit(lambda x: bad_tanh(x).sum()), X)
    assert caught.value.operation == "tanh"


# Hand-written gradients

Y = LABELS[None]
NETWORK = {"W1": rng.normal(size=(4, 3)), "b1": np.zeros((4, 1)), "W2": rng.normal(size=(1, 4))}


def cost(p, X, Y):
    return np.mean((p["W2"] @ np.tanh(p["W1"] @ X + p["b1"]) - Y) ** 2) / 2


def backprop(p, X, Y, bias=lambda dZ: dZ.sum(axis=1, keepdims=True)):
    A1, m = np.tanh(p["W1"] @ X + p["b1"]), X.shape[1]
    dZ2 = p["W2"] @ A1 - Y
    dZ1 = p["W2"].T @ dZ2 * (1 - A1**2)
    return {"dW1": dZ1 @ X.T / m, "db1": bias(dZ1) / m, "dW2": dZ2 @ A1.T / m}


def test_backprop_as_students_write_it():
    report = gradcheck(cost, NETWORK, X.T, Y, grad=backprop)
    assert (list(report.checked), report.fixed) == (["p['W1']", "p['b1']", "p['W2']"], ["X", "Y"])


@pytest.mark.parametrize(
    ("bias", "cause"),
    [
        (np.sum, "axis=1, keepdims=True"),
        (lambda dZ: np.full((4, 1), dZ.sum()), "the sum of all"),
        (lambda dZ: dZ.sum(axis=1), "without keepdims"),
        (lambda dZ: dZ.sum(axis=0, keepdims=True), "wrong axis"),
        (lambda dZ: dZ, "a missing sum"),
        (lambda dZ: dZ.mean(axis=1, keepdims=True), "6 times too small"),
    ],
)
def test_slips_in_a_bias_gradient_are_named(bias, cause):
    with pytest.raises(GradcheckError) as caught:
        gradcheck(cost, NETWORK, X.T, Y, grad=lambda p, X, Y: backprop(p, X, Y, bias))
    assert caught.value.argument == "p['b1']"
    assert cause in caught.value.cause


@pytest.mark.parametrize(
    "pack",
    [lambda a, b: (a, b), lambda a, b: [a, b], lambda a, b: {"da": a, "db": b}, lambda a, b: (None, b)],
)
def test_gradients_come_in_order_or_by_name(pack):
    f = lambda a, b: a @ b
    assert "b" in gradcheck(f, X[0], X[1], grad=lambda a, b: pack(b, a)).checked
    with pytest.raises(GradcheckError, match="gradient of b"):
        gradcheck(f, X[0], X[1], grad=lambda a, b: pack(b, -a))


def test_a_gradient_left_out_of_a_container_is_not_passed_over():
    with pytest.raises(ValueError, match=r"no gradient for p\['b'\]"):
        gradcheck(lambda p: p["a"] * p["b"], {"a": 1.0, "b": 2.0}, grad=lambda p: {"a": p["b"]})


def test_a_hand_written_jacobian():
    assert gradcheck(optimize.rosen_der, X[0], grad=optimize.rosen_hess)
    with pytest.raises(GradcheckError):
        gradcheck(lambda x: X[:3] @ x, X[0], grad=lambda x: X[:3].T)


def test_a_compiled_loss_is_checked_in_the_parameters_that_it_captures():
    model = nn.MLP([3, 2], "tanh")
    good, bad = jit(lambda X: np.tanh(model(X)).sum()), jit(lambda X: bad_tanh(model(X)).sum())
    for _ in range(3):
        good(X)
    assert list(gradcheck(lambda: good(X)).checked) == ["model.0.weight", "model.0.bias"]
    with pytest.raises(GradcheckError, match="tanh"):
        gradcheck(lambda: bad(X))
