"""What the figures with a row for each estimate have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._labels import fit_names
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    RED,
    REFERENCE,
    TEXT,
    Legend,
    key,
    limit_ticks,
    ratio_ticks,
    row_height,
    set_labels,
    set_row_notes,
    set_rows,
    text_width,
)

# Marks differ in shape or fill as well as colour, so that they survive printing in grey.
SOLID = {"color": BLUE, "marker": "o"}
OPEN = {"color": BLUE, "marker": "o", "markerfacecolor": "white"}
BASELINE = {"color": GREY, "marker": "s"}
WORSE = {"color": RED, "marker": "X"}


def row_canvas(
    ax: Place, names: Sequence[object], notes: Sequence[str], wide: bool = False
) -> tuple[Canvas, list[str], float]:
    """Return the space for rows, their fitted names, and the inches left between name and note.

    If ``wide``, a new figure widens for long names.
    """
    right = max(map(text_width, notes)) + 0.1
    needed = max(text_width(str(name)) for name in names) + right + 2.3
    canvas = Canvas(ax, float(np.clip(needed, COLUMN, PAGE)) if wide else COLUMN)
    share = 0.58 if wide else 0.42
    labels = fit_names(names, share * (canvas.width - right), 2)
    return canvas, labels, canvas.width - max(map(text_width, labels)) - right - 0.2


def draw_rows(
    data: pd.DataFrame,
    kinds: ArrayLike,
    marks: Mapping[str, dict[str, Any]],
    notes: pd.Series,
    label: str,
    ax: Place,
    *,
    line: tuple[str, float] | None = ("", 0.0),
    title: str = "",
    log: bool = False,
    wide: bool = False,
) -> Display:
    """Draw the first three columns of ``data``: a value, and the ends of its interval.

    Each row gets the mark of its kind, and a note on its right. A row with no value shows its
    note in place of a mark. ``line`` names and places a line of reference.
    """
    value, lower, upper = data.to_numpy(np.float64, na_value=np.nan).T[:3]
    known, kinds = ~np.isnan(value), np.asarray(kinds)
    right = notes.where(known, "")
    canvas, labels, room = row_canvas(ax, list(data.index), [*right, str(notes.name)], wide)
    marks = {kind: mark for kind, mark in marks.items() if (known & (kinds == kind)).any()}
    entries = [(key(**mark), kind) for kind, mark in marks.items() if kind]
    if line and line[0]:
        entries.append((key(**REFERENCE), line[0]))
    legend = Legend(entries, room, fit_names([title], 0.85 * room, 3)[0])
    height = len(labels) * (row_height(labels) + 0.03) + max(legend.height, 0.15)
    axes = canvas.axes(height + 0.58 + 0.14 * label.count("\n"), spines=["bottom"])

    across = axes.get_yaxis_transform()
    axes.hlines(np.flatnonzero(known), 0, 1, FAINT, lw=0.5, transform=across, zorder=0)
    artists: dict[str, Any] = {"points": {}, "intervals": {}}
    if line:
        artists["reference"] = axes.axvline(line[1], **REFERENCE)
    left, far = _limits(np.append(value, line[1] if line else np.nan), lower, upper, log)
    for kind, mark in marks.items():
        rows, color = np.flatnonzero(known & (kinds == kind)), mark["color"]
        ends = lower[rows].clip(left, far), upper[rows].clip(left, far)
        artists["intervals"][kind] = axes.hlines(rows, *ends, color, lw=1.3)
        (artists["points"][kind],) = axes.plot(value[rows], rows, linestyle="none", ms=5, **mark)
        for cut, edge, arrow in (lower[rows] < left, left, 4), (upper[rows] > far, far, 5):
            axes.plot([edge] * cut.sum(), rows[cut], marker=arrow, color=color, ms=4, lw=0)
    for row in np.flatnonzero(~known & (notes != "")):
        place = {"transform": across, "va": "center", "fontstyle": "italic"}
        box = {"fc": "white", "lw": 0, "pad": 1}
        axes.text(0.02, row, notes.iloc[row], bbox=box, **place, **TEXT)
    axes.set(xscale="log" if log else "linear", xlim=(left, far))
    tick_width = 0.36 if log else 0.52 if left < 0 else 0.42  # a minus sign takes room
    (ratio_ticks if log else limit_ticks)(axes.xaxis, int(room / tick_width))
    set_rows(axes, labels)
    set_row_notes(axes, right, str(notes.name))
    set_labels(axes, label)
    artists["legend"] = legend.draw(axes)
    return Display({"estimates": axes}, artists, data)


def _limits(
    values: NDArray[np.float64], lower: NDArray[np.float64], upper: NDArray[np.float64], log: bool
) -> tuple[float, float]:
    """Return the range of the axis. It does not widen for a ratio known only within 100-fold."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values, lower, upper = (np.log10(x) if log else x for x in (values, lower, upper))
        useful = upper - lower < (2 if log else np.inf)
    shown = np.concatenate([values[np.isfinite(values)], lower[useful], upper[useful]])
    low, high = (shown.min(), shown.max()) if len(shown) else (0, 0)
    pad = max(0.06 * (high - low), 0.002)
    return (10 ** (low - pad), 10 ** (high + pad)) if log else (low - pad, high + pad)
