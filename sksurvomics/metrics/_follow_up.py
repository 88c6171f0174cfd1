"""Summaries of follow-up itself: its median length, and whether groups differ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from sksurvomics.core.checks import check_level
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import strata_codes
from sksurvomics.cox import PartialLikelihood
from sksurvomics.metrics._curves import LifeTable, ratio
from sksurvomics.metrics._estimates import MetricEstimate
from sksurvomics.metrics._inputs import scored_outcome


class LogRankResult(NamedTuple):
    """The result of :func:`logrank_test`: χ² and its p-value."""

    statistic: float
    pvalue: float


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
    table = LifeTable(replace(outcome, event=~outcome.event, time=length, entry=None, cause=None))
    curve, _, lower, upper = table.estimates(None, table.times, confidence_level)
    median, earliest, latest = (
        float(next(iter(table.times[values <= 0.5 + 1e-12]), np.nan))
        for values in (curve, np.fmin(lower, curve), upper)
    )
    return MetricEstimate(median, earliest, latest, np.nan)


def logrank_test(
    y: Target | Outcome,
    groups: ArrayLike,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> LogRankResult:
    """Test whether groups of patients have the same hazard, allowing for delayed entry.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes. A frame is matched by patient ID to groups that have IDs.
    groups : array of shape (n_patients,)
        Labels.
    cause : int, optional
        The cause of interest, needed if causes compete. The test is of its cause-specific hazard.
    strata : array of shape (n_patients,), optional
        Labels. Patients are compared within each.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights, of which only the ratios matter.

    Returns
    -------
    LogRankResult
        NaN unless two groups are at risk at some event.
    """
    outcome = scored_outcome(y, groups, cause, strata, sample_weight).of_cause(cause or 1)
    if np.shape(groups) != (len(outcome),) or pd.isna(groups).any():
        raise ValueError(f"groups must hold one label for each of {len(outcome)} patients.")
    codes = strata_codes(groups, len(outcome))
    member = codes == np.arange(codes.max() + 1)[:, None]
    excess, covariance = np.zeros(len(member)), np.zeros((len(member), len(member)))
    outcome = outcome.with_effective_weights()
    for stratum in np.unique(outcome.strata[outcome.weight > 0]):
        rows = (outcome.strata == stratum) & (outcome.weight > 0)
        table, weights = (
            LifeTable(outcome.rows(rows)),
            (member * outcome.weight)[:, rows],
        )
        share = np.array([table.total_at_risk(weight) for weight in weights]) / table.at_risk
        excess += weights @ outcome.event[rows] - share @ table.events
        tied = np.minimum(ratio(table.at_risk - table.events, table.at_risk - 1), 1)
        spread = share * table.events * tied
        covariance += np.diag(spread.sum(axis=1)) - spread @ share.T
    if np.ptp(outcome.weight[outcome.weight > 0]):  # the robust score test
        used = outcome.rows(outcome.weight > 0)
        null = PartialLikelihood(used, "breslow").at(np.zeros(len(used)))
        shares = pd.DataFrame(null.score_residuals(member.T[outcome.weight > 0]))
        shares = shares.groupby(used.patients).sum().to_numpy()
        covariance = shares.T @ shares
    variances, directions = np.linalg.eigh(covariance)
    if not (informative := variances > 1e-10 * outcome.n_events).any():
        return LogRankResult(np.nan, np.nan)
    statistic = float(np.sum((excess @ directions)[informative] ** 2 / variances[informative]))
    return LogRankResult(statistic, float(chdtrc(informative.sum(), statistic)))
