"""A fitted model as it meets one new cohort. Nothing here changes a prediction by an outcome."""

import warnings
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.leaks import name_key
from sksurvomics.core.matching import align_features, fitted_columns, match_columns, with_columns
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.units import conversion, unit_name
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    SEPARATOR,
    STRATA,
    Views,
    parse_views,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.evaluation._new_cohorts import NewCohort
from sksurvomics.heads import CauseSpecific, SurvivalHead
from sksurvomics.metrics import (
    model_cause,
    predict_incidence,
    predict_risk,
    predict_risk_at,
)
from sksurvomics.preprocessing import (
    Adaptation,
    MatchFeatures,
    UnfamiliarDataWarning,
    ViewScaler,
    adapt,
    made_up_patients,
)

_OTHER_UNIT = 6  # follow-up so many times longer or shorter suggests weeks for days, or worse
_FOREIGN_COX = ("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis")


def final_head(model: BaseEstimator) -> BaseEstimator:
    """Return the step that gives the risk; with competing causes, that of the model's cause."""
    head = walk(model).head
    return head if model_cause(model) is None else walk(head.estimator_).head


def for_cause(model: BaseEstimator, cause: int | None) -> BaseEstimator:
    """Return a model of competing causes with ``cause`` as its cause of interest."""
    if cause is None or model_cause(model) in (None, cause):
        return model
    walk(model := deepcopy(model)).head.cause = cause
    return model


def as_scored(model: BaseEstimator, cohort: NewCohort) -> tuple[NewCohort, Views, pd.DataFrame]:
    """Drop the patients whom the model cannot predict for.

    Also returns the others' clinical columns and strata beside the model's features, and who has
    which of the model's views. A clinical column that the model is stratified by is a stratum.
    """
    X, wanted = cohort.X, fitted_columns(model)
    by_position = getattr(walk(model).steps[0], "views", None)
    if wanted is None or by_position or not isinstance(X, pd.DataFrame):
        data = own = parse_views(X, by_position)
    else:
        cohort = replace(cohort, X=_with_strata_as_features(X, wanted))
        data, own = _matched(cohort.X, wanted)
    present = pd.DataFrame({view: own.present(view) for view in own.features})
    lacking = ~present.any(axis=1).to_numpy()
    blank = np.zeros(len(data), dtype=bool)
    if STRATA in data.positions:
        blank = data.frame(STRATA).isna().any(axis=1).to_numpy()
    cohort = cohort.without(lacking, "none of the model's features")
    cohort = cohort.without(blank[~lacking], "no stratum")
    kept = ~(lacking | blank)
    return cohort, data if kept.all() else data.rows(kept), present[kept]


def _with_strata_as_features(X: pd.DataFrame, wanted: NDArray) -> pd.DataFrame:
    """Repeat a stratum as a clinical column, if the model was fitted on it as one."""
    strata = [name for name in X.columns if split_name(name)[0] == STRATA]
    if not strata:
        return X
    absent = [
        c for c in wanted[match_columns(wanted, X.columns) < 0] if split_name(c)[0] == CLINICAL
    ]
    by_key = {name_key(split_name(name)[1]): name for name in strata}
    keys = {column: name_key(split_name(column)[1]) for column in absent}
    copies = {column: X[by_key[key]] for column, key in keys.items() if key in by_key}
    return X.assign(**copies) if copies else X


def _matched(X: pd.DataFrame, wanted: NDArray) -> tuple[Views, Views]:
    """Return the model's columns that ``X`` has plus its other reserved ones, and the model's."""
    own = MatchFeatures(wanted).fit_transform(X)  # which refuses an X that has none of them
    at = match_columns(wanted, X.columns)
    prefixed = (SEPARATOR.join(split_name(name)) for name in wanted[at >= 0])
    names = dict(zip(at[at >= 0], prefixed, strict=True))
    names = {k: n for k, n in enumerate(X.columns) if split_name(n)[0] in RESERVED} | names
    return parse_views(with_columns(X, np.array(list(names)), names.values())), parse_views(own)


class Carried:
    """A model that takes a new cohort's table, and its times in that cohort's unit.

    Attributes
    ----------
    model : estimator
        Adapted, where that is wanted and possible.
    X : DataFrame or ndarray
        The cohort's features, as that model takes them.
    risk : ndarray
    adaptation : Adaptation or None
    notes : list of str
    why_no_probabilities : str or None
    last_time : float
        The end of the training follow-up, in the cohort's unit.
    """

    def __init__(
        self, model: BaseEstimator, cohort: NewCohort, adapting: bool, time_unit: str | None = None
    ):
        self.cause, self.X = cohort.cause, cohort.X
        self.model = for_cause(model, cohort.cause)
        self.adaptation: Adaptation | None = None
        self.notes: list[str] = []
        if adapting and any(isinstance(step, ViewScaler) for _, step in walk(model).everything()):
            self.model = adapt(self.model, self.X)
            self.adaptation = self.model.adaptation_
            self.notes += str(self.adaptation).splitlines()
        else:
            if isinstance(self.X, pd.DataFrame) and fitted_columns(model) is not None:
                self.X = align_features(model, self.X)
            self.notes.append(
                "The model has no ViewScaler, so the scale of the new values was neither checked "
                "nor adapted."
                if adapting
                else "The model was used as it is, with no adaptation."
            )
        self.head = final_head(self.model)
        with warnings.catch_warnings():
            if self.adaptation is not None:  # its notes say the same
                warnings.filterwarnings("ignore", category=UnfamiliarDataWarning)
            parts = walk(self.model)  # scaling is the slow part, and is done once
            self._predictor, self._scaled = parts.head, parts.head_input(self.X)
            self.risk = predict_risk(self._predictor, self._scaled)
        self.time_unit = unit_name(time_unit) or getattr(self.head, "time_unit_", None)
        factor = conversion(cohort.outcome.time_unit, self.time_unit)
        self._to_model_unit = factor or 1.0
        self.last_time = self.training_times.max(initial=0) or np.inf
        self.why_no_probabilities = self._obstacle(cohort.outcome, factor is not None)

    @property
    def training_times(self) -> Floats:
        """The training patients' event times and end of follow-up, in the cohort's unit."""
        try:
            return np.asarray(self.head.unique_times_, dtype=np.float64) / self._to_model_unit
        except (AttributeError, ValueError):  # such as Coxnet without a baseline
            return np.zeros(0)

    @property
    def cutoffs(self) -> Floats:
        """The risks that split the training patients into thirds, if the model holds them."""
        if model_cause(self.model) is not None:
            return walk(self.model).head.risk_tertiles_
        if not isinstance(self.head, SurvivalHead):
            return np.zeros(0)
        return self.head.recalibration_slope_ * self.head.risk_tertiles_

    @property
    def gives_log_hazard_ratios(self) -> bool:
        """Whether the risk is on the scale of a Cox model's."""
        return isinstance(self.head, SurvivalHead) or type(self.head).__name__ in _FOREIGN_COX

    def at(self, times: Floats) -> tuple[Floats | None, Floats]:
        """Return any probabilities of the event by each time, and the risks that rank like them."""
        if self.why_no_probabilities or not len(times):
            return None, np.tile(self.risk[:, None], len(times))
        arguments = self._predictor, self._scaled, times * self._to_model_unit, self.cause
        with warnings.catch_warnings(action="ignore"):  # the notes have said it once
            return predict_incidence(*arguments), predict_risk_at(*arguments)

    def risk_without_omics(self) -> Floats | None:
        """Return the risks of the same patients with no assay; None unless the model has both."""
        parts = walk(self.model)
        ours = all(
            isinstance(step, ViewEstimator | CauseSpecific) for _, step in parts.everything()
        )
        if not (ours and isinstance(self.X, pd.DataFrame)):
            return None
        wanted = fitted_columns(self.model)
        views = np.array([split_name(name)[0] for name in (() if wanted is None else wanted)])
        if CLINICAL not in views or (reserved := np.isin(views, RESERVED)).all():
            return None
        at = np.where(reserved, self.X.columns.get_indexer(wanted), -1)
        with made_up_patients():
            risk = predict_risk(self.model, with_columns(self.X, at, wanted))  # type: ignore[arg-type]
        return risk if min(np.ptp(risk), np.ptp(self.risk - risk)) > 1e-6 else None

    def _obstacle(self, outcome: Outcome, units_known: bool) -> str | None:
        """Say why the model's probabilities cannot be held against this outcome."""
        if not (hasattr(self.head, "predict_survival_function") and len(self.training_times)):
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
        if not 1 / _OTHER_UNIT < last / self.last_time < _OTHER_UNIT:
            options = ["time_unit="] * (outcome.time_unit is None)
            options += ["model_time_unit="] * (self.time_unit is None)
            return (
                f"Follow-up ends at {last:.4g} here and at {self.last_time:.4g} in training, so "
                f"the units of time seem to differ, and {whose} is not known. Give "
                f"{' and '.join(options)}."
            )
        self.notes.append(f"The two units of time are taken to be the same: {whose} is not known.")
        return None
