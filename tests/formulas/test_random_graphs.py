"""What is printed is true: on random graphs, the formulas and the source agree with `backward()`."""

import numpy as np
import pytest

from autograd import Tensor
from tests.formulas.reading import check

SHAPES = [(), (3,), (1, 3), (3, 1), (3, 3), (3, 3), (1, 1)]
UNARY = [
    np.tanh,
    np.sin,
    np.negative,
    np.square,
    abs,
    Tensor.sigmoid,
    Tensor.relu,
    Tensor.softplus,
    lambda x: 1 - x,
    lambda x: x / 3,
    lambda x: 0.1 * x + 2,
    lambda x: x**3 - x,
    lambda x: x * (1 - x),
    lambda x: 1 / (1 + np.exp(-np.tanh(x))),
    lambda x: (1 + x**2) ** -1.5,
    lambda x: np.log(np.sin(x).sigmoid()),
    lambda x: np.log(1 - np.sin(x).sigmoid()),
    lambda x: np.where(x > 0.11, np.sqrt(x), x / 10),
    lambda x: np.clip(x, -0.53, 0.53),
    lambda x: x * (x > 0.11),
    lambda x: 1.0 * (x > 0.11) - x + (x < 0.47),
    lambda x: x.T,
    lambda x: x.sum(),
    lambda x: x.mean(),
    lambda x: x.sum(-1, keepdims=True) if x.ndim else x,
    lambda x: x.mean(0) if x.ndim else x,
    lambda x: x.max(0, keepdims=True) if x.ndim else x,
    lambda x: x.softmax(0) if x.ndim else x,
    lambda x: x.log_softmax() if x.ndim else x,
    lambda x: x[-1] if x.ndim else x[None],
    lambda x: x[[0, 0, -1]] if x.ndim else x.reshape(1, 1),
    lambda x: np.broadcast_to(x, (3, 3)),
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.multiply,
    np.logaddexp,
    lambda x, y: x / (1 + y * y),
    lambda x, y: (x - y) ** 2 / 2,
    lambda x, y: (x + y) * (x - y),
    lambda x, y: (2 + np.sin(x)) ** np.tanh(y),
    lambda x, y: np.where(y > 0.11, x, y),
    lambda x, y: np.where(y > 0.11, x * np.log(y), 0),
    lambda x, y: x @ y if x.ndim and y.ndim and x.shape[-1] == len(y) else x * y,
    lambda x, y: x.T @ y if x.ndim and y.ndim and len(x) == len(y) else y - x,
]
ENDINGS = [np.sum, np.mean, lambda x: -1 / x.size * x.sum(), lambda x: x.sum() / (2 * x.size)]


def random_graph(seed, steps=9):
    rng = np.random.default_rng(seed)
    pick = lambda items: items[rng.integers(len(items))]
    names = {name: Tensor(rng.normal(size=pick(SHAPES)), name != "X") for name in ("W", "X", "b")}
    names["K"] = Tensor(rng.integers(1, 4, pick(SHAPES)))
    made, naming = list(names.values())[:3], rng.random()
    for i in range(steps):
        x = pick(made[-2:])
        if rng.random() < 0.5:
            out = pick(UNARY)(x)
        else:
            out = pick(BINARY)(*[x, pick([*made, names["K"]])][:: pick([1, -1])])
        made.append(np.tanh(out / 10) if np.abs(out.data).max() > 20 else out)
        if rng.random() < naming and not any(made[-1] is x for x in names.values()):
            names[f"h{i}"] = made[-1]
    J = pick(ENDINGS)(made[-1] * made[-2]) + 0.01 * np.sum(names["W"] ** 2)
    return J, names | {"J": J}


@pytest.mark.parametrize("seed", range(40))
def test_formulas_and_source_agree_with_backward(seed):
    with np.errstate(all="ignore"):  # in branches that are not taken
        check(*random_graph(seed), every=seed % 4 == 0)
