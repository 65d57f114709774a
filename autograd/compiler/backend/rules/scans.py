"""A scan as a loop of the back end. Its body is expanded too, and loses all that it need not repeat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ....ops.arithmetic import add
from ....ops.linalg import matmul
from ....ops.shape import transpose
from ....program.loop import Body
from ....program.rewrites import number, reshaped
from ....program.steps import CONSTANT, INPUT, Program, Step, key_of
from ..kernels.ir import BOOL
from ..operations import LOOP, LOOP_RESULT, STORED, TRANSCENDENTAL, LoopBody, role
from .algebra import contracted
from .building import mapped, permuted

MAX_SAVED_BYTES = 2**28  # that one loop keeps so that a later one need not work them out again

Expand = Callable[[Program, Sequence[Step], dict[Step, np.generic]], tuple[Program, dict[Step, Step]]]


def native_loop(
    outer: Program, scan: Step, args: Sequence[Step], used: Collection[int], expand: Expand
) -> dict[int, Step]:
    """Add the loop to `outer`. Returns the step for each of the `used` results."""
    body: Body = scan.params["body"]
    n, m, inputs, outputs = body.carries, body.carries + body.xs, body.inputs, body.outputs
    kept, needed = set(used), set[Step]()
    while not needed.issuperset(outputs[i] for i in kept):
        needed = set(body.program.needed_for([outputs[i] for i in kept]))
        kept.update(i for i in range(n) if inputs[i] in needed)
    carried = sorted(i for i in kept if i < n)
    numbers = {x: x.dtype.type(v) for x, arg in zip(inputs[n:], args[n:]) if (v := number(arg)) is not None}
    program, new = expand(body.program, [*inputs, *[outputs[i] for i in kept]], numbers)

    loop = _Round(outer, program, scan.params["length"])
    loop.carries = {new[inputs[i]]: (args[i], new[outputs[i]]) for i in carried}
    loop.xs = {new[x]: arg for x, arg in zip(inputs[n:m], args[n:]) if x not in numbers}
    loop.captured = {new[x]: arg for x, arg in zip(inputs[m:], args[m:]) if x not in numbers}
    loop.ys = [new[outputs[i]] for i in used if i >= n]
    loop.hoist_invariants()
    for earlier in dict.fromkeys(x.args[0] for x in loop.xs.values() if x.op is LOOP_RESULT):
        loop.reuse(earlier)
    loop.sink_products()
    loop.close(scan.params["reverse"])
    return {i: loop.final(new[inputs[i]]) if i < n else loop.stacked(new[outputs[i]]) for i in used}


def _result(outer: Program, loop: Step, position: int) -> Step:
    body: LoopBody = loop.params["body"]
    y = body.outputs[position]
    shape = y.shape if position < body.carries else (body.length, *y.shape)
    result = loop.value[position] = outer.add(LOOP_RESULT, (loop,), {"position": position}, shape, y.dtype)
    return result


def _stacked(outer: Program, loop: Step, y: Step) -> Step:
    """Each round's value of a step of the loop's body."""
    body: LoopBody = loop.params["body"]
    if y in body.inputs[body.carries : body.carries + body.xs]:
        return loop.args[body.inputs.index(y)]
    if y.op is transpose:
        return permuted(outer, _stacked(outer, loop, y.args[0]), (0, *[i + 1 for i in y.params["axes"]]))
    if y not in body.outputs[body.carries :]:
        body.outputs.append(y)
    return _result(outer, loop, body.outputs.index(y, body.carries))


class _Round:
    """A body on its way to becoming a loop. Its inputs are mapped to the steps of `outer` that feed them."""

    def __init__(self, outer: Program, program: Program, length: int) -> None:
        self.outer, self.program, self.length = outer, program, length
        self.carries: dict[Step, tuple[Step, Step]] = {}  # each one's first value, and its next
        self.xs: dict[Step, Step] = {}
        self.captured: dict[Step, Step] = {}
        self.ys: list[Step] = []
        self._sums: dict[
            Step, tuple[Step, list[Step]]
        ] = {}  # former carries: the first value, and the products

    def _outputs(self) -> list[Step]:
        factors = [x for _, products in self._sums.values() for product in products for x in product.args]
        return [*[new for _, new in self.carries.values()], *self.ys, *factors]

    def _steps(self) -> list[Step]:
        return self.program.needed_for(self._outputs())

    def hoist_invariants(self) -> None:
        """What is the same in each round, such as a matrix's factors, is worked out before the loop."""
        steps = self._steps()
        weights = {step.args[1] for step in steps if role(step) == "product"}
        outside = {x: arg for x, arg in self.captured.items() if not arg.weak}
        self.captured |= {x: self._by_rows(arg) for x, arg in self.captured.items() if x in weights}
        for step in steps:
            if step.op is CONSTANT:
                outside[step] = self.outer.constant(step.value)
            elif step.args and step.op is not LOOP and all(arg in outside for arg in step.args):
                args = tuple(outside[arg] for arg in step.args)
                outside[step] = self.outer.add(step.op, args, step.params, step.shape, step.dtype, step.weak)
                if role(step) != "view" or step in weights:
                    hoisted = self._by_rows(outside[step]) if step in weights else outside[step]
                    step.op, step.args, self.captured[step] = INPUT, (), hoisted

    def _by_rows(self, x: Step) -> Step:
        """As a product reads its right factor fastest."""
        return self.outer.add(STORED, (x,), {}, x.shape, x.dtype) if x.op is transpose else x

    def reuse(self, earlier: Step) -> None:
        """A gradient's loop repeats the steps of the loop before it. Have that one keep the costly ones."""
        body: LoopBody = earlier.params["body"]
        if body.length != self.length:
            return
        n, m = body.carries, body.carries + body.xs
        rows = dict(zip(earlier.args[n:m], body.inputs[n:]))
        rows |= {result: body.outputs[i] for i, result in earlier.value.items() if i >= n}
        whole = dict(zip(earlier.args[m:], body.inputs[m:]))
        same = {x: rows[arg] for x, arg in self.xs.items() if arg in rows}
        same |= {x: whole[arg] for x, arg in self.captured.items() if arg in whole}
        theirs = {key_of(s.op, s.args, s.params): s for s in body.program.needed_for(body.outputs) if s.args}
        steps, costly = self._steps(), set[Step]()
        for step in steps:
            if step.op is CONSTANT:
                same[step] = body.program.constant(step.value)
            elif step.args and all(arg in same for arg in step.args):
                twin = theirs.get(key_of(step.op, tuple(same[arg] for arg in step.args), step.params))
                if twin and twin.form == step.form:
                    same[step] = twin
                    cheap = (
                        role(step) in ("view", "map", "reduce", "pieces") and step.op not in TRANSCENDENTAL
                    )
                    if not (cheap and costly.isdisjoint(step.args)):
                        costly.add(step)
        wanted = {*self._outputs(), *[arg for step in steps if step not in same for arg in step.args]}
        for step in reversed(steps):
            if step in wanted and role(step) == "view":
                wanted.add(step.args[0])
        saved = [
            s
            for s in steps
            if s in wanted and s in costly and role(s) != "view" and not (s.weak or s.dtype.names)
        ]
        if self.length * sum(step.size * step.dtype.itemsize for step in saved) <= MAX_SAVED_BYTES:
            for step in saved:
                step.op, step.args, self.xs[step] = INPUT, (), _stacked(self.outer, earlier, same[step])

    def sink_products(self) -> None:
        """A carry that only adds up products, as a weight's gradient does, is one product after the loop."""
        uses = Counter([*self._outputs(), *[arg for step in self._steps() for arg in step.args]])
        for old, (first, new) in list(self.carries.items()):
            terms, pending = [], [new]
            while pending:
                step = pending.pop()
                if step.op is add and uses[step] == 1 and step.form == old.form:
                    pending += step.args
                else:
                    terms.append(step)
            products = [
                x
                for x in terms
                if x.op is matmul and x.ndim == 2 and x.form == old.form and role(x) == "product"
            ]
            saves = sum(arg.size for x in products for arg in x.args) <= len(products) * old.size
            if products and saves and uses[old] == 1 and old in terms and len(terms) == len(products) + 1:
                self._sums[old] = first, products
                del self.carries[old]

    def close(self, reverse: bool) -> None:
        needed = set(self._steps())
        xs, captured = (
            {x: arg for x, arg in some.items() if x in needed} for some in (self.xs, self.captured)
        )
        nexts = [new for _, new in self.carries.values()]
        body = LoopBody(
            self.program, [*self.carries, *xs, *captured], nexts, len(nexts), len(xs), self.length, reverse
        )
        args = *[first for first, _ in self.carries.values()], *xs.values(), *captured.values()
        self._loop = self.outer.add(LOOP, args, {"body": body}, (), BOOL)
        self._loop.value = {}

    def stacked(self, y: Step) -> Step:
        return _stacked(self.outer, self._loop, y)

    def final(self, carry: Step) -> Step:
        if carry in self.carries:
            return _result(self.outer, self._loop, list(self.carries).index(carry))
        total, products = self._sums[carry]
        for product in products:
            a, b = map(self.stacked, product.args)
            total = mapped(
                self.outer, add, total, reshaped(self.outer, contracted(self.outer, a, b, (0,)), carry.shape)
            )
        return total
