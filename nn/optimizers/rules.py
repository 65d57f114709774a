"""The update rules. Each takes PyTorch's arguments and, to rounding, its steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Cell

from .base import Flush, Optimizer, Params, Rate, Settings


class SGD(Optimizer):
    """`θ = θ - lr * dθ`, with PyTorch's momentum and weight decay."""

    settings = ("momentum", "weight_decay", "nesterov")

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum above 0")
        super().__init__(params, lr, momentum=momentum, weight_decay=weight_decay, nesterov=bool(nesterov))

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {"momentum_buffer": _zeros(p)}

    def _updated(
        self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, settings: Settings, flush: Flush
    ) -> Any:
        value, grad = _penalised(value, grad, settings["weight_decay"], flush)
        if momentum := settings["momentum"]:
            cell = state["momentum_buffer"]
            cell.value = velocity = flush(momentum * cell.value + grad)
            grad = grad + momentum * velocity if settings["nesterov"] else velocity
        return value - rate * grad


class Adam(Optimizer):
    """Steps by the running mean of the gradient over its running root mean square."""

    settings = ("betas", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {"step": Cell(0), "exp_avg": _zeros(p), "exp_avg_sq": _zeros(p)}

    def _decayed(self, value: Any, grad: Any, rate: Any, decay: float, flush: Flush) -> tuple[Any, Any]:
        return _penalised(value, grad, decay, flush)

    def _updated(
        self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, settings: Settings, flush: Flush
    ) -> Any:
        beta1, beta2 = settings["betas"]
        count, mean, square = state["step"], state["exp_avg"], state["exp_avg_sq"]
        value, grad = self._decayed(value, grad, rate, settings["weight_decay"], flush)
        count.value = t = count.value + 1
        # Fresh arrays are updated in place, since making large ones takes longer than the arithmetic.
        m, v = (1 - beta1) * grad, (1 - beta2) * grad
        m += beta1 * mean.value
        v *= grad
        v += beta2 * square.value
        mean.value, square.value = m, v = flush(m), flush(v)
        # Both means start at 0, which these corrections make up for. They are folded into two numbers,
        # so that an entry costs one root and one division.
        root = (1 - beta2**t) ** 0.5
        change, spread = -rate * root / (1 - beta1**t) * m, np.sqrt(v)
        spread += settings["eps"] * root
        change /= spread
        change += value
        return change


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, by `lr * weight_decay` of themselves a step."""

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def _decayed(self, value: Any, grad: Any, rate: Any, decay: float, flush: Flush) -> tuple[Any, Any]:
        return flush(value * (1 - rate * decay)) if decay else value, grad


class RMSprop(Optimizer):
    """Steps by the gradient over its running root mean square or, if `centered`, its running spread."""

    settings = ("alpha", "eps", "weight_decay", "momentum", "centered")

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        super().__init__(
            params, lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered
        )

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {name: _zeros(p) for name in ("square_avg", "grad_avg", "momentum_buffer")}

    def _updated(
        self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, settings: Settings, flush: Flush
    ) -> Any:
        alpha, square, mean = settings["alpha"], state["square_avg"], state["grad_avg"]
        value, grad = _penalised(value, grad, settings["weight_decay"], flush)
        square.value = variance = flush(alpha * square.value + (1 - alpha) * grad * grad)
        if settings["centered"]:
            mean.value = m = flush(alpha * mean.value + (1 - alpha) * grad)
            variance = np.maximum(variance - m * m, 0)  # rounding may take it below
        change = grad / (np.sqrt(variance) + settings["eps"])
        if momentum := settings["momentum"]:
            cell = state["momentum_buffer"]
            cell.value = change = flush(momentum * cell.value + change)
        return value - rate * change


def _penalised(value: Any, grad: Any, decay: float, flush: Flush) -> tuple[Any, Any]:
    """The value and the gradient, with `decay / 2 * θ**2` added to the loss."""
    if not decay:
        return value, grad
    value = flush(value)
    return value, grad + decay * value


def _zeros(p: Tensor) -> Cell:
    """State is float32 at least: in float16 the square of a small gradient is 0, and so is `eps`."""
    return Cell(np.zeros(p.shape, np.promote_types(p.dtype, np.float32))[()])
