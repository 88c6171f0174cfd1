"""The figures of a comparison. Most only take its tables, for a figure that draws frames."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.units import parse_times
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import Comparison
from sksurvomics.metrics import scored_outcome
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting._accuracy import plot_calibration_curve
from sksurvomics.plotting._axes import set_rows
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._curves import plot_kaplan_meier
from sksurvomics.plotting._forest import BASELINE, OPEN, SOLID, WORSE, draw_rows
from sksurvomics.plotting._inputs import check_frame, quantile_groups
from sksurvomics.plotting._style import BLUE, FAINT, INK, TEXT, colormap, mark
from sksurvomics.plotting._text import fit_names, p_text, row_height, text_width

_CELL = 0.39  # inches that a difference needs
_NARROWEST = 0.14  # inches that an upright name needs


def plot_comparison(comparison: Comparison, *, ax: Place = None) -> Display:
    """Draw each model's held-out C with its interval, best first, and the clinical line.

    Without a clinical baseline, the line marks chance. Models with no score are listed last.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    scored, summary = _finished(comparison), comparison.summary
    data = summary[["c_index", "ci_lower", "ci_upper"]]
    ordinary = "Gain not established" if comparison.baselines else "Model"
    marks = {"Gain established": SOLID, ordinary: OPEN, "Baseline": BASELINE}
    marks["Reference"] = mark(INK, "D", markersize=4)
    kinds = np.where(summary.index.isin(comparison.baselines), "Baseline", ordinary)
    kinds = np.where(summary.index.isin(comparison.references), "Reference", kinds)
    kinds = np.where(summary.gain_established, "Gain established", kinds)
    line = scored.c_index.get(CLINICAL, 0.5)
    name = "Clinical" if CLINICAL in scored.index else "Chance"
    within = ", within strata" if comparison.cohort["n_strata"] else ""
    label = f"Held-out C{within}\nwith {level_text(comparison)} interval"
    notes = data.c_index.map("{:.3f}".format).where(summary.status == "ok", summary.status)
    notes.name = "C"
    return draw_rows(data, kinds, marks, notes, label, ax, line=line, line_name=name, wide=False)


def plot_gain(comparison: Comparison, baseline: str = CLINICAL, *, ax: Place = None) -> Display:
    """Draw each model's difference in C from a baseline, with its interval and adjusted p-value.

    The differences are paired, so they can be clear where the scores' intervals overlap.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    baseline : str, default="clinical"
        Or ``"availability"``, or the name of a reference.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    scored = _finished(comparison)
    rivals = *comparison.baselines, *comparison.references
    usable = [name for name in rivals if name in scored.index]
    if baseline not in usable:
        remedy = f"Choose from {listing(usable)}." if usable else "It has none."
        raise ValueError(f"The comparison has no finished baseline {baseline!r}. {remedy}")
    if comparison.leader is None:
        raise ValueError("Only baselines finished, so there is no gain to draw.")
    delta, rows = f"delta_vs_{baseline}", scored.drop(index=usable)
    data = rows[[delta, f"{delta}_lower", f"{delta}_upper", f"p_vs_{baseline}"]]
    p = data.iloc[:, 3].rename("Adj. p")
    kinds = np.where(p < ALPHA, np.where(data[delta] > 0, "Better", "Worse"), "No clear difference")
    marks = {"Better": SOLID, "No clear difference": OPEN, "Worse": WORSE}
    label = f"Gain in C over {baseline}\n({level_text(comparison)} interval, unadjusted)"
    return draw_rows(data, kinds, marks, p.map(p_text), label, ax, line=0, wide=False)


def plot_pairwise(comparison: Comparison | pd.DataFrame, *, ax: Place = None) -> Display:
    """Draw how far each model leads those ranked below it, and which leads are significant.

    Significance is a Benjamini–Hochberg false discovery rate under 5%. The differences in C
    are printed where the cells are wide enough.

    Parameters
    ----------
    comparison : Comparison or DataFrame
        With at least two finished models; or a table of pairs, as in ``Comparison.pairwise``.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` holds the C of each row's model minus that of each column's.
    """
    pairs = comparison.pairwise if isinstance(comparison, Comparison) else comparison
    needed = ["method_a", "method_b", "c_index_a", "c_index_b", "delta_c_index"]
    needed.append("significant_at_0_05")
    check_frame(pairs, needed, "the pairwise tests of at least two finished models")
    scores = pd.concat([pairs.set_index(f"method_{side}")[f"c_index_{side}"] for side in "ab"])
    names = scores.sort_values(ascending=False, kind="stable").index.unique().rename("model")
    n, a, b = len(names) - 1, names.get_indexer(pairs.method_a), names.get_indexer(pairs.method_b)
    gaps, clear = np.zeros((2, n + 1, n + 1))
    gaps[a, b], gaps[b, a] = pairs.delta_c_index, -pairs.delta_c_index
    clear[a, b] = clear[b, a] = pairs.significant_at_0_05

    canvas = Canvas(ax, max(min(1.5 + _CELL * n, PAGE), COLUMN, 1.5 + _NARROWEST * n))
    longest = min(0.33 * canvas.width, 1.3)
    rows, columns = fit_names(names, longest, 2)[1:], fit_names(names, longest)[:-1]
    margin = text_width(*rows) + 0.2
    cell = (canvas.width - margin) / n
    numbered, slanted = cell >= _CELL, cell >= 0.2
    keys = [("Column is better (FDR < 5%)", mark(BLUE)), ("No clear difference", mark(FAINT))]
    height = n * (row_height(rows) + 0.04) + text_width(*columns) * (0.75 if slanted else 1) + 0.3
    title = "Column's lead in C" if numbered else ""
    ax = canvas.axes(height, keys, title, margin=margin, spines=())

    shown, edges = np.ma.array(clear[1:, :-1], mask=~np.tri(n, dtype=bool)), np.arange(n + 1) - 0.5
    colors = colormap(FAINT, BLUE)
    cells = ax.pcolormesh(edges, edges, shown, cmap=colors, clim=(0, 1), ec="white", lw=0.8)
    for i, j in np.argwhere(~shown.mask) if numbered else ():
        style = TEXT | {"color": "white" if shown[i, j] else INK}
        ax.text(j, i, f"{abs(gaps[j, i + 1]):.3f}", ha="center", va="center_baseline", **style)
    turn = {"rotation": 45 if slanted else 90, "rotation_mode": "anchor"}
    ax.set_xticks(range(n), columns, ha="right", va="center", **turn, **TEXT)
    set_rows(ax, rows)
    ax.tick_params(axis="x", pad=4)
    artists = {"cells": cells, "legend": ax.get_legend()}
    return Display({"matrix": ax}, artists, pd.DataFrame(gaps, names, names))


def plot_risk_groups(
    comparison: Comparison,
    model: str | None = None,
    *,
    n_groups: int = 3,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    ax: Place = None,
) -> Display:
    """Draw Kaplan–Meier curves of equal groups of held-out risk.

    Patients are ranked within their fold and stratum. After cross-validation the p-value is
    descriptive: the folds share training patients, which the test ignores. If the comparison is
    of a competing cause, the curves are its cumulative incidence, and the test is Gray's.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    model : str, optional
        The leader by default.
    n_groups, time_unit, max_time, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
    """
    model, held_out, outcome = _held_out(comparison, model, time_unit)
    groups, title = quantile_groups(held_out.risk_percentile, n_groups), f"Held-out risk: {model}"
    given = comparison.assessments[model].curves_start
    return plot_kaplan_meier(outcome, groups, given=given, max_time=max_time, title=title, ax=ax)


def plot_calibration(
    comparison: Comparison,
    model: str | None = None,
    *,
    times: ArrayLike | None = None,
    n_bins: int = 5,
    time_unit: str | None = None,
    ax: Place = None,
) -> Display:
    """Draw a compared model's calibration, from its held-out predictions.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    model : str, optional
        The leader by default.
    times : float, str or list, optional
        Among ``comparison.horizons``; by default the first, middle and last.
    n_bins, time_unit, ax
        As in :func:`plot_calibration_curve`.

    Returns
    -------
    Display
    """
    model, _, outcome = _held_out(comparison, model, time_unit)
    columns = pd.Series({time: column for column, time in comparison.horizons.items()})
    default = columns.index[[0, (len(columns) - 1) // 2, -1]]
    times = np.unique(parse_times(default if times is None else times, outcome.time_unit))
    if not np.isin(times, columns.index).all():
        raise ValueError(
            f"The comparison holds survival at {listing(map('{:g}'.format, columns.index))} only. "
            "Choose from these, or run compare(..., horizons=[...])."
        )
    title, unit = f"Held-out calibration: {model}", outcome.time_unit
    arguments = comparison.assessments[model].calibration(times)
    return plot_calibration_curve(**arguments, n_bins=n_bins, time_unit=unit, title=title, ax=ax)


def _held_out(
    comparison: Comparison, model: str | None, unit: str | None
) -> tuple[str, pd.DataFrame, Outcome]:
    """Return the model, by default the leader or best baseline, its predictions, and outcomes."""
    if model is None:
        model = comparison.leader or _finished(comparison).index[0]
    table = comparison.held_out(model)
    if np.ndim(comparison.given):
        table["entry"] = table.given
    table.attrs = {"time_unit": unit or comparison.time_unit, "endpoint": comparison.endpoint}
    if comparison.cause and comparison.cause_name:
        table.attrs["cause_names"] = {comparison.cause: comparison.cause_name}
    return model, table, scored_outcome(table, table, comparison.cause, None, table.get("weight"))


def _finished(comparison: Comparison) -> pd.DataFrame:
    """Return the summary of the models that have scores."""
    summary = comparison.summary[comparison.summary.status == "ok"]
    if summary.empty:
        raise ValueError("No model finished, so there is nothing to draw. See .failures.")
    return summary


def level_text(comparison: Comparison) -> str:
    """Return the level of the intervals, such as ``95%``."""
    return f"{100 * comparison.design['confidence_level']:g}%"
