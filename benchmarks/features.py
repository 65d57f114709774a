"""Each public feature at its usual size and at ten times that; the import; memory over a long run."""

import functools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from harness import duration, measure, serve, table


def features():
    """name: (its usual size, what the size counts, a function from a size to the job to time)"""
    import nn
    from autograd import Tensor, derive, draw, gradcheck, hessian, jit

    rng = np.random.default_rng(0)

    def loop(steps):
        w = h = Tensor(0.9, requires_grad=True)
        for _ in range(steps // 2):
            h = np.tanh(w * h)
        return h

    def network(layers):
        return nn.mse(nn.MLP([8] * layers + [1], "tanh")(rng.normal(size=(16, 8))), rng.normal(size=16))

    def table_of(rows):
        return nn.MLP([64, 64, 10]), rng.normal(size=(rows, 64)), rng.integers(10, size=rows)

    def saved(weights):
        model, path = nn.Linear(1000, weights // 1000), os.path.join(tempfile.gettempdir(), "chainrule.bench")
        return lambda: (nn.save(model, path), nn.load(model, path), os.remove(path))

    def compiling(layers):
        model, X = nn.MLP([8] * layers + [1], "tanh"), rng.normal(size=(16, 8))
        optimizer = nn.SGD(model.parameters())
        step = lambda X: (optimizer.zero_grad(), model(X).sum().backward(), optimizer.step())
        return lambda: [compiled(X) for compiled in [jit(step)] * 3]

    def job(run, make):
        return lambda size: functools.partial(run, make(size))

    wavy = lambda x: np.sin(x[1:] * x[:-1]).sum()
    point = lambda n: rng.normal(size=n)
    return {
        "`draw`, a loop": (10_000, "steps", job(lambda t: draw(t).svg, loop)),
        "`draw`, a network": (3, "layers", job(lambda t: draw(t).svg, network)),
        "`derive`": (2, "layers", job(lambda t: str(derive(t)), network)),
        "`gradcheck`": (10_000, "elements", job(lambda x: gradcheck(wavy, x), point)),
        "`hessian`, whose result grows 100-fold": (100, "variables", job(hessian(wavy), point)),
        "`fit`, 10 epochs": (2_000, "rows", job(lambda t: nn.fit(*t, epochs=10), table_of)),
        "`predict`": (20_000, "rows", job(lambda t: nn.predict(*t[:2]), table_of)),
        "`save` and `load`": (1_000_000, "weights", saved),
        "`jit`, tracing and compiling": (3, "layers", compiling),
    }


def median_seconds(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def long_run():
    """How many kB the process's peak memory grows over a million compiled steps."""
    import engines
    import workloads

    step, peaks = engines.chainrule(workloads.make("shallow:20-4-1-100"), compiled=True), []
    for steps in (10_000, 1_000_000):
        for _ in range(steps):
            step()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return (peaks[1] - peaks[0]) / (1024 if sys.platform == "darwin" else 1)


def worker(engine, job):
    if job == "long run":
        return long_run()
    rows = []
    for name, (size, unit, make) in features().items():
        make(size)()  # loads the libraries that it needs
        usual, larger = (median_seconds(make(n)) for n in (size, 10 * size))
        rows.append([name, f"{size:,} {unit}", duration(usual), duration(larger), f"{larger / usual:.1f}×"])
    return rows


def import_seconds():
    """With the bytecode cached, as it is in an installed package."""
    code = "import numpy, time; t = time.perf_counter(); import autograd, nn; print(time.perf_counter() - t)"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    runs = [subprocess.check_output([sys.executable, "-c", code], env=env) for _ in range(11)]
    return statistics.median(map(float, runs))


def main():
    table(
        ["feature", "usual size", "time", "at ten times the size", "growth"],
        measure(__file__, "chainrule", job="sizes"),
    )
    print(f"`import autograd, nn` after NumPy: {duration(import_seconds())}")
    print(f"memory over 1,000,000 compiled steps: +{measure(__file__, 'chainrule', job='long run'):.0f} kB")


if __name__ == "__main__":
    serve(worker, main)
