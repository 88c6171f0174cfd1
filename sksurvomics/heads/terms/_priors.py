"""The constants of every term's prior.

A gamma prior (shape, rate) is on the standard deviation of the log hazard that a term adds.
"""

from sksurvomics.cox import PartialLikelihood

CLINICAL_GAMMA = (2.0, 2.0)  # a mean of 1
OMICS_RATE = 8.0  # a mean of 0.125 to 0.25, as the events rise
SPLINE_RATE = 10.0  # a mean of 0 to 0.2

#: Standard deviations of a strong feature's log hazard ratio, equally likely.
STRONG_DEVIATIONS = (0.25, 0.6)
MAX_STRONG_FEATURES = 10

INTERACTION_ODDS = 0.05  # that there is one more to be found
#: Variances of an interaction's term, equally likely, until it is admitted.
INTERACTION_VARIANCES = (0.05, 0.2, 0.8)
INTERACTION_GAMMA = (2.0, 4.0)
MAX_INTERACTIONS = 6

_FEW_EVENTS = 40


def event_factor(cox: PartialLikelihood) -> float:
    """Return a number that rises from 0 to 1 with the events, and is a half at 40.

    A few dozen events can hardly refute a useless term, so its prior starts nearer to 0.
    """
    return 1 / (1 + (_FEW_EVENTS / cox.outcome.n_events) ** 2)
