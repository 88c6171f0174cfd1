"""Deep generalised canonical correlation analysis."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from sksurvomics.core.base import POSITIVE
from sksurvomics.nn import Batch, Rows, Terms, inherit_docs
from sksurvomics.representation._base import Representation
from sksurvomics.representation._module import RepresentationModule, centered, leading_projector


def _whitened(z: Tensor, mask: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return ``Z_v L_v⁻ᵀ`` and ``L_v⁻ᵀ`` per view, and each patient's weight."""
    z, mask = z.double(), mask.double()
    z = centered(z * mask[..., None], mask)
    identity = torch.eye(z.shape[2], dtype=z.dtype, device=z.device)
    cholesky = torch.linalg.cholesky_ex(z.mT @ z + ridge * identity).L
    whitener = torch.linalg.solve_triangular(cholesky, identity, upper=False).mT
    # Without this weight, having more views would count as agreement. It is 1 for complete data.
    weight = (mask.any(1).sum() / mask.sum(0).clamp(min=1)).sqrt()[:, None]
    return z @ whitener, whitener, weight


def _side_by_side(blocks: Tensor) -> Tensor:
    return blocks.transpose(0, 1).flatten(1)


def _paired(mask: Tensor) -> Tensor:
    """Leave out patients with one view, who agree with themselves whatever is learned."""
    return mask * (mask.sum(0) > 1)


def dgcca_loss(z: Tensor, mask: Tensor, ridge: float) -> Tensor:
    """Return VK minus the K largest eigenvalues of the sum of the views' projection matrices."""
    mask = _paired(mask)
    with torch.no_grad():
        blocks, whitener, weight = (part.to(z.dtype) for part in _whitened(z, mask, ridge))
        q = _side_by_side(blocks) * weight
        fitted = q @ leading_projector(q.T @ q, z.shape[2])
        loss = mask.any(1).sum() * z.shape[2] - fitted.square().sum()
        # A view's gradient is what its own span misses of the fit. Autograd takes twice as long.
        wanted = (fitted * weight).unflatten(1, (len(z), -1)).transpose(0, 1) * mask[..., None]
        missed = wanted - blocks @ (blocks.mT @ wanted)
        gradient = -2 * centered(missed @ whitener.mT, mask)
    return loss + ((z - z.detach()) * gradient).sum()


def dgcca_alignment(z: Tensor, mask: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Return each view's mean, and its regression on the shared scores G."""
    if _paired(mask).any():
        mask = _paired(mask)
    blocks, whitener, weight = _whitened(z, mask, ridge)
    q = _side_by_side(blocks) * weight
    vectors = torch.linalg.eigh(q.T @ q)[1][:, -z.shape[2] :].flip(1)
    shared = q @ vectors * weight
    shared = shared / shared.norm(dim=0).clamp(min=1e-6) * mask.any(0).sum().sqrt()
    shared = shared * shared.gather(0, shared.abs().argmax(0, keepdim=True)).sign()
    mean = mask[:, None] @ z / mask.sum(1).clamp(min=1)[:, None, None]
    return mean, whitener @ (blocks.mT @ shared)


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class DGCCA(Representation):
    """Learn views whose column spaces share as much as possible, then align them.

    The loss is ``VK`` minus the ``K`` largest eigenvalues of
    ``Σ_v Z_v (Z_vᵀZ_v + ρI)⁻¹ Z_vᵀ`` (Benton et al., 2019). Every patient with two or more
    views counts.

    Parameters
    ----------
    ridge : float
        ρ, which keeps the inverse finite.

    References
    ----------
    Benton et al. (2019). Deep generalized canonical correlation analysis. Proceedings of the 4th
    Workshop on Representation Learning for NLP.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X = ViewScaler().fit_transform(make_cohort(100, random_state=0).to_x())
    >>> DGCCA(4, max_epochs=5, random_state=0).fit(X).transform_views(X)["rna"].shape
    (100, 4)
    """

    ridge: float = 1e-3

    _parameter_constraints = {**Representation._parameter_constraints, "ridge": [POSITIVE]}

    def _loss(self, z: Tensor, mask: Tensor) -> Terms:
        return {"loss": dgcca_loss(z, mask, self.ridge)}

    def _alignment(self, z: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return dgcca_alignment(z, mask, self.ridge)

    def _initialize_module(self, module: RepresentationModule, table: Batch, rows: Rows) -> None:
        size = min(self.batch_size, len(rows))
        if size < 2 * self.n_components and not module.cca_encoders():
            warnings.warn(
                f"Any views agree on {self.n_components} components in batches of {size} "
                "patients, so DGCCA will learn little. Lower n_components or raise batch_size.",
                stacklevel=5,
            )
