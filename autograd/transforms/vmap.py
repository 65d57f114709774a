"""A function of one example, as a function of many."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

import numpy as np

from ..ops import Operand, Value
from ..safety.hosts import check
from ..safety.state import peek
from ..tree import children, filler, is_container, leaves, leaves_with_paths, numbers, with_numbers
from .batching import Batch, run_batched, stacked
from .derivatives import Transformed
from .runs import Function
from .staging import Kind, Staged, Untraceable, as_array, own, plain, stage, warn_of_loop

_VARIES = "vmap's out_axes is None for a result that depends on the example: give it an axis"


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`f` for each example along an axis of the arguments, with the results stacked, but without the loop.

    `in_axes` is the axis that holds the examples, or None for an argument that they share: one for all
    positional arguments, or a tuple with an entry each, which may be nested as that argument is. Keyword
    arguments go along axis 0. `out_axes` says likewise where the results have the examples.
    """
    return Mapped(f, in_axes, out_axes)


class Mapped(Transformed):
    def __init__(self, f: Function, in_axes: Any, out_axes: Any) -> None:
        super().__init__("vmap", f)
        for name, axes in (("in_axes", in_axes), ("out_axes", out_axes)):
            if any(isinstance(x, bool) or not isinstance(x, int | np.integer) for x in numbers(axes)):
                raise TypeError(f"vmap's {name} holds integers and None, not {axes!r}")
        self.in_axes, self.out_axes = in_axes, out_axes

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        named = [*leaves_with_paths(args, "args"), *leaves_with_paths(kwargs, "kwargs")]
        axes = _axis_per_leaf(self.in_axes, args, "in_axes") + [0] * len(leaves(kwargs))
        values = [x for _, x in named]
        batches = {
            i: _examples_first(x, axis, path)
            for i, ((path, x), axis) in enumerate(zip(named, axes))
            if axis is not None and x is not None
        }
        size = _size({named[i][0]: len(x) for i, x in batches.items()})

        # A plain array cannot be indexed by a stand-in, so a second try has stand-ins for shared arrays too.
        arrays = {i: x for i, x in enumerate(values) if type(x) is np.ndarray and x.dtype.kind in "fiub"}
        arrays = {i: x for i, x in arrays.items() if i not in batches and x.ndim}
        for shared in [{}, arrays][: 1 + bool(arrays)]:
            inputs, fill = [*batches.values(), *shared.values()], filler((args, kwargs), [*batches, *shared])
            examples = [*[_first(plain(x)) for x in batches.values()], *shared.values()]
            f = functools.partial(self._example, fill, len(batches))
            try:
                staged = stage(
                    f, examples, list(map(Kind.of, inputs)), (self.__wrapped__, fill([None] * len(inputs)))
                )
            except Untraceable as error:
                reason = str(error)
                continue
            try:
                return self._at_once(staged, inputs, len(batches), size)
            except (IndexError, np.linalg.LinAlgError) as error:  # the function may catch it
                reason = f"it catches {type(error).__name__}"
                break
        f = functools.partial(self._example, filler((args, kwargs), list(batches)), len(batches))
        result = self._stack([_snapshot(f(*[own(x[i]) for x in batches.values()])) for i in range(size)])
        warn_of_loop("vmap calls the function once per example", size, reason)
        return result

    def _example(self, fill: Function, batched: int, *row: Value) -> Any:
        """One call. After its `batched` own values, `row` may have stand-ins for shared arrays."""
        args, kwargs = passed = fill(row)
        if not (shared := row[batched:]):
            return self.__wrapped__(*args, **kwargs)
        before = [*leaves(passed), *[x.step for x in shared]]
        result = self.__wrapped__(*args, **kwargs)
        if list(map(id, before)) != list(map(id, [*leaves(passed), *[x.step for x in shared]])):
            raise shared[0].program.refuse("it changes an argument")  # and the next example would not see it
        return result

    def _at_once(self, staged: Staged, inputs: list[Value], batched: int, size: int) -> Any:
        values = staged.inputs(inputs)
        out = run_batched(staged.program, [*map(Batch, values[:batched]), *values[batched:]], size)
        staged.run_checks([stacked(x, size) for x in out[len(staged.kinds) :]])
        results: list[Value] = []
        for x, axis in zip(out, self._result_axes(staged.result)):
            if axis is None and type(x) is Batch:
                raise ValueError(_VARIES)
            x = x if axis is None else _examples_at(stacked(x, size), axis)
            is_fresh = (
                type(x) is np.ndarray and x.flags.owndata and all(x is not y for y in (*values, *results))
            )
            results.append(x if is_fresh else own(x))
        return staged.rebuilt(results)

    def _stack(self, results: list[Any]) -> Any:
        if not results:
            raise ValueError(
                "vmap needs an example to find the shape of this function's result, and has none"
            )
        layouts = {
            tuple([(path, np.shape(x)) for path, x in leaves_with_paths(y, "result")]) for y in results
        }
        if len(layouts) > 1:
            first, second = map(dict, sorted(layouts)[:2])
            raise ValueError(f"vmap needs results of one shape, but some have {first} and others {second}")
        stacks = []
        for parts, axis in zip(zip(*map(numbers, results)), self._result_axes(results[0])):
            stack = np.stack(parts)
            if axis is None:
                check(peek(stack) == peek(stack)[0], _refuse_varying)
            stacks.append(parts[0] if axis is None else _examples_at(stack, axis))
        return with_numbers(results[0], stacks)

    def _result_axes(self, result: Any) -> list[int | None]:
        axes = _axis_per_leaf(self.out_axes, result, "out_axes")
        return [axis for axis, x in zip(axes, leaves(result)) if x is not None]


def _refuse_varying() -> None:
    raise ValueError(_VARIES)


def _snapshot(result: Any) -> Any:
    return with_numbers(result, map(own, numbers(result)))


def _axis_per_leaf(axes: Any, tree: Any, name: str) -> list[int | None]:
    if not is_container(axes):
        return [axes if axes is None else operator.index(axes)] * len(leaves(tree))
    given, wanted = children(axes), children(tree) if is_container(tree) else None
    if wanted is None or given.keys() != wanted.keys():
        found = "one value" if wanted is None else list(wanted) if isinstance(tree, dict) else len(wanted)
        raise ValueError(f"vmap's {name} needs an entry per value, but has {axes!r} for {found}")
    return [axis for key, item in wanted.items() for axis in _axis_per_leaf(given[key], item, name)]


def _examples_first(x: Any, axis: int, path: str) -> Value:
    with contextlib.suppress(TypeError):
        x = as_array(x)
    shape = x.shape if isinstance(x, Operand | np.ndarray | np.generic) else None
    if shape is None or not -len(shape) <= axis < len(shape):
        found = f"is a {type(x).__name__}" if shape is None else f"has shape {shape}"
        raise ValueError(
            f"vmap goes along axis {axis} of {path}, which {found}. If the examples share it, give it None "
            "in in_axes; if it is an item of a list of examples, pass np.array(that list)"
        )
    x = as_array(x)
    return np.moveaxis(x, axis, 0) if axis else x


def _examples_at(x: Value, axis: int) -> Value:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap's out_axes has {axis}, but that result has only {x.ndim} axes with the examples'"
        )
    return np.moveaxis(x, 0, axis) if axis else x


def _size(sizes: dict[str, int]) -> int:
    if not sizes:
        raise ValueError("vmap needs an argument to go along: in_axes cannot be None for all of them")
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{n} in {path}" for path, n in sizes.items())
        raise ValueError(f"vmap needs the same number of examples in each argument, but has {found}")
    return min(sizes.values())


def _first(x: Value) -> Value:
    return np.array(x[0], order="K")[()] if len(x) else np.zeros(x.shape[1:], x.dtype)[()]
