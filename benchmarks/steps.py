"""One full training step (forward, backward, update), called from a Python loop, beside the peers.

python benchmarks/steps.py                                  the standard workloads
python benchmarks/steps.py shallow:13-7-3-1-777 curve:5000  others: see workloads.py for what the sizes mean
"""

import argparse
import importlib
import json
import statistics
import time
import tracemalloc
from pathlib import Path

import numpy as np
import workloads
from engines import ENGINES, SCAN
from harness import duration, measure, seconds_per_call, serve, table

STANDARD = [
    "scalar:2-16-16-1-100",
    "shallow:20-4-1-100",
    "shallow:20-16-1-20000",
    "classifier:64-64-10-32",
    "classifier:784-256-128-10-128",
    "curve:1000000",
    "stepping:2000",
    "recurrent:8-32-30-16",
]
PEERS = {  # kind: (eager, compiled)
    "scalars": (["micrograd"], ["CasADi"]),
    "shallow": (["PyTorch", "HIPS autograd", "MyGrad"], ["jax.jit", "torch.compile", "lax.scan"]),
    "classifier": (["PyTorch"], ["jax.jit", "torch.compile"]),
    "formula": (["PyTorch", "HIPS autograd", "MyGrad"], ["jax.jit", "torch.compile"]),
}
LIBRARIES = {
    "chainrule jit": ["autograd.compiler", "llvmlite.binding"],
    "CasADi": ["casadi"],
    "jax.jit": ["jax.numpy"],
}
COMPARED = 5  # steps whose losses must agree


def worker(engine, spec):
    work = workloads.make(spec)
    for name in LIBRARIES.get(engine, ()):  # an import is not part of the time to get ready
        importlib.import_module(name)
    start = time.perf_counter()
    step = ENGINES[engine](work)
    number = lambda loss: loss.item() if hasattr(loss, "item") else loss
    if engine == "lax.scan":
        losses, ready = step()[:COMPARED].tolist(), None
    else:
        losses = [number(step()) for _ in range(3)]
        ready = time.perf_counter() - start
        losses += [number(step()) for _ in range(COMPARED - 3)]
    seconds = seconds_per_call(step, finish=getattr(step, "finish", lambda: None))
    peak = None
    if work.kind == "scalars" and engine in ("chainrule", "micrograd"):
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
    return {
        "seconds": seconds / (SCAN if engine == "lax.scan" else 1),
        "ready": ready,
        "losses": losses,
        "peak": peak,
    }


def run(spec, only, rounds):
    """Each engine's median round. They take turns, so that a slow spell of the machine hits all alike."""
    work = workloads.make(spec)
    engines = ["chainrule", "chainrule jit", *[name for group in PEERS[work.kind] for name in group]]
    runs = {name: [] for name in engines if not only or name in only}
    for _ in range(rounds):
        for name in runs:
            runs[name].append(measure(__file__, name, spec=spec))
    results = {name: sorted(found, key=lambda r: r["seconds"])[rounds // 2] for name, found in runs.items()}
    for name, result in results.items():
        expected = next(iter(results.values()))["losses"]
        np.testing.assert_allclose(result["losses"], expected, 1e-5 if work.kind == "classifier" else 1e-10)
        if result["ready"]:
            result["ready"] = statistics.median(r["ready"] for r in runs[name])
        memory = f", {result['peak'] / 1e6:.1f} MB" if result["peak"] else ""
        ready = f", ready in {duration(result['ready'])}" if name in LIBRARIES else ""
        print(f"{spec:32}{name:16}{duration(result['seconds'])}{memory}{ready}", flush=True)
    return results


def against(results, ours, peers):
    """Our time, the fastest of these peers, and how many times as fast we are."""
    peers = [name for name in peers if name in results]
    if ours not in results or not peers:
        return ["", "", ""]
    best, seconds = min(peers, key=lambda name: results[name]["seconds"]), results[ours]["seconds"]
    theirs = results[best]["seconds"]
    return [duration(seconds), f"{best} {duration(theirs)}", f"{theirs / seconds:.2f}×"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=STANDARD)
    parser.add_argument("--only", nargs="+", choices=ENGINES, metavar="ENGINE")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="a file for all the figures, which chart.py draws")
    options = parser.parse_args()
    found = {spec: run(spec, options.only, options.rounds) for spec in options.workloads}
    rows = []
    for spec, results in found.items():
        eager, compiled = PEERS[workloads.make(spec).kind]
        row = [spec, *against(results, "chainrule", eager), *against(results, "chainrule jit", compiled)]
        ours = [results.get(name) for name in ("chainrule", "chainrule jit")]
        saved = all(ours) and ours[0]["seconds"] - ours[1]["seconds"]
        rows.append([*row, f"{ours[1]['ready'] / saved:,.0f}" if saved > 0 else ""])
    print()
    table(
        ["workload", "eager", "fastest peer", "ratio", "jit", "fastest peer", "ratio", "steps to repay"], rows
    )
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(found))


if __name__ == "__main__":
    serve(worker, main)
