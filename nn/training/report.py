"""What `layer_report` found: a row for each layer, and what looks wrong in them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_SHARE = 0.5  # of a layer's units that may be dead, or of its outputs that may be saturated
MAX_RATIO = 100  # by which activations or gradients may grow or shrink through the hidden layers
MAX_SPREAD = 30  # of the first layer's outputs; more comes from features that are not scaled
BINS = 40


class Values:
    """The `mean`, the `std`, the `norm` and a `histogram`, as NumPy gives it, of many numbers."""

    def __init__(self, values: Any) -> None:
        self.mean, self.std = float(values.mean()), float(values.std())
        self.norm = float(np.linalg.norm(values))
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        margin = 1e-9 * max(abs(low), abs(high)) or 0.5  # so that equal numbers have bins too
        self.histogram = np.histogram(finite, np.linspace(low - margin, high + margin, BINS + 1))
        self.finite = finite.size == values.size

    def __repr__(self) -> str:
        mean = 0 if abs(self.mean) < 1e-9 * self.std else self.mean  # only rounding
        return f"{mean:.2g} ± {self.std:.2g}"


@dataclass
class LayerStats:
    """One layer's outputs, and the gradients of the loss by them."""

    path: str
    kind: str
    shape: tuple[int, ...]
    parameters: int
    activations: Values
    gradients: Values | None  # None if none reaches it
    dead: float | None  # of a ReLU: the share of its units that no example makes positive
    saturated: float | None  # of a tanh or a sigmoid: the share of its outputs where it is nearly flat
    alike: bool  # whether it has several units, and they all compute the same

    @property
    def name(self) -> str:
        return f"{self.path} {self.kind}".strip()


@dataclass(repr=False)
class LayerReport:
    """`layers` has the figures of each layer, and `findings` says what looks wrong and what to try."""

    layers: list[LayerStats]
    loss_name: str
    loss: float
    rows: int
    unused: list[str]  # the parameters that got no gradient

    @property
    def findings(self) -> list[str]:
        """Each thing that looks wrong, with what to try."""
        return list(self._findings())

    def _findings(self) -> Iterator[str]:
        broken = [layer for layer in self.layers if not layer.activations.finite]
        if broken and not math.isfinite(self.loss):  # a mask of -inf is no fault
            yield f"{broken[0].name} gives NaN or infinity: check its inputs, and lower the rate."
            return
        if broken := [layer for layer in self.layers if layer.gradients and not layer.gradients.finite]:
            yield f"The gradient is not finite from {broken[-1].name} back: detect_anomaly() shows why."
            return
        weighted = [layer for layer in self.layers if layer.parameters]
        hidden = self.layers[: self.layers.index(weighted[-1])] if weighted else []
        large = (
            weighted and math.hypot(weighted[0].activations.mean, weighted[0].activations.std) > MAX_SPREAD
        )
        if large:
            yield f"{weighted[0].name} gives large outputs, {weighted[0].activations}: scale the features."
        if names := _names(layer for layer in hidden if layer.alike):
            yield f"The units of {names} are all alike, and will stay so: start from random weights."
        if names := _names(layer for layer in hidden if (layer.dead or 0) > MAX_SHARE):
            yield f"Most units of {names} are dead: try a lower rate, init='he', or LeakyReLU."
        if names := _names(layer for layer in hidden if (layer.saturated or 0) > MAX_SHARE):
            yield f"Most outputs of {names} are saturated: scale the features, or try init='xavier'."
        # Beside a first layer that is far too large, the others would seem to vanish.
        yield from _drifts([layer for layer in hidden if layer.parameters][bool(large) :])
        if self.unused:
            yield f"No gradient reaches {', '.join(self.unused)}: it is not used, or is cut off by detach()."

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Each layer's histograms, as a Matplotlib figure, which is saved if `path` is given."""
        from .figures import finished, grid

        columns = max(1, min(len(self.layers), 6))
        figure, axes = grid(2 * max(1, math.ceil(len(self.layers) / columns)), columns, (2.4, 1.7))
        for ax in axes.flat:
            ax.set_axis_off()
        for i, layer in enumerate(self.layers):
            row, column = divmod(i, columns)
            for j, (label, values) in enumerate(
                [("outputs", layer.activations), ("gradients", layer.gradients)]
            ):
                if values is not None:
                    ax = axes[2 * row + j, column]
                    ax.set_axis_on()
                    ax.stairs(*values.histogram, fill=True, color=f"C{j}")
                    ax.set_title(f"{layer.name}: {label}", fontsize="small", parse_math=False)
                    ax.set_yticks([])
                    ax.ticklabel_format(axis="x", scilimits=(-2, 3))
        return finished(figure, path)

    def __repr__(self) -> str:
        table = [("layer", "output", "parameters", "activations", "gradients", "units")]
        for x in self.layers:
            shares = {"dead": x.dead, "saturated": x.saturated}
            units = "".join(f"{share:.0%} {word}" for word, share in shares.items() if share is not None)
            figures = (x.name, x.shape, f"{x.parameters:,}", x.activations, x.gradients or "none", units)
            table.append(tuple(map(str, figures)))  # type: ignore[arg-type]
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        summary = f"{self.loss_name} is {self.loss:.4g} on {self.rows} rows."
        return "\n".join([*lines, summary, *(self.findings or ["Nothing looks wrong."])])


def _names(layers: Iterator[LayerStats]) -> str:
    return ", ".join(layer.name for layer in layers)


def _drifts(hidden: list[LayerStats]) -> Iterator[str]:
    """How the signal changes between the first hidden layer with weights and the last, in each direction."""
    advice = "try init='he' with ReLU or 'xavier' with tanh, normalisation, or fewer layers"
    # A gradient goes by its norm, since pooling spreads the same gradient over many more entries.
    forward = [(layer.name, layer.activations.std) for layer in hidden]
    backward = [(layer.name, layer.gradients.norm) for layer in reversed(hidden) if layer.gradients]
    for what, sizes in (("Activations", forward), ("Gradients", backward)):
        if sizes and sizes[0][1] > 0:
            (first, start), (last, end) = sizes[0], sizes[-1]
            if not 1 / MAX_RATIO <= end / start <= MAX_RATIO:
                verb = "vanish" if end < start else "explode"
                yield f"{what} {verb}, by a factor of {end / start:.1g} from {first} to {last}: {advice}."
