"""The test of whether a treatment's hazard ratio varies between patients.

Each patient contributes their martingale residual, under a model with no such variation, times
their centred arm. The statistic is the Bayes factor for a view's features predicting these, either
a little each or through one strong feature. Randomisation makes each contribution's sign
arbitrary, so flipping signs gives the p-value.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from scipy.special import logsumexp

from sksurvomics.core.outcome import Outcome, as_outcome
from sksurvomics.core.views import CLINICAL, SEPARATOR, STRATA, Views, parse_views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads import AdaptiveCox

_FLIPS, _COLUMNS_AT_ONCE = 2000, 2000
# Prior variances of the log hazard ratio: over the patients, and per unit of one strong feature.
_SPREAD, _STRONG = 0.2, 0.25
_CLINICAL_ODDS = 1 / 3  # against an omics view; clinical columns can also be tested by name


def variation_test(
    scaled: Views, outcome: Outcome, arm: NDArray[np.intp], seed: int
) -> pd.DataFrame:
    """Return a p-value for each view of the scaled baseline data, and for all together."""
    # With a baseline for each arm, an average effect that fades is not taken for variation.
    X = scaled.X.assign(**{f"{STRATA}{SEPARATOR}randomised arm": arm})
    by_arm = as_outcome(outcome, strata=parse_views(X).strata())
    risk = AdaptiveCox(interactions=False, time_varying=False).fit(X, by_arm).predict(X)
    null = PartialLikelihood(by_arm).at(risk)
    # Events fall unequally on the arms, and more so at low risk: centre the arm among the events.
    known = np.column_stack([np.eye(outcome.strata.max() + 1)[outcome.strata], risk])
    root = np.sqrt(null.expected)
    centred = arm - known @ np.linalg.lstsq(known * root[:, None], arm * root)[0]
    shares, information = -null.gradient * centred, null.expected * centred**2

    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (_FLIPS, len(arm)))
    signs[0] = 1
    log_factors, odds = {}, []
    for view in scaled.features:
        Z, present = scaled.filled(view)
        Z[present] -= information @ Z / max(information @ present, 1e-300)
        if size := float(np.einsum("ij,ij", Z, Z)) / max(present.sum(), 1):
            Z *= shares[:, None].astype(Z.dtype)
            log_factors[view] = np.logaddexp(_spread(Z, signs, size), _strong(Z, signs)) - np.log(2)
            odds.append(_CLINICAL_ODDS if view == CLINICAL else 1.0)
    table = pd.DataFrame({"pvalue": {view: _pvalue(f) for view, f in log_factors.items()}})
    table["pvalue_adjusted"] = stats.false_discovery_control(table.pvalue)
    table["n_features"] = [len(scaled.positions[view]) for view in table.index]
    overall = np.nan
    if log_factors:
        chances = np.array(odds)[:, None] / sum(odds)
        overall = _pvalue(logsumexp(list(log_factors.values()), axis=0, b=chances))
    table.loc["all"] = overall, overall, table.n_features.sum()
    return table.astype({"n_features": int}).rename_axis("view")


def _spread(Z: NDArray[Any], signs: NDArray[Any], size: float) -> Floats:
    """Return each flip's log Bayes factor for a small effect of every column."""
    wide = Z.shape[1] > len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    values = values.clip(0).astype(np.float64)
    squares = (signs @ vectors) ** 2 * values if wide else (signs @ (Z @ vectors)) ** 2
    return _log_factor(squares, values, _SPREAD / size).sum(axis=1)


def _strong(Z: NDArray[Any], signs: NDArray[Any]) -> Floats:
    """Return each flip's log Bayes factor for a large effect of any one column."""
    parts = (Z[:, at : at + _COLUMNS_AT_ONCE] for at in range(0, Z.shape[1], _COLUMNS_AT_ONCE))
    sums = [
        logsumexp(_log_factor((signs @ part) ** 2, np.square(part).sum(axis=0), _STRONG), axis=1)
        for part in parts
    ]
    return logsumexp(sums, axis=0) - np.log(Z.shape[1])


def _log_factor(squared_score: NDArray[Any], variance: NDArray[Any], prior: float) -> Floats:
    return (prior * squared_score / (1 + prior * variance) - np.log1p(prior * variance)) / 2


def _pvalue(log_factors: Floats) -> float:
    """Return the share of flips that reach the observed factor, which is the first.

    The factor's mean over all flips is at most 1, so its inverse bounds a very small p-value.
    """
    share = np.mean(log_factors >= log_factors[0] - 1e-6)
    return float(min(share, np.exp(-max(log_factors[0], 0))))
