"""The programs that programs.py times, each written once for all engines.

Each takes an engine (see libraries.py), a random generator and its sizes, and returns a function and its
arguments. Unless it says otherwise, the function gives a loss and its gradient in the first argument.
"""

import itertools

import numpy as np
from libraries import lstm_layer

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def _weights(rng, *shapes, dtype=np.float32):
    """Scaled by the number of inputs, which are along all axes but the first."""
    return [(rng.normal(size=s) / np.sqrt(np.prod(s[1:] or 100))).astype(dtype) for s in shapes]


def _rk4(slope, y, h):
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    k4 = slope(y + h * k3)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@program
def kalman(lib, rng, steps=300, states=4, observed=2):
    """The likelihood of a linear state-space model."""
    xp = lib.xp

    def loss(params, ys, mean, cov):
        A, H, Q, R = params

        def step(state, y):
            mean, cov = A @ state[0], A @ state[1] @ A.T + Q @ Q.T
            error, S = y - H @ mean, H @ cov @ H.T + R @ R.T
            gain = xp.linalg.solve(S, H @ cov).T
            term = error @ xp.linalg.solve(S, error) + xp.linalg.slogdet(S)[1]
            return (mean + gain @ error, cov - gain @ H @ cov), term

        return lib.scan(step, (mean, cov), ys)[1].sum() / 2

    A, H = _weights(rng, (states, states), (observed, states), dtype=float)
    params = [0.7 * np.eye(states) + 0.1 * A, H, 0.3 * np.eye(states), 0.5 * np.eye(observed)]
    return lib.value_and_grad(loss), (
        params,
        rng.normal(size=(steps, observed)),
        np.zeros(states),
        np.eye(states),
    )


@program
def chain(lib, rng, masses=5000, steps=50):
    """RK4 on a long vector: a chain of masses and stiffening springs."""
    xp = lib.xp

    def loss(params, wall):
        start, k = params

        def slope(y):
            x, v = y[:masses], y[masses:]
            ends = xp.concatenate([wall, x, wall])
            stretch = ends[1:] - ends[:-1]
            force = k[0] * stretch + k[1] * stretch**3
            return xp.concatenate([v, force[1:] - force[:-1] - k[2] * v])

        end, _ = lib.scan(lambda y, _: (_rk4(slope, y, 0.02), None), start, length=steps)
        return (end**2).mean()

    return lib.value_and_grad(loss), ([rng.normal(size=2 * masses) / 3, np.array([1, 0.5, 0.1])], np.zeros(1))


def _pendulum(lib, rng, steps, scan):
    xp = lib.xp

    def loss(params, seen):
        start, k = params
        slope = lambda y: xp.stack([y[1], -k[0] * xp.sin(y[0]) - k[1] * y[1]])

        def step(y, angle):
            y = _rk4(slope, y, 15 / steps)
            return y, (y[0] - angle) ** 2

        return scan(step, start, seen)[1].mean()

    return lib.value_and_grad(loss), ([np.array([1.0, 0]), np.array([9.8, 0.2])], rng.normal(size=steps))


@program
def pendulum(lib, rng, steps=10_000):
    """RK4 on a pendulum, through scan."""
    return _pendulum(lib, rng, steps, lib.scan)


@program
def unrolled(lib, rng, steps=1500):
    """The pendulum in a plain `for` loop. JAX keeps its scan."""
    return _pendulum(lib, rng, steps, lib.loop)


@program
def gp(lib, rng, points=400, features=4):
    """The likelihood of a Gaussian process."""
    xp = lib.xp

    def loss(params, X, y, identity):
        scales, (signal, noise) = xp.exp(params[0]), xp.exp(params[1])
        Z = X / scales
        K = signal * xp.exp(-0.5 * ((Z[:, None] - Z) ** 2).sum(-1)) + noise * identity
        return (y @ xp.linalg.solve(K, y) + xp.linalg.slogdet(K)[1]) / 2

    data = rng.normal(size=(points, features)), rng.normal(size=points), np.eye(points)
    return lib.value_and_grad(loss), ([np.zeros(features), np.array([0.0, -1])], *data)


@program
def logsumexp(lib, rng, length=1_000_000):
    return lib.value_and_grad(lambda params: lib.logsumexp(params[0], 0)), ([rng.normal(size=length)],)


@program
def gpt(lib, rng, layers=2, width=64, heads=4, context=64, batch=16, vocabulary=65):
    def loss(params, tokens, targets):
        table, places, head, *rest = params
        x = table[tokens] + places
        for i in range(layers):
            g1, b1, qkv, out, g2, b2, up, down = rest[8 * i : 8 * i + 8]
            parts = (lib.layer_norm(x, g1, b1) @ qkv.T).reshape(batch, context, 3, heads, -1)
            q, k, v = (parts[:, :, j].swapaxes(1, 2) for j in range(3))
            x = x + lib.attention(q, k, v).swapaxes(1, 2).reshape(x.shape) @ out.T
            x = x + lib.gelu(lib.layer_norm(x, g2, b2) @ up.T) @ down.T
        return lib.cross_entropy((x @ head.T).reshape(-1, vocabulary), targets)

    w = width
    block = [(w,), (w,), (3 * w, w), (w, w), (w,), (w,), (4 * w, w), (w, 4 * w)]
    params = _weights(rng, (vocabulary, w), (context, w), (vocabulary, w), *block * layers)
    tokens = rng.integers(vocabulary, size=(2, batch, context))
    return lib.value_and_grad(loss), ([p + (p.ndim == 1) for p in params], tokens[0], tokens[1].ravel())


@program
def cnn(lib, rng, batch=64, side=28, channels=16):
    def loss(params, x, y):
        for w, b in (params[:2], params[2:4]):
            x = lib.pool(lib.relu(lib.conv(x, w, b)))
        return lib.cross_entropy(x.reshape(batch, -1) @ params[4].T + params[5], y)

    c = channels
    params = _weights(
        rng, (c, 1, 3, 3), (c,), (2 * c, c, 3, 3), (2 * c,), (10, 2 * c * (side // 4) ** 2), (10,)
    )
    images = rng.normal(size=(batch, 1, side, side)).astype(np.float32)
    return lib.value_and_grad(loss), (params, images, rng.integers(10, size=batch))


@program
def resnet(lib, rng, batch=2, side=224):
    """ResNet-18, with its batch normalisation folded into the convolutions."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]

    def loss(params, x, y):
        rest = iter(params)
        conv = lambda x, stride=1: lib.conv(x, next(rest), next(rest), stride)
        x = lib.pool(lib.relu(conv(x, 2)), 3)
        for m, n in itertools.pairwise(widths):
            x = lib.relu(conv(lib.relu(conv(x, n // m))) + (x if m == n else conv(x, 2)))
        return lib.cross_entropy(x.mean((2, 3)) @ next(rest).T + next(rest), y)

    shapes = [(64, 3, 7, 7)]
    for m, n in itertools.pairwise(widths):
        shapes += [(n, m, 3, 3), (n, n, 3, 3), *[(n, m, 1, 1)] * (m != n)]
    params = _weights(rng, *[s for shape in (*shapes, (1000, 512)) for s in (shape, shape[:1])])
    images = rng.normal(size=(batch, 3, side, side)).astype(np.float32)
    return lib.value_and_grad(loss), (params, images, rng.integers(1000, size=batch))


@program
def mixture(lib, rng, points=5000, components=8, features=6):
    """The likelihood of a Gaussian mixture with full covariances, by einsum."""
    xp = lib.xp

    def loss(params, X):
        logits, means, factors = params
        z = xp.einsum("kij,nkj->nki", factors, X[:, None] - means)
        each = logits - lib.logsumexp(logits, 0) + xp.linalg.slogdet(factors)[1]
        return -lib.logsumexp(each - 0.5 * xp.einsum("nki,nki->nk", z, z), 1).mean()

    k, d = components, features
    params = [rng.normal(size=k), rng.normal(size=(k, d)), np.eye(d) + rng.normal(size=(k, d, d)) / 10]
    return lib.value_and_grad(loss), (params, rng.normal(size=(points, d)))


@program
def heat(lib, rng, side=128, steps=40):
    """The heat equation on a torus, by roll."""
    roll = lib.xp.roll

    def loss(params, target):
        start, rate = params

        def step(u, _):
            return u + rate * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u), None

        return ((lib.scan(step, start, length=steps)[0] - target) ** 2).mean()

    start, target = rng.normal(size=(2, side, side))
    return lib.value_and_grad(loss), ([start, np.array(0.1)], target)


@program
def polynomial(lib, rng, points=4000, degree=30):
    """Least squares by Horner's rule, in a plain loop."""

    def loss(params, x, y):
        fit = params[0][0]
        for i in range(1, degree + 1):
            fit = fit * x + params[0][i]
        return ((fit - y) ** 2).mean()

    return lib.value_and_grad(loss), ([rng.normal(size=degree + 1)], *rng.uniform(-1, 1, (2, points)))


@program
def lstm(lib, rng, length=50, batch=32, features=16, hidden=64):
    """Each engine's own layer. JAX has none, and scans."""
    xp = lib.xp

    def scanned(X, weights, zeros):
        U, W, b, d = weights

        def step(state, x):
            z = x + state[0] @ W.T
            i, f, g, o = (z[:, j * hidden : (j + 1) * hidden] for j in range(4))
            c = lib.sigmoid(f) * state[1] + lib.sigmoid(i) * xp.tanh(g)
            h = lib.sigmoid(o) * xp.tanh(c)
            return (h, c), h

        return lib.scan(step, (zeros, zeros), X @ U.T + (b + d))[1]

    def loss(params, X, Y, zeros):
        return ((scanned(X, params, zeros) - Y) ** 2).mean()

    params = _weights(rng, (4 * hidden, features), (4 * hidden, hidden), (4 * hidden,), (4 * hidden,))
    X, Y = (rng.normal(size=(length, batch, n)).astype(np.float32) for n in (features, hidden))
    if lib.name == "jax":
        return lib.value_and_grad(loss), (params, X, Y, np.zeros((batch, hidden), np.float32))
    layer = lstm_layer(lib.name, params)

    def with_layer(X, Y):
        layer.zero_grad()
        error = ((layer(X)[0] - Y) ** 2).mean()
        error.backward()
        return error.data, [parameter.grad for parameter in layer.parameters()]

    return with_layer, (X, Y)


def _network(lib, params, x):
    for W, b in zip(params[:-2:2], params[1:-2:2]):
        x = lib.xp.tanh(x @ W.T + b)
    return x @ params[-2].T + params[-1]


def _dense(rng, widths, dtype):
    shapes = [shape for m, n in itertools.pairwise(widths) for shape in ((n, m), (n,))]
    return _weights(rng, *shapes, dtype=dtype)


@program
def pinn(lib, rng, points=512, width=32):
    """A network trained to solve u'' = -sin x, which takes third derivatives."""

    def loss(params, x):
        slope = lib.grad(lambda x: _network(lib, params, x).sum())
        curvature = lib.grad(lambda x: slope(x).sum())
        return ((curvature(x) + lib.xp.sin(x)) ** 2).mean() + _network(lib, params, x[:1]).sum() ** 2

    return lib.value_and_grad(loss), (
        _dense(rng, [1, width, width, 1], float),
        rng.uniform(0, 3, (points, 1)),
    )


@program
def kmeans(lib, rng, points=10_000, clusters=16, features=8):
    loss = lambda params, X: lib.minimum(((X[:, None] - params[0]) ** 2).sum(-1), 1).mean()
    return lib.value_and_grad(loss), (
        [rng.normal(size=(clusters, features))],
        rng.normal(size=(points, features)),
    )


@program
def pairs(lib, rng, particles=2000, count=50_000):
    """The Lennard-Jones energy and forces over a list of pairs."""

    def energy(params, i, j):
        attraction = (((params[0][i] - params[0][j]) ** 2).sum(-1) + 0.5) ** -3
        return 4 * (attraction**2 - attraction).sum()

    i, j = rng.integers(particles, size=(2, count))
    return lib.value_and_grad(energy), ([rng.uniform(0, 5, (particles, 3))], i, j)


@program
def per_example(lib, rng, examples=1024, features=16, width=32):
    """A gradient for each example, by vmap."""
    loss = lambda params, x, y: ((_network(lib, params, x) - y) ** 2).sum()
    data = rng.normal(size=(examples, features)), rng.normal(size=(examples, 1))
    return lib.vmap(lib.grad(loss), (None, 0, 0)), (_dense(rng, [features, width, 1], float), *data)


@program
def hessian(lib, rng, variables=100, observations=1000):
    """The Hessian of a Poisson model with an effect for each group."""

    def loss(effects, group, counts):
        rate = effects[group] + effects.mean()
        return (lib.xp.exp(rate) - counts * rate).sum() + (effects**2).sum()

    data = rng.integers(variables, size=observations), rng.poisson(2, observations).astype(float)
    return lib.hessian(loss), (rng.normal(size=variables) / 3, *data)


@program
def predict(lib, rng, rows=10_000, features=64, width=128):
    """The forward pass of a network alone."""
    params, X = _dense(rng, [features, width, width, 10], np.float32), rng.normal(size=(rows, features))
    return lambda params, X: _network(lib, params, X), (params, X.astype(np.float32))
