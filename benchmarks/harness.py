"""Runs each engine in a process of its own, and times it."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

PEERS = Path(__file__).parent.parent / ".venv-peers" / "bin" / "python"


def measure(script, engine, **options):
    """What `serve`'s function in `script` returns for this engine. Ours are named "chainrule..."."""
    python = sys.executable if engine.startswith("chainrule") else PEERS
    env = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    job = json.dumps({"engine": engine, **options})
    done = subprocess.run([python, script, "--worker", job], env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def serve(worker, main):
    """A benchmark's entry point: `worker(engine, **options)` in a measured process, else `main()`."""
    if sys.argv[1:2] == ["--worker"]:
        print(json.dumps(worker(**json.loads(sys.argv[2]))))
    else:
        main()


def seconds_per_call(function, budget=1.0, finish=lambda: None):
    """The median over batches of calls, for about `budget` seconds. `finish` waits for pending work."""

    def batch(calls):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        finish()
        return time.perf_counter() - start

    calls = 1
    while (elapsed := batch(calls)) < budget / 40:
        calls *= 2
    times = sorted(batch(calls) for _ in range(max(3, min(41, int(budget / elapsed)))))
    return times[len(times) // 2] / calls


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale or unit == "µs":
            value = seconds / scale
            return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def table(header, rows):
    """Print a Markdown table."""
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
