"""Each layer's forward and backward pass in float32, at a small and a large size, beside PyTorch.

A pass takes NumPy input, and finds the gradients of the input and of every parameter.
"""

import argparse
import zlib

import numpy as np
from harness import duration, measure, seconds_per_call, serve, table

ENGINES = ("chainrule", "chainrule jit", "PyTorch")

# The layer's arguments and the input's shape, small and large.
CASES = {
    "Linear": [((32, 32), (16, 32)), ((256, 1024), (32, 64, 256))],
    "Conv1d": [((4, 8, 3), (16, 4, 32)), ((64, 64, 5, 1, 2), (32, 64, 512))],
    "Conv2d": [((4, 8, 3, 1, 1), (16, 4, 8, 8)), ((32, 64, 3, 1, 1), (64, 32, 28, 28))],
    "Conv2d first": [((1, 8, 3, 1, 1), (16, 1, 8, 8)), ((1, 32, 3, 1, 1), (64, 1, 28, 28))],
    "Conv2d strided": [((4, 8, 3, 2, 1), (16, 4, 8, 8)), ((64, 128, 3, 2, 1), (32, 64, 28, 28))],
    "Conv2d depthwise": [
        ((4, 4, 3, 1, 1, 1, 4), (16, 4, 8, 8)),
        ((64, 64, 3, 1, 1, 1, 64), (32, 64, 28, 28)),
    ],
    "ConvTranspose2d": [((8, 4, 4, 2, 1), (16, 8, 4, 4)), ((64, 32, 4, 2, 1), (32, 64, 14, 14))],
    "MaxPool2d": [((2,), (16, 8, 8, 8)), ((2,), (64, 32, 28, 28))],
    "AvgPool2d": [((2,), (16, 8, 8, 8)), ((2,), (64, 32, 28, 28))],
    "AdaptiveAvgPool2d": [((1,), (16, 8, 8, 8)), ((1,), (64, 512, 7, 7))],
    "BatchNorm1d": [((32,), (16, 32)), ((1024,), (512, 1024))],
    "BatchNorm2d": [((8,), (16, 8, 8, 8)), ((32,), (64, 32, 28, 28))],
    "LayerNorm": [((32,), (4, 8, 32)), ((256,), (32, 128, 256))],
    "Embedding": [((50, 16), (4, 8)), ((5000, 256), (32, 128))],
    "RNN": [((8, 16), (10, 4, 8)), ((128, 256), (50, 64, 128))],
    "GRU": [((8, 16), (10, 4, 8)), ((128, 256), (50, 64, 128))],
    "LSTM": [((8, 16), (10, 4, 8)), ((128, 256), (50, 64, 128))],
    "LSTMCell": [((8, 16), (4, 8)), ((256, 512), (128, 256))],
    "MultiheadAttention": [((16, 2), (8, 4, 16)), ((256, 8), (128, 16, 256))],
    "GELU": [((), (16, 32)), ((), (1024, 1024))],
    "SiLU": [((), (16, 32)), ((), (1024, 1024))],
}


def numbers(name, shape):
    """The same in every process."""
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape).astype(np.float32)


def prepare(engine, case, arguments, shape):
    """A function that runs one pass, and returns the output and the gradients."""
    name = case.split()[0]
    x = numbers("x", shape)
    if name == "Embedding":
        x = np.random.default_rng(0).integers(arguments[0], size=shape)
    if engine == "PyTorch":
        import torch

        layer, constant = getattr(torch.nn, name)(*arguments), torch.from_numpy
        tensor = lambda x: torch.from_numpy(x).requires_grad_(name != "Embedding")
    else:
        import nn
        from autograd import Tensor, jit

        layer, constant = getattr(nn, name)(*arguments), np.asarray
        layer = getattr(nn, name)(*arguments, dtype=np.float32) if layer.parameters() else layer
        tensor = lambda x: Tensor(x, requires_grad=name != "Embedding")
    for key, p in layer.named_parameters():
        p.data = constant(numbers(key, tuple(p.shape)) / 20)
    parameters = list(layer.parameters())

    def forward(x):
        out = layer(x, x, x, need_weights=False) if name == "MultiheadAttention" else layer(x)
        return out[0] if isinstance(out, tuple) else out

    def run(x, upstream):
        for p in parameters:
            p.grad = None
        out = forward(x := tensor(x))
        out.backward(constant(upstream) if engine == "PyTorch" else upstream)
        return [out.detach(), *[p.grad for p in (x, *parameters) if p.requires_grad]]

    upstream = numbers("upstream", tuple(forward(tensor(x)).shape))
    run = jit(run) if engine == "chainrule jit" else run
    return lambda: run(x, upstream)


def worker(engine, cases, budget):
    found = {}
    for case in cases:
        for size, setting in zip(("small", "large"), CASES[case]):
            run = prepare(engine, case, *setting)
            for _ in range(4):  # past compilation
                results = [np.asarray(x, float) for x in run()]
            # Each result's length, and its projection on a fixed random direction.
            summary = [[np.linalg.norm(x), np.vdot(x, numbers("probe", x.shape))] for x in results]
            found[f"{case}, {size}"] = {"seconds": seconds_per_call(run, budget), "summary": summary}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", help="those whose names start so; by default all")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each measurement")
    options, _ = parser.parse_known_args()
    cases = [case for case in CASES if case.startswith(tuple(options.layers or [""]))]
    *ours, theirs = [measure(__file__, engine, cases=cases, budget=options.budget) for engine in ENGINES]
    rows = []
    for key, peer in theirs.items():
        row = [key, duration(peer["seconds"])]
        for found in (results[key] for results in ours):
            for a, b in zip(found["summary"], peer["summary"], strict=True):
                np.testing.assert_allclose(a, b, atol=2e-4 * b[0], err_msg=key)
            row.append(f"{duration(found['seconds'])} ({peer['seconds'] / found['seconds']:.2f}×)")
        rows.append(row)
    table(["layer", "PyTorch", "eager (times as fast)", "under jit"], rows)


if __name__ == "__main__":
    serve(worker, main)
