"""How good predictions are in patients whom the model has not seen."""

from collections.abc import Mapping
from itertools import cycle, product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.units import describe_time, parse_times
from sksurvomics.metrics import calibration_curve, scored_outcome
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._style import GREY, PALETTE, REFERENCE, line

_MARKERS = "os^Dv"
_FEW_TREATED = 0.05  # a threshold that fewer patients reach gives a noisy curve
# Black and grey are kept for lines of reference.
_LINES = [line(color, linestyle=dash) for dash, color in product(["-", "--", ":"], PALETTE[:6])]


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
        time: calibration_curve(outcome, column, time, n_bins)
        for time, column in zip(times, columns, strict=True)
    }
    styles = {
        time: line(color, linewidth=1, marker=marker, markersize=4)
        for time, color, marker in zip(tables, cycle(PALETTE), cycle(_MARKERS))
    }
    ax = Canvas(ax).axes(3.0, [(describe_time(t, unit), styles[t]) for t in tables], title)
    (diagonal,), curves = ax.plot([0, 1], [0, 1], "--", color=GREY, lw=0.8), {}
    for time, table in tables.items():
        ax.vlines(table.predicted, table.ci_lower, table.ci_upper, styles[time]["color"], lw=0.7)
        (curves[time],) = ax.plot(table.predicted, table.observed, **styles[time])
    data = pd.concat(tables, names=["time", None]).reset_index("time").reset_index(drop=True)
    shown = data[["predicted", "observed", "ci_lower", "ci_upper"]]
    if outcome.cause_of_interest is None:
        limits = min(np.floor(shown.min(axis=None) * 10) / 10, 0.9) - 0.01, 1.01
        predicted, method = "event-free probability", "Kaplan–Meier"
    else:
        limits = -0.01, max(np.ceil(shown.max(axis=None) * 10) / 10, 0.1) + 0.01
        predicted, method = f"incidence of cause {outcome.cause_of_interest}", "Aalen–Johansen"
    ax.set(xlim=limits, ylim=limits, xlabel=f"Predicted {predicted}", ylabel=f"Observed ({method})")
    artists = {"diagonal": diagonal, "curves": curves, "legend": ax.get_legend()}
    return Display({"calibration": ax}, artists, data)


def plot_decision_curves(
    curves: Mapping[str, pd.DataFrame] | pd.DataFrame,
    *,
    max_threshold: float | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw each model's net benefit against the threshold, beside treating all and none.

    A model is useful at the thresholds where its curve lies above the others.

    Parameters
    ----------
    curves : mapping of str to DataFrame, or one DataFrame
        Results of :func:`~sksurvomics.net_benefit` for the same patients and horizon, by model.
    max_threshold : float, optional
        Where the axis ends. By default where no model treats 5% of the patients any more.
    title : str, optional
        Such as the horizon.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` is thresholds × models, with ``Treat all`` and ``Treat none``.
    """
    curves = curves if isinstance(curves, Mapping) else {"Model": curves}
    columns = ["net_benefit", "treat_all", "share_treated"]
    for table in curves.values() or [None]:
        check_frame(table, columns, "the result of net_benefit")
    joined = pd.concat(curves, axis=1).sort_index()
    data, everyone, treated = (joined.xs(column, axis=1, level=1) for column in columns)
    if (everyone.max(axis=1) - everyone.min(axis=1) > 1e-9).any():
        raise ValueError("The curves are of different patients or horizons, and do not compare.")
    if max_threshold is None:
        reached = data.index[treated.max(axis=1) >= _FEW_TREATED]
        max_threshold = min(np.ceil(10 * max(reached, default=1) + 1e-9) / 10, data.index[-1])
    elif not data.index[0] < max_threshold <= 1:
        raise ValueError(f"max_threshold must be above {data.index[0]:g}, and at most 1.")
    data = data.assign(**{"Treat all": everyone.mean(axis=1), "Treat none": 0.0}).loc[
        :max_threshold
    ]

    styles = dict(zip(curves, cycle(_LINES)))
    styles |= {"Treat all": line(GREY, linewidth=1), "Treat none": REFERENCE}
    axes, top = Canvas(ax).axes(2.6, styles.items(), title), max(data.max(axis=None), 0.01)
    drawn = {name: axes.plot(data[name].dropna(), **style)[0] for name, style in styles.items()}
    axes.set(xlabel="Threshold probability of the event", xlim=(0, max_threshold))
    axes.set(ylabel="Net benefit", ylim=(-0.15 * top, 1.08 * top))
    return Display({"curves": axes}, {"curves": drawn, "legend": axes.get_legend()}, data)
