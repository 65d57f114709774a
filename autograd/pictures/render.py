"""From DOT to SVG, PNG and PDF, with the Graphviz that pygraphviz carries."""

from __future__ import annotations

import contextlib
import html
import json
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator

from .palette import COLOURS

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # the first three have the same widths
TEXT = re.compile(
    r'<text [^>]*?text-anchor="start" x="(?P<x>[^"]+)" (?P<rest>[^>]*?(?P<bold>font-weight="bold" )?'
    r'font-size="(?P<size>[^"]+)"[^>]*)>(?P<text>[^<]*)</text>'
)
# Fontconfig at a newer system's settings, and Pango on Windows when it lacks a font of the list.
FONT_NOISE = re.compile(rb"^Fontconfig|pango_font_description_get_family: assertion")
MAX_PNG_SIDE = 16_000  # pixels; Cairo cannot make a bitmap much larger
_GRAPHVIZ = threading.Lock()  # it keeps its state in globals


def render(dot: str, format: str, **attributes: str) -> bytes:
    try:
        import pygraphviz
    except ImportError as error:
        raise ImportError(
            "SVG, PNG, PDF and HTML pictures need pygraphviz: pip install pygraphviz. Where it has no wheel, "
            'as on Windows on Arm and in Pyodide, use .dot or .save("graph.dot"), which Graphviz can draw.'
        ) from error
    with _GRAPHVIZ, _without_font_warnings():
        graph = pygraphviz.AGraph(string=dot)
        graph.graph_attr.update(attributes)
        return bytes(graph.draw(format=format, prog="dot"))


def to_png(dot: str) -> bytes:
    """Two pixels to a point, for slides and dense screens."""
    inches = MAX_PNG_SIDE / 144
    return render(dot, "png", dpi="144", size=f"{inches},{inches}")


def to_svg(dot: str, description: str, follow_reader: bool) -> str:
    """An SVG that shrinks to fit its page and, if `follow_reader`, turns dark with the reader's system."""
    svg = _with_fixed_widths(render(dot, "svg").decode())
    # Graphviz's comments hold its version, and its titles would show our node ids as tooltips.
    svg = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    opening = re.match(r'<svg width="(\d+)pt" height="(\d+)pt"\s+(.*?)>', svg, flags=re.DOTALL)
    assert opening
    width, height, rest = opening.groups()
    return (
        f'<svg class="chainrule{" auto" * follow_reader}" width="{width}" height="{height}" {rest} '
        f'role="img" aria-label="{html.escape(description)}" style="max-width:100%;height:auto">'
        f"{_dark_style() if follow_reader else ''}{svg[opening.end() :]}"
    )


def _with_fixed_widths(svg: str) -> str:
    """Hold each text to the width that it was laid out with, whatever font the viewer has.

    It is also centred on its place, so that it grows evenly in a viewer that ignores `textLength`.
    """
    texts = list(dict.fromkeys(match.group("text", "size", "bold") for match in TEXT.finditer(svg)))
    widths = dict(zip(texts, _widths(texts), strict=True))

    def fixed(match: re.Match[str]) -> str:
        width = widths[match.group("text", "size", "bold")]
        return (
            f'<text xml:space="preserve" text-anchor="middle" x="{float(match["x"]) + width / 2:.2f}" '
            f'{match["rest"]} textLength="{width:.2f}" lengthAdjust="spacingAndGlyphs">{match["text"]}</text>'
        )

    return TEXT.sub(fixed, svg)


def _widths(texts: list[tuple[str, ...]]) -> list[float]:
    """Graphviz's SVG leaves out how wide it found each text, but its JSON tells."""
    rows = []
    for text, size, bold in texts:
        text = text.replace("\\", "\\\\")
        rows.append(
            f'<tr><td><font point-size="{size}">{f"<b>{text}</b>" if bold else text}</font></td></tr>'
        )
    dot = f'graph {{ texts [fontname="{FONT}" label=<<table>{"".join(rows)}</table>>] }}'
    [table] = json.loads(render(dot, "json"))["objects"]
    return [part["width"] for part in table["_ldraw_"] if part["op"] == "T"]


def _dark_style() -> str:
    rules = "".join(
        f'.chainrule.auto [{paint}="{light}"]{{{paint}:{dark}}}'
        for light, dark in COLOURS.values()
        for paint in ("fill", "stroke")
    )
    return f"\n<style>@media (prefers-color-scheme:dark){{{rules}}}</style>"


@contextlib.contextmanager
def _without_font_warnings() -> Iterator[None]:
    """The wheel's font libraries grumble, from C, and then do their job. Pass on everything else."""
    with tempfile.TemporaryFile() as caught:
        stderr = os.dup(2)
        os.dup2(caught.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            caught.seek(0)
            for line in caught:
                if line.strip() and not FONT_NOISE.search(line):
                    print(line.decode(errors="replace"), end="", file=sys.stderr)
