"""Variance-invariance-covariance regularisation."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sksurvomics.core.base import NON_NEGATIVE
from sksurvomics.nn import Terms, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._module import centered


def vicreg_terms(z: Tensor, mask: Tensor) -> Terms:
    """Return the invariance, variance and covariance terms, unweighted."""
    n_components = z.shape[2]
    # Over a patient's c views, the squared distances of all pairs sum to c·Σ‖z − mean‖².
    count = mask.sum(0)
    spread = centered(z.transpose(0, 1), mask.T).square().sum((1, 2))
    n_pairs = (count * (count - 1) / 2).sum().clamp(min=1)

    n = mask.sum(1)
    share = (n > 1) / (n > 1).sum().clamp(min=1)
    z = centered(z, mask)
    scatter = z.mT @ z
    variance = scatter.diagonal(dim1=1, dim2=2) / n.clamp(min=1)[:, None]
    covariance = scatter.triu(1) / (n - 1).clamp(min=1)[:, None, None]
    return {
        "invariance": count @ spread / (n_pairs * n_components),
        "variance": torch.relu(1 - (variance + 1e-4).sqrt()).mean(1) @ share.to(z.dtype),
        "covariance": 4 * covariance.square().sum((1, 2)) @ share.to(z.dtype) / n_components,
    }


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class VICReg(Representation):
    """Make a patient's views agree, with components that vary and are uncorrelated.

    The loss weighs the mean squared difference between views, the shortfall of each
    component's standard deviation from 1, and the squared covariances between components
    (Bardes, Ponce and LeCun, 2022).

    Parameters
    ----------
    invariance_weight : float
        Weight of the difference between a patient's views.
    variance_weight : float
        Weight of the shortfall in standard deviation.
    covariance_weight : float
        Weight of the covariances between components.

    References
    ----------
    Bardes, Ponce and LeCun (2022). VICReg: variance-invariance-covariance regularization for
    self-supervised learning. ICLR.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> VICReg(4, max_epochs=5, random_state=0).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    invariance_weight: float = 10.0
    variance_weight: float = 25.0
    covariance_weight: float = 10.0

    _parameter_constraints = {
        **Representation._parameter_constraints,
        "invariance_weight": [NON_NEGATIVE],
        "variance_weight": [NON_NEGATIVE],
        "covariance_weight": [NON_NEGATIVE],
    }

    def _loss(self, z: Tensor, mask: Tensor) -> Terms:
        terms = vicreg_terms(z, mask)
        loss = (
            self.invariance_weight * terms["invariance"]
            + self.variance_weight * terms["variance"]
            + self.covariance_weight * terms["covariance"]
        )
        return {"loss": loss, **terms}
