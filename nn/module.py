"""A model is a plain object whose attributes hold its parameters and its layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from autograd import Tensor
from autograd.extend import Cell, mark, read, scope, varies

from .buffers import declare_buffers
from .members import Pairs, attributes, contents, function_name, is_function, is_setting, search
from .naming import Numbering
from .tables import Columns, same_columns
from .task import Task


class Parameter(Tensor):
    """A Tensor that a model learns. Set `requires_grad = False` to freeze it."""

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(read(data, "nn.Parameter"), requires_grad, name, dtype)


def is_parameter(x: object) -> bool:
    return isinstance(x, Parameter) or (isinstance(x, Tensor) and x.requires_grad and x.is_leaf)


class Built(NamedTuple):
    """What a module's constructor left, as opposed to what its calls have stored since."""

    data: frozenset[str] = frozenset()  # the paths of its Tensors, arrays and functions
    trained: frozenset[str] = frozenset()  # those that required a gradient
    settings: tuple[tuple[str, Any], ...] = ()


class Module:
    """Subclass it, keep parameters and layers in attributes, lists or dicts, and write `forward`."""

    training = True
    feature_names: Columns = ()  # the columns of the DataFrame, if any, that it was fitted on
    fitted_for: Task | None = None  # the loss and the score of its last `fit`
    buffers: ClassVar[tuple[str, ...]] = ()  # attributes with arrays that are saved, but not trained
    # Attributes that do not decide what a trained model predicts, so that a saved file need not agree.
    training_settings: ClassVar[tuple[str, ...]] = ()
    needs_batch: ClassVar[bool] = False  # whether it cannot train on a single row, as batch norm cannot
    _built = Built()
    _cells: Mapping[str, Cell] = {}  # the values of the buffers

    def __init_subclass__(cls) -> None:
        declare_buffers(cls, cls.buffers)
        if init := vars(cls).get("__init__"):

            @functools.wraps(init)
            def build(self: Module, *args: Any, **kwargs: Any) -> None:
                init(self, *args, **kwargs)
                if type(self).__init__ is build:
                    self._built = _as_built(self)
                    if next(self.children(), None) is not None:
                        self._number(Numbering())  # so that two networks inside do not both have a W1

            cls.__init__ = build  # type: ignore[method-assign, assignment]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the model computes. Call the model itself, as `model(x)`, to run it."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward(self, x) method")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.feature_names:
            same_columns(next(iter(args or kwargs.values()), None), "X", self.feature_names)
        start = mark()
        out = self.forward(*args, **kwargs)
        scope(out, type(self).__name__, start)
        return out

    def __setattr__(self, name: str, value: Any) -> None:
        _check_replacement(self, name, value)
        object.__setattr__(self, name, value)

    def __setstate__(self, state: Any) -> None:
        """Through the attributes, since a pickle of version 0.1 holds buffers as plain ones."""
        for part in state if isinstance(state, tuple) else (state,):  # the second is for __slots__
            for name, value in (part or {}).items():
                object.__setattr__(self, name, value)
        if self._cells:  # a shallow copy updates buffers of its own
            self._cells = {name: Cell(cell.value) for name, cell in self._cells.items()}

    # What it holds

    def _attributes(self) -> Pairs:
        return [pair for pair in vars(self).items() if pair[0] not in _BOOKKEEPING]

    def _walk(
        self, wanted: Callable[[Any], bool], prefix: str = "", above: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, Any]]:
        """Every module from here down, and what else is `wanted`, once for each path to it."""
        yield prefix[:-1], self
        above += (id(self),)
        for path, item, *_ in search(
            self._attributes(), lambda x: isinstance(x, Module) or wanted(x), _ordered
        ):
            if not isinstance(item, Module):
                yield prefix + path, item
            elif id(item) not in above:  # a layer may refer back to its model
                yield from item._walk(wanted, f"{prefix}{path}.", above)

    def _distinct(self, wanted: Callable[[Any], bool]) -> list[tuple[str, Any]]:
        found: dict[int, tuple[str, Any]] = {}
        for path, item in self._walk(wanted):
            if wanted(item):
                found.setdefault(id(item), (path, item))
        return list(found.values())

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, with its path, such as "0.weight"."""
        found: dict[int, tuple[str, Tensor]] = {}
        trained: set[str] = set()
        for path, x in self._walk(_is_tensor):
            if isinstance(x, Module):
                trained.update(f"{path}.{name}".lstrip(".") for name in x._built.trained)
            elif is_parameter(x):
                found.setdefault(id(x), (path, x))
            elif path in trained and not x.is_leaf and not varies(x):
                raise _no_parameter(path)
        return list(found.values())

    def parameters(self) -> list[Tensor]:
        """Each parameter once, as an optimizer takes them."""
        return [p for _, p in self.named_parameters()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module and each one inside it, once, with its path."""
        return self._distinct(_is_module)

    def modules(self) -> list[Module]:
        """This module and each one inside it, once."""
        return [module for _, module in self.named_modules()]

    def children(self) -> Iterator[Module]:
        """The modules that it holds itself."""
        return (found.item for found in search(self._attributes(), _is_module, _ordered))

    def zero_grad(self) -> None:
        """Clear each parameter's gradient."""
        for p in self.parameters():
            p.grad = None

    def _number(self, numbering: Numbering) -> None:
        if numbering.first_visit(self):
            for child in self.children():
                child._number(numbering)

    # Modes

    def train(self, mode: bool = True) -> Self:
        """Turn dropout and the updating of running statistics on, here and in every layer inside."""
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Turn them off."""
        return self.train(False)

    @contextmanager
    def in_mode(self, training: bool) -> Iterator[None]:
        """Train or evaluate for a while, and then give each layer back the mode that it had."""
        before = [(module, module.training) for module in self.modules()]
        try:
            for module, _ in before:
                module.training = training
            yield
        finally:
            for module, mode in before:
                module.training = mode

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Inside, every call uses the same dropout masks, and no random state moves."""
        with ExitStack() as stack:
            for position, module in enumerate(self.modules()):
                module._hold_still(stack, position)
            yield

    def _hold_still(self, stack: ExitStack, seed: int) -> None:
        """A random layer stops being random until `stack` closes."""

    # State

    def state_dict(self) -> dict[str, Any]:
        """Copies of the parameters, buffers and constant Tensors, as arrays, under PyTorch's names."""
        from .state import state_of

        return state_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take over the values in `state`: all of them or, if one does not fit, none."""
        from .state import restoring

        restoring(self, state)()

    def _settings(self) -> str:
        return ""

    def _functions(self) -> Iterator[tuple[str, Any]]:
        """The plain functions that serve it as layers."""
        for path, f, _, key in search(self._attributes(), is_function):
            is_own = isinstance(key, int) or path in self._built.data
            if is_own and path not in (*_NOT_SETTINGS, *self.training_settings):
                yield path, f

    def __repr__(self) -> str:
        layers = {path for path, _ in with_functions(self._walk(_is_module))}
        lines = [
            f"  {path}: {f'{type(x).__name__}({x._settings()})' if _is_module(x) else function_name(x)}\n"
            for path, x in self._walk(is_function)
            if path and path in layers
        ]
        inside = "\n" + "".join(lines) if lines else self._settings()
        return f"{type(self).__name__}({inside})"


_BOOKKEEPING = ("_built", "_cells", "fitted_for", "feature_names")
_NOT_SETTINGS = ("training", "init", "seed", "_layer", "_names", "_xhat")  # the last are for formulas


def with_functions(modules: Iterable[tuple[str, Module]]) -> Iterator[tuple[str, Any]]:
    """These modules, and the plain functions that serve them as layers, by path."""
    for prefix, module in modules:
        yield prefix, module
        yield from ((f"{prefix}.{path}".lstrip("."), f) for path, f in module._functions())


def settings_of(module: Module) -> dict[str, Any]:
    """Its attributes that hold numbers, texts, or lists or dicts of them, but for those of training alone."""
    settings, skipped = {}, (*_NOT_SETTINGS, *module.training_settings)
    for name, x in module._attributes():
        frozen = _frozen([*x.items()] if type(x) is dict else x)
        if isinstance(name, str) and name not in skipped and is_setting(frozen):
            settings[name] = {"items": frozen} if type(x) is dict else frozen  # JSON's keys are all texts
    return settings


def _frozen(x: Any, above: tuple[int, ...] = ()) -> Any:
    if type(x) in (list, tuple) and id(x) not in above:  # a list may hold itself
        return tuple(_frozen(item, (*above, id(x))) for item in x)
    return x.item() if isinstance(x, np.generic) else x


def _as_built(module: Module) -> Built:
    found = list(search(module._attributes(), lambda x: isinstance(x, Tensor | np.ndarray) or is_function(x)))
    trained = [path for path, x, *_ in found if isinstance(x, Tensor) and x.requires_grad]
    return Built(frozenset(x.path for x in found), frozenset(trained), tuple(settings_of(module).items()))


def _is_module(x: object) -> bool:
    return isinstance(x, Module)


def _is_tensor(x: object) -> bool:
    return isinstance(x, Tensor)


def held_by(x: object) -> Pairs:
    """A container's items, or a helper object's Tensors and layers. Its other objects may lead anywhere."""
    kinds = (Module, Tensor, list, tuple, dict)
    return contents(x) or [(name, item) for name, item in attributes(x) if isinstance(item, kinds)]


def _ordered(x: object) -> Pairs:
    if isinstance(x, set | frozenset) and any(_is_module(item) or is_parameter(item) for item in x):
        raise TypeError("a model holds layers in a set, which has no order to save them in: use a list")
    return held_by(x)


def _check_replacement(module: Module, name: str, value: Any) -> None:
    """Inside `grad`, a function of the argument may stand in for a parameter, and pass the gradient on."""
    old = vars(module).get(name)
    guarded = isinstance(old, Parameter) or (name in module._built.trained and is_parameter(old))
    if guarded and not (value is None or is_parameter(value) or _is_module(value) or varies(value)):
        raise _no_parameter(name)


def _no_parameter(name: str) -> TypeError:
    return TypeError(
        f"{name} would never be trained, since a computed Tensor or an array is no parameter: change a "
        f"parameter's values as {name}.data = ..., or make a new one as nn.Parameter(...)"
    )
