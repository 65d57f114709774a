import functools
import pickle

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
    ("AdamW", {}, [1.3192773128123034, -1.5092437335533726]),
    ("RMSprop", {"momentum": 0.5, "centered": True}, [0.48603917957941956, -0.7968503762577668]),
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


def grouped(model, lr=0.1):
    weights, biases = model.parameters()[::2], model.parameters()[1::2]
    return nn.AdamW([{"params": weights}, {"params": biases, "lr": lr, "weight_decay": 0}], 0.01)


@pytest.mark.parametrize("wrap", [jit, lambda f: f])
def test_a_group_has_its_own_settings_and_the_optimizers_for_the_rest(wrap):
    a, b, c = T(1.0), T(1.0), T(1.0)
    optimizer = nn.SGD([{"params": a}, {"params": [b], "lr": 0.5}, {"params": [c], "weight_decay": 1}], 0.25)

    @wrap
    def step():
        optimizer.zero_grad()
        (a + b + 0 * c).backward()
        optimizer.step()

    for t in range(6):
        if t == 4:
            optimizer.lr, optimizer.param_groups[1]["lr"] = 0.5, 1
        step()
    assert (a.item(), b.item(), c.item()) == pytest.approx((-1, -3, 0.75**4 * 0.5**2))
    assert [group["lr"] for group in optimizer.param_groups] == [0.5, 1, 0.5]


@pytest.mark.parametrize("lr", [0.1, nn.schedules.warmup(nn.schedules.cosine(0.1, 9), 2)])
def test_groups_are_saved_and_pickled(lr, blobs, tmp_path):
    model = nn.MLP([4, 5, 3])
    optimizer = grouped(model, lr)
    optimizer.param_groups[0]["betas"] = (0.5, 0.9)
    nn.fit(model, *blobs, optimizer=optimizer, epochs=1)
    nn.save(model, tmp_path / "run", optimizer=optimizer)
    loaded = nn.MLP([4, 5, 3])
    resumed = grouped(loaded, lr if callable(lr) else 7)
    nn.load(loaded, tmp_path / "run", optimizer=resumed)
    runs = [(model, optimizer), (loaded, resumed), pickle.loads(pickle.dumps((model, optimizer)))]
    for one, its_optimizer in runs:
        nn.fit(one, *blobs, optimizer=its_optimizer, epochs=2, rng=0)
        assert_same_state(one, model)
    with pytest.raises(ValueError, match="function|group0"):
        nn.AdamW(resumed.params).load_state_dict(optimizer.state_dict())


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_clipping_scales_all_gradients_alike(dtype):
    a, b, idle = (T(np.zeros(2), dtype=dtype) for _ in range(3))
    unit = 2.0 ** (np.finfo(dtype).maxexp // 2 if dtype != np.float64 else 0)  # its square overflows
    a.grad, b.grad = [3 * unit, 0], [0, -4 * unit]
    assert nn.clip_grad_norm_([a, b, idle], 1) == 5 * unit
    assert nn.clip_grad_norm_([a, b], 2, np.inf) == pytest.approx(0.8, rel=1e-3)
    assert [*a.grad, *b.grad] == pytest.approx([0.6, 0, 0, -0.8], rel=1e-3) and idle.grad is None


def test_schedules():
    rates = lambda schedule: [schedule(step) for step in range(6)]
    assert rates(nn.schedules.step(8, 2, 0.5)) == [8, 8, 4, 4, 2, 2]
    assert rates(nn.schedules.warmup(nn.schedules.exponential(8, 0.5), 2)) == [4, 8, 8, 4, 2, 1]
    assert rates(nn.schedules.cosine(5, 3, min_lr=1)) == pytest.approx([5, 4, 2, 1, 1, 1])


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
        (lambda: nn.SGD([{"params": [T(1.0)], "betas": (0.9, 0.9)}]), "may set lr, momentum"),
        (lambda: nn.SGD([{"params": [T(1.0)], "weight_decay": -1}]), "weight_decay"),
        (lambda: nn.SGD([{"params": [w := T(1.0)]}, {"params": [w]}]), "two groups"),
        (lambda: nn.SGD([{"lr": 0.1}]), "params"),
        (lambda: nn.clip_grad_norm_([T(1.0)], -1), "max_norm"),
        (lambda: nn.schedules.cosine(0.1, 0), "steps"),
        (lambda: nn.Adam([T(1.0)], betas=(0.9, 1)), "betas"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
