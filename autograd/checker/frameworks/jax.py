"""A function of JAX's arrays as a `Subject`: its gradient is JAX's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from ...values import as_value
from ..arguments import Arguments, plain, results
from ..problem import Array, Layout, Pullback, Slot, signed
from ..scope import Scope
from ..subject import Subject, layout_of, telling_shapes

Run = Callable[..., dict[str, Any]]  # from the checked arrays to the results, by name
WRONG_SHAPE = r"(?P<name>Custom VJP) .* type \w+\[(?P<given>.*?)\] .* \w+\[(?P<wanted>.*?)\], so the shapes"
MOST_RULES = 12  # uses of custom rules that are checked on their own


def owns(x: Any) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(x, _has_unsortable_keys))


def _has_unsortable_keys(x: Any) -> bool:
    return isinstance(x, dict) and len(set(map(type, x))) > 1


def tensor(value: Array) -> jax.Array:
    return jnp.asarray(value)


def in_float64() -> AbstractContextManager[Any]:
    return jax.enable_x64(True)  # type: ignore[no-any-return]


class Jax(Subject):
    def __init__(self, sources: list[tuple[str, Any]], run: Run) -> None:
        self.sources, self.run = sources, run
        self.inputs = Layout(Slot(name, a.shape, plain(a).dtype) for name, a in sources)
        self.x = self.inputs.join(plain(a) for _, a in sources)
        self.wide = True
        try:
            self.linearize(self.x)(np.ones(layout_of(self.values(self.x)).size))
        except (TypeError, ValueError, AssertionError):  # such as a `scan` whose carry starts as float32
            self.wide = False  # a fault of another kind comes again in the dtypes given
            self.notes = ["the function does not run in float64, so it was checked in the dtypes given"]

    @contextmanager
    def _at(self, x: Array, as_given: bool) -> Iterator[list[jax.Array]]:
        wide = self.wide and not as_given
        with in_float64() if wide else nullcontext():
            parts = zip(self.inputs.split(x), self.sources)
            yield [jnp.asarray(v, float if wide else jnp.result_type(a)) for v, (_, a) in parts]

    def values(self, x: Array, as_given: bool = False) -> list[tuple[str, Array]]:
        with self._at(x, as_given) as arrays:
            return [(name, as_value(plain(out))) for name, out in self.run(*arrays).items()]

    def _vjp(self, arrays: Any) -> Callable[[Any], Any]:
        def joined(*arrays: Any) -> jax.Array:
            return jnp.concatenate([1.0 * jnp.ravel(out) for out in self.run(*arrays).values()])

        out, pull = jax.vjp(joined, *arrays)
        return lambda u: pull(jnp.asarray(u, out.dtype))

    def linearize(self, x: Array, as_given: bool = False) -> Pullback:
        with self._at(x, as_given) as arrays:
            vjp = self._vjp(arrays)

        def pull(u: Array) -> Array:
            with in_float64() if self.wide and not as_given else nullcontext(), telling_shapes(WRONG_SHAPE):
                return self.inputs.join(map(plain, vjp(u)))

        return pull

    def derivative(self, outputs: int) -> Jax:
        names = [f"grad({name})" for name, _ in self.sources]
        upstream = ("upstream", signed(np.random.default_rng(2), outputs))
        return Jax([*self.sources, upstream], lambda *xs: dict(zip(names, self._vjp(xs[:-1])(xs[-1]))))

    def custom_rules(self) -> Iterator[tuple[str, Subject]]:
        with self._at(self.x, False) as arrays:
            program = jax.make_jaxpr(self.run)(*arrays)
            uses = list(itertools.islice(_custom_calls(program, arrays), MOST_RULES))
        for name, function, args in reversed(uses):
            if any(map(_is_float, args)):
                with subject(function, Arguments(function, args), Scope([])) as alone:
                    yield name, alone


def _custom_calls(program: ClosedJaxpr, arrays: Any) -> Iterator[tuple[str, Callable[..., Any], list[Any]]]:
    """Each call of a function with a custom rule: its name, the call alone, and the values that it got."""
    jaxpr = program.jaxpr
    for k, step in enumerate(jaxpr.eqns):
        custom = step.primitive.name in ("custom_vjp_call", "custom_jvp_call")
        if not custom and step.primitive.name != "jit":
            continue
        variables = list(dict.fromkeys(v for v in step.invars if not isinstance(v, Literal)))
        wanted = variables if custom else step.invars
        before = jaxpr.replace(eqns=jaxpr.eqns[:k], outvars=wanted)
        args = jaxpr_as_fun(ClosedJaxpr(before, program.consts))(*arrays)
        if custom:
            alone = jaxpr.replace(constvars=[], invars=variables, eqns=[step], outvars=step.outvars)
            run = jaxpr_as_fun(ClosedJaxpr(alone, []))
            name = step.params["call_jaxpr"].jaxpr.debug_info.func_name
            yield name, lambda *inputs, run=run: tuple(run(*inputs)), args
        else:
            yield from _custom_calls(step.params["jaxpr"], args)


def _is_float(x: Any) -> bool:
    return isinstance(x, jax.Array | np.ndarray) and bool(jnp.issubdtype(x.dtype, jnp.floating))


@contextmanager
def subject(f: Callable[..., Any], arguments: Arguments, scope: Scope) -> Iterator[Subject]:
    """Arrays of floats are checked, in whatever pytrees they lie. Python's own numbers are settings."""
    found, nesting = jax.tree.flatten_with_path(arguments.args)
    names = [arguments.names[path[0].idx] + jax.tree_util.keystr(path[1:]) for path, _ in found]
    checked = [k for k, (_, leaf) in enumerate(found) if _is_float(leaf)]
    if not checked:
        raise ValueError("there is nothing to check: JAX differentiates by arrays of floats, so pass those")

    def run(*arrays: Any) -> dict[str, Any]:
        new = dict(zip(checked, arrays))
        out = f(*nesting.unflatten(new.get(k, leaf) for k, (_, leaf) in enumerate(found)))
        results(out)  # which refuses a function that returns nothing
        return {f"out{jax.tree_util.keystr(path)}": y for path, y in jax.tree.leaves_with_path(out)}

    made = Jax([(names[k], found[k][1]) for k in checked], run)
    numeric = jax.Array | np.ndarray | int | float
    made.fixed = [n for k, n in enumerate(names) if k not in checked and isinstance(found[k][1], numeric)]
    yield made
