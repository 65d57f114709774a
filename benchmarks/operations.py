"""The gradient of each family of operations, and two derivative matrices, beside HIPS autograd and PyTorch.

Each engine gets NumPy input and gives NumPy output: `grad(f)(x)` for chainrule and HIPS autograd, and
`torch.autograd.grad` for PyTorch, which is quicker than `torch.func.grad`.
"""

import argparse
import math
from types import SimpleNamespace

import numpy as np
from harness import duration, measure, seconds_per_call, serve, table

ENGINES = ("chainrule", "HIPS autograd", "PyTorch")

# Each is a function of the engine's namespace, a vector `x` in (0.5, 1.5), and `c`: constants that fit it.
FAMILIES = {
    "arithmetic": lambda xp, x, c: ((x * c.w + 2) / x - x**3).sum(),
    "exp and log": lambda xp, x, c: (xp.exp(x) * xp.log(x)).sum(),
    "trigonometry": lambda xp, x, c: (xp.sin(x) * xp.arctan(x) + xp.tanh(x)).sum(),
    "where, maximum, clip": lambda xp, x, c: xp.where(x > 1, xp.maximum(x, c.w), xp.clip(x, 0.6, 0.9)).sum(),
    "sum, mean, max": lambda xp, x, c: xp.amax(x.reshape(c.shape), 1).mean() + x.sum(),
    "var, prod": lambda xp, x, c: xp.var(x) + xp.prod(x.reshape(c.shape), 1).sum(),
    "cumsum, diff": lambda xp, x, c: (xp.diff(xp.cumsum(x, 0)) ** 2).sum(),
    "sort": lambda xp, x, c: (xp.sort(x) * c.w).sum(),
    "logsumexp": lambda xp, x, c: xp.logsumexp(x.reshape(c.shape), 1).sum(),
    "reshape, transpose": lambda xp, x, c: (x.reshape(c.shape).T.reshape(-1) * c.w).sum(),
    "concatenate, stack": lambda xp, x, c: (xp.concatenate([x, c.w]) * xp.stack([c.w, x]).reshape(-1)).sum(),
    "roll, tile": lambda xp, x, c: (xp.tile(xp.roll(x, 3), (2, 1)) * c.w).sum(),
    "slices": lambda xp, x, c: (x[1:] * x[:-1]).sum(),
    "integer indices": lambda xp, x, c: (x[c.places] * c.w).sum(),
    "matmul": lambda xp, x, c: (x.reshape(c.shape) @ c.matrix).sum(),
    "einsum": lambda xp, x, c: xp.einsum("ij,kj->ik", x.reshape(c.shape), c.matrix.T).sum(),
    "solve": lambda xp, x, c: xp.linalg.solve(x[: c.k**2].reshape(c.k, c.k) + c.diagonal, c.w[: c.k]).sum(),
    "slogdet": lambda xp, x, c: xp.linalg.slogdet(x[: c.k**2].reshape(c.k, c.k) + c.diagonal)[1],
    "norm": lambda xp, x, c: xp.linalg.norm(x),
}


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def curve(xp, p, t):
    return p[0] * xp.exp(-p[1] * t * t) * xp.tanh(p[2] * t + p[3]) + p[4]


def namespace(module, **changes):
    return SimpleNamespace(**vars(module) | changes)


def load(engine):
    """The engine's array functions, its transforms on NumPy values, and its form of a constant."""
    if engine == "PyTorch":
        import torch

        def grad(f):
            def gradient(x):
                x = torch.from_numpy(x).requires_grad_()
                return torch.autograd.grad(f(x), x)[0].numpy()

            return gradient

        def on_arrays(transform):
            return lambda f: lambda x: transform(f)(torch.from_numpy(x)).numpy()

        xp = namespace(torch, sort=lambda x: torch.sort(x)[0], var=lambda x: torch.var(x, correction=0))
        return xp, grad, on_arrays(torch.func.jacfwd), on_arrays(torch.func.hessian), torch.from_numpy

    from autograd import grad, hessian, jacobian

    if engine == "chainrule":
        xp = namespace(np, logsumexp=lambda x, axis: x.logsumexp(axis))
    else:
        import autograd.numpy as hips
        from autograd.scipy.special import logsumexp

        xp = namespace(hips, logsumexp=logsumexp)
    return xp, grad, jacobian, hessian, np.asarray


def worker(engine, sizes, families, variables, points, budget):
    xp, grad, jacobian, hessian, constant = load(engine)
    rng = np.random.default_rng(0)

    def timed(derivative, x):
        result = np.ravel(derivative(x))
        digest = np.array_split(result * np.linspace(1, 2, result.size), 10)
        return seconds_per_call(lambda: derivative(x), budget), [part.sum() for part in digest]

    found = {}
    for n in sizes:
        k = math.isqrt(n)
        rows = max(i for i in range(1, k + 1) if n % i == 0)
        x = rng.uniform(0.5, 1.5, n)
        c = SimpleNamespace(k=k, shape=(rows, n // rows), diagonal=constant(2.0 * k * np.eye(k)))
        c.w, c.places = constant(rng.uniform(0.5, 1.5, n)), constant(rng.integers(0, n, n))
        c.matrix = constant(rng.normal(size=(n // rows, rows)))
        for name in families:
            found[f"{name} {n}"] = timed(grad(lambda x, f=FAMILIES[name], c=c: f(xp, x, c)), x)
    t = constant(np.linspace(-3, 3, points))
    found["hessian"] = timed(hessian(rosenbrock), rng.normal(size=variables))
    found["jacobian"] = timed(jacobian(lambda p: curve(xp, p, t)), rng.uniform(0.5, 1.5, 5))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1_000_000], help="elements in the input")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES), metavar="NAME")
    parser.add_argument("--variables", type=int, default=100, help="of the Hessian")
    parser.add_argument("--points", type=int, default=1000, help="rows of the Jacobian")
    parser.add_argument("--budget", type=float, default=0.25, help="seconds for each timing")
    options = parser.parse_args()
    results = [measure(__file__, engine, **vars(options)) for engine in ENGINES]

    def row(label, key):
        (ours, digest), *peers = [result[key] for result in results]
        for engine, (_, theirs) in zip(ENGINES[1:], peers):
            np.testing.assert_allclose(digest, theirs, 1e-7, 1e-10, err_msg=f"{key}, against {engine}")
        times = [seconds for seconds, _ in peers]
        return [label, *map(duration, [ours, *times]), *[f"{seconds / ours:.2f}×" for seconds in times]]

    columns = [*ENGINES, *[f"speed against {engine}" for engine in ENGINES[1:]]]
    for n in options.sizes:
        table(
            [f"gradient, {n:,} elements", *columns], [row(name, f"{name} {n}") for name in options.families]
        )
    labels = {
        "hessian": f"Hessian, {options.variables} variables",
        "jacobian": f"Jacobian, {options.points:,} × 5",
    }
    table(["matrix", *columns], [row(label, key) for key, label in labels.items()])


if __name__ == "__main__":
    serve(worker, main)
