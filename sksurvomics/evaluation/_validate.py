"""One call that judges a model on cohorts that it has not seen."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import sksurvomics
from sksurvomics.core import recoding
from sksurvomics.core.checks import check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets, read_gene_sets
from sksurvomics.core.leaks import name_key
from sksurvomics.core.matching import match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import FEWEST, Target
from sksurvomics.core.prior import refuse_own_prior
from sksurvomics.core.training_patients import has_same_thirds, outcome_digest, shares_event_times
from sksurvomics.core.units import DAYS, Times, conversion, unit_name
from sksurvomics.core.views import (
    CLINICAL,
    SEPARATOR,
    STRATA,
    Features,
    parse_views,
    split_name,
    take_columns,
)
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._choices import (
    cause_names,
    choose_times,
    has_column,
    parse_given,
    with_cause,
)
from sksurvomics.evaluation._fingerprint import describe, versions
from sksurvomics.evaluation._models import make_compared, prepare_model
from sksurvomics.evaluation._new_cohorts import (
    TRAINING,
    Choice,
    NewCohort,
    Patients,
    as_cohort,
    independent,
    match_causes,
    naming,
    new_cohorts,
)
from sksurvomics.evaluation._patients import (
    OTHER,
    as_levels,
    characteristics,
    clinical_columns,
    count_patients,
    without_rare_labels,
)
from sksurvomics.evaluation._predict import predict, without_omics
from sksurvomics.evaluation._ratios import Covariates, hazard_ratios
from sksurvomics.evaluation._record import HeldOutSet, Json, Settings, has_intervals
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._scoring import Record
from sksurvomics.evaluation._validation import FITTED_HERE, MODEL, CohortFacts, Study, Validation
from sksurvomics.metrics import model_cause
from sksurvomics.preprocessing import NoSharedFeaturesError, UnfamiliarDataWarning
from sksurvomics.transfer import Carried, final_head, matched_views

_MOST_SUBGROUP_COLUMNS = 8
_EXPLAINED_PATIENTS, _DRAWN_SETS = 500, 10


def validate(
    model: BaseEstimator | str,
    X: Features | Cohort | Mapping[str, Patients],
    y: Target | str | None = None,
    times: Times = None,
    *,
    endpoint: str | None = None,
    cause: int | str | None = None,
    strata: str | None = None,
    sample_weight: ArrayLike | str | None = None,
    given: Times = None,
    tau: float | str | None = None,
    training: Patients | None = None,
    trained_on: Patients | Mapping[str, Patients] | None = None,
    clinical: BaseEstimator | None = None,
    subgroups: Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    adapt: bool = True,
    recode: recoding.Declarations | None = None,
    same_case_mix: bool = False,
    drop_shared: bool = False,
    model_time_unit: str | None = None,
    confidence_level: float = 0.95,
    random_state: int = 0,
) -> Validation:
    """Judge a model on new patients: how well it ranks them, and whether its probabilities hold.

    The model is first carried to each cohort's platform by :func:`adapt`, which changes only what
    needs it and sees no outcome. The outcomes are used for scoring alone. With strata, the model's
    or the cohort's own, patients are compared within them. Several cohorts are scored one by one
    and pooled by random effects.

    Parameters
    ----------
    model : estimator, pipeline, search or str
        A fitted model, of this library or another. It is not changed. With ``training``, a model
        to fit or a preset's name.
    X : DataFrame, array, Cohort or mapping
        The new patients, under their own column names. For several cohorts, give a
        combined cohort, or a mapping of names to cohorts or to pairs ``(X, y)``.
    y : structured array or DataFrame, optional
        Event, time and any entry time. With cohorts, leave it out or name the endpoint.
    times : list of float or str, optional
        The horizons, in the unit of ``y`` or as ``"5y"``. By default 1, 3 and 5 years, or less if
        follow-up is short; if no unit is known, the quartiles of the event times.
    endpoint : str, optional
        Of the cohorts. By default the model's own, or else the only one. ``"rfs_or_os"`` takes from
        each cohort the first that it has.
    cause : int or str, optional
        With competing causes, the one to score; by default the model's own. Causes are matched to
        the model's by name, and by code only if neither side names them.
    strata : str, optional
        A clinical column of the cohorts, within whose levels patients are compared.
    sample_weight : array, Series or str, optional
        Sampling weights, or the name of a clinical column that holds them and is then no feature.
        A ``training`` cohort that has that column is fitted with it.
    given, tau
        As in :func:`compare`.
    training : Cohort or (X, y), optional
        Fit a copy of ``model`` on these patients, with the features that a new cohort has
        too. The clinical baseline of :func:`compare` is fitted likewise, and compared with it.
    trained_on : Cohort, (X, y) or mapping, optional
        What a fitted model was trained on. It is only searched for the new patients, who are not
        called new without such a search.
    clinical : estimator, optional
        A fitted clinical model to compare with, in place of that one.
    subgroups : list of str, optional
        Clinical columns in whose levels to give C; a number is split at its median. By default
        the first eight that have two levels with 10 events or more.
    gene_sets : path or mapping, optional
        A GMT file, or gene sets by name. Each is tested in the new patients by :func:`added_value`,
        and the page shows what it adds to the model's risk.
    adapt : bool, default=True
        False uses the model as it is, which then refuses data on another scale.
    recode : mapping, optional
        What the new patients' clinical columns mean, as in :meth:`Cohort.recode`.
    same_case_mix : bool, default=False
        As in :func:`adapt`. Probabilities are scored either way; the words say what you stated.
    drop_shared : bool, default=False
        Whether a patient who is in two cohorts, a training one included, is left out of the later
        one. By default that is an error.
    model_time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the training times, for a model that does not know it.
    confidence_level : float, default=0.95
        Of the intervals.
    random_state : int, default=0
        Seeds the bootstrap, and the unseeded parts of a model that is fitted here.

    Returns
    -------
    Validation

    References
    ----------
    Royston and Altman (2013). External validation of a Cox prognostic model: principles and
    methods. BMC Medical Research Methodology 13:33.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(500, {"rna": ("count", 40)}, random_state=0).to_xy("os")
    >>> result = validate(make_model("auto").fit(X[:250], y[:250]), X[250:], y[250:])
    >>> bool(result.summary.ci_lower > 0.5)
    True
    """
    check_level(confidence_level)
    if model_time_unit is not None and unit_name(model_time_unit) not in DAYS:
        raise ValueError(f"model_time_unit must be one of {listing(DAYS)}.")
    if isinstance(X, Cohort | Mapping) != isinstance(y, str | None):
        raise ValueError("Call validate(model, X, y), or validate(model, cohort) with no y.")
    new: Any = X if isinstance(X, Cohort | Mapping) else (X, y)
    choice = Choice(y if isinstance(y, str) else endpoint, None, strata)
    if training is None:
        _check_fitted(model, "model")
        usual = getattr(final_head(model), "endpoint_", None)
        seen = [] if trained_on is None else _training_cohorts(model, trained_on, usual)
    else:
        seen = [_training_cohort(training, choice, sample_weight)]
        usual = seen[0].outcome.endpoint
    choice = choice._replace(usual_endpoint=usual, sample_weight=sample_weight, given=given)
    cohorts = new_cohorts(new, choice)
    if recode:
        cohorts = [replace(cohort, X=recoding.recode(cohort.X, recode)) for cohort in cohorts]
    cohorts, sizes = independent(cohorts, seen, drop_shared), None
    if training is not None:
        model, baseline, sizes = _refit(model, seen[0], cohorts, cause, random_state)
        clinical = baseline if clinical is None else clinical
    if clinical is not None:
        _check_fitted(clinical, "clinical")

    trials = []
    for cohort in cohorts:
        with naming(cohort.name, len(cohorts) > 1):
            trials.append(_Trial(model, clinical, cohort, cause, adapt, model_time_unit))
    wanted = _subgroup_keys(subgroups, trials)
    sets = None if gene_sets is None else read_gene_sets(gene_sets)
    ends = [t.carried.last_time for t in trials if not t.carried.why_no_probabilities]
    outcomes = [trial.sample.outcome.rows(trial.is_later) for trial in trials]
    chosen = choose_times(
        outcomes, [t.given for t in trials], tau, times, min(ends, default=np.inf)
    )
    found = []
    for trial in trials:
        with naming(trial.cohort.name, len(trials) > 1):
            found.append(trial.run(Settings(*chosen, confidence_level, random_state), wanted, sets))
    first = outcomes[0]
    endpoints = dict.fromkeys(filter(None, (outcome.endpoint for outcome in outcomes)))
    study = Study(
        endpoint=", ".join(endpoints)
        or getattr(final_head(model), "endpoint_", None)
        or "survival",
        cause_name=cause_names(first.cause_names).get(first.cause_of_interest or 1),
        models={MODEL: _parameters(model)}
        | ({} if clinical is None else {CLINICAL: _parameters(clinical)}),
        signature=_signature_features(model, first.cause_of_interest),
        training=sizes,
        is_checked=bool(seen) and all(isinstance(c.X, pd.DataFrame) for c in (*seen, *cohorts)),
        same_case_mix=same_case_mix,
        versions=versions(),
    )
    held, facts = zip(*found, strict=True)
    return Validation(Record(list(held)), study, list(facts), model, clinical)


class _Trial:
    """A model in one new cohort. Creating it carries the model there, and ``run`` predicts."""

    def __init__(
        self,
        model: BaseEstimator,
        clinical: BaseEstimator | None,
        cohort: NewCohort,
        cause: int | str | None,
        adapt: bool,
        time_unit: str | None,
    ):
        outcome, code = match_causes(model, cohort.outcome, cause)
        if outcome.patient is not None and not has_intervals(outcome):
            ids = pd.DataFrame(cohort.X).index
            raise ValueError(
                f"Patient {listing(ids[ids.duplicated()].unique(), 3)} has several rows. A model "
                "is validated on one prediction for each patient and time: keep their first row."
            )
        data, present = matched_views(model, cohort.X)
        lacking, blank = ~present.any(axis=1).to_numpy(), np.zeros(len(data), dtype=bool)
        if STRATA in data.positions:
            blank = data.frame(STRATA).isna().any(axis=1).to_numpy()
        cohort = replace(cohort, outcome=outcome).without(lacking, "none of the model's features")
        self.cohort = cohort = cohort.without(blank[~lacking], "no stratum")
        kept, outcome = ~(lacking | blank), cohort.outcome
        data, self.present = data if kept.all() else data.rows(kept), present[kept]
        self.carried = Carried(model, cohort.X, outcome, code, adapt=adapt, time_unit=time_unit)
        self.notes, self.rival = list(self.carried.notes), None
        try:
            if clinical is not None:
                name = cause_names(outcome.cause_names).get(code or 1)
                own_code = match_causes(clinical, outcome, name or outcome.cause_of_interest)[1]
                self.rival = Carried(clinical, cohort.X, outcome, own_code, time_unit=time_unit)
        except NoSharedFeaturesError:
            self.notes.append("The cohort has none of the clinical model's columns.")
        if outcome.time_unit is None and self.carried.why_no_probabilities is None:
            outcome = replace(outcome, time_unit=self.carried.time_unit)
        self.sample = check_sample(data, outcome, None, None, None)
        refuse_own_prior(model, self.sample.outcome)
        self.given = parse_given(cohort.given, outcome, None)
        self.is_later = outcome.time > (-1 if self.given is None else self.given)

    def run(
        self, settings: Settings, subgroups: list[str] | None, sets: GeneSets | None
    ) -> tuple[HeldOutSet, CohortFacts]:
        """Return the cohort's part of the record, and what else is known of it."""
        carried, held = self.carried, self.sample.as_set(settings, self.given)
        for name, each in (MODEL, carried), (CLINICAL, self.rival):
            if each is not None:
                factor = None if each.why_no_probabilities else each.time_factor
                with warnings.catch_warnings():
                    if each.adaptation is not None:  # its notes say the same
                        warnings.filterwarnings("ignore", category=UnfamiliarDataWarning)
                    held.predictions[name] = predict(each.model, each.X, held, factor)
        found = held.predictions[MODEL]
        if found.log_hazard is not None:
            found.without_omics = without_omics(carried.model, carried.X)
        is_seen = self._is_seen(found.risk)

        rows = np.flatnonzero(self.is_later)
        cohort = self.cohort.without(~self.is_later, "no follow-up after the given time")
        held, sample = held.take(rows).as_cohort(cohort.name), self.sample.rows(rows)
        data, outcome = sample.data, sample.outcome
        clinical = clinical_columns(data, outcome, views=[CLINICAL])
        covariates = Covariates(clinical, held.followed.of_interest)
        held.ratios[MODEL] = hazard_ratios(held, MODEL, covariates)
        if self.rival is None and covariates.used and found.curves is not None:
            # As a rival for the decision curves, the baseline is fitted to these very patients.
            X = clinical[covariates.used].add_prefix(CLINICAL + SEPARATOR)
            if STRATA in data.positions:
                X[f"{STRATA}{SEPARATOR}stratum"] = data.strata()
            own = Sample(parse_views(X.set_axis(data.ids)), held.observed[0], None)
            with warnings.catch_warnings(action="ignore"):
                fitted = _fit_clinical(own, settings.seed)
                held.predictions[FITTED_HERE] = predict(fitted, own.data.X, held)
        columns = ["variable", "level", "n_patients", "n_events", "c_index", "ci_lower", "ci_upper"]
        by_level = _subgroups(held, clinical_columns(data, outcome), subgroups)
        adaptation, diagnosis = carried.adaptation, carried.diagnosis
        hide = partial(without_rare_labels, data=self.sample.data, outcome=self.sample.outcome)
        diagnosis[["detail", "remedy"]] = diagnosis[["detail", "remedy"]].map(hide)
        tables = {
            "characteristics": characteristics(data, outcome),
            "subgroups": pd.DataFrame(by_level, columns=columns).set_index(columns[:2]),
            "diagnosis": diagnosis,
            "adaptation": pd.DataFrame() if adaptation is None else adaptation.views,
            "gene_sets": pd.DataFrame(),
        }
        if sets is not None:
            tables["gene_sets"] = added_value(cohort.X, held.followed.of_interest, sets)
            tables |= self._effects_by_set(sets)
        omics = self.present.drop(columns=CLINICAL, errors="ignore")
        trained_for, endpoint = getattr(carried.head, "endpoint_", None), outcome.endpoint
        is_meant = not (trained_for and endpoint) or endpoint in (
            trained_for,
            *trained_for.split("_or_"),
        )
        return held, CohortFacts(
            endpoint=endpoint,
            meant_for=None if is_meant else trained_for,
            dropped=cohort.dropped,
            lacking={
                v: outcome.n_patients(~has.to_numpy()[rows]) for v, has in self.present.items()
            },
            cutoffs=carried.cutoffs.tolist(),
            is_seen=is_seen,
            lost_omics=bool(omics.shape[1]) and not omics.any(axis=None),
            recentred=adaptation is not None and adaptation.recentred,
            signal_left=None if adaptation is None else adaptation.signal_left,
            why_no_probabilities=carried.why_no_probabilities,
            notes=list(map(hide, self.notes)),
            tables=tables,
        )

    def _is_seen(self, risk: Any) -> bool:
        """Whether the model seems to have been trained on these patients, which is a warning."""
        carried, own = self.carried, self.sample.outcome.of_interest
        is_seen = (
            outcome_digest(own) == getattr(carried.head, "outcome_digest_", None)
            or has_same_thirds(own, risk, carried.cutoffs)
            or shares_event_times(own, carried.training_times)
        )
        if is_seen:
            self.notes.append(
                "The model seems to have been trained on these patients, or on many of them: it "
                "holds their event times or their thirds of risk. Its scores here are too good."
            )
            warnings.warn(self.notes[-1], stacklevel=4)
        return is_seen

    def _effects_by_set(self, sets: GeneSets) -> dict[str, pd.DataFrame]:
        """Return each set's mean effect on the risk, and some patients' effects of the largest."""
        model, X = self.carried.model, pd.DataFrame(self.carried.X, copy=False)
        X = X[getattr(model, "feature_names_in_", X.columns)]
        try:
            sums = sksurvomics.explain(model, X[:: math.ceil(len(X) / _EXPLAINED_PATIENTS)]).by_set(
                sets
            )
        except (ValueError, ImportError) as error:
            self.notes.append(f"The model's risk was not summed by gene set. {error}")
            return {}
        sizes = sums.abs().mean().rename_axis("set")
        largest = sums[sizes.nlargest(_DRAWN_SETS).index].reset_index(drop=True)
        return {"gene_set_effects": sizes.to_frame("mean_abs"), "gene_set_sums": largest}


def _check_fitted(model: object, name: str) -> None:
    if not hasattr(model, "fit"):
        raise ValueError(
            f"{name} must be a fitted model, not {model!r:.40}. Open a file with load_model, or "
            "give a preset's name together with training=."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise NotFittedError(f"{name} is not fitted. Fit it first, or give training=.") from None


def _training_cohort(training: Patients, choice: Choice, weights: Any) -> NewCohort:
    """Check the cohort to fit on. It is weighted if it has the column of the weights."""
    source = training[0] if isinstance(training, tuple) else training
    if isinstance(weights, str) and has_column(source, weights):
        choice = choice._replace(sample_weight=weights)
    with naming("The training cohort", True):
        return as_cohort(TRAINING, training, choice)


def _training_cohorts(model: BaseEstimator, given: Any, endpoint: str | None) -> list[NewCohort]:
    """Check ``trained_on``. A search of any other patients would prove nothing."""
    head, cohorts = final_head(model), new_cohorts(given, Choice(usual_endpoint=endpoint))
    factor = conversion(cohorts[0].outcome.time_unit, getattr(head, "time_unit_", None)) or 1
    theirs = np.concatenate([cohort.outcome.time for cohort in cohorts]) * factor
    own = np.asarray(getattr(head, "unique_times_", theirs))
    if np.isin(own.astype(np.float32), theirs.astype(np.float32)).mean() < 0.95:
        raise ValueError(
            "trained_on= is not all that the model was trained on: the model holds event times "
            "that none of these patients has. Give every training cohort, in the model's unit."
        )
    return cohorts


def _refit(
    model: BaseEstimator | str, training: NewCohort, cohorts: list[NewCohort], cause: Any, seed: int
) -> tuple[BaseEstimator, BaseEstimator | None, Json]:
    """Fit a model and the clinical baseline on the features that a new cohort has measured.

    Several platforms may have hardly a gene that all of them share, so one cohort is enough.
    """
    tables: Any = [cohort.X for cohort in cohorts]
    if not all(isinstance(X, pd.DataFrame) for X in (training.X, *tables)):
        raise ValueError("To find common features, the cohorts must be DataFrames with names.")
    whole = parse_views(training.X)
    common = np.zeros(whole.X.shape[1], dtype=bool)
    for X in tables:
        common |= np.append(X.notna().any(), False)[match_columns(whole.X.columns, X.columns)]
    views = {v: [common[whole.positions[v]].sum(), len(whole.positions[v])] for v in whole.features}
    if not any(used for used, _ in views.values()):
        raise ValueError(
            f"The cohorts have no feature in common: the training cohort has "
            f"{listing(whole.X.columns, 3)}, and {cohorts[0].name!r} has "
            f"{listing(tables[0].columns, 3)}. Name genes by symbol, Entrez or Ensembl ID."
        )
    common[whole.positions.get(STRATA, [])] = True
    data = parse_views(take_columns(whole.X, np.flatnonzero(common)))
    outcome = with_cause(
        training.outcome, cause or (None if isinstance(model, str) else model_cause(model))
    )
    sample = check_sample(data, outcome, None, None, None)
    fitted = sample.fit_copy(prepare_model("to validate", model, sample, seed))
    has_both = data.omics and CLINICAL in data.positions and data.present(CLINICAL).any()
    counts = {
        "n_patients": outcome.n_patients(),
        "n_events": outcome.n_patients(outcome.of_interest.event),
    }
    return fitted, _fit_clinical(sample, seed) if has_both else None, counts | {"views": views}


def _fit_clinical(sample: Sample, seed: int) -> BaseEstimator:
    """Fit the clinical baseline of ``compare``."""
    data = sample.data
    kept = np.sort([at for view in (CLINICAL, STRATA) for at in data.positions.get(view, ())])
    own = replace(sample, data=parse_views(take_columns(data.X, kept)))
    return own.fit_copy(prepare_model(CLINICAL, make_compared(CLINICAL, seed), own, seed))


def _subgroup_keys(names: Sequence[str] | None, trials: list[_Trial]) -> list[str] | None:
    """Return the names as they are matched, with or without their prefix."""
    if names is None:
        return None
    tables = [clinical_columns(trial.sample.data, trial.sample.outcome) for trial in trials]
    known = {name_key(name): name for table in tables for name in table}
    keys = {name_key(split_name(n)[1]): n for n in ([names] if isinstance(names, str) else names)}
    if unknown := [name for key, name in keys.items() if key not in known]:
        raise ValueError(
            f"subgroups= names {listing(unknown)}, which is not among the clinical columns: "
            f"{listing(known.values(), 20) or 'none'}."
        )
    return list(keys)


def _subgroups(held: HeldOutSet, clinical: pd.DataFrame, keys: list[str] | None) -> Iterator[tuple]:
    """Yield the size and C of each level of the wanted columns, or of the first that have two."""
    outcome, n_shown = held.outcome.of_interest, 0
    for name in clinical:
        column = _halves(as_levels(clinical[name]))
        events = count_patients(column[outcome.event], outcome.patients[outcome.event])
        events = events.drop(OTHER, errors="ignore")
        is_telling = (events >= FEWEST).sum() > 1 and n_shown < _MOST_SUBGROUP_COLUMNS
        if not (is_telling if keys is None else name_key(name) in keys):
            continue
        n_shown += 1
        for level, count in events.items():
            group = held.take(np.flatnonzero(column == level))
            score = Record([group]).score(MODEL)[:3] if count >= FEWEST else [np.nan] * 3
            yield name, level, group.outcome.n_patients(), count, *score


def _halves(column: pd.Series) -> pd.Series:
    """Split a number at its median, rounded to two digits if that still splits it."""
    if column.dtype.kind != "f":
        return column
    middle, rounded = column.median(), float(f"{column.median():.2g}")
    middle = rounded if column.quantile(0.4) <= rounded <= column.quantile(0.6) else middle
    return pd.cut(column, [-np.inf, middle, np.inf], labels=[f"≤ {middle:.4g}", f"> {middle:.4g}"])


def _parameters(model: BaseEstimator) -> Any:
    """Describe how a model was set up; what it has learned would take far longer."""
    try:
        return describe(clone(model))
    except (TypeError, RuntimeError):  # not every model with predict can be cloned
        return None


def _signature_features(model: BaseEstimator, cause: int | None) -> list[str]:
    parts = walk(model)
    parts = parts.members.get(f"cause {cause or model_cause(model)}", parts)
    return [name for step in parts.wrappers for name in getattr(step, "features_", ())]
