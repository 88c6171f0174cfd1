"""The terms that are linear in the features: ridges, strong features and prior scores."""

from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._training import N_AXES, Training, TrainingView

RIDGE = "ridge"
STRONG = "strong features"
_CANDIDATES = 300
_MAX_CELLS = 20_000_000  # of the candidates' columns; very many patients need few candidates
_CELLS_AT_ONCE = 2_000_000
_EFFECTS = np.linspace(0.005, 2, 400)


def add_ridges(
    training: Training, penalties: Mapping[str, float] | None = None, hyperprior: bool = True
) -> None:
    """Add a ridge term for each view, whose penalty is learned unless ``penalties`` fixes it."""
    omics_prior = (1 + _priors.event_factor(training.cox), _priors.OMICS_RATE)
    for name, view in training.views.items():
        shape, rate = prior = _priors.CLINICAL_GAMMA if name == CLINICAL else omics_prior
        block = Block(view.Z, view.size, (shape / rate) ** 2, prior if hyperprior else (0.0, 0.0))
        if penalties and name in penalties:
            block.theta = view.size / (training.cox.weight.sum() * penalties[name])
            block.prior = None
        training.add(view.term(RIDGE, name, slice(None), 1), block)


def add_strong_features(
    training: Training,
    views: dict[str, TrainingView] | None = None,
    prior_odds: float = _priors.STRONG_ODDS,
) -> None:
    """Let features that stand out escape their view's shrinkage; by default, those of the omics.

    They are a sum of single effects. The idea is that of Wang, Sarkar, Carbonetto and Stephens
    (2020), applied to the Laplace approximation with the other terms integrated out.
    """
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
        score, variance = np.hstack([training.scores(view) for view in views.values()])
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


def add_prior_scores(training: Training, scores: Mapping[str, Floats]) -> None:
    """Add each view's score from other cohorts, averaged over its being relevant or not."""
    shape, rate = _priors.PRIOR_SCORE_GAMMA
    effects = np.append(0, _EFFECTS)
    relevant = special.log_softmax(stats.gamma.logpdf(_EFFECTS, shape, scale=1 / rate))
    for name, weights in scores.items():
        if (view := training.views.get(name)) is None:
            continue
        score, weight = view.Z.dot(weights), training.cox.weight
        if not (spread := float(np.sqrt(weight @ score**2 / (weight @ view.Z.present)))):
            continue
        odds = _priors.PRIOR_ODDS
        if _is_incoherent(view, weights, spread, weight):
            odds /= _priors.INCOHERENT
        log_prior = np.append(-np.log(odds), relevant)
        score /= spread
        fit = training.posterior
        slope = -training.cox.at(fit.risk).gradient @ score
        information = score @ fit.precision_dot(score)
        chance = special.softmax(log_prior + effects * slope - effects**2 * information / 2)
        effect = chance @ effects
        training.prior_trust[name] = float(1 - chance[0])
        training.other_variance += chance @ (effects - effect) ** 2
        training.shift(effect * score, relearn=False)
        at = np.flatnonzero(weights)
        training.add(view.term("prior score", name, at, effect / spread * weights[at]))


def _is_incoherent(view: TrainingView, weights: Floats, spread: float, weight: Floats) -> bool:
    """Say whether scores of many genes ignore how these genes vary together, as shuffled ones do.

    Genes that vary together get alike scores in any real study, so a patient's sum varies far more
    than it would for the same scores in a random order.
    """
    by_gene = view.size / len(weights)
    leading = view.Z.principal_axes(N_AXES, weight)[1][:, 0]
    patients = weight @ view.Z.present
    by_chance = by_gene * (1 + np.sqrt(len(weights) / patients)) ** 2
    correlated = weight @ leading**2 / patients > 2 * by_chance
    many = (weights @ weights) ** 2 > 50 * np.sum(weights**4)
    return bool(correlated and many and spread**2 < 2 * by_gene * (weights @ weights))
