"""The value and gradient of whole programs, eagerly and under jit, beside jax.jit and PyTorch.

python benchmarks/programs.py                                     all of them
python benchmarks/programs.py kalman:steps=1000,states=6 heat     some: whole_programs.py has the sizes
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
from harness import duration, measure, seconds_per_call, serve, table
from libraries import LIBRARIES
from whole_programs import PROGRAMS

EAGER, JIT, JAX, TORCH = LIBRARIES
COMPARED = 200  # entries of each result


def mapped(function, tree):
    return [mapped(function, x) for x in tree] if isinstance(tree, list | tuple) else function(tree)


def flattened(tree):
    return [x for part in tree for x in flattened(part)] if isinstance(tree, list | tuple) else [tree]


def build(engine, spec):
    name, _, settings = spec.partition(":")
    sizes = {key: int(value) for key, value in (pair.split("=") for pair in settings.split(",") if pair)}
    lib = LIBRARIES[engine]()
    function, args = PROGRAMS[name](lib, np.random.default_rng(0), **sizes)
    return lib, lib.prepare(function), mapped(lib.array, args)


def worker(engine, spec, budget):
    lib, function, args = build(engine, spec)
    start = time.perf_counter()
    for _ in range(3 if engine == JIT else 1):  # the third call is the first to run compiled code
        results = function(*args)
    ready = time.perf_counter() - start
    arrays = [lib.numpy(x).ravel() for x in flattened(results)]
    slow = engine in (EAGER, TORCH) and ready > 2 * budget
    return {
        "seconds": ready if slow and ready > 2 else seconds_per_call(lambda: function(*args), budget),
        "ready": ready,
        "results": [x[:: max(1, x.size // COMPARED)].tolist() for x in arrays],
        "single": any(x.dtype == np.float32 for x in arrays),
    }


def run(spec, engines, rounds, budget):
    """Each engine's median round. They take turns, so that a slow spell of the machine hits all alike."""
    runs = [
        {name: measure(__file__, name, spec=spec, budget=budget) for name in engines} for _ in range(rounds)
    ]
    first = runs[0][engines[0]]
    tolerance = 2e-3 if first["single"] else 1e-8
    for name, result in runs[0].items():
        for found, expected in zip(result["results"], first["results"], strict=True):
            margin = tolerance * np.abs(expected).max()
            np.testing.assert_allclose(found, expected, 0, margin, equal_nan=False, err_msg=f"{spec}, {name}")
    return {
        name: {key: statistics.median(each[name][key] for each in runs) for key in ("seconds", "ready")}
        for name in engines
    }


def ratio(results, ours, peers):
    times = [results[name]["seconds"] for name in peers if name in results]
    return min(times) / results[ours]["seconds"] if times and ours in results else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=list(LIBRARIES), metavar="ENGINE")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.6, help="for which each engine is timed")
    parser.add_argument("--json", type=Path, help="a file for all the figures")
    options = parser.parse_args()
    found, ratios = {}, []

    def rows():
        for spec in options.programs:
            results = found[spec] = run(spec, options.only, options.rounds, options.seconds)
            shown = lambda name, key, results=results: duration(results[name][key]) if name in results else ""
            ratios.append((ratio(results, JIT, (JAX, TORCH)), ratio(results, EAGER, (TORCH,))))
            compiled, eager = (f"{x:.2f}×" if x else "" for x in ratios[-1])
            times = [shown(name, "seconds") for name in (JIT, JAX, TORCH, EAGER)]
            yield [spec, *times, compiled, eager, shown(JIT, "ready"), shown(JAX, "ready")]
        means = [
            f"{statistics.geometric_mean(column):.2f}×" if all(column) else "" for column in zip(*ratios)
        ]
        yield ["geometric mean", "", "", "", "", *means, "", ""]

    times = ["`jit`", "`jax.jit`", "PyTorch", "eager"]
    table(["program", *times, "`jit` / faster peer", "eager / PyTorch", "`jit` ready", "JAX ready"], rows())
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(found))


if __name__ == "__main__":
    serve(worker, main)
