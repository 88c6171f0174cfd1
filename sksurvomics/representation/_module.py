"""The network behind every representation: encode, project, align and average."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from sksurvomics.nn import Batch, Terms, ViewEncoders, ViewModule

Objective = Callable[[Tensor, Tensor], Terms]


def centered(z: Tensor, mask: Tensor) -> Tensor:
    """Centre each view of ``z`` over the patients who have it; the others stay zero."""
    mean = z.sum(1, keepdim=True) / mask.sum(1).clamp(min=1)[:, None, None]
    return (z - mean) * mask[..., None]


class RepresentationModule(ViewModule):
    """An encoder and a projection per view, and the frozen map to the shared basis.

    Losses take ``z``, views × patients × components and zero where a view is missing, and
    ``mask``, views × patients and 1 where it is present.

    Parameters
    ----------
    encoders : ViewEncoders
        One encoder per omics view.
    n_components : int
        Size of the projections.
    objective : callable, optional
        The loss terms of ``(z, mask)``. A subclass may override ``terms`` instead.
    l1, l2 : float, default=0
        Penalties on the projection weights.
    bias : bool, default=True
        Whether the projections have a bias.
    """

    center: Tensor
    basis: Tensor
    fallback: Tensor

    def __init__(
        self,
        encoders: ViewEncoders,
        n_components: int,
        objective: Objective | None = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        bias: bool = True,
    ):
        super().__init__()
        self.encoders, self.objective, self.l1, self.l2 = encoders, objective, l1, l2
        self.projections: Sequence[nn.Linear] = nn.ModuleList(  # type: ignore[assignment]
            nn.Linear(width, n_components, bias) for width in encoders.widths.values()
        )
        n_views = len(encoders.widths)
        self.register_buffer("center", torch.zeros(n_views, 1, n_components))
        self.register_buffer("basis", torch.eye(n_components).repeat(n_views, 1, 1))
        self.register_buffer("fallback", torch.zeros(n_components))

    def mask(self, batch: Batch) -> Tensor:
        """Return views × patients: 1 where the patient has the view."""
        return batch.flags(self.encoders.widths, self.basis.dtype)

    def hidden(self, batch: Batch) -> list[Tensor]:
        """Return the input of each projection, for the patients who have the view."""
        return list(self.encoders(batch).values())

    def project(self, batch: Batch, hidden: list[Tensor] | None = None) -> Tensor:
        """Return ``z``, before alignment."""
        parts = zip(
            self.encoders.widths, self.projections, hidden or self.hidden(batch), strict=True
        )
        return torch.stack([batch.spread(view, projection(h)) for view, projection, h in parts])

    def terms(self, batch: Batch) -> Terms:
        """Return the loss, without penalties, and its named terms."""
        assert self.objective is not None
        return self.objective(self.project(batch), self.mask(batch))

    def loss(self, batch: Batch) -> Terms:
        """Return the terms, with the penalties added to the loss."""
        terms = self.terms(batch)
        if self.l1 or self.l2:
            weights = torch.cat([projection.weight.flatten() for projection in self.projections])
            terms["penalty"] = self.l1 * weights.abs().sum() + self.l2 * weights.square().sum()
            terms["loss"] = terms["loss"] + terms["penalty"]
        return terms

    def view_outputs(self, batch: Batch) -> Tensor:
        """Return patients × views × components, in the shared basis."""
        aligned = (self.project(batch) - self.center) @ self.basis
        return (aligned * self.mask(batch)[..., None]).transpose(0, 1)

    def forward(self, batch: Batch) -> Tensor:
        """Return each patient's mean over their views, or the training mean without any."""
        total, count = self.view_outputs(batch).sum(1), self.mask(batch).sum(0)[:, None]
        return torch.where(count > 0, total / count.clamp(min=1), self.fallback)
