"""Fit a hierarchical model of counts by maximum likelihood, with standard errors from the Hessian.

Infections on a ward are Poisson. Their log rate depends on the ward's crowding, and on an effect of its
hospital, which is normal and is integrated out.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.optimize import minimize

from autograd import hessian, jit, value_and_grad
from autograd.scipy.special import logsumexp, softmax
from autograd.scipy.stats import norm, poisson

TRUE = {"intercept": 0.3, "crowding": 0.5, "log spread": -0.6}
HOSPITALS, WARDS = 60, 240
GRID = np.linspace(-6, 6, 121)  # the effects to integrate over, in standard deviations

rng = np.random.default_rng(0)
hospital, crowding = rng.permutation(WARDS) % HOSPITALS, rng.normal(size=WARDS)
effects = rng.normal(0, np.exp(TRUE["log spread"]), HOSPITALS)
counts = rng.poisson(np.exp(TRUE["intercept"] + TRUE["crowding"] * crowding + effects[hospital]))
wards_of = sparse.csr_array((np.ones(WARDS), (hospital, np.arange(WARDS))))


def log_joint(p):
    """For each hospital and each point of the grid, the log probability of its counts and that effect."""
    intercept, slope, log_spread = p
    rate = np.exp(intercept + slope * crowding[:, None] + np.exp(log_spread) * GRID)
    return wards_of @ poisson.logpmf(counts[:, None], rate) + norm.logpdf(GRID)


def cost(p):
    return -np.sum(logsumexp(log_joint(p), axis=1) + np.log(GRID[1] - GRID[0]))


fit = minimize(jit(value_and_grad(cost)), np.zeros(3), jac=True)
errors = np.sqrt(np.diag(np.linalg.inv(hessian(cost)(fit.x))))
print(f"{'':12}{'true':>6}{'estimate':>16}")
for (name, true), value, error in zip(TRUE.items(), fit.x, errors):
    print(f"{name:12}{true:6.2f}{value:8.3f} ± {error:.3f}")

# What the counts say of each hospital's own effect.
posterior, values = softmax(log_joint(fit.x), axis=1), np.exp(fit.x[2]) * GRID
mean = posterior @ values
spread = np.sqrt(posterior @ values**2 - mean**2)

figure = Figure(figsize=(9, 4), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[2, 3])
left.errorbar(list(TRUE), fit.x, 2 * errors, fmt="o", capsize=4, label="estimate ± 2 se")
left.plot(list(TRUE), list(TRUE.values()), "kx", label="true", zorder=3)
left.set(title="Parameters", xlim=(-0.5, 2.5))
left.legend(loc="lower left")
right.errorbar(effects, mean, 2 * spread, fmt=".", elinewidth=0.6)
right.axline((0, 0), slope=1, color="gray", linestyle="--")
right.set(title="Hospitals are shrunk towards 0", xlabel="true effect", ylabel="posterior mean ± 2 sd")
Path("out").mkdir(exist_ok=True)
figure.savefig("out/counts.png")
print("wrote out/counts.png")
