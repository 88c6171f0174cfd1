"""A matrix of centred columns, which need not be a copy of the data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.cox._likelihood import Floats
from sksurvomics.cox._ridge import dot

_TILE = 2**21  # cells that are copied at a time
_POWER_STEPS = 2


class Columns:
    """The matrix ``(values - mean) * present``, patients × columns, through its products.

    Parameters
    ----------
    values : ndarray of shape (n, p)
        Never written to. The rows of absent patients may hold NaN.
    mean : ndarray of shape (p,), optional
        By default ``values`` are centred already, and 0 for absent patients.
    present : ndarray of shape (n,), optional
    """

    def __init__(
        self,
        values: NDArray[Any],
        mean: Floats | None = None,
        present: NDArray[np.bool_] | None = None,
    ):
        self._values, self._mean = values, mean
        self.present = np.ones(len(values), dtype=bool) if present is None else present
        self.shape: tuple[int, ...] = values.shape
        self._axes: tuple[Floats, NDArray[Any]] | None = None

    def take(self, columns: Any = slice(None), rows: Any = slice(None)) -> NDArray[Any]:
        """Return some columns, for some patients, in the data's precision; do not write to them."""
        part = self._values[rows].T[columns].T
        if self._mean is not None:
            part = part - self._mean[columns].astype(part.dtype)
            part[~self.present[rows]] = 0
        return part

    def dot(self, coef: Floats) -> Floats:
        """Return Z @ coef."""
        product = dot(self._values, coef)
        if self._mean is not None:
            product -= self._mean @ coef
            product[~self.present] = 0
        return product

    def transposed_dot(self, matrix: NDArray[Any]) -> Floats:
        """Return Zᵀ @ matrix."""
        if self._mean is None:
            return dot(self._values.T, matrix)
        if self.present.all():
            return dot(self._values.T, matrix) - np.multiply.outer(self._mean, matrix.sum(axis=0))
        matrix = matrix.astype(self._values.dtype)
        return np.concatenate([dot(tile.T, matrix) for tile in self._tiles()])

    def squares(self, weight: Floats) -> Floats:
        """Return each column's weighted sum of squares."""
        return np.concatenate([dot(np.square(tile).T, weight) for tile in self._tiles()])

    def principal_axes(self, count: int, weight: Floats) -> tuple[Floats, NDArray[Any]]:
        """Return at least ``count`` leading axes, or all, and the patients' scores on them.

        Wide matrices take subspace iteration from a fixed start (Halko et al., 2011).
        """
        n, p = self.shape
        if self._axes is None or self._axes[0].shape[1] < min(count, n, p):
            axes = np.eye(p) if p <= count else np.random.default_rng(0).normal(size=(p, count))
            for _ in range(_POWER_STEPS if p > count else 0):
                axes = _orthonormal(self.transposed_dot(weight[:, None] * self.dot(axes)))
            scores = self.dot(axes)
            rotation = np.linalg.eigh(scores.T @ (weight[:, None] * scores))[1][:, ::-1]
            self._axes = axes @ rotation, (scores @ rotation).astype(self._values.dtype)
        return self._axes

    def _tiles(self) -> Iterator[NDArray[Any]]:
        width = max(1, _TILE // self.shape[0])
        return (self.take(slice(at, at + width)) for at in range(0, self.shape[1], width))


def _orthonormal(matrix: Floats) -> Floats:
    return linalg.qr(matrix, mode="economic", overwrite_a=True, check_finite=False)[0]
