"""The record of what a comparison ran on: cohort, folds, horizons, versions and fingerprints."""

import platform
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

import sksurvomics
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.output import jsonable
from sksurvomics.core.units import describe_time, parse_time, parse_times, round_horizons
from sksurvomics.evaluation._characteristics import dropped_patients
from sksurvomics.evaluation._fingerprint import Json, digest, table_digest
from sksurvomics.evaluation._fit import Job
from sksurvomics.evaluation._sample import Sample
from sksurvomics.evaluation._tables import BY_COHORT, SINGLE_SPLIT
from sksurvomics.metrics import default_horizon, default_times
from sksurvomics.model_selection import Fold, can_resample

_PACKAGES = ("scikit-learn", "scikit-survival", "numpy", "scipy", "pandas", "torch", "skorch")


def choose_times(
    sample: Sample, tau: float | str | None, horizons: ArrayLike | Sequence[str] | None
) -> tuple[NDArray, NDArray]:
    """Return the grid of the integrated Brier score, which ends at tau, and the horizons."""
    outcome = sample.of_interest
    time, unit = outcome.time, outcome.time_unit
    span = f"follow-up, which ends at {describe_time(time.max(), unit)}"
    if tau is None:
        last = default_tau(outcome)
    elif not 0 < (last := parse_time(tau, unit)) <= time.max():
        raise ValueError(f"tau={tau!r} must lie within {span}.")
    if horizons is None:
        chosen = default_horizons(outcome, last)
    else:
        chosen = parse_times(horizons, unit).tolist()
        if (np.array(chosen) > time.max()).any():
            raise ValueError(f"horizons must lie within {span}.")
    return default_times(time, last), np.unique(chosen)


def default_tau(outcome: Outcome) -> float:
    """Return the last time that counts in Uno's C: one that about a fifth of patients outlast."""
    return _rounded(default_horizon(outcome.event, outcome.time), 3) or float(outcome.time.max())


def default_horizons(outcome: Outcome, tau: float) -> list[float]:
    """Return round times that a tenth of the patients outlast, or else quartiles of the events."""
    events = outcome.time[outcome.event]
    times = round_horizons(outcome.time_unit, np.quantile(outcome.time, 0.9))
    if times and events.min() < times[1]:  # not so if, say, time is the patients' age
        return times
    early = events[events <= tau]
    quartiles = np.quantile(early, [0.25, 0.5, 0.75]) if len(early) else [tau]
    return [_rounded(quartile, 2) for quartile in quartiles]


def describe_run(job: Job, folds: list[Fold], endpoint: str, settings: Json) -> Json:
    """Return what was run on, as it is stored in ``design.json``."""
    sample = job.sample
    data, outcome, groups = sample.data, sample.outcome, sample.groups
    ids = data.X.index.tolist() if data.is_frame else range(len(data))
    kind = "cross-validation" if folds[0].cohort is None else BY_COHORT
    design = {
        "kind": SINGLE_SPLIT if len(folds) == 1 else kind,
        "n_folds": len(folds),
        "n_repeats": len({fold.repeat for fold in folds}),
        "n_groups": 0 if groups is None else groups.max() + 1,
        "resampled": "groups" if can_resample(groups, [f.test for f in folds]) else "patients",
        "tau": job.times[-1],
        "time_unit": outcome.time_unit,
        "cause": sample.cause,
        "flexible_baselines": True,
        "patient_variance": True,
        "n_threads": job.n_threads,
        **settings,
    }
    return jsonable(
        {
            "endpoint": endpoint,
            "versions": versions(),
            "design": design,
            "cohort": _cohort_facts(sample),
            "horizons": job.horizons,
            "patients": [id_ if isinstance(id_, int) else str(id_) for id_ in ids],
            "event": outcome.to_array()["event"],
            "time": outcome.time,
            "entry": outcome.entry,
            "weight": outcome.weight if sample.weighted else None,
            "strata": data.strata(),
            "groups": groups,
            "folds": [
                {"repeat": f.repeat, "fold": f.fold, "n_train": len(f.train), "test": f.test}
                | {"cohort": f.cohort}
                for f in folds
            ],
        }
    )


def fingerprints(job: Job, folds: list[Fold]) -> Json:
    """Return a hash of each thing, the models aside, that a stored fold depends on."""
    sample = job.sample
    return {
        "the features": table_digest(sample.data.X),
        "the outcomes": digest([sample.outcome.to_array(), sample.outcome.time_unit]),
        "the cause": digest(sample.cause),
        "the weights": digest(sample.outcome.weight),
        "the groups": digest(sample.groups),
        "the folds": digest([[f.repeat, f.fold, digest([f.train, f.test])] for f in folds]),
        "tau or the horizons": digest([job.times, job.horizons]),
        "the version of sksurvomics": job.source,
    }


def _cohort_facts(sample: Sample) -> Json:
    """Count patients, events and strata, and who has which views."""
    data, strata = sample.data, sample.data.strata()
    by_row = pd.DataFrame({view: data.present(view) for view in data.features})
    present = by_row.groupby(sample.patients).any()
    patterns = Counter(present.itertuples(index=False, name=None))
    return {
        "n_patients": len(present),
        "n_rows": len(data),
        "n_events": len(np.unique(sample.patients[sample.of_interest.event])),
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


def versions() -> dict[str, str]:
    """Return the version of each package that results depend on."""
    found = {"sksurvomics": sksurvomics.__version__, "Python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
