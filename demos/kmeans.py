"""k-means by gradient descent: the cost is each point's squared distance to its nearest centre."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import nn

X, _ = make_blobs(600, centers=[[-4, 0], [0, 4], [4, 1], [1, -4]], random_state=0)
centres = nn.Parameter(np.random.default_rng(0).normal(size=(4, 2)))
optimizer = nn.SGD([centres], lr=0.3)

costs, trail = [], []
for _ in range(50):
    distances = ((X[:, None] - centres) ** 2).sum(axis=2)
    J = distances.min(axis=1).mean()  # min hands each point's gradient to its nearest centre alone
    costs.append(J.item())
    trail.append(centres.data.copy())
    optimizer.zero_grad()
    J.backward()
    optimizer.step()

lloyd = KMeans(4, random_state=0).fit(X).inertia_ / len(X)
print(f"cost {costs[-1]:.4f} by gradient descent, and {lloyd:.4f} by scikit-learn's KMeans")

figure = Figure(figsize=(10, 4), layout="constrained")
left, right = figure.subplots(1, 2)
left.scatter(*X.T, c=distances.data.argmin(axis=1), s=8, cmap="tab10", vmax=9, alpha=0.6)
left.plot(*np.transpose(trail, (2, 0, 1)), ".-", color="black", linewidth=1, markersize=3)
left.plot(*centres.data.T, "X", color="black", markersize=10)
left.set_title("the paths of the centres")
right.plot(costs, label="gradient descent")
right.axhline(lloyd, color="gray", linestyle=":", label="scikit-learn's KMeans")
right.set(xlabel="step", ylabel="cost")
right.legend()

Path("out").mkdir(exist_ok=True)
figure.savefig("out/kmeans.png")
print("wrote out/kmeans.png")
