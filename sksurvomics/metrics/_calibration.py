"""Scores of how close predicted survival probabilities are to what happened."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.checks import check_count
from sksurvomics.core.outcome import check_y
from sksurvomics.metrics._censoring import Censoring, check_times, risk_table

_Z_95 = 1.959963984540054


def brier_score(
    y: Any,
    survival: ArrayLike,
    times: ArrayLike,
    y_train: Any = None,
    *,
    strata: Any = None,
    strata_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Return the Brier score at each time: the mean squared error of the survival probability.

    A patient with an event at s ≤ t adds S(t)²/G(s), and one followed beyond t adds
    (1 − S(t))²/G(t), where G is the Kaplan–Meier chance of being uncensored. This follows Graf
    et al. (1999), Statistics in Medicine 18:2529.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    survival : array of shape (n_patients, n_times)
        Probabilities of being event-free, as from ``predict_survival_function(X, times=times)``.
    times : float or array of shape (n_times,)
        Horizons, in the unit of ``y``.
    y_train : structured array, optional
        Outcomes to estimate G from; ``y`` by default. G holds its last value after them.
    strata : array of shape (n_patients,), optional
        Labels. G is estimated within each, and a stratum counts while its follow-up lasts.
    strata_train : array, optional
        The labels of ``y_train``, needed when it and ``strata`` are both given.
    sample_weight : array of shape (n_patients,), optional
        A weight of 2 is a repeated row.

    Returns
    -------
    ndarray of shape (n_times,)
        0 is perfect, and always predicting a half gives 0.25. NaN, with a warning, at a time by
        which follow-up has ended.
    """
    data = Censoring(y, y_train, strata, strata_train, sample_weight)
    times = check_times(times)
    survival = _check_survival(survival, len(data.time), len(times))
    followed, inverse = data.time[:, None] > times, data.inverse_at(times)
    loss = np.where(
        followed, (1 - survival) ** 2 * inverse, survival**2 * data.event_weights()[:, None]
    )
    last = np.zeros(data.codes.max() + 1)
    np.maximum.at(last, data.codes, data.time * (data.weight > 0))
    weight = data.weight[:, None] * ((inverse > 0) | (last[data.codes, None] > times))
    total = weight.sum(axis=0)
    if (unweighted := (followed & (inverse == 0) & (weight > 0)).any(axis=0)).any():
        warnings.warn(
            f"Follow-up in y_train ends by time {times[unweighted].min():g}, so patients followed "
            "for longer get no weight and the Brier score is too low. Leave y_train out.",
            stacklevel=2,
        )
    if not total.all():
        warnings.warn(
            f"The Brier score is undefined (NaN) from time {times[total == 0].min():g}, since "
            f"follow-up ends at {last.max():g}. Choose earlier times.",
            UndefinedMetricWarning,
            stacklevel=2,
        )
    return (weight * loss).sum(axis=0) / np.where(total > 0, total, np.nan)


def integrated_brier_score(
    y: Any,
    survival: ArrayLike,
    times: ArrayLike,
    y_train: Any = None,
    *,
    strata: Any = None,
    strata_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean Brier score from the first time to the last, by the trapezoid rule.

    Parameters
    ----------
    y, survival, times, y_train, strata, strata_train, sample_weight
        As in :func:`brier_score`, with at least two distinct times.

    Returns
    -------
    float
        Lower is better.
    """
    times = check_times(times)
    if not np.ptp(times):
        raise ValueError("Give at least two distinct times to integrate over, or use brier_score.")
    scores = brier_score(
        y,
        survival,
        times,
        y_train,
        strata=strata,
        strata_train=strata_train,
        sample_weight=sample_weight,
    )
    order = np.argsort(times)
    return float(np.trapezoid(scores[order], times[order]) / np.ptp(times))


def calibration_curve(y: Any, survival: ArrayLike, time: float, n_bins: int = 5) -> pd.DataFrame:
    """Compare predicted with observed survival at one horizon, in groups of equal size.

    Patients are grouped by quantiles of their prediction, and each group's observed survival is
    its Kaplan–Meier estimate, as in Harrell et al. (1996), Statistics in Medicine 15:361.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    survival : array of shape (n_patients,)
        Held-out probabilities of being event-free at ``time``.
    time : float
        The horizon, in the unit of ``y``.
    n_bins : int, default=5
        Number of groups. Equal predictions stay together, so there may be fewer.

    Returns
    -------
    DataFrame
        A row per group: mean ``predicted`` and ``observed`` survival, the 95% log-log Greenwood
        interval ``ci_lower`` and ``ci_upper``, ``n_patients``, and ``n_events`` by the horizon.
        ``observed`` is NaN for a group whose follow-up ends earlier, and the interval is NaN
        where ``observed`` is 0 or 1.
    """
    event, follow_up = check_y(y, need_events=False)
    check_count(n_bins, "n_bins")
    horizon, *others = check_times(time)
    if others:
        raise ValueError("Give one time. Call calibration_curve once for each horizon.")
    predicted = _check_survival(survival, len(event), 1)[:, 0]
    edges = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    bins = np.searchsorted(edges, predicted)
    rows = []
    for members in (bins == b for b in np.unique(bins)):
        observed = _kaplan_meier_at(event[members], follow_up[members], horizon)
        n_events = (event & (follow_up <= horizon))[members].sum()
        rows.append((predicted[members].mean(), *observed, members.sum(), n_events))
    columns = ["predicted", "observed", "ci_lower", "ci_upper", "n_patients", "n_events"]
    return pd.DataFrame(rows, columns=columns)


def _kaplan_meier_at(event: NDArray, time: NDArray, horizon: float) -> tuple[float, float, float]:
    knots, events, _, at_risk = risk_table(event, time, np.ones(len(time)))
    events, at_risk = events[knots <= horizon], at_risk[knots <= horizon]
    estimate = float(np.prod(1 - events / at_risk))
    if estimate > 0 and knots[-1] < horizon:
        return np.nan, np.nan, np.nan
    if estimate in (0, 1):
        return estimate, np.nan, np.nan
    spread = _Z_95 * np.sqrt(np.sum(events / at_risk / (at_risk - events))) / -np.log(estimate)
    return estimate, estimate ** np.exp(spread), estimate ** np.exp(-spread)


def _check_survival(survival: ArrayLike, n_rows: int, n_times: int) -> NDArray[np.float64]:
    values = np.asarray(survival)
    if values.ndim == 1 and n_times == 1:
        values = values[:, None]
    if values.shape != (n_rows, n_times) or any(map(callable, values[0])):
        raise ValueError(
            f"survival must be numbers of shape ({n_rows}, {n_times}), patients × times, but has "
            f"shape {np.shape(survival)}. Use predict_survival_function(X, times=times)."
        )
    values = values.astype(np.float64)
    if not ((values >= 0) & (values <= 1 + 1e-6)).all():
        raise ValueError(
            "survival must hold probabilities from 0 to 1, with none missing; these may be "
            "risks. Use predict_survival_function(X, times=times)."
        )
    return values
