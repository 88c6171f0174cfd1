"""One call that evaluates several models against the baselines."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, nullcontext
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.gene_sets import GeneSets
from sksurvomics.core.messages import gist, listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.output import jsonable
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.views import Features, parse_views
from sksurvomics.evaluation._clinical_tables import UNDESCRIBED, describe_patients
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._design import choose_times, describe_run, fingerprints
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._fingerprint import Json, describe
from sksurvomics.evaluation._fit import Job, Record, Task, failure, limit_threads, run_task
from sksurvomics.evaluation._folder import RunFolder
from sksurvomics.evaluation._information import run_test
from sksurvomics.evaluation._models import by_name, own_baselines, resolve_models
from sksurvomics.evaluation._sample import check_sample
from sksurvomics.model_selection import N_COMPARED_FITS, Fold, make_folds

_TABLES = ("summary", "added_value", "horizon_scores", "pairwise", "scores", "predictions")
_FURTHER_TABLES = ("by_cohort", "pooled", "gene_sets")
# What a folder keeps from an earlier call on the same data, and what a new one starts with.
_KEPT: Json = {"described": UNDESCRIBED, "gene_sets": {}}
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
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cause: int | str | None = None,
    cause_name: str | None = None,
    gene_sets: GeneSets | None = None,
    tau: float | str | None = None,
    horizons: ArrayLike | Sequence[str] | None = None,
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
    training; a single split gets the bootstrap and the paired permutation test. With ``strata__*``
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
    groups : array or Series, optional
        Labels, such as sites, whose patients must stay on one side of each split.
    sample_weight : array or Series, optional
        Weights for the fits, the scores and the tests. For intervals and p-values a row counts as
        one patient, whatever its weight.
    cause : int or str, optional
        With competing causes, the one to predict: its code or, in a ``Cohort``, its label. Each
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
    confidence_level : float, default=0.95
        Of the intervals.
    n_resamples : int, default=1000
        Bootstrap resamples and permutations, for a single split.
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
    if isinstance(X, Cohort):
        cohort, chosen = X, _choose_endpoint(X, y if y is not None else endpoint)
        (X, y), endpoint = cohort.to_xy(chosen), endpoint or chosen
        if cause is not None:
            cause = cohort.cause_code(chosen, cause)
            cause_name = cause_name or cohort.causes.get(chosen, {}).get(cause)
    sample = check_sample(parse_views(X), y, groups, sample_weight, cause).with_copies_grouped(cv)
    endpoint = "survival" if endpoint is None else str(endpoint)
    folder = None if output is None else RunFolder(output, endpoint)
    seed, named = _seed(random_state, folder), by_name(models)
    estimators = resolve_models(named, sample, seed)
    job = Job(sample, *choose_times(sample, tau, horizons), n_threads)
    folds, n_skipped, splitter = make_folds(
        cv, sample.data, sample.outcome, sample.groups, sample.cause, seed
    )
    settings = {
        "splitter": splitter,
        "n_skipped_folds": n_skipped,
        "confidence_level": confidence_level,
        "n_resamples": n_resamples,
        "random_state": seed,
        "cause_name": None if cause_name == str(cause) else cause_name,
        "own_baselines": own_baselines(named),
    }
    run = describe_run(job, folds, endpoint, settings)
    params = {name: describe(model) for name, model in estimators.items()}

    with folder.lock() if folder else nullcontext():
        records, stored = [], None
        if folder:
            run["fingerprints"] = fingerprints(job, folds)
            records, stored = folder.check(run, params), folder.stored_design()
        run["added_value"] = stored["added_value"] if stored and records else _test_omics(job)
        same = stored and stored["fingerprints"] == run["fingerprints"]
        run |= {key: stored[key] if stored and same else blank for key, blank in _KEPT.items()}
        if gene_sets is not None:
            run["gene_sets"] = _test_omics(job, gene_sets)["rows"]
        if folder:
            folder.start(run, params)
        records += _fit_missing(job, estimators, folds, records, folder, n_jobs, progress)
        with limit_threads(n_threads):
            described = describe_patients(
                sample, folds, records, confidence_level, run["described"]
            )
        run["described"] = described
        if folder:
            folder.start(run, params)
        if folder and folder.models().keys() != params.keys():
            # Models from earlier calls keep their place in the tables, and count as tried.
            everything = folder.load()
            whole, result = Comparison(*everything), Comparison(*everything, only=params)
        else:
            whole = result = Comparison(run, params, records)
        if folder:
            names = [*_TABLES, *(name for name in _FURTHER_TABLES if len(getattr(whole, name)))]
            folder.write_tables({name: getattr(whole, name) for name in names})
    for name in params:
        _pass_on_warnings(name, [record for record in records if record["model"] == name])
    return result


def _choose_endpoint(cohort: Cohort, name: object) -> str:
    if not isinstance(name, str | None):
        raise ValueError("A Cohort holds its outcomes. Name an endpoint, or pass X and y.")
    known = [*cohort.endpoints, *cohort.refused]
    if name is not None:
        return name.lower()
    if len(known) == 1 or "os" in known:
        return "os" if "os" in known else known[0]
    raise ValueError(f"Choose an endpoint= from {listing(known, 20) or 'an outcome table'}.")


def _test_omics(job: Job, sets: GeneSets | None = None) -> Json:
    with limit_threads(job.n_threads):
        return jsonable(run_test(job.sample, sets))


def _fit_missing(
    job: Job,
    estimators: dict[str, BaseEstimator],
    folds: list[Fold],
    stored: list[Record],
    folder: RunFolder | None,
    n_jobs: int | None,
    progress: bool,
) -> list[Record]:
    """Fit each model on each fold that is not yet stored."""
    done = {(record["model"], record["repeat"], record["fold"]) for record in stored}
    tasks = [
        Task(name, model, fold, in_depth=position < N_COMPARED_FITS or fold.cohort is not None)
        for position, fold in enumerate(folds)
        for name, model in estimators.items()
        if (name, fold.repeat, fold.fold) not in done
    ]
    records = []
    with (
        progress_meter("compare", len(done) + len(tasks), "fits", progress, len(done)) as advance,
        closing(run_tasks(run_task, job, tasks, n_jobs)) as finished,
    ):
        for position, record in finished:
            if isinstance(record, WorkerDiedError):
                record = failure(tasks[position], record)
            if folder:
                folder.write(record)
            records.append(record)
            advance()
    return records


def _seed(random_state: Any, folder: RunFolder | None) -> int:
    if random_state is None:
        stored = folder.stored_design() if folder else None
        fresh = int(np.random.default_rng().integers(2**31))
        return stored["design"]["random_state"] if stored else fresh
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            "random_state must be None or a whole number from 0 to 2**32 - 1, which can be "
            f"recorded with the results; got {random_state!r}."
        )
    return int(random_state)


def _pass_on_warnings(name: str, records: list[Record]) -> None:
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
