"""The training workflow beside scikit-learn's MLP and PyTorch: agreement, accuracy, speed and growth."""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from harness import duration, measure, serve, table
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore", ConvergenceWarning)

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.05, "momentum": 0.5, "nesterov": True}),
    ("Adam", {"lr": 0.001}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
]


def digits(dtype):
    X, y = datasets.load_digits(return_X_y=True)
    return (X / 16).astype(dtype), y


# Each trainer returns its time and its loss per epoch. Ours and PyTorch's start from the same file, and
# take the same batches.


def train_chainrule(X, y, sizes, start, end, epochs, batch, optimizer):
    import nn

    model = nn.load(nn.MLP(sizes, dtype=X.dtype), start)
    began = time.perf_counter()
    optimizer = getattr(nn, optimizer[0])(model.parameters(), **optimizer[1])
    history = nn.fit(model, X, y, optimizer=optimizer, epochs=epochs, batch_size=batch, rng=0, progress=False)
    seconds = time.perf_counter() - began
    nn.save(model, end)
    return seconds, history.loss


def train_pytorch(X, y, sizes, start, end, epochs, batch, optimizer):
    import torch
    from safetensors.torch import load_file, save_file

    if batch * sum(a * b for a, b in zip(sizes, sizes[1:])) < 1e6:
        torch.set_num_threads(1)  # on steps this small its threads only wait for each other
    X, y, rng = torch.from_numpy(X), torch.from_numpy(y), np.random.default_rng(0)
    layers = [layer for pair in zip(sizes, sizes[1:]) for layer in (torch.nn.Linear(*pair), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers[:-1]).to(X.dtype)
    model.load_state_dict(load_file(start))
    optimizer = getattr(torch.optim, optimizer[0])(model.parameters(), **optimizer[1], fused=True)
    began, losses = time.perf_counter(), []
    for _ in range(epochs):
        total = 0
        for rows in torch.from_numpy(rng.permutation(len(X))).split(batch):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(X[rows]), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        losses.append(total / len(X))
    seconds = time.perf_counter() - began
    save_file(model.state_dict(), end)
    return seconds, losses


def train_sklearn(X, y, sizes, start, end, epochs, batch, optimizer):
    settings = {"batch_size": batch, "max_iter": epochs, "n_iter_no_change": epochs, "random_state": 0}
    model = MLPClassifier(sizes[1:-1], alpha=0, learning_rate_init=optimizer[1]["lr"], **settings)
    began = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - began, [float(loss) for loss in model.loss_curve_]


def train(engine, dtype, folder, optimizers, **options):
    trainer = {"chainrule": train_chainrule, "PyTorch": train_pytorch, "scikit-learn": train_sklearn}[engine]
    data, start = digits(dtype), f"{folder}/start"
    return [
        trainer(*data, start=start, end=f"{folder}/{engine}{i}", optimizer=optimizer, **options)
        for i, optimizer in enumerate(optimizers)
    ]


def accuracy(engine, name):
    if engine == "chainrule":
        from nn.sklearn import Classifier

        model = Classifier(random_state=0)
    else:
        model = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return cross_val_score(model, X, y, cv=StratifiedShuffleSplit(5, test_size=0.2, random_state=0)).mean()


def growth(engine, sizes, batch, copies):
    """The time of an epoch, without compilation, and the most memory that the data and `fit` take."""
    import nn

    X, y = (np.concatenate([array] * copies) for array in digits("float64"))

    def run(epochs):
        began = time.perf_counter()
        nn.fit(nn.MLP(sizes, rng=0), X, y, epochs=epochs, batch_size=batch, jit=True, progress=False)
        return time.perf_counter() - began

    run(5)
    epochs = 400 // copies
    seconds = (min(run(5 + epochs) for _ in range(2)) - min(run(5) for _ in range(2))) / epochs
    tracemalloc.start()
    run(5)
    return seconds, tracemalloc.get_traced_memory()[1] + X.nbytes


def worker(engine, job, **options):
    return {"train": train, "accuracy": accuracy, "growth": growth}[job](engine, **options)


def report_agreement(folder, sizes, batch):
    import nn

    options = {"job": "train", "dtype": "float64", "folder": folder, "sizes": sizes, "batch": batch}
    for engine in ("chainrule", "PyTorch"):
        measure(__file__, engine, **options, epochs=3, optimizers=OPTIMIZERS)
    rows = []
    for i, (name, settings) in enumerate(OPTIMIZERS):
        ours, theirs = (
            nn.load(nn.MLP(sizes), f"{folder}/{engine}{i}") for engine in ("chainrule", "PyTorch")
        )
        gap = max(abs(p.data - q.data).max() for p, q in zip(ours.parameters(), theirs.parameters()))
        assert gap < 1e-10, f"{name} with {settings} is {gap} away from PyTorch's"
        rows.append([f"{name}({', '.join(f'{key}={x}' for key, x in settings.items())})", f"{gap:.0e}"])
    table(["3 epochs from one saved file", "largest difference from PyTorch's weights"], rows)


def report_accuracy():
    engines, rows = ["chainrule", "scikit-learn"], []
    for name in ("digits", "breast_cancer"):
        rows.append([name, *(f"{measure(__file__, e, job='accuracy', name=name):.1%}" for e in engines)])
    table(["mean test accuracy of 5 stratified 80/20 splits, default settings", *engines], rows)


def report_speed(folder, sizes, batch, epochs, dtypes):
    engines, rows = ["chainrule", "scikit-learn", "PyTorch"], []
    options = {"job": "train", "folder": folder, "sizes": sizes, "batch": batch, "epochs": epochs}
    for dtype in dtypes:
        runs = [measure(__file__, e, **options, dtype=dtype, optimizers=[OPTIMIZERS[3]])[0] for e in engines]
        (ours, losses), (_, other_start), (_, same_start) = runs
        assert len(losses) == len(other_start) == epochs
        np.testing.assert_allclose(losses[:5], same_start[:5], rtol=1e-3)
        for engine, (seconds, curve) in zip(engines, runs):
            rows.append(
                [f"{engine}, {dtype}", duration(seconds), f"{seconds / ours:.2f}×", f"{curve[-1]:.1e}"]
            )
    title = f"fit of {'-'.join(map(str, sizes))} on digits, batch {batch}, Adam, {epochs} epochs"
    table([title, "time, compilation included", "against ours", "last loss"], rows)


def report_growth(sizes, batch):
    small, large = (
        measure(__file__, "chainrule", job="growth", sizes=sizes, batch=batch, copies=n) for n in (1, 10)
    )
    table(
        ["growth", "digits", "ten times the rows", "ratio"],
        [
            ["time per epoch", duration(small[0]), duration(large[0]), f"{large[0] / small[0]:.1f}×"],
            [
                "peak memory",
                f"{small[1] / 1e6:.1f} MB",
                f"{large[1] / 1e6:.1f} MB",
                f"{large[1] / small[1]:.1f}×",
            ],
        ],
    )


def main():
    import nn

    parts = ["agreement", "accuracy", "speed", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--hidden", nargs="*", type=int, default=[64], help="the widths of the hidden layers")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32"])
    args = parser.parse_args()
    sizes = [64, *args.hidden, 10]
    with tempfile.TemporaryDirectory() as folder:
        nn.save(nn.MLP(sizes, rng=0), Path(folder) / "start")
        if "agreement" in args.only:
            report_agreement(folder, sizes, args.batch)
        if "accuracy" in args.only:
            report_accuracy()
        if "speed" in args.only:
            report_speed(folder, sizes, args.batch, args.epochs, args.dtypes)
        if "growth" in args.only:
            report_growth(sizes, args.batch)


if __name__ == "__main__":
    serve(worker, main)
