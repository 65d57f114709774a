"""An autoencoder squeezes each digit's 64 pixels through 2 numbers, and beats the best linear map, PCA."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import nn

nn.seed(0)
X, y = load_digits(return_X_y=True)
(X, _), (X_test, y_test) = nn.split(X / 16, y, validation=0)

encoder = nn.MLP([64, 64, 32, 2])
model = nn.Sequential(encoder, nn.MLP([2, 32, 64, 64]), nn.Sigmoid())
nn.fit(model, X, X, loss=nn.mse, lr=0.003, epochs=150)

pca = PCA(2).fit(X)
copies = {"autoencoder": nn.predict(model, X_test), "PCA": pca.inverse_transform(pca.transform(X_test))}
for name, copy in copies.items():
    print(f"{name}: squared error {nn.mse(copy, X_test):.4f} on the test set")

figure = Figure(figsize=(12, 4), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[2, 3])
dots = left.scatter(*nn.predict(encoder, X_test).T, c=y_test, s=12, cmap="tab10", vmin=-0.5, vmax=9.5)
figure.colorbar(dots, ticks=range(10))
left.set_title("the codes of the test digits")
_, one_of_each = np.unique(y_test, return_index=True)
rows = [images[one_of_each].reshape(-1, 8, 8) for images in (X_test, *copies.values())]
tiles = np.block([[np.pad(image, 1) for image in row] for row in rows])
right.imshow(tiles, cmap="gray_r", vmin=0, vmax=1)
right.set(title="digits, and their copies from 2 numbers", xticks=[])
right.set_yticks([4.5, 14.5, 24.5], ["original", *copies])

Path("out").mkdir(exist_ok=True)
figure.savefig("out/autoencoder.png")
print("wrote out/autoencoder.png")
