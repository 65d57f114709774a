"""Models as users write them, each as (loss, names)."""

import numpy as np

import nn
from autograd import Tensor, scan


def loop(rounds):
    w, h = Tensor(0.9, requires_grad=True, name="w"), Tensor(0.5, name="h0")
    for _ in range(rounds):
        h = np.tanh(w * h)
    return h


def scalar_network(sizes=(3, 4, 4, 1), examples=4, activation=np.tanh, interleaved=False):
    """A network of plain classes, one Tensor to a weight."""
    rng = np.random.default_rng(0)

    class Neuron:
        def __init__(self, n):
            *self.w, self.b = (Tensor(x, requires_grad=True) for x in rng.uniform(-1, 1, n + 1))

        def __call__(self, x):
            return activation(sum((w * x for w, x in zip(self.w, x)), self.b))

    def predict(x):
        for layer in layers:
            x = [neuron(x) for neuron in layer]
        return x[0]

    layers = [[Neuron(n) for _ in range(m)] for n, m in zip(sizes, sizes[1:])]
    xs, ys = rng.normal(size=(examples, sizes[0])).round(1).tolist(), [1.0, -1.0] * examples
    ypred = map(predict, xs) if interleaved else [predict(x) for x in xs]
    loss = sum((out - y) ** 2 for out, y in zip(ypred, ys))
    return loss, {"loss": loss, "ypred": ypred}


class Norm(nn.Module):
    def __init__(self, shape, axis):
        self.gain, self.bias, self.axis = nn.Parameter(np.ones(shape)), nn.Parameter(np.zeros(shape)), axis

    def forward(self, x):
        mean, var = x.mean(self.axis, keepdims=True), x.var(self.axis, keepdims=True)
        return (x - mean) / np.sqrt(var + 1e-5) * self.gain + self.bias


class Attention(nn.Module):
    def __init__(self, d, length):
        self.q, self.k, self.v = (nn.Linear(d, d, rng=i) for i in range(3))
        self.mask = np.triu(np.full((length, length), -np.inf), 1)

    def forward(self, x):
        scores = self.q(x) @ self.k(x).swapaxes(1, 2) / np.sqrt(x.shape[-1])
        return nn.softmax(scores + self.mask, axis=-1) @ self.v(x)


class Block(nn.Module):
    def __init__(self, d, length):
        self.norm1, self.attention = Norm(d, -1), Attention(d, length)
        self.norm2, self.mlp = Norm(d, -1), nn.MLP([d, 2 * d, d], rng=0)

    def forward(self, x):
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Module):
    def __init__(self, blocks, d, length):
        self.tokens, self.places = nn.Embedding(11, d), nn.Embedding(length, d)
        self.blocks = [Block(d, length) for _ in range(blocks)]
        self.norm, self.head = Norm(d, -1), nn.Linear(d, 11, rng=0)

    def forward(self, index):
        x = self.tokens(index) + self.places(np.arange(index.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x))


def gpt(blocks=2, d=8, length=5):
    nn.seed(0)
    text = np.random.default_rng(0).integers(11, size=(4, length + 1))
    model, tokens = GPT(blocks, d, length), text[:, :-1]
    logits = model(tokens)
    loss = nn.cross_entropy(logits.reshape(-1, 11), text[:, 1:].ravel())
    return loss, locals()


def cnn():
    nn.seed(0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 1, 8, 8)), rng.integers(3, size=6)
    layers = []
    for before, after in [(1, 4), (4, 8)]:
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(32, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 3)
    )
    loss = nn.cross_entropy(model(X), y)
    return loss, locals()


def scanned(rounds, shape):
    def step(h, x):
        h = np.tanh(w * h + x)
        return h, h

    w, xs = Tensor(0.5, requires_grad=True), Tensor(np.ones((rounds, *shape)))
    loss = scan(step, np.zeros(shape), xs)[1].mean()
    return loss, locals()
