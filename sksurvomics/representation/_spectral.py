"""Functions of symmetric matrices that a training step needs.

``torch.linalg.eigh`` makes a GPU report back to the host. Off the CPU, each function is therefore
found by a fixed number of matrix products.
"""

import torch
from torch import Tensor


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
