"""Everything that ``validate`` finds in one cohort."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.base import BaseEstimator

from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.leaks import name_key
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.prior import refuse_own_prior
from sksurvomics.core.training_patients import has_same_thirds, outcome_digest, shares_event_times
from sksurvomics.core.units import describe_time
from sksurvomics.core.views import CLINICAL, SEPARATOR, STRATA, Views, parse_views, split_name
from sksurvomics.cox import Floats
from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._adjusted import ADJUSTED, ALONE, OMICS_PART, Covariates
from sksurvomics.evaluation._characteristics import (
    OTHER,
    as_levels,
    characteristics,
    clinical_columns,
    patient_flow,
)
from sksurvomics.evaluation._design import default_tau
from sksurvomics.evaluation._intervals import UNKNOWN, c_index, gain_in_c, weighted_scores
from sksurvomics.evaluation._new_cohorts import NewCohort
from sksurvomics.evaluation._refit import fit_clinical
from sksurvomics.evaluation._sample import check_sample
from sksurvomics.metrics import (
    MetricEstimate,
    brier_score,
    calibration_slope,
    median_follow_up,
    net_benefit,
    observed_curve,
    observed_over_expected,
    predict_incidence,
)
from sksurvomics.preprocessing import NoSharedFeaturesError
from sksurvomics.transfer import Carried, matched_views

FEWEST_EVENTS = 10  # with fewer, intervals are not to be trusted and nothing is concluded
RISK_GROUPS = ["Low", "Middle", "High"]

_BOUNDS = ["ci_lower", "ci_upper"]
_FEWEST_AT_RISK = 5  # at a horizon, for it to be scored
_MOST_SUBGROUP_COLUMNS = 8


@dataclass(frozen=True)
class Settings:
    """The options of ``validate`` that apply to every cohort."""

    adapt: bool
    model_time_unit: str | None
    subgroups: Sequence[str] | None
    gene_sets: GeneSets | None
    level: float
    seed: int


class Assessment:
    """One cohort's predictions, scores and tables. Creating it predicts; ``score`` does the rest.

    Attributes
    ----------
    scores : dict of (str, float or None) to MetricEstimate
        By measure and horizon.
    seen : bool
        Whether the model seems to have been trained on these patients.
    """

    def __init__(
        self,
        model: BaseEstimator,
        clinical_model: BaseEstimator | None,
        cohort: NewCohort,
        settings: Settings,
    ):
        self.cohort, data, self.coverage = _as_scored(model, cohort)
        self.settings, self.cause = settings, cohort.cause
        self.carried = self._carry(model, settings.adapt)
        outcome = self.cohort.outcome
        if outcome.time_unit is None and self.carried.why_no_probabilities is None:
            outcome = replace(outcome, time_unit=self.carried.time_unit)
        self.sample = check_sample(data, outcome, None, None, self.cause)
        self.outcome, self.n_events = self.sample.outcome, int(self.sample.of_interest.event.sum())
        self.clinical = clinical_columns(data)
        self.risk, self.notes = self.carried.risk, list(self.carried.notes)
        self.rival = None if clinical_model is None else self._carry_rival(clinical_model)
        trained_for, endpoint = getattr(self.carried.head, "endpoint_", None), self.outcome.endpoint
        self.other_endpoint = bool(
            trained_for and endpoint and endpoint not in (trained_for, *trained_for.split("_or_"))
        )
        if self.other_endpoint:
            self.notes.append(
                f"The model was trained on the endpoint {trained_for!r}, and is scored on "
                f"{endpoint!r}. Its probabilities are not meant for that one."
            )
        refuse_own_prior(model, self.outcome)
        own = self.sample.of_interest
        self.seen = (
            outcome_digest(own) == getattr(self.carried.head, "outcome_digest_", None)
            or has_same_thirds(own, self.risk, self.carried.cutoffs)
            or shares_event_times(own, self.carried.training_times)
        )
        if self.seen:
            self.notes.append(
                "The model seems to have been trained on these patients, or on many of them: it "
                "holds their event times or their thirds of risk. Its scores here are too good."
            )
            warnings.warn(self.notes[-1], stacklevel=3)

    def score(self, times: Floats) -> None:
        """Fill in the scores and the tables."""
        outcome, level = self.outcome, self.settings.level
        self.times = self._usable(times)
        self.at_risk = _n_followed(outcome, self.times)
        self.incidence, risk_at = self.carried.at(self.times)
        self.characteristics = characteristics(self.clinical).set_index(["variable", "level"])
        self.follow_up = median_follow_up(outcome, confidence_level=level)
        self.tau = self.horizon or default_tau(self.sample.of_interest)
        self.flow = patient_flow(len(outcome), self.cohort.dropped)
        self.scores: dict[tuple[str, float | None], MetricEstimate] = {}
        with warnings.catch_warnings(action="ignore"):  # a score that cannot be had is NaN
            self._discrimination(risk_at)
            self._calibration(risk_at)
            self._hazard_ratios()
            self._risk_groups()
            self.decision_curves = self._decision_curves()
            self.subgroups = pd.DataFrame(
                self._subgroup_rows(),
                columns=["variable", "level", "n_patients", "n_events", "c_index", *_BOUNDS],
            ).set_index(["variable", "level"])
        self.gene_sets = pd.DataFrame()
        if (sets := self.settings.gene_sets) is not None:
            self.gene_sets = added_value(self.cohort.X, outcome, sets, cause=self.cause)

    @property
    def lost_omics(self) -> bool:
        """Whether the model has omics features, and the cohort has none of them."""
        omics = self.coverage.drop(columns=CLINICAL, errors="ignore")
        return bool(omics.shape[1]) and not omics.any(axis=None)

    @property
    def curves(self) -> Floats | None:
        """Survival at each time or, for a competing cause, its cumulative incidence."""
        return None if self.incidence is None else self._as_curves(self.incidence)

    @property
    def horizon(self) -> float | None:
        """The latest time with enough events before it and patients after it, or else the last."""
        events = self.outcome.time[self.sample.of_interest.event]
        enough = [
            time
            for time, at_risk in zip(self.times, self.at_risk, strict=True)
            if min(np.count_nonzero(events <= time), at_risk) >= FEWEST_EVENTS
        ]
        return max(enough or self.times, default=None)

    def predictions(self) -> pd.DataFrame:
        """Return a row for each patient."""
        data = self.sample.data
        table = pd.DataFrame(self.outcome.to_array(), data.ids)
        if (strata := data.strata()) is not None:
            table["stratum"] = strata
        table["risk"], table["risk_group"] = self.risk, self.groups
        if self.rival is not None:
            table["clinical_risk"] = self.rival.risk
        if self.curves is not None:
            kind = "survival" if self.cause is None else "incidence"
            table[[f"{kind}_{time:.12g}" for time in self.times]] = self.curves
        return table

    def _carry(self, model: BaseEstimator, adapt: bool) -> Carried:
        cohort, unit = self.cohort, self.settings.model_time_unit
        return Carried(model, cohort.X, cohort.outcome, cohort.cause, adapt=adapt, time_unit=unit)

    def _carry_rival(self, model: BaseEstimator) -> Carried | None:
        try:
            return self._carry(model, True)
        except NoSharedFeaturesError:
            self.notes.append("The cohort has none of the clinical model's columns.")
            return None

    def _as_curves(self, incidence: Floats) -> Floats:
        return 1 - incidence if self.cause is None else incidence

    def _usable(self, times: Floats) -> Floats:
        outcome = self.outcome
        at_risk = _n_followed(outcome, times)
        usable = (at_risk >= _FEWEST_AT_RISK) & (
            times >= outcome.time[self.sample.of_interest.event].min()
        )
        if not usable.all():
            names = ", ".join(describe_time(time, outcome.time_unit) for time in times[~usable])
            self.notes.append(
                f"Nothing is scored at {names}, for want of events before then or of patients "
                "followed for longer."
            )
        return times[usable]

    def _discrimination(self, risk_at: Floats) -> None:
        outcome, cause, level, scores = self.outcome, self.cause, self.settings.level, self.scores
        scores["c_index", None] = c_index(outcome, self.risk, cause, level)
        self.p_vs_clinical = np.nan
        if self.rival is not None:
            scores["clinical_c_index", None] = c_index(outcome, self.rival.risk, cause, level)
            scores["delta_vs_clinical", None], self.p_vs_clinical = gain_in_c(
                outcome, self.risk, self.rival.risk, cause, level
            )
        predictions = self.risk, risk_at, self.curves, self.times, self.tau
        scores["uno_c_index", None], auc, brier = weighted_scores(
            outcome, *predictions, cause, level, self.settings.seed
        )
        for name, values in ("auc", auc), ("brier", brier):
            scores |= {(name, time): v for time, v in zip(self.times, values, strict=True)}

    def _calibration(self, risk_at: Floats) -> None:
        outcome, curves = self.outcome, self.curves
        options = {"cause": self.cause, "confidence_level": self.settings.level}
        slope = UNKNOWN
        if self.carried.gives_log_hazard_ratios:
            slope = calibration_slope(outcome, self.risk, **options)  # type: ignore[arg-type]
        elif curves is not None and self.horizon is not None:
            at_horizon = risk_at[:, self.times == self.horizon]
            slope = calibration_slope(outcome, at_horizon, self.horizon, **options)  # type: ignore[arg-type]
        self.scores["calibration_slope", None] = slope
        for k, time in enumerate(self.times):
            self.scores["observed_over_expected", time] = (
                UNKNOWN
                if curves is None
                else observed_over_expected(outcome, curves[:, k], time, **options)  # type: ignore[arg-type]
            )
        self.null_brier = np.zeros(0)
        if len(self.times):
            observed = observed_curve(outcome, self.cause, self.times).iloc[:, 0]
            alike = np.tile(observed, (len(outcome), 1))
            self.null_brier = brier_score(outcome, alike, self.times, cause=self.cause)

    def _hazard_ratios(self) -> None:
        outcome, level = self.sample.of_interest, self.settings.level
        self.covariates = Covariates(clinical_columns(self.sample.data, (CLINICAL,)), outcome)
        tables = [Covariates(self.clinical[[]], outcome).hazard_ratios(self.risk, outcome, level)]
        if self.covariates.used:
            together = self.covariates.hazard_ratios(self.risk, outcome, level)
            tables += [together[:1], together[1:]]
        # A curved effect of age alone can keep the whole score's adjusted ratio above 1.
        if (clinical_part := self.carried.risk_without_omics()) is not None:
            omics = self.risk - clinical_part
            row = self.covariates.hazard_ratios(omics, outcome, level, beside=clinical_part)[:1]
            tables.insert(2, row.rename(index={ADJUSTED[1]: OMICS_PART[1]}))
        self.hazard_ratios = pd.concat(tables)
        rows = dict(self.hazard_ratios[["hazard_ratio", *_BOUNDS]].iterrows())
        for name, row in ("", ALONE), ("adjusted_", ADJUSTED), ("omics_", OMICS_PART):
            if row in rows:
                ratio, lower, upper = rows[row]
                error = ratio * np.log(upper / ratio) / ndtri((1 + level) / 2)
                self.scores[f"{name}hazard_ratio", None] = MetricEstimate(
                    ratio, lower, upper, error
                )

    def _risk_groups(self) -> None:
        self.cutoffs = self.carried.cutoffs
        self.training_cutoffs = bool(len(self.cutoffs))
        if not self.training_cutoffs:
            self.cutoffs = np.quantile(self.risk, [1 / 3, 2 / 3])
            self.notes.append(
                "The model holds no cut-offs from its training patients, so the risk groups are "
                "thirds of the new patients. Our own models hold them from release 0.3.0 on."
            )
        # Patients whose risk is the cut-off itself stay below it, whatever the rounding.
        codes = np.searchsorted(self.cutoffs + 1e-6, self.risk)
        self.groups = pd.Categorical.from_codes(codes, RISK_GROUPS, ordered=True)
        rows, event = {}, self.sample.of_interest.event
        for code in np.unique(codes):
            members = codes == code
            row = {"n_patients": members.sum(), "n_events": event[members].sum()}
            if (time := self.horizon) is not None:
                curve = observed_curve(
                    self.outcome.rows(members), self.cause, [time], self.settings.level
                )
                row |= {"horizon": time, "observed": curve.iloc[0, 0], **curve.iloc[0][_BOUNDS]}
                if self.curves is not None:
                    row["predicted"] = self.curves[members][:, self.times == time].mean()
            rows[RISK_GROUPS[code]] = row
        self.risk_groups = pd.DataFrame(rows.values(), pd.Index(list(rows), name="risk_group"))

    def _decision_curves(self) -> dict[str, pd.DataFrame]:
        if self.incidence is None or self.horizon is None:
            return {}
        time = np.array([self.horizon])
        incidences: dict[str, Floats | None] = {
            "Model": self.incidence[:, self.times == self.horizon]
        }
        if self.rival is not None:
            incidences["Clinical model"] = self.rival.at(time)[0]
        elif self.covariates.used:
            incidences["Clinical, fitted here"] = self._own_clinical_model(time)
        options = {"cause": self.cause, "confidence_level": self.settings.level}
        return {
            name: net_benefit(self.outcome, self._as_curves(values), self.horizon, **options)  # type: ignore[arg-type]
            for name, values in incidences.items()
            if values is not None
        }

    def _own_clinical_model(self, time: Floats) -> Floats:
        """Fit the clinical baseline to these very patients, as a rival for the decision curves."""
        X = self.clinical[self.covariates.used].add_prefix(CLINICAL + SEPARATOR)
        if (strata := self.sample.data.strata()) is not None:
            X[f"{STRATA}{SEPARATOR}stratum"] = strata
        model = fit_clinical(replace(self.sample, data=parse_views(X)), self.settings.seed)
        return predict_incidence(model, X, time, self.cause)

    def _subgroup_rows(self) -> Iterator[tuple]:
        names, wanted = list(self.clinical), self.settings.subgroups
        if wanted is not None:
            keys = [subgroup_key(name) for name in wanted]
            names = [name for name in names if name_key(name) in keys]
        event, n_shown = self.sample.of_interest.event, 0
        for name in names:
            column = _halves(as_levels(self.clinical[name]))
            events = column[event].value_counts(sort=False).drop(OTHER, errors="ignore")
            scored = events >= FEWEST_EVENTS
            if wanted is None and (scored.sum() < 2 or n_shown == _MOST_SUBGROUP_COLUMNS):
                continue
            n_shown += 1
            for level, count in events.items():
                rows, score = (column == level).to_numpy(), UNKNOWN
                if scored[level]:
                    outcome = self.outcome.rows(rows)
                    score = c_index(outcome, self.risk[rows], self.cause, self.settings.level)
                yield name, level, rows.sum(), count, *score[:3]


def _as_scored(model: BaseEstimator, cohort: NewCohort) -> tuple[NewCohort, Views, pd.DataFrame]:
    """Drop the patients whom the model cannot predict for; see ``matched_views`` for the rest."""
    data, present = matched_views(model, cohort.X)
    lacking = ~present.any(axis=1).to_numpy()
    blank = np.zeros(len(data), dtype=bool)
    if STRATA in data.positions:
        blank = data.frame(STRATA).isna().any(axis=1).to_numpy()
    cohort = cohort.without(lacking, "none of the model's features")
    cohort = cohort.without(blank[~lacking], "no stratum")
    kept = ~(lacking | blank)
    return cohort, data if kept.all() else data.rows(kept), present[kept]


def _n_followed(outcome: Outcome, times: Floats) -> NDArray[np.intp]:
    entered = True if outcome.entry is None else outcome.entry[:, None] <= times
    return ((outcome.time[:, None] > times) & entered).sum(axis=0)


def subgroup_key(name: str) -> str:
    """Return a clinical column's name as it is matched, with or without its prefix."""
    return name_key(split_name(name)[1])


def _halves(column: pd.Series) -> pd.Series:
    """Split a number at its median, rounded to two digits if that still splits it."""
    if column.dtype.kind != "f":
        return column
    middle, rounded = column.median(), float(f"{column.median():.2g}")
    middle = rounded if column.quantile(0.4) <= rounded <= column.quantile(0.6) else middle
    return pd.cut(column, [-np.inf, middle, np.inf], labels=[f"≤ {middle:.4g}", f"> {middle:.4g}"])
