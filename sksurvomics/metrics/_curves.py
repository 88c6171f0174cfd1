"""The one estimator of observed curves: Kaplan–Meier's, and Aalen–Johansen's for a cause."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sksurvomics.core.checks import check_level
from sksurvomics.core.outcome import Outcome, Target, as_outcome, refuse_thin_stretches
from sksurvomics.core.units import Times, parse_time, parse_times
from sksurvomics.metrics._estimates import MetricEstimate
from sksurvomics.metrics._inputs import Floats, scored_outcome


def kaplan_meier(
    y: Target | Outcome,
    times: Times = None,
    *,
    given: float | str | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Return the Kaplan–Meier estimate of survival, with its interval.

    With delayed entry, a patient is at risk at t if entry < t ≤ time. A curve is refused if it
    would rest on a time in which hardly anyone was at risk.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. For competing causes use :func:`aalen_johansen`.
    times : float or array, optional
        Where to read the curve; by default at each distinct time of ``y``.
    given : float or str, optional
        Estimate the survival of those who are event-free at this time.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.
    confidence_level : float, default=0.95
        Of the interval, which is Greenwood's on the log-log scale.

    Returns
    -------
    DataFrame
        Indexed by time: ``survival``, ``standard_error``, ``ci_lower``, ``ci_upper`` and
        ``at_risk``. The estimate is NaN after follow-up ends, unless it has reached 0, and the
        interval is NaN where the estimate is 0 or 1.

    Examples
    --------
    >>> from sksurvomics import make_outcome
    >>> kaplan_meier(make_outcome([1, 0, 1, 0], [2, 3, 5, 8]), [4, 6]).survival.tolist()
    [0.75, 0.375]
    """
    outcome = scored_outcome(y, sample_weight=sample_weight)
    return observed_curve(known_from(outcome, given), None, times, confidence_level)


def aalen_johansen(
    y: Target | Outcome,
    cause: int,
    times: Times = None,
    *,
    given: float | str | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Return the cumulative incidence of one cause, where others compete with it.

    This follows Aalen and Johansen (1978), Scandinavian Journal of Statistics 5:141, with the
    delta method's variance. The incidences of all causes and survival sum to 1.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes, whose ``event`` is the cause, or 0 for censoring.
    cause : int
        The cause of interest.
    times, given, sample_weight, confidence_level
        As in :func:`kaplan_meier`.

    Returns
    -------
    DataFrame
        As from :func:`kaplan_meier`, with ``incidence`` in place of ``survival``.
    """
    outcome = scored_outcome(y, cause=cause, sample_weight=sample_weight)
    return observed_curve(known_from(outcome, given), cause, times, confidence_level)


def median_follow_up(
    y: Target | Outcome, *, sample_weight: ArrayLike | None = None, confidence_level: float = 0.95
) -> MetricEstimate:
    """Return the median follow-up by reverse Kaplan–Meier, in which censoring is the event.

    This follows Schemper and Smith (1996), Controlled Clinical Trials 17:343. An event of any
    cause ends follow-up. With delayed entry, it is counted from each patient's entry.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes, one row for each patient.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.
    confidence_level : float, default=0.95
        Of the interval, which is where the curve's own interval crosses a half.

    Returns
    -------
    MetricEstimate
        In the unit of ``y``; NaN for a value that is not reached, and for the standard error.
    """
    check_level(confidence_level)
    outcome = as_outcome(y, sample_weight=sample_weight, need_events=False, entry=True, causes=True)
    length = outcome.time if outcome.entry is None else outcome.time - outcome.entry
    reverse = Outcome(
        ~outcome.event, length, outcome.weight, outcome.strata, patient=outcome.patient
    )
    return LifeTable(reverse).median(confidence_level)


def known_from(outcome: Outcome, given: float | str | None) -> Outcome:
    """Return the follow-up after ``given``, unless a curve of it would cross a thin stretch."""
    start = 0 if given is None else parse_time(given, outcome.time_unit)
    stretches = outcome.thin_stretches()
    refuse_thin_stretches(stretches, start, np.inf, outcome.time_unit, "these patients")
    return outcome if given is None else outcome.given(start)[0]


def observed_curve(
    outcome: Outcome,
    cause: int | None = None,
    times: Times = None,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Return survival or, for a cause, its incidence. The estimate is the first column."""
    check_level(confidence_level)
    cause = cause or outcome.cause_of_interest
    table = LifeTable(outcome if cause is None else replace(outcome, cause_of_interest=cause))
    times = table.times if times is None else parse_times(times, outcome.time_unit)
    name = "survival" if cause is None else "incidence"
    columns = [name, "standard_error", "ci_lower", "ci_upper", "at_risk"]
    values = [*table.estimates(times, cause is not None, confidence_level), outcome.at_risk(times)]
    return pd.DataFrame(np.column_stack(values), pd.Index(times, name="time"), columns)


class LifeTable:
    """The weight at risk, and of the events, at each distinct time. Strata are pooled.

    Attributes
    ----------
    times, at_risk, events, survival : ndarray
        The last is the Kaplan–Meier estimate of having had no event of any cause.
    """

    def __init__(self, outcome: Outcome):
        if outcome.strata.any() or not outcome.weight.all():
            outcome = outcome.rows(outcome.weight > 0).pooled()
        self.outcome, sets = outcome, outcome.risk_sets
        self.times = outcome.time[sets.order[sets.starts[:-1]]]
        self.events = self.total(outcome.weight * outcome.event)
        self.at_risk = self.total_at_risk(outcome.weight)
        # Counts say exactly when nobody survives; a difference of weights may miss it by rounding.
        n_at_risk = self.total_at_risk(np.ones(len(outcome)))
        someone_survives = n_at_risk > self.total(outcome.event.astype(np.float64))
        self._survivors = np.where(someone_survives, self.at_risk - self.events, 0)
        self.survival: Floats = (self._survivors / self.at_risk).cumprod(dtype=np.float64)

    def total(self, values: Floats) -> Floats:
        """Sum a value over the patients whose follow-up ends at each time."""
        sets = self.outcome.risk_sets
        return np.add.reduceat(values[sets.order], sets.starts[:-1])

    def total_at_risk(self, values: Floats) -> Floats:
        """Sum a value over the patients at risk at each time."""
        changes = self.total(values)
        if self.outcome.entry is not None:
            changes[:-1] -= np.bincount(self.outcome.risk_sets.first, values, len(changes))[1:]
        return np.cumsum(changes[::-1])[::-1]

    def estimates(
        self, times: Floats, incidence: bool = False, confidence_level: float = 0.95
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return survival, its standard error and its log-log interval.

        With a cause of interest, or if asked, they are those of the incidence.
        """
        incidence |= self.outcome.cause_of_interest is not None
        values, variance = self._aalen_johansen() if incidence else self._kaplan_meier()
        estimate = step_values(self.times, values, times, start=float(not incidence))
        variance = variance / self.outcome.information_per_weight
        error = np.sqrt(step_values(self.times, variance, times, start=0))
        if self.survival[-1] > 0:
            estimate[times > self.times[-1]] = error[times > self.times[-1]] = np.nan
        inside = np.where((estimate > 0) & (estimate < 1), estimate, np.nan)
        spread = ndtri((1 + confidence_level) / 2) * error / (inside * -np.log(inside))
        spread = np.minimum(spread, 700)  # e^710 overflows
        return estimate, error, inside ** np.exp(spread), inside ** np.exp(-spread)

    def median(self, confidence_level: float = 0.95) -> MetricEstimate:
        """Return when survival, and each end of its interval, falls to a half; NaN if never."""
        curve, _, lower, upper = self.estimates(self.times, False, confidence_level)
        median, earliest, latest = (
            float(next(iter(self.times[values <= 0.5 + 1e-12]), np.nan))
            for values in (curve, np.fmin(lower, curve), upper)
        )
        return MetricEstimate(median, earliest, latest, np.nan)

    def restricted_mean(self, tau: float) -> tuple[float, float]:
        """Return the area under the curve up to ``tau``, and its variance; NaN after follow-up."""
        if tau > self.times[-1] and self.survival[-1] > 0:
            return np.nan, np.nan
        areas = np.diff(np.minimum(self.times, tau), prepend=0, append=tau)
        areas *= np.append(1, self.survival)
        later = areas.sum() - np.cumsum(areas[:-1])
        return areas.sum(), later**2 @ self._greenwood_terms() / self.outcome.information_per_weight

    def _kaplan_meier(self) -> tuple[Floats, Floats]:
        """Return survival and Greenwood's variance."""
        return self.survival, self.survival**2 * np.cumsum(self._greenwood_terms())

    def _aalen_johansen(self) -> tuple[Floats, Floats]:
        """Return a cause's cumulative incidence and its variance."""
        event = self.outcome.of_interest.event
        if np.array_equal(event, self.outcome.event):  # nothing competes
            survival, variance = self._kaplan_meier()
            return 1 - survival, variance
        hazard = self.total(self.outcome.weight * event) / self.at_risk
        before = np.append(1, self.survival[:-1])
        rise = before * hazard
        incidence = np.minimum(np.cumsum(rise), 1 - self.survival)
        # Each time j adds a(F - F_j)² - 2b(F - F_j) + c, which is expanded into running sums.
        a, b = self._greenwood_terms(), rise / self.at_risk
        c = b * before * (1 - hazard)
        variance = (
            incidence**2 * np.cumsum(a)
            - 2 * incidence * np.cumsum(a * incidence + b)
            + np.cumsum(a * incidence**2 + 2 * b * incidence + c)
        )
        return incidence, np.maximum(variance, 0)

    def _greenwood_terms(self) -> Floats:
        return ratio(self.events, self.at_risk * self._survivors)


def step_values(knots: Floats, values: Floats, times: Floats, start: float = 1) -> Floats:
    """Read a curve that is ``start`` before its first knot and holds its last value."""
    return np.append(start, values)[np.searchsorted(knots, times, side="right")]


def ratio(top: ArrayLike, bottom: Floats) -> Floats:
    """Divide, with 0 where ``bottom`` is 0."""
    return np.divide(top, bottom, out=np.zeros_like(bottom), where=bottom > 0)
