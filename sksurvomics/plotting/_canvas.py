"""Where a figure is drawn, its legend, and what a plotting function returns."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from sksurvomics.core.extras import require
from sksurvomics.core.output import atomic_path
from sksurvomics.plotting._axes import styled
from sksurvomics.plotting._style import TEXT, Style, mpl
from sksurvomics.plotting._text import LINE, fit_name, fit_names, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: What users pass as ``ax``.
Place: TypeAlias = "Axes | Figure | None"
#: A legend's entries: each one's name, and how it is drawn.
Keys: TypeAlias = Iterable[tuple[Any, Style]]

COLUMN, PAGE = 3.6, 7.2  # inches: a journal's single and double column
HAIRLINE = 0.001  # the height of a panel that only anchors a legend
_BOTH = ("left", "bottom")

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


class Legend:
    """Titles and entries outside the axes, in as many columns as fit in ``width`` inches.

    Attributes
    ----------
    height : float
        The inches that it needs, known before the figure is made.
    """

    def __init__(self, keys: Keys, width: float, titles: Sequence[str] = ()):
        keys, self.width = list(keys), width
        labels = fit_names([name for name, _ in keys], width - 0.3)
        widths = np.array([text_width(label) + 0.31 for label in labels])
        needed = {n: sum(widths[i::n].max() for i in range(n)) for n in range(1, len(keys) + 1)}
        self.n_columns = n = max((n for n in needed if needed[n] <= width + 0.1), default=1)
        # matplotlib fills columns, but people read rows.
        self.entries = [(labels[j], keys[j][1]) for i in range(n) for j in range(i, len(keys), n)]
        self.title = "\n".join(fit_name(title, 0.85 * width, 3) for title in titles if title)
        self.height = 0.16 * ceil(len(keys) / n) + LINE * len(self.title.splitlines())

    def draw(self, ax: "Axes", above: bool = True) -> Any:
        """Attach the legend to the top or bottom edge of ``ax``."""
        if not self.entries:
            return ax.set_title(self.title, loc="left", pad=4, fontweight="bold", **TEXT)
        legend = ax.legend(
            [mpl("lines").Line2D([], [], **style) for _, style in self.entries],
            [" "] * len(self.entries),  # matplotlib would hide a label that starts with "_"
            loc="lower left" if above else "upper left",
            bbox_to_anchor=(0, float(above)),
            borderaxespad=0.3 if above else 0,
            ncols=self.n_columns,
            fontsize=TEXT["fontsize"],
            alignment="left",
            frameon=False,
            borderpad=0,
            labelspacing=0.3,
            handlelength=1.3,
            handletextpad=0.4,
            columnspacing=1.0,
            title=self.title,
        )
        for text, (label, _) in zip(legend.get_texts(), self.entries, strict=True):
            text.set(text=label, **TEXT)
        legend.get_title().set(fontweight="bold", **TEXT)
        return legend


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
            share, spec = ax.get_position().width, ax.get_subplotspec()
            if spec and ax.figure.figure.get_layout_engine():
                ratios = np.array(spec.get_gridspec().get_width_ratios())
                share = max(share, ratios[spec.colspan].sum() / ratios.sum())
            self.width = share * ax.figure.bbox.width / ax.figure.dpi
        elif isinstance(ax, mpl("figure").Figure) and not ax.axes:
            self.width = float(ax.get_figwidth())
        elif ax is not None:
            raise TypeError(f"ax must be one Axes or an empty Figure, not {type(ax).__name__}.")

    def axes(
        self, height: float, keys: Keys = (), *titles: str, margin: float = 0.7, spines: Any = _BOTH
    ) -> Any:
        """Return the only panel, under its legend. The text beside it takes ``margin`` inches."""
        legend = Legend(keys, self.width - margin, titles)
        if self._is_axes:
            ax = styled(self.target, spines)
        else:
            ax = self.panel(self.grid(height + legend.height, [1], [1])[0, 0], spines)
        legend.draw(ax)
        return ax

    def grow(self, inches: float) -> None:
        """Make the figure taller, unless the plot has only an Axes in it."""
        if not self._is_axes:
            self.figure.set_figheight(self.figure.get_figheight() + inches)

    def grid(self, height: float, rows: Sequence[float], columns: Sequence[float]) -> Any:
        """Divide the space into cells of these relative sizes."""
        shape, ratios = (len(rows), len(columns)), {"height_ratios": rows, "width_ratios": columns}
        if not self._is_axes:
            self.figure = self.target or mpl("pyplot").figure()
            self.figure.set_size_inches(self.width, height)
            self.figure.set_layout_engine("constrained", w_pad=0.06, hspace=0, wspace=0)
            return self.figure.add_gridspec(*shape, **ratios)
        self.figure = self.target.figure
        self.target.set_axis_off()
        if spec := self.target.get_subplotspec():
            return spec.subgridspec(*shape, **ratios)
        left, bottom, right, top = self.target.get_position().extents
        edges = {"left": left, "bottom": bottom, "right": right, "top": top}
        return self.figure.add_gridspec(*shape, **ratios, **edges)

    def panel(self, cell: Any, spines: Sequence[str] = ()) -> Any:
        """Return a panel in a cell of the grid."""
        return styled(self.figure.add_subplot(cell), spines)

    def n_columns(self, n: int, inches: float) -> int:
        """Return how many of ``n`` panels this wide go in a row; four go two by two, not three."""
        most = max(int(self.width / inches), 1)
        return ceil(n / ceil(n / most))

    def tiles(self, titles: Sequence[str], n_columns: int, height: float, legend: Legend) -> Any:
        """Return a panel for each title, in rows under a shared legend."""
        n_rows = ceil(len(titles) / n_columns)
        total = n_rows * height + legend.height + 0.15
        grid = self.grid(total, [HAIRLINE] + [1] * n_rows, [1] * n_columns)
        legend.draw(self.panel(grid[0, :]))
        tiles, room = [], self.width / n_columns - (self.width - legend.width)  # the same margin
        for i, title in enumerate(fit_names(titles, 0.85 * room, 2)):
            tiles.append(self.panel(grid[n_columns + i], _BOTH))
            tiles[-1].set_title(title, loc="left", pad=4, fontweight="bold", **TEXT)
        return tiles


def _make_room(ax: Any) -> None:
    """Give a figure that nobody has laid out the layout that keeps labels inside it."""
    figure, spec = ax.figure.figure, ax.get_subplotspec()
    if spec is None or figure.get_layout_engine():
        return
    margins = spec.get_topmost_subplotspec().get_gridspec().get_subplot_params(figure)
    if vars(margins) == vars(mpl("figure").SubplotParams()):
        figure.set_layout_engine("constrained")
