"""Scores of how well a risk orders patients."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.units import Times, parse_times
from sksurvomics.metrics._censoring import Censoring, had_event, training_outcome
from sksurvomics.metrics._inputs import Floats, check_horizon, check_risk, check_tau, scored_outcome
from sksurvomics.metrics._pairs import Pairs


def concordance_index(
    y: Target | Outcome,
    risk: ArrayLike,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return Harrell's C: the share of comparable pairs that the risk orders correctly.

    A pair is comparable if one patient has an event while the other is followed for longer, or
    is censored at that very time. With delayed entry, the other must have entered before that
    event; so start–stop rows are scored as they are. Risks within 1e-8 are tied, and score a half.
    This follows Harrell et al. (1996), Statistics in Medicine 15:361, in O(n log n) time.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    risk : array of shape (n_patients,)
        Higher means an earlier event.
    cause : int, optional
        The cause of interest, needed if causes compete. A patient who had another cause is known
        never to have this one (Wolbers et al. 2014, Biostatistics 15:526).
    strata : array of shape (n_patients,), optional
        Labels. Only patients who share one are compared.
    sample_weight : array of shape (n_patients,), optional
        A pair weighs the product of its weights, as for sampling weights.

    Returns
    -------
    float
        1 is perfect and 0.5 is chance. NaN, with a warning, if no pair is comparable.

    Examples
    --------
    >>> from sksurvomics import make_outcome
    >>> y = make_outcome(event=[1, 1, 0, 1], time=[2, 3, 5, 8])
    >>> concordance_index(y, [0.9, 0.1, 0.4, -1.0])
    0.8
    """
    outcome = scored_outcome(y, risk, cause, strata, sample_weight)
    pairs = Pairs(outcome)
    return _share(*pairs.count(pairs.ranks(check_risk(risk, len(outcome)))), "Harrell's C")


def uno_concordance(
    y: Target | Outcome,
    risk: ArrayLike,
    tau: float | str | None = None,
    y_train: Target | Outcome | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    strata_train: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return Uno's C, which unlike Harrell's does not depend on how patients were censored.

    A pair whose event is at t < ``tau`` weighs 1/G(t)², where G(t) is the chance of being under
    observation: entered, and not censored. This follows Uno et al. (2011), Statistics in Medicine
    30:1105.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    risk : array of shape (n_patients,)
        Higher means an earlier event.
    tau : float, optional
        Only events before this time count. By default, and at the latest, it is the time at
        which G reaches 0. Late events weigh heavily, so choose a time that many outlast.
    y_train : structured array or DataFrame, optional
        Outcomes to estimate G from; ``y`` by default. G holds its last value after them.
    cause : int, optional
        As in :func:`concordance_index`. A pair whose other patient had a competing cause at an
        earlier time s weighs 1/(G(t)G(s)).
    strata : array of shape (n_patients,), optional
        Labels. Patients are compared, and G is estimated, within each.
    strata_train : array, optional
        The labels of ``y_train``, needed when it and ``strata`` are both given.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.

    Returns
    -------
    float
        1 is perfect and 0.5 is chance. NaN, with a warning, if no pair is comparable.
    """
    outcome = scored_outcome(y, risk, cause, strata, sample_weight)
    censoring = Censoring(outcome, training_outcome(outcome, y_train, strata, strata_train))
    inverse = censoring.event_weights()
    lead = inverse if tau is None else inverse * (outcome.time < check_tau(tau, outcome.time_unit))
    chosen = outcome.of_interest
    pairs = Pairs(chosen)
    ranks = pairs.ranks(check_risk(risk, len(outcome)))
    counts = np.array(pairs.count(ranks, lead**2))
    if (competing := outcome.event & ~chosen.event).any():
        # These pairs are counted as if the competing event were an entry, with no exit.
        time = np.where(competing, np.finfo(float).max, outcome.time)
        afterwards = replace(chosen, time=time, entry=np.where(competing, outcome.time, -1))
        counts += Pairs(afterwards).count(ranks, lead, inverse * competing)
    return _share(counts[0], counts[1], "Uno's C")


def cumulative_auc(
    y: Target | Outcome,
    risk: ArrayLike,
    times: Times,
    y_train: Target | Outcome | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    strata_train: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Return the cumulative/dynamic AUC at each time.

    It is the chance that a patient with an event by time t has a higher risk than one who is
    event-free after t, with inverse-probability-of-censoring weights. This follows Uno et al.
    (2007), Journal of the American Statistical Association 102:527.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to predictions that have IDs.
    risk : array of shape (n_patients,) or (n_patients, n_times)
        Higher means an earlier event. If effects change over time, give a column for each time,
        such as one minus the predicted survival.
    times : float or array of shape (n_times,)
        Horizons, in the unit of ``y`` or as ``"5y"``.
    cause : int, optional
        The cause of interest, needed if causes compete. Patients who had another cause by t are
        among the controls (Blanche et al. 2013, Statistics in Medicine 32:5381).
    y_train, strata, strata_train, sample_weight
        As in :func:`uno_concordance`.

    Returns
    -------
    ndarray of shape (n_times,)
        NaN, with a warning, at a time with no event before it or nobody followed after it.
    """
    outcome = scored_outcome(y, risk, cause, strata, sample_weight)
    censoring = Censoring(outcome, training_outcome(outcome, y_train, strata, strata_train))
    times, risk = parse_times(times, outcome.time_unit), np.asarray(risk)
    if risk.ndim == 2 and risk.shape[1] not in (1, len(times)):
        raise ValueError(f"risk has {risk.shape[1]} columns; give 1, or one for each of the times.")
    # Every case is compared with every control, whenever the control entered.
    pairs = Pairs(outcome if outcome.entry is None else replace(outcome, entry=None))
    columns = risk.T if risk.ndim == 2 else [risk]
    ranks = [pairs.ranks(check_risk(column, len(outcome))) for column in columns]
    weights, cases = censoring.status_weights(times).T, had_event(outcome, times).T
    scores = np.empty(len(times))
    for k, t in enumerate(times):
        counts = pairs.count(ranks[k % len(ranks)], weights[k] * cases[k], weights[k] * ~cases[k])
        scores[k] = _share(*counts, f"The AUC at time {t:g}")
    return scores


def roc_curve(
    y: Target | Outcome,
    risk: ArrayLike,
    time: float | str,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Return the sensitivity and specificity of each cut-off, for an event by a horizon.

    Cases, controls and weights are those of :func:`cumulative_auc`. Without strata, that is the
    area under this curve.

    Parameters
    ----------
    y, risk, cause, sample_weight
        As in :func:`concordance_index`.
    time : float or str
        The horizon, in the unit of ``y`` or as ``"5y"``.
    strata : array of shape (n_patients,), optional
        Labels, within which censoring is estimated. A cut-off is the same in all.

    Returns
    -------
    DataFrame
        ``threshold``, ``sensitivity`` and ``specificity``, where a risk above the threshold counts
        as positive. The thresholds are the distinct risks, falling, and last minus infinity.
    """
    outcome = scored_outcome(y, risk, cause, strata, sample_weight)
    horizon = check_horizon(time, outcome)
    weight = outcome.weight * Censoring(outcome).status_weights(horizon)[:, 0]
    case = had_event(outcome, horizon)[:, 0]
    if not (weight[case].any() and weight[~case].any()):
        raise ValueError("An ROC curve needs events before the time, and patients followed beyond.")
    negated, rank = np.unique(-check_risk(risk, len(outcome)), return_inverse=True)
    cases, controls = (
        np.append(0, np.bincount(rank, weight * who).cumsum()) for who in (case, ~case)
    )
    return pd.DataFrame(
        {
            "threshold": np.append(-negated, -np.inf),
            "sensitivity": cases / cases[-1],
            "specificity": 1 - controls / controls[-1],
        }
    )


def _share(concordant: float, total: float, name: str) -> float:
    if total > 0:
        return float(concordant / total)
    warnings.warn(
        f"{name} is undefined (NaN): no pair of patients is comparable. It needs an event, and "
        "someone followed for longer. Use larger folds, such as RepeatedSurvivalKFold's.",
        UndefinedMetricWarning,
        stacklevel=3,
    )
    return float("nan")
