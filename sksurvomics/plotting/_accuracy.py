"""How good predictions are in patients whom the model has not seen."""

from collections.abc import Mapping
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics import metrics
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, refuse_thin_stretches
from sksurvomics.core.units import Times, describe_time, parse_time, parse_times
from sksurvomics.plotting._axes import time_axis
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Keys, Legend, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._style import GREY, PALETTE, REFERENCE, line, mark
from sksurvomics.plotting._text import probability_name

_MARKERS = "os^Dv"
_FEW_TREATED = 0.05  # a threshold that fewer patients reach gives a noisy curve
# Black and grey are kept for lines of reference.
_LINES = [line(color, linestyle=dash) for dash, color in product(["-", "--", ":"], PALETTE[:6])]


def plot_roc(
    y: Target | Outcome,
    risk: ArrayLike | Mapping[str, ArrayLike],
    times: Times,
    *,
    cutoffs: ArrayLike | Mapping[str, ArrayLike] = (),
    cause: int | None = None,
    sample_weight: ArrayLike | None = None,
    time_unit: str | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw ROC curves for an event by each horizon, with their AUCs.

    One score gets a curve for each horizon. Several scores share a panel for each horizon. Patients
    are compared across any strata.

    Parameters
    ----------
    y : structured array or DataFrame
        Outcomes of patients whom the models have not seen.
    risk : array, or mapping of str to array
        One score or several, each as :func:`~sksurvomics.cumulative_auc` takes it.
    times : float, str or list
        The horizons, in the unit of ``y`` or as ``"5y"``.
    cutoffs : list of float, or mapping of str to list of float, optional
        Mark the sensitivity and specificity of a risk above each, such as the tertiles of the
        training patients' risks. For several scores, give them by name.
    cause : int, optional
        If causes compete, the one to detect. Patients with another are among the controls.
    sample_weight, time_unit, title, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
        ``data_`` has the curve and the ``auc`` of each ``score`` and ``time``, and then a row for
        each ``cutoff``.
    """
    scores, unit = _scores(y, risk, cause, None, sample_weight, time_unit)
    if not isinstance(cutoffs, Mapping):
        cutoffs = {next(iter(scores)): cutoffs} if len(scores) == 1 else {"": cutoffs}
    for name, values in cutoffs.items():
        if np.size(values) and not (name in scores and np.isfinite(values).all()):
            raise ValueError(f"Give cutoffs as finite numbers, by score: {listing(scores)}.")
    times, tables = parse_times(times, unit), []
    for name, (outcome, values) in scores.items():
        areas = metrics.cumulative_auc(outcome.pooled(), values, times)
        own = np.unique(cutoffs.get(name, ()))
        for time, area, column in zip(times, areas, cycle(np.atleast_2d(values.T))):
            curve = metrics.roc_curve(outcome.pooled(), column, time)
            marked = curve.iloc[np.searchsorted(-curve.threshold, -own)].assign(cutoff=own)
            tables.append(pd.concat([curve, marked]).assign(score=name, time=time, auc=area))
    data = pd.concat(tables).drop_duplicates(ignore_index=True)  # a time may be given twice

    when = data.time.map({time: describe_time(time, unit) for time in times})
    panels, labels = ("At " + when, data.score) if len(scores) > 1 else (data.score, when)
    names = panels.unique()
    canvas = Canvas(ax, COLUMN if len(names) == 1 else PAGE)
    n_columns = canvas.n_columns(len(names), 3.0 if data.cutoff.count() else 2.3)  # for the legend
    width, heading = canvas.width / n_columns - 0.5, Legend((), canvas.width - 0.6, [title])
    tiles = canvas.tiles([""] * len(names), n_columns, min(width, 2.7) + 0.4, heading)
    curves: dict[tuple[str, float], Any] = {}
    for i, (tile, name) in enumerate(zip(tiles, names, strict=True)):
        keys = _draw_roc(tile, data[panels == name].groupby(labels, sort=False), curves)
        legend = Legend(keys, width, [name] if len(scores) > 1 else [])
        legend.draw(tile)
        if i % n_columns == 0:
            canvas.grow(legend.height)
    return Display(dict(zip(names, tiles, strict=True)), {"curves": curves}, data)


def _scores(
    y: Target | Outcome, risk: Any, cause: int | None, strata: Any, weight: Any, unit: str | None
) -> tuple[dict[str, tuple[Outcome, Any]], str | None]:
    """Return each score's outcomes, in its own order of patients, and values; and the unit."""
    scores = {}
    for name, values in (risk if isinstance(risk, Mapping) else {"Model": risk}).items():
        outcome = metrics.scored_outcome(y, values, cause, strata, weight)
        scores[name], unit = (outcome, np.asarray(values)), unit or outcome.time_unit
    if not scores:
        raise ValueError("risk holds no score.")
    return scores, unit


def _draw_roc(ax: Any, tables: Any, curves: dict[tuple[str, float], Any]) -> Keys:
    """Draw a panel's labelled curves, add them to ``curves``, and return its legend's entries."""
    ax.plot([0, 1], [0, 1], "--", color=GREY, lw=0.8)
    ax.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    keys = []
    for (label, table), style in zip(tables, cycle(_LINES)):
        first, curve = table.iloc[0], table[table.cutoff.isna()]
        drawn = ax.plot(1 - curve.specificity, curve.sensitivity, **style)
        curves[first.score, first.time] = drawn[0]
        keys.append((f"{label}: AUC {first.auc:.2f}", style))
        for row, marker in zip(table.dropna(subset="cutoff").itertuples(), cycle(_MARKERS)):
            text = f"sens. {row.sensitivity:.0%}, spec. {row.specificity:.0%}"
            above = f"above {row.cutoff:.3g}".replace("-", "−")
            keys.append((f"{above}: {text}", mark(style["color"], marker)))
            ax.plot(1 - row.specificity, row.sensitivity, zorder=3, **keys[-1][1])
    return keys


def plot_auc(
    y: Target | Outcome,
    risk: ArrayLike | Mapping[str, ArrayLike],
    times: Times = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    time_unit: str | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw each score's AUC for an event by each time.

    Parameters
    ----------
    y, risk, cause, sample_weight, time_unit, title, ax
        As in :func:`plot_roc`.
    times : float, str or list, optional
        By default from the first decile of follow-up to the time that a fifth of patients outlast.
    strata : array of shape (n_patients,), optional
        Labels. Patients are compared within each.

    Returns
    -------
    Display
        ``data_`` is times × scores.
    """
    scores, unit = _scores(y, risk, cause, strata, sample_weight, time_unit)
    if times is None:
        outcome = next(iter(scores.values()))[0].of_interest
        last = metrics.default_horizon(outcome.event, outcome.time)
        grid = metrics.default_times(outcome.time, last)
        times = np.unique(metrics.within_follow_up(grid, outcome, after_an_event=True))
    times = pd.Index(parse_times(times, unit), name="time")
    areas = {name: metrics.cumulative_auc(*score, times) for name, score in scores.items()}
    data, styles = pd.DataFrame(areas, times).sort_index(), dict(zip(scores, cycle(_LINES)))

    canvas = Canvas(ax)
    axes = canvas.axes(2.5, [*styles.items(), ("Chance", REFERENCE)], title)
    axes.axhline(0.5, **REFERENCE)
    curves = {name: axes.plot(data[name], marker=".", ms=4, **styles[name])[0] for name in data}
    time_axis(axes, 1.01 * times.max(), unit, canvas.width - 0.7)
    axes.set(ylabel="AUC", ylim=(np.fmin(data.min(axis=None), 0.5) - 0.03, 1))
    return Display({"curves": axes}, {"curves": curves, "legend": axes.get_legend()}, data)


def plot_calibration_curve(
    y: Target | Outcome,
    survival: ArrayLike,
    times: ArrayLike,
    *,
    cause: int | None = None,
    n_bins: int = 5,
    sample_weight: ArrayLike | None = None,
    given: float | str | None = None,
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
    given : float or str, optional
        Draw those who are event-free at this time. Predict ``survival`` with the same ``given``.
    sample_weight, time_unit, title, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
        ``data_`` has :func:`~sksurvomics.calibration_curve`'s rows for each ``time``.
    """
    outcome = metrics.scored_outcome(y, survival, cause, None, sample_weight)
    unit = time_unit or outcome.time_unit
    times, columns = parse_times(times, unit), np.atleast_2d(np.asarray(survival).T)
    if len(columns) != len(times):
        raise ValueError(f"survival needs a column for each of the {len(times)} time(s).")
    start, kept = 0 if given is None else parse_time(given, unit), np.full(len(outcome), True)
    refuse_thin_stretches(outcome.thin_stretches(), start, times.max(), unit, "these patients")
    if given is not None:
        if times.min() <= start:
            raise ValueError("times count from the origin, and must all lie after given=.")
        outcome, kept = outcome.given(start)
    tables = {
        time: metrics.calibration_curve(outcome, column[kept], time, n_bins)
        for time, column in zip(times, columns, strict=True)
    }
    styles = {
        time: line(color, linewidth=1, marker=marker, markersize=4)
        for time, color, marker in zip(tables, cycle(PALETTE), cycle(_MARKERS))
    }
    since = "" if given is None else f"Patients event-free at {describe_time(start, unit)}"
    ax = Canvas(ax).axes(3.0, [(describe_time(t, unit), styles[t]) for t in tables], title, since)
    (diagonal,), curves = ax.plot([0, 1], [0, 1], "--", color=GREY, lw=0.8), {}
    for time, table in tables.items():
        ax.vlines(table.predicted, table.ci_lower, table.ci_upper, styles[time]["color"], lw=0.7)
        (curves[time],) = ax.plot(table.predicted, table.observed, **styles[time])
    data = pd.concat(tables, names=["time", None]).reset_index("time").reset_index(drop=True)
    shown = data[["predicted", "observed", "ci_lower", "ci_upper"]]
    if outcome.cause_of_interest is None:
        limits = min(np.floor(shown.min(axis=None) * 10) / 10, 0.9) - 0.01, 1.01
        method = "Kaplan–Meier"
    else:
        limits = -0.01, max(np.ceil(shown.max(axis=None) * 10) / 10, 0.1) + 0.01
        method = "Aalen–Johansen"
    predicted = probability_name(outcome.endpoint, outcome.cause_of_interest, outcome.cause_names)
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
    data = data.assign(**{"Treat all": everyone.mean(axis=1), "Treat none": 0.0})
    data = data.loc[:max_threshold]

    styles = dict(zip(curves, cycle(_LINES)))
    styles |= {"Treat all": line(GREY, linewidth=1), "Treat none": REFERENCE}
    axes, top = Canvas(ax).axes(2.6, styles.items(), title), max(data.max(axis=None), 0.01)
    drawn = {name: axes.plot(data[name].dropna(), **style)[0] for name, style in styles.items()}
    axes.set(xlabel="Threshold probability of the event", xlim=(0, max_threshold))
    axes.set(ylabel="Net benefit", ylim=(-0.15 * top, 1.08 * top))
    return Display({"curves": axes}, {"curves": drawn, "legend": axes.get_legend()}, data)
