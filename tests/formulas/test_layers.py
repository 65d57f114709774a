"""Beyond dense layers: normalisation, attention, convolution, penalties and recurrent cells."""

import numpy as np
import pytest

import nn
from autograd import Tensor, derive, primitive
from tests.formulas.reading import assert_close, backward_lines, check, compiled, parameters, run_printed


def derived(results, names):
    """The derivation of one or more arrays. Its lines and its source agree with the engine."""
    d = derive(results, names)
    outs = results if isinstance(results, tuple) else [results]
    seeds = str(d).partition("# Backward\n")[2].split(" the gradient")[0].split(": ")[-1]
    seeds = [word for word in seeds.split() if word.startswith("d")]
    seeds = {name: x.data for name, x in zip(seeds, parameters(*[x.shape for x in outs]), strict=True)}
    printed, (_, gradients) = run_printed(d, **seeds), compiled(d)(**d.leaves, **seeds)
    sum(np.sum(x * seed) for x, seed in zip(outs, seeds.values())).backward()
    for name, found in gradients.items():
        assert_close(found, names[name].grad, name)
        assert_close(printed[f"d{name}"], names[name].grad, name)
    return d


def centred(x, axis, **keep):
    c = x - x.mean(axis, **keep)
    return c / np.sqrt((c**2).mean(axis, **keep) + 1e-5)


NORMALISATIONS = {
    "var": lambda x, axis, **keep: (x - x.mean(axis, **keep)) / np.sqrt(x.var(axis, **keep) + 1e-5),
    "power": lambda x, axis, **keep: (x - x.mean(axis, **keep)) * (x.var(axis, **keep) + 1e-5) ** -0.5,
    "squares": centred,
}


@pytest.mark.parametrize("spelling", NORMALISATIONS)
@pytest.mark.parametrize(("axis", "keep"), [(0, {}), (1, {"keepdims": True})], ids=["batch", "layer"])
def test_normalisation(spelling, axis, keep):
    x, gamma, beta = parameters((4, 32), 32, 32)
    xhat = NORMALISATIONS[spelling](x, axis, **keep)
    out = gamma * xhat + beta
    d = derived(out, locals())
    along = f"axis={axis}" + ", keepdims=True" * bool(keep)
    assert d["dxhat"] == "gamma * dout"
    assert d["dx"].startswith(f"(dxhat - mean(dxhat * xhat, {along}) * xhat - mean(dxhat, {along})) / sqrt(")


@pytest.mark.parametrize("spelled", [False, True])
def test_normalisation_with_named_statistics(spelled):
    x, gamma = parameters((4, 5), 5)
    mu = np.sum(x, axis=0) / 4 if spelled else x.mean(0)
    var = 1 / 4 * np.sum((x - mu) ** 2, axis=0) if spelled else x.var(0)
    xhat = (x - mu) / np.sqrt(var + 1e-5)
    d = derived(gamma * xhat, locals())
    assert d["dx"] == "dxhat / sqrt(var + 1e-05) + 2 * dvar * (x - mu) / m + dmu / m"
    assert d["dmu"] == "-sum(dxhat, axis=0) / sqrt(var + 1e-05)"
    assert "m = 4  # the length of axis 0 of x" in str(d)


def test_a_mean_that_does_not_line_up_is_not_taken_to_cancel():
    [x] = parameters((3, 3))
    mu = x.mean(1)
    check(np.sum((x - mu) ** 2), locals())


def test_attention():
    Q, K, V = parameters((5, 8), (6, 8), (6, 3))
    S = Q @ K.T / np.sqrt(8)
    P = nn.softmax(S)
    H = P @ V
    assert backward_lines(derived(H, locals())) == [
        "dV = P.T @ dH",
        "dP = dH @ V.T",
        "dS = (dP - sum(dP * P, axis=1, keepdims=True)) * P",
        "dK = dS.T @ Q / sqrt(d)",
        "dQ = dS @ K / sqrt(d)",
    ]


@pytest.mark.parametrize("k", [2, Tensor(2)])
@pytest.mark.parametrize("logarithms", [False, True])
def test_one_label(k, logarithms):
    [z] = parameters(5)
    p = nn.softmax(z)
    J = -nn.log_softmax(z)[k] if logarithms else -np.log(p[k])
    probabilities = "softmax(z)" if logarithms else "p"
    assert check(J, locals())["dz"] == f"{probabilities} - one_hot({2 if type(k) is int else 'k'}, 5)"


def test_convolution_as_einsum():
    cols, w, b = parameters((2, 3, 4, 4, 2, 2), (5, 3, 2, 2), 5)
    out = np.einsum("nchwij,fcij->nfhw", cols, w) + b[:, None, None]
    d = derived(out, locals())
    assert (d["dw"], d["db"]) == ('einsum("nfhw,nchwij->fcij", dout, cols)', "sum(dout, axis=(0, 2, 3))")


@pytest.mark.parametrize(
    ("function", "forward", "backward"),
    [
        (lambda x, i: np.pad(x, ((0, 0), (1, 2))), "pad(x, ((0, 0), (1, 2)))", "dout[:, 1:4]"),
        (lambda x, i: x[i], "x[i]", "one_hot(i, 4).T @ dout"),
        (lambda x, i: x[1:-1], "x[1:-1]", "pad(dout, ((1, 1), (0, 0)))"),
        (lambda x, i: x[::-1], "x[::-1]", "dout[::-1]"),
        (lambda x, i: x.repeat(3, 0), "repeat(x, 3, axis=0)", "sum(dout.reshape(4, 3, 3), axis=1)"),
        (lambda x, i: np.tril(x), "tril(x)", "tril(dout)"),
        (lambda x, i: np.stack([x, 2 * x]), "stack([x, 2 * x])", "dout[0] + 2 * dout[1]"),
        (lambda x, i: x.sum(1), "sum(x, axis=1)", "broadcast_to(dout[:, None], (4, 3))"),
    ],
)
def test_moves_are_one_short_line(function, forward, backward):
    [x], i = parameters((4, 3)), np.array([1, 1, 3])
    d = derived(function(x, i), {"x": x, "i": i})
    assert (d["out"], d["dx"]) == (forward, backward)


@pytest.mark.parametrize(("lambd", "term"), [(Tensor(0.7), "lambd * W1 / m"), (0.7, "0.0175 * W1")])
def test_penalty(lambd, term):
    [W], X, Y = parameters((1, 3)), np.arange(120.0).reshape(3, 40) / 99, np.ones((1, 40))
    weights = {"W1": W}
    Z1 = weights["W1"] @ X
    J = nn.binary_cross_entropy(nn.sigmoid(Z1), Y) + lambd / (2 * 40) * np.sum(np.square(W))
    del W
    assert check(J, locals())["dW1"] == f"dZ1 @ X.T / m + {term}"


def test_a_key_that_is_taken_keeps_its_dict():
    W, other = parameters(2, 2)
    assert list(derive(W @ other, {"W": W, "old": {"W": other}})) == ["J", "dW", 'dold["W"]']


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (1 / 3, "1 / 3"),
        (-2 / 3, "-2 / 3"),
        (8**0.5, "sqrt(8)"),
        (np.sqrt(2 / np.pi), "sqrt(2 / pi)"),
        (0.1 * 3, "0.3"),
        (np.euler_gamma, "0.577216"),
        (1 - 1e-12, "0.999999999999"),
    ],
)
def test_constants_are_short_and_exact_in_the_source(value, words):
    [x] = parameters(())
    d = derive(value + x, {"x": x})
    assert d["J"] == f"{words} + x" and compiled(d)(x=0)[0] == value


def test_lstm_cell():
    x, h0, c0, Wx, Wh = parameters((2, 3), (2, 4), (2, 4), (3, 16), (4, 16))
    z = x @ Wx + h0 @ Wh
    i, f, o, g = nn.sigmoid(z[:, :4]), nn.sigmoid(z[:, 4:8]), nn.sigmoid(z[:, 8:12]), np.tanh(z[:, 12:])
    c = f * c0 + i * g
    h = o * np.tanh(c)
    d = derived((h, c), locals())
    assert d["dc"] == "dc_out + dh * o * (1 - tanh(c)**2)"
    gates = "di * i * (1 - i), df * f * (1 - f), do * o * (1 - o), dg * (1 - g**2)"
    assert d["dz"] == f"concatenate([{gates}], axis=1)"


def test_a_dict_names_its_results():
    [x] = parameters(3)
    d = derive({"total": x.sum(), "fixed": Tensor(1.0), "same": x, "y": np.sin(x)})
    assert d["dsame"] == "dsame_out + dy * cos(same) + dtotal"
    assert compiled(d)(**d.leaves)[0][0] == x.sum().item()


@pytest.mark.parametrize("opaque", [False, True])
def test_an_operation_with_several_results(opaque):
    @primitive
    def turn(t):
        return np.cos(t), np.sin(t)

    plain = np.asarray if opaque else lambda x: x
    turn.defvjp(lambda g, out, t: g[1] * out[0] - g[0] * plain(out[1]))
    [t] = parameters(3)
    c, s = turn(t)
    J = np.sum(c**3)
    d = derive(J, locals())
    assert "\nc, s = turn(t)\n" in str(d) and d["s"] == "turn(t)[1]" and (opaque or d["dt"] == "-dc * s")
    J.backward()
    assert_close(compiled(d)(t=t.data, turn=turn)[1]["t"], t.grad, d.source())


def test_convolution_and_pooling_are_one_short_line_each():
    X, W = parameters((2, 1, 6, 6), (2, 1, 3, 3))
    Z = nn.conv2d(X, W, padding=1)
    out = nn.max_pool2d(Z, 2)
    d = derived(out, locals())
    assert (d["Z"], d["out"]) == ("conv(X, W, padding=1)", "max_pool(Z, kernel=2, stride=2)")
    assert d["dW"] == "conv_weight(X, dZ, size=(3, 3), padding=1)" and "autograd" not in d.source()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(4), nn.Linear(4, 6, rng=0), nn.Linear(6, 4, rng=1)

    def forward(self, x):
        return x + self.down(np.tanh(self.up(self.norm(x))))


def test_a_model_of_sequences_prints_its_block_once_and_without_reshapes():
    model, X = nn.Sequential(*[Block() for _ in range(8)]), parameters((3, 5, 4))[0].data
    J = nn.cross_entropy(model(X).reshape(15, 4), np.arange(15) % 4)
    d = check(J, {p.name: p for p in model.parameters()} | {"X": X})
    assert str(d).count("lines repeat") == 2 and "\n# Block 1\n" in str(d) and "15 *" not in str(d)
    assert sum("reshape" in line for line in backward_lines(d)) == 1  # the one in this test


def test_writes():
    [u] = parameters(6)
    w = u.copy()
    w[1:-1] += w[2:]
    assert check(np.sum(w**2), locals())["du"] == "dw + pad(dw[1:-1], (2, 0))"


@pytest.mark.parametrize(("order", "repeats"), [(range(15), True), ([0, 1, 3, 6, 10] * 3, False)])
def test_rounds_repeat_if_their_index_moves_evenly(order, repeats):
    W, X = parameters((3, 3), (15, 3))
    h = X[0]
    for t in order:
        h = np.tanh((W @ h + X[t]).named("z")).named("h")
    forward = str(derive(h @ h, {"W": W, "X": X})).partition("# Backward")[0]
    assert ("2 lines repeat 13 more times, with [2] and " in forward) == repeats
