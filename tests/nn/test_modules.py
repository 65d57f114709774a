import copy
import functools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor, gradcheck, jit, no_grad
from autograd.graph import ancestors
from tests.nn.common import T, assert_same_state


def names_in(t):
    return [node.name for node in ancestors([t.node], lambda node: node.inputs) if node.name]


class Pair(nn.Module):
    def __init__(self):
        self.encoder, self.decoder = nn.MLP([4, 3, 2]), nn.MLP([2, 3, 4])

    def forward(self, x):
        return self.decoder(self.encoder(x))


class Scattered(nn.Module):
    def __init__(self):
        self.listed = [nn.Linear(4, 4), (nn.Linear(4, 4),)]
        self.keyed = {"out": nn.Linear(4, 3), "gain": T(1.0)}
        self.again = self.listed[0]
        self.listed[0].model = self
        self.constant = Tensor(2.0)

    def forward(self, x):
        self.seen = self.listed[1][0](self.again(self.listed[0](x)))
        return self.keyed["out"](self.seen) * self.keyed["gain"]


def test_layers_in_lists_and_dicts_are_found_once_and_trained(blobs):
    model = Scattered()
    before = model.state_dict()
    nn.fit(model, *blobs, epochs=1)
    model(blobs[0])
    assert [name for name, _ in model.named_parameters()] == [
        *(
            f"{layer}.{part}"
            for layer in ("listed.0", "listed.1.0", "keyed.out")
            for part in ("weight", "bias")
        ),
        "keyed.gain",
    ]
    assert [key for key, value in model.state_dict().items() if (value == before[key]).any()] == ["constant"]


def test_printing_shows_plain_functions():
    model = nn.Sequential(
        nn.Linear(1, 1), np.tanh, lambda z: z, functools.partial(nn.softmax, axis=0), np.tanh
    )
    shown = ["0: Linear(1, 1)", "1: tanh", "2: <lambda>", "3: softmax(axis=0)", "4: tanh"]
    assert [line.strip() for line in repr(model).splitlines()[1:-1]] == shown


def test_a_parameter_is_not_replaced_by_what_cannot_be_trained():
    layer = nn.Linear(2, 2)
    weight = layer.weight
    with no_grad():
        unrecorded = weight * 0.1
    for value in (weight * 0.1, unrecorded, np.ones((2, 2))):
        with pytest.raises(TypeError, match=r"weight.data = "):
            layer.weight = value
    with no_grad():
        layer.weight *= 0.1
    assert layer.weight is weight
    layer.weight, layer.bias = nn.Parameter(weight * 0.1), None
    assert [name for name, _ in layer.named_parameters()] == ["weight"]


def test_a_computed_tensor_does_not_pass_for_a_parameter():
    class Model(nn.Module):
        def __init__(self, finish):
            self.gain, self.weights = T(1.0), [finish(nn.Parameter([1.0]))]

    with pytest.raises(TypeError, match="weights.0 would never be trained"):
        Model(lambda w: w * 0.01).parameters()
    model = Model(lambda w: w)
    with pytest.raises(TypeError, match="gain would never be trained"):
        model.gain = model.gain - 1
    model.weights[0] = model.weights[0] * 0.1
    with pytest.raises(TypeError, match="weights.0 would never be trained"):
        model.parameters()


class Running(nn.Module):
    buffers = ("mean", "count")
    count = 0

    def __init__(self):
        self.mean = np.zeros(2)

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
            self.count += 1
        return x - self.mean


def test_buffers_are_updated_under_jit_as_they_are_eagerly():
    def run(wrap):
        model, calls, outputs = Running(), [], []
        f = wrap(lambda x: model(x))
        for i in range(12):
            model.train(i not in (6, 7))
            if i == 9:
                model.mean[0] = 5
            outputs.append(f(Tensor(np.full((3, 2), 1.0 + i))).data)
            calls.append(model.count)
        return model.state_dict() | {"outputs": np.array(outputs), "calls": np.array(calls)}

    assert_same_state(run(jit), run(lambda f: f), 1e-14)
    assert run(jit)["count"] == 10


def test_a_buffer_refuses_a_gradient_and_is_not_shared_with_a_copy():
    model = Running()
    with pytest.raises(TypeError, match="mean is a buffer.*detach"):
        model.mean = T([1.0, 2.0]) * 2
    for twin in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin(Tensor(np.ones((1, 2))))
        assert twin.mean.tolist() == [0.1, 0.1] and not model.mean.any()


def test_layers_in_a_set_are_refused():
    model = nn.Module()
    model.layers = {nn.Linear(1, 1)}
    with pytest.raises(TypeError, match="use a list"):
        model.parameters()


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: nn.MLP([4, 3, 1]), "W1 b1 Z1 A1 W2 b2 Z2"),
        (lambda: nn.Sequential(nn.MLP([4, 3, 1]), nn.Sigmoid()), "W1 b1 Z1 A1 W2 b2 Z2 A2"),
        (lambda: nn.Sequential(nn.MLP([4, 3]), np.tanh, nn.MLP([3, 1])), "W1 b1 Z1 A1 W2 b2 Z2"),
        (lambda: nn.MLP([4, 3, 1], dropout=0.5), "W1 b1 Z1 A1 mask D1 W2 b2 Z2"),
        (lambda: nn.MLP([2, 4, 3, 1])[2:], "W2 b2 Z2 A2 W3 b3 Z3"),
        (Pair, "W1 b1 Z1 A1 W2 b2 Z2 W3 b3 Z3 A3 W4 b4 Z4"),
    ],
)
def test_networks_name_their_tensors(build, expected):
    assert sorted(names_in(build()(np.ones((2, 4))))) == sorted(expected.split())


def test_a_users_names_stay():
    layer, x = nn.Linear(2, 2), Tensor(np.ones((1, 2)))
    layer.weight.name = "W"
    model = nn.Sequential(nn.Dropout().eval(), layer, lambda z: z.tanh().named("hidden"))
    assert sorted(names_in(model(x))) == ["W", "Z1", "b1", "hidden"]
    assert x.name is None


@pytest.mark.parametrize(
    ("name", "std", "bound"),
    [
        ("zeros", 0, 0),
        ("uniform", 12**-0.5, 0.5),
        (functools.partial(nn.init.uniform, low=-3, high=3), 3**0.5, 3),
        ("normal", 0.01, None),
        ("xavier", (2 / 400) ** 0.5, (6 / 400) ** 0.5),
        ("he", (2 / 300) ** 0.5, None),
        ("msra", (4 / 400) ** 0.5, None),
    ],
)
def test_initialisers(name, std, bound):
    layer = nn.Linear(300, 100, init=name)
    W = layer.weight.data
    assert W.shape == (100, 300) and not layer.bias.data.any()
    assert W.std() == pytest.approx(std, rel=0.02) and abs(W.mean()) <= std / 30
    assert abs(W).max() > 3 * std if bound is None else abs(W).max() == pytest.approx(bound, rel=0.01)


@pytest.mark.parametrize(
    ("activation", "init"),
    [("relu", "he"), (nn.LeakyReLU(0.1), "he"), (nn.relu, "he"), (nn.Tanh, "xavier"), ("sigmoid", "xavier")],
)
def test_mlp_picks_the_initialiser_by_activation(activation, init):
    assert_same_state(nn.MLP([5, 4, 3], activation, rng=1), nn.MLP([5, 4, 3], init=init, rng=1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Linear(0, 2), "n_in"),
        (lambda: nn.Linear(2, 2.5), "n_out"),
        (lambda: nn.Linear(2, 2, init="glorot"), "xavier"),
        (lambda: nn.Linear(2, 3, init=lambda shape, rng: np.ones((2, 3))), r"\(3, 2\)"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.MLP([3]), "sizes"),
        (lambda: nn.MLP([3, 3, 3], "swish"), "relu"),
        (lambda: nn.MLP([3, 3, 3], dropout=[0.1, 0.2]), "1 hidden"),
        (lambda: nn.Sequential(nn.ReLU), r"ReLU\(\)"),
        (lambda: nn.Sequential([nn.ReLU()]), r"\*layers"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_dropout_is_inverted_fresh_and_for_training_only():
    layer, x = nn.Dropout(0.2), T(np.ones(20_000))
    out = layer(x)
    out.sum().backward()
    assert set(out.data) == {0, 1.25} and (out.data == 0).mean() == pytest.approx(0.2, abs=0.01)
    assert (x.grad == out.data).all() and (layer(x).data != out.data).any()
    assert layer.eval()(x) is x


def test_compiled_dropout_draws_the_eager_masks_and_follows_the_mode():
    layer, x = nn.Dropout(0.5), np.ones(50)
    runs = []
    for f in (layer, jit(layer)):
        nn.seed(1)
        layer.train()
        runs.append([f(Tensor(x)).data for _ in range(5)])
        layer.eval()
        assert (f(Tensor(x)).data == x).all()
    np.testing.assert_array_equal(*runs)


def test_repeatable_holds_the_masks_and_the_random_state(blobs):
    model, X = nn.MLP([4, 8, 8, 3], dropout=0.5), blobs[0]
    nn.seed(1)
    expected = model(X).data
    nn.seed(1)
    with model.repeatable():
        held = model(X).data
        assert (model(X).data == held).all() and (held != nn.predict(model, X)).any()
    assert (model(X).data == expected).all()


@pytest.mark.parametrize(
    "layer", [nn.LeakyReLU(0.2), nn.Softplus(), nn.Softmax(), nn.Softmax(0), nn.Dropout()]
)
def test_gradients_through_each_layer(layer, blobs):
    assert gradcheck(nn.Sequential(nn.Linear(4, 3), layer, nn.Linear(3, 2)), blobs[0][:5])


def test_activations_take_plain_data_and_do_not_overflow():
    assert nn.sigmoid([-800, 0, 800]).tolist() == [0, 0.5, 1]
    assert nn.softplus(np.array([-800, 800])).tolist() == [0, 800]
    assert nn.softmax([[800, -800]]).tolist() == [[1, 0]]
    assert nn.log_softmax(np.array([0, 200], np.uint8)).tolist() == [-200, 0]
    assert nn.leaky_relu([-2, 3], 0.5).tolist() == [-1, 3]
    assert nn.tanh(800) == 1 and nn.relu(-3) == 0


def test_layers_take_data_as_it_comes():
    model, X = nn.MLP([2, 3, 1]), np.array([[1, 0], [0, 1], [1, 1]])
    for form in (X, X.tolist(), X.astype(bool), np.asfortranarray(X), pd.DataFrame(X), Tensor(X)):
        np.testing.assert_allclose(model(form).data, model(X.astype(float)).data)


def test_seeds_repeat_and_leave_numpys_state_alone():
    before = np.random.get_state()[1].copy()
    states = []
    for seed in (3, 3, 4):
        nn.seed(seed)
        states.append(nn.MLP([3, 3]).state_dict()["0.weight"])
    assert (states[0] == states[1]).all() and (states[0] != states[2]).all()
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_models_and_optimizers_survive_copying(clone, blobs):
    model = nn.Sequential(nn.StandardScaler(), nn.MLP([4, 5, 3], dropout=0.3, rng=1))
    optimizer = nn.Adam(model.parameters())
    nn.fit(model, *blobs, optimizer=optimizer, epochs=1)
    twin, twin_optimizer = clone((model, optimizer))
    before = model.state_dict()
    nn.fit(twin, *blobs, optimizer=twin_optimizer, epochs=1, rng=0)
    assert_same_state(model, before)
    nn.fit(model, *blobs, optimizer=optimizer, epochs=1, rng=0)
    assert_same_state(model, twin)


def test_a_state_dict_is_a_copy():
    model = nn.Linear(2, 2)
    state = model.state_dict()
    state["bias"] += 1
    assert not model.bias.data.any()
    model.load_state_dict(state)
    state["bias"] += 1
    assert model.bias.data.tolist() == [1, 1]


def test_importing_loads_nothing_heavy():
    heavy = {"sklearn", "matplotlib", "safetensors", "joblib", "tqdm", "llvmlite", "pandas"}
    code = (
        f"import sys, nn; [getattr(nn, name) for name in nn.__all__]; assert not {heavy} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
