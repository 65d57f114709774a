"""What `check_backward` returns or raises, as text and for Jupyter."""

from __future__ import annotations

import html
from dataclasses import dataclass

from ..report import GradcheckError

COLOURS = {"right": "#009e73", "wrong": "#d55e00", "inherited": "#b8860b", "undecided": "#808080"}


@dataclass(frozen=True)
class Line:
    status: str  # "right", "wrong" in itself, "inherited", or "undecided" after a line of the wrong shape
    remark: str  # the same in words, with the likely slip
    formula: str | None  # the right one, as `derive` prints it
    cause: str | None


@dataclass(frozen=True, repr=False)
class BackwardReport:
    """The marks for a backward pass. It is true if every line is right."""

    lines: dict[str, Line]  # by key, in backward order
    per_example: list[str]  # the keys that were found to be m times their Tensor's `.grad`
    notes: list[str]
    finding: str = ""  # on the first wrong line

    def __bool__(self) -> bool:
        return all(line.status == "right" for line in self.lines.values())

    @property
    def _head(self) -> str:
        return self.finding or "check_backward passed: every line is right"

    def __repr__(self) -> str:
        width = max(map(len, self.lines))
        rows = [f"  {key:<{width}}  {line.remark}" for key, line in self.lines.items()]
        return "\n".join([self._head, *(["line by line:"] if self.finding else []), *rows, *self.notes])

    def _repr_html_(self) -> str:
        def cell(text: str, style: str = "") -> str:
            return f'<td style="text-align: left; {style}">{html.escape(text)}</td>'

        code = "font-family: monospace"
        rows = [
            cell(key, code)
            + cell(line.remark, f"color: {COLOURS[line.status]}")
            + cell(line.formula or "", code)
            for key, line in self.lines.items()
        ]
        heads = "".join(f'<th style="text-align: left">{h}</th>' for h in ("line", "mark", "right formula"))
        table = "".join(f"<tr>{row}</tr>" for row in (heads, *rows))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return (
            f'<pre style="white-space: pre-wrap">{html.escape(self._head)}</pre><table>{table}</table>{notes}'
        )


class BackwardError(GradcheckError):
    """A line of a backward pass is wrong. `report` has the marks for all lines."""

    report: BackwardReport
    formula: str | None = None

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows this in place of a traceback, which would only lead into the checker."""
        return f"GradcheckError: {self}".splitlines()
