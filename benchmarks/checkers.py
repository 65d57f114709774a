"""Gradient checkers at their defaults: false alarms, misses, and the time for a large input.

python benchmarks/checkers.py [--cases 10000]
"""

import argparse
import time
import warnings
from collections import Counter

import numpy as np
from checker_cases import RIGHT, WRONG, random_formula, with_element
from harness import duration, measure, serve, table

# Each engine gives its NumPy, a maker of custom operations, and a check: "pass", "fail" or "undecided".


def chainrule():
    from autograd import GradcheckError, GradcheckInconclusive, gradcheck, primitive

    def check(f, *args):
        try:
            gradcheck(f, *args)
        except GradcheckError:
            return "fail"
        except GradcheckInconclusive:
            return "undecided"
        return "pass"

    return np, lambda forward, rule: primitive(forward).defvjp(lambda g, out, x: rule(g, x)), check


def pytorch():
    import torch

    def custom(forward, rule):
        class Custom(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.x = x.detach().numpy().copy()
                return torch.as_tensor(forward(x.detach().numpy()))

            @staticmethod
            def backward(context, g):
                return torch.as_tensor(rule(g.numpy(), context.x))

        return Custom.apply

    def check(f, *args):
        inputs = [torch.tensor(x, requires_grad=True) for x in args]
        return "pass" if torch.autograd.gradcheck(f, inputs, raise_exception=False) else "fail"

    return torch, custom, check


def hips():
    from autograd.test_util import check_grads

    import autograd.numpy as anp
    from autograd.extend import defvjp, primitive

    def custom(forward, rule):
        f = primitive(forward)
        defvjp(f, lambda out, x: lambda g: rule(g, x))
        return f

    def check(f, *args):
        np.random.seed(0)  # its directions come from the global generator
        try:  # by default it also checks forward mode and second order, which these rules do not offer
            check_grads(lambda xs: f(*xs), modes=["rev"], order=1)(args)
        except AssertionError:
            return "fail"
        return "pass"

    return anp, custom, check


ENGINES = {"chainrule": chainrule, "PyTorch": pytorch, "HIPS autograd": hips}
# PyTorch's checker holds the whole Jacobian, which for 100,000 elements would take 80 GB.
SIZES = {"chainrule": (3000, 100_000), "PyTorch": (3000,), "HIPS autograd": (3000, 100_000)}


def worker(engine, cases):
    warnings.simplefilter("ignore")
    xp, custom, check = ENGINES[engine]()
    hard = {case.name: check(custom(case.forward, case.rule), case.x) for case in RIGHT + WRONG}
    formulas = map(random_formula, range(cases))
    random = Counter(check(formula.function(xp), *formula.args) for formula in formulas)

    large = {}
    rules = {
        "right": lambda g, x: g * np.cos(x),
        "one wrong": lambda g, x: with_element(g * np.cos(x), 7, 1.01),
    }
    for size in SIZES[engine]:
        x = np.random.default_rng(0).normal(size=size)
        for name, rule in rules.items():
            start = time.perf_counter()
            verdict = check(custom(np.sin, rule), x)
            large[f"sin of {size:,}, {name}"] = f"{verdict} in {duration(time.perf_counter() - start)}"
    return {"hard": hard, "random": dict(random), "large": large}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000, help="how many random formulas")
    cases = parser.parse_known_args()[0].cases
    found = [measure(__file__, engine, cases=cases) for engine in ENGINES]

    for title, group, expected, slip in (
        ("right", RIGHT, "pass", "false alarm"),
        ("wrong", WRONG, "fail", "miss"),
    ):
        words = {"pass": slip, "fail": slip, "undecided": "undecided", expected: "ok"}
        rows = [[case.name, *[words[f["hard"][case.name]] for f in found]] for case in group]
        total = ["**ok**", *[f"{column.count('ok')} of {len(group)}" for column in list(zip(*rows))[1:]]]
        table([f"{title} gradients", *ENGINES], [*rows, total])
    labels = {"pass": "passed", "fail": "false alarms", "undecided": "inconclusive"}
    rows = [[label, *[f"{f['random'].get(key, 0):,}" for f in found]] for key, label in labels.items()]
    table([f"{cases:,} random formulas", *ENGINES], rows)
    rows = [[name, *[f["large"].get(name, "not run") for f in found]] for name in found[0]["large"]]
    table(["large inputs", *ENGINES], rows)


if __name__ == "__main__":
    serve(worker, main)
