"""The forest plot: hazard ratios, subgroups, or cohorts with their pooled estimate."""

from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.views import label as category_label
from sksurvomics.metrics import PooledEstimate
from sksurvomics.plotting._canvas import Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import feature_names, fit_name
from sksurvomics.plotting._rows import SOLID, draw_rows
from sksurvomics.plotting._style import INK, RED

# For the estimates that a column's name tells: the label, the line, and whether it is a ratio.
_KNOWN = {
    "hazard_ratio": ("Hazard ratio", 1.0, True),
    "observed_over_expected": ("Observed / expected", 1.0, True),
    "calibration_slope": ("Calibration slope", 1.0, False),
    "c_index": ("Harrell's C", 0.5, False),
    "uno_c_index": ("Uno's C", 0.5, False),
    "auc": ("AUC", 0.5, False),
}
_BOUNDS = ["ci_lower", "ci_upper"]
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
    data = table.reindex(columns=[column, *_BOUNDS]).astype(np.float64)
    if log and (data < 0).any(axis=None):
        raise ValueError("A ratio cannot be negative. Give ratios, not their logarithms.")

    rows = _rows(table, data)
    label = fit_name(name if label is None else label, 2.2, 2)
    if pooled is not None:
        rows.append(("Pooled", "pooled", *pooled[:3]))
        if not np.isnan(pooled.prediction_lower):
            rows.append(("New cohort", "prediction", pooled.estimate, *pooled[3:5]))
        if not np.isnan(pooled.i_squared):
            label += f"\nI² = {pooled.i_squared:.0%}"
    drawn = pd.DataFrame(rows, columns=["name", "kind", *data]).set_index("name")
    kinds = drawn.pop("kind").to_numpy()
    # Enough decimals to tell the ends apart, as for a ratio of 1.004 for each unit.
    widths = (drawn.ci_upper - drawn.ci_lower).fillna(1).clip(1e-5, 1)
    decimals = np.maximum(np.ceil(-np.log10(widths)), 2).astype(int)
    notes = list(map(_note, kinds, decimals, *drawn.to_numpy().T))
    options: dict[str, Any] = {"title": title, "log": log, "wide": True}
    options["line"] = None if line is None else ("", line)
    display = draw_rows(drawn, kinds, {"": SOLID}, pd.Series(notes, name=""), label, ax, **options)
    for text, kind in zip(display.ax_.get_yticklabels(), kinds, strict=True):
        text.set_fontweight("bold" if kind in ("heading", "pooled") else "normal")
    if pooled is not None:
        display.artists_ |= _draw_pooled(display, pooled, list(kinds).index("pooled"))
    display.data_ = data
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


def _note(kind: str, decimals: int, value: float, lower: float, upper: float) -> str:
    if np.isnan(value):
        return "" if kind == "heading" else "no estimate"
    texts = [f"{x:.{decimals}f}" if abs(x) < 100 else f"{x:.3g}" for x in (value, lower, upper)]
    middle, *ends = (text.replace("-", "−").replace("inf", "∞") for text in texts)
    if np.isnan(lower) or np.isnan(upper):
        return middle
    interval = (" to " if lower < 0 else "–").join(ends)
    return f"({interval})" if kind == "prediction" else f"{middle} ({interval})"


def _draw_pooled(display: Display, pooled: PooledEstimate, row: int) -> dict[str, Any]:
    middle, lower, upper = pooled[:3]
    outline = [lower, middle, upper, middle], row + np.array([0, 0.3, 0, -0.3])
    artists = {"pooled": display.ax_.fill(*outline, color=INK, lw=0, zorder=3)[0]}
    if not np.isnan(pooled.prediction_lower):
        artists["prediction"] = display.ax_.hlines(row + 1, *pooled[3:5], RED, lw=2.5)
    return artists
