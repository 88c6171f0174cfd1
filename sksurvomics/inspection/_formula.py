"""A model as one table, from which risk and survival can be worked out by hand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.messages import listing
from sksurvomics.core.units import describe_time, parse_time, parse_times, round_horizons
from sksurvomics.core.views import ANY_OTHER, CLINICAL, ORIGIN, STRATA, split_name
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import model_id
from sksurvomics.heads import CauseSpecific, ClosedFormHead
from sksurvomics.heads.terms import Interaction, LinearTerm, Spline, TimeEffect
from sksurvomics.inspection._linear import LinearPart, in_own_units, is_of_cohort, linear_part
from sksurvomics.metrics import step_values
from sksurvomics.preprocessing import MatchFeatures, ViewScaler

#: For combined cohorts, the transform that the user has to make within their own cohort.
Z_SCORE = "z-score within the cohort"

#: The sum that a formula's rows are part of, unless they say otherwise.
RISK = "risk"
#: The most columns of a formula with curved effects, interactions or changing effects.
MOST_NONLINEAR_COLUMNS = 200

_COLUMNS = [
    *["kind", "coefficient", "view", "column", "title", "unit", "level"],
    *["transform", "centre", "scale", "lower", "upper", "blank", "typical"],
    *["stratum", "time", "time_unit", "survival", "rule", "sum", "knot", "least", "model"],
]
_STEPS = 40  # of time, over which competing causes share out the events
_RULES = {
    "number": "z = (transform(value) - centre) / scale, kept between lower and upper; if the "
    "value is blank, z = blank. Add coefficient * z to the risk.",
    "bend": "With z as for this column's number, add coefficient * |z - knot| to the risk.",
    "level": "Add coefficient to the risk if the patient has this level.",
    "blank": "Add coefficient to the risk if the value is blank.",
    "constant": "Add coefficient to the risk. If all of a view's values are blank, skip all of "
    "that view's rows, this one included.",
    "baseline": "The patient's survival at this time is survival ^ exp(risk).",
    "step": "As for a baseline. From each time to the next, the fall in survival of all causes is "
    "shared among their incidences, in proportion to the falls in log(survival) of each.",
}
_OF_A_SUM = " Add it to the sum that the row names, in place of the risk."
_PRODUCT = " The risk then gains A1 * B1, A2 * B2 and so on."
_EACH_PERIOD = " Add the sum of this row's period to the risk, and multiply the periods' results."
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
        scales and selects columns for a linear Cox model, such as a lasso; or ``auto`` of up to 200
        columns.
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
          shows what kind of value the ``column`` takes, beside any declared ``title`` and ``unit``;
          ``least`` is 0 if no training patient's was negative.
        - ``"bend"``: with the same z, the risk gains ``coefficient * abs(z - knot)``.
        - ``"level"`` and ``"blank"``: the risk gains ``coefficient`` if the ``column`` has this
          ``level``, or is blank.
        - ``"constant"``: the risk gains ``coefficient``. A patient who lacks a ``view`` gets
          none of its rows.
        - ``"baseline"``: the ``survival`` at ``time`` for a risk of 0, in each ``stratum``. It is
          blank where that stratum's follow-up ended earlier.

        A row whose ``sum`` is not ``"risk"`` adds to that sum instead. The risk gains the products
        ``A1 * B1`` and so on. If effects change, each period has its own baselines, for which the
        risk gains that period's sum, and the periods' results are multiplied.

        With competing causes there is such a table for each ``cause``, and the product of their
        results is the chance of no event of any cause. Rows of the kind ``"step"`` are baselines at
        40 more times, which give the incidences. ``model`` is the :func:`model_id`.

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
        steps = np.linspace(max(start, 0), horizons[-1], _STEPS + 1)[1:-1] if by_cause else horizons
        baseline = _baseline(part, np.union1d(horizons, steps), start, cohort)
        baseline["kind"] = np.where(baseline.time.isin(horizons), "baseline", "step")
        table = pd.concat([*_sums(part), baseline]).reindex(columns=_COLUMNS)
        is_baseline, sums = table.time.notna(), table["sum"]
        table["rule"] = table.kind.map(_RULES)
        for applies, text in [
            (table["transform"] == Z_SCORE, _WITHIN),
            (~is_baseline & (sums != RISK), _OF_A_SUM),
            (sums.str.match("[AB]"), _PRODUCT),
            (is_baseline & (sums != RISK), _EACH_PERIOD),
            (is_baseline & (given is not None), _GIVEN),
            (is_baseline & by_cause, _EACH_CAUSE),
        ]:
            table.loc[applies, "rule"] += text
        if given is not None:
            table["given"] = np.where(is_baseline, start, np.nan)
        if by_cause:
            table = table.add_prefix(f"cause {cause}: ", axis=0)
            table.insert(0, "cause", cause)
            table["cause_name"] = (head.cause_names_ or {}).get(cause)
        tables.append(table)
    table = pd.concat(tables).rename_axis("term").assign(model=model_id(model))
    table.attrs["endpoint"] = getattr(part.head, "endpoint_", None)
    return table


def as_formula(source: pd.DataFrame | BaseEstimator) -> pd.DataFrame:
    """Return a model's formula, or a table that is one already."""
    table = source if isinstance(source, pd.DataFrame) else formula(source)
    if not set(_COLUMNS) <= set(table) or not (table.kind == "baseline").any():
        raise ValueError("Pass a fitted model, or the whole table that formula(model) returns.")
    if table.column.isna().all():
        raise ValueError("This model uses no column: it predicts the same for every patient.")
    return table


def _check_can_be_written(part: LinearPart) -> None:
    used = part.columns[(part.columns.coef != 0) & (part.columns.kind != "unused")]
    terms = getattr(part.head, "terms_", ())
    dependent = used[used.needs_view]
    within_cohort = used.centre[used.kind == "number"].isna().any()
    others = [term.name for term in terms if not isinstance(term, LinearTerm)]
    if others and (used.source.nunique() > MOST_NONLINEAR_COLUMNS or used.filled.notna().any()):
        reason = (
            f"it is not linear, as it has the terms {listing(others)}, which are written for up to "
            f"{MOST_NONLINEAR_COLUMNS} columns with no missing view filled in. Use the preset "
            "signature, or multiview-cox"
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


def _sums(part: LinearPart) -> Iterator[pd.DataFrame]:
    """Yield the rows of the risk, of the two sides of each product, and of each period."""
    factor, width = getattr(part.head, "recalibration_slope_", 1.0), len(part.columns)
    sums, constants = {RISK: part.columns.coef.to_numpy().copy()}, dict[str, Any]()
    bends, n_products = list[pd.DataFrame](), 0
    for term in getattr(part.head, "terms_", ()):
        if isinstance(term, Spline):
            np.add.at(sums[RISK], term.columns, -factor * term.coef * term.slope / term.scale)
            bends, constants[RISK] = _bend_rows(part, term, factor)
        elif isinstance(term, TimeEffect):
            for period, coef in enumerate(term.basis @ term.coef.T, start=1):
                sums.setdefault(f"period {period}", np.zeros(width))[term.columns] += factor * coef
        elif isinstance(term, Interaction):
            # The last product is a constant, for the patients who have both views.
            sides = factor * term.loadings[0] @ term.coef, term.loadings[1]
            ends = -factor * term.mean, 1.0
            for letter, view, at, side, end in zip(
                "AB", term.views, term.columns, sides, ends, strict=True
            ):
                for k, coef in enumerate([*side.T, 0], start=n_products + 1):
                    sums.setdefault(f"{letter}{k}", np.zeros(width))[at] = coef
                constants[f"{letter}{k}"] = {view: end}
            n_products = k
    views = part.columns.view[(part.columns.kind != "unused") & np.any([*sums.values()], axis=0)]
    for name, coef in sums.items():
        own = replace(part, columns=part.columns.assign(coef=coef))
        rows = [_number_rows(own.numbers[own.numbers.coef != 0]), *_level_rows(own)]
        rows = [row for row in (*rows, *(bends if name == RISK else ())) if len(row)] or rows
        terms = pd.concat(rows).sort_values("at", kind="stable")
        for table in terms, _constants(own, views, constants.get(name, {})):
            if len(table):
                yield table.add_prefix("" if name == RISK else f"{name}: ", axis=0).assign(sum=name)


def _bend_rows(
    part: LinearPart, spline: Spline, factor: float
) -> tuple[list[pd.DataFrame], dict[str, float]]:
    """Return a spline's bends in terms of each column's z, and the constant that they leave."""
    columns, coef = part.columns.loc[spline.columns], factor * spline.coef
    knots = spline.knot * spline.scale + part.head.mean_[spline.columns]
    knots = ((knots - columns.offset) / columns.slope).to_numpy()
    size = coef * columns.slope.abs().to_numpy() / spline.scale
    is_read = (columns.kind == "number").to_numpy()  # not so if it is absent since adaptation
    constant = (size * np.abs(columns.blank - knots))[~is_read].sum() - coef @ spline.intercept
    rows = _number_rows(columns.reset_index(drop=True)).assign(
        kind="bend", coefficient=size, knot=knots, at=spline.columns
    )
    return [rows[is_read & (size != 0)].add_suffix(" bend", axis=0)], {CLINICAL: constant}


def _number_rows(columns: pd.DataFrame) -> pd.DataFrame:
    within = columns.centre.isna()
    mean = np.where(within, 0, in_own_units(columns, columns.blank))
    ends = [np.where(within, z, in_own_units(columns, columns.blank + z)) for z in (-2, 2)]
    typical = list(map(_typical, columns.itertuples(), mean, *ends))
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
        "least": np.where(columns[["least", "most"]].min(axis=1) >= 0, 0, np.nan),
        "at": columns.index,
    }
    return pd.DataFrame(rows, columns.index).set_axis(columns.source)


def _typical(column: Any, mean: float, low: float, high: float) -> str | None:
    """Say what kind of value a column takes, so that a reader can check their unit."""
    if not np.isnan(column.low):
        return f"{column.low:g} or {column.low + 1:g}"
    if not np.isnan(column.least):
        median = "" if np.isnan(column.median) else f"median {column.median:.3g}, "
        return f"{median}range {column.least:.4g} to {column.most:.4g}"
    if np.isnan(mean):
        return None
    digits = 1 - int(np.floor(np.log10(min(abs(high - mean), abs(mean - low)) / 2)))
    low = max(low, 0) if column.before else low  # an abundance
    return "about {:g}, mostly {:g} to {:g}".format(*np.round([mean, low, high], digits) + 0.0)


def _level_rows(part: LinearPart) -> Iterator[pd.DataFrame]:
    for source, codes in part.categories().items():
        columns = part.columns.loc[codes.columns]
        if columns.coef.any():
            if_blank = columns.coef @ (columns.slope * columns.blank)
            rows = {
                "kind": ["level"] * len(codes) + ["blank"],
                "coefficient": [*codes @ columns.coef, if_blank],
                "view": columns.view.iloc[0],
                "column": source,
                "title": columns.title.iloc[0],
                "level": [*codes.index, None],
                "at": codes.columns[0],
            }
            names = [*(f"{source}={level}" for level in codes.index), f"{source} is blank"]
            yield pd.DataFrame(rows, names)


def _constants(part: LinearPart, views: pd.Series, further: dict[str, float]) -> pd.DataFrame:
    """Return what each of the views adds for a patient who has it, and what everyone gets."""
    columns = part.columns[part.columns.coef != 0]
    ours = isinstance(part.head, ClosedFormHead)
    mean = part.head.mean_[columns.index] if ours else 0.0
    fixed = columns.blank.where(columns.kind == "unused", 0.0)  # absent since the model was adapted
    present = columns.coef * (columns.offset + columns.slope * fixed - mean)
    absent = (columns.coef * (columns.filled - mean)).fillna(0.0)
    by_view = (present - absent).groupby(columns.view, sort=False).sum()
    by_view = by_view.add(pd.Series(further, dtype=float), fill_value=0)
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
    strata, sums = list[str](), [RISK]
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
        baseline.check_known(segments, np.full(len(segments), start), times[-1], unit)
        if len(baseline.cuts):
            sums = [f"period {k + 1}" for k in range(len(baseline.cuts) + 1)]
        # A row for each stratum and period, whose patient has no hazard in the other periods.
        risks = np.tile(np.where(np.eye(len(sums)), 0, -np.inf), (len(segments), 1))
        segments = segments.repeat(len(sums))
        hazard = baseline.cumulative_hazard(risks, segments, np.append(start, times))
        survival = np.exp(hazard[:, :1] - hazard[:, 1:])
        survival[times > baseline.last_times(segments)[:, None]] = np.nan
    else:
        (curve,), (risk,) = head.predict_survival_function(_zeros(part)), head.predict(_zeros(part))
        survival = step_values(curve.x, curve.y, np.append(start, times)) ** np.exp(-risk)
        survival = survival[1:] / survival[0]
    names = [None] if len(strata) <= 1 else strata
    rows = pd.DataFrame(product(names, sums, times), columns=["stratum", "sum", "time"])
    rows.index = [
        ", ".join(filter(None, [f"baseline survival at {describe_time(time, unit)}", name, own]))
        for name, own, time in rows.replace({"sum": {RISK: ""}}).to_numpy()
    ]
    return rows.assign(time_unit=unit, survival=survival.ravel())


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
