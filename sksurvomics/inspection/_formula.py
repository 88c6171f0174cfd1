"""A linear model as one table, from which risk and survival can be worked out by hand."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.messages import listing
from sksurvomics.core.units import describe_time, parse_time, parse_times, round_horizons
from sksurvomics.core.views import ANY_OTHER, ORIGIN, STRATA, split_name
from sksurvomics.core.walker import walk
from sksurvomics.heads import CauseSpecific, ClosedFormHead
from sksurvomics.heads.terms import LinearTerm
from sksurvomics.inspection._linear import LinearPart, in_own_units, is_of_cohort, linear_part
from sksurvomics.metrics import step_values
from sksurvomics.preprocessing import MatchFeatures, ViewScaler

#: For combined cohorts, the transform that the user has to make within their own cohort.
Z_SCORE = "z-score within the cohort"

_COLUMNS = [
    *["kind", "coefficient", "view", "column", "title", "unit", "level"],
    *["transform", "centre", "scale", "lower", "upper", "blank", "typical"],
    *["stratum", "time", "time_unit", "survival", "rule"],
]
_RULES = {
    "number": "z = (transform(value) - centre) / scale, kept between lower and upper; if the "
    "value is blank, z = blank. Add coefficient * z to the risk.",
    "level": "Add coefficient to the risk if the patient has this level.",
    "blank": "Add coefficient to the risk if the value is blank.",
    "constant": "Add coefficient to the risk. If all of a view's values are blank, skip all of "
    "that view's rows, this one included.",
    "baseline": "The patient's chance of no event by this time is survival ^ exp(risk).",
}
_GIVEN = " That is for a patient who is event-free at the time in the column given."
_WITHIN = " Take the z-score of arcsinh(value) if the values are abundances, and not logged yet."
_EACH_CAUSE = " Work this out for each cause, from that cause's rows, and multiply the results."
_NEEDS_OTHERS = (
    "Use the preset signature, or ViewScaler(per_feature=True), which scale each feature on its own"
)


def formula(
    model: BaseEstimator,
    times: Sequence[float | str] | float | str | None = None,
    *,
    given: float | str | None = None,
    cohort: str | None = None,
) -> pd.DataFrame:
    """Return every constant needed to work out risk and survival from your own columns.

    The risk is the sum of the table's terms, and a patient's survival is the baseline survival to
    the power of ``exp(risk)``. The baseline is in the same table, and each row states its own rule,
    so the written file is all that a reader needs. Only the columns that the model uses are
    listed. The table holds no patient's data, and no event time.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted: ``signature``, ``clinical``, ``linear-cox``, ``multiview-cox``, or any pipeline that
        scales and selects columns for a linear Cox model, such as a lasso.
    times : list of float or str, optional
        When to give the baseline survival: in the unit of ``y``, or as in ``"5y"``. By default 1, 3
        and 5 years, or other round times within follow-up.
    given : float or str, optional
        Give the survival of patients who are event-free at this time, which then has a column.
    cohort : str, optional
        For a model of combined cohorts, the one whose units and baseline to use. By default, omics
        features enter as z-scores within the patient's cohort.

    Returns
    -------
    DataFrame
        A row per term, whose ``kind`` says which columns apply to it:

        - ``"number"``: z is ``(transform(value) - centre) / scale``, kept between ``lower`` and
          ``upper``, or ``blank`` for a blank. The risk gains ``coefficient * z``. ``typical``
          shows what kind of value the ``column`` takes, beside any declared ``title`` and ``unit``.
        - ``"level"`` and ``"blank"``: the risk gains ``coefficient`` if the ``column`` has this
          ``level``, or is blank.
        - ``"constant"``: the risk gains ``coefficient``. A patient who lacks a ``view`` gets
          none of its rows.
        - ``"baseline"``: the ``survival`` at ``time`` for a risk of 0, in each ``stratum``. It is
          blank where that stratum's follow-up ended earlier.

        With competing causes there is such a table for each ``cause``, and the product of their
        results is the chance of no event of any cause.

    Examples
    --------
    >>> from sksurvomics import SignatureCox, make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> table = formula(SignatureCox(5).fit(X, y), times=["2y"])
    >>> table.query("kind == 'baseline'").index.tolist()
    ['baseline survival at 2 years']
    """
    by_cause = isinstance(head := walk(model).head, CauseSpecific) and hasattr(head, "estimators_")
    causes = list(head.estimators_) if by_cause else [None]
    tables = []
    for cause in causes:
        part = linear_part(model, "formula", cause, cohort)
        _check_can_be_written(part)
        start = -1 if given is None else parse_time(given, getattr(head, "time_unit_", None))
        horizons = _horizons(times, start, head if by_cause else part.head)
        rows = [_number_rows(part), *_level_rows(part)]
        terms = pd.concat([row for row in rows if len(row)] or rows)
        rows = [terms.sort_values("at", kind="stable"), _constants(part, terms.view)]
        rows = [row for row in (*rows, _baseline(part, horizons, start, cohort)) if len(row)]
        table = pd.concat(rows).reindex(columns=_COLUMNS)
        table["rule"] = table.kind.map(_RULES)
        if given is not None:
            table["given"] = np.where(table.kind == "baseline", start, np.nan)
            table.loc[table.kind == "baseline", "rule"] += _GIVEN
        table.loc[table["transform"] == Z_SCORE, "rule"] += _WITHIN
        if by_cause:
            table.loc[table.kind == "baseline", "rule"] += _EACH_CAUSE
            table = table.add_prefix(f"cause {cause}: ", axis=0)
            table.insert(0, "cause", cause)
        tables.append(table)
    table = pd.concat(tables).rename_axis("term")
    table.attrs["endpoint"] = getattr(part.head, "endpoint_", None)
    return table


def as_formula(source: pd.DataFrame | BaseEstimator) -> pd.DataFrame:
    """Return a model's formula, or a table that is one already."""
    table = source if isinstance(source, pd.DataFrame) else formula(source)
    if not set(_COLUMNS) - {"title", "unit"} <= set(table) or not (table.kind == "baseline").any():
        raise ValueError("Pass a fitted model, or the whole table that formula(model) returns.")
    if table.column.isna().all():
        raise ValueError("This model uses no column: it predicts the same for every patient.")
    return table


def _check_can_be_written(part: LinearPart) -> None:
    used = part.columns[(part.columns.coef != 0) & (part.columns.kind != "unused")]
    terms = getattr(part.head, "terms_", ())
    dependent = used[used.needs_view]
    within_cohort = used.centre[used.kind == "number"].isna().any()
    if others := [term.name for term in terms if not isinstance(term, LinearTerm)]:
        reason = (
            f"it is not linear, as it has the terms {listing(others)}. Use the preset signature, "
            "or multiview-cox"
        )
    elif len(dependent):
        view, transform = dependent.view.iloc[0], dependent.before.iloc[0]
        reason = (
            f"it reads view {view!r} as {transform}, which takes all of a patient's features in "
            f"that view. {_NEEDS_OTHERS}"
        )
    elif len(curved := used.after[used.after != ""]):
        reason = f"it scales by {curved.iloc[0]}. Use ViewScaler's method auto, standard or minmax"
    elif part.scaler is not None and used.blank[used.view != STRATA].isna().any():
        reason = "a step ahead of ViewScaler fills in blanks. Leave that to ViewScaler"
    elif within_cohort and not (part.scaler and _takes_z_scores(part.scaler)):
        reason = f"each of its cohorts has its own units. Name one with cohort=. {_NEEDS_OTHERS}"
    else:
        return
    raise ValueError(f"This model has no formula: {reason}.")


def _takes_z_scores(scaler: ViewScaler) -> bool:
    """Whether a new cohort's features would each be a plain z-score within that cohort."""
    by_cohort = [s for view in scaler.scalers_.values() if len(view) > 1 for s in view.values()]
    return scaler.per_feature and all(s.method == "standard" and not s.counts for s in by_cohort)


def _number_rows(part: LinearPart) -> pd.DataFrame:
    columns = part.numbers[part.numbers.coef != 0]
    within = columns.centre.isna()
    mean = np.where(within, 0, in_own_units(columns, columns.blank))
    spread = np.where(within, 1, in_own_units(columns, columns.blank + 1) - mean)
    typical = list(map(_typical, columns.low, mean, spread))
    rows = {
        "kind": "number",
        "coefficient": columns.coef * columns.slope,
        "view": columns.view,
        "column": columns.source,
        "title": columns.title,
        "unit": columns.unit,
        "transform": np.where(within, Z_SCORE, columns.before.where(columns.before != "", "none")),
        "centre": columns.centre.fillna(0.0),
        "scale": columns.scale.fillna(1.0),
        "lower": columns.lower,
        "upper": columns.upper,
        "blank": columns.blank.fillna((columns.filled - columns.offset) / columns.slope),
        "typical": typical,
        "at": columns.index,
    }
    return pd.DataFrame(rows, columns.index).set_axis(columns.source)


def _typical(low: float, mean: float, spread: float) -> str | None:
    """Say what kind of value a column takes, so that a reader can check their unit."""
    if not np.isnan(low):
        return f"{low:g} or {low + 1:g}"
    if np.isnan(mean):
        return None
    return f"about {round(mean, 1 - int(np.floor(np.log10(spread)))) + 0.0:g}"


def _level_rows(part: LinearPart) -> Iterator[pd.DataFrame]:
    for source, codes in part.categories().items():
        columns = part.columns.loc[codes.columns]
        if columns.coef.any():
            rows = {
                "kind": ["level"] * len(codes) + ["blank"],
                "coefficient": [
                    *codes @ columns.coef,
                    columns.coef @ (columns.slope * columns.blank),
                ],
                "view": columns.view.iloc[0],
                "column": source,
                "title": columns.title.iloc[0],
                "level": [*codes.index, None],
                "at": codes.columns[0],
            }
            names = [*(f"{source}={level}" for level in codes.index), f"{source} is blank"]
            yield pd.DataFrame(rows, names)


def _constants(part: LinearPart, views: pd.Series) -> pd.DataFrame:
    """Return what each of the views adds for a patient who has it, and what everyone gets."""
    columns = part.columns[part.columns.coef != 0]
    ours = isinstance(part.head, ClosedFormHead)
    mean = part.head.mean_[columns.index] if ours else 0.0
    fixed = columns.blank.where(columns.kind == "unused", 0.0)  # absent since the model was adapted
    present = columns.coef * (columns.offset + columns.slope * fixed - mean)
    absent = (columns.coef * (columns.filled - mean)).fillna(0.0)
    by_view = (present - absent).groupby(columns.view, sort=False).sum()
    by_view = by_view[by_view.index.isin(views)]
    rows = pd.DataFrame({"kind": "constant", "coefficient": by_view, "view": by_view.index})
    rows = rows.add_suffix(" constant", axis=0)
    if always := absent.sum() + (0.0 if ours else part.head.predict(_zeros(part))[0]):
        rows.loc["constant"] = "constant", always, None
    return rows


def _horizons(
    times: Sequence[float | str] | float | str | None, start: float, head: BaseEstimator
) -> NDArray[np.float64]:
    if not getattr(head, "fit_baseline_model", True):
        raise ValueError(
            "This model has no baseline survival. Fit it with fit_baseline_model=True."
        )
    unit, (first, last) = getattr(head, "time_unit_", None), head.unique_times_[[0, -1]]
    if times is None:
        times = round_horizons(unit, last)
        # With delayed entry, time may be a patient's age.
        if times is None or times[-1] < first or times[0] <= start:
            times = [float(f"{time:.2g}") for time in np.linspace(max(first, start), last, 5)[1:-1]]
        return np.unique(np.minimum(times, last))
    horizons = np.unique(parse_times(times, unit))
    if horizons[0] <= start:
        raise ValueError("times count from the origin, and must all lie after given=.")
    if horizons[-1] > last:
        raise ValueError(
            f"Give times within the training follow-up, which ends at {describe_time(last, unit)}."
        )
    return horizons


def _baseline(
    part: LinearPart, times: NDArray[np.float64], start: float, cohort: str | None
) -> pd.DataFrame:
    head, unit = part.head, getattr(part.head, "time_unit_", None)
    strata: list[str] = []
    if isinstance(head, ClosedFormHead):
        strata = [*head.baseline_.labels, ANY_OTHER] if head.baseline_.labels else []
        if cohort is not None:
            strata = [stratum for stratum in strata if is_of_cohort(stratum, cohort)]
        elif (absent := _absent_strata(part)) == [ORIGIN]:  # the user's own, over all cohorts
            strata = [stratum for stratum in strata if is_of_cohort(stratum, ANY_OTHER)]
        elif absent:
            strata = strata[-1:]
        baseline = head.baseline_
        segments = pd.Index([*baseline.labels, ANY_OTHER]).get_indexer(strata or [ANY_OTHER])
        starts, risks = np.full(len(segments), start), np.zeros((len(segments), 1))
        baseline.check_known(segments, starts, times[-1], unit)
        hazard = baseline.cumulative_hazard(risks, segments, np.append(start, times))
        survival = np.exp(hazard[:, :1] - hazard[:, 1:])
        survival[times > baseline.last_times(segments)[:, None]] = np.nan
    else:
        (curve,), (risk,) = head.predict_survival_function(_zeros(part)), head.predict(_zeros(part))
        survival = step_values(curve.x, curve.y, np.append(start, times)) ** np.exp(-risk)
        survival = survival[1:] / survival[0]
    names = [None] if len(strata) <= 1 else strata
    rows = pd.MultiIndex.from_product([names, times], names=["stratum", "time"]).to_frame(False)
    rows.index = [
        f"baseline survival at {describe_time(time, unit)}" + (f", {name}" if name else "")
        for name in names
        for time in times
    ]
    return rows.assign(kind="baseline", time_unit=unit, survival=survival.ravel())


def _absent_strata(part: LinearPart) -> list[str]:
    """Return the columns of strata that a model's new cohort lacked when it was adapted."""
    return [
        column
        for step in part.steps
        if isinstance(step, MatchFeatures)
        for column, source in zip(step.columns, step.sources_, strict=True)
        if split_name(column)[0] == STRATA and source < 0
    ]


def _zeros(part: LinearPart) -> pd.DataFrame | NDArray[np.float64]:
    """Return one row of zeros, as another library's head takes it."""
    zeros, names = np.zeros((1, len(part.columns))), getattr(part.head, "feature_names_in_", None)
    return zeros if names is None else pd.DataFrame(zeros, columns=names)
