import functools

import numpy as np
import pytest

import nn
from autograd import jit
from tests.nn.common import T, assert_same_state

# Where PyTorch's optimizers take w = [1, -2] in five steps on sum(w**4) / 4 + w[0] * w[1].
PYTORCH = [
    ("SGD", {}, [1.0568104020915376, -1.0706383293736377]),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}, [0.5910647540998739, 0.7583882316821826]),
    ("SGD", {"momentum": 0.5, "nesterov": True}, [0.9499493381487074, -0.9103206003389989]),
    ("Adam", {}, [1.3231008434915157, -1.517763272505402]),
    (
        "Adam",
        {"betas": (0.5, 0.9), "eps": 0.01, "weight_decay": 0.3},
        [1.1011520032109865, -1.5451326727937187],
    ),
]


@pytest.mark.parametrize(("name", "options", "expected"), PYTORCH)
def test_steps_equal_pytorchs(name, options, expected):
    w = T([1.0, -2.0])
    optimizer = getattr(nn, name)([w], 0.1, **options)
    for _ in range(5):
        optimizer.zero_grad()
        ((w**4).sum() / 4 + w[0] * w[1]).backward()
        optimizer.step()
    np.testing.assert_allclose(w.data, expected, rtol=1e-13)


def test_a_parameter_is_stepped_once_and_only_with_a_gradient():
    w, idle = T(1.0), T(1.0)
    optimizer = nn.SGD([w, idle, w], 0.25, weight_decay=1)
    (w + w).backward()
    optimizer.step()
    assert (w.item(), idle.item()) == (0.25, 1)


OPTIMIZERS = [nn.SGD, nn.Adam, nn.AdamW, nn.RMSprop]


@pytest.mark.parametrize("wrap", [jit, lambda f: f])
@pytest.mark.parametrize("make", OPTIMIZERS)
def test_a_frozen_parameter_stays_though_it_has_an_old_gradient(make, wrap):
    w, other = T([1.0]), T([1.0])
    step = wrap(make([w, other], 0.1).step)
    (w + other).backward()
    for _ in range(4):
        step()
    w.requires_grad, before = False, w.item()
    for _ in range(4):
        step()
    assert other.item() < w.item() == before


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_half_precision_takes_the_steps_of_single_precision(make):
    ends = []
    for dtype in (np.float16, np.float32):
        w = T([1.0, 2.0], dtype=dtype)
        w.grad = np.float16([0, 1e-4])
        make([w], 0.1).step()
        assert w.dtype == dtype
        ends.append(w.data.astype(np.float16))
    assert np.isfinite(ends).all() and (ends[0] == ends[1]).all()


def test_adam_counts_the_steps_of_each_parameter():
    early, late = T(0.0), T(0.0)
    optimizer = nn.Adam([early, late], 0.1)
    for loss in (lambda: early * 1, lambda: early * 1, lambda: early + late):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert (early.item(), late.item()) == pytest.approx((-0.3, -0.1))


def test_the_rate_may_be_a_function_of_the_step():
    w = T(0.0)
    optimizer = nn.SGD([w], lambda step: [1, 0.5, 0.25, -1][step])
    w.grad = 1.0
    for _ in range(3):
        optimizer.step()
    assert (w.item(), optimizer.steps) == (-1.75, 3)
    with pytest.raises(ValueError, match="step 3"):
        optimizer.step()


@pytest.mark.parametrize(
    ("make", "dtype"),
    [
        (functools.partial(nn.SGD, momentum=0.9, weight_decay=0.01), np.float64),
        (functools.partial(nn.Adam, weight_decay=0.01), np.float64),
        (nn.Adam, np.float32),
    ],
)
def test_compiled_steps_equal_eager_ones_as_the_rate_changes(make, dtype, blobs):
    X, y = blobs[0].astype(dtype), blobs[1]

    def train(wrap):
        model = nn.MLP([4, 5, 3], dropout=0.2, dtype=dtype, rng=0)
        optimizer = make(model.parameters(), 0.01)

        @wrap
        def step(X, y):
            optimizer.zero_grad()
            nn.cross_entropy(model(X), y).backward()
            optimizer.step()

        for lr in (0.01, np.float64(0.03), lambda t: 0.1 / (1 + t)):
            optimizer.lr = lr
            for _ in range(5):
                step(X, y)
        assert optimizer.steps == 15 and all(p.data.dtype == dtype for p in model.parameters())
        return model.state_dict() | optimizer.state_dict()

    assert_same_state(train(jit), train(lambda f: f), 1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("wrap", [jit, lambda f: f])
@pytest.mark.parametrize(
    "make", [functools.partial(nn.SGD, momentum=0.7), functools.partial(nn.Adam, betas=(0.7, 0.7))]
)
def test_the_state_of_a_dead_unit_decays_to_zero_and_not_to_a_subnormal(make, wrap):
    w = T([1.0], dtype=np.float32)
    optimizer = make([w])
    step = wrap(optimizer.step)
    for count in range(400):
        w.grad = [float(count == 0)]
        step()
    assert not any(value.any() for value in optimizer.state_dict().values() if value.shape == (1,))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.SGD([], 0.1), "nothing to optimize"),
        (lambda: nn.SGD([np.ones(2)], 0.1), "ndarray"),
        (lambda: nn.SGD([T(1.0) * 2], 0.1), "computed"),
        (lambda: nn.SGD([T(1.0)], -0.1), "lr"),
        (lambda: nn.SGD([T(1.0)], np.nan), "lr"),
        (lambda: nn.SGD([T(1.0)], nesterov=True), "momentum"),
        (lambda: nn.Adam([T(1.0)], betas=(0.9, 1)), "betas"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
