"""Logistic regression, a shallow network and a deep one: checked, trained under jit, scored and drawn."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

import nn
from autograd import draw, gradcheck, jit

OUT = Path("out")
nn.seed(0)
(X_train, y_train), (X_test, y_test) = nn.split(*load_breast_cancer(return_X_y=True), validation=0, test=0.2)
scaler = nn.StandardScaler().fit(X_train)
X, Y, X_test = scaler(X_train), y_train[:, None], scaler(X_test)


def cost(model, X, Y):
    return nn.binary_cross_entropy(model(X), Y)


def train(model, steps=1000):
    optimizer = nn.SGD(model.parameters(), lr=0.1, weight_decay=0.01)

    @jit
    def step(X, Y):
        optimizer.zero_grad()
        cost(model, X, Y).backward()
        optimizer.step()

    for _ in range(steps):
        step(X, Y)


def show(name, sizes, activation):
    model = nn.MLP(sizes, activation).append(nn.Sigmoid())
    train(model)
    report = gradcheck(lambda: cost(model, X, Y))

    model.zero_grad()
    J = cost(model, X, Y)
    J.backward()
    path = draw(J, names={"X": X, "Y": Y, "J": J}).save(OUT / f"{name}.svg")

    print(f"\n{name}, {'-'.join(map(str, sizes))}")
    print(f"  training accuracy {nn.evaluate(model, X, Y).score:.1%}")
    print(f"  test accuracy     {nn.evaluate(model, X_test, y_test).score:.1%}")
    print(f"  graph             {path}")
    print(f"  {report}")


print(f"Wisconsin breast cancer data: {len(X)} tumours to train on, and {len(X_test)} held out")
show("logistic", [30, 1], "tanh")
show("shallow", [30, 4, 1], "tanh")
show("deep", [30, 16, 8, 4, 1], "relu")
