"""Calibration: whether predicted probabilities match what is observed."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.cox import PartialLikelihood, coefficient_covariance
from sksurvomics.metrics._censoring import Censoring, had_event, population_weights
from sksurvomics.metrics._curves import LifeTable
from sksurvomics.metrics._estimates import MetricEstimate, with_interval
from sksurvomics.metrics._inputs import (
    Floats,
    check_horizon,
    check_probabilities,
    check_risk,
    scored_outcome,
)
from sksurvomics.metrics._pairs import TIED

_STEEPEST = 100  # per standard deviation of risk; beyond this, the risk separates the events
_UNDEFINED = (np.nan, np.nan)


def calibration_curve(
    y: Target | Outcome,
    survival: ArrayLike,
    time: float | str,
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
        The horizon, in the unit of ``y`` or as ``"5y"``.
    n_bins : int, default=5
        Number of groups. Equal predictions stay together, so there may be fewer.
    cause : int, optional
        The cause of interest, needed if causes compete. The result then holds incidences, and
        the observed one is Aalen and Johansen's.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.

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
    horizon = check_horizon(time, outcome)
    predicted = check_probabilities(survival, outcome, horizon)[:, 0]
    outcome, predicted = outcome.rows(outcome.weight > 0), predicted[outcome.weight > 0]
    bins = _equal_groups(predicted, outcome.weight, n_bins)
    count = float if (outcome.weight % 1).any() else int
    rows = []
    for members in (bins == b for b in np.unique(bins)):
        group = outcome.rows(members)
        observed, _, lower, upper = np.ravel(LifeTable(group).estimates(horizon))
        expected = _mean_prediction(group, predicted[members], horizon)
        n_events = group.weight @ had_event(group, horizon)[:, 0]
        rows.append((expected, observed, lower, upper, count(group.weight.sum()), count(n_events)))
    columns = ["predicted", "observed", "ci_lower", "ci_upper", "n_patients", "n_events"]
    return pd.DataFrame(rows, columns=columns)


def observed_over_expected(
    y: Target | Outcome,
    survival: ArrayLike,
    time: float | str,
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
    horizon = check_horizon(time, outcome)
    predicted = check_probabilities(survival, outcome, horizon)[:, 0]
    incidence = 1 - predicted if outcome.cause_of_interest is None else predicted
    expected = _mean_prediction(outcome, incidence, horizon) or np.nan
    observed, error, *_ = np.ravel(LifeTable(outcome).estimates(horizon, incidence=True))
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


def calibration_slope(
    y: Target | Outcome,
    risk: ArrayLike,
    time: float | str | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> MetricEstimate:
    """Return the calibration slope: the coefficient of the risk in a Cox model of new patients.

    It is 1 if the predicted hazard ratios hold, below 1 if they are too extreme, as after
    overfitting, and above 1 if they are too timid. This follows van Houwelingen (2000),
    Statistics in Medicine 19:3401.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    risk : array of shape (n_patients,)
        Held-out log hazard ratios, as from a Cox model's ``predict``. With ``time``, the log
        cumulative hazard then, as from :func:`~sksurvomics.metrics.predict_risk_at`.
    time : float, optional
        Find the slope at this horizon, by a complementary log-log regression of each patient's
        status then, with censoring weights. It suits any model with curves, such as a forest or
        one whose effects change over time.
    cause : int, optional
        The cause of interest, needed if causes compete. The slope is that of its cause-specific
        hazard or, with ``time``, of its cumulative incidence.
    strata : array of shape (n_patients,), optional
        Labels. Each has its own baseline hazard or, with ``time``, its own censoring weights.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.
    confidence_level : float, default=0.95
        Of Wald's interval.

    Returns
    -------
    MetricEstimate
        NaN, with a warning, if the risks are all equal or the events are too few.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> cohort = make_cohort(400, random_state=0)
    >>> slope = calibration_slope(cohort.to_xy("os")[1], 2 * cohort.true_risk)
    >>> slope.ci_lower < 0.5 < slope.ci_upper
    True
    """
    check_level(confidence_level)
    outcome = scored_outcome(y, risk, cause, strata, sample_weight)
    risk = check_risk(risk, len(outcome))[outcome.weight > 0]
    outcome, spread = outcome.rows(outcome.weight > 0), risk.std()
    scaled = (risk - risk.mean()) / max(spread, TIED)
    if spread <= TIED:
        slope, error = _UNDEFINED
    elif time is None:
        slope, error = _cox_slope(outcome.of_interest, scaled)
    else:
        slope, error = _slope_at(outcome, scaled, check_horizon(time, outcome))
    if np.isnan(slope):
        warnings.warn(
            "The calibration slope is undefined (NaN): the risks are all equal, or the events are "
            "so few that the risk orders them perfectly.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
    return with_interval(slope / spread, error / spread, confidence_level)


def _cox_slope(outcome: Outcome, risk: Floats) -> tuple[float, float]:
    cox = PartialLikelihood(outcome)

    def derivative(slope: float) -> float:
        return float(cox.at(slope * risk).gradient @ risk)

    if min(-derivative(-_STEEPEST), derivative(_STEEPEST)) <= 1e-8 * outcome.n_events:
        return _UNDEFINED
    slope = brentq(derivative, -_STEEPEST, _STEEPEST)
    return slope, float(coefficient_covariance(risk[:, None], cox, slope * risk).item()) ** 0.5


def _slope_at(outcome: Outcome, risk: Floats, horizon: Floats) -> tuple[float, float]:
    """Fit the regression by Fisher's scoring, and return its slope with the sandwich error."""
    inverse = Censoring(outcome).status_weights(horizon)[:, 0]
    case, weight = had_event(outcome, horizon)[:, 0], outcome.weight * inverse
    if not (weight[case].any() and weight[~case].any()):
        return _UNDEFINED
    design = np.column_stack([np.ones(len(risk)), risk])
    coef = np.array([np.log(-np.log(np.average(~case, weights=weight))), 0])
    for _ in range(100):
        hazard = np.exp(np.clip(design @ coef, -30, 6))
        incidence = -np.expm1(-hazard)
        scores = design * ((case - incidence) * hazard / incidence)[:, None]
        information = design.T * (weight * hazard**2 / np.expm1(hazard)) @ design
        covariance = np.linalg.pinv(information)
        step = covariance @ (weight @ scores)
        coef += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-7:
            influence = inverse * (scores @ covariance[1])
            by_patient = np.bincount(outcome.patients, outcome.weight * influence)
            return coef[1], float(np.linalg.norm(by_patient))
    return _UNDEFINED
