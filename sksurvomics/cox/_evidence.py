"""The choice of a solver for the posterior, by the shape of the problem."""

from collections.abc import Sequence

from sksurvomics.cox._exact import FeatureSpace, PatientSpace
from sksurvomics.cox._likelihood import PartialLikelihood
from sksurvomics.cox._low_rank import LowRank
from sksurvomics.cox._posterior import Block, Posterior

# Past these sizes, square matrices cost more than the low-rank solver's passes over the data.
MAX_SIDE = 500
_MAX_PRODUCT = 2e10  # patients × features², for one information matrix


def posterior(blocks: Sequence[Block], cox: PartialLikelihood) -> Posterior:
    """Set up the posterior of the blocks' coefficients, which start at 0."""
    n, p = len(cox), sum(block.Z.shape[1] for block in blocks)
    fit: Posterior
    if min(n, p) > MAX_SIDE or (p <= n and n * p**2 > _MAX_PRODUCT):
        fit = LowRank(cox, p, len(blocks))
    else:
        fit = FeatureSpace(cox) if p <= n else PatientSpace(cox)
    for block in blocks:
        fit.add(block)
    return fit
