"""Every feature of a view, shrunk by one penalty."""

from collections.abc import Mapping

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._training import Training

RIDGE = "ridge"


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
