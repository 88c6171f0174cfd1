"""One call that evaluates several models against the baselines."""

import os
import warnings
from collections import Counter
from contextlib import closing
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import FitFailedWarning

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import gist
from sksurvomics.core.outcome import Target
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.views import Features, parse_views
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._design import (
    choose_times,
    cohort_facts,
    describe_run,
    fingerprints,
)
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._fingerprint import describe
from sksurvomics.evaluation._fit import Job, Record, Task, failure, run_task
from sksurvomics.evaluation._folder import TABLES, RunFolder
from sksurvomics.evaluation._models import resolve_models
from sksurvomics.evaluation._sample import check_sample
from sksurvomics.model_selection import make_folds

_WARNINGS_PER_MODEL = 3


def compare(
    models: Any,
    X: Features,
    y: Target,
    cv: Any = None,
    endpoint: str | None = None,
    n_jobs: int | None = None,
    output: str | os.PathLike[str] | None = None,
    random_state: int | None = 0,
    *,
    groups: ArrayLike | None = None,
    tau: float | None = None,
    horizons: ArrayLike | None = None,
    confidence_level: float = 0.95,
    n_resamples: int = 1000,
    n_threads: int = 1,
    progress: bool = True,
) -> Comparison:
    """Evaluate models on shared folds, and test whether they beat the baselines.

    The baseline ``clinical`` is added if ``X`` has a clinical view. If some patients lack an
    omics view, so is ``availability``: the clinical columns plus a flag for each assay. A model
    of your own with either name takes that baseline's place.

    Several folds get the corrected interval and t-test for cross-validation; a single split gets
    the bootstrap and the paired permutation test. With ``strata__*`` columns, patients are only
    compared within strata.

    Parameters
    ----------
    models : mapping, list or None
        Estimators, searches or preset names, by name; or a list of preset names. A search is run
        inside each fold. None means ``auto`` and ``linear-cox``.
    X : DataFrame or array of shape (n_patients, n_features)
        Raw features: whatever is learned from data belongs in the models. A column that holds
        an outcome's time or status is refused.
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    cv : int, splitter or list of (train, test), optional
        By default, :class:`RepeatedSurvivalKFold` with 10 repeats of 5 folds. A number means
        that many folds, once.
    endpoint : str, default="survival"
        Labels the results, so that several endpoints can share an output folder.
    n_jobs : int, optional
        Number of processes; -1 for every core. Under joblib's Dask backend, the whole cluster.
    output : path, optional
        A folder that gets each fold as it finishes, and then the tables. The same call resumes.
    random_state : int or None, default=0
        Seeds the folds, the statistics, and every unseeded part of a model. None draws a seed,
        or takes that of the output folder.
    groups : array or Series, optional
        Labels, such as sites, whose patients must stay on one side of each split.
    tau : float, optional
        The last time that counts in Uno's C and the integrated Brier score. By default, the time
        that a fifth of the patients outlast.
    horizons : array, optional
        Times at which to keep held-out survival probabilities. By default, the rounded quartiles
        of the event times up to ``tau``.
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
        If ``output`` holds results of other data, folds or parameters. Nothing is overwritten.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, {"rna": ("count", 30)}, random_state=0).to_xy("os")
    >>> result = compare(["linear-cox"], X, y, cv=5)
    >>> result.leader, result.baselines
    ('linear-cox', ['clinical', 'availability'])
    """
    if isinstance(models, Cohort | pd.DataFrame) or isinstance(X, Cohort):
        raise ValueError("Call compare(models, X, y), with X, y = cohort.to_xy(endpoint).")
    check_level(confidence_level)
    check_count(n_resamples, "n_resamples")
    check_count(n_threads, "n_threads")
    sample = check_sample(parse_views(X), y, groups)
    endpoint = "survival" if endpoint is None else str(endpoint)
    folder = None if output is None else RunFolder(output, endpoint)
    seed = _seed(random_state, folder)
    cohort = cohort_facts(sample)
    estimators = resolve_models(models, cohort, seed)
    job = Job(sample, *choose_times(sample.outcome, tau, horizons), n_threads)
    folds, n_skipped, splitter = make_folds(cv, sample.data, sample.outcome, sample.groups, seed)
    settings = {
        "splitter": splitter,
        "n_skipped_folds": n_skipped,
        "confidence_level": confidence_level,
        "n_resamples": n_resamples,
        "random_state": seed,
    }
    run = describe_run(job, folds, endpoint, cohort, settings)
    params = {name: describe(model) for name, model in estimators.items()}

    records = []
    if folder:
        records = folder.start({**run, "fingerprints": fingerprints(job, folds)}, params)
    done = {(record["model"], record["repeat"], record["fold"]) for record in records}
    tasks = [
        Task(name, model, fold)
        for fold in folds
        for name, model in estimators.items()
        if (name, fold.repeat, fold.fold) not in done
    ]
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

    result = Comparison(run, params, records)
    if folder:
        # Models from earlier calls keep their place in the folder's tables.
        everything = (
            result if folder.models().keys() == params.keys() else Comparison(*folder.load())
        )
        folder.write_tables({name: getattr(everything, name) for name in TABLES})
    for name in params:
        _pass_on_warnings(name, [record for record in records if record["model"] == name])
    return result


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
