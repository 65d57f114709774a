"""How much gradient reaches each layer of a deep network, for each way of drawing its first weights."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import nn

X, y = load_digits(return_X_y=True)
X = nn.StandardScaler().fit_transform(X)

figure = Figure(figsize=(12, 4), layout="constrained")
for ax, activation in zip(figure.subplots(1, 3, sharey=True), ["sigmoid", "tanh", "relu"]):
    for init in ["normal", "uniform", "xavier", "he", "msra"]:
        model = nn.MLP([64, *[100] * 9, 10], activation, init=init, rng=0)
        nn.cross_entropy(model(X), y).backward()
        sizes = [np.linalg.norm(layer.weight.grad) for layer in model if isinstance(layer, nn.Linear)]
        print(f"{activation:8}{init:8} first layer {sizes[0]:.1e}, last layer {sizes[-1]:.1e}")
        ax.semilogy(range(1, 11), sizes, ".-", label=init)
    ax.set(title=activation, xlabel="layer")
figure.axes[0].set_ylabel("norm of dW")
figure.axes[0].legend()

Path("out").mkdir(exist_ok=True)
figure.savefig("out/initialisers.png")
print("wrote out/initialisers.png")
