"""Arguments and results."""

from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import nn
from autograd import (
    JitError,
    Tensor,
    detect_anomaly,
    grad,
    hessian,
    jit,
    jvp,
    no_grad,
    primitive,
    value_and_grad,
    vjp,
)

CALLS = 5  # the first two are traced


@pytest.mark.parametrize("make", [float, np.float32, lambda x: np.full(3, x), lambda x: Tensor([x, x])])
def test_results_are_not_overwritten(make, alike):
    f = lambda x: x * 2
    compiled = jit(f)
    alike([compiled(make(x)) for x in range(CALLS)], [f(make(x)) for x in range(CALLS)])


def test_results_share_no_memory_with_arguments(native):
    x = np.ones(3)
    first, second, third = native(lambda x: (x, x[:], np.zeros(3)), x)(x)
    first += 1
    third += 1
    assert (x.tolist(), second.tolist()) == ([1, 1, 1], [2, 2, 2])


def test_inputs_in_containers(native, alike):
    Pair = namedtuple("Pair", "left right")

    def f(items, *, named):
        out = items[0] * items[1][0] + named["w"] * named["pair"].right
        return {
            "out": [out, None, "text"][:1],
            "pair": Pair(out * 2, items[0]),
            "ordered": OrderedDict(a=out),
        }

    def arguments(x):
        return [x, (np.full(2, x),)], {"w": Tensor([x, 1]), "pair": Pair(7, np.float32(x))}

    items, named = arguments(1.0)
    compiled = native(f, items, named=named)
    items, named = arguments(2.5)
    out = compiled(items, named=named)
    alike(out, f(items, named=named))
    assert (type(out["pair"]), type(out["ordered"])) == (Pair, OrderedDict)


def test_each_kind_of_argument_gets_its_own_program(compilations, alike):
    f = lambda x: np.multiply(x, np.ones(2, bool))
    kinds = [1, 1.0, True, np.float32(1), np.ones(2), np.ones(2, "f"), np.ones((3, 2)), np.ones(2, int), 2]
    compiled = jit(f)
    for x in kinds * CALLS:
        alike(compiled(x), f(x))
    assert len(compilations) == len(kinds)


def test_a_python_float_leaves_float32_as_it_is(native):
    x = np.ones(3, np.float32)
    assert native(lambda x, a: Tensor(x) * (a + 1), x, 0.5)(x, 2.0).dtype == np.float32


@pytest.mark.parametrize("traced_on", range(4))
def test_any_memory_order(traced_on, alike):
    base = np.arange(48.0).reshape(6, 8)
    layouts = [
        base[:3, :4].copy(),
        np.asfortranarray(base[:3, :4]),
        base[::2, ::-2],
        np.broadcast_to(2.0, (3, 4)),
    ]
    f = lambda x: (x @ x.T, x.reshape(-1))
    compiled = jit(f)
    for x in [layouts[traced_on]] * 2 + layouts * 3:
        alike(compiled(x), f(x))


def test_lists_and_tables(alike):
    f = lambda rows: np.tanh(Tensor(rows)).sum(0)
    compiled, frame = jit(f), pd.DataFrame({"a": [1.0, 2.0], "b": [True, False]})
    for i in range(CALLS):
        alike(compiled([[1.0 * i, 2], [3.0, 4.0]]), f([[1.0 * i, 2], [3.0, 4.0]]))
        alike(compiled(frame), f(frame))
    frame.loc[0, "a"] = -1.0
    alike(compiled(frame), f(frame))


def test_python_numbers_keep_their_ways(native, alike):
    narrow = np.ones(1, np.float32)
    f = lambda x: [(x > 1) + (x > 2), -(x == 3), x > 0, narrow * abs(x % 2), narrow * np.add(x, 1), x // 2]
    alike(native(f, 0.0)(3.0), f(3.0))


def test_a_table_from_outside_is_indexed_as_a_tensor(native):
    table = np.arange(5.0)
    assert native(lambda i: Tensor(table)[i], np.int64(0))(np.int64(3)).item() == 3


def test_accuracy(native):
    for output in (np.array([[0.0, 1], [2, 1]]), np.array([0.9, 0.0]), np.array([0.2, -3])):
        assert native(nn.accuracy, -output, np.zeros(2, int))(output, np.array([1, 0])) == 1


def test_isinstance_sees_the_real_type(native):
    f = lambda x, y: (x if isinstance(x, float) else -x) + (y if isinstance(y, np.ndarray) else -y)
    assert native(f, 1.0, np.ones(1))(2.0, np.ones(1)) == 3


def test_methods(compilations):
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        @jit
        def __call__(self, x):
            return self.factor * x

    double, triple = Scale(2), Scale(3)
    assert [(double(1.0), triple(1.0)) for _ in range(CALLS)] == [(2, 3)] * CALLS
    assert len(compilations) == 2


def test_parameters_as_arguments(compilations):
    def step(w, x):
        w.grad = None
        loss = ((w - x) ** 2).sum()
        loss.backward()
        w.data -= 0.25 * w.grad
        return loss

    compiled = jit(step)
    a, b = (Tensor([start], requires_grad=True) for start in (64.0, -64.0))
    for _ in range(CALLS):
        compiled(a, 0.0), compiled(b, 0.0)
    assert (a.data, a.grad, b.data, b.grad) == (2, 8, -2, -8)
    assert len(compilations) == 1


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
def test_one_tensor_under_two_names(order):
    def run(wrap):
        w, u, v = (Tensor(x, requires_grad=True) for x in (2.0, 3.0, 5.0))

        @wrap
        def f(a, b):
            w.grad = a.grad = b.grad = None
            (a * b * b * w).backward()

        seen = []
        for i in order:
            for _ in range(CALLS):
                f(*[(u, v), (u, u), (w, v)][i])
                seen.append([t.grad for t in (w, u, v)])
        return seen

    assert run(jit) == run(lambda f: f)


def test_a_result_keeps_its_name_and_gradient(native):
    w = Tensor([1.0, 2.0], requires_grad=True)

    def f(x):
        w.grad = None
        z = (w * x).named("z")
        (z * z).sum().backward()
        return z, w

    z, same = native(f, 1.0)(3.0)
    assert (z.name, z.grad.tolist(), same is w) == ("z", [6, 12], True)
    with pytest.raises(RuntimeError, match="released"):
        z.sum().backward()


def test_a_returned_probability_keeps_its_logit(native):
    a = native(lambda z: nn.sigmoid(Tensor(z)).reshape(-1, 1), np.zeros(1))(np.array([60.0]))
    assert np.log(1 - a).item() == -60


def test_a_gradient_through_a_compiled_function_is_right_or_refused():
    w = Tensor(2.0, requires_grad=True)
    cube, scaled = jit(lambda x: x**3), jit(lambda x: w * x)
    for x in map(float, range(CALLS)):
        assert grad(cube)(x) == 3 * x**2
        with pytest.raises(JitError, match="call backward.. or grad.. inside"):
            scaled(x).backward()
    assert w.grad is None


def test_transforms_inside(native, alike):
    f = lambda p: (np.sin(p["a"]) * p["b"] ** 2).sum()
    for transform in (grad, value_and_grad, hessian):
        p = {"a": np.array([0.3, 0.4]), "b": 1.5}
        alike(native(transform(f), {"a": np.ones(2), "b": 1.0})(p), transform(f)(p))


def test_compiled_functions_nest(native):
    inner = jit(lambda x: x * x)
    assert native(lambda x: inner(x) + inner(x + 1), 1.0)(2.0) == 13


def test_modes_are_respected():
    w = Tensor(2.0, requires_grad=True)
    f = jit(lambda x: np.log(w * x))
    for _ in range(CALLS):
        assert f(1.0).requires_grad
        with no_grad():
            assert not f(1.0).requires_grad
    with detect_anomaly(), np.errstate(all="ignore"), pytest.raises(Exception, match="log"):
        f(-1.0)


def test_a_primitive_runs_on_every_call(native):
    @primitive
    def clipped(x, *, top):
        return np.array([min(item, top) for item in x.tolist()])

    clipped.defvjp(lambda g, out, x, *, top: np.array([gi if xi < top else 0.0 for gi, xi in zip(g, x)]))
    compiled = native(value_and_grad(lambda x: (clipped(x, top=2.0) ** 2).sum()), np.zeros(2))
    value, slope = compiled(np.array([1.0, 3.0]))
    assert (value, slope.tolist()) == (5, [2, 0])


def test_a_primitive_that_changes_shape_is_refused(native):
    positive = primitive(lambda x: x[x > 0])
    compiled = native(lambda x: positive(x).sum(), np.ones(3))
    with pytest.raises(JitError, match="one shape"):
        compiled(np.array([1.0, -1.0, 1.0]))


def test_writing_to_a_local_array(native):
    def f(x):
        y = x * 2
        y[0] = 5
        y += 1
        return y

    assert native(f, np.zeros(2))(np.ones(2)).tolist() == [6, 3]


class Box:
    def __init__(self, item):
        self.item = item


def add_in_place(x):
    x += 1


def caught(x):
    try:
        return float(x[0])
    except Exception:
        return 0.0


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda x: x if x[0] > 0 else -x, "np.where"),
        (lambda x: x if Tensor(x).sum() > 0 else -x, "np.where"),
        (lambda x: Tensor(x)[0].item(), "np.where"),
        (lambda x: max(Tensor(x).data), "np.where"),
        (lambda x: x[x > 0], "np.where"),
        (lambda x: np.ones(3)[x.argmax()], r"Tensor\(array\)\[i\]"),
        (lambda x: nn.Dropout(rng=1)(x), "make the layer outside"),
        (lambda x: print(Tensor(x)), "printing"),
        (lambda x: np.fft.fft(x), "np.fft.fft is not supported"),
        (lambda x: x.tobytes(), "tobytes is not supported"),
        (lambda x: Box(x), "cannot build the Box"),
        (add_in_place, "cannot write into an argument"),
        (caught, "would freeze"),
    ],
)
def test_refusals(f, message):
    x = np.ones(2)
    with pytest.raises(JitError, match=message):
        jit(f)(x)
    assert x.tolist() == [1, 1]


def test_changing_an_argument_container_is_refused():
    with pytest.raises(JitError, match="list, dict or dataclass"):
        jit(lambda x, log: log.append(x))(1.0, [])


def test_text_in_arguments_stays_text(native):
    key = "'); raise SystemExit #{0}\n"
    assert native(lambda d, s: {s: d[key] * 2}, {key: 1.0}, key)({key: 2.0}, key) == {key: 4}


def test_a_primitive_runs_on_every_call_whatever_its_arguments(native):
    ticks = iter(range(100))
    clock = primitive(lambda start=0: start + next(ticks))
    f = native(lambda x: x * (clock() + clock(10) + clock(Tensor(100)).data), 1.0)
    assert [f(1.0), f(1.0)] == [110 + 6 + 7 + 8, 110 + 9 + 10 + 11]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: x[0, np.argmax(x) + 5],
        np.linalg.inv,
        primitive(lambda x: 1 / x.item(0)),
        lambda x: nn.binary_cross_entropy(x, x - 1).data,
    ],
)
def test_a_branch_on_a_caught_error_is_refused(attempt):
    def f(x):
        try:
            return attempt(x)
        except (IndexError, ValueError, ZeroDivisionError):
            return x

    with pytest.raises(JitError, match="the function caught"):
        jit(f)(np.zeros((2, 2)))


def test_less_usual_operators(native, alike):
    def f(x, n):
        return ((x > 0) | (x < 2)) + True, divmod(x, 2), divmod(7, n), n << 1, 1 << n, n >> 1, 64 >> n

    args = 1.5, np.arange(1, 4)
    alike(native(f, 3.5, np.arange(2, 5))(*args), f(*args))


def test_an_input_is_no_key():
    with pytest.raises(JitError, match="a look-up in a dict"):
        jit(lambda x: {1.0: 5.0}.get(x, 0.0))(1.0)


def test_an_argument_without_axes_is_not_written_to():
    def count(n):
        n += 1
        return n

    assert jit(count)(np.int64(1)) == 2
    with pytest.raises(JitError, match="cannot write into an argument"):
        jit(count)(np.array(1))


def test_the_keys_of_an_argument_are_fixed_arguments():
    f = jit(lambda rates: [key * rate for key, rate in rates.items()][0])
    assert [f({1: np.int64(1)}).dtype for _ in range(CALLS)] == [np.int64] * CALLS
    assert f({1.0: np.int64(1)}).dtype == np.float64

    class Layer:
        scale = 1

    layer, g = Layer(), jit(lambda rates: sum([key.scale * rate for key, rate in rates.items()]))
    assert [g({layer: 2.0}) for _ in range(CALLS)] == [2] * CALLS
    layer.scale = 2
    assert g({layer: 2.0}) == 4


def test_a_primitive_that_calls_its_caller_is_refused(native):
    countdown = primitive(lambda x: f(x - 1) if x > 0 else x)
    f = native(lambda x: countdown(x) + 1, 0.0)
    with pytest.raises(JitError, match="call the plain one"):
        f(1.0)
    assert f(0.0) == 1


def test_a_tangent_or_a_seed_may_be_an_input(native, alike):
    f = lambda x, v: (jvp(np.cumprod, (x,), (v,)), vjp(np.tanh, x)[1](v))
    x, v = np.array([0.5, 2, 3]), np.array([1.0, -2, 4])
    alike(native(f, v, x)(x, v), f(x, v))


def test_a_primitive_takes_text_and_none_beside_an_input(native):
    rounded = primitive(lambda x, how, fallback: getattr(np, how, fallback)(x))
    assert native(lambda x: rounded(x, "floor", None), 0.5)(2.5) == 2


@pytest.mark.parametrize("count", [2, 3])
def test_an_array_that_is_passed_twice_is_one_object(count):
    f = jit(lambda a, *others: a + sum(b is a for b in others) + others[-1])
    a, b, c = np.arange(12.0).reshape(3, 4)[:, ::2]
    for _ in range(4):
        np.testing.assert_array_equal(f(*[a, b, c][-count:]), [a, b, c][-count] + c)
        np.testing.assert_array_equal(f(*[a, b][: count - 1], a), 2 * a + 1)


def test_a_dataclass_in_a_named_list_is_guarded():
    @dataclass(eq=False)
    class Layer:
        scale: float

    layers = [Layer(2.0)]
    f = jit(lambda x: layers[0].scale * x)
    assert [f(1.0) for _ in range(4)] == [2.0] * 4
    assert len(f.programs.entries) == 1
    layers[0].scale = 3.0
    assert f(1.0) == 3.0


@pytest.mark.parametrize("make", [np.array, Tensor])
@pytest.mark.parametrize(
    "views",
    [
        lambda a, i: (a, a),
        lambda a, i: (a[1:], a),
        lambda a, i: (a[:, 0], a[i]),
        lambda a, i: (a[1:].reshape(-1), {"turned": a.T[::-1]}),
        lambda a, i: (a[1:], a[1:].copy(), a[[1, 2]]),
    ],
)
def test_results_share_memory_as_the_eager_ones_do(views, make, alike):
    f = lambda u, i: views(u * 2, np.argmax(i))
    compiled = jit(f)
    for k in range(CALLS):
        args = make(np.arange(6.0).reshape(3, 2) + k), make(np.eye(3)[k % 3])
        got, expected = compiled(*args), f(*args)
        got[0][...] = expected[0][...] = -1
        alike(got, expected)


def test_a_view_among_the_results_keeps_no_graph():
    w = Tensor([1.0, 2.0], requires_grad=True)
    compiled = jit(lambda x: (a := w * x, a[1:]))
    for _ in range(CALLS):
        with pytest.raises(JitError, match="keeps no graph"):
            compiled(2.0)[1].sum().backward()
