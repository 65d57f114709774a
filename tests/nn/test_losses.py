import numpy as np
import pandas as pd
import pytest

import nn
from autograd import gradcheck, jit, value_and_grad
from tests.nn.common import T

ELEMENTWISE = [
    nn.l1_loss,
    nn.huber_loss,
    nn.mse,
    nn.half_squared_error,
    nn.binary_cross_entropy,
    nn.binary_cross_entropy_with_logits,
]
A, Y = np.array([0.2, 0.7, 0.6]), np.array([0, 1, 0])
Z = np.array([[1.0, 2, 0], [0, -1, 3], [2, 2, 1], [0, 1, 0]])
LABELS = np.array([1, 2, 0, 2])


def test_a_column_of_outputs_is_not_broadcast_against_its_targets():
    assert nn.mse(T([[0.0], [4.0]]), [0.0, 4.0]).item() == 0


@pytest.mark.parametrize("loss", ELEMENTWISE)
def test_shapes_are_aligned_or_refused(loss):
    for a, y in [(A[:, None], Y), (A[None], Y), (A, Y[:, None]), (A, Y[None])]:
        assert loss(T(a), y).item() == pytest.approx(loss(A, Y))
    for a, y in [(A[:, None], Y[None]), (A, Y[:2]), (A, 1), (np.tile(A, (3, 1)), Y)]:
        with pytest.raises(ValueError, match="shape"):
            loss(T(a), y)


@pytest.mark.parametrize("loss", ELEMENTWISE)
def test_targets_in_any_form_keep_float32(loss):
    for y in (Y, Y.tolist(), Y.astype(bool), Y.astype(np.uint8), pd.Series(Y), pd.DataFrame(Y)):
        value = loss(T(A, dtype=np.float32), y, sample_weight=[1.0, 1.0, 1.0])
        assert value.dtype == np.float32 and value.item() == pytest.approx(loss(A, 1.0 * Y), rel=1e-6)


@pytest.mark.parametrize(
    ("loss", "output", "target"), [*((loss, A, Y) for loss in ELEMENTWISE), (nn.cross_entropy, Z, LABELS)]
)
def test_reductions_and_example_weights(loss, output, target):
    each = loss(output, target, reduction="none")
    assert each.shape == target.shape
    assert (loss(output, target), loss(output, target, "sum")) == pytest.approx((each.mean(), each.sum()))
    counts = np.arange(len(target))
    for reduction in ("mean", "sum"):
        repeated = loss(output.repeat(counts, 0), target.repeat(counts), reduction)
        assert loss(output, target, reduction, sample_weight=counts) == pytest.approx(repeated)
    assert loss(output, target, sample_weight=0 * counts) == 0
    assert gradcheck(lambda t: loss(t, target, sample_weight=counts), output)
    with pytest.raises(ValueError, match="reduction"):
        loss(output, target, "average")


def test_example_weights_belong_to_rows():
    assert nn.mse([[1, 1], [3, 3]], np.zeros((2, 2)), sample_weight=[1, 0]) == 1
    assert nn.mse([[1, 3]], np.zeros((1, 2)), sample_weight=[0, 1]) == 9


@pytest.mark.parametrize(
    ("loss", "output", "target"), [*((loss, A, Y) for loss in ELEMENTWISE[4:]), (nn.cross_entropy, Z, LABELS)]
)
def test_class_weights(loss, output, target):
    weights = np.array([1.0, 5, 1])[: target.max() + 1]
    expected = np.average(loss(output, target, "none"), weights=weights[target])
    for form in (weights, {1: 5}):
        assert loss(T(output), target, class_weight=form).item() == pytest.approx(expected)
    for bad in ([1], {7: 1}, -weights):
        with pytest.raises(ValueError, match="class_weight"):
            loss(output, target, class_weight=bad)


def test_labels_in_any_form():
    expected = np.mean(np.log(np.exp(Z).sum(1)) - Z[range(4), LABELS])
    for y in (
        LABELS,
        LABELS[:, None],
        LABELS.tolist(),
        1.0 * LABELS,
        pd.Series(LABELS),
        np.eye(3, dtype=int)[LABELS],
    ):
        value = nn.cross_entropy(T(Z, dtype=np.float32), y)
        assert value.dtype == np.float32 and value.item() == pytest.approx(expected, rel=1e-6)
    assert nn.cross_entropy(Z.reshape(2, 2, 3), LABELS.reshape(2, 2)) == pytest.approx(expected)
    assert nn.cross_entropy(Z[0], 1) == pytest.approx(nn.cross_entropy(Z[:1], [1]))


@pytest.mark.parametrize(
    ("loss", "z", "y", "value", "slope"),
    [
        (lambda z, y: nn.binary_cross_entropy(nn.sigmoid(z), y), -60.0, 1.0, 60, -1),
        (nn.binary_cross_entropy_with_logits, 0.0, 1, np.log(2), -0.5),
        (nn.binary_cross_entropy_with_logits, -np.inf, 0, 0, 0),
        (nn.binary_cross_entropy, 1.0, 1, 0, -1),
        (nn.cross_entropy, [0, 0, -np.inf], 0, np.log(2), [-0.5, 0.5, 0]),
        (nn.cross_entropy, [0, 0, -np.inf], [1, 0, 0], np.log(2), [-0.5, 0.5, 0]),
    ],
)
def test_extremes(loss, z, y, value, slope):
    z = T(z)
    J = loss(z, y)
    J.backward()
    assert J.item() == pytest.approx(value) and z.grad == pytest.approx(slope)


BAD_TARGETS = [
    (nn.cross_entropy, Z, LABELS, 3),
    (nn.cross_entropy, Z, LABELS, -1),
    (nn.cross_entropy, Z, 1.0 * LABELS, 0.5),
    (nn.cross_entropy, Z, 1.0 * LABELS, np.nan),
    (nn.cross_entropy, Z, np.eye(3)[LABELS], 1),
    (nn.binary_cross_entropy, A, Y, 2),
    (nn.binary_cross_entropy_with_logits, A, 1.0 * Y, -0.1),
    (nn.binary_cross_entropy_with_logits, A, 1.0 * Y, np.nan),
    (nn.mse, A, 1.0 * Y, np.nan),
]


@pytest.mark.parametrize(
    ("loss", "output", "good", "bad", "compiled"),
    [*((*case, False) for case in BAD_TARGETS), (*BAD_TARGETS[0], True), (*BAD_TARGETS[5], True)],
)
def test_bad_targets_are_refused_by_row(loss, output, good, bad, compiled):
    loss = jit(loss) if compiled else loss
    for _ in range(4):
        loss(output, good)
    target = good.copy()
    target[2] = bad
    with pytest.raises(ValueError, match="row 2"):
        loss(output, target)


def test_logits_and_probabilities_are_not_mixed_up():
    with pytest.raises(ValueError, match="with_logits.*row 1 holds 2"):
        nn.binary_cross_entropy([0.5, 2.0], [0, 1])
    with pytest.raises(ValueError, match="with_logits"):
        nn.cross_entropy(A[:, None], Y)


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
@pytest.mark.parametrize(
    ("loss", "end", "y"),
    [
        (nn.cross_entropy, nn.softmax, LABELS),
        (nn.cross_entropy, nn.sigmoid, LABELS),
        (nn.cross_entropy, lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True), LABELS),
        (nn.binary_cross_entropy_with_logits, lambda z: nn.sigmoid(z)[:, 0], LABELS == 2),
        (nn.binary_cross_entropy_with_logits, lambda z: 1 / (1 + np.exp(-z)), Z > 0),
    ],
)
def test_squashing_twice_is_refused(loss, end, y, wrap):
    z = T(Z)
    with pytest.raises(ValueError, match="takes logits.*twice"):
        wrap(lambda: loss(end(z), y).backward())()


def test_l1_huber_and_hinge():
    errors = np.array([-3.0, 0.5, 0])
    assert nn.l1_loss(errors, np.zeros(3), "none").tolist() == [3, 0.5, 0]
    assert nn.huber_loss(errors, np.zeros(3), "none", delta=2).tolist() == [4, 0.125, 0]
    for y in ([-1, 1, 1], [0, 1, 1], [False, True, True]):
        assert nn.hinge_loss(errors, y, "none").tolist() == [0, 0.5, 1]
    assert nn.hinge_loss(Z, LABELS, "none") == pytest.approx([0, 0, 1 / 3, 1])
    with pytest.raises(ValueError, match="row 1 holds 2"):
        nn.hinge_loss(errors, [1, 2, 1])


@pytest.mark.parametrize("wrap", [lambda f: f, jit])
@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_an_ignored_label_does_not_count(smoothing, wrap):
    f = wrap(value_and_grad(lambda z, y: nn.cross_entropy(z, y, label_smoothing=smoothing)))
    for _ in range(3):
        f(Z, LABELS)
    value, slope = f(np.vstack([Z[:3], np.full(3, np.nan)]), np.array([1, 2, 0, -100]))
    shares = (1 - smoothing) * np.eye(3)[LABELS[:3]] + smoothing / 3
    assert value == pytest.approx(nn.cross_entropy(Z[:3], shares))
    assert slope == pytest.approx(np.vstack([(nn.softmax(Z[:3]) - shares) / 3, np.zeros(3)]))
    assert f(Z, np.full(4, -100))[0] == 0


def test_the_logarithm_of_a_softmax_serves_as_logits():
    for log_p in (np.log(nn.softmax(T(Z))), nn.log_softmax(T(Z))):
        assert nn.cross_entropy(log_p, LABELS).item() == pytest.approx(nn.cross_entropy(Z, LABELS))


@pytest.mark.parametrize("end", [nn.Softmax(), lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True)])
def test_a_softmax_over_one_unit_is_named(end):
    model = nn.Sequential(nn.Linear(3, 1), end)
    for use in (
        lambda: nn.binary_cross_entropy(model(Z), LABELS == 2),
        lambda: nn.cross_entropy(model(Z), LABELS == 2),
        lambda: nn.fit(model, Z, LABELS == 2),
        lambda: nn.fit(model, Z, LABELS / 2, loss=nn.mse),
    ):
        with pytest.raises(ValueError, match="softmax over one unit"):
            use()
