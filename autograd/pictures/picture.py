"""`draw`: a picture of the graph that led to a Tensor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

from ..formulas.naming import Graph, Results
from ..mode import MODE
from .dot import to_dot
from .items import Stage
from .notation import visible
from .palette import DARK, LIGHT
from .render import render, to_png, to_svg
from .rows import PAGE_WIDTH, rows_for_a_slide, rows_of
from .scene import Options, Scene
from .walkthrough import Layout, Page, to_html

Theme = Literal["auto", "light", "dark"]
Width = float | Literal["auto"] | None


def draw(
    t: Results,
    names: Mapping[str, Any] | None = None,
    *,
    backward: bool = False,
    depth: int | None = None,
    max_steps: int | None = 40,
    only_named: bool = False,
    width: Width = "auto",
    theme: Theme = "auto",
    vanishing: float = 1e-6,
) -> Picture:
    """A picture of how `t` was computed, with the gradients if `backward()` has run. It changes no Tensor.

    t: a Tensor, or a tuple, list or dict of them.
    names: where to look for the names of Tensors and arrays, usually `locals()`.
    backward: add the backward pass, as arrows labelled with their local derivatives.
    depth: how many levels of Modules to open; those below are one block each. None opens all.
    max_steps: fold a graph that has more operations than this. None draws them all, however slowly.
    only_named: give no card to an intermediate value without a name, but write it into the next step.
    width: break the picture into rows of about this many pixels. None keeps it in one. "auto" is as wide as
        a notebook or, if `depth` is given and that would be too tall, as a slide.
    theme: "light", "dark", or "auto", which is light but lets an SVG follow the reader's system.
    vanishing: flag a gradient whose norm is below this.
    """
    if MODE.get().tracer:
        raise RuntimeError("draw needs real values, which jit does not have: call it outside the function")
    for what, value, kind, least in [
        ("depth", depth, Integral, 0),
        ("max_steps", max_steps, Integral, 1),
        ("width", None if width == "auto" else width, Real, 1),
    ]:
        if value is not None and not (isinstance(value, kind) and value >= least):
            number = "a whole number" if kind is Integral else "a number"
            raise ValueError(f"{what} must be {number} of at least {least}, or None, not {value!r}")
    if not (isinstance(vanishing, int | float) and vanishing >= 0):
        raise ValueError(f"vanishing must be a number of at least 0, not {vanishing!r}")
    if theme not in ("auto", "light", "dark"):
        raise ValueError(f'theme must be "auto", "light" or "dark", not {theme!r}')
    options = Options(bool(backward), depth, max_steps, bool(only_named), vanishing)
    return Picture(Graph(t, names), options, width, theme)


class Picture:
    """What `draw` returns: `.svg`, `.dot` and `.html` as text, and `.save(path)`. Jupyter shows it."""

    def __init__(self, graph: Graph, options: Options, width: Width, theme: Theme) -> None:
        self._scene, self._width, self._theme = Scene(graph, options), width, theme
        self._title = visible(", ".join(result.title for result in self._scene.results))
        self._colours = DARK if theme == "dark" else LIGHT
        self.dot = to_dot(self._scene, self._rows(self._scene), self._colours)

    @cached_property
    def svg(self) -> str:
        """The picture, as the text of an SVG file."""
        return self._to_svg(self.dot)

    @cached_property
    def html(self) -> Page:
        """One page, which needs no network, that steps through both passes. Jupyter shows it inline."""
        scene = self._scene
        if not scene.options.backward:
            scene = Scene(scene.graph, replace(scene.options, backward=True))

        def layout(rows: list[list[Stage]], down: bool) -> Layout:
            return Layout(self._to_svg(to_dot(scene, rows, self._colours, whole_rows=True, down=down)), rows)

        wide = layout(self._rows(scene), down=False)
        narrow = layout([[stage] for stage in scene.stages] or [[]], down=True)
        return to_html(scene, self._title, wide, narrow, self._theme)

    def _rows(self, scene: Scene) -> list[list[Stage]]:
        if not isinstance(self._width, str):
            return rows_of(scene.stages, self._width)
        return (
            rows_of(scene.stages, PAGE_WIDTH)
            if scene.options.depth is None
            else rows_for_a_slide(scene.stages)
        )

    def _to_svg(self, dot: str) -> str:
        return to_svg(dot, f"The computation graph of {self._title}", follow_reader=self._theme == "auto")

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
        return f'<picture of {self._title}: write it to a file with .save("graph.svg")>'
