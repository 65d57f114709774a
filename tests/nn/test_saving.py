import os
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import nn
from autograd import Tensor
from tests.nn.common import T, assert_same_state


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def build(rng=None):
    return nn.Sequential(nn.StandardScaler(), nn.MLP([4, 5, 3], dropout=0.3, rng=rng))


def test_a_model_comes_back_with_its_scaler(blobs, path):
    model = build()
    nn.fit(model, *blobs, epochs=1)
    nn.save(model, str(path))
    assert (nn.predict(nn.load(build(), path), blobs[0]) == nn.predict(model, blobs[0])).all()
    assert set(load_file(path)) == {"0.offset", "0.scale", "1.0.weight", "1.0.bias", "1.3.weight", "1.3.bias"}


def test_any_memory_order_scalars_and_shared_layers(path):
    model = nn.Sequential(layer := nn.Linear(3, 3), layer)
    layer.weight.data, model.gain = np.arange(9.0).reshape(3, 3).T, nn.Parameter(2.0)
    nn.save(model, path)
    assert_same_state(load_file(path), model)
    assert load_file(path)["1.weight"][0].tolist() == [0, 3, 6]
    model.gain.data = 0
    assert nn.load(model, path).gain.item() == 2


def test_a_plain_float32_file_as_pytorch_writes_it(path):
    save_file({"0.weight": np.float32([[1, 2]]), "0.bias": np.float32([3])}, path, {"format": "pt"})
    outputs = nn.predict(nn.load(nn.MLP([2, 1]), path), [[1, 1]])
    assert outputs.tolist() == [[6]] and outputs.dtype == np.float64


@pytest.mark.parametrize("rng", [None, 5])
@pytest.mark.parametrize(
    "make", [nn.Adam, lambda params: nn.SGD(params, lambda step: 1 / (9 + step), momentum=0.9)]
)
def test_a_resumed_run_equals_an_unbroken_one(make, rng, blobs, path):
    def start(seed):
        nn.seed(seed)
        model = build(rng and rng + seed)
        return model, make(model.parameters())

    unbroken, optimizer = start(0)
    nn.fit(unbroken, *blobs, optimizer=optimizer, epochs=5)
    model, optimizer = start(0)
    nn.fit(model, *blobs, optimizer=optimizer, epochs=2)
    nn.save(model, path, optimizer=optimizer)
    model, optimizer = start(1)
    nn.load(model, path, optimizer=optimizer)
    nn.fit(model, *blobs, optimizer=optimizer, epochs=3)
    assert_same_state(model, unbroken)


def test_a_version_1_file_still_loads():
    model = nn.Sequential(nn.MinMaxScaler(), nn.Linear(2, 1))
    optimizer = nn.SGD(model.parameters())
    nn.load(model, Path(__file__).parent / "version1.safetensors", optimizer=optimizer)
    assert nn.predict(model, [[2, 4]]).tolist() == [[2.5]]
    assert (optimizer.lr, optimizer.momentum, optimizer.steps) == (0.5, 0.25, 1)


@pytest.mark.parametrize(
    ("saved", "other", "message"),
    [
        (nn.Tanh, nn.ReLU, "layer 1 is ReLU, but was Tanh"),
        (lambda: np.tanh, lambda: np.sin, "is sin, but was tanh"),
        (lambda: lambda z: 2 * z, lambda: lambda z: 3 * z, "lambda of 3"),
        (lambda: partial(nn.leaky_relu, negative_slope=0.1), lambda: partial(nn.leaky_relu), "0.1"),
        (lambda: nn.LeakyReLU(0.1), lambda: nn.LeakyReLU(0.2), "negative_slope=0.2, but had 0.1"),
        (lambda: nn.Softmax(0), nn.Softmax, "axis=-1"),
        (lambda: nn.Sequential(nn.Sigmoid()), nn.Sequential, "layer 1.0 is absent"),
        (lambda: Scaled(2, np.tanh), lambda: Scaled(3, np.tanh), "factor=3"),
        (lambda: Scaled(2, np.tanh), lambda: Scaled(2, nn.relu), "1.activation is relu"),
    ],
)
def test_another_model_with_the_same_shapes_is_refused(saved, other, message, path):
    nn.save(nn.Sequential(nn.Linear(2, 2), saved()), path)
    model = nn.Sequential(nn.Linear(2, 2), other())
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(model, path)
    assert_same_state(model, before)
    model.load_state_dict(load_file(path))  # as the message says
    nn.load(nn.Sequential(nn.Linear(2, 2), saved()), path)


class Scaled(nn.Module):
    def __init__(self, factor, activation):
        self.factor, self.activation = factor, activation

    def forward(self, x):
        return self.factor * self.activation(x)


def test_the_same_function_may_be_written_another_way(path):
    nn.save(nn.MLP([2, 3, 1], "tanh", dropout=0.1), path)
    nn.load(nn.Sequential(nn.Linear(2, 3, init=nn.init.he), np.tanh, nn.Dropout(0.4), nn.Linear(3, 1)), path)


def test_a_setting_that_has_changed_since_the_model_was_built_comes_back(path):
    model = Scaled(2, np.tanh)
    model.factor = np.float64(0.5)
    nn.save(model, path)
    assert nn.load(Scaled(2, np.tanh), path).factor == 0.5
    nn.save(Scaled(2, np.tanh), path)
    assert nn.load(model, path).factor == 2


def test_two_arrays_do_not_go_into_one_tensor(path):
    nn.save(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), path)
    tied = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    tied[1].weight = tied[0].weight
    for use in (lambda: nn.load(tied, path), lambda: tied.load_state_dict(load_file(path))):
        with pytest.raises(ValueError, match="0.weight and 1.weight are one array"):
            use()


class RandomFeatures(nn.Module):
    def __init__(self, seed, n_in=4):
        rng = np.random.default_rng(seed)
        self.projection, self.head = Tensor(rng.normal(size=(n_in, 9))), T(rng.normal(size=(9, 3)))

    def forward(self, x):
        self.x = x
        self.features = np.tanh(x @ self.projection)
        return self.features @ self.head


def test_constant_and_frozen_tensors_are_saved(blobs, path):
    model = RandomFeatures(0)
    nn.fit(model, *blobs, epochs=1)
    model.head.requires_grad = False
    nn.save(model, path)
    copied = RandomFeatures(2)
    copied.load_state_dict(model.state_dict())
    for again in (nn.load(RandomFeatures(1), path), copied):
        assert (nn.predict(again, blobs[0]) == nn.predict(model, blobs[0])).all()
    with pytest.raises(ValueError, match="projection has shape"):
        nn.load(RandomFeatures(1, n_in=5), path)


def test_loading_leaves_alone_an_input_that_the_model_has_kept(path):
    model, other, x = RandomFeatures(0), RandomFeatures(1), Tensor(np.ones((1, 4)))
    model(Tensor(np.zeros((1, 4))))
    other(x)
    nn.save(model, path)
    nn.load(other, path)
    assert (x.data == 1).all()


def test_plain_weights_leave_constants_as_they_are(path):
    save_file({"head": np.ones((9, 3))}, path)
    model = nn.load(RandomFeatures(0), path)
    assert (model.head.data == 1).all() and (model.projection.data == RandomFeatures(0).projection.data).all()


def rewritten(path, **metadata):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | metadata
    save_file({key: value.copy() for key, value in load_file(path).items()}, path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\x07"), "checksum"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(pickle.dumps(nn.MLP([2, 3, 1]))), "not a safetensors file"),
        (lambda path: rewritten(path, **{"chainrule.version": "3"}), "version 3"),
        (lambda path: nn.save(nn.MLP([2, 3, 2]), path), r"2.weight has shape \(2, 3\)"),
        (lambda path: nn.save(nn.MLP([2, 3]), path), "2.weight is missing"),
        (lambda path: nn.save(nn.MLP([2, 3, 1, 1]), path), "4.bias is not in the model"),
    ],
)
def test_a_bad_file_is_refused_and_changes_nothing(spoil, message, path):
    nn.save(nn.MLP([2, 3, 1]), path)
    spoil(path)
    model = nn.MLP([2, 3, 1])
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(model, path)
    assert_same_state(model, before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda params: None, "holds no optimizer"),
        (nn.SGD, "SGD"),
        (lambda params: nn.Adam(params[::-1]), "its optimizer is"),
        (lambda params: nn.Adam(params, lambda step: 0.1), "function"),
    ],
)
def test_another_optimizer_is_refused_and_changes_nothing(make, message, path):
    other, model = nn.Linear(2, 2), nn.Linear(2, 2)
    nn.save(other, path, optimizer=make(other.parameters()))
    before = model.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(model, path, optimizer=nn.Adam(model.parameters()))
    assert_same_state(model, before)
    assert_same_state(nn.load(model, path), other)


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    nn.save(nn.Linear(2, 2), path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.Linear(2, 2), path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_missing_paths_are_named(path):
    with pytest.raises(FileNotFoundError, match="model.safetensors"):
        nn.load(nn.Linear(1, 1), path)
    with pytest.raises(FileNotFoundError, match="no directory"):
        nn.save(nn.Linear(1, 1), path / "deeper")
