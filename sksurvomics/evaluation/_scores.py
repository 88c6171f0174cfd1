"""The scores of one fitted model on one test fold."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import RESERVED, Features, strata_codes
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood
from sksurvomics.evaluation._sample import Sample
from sksurvomics.heads import CauseSpecific, SurvivalHead
from sksurvomics.metrics import (
    brier_score,
    concordance_index,
    cumulative_auc,
    integrated_brier_score,
    predict_incidence,
    predict_risk,
    predict_risk_at,
    predict_survival,
    uno_concordance,
    within_follow_up,
)
from sksurvomics.preprocessing import without_checks

Floats = NDArray[np.float64]


def score_fold(
    model: BaseEstimator, test: Sample, risk: Floats, grid: Floats, horizons: Floats
) -> tuple[dict[str, float | Floats], Floats | None]:
    """Return the scores, and any survival or cumulative incidence at the horizons.

    A score that the fold cannot give, such as an AUC before its first event, is NaN for every
    model alike. ``grid`` holds the times of the integrated Brier score, and ends at tau.
    """
    outcome, cause, unknown = test.outcome, test.cause, np.full(len(horizons), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        scores: dict[str, float | Floats] = {
            "c_index": concordance_index(outcome, risk, cause=cause),
            "uno_c_index": uno_concordance(outcome, risk, grid[-1], cause=cause),
            "integrated_brier": np.nan,
            "auc": unknown,
            "brier": unknown,
        }
        if test.has_intervals:  # a row's covariates do not last until a horizon
            return scores, None
        grid, parts = within_follow_up(grid, outcome), walk(model)
        curves, risk_at = None, risk
        if hasattr(parts.head, "predict_survival_function"):
            X = parts.head_input(test.data.X)
            curves = _curves(parts.head, X, np.concatenate([grid, horizons]), cause)
        if curves is not None:
            on_grid, curves = np.hsplit(curves, [len(grid)])
            scores["integrated_brier"] = _mean_brier(outcome, on_grid, grid, cause)
            scores["brier"] = brier_score(outcome, curves, horizons, cause=cause)
            risk_at = predict_risk_at(parts.head, X, horizons, cause)
        scores["auc"] = cumulative_auc(outcome, risk_at, horizons, cause=cause)
    return scores, curves


def loss_if_omics_shuffled(model: BaseEstimator, test: Sample, c_index: float) -> float:
    """Return how far C falls when patients get one another's omics; 0 if the model ignores it."""
    data = test.data
    if not data.is_frame:
        return np.nan
    # Within strata, since combined cohorts are each on a scale of their own.
    strata, order = strata_codes(data.strata(), len(data)), np.empty(len(data), dtype=np.intp)
    mixed = np.random.default_rng(0).permutation(len(data))
    order[np.argsort(strata, kind="stable")] = mixed[np.argsort(strata[mixed], kind="stable")]
    shuffled = data.X.iloc[order]
    shuffled.index = data.X.index
    own = [at for view in RESERVED for at in data.positions.get(view, ())]
    for position in own:
        shuffled.isetitem(position, data.X.iloc[:, position].array)
    risk = predict_risk(without_checks(model), shuffled)  # the true patients were checked already
    return c_index - concordance_index(test.outcome, risk, cause=test.cause)


def cox_loss(model: BaseEstimator, test: Sample, risk: Floats) -> float | None:
    """Return Efron's loss per event, if the risk is known to be a log hazard ratio."""
    if not isinstance(walk(model).head, SurvivalHead | CauseSpecific):
        return None
    outcome = test.of_interest
    return float(PartialLikelihood(outcome).at(risk).loss / outcome.n_events)


def _curves(head: BaseEstimator, X: Features, times: Floats, cause: int | None) -> Floats | None:
    try:
        if cause is None:
            return predict_survival(head, X, times)
        return predict_incidence(head, X, times, cause)
    except (ValueError, NotImplementedError) as error:
        if isinstance(head, SurvivalHead | CauseSpecific):
            raise
        # Such as Coxnet without a baseline: the method exists, but refuses.
        warnings.warn(f"No Brier score, as the model gave no curves: {error}", stacklevel=1)
        return None


def _mean_brier(outcome: Outcome, curves: Floats, times: Floats, cause: int | None) -> float:
    if not np.ptp(times):
        return brier_score(outcome, curves, times, cause=cause)[0]
    return integrated_brier_score(outcome, curves, times, cause=cause)
