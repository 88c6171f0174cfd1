"""Where a figure is drawn, and what a plotting function returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from sksurvomics.core.extras import require
from sksurvomics.core.output import atomic_path
from sksurvomics.plotting._style import Legend, mpl, style_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: What users pass as ``ax``.
Place: TypeAlias = "Axes | Figure | None"

COLUMN, PAGE = 3.6, 7.2  # inches: a journal's single and double column
HAIRLINE = 0.001  # the height of a panel that only anchors a legend

# Text stays editable, and neither a date nor a random ID makes two equal figures differ.
_SAVING = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "sksurvomics"}
_METADATA = {
    "pdf": {"CreationDate": None},
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "png": {},
}


@dataclass(repr=False)
class Display:
    """A drawn figure.

    Attributes
    ----------
    axes_ : dict of str to Axes
        The panels, by name; the main one comes first.
    artists_ : dict
        The lines, bars and points, by what they show.
    data_ : DataFrame
        The numbers that were drawn. Its ``attrs`` hold any test's result.
    """

    axes_: dict[str, Any]
    artists_: dict[str, Any]
    data_: pd.DataFrame

    @property
    def ax_(self) -> Any:
        """The main panel."""
        return next(iter(self.axes_.values()))

    @property
    def figure_(self) -> Any:
        """The matplotlib figure."""
        return self.ax_.figure.figure  # the first may be a subfigure

    def save(self, path: str | os.PathLike[str], dpi: int = 300) -> Path:
        """Write the figure, with editable text in PDF and SVG.

        Parameters
        ----------
        path : path
            Ends in ``.pdf``, ``.svg`` or ``.png``.
        dpi : int, default=300
            Resolution of a PNG, and of dense clouds of points in the other formats.

        Returns
        -------
        Path
        """
        kind = Path(path).suffix.lower().removeprefix(".")
        if kind not in _METADATA:
            raise ValueError(f"End the name {os.fspath(path)!r} in .pdf, .svg or .png.")
        with atomic_path(path) as draft:
            write_figure(self.figure_, draft, kind, dpi)
        return Path(path).expanduser()

    def __repr__(self) -> str:
        return f"Display({len(self.axes_)} panel(s))"


def write_figure(figure: Any, target: Path | IO[bytes], kind: str, dpi: int) -> None:
    """Save a figure in one of the supported formats."""
    with require("matplotlib", "plot").rc_context(_SAVING):
        figure.savefig(target, format=kind, dpi=dpi, metadata=_METADATA[kind])


class Canvas:
    """The space for a plot: a user's Axes, a user's empty Figure, or a new pyplot figure.

    A Figure keeps its width and gets the height that the plot needs; an Axes keeps both.

    Attributes
    ----------
    width : float
        In inches. Plots fit their labels and columns to it.
    """

    def __init__(self, ax: Any, width: float = COLUMN):
        self.target, self.width = ax, width
        self._is_axes = isinstance(ax, mpl("axes").Axes)
        if self._is_axes:
            _make_room(ax)
            # A layout engine gives the gaps between a grid's cells to their labels.
            share = ax.get_position().width
            if (spec := ax.get_subplotspec()) and ax.figure.figure.get_layout_engine():
                ratios = np.array(spec.get_gridspec().get_width_ratios())
                share = max(share, ratios[spec.colspan].sum() / ratios.sum())
            self.width = share * ax.figure.bbox.width / ax.figure.dpi
        elif isinstance(ax, mpl("figure").Figure) and not ax.axes:
            self.width = float(ax.get_figwidth())
        elif ax is not None:
            raise TypeError(f"ax must be one Axes or an empty Figure, not {type(ax).__name__}.")

    def axes(self, height: float, spines: Sequence[str] = ("left", "bottom")) -> Any:
        """Return the only panel."""
        ax = self.target if self._is_axes else self.panel(self.grid(height, [1], [1])[0, 0])
        style_axes(ax, spines)
        return ax

    def grid(self, height: float, rows: Sequence[float], columns: Sequence[float]) -> Any:
        """Divide the space into cells of these relative sizes."""
        shape = {"nrows": len(rows), "ncols": len(columns)}
        ratios = {"height_ratios": rows, "width_ratios": columns}
        if not self._is_axes:
            self.figure = self.target or mpl("pyplot").figure()
            self.figure.set_size_inches(self.width, height)
            self.figure.set_layout_engine("constrained", w_pad=0.06, hspace=0, wspace=0)
            return self.figure.add_gridspec(**shape, **ratios)
        self.figure = self.target.figure
        self.target.set_axis_off()
        if spec := self.target.get_subplotspec():
            return spec.subgridspec(**shape, **ratios)
        left, bottom, right, top = self.target.get_position().extents
        edges = {"left": left, "bottom": bottom, "right": right, "top": top}
        return self.figure.add_gridspec(**shape, **ratios, **edges)

    def panel(self, cell: Any, spines: Sequence[str] = ("left", "bottom")) -> Any:
        """Return a panel in a cell of the grid."""
        ax = self.figure.add_subplot(cell)
        style_axes(ax, spines)
        return ax

    def blank_panel(self, cell: Any) -> Any:
        """Return a panel with no spines or ticks."""
        ax = self.panel(cell, spines=())
        ax.set(xticks=[], yticks=[])
        return ax

    def tiles(self, n: int, n_columns: int, height: float, legend: Legend) -> list[Any]:
        """Return ``n`` panels of one height, in rows under a shared legend."""
        n_rows = -(-n // n_columns)
        total = n_rows * height + legend.height + 0.15
        grid = self.grid(total, [HAIRLINE] + [1] * n_rows, [1] * n_columns)
        legend.draw(self.blank_panel(grid[0, :]))
        return [self.panel(grid[1 + i // n_columns, i % n_columns]) for i in range(n)]


def _make_room(ax: Any) -> None:
    """Give a figure that nobody has laid out the layout that keeps labels inside it."""
    figure, spec = ax.figure.figure, ax.get_subplotspec()
    if spec is None or figure.get_layout_engine():
        return
    margins = spec.get_topmost_subplotspec().get_gridspec().get_subplot_params(figure)
    if vars(margins) == vars(mpl("figure").SubplotParams()):
        figure.set_layout_engine("constrained")
