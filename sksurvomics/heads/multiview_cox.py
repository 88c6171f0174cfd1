"""Cox regression that learns how much each view is worth."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.prior import Prior
from sksurvomics.core.views import check_view_names
from sksurvomics.heads._closed_form import EvidenceHead, Stage
from sksurvomics.heads.terms import add_ridges


@dataclass(eq=False, repr=False)
class MultiViewCox(EvidenceHead):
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
    prior : Prior, optional
        Scores from other cohorts. They are used as far as these patients bear them out.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    max_iter : int, default=30
        Most rounds of penalty updates.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    terms_ : list
        The parts of the risk, each with a ``name``, a ``kind`` and its ``views``.
    prior_trust_ : dict of str to float
        For each view that ``prior`` speaks of, the probability that it applies to these patients.
    mean_ : ndarray of shape (n_features,)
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

    References
    ----------
    van de Wiel, van Nee and Rauschenberger (2021). Fast cross-validation for multi-penalty
    high-dimensional ridge regression. Journal of Computational and Graphical Statistics 30:835.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> views = {"signal": ("continuous", 50), "junk": ("noise", 50)}
    >>> X, y = make_cohort(300, views, random_state=0).to_xy("os")
    >>> model = MultiViewCox().fit(X.filter(regex="signal|junk"), y)
    >>> model.penalties_["junk"] > model.penalties_["signal"]
    True
    """

    penalties: Mapping[str, float] | None = None
    _: KW_ONLY
    hyperprior: bool = True
    prior: Prior | None = None
    ties: str = "efron"
    max_iter: int = 30
    views: Mapping[str, Any] | None = None

    _parameter_constraints = {
        "penalties": [Mapping, None],
        "hyperprior": ["boolean"],
        "prior": [Prior, None],
        "ties": [TIES],
        "max_iter": [COUNT],
        "views": [Mapping, None],
    }

    def _stages(self) -> list[Stage]:
        fixed = self.penalties or {}
        check_view_names(fixed, [view for view in self.views_ if view != "strata"], "penalties")
        if not all(0 < value < np.inf for value in fixed.values()):
            raise ValueError("penalties must be positive and finite. Drop a view with SelectViews.")
        return [
            partial(add_ridges, penalties=fixed, hyperprior=self.hyperprior),
            self._add_prior_scores,
        ]
