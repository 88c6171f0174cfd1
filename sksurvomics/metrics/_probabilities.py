"""Scores of predicted probabilities: the Brier score, calibration and net benefit."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import ndtri
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.units import Times, parse_times
from sksurvomics.cox import PartialLikelihood, coefficient_covariance
from sksurvomics.metrics._censoring import (
    Censoring,
    followed,
    had_event,
    population_weights,
    training_outcome,
)
from sksurvomics.metrics._curves import LifeTable, ratio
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


def brier_score(
    y: Target | Outcome,
    survival: ArrayLike,
    times: Times,
    y_train: Target | Outcome | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    strata_train: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Return the Brier score at each time: the mean squared error of the survival probability.

    A patient with an event at s ≤ t adds S(t)²/G(s), and one followed beyond t adds
    (1 − S(t))²/G(t), where G is the chance of being under observation: entered, and not censored.
    This follows Graf et al. (1999), Statistics in Medicine 18:2529.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    survival : array of shape (n_patients, n_times)
        Probabilities of being event-free, as from ``predict_survival_function(X, times=times)``.
        With ``cause``, give that cause's cumulative incidence instead, as from
        ``predict_cumulative_incidence(X, times, cause=cause)``.
    times : float or array of shape (n_times,)
        Horizons, in the unit of ``y`` or as ``"5y"``.
    y_train : structured array or DataFrame, optional
        Outcomes to estimate G from; ``y`` by default. G holds its last value after them.
    cause : int, optional
        The cause of interest, needed if causes compete. A patient who had another cause is known
        not to have had this one.
    strata : array of shape (n_patients,), optional
        Labels. G is estimated within each, and a stratum counts while its follow-up lasts.
    strata_train : array, optional
        The labels of ``y_train``, needed when it and ``strata`` are both given.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.

    Returns
    -------
    ndarray of shape (n_times,)
        0 is perfect, and always predicting a half gives 0.25. NaN, with a warning, at a time by
        which follow-up has ended.
    """
    outcome = scored_outcome(y, survival, cause, strata, sample_weight)
    censoring = Censoring(outcome, training_outcome(outcome, y_train, strata, strata_train))
    times = parse_times(times, outcome.time_unit)
    predicted = check_probabilities(survival, outcome, times)
    cases = had_event(outcome, times)
    happened = ~cases if outcome.cause_of_interest is None else cases
    loss = (predicted - happened) ** 2 * censoring.status_weights(times)

    observable = censoring.weights_at(times) > 0
    beyond_training = followed(outcome, times) & ~observable & (outcome.weight[:, None] > 0)
    beyond_training &= y_train is not None
    for k in np.flatnonzero(beyond_training.any(axis=0)):
        observable[:, k] |= np.isin(outcome.strata, outcome.strata[beyond_training[:, k]])
    total = outcome.weight @ observable
    if (unweighted := beyond_training.any(axis=0)).any():
        warnings.warn(
            f"Nobody in y_train is followed at time {times[unweighted].min():g}, so patients "
            "followed then get no weight and the Brier score is too low. Leave y_train out.",
            stacklevel=2,
        )
    if not total.all():
        warnings.warn(
            f"The Brier score is undefined (NaN) at time {times[total == 0].min():g}, when nobody "
            f"is followed, or after delayed entry has left nobody at risk; follow-up ends at "
            f"{outcome.time.max():g}. Choose other times.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
    return outcome.weight @ (loss * observable) / np.where(total > 0, total, np.nan)


def integrated_brier_score(
    y: Target | Outcome,
    survival: ArrayLike,
    times: Times,
    y_train: Target | Outcome | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    strata_train: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean Brier score from the first time to the last, by the trapezoid rule.

    Parameters
    ----------
    y, survival, times, y_train, cause, strata, strata_train, sample_weight
        As in :func:`brier_score`, with at least two distinct times.

    Returns
    -------
    float
        Lower is better.
    """
    times = parse_times(times, scored_outcome(y, cause=cause).time_unit)
    if not np.ptp(times):
        raise ValueError("Give at least two distinct times to integrate over, or use brier_score.")
    scores = brier_score(
        y,
        survival,
        times,
        y_train,
        cause=cause,
        strata=strata,
        strata_train=strata_train,
        sample_weight=sample_weight,
    )
    order = np.argsort(times)
    return float(np.trapezoid(scores[order], times[order]) / np.ptp(times))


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


def net_benefit(
    y: Target | Outcome,
    survival: ArrayLike,
    time: float | str,
    thresholds: ArrayLike | None = None,
    *,
    cause: int | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Return the net benefit of treating those whose predicted risk reaches each threshold.

    Per patient, it is the true positives less the false positives times the threshold's odds.
    The share of events among the treated is their Kaplan–Meier estimate, or Aalen and Johansen's
    for a cause. This follows Vickers et al. (2008), BMC Medical Informatics and Decision Making
    8:53. Treating nobody has a net benefit of 0.

    Parameters
    ----------
    y, survival, time, cause, sample_weight
        As in :func:`calibration_curve`.
    thresholds : float or array, optional
        Probabilities of the event by ``time``, from 0 to below 1; by default 0.01 to 0.99.
    confidence_level : float, default=0.95
        Of the interval at each threshold, by the delta method.

    Returns
    -------
    DataFrame
        Indexed by threshold: ``net_benefit``, ``ci_lower``, ``ci_upper``, the net benefit of
        ``treat_all``, and ``share_treated``. The net benefit is NaN where the follow-up of the
        treated ends before ``time``.

    Examples
    --------
    >>> from sksurvomics import make_outcome
    >>> y = make_outcome([1, 1, 0, 0], [1, 2, 8, 9])
    >>> net_benefit(y, [0.2, 0.3, 0.4, 0.9], time=5, thresholds=0.5).round(2).net_benefit.item()
    0.25
    """
    check_level(confidence_level)
    outcome = scored_outcome(y, survival, cause, sample_weight=sample_weight).pooled()
    horizon = check_horizon(time, outcome)
    predicted = check_probabilities(survival, outcome, horizon)[:, 0]
    risk = 1 - predicted if outcome.cause_of_interest is None else predicted
    risk = risk.round(12)  # 1 - 0.8 is just below 0.2
    levels = np.arange(1, 100) / 100 if thresholds is None else np.ravel(thresholds).astype(float)
    if not levels.size or not ((levels >= 0) & (levels < 1)).all():
        raise ValueError("thresholds must be probabilities from 0 to below 1, such as 0.2 for 20%.")
    overall = LifeTable(outcome).estimates(horizon, incidence=True)[0]
    if np.isnan(overall).any():
        raise ValueError(f"Follow-up ends at {outcome.time.max():g}; choose an earlier time.")

    weight = population_weights(outcome, horizon)
    share, incidence, error = np.zeros((3, len(levels)))
    for k, level in enumerate(levels.round(12)):
        if (treated := (risk >= level) & (outcome.weight > 0)).any():
            share[k] = np.average(treated, weights=weight)
            table = LifeTable(outcome.rows(treated))
            incidence[k], error[k], *_ = np.ravel(table.estimates(horizon, incidence=True))

    odds = levels / (1 - levels)
    per_treated = incidence - (1 - incidence) * odds
    n_effective = weight.sum() ** 2 / np.sum(ratio(weight**2, outcome.weight))
    n_effective *= outcome.information_per_weight
    variance = (share * (1 + odds) * error) ** 2
    variance += per_treated**2 * share * (1 - share) / n_effective
    benefit, margin = share * per_treated + 0.0, ndtri((1 + confidence_level) / 2) * variance**0.5
    columns = {
        "net_benefit": benefit,
        "ci_lower": benefit - margin,
        "ci_upper": benefit + margin,
        "treat_all": overall - (1 - overall) * odds,
        "share_treated": share,
    }
    return pd.DataFrame(columns, pd.Index(levels, name="threshold"))
