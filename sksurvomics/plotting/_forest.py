"""Figures with a row for each estimate: the forest plot, and which views and features matter."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.views import label as category_label
from sksurvomics.metrics import PooledEstimate
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting._axes import round_ticks, row_places, set_rows
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Keys, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._style import BLUE, FAINT, GREY, INK, RED, REFERENCE, TEXT, Style, mark
from sksurvomics.plotting._text import (
    LINE,
    feature_names,
    fit_name,
    fit_names,
    p_text,
    row_height,
    signed,
    text_width,
)

# Marks differ in shape or fill as well as colour, so that they survive printing in grey.
SOLID, OPEN = mark(BLUE, "o"), mark(BLUE, "o", markerfacecolor="white")
BASELINE, WORSE = mark(GREY), mark(RED, "X")
_MARKS = OPEN, SOLID, BASELINE  # of several tables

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
    table: pd.DataFrame | Mapping[str, pd.DataFrame],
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
    table : DataFrame, or mapping of str to DataFrame
        A row per term, subgroup or cohort, named by the index. With two levels in the index, the
        first gives headings. ``ci_lower`` and ``ci_upper`` are drawn, and ``n_patients`` and
        ``unit`` follow the name, where the table has them. Up to three tables, as in
        ``{"Univariable": ..., "Multivariable": ...}``, get a mark each in every row.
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
    tables = table if isinstance(table, Mapping) else {"": table}
    if not 1 <= len(tables) <= (len(_MARKS) if pooled is None else 1):
        raise ValueError("A forest plot holds one to three tables, and only one with pooled=.")
    first = getattr(next(iter(tables.values())), "columns", ())
    column = estimate or next((name for name in first if name in (*_KNOWN, "estimate")), "estimate")
    name, line, is_ratio = _KNOWN.get(column, (column, None, False))
    log = is_ratio if log is None else log
    line = (1.0 if log else line) if reference is None else reference
    numbers = {kind: _numbers(table, column, log) for kind, table in tables.items()}

    rows, label = _rows(tables, numbers), fit_name(name if label is None else label, 2.2, 2)
    if pooled is not None:
        rows.append(("Pooled", None, estimate_text(*pooled[:3]), *pooled[:3]))
        if not np.isnan(pooled.prediction_lower):
            spread = pooled.estimate, *pooled[3:5]
            rows.append(("New cohort", None, estimate_text(*spread).partition(" ")[2], *spread))
        if not np.isnan(pooled.i_squared):
            label += f"\nI² = {pooled.i_squared:.0%}"
    drawn = pd.DataFrame(rows, columns=["name", "kind", "", *range(3)]).set_index("name")
    kinds, notes = drawn.pop("kind"), drawn.pop("")
    marks = dict(zip(tables, _MARKS if len(tables) > 1 else [SOLID], strict=False))
    options: dict[str, Any] = {"line": line, "title": title, "log": log, "per_row": len(tables)}
    display = draw_rows(drawn, kinds, marks, notes, label, ax, **options)
    display.data_ = pd.concat(numbers) if isinstance(table, Mapping) else numbers[""]
    axes, artists = display.ax_, display.artists_
    for row, (name, kind, note, middle, lower, upper) in enumerate(rows[:: len(tables)]):
        if kind is None and note and name == "New cohort":
            artists["prediction"] = axes.hlines(row, lower, upper, RED, lw=2.5)
        elif kind is None:  # a heading, or the pooled estimate
            axes.get_yticklabels()[row].set_fontweight("bold")
            if note:
                outline = [lower, middle, upper, middle], [row, row + 0.3, row, row - 0.3]
                (artists["pooled"],) = axes.fill(*outline, color=INK, lw=0, zorder=3)
    return display


def _numbers(table: pd.DataFrame, column: str, log: bool) -> pd.DataFrame:
    check_frame(table, [column], "estimates, and name their column with estimate=")
    if len(table) > _MAX_ROWS:
        raise ValueError(f"A forest plot holds at most {_MAX_ROWS} rows, not {len(table):,}.")
    data = table.reindex(columns=[column, "ci_lower", "ci_upper"]).astype(np.float64)
    if log and (data < 0).any(axis=None):
        raise ValueError("A ratio cannot be negative. Give ratios, not their logarithms.")
    return data


def _rows(tables: Mapping[str, pd.DataFrame], numbers: dict[str, pd.DataFrame]) -> list[Any]:
    """Return each entry's name, table, note and three numbers. A heading is of no table."""
    declared = {k: v for t in tables.values() for k, v in t.attrs.get("columns", {}).items()}
    entries: dict[Any, dict[str, Any]] = {}
    for kind, table in tables.items():
        # Matched by name and unit, ratios against different levels cannot share a row.
        names = _row_names(table if len(tables) == 1 else table.filter(["unit"]), declared)
        names["repeat"] = names.groupby(list(names)).cumcount()
        for key, values in zip(names.to_numpy(), numbers[kind].to_numpy(), strict=True):
            entries.setdefault(tuple(key), {})[kind] = estimate_text(*values), *values
    rows, blank, previous = list[Any](), ("", np.nan, np.nan, np.nan), ""
    for (heading, name, _), found in entries.items():
        if heading != previous:
            rows += [(heading, None, *blank)] * len(tables)
        rows += [(name, kind, *found.get(kind, blank)) for kind in tables]
        previous = heading
    return rows


def _row_names(table: pd.DataFrame, declared: Declarations) -> pd.DataFrame:
    """Return each row's heading, and its name with its unit and number of patients."""
    terms = list(map(category_label, table.index.get_level_values(-1)))
    units = table.reindex(columns=["unit"]).unit.fillna("").astype(str)
    for i, unit in enumerate(units):
        column, _, level = terms[i].partition("=")
        if level and unit.startswith("vs "):  # as in "stage: III vs I"
            terms[i], units.iloc[i] = column, f": {level} {unit}"
        elif unit:
            units.iloc[i] = f", {unit}"
    names = list(feature_names(terms, declared) + units)
    for i, count in enumerate(table.get("n_patients", ())):
        names[i] += f" (n={count:,.0f})" if pd.notna(count) else ""
    headings = feature_names(table.index.get_level_values(0), declared)
    return pd.DataFrame({"heading": headings if table.index.nlevels > 1 else "", "name": names})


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
    per_row: int = 1,
) -> Display:
    """Draw the first three columns of ``data``: a value, and the ends of its interval.

    Each row gets the mark of its kind, and a note on its right. A row with no value shows its
    note in place of a mark. ``line`` places a line of reference. ``per_row`` rows share a name.
    """
    value, lower, upper = data.to_numpy(np.float64, na_value=np.nan).T[:3]
    known, kinds = ~np.isnan(value), np.asarray(kinds)
    marks = {kind: style for kind, style in marks.items() if kind in kinds[known]}
    keys = [(name, style) for name, style in (*marks.items(), (line_name, REFERENCE)) if name]
    names = data.index[::per_row]
    axes = row_axes(ax, names, notes.where(known, ""), label, keys, title, wide)

    across, y = axes.get_yaxis_transform(), row_places(len(names), per_row)
    axes.hlines(y[known], 0, 1, FAINT, lw=0.5, transform=across, zorder=0)
    artists: dict[str, Any] = {"points": {}, "intervals": {}, "legend": axes.get_legend()}
    if line is not None:
        artists["reference"] = axes.axvline(line, **REFERENCE)
    left, right = _limits(np.append(value, np.nan if line is None else line), lower, upper, log)
    for kind, style in marks.items():
        rows, color = np.flatnonzero(known & (kinds == kind)), style["color"]
        ends = lower[rows].clip(left, right), upper[rows].clip(left, right)
        artists["intervals"][kind] = axes.hlines(y[rows], *ends, color, lw=1.3)
        (artists["points"][kind],) = axes.plot(value[rows], y[rows], **style)
        for cut, edge, arrow in (lower[rows] < left, left, 4), (upper[rows] > right, right, 5):
            axes.plot([edge] * cut.sum(), y[rows][cut], marker=arrow, color=color, ms=4, lw=0)
    for row in np.flatnonzero(~known & (notes != "")):
        place = {"transform": across, "va": "center", "bbox": {"fc": "white", "lw": 0, "pad": 1}}
        axes.text(0.02, y[row], notes.iloc[row], fontstyle="italic", **place, **TEXT)
    axes.set(xscale="log" if log else "linear", xlim=(left, right))
    round_ticks(axes.xaxis)
    return Display({"estimates": axes}, artists, data)


def row_axes(
    ax: Place, names: pd.Index, notes: pd.Series, label: str, keys: Keys, title: str, wide: bool
) -> Any:
    """Return a panel with a row for each name, and their notes. A ``wide`` one may grow."""
    right = text_width(*notes, notes.name) + 0.1
    needed = text_width(*map(str, names)) + right + 2.3
    canvas = Canvas(ax, float(np.clip(needed, COLUMN, PAGE)) if wide else COLUMN)
    room = canvas.width - right
    labels = fit_names(names, max(0.42 * room, min(0.58 * room, room - 1.0) if wide else 0), 2)
    height = max(len(labels) * (row_height(labels) + 0.03), 0.19 * len(notes))
    height += 0.62 + LINE * label.count("\n")
    margin = text_width(*labels) + (right if notes.name else 0) + 0.2  # keys may stand over notes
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


def plot_added_value(table: pd.DataFrame, n: int = 15, *, ax: Place = None) -> Display:
    """Draw the evidence that each view or gene set adds to the clinical model, strongest first.

    A filled point has an adjusted p-value under 0.05.

    Parameters
    ----------
    table : DataFrame
        The result of ``added_value``: ``pvalue`` and ``pvalue_adjusted``, by view or gene set.
    n : int, default=15
        The most rows to draw. The figure says how many more were tested, and were significant.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has the rows that were drawn.
    """
    check_frame(table, ["pvalue", "pvalue_adjusted"], "the result of added_value")
    check_count(n, "n")
    top = table.iloc[np.lexsort((table.pvalue, table.index != "all"))[:n]]
    title = f"Top {n} of {len(table):,}" if len(table) > n else ""
    n_tested, n_found = table.pvalue.count(), (table.pvalue_adjusted < ALPHA).sum()
    label = f"−log₁₀ p\n{n_found:,} of {n_tested:,} significant" if title else "−log₁₀ p"
    data = _bars(-np.log10(top.pvalue.clip(lower=1e-300))).rename(index={"all": "All omics"})
    kinds = np.where(top.pvalue_adjusted < ALPHA, "Significant", "Not significant")
    marks = {"Significant": SOLID, "Not significant": OPEN}
    notes = top.pvalue_adjusted.map(p_text, na_action="ignore").fillna("not tested")
    display = draw_rows(data, kinds, marks, notes.rename("Adj. p"), label, ax, title=title)
    farthest = max(display.ax_.get_xlim()[1], 2)  # weak evidence must not fill the axis
    display.ax_.set_xlim(-0.03 * farthest, farthest)
    display.data_ = top
    return display


def plot_view_importance(importance: pd.DataFrame, *, ax: Place = None) -> Display:
    """Draw the held-out loss in C when each view is withheld, with its interval.

    Parameters
    ----------
    importance : DataFrame
        The result of :func:`~sksurvomics.view_importance`.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    columns = ["importance", "ci_lower", "ci_upper"]
    check_frame(importance, columns, "the result of view_importance")
    data = importance[columns].sort_values("importance", ascending=False, kind="stable")
    kinds = np.select([data.ci_lower > 0, data.ci_upper < 0], ["Helps", "Harms"], "No clear effect")
    marks = {"Helps": SOLID, "No clear effect": OPEN, "Harms": WORSE}
    notes = data.importance.map(signed, na_action="ignore").fillna("no score").rename("Loss")
    label = "Loss in held-out C\nwithout the view"
    return draw_rows(data, kinds, marks, notes, label, ax, line=0, wide=False)


def plot_selection_frequency(
    frequency: pd.Series, n: int = 25, *, chosen: Collection[str] | None = None, ax: Place = None
) -> Display:
    """Draw how often each feature is chosen for a signature, over resamples of the patients.

    Parameters
    ----------
    frequency : Series
        The share of resamples, from 0 to 1, by feature.
    n : int, default=25
        How many of the most often chosen to draw.
    chosen : list of str, optional
        The features of the signature fitted on all patients. They are marked, and always drawn.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    check_count(n, "n")
    if not isinstance(frequency, pd.Series) or frequency.empty or not frequency.between(0, 1).all():
        raise ValueError("frequency must be a Series of shares from 0 to 1, indexed by feature.")
    members = pd.Index([] if chosen is None else list(chosen))
    shares = frequency.reindex(frequency.index.union(members, sort=False), fill_value=0)
    shares = shares.sort_values(ascending=False, kind="stable")
    shares = shares[((np.arange(len(shares)) < n) & (shares > 0)) | shares.index.isin(members)]
    if shares.empty:
        raise ValueError("No feature was chosen in any resample.")
    marks = {"In the signature": SOLID, "Not in it": OPEN, "": SOLID}
    others = "" if chosen is None else "Not in it"
    kinds = np.where(shares.index.isin(members), "In the signature", others)
    data, notes = _bars(shares).set_axis(feature_names(shares.index)), shares.map("{:.0%}".format)
    display = draw_rows(data, kinds, marks, notes.rename(""), "Share of resamples", ax)
    display.ax_.set(xlim=(-0.03, 1.04), xticks=[0, 0.5, 1], xticklabels=["0%", "50%", "100%"])
    display.data_ = shares.to_frame("frequency")
    return display


def _bars(values: pd.Series) -> pd.DataFrame:
    """Return values as rows whose line starts at 0."""
    return pd.DataFrame({"value": values, "start": 0.0, "end": values})
