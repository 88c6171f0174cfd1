"""Calibration: whether predicted probabilities match what is observed."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.metrics._censoring import had_event, population_weights
from sksurvomics.metrics._curves import LifeTable
from sksurvomics.metrics._estimates import MetricEstimate, with_interval
from sksurvomics.metrics._inputs import Floats, check_horizon, check_probabilities, scored_outcome


def calibration_curve(
    y: Target | Outcome,
    survival: ArrayLike,
    time: float,
    n_bins: int = 5,
    *,
    cause: int | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Compare predicted with observed survival at one horizon, in groups of equal size.

    Patients are grouped by quantiles of their prediction, and each group's observed survival is
    its Kaplan–Meier estimate, as in Harrell et al. (1996), Statistics in Medicine 15:361.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    survival : array of shape (n_patients,)
        Held-out probabilities of being event-free at ``time``. With ``cause``, give that cause's
        cumulative incidence instead.
    time : float
        The horizon, in the unit of ``y``.
    n_bins : int, default=5
        Number of groups. Equal predictions stay together, so there may be fewer.
    cause : int, optional
        The cause of interest, needed if causes compete. The result then holds incidences, and
        the observed one is Aalen and Johansen's.
    sample_weight : array of shape (n_patients,), optional
        A weight of 2 is a repeated row.

    Returns
    -------
    DataFrame
        A row per group: mean ``predicted`` and ``observed`` survival, the 95% log-log Greenwood
        interval ``ci_lower`` and ``ci_upper``, ``n_patients``, and ``n_events`` by the horizon.
        ``observed`` is NaN for a group whose follow-up ends earlier, and the interval is NaN
        where ``observed`` is 0 or 1.
    """
    outcome = scored_outcome(y, survival, cause, sample_weight=sample_weight).pooled()
    check_count(n_bins, "n_bins")
    horizon = check_horizon(time)
    predicted = check_probabilities(survival, len(outcome), horizon, cause)[:, 0]
    outcome, predicted = outcome.rows(outcome.weight > 0), predicted[outcome.weight > 0]
    bins = _equal_groups(predicted, outcome.weight, n_bins)
    count = float if (outcome.weight % 1).any() else int
    rows = []
    for members in (bins == b for b in np.unique(bins)):
        group = outcome.rows(members)
        observed, _, lower, upper = np.ravel(LifeTable(group).estimates(cause, horizon))
        expected = _mean_prediction(group, predicted[members], horizon)
        n_events = group.weight @ had_event(group, horizon, cause)[:, 0]
        rows.append((expected, observed, lower, upper, count(group.weight.sum()), count(n_events)))
    columns = ["predicted", "observed", "ci_lower", "ci_upper", "n_patients", "n_events"]
    return pd.DataFrame(rows, columns=columns)


def observed_over_expected(
    y: Target | Outcome,
    survival: ArrayLike,
    time: float,
    *,
    cause: int | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> MetricEstimate:
    """Return the observed probability of the event by a horizon, over the mean predicted one.

    Above 1, the model predicts too few events. The observed probability is one minus the
    Kaplan–Meier estimate, or Aalen and Johansen's for a cause.

    Parameters
    ----------
    y, survival, time, cause, sample_weight
        As in :func:`calibration_curve`.
    confidence_level : float, default=0.95
        Of the interval, which is symmetric on the log scale.

    Returns
    -------
    MetricEstimate
        NaN if follow-up ends before ``time``, or no event is predicted.
    """
    check_level(confidence_level)
    outcome = scored_outcome(y, survival, cause, sample_weight=sample_weight).pooled()
    horizon = check_horizon(time)
    predicted = check_probabilities(survival, len(outcome), horizon, cause)[:, 0]
    incidence = 1 - predicted if cause is None else predicted
    expected = _mean_prediction(outcome, incidence, horizon) or np.nan
    observed, error, *_ = np.ravel(LifeTable(outcome).estimates(cause or 1, horizon))
    return with_interval(observed / expected, error / expected, confidence_level, "log")


def _equal_groups(values: Floats, weight: Floats, n_groups: int) -> NDArray[np.intp]:
    """Return groups of equal weight, from the lowest values up. Equal values stay together."""
    order = np.argsort(values)
    reached = np.cumsum(weight[order])
    shares = np.linspace(0, 1, n_groups + 1)[1:-1]
    last_rows = np.searchsorted(reached, shares * (reached[-1] - weight.min()), side="right")
    return np.searchsorted(values[order[last_rows]], values)


def _mean_prediction(outcome: Outcome, predicted: Floats, horizon: Floats) -> float:
    weight = population_weights(outcome, horizon)
    return float(np.average(predicted, weights=weight if weight.any() else outcome.weight))
