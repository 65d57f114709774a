"""Plants known slips in random formulas, and counts how often `gradcheck` names the right cause.

It also plants faults of known size in formulas of wild scales, and counts those that pass.

python benchmarks/checker_slips.py [--cases 2000]
"""

import argparse
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd import GradcheckError, GradcheckInconclusive, grad, gradcheck, primitive


class Step(NamedTuple):
    """`forward(h, p)`, with rules `(g, h, p)` for both inputs. `slips` has the (input, kind, wrong rule)s."""

    forward: Callable
    rules: tuple[Callable, ...]
    parameter: Callable | None = None  # its shape, from that of `h` and a free length
    slips: tuple[tuple[int, str, Callable], ...] = ()


def softmax(h, p=None):
    return np.exp(h) / np.exp(h).sum(axis=1, keepdims=True)


def softmax_rule(axis):
    return lambda g, h, p: softmax(h) * (g - (g * softmax(h)).sum(axis=axis, keepdims=True))


def sum_slips(share):
    """Those in summing `share` over the rows, for a parameter of shape (1, n)."""
    return (
        (1, "wrong axis", lambda g, h, p: share(g, h).sum(axis=1, keepdims=True).T),
        (1, "wrong axis", lambda g, h, p: share(g, h).sum() + 0 * p),
        (1, "wrong axis", lambda g, h, p: share(g, h).sum()),
        (1, "keepdims", lambda g, h, p: share(g, h).sum(axis=0)),
        (1, "missing sum", lambda g, h, p: share(g, h)),
        (1, "missing sum", lambda g, h, p: share(g, h)[:1]),
        (1, "factor", lambda g, h, p: share(g, h).mean(axis=0, keepdims=True)),
    )


STEPS = [
    Step(
        lambda h, p: h @ p,
        (lambda g, h, p: g @ p.T, lambda g, h, p: h.T @ g),
        lambda shape, n: (shape[1], n),
        ((0, "transpose", lambda g, h, p: g @ p), (1, "transpose", lambda g, h, p: g.T @ h)),
    ),
    Step(
        lambda h, p: h + p,
        (lambda g, h, p: g, lambda g, h, p: g.sum(axis=0, keepdims=True)),
        lambda shape, n: (1, shape[1]),
        sum_slips(lambda g, h: g),
    ),
    Step(
        lambda h, p: h * p,
        (lambda g, h, p: g * p, lambda g, h, p: (g * h).sum(axis=0, keepdims=True)),
        lambda shape, n: (1, shape[1]),
        (*sum_slips(lambda g, h: g * h), (0, "wrong formula", lambda g, h, p: g * h)),
    ),
    Step(
        lambda h, p: np.tanh(h),
        (lambda g, h, p: g * (1 - np.tanh(h) ** 2),),
        slips=(
            (0, "wrong formula", lambda g, h, p: g * (1 - np.tanh(h))),
            (0, "g ignored", lambda g, h, p: 1 - np.tanh(h) ** 2),
        ),
    ),
    Step(
        lambda h, p: np.sin(h),
        (lambda g, h, p: g * np.cos(h),),
        slips=(
            (0, "wrong formula", lambda g, h, p: g * np.sin(h)),
            (0, "g ignored", lambda g, h, p: np.cos(h)),
        ),
    ),
    Step(
        lambda h, p: np.maximum(h, 0),
        (lambda g, h, p: g * (h > 0),),
        slips=((0, "mask", lambda g, h, p: g), (0, "mask", lambda g, h, p: g * (h > 0.5))),
    ),
    Step(softmax, (softmax_rule(1),), slips=((0, "wrong axis", softmax_rule(0)),)),
    Step(
        lambda h, p: h - h.mean(axis=0),
        (lambda g, h, p: g - g.mean(axis=0),),
        slips=(
            (0, "wrong axis", lambda g, h, p: g - g.mean(axis=1, keepdims=True)),
            (0, "missing sum", lambda g, h, p: g),
        ),
    ),
    Step(
        lambda h, p: h + np.sin(h),
        (lambda g, h, p: g + g * np.cos(h),),
        slips=((0, "wrong formula", lambda g, h, p: g * np.cos(h)),),
    ),
    Step(lambda h, p: h / len(h), (lambda g, h, p: g / len(h),), slips=((0, "factor", lambda g, h, p: g),)),
    Step(
        lambda h, p: h.T,
        (lambda g, h, p: g.T,),
        slips=((0, "transpose", lambda g, h, p: g.reshape(h.shape)),),
    ),
]
SCALINGS = {"sign": [-1], "factor": [2, 0.5, 1.01], "cut": [0]}
# The words by which a cause names each kind of slip. For a wrong formula, any cause is a wrong one.
WORDS = {
    "sign": "^wrong sign:",
    "factor": "^a constant factor",
    "cut": "^the gradient is all zeros",
    "transpose": "^a (missing )?transpose|wrong places",
    "wrong axis": "^a sum over the wrong ax",
    "keepdims": "^a sum without keepdims",
    "missing sum": "^a missing sum",
    "g ignored": "^the upstream gradient",
    "mask": "a mask",
    "wrong formula": "^$",
}
FORMS = ("primitive", "backward", "grad", "Jacobian")


def plant(seed):
    """A chain of one to four steps with a slip in one rule: (kind, form, a check of it); or None."""
    rng = np.random.default_rng(seed)
    steps = [STEPS[k] for k in rng.integers(len(STEPS), size=rng.integers(1, 5))]
    h = x = rng.normal(size=rng.integers(2, 5, size=2))
    parameters = []
    for step in steps:
        parameters.append(step.parameter and rng.normal(size=step.parameter(h.shape, rng.integers(2, 5))))
        h = step.forward(h, parameters[-1])
    at = rng.integers(len(steps))
    if rng.random() < 0.75:
        k, kind, wrong = steps[at].slips[rng.integers(len(steps[at].slips))]
    else:
        k, kind = rng.integers(len(steps[at].rules)), rng.choice(list(SCALINGS))
        factor, right = rng.choice(SCALINGS[kind]), steps[at].rules[k]
        wrong = lambda g, h, p: factor * right(g, h, p)
    faulty = [*steps]
    faulty[at] = steps[at]._replace(rules=(*steps[at].rules[:k], wrong, *steps[at].rules[k + 1 :]))
    form, target = rng.choice(FORMS), rng.normal(size=h.shape)

    def forward(x, parameters):
        cache = []
        for step, p in zip(steps, parameters):
            cache.append((x, p))
            x = step.forward(x, p)
        return x, cache

    def backward(g, cache, steps=faulty):
        found = []
        for step, (h, p) in zip(steps[::-1], cache[::-1]):
            found.append(None if p is None else step.rules[1](g, h, p))
            g = step.rules[0](g, h, p)
        return g, found[::-1]

    def composed(x, parameters):
        for step, p in zip(faulty, parameters):
            rules = [lambda g, out, h, p, rule=rule: rule(g, h, p) for rule in step.rules]
            x = primitive(step.forward).defvjp(*[*rules, None][:2])(x, 0.0 if p is None else p)
        return x

    def cost(x, parameters):
        out, cache = forward(x, parameters)
        return np.sum((out - target) ** 2) / 2, backward(out - target, cache)

    def jacobian(x):
        cache = forward(x, parameters)[1]
        rows = np.array([backward(g.reshape(h.shape), cache)[0].ravel() for g in np.eye(h.size)])
        return rows.T if transposed else rows

    # A slip that NumPy refuses, or that changes nothing, is none for a checker to find.
    cache = forward(x, parameters)[1]
    try:
        (dx, dp), (right_dx, right_dp) = (backward(h - target, cache, chain) for chain in (faulty, steps))
    except ValueError:
        return None
    given, true = (dp[at], right_dp[at]) if k else (dx, right_dx)
    if abs(true).max() < 1e-6 or (given.shape == true.shape and np.allclose(given, true)):
        return None
    if transposed := form == "Jacobian" and (k or kind == "g ignored"):  # the slip is then in its layout
        kind, faulty[at] = "transpose", steps[at]
        if np.allclose(*[(rows := jacobian(x)).ravel(), rows.T.ravel()]):
            return None
    if form == "primitive" and k and given.shape != true.shape and kind == "missing sum":
        return None  # the engine does that sum
    checks = {
        "primitive": lambda: gradcheck(composed, x, parameters),
        "backward": lambda: gradcheck(forward, x, parameters, backward=backward),
        "grad": lambda: gradcheck(cost, x, parameters, grad=True),
        "Jacobian": lambda: gradcheck(lambda x: forward(x, parameters)[0], x, grad=jacobian),
    }
    return str(kind), str(form), checks[form]


def outcome(kind, check):
    """The cause is "right", "absent" or "wrong"; or the slip is "missed", or the check "inconclusive"."""
    try:
        check()
    except GradcheckError as error:
        return "absent" if not error.cause else "right" if re.search(WORDS[kind], error.cause) else "wrong"
    except GradcheckInconclusive:
        return "inconclusive"
    return "missed"


def causes(seeds):
    """How often each (kind, outcome) occurs."""
    planted = filter(None, map(plant, seeds))
    return Counter((kind, outcome(kind, check)) for kind, _, check in planted)


def fault(formula, seed):
    """The outcome for a gradient whose largest element, or all of whose elements, are off by 0.1% to 100%."""
    rng, f = np.random.default_rng(seed), formula.function(np)
    weights = rng.normal(size=np.shape(f(*formula.args)))
    cost = lambda x: np.sum(weights * f(*formula.args[:-1], x))
    right = grad(cost)(formula.args[-1])
    where = (abs(right) == abs(right).max()) | (rng.random() < 0.5)
    factor = 1 + where * rng.choice([1e-3, 1e-2, 1e-1, 1, -1, -2])
    if not right.any():
        return None
    try:
        report = gradcheck(cost, formula.args[-1], grad=lambda x: factor * grad(cost)(x))
    except GradcheckError:
        return "caught"
    except GradcheckInconclusive:
        return "inconclusive"
    seen = abs((factor - 1) * right).max() > report.resolution
    return "passed, above the stated resolution" if seen else "passed, below the stated resolution"


def main():
    from checker_cases import random_formula
    from harness import table

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000, help="how many random formulas of each family")
    seeds = range(parser.parse_known_args()[0].cases)
    counts, columns = causes(seeds), ["right", "absent", "wrong", "inconclusive", "missed"]
    totals = [sum(counts[kind, column] for kind in WORDS) for column in columns]
    rows = [[kind, *(str(counts[kind, column]) for column in columns)] for kind in WORDS]
    table(["slip", *columns], [*rows, ["**all**", *(f"{n} ({n / sum(totals):.1%})" for n in totals)]])
    faults = Counter(filter(None, (fault(random_formula(seed), seed) for seed in seeds)))
    table(["planted faults", "count"], [[name, str(count)] for name, count in faults.most_common()])


if __name__ == "__main__":
    main()
