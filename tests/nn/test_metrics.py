import numpy as np
import pytest

import nn
from autograd import jit
from tests.nn.common import T

A, Y = np.array([0.2, 0.7, 0.6]), np.array([0, 1, 0])
Z = np.array([[1.0, 2, 0], [0, -1, 3], [2, 2, 1], [0, 1, 0]])
LABELS = np.array([1, 2, 0, 2])


def test_accuracy():
    assert nn.accuracy(T(Z), LABELS) == nn.accuracy(Z, np.eye(3)[LABELS]) == 0.75
    assert nn.accuracy(Z, 0.7 * np.eye(3)[LABELS] + 0.1) == 0.75
    assert nn.accuracy(Z.T, LABELS[None], axis=0) == nn.accuracy(Z, LABELS[:, None]) == 0.75
    for a, y in [(A[:, None], Y), (A[None], Y[None]), (A[None], Y)]:
        assert nn.accuracy(a, y, logits=False) == pytest.approx(2 / 3)
    assert nn.accuracy([-1, 0.3, -2], Y) == nn.accuracy(LABELS, LABELS) == 1
    assert nn.accuracy(A, Y, logits=True) == pytest.approx(1 / 3)
    assert nn.accuracy(np.full((2, 2), np.nan), [0, 0]) == 0
    with pytest.raises(ValueError, match="row 1"):
        nn.accuracy(Z, [0, 3, 0, 0])


def test_several_labels_per_row_are_each_right_or_wrong():
    z, y = np.array([[2.0, 1, -1], [-1, 2, 1]]), np.array([[1, 0, 1], [1, 1, 0]])
    compiled = jit(nn.accuracy)
    for form in (z, z.astype(int), z > 0, nn.sigmoid(T(z))):
        assert nn.accuracy(form, y) == pytest.approx(1 / 3)
    for _ in range(3):
        assert (compiled(z, y), compiled(z, np.eye(3, dtype=int)[:2])) == pytest.approx((1 / 3, 1))
    assert nn.accuracy(z, np.eye(3)[:2], multilabel=True) == pytest.approx(2 / 3)


def test_labels_per_position_and_padding():
    y = np.array([[1, 2], [0, -100]])
    assert nn.accuracy(Z.reshape(2, 2, 3), y) == nn.accuracy(Z.argmax(1).reshape(2, 2), y) == 1
    assert nn.accuracy(Z, LABELS, ignore_index=2) == 1


def test_a_guess_is_refused():
    with pytest.raises(ValueError, match="logits="):
        nn.accuracy([0.3, 0.4], [1, 1])
    assert nn.accuracy([0.0, 0.8, 1.0], [0, 1, 0]) == pytest.approx(2 / 3)  # either way


@pytest.mark.parametrize(
    ("outputs", "end", "target"),
    [
        (1, [], lambda y: y == 0),
        (1, [nn.Sigmoid()], lambda y: y == 0),
        (3, [], lambda y: y),
        (3, [], lambda y: np.eye(3)[y]),
        (3, [nn.Softmax()], lambda y: np.eye(3)[y]),
        (3, [], lambda y: 1 - np.eye(3)[y]),
    ],
)
def test_the_score_is_the_same_for_any_batching(outputs, end, target, blobs):
    model, X, y = nn.Sequential(nn.Linear(4, outputs), *end), blobs[0] / 4, target(blobs[1])
    whole = nn.evaluate(model, X, y).score
    for size in (1, 2, 90):
        scores = [nn.accuracy(model(a), b) for a, b in nn.batches(X, y, batch_size=size)]
        assert np.mean(scores) == pytest.approx(whole)


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"sample_weight": np.arange(90)}])
def test_evaluate_gives_what_fit_reports(options, blobs):
    model, X, y = nn.MLP([4, 5, 1], dropout=0.5), blobs[0], blobs[1] == 0
    history = nn.fit(model, X, y, epochs=2, **options)
    assert nn.evaluate(model, X, y, **options) == (history.final_loss, history.final_score)
    assert model.training


def test_r2():
    assert nn.r2([[1], [2], [4]], [1, 2, 3]) == 0.5
