"""`derive` as users meet it: names, notes, primitives, the source, limits and errors."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

import nn
from autograd import Tensor, derive, grad, no_grad, primitive
from autograd.formulas.local import local_derivative
from tests.formulas.reading import check, compiled, lines_of, parameters

ODD_NAMES = [
    "<w> <b>",
    "enc::w",
    "a|{b}",
    '"x"',
    "权重",
    "a\\",
    "</script>",
    "a\nb",
    "$%#^~_",
    "a+b",
    "1",
    "'''",
]
CLASHING_NAMES = ["lambda", "np", "m", "x", "dx", "sum", "sigmoid", "leaves", "given", "J", "t1", "ﬁ", "fi"]


@pytest.mark.parametrize("rows", [5, 2000])
def test_it_is_the_same_before_and_after_backward_and_an_update(rows):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(rows, 2)), np.eye(3)[rng.integers(0, 3, rows)]
    model = nn.MLP([2, 4, 3], "leaky_relu", rng=0)
    J = -np.sum(Y * np.log(nn.softmax(model(X)))) / rows
    before = str(derive(J, locals()))
    assert all(p.grad is None for p in model.parameters())
    J.backward()
    nn.SGD(model.parameters(), 0.1).step()
    assert str(derive(J, locals())) == before


def test_source_can_be_asked_for_after_backward_has_released_an_index():
    [Z], y = parameters((2000, 2)), np.arange(2000) % 2
    J = -np.log(nn.softmax(Z)[np.arange(2000), y]).mean()
    d = derive(J, locals())
    J.backward()
    np.testing.assert_allclose(compiled(d)(Z=Z.data, y=y)[1]["Z"], Z.grad)


def test_an_unnamed_array_is_pointed_out():
    [z], Y = parameters(4), np.array([0.0, 1.0, 1.0, 0.0])
    A = nn.sigmoid(z)
    J = -np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    d = check(J, locals())
    assert "Unnamed array: c1 (4,)" in str(d) and "Y = Tensor(Y)" in str(d)
    np.testing.assert_allclose(compiled(d)(z=z.data, Y=Y)[1]["z"], z.grad)


def test_steps_on_data_print_by_name():
    [w], X = parameters(2), Tensor(np.arange(6.0).reshape(2, 3))
    J = np.sum(np.sin(X.T @ w))
    d = check(J, locals())
    assert d["dw"] == "X @ cos(X.T @ w)"


def test_without_names():
    d = derive(np.sin(*parameters(())))
    assert d["dp1"] == "cos(p1)" and "Pass names=locals()" in str(d)


def test_a_result_that_is_an_array_takes_its_upstream_gradient():
    [z] = parameters(3)
    a = np.tanh(z)
    d = derive(a, locals())
    assert d["dz"] == "da * (1 - a**2)"
    a.backward([1.0, 2.0, 3.0])
    np.testing.assert_allclose(compiled(d)(z=z.data, da=[1, 2, 3])[1]["z"], z.grad)


@pytest.mark.parametrize("names", [ODD_NAMES, CLASHING_NAMES])
def test_any_name_stays_text(names):
    leaves = {name: x.named(name) for name, x in zip(names, parameters(*[2] * len(names)))}
    J = sum(x.sigmoid() * i for i, x in enumerate(leaves.values(), 1)).mean()
    d = derive(J)
    value, gradients = compiled(d)(**d.leaves)
    J.backward()
    assert value == pytest.approx(J.item())
    for name, x in leaves.items():
        np.testing.assert_allclose(gradients[name], x.grad)
    assert all(" = " in line for line in lines_of(d))
    assert len(set(d)) == len({line.split(" = ")[0] for line in lines_of(str(d.steps())) if line[0] != " "})

    latex = re.sub(r"\\.", "", d.latex())
    assert latex.count("{") == latex.count("}") and not set("$%#~") & set(latex) and "</" not in latex


def test_a_name_that_looks_like_a_formula_is_quoted():
    x = Tensor(1.0, True, "a+b")
    assert derive(x**2)["da+b"] == "2 * `a+b`"


def test_a_primitive_written_in_numpy():
    cube = primitive(lambda x: x**3).defvjp(lambda g, out, x: 3 * g * x**2)
    cube.name = "cube"
    [x] = parameters(3)
    d = derive(cube(x).sum(), {"x": x})
    assert (d["J"], d["dx"]) == ("sum(cube(x))", "3 * x**2")
    assert compiled(d)(x=[1, 2, 3])[0] == 36


def test_a_primitive_that_needs_real_arrays():
    @primitive
    def log_beta(a, b):
        return special.betaln(a, b)

    log_beta.defvjp(
        lambda g, out, a, b: g * (special.digamma(np.asarray(a)) - special.digamma(a + b)),
        lambda g, out, a, b: g * (special.digamma(np.asarray(b)) - special.digamma(a + b)),
    )
    a, b = Tensor([1.0, 2.0], True), Tensor(3.0, True)
    J = np.sum(log_beta(a, b) ** 2)
    d = derive(J, locals())
    assert d["da"].startswith("log_beta.rules[0](")
    gradients = compiled(d)(log_beta=log_beta, **d.leaves)[1]
    J.backward()
    for name, x in (("a", a), ("b", b)):
        np.testing.assert_allclose(gradients[name], x.grad, strict=True)


def test_a_random_primitive_is_not_frozen_into_the_source():
    rng = np.random.default_rng(0)

    @primitive
    def noisy(x):
        return x + rng.normal(size=x.shape)

    [x] = parameters(2)
    run = compiled(derive(noisy.defvjp(lambda g, out, x: g)(x).sum(), {"x": x}))
    assert run(x=x.data, noisy=noisy)[0] != run(x=x.data, noisy=noisy)[0]


def test_stacking_reads_as_it_was_written():
    a, b = parameters((), ())
    S = np.stack([a, b])
    d = check(np.sum(S**2), locals())
    assert (d["S"], d["db"]) == ("stack([a, b])", "dS[1]")


def test_a_large_mask_after_backward():
    [x] = parameters(2000)
    [v] = parameters(np.sum(x.data > 0))
    J = np.sum(x.at[x > 0].set(v) ** 2)
    J.backward()
    np.testing.assert_allclose(compiled(derive(J, locals()))(x=x.data, v=v.data)[1]["v"], v.grad)
    J = np.sum(x.at[x.data > 0].set(v) ** 2)  # a plain array, which nothing keeps
    J.backward()
    with pytest.raises(RuntimeError, match="large boolean index"):
        derive(J)


def test_a_primitive_without_a_rule_is_refused():
    with pytest.raises(RuntimeError, match="has no derivative yet"):
        derive(primitive(np.sin)(*parameters(())))


def test_the_gradient_of_a_gradient():
    [x] = parameters(())
    J = grad(lambda x: x**4)(x)
    assert check(J, locals())["dx"] == "12 * x**2"


def test_float32_and_other_labels():
    z = Tensor(np.float32([0.5, -1, 2]), True)
    for Y in (Tensor([0, 1, 1]), Tensor([False, True, True]), Tensor(np.uint8([0, 1, 1]))):
        z.grad = None
        A = nn.sigmoid(z)
        J = nn.binary_cross_entropy(A, Y, "sum")
        assert check(J, locals(), tolerance=1e-6)["dz"] == "A - Y"


def test_source_needs_only_numpy_and_takes_new_values():
    W, X = parameters((2, 3))[0], np.ones((3, 4))
    d = derive(np.tanh(W @ X).relu().mean(), locals())
    imports = [x for x in ast.walk(ast.parse(d.source())) if isinstance(x, ast.Import | ast.ImportFrom)]
    assert list(map(ast.unparse, imports)) == ["import numpy as np"]

    X = np.arange(12).reshape(3, 4) / 10
    np.tanh(W @ X).relu().mean().backward()
    np.testing.assert_allclose(compiled(d)(W=W.data, X=X.tolist())[1]["W"], W.grad)
    with pytest.raises(TypeError, match=r"needs 'X', of shape \(3, 4\)"):
        compiled(d)(W=W.data)
    with pytest.raises(ValueError, match=r"X has shape \(3, 2\)"):
        compiled(d)(W=W.data, X=X[:, :2])


@pytest.mark.parametrize(
    "function",
    [
        lambda z, Y: nn.binary_cross_entropy(nn.sigmoid(z), Y),
        lambda z, Y: -np.sum(Y * np.log(a := nn.sigmoid(z)) + (1 - Y) * np.log(1 - a)),
        lambda z, Y: -np.sum(np.where(Y, np.log(a := nn.sigmoid(z)), np.log(1 - a))),
        lambda z, Y: -np.sum(Y * np.log(nn.softmax(z))),
        lambda z, Y: nn.binary_cross_entropy(z / 1600 + 0.5, 1.0 * (z > 0)),
        lambda z, Y: np.linalg.norm(z * 0) + np.sum(np.where(z > 0, np.sqrt(z), 0)),
    ],
)
def test_source_is_finite_where_the_engine_is(function):
    z, Y = Tensor([-800.0, 800.0, 40.0, 0.0], True), Tensor([1.0, 1.0, 0.0, 0.0])
    with np.errstate(invalid="ignore"):
        J = function(z, Y)
    value, gradients = compiled(derive(J, locals()))(z=z.data, Y=Y.data)
    J.backward()
    assert np.isfinite(z.grad).all()
    np.testing.assert_allclose([value, *gradients["z"]], [J.item(), *z.grad], 1e-12, 1e-15)


def test_a_tie_is_written_out_where_there_is_one():
    for values, note in (([1.0, -1.0], True), ([1.0, 0.0], False)):
        z = Tensor(values, True)
        assert ("At a tie" in str(check(np.maximum(z, 0).sum(), {"z": z}))) == note


def test_no_new_divisor_is_brought_in():
    a, b, c, e = (Tensor(x, True) for x in (0.0, 2.0, 3.0, 4.0))
    p = a * b * c * e
    J = p * b * c * e
    check(J, locals())


def test_long_and_tangled_graphs_give_short_lines():
    [x] = parameters(3)
    y = x
    for _ in range(20):
        y = y + y
    for _ in range(20):
        y = np.sin(y / 2**20) * x + y.softmax()
    d = check(y.sum(), {"x": x})
    assert max(map(len, lines_of(d))) < 600


def test_algebra_that_is_too_large_stands_as_it_is():
    a, b, c = (Tensor(x, True) for x in (0.1, 0.2, 0.3))
    J = (a + b + c) ** 16 * (a - b) ** 15 / (a * b + c) ** 14
    assert "(a - b)**14" in str(check(J, locals()))


def test_what_cannot_be_derived_is_refused():
    [x] = parameters(())
    with no_grad(), pytest.raises(RuntimeError, match="nothing that requires a gradient"):
        derive(x * 2)
    with pytest.raises(ValueError, match="is a leaf"):
        derive(x)
    with pytest.raises(TypeError, match="expected a Tensor"):
        derive(np.ones(2))
    with pytest.raises(KeyError, match="only for J and dx"):
        derive(x * 2, {"x": x})["dy"]
    with pytest.raises(ValueError, match="up to 10,000 operations"):
        derive(sum([x] * 10_001))


@pytest.mark.parametrize(
    ("function", "i", "label"),
    [
        (lambda x, y: np.tanh(x), 0, "1 - out**2"),
        (lambda x, y: x @ y, 0, "g @ y.T"),
        (lambda x, y: abs(x) ** y, 1, "out * log(x)"),
        (lambda x, y: x[:, 0], 0, "zeros((2, 2)).at[:, 0].add(g)"),
    ],
)
def test_labels_for_pictures(function, i, label):
    node = function(*parameters((2, 2), (2, 2))).node
    names = dict(zip((node, *node.inputs), ("out", "x", "y")))
    assert local_derivative(node, i, names.get) == label


def test_data_keeps_a_name_through_the_first_layers():
    table = pd.DataFrame({"age": [1, 2, 4], "paid": [True, False, True]})
    names = {"table": table}
    assert derive(nn.MLP([2, 1], input_dropout=0.5)(table).sum(), names)["D0"] == "table * mask"
    d = derive(nn.Sequential(nn.StandardScaler().fit(table), nn.MLP([2, 1]))(table).sum(), names)
    assert d["Z1"] == "A0 @ W1.T + b1" and "Unnamed" not in str(d)


def test_a_batch_as_large_as_a_layer_is_still_counted_right():
    [W], X, Y = parameters((4, 3)), np.arange(16.0).reshape(4, 4) / 9, np.eye(3)[[0, 2, 1, 0]]
    Z = X @ W
    A = nn.softmax(Z)
    d = check(-np.mean(np.sum(Y * np.log(A), axis=1)), locals())
    assert d.m == 4 and d["dZ"] == "A - Y"


@pytest.mark.parametrize("loss", ["nn", "spelled", "softmax", "indexed"])
def test_saturated_probabilities_may_feed_a_loss_and_a_later_layer(loss):
    [W, V], X = parameters((1, 3), (3, 2)), np.array([[3000.0], [-3000], [100], [-100], [0.3]])
    rows, y = np.arange(5), np.array([0, 1, 2, 0, 1])
    Y, Z = Tensor(np.eye(3)[y]), X @ W
    A = nn.sigmoid(Z) if loss in ("nn", "spelled") else nn.softmax(Z)
    H = A @ V
    J = (
        np.mean(H**2)
        + {
            "nn": lambda: nn.binary_cross_entropy(A, Y),
            "spelled": lambda: -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A)),
            "softmax": lambda: -np.sum(Y * np.log(A)) / 5,
            "indexed": lambda: -np.mean(np.log(A[rows, y])),
        }[loss]()
    )
    d = derive(J, locals())
    J.backward()
    np.testing.assert_allclose(compiled(d)(**d.leaves)[1]["W"], W.grad, equal_nan=False)


@pytest.mark.parametrize("named", [False, True])
def test_the_source_takes_no_logarithm_of_entries_that_were_not_picked(named):
    [Z], S, y, rows = parameters((2, 2)), np.array([[-1.0, 2], [3, -4]]), np.array([1, 0]), np.arange(2)
    P = S * np.exp(Z)
    check(np.sum(np.log(P[rows if named else np.arange(2), y]) ** 2), locals())
    P = np.exp(1000 * S + Z - [[2000], [3000]])
    Z.grad = None
    check(np.sum(np.log(P[rows if named else np.arange(2), y]) ** 2), locals())
