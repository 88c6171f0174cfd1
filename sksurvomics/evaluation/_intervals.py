"""A model's scores on one set of new patients, each with its interval."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from sksurvomics.core.outcome import Outcome
from sksurvomics.cox import Floats
from sksurvomics.metrics import (
    MetricEstimate,
    Pairs,
    brier_score,
    cumulative_auc,
    uno_concordance,
    with_interval,
)

UNKNOWN = MetricEstimate(np.nan, np.nan, np.nan, np.nan)
N_RESAMPLES = 200  # enough for a standard error, which is all that they give

_SMALL_COHORT = 2000  # patients, who are resampled whole
_AMPLE = 100  # events before each time, and patients followed beyond it, in a smaller resample


def c_index(outcome: Outcome, risk: Floats, cause: int | None, level: float) -> MetricEstimate:
    """Return Harrell's C, with the infinitesimal jackknife's standard error."""
    estimate, influence = _concordance(Pairs(outcome, cause), risk)
    return _interval(
        estimate, float(np.linalg.norm(influence)), _count(outcome, cause), level, "logit"
    )


def gain_in_c(
    outcome: Outcome, risk: Floats, rival: Floats, cause: int | None, level: float
) -> tuple[MetricEstimate, float]:
    """Return the paired difference in Harrell's C, and its two-sided p-value."""
    pairs, n_events = Pairs(outcome, cause), _count(outcome, cause)
    (ours, our_part), (theirs, their_part) = (_concordance(pairs, r) for r in (risk, rival))
    gain, error = ours - theirs, float(np.linalg.norm(our_part - their_part))
    pvalue = 2 * stdtr(n_events - 1, -abs(gain) / error) if error > 1e-12 else np.nan
    return _interval(gain, error, n_events, level, "identity"), float(pvalue)


def weighted_scores(
    outcome: Outcome,
    risk: Floats,
    risk_at: Floats,
    curves: Floats | None,
    times: Floats,
    tau: float,
    cause: int | None,
    level: float,
    seed: int,
) -> tuple[MetricEstimate, list[MetricEstimate], list[MetricEstimate]]:
    """Return Uno's C, and the AUC and Brier score at each time.

    Their standard errors come from a bootstrap, in which censoring is estimated anew.
    """

    def scores(rows: NDArray[np.intp], copies: Floats) -> Floats:
        drawn, found = replace(outcome.rows(rows), weight=copies), np.full(shape, np.nan)
        found[0] = uno_concordance(drawn, risk[rows], tau, cause=cause)
        if len(times):
            found[1] = cumulative_auc(drawn, risk_at[rows], times, cause=cause)
        if len(times) and curves is not None:
            found[2] = brier_score(drawn, curves[rows], times, cause=cause)
        return found

    n, shape = len(outcome), (3, max(len(times), 1))
    counts = [_count(outcome, cause, time) for time in times]
    # An error shrinks as the root of the size, so smaller resamples of a large cohort will do.
    scarcest = min(
        *counts, _count(outcome, cause, tau), int(np.sum(outcome.time > max([tau, *times])))
    )
    size = int(np.clip(n * _AMPLE / max(scarcest, 1), min(n, _SMALL_COHORT), n))
    order = np.lexsort((risk, outcome.event, outcome.time))  # so that the rows' order is no matter
    rng, resampled = np.random.default_rng(seed), []
    for _ in range(N_RESAMPLES):
        rows, copies = np.unique(rng.integers(n, size=size), return_counts=True)
        resampled.append(scores(order[rows], copies.astype(np.float64)))
    errors = np.nanstd(resampled, axis=0, ddof=1) * np.sqrt(size / n)
    estimates = scores(order, np.ones(n))
    auc, brier = (
        [_interval(estimates[m, k], errors[m, k], n, level, "logit") for k, n in enumerate(counts)]
        for m in (1, 2)
    )
    uno = _interval(estimates[0, 0], errors[0, 0], _count(outcome, cause, tau), level, "logit")
    return uno, auc, brier


def _concordance(pairs: Pairs, risk: Floats) -> tuple[float, Floats]:
    concordant, total = pairs.count(ranks := pairs.ranks(risk))
    return (concordant / total, pairs.influence(ranks)) if total else (np.nan, risk * np.nan)


def _count(outcome: Outcome, cause: int | None, time: float = np.inf) -> int:
    return int(np.count_nonzero(outcome.of_cause(cause or 1).event & (outcome.time <= time)))


def _interval(estimate: float, error: float, n: int, level: float, scale: str) -> MetricEstimate:
    """Use Student's t, since a standard error that rests on ``n`` events is itself uncertain."""
    quantile = (1 + level) / 2
    wider = stdtrit(n - 1, quantile) / ndtri(quantile)
    found = with_interval(np.float64(estimate), error * wider, level, scale)
    return found._replace(standard_error=error)
