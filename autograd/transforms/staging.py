"""Traces a function on one example or one round, so that `vmap` and `scan` can run it on all of them.

The function's Tensors hold stand-ins, so it leaves two records: steps give the values, and nodes say where
gradients go. They are merged into one program, which is right on arrays and on Tensors alike.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node, by_order
from ..mode import MODE, using
from ..ops import Operand, Params, Value
from ..ops.arithmetic import constant, positive
from ..program.nested import AS_WRITTEN, InnerTrace, Subprogram
from ..program.steps import CALL, CHECK, CONSTANT, INPUT, Program, Step, form_of
from ..program.traced import Traced, concrete, innermost, is_data
from ..safety.cells import Cell, ValueCell, leaf
from ..safety.hosts import Host, check
from ..safety.state import peek
from ..safety.variables import differentiating, with_variables
from ..tensor import Tensor
from ..tree import leaves, rebuild
from ..values import as_value
from .effects import Effects

MAX_QUIET_CALLS = 8  # a plain loop of no more rounds than this is not worth a warning


class Untraceable(RuntimeError):
    """One trace cannot stand for every call of the function. What the attempt changed has been put back."""


def warn_of_loop(what: str, calls: int, reason: str) -> None:
    """For when the plain loop has worked. If it fails too, its error says more."""
    if calls > MAX_QUIET_CALLS:
        warnings.warn(f"{what}, which is slow, since one trace cannot stand for all: {reason}", stacklevel=3)


def is_tracked(x: object) -> bool:
    """Whether an outer derivative, or a later `backward()`, may ask how something depends on `x`."""
    return isinstance(x, Tensor) and x.requires_grad and MODE.get().recording


def plain(x: Value) -> Value:
    """The array or number that `x` has in this call."""
    return concrete(peek(x))


def as_array(x: Value) -> Value:
    return x if isinstance(x, Operand) else as_value(x, copy=False)


def own(x: Value) -> Value:
    """`x`, such that a write to either does not reach the other."""
    if isinstance(x, Tensor):
        return +x if x.is_leaf and x.requires_grad else Tensor.of(peek(x), x.node)
    return x.copy() if isinstance(x, np.ndarray | Operand) and x.shape else x


class Kind(NamedTuple):
    """What a value is, besides its shape and dtype."""

    is_tensor: bool = False
    is_tracked: bool = False

    @staticmethod
    def of(x: Value) -> Kind:
        return Kind(isinstance(x, Tensor), is_tracked(x))

    def given_to(self, x: Value) -> Value:
        if self.is_tracked and isinstance(x, Tensor):
            return x
        x = peek(x)
        return Tensor.of(x, leaf(x, False)) if self.is_tensor else x


class Staged(NamedTuple):
    """A program from the arguments and `captured`, to the results and the inputs of `checks`."""

    program: Subprogram
    captured: list[Value]
    result: Any  # nested as the function's, and None where that is
    kinds: list[Kind]  # of the results
    checks: list[Step]

    def inputs(self, args: Sequence[Value]) -> list[Value]:
        pairs = zip(self.program.inputs, (*args, *self.captured))
        return [x if step in self.program.tracked else peek(x) for step, x in pairs]

    def rebuilt(self, values: Sequence[Value]) -> Any:
        """The function's result, with these values."""
        supply = (kind.given_to(x) for kind, x in zip(self.kinds, values))
        return rebuild(self.result, [x if x is None else next(supply) for x in leaves(self.result)])

    def run_checks(self, stacks: Sequence[Value]) -> None:
        """`stacks` has each output after the results, for all examples or rounds."""
        supply = map(peek, stacks)
        for step in self.checks:
            values = [next(supply) for _ in step.args]
            check(values[0], functools.partial(_complain_of_first, step.value), *values)


def _complain_of_first(complain: Callable[..., object], ok: Value, *values: Value) -> None:
    complain(*[x[np.argmin(ok)] for x in values])


class _Tracer:
    """Notes the state that the function touches, and passes the news on to the tracer outside, if any."""

    def __init__(self, calls_hosts: bool) -> None:
        self.outer, self.trace = MODE.get().tracer, InnerTrace(innermost(), calls_hosts)
        self.refuse, self.check = self.trace.refuse, self.trace.check
        self.new_cells: list[Cell] = self.outer.new_cells if self.outer else []
        self.old_cells = len(self.new_cells)
        self.effects = Effects()
        self.seen: set[tuple[str, object]] = set()

    def _is_first(self, field: str, holder: object) -> bool:
        known = len(self.seen)
        self.seen.add((field, holder))
        return len(self.seen) > known

    def touch_cell(self, cell: Cell) -> None:
        if self._is_first("held", cell) and cell not in self.new_cells[self.old_cells :]:
            with using(tracer=self.outer):
                cell.value  # noqa: B018  # so that jit puts its stand-in there first
            self.effects.watch_attribute("a layer's or an optimizer's state", cell, "held")

    def touch_value(self, cell: ValueCell) -> None:
        if cell.node.order < self.trace.start and self._is_first("node", cell):
            with using(tracer=self.outer):
                cell.current()
            node = cell.node
            self.effects.watch("a Tensor from outside", lambda: cell.current() is not node, cell.backup())

    def touch_grad(self, cell: ValueCell, reading: bool) -> None:
        is_outside = cell.node.order < self.trace.start or ("node", cell) in self.seen
        if is_outside and self._is_first("grad", cell):
            with using(tracer=self.outer):
                cell.gradient()
            self.effects.watch_attribute("a .grad", cell, "grad")

    def call(self, host: Host, args: Sequence[Value], params: Params) -> Value:
        is_inner = any(type(x) is Traced and x.program is self.trace for x in args)
        if is_inner or not self.outer or not self.trace.calls_hosts:
            return self.trace.call(host.function, args, params)
        # Compiled code must make this trial call too, or it would draw other random numbers than eager code.
        trials = [concrete(self.outer.call(host, args, params))]
        return self.trace.call(
            lambda *a, **k: trials.pop() if trials else host.function(*a, **k), args, params
        )


def stage(
    f: Callable[..., Any],
    examples: Sequence[Value],
    kinds: Sequence[Kind],
    reaching: object = None,
    calls_hosts: bool = True,
) -> Staged:
    """Trace `f` on stand-ins for the plain values `examples`, or raise `Untraceable`.

    It must leave alone the Python state that can be reached from `reaching`.
    """
    tracer = _Tracer(calls_hosts)
    trace = tracer.trace
    tracer.effects.watch_python(reaching)
    if reason := tracer.effects.unwatchable():
        raise Untraceable(reason)
    inputs = [trace.unique(INPUT, (), form_of(x)) for x in examples]
    args: list[Any] = [Traced(trace, step, x) for step, x in zip(inputs, examples)]
    # Leaves that the function never sees: it gets results of them, which it may write to.
    sources = {i: Tensor(args[i], requires_grad=True) for i, kind in enumerate(kinds) if kind.is_tracked}
    variables = {x.node: inputs[i] for i, x in sources.items()}
    try:
        with using(tracer=tracer, saving_all=True):
            args = [+sources[i] if i in sources else kinds[i].given_to(x) for i, x in enumerate(args)]
            result = with_variables(list(variables) if differentiating() else [], f, *args)
            results = [_number(x) for x in leaves(result) if x is not None]
            for x in results:
                peek(x)  # a view may have to catch up with its base
        with using(tracer=tracer.outer):
            changed = tracer.effects.changed()
        if any(x.cell.grad is not None for x in sources.values()):
            changed = "a .grad"
        if changed or trace.failure:
            trace.refuse(f"it changes {changed}" if changed else f"it catches {trace.failure}")
        if not trace.refusal:
            return _Merger(trace, inputs, variables).staged(result, results)
    except Exception:
        if not trace.refusal:
            tracer.effects.undo()
            for outer in trace.marks:
                outer.failure = outer.failure or trace.failure
            raise
    finally:
        trace.close()
    tracer.effects.undo()
    raise Untraceable(str(trace.refusal))


def _number(x: object) -> Value:
    if isinstance(x, Operand) or is_data(x):
        return x
    if not hasattr(x, "__array__"):
        raise TypeError(f"vmap and scan can only stack numbers and arrays, not a {type(x).__name__}")
    return as_value(x)


class _Merger:
    """Writes the trace out again, with each node that passes a gradient on in place of its step."""

    def __init__(self, trace: InnerTrace, inputs: list[Step], variables: dict[Node, Step]) -> None:
        self.trace, self.inputs, self.variables = trace, inputs, variables
        self.program = Program(AS_WRITTEN)
        self.values: dict[Step, Step] = {}  # for each step of the trace, one that passes no gradient on
        self.nodes: dict[Node, Step] = {}
        self.captured: dict[Step, Value] = {}

    def staged(self, result: Any, results: list[Value]) -> Staged:
        trace, kinds = self.trace, list(map(Kind.of, results))
        checks = [step for step in trace.effects if step.op is CHECK]
        steps = [trace.step_of(peek(x)) for x in results]
        by_step = self._nodes_by_step([(x.node, peek(x)) for x in results if is_tracked(x)])
        inputs = {step: self.program.unique(INPUT, (), step.form) for step in self.inputs}
        for step in trace.steps:
            if nodes := by_step.get(step):
                self._add_nodes(step, sorted(nodes, key=by_order), inputs)
            elif step.op is not CHECK:
                self.values[step] = inputs.get(step) or self._copy(step)
        outputs = [
            self.nodes[x.node] if kind.is_tracked else self.values[step]
            for x, kind, step in zip(results, kinds, steps)
        ]
        outputs += [self.values[arg] for step in checks for arg in step.args]
        needed = set(self.program.needed_for(outputs))
        captured = {step: x for step, x in self.captured.items() if step in needed}
        tracked = {step for step in self.nodes.values() if step.op is not constant and step in needed}
        program = Subprogram(self.program, [*inputs.values(), *captured], outputs, tracked)
        return Staged(program, list(captured.values()), result, kinds, checks)

    def _nodes_by_step(self, pending: list[tuple[Node, Value]]) -> dict[Step, list[Node]]:
        """The nodes that the results' gradients flow through. Those that hold no stand-in are captured."""
        found: dict[Step, list[Node]] = {}
        seen: set[Node] = set()
        for node, value in pending:  # it grows as it goes
            if node in seen or not node.requires_grad:
                continue
            seen.add(node)
            if type(value) is not Traced or value.program is not self.trace:
                self.nodes[node] = self._capture(Tensor.of(value, node))
                continue
            found.setdefault(value.step, []).append(node)
            if node.op and node.saved is None:
                raise self.trace.refuse("it calls backward()")
            if node.sources is not node.inputs:  # a stabler formula
                pending.append((node.sources[0], value))
            elif node.saved:
                pending += zip(node.inputs, node.saved[1:])
                for x in node.saved[1:]:
                    self.trace.step_of(x)
        return found

    def _capture(self, x: Value) -> Step:
        step = self.program.unique(INPUT, (), form_of(plain(x)))
        self.captured[step] = x
        return step

    def _copy(self, step: Step) -> Step:
        args = tuple([self.values[arg] for arg in step.args])
        if step.op is INPUT:
            return self._capture(self.trace.captured[step])
        if step.op is CONSTANT:
            return self.program.constant(step.value)
        if step.op is CALL:
            return self.program.unique(CALL, args, step.form, step.value)
        if step.op is positive and step.form == args[0].form:  # a copy, and no value ever changes
            return args[0]
        return self.program.add(step.op, args, step.params, *step.form)

    def _add_nodes(self, step: Step, nodes: list[Node], inputs: dict[Step, Step]) -> None:
        for node in nodes:
            if node.sources is not node.inputs or node.op is positive:
                new = self.nodes[node.sources[0]]
            elif node.op and node.saved:
                args = [
                    self.nodes[source] if source.requires_grad else self.values[self.trace.step_of(x)]
                    for source, x in zip(node.inputs, node.saved[1:])
                ]
                if step.op is CALL:  # a primitive, which is called again however alike the calls are
                    new = self.program.unique(node.op, tuple(args), step.form)
                    new.params = node.params
                else:
                    new = self.program.add(node.op, tuple(args), node.params, *step.form)
            elif node in self.variables:
                new = inputs[self.variables[node]]
            else:  # the variable of an inner derivative, which has finished
                new = self.values.get(step) or inputs.get(step) or self._copy(step)
                new = self.program.add(constant, (new,), {}, *step.form)
            self.nodes[node] = new
            if step not in self.values:
                self.values[step] = self.program.add(constant, (new,), {}, *step.form)
