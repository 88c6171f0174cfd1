"""What a model keeps of its training patients, and whether other patients are those.

A saved model holds no IDs. But it holds their event times, their thirds of risk and a hash of
their outcomes. These can show that patients were trained on, and never that they were not.
"""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtrc

from sksurvomics.core.outcome import FEWEST, Outcome
from sksurvomics.core.views import Views

Floats = NDArray[np.float64]

_AVERAGED = 5  # patients in each cut-off, so that it is no one's own risk
_BEYOND_CHANCE = 1e-8
_LEAST_SHARE = 0.15  # of the events; a few more matches can come from rounding to whole years
_NEARBY = 5  # steps of the times' own precision, on either side


def cohort_sizes(data: Views, outcome: Outcome) -> dict[str, list[int]]:
    """Count the patients and events of each cohort of origin."""
    parts = {name: outcome.rows(rows) for name, rows in data.cohorts().items()}
    return {name: [own.n_patients(), own.n_patients(own.event)] for name, own in parts.items()}


def risk_tertiles(risk: Floats, outcome: Outcome) -> Floats:
    """Return the two risks that split patients into thirds; none for under 15 patients."""
    first = outcome.first_rows()
    risk, weight = risk[first], outcome.patient_weight
    if len(risk) < 3 * _AVERAGED:
        return np.zeros(0)
    order = np.argsort(risk)
    reached = np.cumsum(weight[order])
    middles = np.searchsorted(reached, reached[-1] * np.array([1, 2]) / 3)
    starts = np.clip(middles - _AVERAGED // 2, 0, len(risk) - _AVERAGED)
    return risk[order[starts[:, None] + np.arange(_AVERAGED)]].mean(axis=1)


def risk_groups(risk: Floats, cutoffs: Floats) -> pd.Categorical:
    """Return each patient's group, below, between or above two cut-offs."""
    # Patients whose risk is the cut-off itself stay below it, whatever the rounding.
    codes = np.searchsorted(cutoffs + 1e-6, risk)
    return pd.Categorical.from_codes(codes, ["Low", "Middle", "High"], ordered=True)


def outcome_digest(outcome: Outcome) -> str:
    """Return a hash of all outcomes together, whatever their order and unit of time."""
    rank = np.unique(outcome.time, return_inverse=True)[1]
    relative = np.sort(outcome.time) / (outcome.time.max() or 1)
    parts = np.sort(2 * rank + outcome.event), np.round(relative, 4)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]


def has_same_thirds(outcome: Outcome, risk: Floats, cutoffs: Floats) -> bool:
    """Say whether these very risks gave a model its cut-offs."""
    own = risk_tertiles(risk, outcome)
    # A risk that takes a few values has the same tertiles in other patients too.
    if not len(own) == len(cutoffs) > 0 or len(np.unique(risk)) <= len(risk) / 2:
        return False
    return bool(np.abs(own - cutoffs).max() < 1e-5 * risk.std())


def shares_event_times(outcome: Outcome, times: Floats) -> bool:
    """Test whether far more events fall on training times than chance would put there.

    Times that several patients share are left out, as they may be scheduled visits.
    """
    if len(times) < 2:
        return False
    distinct, first, count = np.unique(outcome.time, return_index=True, return_counts=True)
    lone = (count == 1) & (distinct <= times[-1])
    event, distinct = outcome.event[first][lone], distinct[lone]
    if event.sum() < FEWEST:
        return False
    matched = _is_among(distinct, times)
    # Chance is the share of the nearby days, or months, that are training times. If times are
    # rounded in some other way, the censored ones match as often as the events.
    gaps = np.diff(np.union1d(distinct[~matched], times))
    reach = (_NEARBY + 0.5) * np.quantile(gaps, 0.1)
    start, end = (np.searchsorted(times, distinct + side) for side in (-reach, reach))
    steps = _NEARBY + np.minimum(distinct / reach, 1) * _NEARBY  # no time lies before 0
    by_density = ((end - start - matched) / steps)[event].mean()
    chance = np.clip(max(by_density, matched[~event].sum() / max((~event).sum(), 1)), 0.01, 1)
    pvalue = bdtrc(matched[event].sum() - 1, event.sum(), chance)
    return bool(pvalue < _BEYOND_CHANCE and matched[event].mean() > chance + _LEAST_SHARE)


def _is_among(values: Floats, times: Floats) -> np.ndarray:
    """Match times despite the rounding of a change of unit."""
    at = np.searchsorted(times, values * (1 - 1e-6))
    return np.isclose(np.append(times, np.inf)[at], values, rtol=2e-6, atol=0)
