"""The page that steps through a scene."""

from __future__ import annotations

import html
import json
from dataclasses import asdict
from importlib import resources
from string import Template
from typing import NamedTuple

from .frames import frames
from .items import Stage
from .notation import visible
from .palette import DARK, LIGHT
from .scene import Scene

INLINE_HEIGHT = 640  # pixels


class Layout(NamedTuple):
    svg: str
    rows: list[list[Stage]]


class Page(str):
    """The text of an HTML page. Jupyter shows it in a frame, which keeps its keys and styles to itself."""

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        style = f"width:100%;height:{INLINE_HEIGHT}px;border:0"
        frame = f'<iframe title="Step by step" style="{style}" srcdoc="{html.escape(self)}"></iframe>'
        return {"text/html": frame, "text/plain": "<a page that steps through a graph>"}


def to_html(scene: Scene, title: str, wide: Layout, narrow: Layout, theme: str) -> Page:
    """`wide` is the picture for a desktop or a projector, and `narrow` the one for a phone."""
    steps = frames(scene)
    for frame in steps:
        frame.lines, frame.table = list(map(visible, frame.lines)), list(map(visible, frame.table))
    items = [*scene.results, *[item for stage in scene.stages for item in stage.items()]]
    layouts = {"wide": wide, "narrow": narrow}
    drawing = {
        "roles": {item.id: [role for role, _ in item.lines] for item in items if item.kind != "derivative"},
        "rows": {
            name: {stage.item.id: number for number, row in enumerate(layout.rows) for stage in row}
            for name, layout in layouts.items()
        },
    }
    colours = DARK if theme == "dark" else LIGHT
    page = Template(resources.files(__package__).joinpath("walkthrough.html").read_text("utf-8"))
    return Page(
        page.substitute(
            title=html.escape(title),
            wide=wide.svg,
            narrow=narrow.svg,
            frames=_json([asdict(frame) for frame in steps]),
            drawing=_json(drawing),
            colours=_variables(colours),
            dark_colours=_variables(DARK if theme == "auto" else colours),
        )
    )


def _json(data: object) -> str:
    return json.dumps(data).replace("<", "\\u003c")  # never `</script>`


def _variables(colours: dict[str, str]) -> str:
    return " ".join(f"--{role.replace(' ', '-')}: {colour};" for role, colour in colours.items())
