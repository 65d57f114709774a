"""Finds the neurons, layers and examples of a network that is written in scalars, without Modules."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph import Node
from ..ops.arithmetic import add, multiply
from .folding import Layer
from .steps import Steps


@dataclass
class Neuron:
    """The steps `start:summed` are a weighted sum of `operands`, and `summed:stop` its activation."""

    start: int
    summed: int
    stop: int
    operands: set[object]
    level: int = 1  # one more than that of the neurons which feed it


def network_in(steps: Steps) -> list[Layer]:
    """The groups, each before those inside it; none unless some layer has several neurons."""
    layers: list[list[Neuron]] = []
    for neuron in _neurons(steps):
        last = layers[-1][-1] if layers else None
        if (
            last
            and (last.stop, last.level) == (neuron.start, neuron.level)
            and last.operands & neuron.operands
        ):
            layers[-1].append(neuron)
        else:
            layers.append([neuron])
    if all(len(layer) == 1 for layer in layers):
        return []

    examples: list[list[list[Neuron]]] = []
    for layer in layers:
        if not examples or layer[0].level <= examples[-1][-1][0].level:
            examples.append([])
        examples[-1].append(layer)
    several = len(examples) > 1 and all(example[0][0].level == 1 for example in examples)

    groups = []
    for number, example in enumerate(examples, 1):
        if several:
            groups.append(Layer(example[0][0].start, example[-1][-1].stop, "example", 0, number))
        for layer in example:
            groups.append(Layer(layer[0].start, layer[-1].stop, "layer", several, layer[0].level))
            groups += [Layer(x.start, x.stop, "neuron", several + 1, i) for i, x in enumerate(layer, 1)]
    return groups


def _neurons(steps: Steps) -> list[Neuron]:
    nodes, inputs = steps.nodes, steps.graph.inputs
    neurons = _weighted_sums(steps)
    by_result: dict[object, Neuron] = {}
    for neuron, limit in zip(neurons, [x.start for x in neurons[1:]] + [len(nodes)]):
        inside = {nodes[neuron.summed - 1]}
        while neuron.stop < limit and all(
            x in inside or steps.graph.is_number(x) for x in inputs[nodes[neuron.stop]]
        ):
            inside.add(nodes[neuron.stop])
            neuron.stop += 1
        neuron.level += max((by_result[x].level for x in neuron.operands if x in by_result), default=0)
        by_result[nodes[neuron.stop - 1]] = neuron

    # What follows an output neuron runs on into the loss. Its activation is a hidden one, or one function.
    hidden = {x for neuron in neurons for x in neuron.operands if x in by_result}
    activations = {tuple(x.op for x in nodes[n.summed : n.stop]) for n in map(by_result.__getitem__, hidden)}
    for neuron in [neuron for result, neuron in by_result.items() if result not in hidden]:
        after = nodes[neuron.summed : neuron.stop]
        lengths = [len(ops) for ops in activations if tuple(x.op for x in after[: len(ops)]) == ops]
        neuron.stop = neuron.summed + max([bool(after) and len(inputs[after[0]]) == 1, *lengths])
    return neurons


def _weighted_sums(steps: Steps) -> list[Neuron]:
    """The largest sums of products with parameters whose steps ran one after another."""
    inputs = steps.graph.inputs
    sizes: dict[Node, int] = {}  # the steps in each product, or sum of products
    sums: list[tuple[int, int]] = []
    for stop, node in enumerate(steps.nodes, 1):
        operands = inputs[node]
        if node.shape:
            continue
        if node.op is multiply and len(set(operands)) == 2:
            if any(x.op is None and x.requires_grad for x in operands):
                sizes[node] = 1
        elif node.op is add and all(
            x.op is None or (x in sizes and len(steps.uses[x]) == 1) for x in operands
        ):
            sizes[node] = 1 + sum(sizes.get(x, 0) for x in operands)
            start = stop - sizes[node]
            while sums and sums[-1][1] > start:
                sums.pop()
            sums.append((start, stop))

    neurons = []
    for start, stop in sums:
        nodes = steps.nodes[start:stop]
        inside = set(nodes)
        factors = [x for node in nodes if node.op is multiply for x in inputs[node]]
        if factors and all(set(steps.uses[node]) <= inside for node in nodes[:-1]):
            # Each use of a bare number has a leaf of its own, so those are told by their values.
            shared = {steps.name(x) if steps.graph.is_number(x) else x for x in factors}
            neurons.append(Neuron(start, stop, stop, set(shared)))
    return neurons
