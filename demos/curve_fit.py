"""Fit a damped oscillation with SciPy, using exact derivatives, and give each parameter a standard error."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import least_squares, minimize

from autograd import hessian, jacobian, value_and_grad

TRUE = {"amplitude": 2.0, "decay": 0.4, "frequency": 3.0, "phase": 0.5, "offset": 0.3}
START = [1.0, 0.2, 2.8, 0.0, 0.0]


def curve(p, t):
    amplitude, decay, frequency, phase, offset = p
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase) + offset


def residuals(p):
    return curve(p, t) - y


def cost(p):
    return np.sum(residuals(p) ** 2) / 2


t = np.linspace(0, 8, 120)
y = curve(TRUE.values(), t) + np.random.default_rng(0).normal(0, 0.15, t.size)

fit = least_squares(residuals, START, jac=jacobian(residuals))
newton = minimize(value_and_grad(cost), START, jac=True, hess=hessian(cost), method="trust-exact")

# Near the best fit the curve is almost linear in its parameters, so their covariance is σ² (JᵀJ)⁻¹.
variance = np.sum(fit.fun**2) / (t.size - len(START))
covariance = variance * np.linalg.inv(fit.jac.T @ fit.jac)
print(f"{'':10}{'true':>6}{'least_squares':>18}{'minimize':>10}")
for (name, true), value, error, other in zip(TRUE.items(), fit.x, np.sqrt(np.diag(covariance)), newton.x):
    print(f"{name:10}{true:6.2f}{value:10.3f} ± {error:.3f}{other:10.3f}")

# The same linearisation carries that uncertainty over to the curve.
grid = np.linspace(0, 8, 400)
best, slopes = curve(fit.x, grid), jacobian(curve)(fit.x, grid)
spread = 2 * np.sqrt(np.einsum("ij,jk,ik->i", slopes, covariance, slopes))

figure = Figure(figsize=(7, 4), layout="constrained")
ax = figure.subplots()
ax.plot(t, y, ".", color="gray", label="data")
ax.plot(grid, best, label="fit")
ax.fill_between(grid, best - spread, best + spread, alpha=0.3, label="two standard errors")
ax.set(xlabel="t", ylabel="y")
ax.legend()
Path("out").mkdir(exist_ok=True)
figure.savefig("out/curve_fit.png")
print("wrote out/curve_fit.png")
