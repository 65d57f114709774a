"""`fit`, `predict` and `evaluate` on data that is no table."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import Tensor
from tests.nn.common import assert_same_state

TOKENS = np.random.default_rng(0).integers(5, size=(40, 6))
NEXT = (TOKENS + 1) % 5
PADDED = np.where(np.arange(6) < np.arange(40)[:, None] % 6, NEXT, -100)


class Lookup(nn.Module):
    def __init__(self, size=5, dtype=np.float64):
        self.table = nn.Parameter(np.random.default_rng(0).normal(size=(size, size)), dtype=dtype)

    def forward(self, tokens):
        return self.table[tokens]


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("y", [NEXT, PADDED, np.eye(5)[NEXT]])
def test_tokens_with_a_target_per_position(y, jit):
    model = Lookup()
    history = nn.fit(model, TOKENS, y, lr=0.2, epochs=15, batch_size=10, validation=0.25, jit=jit)
    assert (history.loss_name, history.final_score, history.score[-1]) == ("cross_entropy", 1, 1)
    assert history.diagnose().verdict == "fitting"
    assert (nn.predict(model, TOKENS).argmax(-1) == NEXT).all()


def test_tokens_in_any_form():
    model = Lookup(dtype=np.float32)
    for form in (
        TOKENS.tolist(),
        TOKENS.astype(np.uint8),
        pd.DataFrame(TOKENS),
        1.0 * TOKENS,
        Tensor(TOKENS),
    ):
        assert (nn.predict(model, form) == model.table.data[TOKENS]).all()
    assert nn.predict(model, TOKENS[0]).shape == (6, 5)
    assert nn.fit(model, TOKENS.ravel(), NEXT.ravel(), lr=0.2, epochs=5).final_score == 1
    with pytest.raises(IndexError, match="9"):
        nn.predict(model, [[9, 0]])


@pytest.mark.parametrize(
    ("y", "loss", "class_weight"),
    [
        (PADDED, None, None),
        (NEXT, partial(nn.cross_entropy, ignore_index=0, label_smoothing=0.1), None),
        (NEXT, None, [1, 2, 3, 4, 5]),
    ],
)
def test_the_figures_are_those_of_all_the_targets_at_once(y, loss, class_weight, monkeypatch):
    monkeypatch.setattr("nn.training.examples.MAX_TOKENS", 20)
    model, options = Lookup(), {"loss": loss, "class_weight": class_weight}
    logits, ignored = nn.predict(model, TOKENS), 0 if loss else -100
    expected = (loss or nn.cross_entropy)(logits, y, class_weight=class_weight)
    expected = pytest.approx((expected, (logits.argmax(-1) == y)[y != ignored].mean()))
    assert nn.evaluate(model, TOKENS, y, **options) == expected
    history = nn.fit(model, TOKENS, y, lr=0, epochs=1, batch_size=3, **options)
    assert (history.loss[0], history.score[0]) == expected


def test_a_weight_per_position():
    masked = nn.evaluate(Lookup(), TOKENS, NEXT, sample_weight=PADDED >= 0)
    assert masked.loss == pytest.approx(nn.evaluate(Lookup(), TOKENS, PADDED).loss)


def test_the_logits_of_a_long_text_are_never_held_at_once(monkeypatch):
    monkeypatch.setattr("nn.training.objective.MAX_CONSTANT_OUTPUTS", 2**16)
    monkeypatch.setattr("nn.training.examples.MAX_TOKENS", 2**9)
    X = np.random.default_rng(0).integers(100, size=(600, 32))
    nn.fit(Lookup(100), X[:20], X[:20], epochs=1, jit=False)  # so that imports do not count
    tracemalloc.start()
    nn.fit(Lookup(100), X, X, epochs=1, batch_size=8, jit=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 100 * 8 / 2
    with pytest.raises(ValueError, match="counting from row 580: .*row 19, column 0 holds 100"):
        nn.fit(Lookup(100), X, np.where(np.arange(600)[:, None] == 599, 100, X))


IMAGES = np.random.default_rng(0).integers(256, size=(30, 3, 4, 3), dtype=np.uint8)


def test_images_with_a_class_each():
    y = IMAGES[:, 0].mean((1, 2)) > 128
    model = nn.Sequential(lambda x: (x - 128).reshape(len(x), -1) / 128, nn.Linear(36, 2))
    assert nn.fit(model, IMAGES, y, lr=0.1, epochs=30).final_score == 1 == nn.evaluate(model, IMAGES, y).score


def test_images_with_a_class_per_pixel():
    channels_last, channels_first = (
        partial(np.transpose, axes=axes) for axes in [(0, 2, 3, 1), (0, 3, 1, 2)]
    )
    model = nn.Sequential(lambda x: x / 128 - 1, channels_last, nn.Linear(3, 3), channels_first)
    history = nn.fit(model, IMAGES, IMAGES.argmax(1), lr=0.3, epochs=40, class_weight="balanced")
    assert history.final_score > 0.9 and history.baseline == pytest.approx(np.log(3))


def test_a_token_out_of_range_is_refused_before_anything_changes():
    model, X = nn.Embedding(5, 5), np.where(np.arange(40)[:, None] == 33, 9, TOKENS)
    before = model.state_dict()
    with pytest.raises(ValueError, match="row 33 of X.*num_embeddings=10"):
        nn.fit(model, X, NEXT, batch_size=4)
    assert_same_state(model, before)


def test_a_convolutional_network_with_batch_norm_trains_alike_under_jit():
    runs = []
    for jit in (False, True):
        nn.seed(0)
        layers = nn.Conv2d(3, 2, 2, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten()
        runs.append(nn.Sequential(*layers, nn.Linear(12, 2, bias=False), nn.BatchNorm1d(2)))
        history = nn.fit(runs[-1], IMAGES[:25], np.arange(25) % 2, epochs=2, batch_size=8, jit=jit)
        assert history.iterations == 6
    assert_same_state(*runs, 1e-9)
    assert "Nothing looks wrong" in str(nn.layer_report(runs[0], IMAGES / 255, np.arange(30) % 2))


def test_several_outputs_are_refused():
    with pytest.raises(TypeError, match="returns a tuple"):
        nn.fit(nn.Sequential(Lookup(), lambda z: (z, z)), TOKENS, NEXT)


SENTENCES = np.random.default_rng(0).integers(6, size=(10, 4))


@pytest.mark.parametrize("pick", [lambda outputs: outputs[0][:, -1], lambda outputs: outputs[1][-1]])
def test_a_forgotten_batch_first_is_refused(pick):
    model = nn.Sequential(nn.Embedding(6, 3), nn.GRU(3, 3), pick, nn.Linear(3, 6))
    with pytest.raises(ValueError, match=r"GRU\(3, 3\) .* batch_first=True"):
        nn.fit(model, SENTENCES, SENTENCES[:, 0])
    assert not model[1].batch_first


def test_positions_may_come_first_inside_a_model_or_be_its_rows():
    inside = nn.Sequential(nn.Embedding(6, 3), lambda x: x.swapaxes(0, 1), nn.GRU(3, 6), lambda o: o[1][0])
    assert nn.fit(inside, SENTENCES, SENTENCES[:, 0], epochs=1).epochs == 1
    series = nn.Sequential(nn.GRU(4, 1), lambda outputs: outputs[0])
    assert nn.fit(series, SENTENCES, SENTENCES[:, 0], epochs=1, shuffle=False).epochs == 1


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("shape", [(10,), (10, 4)])
def test_a_weighted_loss_over_padded_batches_is_that_of_all_the_rows(shape, jit):
    model, y = nn.Embedding(6, 6), np.where(SENTENCES < 2, -100, SENTENCES)
    y[:3] = -100
    weights = {"sample_weight": np.random.default_rng(1).random(shape), "class_weight": np.arange(1.0, 7)}
    exact = nn.cross_entropy(nn.predict(model, SENTENCES), y, **weights)
    history = nn.fit(model, SENTENCES, y, lr=0, epochs=1, batch_size=3, shuffle=False, jit=jit, **weights)
    assert [*history.loss, history.final_loss] == pytest.approx([exact, exact], rel=1e-12)


def test_padding_among_yes_or_no_labels_is_not_taken_for_a_value():
    model = nn.Sequential(nn.Embedding(6, 1), nn.Flatten())
    with pytest.raises(ValueError, match="two outputs for each position"):
        nn.fit(model, SENTENCES, np.where(SENTENCES, SENTENCES % 2, -100))


def test_the_advice_fits_the_largest_token_and_a_missing_batch_axis():
    with pytest.raises(ValueError, match="num_embeddings=40"):
        nn.fit(nn.Embedding(2, 3), np.arange(40).reshape(10, 4), SENTENCES % 3)
    with pytest.raises(ValueError, match=r"x\[None\]"):
        nn.Sequential(nn.Conv2d(1, 4, 3), nn.Flatten(), nn.Linear(64, 3))(np.ones((1, 6, 6)))


def test_predict_joins_only_batches_that_have_a_row_per_example():
    model = nn.Sequential(nn.Embedding(6, 3), nn.GRU(3, 3, batch_first=True), lambda outputs: outputs[1])
    with pytest.raises(ValueError, match="cannot be joined"):
        nn.predict(model, SENTENCES, batch_size=5)
