"""Cox regression that learns how much each view is worth."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.views import CLINICAL, Views, check_view_names
from sksurvomics.cox import Block, Floats, PartialLikelihood, Posterior, posterior
from sksurvomics.heads._linear import Design, LinearHead
from sksurvomics.heads._weights import effective_sets

# Gamma priors (shape, rate) on the spread of log hazard that a view adds: about 1 for the
# clinical columns, and up to 0.25 for an omics view until the data say otherwise.
_CLINICAL_PRIOR = (2.0, 2.0)
_OMICS_RATE = 8.0
_FEW_EVENTS = 40


def openness(cox: PartialLikelihood) -> float:
    """Return a number that rises from 0 to 1 with the events, and scales the priors' hopes.

    A few dozen events can hardly refute a useless term, so they start from a doubtful prior.
    """
    return 1 / (1 + (_FEW_EVENTS / float(cox.weight @ cox.event)) ** 2)


def view_blocks(design: Design, cox: PartialLikelihood) -> dict[str, Block]:
    """Return a block for each view that varies, at its prior mean."""
    blocks, omics_prior = {}, (1 + openness(cox), _OMICS_RATE)
    for view, part in design.slices.items():
        Z = design.Z[:, part]
        if (total := cox.weight @ np.einsum("ij,ij->i", Z, Z)) > 0:
            shape, rate = prior = _CLINICAL_PRIOR if view == CLINICAL else omics_prior
            size = total / cox.weight[design.present[view]].sum()
            blocks[view] = Block(Z, size, (shape / rate) ** 2, prior)
    return blocks


def settled_coefs(fit: Posterior) -> list[Floats]:
    """Return each block's coefficients at the posterior mode."""
    if not fit.settle():
        message = "The Cox fit did not converge; a column may separate early from late events."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return fit.coefs()


class MultiViewCox(LinearHead):
    """Ridge Cox regression with a penalty per view, learned by marginal likelihood.

    A useful view is shrunk little and a useless one much, so thousands of weak features do
    not drown a few strong ones. There is nothing to tune and no inner cross-validation.
    Features keep their relative scales within an omics view, so put ``ViewScaler`` first.

    Parameters
    ----------
    penalties : mapping of str to float, optional
        Penalties to hold fixed, by view, on the scale of ``penalties_``.
    hyperprior : bool, default=True
        Whether a weak prior steadies the penalties, which matters below about 50 events.
        False maximises the plain marginal likelihood.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    max_iter : int, default=30
        Most rounds of penalty updates.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    coef_, mean_ : ndarray of shape (n_features,)
        The risk is ``(x - mean_) @ coef_``, to which a missing view adds nothing.
    penalties_ : dict of str to float
        Each view's ridge penalty, as ``alpha`` of ``PenalizedCox(standardize=False)``; that
        of the clinical view applies to its standardised columns. A constant view has ``inf``.
    theta_ : dict of str to float
        The prior variance of each view's share of the log hazard.
    effective_dof_ : dict of str to float
        Each view's effective degrees of freedom.
    n_iter_ : int
        Rounds taken.

    Notes
    -----
    Only the ratios of sample weights matter: they are rescaled to the effective sample size.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> views = {"signal": ("continuous", 50), "junk": ("noise", 50)}
    >>> X, y = make_cohort(300, views, random_state=0).to_xy("os")
    >>> model = MultiViewCox().fit(X.filter(regex="signal|junk"), y)
    >>> model.penalties_["junk"] > model.penalties_["signal"]
    True
    """

    _parameter_constraints = {
        "penalties": [Mapping, None],
        "hyperprior": ["boolean"],
        "ties": [TIES],
        "max_iter": [COUNT],
        "views": [Mapping, None],
    }

    def __init__(
        self,
        penalties: Mapping[str, float] | None = None,
        *,
        hyperprior: bool = True,
        ties: str = "efron",
        max_iter: int = 30,
        views: Mapping[str, Any] | None = None,
    ):
        self.penalties = penalties
        self.hyperprior = hyperprior
        self.ties = ties
        self.max_iter = max_iter
        self.views = views

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        cox = effective_sets(data, cox)
        fixed, total = self.penalties or {}, cox.weight.sum()
        check_view_names(fixed, data.features, "penalties")
        if not all(0 < value < np.inf for value in fixed.values()):
            raise ValueError("penalties must be positive and finite. Drop a view with SelectViews.")
        design = Design(data, cox.weight, standardize=False, clinical_scale=True)
        blocks = view_blocks(design, cox)
        for view, block in blocks.items():
            if view in fixed:
                block.theta, block.prior = block.size / (total * fixed[view]), None
            elif not self.hyperprior:
                block.prior = (0.0, 0.0)
        coef, self.n_iter_ = np.zeros(design.Z.shape[1]), 1
        if blocks:
            fit = posterior(list(blocks.values()), cox)
            self.n_iter_ = fit.learn(self.max_iter)
            for view, part in zip(blocks, settled_coefs(fit), strict=True):
                coef[design.slices[view]] = part
        self.penalties_ = dict.fromkeys(data.features, np.inf)
        self.theta_, self.effective_dof_ = (dict.fromkeys(data.features, 0.0) for _ in range(2))
        for view, block in blocks.items():
            self.penalties_[view] = float(block.size / (total * block.theta))
            self.theta_[view], self.effective_dof_[view] = float(block.theta), block.dof
        return self._store(design, coef)
