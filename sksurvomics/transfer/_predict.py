"""A fitted model as it meets new patients. Nothing here changes a prediction by an outcome."""

import string
import warnings
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.matching import fitted_columns, match_columns, with_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.training_patients import (
    has_same_thirds,
    outcome_digest,
    risk_groups,
    shares_event_times,
)
from sksurvomics.core.units import conversion, parse_time, unit_name
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    SEPARATOR,
    STRATA,
    Features,
    Views,
    parse_views,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads import predict_interval
from sksurvomics.metrics import model_cause, predict_risk
from sksurvomics.preprocessing import Finding, ViewScaler, announce, without_checks
from sksurvomics.transfer import _adapt
from sksurvomics.transfer._combine import units_seem_to_differ
from sksurvomics.transfer._diagnose import Match, align_features, diagnose, first_scalers

_MOST_NAMED = 10  # of one view's features that were filled in for a patient


def prediction_table(
    model: BaseEstimator,
    X: pd.DataFrame | Cohort,
    times: Sequence[float | str] | float | str = (),
    *,
    given: float | str | None = None,
    intervals: bool = False,
    adapt: bool = False,
    same_case_mix: bool = False,
    allow_absent: bool = False,
    recode: Declarations | None = None,
) -> pd.DataFrame:
    """Return new patients' predictions, and what had to be filled in for each.

    This is the table that ``sksurvomics predict`` writes. It raises what :func:`diagnose` refuses.

    Parameters
    ----------
    model : estimator
        A model, pipeline or search that was fitted on a DataFrame.
    X : DataFrame or Cohort
        New patients, under their own column names. One who has none of the model's features gets
        no row, with a warning.
    times : list of float or str, optional
        When to give survival: in the model's unit, or as in ``"5y"``.
    given : float or str, optional
        A time at which all these patients are event-free. ``times`` still count from the origin.
    intervals : bool, default=False
        Whether to add the 95% intervals of :func:`predict_interval`.
    adapt : bool, default=False
        Whether the model is first carried to these patients by :func:`adapt`.
    same_case_mix, recode
        As in :func:`adapt`.
    allow_absent : bool, default=False
        Whether features that ``X`` lacks are filled in. By default they are an error, unless the
        model gives them no weight.

    Returns
    -------
    DataFrame
        By patient: ``risk``; its ``risk_group`` among the training patients' thirds, if the model
        holds them; ``survival_5y`` and so on, with each cause's incidence if causes
        compete; any ``stratum``; the ``missing_views``; and the columns that were ``filled_in``.
        ``attrs["notes"]`` says what any adaptation did.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, missing=0, random_state=0).to_xy("os")
    >>> model = make_model("auto").fit(X[:199], y[:199])
    >>> table = prediction_table(model, X[199:].assign(clinical__age=None), ["5y"])
    >>> table.columns.tolist(), table["filled_in"].tolist()
    (['risk', 'risk_group', 'survival_5y', 'missing_views', 'filled_in'], ['clinical__age'])
    """
    patients, X = (X.patients, X.to_x()) if isinstance(X, Cohort) else (X.index, X)
    head, times = walk(model).head, np.atleast_1d(np.array(times, dtype=object)).tolist()
    if times and not hasattr(head, "time_unit_"):
        raise ValueError("Survival at given times needs one of sksurvomics' own heads.")
    horizons = named_times(times, head.time_unit_, head.unique_times_[-1]) if times else {}
    match, notes = Match(model, X, recode), []
    if adapt:
        model = _adapt.adapt(model, X, recode=recode, same_case_mix=same_case_mix)
        notes = str(model.adaptation_).splitlines()
    else:
        announce(_findings_as_it_is(model, match, allow_absent))
        model, X = without_checks(model), match.table
    data = parse_views(match.table)
    present = pd.DataFrame({view: data.present(view) for view in data.features})
    kept = present.any(axis=1).to_numpy()
    if len(lost := patients.difference(X.index[kept], sort=False)):
        message = f"No prediction for {len(lost)} patient(s) with none of the model's features"
        warnings.warn(f"{message}: {listing(lost)}.", stacklevel=2)
    if not kept.any():
        raise ValueError("No patient has any of the model's features.")
    X, data = X[kept], data.rows(kept)
    table = _predictions(model, X, horizons, given, intervals)
    own_strata = [c for c in match.columns[match.found] if split_name(c)[0] == STRATA]
    if own_strata and data.X[own_strata].notna().all(axis=None):
        table["stratum"] = parse_views(data.X[own_strata]).strata()
    table["missing_views"] = [" ".join(present.columns[~row]) for row in present[kept].to_numpy()]
    table["filled_in"] = _filled_in(model, X)
    table.attrs = {"notes": notes}
    return table


def named_times(times: Sequence[float | str], unit: str | None, last: float) -> dict[str, float]:
    """Return each time in the model's unit, under its name in a table: 5y, or 365 if it is bare."""
    named, bare = {}, []
    for given in times:
        time, text = parse_time(given, unit), str(given).strip()
        number = text.rstrip(string.ascii_letters)
        typed = unit_name(text.removeprefix(number)) or ""
        named[f"{float(number):.12g}{typed[:1]}"] = time
        bare += [] if typed else [time]
    # A file's months become days when it is read, so 12,36,60 may well mean months.
    longest = max(bare, default=0)
    if longest and unit == "days" and longest <= min(120, last / 10):
        raise ValueError(
            f"The model counts in days, and a time of {longest:g} could mean another unit. Write "
            f"{longest:g}d, {longest:g}m or {longest:g}y for days, months or years."
        )
    return named


def _findings_as_it_is(model: BaseEstimator, match: Match, allow_absent: bool) -> list[Finding]:
    """Return what stands in the way of predicting with nothing converted or rescaled."""
    findings = list(match.findings(allow_absent))
    absent = [finding for finding in findings if finding.code == "absent_features"]
    announce(finding for finding in findings if finding.refused and finding not in absent)
    scalers = list(first_scalers(walk(model), match.table))
    named = {finding[:2] for finding in findings}
    for scaler, data, _ in scalers:
        findings += [finding for finding in scaler._findings(data) if finding[:2] not in named]
    stand_alone = (not found.scaler.describe_columns().needs_view.any() for found in scalers)
    if absent and scalers and all(stand_alone):
        adapted, _ = _adapt.carry(model, match.table, rescale=[])
        if adapted.adaptation_.signal_left == 1:  # as in a lasso, they have no weight
            return [finding for finding in findings if finding not in absent]
    return findings


def _predictions(
    model: BaseEstimator, X: pd.DataFrame, horizons: dict[str, float], given: Any, intervals: bool
) -> pd.DataFrame:
    table = pd.DataFrame({"risk": predict_risk(model, X)}, X.index)
    if len(cutoffs := _cutoffs(model)):
        table["risk_group"] = risk_groups(table.risk.to_numpy(), cutoffs)
    if not horizons:
        return table
    model = without_checks(model)  # they have been made
    parts, times = walk(model), list(horizons.values())
    bounds, head = {}, parts.head
    if given is not None:
        (given,) = named_times([given], head.time_unit_, head.unique_times_[-1]).values()
    if intervals:
        bounds["_lower"], bounds["_upper"] = predict_interval(model, X, times, given=given)
    X = parts.head_input(X)
    survival = head.predict_survival_function(X, times=times, given=given)
    for k, name in enumerate(horizons):
        for suffix, values in {"": survival, **bounds}.items():
            table[f"survival_{name}{suffix}"] = values[:, k]
    if model_cause(model) is not None:
        for cause in parts.head.estimators_:
            incidence = head.predict_cumulative_incidence(X, times, cause=cause, given=given)
            table[[f"cause_{cause}_incidence_{name}" for name in horizons]] = incidence
    if given is not None:
        table["given"] = given
    if head.time_unit_ and (given is not None or any(name[-1].isdigit() for name in horizons)):
        table["time_unit"] = parts.head.time_unit_
    return table


def _filled_in(model: BaseEstimator, X: pd.DataFrame) -> list[str]:
    """Name, for each patient, the model's columns whose values its scalers fill in."""
    named: list[dict[str, None]] = [{} for _ in range(len(X))]
    for scaler, data, _ in first_scalers(walk(model), X):
        for view, filled in scaler._filled(data):
            columns = data.names(view).astype(str)
            for row in np.flatnonzero(filled.any(axis=1)):
                own = columns[filled[row]].tolist()
                if view != CLINICAL and len(own) > _MOST_NAMED:
                    own[_MOST_NAMED:] = [f"{len(own) - _MOST_NAMED} more of {view}"]
                named[row] |= dict.fromkeys(own)
    return ["; ".join(own) for own in named]


def final_head(model: BaseEstimator) -> BaseEstimator:
    """Return the step that gives the risk; with competing causes, that of the model's cause."""
    head = walk(model).head
    return head if model_cause(model) is None else walk(head.estimator_).head


def _cutoffs(model: BaseEstimator) -> Floats:
    head = walk(model).head
    return getattr(head, "recalibration_slope_", 1.0) * getattr(head, "risk_tertiles_", np.zeros(0))


def matched_views(model: BaseEstimator, X: Features) -> tuple[Views, pd.DataFrame]:
    """Return patients as they are scored, and who has which of the model's views.

    The first holds the model's columns that ``X`` has, and ``X``'s other clinical columns and
    strata. A clinical column that the model is stratified by is a stratum.
    """
    by_position = getattr(walk(model).steps[0], "views", None)
    if fitted_columns(model) is None or by_position or not isinstance(X, pd.DataFrame):
        data = own = parse_views(X, by_position)
    else:
        match = Match(model, X)
        at = match_columns(match.columns, X.columns)
        names = {k: name for k, name in enumerate(X.columns) if split_name(name)[0] in RESERVED}
        for k, name in zip(at[at >= 0], match.columns[at >= 0], strict=True):
            if split_name(X.columns[k])[0] != STRATA:
                names[k] = SEPARATOR.join(split_name(name))
        data = parse_views(with_columns(X, np.array(list(names)), names.values()))
        own = parse_views(match.table)
    return data, pd.DataFrame({view: own.present(view) for view in own.features})


class Carried:
    """A model that takes a new cohort's table, and its times in that cohort's unit.

    It is for judging a model, and so gives probabilities even where :func:`adapt` would not.

    Parameters
    ----------
    model : estimator
    X : DataFrame or ndarray
    outcome : Outcome
        Only its unit, its kind and the end of its follow-up are read.
    cause : int, optional
    adapt : bool, default=True
    time_unit : str, optional
        The model's, if it does not know it.

    Attributes
    ----------
    model : estimator
        Adapted, where that is wanted and possible.
    X : DataFrame or ndarray
        The cohort's features, as that model takes them.
    adaptation : Adaptation or None
    notes : list of str
    why_no_probabilities : str or None
    time_factor : float
        What turns the cohort's times into the model's.
    last_time : float
        The end of the training follow-up, in the cohort's unit.
    """

    def __init__(
        self,
        model: BaseEstimator,
        X: Features,
        outcome: Outcome,
        cause: int | None = None,
        *,
        adapt: bool = True,
        time_unit: str | None = None,
    ):
        if cause is not None and model_cause(model) not in (None, cause):
            model = deepcopy(model)
            walk(model).head.cause = cause
        self.model, self.X, self._given = model, X, (model, X)
        self.adaptation: _adapt.Adaptation | None = None
        if adapt and any(isinstance(step, ViewScaler) for _, step in walk(model).everything()):
            self.model = _adapt.carry(model, X)[0]
            self.adaptation = self.model.adaptation_
            self.notes = str(self.adaptation).splitlines()
        else:
            if isinstance(X, pd.DataFrame) and fitted_columns(model) is not None:
                self.X = align_features(model, X)
            self.notes = [
                "The model has no ViewScaler, so the scale of the new values was neither checked "
                "nor adapted."
                if adapt
                else "The model was used as it is, with no adaptation."
            ]
            if hasattr(model, "adaptation_"):
                self.model = deepcopy(model)
                _adapt.allow_probabilities(self.model)
                self.notes = ["The model had been adapted before.", *model.adaptation_.notes]
                self.notes.append("Any probabilities that it withholds are judged all the same.")
        self.head = final_head(self.model)
        self.time_unit = unit_name(time_unit) or getattr(self.head, "time_unit_", None)
        factor = conversion(outcome.time_unit, self.time_unit)
        self.time_factor = factor or 1.0
        self.last_time = self.training_times.max(initial=0) or np.inf
        self.why_no_probabilities = self._obstacle(outcome, factor is not None)

    @cached_property
    def diagnosis(self) -> pd.DataFrame:
        """What :func:`diagnose` says of the model as it was given."""
        return diagnose(*self._given)

    @property
    def training_times(self) -> Floats:
        """The training patients' event times and end of follow-up, in the cohort's unit."""
        try:
            return np.asarray(self.head.unique_times_, dtype=np.float64) / self.time_factor
        except (AttributeError, ValueError):  # such as Coxnet without a baseline
            return np.zeros(0)

    @property
    def cutoffs(self) -> Floats:
        """The risks that split the training patients into thirds, if the model holds them."""
        return _cutoffs(self.model)

    def has_seen(self, outcome: Outcome, risk: Floats) -> bool:
        """Whether the model seems to have been trained on the patients who get these risks."""
        return (
            outcome_digest(outcome) == getattr(self.head, "outcome_digest_", None)
            or has_same_thirds(outcome, risk, self.cutoffs)
            or shares_event_times(outcome, self.training_times)
        )

    def _obstacle(self, outcome: Outcome, units_known: bool) -> str | None:
        """Say why the model's probabilities cannot be held against this outcome."""
        if not hasattr(self.head, "predict_survival_function"):
            return "The model gives no survival curves."
        competing = model_cause(self.model) is not None
        if competing and outcome.cause is None:
            return (
                "The model allows for competing causes, and this outcome does not tell them from "
                "censoring. Read the cohort with its causes."
            )
        if outcome.cause is not None and not competing:
            self.notes.append(
                "The model ignores competing causes, so its probabilities may be too high."
            )
        if units_known:
            return None
        whose = "the cohort's" if outcome.time_unit is None else "the model's"
        last = outcome.time.max()
        if self.last_time < np.inf and units_seem_to_differ([last, self.last_time]):
            units = {"time_unit=": outcome.time_unit, "model_time_unit=": self.time_unit}
            options = [option for option, unit in units.items() if unit is None]
            return (
                f"Follow-up ends at {last:.4g} here and at {self.last_time:.4g} in training, so "
                f"the units of time seem to differ, and {whose} is not known. Give "
                f"{' and '.join(options)}."
            )
        self.notes.append(f"The two units of time are taken to be the same: {whose} is not known.")
        return None
