"""The calibration slope: whether predicted risks are spread as widely as the true ones."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.checks import check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.cox import PartialLikelihood
from sksurvomics.metrics._censoring import Censoring, had_event
from sksurvomics.metrics._estimates import MetricEstimate, with_interval
from sksurvomics.metrics._inputs import Floats, check_horizon, check_risk, scored_outcome
from sksurvomics.metrics._pairs import TIED

_STEEPEST = 100  # per standard deviation of risk; beyond this, the risk separates the events
_UNDEFINED = (np.nan, np.nan)


def calibration_slope(
    y: Target | Outcome,
    risk: ArrayLike,
    time: float | None = None,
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
        A weight of 2 counts as two patients.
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
        slope, error = _cox_slope(outcome.of_cause(cause or 1), scaled)
    else:
        slope, error = _slope_at(outcome, scaled, check_horizon(time), cause)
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
    return slope, float(risk @ cox.at(slope * risk).hessian_dot(risk)) ** -0.5


def _slope_at(
    outcome: Outcome, risk: Floats, horizon: Floats, cause: int | None
) -> tuple[float, float]:
    """Fit the regression by Fisher's scoring, and return its slope with the sandwich error."""
    inverse = Censoring(outcome).status_weights(horizon)[:, 0]
    case, weight = had_event(outcome, horizon, cause)[:, 0], outcome.weight * inverse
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
            return coef[1], np.sqrt(outcome.weight @ influence**2)
    return _UNDEFINED
