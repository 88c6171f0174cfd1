"""Joint embedding with a sketched test for an isotropic Gaussian."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sksurvomics.core.base import COUNT, SHARE
from sksurvomics.nn import Batch, Terms, ViewEncoders, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._module import RepresentationModule, centered


def prediction_loss(z: Tensor, mask: Tensor) -> Tensor:
    """Return the mean squared distance of a view from the patient's mean over views."""
    deviation = centered(z.transpose(0, 1), mask.T)
    return deviation.square().sum() / (mask.sum().clamp(min=1) * z.shape[2])


class _Characteristic(torch.autograd.Function):
    """Weighted means over patients of ``cos(τx)`` and ``sin(τx)``, for each point τ.

    Left to autograd, the backward pass computes both again, and a whole fit takes 13% longer.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, points: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        angles = points * x
        cos, sin = angles.cos(), angles.sin_()
        ctx.save_for_backward(cos, sin, points, weight)
        return weight @ cos, weight @ sin

    @staticmethod
    def backward(ctx: Any, real: Tensor, imaginary: Tensor) -> Any:
        cos, sin, points, weight = ctx.saved_tensors
        gradient = torch.zeros_like(cos[0])
        for c, s, of_sin, of_cos in zip(cos, sin, points * imaginary, -points * real, strict=True):
            gradient.addcmul_(c, of_sin).addcmul_(s, of_cos)
        return gradient * weight.mT, None, None


def sigreg(z: Tensor, mask: Tensor, directions: Tensor) -> Tensor:
    """Return the mean Epps–Pulley statistic of the views along the columns of ``directions``."""
    # The trapezoid rule on 17 points in [−5, 5]: the integrand is even, and 0 at 0.
    step = 5 / 8
    points = step * torch.arange(1, 9, dtype=z.dtype, device=z.device).view(-1, 1, 1, 1)
    gaussian = torch.exp(-points.square() / 2)
    weights = 2 * step * gaussian
    weights[-1] /= 2

    n = mask.sum(1)
    mean = (mask / n.clamp(min=1)[:, None])[:, None]
    real, imaginary = _Characteristic.apply(z @ (directions / directions.norm(dim=0)), points, mean)
    distance = (((real - gaussian).square() + imaginary.square()) * weights).sum(0)
    return n @ distance.mean((1, 2)) / (n > 0).sum().clamp(min=1)


class _LeJEPAModule(RepresentationModule):
    fixed_directions: Tensor

    def __init__(self, encoders: ViewEncoders, settings: "LeJEPA"):
        super().__init__(encoders, settings)
        self.weight = settings.sigreg_weight
        directions = torch.randn(settings.n_components, settings.n_slices)
        self.register_buffer("fixed_directions", directions)

    def terms(self, batch: Batch) -> Terms:
        z, mask, fixed = self.project(batch), self.mask(batch), self.fixed_directions
        prediction = prediction_loss(z, mask)
        normality = sigreg(z, mask, torch.randn_like(fixed) if self.training else fixed)
        loss = (1 - self.weight) * prediction + self.weight * normality
        return {"loss": loss, "prediction": prediction, "sigreg": normality}


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class LeJEPA(Representation):
    """Make a patient's views agree, and each view's embedding standard normal.

    The loss is ``(1 − λ)·Pred + λ·SIGReg``: the squared distance of each view from the
    patient's mean, and a test of normality along random directions (Balestriero and LeCun,
    2025).

    Parameters
    ----------
    sigreg_weight : float
        λ, the weight of the test of normality, between 0 and 1.
    n_slices : int
        Number of directions drawn at each step.

    References
    ----------
    Balestriero and LeCun (2025). LeJEPA: provable and scalable self-supervised learning without
    the heuristics. arXiv preprint.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> LeJEPA(4, max_epochs=5, random_state=0).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    sigreg_weight: float = 0.006
    n_slices: int = 16

    _parameter_constraints = {
        **Representation._parameter_constraints,
        "sigreg_weight": [SHARE],
        "n_slices": [COUNT],
    }
    _module_class = _LeJEPAModule
