"""One neuron, in scalars: the gradients, their pictures, and a few steps of gradient descent."""

import nn
from autograd import Tensor, draw, no_grad

x1, x2, y = Tensor(2.0), Tensor(-1.0), Tensor(1.0)
w1, w2, b = (Tensor(value, requires_grad=True) for value in (0.5, 1.5, 0.25))

z = w1 * x1 + w2 * x2 + b
a = nn.sigmoid(z)
L = nn.binary_cross_entropy(a, y)
L.backward()

print(f"z = {z:.4f}, a = {a:.4f}, L = {L:.4f}\n")
print(f"{'':15}{'by hand':>9}{'backward()':>12}")
dz = a - y
for formula, by_hand, tensor in [
    ("dz  = a - y", dz, z),
    ("dw1 = x1 * dz", x1 * dz, w1),
    ("dw2 = x2 * dz", x2 * dz, w2),
    ("db  = dz", dz, b),
]:
    print(f"{formula:15}{by_hand:9.4f}{tensor.grad:12.4f}")

picture = draw(L, names=locals(), backward=True)
print(f"\nWrote {picture.save('out/neuron.svg')} and, to step through, {picture.save('out/neuron.html')}\n")

for step in range(1, 6):
    with no_grad():
        for p in (w1, w2, b):
            p -= 0.5 * p.grad
            p.grad = None
    a = nn.sigmoid(w1 * x1 + w2 * x2 + b)
    L = nn.binary_cross_entropy(a, y)
    L.backward()
    print(f"step {step}: a = {a:.4f}, L = {L:.4f}")
