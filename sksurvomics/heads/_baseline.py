"""Baseline hazards, and the curves that follow from them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sksurv.functions import StepFunction

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.cox import Floats, PartialLikelihood, split_periods

Strata = NDArray[np.str_] | None


class BeyondFollowUpWarning(UserWarning):
    """A curve was read after the last time seen in training."""


def check_times(times: ArrayLike) -> Floats:
    """Return the times at which a curve is read."""
    times = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if times.ndim != 1 or not (times >= 0).all():
        raise ValueError("times must be a flat list of numbers of 0 or more, in the unit of y.")
    return times


def warn_beyond(times: ArrayLike, last: float) -> None:
    """Warn if a time lies after the end of follow-up."""
    if (check_times(times) > last).any():
        warnings.warn(
            f"Training follow-up ends at time {last:g}; curves hold their last value after it.",
            BeyondFollowUpWarning,
            stacklevel=2,
        )


class Curve(StepFunction):
    """A scikit-survival step function that can be read at any time from 0 on."""

    def __init__(self, x: Floats, y: Floats, start: float, last: float):
        super().__init__(x, y, domain=(0, np.inf))
        self.start, self.last = start, last

    def __call__(self, x: ArrayLike) -> Any:
        """Return the value at each time."""
        warn_beyond(times := check_times(x), self.last)
        values = np.append(self.start, self.y)[np.searchsorted(self.x, times, side="right")]
        return values[0] if len(values) == 1 else values


class BaselineHazard:
    """Breslow's cumulative baseline hazard, kept as logarithms so that no risk overflows it.

    Parameters
    ----------
    outcome : Outcome
    risks : ndarray of shape (n, n_periods)
        Each patient's log hazard ratio in each period.
    strata : ndarray of str or None
    cuts : ndarray of shape (n_periods - 1,)
        The times at which one period ends and the next begins.

    Attributes
    ----------
    labels : list of str
        The strata. The last segment of the arrays pools all patients.
    times, log_hazard : ndarray
        The event times and the end of follow-up, and the log cumulative hazard there, one segment
        after another. A stratum's end is rounded up, so as not to be a censored patient's time.
    offsets : ndarray
        Where each segment starts and ends.
    """

    def __init__(self, outcome: Outcome, risks: Floats, strata: Strata, cuts: Floats):
        self.labels: list[str] = [] if strata is None else np.unique(strata).tolist()
        self.cuts, times, log_hazards = cuts, [], []
        for grouping in [outcome] if strata is None else [outcome, outcome.pooled()]:
            pieces, patient, period = split_periods(grouping, cuts)
            steps = PartialLikelihood(pieces).at(risks[patient, period]).log_hazard()
            first = pieces.risk_sets.order[pieces.risk_sets.starts[:-1]]
            edges = np.flatnonzero(np.diff(grouping.strata[patient[first]])) + 1
            for time, step in zip(
                np.split(pieces.time[first], edges), np.split(steps, edges), strict=True
            ):
                kept = step > -np.inf
                if not kept[-1]:
                    time[-1], kept[-1] = min(_rounded_up(time[-1]), outcome.time.max()), True
                times.append(time[kept])
                log_hazards.append(np.logaddexp.accumulate(step[kept]))
        self.times, self.log_hazard = np.concatenate(times), np.concatenate(log_hazards)
        self.offsets = np.cumsum([0, *map(len, times)])

    def cumulative_hazard(self, risks: Floats, strata: Strata, times: ArrayLike) -> Floats:
        """Return patients × times, from the log hazard ratios in each period."""
        times = check_times(times)
        segments, inverse = np.unique(self.segments(strata, len(risks)), return_inverse=True)
        if strata is not None and segments[-1] == len(self.labels):
            warnings.warn(
                f"No training patient was in stratum {listing(np.setdiff1d(strata, self.labels))}; "
                "its curves use the baseline hazard of all patients together.",
                stacklevel=2,
            )
        hazard = np.zeros((len(risks), len(times)))
        before = np.full((len(segments), len(times)), -np.inf)
        for risk, end in zip(risks.T, [*self.cuts, np.inf], strict=True):
            reached = np.array([self._log_hazard(s, np.minimum(times, end)) for s in segments])
            with np.errstate(divide="ignore", invalid="ignore"):
                added = np.where(
                    reached > before, reached + np.log1p(-np.exp(before - reached)), -np.inf
                )
            hazard += np.exp(np.minimum(added[inverse] + risk[:, None], 700))  # e^710 overflows
            before = reached
        return hazard

    def last_times(self, strata: Strata, n_rows: int) -> Floats:
        """Return the end of follow-up in each patient's stratum."""
        return self.times[self.offsets[self.segments(strata, n_rows) + 1] - 1]

    def segments(self, strata: Strata, n_rows: int) -> NDArray[np.intp]:
        """Return the segment of the arrays that each patient takes."""
        if strata is None:
            return np.zeros(n_rows, dtype=np.intp)
        seen = np.isin(strata, self.labels)
        return np.where(seen, np.searchsorted(self.labels, strata), len(self.labels))

    def _log_hazard(self, segment: int, times: Floats) -> Floats:
        part = slice(*self.offsets[segment : segment + 2])
        reached = np.searchsorted(self.times[part], times, side="right")
        return np.append(-np.inf, self.log_hazard[part])[reached]


def _rounded_up(time: float) -> float:
    """Return the next number above with two significant digits."""
    step = 10 ** (np.floor(np.log10(time)) - 1) if time > 0 else 1
    return float((np.floor(time / step) + 1) * step)
