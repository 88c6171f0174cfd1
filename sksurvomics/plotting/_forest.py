"""Figures with a row for each estimate and its interval, of which the forest plot is the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.views import label as category_label
from sksurvomics.metrics import PooledEstimate
from sksurvomics.plotting._axes import round_ticks, set_rows
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Keys, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._style import BLUE, FAINT, GREY, INK, RED, REFERENCE, TEXT, Style, mark
from sksurvomics.plotting._text import (
    LINE,
    feature_names,
    fit_name,
    fit_names,
    row_height,
    text_width,
)

# Marks differ in shape or fill as well as colour, so that they survive printing in grey.
SOLID, OPEN = mark(BLUE, "o"), mark(BLUE, "o", markerfacecolor="white")
BASELINE, WORSE = mark(GREY), mark(RED, "X")

# For the estimates that a column's name tells: the label, the line, and whether it is a ratio.
_KNOWN = {
    "hazard_ratio": ("Hazard ratio", 1.0, True),
    "observed_over_expected": ("Observed / expected", 1.0, True),
    "calibration_slope": ("Calibration slope", 1.0, False),
    "c_index": ("Harrell's C", 0.5, False),
    "uno_c_index": ("Uno's C", 0.5, False),
    "auc": ("AUC", 0.5, False),
}
_MAX_ROWS = 200


def plot_forest(
    table: pd.DataFrame,
    estimate: str | None = None,
    *,
    pooled: PooledEstimate | None = None,
    log: bool | None = None,
    reference: float | None = None,
    label: str | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw a row for each estimate, with its interval and its value in figures.

    An interval that runs off the axis ends in an arrow.

    Parameters
    ----------
    table : DataFrame
        A row per term, subgroup or cohort, named by the index. With two levels in the index, the
        first gives headings. ``ci_lower`` and ``ci_upper`` are drawn, and ``n_patients`` and
        ``unit`` follow the name, where the table has them.
    estimate : str, optional
        The column to draw. By default the first of ``hazard_ratio``, ``observed_over_expected``,
        ``calibration_slope``, ``c_index``, ``uno_c_index``, ``auc`` and ``estimate`` in the table.
    pooled : PooledEstimate, optional
        From :func:`~sksurvomics.metrics.pool_estimates`. It adds a diamond, the prediction
        interval for a new cohort, and I².
    log : bool, optional
        Whether the axis is logarithmic; by default it is for the two ratios.
    reference : float, optional
        Where to draw a line; by default 1 for a ratio or slope, and 0.5 for C or the AUC.
    label, title : str, optional
        Of the axis, and above the figure.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display

    Examples
    --------
    >>> table = pd.DataFrame(
    ...     {"hazard_ratio": [1.5, 0.8], "ci_lower": [1.1, 0.5], "ci_upper": [2.0, 1.3]},
    ...     index=["TP53 mutation", "Female"],
    ... )
    >>> plot_forest(table).ax_.get_xscale()
    'log'
    """
    known = (name for name in getattr(table, "columns", ()) if name in (*_KNOWN, "estimate"))
    column = estimate or next(known, "estimate")
    table = check_frame(table, [column], "estimates, and name their column with estimate=")
    if len(table) > _MAX_ROWS:
        raise ValueError(f"A forest plot holds at most {_MAX_ROWS} rows, not {len(table):,}.")
    name, line, is_ratio = _KNOWN.get(column, (column, None, False))
    log = is_ratio if log is None else log
    line = (1.0 if log else line) if reference is None else reference
    data = table.reindex(columns=[column, "ci_lower", "ci_upper"]).astype(np.float64)
    if log and (data < 0).any(axis=None):
        raise ValueError("A ratio cannot be negative. Give ratios, not their logarithms.")

    rows, label = _rows(table, data), fit_name(name if label is None else label, 2.2, 2)
    if pooled is not None:
        rows.append(("Pooled", "pooled", *pooled[:3]))
        if not np.isnan(pooled.prediction_lower):
            rows.append(("New cohort", "prediction", pooled.estimate, *pooled[3:5]))
        if not np.isnan(pooled.i_squared):
            label += f"\nI² = {pooled.i_squared:.0%}"
    drawn = pd.DataFrame(rows, columns=["name", "kind", *data]).set_index("name")
    kinds, notes = drawn.pop("kind"), pd.Series([_note(*row[1:]) for row in rows], name="")
    marks = {"": SOLID}
    display = draw_rows(drawn, kinds, marks, notes, label, ax, line=line, title=title, log=log)
    axes, artists, display.data_ = display.ax_, display.artists_, data
    for row, (_, kind, middle, lower, upper) in enumerate(rows):
        if kind in ("heading", "pooled"):
            axes.get_yticklabels()[row].set_fontweight("bold")
        if kind == "pooled":
            outline = [lower, middle, upper, middle], [row, row + 0.3, row, row - 0.3]
            (artists[kind],) = axes.fill(*outline, color=INK, lw=0, zorder=3)
        elif kind == "prediction":
            artists[kind] = axes.hlines(row, lower, upper, RED, lw=2.5)
    return display


def _rows(table: pd.DataFrame, data: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Return each row's name, kind and three numbers, with a row for each heading."""
    names = feature_names(map(category_label, table.index.get_level_values(-1)))
    for i, unit in enumerate(table.get("unit", ())):
        if str(unit).startswith("vs "):  # as in "stage: III vs I"
            names[i] = f"{names[i].replace('=', ': ', 1)} {unit}"
        elif pd.notna(unit) and unit != "":
            names[i] += f", {unit}"
    for i, count in enumerate(table.get("n_patients", ())):
        names[i] += f" (n={count:,.0f})" if pd.notna(count) else ""
    headings = feature_names(table.index.get_level_values(0))
    rows: list[tuple[Any, ...]] = []
    for i, numbers in enumerate(data.to_numpy()):
        if table.index.nlevels > 1 and (i == 0 or headings[i] != headings[i - 1]):
            rows.append((headings[i], "heading", np.nan, np.nan, np.nan))
        rows.append((names[i], "", *numbers))
    return rows


def _note(kind: str, value: float, lower: float, upper: float) -> str:
    if kind == "heading":
        return ""
    text = estimate_text(value, lower, upper)
    return text.partition(" ")[2] if kind == "prediction" else text


def estimate_text(value: float, lower: float, upper: float) -> str:
    """Write an estimate and its interval, with enough decimals to tell the ends apart."""
    if np.isnan(value):
        return "no estimate"
    decimals = int(np.fmax(np.ceil(-np.log10(np.clip(upper - lower, 1e-5, 1))), 2))
    texts = [f"{x:.{decimals}f}" if abs(x) < 100 else f"{x:.3g}" for x in (value, lower, upper)]
    middle, *ends = (text.replace("-", "−").replace("inf", "∞") for text in texts)
    if np.isnan(lower) or np.isnan(upper):
        return middle
    return f"{middle} ({(' to ' if lower < 0 else '–').join(ends)})"


def draw_rows(
    data: pd.DataFrame,
    kinds: ArrayLike,
    marks: Mapping[str, Style],
    notes: pd.Series,
    label: str,
    ax: Place,
    *,
    line: float | None = None,
    line_name: str = "",
    title: str = "",
    log: bool = False,
    wide: bool = True,
) -> Display:
    """Draw the first three columns of ``data``: a value, and the ends of its interval.

    Each row gets the mark of its kind, and a note on its right. A row with no value shows its
    note in place of a mark. ``line`` places a line of reference.
    """
    value, lower, upper = data.to_numpy(np.float64, na_value=np.nan).T[:3]
    known, kinds = ~np.isnan(value), np.asarray(kinds)
    marks = {kind: style for kind, style in marks.items() if kind in kinds[known]}
    keys = [(name, style) for name, style in (*marks.items(), (line_name, REFERENCE)) if name]
    axes = row_axes(ax, notes.where(known, "").set_axis(data.index), label, keys, title, wide)

    across = axes.get_yaxis_transform()
    axes.hlines(np.flatnonzero(known), 0, 1, FAINT, lw=0.5, transform=across, zorder=0)
    artists: dict[str, Any] = {"points": {}, "intervals": {}, "legend": axes.get_legend()}
    if line is not None:
        artists["reference"] = axes.axvline(line, **REFERENCE)
    left, right = _limits(np.append(value, np.nan if line is None else line), lower, upper, log)
    for kind, style in marks.items():
        rows, color = np.flatnonzero(known & (kinds == kind)), style["color"]
        ends = lower[rows].clip(left, right), upper[rows].clip(left, right)
        artists["intervals"][kind] = axes.hlines(rows, *ends, color, lw=1.3)
        (artists["points"][kind],) = axes.plot(value[rows], rows, **style)
        for cut, edge, arrow in (lower[rows] < left, left, 4), (upper[rows] > right, right, 5):
            axes.plot([edge] * cut.sum(), rows[cut], marker=arrow, color=color, ms=4, lw=0)
    for row in np.flatnonzero(~known & (notes != "")):
        place = {"transform": across, "va": "center", "bbox": {"fc": "white", "lw": 0, "pad": 1}}
        axes.text(0.02, row, notes.iloc[row], fontstyle="italic", **place, **TEXT)
    axes.set(xscale="log" if log else "linear", xlim=(left, right))
    round_ticks(axes.xaxis)
    return Display({"estimates": axes}, artists, data)


def row_axes(ax: Place, notes: pd.Series, label: str, keys: Keys, title: str, wide: bool) -> Any:
    """Return a panel with a row for each note, named by its index. A ``wide`` one may grow."""
    right = text_width(*notes, notes.name) + 0.1
    needed = text_width(*map(str, notes.index)) + right + 2.3
    canvas = Canvas(ax, float(np.clip(needed, COLUMN, PAGE)) if wide else COLUMN)
    labels = fit_names(notes.index, (0.58 if wide else 0.42) * (canvas.width - right), 2)
    height = len(labels) * (row_height(labels) + 0.03) + 0.62 + LINE * label.count("\n")
    margin = text_width(*labels) + right + 0.2
    axes = canvas.axes(height, keys, title, margin=margin, spines=["bottom"])
    set_rows(axes, labels, notes, notes.name)
    axes.set_xlabel(label)
    return axes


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
