"""Multi-view Cox regression that takes on as much structure as the data support."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import sksurvomics.heads.terms as terms
from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.prior import Prior
from sksurvomics.core.views import Views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads._closed_form import EvidenceHead, Stage


@dataclass(eq=False, repr=False, kw_only=True)
class AdaptiveCox(EvidenceHead):
    """:class:`MultiViewCox` with splines, strong features, interactions and changing effects.

    Each addition has a prior that favours its absence, so the model stays near the plain one
    unless the data ask for more. There is nothing to tune and no randomness. Put
    ``ViewScaler`` first, as the ``auto`` preset does.

    Parameters
    ----------
    bends : bool, default=True
        Whether numeric clinical columns may have curved effects, as linear splines.
    sparse : bool, default=True
        Whether a few omics features that stand out may escape their view's shrinkage.
    interactions : bool, default=True
        Whether to look for products: of two views' leading components, or of two features.
    time_varying : bool, default=True
        Whether effects may change over follow-up. This changes the curves, and not ``predict``.
    prior : Prior, optional
        Scores from other cohorts. They are used as far as these patients bear them out.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    max_iter : int, default=30
        Most rounds of each update of the penalties.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Training means.
    terms_ : list
        The parts of the risk, each with a ``name``, a ``kind`` and its ``views``.
    prior_trust_ : dict of str to float
        For each view that ``prior`` speaks of, the probability that it applies to these patients.
    theta_, effective_dof_, penalties_ : dict of str to float
        Each view's prior variance, effective degrees of freedom and ridge penalty.
    n_iter_ : int
        Rounds of the first update of the penalties.

    References
    ----------
    van de Wiel, van Nee and Rauschenberger (2021). Fast cross-validation for multi-penalty
    high-dimensional ridge regression. Journal of Computational and Graphical Statistics 30:835.

    Wang, Sarkar, Carbonetto and Stephens (2020). A simple new approach to variable selection in
    regression, with application to genetic fine mapping. JRSS B 82:1273.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X, y = make_cohort(400, interaction=1, random_state=0).to_xy("os")
    >>> len(AdaptiveCox().fit(ViewScaler().fit_transform(X), y).interactions_) > 0
    True
    """

    bends: bool = True
    sparse: bool = True
    interactions: bool = True
    time_varying: bool = True
    prior: Prior | None = None
    ties: str = "efron"
    max_iter: int = 30
    views: Mapping[str, Any] | None = None

    _parameter_constraints = {
        "bends": ["boolean"],
        "sparse": ["boolean"],
        "interactions": ["boolean"],
        "time_varying": ["boolean"],
        "prior": [Prior, None],
        "ties": [TIES],
        "max_iter": [COUNT],
        "views": [Mapping, None],
    }

    def _stages(self) -> list[Stage]:
        wanted: dict[Stage, bool] = {
            terms.add_ridges: True,
            terms.add_spline: self.bends,
            self._add_prior_scores: True,
            terms.add_strong_features: self.sparse,
            terms.add_interactions: self.interactions,
            terms.add_time_effects: self.time_varying,
        }
        return [stage for stage, on in wanted.items() if on]

    @property
    def sparse_coef_(self) -> Floats:
        """The share of ``coef_`` that is due to strong single features."""
        return self._coef(terms.STRONG)

    @property
    def interactions_(self) -> list[terms.Interaction]:
        """The products found; each names its two ``views``."""
        return [term for term in self.terms_ if isinstance(term, terms.Interaction)]


def clinical_null_model(data: Views, cox: PartialLikelihood) -> tuple[Floats, Floats]:
    """Fit :class:`AdaptiveCox`; return its risks, and the columns of all its terms side by side."""
    training = AdaptiveCox(time_varying=False)._train(data, cox)
    columns = [block.Z.take() for block in training.blocks.values()]
    return training.finish(), np.hstack([np.zeros((len(data), 0)), *columns])
