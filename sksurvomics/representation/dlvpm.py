"""Deep latent variable path modelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from sksurvomics.core.base import BELOW_ONE, COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions
from sksurvomics.nn import Batch, Rows, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._dlvpm_module import DLVPMModule
from sksurvomics.representation._module import centered
from sksurvomics.representation._paths import Paths, path_array

# Directions with less variance are dropped: whitening them would magnify new patients' noise.
_EMPTY = 1e-6
# With fewer, whitening and rotation fit the sample: new patients are then predicted worse.
_PATIENTS_PER_FACTOR = 5


def _whitener(z: Tensor, n: Tensor, zca: bool, whiten: bool) -> Tensor:
    """Return each view's map from its centred ``z`` to uncorrelated factors of variance 1."""
    covariance = z.mT @ z / n
    deviation = covariance.diagonal(dim1=1, dim2=2).sqrt()
    inverse = torch.where(deviation > 1e-12, 1 / deviation, 0)[..., None]
    if not whiten:
        return torch.diag_embed(inverse[..., 0])
    values, vectors = torch.linalg.eigh(inverse * covariance * inverse.mT)
    kept, floored = (values > _EMPTY)[:, None], values.clamp(min=1e-12)[:, None]
    if zca:
        return inverse * (vectors * kept * floored.rsqrt() @ vectors.mT)
    cholesky = torch.linalg.cholesky(vectors * floored @ vectors.mT)
    spanned = vectors * kept @ vectors.mT
    return inverse * torch.linalg.solve_triangular(cholesky, spanned, upper=False).mT


def _association(z: Tensor, mask: Tensor, paths: NDArray[np.float64]) -> Tensor:
    """Return the symmetrised, path-weighted sum of the covariances between views."""
    total = z.new_zeros(z.shape[2], z.shape[2])
    for v, u in zip(*np.nonzero(paths), strict=True):
        if (both := mask[v] * mask[u] > 0).sum() > 1:
            total += paths[v, u] * (z[v, both] - z[v, both].mean(0)).T @ z[u, both] / both.sum()
    return (total + total.T) / 2


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class DLVPM(Representation):
    """Deep latent variable path modelling: uncorrelated factors on which connected views agree.

    Each omics view has a network that gives its factors. These are pulled towards the factors of
    the views that the path matrix connects it to. With linear encoders and two views this is
    canonical correlation analysis. The outcome is not used. A patient's embedding is the mean
    over the views that they have. Scale the input with ``ViewScaler`` first.

    Parameters
    ----------
    path_matrix : list of pairs, mapping, DataFrame, array or None
        Which views to connect; all pairs by default. Give ``[("rna", "cnv"), ...]``,
        ``{"rna": ["cnv"]}``, ``{"rna": {"cnv": 0.5}}``, or a matrix whose row view is pulled
        towards its column view. A path runs both ways unless its reverse is stated.
    orthogonalization : {"zca", "moore-penrose"}
        How factors are kept uncorrelated: all together (ZCA whitening), or by removing from each
        its regression on the earlier ones.
    whiten : bool or "auto"
        Whether the final factors are made uncorrelated within each view; False only scales
        them. ``"auto"`` whitens, except for ZCA with no ``order_cutoff`` and fewer than five
        patients per factor. Those factors predict better as they are, and ``order`` sorts
        them without a rotation.
    order : bool
        Whether to rotate ZCA factors so that the best shared comes first. Moore-Penrose
        factors come in the order in which they were extracted.
    order_cutoff : float or None
        Keep the fewest ordered ZCA factors that reach this share of ``association_``.
    missing_strategy : {"project", "impute"}
        Train on observed pairs of views only, or also towards imputed factors.
        Prediction never imputes.
    imputation_rank : int
        Rank of that imputation, at most one less than the number of views.
    imputation_iterations : int
        Rounds of that imputation.
    target_statistics : {"batch", "running"}
        How the factors that a view is pulled towards are standardised: by the batch's own
        statistics, or by running averages in a second pass without dropout.
    momentum : float
        Weight of the past in the running statistics.
    epsilon : float
        Added to variances and norms, to keep divisions finite.
    diagonal_offset : float
        Added to the diagonal of the factors' covariance before whitening.

    Attributes
    ----------
    path_matrix_ : DataFrame
        The paths, by view name. :meth:`view_correlations` gives their correlations.
    association_ : ndarray of shape (n_components,)
        Each factor's path-weighted sum of covariances between views, in the training data.

    References
    ----------
    Ing et al. (2025). Integrating multimodal cancer data using deep latent variable path
    modelling. Nature Machine Intelligence, doi:10.1038/s42256-025-01052-4.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> DLVPM(4, max_epochs=5, random_state=0).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    dropout: float | Mapping[str, float] = 0.5
    lr: float = 1e-3
    path_matrix: Paths = None
    orthogonalization: str = "zca"
    whiten: bool | str = "auto"
    order: bool = True
    order_cutoff: float | None = None
    missing_strategy: str = "project"
    imputation_rank: int = 2
    imputation_iterations: int = 3
    target_statistics: str = "batch"
    momentum: float = 0.95
    epsilon: float = 1e-3
    diagonal_offset: float = 1e-3

    _parameter_constraints = {
        **Representation._parameter_constraints,
        "path_matrix": ["array-like", Mapping, None],
        "orthogonalization": [StrOptions({"zca", "moore-penrose"})],
        "whiten": ["boolean", StrOptions({"auto"})],
        "order": ["boolean"],
        "order_cutoff": [Interval(Real, 0, 1, closed="right"), None],
        "missing_strategy": [StrOptions({"project", "impute"})],
        "imputation_rank": [COUNT],
        "imputation_iterations": [COUNT],
        "target_statistics": [StrOptions({"batch", "running"})],
        "momentum": [BELOW_ONE],
        "epsilon": [POSITIVE],
        "diagonal_offset": [NON_NEGATIVE],
    }

    @property
    def path_matrix_(self) -> pd.DataFrame:
        """The paths, by view name."""
        return pd.DataFrame(self._paths, self.omics_views_, self.omics_views_)

    def _links(self) -> NDArray[np.float64]:
        return path_array(self.path_matrix, self.omics_views_)

    def _build_module(self) -> DLVPMModule:
        if self.order_cutoff is not None and not (self.order and self.orthogonalization == "zca"):
            raise ValueError("order_cutoff needs order=True and orthogonalization='zca'.")
        return DLVPMModule(
            self._build_encoders(self.omics_views_),
            self.n_components,
            self._paths,
            orthogonalization=self.orthogonalization,
            missing_strategy=self.missing_strategy,
            imputation_rank=self.imputation_rank,
            imputation_iterations=self.imputation_iterations,
            target_statistics=self.target_statistics,
            momentum=self.momentum,
            epsilon=self.epsilon,
            diagonal_offset=self.diagonal_offset,
            l1=self.l1,
            l2=self.l2,
        )

    def _initialize_module(self, module: DLVPMModule, table: Batch, rows: Rows) -> None:
        module.n_train.fill_(len(rows))

    def _alignment(self, z: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        zca = self.orthogonalization == "zca"
        n = mask.sum(1).clamp(min=1)[:, None, None]
        mean, z = z.sum(1, keepdim=True) / n, centered(z, mask)
        few = mask.any(0).sum() < _PATIENTS_PER_FACTOR * self.n_components
        as_trained = bool(self.whiten == "auto" and zca and few and self.order_cutoff is None)
        basis = _whitener(z, n, zca, bool(self.whiten) and not as_trained)
        association = _association(z @ basis, mask, self._paths)
        strength = association.diagonal()
        if as_trained and self.order:
            strength, ranking = strength.sort(descending=True, stable=True)
            basis = basis[..., ranking]
        elif zca and self.order:
            strength, rotation = (part.flip(-1) for part in torch.linalg.eigh(association))
            rotation *= rotation.gather(0, rotation.abs().argmax(0, keepdim=True)).sign()
            if self.order_cutoff is not None:
                mass = strength.clamp(min=0).cumsum(0)
                count = int(torch.searchsorted(mass, self.order_cutoff * mass[-1])) + 1
                strength, rotation = strength[:count], rotation[:, :count]
            basis = basis @ rotation
        self.association_ = strength.numpy().copy()
        return mean, basis
