"""A Cox model whose coefficients were found elsewhere."""

from sksurvomics.core.prior import Prior
from sksurvomics.core.views import Views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._linear import Design


class FixedCox(ClosedFormHead):
    """A linear risk with given coefficients. ``fit`` finds only its centre and baseline hazard.

    Parameters
    ----------
    coef : ndarray of shape (n_features,)
        Log hazard ratios per unit of the input.
    prior : Prior, optional
        The prior that the coefficients owe something to, which may rule some patients out.
    """

    def __init__(self, coef: Floats, prior: Prior | None = None):
        self.coef = coef
        self.prior = prior

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        design = Design(data, cox.weight, standardize=False, clinical_scale=False)
        return self._store(design, self.coef[design.positions])
