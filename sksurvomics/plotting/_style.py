"""The one style: colours, type, and labels in which users' names stay text.

It is applied to each artist, so matplotlib's settings are never touched.
"""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sksurvomics.core.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
INK, GREY, FAINT = "#222222", "#808080", "#E6E6E6"
PALETTE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY)

FONT_SIZE = 8
LINE = 0.14  # inches that a line of text takes
LITERAL = {"parse_math": False, "usetex": False}
TEXT: dict[str, Any] = {"fontsize": FONT_SIZE, "color": INK, **LITERAL}
REFERENCE: dict[str, Any] = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 0.8}


def mpl(module: str) -> Any:
    """Import a part of matplotlib, once something is drawn."""
    return require(f"matplotlib.{module}", "plot")


def colormap(*colors: str) -> Any:
    """Return a gradient through ``colors``; by default blue for low and red for high."""
    return mpl("colors").LinearSegmentedColormap.from_list("", colors or (BLUE, "#DDDDDD", RED))


def group_colors(n: int, ordered: bool) -> list[Any]:
    """Return a colour per group: from blue to red if the groups have an order."""
    if ordered and n > 1:
        return list(colormap(BLUE, SKY, GREY, ORANGE, RED)(np.linspace(0, 1, n)))
    return [PALETTE[i % len(PALETTE)] for i in range(n)]


def style_axes(ax: "Axes", spines: Sequence[str] = ("left", "bottom")) -> None:
    """Keep only some spines, and their ticks."""
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=INK, linewidth=0.6)
    ax.grid(False)
    ax.set_facecolor("none")
    ax.tick_params(labelsize=FONT_SIZE, colors=INK, width=0.6, length=2.5, pad=2)
    ax.tick_params(left="left" in spines, bottom="bottom" in spines, top=False, right=False)


def set_labels(ax: "Axes", x: str = "", y: str = "", title: str = "") -> None:
    """Label the axes."""
    ax.set_xlabel(x, **TEXT)
    ax.set_ylabel(y, **TEXT)
    if title:
        ax.set_title(title, loc="left", pad=4, fontweight="bold", **TEXT)


def set_rows(ax: "Axes", labels: Sequence[str]) -> None:
    """Name the rows at y = 0, 1, ..., from the top down."""
    ax.set_yticks(range(len(labels)), labels, linespacing=1.0, **TEXT)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(left=False)


def set_row_notes(ax: "Axes", notes: Iterable[str], header: str = "") -> list[Any]:
    """Write a column of text to the right of the rows."""
    place = {"xytext": (4, 0), "textcoords": "offset points", "annotation_clip": False, **TEXT}
    if header:
        ax.annotate(header, (1, 1), xycoords="axes fraction", va="bottom", weight="bold", **place)
    coords = ("axes fraction", "data")
    return [
        ax.annotate(note, (1, row), xycoords=coords, va="center_baseline", **place)
        for row, note in enumerate(notes)
    ]


def limit_ticks(axis: "Axis", n: int, integer: bool = False) -> None:
    """Put at most ``n`` round intervals on an axis, with no offset or factor in its corner."""
    locator = mpl("ticker").MaxNLocator(max(n, 2), steps=[1, 2, 5, 10], integer=integer)
    axis.set_major_locator(locator)
    axis.set_major_formatter(partial(_tick_text, locator))


def _tick_text(locator: Any, value: float, _: int) -> str:
    step = np.diff(locator()[:2])[0]
    decimals = max(0, -int(np.floor(np.log10(step) + 1e-6)))
    value = round(value, decimals) + 0.0  # no negative zero
    return f"{value:{f',.{decimals}f' if decimals <= 4 else '.6g'}}".replace("-", "−")


def ratio_ticks(axis: "Axis", n: int) -> None:
    """Put at most ``n`` round ratios on a logarithmic axis."""
    low, high = axis.get_view_interval()
    decades = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    choices = [np.outer(10**decades, steps).ravel() for steps in ([1, 2, 5], [1, 3])]
    choices += [10 ** decades[decades % every == 0] for every in range(1, len(decades) + 1)]
    choices = [ticks[(ticks >= low) & (ticks <= high)] for ticks in choices]
    if len(choices[0]) < 3:  # over so narrow a range, the axis is nearly linear
        limit_ticks(axis, n - 1)
    else:
        ticks = next(ticks for ticks in choices if len(ticks) <= max(n, 3))
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    axis.set_minor_locator(mpl("ticker").NullLocator())


def text_width(text: str) -> float:
    """Return the width of the longest line, in inches."""
    font = mpl("font_manager").findfont(mpl("font_manager").FontProperties())
    return max(sum(_advance(letter, font) for letter in line) for line in text.split("\n"))


@cache
def _advance(letter: str, font_file: str) -> float:
    """Return the inches by which a letter lengthens a line. Measuring whole lines is slow."""
    font = mpl("font_manager").FontProperties(fname=font_file, size=FONT_SIZE)
    measure = mpl("textpath").text_to_path.get_text_width_height_descent
    return (measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0]) / 72


def row_height(labels: Sequence[str]) -> float:
    """Return the inches that a row needs for the tallest label."""
    return 0.06 + 0.13 * (1 + max((label.count("\n") for label in labels), default=0))


def key(color: Any, marker: str | None = None, **line: Any) -> Any:
    """Return a legend's symbol: a line, or else a marker."""
    line = {"linestyle": "none" if marker else "-", "linewidth": 1.3, "markersize": 5, **line}
    return mpl("lines").Line2D([], [], color=color, marker=marker, **line)


class Legend:
    """Entries outside the axes, in as many columns as fit in ``width`` inches.

    Attributes
    ----------
    height : float
        The inches that it needs, known before the figure is made.
    """

    def __init__(self, entries: Sequence[tuple[Any, str]], width: float, title: str = ""):
        widths = np.array([text_width(label) + 0.31 for _, label in entries])
        needed = {n: sum(widths[i::n].max() for i in range(n)) for n in range(1, len(widths) + 1)}
        self.n_columns = n = max((n for n in needed if needed[n] <= width + 0.1), default=1)
        # matplotlib fills columns, but people read rows.
        self.handles = [handle for i in range(n) for handle, _ in entries[i::n]]
        self.labels = [label for i in range(n) for _, label in entries[i::n]]
        self.title = title
        rows = -(-len(widths) // self.n_columns)
        self.height = rows * (row_height(self.labels) - 0.03) + LINE * len(title.splitlines())

    def draw(self, ax: "Axes", above: bool = True) -> Any:
        """Attach the legend to the top or bottom edge of ``ax``."""
        if not self.handles:
            return ax.set_title(self.title, loc="left", pad=4, fontweight="bold", **TEXT)
        legend = ax.legend(
            self.handles,
            [" "] * len(self.labels),  # matplotlib would hide a label that starts with "_"
            loc="lower left" if above else "upper left",
            bbox_to_anchor=(0, float(above)),
            borderaxespad=0.3 if above else 0,
            ncols=self.n_columns,
            fontsize=FONT_SIZE,
            alignment="left",
            frameon=False,
            borderpad=0,
            labelspacing=0.3,
            handlelength=1.3,
            handletextpad=0.4,
            columnspacing=1.0,
        )
        for text, label in zip(legend.get_texts(), self.labels, strict=True):
            text.set(text=label, **TEXT)
        legend.set_title(self.title)
        legend.get_title().set(fontweight="bold", **TEXT)
        return legend


def color_bar(
    ax: "Axes", mappable: Any, label: str, bounds: tuple[float, float, float, float], **options: Any
) -> Any:
    """Add a colour scale at ``bounds``, in fractions of ``ax``."""
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes(bounds), **options)
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=FONT_SIZE, colors=INK, width=0.6, length=2, pad=2)
    bar.set_label(label, **TEXT)
    return bar


def signed(value: float) -> str:
    """Format a difference, with a true minus sign."""
    return f"{value:+.3f}".replace("-", "−") if round(value, 3) else "0.000"


def p_text(value: float) -> str:
    """Format a p-value."""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def p_equals(value: float) -> str:
    """State a p-value, as ``p = 0.012`` or ``p < 0.001``."""
    return f"p = {p_text(value)}".replace("= <", "< ")
