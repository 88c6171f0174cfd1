"""Deep latent variable path modelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sksurvomics.core.base import BELOW_ONE, COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions
from sksurvomics.nn import NARROW, Batch, Rows, Terms, ViewEncoders, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._factors import Flags, Floats, Paths, association
from sksurvomics.representation._module import (
    RepresentationModule,
    centered,
    inverse_root,
    leading_projector,
)

_NOTHING_NEW = 1e-4  # a factor that keeps less than this share of its variance is dropped


def path_loss(y: Tensor, source: Tensor, targets: Tensor, known: Tensor, paths: Tensor) -> Tensor:
    """Return ``½ Σ_vu P_vu mean_i ‖y_v[i] − T_u[i]‖²``, over the rows that have both."""
    pull = paths / (source @ known.T).clamp(min=1)
    own = (y.square().sum(2) * (pull @ known)).sum()
    other = (targets.square().sum(2) * (pull.T @ source)).sum()
    return (own + other) / 2 - (y.flatten(1) * (pull @ targets.flatten(1))).sum()


def impute_factors(y: Tensor, mask: Tensor, rank: int, n_iterations: int) -> tuple[Tensor, Tensor]:
    """Fill each factor's patients × views matrix at low rank; return it and who is now known."""
    seen = mask.any(1)
    known = (seen[:, None] & mask.any(0)).to(y.dtype)
    gaps = known > mask
    mean = y.sum(1, keepdim=True) / mask.sum(1).clamp(min=1)[:, None, None]
    filled = torch.where(gaps[..., None], mean, y).permute(2, 0, 1)
    # At full rank the reconstruction would return the mean filling.
    count = (seen.sum() - 1).clamp(1, rank)
    for _ in range(n_iterations):
        filled = torch.where(gaps, leading_projector(filled @ filled.mT, count) @ filled, filled)
    return filled.permute(1, 2, 0), known


def _gram_schmidt(moment: Tensor) -> Tensor:
    """Return the triangular map from columns with this moment to orthonormal ones."""
    moment = moment.double()
    squares = moment.diagonal(dim1=1, dim2=2)
    # The floor is relative, because the factors' own scale is only 1/√N.
    cholesky = torch.linalg.cholesky_ex(moment + torch.diag_embed(1e-8 * squares + 1e-30)).L
    identity = torch.eye(moment.shape[1], dtype=moment.dtype, device=moment.device)
    fresh = cholesky.diagonal(dim1=1, dim2=2).square() > _NOTHING_NEW * squares + 1e-20
    return torch.linalg.solve_triangular(cholesky, identity, upper=False).mT * fresh[:, None]


class _Standardize(nn.Module):
    """Batch normalisation with no learned shift, on which views could otherwise agree."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int, momentum: float, epsilon: float):
        super().__init__()
        self.momentum, self.epsilon = momentum, epsilon
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self.started = False

    def forward(self, h: Tensor) -> Tensor:
        if not self.training or len(h) < 2:
            return (h - self.mean) * (self.variance + self.epsilon).rsqrt()
        rate = 1 - self.momentum if self.started else 1.0
        self.started = True
        return nn.functional.batch_norm(
            h, self.mean, self.variance, training=True, momentum=rate, eps=self.epsilon
        )


class DLVPMModule(RepresentationModule):
    """The network of :class:`~sksurvomics.DLVPM`.

    Targets and gradients come from one pass through the encoders. A view's targets are made
    by the other views, so their dropout is independent of its own all the same.
    """

    cohort_specific = ("n_train",)
    paths: Tensor
    n_train: Tensor
    moment: Tensor
    started: Tensor

    def __init__(self, encoders: ViewEncoders, settings: "DLVPM"):
        super().__init__(encoders, settings, bias=False)
        self.zca, paths = settings.orthogonalization == "zca", settings._paths
        self.momentum, self.epsilon = settings.momentum, settings.epsilon
        self.norms = nn.ModuleList(
            _Standardize(width, self.momentum, self.epsilon) for width in encoders.widths.values()
        )
        for projection in self.projections:
            nn.init.normal_(projection.weight)
        self.register_buffer("paths", torch.tensor(paths, dtype=torch.float32))
        self.register_buffer("n_train", torch.tensor(1.0))
        self.register_buffer("moment", self.basis.clone())
        self.register_buffer("started", torch.zeros(len(paths), dtype=torch.bool))

    def hidden(self, batch: Batch) -> list[Tensor]:
        """Return each view's standardised hidden units."""
        return [norm(h) for norm, h in zip(self.norms, super().hidden(batch), strict=True)]

    def terms(self, batch: Batch) -> Terms:
        """Return the path loss; only training changes weights or running statistics."""
        # Running statistics need a first batch to start from.
        views = zip(self.norms, batch.views.values(), strict=True)
        first_batch = any(len(x) > 1 and not norm.started for norm, x in views)
        from_batch = self.training and (self.settings.target_statistics == "batch" or first_batch)
        hidden, mask = self.hidden(batch), self.mask(batch)
        mask = mask * (mask.sum(1, keepdim=True) > 1)
        with torch.no_grad():
            targets, known = self._targets(batch, hidden, mask, from_batch)
        y = self._factors(self.project(batch, hidden) * mask[..., None], mask, self.training)
        y = y * (self._scale(mask) * (y.square().sum(1, keepdim=True) + self.epsilon)).rsqrt()
        return {"loss": path_loss(y, mask, targets, known, self.paths)}

    def _scale(self, mask: Tensor) -> Tensor:
        """Return N/n_v, which turns a sum over the batch into one over the cohort."""
        return (self.n_train / mask.sum(1).clamp(min=1))[:, None, None]

    def _factors(self, y: Tensor, mask: Tensor, from_batch: bool) -> Tensor:
        """Under Moore-Penrose, remove from each factor what the earlier ones explain."""
        if self.zca:
            return y
        fixed = y.detach().double()
        moment = fixed.mT @ fixed if from_batch else self.moment.double()
        orthonormal = _gram_schmidt(moment)
        earlier = (fixed @ orthonormal).to(y.dtype)
        overlap = earlier.mT @ y if from_batch else (orthonormal.mT @ moment).to(y.dtype)
        return (y - earlier @ overlap.triu(1)) * orthonormal.any(1, keepdim=True)

    def _targets(
        self, batch: Batch, hidden: list[Tensor], mask: Tensor, from_batch: bool
    ) -> tuple[Tensor, Tensor]:
        """Return the orthogonal factors that views are pulled towards, and who has them."""
        if self.training and not from_batch:
            hidden = self.eval().hidden(batch)
            self.train()
        raw = self.project(batch, hidden) * mask[..., None]
        y, known = self._factors(raw, mask, from_batch), mask
        if self.settings.missing_strategy == "impute":
            rank, n_iterations = self.settings.imputation_rank, self.settings.imputation_iterations
            y, known = impute_factors(y, mask, rank, n_iterations)
        if self.training:
            squares = self._scale(known) * y.square().sum(1, keepdim=True)
            # Dividing an empty factor by √ε at every step would overflow its weights.
            length = torch.where(squares > self.epsilon, (squares + self.epsilon).sqrt(), 1)
            y, raw = y / length, raw / length
            for projection, divisor in zip(self.projections, length, strict=True):
                projection.weight /= divisor.T
            tracked, rows = (y, known) if self.zca else (raw, mask)
            moment = self._scale(rows) * (tracked.mT @ tracked)
            rate = torch.where(self.started, 1 - self.momentum, 1) * mask.any(1)
            self.moment.lerp_(moment, rate[:, None, None])
            self.started |= mask.any(1)
        if self.zca:
            offset = self.settings.diagonal_offset + self.epsilon
            y = y @ inverse_root(moment if from_batch else self.moment, offset)
        return y, known


# Directions with less variance are dropped: whitening them would magnify new patients' noise.
# A narrow view has few real directions, so far more of its weak ones are such noise.
_EMPTY, _EMPTY_IF_NARROW = 1e-6, 1e-3


def _whitener(z: Tensor, n: Tensor, zca: bool, whiten: bool, empty: Tensor) -> Tensor:
    """Return each view's map from its centred ``z`` to uncorrelated factors of variance 1."""
    covariance = z.mT @ z / n
    deviation = covariance.diagonal(dim1=1, dim2=2).sqrt()
    inverse = torch.where(deviation > 1e-12, 1 / deviation, 0)[..., None]
    if not whiten:
        return torch.diag_embed(inverse[..., 0])
    values, vectors = torch.linalg.eigh(inverse * covariance * inverse.mT)
    kept, floored = (values > empty[:, None])[:, None], values.clamp(min=1e-12)[:, None]
    if zca:
        return inverse * (vectors * kept * floored.rsqrt() @ vectors.mT)
    cholesky = torch.linalg.cholesky(vectors * floored @ vectors.mT)
    spanned = vectors * kept @ vectors.mT
    return inverse * torch.linalg.solve_triangular(cholesky, spanned, upper=False).mT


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

    path_matrix: Paths = None
    orthogonalization: str = "zca"
    whiten: bool | str = "auto"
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
        "order_cutoff": [Interval(Real, 0, 1, closed="right"), None],
        "missing_strategy": [StrOptions({"project", "impute"})],
        "imputation_rank": [COUNT],
        "imputation_iterations": [COUNT],
        "target_statistics": [StrOptions({"batch", "running"})],
        "momentum": [BELOW_ONE],
        "epsilon": [POSITIVE],
        "diagonal_offset": [NON_NEGATIVE],
    }
    _module_class, _usual_lr = DLVPMModule, 1e-3

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.order_cutoff is not None and not (self.order and self.orthogonalization == "zca"):
            raise ValueError("order_cutoff needs order=True and orthogonalization='zca'.")

    def _initialize_module(self, module: DLVPMModule, table: Batch, rows: Rows) -> None:
        module.n_train.fill_(len(rows))

    def _alignment(self, z: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        zca = self.orthogonalization == "zca"
        n = mask.sum(1).clamp(min=1)[:, None, None]
        mean, z = z.sum(1, keepdim=True) / n, centered(z, mask)
        narrow = torch.tensor([len(self.views_[view]) < NARROW for view in self.omics_views_])
        empty = torch.where(narrow, _EMPTY_IF_NARROW, _EMPTY)
        return mean, _whitener(z, n, zca, bool(self.whiten) and not self._has_few(mask), empty)

    def _has_few(self, present: Any) -> bool:
        adapts = self.whiten == "auto" and self.orthogonalization == "zca" and not self.order_cutoff
        return adapts and super()._has_few(present)

    def _ordering(self, between: Floats, may_rotate: bool) -> Floats:
        zca = self.orthogonalization == "zca"
        return super()._ordering(between, may_rotate) if zca else np.eye(len(between))

    def _rotation(self, table: Batch, z: Floats, present: Flags) -> Floats:
        rotation = super()._rotation(table, z, present)
        if self.order_cutoff is None:
            return rotation
        mass = association(z @ rotation, present, self._paths).diagonal().clip(min=0).cumsum()
        return rotation[:, : np.searchsorted(mass, self.order_cutoff * mass[-1]) + 1]
