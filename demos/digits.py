"""The whole workflow on handwritten digits: split, scale, cross-validate, fit, diagnose, save and test."""

from pathlib import Path

from sklearn.datasets import load_digits

import nn

Path("out").mkdir(exist_ok=True)
nn.seed(0)

train, validation, (X_test, y_test) = nn.split(*load_digits(return_X_y=True))
model = nn.Sequential(nn.MinMaxScaler(), nn.MLP([64, 128, 10], dropout=0.2))
print("5-fold", nn.cross_validate(model, *train, k=5, lr=0.003, epochs=30))
history = nn.fit(model, *train, validation=validation, lr=0.003, epochs=200, patience=10)
print(history, history.diagnose(), sep="\n")
history.plot("out/digits.png")
nn.save(model, "out/digits.safetensors")
print(f"test accuracy {nn.accuracy(nn.predict(model, X_test), y_test):.1%}")

print("wrote out/digits.png and out/digits.safetensors")
