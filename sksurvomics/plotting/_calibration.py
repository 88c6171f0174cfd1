"""Predicted against observed survival."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.messages import listing
from sksurvomics.evaluation import Comparison
from sksurvomics.metrics import calibration_curve, check_times
from sksurvomics.plotting._canvas import Canvas, Display
from sksurvomics.plotting._inputs import chosen_model
from sksurvomics.plotting._style import (
    GREY,
    Legend,
    fit_name,
    group_colors,
    key,
    limit_ticks,
    set_labels,
)
from sksurvomics.plotting._time import time_text

_MARKERS = "os^Dv"
_DEFAULT_HORIZONS = 3


def plot_calibration(
    comparison: Comparison,
    model: str | None = None,
    *,
    times: ArrayLike | None = None,
    n_bins: int = 5,
    time_unit: str | None = None,
    ax: Any = None,
) -> Display:
    """Draw a compared model's calibration, from its held-out predictions.

    Parameters
    ----------
    comparison : Comparison
        The result of :func:`~sksurvomics.compare`.
    model : str, optional
        The leader by default.
    times : float or list of float, optional
        Among ``comparison.horizons``; by default the first, middle and last.
    n_bins, time_unit, ax
        As in :func:`plot_calibration_curve`.

    Returns
    -------
    Display
    """
    model = chosen_model(comparison, model)
    held_out = comparison.held_out(model)
    columns = {time: column for column, time in comparison.horizons.items()}
    if times is None:
        picks = np.linspace(0, len(columns) - 1, _DEFAULT_HORIZONS).astype(int)
        times = np.array(list(columns))[picks]
    times = np.unique(check_times(times))
    if not set(times) <= set(columns):
        raise ValueError(
            f"The comparison holds survival at {listing(f'{time:g}' for time in columns)} only. "
            "Choose from these, or run compare(..., horizons=[...])."
        )
    survival = held_out[[columns[time] for time in times]]
    if survival.isna().any(axis=None):
        raise ValueError(f"{model!r} predicts no survival curves, so it has no calibration.")
    return _draw(held_out, survival, times, n_bins, time_unit, f"Held-out calibration: {model}", ax)


def plot_calibration_curve(
    y: Any,
    survival: ArrayLike,
    times: ArrayLike,
    *,
    n_bins: int = 5,
    time_unit: str | None = None,
    ax: Any = None,
) -> Display:
    """Draw observed against predicted survival, for groups of equal size.

    Observed survival is each group's Kaplan–Meier estimate, with its 95% interval.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Outcomes of patients whom the model has not seen.
    survival : array of shape (n_patients, n_times)
        As from ``predict_survival_function(X, times=times)``.
    times : float or list of float
        The horizons, in the unit of ``y``.
    n_bins : int, default=5
        Groups per horizon.
    time_unit : str, optional
        The outcome's unit. ``"days"`` are shown as years, if there are two or more.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has :func:`~sksurvomics.calibration_curve`'s rows for each ``time``.
    """
    return _draw(y, survival, times, n_bins, time_unit, "", ax)


def _draw(
    y: Any, survival: Any, times: Any, n_bins: int, unit: str | None, title: str, ax: Any
) -> Display:
    times, columns = check_times(times), np.atleast_2d(np.asarray(survival).T)
    if len(columns) != len(times):
        raise ValueError(f"survival needs a column for each of the {len(times)} time(s).")
    tables = {
        time: calibration_curve(y, column, time, n_bins)
        for time, column in zip(times, columns, strict=True)
    }
    canvas = Canvas(ax)
    marks = [
        {"color": color, "marker": _MARKERS[i % len(_MARKERS)], "markersize": 4, "linestyle": "-"}
        for i, color in enumerate(group_colors(len(tables), ordered=False))
    ]
    entries = [
        (key(**mark), fit_name(time_text(time, unit, times.max()), 2))
        for mark, time in zip(marks, tables, strict=True)
    ]
    legend = Legend(entries, canvas.width - 0.6, fit_name(title, 0.85 * (canvas.width - 0.6), 2))
    ax = canvas.axes(3.0 + legend.height)
    artists = {"diagonal": ax.plot([0, 1], [0, 1], "--", color=GREY, lw=0.8)[0], "curves": {}}
    for mark, (time, table) in zip(marks, tables.items(), strict=True):
        ax.vlines(table.predicted, table.ci_lower, table.ci_upper, mark["color"], lw=0.7)
        (artists["curves"][time],) = ax.plot(table.predicted, table.observed, lw=1, **mark)
    data = pd.concat(tables, names=["time", None]).reset_index("time").reset_index(drop=True)
    lowest = data[["predicted", "observed", "ci_lower"]].min(axis=None)
    limits = (min(np.floor(lowest * 10) / 10, 0.9) - 0.01, 1.01)
    ax.set(xlim=limits, ylim=limits)
    for axis in ax.xaxis, ax.yaxis:
        limit_ticks(axis, 6)
    set_labels(ax, "Predicted event-free probability", "Observed (Kaplan–Meier)")
    artists["legend"] = legend.draw(ax)
    return Display({"calibration": ax}, artists, data)
