"""Patients' predicted survival curves."""

from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.views import strata_codes, strata_of
from sksurvomics.core.walker import walk
from sksurvomics.metrics import predict_risk, predict_survival
from sksurvomics.plotting._canvas import Canvas, Display
from sksurvomics.plotting._style import (
    PALETTE,
    Legend,
    color_bar,
    colormap,
    fit_names,
    key,
    mpl,
)
from sksurvomics.plotting._time import check_max_time, survival_axes

_MAX_STEPS = 500  # finer than a printed panel resolves


def plot_survival_curves(
    model: Any,
    X: Any,
    *,
    time_unit: str | None = None,
    max_time: float | None = None,
    ax: Any = None,
) -> Display:
    """Draw each patient's predicted survival curve.

    Up to eight patients are named in a legend; more are coloured by risk. A curve ends with
    the follow-up of the training patients, in its stratum if there are strata.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted, with ``predict_survival_function``.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients to draw.
    time_unit : str, optional
        The outcome's unit. ``"days"`` are shown as years, if there are two or more.
    max_time : float, optional
        Where the axis ends, in the outcome's unit.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` is patients × times.
    """
    check_max_time(max_time)
    if isinstance(X, pd.Series):
        raise ValueError("X must be a table, also for one patient: use X.loc[[patient]].")
    risk = predict_risk(model, X)
    patients = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(risk))
    head, X = walk(model).head, walk(model).head_input(X)
    predict_survival(head, getattr(X, "iloc", X)[:1], 0)  # says so if the model has no curves
    _, firsts, codes = np.unique(
        strata_codes(strata_of(X), len(risk)), return_index=True, return_inverse=True
    )
    curves = head.predict_survival_function(getattr(X, "iloc", X)[firsts])
    ends = np.array([getattr(curve, "last", curve.x[-1]) for curve in curves])[codes]
    end = max_time or ends.max()
    times = np.union1d(curves[0].x[curves[0].x <= end], [0, end])
    if len(times) > _MAX_STEPS:
        times = np.linspace(0, end, _MAX_STEPS)
    values = np.where(times <= ends[:, None], predict_survival(head, X, times), np.nan)

    canvas, named = Canvas(ax), len(risk) <= len(PALETTE)
    room = canvas.width - 0.6
    if named:
        labels = fit_names(patients, room - 0.3)
        legend = Legend([(key(PALETTE[i]), text) for i, text in enumerate(labels)], room)
    ax = canvas.axes(2.5 + (legend.height if named else 0))
    survival_axes(ax, end, time_unit, room - 0.5, "Predicted event-free probability")
    x, y = np.repeat(times, 2)[1:], np.repeat(values, 2, axis=1)[:, :-1]
    lines = mpl("collections").LineCollection([np.column_stack([x, row]) for row in y])
    artists = {"curves": ax.add_collection(lines, autolim=False)}
    if named:
        lines.set(color=PALETTE[: len(risk)], linewidth=1.3)
        artists["legend"] = legend.draw(ax)
    else:
        lines.set(array=risk, cmap=colormap(), linewidth=0.6, rasterized=len(risk) > 100)
        artists["colorbar"] = color_bar(ax, lines, "Predicted risk", (1.03, 0.15, 0.035, 0.7))
    return Display({"curves": ax}, artists, pd.DataFrame(values, patients, times))
