"""Multi-view Cox regression that takes on as much structure as the data support."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.matching import match_views
from sksurvomics.core.views import CLINICAL, Views
from sksurvomics.cox import Floats, PartialLikelihood, Posterior, dot, posterior, sparse_effects
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._bends import Bends
from sksurvomics.heads._interactions import Interaction, add_interactions
from sksurvomics.heads._linear import Design, linear_risk
from sksurvomics.heads._weights import effective_sets
from sksurvomics.heads.multiview_cox import openness, settled_coefs, view_blocks


class AdaptiveCox(SurvivalHead):
    """:class:`MultiViewCox` with bends, strong single features and interactions.

    Each addition has a prior that favours its absence, so the model stays near the plain one
    unless the data ask for more. There is nothing to tune and no randomness. Put
    ``ViewScaler`` first, as the ``auto`` preset does.

    Parameters
    ----------
    bends : bool, default=True
        Whether numeric clinical columns may have piecewise-linear effects.
    sparse : bool, default=True
        Whether a few omics features that stand out may escape their view's shrinkage.
    interactions : bool, default=True
        Whether to look for products: of two views' leading components, or of two features.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    max_iter : int, default=30
        Most rounds of each update of the penalties.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    coef_, mean_ : ndarray of shape (n_features,)
        The linear part of the risk, ``(x - mean_) @ coef_``.
    sparse_coef_ : ndarray of shape (n_features,)
        The share of ``coef_`` that is due to strong single features.
    bends_ : Bends or None
        The clinical columns' departures from a line.
    interactions_ : list of Interaction
        The products found; each names its two ``views``.
    theta_, effective_dof_ : dict of str to float
        As in :class:`MultiViewCox`.
    n_iter_ : int
        Rounds of the first update of the penalties.

    Notes
    -----
    Only the ratios of sample weights matter: they are rescaled to the effective sample size.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X, y = make_cohort(400, interaction=1, random_state=0).to_xy("os")
    >>> len(AdaptiveCox().fit(ViewScaler().fit_transform(X), y).interactions_) > 0
    True
    """

    _parameter_constraints = {
        "bends": ["boolean"],
        "sparse": ["boolean"],
        "interactions": ["boolean"],
        "ties": [TIES],
        "max_iter": [COUNT],
        "views": [Mapping, None],
    }

    def __init__(
        self,
        *,
        bends: bool = True,
        sparse: bool = True,
        interactions: bool = True,
        ties: str = "efron",
        max_iter: int = 30,
        views: Mapping[str, Any] | None = None,
    ):
        self.bends = bends
        self.sparse = sparse
        self.interactions = interactions
        self.ties = ties
        self.max_iter = max_iter
        self.views = views

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        cox = effective_sets(data, cox)
        design = Design(data, cox.weight, standardize=False, clinical_scale=True)
        linear = view_blocks(design, cox)
        self.mean_ = design.to_input(design.mean, scaled=False)
        self.bends_ = self._bends(design, cox) if self.bends and CLINICAL in linear else None
        self.interactions_: list[Interaction] = []
        (coef, strong), self.n_iter_ = np.zeros((2, design.Z.shape[1])), 1
        if linear:
            blocks = list(linear.values())
            if self.bends_ is not None:
                blocks.append(self.bends_.block(self._bend_terms(data)[0], openness(cox)))
            fit = posterior(blocks, cox)
            self.n_iter_ = fit.learn(self.max_iter)
            if self.sparse:
                strong = self._strong_features(design, [v for v in linear if v != CLINICAL], fit)
            found = (
                add_interactions(design, list(linear), fit, self.max_iter)
                if self.interactions
                else []
            )
            parts = iter(settled_coefs(fit))
            for view in linear:
                coef[design.slices[view]] = next(parts)
            if self.bends_ is not None:
                self.bends_.coef *= next(parts)
            self.interactions_ = [Interaction(term, next(parts), design) for term in found]
        self.coef_, self.sparse_coef_ = design.to_input(coef + strong), design.to_input(strong)
        self.theta_ = {v: float(linear[v].theta) if v in linear else 0.0 for v in data.features}
        self.effective_dof_ = {v: linear[v].dof if v in linear else 0.0 for v in data.features}
        return self._risk(data)

    def _bends(self, design: Design, cox: PartialLikelihood) -> Bends | None:
        part, rows = design.slices[CLINICAL], design.present[CLINICAL]
        bends = Bends(
            design.Z[rows, part], design.positions[part], design.scale[part], cox.weight[rows]
        )
        return bends if bends.coef.any() else None

    def _strong_features(self, design: Design, views: list[str], fit: Posterior) -> Floats:
        """Find the strong features, and make their effect the offset of ``fit``."""
        strong, log_odds = np.zeros(design.Z.shape[1]), np.full(design.Z.shape[1], -np.inf)
        for view in views:  # each view is as likely as another to hold one
            part = design.slices[view]
            log_odds[part] = np.log(openness(fit.cox) ** 2 / len(views) / (part.stop - part.start))
        for _ in range(4 if views else 0):
            strong = sparse_effects(design.Z, log_odds, fit, strong)
            before, fit.offset = fit.offset, dot(design.Z, strong)
            fit.learn(self.max_iter)
            if np.std(fit.offset - before) < 0.1:
                break
        return strong

    def _risk(self, data: Views) -> Floats:
        risk = linear_risk(data, self.coef_, self.mean_)
        if self.bends_ is not None:
            risk += self._bend_terms(data)[0].sum(axis=1)
        if self.interactions_:
            centred, present = self._centred(data)
            risk += sum(term.risk(centred, present) for term in self.interactions_)
        return risk

    def risk_gradient(self, X: Any) -> Floats:
        """Return the derivative of each patient's risk in each column.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients, n_features)
            0 for missing views and strata.
        """
        data = match_views(self, X)
        centred, present = self._centred(data)
        gradient = self.coef_ + self.bend_effects(data.X)[1]
        for term in self.interactions_:
            term.add_gradient(centred, gradient)
        for view, rows in present.items():
            gradient[np.ix_(~rows, data.positions[view])] = 0
        return gradient

    def bend_effects(self, X: Any) -> tuple[Floats, Floats]:
        """Return each column's departure from a straight line; the rest of the risk is quadratic.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        values, slopes : ndarray of shape (n_patients, n_features)
        """
        data = match_views(self, X)
        effects = np.zeros((2, *data.X.shape))
        if self.bends_ is not None:
            for effect, terms in zip(effects, self._bend_terms(data), strict=True):
                np.add.at(effect.T, self.bends_.columns, terms.T)
        return effects[0], effects[1]

    def _bend_terms(self, data: Views) -> tuple[Floats, Floats]:
        assert self.bends_ is not None
        block, present = data.observed(CLINICAL)
        within = [data.positions[CLINICAL].tolist().index(at) for at in self.bends_.columns]
        values, slopes = self.bends_.terms(block[:, within] - self.mean_[self.bends_.columns])
        values[~present] = slopes[~present] = 0
        return values, slopes

    def _centred(self, data: Views) -> tuple[Floats, dict[str, Any]]:
        centred, present = np.zeros(data.X.shape), {}
        for view in data.features:
            (block, present[view]), where = data.observed(view), data.positions[view]
            centred[:, where] = np.where(present[view][:, None], block - self.mean_[where], 0)
        return centred, present
