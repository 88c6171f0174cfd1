"""The record of what a comparison ran on: cohort, folds, horizons, versions and fingerprints."""

import platform
from collections import Counter
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import numpy as np
from numpy.typing import ArrayLike, NDArray

import sksurvomics
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.output import jsonable
from sksurvomics.evaluation._fingerprint import digest, table_digest
from sksurvomics.evaluation._fit import Job
from sksurvomics.evaluation._sample import Sample
from sksurvomics.evaluation._tables import SINGLE_SPLIT, Json
from sksurvomics.metrics import check_times, default_horizon, default_times
from sksurvomics.model_selection import Fold, can_resample

#: The oldest release whose stored folds still hold. A release that corrects them raises it.
VALID_SINCE = "0.1.0"

_PACKAGES = ("scikit-learn", "scikit-survival", "numpy", "scipy", "pandas", "torch", "skorch")


def cohort_facts(sample: Sample) -> Json:
    """Count patients, events and strata, and who has which views."""
    data = sample.data
    present = {view: data.present(view) for view in data.features}
    for view in data.omics:
        if all(dtype.kind == "f" for dtype in set(data.frame(view).dtypes)):
            data.refuse_infinite(view, data.raw(view))
    patterns = Counter(zip(*present.values(), strict=True))
    strata = data.strata()
    return {
        "n_patients": len(data),
        "n_events": sample.outcome.event.sum(),
        "n_strata": 0 if strata is None else len(np.unique(strata)),
        "views": {
            view: {"n_features": len(data.positions[view]), "n_patients": has.sum()}
            for view, has in present.items()
        },
        "patterns": [
            {"views": [v for v, has in zip(present, pattern, strict=True) if has], "n_patients": n}
            for pattern, n in patterns.most_common()
        ],
        "dropped": data.X.attrs.get("dropped", {}) if data.is_frame else {},
    }


def choose_times(
    outcome: Outcome, tau: float | None, horizons: ArrayLike | None
) -> tuple[NDArray, NDArray]:
    """Return the grid of the integrated Brier score, which ends at tau, and the horizons."""
    event, time = outcome.event, outcome.time
    if tau is None:
        tau = _rounded(default_horizon(event, time), 3) or float(time.max())
    elif not 0 < tau <= time.max():
        raise ValueError(f"tau={tau!r} must lie within follow-up, 0 to {time.max():g} in y's unit.")
    if horizons is None:
        early = time[event & (time <= tau)]
        quartiles = np.quantile(early, [0.25, 0.5, 0.75]) if len(early) else [tau]
        horizons = [_rounded(quartile, 2) for quartile in quartiles]
    elif (check_times(horizons) > time.max()).any():
        raise ValueError(f"horizons must lie within follow-up, 0 to {time.max():g} in y's unit.")
    return default_times(time, tau), np.unique(check_times(horizons))


def describe_run(job: Job, folds: list[Fold], endpoint: str, cohort: Json, settings: Json) -> Json:
    """Return everything but the models' results, as it is stored in ``design.json``."""
    data, outcome, groups = job.sample.data, job.sample.outcome, job.sample.groups
    ids = data.X.index.tolist() if data.is_frame else range(len(data))
    single = len(folds) == 1
    resampled = "groups" if can_resample(groups, folds[0].test) else "patients"
    design = {
        "kind": SINGLE_SPLIT if single else "cross-validation",
        "n_folds": len(folds),
        "n_repeats": len({fold.repeat for fold in folds}),
        "n_groups": 0 if groups is None else groups.max() + 1,
        "resampled": resampled if single else None,
        "tau": job.times[-1],
        "n_threads": job.n_threads,
        **settings,
    }
    return jsonable(
        {
            "endpoint": endpoint,
            "versions": _versions(),
            "design": design,
            "cohort": cohort,
            "horizons": job.horizons,
            "patients": [id_ if isinstance(id_, int) else str(id_) for id_ in ids],
            "event": outcome.event,
            "time": outcome.time,
            "strata": data.strata(),
            "groups": groups,
            "folds": [
                {"repeat": f.repeat, "fold": f.fold, "n_train": len(f.train), "test": f.test}
                for f in folds
            ],
        }
    )


def fingerprints(job: Job, folds: list[Fold]) -> Json:
    """Return a hash of each thing, the models aside, that a stored fold depends on."""
    return {
        "the features": table_digest(job.sample.data.X),
        "the outcomes": digest([job.sample.outcome.event, job.sample.outcome.time]),
        "the groups": digest(job.sample.groups),
        "the folds": digest([[f.repeat, f.fold, digest([f.train, f.test])] for f in folds]),
        "tau or the horizons": digest([job.times, job.horizons]),
        "the version of sksurvomics": VALID_SINCE,
    }


def _versions() -> dict[str, str]:
    found = {"sksurvomics": sksurvomics.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
