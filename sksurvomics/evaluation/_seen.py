"""Whether a model was trained on the very patients that it is validated on.

A saved model holds no IDs. But it holds its training event times and its cut-offs.
"""

import numpy as np
from scipy.special import bdtrc

from sksurvomics.core.outcome import Outcome
from sksurvomics.cox import Floats
from sksurvomics.heads import risk_tertiles

_BEYOND_CHANCE = 1e-8
_FEWEST_EVENTS = 10
_LEAST_SHARE = 0.15  # of the events; a few more matches can come from rounding to whole years
_NEARBY = 5  # steps of the times' own precision, on either side


def was_trained_on(outcome: Outcome, risk: Floats, times: Floats, cutoffs: Floats) -> bool:
    """Say whether these patients, or many of them, gave a model its ``times`` and ``cutoffs``."""
    if len(times) < 2:
        return False
    events = np.unique(outcome.time[outcome.event])
    own = risk_tertiles(risk, outcome.weight)
    if len(own) == len(cutoffs) > 0 and np.abs(own - cutoffs).max() < 1e-5 * risk.std():
        # A risk that takes a few values has the same tertiles in other patients too.
        if len(np.unique(risk)) > len(risk) / 2:
            return True
        if len(times) - len(events) <= 1 and _is_among(events, times).all():
            return True
    return _shares_event_times(outcome, times)


def _shares_event_times(outcome: Outcome, times: Floats) -> bool:
    """Test whether far more events fall on training times than chance would put there.

    Times that several patients share are left out, as they may be scheduled visits.
    """
    distinct, first, count = np.unique(outcome.time, return_index=True, return_counts=True)
    lone = (count == 1) & (distinct <= times[-1])
    event, distinct = outcome.event[first][lone], distinct[lone]
    if event.sum() < _FEWEST_EVENTS:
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
