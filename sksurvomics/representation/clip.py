"""Contrastive learning: a patient's views should pick each other out of a batch."""

import math
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor, nn

from sksurvomics.core.base import POSITIVE
from sksurvomics.nn import Batch, Terms, ViewEncoders, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._module import RepresentationModule

_MAX_SCALE = 100.0


def clip_loss(z: Tensor, batch: Batch, scale: Tensor | float) -> Tensor:
    """Return the mean cross-entropy of matching a row of one view to its row in another."""
    total, count = z.new_zeros(()), 0
    for (v, first), (u, second) in combinations(enumerate(batch.views), 2):
        rows = batch.positions(first, second)
        if len(rows) > 1:
            logits = (scale * z[v].index_select(0, rows)) @ z[u].index_select(0, rows).T
            total = total - (logits.log_softmax(0) + logits.log_softmax(1)).diagonal().sum()
            count += 2 * len(rows)
    return total / max(count, 1)


class _CLIPModule(RepresentationModule):
    def __init__(self, encoders: ViewEncoders, settings: "CLIP"):
        super().__init__(encoders, settings)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(settings.temperature)))

    def project(self, batch: Batch, hidden: list[Tensor] | None = None) -> Tensor:
        z = super().project(batch, hidden)
        return z * (z.square().sum(-1, keepdim=True) + 1e-7).rsqrt()

    def terms(self, batch: Batch) -> Terms:
        scale = self.log_scale.clamp(max=math.log(_MAX_SCALE)).exp()
        return {"loss": clip_loss(self.project(batch), batch, scale)}


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class CLIP(Representation):
    """Embed views on the unit sphere, near the same patient's other views and far from others'.

    The loss is the mean of ``logsumexp_j A_ij − A_ii`` over ordered pairs of views and the
    patients who have both, where ``A = scale · Z_v Z_uᵀ`` (Radford et al., 2021).

    Parameters
    ----------
    temperature : float
        The learned scale of the similarities starts at 1 / ``temperature``, and is capped at 100.

    References
    ----------
    Radford et al. (2021). Learning transferable visual models from natural language supervision.
    ICML.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> CLIP(4, max_epochs=5, random_state=0).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    temperature: float = 0.5

    _parameter_constraints = {**Representation._parameter_constraints, "temperature": [POSITIVE]}
    _module_class = _CLIPModule
