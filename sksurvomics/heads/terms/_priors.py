"""The constants of every term's prior.

A gamma prior (shape, rate) is on the standard deviation of the log hazard that a term adds.
"""

import numpy as np

from sksurvomics.cox import Floats, PartialLikelihood

CLINICAL_GAMMA = (2.0, 2.0)  # a mean of 1
OMICS_RATE = 8.0  # a mean of 0.125 to 0.25, as the events rise
SPLINE_RATE = 10.0  # a mean of 0 to 0.2

#: Standard deviations of a strong feature's log hazard ratio, equally likely.
STRONG_DEVIATIONS = (0.25, 0.6)
#: That each of the effects exists. Higher odds let chance findings decide a small cohort's risks.
STRONG_ODDS = 0.02
MAX_STRONG_FEATURES = 10

INTERACTION_ODDS = 0.05  # that there is one more to be found
#: Variances of an interaction's term, equally likely, until it is admitted.
INTERACTION_VARIANCES = (0.05, 0.2, 0.8)
INTERACTION_GAMMA = (2.0, 4.0)
MAX_INTERACTIONS = 6

#: That some view's effect changes over time; and that another's does, once one is found.
TIME_ODDS = (0.25, 2.0)
TIME_VARIANCES = (0.01, 0.04, 0.15)
TIME_GAMMA = (2.0, 10.0)

#: The gamma prior on what a view adds by modifying a treatment's effect.
MODIFIER_GAMMA = (2.0, 8.0)
CLINICAL_MODIFIER_ODDS = 1 / 3  # that the clinical columns together modify it
MODIFIER_VARIANCES = (0.01, 0.04, 0.15)  # of what they then add, equally likely
MODIFIER_ODDS = 0.1  # that each of the strong modifiers exists, so that about one is expected
TREATMENT_VARIANCE = 25.0  # of the average log hazard ratio, which is then hardly shrunk

PRIOR_ODDS = 0.6  # that scores from elsewhere apply to these patients
INCOHERENT = 10  # divides those odds, for scores that ignore how the genes vary together
#: If they do, the gamma prior on the log hazard ratio per standard deviation of the prior score.
PRIOR_SCORE_GAMMA = (8.0, 24.0)

_FEW_EVENTS = 40


def event_factor(cox: PartialLikelihood) -> float:
    """Return a number that rises from 0 to 1 with the events, and is a half at 40.

    A few dozen events can hardly refute a useless term, so its prior starts nearer to 0.
    """
    return 1 / (1 + (_FEW_EVENTS / cox.outcome.n_events) ** 2)


def true_signal_log_prior(deviation: Floats, n_views: int, strong_variance: float) -> Floats:
    """Return the log density, for intervals only, of the spread of risk that a view truly carries.

    All views together are taken to carry a variance of about 1, learnable or not. Once a few strong
    features explain much, little is taken to be spread over the rest.
    """
    mean_variance = 1 / n_views / (1 + (strong_variance / 0.08) ** 2)
    return 3 * np.log(deviation) - 2 * deviation**2 / mean_variance
