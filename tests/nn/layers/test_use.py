"""The layers in use: types, compilation, training, saving, and the edges."""

import math
import pickle

import numpy as np
import pytest

import nn
from autograd import Tensor, derive, draw, gradcheck, jit
from autograd.extend import normal_cdf, peek
from autograd.tree import leaves

IMAGES, SEQUENCES = (5, 4, 5, 6), (5, 3, 4)
LAYERS = {
    "Conv1d(3, 2, (2,), padding='same', padding_mode='reflect')": SEQUENCES,
    "Conv2d(4, 2, (3, 3), padding=(1, 1), groups=2)": IMAGES,
    "Conv2d(4, 3, (3, 2), stride=(2, 2), dilation=(1, 2), bias=False)": IMAGES,
    "ConvTranspose2d(4, 2, (2, 2), stride=(2, 2), output_padding=(1, 0))": IMAGES,
    "MaxPool2d((3, 3), stride=(2, 2), padding=(1, 1), ceil_mode=True)": IMAGES,
    "AvgPool2d((2, 2), padding=(1, 1), count_include_pad=False)": IMAGES,
    "AdaptiveAvgPool2d((2, None))": IMAGES,
    "BatchNorm1d(4, momentum=None)": (5, 4),
    "BatchNorm2d(4)": IMAGES,
    "LayerNorm((3, 4))": SEQUENCES,
    "RNN(4, 2, nonlinearity='relu')": SEQUENCES,
    "GRU(4, 2, bias=False, batch_first=True)": SEQUENCES,
    "LSTM(4, 2, num_layers=2, bidirectional=True)": SEQUENCES,
    "LSTMCell(4, 2)": (5, 4),
    "MultiheadAttention(4, 2)": SEQUENCES,
    "GELU()": SEQUENCES,
    "SiLU()": SEQUENCES,
    "Flatten()": IMAGES,
}
each_layer = pytest.mark.parametrize("call", LAYERS)


def build(call, dtype=np.float64):
    nn.seed(0)
    layer = eval(f"nn.{call}")
    if layer.parameters():
        nn.seed(0)
        layer = eval(f"nn.{call[:-1]}, dtype=dtype)")
    return layer, np.random.default_rng(0).normal(size=LAYERS[call]).astype(dtype)


def output(layer, x):
    return leaves(layer(x, x, x, is_causal=True) if isinstance(layer, nn.MultiheadAttention) else layer(x))[0]


def one_pass(layer, x):
    layer.zero_grad()
    out = output(layer, x := Tensor(x, requires_grad=True))
    np.sin(out).sum().backward()
    return [out.data, x.grad, *[p.grad for p in layer.parameters()]]


def all_close(found, expected, tolerance=1e-10):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance)


@each_layer
def test_it_prints_as_the_call_that_builds_it(call):
    assert repr(build(call)[0]) == call


@each_layer
def test_float32_stays_float32(call):
    found = one_pass(*build(call, np.float32))
    assert {x.dtype for x in found} == {np.dtype(np.float32)}
    all_close(found, one_pass(*build(call)), 1e-4)


@each_layer
def test_lists_integers_and_any_memory_order_give_the_same(call):
    layer, x = build(call)
    x = (3 * x).round()
    results = [peek(output(layer, same)) for same in (x, x.tolist(), x.astype(np.int8), x.copy("F"))]
    all_close(results[1:], results[:1] * 3)


@each_layer
def test_chunks_and_slabs_change_nothing(call, request):
    expected = one_pass(*build(call))
    request.getfixturevalue("tiny_pieces")
    request.getfixturevalue("everything_is_huge")
    all_close(one_pass(*build(call)), expected)


@each_layer
def test_jit_gives_the_eager_results_and_state(call):
    (layer, x), (twin, _) = build(call), build(call)
    compiled = jit(lambda x: one_pass(twin, x))
    for scale in (1, 2, -1, 3):
        all_close(compiled(scale * x), one_pass(layer, scale * x))
    all_close(twin.state_dict().values(), layer.state_dict().values())


@each_layer
def test_it_is_saved_pickled_and_reset(call, tmp_path):
    (layer, x), (twin, _) = build(call), build(call)
    for p in layer.parameters():
        p.data += 1
    output(layer, x)
    nn.save(layer, tmp_path / "layer.safetensors")
    for copy in (nn.load(twin, tmp_path / "layer.safetensors"), pickle.loads(pickle.dumps(layer))):
        all_close(one_pass(copy.eval(), x), one_pass(layer.eval(), x), 0)
    if layer.parameters():
        nn.seed(0)
        layer.reset_parameters()
        all_close(layer.state_dict().values(), build(call)[0].state_dict().values(), 0)


def cnn():
    features = [nn.Conv2d(1, 3, 3, padding="same"), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(12, 4), nn.BatchNorm1d(4), nn.Linear(4, 2))


@pytest.fixture
def stripes():
    """33 images, so that the last batch has one row. Their stripes run across or down."""
    y, across = np.arange(33) % 2, np.tile([[1.0], [-1]], (2, 4))
    return np.stack([across, across.T])[y, None] + np.random.default_rng(0).normal(size=(33, 1, 4, 4)) / 2, y


def test_a_cnn_trains_alike_eagerly_and_compiled(stripes):
    states = []
    for compiled in (False, True):
        nn.seed(0)
        history = nn.fit(
            model := cnn(), *stripes, optimizer=nn.SGD, lr=0.1, epochs=20, batch_size=16, jit=compiled
        )
        assert history.final_score == 1 and model[1].num_batches_tracked == 40
        states.append(model.state_dict().values())
    all_close(*states, 1e-8)


def test_early_stopping_restores_the_running_statistics(stripes):
    X, y = stripes
    history = nn.fit(model := cnn(), X, y, validation=(X, 1 - y), lr=0.05, patience=2, batch_size=16)
    assert model[1].num_batches_tracked == 2 * history.kept_epoch < 2 * len(history.loss)
    assert nn.evaluate(model, X, 1 - y).loss == pytest.approx(min(history.val_loss))


def test_cross_validation_and_gradcheck_leave_the_running_statistics(stripes):
    model, (X, y) = cnn(), stripes
    before = model.state_dict()
    assert nn.cross_validate(model, X, y, k=3, lr=0.02, epochs=20, batch_size=8).mean > 0.9
    assert gradcheck(lambda model: nn.cross_entropy(model(X[:4]), y[:4]), model)
    all_close(model.state_dict().values(), before.values(), 0)


def test_a_cnn_names_its_tensors_for_formulas_and_pictures(stripes):
    J = nn.cross_entropy(cnn()(stripes[0]), stripes[1])
    formulas, picture = str(derive(J)), draw(J).dot
    for name in ("W1", "gamma1", "Z1", "xhat1", "N1", "P1", "F1", "W2", "Z3"):
        assert f"{name} = " in formulas and name in picture


def test_attention_has_the_books_names():
    layer, x = build("MultiheadAttention(4, 2)")
    formulas = str(derive((output(layer, x) ** 2).sum()))
    assert all(f"\n{name}1 = " in formulas for name in ("Q", "K", "V", "S", "P", "dS"))


def test_a_sequence_model_learns_to_repeat_the_token_before():
    lstm = nn.LSTM(4, 12, batch_first=True)
    model = nn.Sequential(nn.Embedding(3, 4), lstm, lambda results: results[0], nn.Linear(12, 3))
    X = np.random.default_rng(0).integers(3, size=(64, 4))
    y = np.column_stack([np.full(64, -100), X[:, :-1]])
    assert nn.fit(model, X, y, lr=0.05, epochs=30).final_score == 1


def test_dropout_acts_in_training_only_and_can_be_held_still():
    x = np.random.default_rng(0).normal(size=SEQUENCES)
    for layer in (nn.GRU(4, 4, 2, dropout=0.5), nn.MultiheadAttention(4, 2, dropout=0.5)):
        twice = lambda: np.array_equal(output(layer, x).data, output(layer, x).data)  # noqa: B023
        assert not twice()
        with layer.repeatable():
            assert twice()
        layer.eval()
        assert twice()
    attend = jit(lambda x: nn.scaled_dot_product_attention(x, x, x, dropout_p=0.5))
    assert len({Tensor(attend(x)).data.tobytes() for _ in range(5)}) == 5


def test_the_padding_token_is_zero_and_gets_no_gradient():
    layer = nn.Embedding(3, 2, padding_idx=-1)
    out = layer([2, 0, 2, 0])
    out.sum().backward()
    assert not out.data[0].any() and layer.weight.grad.tolist() == [[2, 2], [0, 0], [0, 0]]


def test_max_pooling_gives_a_tie_to_the_first_and_never_to_the_padding():
    x = Tensor(np.full((1, 2, 2), -np.inf), requires_grad=True)
    nn.max_pool2d(x, 3, 1, 1).backward([[[1, 2], [3, np.inf]]])
    assert x.grad.tolist() == [[[np.inf, 0], [0, 0]]]


def test_max_pooling_over_more_places_than_a_byte_counts():
    x = Tensor(np.arange(400.0).reshape(1, 20, 20), requires_grad=True)
    nn.max_pool2d(x, 20).sum().backward()
    assert np.flatnonzero(x.grad).tolist() == [399]


def test_an_empty_batch_passes_through():
    model = cnn().eval()
    out = model(Tensor(np.zeros((0, 1, 4, 4)), requires_grad=True))
    out.sum().backward()
    assert out.shape == (0, 2) and not model[0].weight.grad.any()


def test_normalisation_keeps_its_digits_far_from_zero():
    x = np.random.default_rng(0).normal(size=(3, 50))
    all_close([nn.layer_norm(x + 1e7, 50)], [nn.layer_norm(x, 50)], 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_normal_distribution_function_is_accurate_to_rounding_in_its_tail_too(dtype):
    z = np.linspace(-12 if dtype is np.float32 else -37, 9, 5001).astype(dtype)
    exact = np.array([math.erfc(-float(x) / math.sqrt(2)) / 2 for x in z])
    assert np.all(abs(normal_cdf(z) / exact - 1) < (5 + z**2) * np.finfo(dtype).eps)
    ends = np.array([-np.inf, -1e38, 1e38, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(normal_cdf(ends), [0, 0, 1, 1, np.nan])
