"""Breslow's baseline hazard, for each stratum."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, refuse_thin_stretches, rounded_up
from sksurvomics.core.views import Views, strata_codes
from sksurvomics.cox import Floats, PartialLikelihood, split_periods

Segments = NDArray[np.intp]


class UnseenStratumWarning(UserWarning):
    """A curve was asked for in a stratum that had no training patient."""


def groupings(data: Views, outcome: Outcome) -> list[tuple[list[str], Outcome]]:
    """Return the ways of grouping patients that get baselines, each with its labels.

    They are the strata; with combined cohorts, the user's own strata over all cohorts; and last,
    with no label, all patients together.
    """
    found = []
    if (strata := data.strata()) is not None:
        found.append((np.unique(strata).tolist(), outcome))
        own = data.strata(any_cohort=True)
        if own is not None and len(np.unique(own)) > 1 and (own != strata).all():
            over_cohorts = replace(outcome, strata=strata_codes(own, len(own)))
            found.append((np.unique(own).tolist(), over_cohorts))
    return [*found, ([], outcome.pooled() if found else outcome)]


class BaselineHazard:
    """Breslow's cumulative baseline hazard, kept as logarithms so that no risk overflows it.

    Parameters
    ----------
    data : Views
    outcome : Outcome
    risks : ndarray of shape (n, n_periods)
        Each patient's log hazard ratio in each period.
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
    thin : ndarray of shape (n_stretches, 3)
        The segment, start and end of each stretch of time in which hardly anyone was at risk.
    withheld : str or None
        Why no curve is given, if ``adapt`` has left the patients' average risk unknown.
    """

    withheld: str | None = None

    def __init__(self, data: Views, outcome: Outcome, risks: Floats, cuts: Floats):
        self.cuts, self.labels = cuts, list[str]()
        curves: list[Floats] = []
        thin = [np.zeros((0, 3))]
        ways = groupings(data, outcome)
        (everyone,), expected = _breslow(ways[-1][1], risks, cuts)
        for labels, grouping in ways:
            self.labels += labels
            own = _breslow(grouping, risks, cuts)[0] if labels else [everyone]
            for stratum, curve in enumerate(own):
                rows = grouping.strata == stratum
                if not outcome.event[rows].any():
                    curve = _without_events(everyone, curve[0, -1], expected[rows].sum())
                if outcome.entry is not None:
                    stretches = outcome.rows(rows).thin_stretches()
                    thin.append(np.insert(stretches, 0, len(curves), axis=1))
                curves.append(curve)
        self.times, self.log_hazard = np.hstack(curves)
        self.offsets = np.cumsum([0, *(curve.shape[1] for curve in curves)])
        self.thin = np.vstack(thin)

    def segments(self, data: Views) -> Segments:
        """Return the segment of the arrays that each patient takes."""
        if (strata := data.strata()) is None:
            return np.zeros(len(data), dtype=np.intp)
        labels, over_cohorts = pd.Index(self.labels), np.asarray(data.strata(any_cohort=True))
        found = labels.get_indexer(strata)
        found = np.where(found >= 0, found, labels.get_indexer(over_cohorts))
        # A new cohort is meant to take the baseline of all cohorts.
        only_cohort_is_new = len(data.positions["strata"]) == 1 and (strata != over_cohorts).all()
        if (found < 0).any() and not only_cohort_is_new:
            warnings.warn(
                f"No training patient was in stratum {listing(np.unique(strata[found < 0]))}; "
                "its curves use the baseline hazard of all patients together.",
                UnseenStratumWarning,
                stacklevel=2,
            )
        return np.where(found >= 0, found, len(labels))

    def cumulative_hazard(self, risks: Floats, segments: Segments, times: Floats) -> Floats:
        """Return patients × times, from the log hazard ratios in each period.

        ``times`` is a vector for all patients, or has a row for each.
        """
        if self.withheld:
            raise ValueError(self.withheld)
        hazard = np.zeros((len(risks), times.shape[-1]))
        for segment in np.unique(segments):
            rows = segments == segment
            own_times = times if times.ndim == 1 else times[rows]
            before = np.full(own_times.shape, -np.inf)
            for risk, end in zip(risks[rows].T, [*self.cuts, np.inf], strict=True):
                reached = self._log_hazard(segment, np.minimum(own_times, end))
                with np.errstate(divide="ignore", invalid="ignore"):
                    added = reached + np.log1p(-np.exp(before - reached))
                added = np.where(reached > before, added, -np.inf)
                hazard[rows] += np.exp(np.minimum(added + risk[:, None], 700))  # e^710 overflows
                before = reached
        return hazard

    def check_known(self, segments: Segments, start: Floats, end: float, unit: str | None) -> None:
        """Refuse curves from each patient's ``start`` that would cross a thin stretch."""
        for segment in np.intersect1d(segments, self.thin[:, 0]):
            whose = "the training patients"
            if segment < len(self.labels):
                whose += f" of stratum {self.labels[int(segment)]!r}"
            stretches = self.thin[self.thin[:, 0] == segment, 1:]
            refuse_thin_stretches(stretches, start[segments == segment], end, unit, whose)

    def last_times(self, segments: Segments) -> Floats:
        """Return the end of follow-up in each patient's stratum."""
        return self.times[self.offsets[segments + 1] - 1]

    def next_times(self, segments: Segments, start: Floats) -> Floats:
        """Return the first time after each patient's ``start`` at which the hazard can rise."""
        found = np.empty(len(segments))
        for segment in np.unique(segments):
            rows, times = segments == segment, self.times[slice(*self.offsets[segment:][:2])]
            found[rows] = np.append(times, times[-1])[np.searchsorted(times, start[rows], "right")]
        return found

    def _log_hazard(self, segment: int, times: Floats) -> Floats:
        part = slice(*self.offsets[segment : segment + 2])
        reached = np.searchsorted(self.times[part], times, side="right")
        return np.append(-np.inf, self.log_hazard[part])[reached]


def _breslow(outcome: Outcome, risks: Floats, cuts: Floats) -> tuple[list[Floats], Floats]:
    """Return each stratum's times over its log hazards, and each row's expected events."""
    pieces, row, period = split_periods(outcome, cuts)
    likelihood = PartialLikelihood(pieces).at(risks[row, period])
    first = pieces.risk_sets.order[pieces.risk_sets.starts[:-1]]
    edges = np.flatnonzero(np.diff(outcome.strata[row[first]])) + 1
    curves = []
    for time, step in np.split(np.array([pieces.time[first], likelihood.log_hazard()]), edges, 1):
        kept = step > -np.inf
        if not kept[-1]:
            time[-1], kept[-1] = min(rounded_up(time[-1]), outcome.time.max()), True
        curves.append(np.array([time[kept], np.logaddexp.accumulate(step[kept])]))
    expected = np.bincount(row, likelihood.expected, len(outcome)).astype(np.float64)
    return curves, outcome.information_per_weight * expected


def _without_events(everyone: Floats, end: float, expected: float) -> Floats:
    """Return the baseline of a stratum that had no event where ``expected`` were to be expected.

    Breslow's would be 0, however few the patients. This is the posterior mean if the stratum's
    hazard is that of all patients times an exponential factor of mean 1.
    """
    times, log_hazard = everyone[:, everyone[0] < end]
    log_hazard = np.append(log_hazard, log_hazard.max(initial=-np.inf)) - np.log1p(expected)
    return np.array([np.append(times, end), log_hazard])
