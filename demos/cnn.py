"""A convolutional network reads handwritten digits. The plot shows what its first filters make of one."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import nn

nn.seed(0)
digits = load_digits()
(X, y), (X_test, y_test) = nn.split(digits.images[:, None] / 16, digits.target, validation=0)


def block(n_in, n_out):
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, 3, padding="same", bias=False), nn.BatchNorm2d(n_out), nn.ReLU()
    )


fine, coarse = [block(1, 16), block(16, 32)], [block(32, 64), block(64, 64)]
model = nn.Sequential(
    *fine, nn.MaxPool2d(2), *coarse, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
)
loss, epochs = partial(nn.cross_entropy, label_smoothing=0.1), 20
history = nn.fit(model, X, y, loss=loss, epochs=epochs, lr=nn.schedules.cosine(0.005, epochs * len(X) // 32))
logits = nn.predict(model, X_test)
print(f"test accuracy {nn.accuracy(logits, y_test):.1%} on {len(y_test)} digits")

figure = Figure(figsize=(12, 4), layout="constrained")
curve, maps, doubts = figure.subplots(1, 3)
curve.plot(range(1, epochs + 1), history.loss)
curve.set(title="training loss", xlabel="epoch", xticks=range(0, epochs + 1, 5))


def tiles(images):
    return np.block([[np.pad(image, 2) for image in row] for row in images.reshape(4, 4, 8, 8)])


maps.imshow(tiles(nn.predict(model[0], X_test[:1])), cmap="gray_r")
maps.set(title=f"a {y_test[0]} after each of the first 16 filters", xticks=[], yticks=[])
hardest = nn.softmax(logits)[range(len(y_test)), y_test].argsort()[:16]
doubts.imshow(tiles(X_test[hardest]), cmap="gray_r")
doubts.set(title="the hardest digits: label → answer", xticks=[], yticks=[])
for place, i in enumerate(hardest):
    answer = logits[i].argmax()
    colour = "tab:blue" if answer == y_test[i] else "tab:red"
    doubts.text(place % 4 * 12 + 3, place // 4 * 12 + 1, f"{y_test[i]}→{answer}", color=colour, size=9)

Path("out").mkdir(exist_ok=True)
figure.savefig("out/cnn.png")
print("wrote out/cnn.png")
