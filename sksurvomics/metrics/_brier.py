"""The Brier score: how close predicted probabilities are to what happened."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.units import Times, parse_times
from sksurvomics.metrics._censoring import Censoring, followed, had_event, training_outcome
from sksurvomics.metrics._inputs import Floats, check_probabilities, scored_outcome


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
    loss = (
        predicted - (~cases if outcome.cause_of_interest is None else cases)
    ) ** 2 * censoring.status_weights(times)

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
