"""Patients' predicted survival curves."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksurvomics.core.views import Features, strata_codes, strata_of
from sksurvomics.core.walker import walk
from sksurvomics.metrics import model_cause, predict_incidence, predict_risk, predict_survival
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_names
from sksurvomics.plotting._style import PALETTE, Legend, color_bar, colormap, key, mpl
from sksurvomics.plotting._time import axis_end, probability_axis, time_axis

_MAX_STEPS = 500  # finer than a printed panel resolves


def plot_survival_curves(
    model: BaseEstimator | pd.DataFrame,
    X: Features | None = None,
    *,
    cause: int | None = None,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    ax: Place = None,
) -> Display:
    """Draw each patient's predicted survival curve.

    Up to eight patients are named in a legend; more are coloured by risk. A curve ends with
    the follow-up of the training patients, in its stratum if there are strata.

    Parameters
    ----------
    model : estimator, pipeline, search or DataFrame
        Fitted, with ``predict_survival_function``; or the curves themselves, patients × times,
        with the times as column names.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients for the model to predict.
    cause : int, optional
        Draw this competing cause's cumulative incidence instead.
    time_unit, max_time, ax
        As in :func:`plot_kaplan_meier`. The unit is the model's by default.

    Returns
    -------
    Display
        ``data_`` is patients × times.
    """
    if isinstance(model, pd.DataFrame):
        data = check_frame(model, [], "curves, patients × times").rename(columns=float)
        data = data.sort_index(axis=1)
        end = axis_end(max_time, time_unit, data.columns[-1])
        risk = (1 - data if cause is None else data).mean(axis=1).to_numpy()
    elif X is None or isinstance(X, pd.Series):
        raise ValueError("X must be a table, also for one patient: use X.loc[[patient]].")
    else:
        if cause is not None and model_cause(model) is None:
            raise ValueError("The model predicts one kind of event. Leave cause out.")
        time_unit = time_unit or getattr(walk(model).head, "time_unit_", None)
        risk, data = predict_risk(model, X), _predicted_curves(model, X, cause, max_time, time_unit)
        end = data.columns[-1]
    patients, times, values = data.index, data.columns.to_numpy(), data.to_numpy()

    canvas, named = Canvas(ax), len(risk) <= len(PALETTE)
    room = canvas.width - 0.6
    if named:
        labels = fit_names(patients, room - 0.3)
        legend = Legend([(key(PALETTE[i]), text) for i, text in enumerate(labels)], room)
    ax = canvas.axes(2.5 + (legend.height if named else 0))
    time_axis(ax, end, time_unit, room - 0.5)
    if cause is None:
        probability_axis(ax, "Predicted event-free probability")
    else:
        probability_axis(ax, f"Predicted incidence of cause {cause}", np.nanmax(values))
    x, y = np.repeat(times, 2)[1:], np.repeat(values, 2, axis=1)[:, :-1]
    lines = mpl("collections").LineCollection([np.column_stack([x, row]) for row in y])
    artists: dict[str, Any] = {"curves": ax.add_collection(lines, autolim=False)}
    if named:
        lines.set(color=PALETTE[: len(risk)], linewidth=1.3)
        artists["legend"] = legend.draw(ax)
    else:
        lines.set(array=risk, cmap=colormap(), linewidth=0.6, rasterized=len(risk) > 100)
        artists["colorbar"] = color_bar(ax, lines, "Predicted risk", (1.03, 0.15, 0.035, 0.7))
    return Display({"curves": ax}, artists, data)


def _predicted_curves(
    model: BaseEstimator,
    X: Features,
    cause: int | None,
    max_time: float | str | None,
    unit: str | None,
) -> pd.DataFrame:
    """Return patients × times, with NaN after the follow-up of each patient's stratum."""
    parts, patients = walk(model), pd.DataFrame(X).index
    head, X = parts.head, parts.head_input(X)
    rows = getattr(X, "iloc", X)
    predict_survival(head, rows[:1], 0)  # says so if the model has no curves
    strata = strata_codes(strata_of(X), len(patients))
    curves = head.predict_survival_function(rows[np.unique(strata, return_index=True)[1]])
    ends = np.array([getattr(curve, "last", curve.x[-1]) for curve in curves])[strata]
    end = axis_end(max_time, unit, ends.max())
    times = np.union1d(curves[0].x[curves[0].x <= end], [0, *np.minimum(ends, end)])
    if len(times) > _MAX_STEPS:
        times = np.linspace(0, end, _MAX_STEPS)
    if cause is None:
        values = predict_survival(head, X, times)
    else:
        values = predict_incidence(head, X, times, cause)
    return pd.DataFrame(np.where(times <= ends[:, None], values, np.nan), patients, times)
