"""Estimates with intervals, a row each: scores, gains and the importance of views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import Comparison
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting._canvas import Canvas, Display
from sksurvomics.plotting._inputs import finished, level_text
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    RED,
    TEXT,
    Legend,
    fit_names,
    key,
    limit_ticks,
    p_text,
    row_height,
    set_labels,
    set_row_notes,
    set_rows,
    signed,
    text_width,
)

# Marks differ in shape or fill as well as colour, so that they survive printing in grey.
_SOLID = {"color": BLUE, "marker": "o"}
_OPEN = {"color": BLUE, "marker": "o", "markerfacecolor": "white"}
_BASELINE = {"color": GREY, "marker": "s"}
_WORSE = {"color": RED, "marker": "X"}
_REFERENCE: dict[str, Any] = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 0.8}


def plot_comparison(comparison: Comparison, *, ax: Any = None) -> Display:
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
    scored, summary = finished(comparison), comparison.summary
    data = summary[["c_index", "ci_lower", "ci_upper"]]
    ordinary = "Gain not established" if comparison.baselines else "Model"
    marks = {"Gain established": _SOLID, ordinary: _OPEN, "Baseline": _BASELINE}
    kinds = np.select(
        [summary.gain_established, summary.index.isin(comparison.baselines)],
        ["Gain established", "Baseline"],
        ordinary,
    )
    line = ("Clinical", scored.c_index[CLINICAL]) if CLINICAL in scored.index else ("Chance", 0.5)
    within = ", within strata" if comparison.cohort["n_strata"] else ""
    label = f"Held-out C{within}\nwith {level_text(comparison)} interval"
    notes = data.c_index.map("{:.3f}".format).where(summary.status == "ok", summary.status)
    return _draw(data, kinds, marks, line, label, notes.rename("C"), ax)


def plot_gain(comparison: Comparison, baseline: str = CLINICAL, *, ax: Any = None) -> Display:
    """Draw each model's difference in C from a baseline, with its interval and adjusted p-value.

    The differences are paired, so they can be clear where the scores' intervals overlap.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    baseline : {"clinical", "availability"}
        The reference.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    scored = finished(comparison)
    usable = [name for name in comparison.baselines if name in scored.index]
    if baseline not in usable:
        remedy = f"Choose from {listing(usable)}." if usable else "It has none."
        raise ValueError(f"The comparison has no finished baseline {baseline!r}. {remedy}")
    if comparison.leader is None:
        raise ValueError("Only baselines finished, so there is no gain to draw.")
    delta, rows = f"delta_vs_{baseline}", scored.drop(index=usable)
    data = rows[[delta, f"{delta}_lower", f"{delta}_upper", f"p_vs_{baseline}"]]
    p = data.iloc[:, 3]
    kinds = np.where(p < ALPHA, np.where(data[delta] > 0, "Better", "Worse"), "No clear difference")
    marks = {"Better": _SOLID, "No clear difference": _OPEN, "Worse": _WORSE}
    label = f"Gain in C over {baseline}\n({level_text(comparison)} interval, unadjusted)"
    return _draw(data, kinds, marks, ("", 0.0), label, p.map(p_text).rename("Adj. p"), ax)


def plot_view_importance(importance: pd.DataFrame, *, ax: Any = None) -> Display:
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
    if not set(columns) <= set(getattr(importance, "columns", ())) or importance.empty:
        raise ValueError(f"Pass the result of view_importance: rows of {listing(columns)}.")
    data = importance[columns].sort_values("importance", ascending=False, kind="stable")
    kinds = np.select([data.ci_lower > 0, data.ci_upper < 0], ["Helps", "Harms"], "No clear effect")
    marks = {"Helps": _SOLID, "No clear effect": _OPEN, "Harms": _WORSE}
    notes = data.importance.map(signed, na_action="ignore").fillna("no score").rename("Loss")
    return _draw(data, kinds, marks, ("", 0.0), "Loss in held-out C\nwithout the view", notes, ax)


def _draw(
    data: pd.DataFrame,
    kinds: Sequence[str] | Any,
    marks: dict[str, dict[str, Any]],
    line: tuple[str, float],
    label: str,
    notes: pd.Series,
    ax: Any,
) -> Display:
    """Draw the first three columns of ``data``; a row with no value shows its note instead."""
    canvas = Canvas(ax)
    value, lower, upper = data.to_numpy(np.float64).T[:3]
    known = ~np.isnan(value)
    labels = fit_names(data.index, 0.36 * canvas.width, 2)
    room = canvas.width - max(map(text_width, labels)) - 0.2
    marks = {kind: mark for kind, mark in marks.items() if (known & (kinds == kind)).any()}
    entries = [(key(**mark), kind) for kind, mark in marks.items()]
    if line[0]:
        entries.append((key(**_REFERENCE), line[0]))
    legend = Legend(entries or [(key("none"), "")], room - 0.55)
    height = len(labels) * (row_height(labels) + 0.03) + legend.height + 0.72
    ax = canvas.axes(height, spines=["bottom"])

    ax.hlines(range(len(labels)), 0, 1, FAINT, lw=0.5, transform=ax.get_yaxis_transform(), zorder=0)
    artists = {"reference": ax.axvline(line[1], **_REFERENCE), "points": {}, "intervals": {}}
    for kind, mark in marks.items():
        rows = np.flatnonzero(known & (kinds == kind))
        artists["intervals"][kind] = ax.hlines(
            rows, lower[rows], upper[rows], mark["color"], lw=1.3
        )
        (artists["points"][kind],) = ax.plot(value[rows], rows, linestyle="none", ms=5, **mark)
    for row in np.flatnonzero(~known):
        place = {"transform": ax.get_yaxis_transform(), "va": "center", "fontstyle": "italic"}
        ax.text(
            0.02, row, notes.iloc[row], bbox={"fc": "white", "lw": 0, "pad": 1}, **place, **TEXT
        )
    ends = np.concatenate([value, lower, upper, [line[1]]])
    pad = max(0.06 * (np.nanmax(ends) - np.nanmin(ends)), 0.002)
    ax.set_xlim(np.nanmin(ends) - pad, np.nanmax(ends) + pad)
    limit_ticks(ax.xaxis, int((room - 0.55) / 0.42))
    set_rows(ax, labels)
    set_row_notes(ax, notes.where(known, ""), str(notes.name))
    set_labels(ax, label)
    artists["legend"] = legend.draw(ax)
    return Display({"estimates": ax}, artists, data)
