"""Layers that read a sequence one position at a time, and carry a state along."""

from __future__ import annotations

import itertools
from typing import Any, ClassVar

import numpy as np

import autograd
from autograd.extend import relu, sigmoid

from ..checks import whole
from ..functions import floats
from ..init import uniform
from ..module import Parameter
from ..naming import Automatic, Numbering
from ..randomness import Seed, generator
from .base import Layer, changed, restart, unsupported
from .dropout import Dropout
from .linear import affine

State = tuple[Any, ...]  # (h,) or (h, c), each with a row per example
NAMES = {"weight_ih": "Wx", "weight_hh": "Wh", "bias_ih": "bx", "bias_hh": "bh"}  # and those in formulas


class Cells(Layer):
    """The weights of recurrent cells: the four in NAMES, for each of some suffixes."""

    _gates: ClassVar[int] = 1
    _states: ClassVar[tuple[str, ...]] = ("h",)

    def _build(self, inputs: dict[str, int], hidden_size: int, bias: bool, dtype: Any, rng: Seed) -> None:
        """`inputs` has each cell's suffix, and the size of its input."""
        self.hidden_size, self.bias, self._suffixes = hidden_size, bool(bias), tuple(inputs)
        rng, rows = generator(rng), self._gates * hidden_size
        for suffix, size in inputs.items():
            shapes = [(rows, size), (rows, hidden_size)] + [(rows,), (rows,)] * self.bias
            for (name, letter), shape in zip(NAMES.items(), shapes):
                weights = Parameter(self._draw(shape, rng), name=Automatic(letter), dtype=dtype)
                setattr(self, name + suffix, weights)
        self._number(Numbering())

    def _draw(self, shape: tuple[int, ...], rng: Seed = None) -> Any:
        return uniform(shape, rng, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in NAMES]

    def _start(self, given: Any, shape: tuple[int, ...], x: Any) -> State:
        """The first state: zeros, or what was given, in the type that the steps will have."""
        dtype = np.result_type(x.dtype, self._weights(self._suffixes[0])[0].dtype)
        if given is None:
            return (np.zeros(shape, dtype),) * len(self._states)
        if len(self._states) == 1:
            given = (given,)
        elif not isinstance(given, tuple | list) or len(given) != 2:
            raise TypeError(f"{self} takes its state as a pair: write layer(x, (h, c))")
        state = [floats(part).astype(dtype, copy=False) for part in given]
        for name, part in zip(self._states, state):
            if part.shape != shape:
                raise ValueError(
                    f"for an input of shape {x.shape}, {self} needs {name} of shape {shape}, not {part.shape}"
                )
        return tuple(state)

    def _input(self, x: Any, ndim: int, layout: str) -> Any:
        weight = self._weights(self._suffixes[0])[0]
        x, size = floats(x, weight.dtype), weight.shape[1]
        if x.ndim not in (ndim - 1, ndim) or x.shape[-1] != size:
            fix = f"Build it with input_size={x.shape[-1]}" if x.ndim == ndim else "Reshape it"
            if x.ndim == ndim - 1:
                fix = "For one number a position write x[..., None], and for tokens use an Embedding first"
            raise ValueError(f"{self} takes ({layout}, {size}), but its input has shape {x.shape}. {fix}")
        return x

    def reset_parameters(self) -> None:
        """Start again untrained. A frozen parameter stays as it is."""
        for suffix in self._suffixes:
            for parameter in self._weights(suffix):
                restart(parameter, self._draw)

    def _number(self, numbering: Numbering) -> None:
        for suffix in self._suffixes:
            numbering.layer += 1
            for parameter, letter in zip(self._weights(suffix), NAMES.values()):
                numbering.rename(parameter, letter)


class Recurrent(Cells):
    """What RNN, LSTM and GRU share. Each of them adds `_step`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        *,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        unsupported(self, proj_size=proj_size)
        self.input_size, self.num_layers = whole("input_size", input_size), whole("num_layers", num_layers)
        self.batch_first, self.bidirectional = bool(batch_first), bool(bidirectional)
        hidden_size = whole("hidden_size", hidden_size)
        directions = ["", "_reverse"] if self.bidirectional else [""]
        inputs = {
            f"_l{layer}{direction}": hidden_size * len(directions) if layer else self.input_size
            for layer, direction in itertools.product(range(num_layers), directions)
        }
        rng = None if rng is None else generator(rng)
        self._build(inputs, hidden_size, bias, dtype, rng)
        self.dropout = Dropout(dropout, rng=rng)

    def _step(self, state: State, x: Any, W: Any, b: Any) -> State:
        """The next state. `x` has been through the input's weights, and `W` and `b` are the state's."""
        raise NotImplementedError

    def forward(self, x: Any, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's `h` at every position, and every layer's last state. `hx` is the first state."""
        x = self._input(x, 3, "examples, positions" if self.batch_first else "positions, examples")
        batched, flip = x.ndim == 3, x.ndim == 3 and self.batch_first
        examples = (x.shape[0 if flip else 1],) * batched
        first = self._start(hx, (len(self._suffixes), *examples, self.hidden_size), x)
        if not batched:
            x, first = x[:, None], tuple([part[:, None] for part in first])
        x = x.swapaxes(0, 1) if flip else x
        if not len(x):
            raise ValueError(f"{self} needs a sequence of at least one position")

        lasts, directions = [], 1 + self.bidirectional
        for layer in range(self.num_layers):
            x = self.dropout(x) if layer and self.dropout.p else x
            cells = range(layer * directions, (layer + 1) * directions)
            runs = [self._run(self._suffixes[i], tuple([part[i] for part in first]), x) for i in cells]
            lasts += [state for state, _ in runs]
            x = np.concatenate([hs for _, hs in runs], axis=-1) if self.bidirectional else runs[0][1]

        last = tuple([np.stack(parts) if batched else np.concatenate(parts) for parts in zip(*lasts)])
        out = x.swapaxes(0, 1) if flip else x if batched else x[:, 0]
        return out, last if len(last) > 1 else last[0]

    def _run(self, suffix: str, first: State, x: Any) -> Any:
        """One cell's last state, and its `h` at each position."""
        W_ih, W_hh, b_ih, b_hh = self._weights(suffix)

        def step(state: State, x: Any) -> tuple[State, Any]:
            state = self._step(state, x, W_hh, b_hh)
            return state, state[0]

        return autograd.scan(step, first, affine(x, W_ih, b_ih), reverse=suffix.endswith("reverse"))

    def _settings(self) -> str:
        rest = changed(self, num_layers=1, bias=True, batch_first=False, bidirectional=False)
        return f"{self.input_size}, {self.hidden_size}{rest}"


class RNN(Recurrent):
    """`h = tanh(x @ W_ih.T + b_ih + h @ W_hh.T + b_hh)` at each position. It returns `(outputs, h)`.

    `x` is `(positions, examples, input_size)`, or `(examples, positions, input_size)` with `batch_first`.
    `h` is `(num_layers * directions, examples, hidden_size)` either way. `dropout` acts between the layers.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity is "tanh" or "relu", not {nonlinearity!r}')
        self.nonlinearity = nonlinearity
        rest = (bias, batch_first, dropout, bidirectional)
        super().__init__(input_size, hidden_size, num_layers, *rest, dtype=dtype, rng=rng)

    def _step(self, state: State, x: Any, W: Any, b: Any) -> State:
        z = x + affine(state[0], W, b)
        return (np.tanh(z) if self.nonlinearity == "tanh" else relu(z),)

    def _settings(self) -> str:
        return super()._settings() + changed(self, nonlinearity="tanh")


class GRU(Recurrent):
    """As RNN, with gates that reset and update the state. Their weights are stacked as reset, update, new."""

    _gates = 3

    def _step(self, state: State, x: Any, W: Any, b: Any) -> State:
        h, n = state[0], self.hidden_size
        recalled = affine(h, W, b)
        gates = sigmoid(x[:, : 2 * n] + recalled[:, : 2 * n])
        reset, update = gates[:, :n], gates[:, n:]
        new = np.tanh(x[:, 2 * n :] + reset * recalled[:, 2 * n :])
        return (new + update * (h - new),)


def _lstm_step(state: State, x: Any, W: Any, b: Any) -> State:
    h, c = state
    z, n = x + affine(h, W, b), h.shape[-1]
    i, f, g, o = (z[..., k * n : (k + 1) * n] for k in range(4))
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


class LSTM(Recurrent):
    """As RNN, with a memory `c` beside `h`. It returns `(outputs, (h, c))`.

    The weights of its gates are stacked as input, forget, new, output.
    """

    _gates, _states = 4, ("h", "c")
    _step = staticmethod(_lstm_step)


class LSTMCell(Cells):
    """One step of an LSTM, for a loop of your own: `h, c = cell(x, (h, c))`, with a row for each example."""

    _gates, _states = 4, ("h", "c")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        dtype: Any = np.float64,
        rng: Seed = None,
    ) -> None:
        self.input_size = whole("input_size", input_size)
        self._build({"": self.input_size}, whole("hidden_size", hidden_size), bias, dtype, rng)

    def forward(self, x: Any, hx: Any = None) -> State:
        x = self._input(x, 2, "examples")
        W_ih, W_hh, b_ih, b_hh = self._weights("")
        state = self._start(hx, (*x.shape[:-1], self.hidden_size), x)
        return _lstm_step(state, affine(x, W_ih, b_ih), W_hh, b_hh)

    def _settings(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{changed(self, bias=True)}"
