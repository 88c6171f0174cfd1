"""Survival and incidence over time: observed, over the numbers at risk, and predicted."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from sksurvomics import metrics
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.units import DAYS, parse_time
from sksurvomics.core.views import Features, strata_codes, strata_of
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import choose_endpoint
from sksurvomics.plotting._axes import axis_end, color_bar, probability_axis, shown_unit, time_axis
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._forest import estimate_text
from sksurvomics.plotting._inputs import check_frame, grouped, named_column, per_patient
from sksurvomics.plotting._style import PALETTE, TEXT, colormap, group_colors, line, mpl
from sksurvomics.plotting._text import cause_name, fit_names, p_equals, probability_name, text_width

_MAX_BANDS = 4  # more intervals hide each other
_MAX_MARKED = 1500  # among more patients, censoring marks merge into a thick line
_MAX_STEPS = 500  # finer than a printed panel resolves
_ROW = 10.5  # points between the rows of the numbers at risk


class _Curve(NamedTuple):
    name: str
    label: str  # in the legend
    color: Any
    outcome: Outcome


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
    estimates: bool = True,
    test: bool = True,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    title: str | None = None,
    ax: Place = None,
) -> Display:
    """Draw Kaplan–Meier curves by group, with numbers at risk, medians and hazard ratios.

    These and the log-rank test allow for delayed entry. Up to four curves get 95% intervals.
    Patients with no group are left out, and counted.

    Parameters
    ----------
    y : Cohort, structured array or DataFrame
        The outcomes.
    by : str, Series or array, optional
        A value per patient, such as a column of ``X`` or risks of held-out patients. A Series is
        matched by ID to a cohort or a frame. With a cohort, it may name a clinical column or a
        ``view__feature``. Beyond eight categories, the rarest are pooled.
    endpoint : str, optional
        For a cohort; by default ``"os"``, or its only one.
    cause : int or str, optional
        If causes compete, draw this one's cumulative incidence, by Aalen and Johansen's method.
        The test is then Gray's, and the ratios Fine and Gray's. A cohort's causes may be named.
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
    estimates : bool, default=True
        Whether to list each group's median survival, and its hazard ratio against the first group.
    test : bool, default=True
        Whether to show the test, which does not hold for groups that were chosen by the outcomes.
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
        ``data_`` has each group's curve. Its ``attrs`` hold the test's ``p_value`` and, by group,
        each ``median`` and ``hazard_ratio`` with the ends of its 95% interval.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> display = plot_kaplan_meier(make_cohort(random_state=0), "age", endpoint="os")
    >>> list(display.artists_["curves"])
    ['Low', 'Middle', 'High']
    """
    if isinstance(y, Cohort):
        by = named_column(y, by) if isinstance(by, str) else by
        endpoint = choose_endpoint(y, endpoint)
        cause = None if cause is None else y.cause_code(endpoint, cause)
        y = y.to_y(endpoint)
    elif isinstance(by, str):
        raise ValueError(f"To group by the name {by!r}, pass the cohort; with y, pass X[column].")
    outcome = metrics.scored_outcome(y, None, cast("int | None", cause), None, sample_weight)
    outcome = replace(outcome, time_unit=time_unit or outcome.time_unit)
    patients = y.index if isinstance(y, pd.DataFrame) else pd.RangeIndex(len(outcome))
    values = per_patient(["All"] * len(outcome) if by is None else by, patients)
    groups, labels = grouped(values, n_groups, cutoffs)

    if title is None:
        title = str(values.name)
    if n_unknown := (groups.codes < 0).sum():
        title += f"{'; ' if title else ''}{n_unknown:,} unknown, left out"
    kept = (groups.codes >= 0) & (outcome.weight > 0)
    if given is not None:
        kept &= outcome.time > parse_time(given, outcome.time_unit)
    outcome, codes = metrics.known_from(outcome.rows(kept), given), groups.codes[kept]
    colors = group_colors(len(labels), groups.ordered)
    curves = [
        _Curve(name, labels[i], colors[i], outcome.rows(codes == i))
        for i, name in enumerate(groups.categories)
    ]
    cause = outcome.cause_of_interest
    logrank = (metrics.gray_test if cause else metrics.logrank_test)(outcome, codes)
    statistic, pvalue = logrank.statistic, logrank.pvalue
    tested, name = test and not np.isnan(pvalue), "Gray's test" if cause else "Log-rank"
    titles = [title, f"{name} {p_equals(pvalue)}" if tested else ""]
    label = probability_name(outcome.endpoint, cause, outcome.cause_names)
    label = f"Cumulative {label}" if cause else label.capitalize()
    found = _estimates(outcome, groups[kept]) if estimates else {}
    display = _draw(curves, curves, titles, label, found, max_time, ax)
    display.data_.attrs = {"statistic": statistic, "p_value": pvalue} if tested else {}
    display.data_.attrs |= found
    return display


def _estimates(outcome: Outcome, groups: pd.Categorical) -> dict[str, dict[str, Any]]:
    """Return each group's median survival, and its hazard ratio against the first group."""
    members, found = pd.get_dummies(groups.remove_unused_categories()), {}
    competes = outcome.cause_of_interest is not None
    if not competes:  # one cause may never reach half of the patients
        tables = {name: metrics.LifeTable(outcome.rows(groups == name)) for name in members}
        found["median"] = {name: table.median()[:3] for name, table in tables.items()}
    if members.shape[1] > 1:
        ratios = metrics.cox_ratios(outcome, members.iloc[:, 1:], subdistribution=competes)
        found["hazard_ratio"] = {row[0]: row[1:4] for row in ratios.itertuples()}
    return found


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
    y = y.to_y(choose_endpoint(y, endpoint)) if isinstance(y, Cohort) else y
    outcome = as_outcome(y, entry=True, causes=True)
    outcome = replace(outcome, time_unit=time_unit or outcome.time_unit)
    outcome, curves = metrics.known_from(outcome.rows(outcome.weight > 0), given), []
    for cause, color in zip(outcome.causes, cycle(PALETTE)):
        name = cause_name(cause, causes or outcome.cause_names)
        curves.append(_Curve(name, name, color, replace(outcome, cause_of_interest=cause)))
    everyone = [_Curve("All", "", "none", outcome)]
    return _draw(curves, everyone, [title], "Cumulative incidence", {}, max_time, ax)


def _draw(
    curves: list[_Curve],
    counted: list[_Curve],
    titles: list[str],
    label: str,
    estimates: dict[str, dict[str, Any]],
    max_time: float | str | None,
    place: Place,
) -> Display:
    """Draw ``curves``, over the numbers at risk in ``counted`` and their estimates."""
    times = np.concatenate([curve.outcome.time for curve in counted])
    unit, is_survival = curves[0].outcome.time_unit, not curves[0].outcome.cause_of_interest
    end, canvas = axis_end(max_time, unit, times.max()), Canvas(place)
    keys = [(curve.label, line(curve.color)) for curve in curves]
    ax = canvas.axes(2.45, keys, *titles, margin=0.9)
    ticks = time_axis(ax, end, unit, canvas.width - 0.9)
    artists: dict[str, Any] = {"curves": {}, "intervals": {}, "legend": ax.get_legend()}
    tables = {}
    for name, _, color, outcome in (curve for curve in curves if len(curve.outcome)):
        table = tables[name] = metrics.observed_curve(outcome.with_effective_weights())
        estimate = table.iloc[:, 0]
        start = 0 if outcome.entry is None else outcome.entry.min()
        points = np.append(start, table.index), np.append(is_survival, estimate)
        (artists["curves"][name],) = ax.step(*points, where="post", **line(color))
        if len(curves) <= _MAX_BANDS:
            artists["intervals"][name] = _band(ax, table, color)
        if len(times) <= _MAX_MARKED:
            censored = estimate.loc[np.unique(outcome.time[~outcome.event])]
            ax.plot(censored.index, censored.to_numpy(), "|", color=color, ms=3.5, mew=0.5)
    data = pd.concat(tables, names=["group", "time"]).reset_index()
    highest = data[data.time <= end].filter(["incidence", "ci_upper"]).max(axis=None)
    probability_axis(ax, label, 1 if is_survival else np.nan_to_num(highest))
    cells = [[f"{n:,}" for n in _n_at_risk(group.outcome, ticks)] for group in counted]
    tables_below = _Tables(canvas, ax, counted, text_width(*(row[0] for row in cells)))
    artists["at_risk"] = tables_below.add(["Number at risk"], cells, ticks)
    if columns := _estimate_columns(estimates, counted, *shown_unit(unit, end)):
        artists["estimates"] = tables_below.add(list(columns), zip(*columns.values(), strict=True))
    return Display({"curves": ax}, artists, data)


def _estimate_columns(
    estimates: dict[str, dict[str, Any]], groups: list[_Curve], unit: str | None, size: float
) -> dict[str, list[str]]:
    """Return a text for each group, by header. Medians are in the unit of the axis."""
    columns = {}
    if medians := estimates.get("median"):
        texts = {name: _median_text(np.divide(times, size)) for name, times in medians.items()}
        header = f"Median {unit} (95% CI)" if unit in DAYS else "Median (95% CI)"
        columns[header] = [texts.get(group.name, "") for group in groups]
    if ratios := estimates.get("hazard_ratio"):
        texts = {name: estimate_text(*ratio) for name, ratio in ratios.items()}
        texts[next(group.name for group in groups if len(group.outcome))] = "reference"
        header = "HR (95% CI)" if medians else "Fine–Gray HR (95% CI)"
        columns[header] = [texts.get(group.name, "") for group in groups]
    return columns


def _median_text(times: NDArray[np.float64]) -> str:
    form = ",.0f" if 100 <= times[0] < 1e4 else ".1f" if 1 <= times[0] < 100 else ".2g"
    median, lower, upper = ("NR" if np.isnan(time) else format(time, form) for time in times)
    return "not reached" if np.isnan(times[0]) else f"{median} ({lower}–{upper})"


def _band(ax: Any, table: pd.DataFrame, color: Any) -> Any:
    if len(table) > _MAX_STEPS:
        grid = np.linspace(0, min(table.index[-1], ax.get_xlim()[1]), _MAX_STEPS)
        table = table.reindex(grid, method="ffill")
    lower, upper = (table[bound].fillna(table.iloc[:, 0]) for bound in ("ci_lower", "ci_upper"))
    return ax.fill_between(table.index, lower, upper, step="post", color=color, alpha=0.15, lw=0)


def _n_at_risk(outcome: Outcome, times: NDArray[np.float64]) -> NDArray[np.intp]:
    at_risk = outcome.time[:, None] >= times
    if outcome.entry is not None:  # who enters at 0 counts from the start
        at_risk &= outcome.entry[:, None] < np.maximum(times, np.finfo(float).tiny)
    return at_risk.sum(axis=0)


class _Tables:
    """Tables under a time axis, each with a row for each group. Places are in points."""

    def __init__(self, canvas: Canvas, ax: Any, groups: list[_Curve], first_width: float):
        self.canvas, self.ax, self.groups = canvas, ax, groups
        self.left, self.depth = -36 * first_width, 33.0  # the first numbers are centred on time 0

    def add(self, headers: list[str], rows: Any, ticks: Any = None) -> dict[str, list[Any]]:
        """Write the cells at ``ticks``, or else under the headers, at the two ends of the axis."""
        ends = [(0, self.left, "left"), (self.ax.get_xlim()[1], 0, "right")]
        places = ends if ticks is None else [(tick, 0, "center") for tick in ticks]
        top, cells = self.depth, {}
        self.depth += 4
        for header, place in zip(headers, ends, strict=False):
            self._write(header, *place, fontweight="bold")
        names = fit_names([group.name for group in self.groups], self.canvas.width - 0.9)
        for group, name, row in zip(self.groups, names, rows, strict=True):
            self.depth += _ROW
            self._write("●", 0, self.left - 2.5, "right", color=group.color)
            if text_width(*names) > 0.55:  # a long name gets a line of its own
                self._write(name, *ends[0])
                self.depth += _ROW
            else:
                self._write(name, 0, self.left - 12, "right")
            cells[group.name] = [self._write(text, *places[i]) for i, text in enumerate(row)]
        self.depth += _ROW
        self.canvas.grow((self.depth - top) / 72)
        return cells

    def _write(self, text: str, time: float, shift: float, align: str, **style: Any) -> Any:
        place = (time, 0), (shift, -self.depth), ("data", "axes fraction"), "offset points"
        return self.ax.annotate(text, *place, ha=align, annotation_clip=False, **TEXT | style)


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
    head = None if isinstance(model, pd.DataFrame) else walk(model).head
    if isinstance(model, pd.DataFrame):
        data = check_frame(model, [], "curves, patients × times").rename(columns=float)
        data = data.sort_index(axis=1)
        risk = (1 - data if cause is None else data).mean(axis=1).to_numpy()
    elif X is None or isinstance(X, pd.Series):
        raise ValueError("X must be a table, also for one patient: use X.loc[[patient]].")
    elif cause is not None and metrics.model_cause(model) is None:
        raise ValueError("The model predicts one kind of event. Leave cause out.")
    else:
        time_unit = time_unit or getattr(head, "time_unit_", None)
        risk = metrics.predict_risk(model, X)
        data = _predicted_curves(model, X, cause, max_time, time_unit)
    times, values = data.columns.to_numpy(), data.to_numpy()

    canvas, named = Canvas(ax), len(data) <= len(PALETTE)
    ax = canvas.axes(2.5, zip(data.index, map(line, PALETTE), strict=False) if named else ())
    time_axis(ax, axis_end(max_time, time_unit, times[-1]), time_unit, canvas.width - 1.1)
    endpoint, causes = getattr(head, "endpoint_", None), getattr(head, "cause_names_", None)
    name = probability_name(endpoint, cause, causes)
    probability_axis(ax, f"Predicted {name}", 1 if cause is None else np.nanmax(values))
    x, y = np.repeat(times, 2)[1:], np.repeat(values, 2, axis=1)[:, :-1]
    lines = mpl("collections").LineCollection([np.column_stack([x, row]) for row in y])
    artists = {"curves": ax.add_collection(lines, autolim=False), "legend": ax.get_legend()}
    if named:
        lines.set(**line(PALETTE[: len(risk)]))
    else:
        lines.set(array=risk, cmap=colormap(), linewidth=0.6, rasterized=len(risk) > 100)
        artists["colorbar"] = color_bar(ax, lines, "Predicted risk")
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
    metrics.predict_survival(head, rows[:1], 0)  # says so if the model has no curves
    strata = strata_codes(strata_of(X), len(patients))
    curves = head.predict_survival_function(rows[np.unique(strata, return_index=True)[1]])
    ends = np.array([getattr(curve, "last", curve.x[-1]) for curve in curves])[strata]
    end = axis_end(max_time, unit, ends.max())
    times = np.union1d(curves[0].x[curves[0].x <= end], [0, *np.minimum(ends, end)])
    if len(times) > _MAX_STEPS:
        times = np.linspace(0, end, _MAX_STEPS)
    if cause is None:
        values = metrics.predict_survival(head, X, times)
    else:
        values = metrics.predict_incidence(head, X, times, cause)
    return pd.DataFrame(np.where(times <= ends[:, None], values, np.nan), patients, times)
