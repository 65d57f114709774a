"""No public function cuts the graph: inside `grad`, each has the numerical gradient or refuses.

A new public name needs a line in one of the three tables. A case is a function of `x`, of shape (4, 3), and
its key is the name, followed by anything that tells several cases apart.
"""

import inspect
import os

import numpy as np
import pytest

import autograd
import nn
from autograd import Tensor, grad

POINTS = range(20 if os.environ.get("LONG_TESTS") else 1)
DATA = np.random.default_rng(1).uniform(0.1, 0.9, size=(4, 3))
LABELS = np.array([0, 2, 1, 2])


def network():
    return nn.MLP([3, 4, 3], "tanh", rng=0)


def with_weight(x, layer=None):
    """A layer whose weight is the argument."""
    layer = layer or nn.Linear(3, 4, rng=0)
    layer.weight = x if isinstance(x, Tensor) else nn.Parameter(x)
    return layer


def with_closure(x):
    return nn.Sequential(network(), lambda z: z * x[0])


def cubes(x):
    return (x**3).sum()


square = autograd.primitive(lambda x: x * x)
square.defvjp(lambda g, out, x: 2 * g * x)


def stepped(make, x, lr=0.1):
    w = x if isinstance(x, Tensor) else nn.Parameter(x)
    w.grad = DATA
    make([w], lr).step()
    return w


def with_buffer(x):
    scaler = nn.MinMaxScaler().fit(DATA)
    scaler.offset = x[0]
    return scaler(DATA)


def with_gradient(x):
    w = nn.Parameter(DATA)
    w.grad = x
    return w


DIFFERENTIABLE = {
    "autograd.detect_anomaly": lambda x: autograd.detect_anomaly()(cubes)(x),
    "autograd.elementwise_grad": lambda x: autograd.elementwise_grad(np.sin)(x),
    "autograd.grad": lambda x: grad(cubes)(x),
    "autograd.grad closure": lambda x: grad(lambda y: cubes(x * y))(DATA),
    "autograd.hessian": lambda x: autograd.hessian(cubes)(x),
    "autograd.jacobian": lambda x: autograd.jacobian(np.sin)(x),
    "autograd.jit": lambda x: autograd.jit(cubes)(x),
    "autograd.jvp": lambda x: autograd.jvp(np.sin, (x,), (x**2,))[1],
    "autograd.primitive": square,
    "autograd.scan": lambda x: autograd.scan(lambda c, row: (np.sin(c) * row, c), x[0], x)[1],
    "autograd.value_and_grad": lambda x: sum(autograd.value_and_grad(cubes)(x)),
    "autograd.vmap": lambda x: autograd.vmap(cubes)(x),
    "autograd.vmap closure": lambda x: autograd.vmap(grad(lambda y: cubes(x * y)))(DATA),
    "autograd.vjp": lambda x: autograd.vjp(np.sin, x)[1](x**2)[0],
    "nn.AdaptiveAvgPool2d": lambda x: nn.AdaptiveAvgPool2d((3, 2))(x[None]),
    "nn.AvgPool2d": lambda x: nn.AvgPool2d(2, 1, 1)(x[None]),
    "nn.BatchNorm1d": lambda x: nn.BatchNorm1d(3)(x),
    "nn.BatchNorm2d": lambda x: nn.BatchNorm2d(2)(x.reshape(2, 2, 1, 3)),
    "nn.Conv1d": lambda x: nn.Conv1d(4, 2, 2, rng=0)(x),
    "nn.Conv2d": lambda x: nn.Conv2d(1, 2, 2, rng=0)(x[None]),
    "nn.ConvTranspose2d": lambda x: nn.ConvTranspose2d(1, 2, 2, 2, rng=0)(x[None]),
    "nn.Embedding": lambda x: with_weight(x, nn.Embedding(4, 3))(LABELS),
    "nn.Flatten": nn.Flatten(0),
    "nn.GELU": nn.GELU(),
    "nn.GRU": lambda x: nn.GRU(3, 3, rng=0)(x, x[:1])[0],
    "nn.LSTM": lambda x: nn.LSTM(3, 3, 2, rng=0)(x, (x[:2], x[2:]))[1][1],
    "nn.LSTMCell": lambda x: nn.LSTMCell(3, 3, rng=0)(x, (x, x))[0],
    "nn.RNN": lambda x: nn.RNN(3, 2, bidirectional=True, rng=0)(x)[0],
    "nn.Identity": nn.Identity(),
    "nn.LayerNorm": lambda x: nn.LayerNorm(3)(x),
    "nn.MaxPool2d": lambda x: nn.MaxPool2d(2, 1)(x[None]),
    "nn.MultiheadAttention": lambda x: nn.MultiheadAttention(3, 1, rng=0)(
        x, x, x, x[:, 0], attn_mask=x @ x.T
    )[0],
    "nn.SiLU": nn.SiLU(),
    "nn.avg_pool2d": lambda x: nn.avg_pool2d(x[None], 2, ceil_mode=True),
    "nn.conv1d": lambda x: nn.conv1d(x, x.T[:, :, None], x[0]),
    "nn.conv2d": lambda x: nn.conv2d(x[None], x[None, None, :2], x[0, :1], padding="same"),
    "nn.gelu": lambda x: nn.gelu(x, "tanh"),
    "nn.layer_norm": lambda x: nn.layer_norm(x, 3, x[0], x[1]),
    "nn.max_pool2d": lambda x: nn.max_pool2d(x[None], 2),
    "nn.one_hot": lambda x: x * nn.one_hot(x.argmax(1), 3),
    "nn.scaled_dot_product_attention": lambda x: nn.scaled_dot_product_attention(
        x, x, x, x @ x.T, scale=x[0, 0]
    ),
    "nn.silu": nn.silu,
    "nn.Dropout": lambda x: nn.Dropout(rng=0)(x),
    "nn.LeakyReLU": lambda x: nn.LeakyReLU()(x - 0.5),
    "nn.Linear": lambda x: nn.Linear(3, 2, rng=0)(x),
    "nn.Linear weight": lambda x: with_weight(x)(DATA),
    "nn.MLP": lambda x: network()(x),
    "nn.MinMaxScaler": lambda x: nn.MinMaxScaler().fit(DATA).transform(x),
    "nn.MinMaxScaler inverse": lambda x: nn.MinMaxScaler().fit(DATA).inverse_transform(x),
    "nn.ReLU": lambda x: nn.ReLU()(x - 0.5),
    "nn.Sequential": lambda x: nn.Sequential(nn.StandardScaler().fit(DATA), network())(x),
    "nn.Sigmoid": nn.Sigmoid(),
    "nn.Softmax": nn.Softmax(),
    "nn.Softplus": nn.Softplus(),
    "nn.StandardScaler": lambda x: nn.StandardScaler().fit(DATA)(x),
    "nn.Tanh": nn.Tanh(),
    "nn.accuracy": lambda x: (1 + nn.accuracy(x, LABELS)) * x,
    "nn.batches": lambda x: next(nn.batches(x, LABELS, batch_size=3, rng=0))[0],
    "nn.binary_cross_entropy": lambda x: nn.binary_cross_entropy(x, x**2, sample_weight=x[:, 0]),
    "nn.binary_cross_entropy_with_logits": lambda x: nn.binary_cross_entropy_with_logits(
        x, x**2, class_weight=x[0, :2]
    ),
    "nn.cross_entropy": lambda x: nn.cross_entropy(x, LABELS, class_weight=x[0], sample_weight=x[:, 0]),
    "nn.cross_entropy shares": lambda x: nn.cross_entropy(DATA, nn.softmax(x), class_weight=x[0]),
    "nn.half_squared_error": lambda x: nn.half_squared_error(DATA, x),
    "nn.cross_entropy smoothed": lambda x: nn.cross_entropy(
        x, LABELS, class_weight=x[0], sample_weight=x[:, 0], ignore_index=1, label_smoothing=0.2
    ),
    "nn.hinge_loss": lambda x: nn.hinge_loss(4 * x, LABELS) + nn.hinge_loss(2 * x, DATA > 0.5),
    "nn.huber_loss": lambda x: nn.huber_loss(x, DATA * x[0], delta=0.3),
    "nn.l1_loss": lambda x: nn.l1_loss(x, DATA * x[0]),
    "nn.kfold": lambda x: next(nn.kfold(x, k=2, rng=0))[1],
    "nn.leaky_relu": lambda x: nn.leaky_relu(x - 0.5, x[0, 0]),
    "nn.log_softmax": nn.log_softmax,
    "nn.mse": lambda x: nn.mse(x, x**2, sample_weight=x[:, 0]),
    "nn.predict": lambda x: nn.predict(network(), x, batch_size=3),
    "nn.predict closure": lambda x: nn.predict(with_closure(x), DATA),
    "nn.predict one example": lambda x: nn.predict(network(), x[0]),
    "nn.predict weight": lambda x: nn.predict(with_weight(x), DATA),
    "nn.r2": lambda x: nn.r2(x, x**2 + DATA),
    "nn.relu": lambda x: nn.relu(x - 0.5),
    "nn.sigmoid": nn.sigmoid,
    "nn.softmax": nn.softmax,
    "nn.softplus": nn.softplus,
    "nn.split": lambda x: nn.split(LABELS, x, rng=0)[0][1],
    "nn.tanh": nn.tanh,
}

REFUSED = {
    "autograd.Tensor": Tensor,
    "nn.Adam": lambda x: stepped(nn.Adam, x),
    "nn.AdamW": lambda x: stepped(nn.AdamW, x),
    "nn.Linear init": lambda x: nn.Linear(3, 4, init=lambda shape, rng: x)(DATA),
    "nn.MinMaxScaler fit": lambda x: nn.MinMaxScaler().fit_transform(x),
    "nn.Module buffer": with_buffer,
    "nn.Module load_state_dict": lambda x: nn.Linear(3, 4, bias=False).load_state_dict({"weight": x}),
    "nn.Module state_dict": lambda x: with_weight(x).state_dict(),
    "nn.Optimizer load_state_dict": lambda x: (optimizer := nn.SGD(nn.Parameter(DATA))).load_state_dict(
        optimizer.state_dict() | {"0.momentum_buffer": x}
    ),
    "nn.Optimizer lr": lambda x: stepped(nn.SGD, DATA, x[0, 0]),
    "nn.Optimizer schedule": lambda x: stepped(nn.SGD, DATA, lambda step: x[0, 0]),
    "nn.Parameter": nn.Parameter,
    "nn.RMSprop": lambda x: stepped(nn.RMSprop, x),
    "nn.SGD": lambda x: stepped(nn.SGD, x),
    "nn.StandardScaler fit": lambda x: nn.StandardScaler().fit_transform(x),
    "nn.clip_grad_norm_": lambda x: nn.clip_grad_norm_(with_gradient(x), 1.0),
    "nn.clip_grad_norm_ max_norm": lambda x: nn.clip_grad_norm_(with_gradient(DATA), x[0, 0]),
    "nn.cross_validate": lambda x: nn.cross_validate(network(), x, LABELS, k=2, epochs=1).mean,
    "nn.cross_validate weight": lambda x: nn.cross_validate(with_weight(x), DATA, LABELS, k=2, epochs=1).mean,
    "nn.evaluate": lambda x: nn.evaluate(network(), x, LABELS).loss,
    "nn.evaluate closure": lambda x: nn.evaluate(with_closure(x), DATA, LABELS).loss,
    "nn.evaluate loss": lambda x: nn.evaluate(network(), DATA, DATA, loss=lambda a, y: (a * x[0]).sum()).loss,
    "nn.fit": lambda x: nn.fit(network(), x, LABELS, epochs=1).final_loss,
    "nn.fit class_weight": lambda x: nn.fit(network(), DATA, LABELS, class_weight=x[0], epochs=1).final_loss,
    "nn.fit closure": lambda x: nn.fit(with_closure(x), DATA, LABELS, epochs=1).final_loss,
    "nn.fit loss": lambda x: nn.fit(network(), DATA, DATA, loss=lambda a, y: (a * x[0]).sum()).final_loss,
    "nn.fit sample_weight": lambda x: nn.fit(network(), DATA, LABELS, sample_weight=x[:, 0]).final_loss,
    "nn.fit targets": lambda x: nn.fit(network(), DATA, x, epochs=1).final_loss,
    "nn.fit validation": lambda x: nn.fit(network(), DATA, LABELS, validation=(x, LABELS)).final_val_loss,
    "nn.fit weight": lambda x: nn.fit(with_weight(x), DATA, LABELS, epochs=1).final_loss,
    "nn.init": lambda x: nn.init.normal((4, 3), std=x),
    "nn.layer_report": lambda x: nn.layer_report(network(), x, LABELS).loss,
    "nn.predict list": lambda x: nn.predict(network(), list(x)),
    "nn.save": lambda x: nn.save(with_weight(x), "model.safetensors"),
}

# These take no array, or give back nothing to compute with.
WITHOUT_ARRAYS = {
    "autograd.check_backward",
    "autograd.derive",
    "autograd.draw",
    "autograd.gradcheck",
    "autograd.no_grad",
    "nn.Diagnosis",
    "nn.History",
    "nn.LayerReport",
    "nn.Scores",
    "nn.load",
    "nn.schedules",
    "nn.seed",
}


def test_every_public_name_has_a_case():
    public = {
        f"{package.__name__}.{name}"
        for package in (autograd, nn)
        for name in package.__all__
        if not (inspect.isclass(x := getattr(package, name)) and issubclass(x, BaseException))
    }
    listed = {key.split()[0] for key in (*DIFFERENTIABLE, *REFUSED, *WITHOUT_ARRAYS)}
    assert sorted(public ^ listed) == []


@pytest.mark.parametrize("seed", POINTS)
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_the_gradient_is_the_numerical_one(name, seed):
    def f(x):  # the argument also arrives by another way, so that the result never leaves the graph
        out = DIFFERENTIABLE[name](x * 1.0)
        return np.sum(np.sin(out + np.arange(np.size(out)).reshape(np.shape(out)))) + x.sum()

    x, h = np.random.default_rng(seed + 2).uniform(0.1, 0.9, size=(4, 3)), 1e-6
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    numerical = np.reshape([(f(x + step) - f(x - step)).item() / (2 * h) for step in steps], x.shape)
    found = grad(f)(x)
    assert abs(numerical - 1).max() > 1e-4, "the case does not depend on x"
    np.testing.assert_allclose(found.data if isinstance(found, Tensor) else found, numerical, atol=1e-6)


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("name", REFUSED)
def test_it_refuses_to_lose_the_gradient(name, computed, tmp_path, monkeypatch):
    def f(x):
        REFUSED[name](x * 1.0 if computed else x)
        return x.sum()

    monkeypatch.chdir(tmp_path)
    REFUSED[name](DATA.copy())  # the call itself is sound
    with pytest.raises((TypeError, ValueError), match="gradient|computed from other Tensors"):
        grad(f)(DATA)
