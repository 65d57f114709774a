"""Gradient descent. What changes from step to step is kept in Cells, so the same code runs under `jit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Cell, Host, Operand, read, write

from .checks import within
from .module import Module

Rate = float | Callable[[int], float]
Tidy = Callable[[Any], Any]  # to be applied to whatever decays from step to step


class _Schedule:
    """A user's function of the step, with its result checked."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function

    def __call__(self, step: Any) -> float:
        return within(f"the rate for step {step}", np.asarray(self.function(int(step)))[()])


class Optimizer:
    """Subclass it: give `_new_state`, the state kept for one parameter, and `_updated`, its next value."""

    settings: tuple[str, ...] = ()  # the attributes that are saved with the state

    def __init__(self, params: Iterable[Tensor] | Module, lr: Rate) -> None:
        self.params = _distinct(params)
        self.state = [self._new_state(p) for p in self.params]
        self._steps, self._rate = Cell(0), Cell(0.0)
        self._schedule: Host | None = None
        self.lr = lr

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {}

    def _updated(self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, tidy: Tidy) -> Any:
        raise NotImplementedError

    @property
    def lr(self) -> Any:
        """The rate of the next step. Set it to a number, or to a function of the step, counted from 0."""
        return self._rate.value if self._schedule is None else self._schedule(self._steps.value)

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if callable(lr):
            self._schedule = Host(_Schedule(lr))
        else:
            lr = read(lr)
            self._rate.value = lr if isinstance(lr, Operand) else within("lr", lr)
            self._schedule = None

    @property
    def steps(self) -> int:
        """How many updates it has made."""
        return int(self._steps.value)

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        rate, steps = self.lr, self._steps.value
        # Tidying costs next to nothing in a compiled loop. Eagerly, now and then is enough.
        tidy = _without_subnormals if isinstance(steps, Operand) or steps % 64 == 63 else _untouched
        for p, state in zip(self.params, self.state):
            grad = p.grad
            if grad is not None:
                new = self._updated(read(p), grad, state, rate, tidy)
                write(p, new if new.dtype == grad.dtype else new.astype(grad.dtype))
        self._steps.value = steps + 1

    def cells(self) -> dict[str, Cell]:
        """All that a step changes, besides the parameters."""
        cells = {f"{i}.{name}": cell for i, state in enumerate(self.state) for name, cell in state.items()}
        return {"steps": self._steps, "lr": self._rate, **cells}

    def state_dict(self) -> dict[str, Any]:
        """Copies of all that the next step depends on, as arrays, but for a rate that is a function."""
        state = {key: np.array(cell.value, order="C") for key, cell in self.cells().items()}
        if self._schedule is not None:
            del state["lr"]
        return state | {name: np.array(getattr(self, name)) for name in self.settings}

    def check_state_dict(self, state: Mapping[str, Any]) -> None:
        """Raise unless `load_state_dict` can take `state`."""
        if "lr" not in state and self._schedule is None:
            raise ValueError("this state is of an optimizer whose rate was a function: pass that as lr again")
        own = self.state_dict() | ({"lr": np.array(0.0)} if "lr" in state else {})
        faults = [f"{key} is not in this {type(self).__name__}" for key in state if key not in own]
        for key, old in own.items():
            if key not in state:
                faults.append(f"{key} is missing")
            elif np.shape(state[key]) != old.shape:
                faults.append(f"{key} has shape {np.shape(state[key])}, not {old.shape}")
        if faults:
            raise ValueError(f"this state does not fit the optimizer: {'; '.join(faults)}")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over `state`. A rate that is a function stays one."""
        self.check_state_dict(state)
        for key, cell in self.cells().items():
            if key in state:
                old = cell.value
                cell.value = (
                    type(old)(state[key])
                    if type(old) in (int, float)
                    else np.array(state[key], old.dtype)[()]
                )
        for name in self.settings:
            value = np.asarray(state[name]).tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)


class SGD(Optimizer):
    """`θ = θ - lr * dθ`, with PyTorch's momentum and weight decay."""

    settings = ("momentum", "weight_decay", "nesterov")

    def __init__(
        self,
        params: Iterable[Tensor] | Module,
        lr: Rate = 0.01,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum = within("momentum", momentum, below=1)
        self.weight_decay = within("weight_decay", weight_decay)
        self.nesterov = bool(nesterov)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0")
        super().__init__(params, lr)

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {"momentum_buffer": _zeros(p)}

    def _updated(self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, tidy: Tidy) -> Any:
        if self.weight_decay:
            value = tidy(value)
            grad = grad + self.weight_decay * value
        if self.momentum:
            cell = state["momentum_buffer"]
            cell.value = velocity = tidy(self.momentum * cell.value + grad)
            grad = grad + self.momentum * velocity if self.nesterov else velocity
        return value - rate * grad


class Adam(Optimizer):
    """Steps by the running mean of the gradient over its running root mean square, as PyTorch's Adam does."""

    settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Iterable[Tensor] | Module,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        beta1, beta2 = betas
        self.betas = within("betas[0]", beta1, below=1), within("betas[1]", beta2, below=1)
        self.eps = within("eps", eps)
        self.weight_decay = within("weight_decay", weight_decay)
        super().__init__(params, lr)

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {"step": Cell(0), "exp_avg": _zeros(p), "exp_avg_sq": _zeros(p)}

    def _updated(self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, tidy: Tidy) -> Any:
        beta1, beta2 = self.betas
        count, mean, square = state["step"], state["exp_avg"], state["exp_avg_sq"]
        if self.weight_decay:
            value = tidy(value)
            grad = grad + self.weight_decay * value
        count.value = t = count.value + 1
        # Fresh arrays are updated in place, since making large ones takes longer than the arithmetic.
        m, v = (1 - beta1) * grad, (1 - beta2) * grad
        m += beta1 * mean.value
        v *= grad
        v += beta2 * square.value
        mean.value, square.value = m, v = tidy(m), tidy(v)
        # Both means start at 0, which these corrections make up for. They are folded into two numbers,
        # so that an entry costs one root and one division.
        root = (1 - beta2**t) ** 0.5
        change, spread = -rate * root / (1 - beta1**t) * m, np.sqrt(v)
        spread += self.eps * root
        change /= spread
        change += value
        return change


def _without_subnormals(x: Any) -> Any:
    """A dead unit's state decays to the smallest floats and sticks there, where many CPUs are very slow."""
    return x * (abs(x) >= np.finfo(x.dtype).tiny) if x.dtype.itemsize > 2 else x


def _untouched(x: Any) -> Any:
    return x


def _zeros(p: Tensor) -> Cell:
    return Cell(np.zeros(p.shape, p.dtype)[()])


def _distinct(params: Any) -> list[Tensor]:
    if isinstance(params, Module):
        params = params.parameters()
    elif isinstance(params, Tensor):
        params = [params]
    found = list({id(p): p for p in (params.values() if isinstance(params, Mapping) else params)}.values())
    for i, p in enumerate(found):
        if not isinstance(p, Tensor):
            raise TypeError(f"an optimizer updates Tensors, but parameter {i} is a {type(p).__name__}")
        if not p.is_leaf:
            raise ValueError(
                f"parameter {i} was computed from other Tensors: pass those, the leaves, instead"
            )
    if not any(p.requires_grad for p in found):
        raise ValueError("there is nothing to optimize: no parameter requires a gradient")
    return found
