"""Scores of how well a risk orders patients."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.outcome import as_outcome, check_y
from sksurvomics.metrics._censoring import Censoring, check_tau, check_times
from sksurvomics.metrics._pairs import Pairs, check_risk


def concordance_index(
    y: Any, risk: ArrayLike, *, strata: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """Return Harrell's C: the share of comparable pairs that the risk orders correctly.

    A pair is comparable if one patient has an event while the other is followed for longer, or
    is censored at that very time. Risks within 1e-8 are tied, and score a half. This follows
    Harrell et al. (1996), Statistics in Medicine 15:361, and takes O(n log n) time.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    risk : array of shape (n_patients,)
        Higher means an earlier event.
    strata : array of shape (n_patients,), optional
        Labels. Only patients who share one are compared.
    sample_weight : array of shape (n_patients,), optional
        A pair weighs the product of its weights, so a weight of 2 is a repeated row.

    Returns
    -------
    float
        1 is perfect and 0.5 is chance. NaN, with a warning, if no pair is comparable.

    Examples
    --------
    >>> from sksurv.util import Surv
    >>> y = Surv.from_arrays(event=[1, 1, 0, 1], time=[2, 3, 5, 8])
    >>> concordance_index(y, [0.9, 0.1, 0.4, -1.0])
    0.8
    """
    event, time = check_y(y, need_events=False)
    weight = as_outcome(y, sample_weight=sample_weight, need_events=False).weight
    pairs = Pairs(event, time, strata)
    ranks = pairs.ranks(check_risk(risk, len(event)))
    return _share(*pairs.count(ranks, weight, weight), "Harrell's C")


def uno_concordance(
    y: Any,
    risk: ArrayLike,
    tau: float | None = None,
    y_train: Any = None,
    *,
    strata: Any = None,
    strata_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return Uno's C, which unlike Harrell's does not depend on how patients were censored.

    A pair whose event is at t < ``tau`` weighs 1/G(t)², where G(t) is the Kaplan–Meier chance
    of being uncensored. This follows Uno et al. (2011), Statistics in Medicine 30:1105.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    risk : array of shape (n_patients,)
        Higher means an earlier event.
    tau : float, optional
        Only events before this time count. By default, and at the latest, it is the time at
        which G reaches 0. Late events weigh heavily, so choose a time that many outlast.
    y_train : structured array, optional
        Outcomes to estimate G from; ``y`` by default. G holds its last value after them.
    strata : array of shape (n_patients,), optional
        Labels. Patients are compared, and G is estimated, within each.
    strata_train : array, optional
        The labels of ``y_train``, needed when it and ``strata`` are both given.
    sample_weight : array of shape (n_patients,), optional
        A weight of 2 is a repeated row.

    Returns
    -------
    float
        1 is perfect and 0.5 is chance. NaN, with a warning, if no pair is comparable.
    """
    data = Censoring(y, y_train, strata, strata_train, sample_weight)
    check_tau(tau)
    lead = data.weight * data.event_weights() ** 2
    if tau is not None:
        lead[data.time >= tau] = 0
    pairs = Pairs(data.event, data.time, strata)
    ranks = pairs.ranks(check_risk(risk, len(lead)))
    return _share(*pairs.count(ranks, lead, data.weight), "Uno's C")


def cumulative_auc(
    y: Any,
    risk: ArrayLike,
    times: ArrayLike,
    y_train: Any = None,
    *,
    strata: Any = None,
    strata_train: Any = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Return the cumulative/dynamic AUC at each time.

    It is the chance that a patient with an event by time t has a higher risk than one who is
    event-free after t, with inverse-probability-of-censoring weights. This follows Uno et al.
    (2007), Journal of the American Statistical Association 102:527.

    Parameters
    ----------
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    risk : array of shape (n_patients,) or (n_patients, n_times)
        Higher means an earlier event.
    times : float or array of shape (n_times,)
        Horizons, in the unit of ``y``.
    y_train, strata, strata_train, sample_weight
        As in :func:`uno_concordance`.

    Returns
    -------
    ndarray of shape (n_times,)
        NaN, with a warning, at a time with no event before it or nobody followed after it.
    """
    data = Censoring(y, y_train, strata, strata_train, sample_weight)
    times, risk = check_times(times), np.asarray(risk)
    if risk.ndim == 2 and risk.shape[1] not in (1, len(times)):
        raise ValueError(f"risk has {risk.shape[1]} columns; give 1, or one for each of the times.")
    pairs = Pairs(data.event, data.time, strata)
    columns = risk.T if risk.ndim == 2 else [risk]
    ranks = [pairs.ranks(check_risk(column, len(data.time))) for column in columns]
    cases = data.weight * data.event_weights()
    controls = data.weight[:, None] * (data.time[:, None] > times)
    if strata is not None:  # otherwise 1/G(t) is the same for all, and cancels
        controls *= data.inverse_at(times)
    scores = np.empty(len(times))
    for k, t in enumerate(times):
        counts = pairs.count(ranks[k % len(ranks)], cases * (data.time <= t), controls[:, k])
        scores[k] = _share(*counts, f"The AUC at time {t:g}")
    return scores


def _share(concordant: float, total: float, name: str) -> float:
    if total > 0:
        return concordant / total
    warnings.warn(
        f"{name} is undefined (NaN): no pair of patients is comparable. It needs an event, and "
        "someone followed for longer. Use larger folds, such as RepeatedSurvivalKFold's.",
        UndefinedMetricWarning,
        stacklevel=3,
    )
    return float("nan")
