"""From the student's call to a report or an error."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...formulas.derivation import Derivation, derive
from ...formulas.naming import Graph
from ...graph import Node
from ...mode import using
from ...ops import OPS
from ...tensor import Tensor
from ...values import as_value
from ..arguments import plain
from ..problem import Array
from ..report import GradcheckInconclusive, failure, listed
from .keys import backward_order, line_of, node_of, spellings, with_aliases
from .marking import Answer, Mark, best_marks, count_wrong
from .replay import SOONER, Replay
from .report import BackwardError, BackwardReport, Line
from .slips import likely_slip


def check_backward(
    J: Tensor,
    gradients: Mapping[str, Any],
    names: Mapping[str, Any] | None = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
) -> BackwardReport:
    """Mark a backward pass that was written by hand, line by line. It changes no Tensor.

    J: the cost, from a forward pass on Tensors.
    gradients: your arrays, under keys such as "dZ2" and "dW2". Intermediates are per example or as `.grad`.
    names: where to look for the names of Tensors, usually `locals()`.
    rtol, atol: a line may be off by `atol` plus `rtol` (1e-5 by default) times its largest element.

    Returns a true report, or raises a `GradcheckError` whose `argument` is the first wrong key. That gives
    the right formula, both values and the likely slip, and its `report` has the marks for all lines.
    """
    __tracebackhide__ = True
    _validate(J, gradients, rtol, atol)
    names = with_aliases(gradients, Graph(J, names), names or {})
    derivation, graph = derive(J, names), Graph(J, names)
    nodes = {key: node_of(key, graph, names) for key in gradients}
    values = {key: _as_array(key, value) for key, value in gradients.items()}
    with np.errstate(all="ignore"), using(recording=True, watcher=None):
        replay = Replay(graph, set(nodes.values()))
        _require_finite(replay)
        if not np.allclose(replay.value(graph.root), plain(J), rtol=100 * np.finfo(J.dtype).eps, atol=0):
            raise ValueError(f"the forward pass cannot be repeated, for an input has changed since: {SOONER}")
        order = backward_order(graph, replay.uses)
        answers = [
            Answer(key, _meant(node, values[key], replay), values[key], _examples(node, graph, derivation))
            for key, node in sorted(nodes.items(), key=lambda item: order[item[1]])
        ]
        marks = best_marks(answers, replay, rtol, atol)
        for side in (-1, 1) if count_wrong(marks) else ():
            aside = Replay(graph, set(nodes.values()), side)
            others = best_marks(answers, aside, rtol, atol)
            if count_wrong(others) < count_wrong(marks) and np.isfinite(aside.value(graph.root)).all():
                marks, replay = others, aside
        per_example = [mark.answer.key for mark in marks if mark.scale > 1]
        as_in_grad = not per_example and any(answer.m > 1 for answer in answers)
        shown = (
            derive(J, names, per_example=False) if as_in_grad else derivation
        )  # in the student's convention
        formulas = {key: _formula(key, node, graph, shown) for key, node in nodes.items()}
        lines = {m.answer.key: _line(m, marks, formulas[m.answer.key], replay, derivation.m) for m in marks}
        notes = _notes(marks, nodes, replay, derivation)
        for mark in marks:
            if mark.status == "wrong":
                raise _error(mark, lines, per_example, notes + _advice(nodes, mark, lines, graph, shown))
    return BackwardReport(lines, per_example, notes)


def _validate(J: object, gradients: object, rtol: object, atol: object) -> None:
    if not isinstance(J, Tensor):
        raise TypeError(
            f"check_backward takes the cost as a Tensor, not {type(J).__name__}: run the forward pass on "
            "parameters made with Tensor(W, requires_grad=True)"
        )
    if J.size != 1:
        raise ValueError(
            f"the cost must be one number, and this has shape {J.shape}: take its mean or its sum"
        )
    if not isinstance(gradients, Mapping) or not all(isinstance(key, str) for key in gradients):
        raise TypeError('gradients must be a dict with names for keys, such as {"dW": dW, "db": db}')
    if not gradients:
        raise ValueError("there is nothing to check: gradients is empty")
    for name, value in (("rtol", 0 if rtol is None else rtol), ("atol", atol)):
        if not (isinstance(value, numbers.Real) and 0 <= float(value) < np.inf):
            raise ValueError(f"{name} must be a number from 0 up, not {value!r}")


def _as_array(key: str, value: Any) -> Array:
    try:
        return np.asarray(as_value(plain(value)))
    except (TypeError, ValueError):
        shown = "None" if value is None else f"this {type(value).__name__}"
        raise TypeError(f"{key} must be a number or an array of numbers, not {shown}") from None


def _require_finite(replay: Replay) -> None:
    graph = replay.graph
    if np.isfinite(replay.value(graph.root)).all():
        return
    spoilt = [x for x in graph.nodes if x.dtype.kind == "f" and not np.isfinite(replay.value(x)).all()]
    node, named = spoilt[0], next((x for x in spoilt if x in graph.names), spoilt[0])
    why = {
        OPS["exp"]: "exp overflows. Write np.tanh or nn.sigmoid, and not their formulas in exponentials",
        OPS["log"]: "it takes the log of 0 or less. For a log loss, write nn.binary_cross_entropy",
        None: "an input holds one",
    }.get(node.op) or f"it comes from {node.op and node.op.name}"
    raise GradcheckInconclusive(f"the forward pass gives NaN or infinity in {replay.name(named)}: {why}")


def _meant(node: Node, value: Array, replay: Replay) -> Node:
    """After `A = A * mask / keep`, courses also write `dA = dA * mask / keep`: that is of the earlier `A`."""
    earlier, dropped = node, np.zeros(node.shape, bool)
    while (found := replay.scaled_input(earlier)) and found[0].op and found[0] not in replay.graph.names:
        earlier, dropped = found[0], dropped | (found[1] == 0)
    masked = value.shape == node.shape and not value[dropped].any()
    return earlier if masked and replay.gradients[node][dropped].any() else node


def _examples(node: Node, graph: Graph, derivation: Derivation) -> int:
    line, m = line_of(node, graph, derivation), derivation.m or 1
    if line:
        return m if line in derivation.per_example else 1
    return m if m in node.shape and (node.op or not node.requires_grad) else 1


def _formula(key: str, node: Node, graph: Graph, derivation: Derivation) -> str | None:
    line = line_of(node, graph, derivation)
    return f"{key} = {derivation[line]}" if line else None


def _line(mark: Mark, marks: list[Mark], formula: str | None, replay: Replay, m: int | None) -> Line:
    cause = likely_slip(mark, marks, replay, m) if mark.status == "wrong" else None
    first = mark is next((other for other in marks if other.status == "wrong"), None)
    remark = {
        "right": "right",
        "wrong": "wrong" if first else "wrong in itself" + (f": {cause}" if cause else ""),
        "inherited": f"inherits the error of {listed(mark.sources)}",
        "undecided": f"off, perhaps only because of {listed(mark.sources)}",
    }[mark.status]
    return Line(mark.status, remark, formula, cause)


def _notes(marks: list[Mark], nodes: dict[str, Node], replay: Replay, derivation: Derivation) -> list[str]:
    def keys(chosen: list[Mark]) -> str:
        return f"{listed([mark.answer.key for mark in chosen])} {'is' if len(chosen) == 1 else 'are'}"

    notes = []
    if chosen := [mark for mark in marks if mark.scale > 1]:
        notes.append(f"{keys(chosen)} per example: m = {derivation.m} times the Tensor's .grad.")
    if chosen := [mark for mark in marks if mark.scale < mark.answer.m]:
        text = f"{keys(chosen)} as in .grad, with 1 / m inside."
        is_mixed = bool(notes and count_wrong(marks))
        notes.append(text + " The formulas take intermediates per example." * is_mixed)
    if chosen := [mark for mark in marks if mark.answer.node is not nodes[mark.answer.key]]:
        notes.append(f"{keys(chosen)} taken before dropout, so with the mask and its rescaling applied.")
    if chosen := [mark for mark in marks if mark.decimals and mark.status == "right"]:
        notes.append(f"{keys(chosen)} rounded, and right to a unit in the last decimal place.")
    if chosen := [mark for mark in marks if not np.isfinite(mark.right).all()]:
        notes.append(f"{keys(chosen)} not checked where the true gradient is NaN or infinite.")
    if replay.side:
        notes.append(
            f"At a kink such as ReLU's, the slope is that on the {'left' if replay.side < 0 else 'right'}."
        )
    return notes


def _advice(
    nodes: dict[str, Node], mark: Mark, lines: dict[str, Line], graph: Graph, derivation: Derivation
) -> list[str]:
    """On what the right formula uses: lines that were not handed in, and names that `derive` made up."""
    theirs = {line_of(node, graph, derivation): node for node in graph.names}
    known = {spelling for name in graph.names.values() for spelling in spellings(name)}
    texts = [(lines[mark.answer.key].formula or "").partition("=")[2]]
    missing: list[str] = []
    made_up: list[str] = []
    for text in texts:
        for word in re.findall(r"\w+", text):
            if word in theirs and theirs[word] not in nodes.values():
                missing.append(word)
            elif word in derivation and word not in (*theirs, *known, *made_up, "m") and len(made_up) < 6:
                made_up.append(word)
                texts.append(derivation[word])
    notes = [f"In the formula, {word} = {derivation[word]}." for word in made_up]
    return notes + [f"The slip may lie in {word}: hand that in too." for word in dict.fromkeys(missing)]


def _error(mark: Mark, lines: dict[str, Line], per_example: list[str], notes: list[str]) -> BackwardError:
    key, given, line = mark.answer.key, mark.answer.value, lines[mark.answer.key]
    facts: dict[str, object] = {"argument": key, "cause": line.cause, "formula": line.formula}
    rows = {"should be": line.formula}
    if mark.answer.fits:
        found = mark.against(mark.right)
        worst = np.argmax(np.where(found.off, np.nan_to_num(abs(found.given - found.right), nan=np.inf), -1))
        index = tuple(map(int, np.unravel_index(found.members[worst], mark.right.shape)))
        label = key + (str(list(index)) if index else "")
        facts |= {
            "index": index,
            "analytic": float(found.given[worst]),
            "numerical": float(found.right[worst]),
        }
        rows["yours"], rows["right"] = (f"{label} = {x[worst]:.7g}" for x in (found.given, found.right))
        rows["elements off"] = f"{found.off.sum():,} of {given.size:,}" if index else None
    else:
        rows["yours"], rows["right"] = (f"shape {x.shape}: {_glimpse(x)}" for x in (given, mark.right))
    finding = str(failure(f"{key} is the first wrong line", rows | {"likely cause": line.cause}))
    report = BackwardReport(lines, per_example, notes, finding)
    error = BackwardError(str(report))
    wrong = tuple(key for key, line in lines.items() if line.status == "wrong")
    vars(error).update(facts, report=report, arguments=wrong)
    return error


def _glimpse(x: Array) -> str:
    return ", ".join(f"{value:.4g}" for value in x.flat[:4]) + (", ..." if x.size > 4 else "")
