"""Hazard ratios: in the units of the user's own columns, and over time."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from sksurvomics.core.checks import check_level
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, parse_time
from sksurvomics.core.views import CLINICAL, UNNAMED, Features, label, split_name
from sksurvomics.core.walker import walk
from sksurvomics.heads import ClosedFormHead, SurvivalHead
from sksurvomics.heads.terms import Interaction, Spline, TimeEffect
from sksurvomics.inspection._explain import explain
from sksurvomics.inspection._linear import LinearPart, in_own_units, linear_part
from sksurvomics.inspection._steps import model_views, risk_steps
from sksurvomics.metrics import wald_table

_AGE = re.compile(r"((patient|diagnosis)_)?age|age_(at|of)_.*")
_LOGGED = {
    "log1p": "per doubling of 1 + the value",
    "arcsinh": "per doubling",
    "arcsinh of depth-corrected counts": "per doubling of the depth-corrected count",
}
_RANKED = "rank within patient"
_CURVED = "Curved: {:.3f} at low values and {:.3f} at high ones; this is the average trend. "
_UNIDENTIFIED = "No estimate: the strata or other columns set it, or it has too few events."
_INTERACTS = "Part of an interaction: this is the ratio for an otherwise average patient. "
_CHANGES = "Changes over time: this is the average over follow-up. "


def hazard_ratios(
    model: BaseEstimator,
    level: float = 0.95,
    *,
    reference: Mapping[str, str] | None = None,
    cause: int | None = None,
    time: float | str | None = None,
    cohort: str | None = None,
) -> pd.DataFrame:
    """Return a Cox model's hazard ratios, in the units of your own columns.

    A number's ratio is per unit, or per doubling if the model takes its logarithm. Each level of a
    category is compared with one reference level: the lowest stage or grade, or else the commonest
    level. Each ratio is adjusted for all the other columns. Columns that the model does not use
    are left out.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted: ``clinical``, ``signature``, ``linear-cox``, ``multiview-cox``, ``auto``, or any
        pipeline that scales and selects columns for a linear Cox model, scikit-survival's included.
    level : float, default=0.95
        Coverage of the intervals.
    reference : mapping of column to level, optional
        Other reference levels, as in ``{"clinical__stage": "II"}``.
    cause : int, optional
        With competing causes, the one whose cause-specific hazard is meant. By default the model's.
    time : float or str, optional
        For an ``auto`` model whose effects change: the time at which to read them, in the unit of
        ``y``. By default, their average over follow-up.
    cohort : str, optional
        For a model of combined cohorts, the one whose omics units to use. By default, omics ratios
        are per standard deviation within each cohort.

    Returns
    -------
    DataFrame
        A row per number and per level, with ``hazard_ratio``, its ``unit`` in words, and a
        ``note`` where one ratio is not the whole effect: a cap, a curve, an interaction or a change
        over time. ``ci_lower``, ``ci_upper`` and ``p_value`` are there only if they are valid,
        which takes an unpenalised fit of columns that were chosen in advance. If they are not,
        ``attrs["no_intervals"]`` says why. With weights, or several samples of a patient, they
        are robust ones. A ratio that the data cannot estimate is NaN.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(300, random_state=0).to_xy("os")
    >>> model = make_model("clinical").set_params(cox__alpha=0).fit(X, y)
    >>> hazard_ratios(model).unit[["clinical__age", "clinical__stage=III"]].tolist()
    ['per year', 'vs I']
    """
    check_level(level, "level")
    part = linear_part(model, "hazard ratios", cause, cohort)
    if time is not None and isinstance(part.head, ClosedFormHead):
        part.steps[-1] = part.head.at_time(parse_time(time, part.head.time_unit_))
        part.columns["coef"] = part.head.coef_
    reason = _why_no_intervals(model, part)
    covariance = None if reason else part.head.covariance_
    rows = [_number_rows(part, covariance), *_level_rows(part, covariance, reference or {})]
    rows = pd.concat([row for row in rows if len(row)] or rows).sort_values("at", kind="stable")

    rows.loc[rows.redundant, ["coef", "note"]] = np.nan, _UNIDENTIFIED
    table = wald_table(rows.coef.to_numpy(), rows.error.to_numpy(), level).set_axis(rows.index)
    if reason:
        table = table[["hazard_ratio"]].copy()
        table.attrs["no_intervals"] = reason
    table["unit"], table["note"] = rows.unit, rows.note.str.strip()
    titles = part.columns.dropna(subset="title").set_index("source").title
    table.attrs["columns"] = {column: {"title": title} for column, title in titles.items()}
    return table.rename_axis("term")


def _why_no_intervals(model: BaseEstimator, part: LinearPart) -> str | None:
    parts = walk(model)
    searches = [s for inner in (parts, *parts.members.values()) for s in inner.searches]
    if getattr(part.head, "covariance_", None) is None:
        return (
            "Only PenalizedCox(alpha=0) has them, if it converged "
            "and it has not been recalibrated. A penalty biases the ratios towards 1."
        )
    for step in part.steps[:-1]:
        if get_tags(step).target_tags.required:
            return f"{type(step).__name__} chose the columns by looking at the outcome."
    if any(len(search.cv_results_["mean_fit_time"]) > 1 for search in searches):
        return "A search chose this model by looking at the outcome."
    if adaptation := getattr(model, "adaptation_", None):
        views = adaptation.views
        if ((views.treatment != "as in training") | (views.n_found < views.n_features)).any():
            return "The model was adapted to other data. Those of the original model hold."
    return None


def _is_unidentified(head: BaseEstimator, columns: NDArray[np.intp], weights: Any) -> bool:
    """Whether the data say nothing of this combination of the head's coefficients."""
    directions = getattr(head, "unidentified_", np.zeros((0, columns.max() + 1)))[:, columns]
    return bool((np.abs(directions @ weights) > 1e-3 * np.abs(directions) @ np.abs(weights)).any())


def _number_rows(part: LinearPart, covariance: NDArray[np.float64] | None) -> pd.DataFrame:
    columns = part.numbers.assign(error=np.nan, redundant=False).join(_notes(part).rename("note"))
    if covariance is not None:
        columns["error"] = np.sqrt(covariance.diagonal()[columns.index])
    if isinstance(part.head, ClosedFormHead):
        columns["redundant"] = part.head.unidentified_[:, columns.index].any(axis=0)
    columns = columns[(columns.coef != 0) | (columns.note != "") | columns.redundant]
    columns = columns.assign(
        average=in_own_units(columns, 0),
        above_average=in_own_units(columns, 1),
        lowest=in_own_units(columns, columns.lower),
        highest=in_own_units(columns, columns.upper),
    )
    if part.scaler is None and isinstance(part.head, ClosedFormHead):
        columns["average"] = (part.head.mean_[columns.index] - columns.offset) / columns.slope
    slopes, rows = _outer_slopes(part.head), []
    for column in columns.itertuples():
        step, unit = _unit(column)
        step, note = step * column.slope, column.note
        if column.Index in slopes:
            first, last = np.exp((column.coef + slopes[column.Index]) * step)
            note = _CURVED.format(first, last) + note
        if np.isfinite(column.highest) and np.isnan(column.low) and column.before != _RANKED:
            note += f"Capped at {column.lowest:.4g} and {column.highest:.4g}."
        rows.append((column.coef * step, column.error * abs(step), unit, note))
    table = pd.DataFrame(rows, columns.index, ["coef", "error", "unit", "note"])
    return table.assign(redundant=columns.redundant, at=columns.index).set_axis(columns.source)


def _unit(column: pd.Series) -> tuple[float, str]:
    """Return the step in the scaled value that a ratio is for, and that step in words."""
    if column.after == "rank among training patients":
        return np.sqrt(3), "per 50 percentiles"  # uniform ranks of variance 1 span √12
    curve = getattr(np, column.after) if column.after else float
    if not np.isnan(column.low):
        low, high = (curve((column.low + k - column.centre) / column.scale) for k in (0, 1))
        return high - low, f"{column.low + 1:g} vs {column.low:g}"
    if np.isnan(column.scale) or column.before == _RANKED:
        where = "within its cohort" if np.isnan(column.scale) else "of its rank within the patient"
        if column.after:
            return curve(1), f"one standard deviation {where} vs the mean"
        return 1.0, f"per standard deviation {where}"
    if column.after:  # a curve has no ratio per unit
        return curve(1), f"{column.above_average:.4g} vs {column.average:.4g}"
    if column.before in _LOGGED:
        return np.log(2) / column.scale, _LOGGED[column.before]
    return 1 / column.scale, f"per {_unit_name(column)}"


def _unit_name(column: pd.Series) -> str:
    """Return the unit that was declared, or that a clinical column's name tells."""
    if isinstance(column.unit, str):
        return column.unit.removesuffix("s") if column.unit in DAYS else column.unit
    if column.view not in (CLINICAL, UNNAMED):
        return "unit"
    name = name_key(split_name(column.source)[1])
    # Children's ages in months may have such a mean too, but they vary far more.
    adults = 30 < column.average < 100 and column.scale < column.average / 2
    return "year" if adults and _AGE.fullmatch(name) else "unit"


def _level_rows(
    part: LinearPart, covariance: NDArray[np.float64] | None, reference: Mapping[str, str]
) -> Iterator[pd.DataFrame]:
    categories, notes = part.categories(), _notes(part)
    chosen = _references(categories, reference)
    for source, codes in categories.items():
        at = codes.columns.to_numpy()
        base = chosen.get(source) or _usable_reference(part.head, codes)
        coef, note = part.columns.coef[at].to_numpy(), max(notes[at], key=len)
        if not (coef.any() or note or covariance is not None):
            continue
        # Ordered levels are coded as steps, so stage III against I is the sum of two.
        for level, contrast in (codes - codes.loc[base]).drop(index=base).iterrows():
            row = {"coef": contrast @ coef, "error": np.nan, "unit": f"vs {base}", "note": note}
            row |= {"redundant": _is_unidentified(part.head, at, contrast.to_numpy()), "at": at[0]}
            if covariance is not None:
                weights, used = contrast[contrast != 0], at[contrast != 0]
                row["error"] = np.sqrt(weights @ covariance[np.ix_(used, used)] @ weights)
            yield pd.DataFrame(row, [f"{source}={level}"])


def _usable_reference(head: BaseEstimator, codes: pd.DataFrame) -> str:
    """Return the first level that any other can be compared with."""
    at, values = codes.columns.to_numpy(), codes.to_numpy()
    for level, own in zip(codes.index, values, strict=True):
        if any(d.any() and not _is_unidentified(head, at, d) for d in values - own):
            return level
    return codes.index[0]


def _references(categories: dict[str, pd.DataFrame], wanted: Mapping[str, str]) -> dict[str, str]:
    """Return the reference levels that the user chose, as the model spells them."""
    chosen = {}
    for column, level in wanted.items():
        found = [name for name in categories if column in (name, split_name(name)[1])]
        if not found:
            known = listing(categories, 20) or "none"
            raise ValueError(f"reference: {column!r} is not among the model's categories: {known}.")
        levels = {name.casefold(): name for name in categories[found[0]].index}
        if (key := label(level).casefold()) not in levels:
            known = listing(levels.values(), 20)
            raise ValueError(f"reference: {column!r} has no level {level!r}. Choose from {known}.")
        chosen[found[0]] = levels[key]
    return chosen


def _notes(part: LinearPart) -> pd.Series:
    """Return what interactions and changes over time mean for each column's ratio."""
    interacts, changes = np.zeros((2, len(part.columns)), dtype=bool)
    for term in getattr(part.head, "terms_", ()):
        if isinstance(term, Interaction):
            for columns, loadings in zip(term.columns, term.loadings, strict=True):
                interacts[columns] |= loadings.any(axis=1)
        elif isinstance(term, TimeEffect):
            changes[term.columns] |= term.coef.any(axis=1)
    notes = np.char.add(np.where(interacts, _INTERACTS, ""), np.where(changes, _CHANGES, ""))
    return pd.Series(notes, dtype=object)


def _outer_slopes(head: BaseEstimator) -> dict[int, NDArray[np.float64]]:
    """Return what a spline adds to each column's slope, below its knots and above them."""
    slopes = {}
    for spline in (term for term in getattr(head, "terms_", ()) if isinstance(term, Spline)):
        weights = head.recalibration_slope_ * spline.coef / spline.scale
        for column in np.unique(spline.columns[weights != 0]):
            own = spline.columns == column
            slopes[column] = weights[own] @ ([-1, 1] - spline.slope[own, None])
    return slopes


def time_effects(model: BaseEstimator, X: Features) -> pd.DataFrame:
    """Return the effect of each omics view and clinical column in each period of follow-up.

    An effect is the log hazard ratio between patients whose share of the risk, from that view or
    column, differs by one standard deviation. It is the same in every period unless ``auto``
    found evidence of change. Below 0, the effect has reversed.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted, and ending in one of this package's heads.
    X : DataFrame
        Patients like those it was trained on, such as the training patients.

    Returns
    -------
    DataFrame
        ``term``, ``start``, ``end`` and ``log_hazard_ratio``, for
        :func:`~sksurvomics.plotting.plot_time_effects`.
    """
    average = _shares(model, X, None)
    if not isinstance(head := risk_steps(model)[-1], SurvivalHead):
        raise ValueError(
            f"time_effects needs one of sksurvomics' heads, not {type(head).__name__}."
        )
    average = average.loc[:, average.std() > 0]
    standard = (average - average.mean()) / average.std()
    edges, parts = [0, *head.baseline_.cuts, head.unique_times_[-1]], []
    for start, end in pairwise(edges):
        shares = average if len(edges) == 2 else _shares(model, X, end)[average.columns]
        effect = (standard * shares).sum() / (standard.count() - 1)
        columns = {"term": effect.index, "start": start, "end": end, "log_hazard_ratio": effect}
        parts.append(pd.DataFrame(columns))
    table = pd.concat(parts, ignore_index=True)
    table.attrs["time_unit"] = head.time_unit_
    return table


def _shares(model: BaseEstimator, X: Features, time: float | None) -> pd.DataFrame:
    """Return each omics view's and clinical column's attribution; NaN without the view."""
    values, data = np.asarray(explain(model, X, time=time).values), model_views(model, X)
    shares: dict[str, NDArray[np.floating]] = {}
    for view in data.features:
        part = np.where(data.present(view)[:, None], values[:, data.positions[view]], np.nan)
        if view == CLINICAL:
            names = [split_name(column)[1] for column in data.frame(view).columns]
            shares |= dict(zip(names, part.T, strict=True))
        else:
            shares[view] = part.sum(axis=1)
    return pd.DataFrame(shares)
