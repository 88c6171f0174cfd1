"""Decision curves: what is gained by treating the patients whom a model marks as at risk."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from sksurvomics.core.checks import check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.metrics._censoring import population_weights
from sksurvomics.metrics._curves import LifeTable, ratio
from sksurvomics.metrics._inputs import check_horizon, check_probabilities, scored_outcome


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
    risk = (1 - predicted if outcome.cause_of_interest is None else predicted).round(
        12
    )  # 1 - 0.8 is just below 0.2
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
    variance = (share * (1 + odds) * error) ** 2 + per_treated**2 * share * (
        1 - share
    ) / n_effective
    benefit, margin = share * per_treated + 0.0, ndtri((1 + confidence_level) / 2) * variance**0.5
    columns = {
        "net_benefit": benefit,
        "ci_lower": benefit - margin,
        "ci_upper": benefit + margin,
        "treat_all": overall - (1 - overall) * odds,
        "share_treated": share,
    }
    return pd.DataFrame(columns, pd.Index(levels, name="threshold"))
