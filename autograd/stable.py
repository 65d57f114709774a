"""Logarithms of probabilities, taken from the logits.

`sigmoid(40.)` rounds to 1, so `log(1 - a)` would be infinite. The result of a sigmoid or softmax therefore
remembers its logits, through `1 - a`, reshaping and indexing, and `log` and the log loss start from those.
The step as it was written stays on the node, for pictures, formulas and the probability's own `.grad`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .graph import Node
from .mode import MODE
from .ops import Op, Operand, Params, Value
from .ops.activations import log_softmax, sigmoid, softmax
from .ops.arithmetic import subtract
from .ops.functions import log
from .ops.indexing import getitem
from .ops.likelihood import log_loss, logit_loss
from .ops.shape import reshape, transpose
from .rules import pullback
from .tensor import Tensor, apply, leaf, wrap
from .values import NUMBERS, Later, as_value, settled

LONGEST = 8  # steps after the sigmoid; a limit, so that a loop does not pile them up


class Logits(NamedTuple):
    z: Tensor
    op: Op  # sigmoid or softmax
    params: Params
    steps: tuple[tuple[Op, Sequence[Value], Params], ...] = ()  # what was done to the probability since
    # What `moved` gave for the probability itself and after each step. Without it, a loop over `log(a[i])`
    # would repeat the work for all of `a` each time.
    kept: tuple[dict[Any, Tensor], ...] = ()

    def moved(self) -> Tensor:
        """The logits or, of a softmax, the logarithms, each in the place of its probability."""
        x, mode = self.z, MODE.get()
        first = (log_softmax if self.op is softmax else None, (), self.params)
        for i, (op, others, params) in enumerate((first, *self.steps)):
            if op is not None and op is not subtract:
                kept = self.kept[i] if i < len(self.kept) - 1 else {}  # the last node is the caller's own
                key = mode.tracer, mode.recording and x.requires_grad, x.dtype
                if key not in kept:
                    kept[key] = op(x, *others, **params)
                x = kept[key]
        return x

    def detached(self) -> Logits:
        return self._replace(z=self.z.detach(), kept=tuple([{} for _ in self.kept]))

    @property
    def flipped(self) -> bool:
        return [op for op, _, _ in self.steps].count(subtract) % 2 == 1


class Written(NamedTuple):
    node: Node  # the step as written
    length: int  # how many steps lie between it and the sigmoid or softmax

    def bypassed(self, g: Value) -> Iterator[tuple[Node, Later]]:
        """The nodes that the shortcut went past, with their shares of `g`: to look at, not to pass on."""
        node = self.node
        for _ in range(self.length + 1):
            if node.saved is None:
                return
            i = 1 if node.op is subtract else 0
            g = Later(partial(_share, node.op, i, g, node.saved, node.params))
            node = node.inputs[i]
            yield node, g


@np.errstate(all="ignore")
def _share(op: Any, i: int, g: Value, saved: Sequence[Value], params: Params) -> Value:
    return pullback(op, i, settled(g), saved, params)


def _frozen(x: Any) -> Tensor:
    """`x` as it is now, whatever is written to it later."""
    if isinstance(x, Tensor):
        node = x._current()
        return wrap(x._value, node)
    value = x.copy() if isinstance(x, Operand) else as_value(x)
    return wrap(value, leaf(value, False, x if isinstance(x, np.ndarray) else None))


def _logits_of(x: Any) -> Logits | None:
    if not isinstance(x, Tensor) or x._logits is None:
        return None
    x._current()  # forgets them if `.data` has been written to
    return x._logits  # type: ignore[no-any-return]


def _squash(op: Op, args: Sequence[Value], params: Params) -> Tensor:
    a = apply(op, args, params, False)
    logits = Logits(_frozen(args[0]), op, params, (), ({},))
    a._logits = logits if MODE.get().recording else logits.detached()
    return a


def _pass_on(op: Op, args: Sequence[Value], params: Params) -> Tensor:
    out = apply(op, args, params, False)
    x = args[1] if op is subtract else args[0]
    logits = _logits_of(x) if isinstance(x, Tensor) and x._logits else None
    if logits is None or len(logits.steps) == LONGEST:
        return out
    if op is subtract and not (logits.op is sigmoid and type(args[0]) in NUMBERS and args[0] == 1):
        return out
    if op is subtract and out.dtype != args[1].dtype:  # np.float64(1) - a
        logits = logits._replace(z=logits.z.astype(out.dtype))
    others = () if op is subtract else [_frozen(array) for array in args[1:]]
    z = logits.z if MODE.get().recording else logits.z.detach()
    steps, kept = (*logits.steps, (op, others, params)), logits.kept and (*logits.kept, {})
    out._logits = Logits(z, logits.op, logits.params, steps, kept)
    return out


def _logarithm(op: Op, args: Sequence[Value], params: Params) -> Tensor:
    a, logits = args[0], _logits_of(args[0])
    if logits is None or (op is log_loss and logits.op is softmax):
        return apply(op, args, params, False)
    if logits.op is softmax:
        out = logits.moved()
    elif op is log:
        out = -logit_loss(logits.moved(), 0 if logits.flipped else 1)
    else:
        z = logits.moved()
        out = apply(logit_loss, (-z if logits.flipped else z, args[1]), params)
    node = out._last
    if node.op is not None:
        labels, values = (node.inputs[1:], (node.saved or ())[2:]) if op is log_loss else ((), ())
        written = Node(node.value, node.requires_grad, op, (a._last, *labels), params)
        if a.requires_grad and node.saved:
            written.saved = (out._value, a._value, *values)
        node.written = Written(written, len(logits.steps))
    return out


sigmoid.intercept = softmax.intercept = _squash
subtract.intercept = reshape.intercept = transpose.intercept = getitem.intercept = _pass_on
log.intercept = log_loss.intercept = _logarithm
