"""`draw`: a picture of the graph that led to a Tensor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

from ..formulas.naming import Graph
from ..mode import MODE
from ..tensor import Tensor
from .dot import to_dot
from .notation import visible
from .palette import DARK, LIGHT
from .render import render, to_png, to_svg
from .scene import Options, Scene

Theme = Literal["auto", "light", "dark"]


def draw(
    t: Tensor,
    names: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    depth: int | None = None,
    max_steps: int | None = 40,
    width: float | None = 830,
    theme: Theme = "auto",
    vanishing: float = 1e-6,
) -> Picture:
    """A picture of how `t` was computed, with the gradients if `backward()` has run. It changes no Tensor.

    names: where to look for the names of Tensors and arrays, usually `locals()`.
    backward: add the backward pass, as arrows labelled with their local derivatives.
    depth: how many levels of Modules to open; those below are one block each. None opens all.
    max_steps: fold a graph that has more operations than this. None draws them all, however slowly.
    width: break the picture into rows of about this many pixels. None keeps it in one.
    theme: "light", "dark", or "auto", which is light but lets an SVG follow the reader's system.
    vanishing: flag a gradient whose norm is below this.
    """
    if MODE.get().tracer:
        raise RuntimeError("draw needs real values, which jit does not have: call it outside the function")
    for what, value, kind, least in [
        ("depth", depth, Integral, 0),
        ("max_steps", max_steps, Integral, 1),
        ("width", width, Real, 1),
    ]:
        if value is not None and not (isinstance(value, kind) and value >= least):
            number = "a whole number" if kind is Integral else "a number"
            raise ValueError(f"{what} must be {number} of at least {least}, or None, not {value!r}")
    if not (isinstance(vanishing, int | float) and vanishing >= 0):
        raise ValueError(f"vanishing must be a number of at least 0, not {vanishing!r}")
    if theme not in ("auto", "light", "dark"):
        raise ValueError(f'theme must be "auto", "light" or "dark", not {theme!r}')
    return Picture(Graph(t, names), Options(bool(backward), depth, max_steps, vanishing), width, theme)


class Picture:
    """What `draw` returns: `.svg`, `.dot` and `.html` as text, and `.save(path)`. Jupyter shows it."""

    def __init__(self, graph: Graph, options: Options, width: float | None, theme: Theme) -> None:
        self._scene, self._width, self._theme = Scene(graph, options), width, theme
        self.dot = to_dot(self._scene, DARK if theme == "dark" else LIGHT, width)

    @cached_property
    def svg(self) -> str:
        description = f"The computation graph of {visible(self._scene.result.title)}"
        return to_svg(self.dot, description, follow_reader=self._theme == "auto")

    @cached_property
    def html(self) -> str:
        """One page, which needs no network, that steps through the forward and the backward pass."""
        from .walkthrough import to_html

        scene = self._scene
        both_ways = self
        if not scene.options.backward:
            both_ways = Picture(scene.graph, replace(scene.options, backward=True), self._width, self._theme)
        return to_html(both_ways._scene, both_ways.svg, self._theme)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf, .dot or .html file, and any folders that it needs. Return its path."""
        contents: dict[str, Callable[[], bytes]] = {
            ".svg": lambda: self.svg.encode(),
            ".png": lambda: to_png(self.dot),
            ".pdf": lambda: render(self.dot, "pdf"),
            ".dot": lambda: self.dot.encode(),
            ".html": lambda: self.html.encode(),
        }
        file = Path(path).expanduser()
        if file.suffix.lower() not in contents:
            raise ValueError(f"cannot tell how to save {str(file)!r}: end it in one of {', '.join(contents)}")
        data = contents[file.suffix.lower()]()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        return file

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f'<picture of {self._scene.result.title}: write it to a file with .save("graph.svg")>'
