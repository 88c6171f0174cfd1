"""Calibration of a network's overfitted correction to the linear risk, which is the offset."""

import numpy as np
from scipy.optimize import brentq

from sksurvomics.cox import Floats, PartialLikelihood

_SLOPES = np.geomspace(1e-5, 10, 300)


def posterior_slope(cox: PartialLikelihood, offset: Floats, correction: Floats) -> float:
    """Return the posterior mean of the correction's coefficient, from held-out patients.

    The prior is exponential with mean 1. With a few dozen events the maximum-likelihood slope
    is often negative by chance, which would reverse the ranking.
    """
    loss = np.array([cox.at(offset + slope * correction).loss for slope in _SLOPES])
    log_posterior = np.log(_SLOPES) - _SLOPES - loss  # per unit of log(slope), as the grid is
    return float(np.average(_SLOPES, weights=np.exp(log_posterior - log_posterior.max())))


def as_if_held_out(cox: PartialLikelihood, offset: Floats, correction: Floats) -> Floats:
    """Estimate the corrections that training patients would have had, had they been held out.

    Overfitted risks leave too healthy a risk set at late times, which inflates the baseline
    hazard. To first order, leaving a patient out moves their risk along their own gradient. The
    step is the one that gives these patients a slope of 1, as held-out patients have.
    """
    gradient = cox.at(offset + correction).gradient / cox.weight
    gradient -= np.average(gradient, weights=cox.weight)

    def score(step: float) -> float:
        moved = correction + step * gradient
        return float(cox.at(offset + moved).gradient @ moved)

    if score(0) >= 0:
        return correction
    limit = np.abs(correction).max() / np.abs(gradient).mean()
    return correction + gradient * (brentq(score, 0, limit) if score(limit) > 0 else limit)
