"""Matplotlib figures. Import this module only to plot, since Matplotlib is optional."""

from __future__ import annotations

import os
from typing import Any

try:
    from matplotlib import pyplot
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plotting needs Matplotlib: pip install matplotlib") from error


class ShownOnce(Figure):
    """Jupyter shows a cell's last value, and then every open figure. This one closes when it is shown."""

    def _repr_mimebundle_(self, **_: object) -> None:
        if "inline" in pyplot.get_backend():
            pyplot.close(self)


def grid(rows: int, columns: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    """A figure, and its axes by row and column, each of this `size` in inches."""
    whole = size[0] * columns, size[1] * rows
    return pyplot.subplots(
        rows, columns, figsize=whole, layout="constrained", squeeze=False, FigureClass=ShownOnce
    )


def finished(figure: Figure, path: str | os.PathLike[str] | None) -> Figure:
    if path is not None:
        figure.savefig(path)
        pyplot.close(figure)
    return figure
