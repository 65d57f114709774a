"""Decision boundaries on two moons: no hidden layer draws a line, and hidden layers bend it."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import nn

nn.seed(0)
(X, y), (X_test, y_test) = nn.split(*make_moons(500, noise=0.2, random_state=0), validation=0, test=0.4)
across, up = np.meshgrid(np.linspace(-1.7, 2.7, 200), np.linspace(-1.2, 1.7, 200))
grid = np.column_stack([across.ravel(), up.ravel()])

models = {
    "logistic regression": nn.MLP([2, 1]),
    "4 tanh units": nn.MLP([2, 4, 1], "tanh"),
    "two layers of 16 ReLUs": nn.MLP([2, 16, 16, 1], "relu"),
}
figure = Figure(figsize=(12, 3.8), layout="constrained")
for ax, (name, model) in zip(figure.subplots(1, 3, sharey=True), models.items()):
    nn.fit(model, X, y, lr=0.02, epochs=100)
    score = nn.accuracy(nn.predict(model, X_test), y_test)
    print(f"{name}: test accuracy {score:.1%}")
    p = nn.sigmoid(nn.predict(model, grid)).reshape(across.shape)
    ax.contourf(across, up, p, np.linspace(0, 1, 11), cmap="coolwarm", alpha=0.4)
    ax.contour(across, up, p, [0.5], colors="black")
    ax.scatter(*X.T, c=y, s=12, cmap="coolwarm")
    ax.set_title(f"{name}\ntest accuracy {score:.1%}")

Path("out").mkdir(exist_ok=True)
figure.savefig("out/moons.png")
print("wrote out/moons.png")
