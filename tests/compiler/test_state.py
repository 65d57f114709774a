"""Parameters, gradients, optimizers and modes: a compiled run follows an eager one."""

import copy
import pickle
import threading

import numpy as np
import pytest

import nn
from autograd import JitError, Tensor, jit, no_grad
from autograd.extend import Cell

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 3)), rng.integers(2, size=12)


class Run:
    def __init__(self, wrap, optimizer=nn.Adam, dtype=np.float64, seed=0):
        first = nn.Linear(3, 5, rng=seed, dtype=dtype)
        last = nn.Linear(5, 2, rng=seed + 1, dtype=dtype)
        self.model = nn.Sequential(first, nn.Tanh(), nn.Dropout(0.3, rng=seed), last)
        self.optimizer = optimizer(self.model.parameters(), 0.05)
        self.X, self.seen, self.step = X.astype(dtype), [], wrap(self._step)

    def _step(self, X, Y):
        self.optimizer.zero_grad()
        loss = nn.cross_entropy(self.model(X), Y)
        loss.backward()
        self.optimizer.step()
        return loss

    def train(self, steps=4):
        self.seen += [self.step(self.X, Y) for _ in range(steps)]

    def state(self):
        return self.seen, [(p.data, p.grad) for p in self.model.parameters()], self.optimizer.state_dict()


def eager(f):
    return f


def write_through_an_earlier_view(run):
    view = run.model[0].weight.data
    view[0] = 1


def subtract_under_no_grad(run):
    with no_grad():
        run.model[0].bias -= 1


def load_both(run):
    model, optimizer = run.model.state_dict(), run.optimizer.state_dict()
    run.train(2)
    run.model.load_state_dict(model), run.optimizer.load_state_dict(optimizer)


CHANGES = {
    "rate": lambda run: setattr(run.optimizer, "lr", 0.3),
    "schedule": lambda run: setattr(run.optimizer, "lr", lambda t: 1 / (1 + t)),
    "decay": lambda run: setattr(run.optimizer, "weight_decay", 0.5),
    "eval": lambda run: run.model.eval(),
    "dropout": lambda run: setattr(run.model[2], "p", 0.6),
    "data": lambda run: setattr(run.model[0].bias, "data", np.ones(5)),
    "new parameter": lambda run: setattr(run.model[0], "bias", nn.Parameter(np.ones(5))),
    "no bias": lambda run: setattr(run.model[0], "bias", None),
    "frozen": lambda run: setattr(run.model[0].weight, "requires_grad", False),
    "new optimizer": lambda run: setattr(run, "optimizer", nn.SGD(run.model.parameters(), 0.1, 0.5)),
    "new forward": lambda run: setattr(run.model[1], "forward", np.sin),
    "eager step": lambda run: run._step(run.X, Y),
    "looking": lambda run: run.seen.append(copy.deepcopy(run.state()[1])),
    "view": write_through_an_earlier_view,
    "no_grad": subtract_under_no_grad,
    "loaded": load_both,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_takes_effect(change, alike, compilations):
    runs = Run(jit), Run(eager)
    for run in runs:
        run.train()
        CHANGES[change](run)
        run.train()
    alike(runs[0].state(), runs[1].state())
    assert 1 <= len(compilations) <= (1 if change in ("rate", "data", "loaded", "view", "looking") else 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adam, lambda p, lr: nn.SGD(p, lr, 0.9, nesterov=True)])
def test_optimizers(optimizer, dtype, alike, compilations):
    runs = Run(jit, optimizer, dtype), Run(eager, optimizer, dtype)
    for run in runs:
        run.train(30)
    alike(runs[0].state(), runs[1].state())
    assert len(compilations) == 1


@pytest.mark.parametrize("widths, rows", [([1100, 40, 3], 70), ([300, 300, 300, 3], 300), ([9, 33, 3], 5000)])
def test_large_steps_update_in_place(widths, rows, alike):
    X, y = rng.normal(size=(rows, widths[0])), rng.integers(3, size=rows)

    def trained(wrap):
        model = nn.MLP(widths, "tanh", rng=0)
        optimizer = nn.SGD(model.parameters(), 0.1, 0.9, weight_decay=0.01)
        loss = lambda X, y: nn.cross_entropy(model(X), y)
        step = wrap(lambda X, y: (optimizer.zero_grad(), loss(X, y).backward(), optimizer.step()))
        for _ in range(6):
            step(X, y)
        with pytest.raises(ValueError, match="label"):
            step(X, y + 1)
        return model.state_dict(), optimizer.state_dict()

    alike(trained(jit), trained(eager))


def test_what_was_read_earlier_stays_as_it_was():
    run = Run(jit)
    run.train()
    weight = run.model[0].weight
    held = weight.data, weight.grad, weight.detach(), (weight * weight).sum()
    before = copy.deepcopy(held[:2])
    run.train()
    weight.grad = None
    held[3].backward()
    for now, then in zip([*held[:2], held[2].data, weight.grad], [*before, before[0], 2 * before[0]]):
        np.testing.assert_array_equal(now, then)


def test_a_model_survives_pickling_in_mid_run(alike):
    run = Run(jit)
    run.train()
    model, optimizer = pickle.loads(pickle.dumps((run.model, run.optimizer)))
    alike([model.state_dict(), optimizer.state_dict()], [run.model.state_dict(), run.optimizer.state_dict()])


def test_programs_share_parameters(alike):
    def losses(wrap):
        run = Run(wrap)
        score = wrap(no_grad(lambda X: run.model[0](X).sum()))
        return [(run.step(X, Y), score(X), run.step(X[:5], Y[:5])) for _ in range(6)]

    alike(losses(jit), losses(eager))


def test_gradients_accumulate_and_may_be_edited():
    w = Tensor([1.0, 2.0], requires_grad=True)
    add = jit(lambda x: (w * x).sum().backward())
    for _ in range(3):
        w.grad = None
        for x in (1.0, 2.0, 3.0):
            add(x)
        w.grad[0] = 0
        add(1.0)
        assert w.grad.tolist() == [1, 7]


def test_an_update_written_by_hand(native):
    w, b = Tensor(np.ones((2, 3)).T, requires_grad=True), Tensor(1.0, requires_grad=True)

    def step(rate):
        (w.sum() + 2 * b).backward()
        w.data -= rate * w.grad
        with no_grad():
            b.data = b - rate * b.grad
        w.grad = b.grad = None

    compiled = native(step, 1.0)
    compiled(0.5)
    assert (w.data.tolist(), b.item(), w.grad) == ([[-1.5] * 2] * 3, -4, None)


def test_a_view_that_is_kept_and_written_to_later():
    w = Tensor([1.0, 2.0])
    view, f = w.data, jit(lambda: w.sum())
    for i in range(6):
        view[0] = i
        assert f().item() == i + 2


def test_values_that_swap(native):
    a, b = Cell(np.arange(4.0).reshape(2, 2)), Cell(np.zeros((2, 2)))

    def step():
        a.value, b.value = b.value + 1, a.value.T

    native(step)()
    assert (a.value.tolist(), b.value.tolist()) == ([[2, 2], [2, 2]], [[1, 2], [3, 4]])


def test_a_cell_that_changes_type():
    total = Cell(0)

    @jit
    def add(x):
        total.value += x

    for _ in range(4):
        total.value = 0
        for _ in range(3):
            add(0.5)
        assert total.value == 1.5


def test_an_optimizer_made_inside_starts_anew_on_each_call(native, alike):
    def descend(start):
        w = Tensor(start, requires_grad=True)
        optimizer = nn.Adam([w], 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (w**4).sum().backward()
            optimizer.step()
        return w

    alike(native(descend, np.ones(2))(np.array([2.0, -1.0])), descend(np.array([2.0, -1.0])))


def test_parameters_made_in_the_first_call(compilations):
    made = {}

    @jit
    def step(x):
        if not made:
            made["w"] = Tensor(x, requires_grad=True)
        made["w"].data = made["w"].data + x

    for _ in range(6):
        step(np.ones(2))
    assert made["w"].data.tolist() == [7, 7] and compilations


def test_bad_data_raises_as_it_does_eagerly_and_changes_nothing(alike):
    run = Run(jit)
    run.train()
    before = run.model.state_dict(), run.optimizer.state_dict()
    with pytest.raises(ValueError, match="row 3"):
        run.step(X, np.where(np.arange(12) == 3, 2, Y))
    alike((run.model.state_dict(), run.optimizer.state_dict()), before)


def test_a_refusal_leaves_the_model_as_it_was(alike):
    run = Run(eager)
    before = run.model.state_dict(), run.optimizer.state_dict()
    with pytest.raises(JitError):
        jit(lambda: run.step(X, Y).item())()
    alike((run.model.state_dict(), run.optimizer.state_dict()), before)
    run.train()


def test_a_graph_from_outside_is_refused():
    doubled = Tensor(1.0, requires_grad=True) * 2
    with pytest.raises(JitError, match="computed outside"):
        jit(lambda: (doubled * 3).backward())()


def in_threads(*jobs):
    threads = [threading.Thread(target=job) for job in jobs]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]


def test_two_threads_train_two_models(alike):
    runs, serial = [Run(jit, seed=i) for i in range(2)], [Run(eager, seed=i) for i in range(2)]
    in_threads(*[lambda run=run: run.train(200) for run in runs])
    for run, twin in zip(runs, serial):
        twin.train(200)
        alike(run.state(), twin.state(), 1e-7)


def test_threads_share_one_compiled_model(alike):
    model, inputs, out = nn.MLP([3, 64, 2]), rng.normal(size=(3, 3000, 3)), {}
    forward = no_grad(lambda x: model(x))
    functions = [jit(forward)] * 2 + [forward]
    in_threads(*[lambda i=i: out.update({i: [functions[i](inputs[i]) for _ in range(20)]}) for i in range(3)])
    alike([out[i] for i in range(3)], [[forward(x)] * 20 for x in inputs])


def test_steps_may_set_the_mode_themselves(compilations, alike):
    def run(wrap):
        nn.seed(0)
        model = nn.MLP([3, 8, 1], dropout=0.5)
        train, evaluate = wrap(lambda: model.train()(X).data), wrap(lambda: model.eval()(X).data)
        return [(train(), model.training, evaluate(), model.training) for _ in range(6)]

    alike(run(jit), run(lambda f: f))
    assert len(compilations) == 2


def test_parameters_may_be_used_in_another_order_than_they_were_made(native):
    first, second = Tensor([1.0, 2], requires_grad=True), Tensor([3.0, 4], requires_grad=True)

    def step(i):
        first.grad = second.grad = None
        (second[i] + first[i]).backward()
        first.data -= first.grad
        second.data -= 2 * second.grad

    native(step, np.int64(0))(np.int64(1))
    assert (first.tolist(), second.tolist()) == ([-1, 1], [-1, 2])
