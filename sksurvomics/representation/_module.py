"""The network behind every representation: encode, project, align and average."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sksurvomics.nn import Batch, ViewEncoders, ViewModule

Objective = Callable[[Tensor, Tensor], dict[str, Any]]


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

    used: Tensor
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
        self.projections: Any = nn.ModuleList(
            nn.Linear(width, n_components, bias) for width in encoders.widths.values()
        )
        n_views = len(encoders.widths)
        self.register_buffer("used", torch.ones(n_views, dtype=torch.bool))
        self.register_buffer("center", torch.zeros(n_views, 1, n_components))
        self.register_buffer("basis", torch.eye(n_components).repeat(n_views, 1, 1))
        self.register_buffer("fallback", torch.zeros(n_components))

    def mask(self, batch: Batch) -> Tensor:
        """Return views × patients: 1 where the patient has a view that the model uses."""
        present = torch.stack([batch.present[view] for view in self.encoders.widths])
        return (present & self.used[:, None]).to(self.basis.dtype)

    def hidden(self, batch: Batch) -> list[Tensor]:
        """Return the input of each projection, for the patients who have the view."""
        return list(self.encoders(batch).values())

    def project(self, batch: Batch, hidden: list[Tensor] | None = None) -> Tensor:
        """Return ``z``, before alignment."""
        parts = zip(
            self.encoders.widths, self.projections, hidden or self.hidden(batch), strict=True
        )
        z = torch.stack([batch.spread(view, projection(h)) for view, projection, h in parts])
        return z * self.used[:, None, None]

    def terms(self, batch: Batch) -> dict[str, Any]:
        """Return the loss, without penalties, and its named terms."""
        assert self.objective is not None
        return self.objective(self.project(batch), self.mask(batch))

    def loss(self, batch: Batch) -> dict[str, Any]:
        """Return the terms, with the penalties added to the loss."""
        terms = self.terms(batch)
        if self.l1 or self.l2:
            weights = torch.cat([projection.weight.flatten() for projection in self.projections])
            terms["penalty"] = self.l1 * weights.abs().sum() + self.l2 * weights.square().sum()
            terms["loss"] = terms["loss"] + terms["penalty"]
        return terms

    def align(self, z: Tensor, mask: Tensor) -> Tensor:
        """Move every view to the shared basis."""
        return (z - self.center) @ self.basis * mask[..., None]

    def average(self, z: Tensor, mask: Tensor) -> Tensor:
        """Return each patient's mean over their views, or the training mean without any."""
        count = mask.sum(0)[:, None]
        return torch.where(count > 0, z.sum(0) / count.clamp(min=1), self.fallback)

    def view_outputs(self, batch: Batch) -> Tensor:
        """Return patients × views × components, in the shared basis."""
        return self.align(self.project(batch), self.mask(batch)).transpose(0, 1)

    def forward(self, batch: Batch) -> Tensor:
        """Return the patient embedding."""
        return self.average(self.view_outputs(batch).transpose(0, 1), self.mask(batch))
