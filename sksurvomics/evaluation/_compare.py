"""One call that evaluates several models against the baselines."""

import os
import warnings
from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.messages import gist
from sksurvomics.core.outcome import Target
from sksurvomics.core.output import jsonable
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.units import Times
from sksurvomics.core.views import (
    CLINICAL,
    SEPARATOR,
    STRATA,
    UNNAMED,
    Features,
    parse_views,
    side_by_side,
)
from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._choices import (
    cause_names,
    choose_endpoint,
    choose_seed,
    choose_times,
    parse_given,
    take_weights,
)
from sksurvomics.evaluation._comparison import BY_COHORT, SINGLE_SPLIT, Comparison
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._fingerprint import describe, digest, table_digest, versions
from sksurvomics.evaluation._fit import Job, Task, failures, limit_threads, run_task, sharing_fits
from sksurvomics.evaluation._folder import RunFolder
from sksurvomics.evaluation._models import BASELINES, by_name, own_baselines, resolve_models
from sksurvomics.evaluation._patients import characteristics, clinical_columns, dropped_patients
from sksurvomics.evaluation._ratios import Covariates, hazard_ratios
from sksurvomics.evaluation._record import Json, Settings, table_to_json
from sksurvomics.evaluation._reference import (
    check_found,
    named_references,
    reference_values,
    without_references,
)
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._scoring import N_COMPARED_FITS, Record
from sksurvomics.model_selection import ENOUGH_GROUPS, Fold, can_resample, make_folds

# What a folder keeps from an earlier call on the same data, and what a new one starts with.
_KEPT: Json = {"characteristics": None, "ratios": {}, "gene_sets": {}}
_WARNINGS_PER_MODEL = 3


def compare(
    models: Any,
    X: Features | Cohort,
    y: Target | str | None = None,
    cv: Any = None,
    endpoint: str | None = None,
    n_jobs: int | None = None,
    output: str | os.PathLike[str] | None = None,
    random_state: int | None = 0,
    *,
    reference: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | str | None = None,
    cause: int | str | None = None,
    cause_name: str | None = None,
    gene_sets: GeneSets | None = None,
    tau: float | str | None = None,
    horizons: Times = None,
    given: Times = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    n_threads: int = 1,
    progress: bool = True,
) -> Comparison:
    """Test whether omics holds information beyond clinical data, and how much better it predicts.

    :func:`added_value` answers the first question. For the second, the models are evaluated on
    shared folds against baselines, which are the ``auto`` preset without omics values. The
    baseline ``clinical`` is added if ``X`` has a clinical view. If some patients lack an omics
    view, so is ``availability``: the clinical columns plus a flag for each assay. An estimator of
    your own with either name takes that baseline's place.

    Several folds get intervals and t-tests that allow for the sampling of patients and for
    training; a single split gets the very numbers of :func:`validate`. With ``strata__*``
    columns, patients are only compared within strata. Rows that share an ID stay in one fold.

    After :func:`combine_cohorts`, each cohort is left out in turn and predicted as a new one,
    through :func:`adapt`, which sees its features but no outcome. The cohorts' scores are pooled
    by random effects.

    Parameters
    ----------
    models : mapping, list or None
        Estimators, searches or preset names, by name; or a list of preset names. A search is run
        inside each fold. None means ``auto`` and ``linear-cox``.
    X : DataFrame, array of shape (n_patients, n_features) or Cohort
        Raw features: whatever is learned from data belongs in the models. A column that holds
        an outcome's time or status is refused.
    y : structured array or DataFrame
        Event, time and any entry time. A frame is matched to ``X`` by patient ID. With a
        ``Cohort``, leave it out or name the endpoint.
    cv : int, splitter or list of (train, test), optional
        By default, :class:`RepeatedSurvivalKFold` with 10 repeats of 5 folds, or a fold for each of
        several combined cohorts. A number means that many folds, once.
    endpoint : str, optional
        Labels the results, so that several endpoints can share an output folder; ``"survival"`` by
        default. It also chooses a ``Cohort``'s endpoint: by default the only one, or ``os``.
    n_jobs : int, optional
        Number of processes; -1 for every core. Under joblib's Dask backend, the whole cluster.
    output : path, optional
        A folder that gets each fold as it finishes, and then the tables. The same call resumes.
    random_state : int or None, default=0
        Seeds the folds, the statistics, and every unseeded part of a model. None draws a seed,
        or takes that of the output folder.
    reference : str, Series, path or a list of these, optional
        An established score, which each model is tested against. A column of numbers or labels is
        named, or given by patient ID, and no model or baseline sees it. Gene weights are given by
        gene or as a file, per standard deviation. Higher means an earlier event. Its probabilities,
        and the order of labels that declare none, are learned from each fold's training patients.
        Patients who lack it are trained on, and not scored.
    groups : array or Series, optional
        Labels, such as sites, whose patients must stay on one side of each split.
    sample_weight : array, Series or str, optional
        Sampling weights for the fits, the scores and the tests, or the name of a clinical column
        that holds them and is then no feature. A row counts as one patient, whatever its weight.
    cause : int or str, optional
        With competing causes, the one to predict: its code or its name. Each
        model is then fitted for every cause, through :class:`CauseSpecific`.
    cause_name : str, optional
        What the results call that cause, such as ``"relapse"``.
    gene_sets : path or mapping, optional
        A GMT file, or gene sets by name. Each is tested by :func:`added_value`, like the views.
    tau : float or str, optional
        The last time that counts in Uno's C and the integrated Brier score. By default, the time
        that a fifth of the patients outlast.
    horizons : array, optional
        Times for the AUC, the Brier score and held-out survival. If ``y`` knows its unit, these
        and ``tau`` may be text such as ``"5y"``, and the default is 1, 3 and 5 years, or less if
        follow-up is short. Otherwise it is the rounded quartiles of the event times up to ``tau``.
    given : float or str, or one for each patient, optional
        Score the patients who are event-free at this time, from then on; ``"entry"`` is each one's
        entry. Times still count from the origin, and the models are fitted on all follow-up.
    confidence_level : float, default=0.95
        Of the intervals.
    n_resamples : int, default=1000
        Draws of the permutation test in ``pairwise``, for a single split.
    n_threads : int, default=1
        Threads for each fit. It does not follow ``n_jobs``, so that the numbers do not either.
    progress : bool, default=True
        Whether long runs show progress on standard error.

    Returns
    -------
    Comparison

    Raises
    ------
    StaleResultsError
        If ``output`` holds results of other data, folds, parameters or code. They are kept.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, {"rna": ("count", 30)}, random_state=0).to_xy("os")
    >>> result = compare(["linear-cox"], X, y, cv=5)
    >>> result.leader, result.baselines
    ('linear-cox', ['clinical', 'availability'])
    >>> result.omics_information
    'shown'
    """
    if isinstance(models, Cohort | pd.DataFrame) or (y is None and not isinstance(X, Cohort)):
        raise ValueError("Call compare(models, X, y) or compare(models, cohort).")
    check_level(confidence_level)
    check_count(n_resamples, "n_resamples")
    check_count(n_threads, "n_threads")
    X, sample_weight = take_weights(X, sample_weight)
    aside, named = X.set_aside if isinstance(X, Cohort) else pd.DataFrame(), by_name(models)
    if isinstance(X, Cohort):
        chosen = choose_endpoint(X, y if y is not None else endpoint)
        (X, y), endpoint = X.to_xy(chosen), endpoint or chosen
    sources = named_references(reference, parse_views(X).ids, [*named, *BASELINES])
    references = reference_values(sources, X, aside)
    check_found("reference", sources, references, X)
    data = parse_views(without_references(X, sources.values()))
    sample = check_sample(data, y, groups, sample_weight, cause).with_copies_grouped(cv)
    sample = replace(sample, references=references)
    outcome, endpoint = sample.outcome, "survival" if endpoint is None else str(endpoint)
    given = parse_given(given, outcome, sample.data.ids)
    folder = None if output is None else RunFolder(output, endpoint)
    if random_state is None and folder and (earlier := folder.stored_design()):
        random_state = earlier["design"]["random_state"]
    seed = choose_seed(random_state)
    estimators = resolve_models(named, sample, seed)
    is_scored = np.all([values.notna() for values in references.values()], axis=0)
    folds, n_skipped, splitter = make_folds(
        cv, data, outcome, sample.groups, seed, given, is_scored
    )

    scored, trained = outcome if given is None else outcome.given(given)[0], np.inf
    if len(folds) == 1:
        scored, trained = outcome.rows(folds[0].test), outcome.time[folds[0].train].max()
    times = choose_times([scored], [given], tau, horizons, trained)
    tests = [fold.test for fold in folds]
    everyone = sample.as_set(Settings(*times, confidence_level, seed), given, tests)
    job = Job(sample, everyone, len(folds) > 1 and folds[0].cohort is None, n_threads)
    run = _describe_run(job, folds, endpoint)
    run["design"] |= {
        "splitter": splitter,
        "n_skipped_folds": n_skipped,
        "n_resamples": n_resamples,
        "cause_name": cause_name or cause_names(outcome.cause_names).get(run["design"]["cause"]),
        "own_baselines": own_baselines(named),
    }
    params = {name: describe(model) for name, model in estimators.items()}

    with folder.lock() if folder else nullcontext():
        fits, stored = [], None
        if folder:
            run["fingerprints"] = _fingerprints(job, folds)
            fits, stored = folder.check(run, params), folder.stored_design()
        run["added_value"] = stored["added_value"] if stored and fits else _test_omics(job)
        same = stored and stored["fingerprints"] == run["fingerprints"]
        run |= {key: stored[key] if stored and same else blank for key, blank in _KEPT.items()}
        if gene_sets is not None:
            run["gene_sets"] = _test_omics(job, gene_sets)["rows"]
        if folder:
            folder.start(run, params)
        fits += _fit_missing(job, estimators, folds, fits, folder, n_jobs, progress)
        # Models from earlier calls keep their place in the tables, and count as tried.
        has_others = folder and folder.models().keys() != params.keys()
        every_model, every_fit = folder.load()[1:] if folder and has_others else (params, fits)
        with limit_threads(n_threads):
            run |= _describe_patients(sample, Record.from_json(run, every_model, every_fit))
            result = Comparison(run, every_model, every_fit)
        if folder:
            folder.start(run, params)
            folder.write_tables(result.tables())
    for name in params:
        _pass_on_warnings(name, [fit for fit in fits if fit["model"] == name])
    return Comparison(run, every_model, every_fit, only=params) if has_others else result


def _describe_run(job: Job, folds: list[Fold], endpoint: str) -> Json:
    """Return what was run on, as it is stored in ``design.json``."""
    outcome, groups, settings = job.sample.outcome, job.sample.groups, job.everyone.settings
    kind = "cross-validation" if folds[0].cohort is None else BY_COHORT
    design = {
        "kind": SINGLE_SPLIT if len(folds) == 1 else kind,
        "n_folds": len(folds),
        "n_repeats": len({fold.repeat for fold in folds}),
        "n_groups": 0 if groups is None else groups.max() + 1,
        "resampled": "groups" if can_resample(groups, [f.test for f in folds]) else "patients",
        "tau": settings.grid[-1],
        "time_unit": outcome.time_unit,
        "cause": outcome.cause_of_interest,
        "confidence_level": settings.level,
        "random_state": settings.seed,
        "n_threads": job.n_threads,
        "methods": {},
    }
    places = [
        {"repeat": f.repeat, "fold": f.fold, "n_train": len(f.train), "test": f.test}
        | {"cohort": f.cohort}
        for f in folds
    ]
    run = {"endpoint": endpoint, "versions": versions(), "design": design, "stated": []}
    run |= {"cohort": _cohort_facts(job.sample), "horizons": settings.horizons}
    return jsonable(run | job.everyone.to_json() | {"groups": groups, "folds": places})


def _cohort_facts(sample: Sample) -> Json:
    """Count patients, events and strata, and who has which views."""
    data, outcome, strata = sample.data, sample.outcome, sample.data.strata()
    by_row = pd.DataFrame({view: data.present(view) for view in data.features})
    present = by_row.groupby(outcome.patients).any()
    patterns = Counter(present.itertuples(index=False, name=None))
    return {
        "n_patients": len(present),
        "n_rows": len(data),
        "n_events": outcome.n_patients(outcome.of_interest.event),
        "n_strata": 0 if strata is None else len(np.unique(strata)),
        "views": {
            view: {"n_features": len(data.positions[view]), "n_patients": has.sum()}
            for view, has in present.items()
        },
        "patterns": [
            {"views": [v for v, has in zip(present, pattern, strict=True) if has], "n_patients": n}
            for pattern, n in patterns.most_common()
        ],
        "dropped": dropped_patients(data.X),
    }


def _fingerprints(job: Job, folds: list[Fold]) -> Json:
    """Return a hash of each thing, the models aside, that a stored fold depends on."""
    sample, outcome = job.sample, job.sample.outcome
    return {
        "the features": table_digest(sample.data.X),
        "the outcomes": digest([outcome.to_array(), outcome.time_unit]),
        "the cause": digest(outcome.cause_of_interest),
        "the weights": digest(outcome.weight),
        "the groups": digest(sample.groups),
        "the references": table_digest(sample.references),
        "the folds": digest([[f.repeat, f.fold, digest([f.train, f.test])] for f in folds]),
        "tau, given or the horizons": digest([*job.everyone.settings[:2], job.everyone.given]),
        "the version of sksurvomics": job.source,
    }


def _test_omics(job: Job, sets: GeneSets | None = None) -> Json:
    """Return the rows of ``added_value`` as they are stored, or why there are none."""
    sample, given = job.sample, job.everyone.given
    if given is not None:
        followed, kept = sample.outcome.given(given)
        sample = replace(sample.rows(np.flatnonzero(kept)), outcome=followed)
    X, groups = sample.data.X, sample.groups
    if sample.data.omics == [UNNAMED] and sets is None:
        return {"rows": {}, "why_not": "X does not name its columns as 'view__feature'"}
    if not sample.data.omics and sets is None:
        return {"rows": {}, "why_not": None}
    if groups is not None and groups.max() + 1 < ENOUGH_GROUPS:
        # Within sites, a batch effect cannot pass for biology.
        sites = pd.DataFrame({f"{STRATA}{SEPARATOR}group of compare": groups}, X.index)
        X, groups = side_by_side([X, sites]), None
    try:
        with limit_threads(job.n_threads):
            table = added_value(X, sample.outcome.of_interest, sets, groups=groups)
    except ValueError as error:  # such as text in a view, which a user's own model may accept
        if sets is not None:
            raise
        return {"rows": {}, "why_not": f"the test failed: {gist(str(error)).rstrip('.')}"}
    return jsonable({"rows": table.to_dict("index"), "why_not": None})


def _describe_patients(sample: Sample, record: Record) -> Json:
    """Return the tables that need clinical values, which a run folder does not hold."""
    ratios = {}
    folds = record.sets if record.is_cross_validation else []
    for held in record.parts:
        clinical = clinical_columns(sample.data, sample.outcome, held.patients.index, [CLINICAL])
        covariates = Covariates(clinical, held.followed.of_interest)
        ratios[held.cohort or ""] = {
            name: table_to_json(hazard_ratios(held, name, covariates, folds, name not in BASELINES))
            for name in held.predictions
        }
    table = characteristics(sample.data, sample.outcome)
    return {"characteristics": table_to_json(table), "ratios": ratios}


def _fit_missing(
    job: Job,
    estimators: dict[str, BaseEstimator],
    folds: list[Fold],
    stored: list[Json],
    folder: RunFolder | None,
    n_jobs: int | None,
    progress: bool,
) -> list[Json]:
    """Fit each model on each fold that is not yet stored."""
    done = {(record["model"], record["repeat"], record["fold"]) for record in stored}
    tasks = []
    for position, fold in enumerate(folds):
        left = {n: m for n, m in estimators.items() if (n, fold.repeat, fold.fold) not in done}
        in_depth = position < N_COMPARED_FITS or fold.cohort is not None
        tasks += [Task(models, fold, in_depth) for models in sharing_fits(left)]
    records, total = [], len(done) + sum(len(task.models) for task in tasks)
    with (
        progress_meter("compare", total, "fits", progress, len(done)) as advance,
        closing(run_tasks(run_task, job, tasks, n_jobs)) as finished,
    ):
        for position, found in finished:
            if isinstance(found, WorkerDiedError):
                found = failures(tasks[position], found)
            for record in found:
                if folder:
                    folder.write(record)
                records.append(record)
                advance()
    return records


def _pass_on_warnings(name: str, records: list[Json]) -> None:
    """Warn once for a model's failure and for each of its warnings, not once per fold."""
    if errors := [record["error"] for record in records if record["error"] is not None]:
        warnings.warn(
            f"Model {name!r} failed in {len(errors)} of {len(records)} folds, so it has no score. "
            f"{gist(errors[0])}",
            FitFailedWarning,
            stacklevel=3,
        )
    counts = Counter(message for record in records for message in record["warnings"])
    for message, count in counts.most_common(_WARNINGS_PER_MODEL):
        warnings.warn(
            f"Model {name!r}, in {count} of {len(records)} folds: {gist(message)}",
            stacklevel=3,
        )
