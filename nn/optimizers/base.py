"""Gradient descent. What changes from step to step is kept in Cells, so the same code runs under `jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autograd import Tensor
from autograd.extend import Cell, Host, Operand, read, write

from ..checks import within
from ..module import Module

Rate = float | Callable[[int], float]
Params = Module | Tensor | Iterable[Tensor] | Iterable[Mapping[str, Any]]
Settings = Mapping[str, Any]
Flush = Callable[[Any], Any]  # to be applied to whatever decays from step to step


class _Schedule:
    """A user's function of the step, with its result checked."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function

    def __call__(self, step: Any) -> float:
        return within(f"the rate for step {step}", np.asarray(self.function(int(step)))[()])


class _Rate:
    """A learning rate: a number, or a function of the step."""

    def __init__(self) -> None:
        self.number = Cell(0.0)
        self.schedule: Host | None = None

    def at(self, step: Any) -> Any:
        return self.number.value if self.schedule is None else self.schedule(step)

    def set(self, lr: Rate) -> None:
        if callable(lr):
            self.schedule = Host(_Schedule(lr))
        else:
            lr = read(lr, "an optimizer's rate")
            self.number.value = lr if isinstance(lr, Operand) else within("lr", lr)
            self.schedule = None


class _Group:
    """Some of an optimizer's parameters, by position, and the settings in which they differ from the rest."""

    def __init__(self, positions: range) -> None:
        self.positions = positions
        self.rate: _Rate | None = None
        self.overrides: dict[str, Any] = {}


class ParamGroup(Mapping[str, Any]):
    """One of `optimizer.param_groups`. Read it and set it as a dict: `group["lr"] = 0.01`."""

    def __init__(self, optimizer: Optimizer, group: _Group) -> None:
        self._optimizer, self._group = optimizer, group

    def __getitem__(self, name: str) -> Any:
        optimizer, group = self._optimizer, self._group
        if name == "params":
            return [optimizer.params[i] for i in group.positions]
        if name == "lr":
            return optimizer.lr if group.rate is None else group.rate.at(optimizer._steps.value)
        return optimizer._settings_of(group)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        optimizer, group = self._optimizer, self._group
        if name == "lr":
            only = len(optimizer._groups) == 1  # then its rate is the optimizer's
            rate = optimizer._lr if only else group.rate or _Rate()
            rate.set(value)
            group.rate = None if only else rate
        elif name in optimizer.settings:
            group.overrides[name] = _CHECKS.get(name, _as_given)(name, value)
        else:
            known = ", ".join(("lr", *optimizer.settings))
            raise ValueError(f"a parameter group of {type(optimizer).__name__} may set {known}, not {name!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(("params", "lr", *self._optimizer.settings))

    def __len__(self) -> int:
        return 2 + len(self._optimizer.settings)

    def __repr__(self) -> str:
        return repr(dict(self))


class Optimizer:
    """Subclass it: give `_new_state`, the state kept for one parameter, and `_updated`, its next value.

    `params` are Tensors, a model, or groups such as `{"params": biases, "weight_decay": 0}`.
    """

    settings: tuple[str, ...] = ()  # the attributes that a group may override, and that are saved

    def __init__(self, params: Params, lr: Rate, **settings: Any) -> None:
        for name, value in settings.items():
            setattr(self, name, _CHECKS.get(name, _as_given)(name, value))
        self.params: list[Tensor] = []
        self.state: list[dict[str, Cell]] = []
        self._groups: list[_Group] = []
        self._steps, self._lr = Cell(0), _Rate()
        self.lr = lr
        groups = _as_groups(params)
        self._groups = [_Group(range(0)) for _ in groups]
        for group, given in zip(self._groups, groups):
            self._fill(group, given)
        if not any(p.requires_grad for p in self.params):
            raise ValueError("there is nothing to optimize: no parameter requires a gradient")

    def _fill(self, group: _Group, given: Mapping[str, Any]) -> None:
        if "params" not in given:
            raise ValueError('a parameter group is a dict such as {"params": layer.parameters(), "lr": 0.1}')
        params = _leaves(given["params"])
        if not {*map(id, params)}.isdisjoint(map(id, self.params)):
            raise ValueError("a parameter is in two groups: keep it in one")
        group.positions = range(len(self.params), len(self.params) + len(params))
        self.params += params
        self.state += map(self._new_state, params)
        for name, value in given.items():
            if name != "params":
                ParamGroup(self, group)[name] = value

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_groups" not in state:  # a pickle of version 0.1
            self._groups, self._lr = [_Group(range(len(self.params)))], _Rate()
            self._lr.number, self._lr.schedule = vars(self).pop("_rate"), vars(self).pop("_schedule")

    def _new_state(self, p: Tensor) -> dict[str, Cell]:
        return {}

    def _updated(
        self, value: Any, grad: Any, state: dict[str, Cell], rate: Any, settings: Settings, flush: Flush
    ) -> Any:
        raise NotImplementedError

    def _settings_of(self, group: _Group) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.settings} | group.overrides

    @property
    def param_groups(self) -> list[ParamGroup]:
        """Each group's parameters and settings."""
        return [ParamGroup(self, group) for group in self._groups]

    @property
    def lr(self) -> Any:
        """The rate of the next step, for groups with none of their own.

        Set it to a number, or to a function of the step, counted from 0.
        """
        return self._lr.at(self._steps.value)

    @lr.setter
    def lr(self, lr: Rate) -> None:
        self._lr.set(lr)

    @property
    def steps(self) -> int:
        """How many updates it has made."""
        return int(self._steps.value)

    def zero_grad(self) -> None:
        """Clear each parameter's gradient."""
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient, and is not frozen."""
        steps = self._steps.value
        shared = self._lr.at(steps)
        rates = [shared if group.rate is None else group.rate.at(steps) for group in self._groups]
        # Flushing costs next to nothing in a compiled loop. Eagerly, now and then is enough.
        flush = _without_subnormals if isinstance(steps, Operand) or steps % 64 == 63 else _untouched
        for group, rate in zip(self._groups, rates):
            settings = self._settings_of(group)
            for i in group.positions:
                p = self.params[i]
                if p.requires_grad and (grad := p.grad) is not None:
                    value, dtype = read(p, "an optimizer's step"), grad.dtype
                    if dtype.itemsize < 4:
                        value, grad = value.astype(np.float32), grad.astype(np.float32)
                    new = self._updated(value, grad, self.state[i], rate, settings, flush)
                    write(p, new if new.dtype == dtype else new.astype(dtype))
        self._steps.value = steps + 1

    def _rates(self) -> dict[str, _Rate]:
        return {"lr": self._lr} | {f"group{i}.lr": g.rate for i, g in enumerate(self._groups) if g.rate}

    def cells(self) -> dict[str, Cell]:
        """All that a step changes, besides the parameters."""
        cells = {f"{i}.{name}": cell for i, state in enumerate(self.state) for name, cell in state.items()}
        return {"steps": self._steps} | {key: rate.number for key, rate in self._rates().items()} | cells

    def state_dict(self) -> dict[str, Any]:
        """Copies of all that the next step depends on, as arrays, but for a rate that is a function."""
        scheduled = [key for key, rate in self._rates().items() if rate.schedule]
        state = {key: cell.value for key, cell in self.cells().items() if key not in scheduled}
        state |= {name: getattr(self, name) for name in self.settings}
        for i, group in enumerate(self._groups):
            state |= {f"group{i}.{name}": value for name, value in group.overrides.items()}
            if len(self._groups) > 1:
                state[f"group{i}.size"] = len(group.positions)
            if group.rate and group.rate.schedule:
                state[f"group{i}.scheduled"] = True
        return {key: np.array(value, order="C") for key, value in state.items()}

    def check_state_dict(self, state: Mapping[str, Any]) -> None:
        """Raise unless `load_state_dict` can take `state`."""
        own = self.state_dict()
        if ("lr" in own and "lr" not in state) or any(
            k.endswith(".scheduled") and k not in own for k in state
        ):
            raise ValueError("this state is of an optimizer whose rate was a function: pass that as lr again")
        # A group may or may not have these.
        optional = {"lr": ()} | {
            f"group{i}.{name}": own[name].shape if name in own else ()
            for i in range(len(self._groups))
            for name in ("lr", "scheduled", *self.settings)
        }
        shapes = {key: value.shape for key, value in own.items()} | optional
        faults = [f"{key} is missing" for key in own if key not in state and key not in optional]
        for key, value in state.items():
            if key not in shapes:
                faults.append(f"{key} is not in this {type(self).__name__}")
            elif np.shape(value) != shapes[key]:
                faults.append(f"{key} has shape {np.shape(value)}, not {shapes[key]}")
            elif key.startswith("group") and key.endswith(".size") and value != own[key]:
                faults.append(f"{key} is {value}, not {own[key]}")
        if faults:
            raise ValueError(f"this state does not fit the optimizer: {'; '.join(faults)}")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over `state`. A rate that is a function stays one."""
        self.check_state_dict(state)
        state = {key: np.asarray(read(value, "load_state_dict")) for key, value in state.items()}
        for i, group in enumerate(self._groups):
            keys = {name: f"group{i}.{name}" for name in self.settings}
            group.overrides.clear()  # the same dict, so that a compiled step stays valid
            group.overrides |= {name: _plain(state[key]) for name, key in keys.items() if key in state}
            if not (group.rate and group.rate.schedule):
                group.rate = group.rate or _Rate() if f"group{i}.lr" in state else None
        for key, cell in self.cells().items():
            if key in state:
                old, new = cell.value, state[key]
                cell.value = type(old)(new) if type(old) in (int, float) else new.astype(old.dtype)[()]
        for name in self.settings:
            setattr(self, name, _plain(state[name]))


def _plain(setting: Any) -> Any:
    value = setting.tolist()
    return tuple(value) if isinstance(value, list) else value


def _as_given(name: str, value: Any) -> Any:
    return value


def _betas(name: str, betas: tuple[float, float]) -> tuple[float, float]:
    first, second = betas
    return within("betas[0]", first, below=1), within("betas[1]", second, below=1)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "alpha": functools.partial(within, below=1),
    "betas": _betas,
    "eps": within,
    "momentum": functools.partial(within, below=1),
    "weight_decay": within,
}


def _as_groups(params: Any) -> list[Mapping[str, Any]]:
    if not isinstance(params, Module | Tensor | Mapping):
        params = list(params)
        if params and all(isinstance(group, Mapping) for group in params):
            return list(params)
    return [{"params": params}]


def distinct_tensors(params: Any) -> list[Tensor]:
    """The parameters of a model, one Tensor, or those of a list or dict, each once."""
    if isinstance(params, Module):
        return params.parameters()
    items = (
        [params] if isinstance(params, Tensor) else params.values() if isinstance(params, Mapping) else params
    )
    found = list({id(p): p for p in items}.values())
    for i, p in enumerate(found):
        if not isinstance(p, Tensor):
            raise TypeError(f"parameters are Tensors, but parameter {i} is a {type(p).__name__}")
    return found


def _leaves(params: Any) -> list[Tensor]:
    found = distinct_tensors(params)
    for i, p in enumerate(found):
        if not p.is_leaf:
            raise ValueError(
                f"parameter {i} was computed from other Tensors: pass those, the leaves, instead"
            )
    return found


def _without_subnormals(x: Any) -> Any:
    """A dead unit's state decays to the smallest floats and sticks there, where many CPUs are very slow."""
    return x * (abs(x) >= np.finfo(x.dtype).tiny)


def _untouched(x: Any) -> Any:
    return x
