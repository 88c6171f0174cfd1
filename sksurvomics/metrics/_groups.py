"""Whether groups of patients differ in their outcome, and by what hazard ratio."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc

from sksurvomics.core.checks import check_level
from sksurvomics.core.outcome import Outcome, Target
from sksurvomics.core.views import strata_codes
from sksurvomics.cox import PartialLikelihood, coefficient_covariance, newton, unidentified
from sksurvomics.metrics._censoring import Censoring
from sksurvomics.metrics._curves import LifeTable, ratio
from sksurvomics.metrics._estimates import wald_table
from sksurvomics.metrics._inputs import Floats, scored_outcome

_RIDGE = 1e-9  # lets the solver pass over a column that the data say nothing of
_MOST_PIECES = 200_000  # of follow-up after competing events; beyond them, weights are rounded


class LogRankResult(NamedTuple):
    """The result of :func:`logrank_test` or :func:`gray_test`: χ² and its p-value."""

    statistic: float
    pvalue: float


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
    outcome = scored_outcome(y, groups, cause, strata, sample_weight).of_interest
    member = _members(groups, outcome)
    excess, covariance = np.zeros(len(member)), np.zeros((len(member), len(member)))
    outcome = outcome.with_effective_weights()
    for stratum in np.unique(outcome.strata[outcome.weight > 0]):
        rows = (outcome.strata == stratum) & (outcome.weight > 0)
        table = LifeTable(outcome.rows(rows))
        weights = (member * outcome.weight)[:, rows]
        share = np.array([table.total_at_risk(weight) for weight in weights]) / table.at_risk
        excess += weights @ outcome.event[rows] - share @ table.events
        tied = np.minimum(ratio(table.at_risk - table.events, table.at_risk - 1), 1)
        spread = share * table.events * tied
        covariance += np.diag(spread.sum(axis=1)) - spread @ share.T
    if np.ptp(outcome.weight[outcome.weight > 0]):
        covariance = _robust_score(outcome, member)[1]
    return _chi_square(excess, covariance, outcome)


def gray_test(
    y: Target | Outcome,
    groups: ArrayLike,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> LogRankResult:
    """Test whether groups of patients have the same cumulative incidence of a cause.

    This follows Gray (1988), Annals of Statistics 16:1141. His variance allows for neither weights
    nor delayed entry; with those, it is the robust score test of Fine and Gray's model.

    Parameters
    ----------
    y, groups, cause, strata, sample_weight
        As in :func:`logrank_test`.

    Returns
    -------
    LogRankResult
    """
    outcome = scored_outcome(y, groups, cause, strata, sample_weight)
    member = _members(groups, outcome)[:, outcome.weight > 0]
    outcome = outcome.rows(outcome.weight > 0).with_effective_weights()
    if outcome.entry is not None or (outcome.weight != 1).any():
        pieces, row = _subdistribution(outcome)
        return _chi_square(*_robust_score(pieces, member[:, row]), outcome)
    strata_rows = (outcome.strata == stratum for stratum in np.unique(outcome.strata))
    parts = [_gray_score(outcome.rows(rows), member[:, rows]) for rows in strata_rows]
    excess, covariance = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
    return _chi_square(excess, covariance, outcome)


def cox_ratios(
    y: Target | Outcome,
    columns: pd.DataFrame,
    *,
    cause: int | None = None,
    subdistribution: bool = False,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    confidence_level: float = 0.95,
) -> pd.DataFrame:
    """Return the hazard ratios of some numeric columns, in one unpenalised Cox model.

    Parameters
    ----------
    y, cause, strata, sample_weight
        As in :func:`logrank_test`.
    columns : DataFrame
        Numbers, with no blank. Each ratio is per unit, and adjusted for the other columns.
    subdistribution : bool, default=False
        With competing causes, give Fine and Gray's (1999) ratios, which are about the cause's
        incidence, in place of those of its hazard.
    confidence_level : float, default=0.95
        Of Wald's intervals, which are robust ones with weights and for Fine and Gray's ratios.

    Returns
    -------
    DataFrame
        A row per column: ``hazard_ratio``, ``ci_lower``, ``ci_upper`` and ``p_value``. They are NaN
        where the data cannot estimate the ratio.
    """
    check_level(confidence_level)
    outcome = scored_outcome(y, columns, cause, strata, sample_weight)
    Z = columns.to_numpy(np.float64)[outcome.weight > 0]
    if not np.isfinite(Z).all():
        raise ValueError("columns must hold finite numbers, with no blank.")
    outcome = outcome.rows(outcome.weight > 0).with_effective_weights()
    spread = np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), np.inf)
    Z = (Z - Z.mean(axis=0)) / spread
    coef, error = np.full((2, Z.shape[1]), np.nan)
    if Z.size and outcome.of_interest.event.any():
        pieces, row = _subdistribution(outcome) if subdistribution else (outcome.of_interest, ...)
        cox, Z = PartialLikelihood(pieces), Z[row]
        fitted = newton(Z, cox, np.full(Z.shape[1], _RIDGE), tol=1e-6).coef
        known = ~unidentified(Z, cox.at(Z @ fitted)).any(axis=0)
        coef[known] = fitted[known]
        covariance = coefficient_covariance(Z, cox, Z @ fitted, (outcome.weight != 1).any().item())
        error[known] = np.sqrt(covariance.diagonal()[known])
    return wald_table(coef / spread, error / spread, confidence_level).set_axis(columns.columns)


def _members(groups: ArrayLike, outcome: Outcome) -> NDArray[np.bool_]:
    """Return groups × patients."""
    if np.shape(groups) != (len(outcome),) or pd.isna(groups).any():
        raise ValueError(f"groups must hold one label for each of {len(outcome)} patients.")
    codes = strata_codes(groups, len(outcome))
    return codes == np.arange(codes.max() + 1)[:, None]


def _chi_square(excess: Floats, covariance: Floats, outcome: Outcome) -> LogRankResult:
    variances, directions = np.linalg.eigh(covariance)
    if not (informative := variances > 1e-10 * outcome.n_events).any():
        return LogRankResult(np.nan, np.nan)
    statistic = float(np.sum((excess @ directions)[informative] ** 2 / variances[informative]))
    return LogRankResult(statistic, float(chdtrc(informative.sum(), statistic)))


def _robust_score(outcome: Outcome, member: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return each group's excess of events, and its covariance from the patients' own shares."""
    used = outcome.rows(outcome.weight > 0)
    null = PartialLikelihood(used, "breslow").at(np.zeros(len(used)))
    shares = pd.DataFrame(null.score_residuals(member.T[outcome.weight > 0]))
    shares = shares.groupby(used.patients).sum().to_numpy()
    return shares.sum(axis=0), shares.T @ shares


def _gray_score(outcome: Outcome, member: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return each group's excess of events, and its covariance. Arrays are groups × times."""
    table, own = LifeTable(outcome), outcome.of_interest.event
    at_risk = np.array([table.total_at_risk(rows * 1.0) for rows in member])
    events, others = (
        np.array([table.total(1.0 * (rows & kind)) for rows in member])
        for kind in (own, outcome.event & ~own)
    )
    survival = np.cumprod(1 - ratio(events + others, at_risk), axis=1)
    before = np.pad(survival[:, :-1], ((0, 0), (1, 0)), constant_values=1)
    observable = ratio(at_risk, before)  # the patients who would be followed, had none an event
    rises = ratio(events, observable)
    still_free = observable * (1 - np.cumsum(rises, axis=1) + rises)
    total, all_observable = events.sum(axis=0), observable.sum(axis=0)
    excess = events.sum(axis=1) - still_free @ ratio(total, still_free.sum(axis=0))

    rise = total / all_observable  # of the incidence, if it is the same in all groups
    free = 1 - np.cumsum(rise)
    covariance = np.zeros((len(member), len(member)))
    for group, is_own in enumerate(np.eye(len(member))):
        direct = observable * (is_own[:, None] - observable[group] / all_observable)
        so_far = np.cumsum(direct * ratio(rise, free + rise), axis=1)
        later, odds = so_far[:, -1:] - so_far, ratio(free, survival[group])
        untied = 1 - ratio(np.maximum(total - 1, 0), all_observable * before[group] - 1)
        by_event = direct + (1 - odds) * later
        covariance += by_event * ratio(untied * rise, observable[group]) @ by_event.T
        untied = 1 - ratio(np.maximum(others[group] - 1, 0), at_risk[group] - 1)
        by_other = odds * later
        covariance += by_other * ratio(untied * others[group], observable[group] ** 2) @ by_other.T
    return excess, covariance


def _subdistribution(outcome: Outcome) -> tuple[Outcome, NDArray[np.intp]]:
    """Return follow-up in which a competing event leaves a patient at risk, and each piece's row.

    Such a patient's weight falls with the chance that they would still be followed (Geskus 2011).
    """
    own, censoring = outcome.of_interest, Censoring(outcome)
    competing = outcome.event & ~own.event
    entry = np.full(len(own), -1.0) if own.entry is None else own.entry
    parts = [(np.arange(len(own)), entry, own.time, own.weight)]
    for stratum in np.unique(own.strata[competing]):
        rows = np.flatnonzero(competing & (own.strata == stratum))
        ends = np.unique(own.time[own.event & (own.strata == stratum)])
        chance = censoring.chance_before(stratum, ends)
        # One piece serves a run of events between which that chance stays the same.
        last = np.flatnonzero(np.abs(np.diff(chance, append=-1)) > 1e-12)
        step = math.ceil(len(last) / max(_MOST_PIECES // competing.sum(), 20)) or 1
        last = last[::-step][::-1]
        runs = np.append(0, last + 1)
        chance, ends = np.diff(np.append(0, np.cumsum(chance))[runs]) / np.diff(runs), ends[last]
        row, piece = np.nonzero(own.time[rows, None] < ends)
        row, starts = rows[row], np.append(-1, ends)[piece]
        weight = ratio(chance[piece], censoring.chance_before(stratum, own.time[row]))
        starts = np.maximum(starts, own.time[row])
        parts.append((row, starts, ends[piece], own.weight[row] * weight))
    row, entry, time, weight = map(np.concatenate, zip(*parts, strict=True))
    event = own.event[row] & (np.arange(len(row)) < len(own))
    pieces = Outcome(event, time, weight, own.strata[row], entry, patient=own.patients[row])
    return pieces.rows(weight > 0), row[weight > 0]
