"""The network behind every representation, and the matrix functions that its losses share.

``torch.linalg.eigh`` makes a GPU report back to the host. Off the CPU, each function is therefore
found by a fixed number of matrix products.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sksurvomics.nn import Batch, Dropout, MLPEncoder, Terms, ViewEncoders, ViewModule


def centered(z: Tensor, mask: Tensor) -> Tensor:
    """Centre each view of ``z`` over the patients who have it; the others stay zero."""
    mean = z.sum(1, keepdim=True) / mask.sum(1).clamp(min=1)[:, None, None]
    return (z - mean) * mask[..., None]


class CCAEncoder(nn.Module):
    """A view's factors in :class:`~sksurvomics.MultiViewCCA`, beside an MLP that adds to them.

    The MLP reads those factors and the view's principal components. Both are a frozen map of the
    features, so training applies it once, and sets ``reads_scores``.
    """

    axes: Tensor
    offset: Tensor

    def __init__(self, n_features: int, n_factors: int, settings: dict[str, Any]):
        super().__init__()
        count = n_factors + min(settings["n_principal"], n_features)
        self.n_factors, self.reads_scores = n_factors, False
        self.register_buffer("axes", torch.zeros(n_features, count))
        self.register_buffer("offset", torch.zeros(count))
        self.dropout = Dropout(settings["input_dropout"])
        width, depth = settings["width"], settings["depth"] + 1
        self.layers = MLPEncoder(count, width, depth, settings["dropout"], settings["activation"])
        for layer in self.layers:
            if isinstance(layer, nn.Linear):  # torch's smaller default starts almost linear
                nn.init.kaiming_uniform_(layer.weight)

    def scores(self, x: Tensor) -> Tensor:
        """Return the factors, and then the principal components."""
        return x @ self.axes - self.offset

    def forward(self, x: Tensor) -> Tensor:
        """Return the factors, and then the MLP's units."""
        scores = x if self.reads_scores else self.scores(x)
        return torch.cat([scores[:, : self.n_factors], self.layers(self.dropout(scores))], 1)


class RepresentationModule(ViewModule):
    """An encoder and a projection per view, and the frozen map to the shared basis.

    Losses take ``z``, views × patients × components and zero where a view is missing, and
    ``mask``, views × patients and 1 where it is present.

    Parameters
    ----------
    encoders : ViewEncoders
        One encoder per omics view.
    settings : Representation
        An unfitted copy of the estimator, for its parameters and its ``_loss``. A subclass may
        override ``terms`` instead.
    bias : bool, default=True
        Whether the projections have a bias.
    """

    center: Tensor
    basis: Tensor

    def __init__(self, encoders: ViewEncoders, settings: Any, bias: bool = True):
        super().__init__()
        self.encoders, self.settings, n_components = encoders, settings, settings.n_components
        self.projections: Sequence[nn.Linear] = nn.ModuleList(  # type: ignore[assignment]
            nn.Linear(width, n_components, bias) for width in encoders.widths.values()
        )
        n_views = len(encoders.widths)
        self.register_buffer("center", torch.zeros(n_views, 1, n_components))
        self.register_buffer("basis", torch.eye(n_components).repeat(n_views, 1, 1))

    def cca_encoders(self) -> dict[str, CCAEncoder]:
        """Return the encoders that start from the linear factors, by view."""
        encoders = {view: self.encoders[view] for view in self.encoders.widths}
        return {view: part for view, part in encoders.items() if isinstance(part, CCAEncoder)}

    def mask(self, batch: Batch) -> Tensor:
        """Return views × patients: 1 where the patient has the view."""
        return batch.flags(self.encoders.widths, self.basis.dtype)

    def hidden(self, batch: Batch) -> list[Tensor]:
        """Return the input of each projection, for the patients who have the view."""
        return list(self.encoders(batch).values())

    def project(self, batch: Batch, hidden: list[Tensor] | None = None) -> Tensor:
        """Return ``z``, before alignment."""
        hidden = hidden or self.hidden(batch)
        parts = zip(self.encoders.widths, self.projections, hidden, strict=True)
        return torch.stack([batch.spread(view, projection(h)) for view, projection, h in parts])

    def terms(self, batch: Batch) -> Terms:
        """Return the loss, without penalties, and its named terms."""
        return self.settings._loss(self.project(batch), self.mask(batch))

    def loss(self, batch: Batch) -> Terms:
        """Return the terms, with the penalties added to the loss."""
        terms, l1, l2 = self.terms(batch), self.settings.l1, self.settings.l2
        if l1 or l2:
            weights = torch.cat([projection.weight.flatten() for projection in self.projections])
            terms["penalty"] = l1 * weights.abs().sum() + l2 * weights.square().sum()
            terms["loss"] = terms["loss"] + terms["penalty"]
        return terms

    def view_outputs(self, batch: Batch) -> Tensor:
        """Return patients × views × components, in the shared basis."""
        aligned = (self.project(batch) - self.center) @ self.basis
        return (aligned * self.mask(batch)[..., None]).transpose(0, 1)

    def forward(self, batch: Batch) -> Tensor:
        """Return each patient's mean over their views; 0 without any."""
        return self.view_outputs(batch).sum(1) / self.mask(batch).sum(0).clamp(min=1)[:, None]


def inverse_root(matrix: Tensor, offset: float) -> Tensor:
    """Return ``(matrix + offset·I)^(-1/2)`` for a batch of positive semi-definite matrices."""
    if not matrix.is_cpu:
        return _newton_schulz(matrix.double(), offset).to(matrix.dtype)
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * (values.clamp(min=0) + offset).rsqrt()[:, None] @ vectors.mT


def leading_projector(matrix: Tensor, count: int | Tensor) -> Tensor:
    """Return the projection on each positive semi-definite matrix's ``count`` top eigenvectors."""
    if not matrix.is_cpu:
        return _purify(matrix.double(), count).to(matrix.dtype)
    top = torch.linalg.eigh(matrix)[1][..., -int(count) :]
    return top @ top.mT


def _identity(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device).expand_as(matrix)


def _newton_schulz(matrix: Tensor, offset: float) -> Tensor:
    """Run the coupled Newton–Schulz iteration for a square root and its inverse."""
    identity, size = _identity(matrix), torch.linalg.matrix_norm(matrix, keepdim=True)
    # The offset must outweigh float32's rounding, which can make an eigenvalue negative.
    shift = (1e-6 * size).clamp(min=offset)
    root, inverse = (matrix + shift * identity) / (size + shift), identity
    for _ in range(24):  # each multiplies the smallest eigenvalue, 1e-6 at least, by 2.25
        step = torch.baddbmm(identity, inverse, root, beta=1.5, alpha=-0.5)
        root, inverse = root @ step, step @ inverse
    return inverse * (size + shift).rsqrt()


def _purify(matrix: Tensor, count: int | Tensor) -> Tensor:
    """Drive ``count`` eigenvalues to 1 and the rest to 0 (Niklasson's trace correction, 2002)."""
    size = torch.linalg.matrix_norm(matrix, keepdim=True).clamp(min=1e-30)
    x = 0.98 * matrix / size + 0.01 * _identity(matrix)  # eigenvalues well inside (0, 1)
    for _ in range(48):
        excess = x.diagonal(dim1=-2, dim2=-1).sum(-1) - count
        x = x.lerp(x @ x, excess.sign()[..., None, None])  # x² lowers the trace, 2x - x² raises it
    return x
