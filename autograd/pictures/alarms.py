"""Which values and gradients a picture flags: those that harm a result, or a parameter's gradient.

The `-inf` of an attention mask is harmless, since the softmax after it is finite. So is the zero gradient
of the mean inside a variance, since the gradient reaches the parameters by another path.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from ..graph import Node, ancestors
from ..ops import Value
from . import readings
from .steps import Steps


class Alarms:
    """`values` and `gradients` say "NaN" or "infinite" of each harmful one. `vanishing` has the tiny ones."""

    def __init__(self, steps: Steps, gradient: Callable[[Node], Value], threshold: float) -> None:
        self._graph, self._uses = steps.graph, steps.uses
        # An operation with several results is judged by each of them, so its own numbers count as unknown.
        values = {x: None if x in steps.fields else x.known_value() for x in self._graph.nodes}
        grads = {x: None if x in steps.fields else gradient(x) for x in self._graph.nodes if x.requires_grad}
        self._unknown = {x for x, grad in grads.items() if grad is None}
        parameters = [x for x in grads if x.op is None]

        faults = {x: fault for x, grad in grads.items() if (fault := readings.fault(grad))}
        self.gradients = {x: faults[x] for x in self._on_the_way_to(parameters, set(faults))}
        self.values = self._harmful(values)

        known = {x: grad for x, grad in grads.items() if grad is not None and grad.size}
        tiny = {x for x, grad in known.items() if readings.norm(grad) < threshold}
        faint = self._with_released(tiny)
        starved = [x for x in parameters if x in tiny and not self._cancels(x, faint)]
        self.vanishing = self._on_the_way_to(starved, tiny)

    def _on_the_way_to(self, parameters: list[Node], suspects: set[Node]) -> set[Node]:
        """The `suspects` from which a gradient flows, through other suspects, into one of `parameters`."""
        reached = ancestors(
            [x for x in parameters if x in suspects],
            lambda node: [x for x in self._uses[node] if x in suspects or x in self._unknown],
        )
        return suspects.intersection(reached)

    def _harmful(self, values: dict[Node, Value]) -> dict[Node, str]:
        """The values that spread to a result, or go into a step at which a gradient first goes wrong."""
        inputs = self._graph.inputs
        faults = {x: readings.fault(value) for x, value in values.items()}

        def causes(node: Node) -> list[Node]:
            faulty = [x for x in inputs[node] if faults[x] == "NaN"] or [x for x in inputs[node] if faults[x]]
            return faulty + [x for x in inputs[node] if values[x] is None]

        steps = {use for x in self.gradients for use in self._uses[x]} - self._unknown - set(self.gradients)
        ends = [*self._graph.roots, *[x for step in steps for x in (step, *inputs[step])]]
        return {x: faults[x] for x in ancestors([x for x in ends if faults[x]], causes) if faults[x]}

    def _with_released(self, tiny: set[Node]) -> set[Node]:
        """`tiny`, and the nodes whose gradient is gone but left only tiny ones on their inputs."""
        faint = set(tiny)
        for node, inputs in self._graph.inputs.items():
            if node in self._unknown and all(x in faint for x in inputs if x.requires_grad):
                faint.add(node)
        return faint

    def _cancels(self, parameter: Node, faint: set[Node]) -> bool:
        """Whether a healthy gradient does reach it, and only adds up to nothing over many entries.

        That is so at a minimum, and for a bias that batch norm or a softmax takes out again.
        """
        copies = ancestors([parameter], lambda x: [y for y in self._uses[x] if y.op and y.op.kind == "move"])
        size = math.prod(parameter.shape)
        return any(
            use.requires_grad and use not in faint and math.prod(use.shape) > size
            for copy in copies
            for use in self._uses[copy]
        )
