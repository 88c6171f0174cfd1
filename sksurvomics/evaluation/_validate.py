"""One call that judges a model on cohorts that it has not seen."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import sksurvomics
from sksurvomics import heads
from sksurvomics.core import recoding
from sksurvomics.core.checks import check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets, read_gene_sets
from sksurvomics.core.matching import fitted_columns, match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.prior import refuse_own_prior
from sksurvomics.core.units import DAYS, Times, unit_name
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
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
    choose_seed,
    choose_times,
    parse_given,
    with_cause,
)
from sksurvomics.evaluation._fingerprint import describe, model_id, versions
from sksurvomics.evaluation._models import (
    fit_model,
    make_compared,
    predict,
    prepare_model,
    without_omics,
)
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
    training_cohorts,
)
from sksurvomics.evaluation._patients import (
    OTHER,
    as_in_a_paper,
    characteristics,
    clinical_columns,
    stored_characteristics,
    without_rare,
)
from sksurvomics.evaluation._ratios import Covariates, hazard_ratios
from sksurvomics.evaluation._record import (
    HeldOutSet,
    Json,
    Prediction,
    Settings,
    has_intervals,
    table_to_json,
)
from sksurvomics.evaluation._reference import (
    Sources,
    check_found,
    named_column,
    named_references,
    ranks,
    reference_values,
    without_references,
)
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._scoring import Record
from sksurvomics.evaluation._subgroups import subgroup_table
from sksurvomics.evaluation._validation import (
    FITTED_HERE,
    MODEL,
    RECALIBRATED,
    CohortFacts,
    Study,
    Validation,
)
from sksurvomics.metrics import model_cause
from sksurvomics.preprocessing import NoSharedFeaturesError, UnfamiliarDataWarning
from sksurvomics.transfer import Carried, combine_cohorts, final_head, matched_views

_EXPLAINED_PATIENTS, _DRAWN_SETS = 500, 10


def validate(
    model: BaseEstimator | str | None,
    X: Features | Cohort | Mapping[str, Patients],
    y: Target | str | None = None,
    times: Times = None,
    *,
    reference: Any = None,
    endpoint: str | None = None,
    cause: int | str | None = None,
    strata: str | None = None,
    sample_weight: ArrayLike | str | None = None,
    given: Times = None,
    tau: float | str | None = None,
    training: Patients | Mapping[str, Cohort] | None = None,
    trained_on: Patients | Mapping[str, Patients] | None = None,
    clinical: BaseEstimator | None = None,
    subgroups: Sequence[str] | None = None,
    gene_sets: GeneSets | None = None,
    adapt: bool = True,
    recalibrate: bool = False,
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
    model : estimator, pipeline, search, str or None
        A fitted model, of this library or another. It is not changed. With ``training``, a model
        to fit or a preset's name. None validates the first ``reference`` instead.
    X : DataFrame, array, Cohort or mapping
        The new patients, under their own column names. For several cohorts, give a
        combined cohort, or a mapping of names to cohorts or to pairs ``(X, y)``.
    y : structured array or DataFrame, optional
        Event, time and any entry time. With cohorts, leave it out or name the endpoint.
    times : list of float or str, optional
        The horizons, in the unit of ``y`` or as ``"5y"``. By default 1, 3 and 5 years, or less if
        follow-up is short; if no unit is known, the quartiles of the event times.
    reference : str, Series, path or a list of these, optional
        An established score, as in :func:`compare`. Patients who lack it are left out. Its
        probabilities are learned from ``training`` or ``trained_on``, if they have it; otherwise
        from the new patients, which favours it, and labels then need a declared ``order``.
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
    training : Cohort, (X, y) or mapping of str to Cohort, optional
        Fit one copy of ``model`` on all these patients, with the features that a new cohort has
        too. The clinical baseline of :func:`compare` is fitted likewise, and compared with it.
    trained_on : Cohort, (X, y) or mapping, optional
        What a fitted model was trained on. It is searched for the new patients, who are not called
        new without such a search.
    clinical : estimator, optional
        A fitted clinical model to compare with, in place of that one.
    subgroups : list of str, optional
        Columns in whose levels to give C and calibration: clinical or excluded ones, a reference,
        or any ``view__feature``. A number is split at its median. By default the first eight
        clinical columns that have two levels with 10 events or more.
    gene_sets : path or mapping, optional
        A GMT file, or gene sets by name. Each is tested in the new patients by :func:`added_value`,
        and the page shows what it adds to the model's risk.
    adapt : bool, default=True
        False uses the model as it is, which then refuses data on another scale.
    recalibrate : bool, default=False
        Whether to then update the model on the one new cohort, as the result's ``recalibrated``.
        The scores are still the original's; the update needs another cohort.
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
    random_state = choose_seed(random_state)
    if model_time_unit is not None and unit_name(model_time_unit) not in DAYS:
        raise ValueError(f"model_time_unit must be one of {listing(DAYS)}.")
    if isinstance(X, Cohort | Mapping) != isinstance(y, str | None):
        raise ValueError("Call validate(model, X, y), or validate(model, cohort) with no y.")
    new: Any = X if isinstance(X, Cohort | Mapping) else (X, y)
    has_none = reference is None or (isinstance(reference, list | tuple) and not reference)
    if model is None and (has_none or clinical is not None or recalibrate):
        raise ValueError("With no model, give a reference=, and no clinical= or recalibrate=.")
    if training is not None and trained_on is not None:
        raise ValueError("Give training= for a model to fit, or trained_on= for a fitted one.")
    choice = Choice(y if isinstance(y, str) else endpoint, None, strata, sample_weight)
    seen, usual = [], None
    if training is not None or (model is None and trained_on is not None):
        seen = [_training_cohort(training or trained_on, choice._replace(is_training=True))]
        usual = seen[0].outcome.endpoint
    elif model is not None:
        _check_fitted(model, "model")
        usual = getattr(final_head(model), "endpoint_", None)
        if trained_on is not None:
            seen = training_cohorts(model, trained_on, sample_weight)
    cohorts = new_cohorts(new, choice._replace(usual_endpoint=usual, given=given))
    if recalibrate and len(cohorts) > 1:
        raise ValueError("recalibrate= updates a model for one cohort. Give that one alone.")
    if recode:
        cohorts = [replace(cohort, X=recoding.recode(cohort.X, recode)) for cohort in cohorts]
    cohorts, views = independent(cohorts, seen, drop_shared), None
    ids = pd.Index([]).append([pd.DataFrame(cohort.X, copy=False).index for cohort in cohorts])
    sources = named_references(reference, ids, [MODEL, CLINICAL, FITTED_HERE])
    if training is not None and model is not None:
        features = replace(seen[0], X=without_references(seen[0].X, sources.values()))
        model, baseline, views = _refit(model, features, cohorts, cause, random_state)
        clinical = baseline if clinical is None else clinical
    if clinical is not None:
        _check_fitted(clinical, "clinical")
    models = {MODEL: model, CLINICAL: clinical}
    models |= _fit_references(sources, seen, model, cause, random_state)
    models = {name: fitted for name, fitted in models.items() if fitted is not None}

    trials = []
    for cohort in cohorts:
        with naming(cohort.name, len(cohorts) > 1):
            trials.append(_Trial(models, sources, cohort, cause, adapt, model_time_unit))
    found = [name for trial in trials for name in trial.sample.references]
    check_found("reference", sources, found, cohorts[0].X)
    named = [subgroups] if isinstance(subgroups, str) else subgroups
    if named is not None:
        found = [name for t in trials for name in named if t.column(name) is not None]
        check_found("subgroups", named, found, cohorts[0].X)
    sets = None if gene_sets is None else read_gene_sets(gene_sets)
    outcomes = [trial.sample.outcome.rows(trial.is_later) for trial in trials]
    trained = min(trial.last_time for trial in trials)
    chosen = choose_times(outcomes, [trial.given for trial in trials], tau, times, trained)
    settings, results = Settings(*chosen, confidence_level, random_state), []
    for trial in trials:
        with naming(trial.cohort.name, len(trials) > 1):
            results.append(trial.run(settings, named, sets))
    if recalibrate:
        models[RECALIBRATED] = trials[0].recalibrated()
    first, head = outcomes[0], None if model is None else final_head(model)
    endpoints = dict.fromkeys(filter(None, (outcome.endpoint for outcome in outcomes)))
    own = {name: models[name] for name in (MODEL, CLINICAL, RECALIBRATED) if name in models}
    study = Study(
        endpoint=", ".join(endpoints) or usual or "survival",
        cause_name=cause_names(first.cause_names).get(first.cause_of_interest or 1),
        models={name: _parameters(own[name]) for name in (MODEL, CLINICAL) if name in own},
        identifiers={name: model_id(fitted) for name, fitted in own.items()},
        signature=trials[0].signature,
        cohorts=getattr(head, "cohorts_", {}),
        recalibrated_on=getattr(head, "recalibrated_on_", {}),
        characteristics=table_to_json(stored_characteristics(model)),
        views=views,
        is_checked=bool(seen) and all(isinstance(c.X, pd.DataFrame) for c in (*seen, *cohorts)),
        same_case_mix=same_case_mix,
        versions=versions(),
    )
    held, facts = zip(*results, strict=True)
    return Validation(Record(list(held)), study, list(facts), own)


class _Trial:
    """The models in one new cohort. Creating it carries them there, and ``run`` predicts."""

    def __init__(
        self,
        models: dict[str, BaseEstimator],
        sources: Sources,
        cohort: NewCohort,
        cause: int | str | None,
        adapt: bool,
        time_unit: str | None,
    ):
        model, self.sources = models.get(MODEL), sources
        references = reference_values(sources, cohort.X, cohort.aside)
        if model is None:
            self.name, self.present = next(iter(sources)), pd.DataFrame(index=range(len(cohort.X)))
            check_found("reference", [self.name], references, cohort.X)
            data, outcome, code = parse_views(cohort.X), with_cause(cohort.outcome, cause), None
            reasons = {}
        else:
            outcome, code = match_causes(model, cohort.outcome, cause)
            self.name, (data, self.present) = MODEL, matched_views(model, cohort.X)
            reasons = {"none of the model's features": ~self.present.any(axis=1)}
        if outcome.patient is not None and not has_intervals(outcome):
            ids = pd.DataFrame(cohort.X).index
            raise ValueError(
                f"Patient {listing(ids[ids.duplicated()].unique(), 3)} has several rows. A model "
                "is validated on one prediction for each patient and time: keep their first row."
            )
        if STRATA in data.positions:
            reasons["no stratum"] = data.frame(STRATA).isna().any(axis=1)
        reasons |= {f"no {name}": values.isna() for name, values in references.items()}
        cohort, kept = replace(cohort, outcome=outcome), np.ones(len(data), dtype=bool)
        for reason, applies in reasons.items():
            cohort = cohort.without(applies.to_numpy()[kept], reason)
            kept &= ~applies.to_numpy()
        self.cohort, self.present, outcome = cohort, self.present[kept], cohort.outcome
        self.signature = _signature_features(model, outcome.cause_of_interest)
        self.carried, self.notes, self.last_time = dict[str, Carried](), list[str](), np.inf
        if model is not None:
            own = Carried(model, cohort.X, outcome, code, adapt=adapt, time_unit=time_unit)
            self.carried[MODEL], self.notes = own, list(own.notes)
            if own.why_no_probabilities is None:
                self.last_time = own.last_time
                outcome = replace(outcome, time_unit=outcome.time_unit or own.time_unit)
            refuse_own_prior(model, outcome)
            used = pd.DataFrame(columns=fitted_columns(model))
            if without_references(used, sources.values()) is not used:
                self.notes.append("The model was fitted with a reference among its own columns.")
        sample = check_sample(data if kept.all() else data.rows(kept), outcome, None, None, None)
        self.sample = replace(sample, references={n: v[kept] for n, v in references.items()})
        own_cause = cause_names(outcome.cause_names).get(code or 1) or outcome.cause_of_interest
        for name in (name for name in models if name in (CLINICAL, *references)):
            X = cohort.X if name == CLINICAL else self.sample.of_reference(name).data.X
            code = match_causes(models[name], outcome, own_cause)[1]
            try:
                self.carried[name] = Carried(models[name], X, outcome, code, time_unit=time_unit)
            except NoSharedFeaturesError:
                self.notes.append("The cohort has none of the clinical model's columns.")
        self.given = parse_given(cohort.given, outcome, None)
        self.is_later = outcome.time > (-1 if self.given is None else self.given)

    def column(self, name: str) -> pd.Series | None:
        """Return a reference or any other column, if the cohort has it."""
        if name in self.sample.references:
            return self.sample.references[name]
        return named_column(name, self.cohort.X, self.cohort.aside)

    def run(
        self, settings: Settings, named: Sequence[str] | None, sets: GeneSets | None
    ) -> tuple[HeldOutSet, CohortFacts]:
        """Return the cohort's part of the record, and what else is known of it."""
        held = self.sample.as_set(settings, self.given)
        for name, each in self.carried.items():
            factor = None if each.why_no_probabilities else each.time_factor
            with warnings.catch_warnings():
                if each.adaptation is not None:  # its notes say the same
                    warnings.filterwarnings("ignore", category=UnfamiliarDataWarning)
                held.predictions[name] = predict(each.model, each.X, held, factor)
        rows = np.flatnonzero(self.is_later)
        cohort = self.cohort.without(~self.is_later, "no follow-up after the given time")
        facts = CohortFacts(self.sample.outcome.endpoint, cohort.dropped)
        if self.name == MODEL:
            facts = self._about_model(facts, held.predictions[MODEL], sets)

        held, sample = held.take(rows).as_cohort(cohort.name), self.sample.rows(rows)
        data, outcome = sample.data, sample.outcome
        for name in sample.references:
            self._predict_reference(name, sample, held)
        X = without_references(data.X, self.sources.values())
        features = data if X is data.X else parse_views(X)
        clinical = clinical_columns(features, outcome, views=[CLINICAL])
        covariates = Covariates(clinical, held.followed.of_interest)
        held.ratios[self.name] = hazard_ratios(held, self.name, covariates)
        has_curves = held.predictions[self.name].curves is not None
        if CLINICAL not in self.carried and covariates.used and has_curves:
            # As a rival for the decision curves, the baseline is fitted to these very patients.
            used = sample.with_only(clinical[covariates.used])
            held.predictions[FITTED_HERE] = _fit_here(used, held)
        columns = clinical_columns(data, outcome) if named is None else pd.DataFrame()
        for column in (found for found in map(self.column, named or ()) if found is not None):
            view, name = split_name(column.name)
            name = name if view in RESERVED else column.name
            own = as_in_a_paper(name, column.iloc[rows], outcome.patients, view == STRATA)
            columns[name] = own.array
        facts.tables["characteristics"] = characteristics(data, outcome)
        facts.tables["subgroups"] = subgroup_table(held, self.name, columns, named is not None)
        if sets is not None:
            try:
                facts.tables["gene_sets"] = added_value(cohort.X, held.followed.of_interest, sets)
            except ValueError as error:  # such as a cohort with none of their genes
                self.notes.append(f"The gene sets were not tested. {error}")
        facts.notes = list(map(self.sample.without_rare_labels, self.notes))
        return held, facts

    def recalibrated(self) -> BaseEstimator:
        """Return the model, as it was adapted, with this cohort's baseline hazard and slope."""
        carried, outcome = self.carried[MODEL], self.sample.outcome
        y = (outcome if model_cause(carried.model) else outcome.of_interest).to_array()
        with warnings.catch_warnings(action="ignore", category=UnfamiliarDataWarning):
            return heads.recalibrate(carried.model, carried.X, y, sample_weight=outcome.weight)

    def _predict_reference(self, name: str, sample: Sample, held: HeldOutSet) -> None:
        """Give a reference its published ranking and, if training had none, probabilities."""
        values, found = sample.references[name], held.predictions.get(name)
        as_published = ranks(values)
        if found is None and as_published is None:
            labels = without_rare(values, sample.outcome.patients).dropna().unique()
            order = {"columns": {name: {"order": sorted(set(labels) - {OTHER})}}}
            raise ValueError(
                f"The labels of {name!r} have no order, and no training patients have them. Give "
                "those, or list every label from the lowest risk to the highest, in cohort.toml or "
                f"recode=. These are in the order of the alphabet:\n{recoding.toml_lines(order)}"
            )
        # With no model to be fair to, probabilities fitted here would only agree with themselves.
        if found is None and self.name == MODEL:
            found = _fit_here(sample.of_reference(name), held)
        held.references[name] = held.references[name]._replace(
            n_without=self.cohort.dropped.get(f"no {name}", 0),
            is_fitted_here=self.name == MODEL and name not in self.carried,
        )
        held.predictions[name] = found = found or Prediction(np.zeros(0))
        if as_published is not None:
            found.risk, found.log_hazard = as_published, None

    def _about_model(
        self, facts: CohortFacts, found: Prediction, sets: GeneSets | None
    ) -> CohortFacts:
        """Add what carrying the model showed, and the tables that need the model itself."""
        carried, sample = self.carried[MODEL], self.sample
        if found.log_hazard is not None:
            found.without_omics = without_omics(carried.model, carried.X)
        adaptation, diagnosis = carried.adaptation, carried.diagnosis
        texts = ["detail", "remedy"]
        diagnosis[texts] = diagnosis[texts].map(sample.without_rare_labels)
        tables = {"diagnosis": diagnosis} | ({} if sets is None else self._effects_by_set(sets))
        if adaptation is not None:
            tables["adaptation"] = adaptation.views
        genes = pd.DataFrame(sample.data.X, copy=False).filter(self.signature)[self.is_later]
        tables["signature"] = genes.rank().reset_index(drop=True)  # all that a heat map shows
        trained_for = getattr(carried.head, "endpoint_", None) or ""
        is_meant = facts.endpoint in (None, trained_for, *trained_for.split("_or_"))
        omics = self.present.drop(columns=CLINICAL, errors="ignore")
        present, outcome = self.present[self.is_later], sample.outcome.rows(self.is_later)
        return replace(
            facts,
            meant_for=None if is_meant else trained_for or None,
            lacking={view: outcome.n_patients(~has.to_numpy()) for view, has in present.items()},
            cutoffs=carried.cutoffs.tolist(),
            is_seen=self._is_seen(found.risk),
            lost_omics=bool(omics.shape[1]) and not omics.any(axis=None),
            recentred=adaptation is not None and adaptation.recentred,
            signal_left=None if adaptation is None else adaptation.signal_left,
            why_no_probabilities=carried.why_no_probabilities,
            tables=tables,
        )

    def _is_seen(self, risk: Any) -> bool:
        """Whether the model seems to have been trained on these patients, which is a warning."""
        is_seen = self.carried[MODEL].has_seen(self.sample.outcome.of_interest, risk)
        if is_seen:
            self.notes.append(
                "The model seems to have been trained on these patients, or on many of them: it "
                "holds their event times or their thirds of risk. Its scores here are too good."
            )
            warnings.warn(self.notes[-1], stacklevel=5)
        return is_seen

    def _effects_by_set(self, sets: GeneSets) -> dict[str, pd.DataFrame]:
        """Return each set's mean effect on the risk, and some patients' effects of the largest."""
        model, X = self.carried[MODEL].model, pd.DataFrame(self.carried[MODEL].X, copy=False)
        X = X[getattr(model, "feature_names_in_", X.columns)]
        some = X[:: math.ceil(len(X) / _EXPLAINED_PATIENTS)]
        try:
            sums = sksurvomics.explain(model, some).by_set(sets)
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


def _training_cohort(training: Any, choice: Choice) -> NewCohort:
    """Check the cohort to fit on, or combine several."""
    name = TRAINING
    if isinstance(training, Mapping) and len(training) == 1:
        ((name, training),) = training.items()
    elif isinstance(training, Mapping):
        joined = [name for name in [choice.endpoint or ""] if "_or_" in name]
        training = combine_cohorts(training, endpoints={e: e.split("_or_") for e in joined})
    with naming("The training cohort", True):
        return as_cohort(name, training, choice)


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
    own_cause = None if isinstance(model, str) else model_cause(model)
    outcome = with_cause(training.outcome, cause or own_cause)
    name = None if training.name == TRAINING else training.name
    fitted = fit_model(model, data.X, outcome, random_state=seed, cohort_name=name)
    has_both = data.omics and CLINICAL in data.positions and data.present(CLINICAL).any()
    return fitted, _fit_clinical(Sample(data, outcome, None), seed) if has_both else None, views


def _fit_references(
    sources: Sources, seen: list[NewCohort], model: Any, cause: Any, seed: int
) -> dict[str, BaseEstimator]:
    """Learn each reference's probabilities from the largest training cohort that has it."""
    fitted = {}
    for cohort in sorted(seen, key=lambda cohort: len(cohort.outcome)):
        if not (references := reference_values(sources, cohort.X, cohort.aside)):
            continue
        if model is None:
            data, outcome = parse_views(cohort.X), with_cause(cohort.outcome, cause)
        else:  # it gets the model's strata too
            data = matched_views(model, cohort.X)[0]
            outcome = match_causes(model, cohort.outcome, cause)[0]
        for name in references:
            own = Sample(data, outcome, None, references).of_reference(name)
            known = np.flatnonzero(own.data.X.notna().all(axis=1))
            fitted[name] = _fit_clinical(own.rows(known), seed)
    return fitted


def _fit_here(sample: Sample, held: HeldOutSet) -> Prediction:
    """Return the clinical baseline's prediction for the very patients that it is fitted to."""
    with warnings.catch_warnings(action="ignore"):
        fitted = _fit_clinical(replace(sample, outcome=held.observed[0]), held.settings.seed)
        return predict(fitted, sample.data.X, held)


def _fit_clinical(sample: Sample, seed: int) -> BaseEstimator:
    """Fit the clinical baseline of ``compare``."""
    data = sample.data
    kept = np.sort([at for view in (CLINICAL, STRATA) for at in data.positions.get(view, ())])
    own = replace(sample, data=parse_views(take_columns(data.X, kept)))
    return own.fit_copy(prepare_model(CLINICAL, make_compared(CLINICAL, seed), own, seed))


def _parameters(model: BaseEstimator) -> Any:
    """Describe how a model was set up; what it has learned would take far longer."""
    try:
        return describe(clone(model))
    except (TypeError, RuntimeError):  # not every model with predict can be cloned
        return None


def _signature_features(model: BaseEstimator, cause: int | None) -> list[str]:
    parts = walk(model)
    if parts.steps:
        parts = parts.members.get(f"cause {cause or model_cause(model)}", parts)
    return [name for step in parts.wrappers for name in getattr(step, "features_", ())]
