"""DLVPM's training step: rescale, orthogonalise, and pull each view towards its neighbours."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvomics.nn import Batch, Terms, ViewEncoders
from sksurvomics.representation._module import RepresentationModule
from sksurvomics.representation._spectral import inverse_root, leading_projector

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
    by the other views, so their dropout is independent of its own all the same. The parameters
    are those of the estimator.
    """

    cohort_specific = ("n_train",)
    paths: Tensor
    n_train: Tensor
    moment: Tensor
    started: Tensor

    def __init__(
        self,
        encoders: ViewEncoders,
        n_components: int,
        paths: NDArray[np.float64],
        *,
        orthogonalization: str,
        missing_strategy: str,
        imputation_rank: int,
        imputation_iterations: int,
        target_statistics: str,
        momentum: float,
        epsilon: float,
        diagonal_offset: float,
        l1: float,
        l2: float,
    ):
        super().__init__(encoders, n_components, l1=l1, l2=l2, bias=False)
        self.zca = orthogonalization == "zca"
        self.impute = missing_strategy == "impute"
        self.imputation = imputation_rank, imputation_iterations
        self.batch_targets = target_statistics == "batch"
        self.momentum, self.epsilon, self.offset = momentum, epsilon, diagonal_offset + epsilon
        self.norms = nn.ModuleList(
            _Standardize(width, momentum, epsilon) for width in encoders.widths.values()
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
        from_batch = self.training and (self.batch_targets or first_batch)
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
        if self.impute:
            y, known = impute_factors(y, mask, *self.imputation)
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
            y = y @ inverse_root(moment if from_batch else self.moment, self.offset)
        return y, known
