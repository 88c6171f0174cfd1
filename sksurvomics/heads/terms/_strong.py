"""A few strong features on top of the ridge terms, as a sum of single effects.

The idea is that of Wang, Sarkar, Carbonetto and Stephens (2020), applied to the Laplace
approximation of the Cox likelihood with the other terms integrated out.
"""

import numpy as np

from sksurvomics.cox import Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._training import Training, TrainingView

STRONG = "strong features"
_CANDIDATES = 300
_MAX_CELLS = 20_000_000  # of the candidates' columns; very many patients need few candidates
_CELLS_AT_ONCE = 2_000_000


def add_strong_features(
    training: Training,
    views: dict[str, TrainingView] | None = None,
    prior_odds: float = _priors.STRONG_ODDS,
) -> None:
    """Let features that stand out escape their view's shrinkage; by default, those of the omics."""
    views = training.omics if views is None else views
    if not views:
        return
    widths = np.array([len(view.positions) for view in views.values()])
    edges = np.cumsum(widths)[:-1]
    # Each view is as likely as another to hold one.
    odds = prior_odds * _priors.event_factor(training.cox) ** 2 / len(views) / widths
    log_odds = np.repeat(np.log(odds), widths)
    count = int(np.clip(_MAX_CELLS // len(training.cox), 30, _CANDIDATES))
    coef = np.zeros(widths.sum())
    for _ in range(4):
        score, variance = map(
            np.concatenate, zip(*map(training.scores, views.values()), strict=True)
        )
        promise = log_odds + (score + variance * coef) ** 2 / variance / 2
        chosen = coef != 0
        chosen[np.argsort(-promise, kind="stable")[:count]] = True
        parts = zip(views.values(), np.split(chosen, edges), strict=True)
        columns = np.hstack([view.Z.take(part) for view, part in parts], dtype=np.float64)
        batches = np.array_split(columns, min(columns.size // _CELLS_AT_ONCE + 1, 30), axis=1)
        precision = np.hstack([columns.T @ training.posterior.precision_dot(b) for b in batches])
        before = coef[chosen]
        score = score[chosen] + precision @ before
        means, squares = _single_effects(score, precision, log_odds[chosen])
        coef[chosen] = means.sum(axis=0)
        training.shift(change := columns @ (coef[chosen] - before))
        if np.std(change) < 0.1:
            break
    spread = np.einsum("ij,ij->j", columns, columns) @ squares - np.sum((columns @ means.T) ** 2)
    training.other_variance += max(float(spread), 0) / len(columns)
    training.strong_variance += float(np.var(columns @ coef[chosen]))
    for (name, view), part in zip(views.items(), np.split(coef, edges), strict=True):
        if len(at := np.flatnonzero(part)):
            training.add(view.term(STRONG, name, at, part[at]))


def _single_effects(score: Floats, precision: Floats, log_odds: Floats) -> tuple[Floats, Floats]:
    """Fit a few effects, each of which falls on one column or nowhere.

    Returns their posterior means, effects × columns, and each column's summed second moments.
    """
    variances = np.array(_priors.STRONG_DEVIATIONS)[:, None] ** 2
    spread = 1 + variances * np.maximum(precision.diagonal(), 0)
    prior = log_odds - np.log(spread) / 2 - np.log(len(variances))
    effects = np.zeros((_priors.MAX_STRONG_FEATURES, len(score)))
    squares = np.zeros_like(effects)
    for _ in range(10):
        for effect, square in zip(effects, squares, strict=True):
            left = score - precision @ (effects.sum(axis=0) - effect)
            size = left * variances / spread
            log_weight = prior + left * size / 2
            top = max(log_weight.max(), 0)
            weight = np.exp(log_weight - top)
            weight /= weight.sum() + np.exp(-top)
            effect[:] = (weight * size).sum(axis=0)
            square[:] = (weight * (size**2 + variances / spread)).sum(axis=0)
    return effects, squares.sum(axis=0)
