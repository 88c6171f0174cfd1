"""The figures of a comparison. Each takes its tables from it, for a figure that draws frames."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.messages import listing
from sksurvomics.core.units import parse_times
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import Comparison
from sksurvomics.model_selection import ALPHA
from sksurvomics.plotting._calibration import plot_calibration_curve
from sksurvomics.plotting._canvas import Display, Place
from sksurvomics.plotting._groups import quantile_groups
from sksurvomics.plotting._kaplan_meier import plot_kaplan_meier
from sksurvomics.plotting._rows import BASELINE, OPEN, SOLID, WORSE, draw_rows
from sksurvomics.plotting._style import p_text

_DEFAULT_HORIZONS = 3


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
    kinds = np.select(
        [summary.gain_established, summary.index.isin(comparison.baselines)],
        ["Gain established", "Baseline"],
        ordinary,
    )
    line = ("Clinical", scored.c_index[CLINICAL]) if CLINICAL in scored.index else ("Chance", 0.5)
    within = ", within strata" if comparison.cohort["n_strata"] else ""
    label = f"Held-out C{within}\nwith {level_text(comparison)} interval"
    notes = data.c_index.map("{:.3f}".format).where(summary.status == "ok", summary.status)
    return draw_rows(data, kinds, marks, notes.rename("C"), label, ax, line=line)


def plot_gain(comparison: Comparison, baseline: str = CLINICAL, *, ax: Place = None) -> Display:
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
    scored = _finished(comparison)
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
    marks = {"Better": SOLID, "No clear difference": OPEN, "Worse": WORSE}
    label = f"Gain in C over {baseline}\n({level_text(comparison)} interval, unadjusted)"
    return draw_rows(data, kinds, marks, p.map(p_text).rename("Adj. p"), label, ax)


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

    Patients are ranked within their fold and stratum. After cross-validation the log-rank
    p-value is descriptive: the folds share training patients, which the test ignores. If the
    comparison is of a competing cause, the curves are its cumulative incidence.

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
    model = _chosen_model(comparison, model)
    held_out = comparison.held_out(model)
    return plot_kaplan_meier(
        held_out,
        quantile_groups(held_out.risk_percentile, n_groups),
        cause=comparison.cause,
        sample_weight=held_out.get("weight"),
        time_unit=time_unit or comparison.time_unit,
        max_time=max_time,
        title=f"Held-out risk: {model}",
        ax=ax,
    )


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
    model = _chosen_model(comparison, model)
    held_out, unit = comparison.held_out(model), time_unit or comparison.time_unit
    columns = {time: column for column, time in comparison.horizons.items()}
    if times is None:
        picks = np.linspace(0, len(columns) - 1, _DEFAULT_HORIZONS).astype(int)
        times = np.array(list(columns))[picks]
    times = np.unique(parse_times(times, unit))
    if not set(times) <= set(columns):
        raise ValueError(
            f"The comparison holds survival at {listing(f'{time:g}' for time in columns)} only. "
            "Choose from these, or run compare(..., horizons=[...])."
        )
    survival = held_out[[columns[time] for time in times]]
    if survival.isna().any(axis=None):
        raise ValueError(f"{model!r} predicts no survival curves, so it has no calibration.")
    return plot_calibration_curve(
        held_out,
        survival,
        times,
        cause=comparison.cause,
        n_bins=n_bins,
        sample_weight=held_out.get("weight"),
        time_unit=unit,
        title=f"Held-out calibration: {model}",
        ax=ax,
    )


def _chosen_model(comparison: Comparison, model: str | None) -> str:
    """Return the model to draw: by default the leader, or else the best baseline."""
    return model if model is not None else comparison.leader or _finished(comparison).index[0]


def _finished(comparison: Comparison) -> pd.DataFrame:
    """Return the summary of the models that have scores."""
    summary = comparison.summary[comparison.summary.status == "ok"]
    if summary.empty:
        raise ValueError("No model finished, so there is nothing to draw. See .failures.")
    return summary


def level_text(comparison: Comparison) -> str:
    """Return the level of the intervals, such as ``95%``."""
    return f"{100 * comparison.design['confidence_level']:g}%"
