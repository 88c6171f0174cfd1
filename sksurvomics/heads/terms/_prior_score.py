"""A score from other cohorts, trusted as far as these patients bear it out."""

from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from sksurvomics.cox import Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._training import N_AXES, Training, TrainingView

_EFFECTS = np.linspace(0.005, 2, 400)


def add_prior_scores(training: Training, scores: Mapping[str, Floats]) -> None:
    """Add each view's score, averaged over its being irrelevant and its being relevant."""
    shape, rate = _priors.PRIOR_SCORE_GAMMA
    effects = np.append(0, _EFFECTS)
    relevant = special.log_softmax(stats.gamma.logpdf(_EFFECTS, shape, scale=1 / rate))
    for name, weights in scores.items():
        if (view := training.views.get(name)) is None:
            continue
        score, weight = view.Z.dot(weights), training.cox.weight
        if not (spread := float(np.sqrt(weight @ score**2 / (weight @ view.Z.present)))):
            continue
        odds = _priors.PRIOR_ODDS / (
            _priors.INCOHERENT if _is_incoherent(view, weights, spread, weight) else 1
        )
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
