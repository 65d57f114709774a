import copy
import functools
import io
import itertools
import random
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import JitError, Tensor, grad
from nn.sources import Work, work_of
from nn.training.stepping import compiling_pays
from tests.nn.common import assert_same_state


class Constant(nn.Module):
    """Answers with one number, which falls by 1 at each step of `descend`."""

    def __init__(self):
        self.value = nn.Parameter(0.0)

    def forward(self, x):
        return 0 * x + self.value


def descend(validation_losses, model=None, **options):
    """A run of one step an epoch, whose validation loss after epoch n is given."""
    model = model or Constant()
    start = model.value.item()

    def loss(output, target):
        epoch = round(start - output.data.item())
        return output.mean() * 0 + [9, *validation_losses][epoch] if target[0] else output.mean()

    options = {"epochs": len(validation_losses), "optimizer": nn.SGD, "lr": 1, **options}
    return model, nn.fit(model, [0], [0], validation=([0], [7]), loss=loss, **options)


def test_the_best_weights_are_restored_when_the_epochs_run_out():
    model, history = descend([5, 2, 3, 4], patience=10)
    assert history.val_loss == [5, 2, 3, 4] and history.stopped == "epochs"
    assert (model.value.item(), history.best_epoch, history.kept_epoch, history.final_val_loss) == (
        -2,
        2,
        2,
        2,
    )
    descend([8, 7, 6, 7], model, patience=10)  # all worse than the first run's best
    assert model.value.item() == -5


def test_patience_counts_epochs_with_no_better_result():
    model, history = descend([5, 6, 2, 2, 3, 1], patience=2)
    assert (model.value.item(), history.epochs, history.stopped) == (-3, 5, "patience")


def test_without_patience_the_last_weights_stay():
    model, history = descend([5, 2, 3, 4])
    assert (model.value.item(), history.best_epoch, history.kept_epoch) == (-4, 2, 4)


def test_watching_accuracy(blobs):
    train, held = nn.split(*blobs, test=0)
    model = nn.MLP([4, 3])
    history = nn.fit(model, *train, validation=held, lr=0.05, patience=3, monitor="accuracy")
    assert history.best_epoch == np.argmax(history.val_score) + 1 != np.argmin(history.val_loss) + 1
    assert nn.accuracy(nn.predict(model, held[0]), held[1]) == max(history.val_score)


def test_a_target_loss(blobs):
    history = nn.fit(nn.MLP([4, 3]), *blobs, lr=0.05, target_loss=0.3)
    assert history.stopped == "target" and history.loss[-1] < 0.3 <= min(history.loss[:-1])


@pytest.mark.parametrize(("batch_size", "iterations"), [(10, 50), (1, 500), (None, 1), (499, 2), (999, 1)])
def test_counting(batch_size, iterations):
    model = Constant()
    optimizer = nn.SGD(model.parameters())
    history = nn.fit(model, np.ones(500), np.ones(500), epochs=1, batch_size=batch_size, optimizer=optimizer)
    assert history.iterations == history.iterations_per_epoch == optimizer.steps == iterations


def test_a_short_last_batch_counts_by_its_size():
    y = np.sqrt([1, 1, 1, 1, 6])
    history = nn.fit(Constant(), np.ones(5), y, lr=0, epochs=1, batch_size=4, shuffle=False)
    assert history.loss == pytest.approx([2])


def test_fit_is_the_plain_loop(blobs):
    model = nn.MLP([4, 5, 3], dropout=0.3)
    twin = copy.deepcopy(model)
    nn.seed(1)
    nn.fit(model, *blobs, epochs=3)
    nn.seed(1)
    optimizer = nn.Adam(twin.parameters())
    for _ in range(3):
        for X, y in nn.batches(*blobs):
            optimizer.zero_grad()
            nn.cross_entropy(twin(X), y).backward()
            optimizer.step()
    assert_same_state(model, twin)


def spelled_out_softmax(z):
    return np.exp(z) / np.exp(z).sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("outputs", "end", "target", "loss", "metric"),
    [
        (3, [], lambda X, y: y, "cross_entropy", "accuracy"),
        (3, [], lambda X, y: np.eye(3)[y], "cross_entropy", "accuracy"),
        (3, [nn.Softmax()], lambda X, y: y, "cross_entropy_of_probabilities", "accuracy"),
        (1, [], lambda X, y: y == 0, "binary_cross_entropy_with_logits", "accuracy"),
        (1, [nn.Sigmoid()], lambda X, y: y == 0, "binary_cross_entropy", "accuracy"),
        (1, [lambda z: z.sigmoid()[:, 0]], lambda X, y: y == 0, "binary_cross_entropy", "accuracy"),
        (2, [lambda z: z.softmax()[:, 1]], lambda X, y: y == 0, "binary_cross_entropy", "accuracy"),
        (3, [lambda z: nn.softmax(z)], lambda X, y: y, "cross_entropy_of_probabilities", "accuracy"),
        (1, [lambda z: 1 / (1 + np.exp(-z))], lambda X, y: y == 0, "binary_cross_entropy", "accuracy"),
        (3, [spelled_out_softmax], lambda X, y: y, "cross_entropy_of_probabilities", "accuracy"),
        (1, [np.squeeze], lambda X, y: y == 0, "binary_cross_entropy_with_logits", "accuracy"),
        (4, [], lambda X, y: X > 0, "binary_cross_entropy_with_logits", "accuracy"),
        (1, [], lambda X, y: X[:, 0], "mse", "r2"),
        (4, [], lambda X, y: X, "mse", "r2"),
    ],
)
def test_the_loss_suits_the_targets(outputs, end, target, loss, metric, blobs):
    model = nn.Sequential(nn.Linear(4, outputs), *end)
    history = nn.fit(model, blobs[0], target(*blobs), lr=0.2, epochs=30, batch_size=89)
    assert (history.loss_name, history.metric) == (loss, metric)
    assert history.final_score > 0.85 and history.score[-1] > 0.8


def test_data_in_any_form_gives_the_same_model():
    X = np.random.default_rng(0).integers(2, size=(12, 3))
    y = X[:, 0]

    def trained(X, y):
        model = nn.Sequential(nn.MinMaxScaler(), nn.MLP([3, 4, 2], rng=0))
        nn.fit(model, X, y, epochs=2, validation=0.25, rng=0)
        return model.state_dict() | {"outputs": nn.predict(model, X)}

    frame = pd.DataFrame(X, index=range(50, 62)).astype({0: bool, 1: "Int64", 2: float})
    for form in [
        (X.tolist(), y.tolist()),
        (X.astype(bool), y.astype(bool)),
        (np.asfortranarray(X), y[:, None]),
        (X.astype(">f4"), y.astype(np.uint8)),
        (X.astype(object), y.astype(float)),
        (X, y[None]),
        (frame, frame[0]),
        (frame, frame[[0]]),
    ]:
        assert_same_state(trained(*form), trained(1.0 * X, y))


def test_float32_stays_float32(blobs):
    model = nn.Sequential(nn.StandardScaler(), nn.MLP([4, 5, 3], dropout=0.1, dtype=np.float32))
    nn.fit(model, *blobs, epochs=1, class_weight="balanced")
    assert nn.predict(model, blobs[0]).dtype == np.float32


GOOD = [[0, 1], [1, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [[0, 1], [1, 0], [1, np.nan], [0, 0]]}, "NaN in row 2, column 1"),
        ({"X": [[0, 1], [1, 0], [1, None], [0, 0]]}, "no value in row 2, column 1"),
        ({"X": [[0, 1], [1, "2"], [1, 1], [0, 0]]}, "'2' in row 1, column 1"),
        ({"X": [[0, 1], [1], [1, 1], [0, 0]]}, "row 1 of X"),
        ({"X": pd.DataFrame({"age": range(4), "city": list("abcd")})}, "column 'city'"),
        ({"X": pd.DataFrame({"a": [0.5] * 4, "n": pd.array([1, None, 2, 3])})}, "row 1, column 'n'"),
        ({"X": np.ma.masked_equal(GOOD, 1)}, "row 0, column 1"),
        ({"X": np.ones((4, 2)) * 1j}, "real numbers"),
        ({"X": np.ones((0, 2)), "y": []}, "no rows"),
        ({"X": pd.DataFrame(GOOD)[::-1], "y": pd.Series([0, 1, 0, 1])}, "same index in different orders"),
        ({"X": pd.DataFrame(GOOD), "validation": (pd.DataFrame(GOOD)[[1, 0]], [0] * 4)}, "was column 1"),
        ({"X": np.eye(4)}, "2 features per row, but its input has 4 columns"),
        ({"y": [0, 1, 0]}, "4 rows, but y has 3"),
        ({"y": [0, 1, 0, 2], "validation": 0.5}, "row 3 holds 2"),
        ({"y": [0, -1, 0, 1]}, "row 1 holds -1"),
        ({"y": [0, 1, np.inf, 1]}, "inf in row 2"),
        ({"y": list("abab")}, "np.unique"),
        ({"validation": (GOOD, [0, 5, 0, 0])}, "validation data.*row 1"),
        ({"validation": ([[1, 2, 3]], [0])}, "columns differ"),
        ({"validation": np.ones((4, 2))}, r"\(X, y\)"),
        ({"patience": 3}, "validation="),
        ({"monitor": "r2"}, "'accuracy'"),
        ({"sample_weight": [1, -1, 1, 1]}, "row 1"),
        ({"sample_weight": [0, 0, 0, 0]}, "weight of 0"),
        ({"epochs": 1.5}, "epochs"),
        ({"loss": "mse"}, "nn.mse"),
        ({"loss": functools.partial(nn.cross_entropy, reduction="none")}, "one number"),
        ({"optimizer": nn.SGD(nn.Linear(1, 1).parameters())}, "none of the model's"),
    ],
)
def test_bad_input_is_refused_before_anything_changes(changes, message):
    model = nn.Sequential(nn.StandardScaler(), nn.Linear(2, 2))
    before = model.state_dict()
    with pytest.raises((TypeError, ValueError), match=message):
        nn.fit(model, **{"X": GOOD, "y": [0, 1, 0, 1], **changes})
    assert_same_state(model, before)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize(
    "loss", [lambda a, y: ((a - y) ** 2).mean(), lambda a, y: ((a[:, 0] - y) ** 2).mean()]
)
def test_a_users_loss_does_not_broadcast(loss, shape, blobs):
    X, y = blobs[0], blobs[0][:, 0]
    model, twin = (nn.MLP([4, 1], rng=0) for _ in range(2))
    history = nn.fit(model, X, y.reshape(shape), loss=loss, validation=(X, y), epochs=2, rng=0)
    expected = nn.fit(twin, X, y, loss=nn.mse, validation=(X, y), epochs=2, rng=0)
    assert_same_state(model, twin, 1e-14)
    assert history.val_loss == pytest.approx(expected.val_loss)


@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [
        (1, [100.0, 300.0, 200.0], lambda a, y: abs(a - y).mean()),
        (1, [1e3, 3e3, 2e3], lambda a, y: (np.exp(a) - a * y).mean()),
        (3, [2, 0, 1], lambda a, y: -a.log_softmax()[np.arange(len(y)), y].mean()),
    ],
)
def test_a_users_loss_gets_targets_that_match_the_outputs(outputs, y, loss):
    model, X, y = nn.MLP([3, outputs]), np.eye(3), np.array(y)
    expected = loss(model(X), y if outputs > 1 else y[:, None]).item()
    for form in (y, y[:, None]):
        assert nn.fit(model, X, form, loss=loss, epochs=0).final_loss == pytest.approx(expected, rel=1e-12)


def test_a_softmax_is_not_applied_twice(blobs):
    with pytest.raises(ValueError, match="ends in a softmax"):
        nn.fit(nn.Sequential(nn.Linear(4, 3), nn.Softmax()), *blobs, loss=nn.cross_entropy)


def test_a_scaler_sees_the_training_rows_once():
    model = nn.Sequential(nn.MinMaxScaler(), nn.Linear(1, 1))
    nn.fit(model, np.arange(10), np.arange(10), validation=0.2, shuffle=False, epochs=1)
    nn.fit(model, [100, 200], [3, 4], epochs=1)
    assert (model[0].offset, model[0].scale) == (0, 7)


@pytest.mark.parametrize("batch_size", [1, None])
@pytest.mark.parametrize(
    ("weights", "expected"),
    [({}, 0.25), ({"class_weight": "balanced"}, 0.5), ({"sample_weight": [1, 1, 1, 9]}, 0.75)],
)
def test_weights_move_the_answer(weights, expected, batch_size):
    model = Constant()
    options = {"optimizer": nn.SGD, "lr": lambda step: 8 / (4 + step), "epochs": 60, "batch_size": batch_size}
    nn.fit(model, np.zeros(4), [0, 0, 0, 1], **options, **weights)
    assert nn.sigmoid(model.value).item() == pytest.approx(expected, abs=0.02)


def test_frozen_parameters_stay(blobs):
    model = nn.MLP([4, 5, 3])
    model[0].weight.requires_grad = False
    before = model.state_dict()
    nn.fit(model, *blobs, epochs=1)
    assert [key for key, value in model.state_dict().items() if (value == before[key]).all()] == ["0.weight"]


@pytest.mark.parametrize("options", [{}, {"batch_size": None}, {"jit": True, "batch_size": 30}])
def test_divergence_stops_says_so_and_keeps_finite_weights(options, blobs):
    model, X = nn.MLP([4, 5, 1], "leaky_relu"), blobs[0]
    optimizer = nn.SGD(model.parameters(), 5, momentum=0.5)
    with pytest.warns(nn.TrainingWarning, match="diverged"):
        history = nn.fit(model, X, X[:, 0], optimizer=optimizer, **options)
    assert history.stopped == "diverged" and history.epochs < 100
    assert np.isfinite(nn.mse(nn.predict(model, X), X[:, 0])) and np.isfinite(history.loss).all()
    assert all(np.isfinite(value).all() for value in optimizer.state_dict().values())
    assert history.diagnose().verdict == "not converging"


def test_ctrl_c_leaves_the_model_of_the_last_whole_epoch(blobs):
    def rate(step):
        if step == 7:
            raise KeyboardInterrupt
        return 0.01

    model, twin = (nn.MLP([4, 3], rng=0).eval() for _ in range(2))
    with pytest.warns(nn.TrainingWarning, match="interrupted"):
        history = nn.fit(model, *blobs, lr=rate, rng=0)
    nn.fit(twin, *blobs, lr=0.01, epochs=2, rng=0)
    assert_same_state(model, twin)
    assert (history.stopped, history.epochs, model.training) == ("interrupted", 2, False)


def test_compiled_and_eager_runs_agree(blobs):
    runs = []
    for jit in (True, False):
        model = nn.Sequential(nn.StandardScaler(), nn.MLP([4, 6, 3], dropout=0.3, rng=0))
        options = {"validation": 0.2, "patience": 2, "class_weight": [1, 2, 3], "lr": lambda t: 1 / (9 + t)}
        history = nn.fit(model, *blobs, epochs=8, rng=0, jit=jit, **options)
        assert history.compiled == jit
        runs.append(
            model.state_dict() | {key: getattr(history, key) for key in ("loss", "score", "val_loss")}
        )
    assert_same_state(*runs, 1e-10)


class UndeclaredCentring(nn.Module):
    def __init__(self):
        self.mean = np.zeros(3)

    def forward(self, z):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * z.data.mean(0)
        return z - self.mean


class Centring(UndeclaredCentring):
    buffers = ("mean",)


class FadingNoise(nn.Module):
    def __init__(self):
        self.rng, self.calls = np.random.default_rng(0), 0

    def forward(self, z):
        self.calls += 1
        return z + self.rng.normal(size=z.shape) / self.calls


@pytest.mark.parametrize(
    "layer", [lambda: lambda z: z if z.sum() > 0 else 2 * z, UndeclaredCentring, FadingNoise]
)
def test_a_model_that_cannot_be_compiled_runs_eagerly(layer, blobs, monkeypatch):
    def build():
        return nn.MLP([4, 5, 3], dropout=0.3).append(layer())

    monkeypatch.setattr("nn.training.stepping.compiling_pays", lambda *counts: True)
    runs = []
    for jit in (False, None):
        nn.seed(0)
        runs.append(build())
        history = nn.fit(runs[-1], *blobs, epochs=3, jit=jit)
    assert not history.compiled and history.jit_refusal
    assert_same_state(*runs)
    with pytest.raises(JitError):
        nn.fit(build(), *blobs, jit=True)


def test_buffers_are_restored_with_the_best_weights(blobs):
    X, y = blobs
    model, twin = (nn.MLP([4, 3], rng=0).append(Centring()) for _ in range(2))
    history = nn.fit(model, X, y, validation=(X, (y + 1) % 3), patience=2, lr=0.1, rng=0)
    nn.fit(twin, X, y, epochs=history.best_epoch, lr=0.1, rng=0)
    assert history.stopped == "patience"
    assert_same_state(model, twin)


def test_it_compiles_by_itself_when_that_pays(blobs):
    assert not nn.fit(nn.MLP([4, 3]), *blobs, epochs=2).compiled
    assert nn.fit(nn.MLP([4, 3]), *blobs, epochs=200, batch_size=2).compiled
    assert not compiling_pays(100, 60_000, [(512, 784), (512,), (10, 512), (10,)], Work(3, 1034))


def test_pixels_and_positions_count_towards_compiling():
    cnn = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    lstm = nn.Sequential(nn.LSTM(1, 4, batch_first=True), lambda outputs: outputs[0][:, -1])
    for model, small, large in [(cnn, (2, 1, 3, 3), (2, 1, 28, 28)), (lstm, (2, 2, 1), (2, 40, 1))]:
        shapes = [p.shape for p in model.parameters()]
        pays = [compiling_pays(100, 32, shapes, work_of(model(np.ones(x)), 2)) for x in (small, large)]
        assert pays == [False, True]


def test_progress_shows_on_a_terminal_or_in_a_notebook_only(blobs, capsys, monkeypatch):
    nn.fit(nn.MLP([4, 3]), *blobs, epochs=2)
    assert capsys.readouterr() == ("", "")
    for traits in ({"isatty": lambda self: True}, {"__module__": "ipykernel.iostream"}):
        monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), traits)())
        nn.fit(nn.MLP([4, 3]), *blobs, epochs=2)
        assert "2/2" in sys.stderr.getvalue() and "accuracy" in sys.stderr.getvalue()


def test_memory_does_not_grow_with_the_epochs(blobs):
    peaks = []
    for epochs in (1, 4, 40):
        tracemalloc.start()
        nn.fit(nn.MLP([4, 200, 3]), *blobs, epochs=epochs, jit=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_gradient_through_predict_is_an_array_and_the_weights_train_on(blobs):
    model, X = nn.MLP([4, 5, 3]), blobs[0][:3]
    x = Tensor(X, requires_grad=True)
    pending = model(x).sum()
    model[0].bias.grad = np.ones(5)
    slope = grad(lambda x: nn.predict(model, x).sum())(X)
    assert type(slope) is np.ndarray and (model[0].bias.grad == 1).all()
    pending.backward()
    np.testing.assert_allclose(slope, x.grad)
    assert all(p.requires_grad and p.grad is not None for p in model.parameters())


def test_predict_has_no_dropout_and_leaves_each_mode(blobs):
    model, X = nn.MLP([4, 5, 5, 3], dropout=0.5), blobs[0]
    model[2].eval()
    outputs = nn.predict(model, X, batch_size=7)
    assert [layer.training for layer in (model, model[2], model[5])] == [True, False, True]
    np.testing.assert_allclose(outputs, model.eval()(X).data, atol=1e-14, strict=True)
    np.testing.assert_allclose(nn.predict(model, X[0]), outputs[0], atol=1e-14, strict=True)
    assert nn.predict(model, X[:0]).shape == (0, 3)


@pytest.mark.parametrize("jit", [False, True])
def test_a_float32_model_scales_its_data_before_rounding_it(jit):
    seconds = np.linspace(0, 60, 64)
    X, y = pd.DataFrame({"time": 1.8e9 + seconds}), seconds > 30
    model = nn.Sequential(nn.StandardScaler(), nn.MLP([1, 1], dtype=np.float32))
    history = nn.fit(model, X, y, lr=0.3, epochs=15, class_weight="balanced", jit=jit)
    outputs = nn.predict(model, X)
    assert history.final_score > 0.9 and outputs.dtype == np.float32 and len(np.unique(outputs)) == 64


def test_the_weights_that_reach_a_target_loss_are_under_it():
    model, X = nn.Linear(1, 1, bias=False, init="zeros"), np.ones((1, 1))
    rates = [1.5, 0.5, 0.5, 0.5]  # the loss goes from 0.25 up to 1, and then to 0
    optimizer = nn.SGD(model.parameters(), lr=lambda step: rates[step])
    history = nn.fit(model, X, [0.5], optimizer=optimizer, epochs=3, target_loss=0.3)
    assert history.stopped == "target" and history.final_loss < 0.3


SHARED_RNG = np.random.default_rng(0)


class Coin(nn.Module):
    """Skips its block at random."""

    def __init__(self, toss):
        self.toss, self.block, self.head = toss, nn.Linear(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(x if self.training and self.toss() < 0.5 else x + self.block(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda: lambda: np.random.random(),
        lambda: lambda: random.random(),
        lambda: lambda: SHARED_RNG.random(),
        lambda: np.random.default_rng(1).random,
        lambda: random.Random(1).random,
        lambda: lambda: np.random.default_rng(np.random.randint(2**31)).random(),
        lambda: functools.partial(next, itertools.cycle([0, 0, 0, 1, 1])),
    ],
)
def test_a_random_branch_trains_as_it_does_eagerly(make, blobs, monkeypatch):
    monkeypatch.setattr("nn.training.stepping.compiling_pays", lambda *counts: True)
    runs = []
    for jit in (False, None):
        for seed in (nn.seed, np.random.seed, random.seed):
            seed(0)
        SHARED_RNG.bit_generator.state = np.random.PCG64(0).state
        runs.append(Coin(make()))
        history = nn.fit(runs[-1], *blobs, epochs=4, jit=jit)
    assert history.jit_refusal
    assert_same_state(*runs)


@pytest.mark.parametrize("jit", [False, True])
def test_clipping_bounds_each_step(jit):
    model = Constant()
    nn.fit(
        model, np.zeros(8), np.full(8, 1e3), optimizer=nn.SGD, lr=1, clip=0.5, epochs=2, batch_size=2, jit=jit
    )
    assert model.value.item() == pytest.approx(4)
    with pytest.raises(ValueError, match="clip"):
        nn.fit(model, [0], [0], clip=0)


@pytest.mark.parametrize(
    ("loss", "target", "outputs", "metric"),
    [
        (nn.l1_loss, lambda X, y: X[:, 0], 1, "r2"),
        (nn.huber_loss, lambda X, y: X[:, :2], 2, "r2"),
        (nn.hinge_loss, lambda X, y: np.where(y == 0, 1, -1), 1, "accuracy"),
        (nn.hinge_loss, lambda X, y: y == 0, 1, "accuracy"),
        (nn.hinge_loss, lambda X, y: y, 3, "accuracy"),
    ],
)
def test_the_other_losses_have_a_score_and_a_baseline(loss, target, outputs, metric, blobs):
    history = nn.fit(nn.Linear(4, outputs), blobs[0], target(*blobs), loss=loss, lr=0.05, epochs=30)
    assert history.metric == metric and history.final_score > 0.9
    assert history.diagnose().verdict == "fitting"
