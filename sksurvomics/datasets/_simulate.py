"""Simulated cohorts with a known true risk."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.cohort import Cohort

_VIEWS = {"rna": ("count", 200), "protein": ("continuous", 60), "mutation": ("binary", 40)}
_MEDIAN_DAYS = 1000.0
_SHAPE = 1.2  # of the Weibull baseline


class SimulatedCohort(Cohort):
    """A simulated :class:`Cohort` that also knows its truth.

    Attributes
    ----------
    true_risk : Series
        Each patient's true log hazard ratio, for both endpoints.
    factors : DataFrame
        The shared factors behind the views.
    """

    true_risk: pd.Series
    factors: pd.DataFrame


def make_cohort(
    n_patients: int = 400,
    views: Mapping[str, tuple[str, int]] | None = None,
    *,
    n_factors: int = 5,
    missing: float = 0.15,
    omics_effect: float = 1.0,
    clinical_effect: float = 0.6,
    interaction: float = 0.0,
    censoring: float = 0.35,
    resolution: float = 7.0,
    random_state: int | None = None,
) -> SimulatedCohort:
    """Simulate views that share a few factors, clinical columns, and two endpoints.

    Every feature loads on the same standard normal factors, and the first two factors drive
    the hazard. Times are Weibull with proportional hazards. ``pfs`` is the earlier of death
    (``os``) and a progression with the same risk.

    Parameters
    ----------
    n_patients : int, default=400
        Number of patients.
    views : mapping of str to (kind, n_features), optional
        Kinds are ``"count"`` (overdispersed, with uneven depth), ``"continuous"``,
        ``"binary"`` (mostly rare) and ``"noise"``. The default has ``rna`` (200 counts),
        ``protein`` (60 continuous) and ``mutation`` (40 binary).
    n_factors : int, default=5
        Number of shared factors, at least 2.
    missing : float, default=0.15
        Chance that a patient lacks each omics view.
    omics_effect, clinical_effect : float, default=1.0 and 0.6
        Standard deviation of the log hazard due to the factors, and to age, sex and stage.
    interaction : float, default=0
        Weight in the log hazard of the product of the first two factors.
    censoring : float, default=0.35
        Share of patients censored for ``os``.
    resolution : float, default=7
        Times are rounded up to this many days, which makes ties; 0 leaves them untied.
    random_state : int, optional
        Seed.

    Returns
    -------
    SimulatedCohort
        A :class:`Cohort` with ``true_risk`` and ``factors``, indexed by patient ID.

    Examples
    --------
    >>> cohort = make_cohort(50, random_state=0)
    >>> X, y = cohort.to_xy("os")
    >>> X.shape, len(cohort.true_risk)
    ((50, 303), 50)
    """
    if n_patients < 2 or n_factors < 2 or not (0 <= missing < 1 and 0 <= censoring < 1):
        raise ValueError(
            "Use n_patients and n_factors of 2 or more, missing and censoring in [0, 1)."
        )
    rng = np.random.default_rng(random_state)
    ids = pd.Index([f"SIM-{i:05d}" for i in range(n_patients)], name="patient_id")
    factors = rng.normal(size=(n_patients, n_factors))
    clinical, clinical_risk = _clinical(ids, rng)
    risk = (
        omics_effect * (0.8 * factors[:, 0] - 0.6 * factors[:, 1])
        + interaction * factors[:, 0] * factors[:, 1]
        + clinical_effect * clinical_risk
    )
    outcomes = _outcomes(risk, censoring, resolution, rng).set_index(ids)
    tables = {}
    for name, (kind, width) in (_VIEWS if views is None else views).items():
        columns = [f"{name[:4].upper()}{j + 1}" for j in range(width)]
        table = pd.DataFrame(_view(kind, width, factors, rng), ids, columns, copy=False)
        tables[name] = table[rng.random(n_patients) >= missing]
    cohort = SimulatedCohort({**tables, "clinical": clinical}, outcomes, time_unit="days")
    cohort.true_risk = pd.Series(risk, ids, name="true_risk")
    cohort.factors = pd.DataFrame(factors, ids)
    return cohort


def _view(kind: str, width: int, factors: NDArray, rng: np.random.Generator) -> NDArray:
    n, k = factors.shape
    noise = rng.standard_normal((n, width), dtype=np.float32)
    if kind == "noise":
        return noise
    signal = (factors @ rng.normal(size=(k, width)) / np.sqrt(k)).astype(np.float32)
    if kind == "continuous":
        return signal + noise
    if kind == "binary":
        return (signal + noise > rng.uniform(0.5, 3.0, width)).astype(np.float32)
    if kind == "count":
        level, depth = rng.normal(4, 1.5, width), rng.normal(0, 0.3, (n, 1))
        return rng.poisson(np.exp(level + depth + 0.5 * (signal + noise))).astype(np.float32)
    raise ValueError(f"Unknown kind {kind!r}. Use 'count', 'continuous', 'binary' or 'noise'.")


def _clinical(ids: pd.Index, rng: np.random.Generator) -> tuple[pd.DataFrame, NDArray]:
    age = rng.normal(62, 10, len(ids)).round()
    male, stage = rng.integers(2, size=len(ids)), rng.integers(3, size=len(ids))
    table = pd.DataFrame(
        {
            "age": age,
            "sex": np.array(["female", "male"])[male],
            "stage": np.array(["I", "II", "III"])[stage],
        },
        index=ids,
    )
    # The three terms have variances that sum to about 1.
    return table, 0.06 * (age - 62) + 0.4 * (male - 0.5) + 0.95 * (stage - 1)


def _outcomes(
    risk: NDArray, censoring: float, resolution: float, rng: np.random.Generator
) -> pd.DataFrame:
    draws = rng.exponential(size=(2, len(risk))) / np.log(2)
    death, progression = _MEDIAN_DAYS * (draws * np.exp(-risk)) ** (1 / _SHAPE)
    follow_up = rng.uniform(0.1, 1, len(risk))
    follow_up *= np.quantile(death / follow_up, 1 - censoring) if censoring else np.inf
    columns = {}
    for endpoint, time in ("os", death), ("pfs", np.minimum(death, progression)):
        seen = np.minimum(time, follow_up)
        columns[f"{endpoint}_time"] = (
            np.ceil(seen / resolution) * resolution if resolution else seen
        )
        columns[f"{endpoint}_event"] = time <= follow_up
    return pd.DataFrame(columns)
