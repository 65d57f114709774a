"""vmap, hessian and scan under jit, beside jax.jit: the time of a call, and what it takes to get ready."""

import argparse
import resource
import statistics
import sys
import time

import numpy as np
from harness import duration, measure, seconds_per_call, serve, table
from libraries import LIBRARIES
from programs import JAX, JIT, flattened, mapped
from whole_programs import hessian, per_example


def rk4(lib, rng, steps=10_000, gradient=False):
    """The path of a damped pendulum, or a loss on it with its gradient."""
    xp, scan, h = lib.xp, lib.scan, 15 / steps

    def path(k, start):
        slope = lambda y: xp.stack([y[1], -k[0] * xp.sin(y[0]) - k[1] * y[1]])

        def step(y, _):
            k1 = slope(y)
            k2 = slope(y + h / 2 * k1)
            k3 = slope(y + h / 2 * k2)
            k4 = slope(y + h * k3)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), y[0]

        return scan(step, start, length=steps)[1]

    loss = lambda k, start: (path(k, start) ** 2).mean()
    return lib.value_and_grad(loss) if gradient else path, (np.array([9.8, 0.2]), np.array([1.0, 0.0]))


PROGRAMS = {
    "gradients for each of 1,024 examples": per_example,
    "Hessian of 100 variables, with an index array": hessian,
    "10,000 RK4 steps": rk4,
    "10,000 RK4 steps, with the gradient": lambda lib, rng: rk4(lib, rng, gradient=True),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def worker(engine, program, budget):
    lib = LIBRARIES[engine]()
    function, args = PROGRAMS[program](lib, np.random.default_rng(0))
    function, args = lib.prepare(function), mapped(lib.array, args)
    memory, start = peak_megabytes(), time.perf_counter()
    for _ in range(3 if engine == JIT else 1):  # the third call is the first to run compiled code
        results = function(*args)
    return {
        "ready": time.perf_counter() - start,
        "megabytes": peak_megabytes() - memory,
        "seconds": seconds_per_call(lambda: function(*args), budget),
        "results": np.concatenate(
            [lib.numpy(x).ravel()[:: max(1, x.size // 200)] for x in flattened(results)]
        ).tolist(),
    }


def row(program, rounds, budget):
    runs = [
        [measure(__file__, name, program=program, budget=budget) for name in (JIT, JAX)]
        for _ in range(rounds)
    ]
    np.testing.assert_allclose(*[run["results"] for run in runs[0]], rtol=1e-7, atol=1e-9, equal_nan=False)
    seconds, ready, megabytes = (
        [statistics.median(pair[i][key] for pair in runs) for i in (0, 1)]
        for key in ("seconds", "ready", "megabytes")
    )
    gain, memory = f"{seconds[1] / seconds[0]:.2f}×", [f"{x:.0f} MB" for x in megabytes]
    return [program, *map(duration, seconds), gain, *map(duration, ready), *memory]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.6, help="for which each engine is timed")
    options = parser.parse_args()
    header = [
        "program",
        "`jit`",
        "`jax.jit`",
        "gain",
        "`jit` ready",
        "JAX ready",
        "`jit` memory",
        "JAX memory",
    ]
    table(header, (row(program, options.rounds, options.seconds) for program in PROGRAMS))
    print("Memory is the growth of the peak, from after the imports until it is ready.")


if __name__ == "__main__":
    serve(worker, main)
