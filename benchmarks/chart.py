"""Draws the ratios that `steps.py --json FIGURES` found: python benchmarks/chart.py FIGURES PICTURE"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import workloads
from steps import PEERS

found = json.loads(Path(sys.argv[1]).read_text())
plt.rcParams.update({"svg.hashsalt": "chainrule", "axes.spines.top": False, "axes.spines.right": False})
figure, axes = plt.subplots(figsize=(8.3, 1.2 + 0.5 * len(found)), layout="constrained")
series = [
    ("chainrule", "eager, against eager peers", "#E69F00"),
    ("chainrule jit", "jit, against compiled peers", "#0072B2"),
]
for side, (ours, label, colour) in enumerate(series):
    ratios, texts = [], []
    for spec, results in found.items():
        best = min(PEERS[workloads.make(spec).kind][side], key=lambda name: results[name]["seconds"])
        ratios.append(results[best]["seconds"] / results[ours]["seconds"])
        texts.append(f"{ratios[-1]:.2f}× {best}")
    places = np.arange(len(found)) + 0.4 * side - 0.2
    axes.bar_label(axes.barh(places, ratios, 0.38, color=colour, label=label), texts, padding=3, fontsize=8)
axes.axvline(1, color="0.4", linewidth=0.8, linestyle="--", zorder=0)
axes.set_yticks(range(len(found)), found)
axes.invert_yaxis()
axes.margins(x=0.2)
axes.set_xlabel("times as fast as the fastest peer (below 1, the peer wins)")
figure.legend(loc="outside upper center", ncols=2, frameon=False)
figure.savefig(sys.argv[2], metadata={"Date": None} if sys.argv[2].endswith(".svg") else None)
