"""Reads a picture back from its SVG, as text."""

import re
from collections import Counter
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

import nn
from autograd import Tensor, draw

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD_NAMES = [
    *["<w> <b>", "enc::w", "a|{b}", '"x"', "权重", "end\\", "</script>"],
    *["a & b", "&amp;", "\\N", "$title", "it's", "<!--", "]]>", "_0_", "g"],
]


def T(value, name=None):
    return Tensor(value, requires_grad=True, name=name)


def neuron():
    x1, x2, y = Tensor(2.0), Tensor(-1.0), Tensor(1.0)
    w1, w2, b = T(0.5), T(1.5), T(0.25)
    z = w1 * x1 + w2 * x2 + b
    a = nn.sigmoid(z)
    L = nn.binary_cross_entropy(a, y, reduction="none")
    return L, locals()


def network(sizes, activation="relu", examples=8):
    X = np.random.default_rng(0).normal(size=(examples, sizes[0]))
    model = nn.MLP(sizes, activation, rng=0)
    J = (model(X) ** 2).mean()
    return J, locals()


class Shape(NamedTuple):
    id: str
    kind: str
    texts: list[str]


class Read:
    def __init__(self, *args, **options):
        self.picture = draw(*args, **options)
        self.root = ElementTree.fromstring(self.picture.svg)
        self.shapes = [
            Shape(
                group.get("id"), group.get("class").split()[-1], [_text(t) for t in group.iter(f"{SVG}text")]
            )
            for group in self.root.iter(f"{SVG}g")
        ]
        [legend] = [shape.texts for shape in self.shapes if shape.id == "legend"]
        self.legend = " ".join(legend)

    def of_kind(self, *kinds):
        return [shape.texts for shape in self.shapes if shape.kind in kinds]

    def titles(self, *kinds):
        return [texts[0] for texts in self.of_kind(*kinds) if texts]

    def __getitem__(self, name):
        """The lines of the one card with this name."""
        [card] = [texts for texts in self.of_kind("parameter", "data", "intermediate") if texts[0] == name]
        return card[1:]

    def arrows(self):
        """How many forward arrows join each pair of titles."""
        title = {shape.id: shape.texts[0] for shape in self.shapes if shape.texts}
        ends = re.findall(r"(\w+) -> (\w+) \[id=n\d+ ", self.picture.dot)
        return Counter((title[source], title[target]) for source, target in ends)


def _text(element):
    return element.text.replace("\xa0", " ").strip()
