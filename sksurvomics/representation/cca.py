"""Shared factors by linear algebra alone: the baseline, and the start of every network."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from sksurvomics.core.base import COUNT, POSITIVE, StrOptions
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, Views
from sksurvomics.representation._factors import (
    FactorModel,
    Flags,
    Floats,
    Paths,
    association,
    orthonormal,
    signs,
)
from sksurvomics.representation._ridge import RIDGES, ViewRidge, decompose, observed_omics
from sksurvomics.representation.impute import fit_imputer

_START_RANK = 100  # principal components of each view in the first, joint eigenproblem
_ROUNDS = 3
_OWN_PULL = 1e-6  # gives a view that has no neighbour its principal components


def _joint_start(views: list[ViewRidge], present: Flags, paths: Floats, count: int) -> Floats:
    """Return views × patients × factors, of ridge CCA on the leading principal components."""
    parts = []
    for view, has in zip(views, present, strict=True):
        rank = max(_START_RANK, count)
        parts.append(np.zeros((len(has), len(view.values[:rank])), np.float32))
        parts[-1][has] = view.vectors[:, :rank] * np.sqrt(view.shrinkage(view.ridge)[:rank])
    joint, owner = np.hstack(parts), np.repeat(range(len(views)), [p.shape[1] for p in parts])
    between = (joint.T @ joint) * (paths + paths.T)[np.ix_(owner, owner)]
    leading, found = np.zeros((len(owner), count)), np.linalg.eigh(between)[1][:, ::-1][:, :count]
    leading[:, : found.shape[1]] = found
    return np.array([part @ leading[owner == v] for v, part in enumerate(parts)])


def solve_cca(
    fits: dict[str, ViewRidge],
    present: Flags,
    paths: Floats,
    count: int,
    ridge: Any = "auto",
    weigh_features: bool = True,
) -> dict[str, Floats]:
    """Return each view's features × factors weights, from the results of ``decompose``."""
    paths = paths + _OWN_PULL * np.eye(len(paths))
    views, ridges = list(fits.values()), RIDGES if ridge == "auto" else [ridge]
    # Spare factors keep the features' weights broad, and the kept factors then predict better.
    spare = min(3 * count, 64)
    z = _joint_start(views, present, paths, count + spare)
    targets = [own[has] for own, has in zip(z, present, strict=True)]
    for weighted in [False, True] if weigh_features else [False]:
        for v, view in enumerate(views if weighted else ()):
            view.rescale(view.correlations(targets[v]))
        for round_ in range(_ROUNDS):
            for v, (view, has) in enumerate(zip(views, present, strict=True)):
                pull = np.tensordot(paths[v], z, 1)[has]
                targets[v] = orthonormal(pull - pull.mean(axis=0)) * np.sqrt(len(pull))
                z[v, has] = view.left_out(targets[v], [view.ridge] if round_ else ridges)
    rotation = np.linalg.eigh(association(z, present, paths))[1][:, ::-1][:, :count]
    rotation = rotation * signs([view.x for view in views], z @ rotation, present)
    return {name: fits[name].weights(targets[v] @ rotation) for v, name in enumerate(fits)}


@dataclass(eq=False, repr=False)
class MultiViewCCA(FactorModel):
    """Factors that several omics views share, by ridge canonical correlation analysis.

    Each view's factors are its ridge regression on those of the other views. Leaving one patient
    out at a time chooses each ridge, and keeps a patient from predicting themself. The factors
    come best shared first, and their strongest features rise with them. There is no seed, and no
    need for torch. The outcome is not used. Scale the input with ``ViewScaler`` first.

    Parameters
    ----------
    n_components : int, default=32
        Number of factors.
    path_matrix : list of pairs, mapping, DataFrame, array or None, default=None
        Which views to connect, as in :class:`DLVPM`; all pairs by default.
    ridge : float or "auto", default="auto"
        The penalty, as a multiple of a view's total variance. ``"auto"`` chooses one per view.
    weigh_features : bool, default=True
        Whether to fit a second time, with each feature multiplied by its correlation with the
        first fit's factors. This quietens the features that no other view reflects.
    views : mapping of str to slice or positions, or None, default=None
        The views of an ``X`` whose columns have no prefixes.

    Attributes
    ----------
    weights_ : dict of str to ndarray of shape (n_features, n_components)
        A view's factors are ``(x - means_[view]) @ weights_[view]``.
    means_ : dict of str to ndarray of shape (n_features,)
        Each view's mean in the training data.
    ridge_ : dict of str to float
        Each view's penalty.
    correlations_ : ndarray of shape (n_views, n_views, n_components)
        Same-factor correlations between views in the training data.

    References
    ----------
    Carroll (1968). Generalization of canonical correlation analysis to three or more sets of
    variables. Proceedings of the 76th Convention of the American Psychological Association.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> MultiViewCCA(4).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    n_components: int = 32
    _: KW_ONLY
    path_matrix: Paths = None
    ridge: float | str = "auto"
    weigh_features: bool = True
    views: Mapping[str, slice | Sequence[int]] | None = None

    _parameter_constraints = {
        "n_components": [COUNT],
        "path_matrix": ["array-like", Mapping, None],
        "ridge": [POSITIVE, StrOptions({"auto"})],
        "weigh_features": ["boolean"],
        "views": [Mapping, None],
    }

    def fit(self, X: Features, y: Target | None = None) -> Self:
        """Find the factors.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            At least two omics views, scaled. A patient's missing view is all NaN.
        y : ignored

        Returns
        -------
        self
        """
        data = self._start_fit_on_paths(X, self.path_matrix)
        blocks, present = observed_omics(data)
        present[np.isin(data.omics, self._unlinked_views(present))] = False
        fits, present, paths = decompose(blocks, present, self._paths)
        self._imputer, self.n_components_ = fit_imputer(fits, present), self.n_components
        self.weights_ = solve_cca(
            fits, present, paths, self.n_components, self.ridge, self.weigh_features
        )
        self.means_ = {view: fit.mean for view, fit in fits.items()}
        self.ridge_ = {view: float(fit.ridge) for view, fit in fits.items()}
        self.correlations_ = self._summarise(*self._view_outputs(data))
        return self

    def _view_outputs(self, data: Views) -> tuple[Floats, Flags]:
        z = np.zeros((len(self.omics_views_), len(data), self.n_components_))
        present = np.zeros(z.shape[:2], dtype=bool)
        for v, view in enumerate(self.omics_views_):
            block, has = data.observed(view)
            if view in self.weights_:
                present[v], size = has, 1 + 2**22 // block.shape[1]  # bounds the float64 copy
                for rows in np.split(np.flatnonzero(has), range(size, has.sum(), size)):
                    z[v, rows] = (block[rows] - self.means_[view]) @ self.weights_[view]
        return z, present

    def forward(self, views: Mapping[str, Any], present: Mapping[str, Any]) -> Any:
        """Return the embedding of torch tensors, which ``explain`` differentiates."""
        total: Any = 0
        count: Any = 0
        for view, coef in self.weights_.items():
            x, has = views[view], present[view][:, None]
            total += (x - x.new_tensor(self.means_[view])).where(has, 0) @ x.new_tensor(coef)
            count += has
        return (total / count.clamp(min=1)).where(count > 0, x.new_tensor(self._fallback))
