"""A score from other cohorts, trusted as far as these patients bear it out."""

from collections.abc import Mapping

import numpy as np
from scipy import special, stats

from sksurvomics.cox import Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import LinearTerm
from sksurvomics.heads.terms._training import Training

_EFFECTS = np.linspace(0.005, 2, 400)


def add_prior_scores(training: Training, scores: Mapping[str, Floats]) -> None:
    """Add each view's score, averaged over its being irrelevant and its being relevant."""
    shape, rate = _priors.PRIOR_SCORE_GAMMA
    effects = np.append(0, _EFFECTS)
    relevant = special.log_softmax(stats.gamma.logpdf(_EFFECTS, shape, scale=1 / rate))
    log_prior = np.append(special.logit(1 - _priors.PRIOR_RELEVANT), relevant)
    for name, weights in scores.items():
        if (view := training.views.get(name)) is None:
            continue
        score, weight = view.Z.dot(weights), training.cox.weight
        if not (spread := np.sqrt(weight @ score**2 / (weight @ view.Z.present))):
            continue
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
        coef = effect / spread * weights[at] / view.scale[at]
        training.add(LinearTerm("prior score", name, view.positions[at], coef))
