"""A large network learns a small data set's wrong labels by heart. Dropout and early stopping cure it."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import nn

X, y = load_digits(return_X_y=True)
(X, y), validation, (X_test, y_test) = nn.split(X / 16, y, validation=0.2, test=0.5, rng=0)
rng = np.random.default_rng(0)
y = np.where(rng.random(len(y)) < 0.25, rng.integers(10, size=len(y)), y)  # a quarter are drawn at random

DROPOUT = {"dropout": 0.5, "input_dropout": 0.2}
runs = {"plain": ({}, None), "early stopping": ({}, 10), "dropout": (DROPOUT, None), "both": (DROPOUT, 10)}
figure = Figure(figsize=(12, 3.8), layout="constrained")
for ax, (name, (dropout, patience)) in zip(figure.subplots(1, 4, sharex=True, sharey=True), runs.items()):
    nn.seed(0)
    model = nn.MLP([64, 128, 128, 10], **dropout)
    history = nn.fit(model, X, y, validation=validation, lr=0.002, epochs=150, patience=patience)
    score = nn.accuracy(nn.predict(model, X_test), y_test)
    print(f"{name}: test accuracy {score:.1%}\n{history.diagnose()}\n")
    epochs = range(1, history.epochs + 1)
    ax.plot(epochs, history.loss, label="training")
    ax.plot(epochs, history.val_loss, label="validation")
    ax.axvline(history.kept_epoch, color="gray", linestyle=":", label="weights kept")
    ax.set(title=f"{name}\ntest accuracy {score:.1%}", xlabel="epoch")
figure.axes[0].set_ylabel("cross-entropy")
figure.axes[-1].legend()

Path("out").mkdir(exist_ok=True)
figure.savefig("out/overfitting.png")
print("wrote out/overfitting.png")
