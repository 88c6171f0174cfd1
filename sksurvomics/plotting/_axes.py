"""The parts of a panel: its ticks, its rows, axes of time and probability, and a colour scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.units import DAYS, parse_time, unit_name
from sksurvomics.plotting._style import INK, TEXT, mpl
from sksurvomics.plotting._text import fit_name, text_width


def styled(ax: Any, spines: Sequence[str]) -> Any:
    """Give a panel the one style. Only the sides with a spine get ticks."""
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=INK, linewidth=0.6)
    ax.grid(False)
    ax.set_facecolor("none")
    ax.tick_params(labelsize=TEXT["fontsize"], colors=INK, width=0.6, length=2.5, pad=2)
    ax.tick_params(left="left" in spines, bottom="bottom" in spines, top=False, right=False)
    for axis, side in (ax.xaxis, "bottom"), (ax.yaxis, "left"):
        axis.label.set(**TEXT)
        if side in spines:
            round_ticks(axis)
        else:
            axis.set_ticks([])
    return ax


def round_ticks(axis: Any, integer: bool = False) -> None:
    """Give an axis round ticks, with no offset or factor in its corner."""
    from sksurvomics.plotting._ticks import RoundTicks

    ticks = RoundTicks(integer)
    axis.set(major_locator=ticks, major_formatter=ticks.label)
    axis.minorticks_off()


def set_rows(ax: Any, labels: Sequence[str], notes: Sequence[str] = (), header: str = "") -> None:
    """Name the rows at y = 0, 1, ..., from the top down, with a column of notes on their right."""
    ax.set_yticks(range(len(labels)), labels, linespacing=1.0, **TEXT)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(left=False)
    place = {"xytext": (4, 0), "textcoords": "offset points", "annotation_clip": False, **TEXT}
    if header:
        ax.annotate(header, (1, 1), xycoords="axes fraction", va="bottom", weight="bold", **place)
    beside = "axes fraction", "data"
    for y, note in zip(row_places(len(labels), len(notes) // len(labels)), notes, strict=True):
        ax.annotate(note, (1, y), xycoords=beside, va="center_baseline", **place)


def row_places(n_rows: int, per_row: int) -> NDArray[np.float64]:
    """Return the heights of entries, of which each row holds the same number."""
    return np.add.outer(range(n_rows), np.linspace(-0.6, 0.6, per_row + 2)[1:-1]).ravel()


def color_bar(ax: Any, mappable: Any, label: str, thickness: float = 0.035, **options: Any) -> Any:
    """Add a colour scale to the right of a panel."""
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0.15, thickness, 0.7)), **options)
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=TEXT["fontsize"], colors=INK, width=0.6, length=2, pad=2)
    bar.set_label(label, **TEXT)
    return bar


def axis_end(max_time: float | str | None, unit: str | None, last: float) -> float:
    """Return where a time axis ends: at ``max_time`` if it is given, or else at ``last``."""
    end = (float(last) or 1.0) if max_time is None else parse_time(max_time, unit)
    if end == 0:
        raise ValueError(f"max_time must be a positive time in y's unit; got {max_time!r}.")
    return end


def shown_unit(unit: str | None, end: float) -> tuple[str | None, float]:
    """Return the unit in which times up to ``end`` are written, and its length in ``unit``."""
    if unit_name(unit) == "days" and end >= 2 * DAYS["years"]:
        return "years", DAYS["years"]
    return unit_name(unit), 1.0


def time_axis(ax: Any, end: float, unit: str | None, inches: float) -> NDArray[np.float64]:
    """Set up the horizontal axis from time 0 to ``end``, and return the times of the ticks."""
    (unit, size), steps = shown_unit(unit, end), [1.0, 2, 3, 4, 5, 10]
    room = max(text_width(f"{end / size:,.0f}") + 0.12, 0.42)
    n_ticks = max(int(inches / room), 2)
    if unit == "months" and end > 10 * n_ticks:
        steps = [1.2, 2.4, 3.6, 4.8, 6]  # whole years
    ticks = mpl("ticker").MaxNLocator(n_ticks, steps=steps).tick_values(0, end / size)
    ticks = ticks[(ticks >= 0) & (ticks * size <= end * 1.001)]
    ax.set_xticks(ticks * size, [f"{tick:,g}" for tick in ticks], **TEXT)
    ax.set_xlim(-0.02 * end, 1.01 * end)
    ax.set_xlabel(f"Time ({fit_name(unit, 1.5)})" if unit else "Time")
    return ticks * size


def probability_axis(ax: Any, label: str, highest: float = 1) -> None:
    """Set up the vertical axis from 0 to a round probability."""
    ax.set(ylabel=label, ylim=(0, 1.02 * np.clip(np.ceil(highest * 10) / 10, 0.1, 1)))
