"""Kaplan–Meier and Aalen–Johansen curves, with numbers at risk and the log-rank test."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.units import parse_time
from sksurvomics.metrics import known_from, logrank_test, observed_curve, scored_outcome
from sksurvomics.plotting import _groups
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._labels import feature_names, fit_name, fit_names
from sksurvomics.plotting._style import TEXT, Legend, group_colors, key, p_equals, text_width
from sksurvomics.plotting._time import axis_end, probability_axis, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BANDS = 4  # more intervals hide each other
_MAX_MARKED = 1500  # among more patients, censoring marks merge into a thick line
_BAND_STEPS = 400  # finer than a printed panel resolves
_ROW = 10.5  # points between the rows of the numbers at risk


class _Curve(NamedTuple):
    name: str
    label: str  # in the legend
    color: Any
    outcome: Outcome
    cause: int | None


def plot_kaplan_meier(
    y: Cohort | Target | Outcome,
    by: str | ArrayLike | None = None,
    *,
    endpoint: str | None = None,
    cause: int | str | None = None,
    n_groups: int = 3,
    cutoffs: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    given: float | str | None = None,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    title: str | None = None,
    ax: Place = None,
) -> Display:
    """Draw Kaplan–Meier curves by group, with numbers at risk and the log-rank test.

    All three allow for delayed entry. Up to four curves get 95% intervals. Patients with no group
    are left out, and counted.

    Parameters
    ----------
    y : Cohort, structured array or DataFrame
        The outcomes.
    by : str, Series or array, optional
        A value per patient, such as a column of ``X`` or risks of held-out patients. A Series is
        matched by ID to a cohort or a frame. With a cohort, it may name a clinical column or a
        ``view__feature``. Beyond eight categories, the rarest are pooled.
    endpoint : str, optional
        Needed for a cohort with several.
    cause : int or str, optional
        If causes compete, draw this one's cumulative incidence, by Aalen and Johansen's method.
        The test is then of its cause-specific hazard. A cohort's causes may be named.
    n_groups : int, default=3
        A measurement with more than six distinct values is cut into this many equal groups.
    cutoffs : float or list of float, optional
        Cut ``by`` at these values instead, such as the tertiles of the training patients' risks.
        A value equal to a cut-off belongs to the group below it.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, for the curves. Numbers at risk count patients. The intervals and the
        test are approximate, and rest on the effective sample size.
    given : float or str, optional
        Draw those who are event-free at this time. With delayed entry, a curve is refused if it
        would rest on a time in which hardly anyone was at risk.
    time_unit : str, optional
        The outcome's unit, unless ``y`` knows it. Days are shown as years, from two years on.
    max_time : float or str, optional
        Where the axis ends, in the outcome's unit or as ``"5y"``. The test uses all follow-up.
    title : str, optional
        By default the name of ``by``.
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
    cause_names: Mapping[int, str] = {}
    if isinstance(y, Cohort):
        by = _groups.cohort_column(y, by) if isinstance(by, str) else by
        endpoint = _endpoint(y, endpoint)
        cause = None if cause is None else y.cause_code(endpoint, cause)
        y, cause_names = y.to_y(endpoint), y.causes.get(endpoint, {})
    elif isinstance(by, str):
        raise ValueError(f"To group by the name {by!r}, pass the cohort; with y, pass X[column].")
    code = cast("int | None", cause)  # checked next
    outcome = scored_outcome(y, cause=code, sample_weight=sample_weight)
    patients = y.index if isinstance(y, pd.DataFrame) else len(outcome)
    values = _groups.per_patient(["All"] * len(outcome) if by is None else by, patients)
    if values.isna().all():
        raise ValueError("by has no value for any patient with a known outcome.")
    groups, labels = _groups.grouped(values, n_groups, cutoffs)

    if title is None:
        title = "" if values.name is None else feature_names([values.name])[0]
    if n_unknown := (groups.codes < 0).sum():
        title += f"{'; ' if title else ''}{n_unknown:,} unknown, left out"
    kept = (groups.codes >= 0) & (outcome.weight > 0)
    if given is not None:
        kept &= outcome.time > parse_time(given, outcome.time_unit)
    outcome, codes = known_from(outcome.rows(kept), given), groups.codes[kept]
    colors = group_colors(len(labels), groups.ordered)
    curves = [
        _Curve(name, labels[i], colors[i], outcome.rows(codes == i), code)
        for i, name in enumerate(groups.categories)
    ]
    test, subtitle = logrank_test(outcome, codes, cause=code), ""
    if tested := not np.isnan(test.pvalue):
        subtitle = f"{'Cause-specific log-rank' if code else 'Log-rank'} {p_equals(test.pvalue)}"
    label = "Event-free probability"
    if code is not None:
        label = f"Cumulative incidence of\n{fit_name(_cause_name(code, cause_names), 1.9)}"
    display = _draw(curves, curves, title, subtitle, label, time_unit, max_time, ax)
    display.data_.attrs = {"statistic": test.statistic, "p_value": test.pvalue} if tested else {}
    return display


def plot_cumulative_incidence(
    y: Cohort | Target | Outcome,
    *,
    endpoint: str | None = None,
    causes: Mapping[int, str] | None = None,
    given: float | str | None = None,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw the cumulative incidence of each competing cause, by Aalen and Johansen's method.

    To compare groups of patients in one cause, use :func:`plot_kaplan_meier` with ``cause``.

    Parameters
    ----------
    y : Cohort, structured array or DataFrame
        The outcomes, whose ``event`` is the cause, or 0 for censoring.
    causes : mapping of int to str, optional
        The causes' names; by default the cohort's.
    endpoint, given, time_unit, max_time, title, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
        ``data_`` has each cause's curve.
    """
    if isinstance(y, Cohort):
        endpoint = _endpoint(y, endpoint)
        y, causes = y.to_y(endpoint), causes or y.causes.get(endpoint)
    outcome = as_outcome(y, entry=True, causes=True)
    outcome = known_from(outcome.rows(outcome.weight > 0), given)
    names = [_cause_name(cause, causes or {}) for cause in outcome.causes]
    curves = [
        _Curve(name, name, color, outcome, cause)
        for name, color, cause in zip(
            names, group_colors(len(names), ordered=False), outcome.causes, strict=True
        )
    ]
    everyone = [_Curve("All", "", "none", outcome, None)]
    return _draw(curves, everyone, title, "", "Cumulative incidence", time_unit, max_time, ax)


def _endpoint(cohort: Cohort, endpoint: str | None) -> str:
    if endpoint is None and len(cohort.endpoints) != 1:
        raise ValueError(f"Choose endpoint= from {listing(cohort.endpoints, 20) or 'outcomes'}.")
    return (endpoint or cohort.endpoints[0]).lower()


def _cause_name(cause: int, names: Mapping[int, str]) -> str:
    name = names.get(cause, str(cause))
    return f"cause {name}" if name.isdigit() else name


def _draw(
    curves: list[_Curve],
    counted: list[_Curve],
    title: str,
    subtitle: str,
    label: str,
    time_unit: str | None,
    max_time: float | str | None,
    place: Place,
) -> Display:
    """Draw ``curves``, over the numbers at risk in ``counted``."""
    times = np.concatenate([curve.outcome.time for curve in counted])
    unit = time_unit or curves[0].outcome.time_unit
    end, canvas = axis_end(max_time, unit, times.max()), Canvas(place)
    room = canvas.width - 0.9
    labels = fit_names([curve.label for curve in curves], room - 0.3)
    entries = [(key(curve.color), text) for curve, text in zip(curves, labels, strict=True)]
    legend = Legend(entries, room, f"{fit_name(title, room * 0.85, 3)}\n{subtitle}".strip())

    # A long name gets a line of its own, above its numbers at risk.
    rows = fit_names([curve.name for curve in counted], room)
    stacked = max(map(text_width, rows)) > 0.55
    ax = canvas.axes(2.45 + legend.height + (1 + len(rows) * (1 + stacked)) * _ROW / 72)
    ticks = time_axis(ax, end, unit, room)
    artists: dict[str, Any] = {"curves": {}, "intervals": {}, "legend": legend.draw(ax)}
    tables = {}
    for name, _, color, outcome, cause in (curve for curve in curves if len(curve.outcome)):
        table = tables[name] = observed_curve(outcome.with_effective_weights(), cause)
        estimate = table.iloc[:, 0]
        start = 0 if outcome.entry is None else outcome.entry.min()
        points = np.append(start, table.index), np.append(cause is None, estimate)
        (artists["curves"][name],) = ax.step(*points, where="post", color=color, lw=1.3)
        if len(curves) <= _MAX_BANDS:
            artists["intervals"][name] = _band(ax, table, color)
        if len(times) <= _MAX_MARKED:
            censored = estimate.loc[np.unique(outcome.time[~outcome.event])]
            ax.plot(censored.index, censored.to_numpy(), "|", color=color, ms=3.5, mew=0.5)
    data = pd.concat(tables, names=["group", "time"]).reset_index()
    highest = data[data.time <= end].filter(["incidence", "ci_upper"]).max(axis=None)
    probability_axis(ax, label, 1 if curves[0].cause is None else np.nan_to_num(highest))
    artists["at_risk"] = _risk_table(ax, ticks, counted, rows, stacked)
    return Display({"curves": ax}, artists, data)


def _band(ax: "Axes", table: pd.DataFrame, color: Any) -> Any:
    if len(table) > _BAND_STEPS:
        grid = np.linspace(0, min(table.index[-1], ax.get_xlim()[1]), _BAND_STEPS)
        table = table.reindex(grid, method="ffill")
    lower, upper = (table[bound].fillna(table.iloc[:, 0]) for bound in ("ci_lower", "ci_upper"))
    return ax.fill_between(table.index, lower, upper, step="post", color=color, alpha=0.15, lw=0)


def _n_at_risk(outcome: Outcome, times: NDArray[np.float64]) -> NDArray[np.intp]:
    at_risk = outcome.time[:, None] >= times
    if outcome.entry is not None:  # who enters at 0 counts from the start
        at_risk &= outcome.entry[:, None] < np.maximum(times, np.finfo(float).tiny)
    return at_risk.sum(axis=0)


def _risk_table(
    ax: "Axes", ticks: NDArray[np.float64], groups: list[_Curve], labels: list[str], stacked: bool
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

    at_risk = [_n_at_risk(group.outcome, ticks) for group in groups]
    half = 36 * max(text_width(f"{counts[0]:,}") for counts in at_risk)  # in points
    write("Number at risk", 0, 0, -half, fontweight="bold")
    cells = {}
    for i, (group, counts) in enumerate(zip(groups, at_risk, strict=True)):
        row = (i + 1) * (1 + stacked)
        if stacked:
            write(labels[i], 0, row - 1, -half)
        else:
            write(labels[i], 0, row, -half - 12, ha="right")
        write("●", 0, row - stacked, -half - 2.5, ha="right", color=group.color)
        cells[group.name] = [
            write(f"{count:,}", tick, row, ha="center")
            for tick, count in zip(ticks, counts, strict=True)
        ]
    return cells
