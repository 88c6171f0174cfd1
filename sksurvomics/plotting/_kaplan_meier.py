"""Kaplan–Meier curves, with numbers at risk and the log-rank test."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import as_outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.evaluation import Comparison
from sksurvomics.metrics import logrank_test, observed_curve
from sksurvomics.plotting import _groups
from sksurvomics.plotting._canvas import Canvas, Display
from sksurvomics.plotting._inputs import chosen_model
from sksurvomics.plotting._style import (
    TEXT,
    Legend,
    fit_name,
    fit_names,
    group_colors,
    key,
    p_equals,
    text_width,
)
from sksurvomics.plotting._time import check_max_time, survival_axes

_MAX_BANDS = 4  # more intervals hide each other
_MAX_MARKED = 1500  # among more patients, censoring marks merge into a thick line
_BAND_STEPS = 400  # finer than a printed panel resolves
_ROW = 10.5  # points between the rows of the numbers at risk


def plot_kaplan_meier(
    y: Any,
    by: Any = None,
    *,
    endpoint: str | None = None,
    n_groups: int = 3,
    time_unit: str | None = None,
    max_time: float | None = None,
    ax: Any = None,
) -> Display:
    """Draw Kaplan–Meier curves by group, with numbers at risk and the log-rank test.

    Up to four curves get 95% intervals. Patients with no group are left out, and counted.

    Parameters
    ----------
    y : Cohort or structured array
        The outcomes.
    by : str, Series or array, optional
        With a cohort: a clinical column, a ``view__feature``, or a Series indexed by patient.
        With an array: a value per patient in the same order, such as a column of ``X`` or
        risks of held-out patients. Beyond eight categories, the rarest are pooled.
    endpoint : str, optional
        Needed for a cohort with several.
    n_groups : int, default=3
        A measurement with more than six distinct values is cut into this many equal groups.
    time_unit : str, optional
        The outcome's unit, unless the cohort knows it. ``"days"`` are shown as years, if there
        are two or more.
    max_time : float, optional
        Where the axis ends, in the outcome's unit. The test uses all follow-up.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has each group's curve, and ``data_.attrs["p_value"]`` the log-rank test.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> display = plot_kaplan_meier(make_cohort(random_state=0), "age", endpoint="os")
    >>> list(display.artists_["curves"])
    ['Low', 'Middle', 'High']
    """
    patients: Any = None
    if isinstance(y, Cohort):
        by = _groups.cohort_column(y, by) if isinstance(by, str) else by
        if endpoint is None and len(y.endpoints) != 1:
            raise ValueError(f"Choose endpoint= from {listing(y.endpoints, 20) or 'outcomes'}.")
        time_unit, y = time_unit or y.time_unit, y.to_y(endpoint or y.endpoints[0])
        patients = y.index
    elif isinstance(by, str):
        raise ValueError(f"To group by the name {by!r}, pass the cohort; with y, pass X[column].")
    n = len(y)
    values = _groups.per_patient(
        ["All"] * n if by is None else by, n if patients is None else patients
    )
    if values.isna().all():
        raise ValueError("by has no value for any patient with a known outcome.")
    title = "" if values.name is None else str(values.name).removeprefix(f"{CLINICAL}__")
    if not _groups.is_continuous(values):
        return _draw(y, _groups.categories(values), {}, title, time_unit, max_time, ax)
    groups = _groups.quantile_groups(values, n_groups)
    spans = pd.Series(values.to_numpy()).groupby(groups, observed=True).agg(["min", "max"])
    notes = {name: f": {low:.4g} to {high:.4g}" for name, low, high in spans.itertuples()}
    return _draw(y, groups, notes, title, time_unit, max_time, ax)


def plot_risk_groups(
    comparison: Comparison,
    model: str | None = None,
    *,
    n_groups: int = 3,
    time_unit: str | None = None,
    max_time: float | None = None,
    ax: Any = None,
) -> Display:
    """Draw Kaplan–Meier curves of equal groups of held-out risk.

    Patients are ranked within their fold and stratum. After cross-validation the log-rank
    p-value is descriptive: the folds share training patients, which the test ignores.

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
    model = chosen_model(comparison, model)
    held_out = comparison.held_out(model)
    groups = _groups.quantile_groups(held_out.risk_percentile, n_groups)
    return _draw(held_out, groups, {}, f"Held-out risk: {model}", time_unit, max_time, ax)


def _draw(
    y: Any,
    groups: pd.Categorical,
    notes: dict[str, str],
    title: str,
    time_unit: str | None,
    max_time: float | None,
    ax: Any,
) -> Display:
    check_max_time(max_time)
    canvas, known = Canvas(ax), groups.codes >= 0
    outcome = as_outcome(y, need_events=False).rows(known)
    event, time = outcome.event, outcome.time
    codes, names = groups.codes[known], list(groups.categories)
    colors = group_colors(len(names), groups.ordered)
    room = canvas.width - 0.9

    if not known.all():
        title += f"{'; ' if title else ''}{(~known).sum():,} unknown, left out"
    heading, test = [fit_name(title, room * 0.85, 3)] if title else [], {}
    if len(names) > 1 and event.any():
        test["statistic"], test["p_value"] = logrank_test(outcome, codes)
        heading.append(f"Log-rank {p_equals(test['p_value'])}")
    labels = fit_names([name + notes.get(name, "") for name in names], room - 0.3)
    entries = [(key(color), text) for color, text in zip(colors, labels, strict=True)]
    legend = Legend(entries, room, "\n".join(heading))

    # A long name gets a line of its own, above its numbers at risk.
    rows = fit_names(names, room)
    stacked = max(map(text_width, rows)) > 0.55
    table_height = (1 + len(names) * (1 + stacked)) * _ROW / 72
    ax = canvas.axes(2.45 + legend.height + table_height)
    ticks = survival_axes(ax, max_time or time.max(), time_unit, room, "Event-free probability")
    artists: dict[str, Any] = {"curves": {}, "intervals": {}, "legend": legend.draw(ax)}
    curves, at_risk = {}, {}
    for code, (name, color) in enumerate(zip(names, colors, strict=True)):
        times, events = time[codes == code], event[codes == code]
        curve = curves[name] = observed_curve(outcome.rows(codes == code), None)
        at_risk[name] = (times[:, None] >= ticks).sum(axis=0)
        (artists["curves"][name],) = ax.step(
            np.append(0, curve.index),
            np.append(1, curve.survival),
            where="post",
            color=color,
            lw=1.3,
        )
        if len(names) <= _MAX_BANDS:
            artists["intervals"][name] = _band(ax, curve, color)
        if len(time) <= _MAX_MARKED:
            censored = curve.survival.loc[np.unique(times[~events])]
            ax.plot(censored.index, censored.to_numpy(), "|", color=color, ms=3.5, mew=0.5)
    artists["at_risk"] = _risk_table(ax, ticks, at_risk, rows, colors, stacked)
    data = pd.concat(curves, names=["group", "time"]).reset_index()
    data.attrs = test
    return Display({"curves": ax}, artists, data)


def _band(ax: Any, curve: pd.DataFrame, color: Any) -> Any:
    if len(curve) > _BAND_STEPS:
        grid = np.linspace(0, min(curve.index[-1], ax.get_xlim()[1]), _BAND_STEPS)
        curve = curve.reindex(grid, method="ffill")
    bounds = curve.ci_lower.fillna(curve.survival), curve.ci_upper.fillna(curve.survival)
    return ax.fill_between(curve.index, *bounds, step="post", color=color, alpha=0.15, lw=0)


def _risk_table(
    ax: Any,
    ticks: NDArray[Any],
    at_risk: dict[str, NDArray[Any]],
    labels: list[str],
    colors: list[Any],
    stacked: bool,
) -> dict[str, list[Any]]:
    def write(text: str, time: float, row: float, shift: float = 0, **options: Any) -> Any:
        return ax.annotate(
            text,
            (time, 0),
            (shift, -37 - row * _ROW),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            annotation_clip=False,
            **TEXT | options,
        )

    half = 36 * max(text_width(f"{counts[0]:,}") for counts in at_risk.values())  # in points
    write("Number at risk", 0, 0, -half, fontweight="bold")
    cells = {}
    for i, (name, counts) in enumerate(at_risk.items()):
        row = (i + 1) * (1 + stacked)
        if stacked:
            write(labels[i], 0, row - 1, -half)
        else:
            write(labels[i], 0, row, -half - 12, ha="right")
        write("●", 0, row - stacked, -half - 2.5, ha="right", color=colors[i])
        cells[name] = [
            write(f"{count:,}", tick, row, ha="center")
            for tick, count in zip(ticks, counts, strict=True)
        ]
    return cells
