"""Fit the rates of a predator-prey model to noisy counts, by differentiating through the ODE solver."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

from autograd import hessian, jit, scan, value_and_grad, vmap

TRUE = {
    "prey growth": 0.9,
    "predation": 0.05,
    "predator death": 0.7,
    "conversion": 0.02,
    "prey at 0": 30,
    "predators at 0": 6,
}
GUESS = [1.0, 0.07, 0.6, 0.03, 25, 8]
YEARS, STEPS, EVERY, NOISE = 20, 2000, 50, 0.15


def path(logs):
    """Both populations after each step. The parameters are logarithms, which keeps them positive."""
    a, b, c, d = np.exp(logs[:4])
    h = YEARS / STEPS

    def slope(y):
        return y * np.stack([a - b * y[1], d * y[0] - c])

    def rk4(y, _):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), y

    return scan(rk4, np.exp(logs[4:]), length=STEPS)[1]


def misfit(logs, counts):
    """The negative log-likelihood, but for a constant."""
    return np.sum(np.log(path(logs)[::EVERY] / counts) ** 2) / (2 * NOISE**2)


rng = np.random.default_rng(0)
counts = path(np.log(list(TRUE.values())))[::EVERY] * rng.lognormal(0, NOISE, (STEPS // EVERY, 2))

best = minimize(jit(value_and_grad(misfit)), np.log(GUESS), args=(counts,), jac=True).x
covariance = np.linalg.inv(jit(hessian(misfit))(best, counts))
print(f"{'':15}{'true':>7}{'fitted':>9}")
for (name, true), value, error in zip(TRUE.items(), np.exp(best), np.sqrt(np.diag(covariance))):
    print(f"{name:15}{true:7.3f}{value:9.3f} ± {value * error:.3f}")

# The paths of 200 plausible sets of parameters, solved at once.
paths = jit(vmap(path))(rng.multivariate_normal(best, covariance, 200))
low, middle, high = np.quantile(paths, [0.025, 0.5, 0.975], axis=0)

years = np.arange(STEPS) * YEARS / STEPS
figure = Figure(figsize=(7, 4), layout="constrained")
ax = figure.subplots()
for i, name in enumerate(["prey", "predators"]):
    ax.plot(years[::EVERY], counts[:, i], ".", color=f"C{i}")
    ax.plot(years, middle[:, i], color=f"C{i}", label=name)
    ax.fill_between(years, low[:, i], high[:, i], color=f"C{i}", alpha=0.3)
ax.set(xlabel="year", ylabel="animals", title="Counts, the fit and its 95% band")
ax.legend()
Path("out").mkdir(exist_ok=True)
figure.savefig("out/ode_fit.png")
print("wrote out/ode_fit.png")
