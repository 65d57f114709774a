"""Layers in a row."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from autograd import Tensor

from .. import functions
from ..init import Init
from ..module import Module
from ..naming import Numbering
from ..randomness import Seed, generator
from .activations import LeakyReLU, ReLU, Sigmoid, Softplus, Tanh
from .dropout import Dropout
from .linear import Linear
from .scalers import Scaler

Layer = Callable[[Any], Any]

ACTIVATIONS: dict[str, type[Module]] = {
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "softplus": Softplus,
}


class Sequential(Module):
    """Calls its layers, Modules or plain functions, in turn. It names its tensors W1, b1, Z1, A1, W2, ..."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = [_checked(layer) for layer in layers]
        self._names: dict[int, str | None] = {}  # of each layer's output, by position

    def forward(self, x: Any) -> Any:
        for position, layer in enumerate(self.layers):
            out = layer(x)
            if isinstance(layer, Scaler):
                out = _as_input(out, self.layers[position + 1 :])
            if out is not x and isinstance(out, Tensor) and out.name is None:
                out.name = self._names.get(position)
            x = out
        return x

    def append(self, layer: Layer) -> Self:
        self.layers.append(_checked(layer))
        self._number(Numbering())
        return self

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.layers[index]
        part = Sequential()  # filled afterwards, so that the layers keep the names that they have here
        part.layers = self.layers[index]
        part._names = {new: self._names.get(old) for new, old in enumerate(range(len(self))[index])}
        if part.layers[:1] == self.layers[:1]:
            part.feature_names = self.feature_names
        return part

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return [*enumerate(self.layers), *(item for item in super()._attributes() if item[0] != "layers")]

    def _number(self, numbering: Numbering) -> None:
        if not numbering.first_visit(self):
            return
        self._names = {}
        for position, layer in enumerate(self.layers):
            before = numbering.layer
            if isinstance(layer, Module):
                layer._number(numbering)
            if letter := getattr(layer, "_letter", None):
                self._names[position] = numbering.claim(letter)
            elif numbering.layer == before and not isinstance(layer, Sequential):
                self._names[position] = numbering.claim("A")


class MLP(Sequential):
    """Linear layers of these `sizes`, inputs first, with an activation between them. It ends in logits.

    `activation` is a name, a Module or a function, and `dropout` the probability of dropping a hidden unit;
    each may be a list, with one entry per hidden layer. Unless `init` says otherwise, weights start as He's
    for the ReLU family and as Xavier's for the rest.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Any = "relu",
        dropout: float | Sequence[float] = 0.0,
        *,
        input_dropout: float = 0.0,
        init: Init | None = None,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        if not np.iterable(sizes) or len(sizes) < 2:
            raise ValueError(f"sizes lists the inputs, any hidden layers and the outputs, not {sizes!r}")
        hidden = len(sizes) - 2
        activations = [_activation(one) for one in _per_layer("activation", activation, hidden)]
        rates = _per_layer("dropout", dropout, hidden)
        rng = None if rng is None else generator(rng)

        layers: list[Layer] = [Dropout(input_dropout, rng=rng)] if input_dropout else []
        for i in range(hidden + 1):
            nearest = activations[min(i, hidden - 1)] if hidden else None
            suited = "he" if isinstance(nearest, ReLU | LeakyReLU | Softplus) else "xavier"
            layers.append(Linear(sizes[i], sizes[i + 1], init=init or suited, dtype=dtype, rng=rng))
            if i < hidden:
                layers += [activations[i], Dropout(rates[i], rng=rng)] if rates[i] else [activations[i]]
        super().__init__(*layers)


def _as_input(scaled: Any, layers: list[Layer]) -> Any:
    """Scaled data for a network: in the type of its weights, and as a Tensor, which can have a name."""
    for layer in layers:
        if isinstance(layer, Sequential):
            return _as_input(scaled, layer.layers)
        if isinstance(layer, Linear):
            dtype = layer.weight.dtype
            if not isinstance(scaled, Tensor):
                return Tensor(scaled, dtype=dtype)
            return scaled if scaled.dtype == dtype else scaled.astype(dtype)
        if not isinstance(layer, Dropout):
            break
    return scaled


def _checked(layer: Layer) -> Layer:
    if isinstance(layer, type):
        raise TypeError(f"a layer is an instance, not a class: write {layer.__name__}()")
    if not callable(layer):
        hint = ": write Sequential(*layers)" if isinstance(layer, list | tuple) else ""
        raise TypeError(f"a layer is a Module or a function, not a {type(layer).__name__}{hint}")
    return layer


def _per_layer(name: str, setting: Any, hidden: int) -> list[Any]:
    if not isinstance(setting, list | tuple | np.ndarray):
        return [setting] * hidden
    if len(setting) != hidden:
        raise ValueError(f"{name} has {len(setting)} entries, but there are {hidden} hidden layers")
    return list(setting)


def _activation(choice: Any) -> Any:
    for name, layer in ACTIVATIONS.items():
        if choice is getattr(functions, name) or (isinstance(choice, str) and choice.lower() == name):
            return layer()
    if not callable(choice):
        raise ValueError(f"activation is one of {', '.join(ACTIVATIONS)}, or a function, not {choice!r}")
    if isinstance(choice, type):
        return choice()
    return copy.deepcopy(choice) if isinstance(choice, Module) else choice
