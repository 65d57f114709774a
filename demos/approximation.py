"""One hidden layer approximates a function, and does so better the more units it has."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import nn


def f(x):
    return np.sin(2 * x) + 0.5 * np.cos(5 * x)


nn.seed(0)
rng = np.random.default_rng(0)
x = rng.uniform(-3, 3, 300)
y = f(x) + rng.normal(0, 0.1, len(x))
grid = np.linspace(-3, 3, 400)

figure = Figure(figsize=(12, 3.8), layout="constrained")
for ax, units in zip(figure.subplots(1, 3, sharey=True), [2, 5, 30]):
    model = nn.MLP([1, units, 1], "tanh")
    nn.fit(model, x, y, batch_size=None, epochs=4000, lr=lambda step: 0.05 * (1 - step / 4000))
    guess = nn.predict(model, grid)
    title = f"{units} tanh units: R² = {nn.r2(guess, f(grid)):.3f}"
    print(title)
    ax.plot(x, y, ".", color="lightgray", label="training data")
    ax.plot(grid, f(grid), "--", label="function")
    ax.plot(grid, guess, label="network")
    ax.set(title=title, xlabel="x")
figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)

Path("out").mkdir(exist_ok=True)
figure.savefig("out/approximation.png")
print("wrote out/approximation.png")
