"""The times at which predictions are scored, where the user has not chosen them."""

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.outcome import Outcome
from sksurvomics.metrics._censoring import followed
from sksurvomics.metrics._inputs import Floats


def default_horizon(event: NDArray[np.bool_], time: Floats) -> float:
    """Return the time that a fifth of the patients outlast, or else the median event time."""
    return float(max(np.quantile(time, 0.8), np.median(time[event]) if event.any() else 0))


def default_times(time: Floats, tau: float) -> Floats:
    """Return a grid for integrated scores, from the first decile of follow-up to ``tau``."""
    return np.linspace(min(np.quantile(time, 0.1), tau / 2), tau, 25)


def within_follow_up(times: Floats, outcome: Outcome, after_an_event: bool = False) -> Floats:
    """Move times to where somebody is followed and, if asked, an event has happened."""
    outcome = outcome.rows(outcome.weight > 0)
    last = max(np.nextafter(outcome.time.max(), 0), 0)
    first = outcome.time[outcome.event].min() if after_an_event and outcome.event.any() else 0
    times = np.clip(times, min(first, last), last)
    if outcome.entry is not None:
        for k in np.flatnonzero(~followed(outcome, times).any(axis=0)):
            times[k] = outcome.entry[outcome.entry > times[k]].min()
    return times
