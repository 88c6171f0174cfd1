"""A few strong features on top of a ridge fit, as a sum of single effects.

The idea is that of Wang, Sarkar, Carbonetto and Stephens (2020), applied to the Laplace
approximation of the Cox likelihood with the ridge terms integrated out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.cox._evidence import Posterior
from sksurvomics.cox._likelihood import Floats
from sksurvomics.cox._ridge import dot

_EFFECTS = 10
_CANDIDATES = 300
_VARIANCES = np.array([[0.25], [0.6]]) ** 2  # of a strong feature's log hazard ratio


def marginal_scores(Z: NDArray[Any], fit: Posterior) -> tuple[Floats, Floats]:
    """Return each column's score against the fit's residuals, and a bound on its variance."""
    likelihood = fit.cox.at(fit.risk)
    variance = np.einsum("i,ij,ij->j", likelihood.expected.astype(Z.dtype), Z, Z)
    return -dot(Z.T, likelihood.gradient), variance + 1e-12


def sparse_effects(Z: NDArray[Any], log_odds: Floats, fit: Posterior, coef: Floats) -> Floats:
    """Return the posterior mean of the strong effects, given that ``fit`` has ``coef`` as offset.

    Each of a few effects falls on column j with prior odds ``exp(log_odds[j])`` against falling
    nowhere, so that a feature counts only as far as it stands out among its view's.
    """
    score, variance = marginal_scores(Z, fit)
    promise = log_odds + (score + variance * coef) ** 2 / variance / 2
    chosen = np.argsort(-promise, kind="stable")[:_CANDIDATES]
    chosen = np.union1d(chosen, np.flatnonzero(coef))
    columns = np.ascontiguousarray(Z[:, chosen], dtype=np.float64)
    precision = columns.T @ fit.precision_dot(columns)
    score = score[chosen] + precision @ coef[chosen]
    spread = 1 + _VARIANCES * np.maximum(precision.diagonal(), 0)
    prior = log_odds[chosen] - np.log(spread) / 2 - np.log(len(_VARIANCES))
    effects = np.zeros((_EFFECTS, len(chosen)))
    for _ in range(10):
        for effect in effects:
            left = score - precision @ (effects.sum(axis=0) - effect)
            size = left * _VARIANCES / spread
            log_weight = prior + left * size / 2
            top = max(log_weight.max(), 0)
            weight = np.exp(log_weight - top)
            effect[:] = (weight * size).sum(axis=0) / (weight.sum() + np.exp(-top))
    coef = np.zeros(Z.shape[1])
    coef[chosen] = effects.sum(axis=0)
    return coef
