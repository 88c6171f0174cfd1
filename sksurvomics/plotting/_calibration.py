"""Predicted against observed survival."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.units import describe_time, parse_times
from sksurvomics.metrics import calibration_curve, scored_outcome
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._labels import fit_name
from sksurvomics.plotting._style import GREY, Legend, group_colors, key, limit_ticks, set_labels

_MARKERS = "os^Dv"


def plot_calibration_curve(
    y: Target | Outcome,
    survival: ArrayLike,
    times: ArrayLike,
    *,
    cause: int | None = None,
    n_bins: int = 5,
    sample_weight: ArrayLike | None = None,
    time_unit: str | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw observed against predicted survival, for groups of equal size.

    Observed survival is each group's Kaplan–Meier estimate, with its 95% interval.

    Parameters
    ----------
    y : structured array or DataFrame
        Outcomes of patients whom the model has not seen.
    survival : array of shape (n_patients, n_times)
        As from ``predict_survival_function(X, times=times)``. With ``cause``, give that cause's
        cumulative incidence instead.
    times : float, str or list
        The horizons, in the unit of ``y`` or as ``"5y"``.
    cause : int, optional
        If causes compete, the one to draw, against Aalen and Johansen's estimate.
    n_bins : int, default=5
        Groups per horizon.
    sample_weight, time_unit, title, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
        ``data_`` has :func:`~sksurvomics.calibration_curve`'s rows for each ``time``.
    """
    outcome = scored_outcome(y, survival, cause, None, sample_weight)
    unit = time_unit or outcome.time_unit
    times, columns = parse_times(times, unit), np.atleast_2d(np.asarray(survival).T)
    if len(columns) != len(times):
        raise ValueError(f"survival needs a column for each of the {len(times)} time(s).")
    tables = {
        time: calibration_curve(outcome, column, time, n_bins, cause=cause)
        for time, column in zip(times, columns, strict=True)
    }
    canvas = Canvas(ax)
    marks = [
        {"color": color, "marker": _MARKERS[i % len(_MARKERS)], "markersize": 4, "linestyle": "-"}
        for i, color in enumerate(group_colors(len(tables), ordered=False))
    ]
    entries = [
        (key(**mark), fit_name(describe_time(time, unit), 2))
        for mark, time in zip(marks, tables, strict=True)
    ]
    legend = Legend(entries, canvas.width - 0.6, fit_name(title, 0.85 * (canvas.width - 0.6), 2))
    ax = canvas.axes(3.0 + legend.height)
    artists: dict[str, Any] = {
        "diagonal": ax.plot([0, 1], [0, 1], "--", color=GREY, lw=0.8)[0],
        "curves": {},
    }
    for mark, (time, table) in zip(marks, tables.items(), strict=True):
        ax.vlines(table.predicted, table.ci_lower, table.ci_upper, mark["color"], lw=0.7)
        (artists["curves"][time],) = ax.plot(table.predicted, table.observed, lw=1, **mark)
    data = pd.concat(tables, names=["time", None]).reset_index("time").reset_index(drop=True)
    shown = data[["predicted", "observed", "ci_lower", "ci_upper"]]
    if cause is None:
        limits = min(np.floor(shown.min(axis=None) * 10) / 10, 0.9) - 0.01, 1.01
        labels = "Predicted event-free probability", "Observed (Kaplan–Meier)"
    else:
        limits = -0.01, max(np.ceil(shown.max(axis=None) * 10) / 10, 0.1) + 0.01
        labels = f"Predicted incidence of cause {cause}", "Observed (Aalen–Johansen)"
    ax.set(xlim=limits, ylim=limits)
    for axis in ax.xaxis, ax.yaxis:
        limit_ticks(axis, 6)
    set_labels(ax, *labels)
    artists["legend"] = legend.draw(ax)
    return Display({"calibration": ax}, artists, data)
