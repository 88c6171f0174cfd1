"""Ridge regression from one view, with each patient left out in turn at no further cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from sklearn.utils.extmath import randomized_svd

from sksurvomics.core.views import Views
from sksurvomics.cox import one_blas_pool
from sksurvomics.representation._factors import Flags, Floats

RIDGES = np.geomspace(0.01, 100, 9).tolist()  # as multiples of a view's total variance
_MOST_EXACT, _RANK_BEYOND = 1200, 400  # beyond, an exact decomposition grows with the cube


def _spectrum(x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the eigenvalues and eigenvectors of ``x @ x.T``, largest first."""
    if min(x.shape) > _MOST_EXACT:
        found = randomized_svd(x, _RANK_BEYOND, n_iter=2, transpose=False, random_state=0)
        return found[1] ** 2, found[0]
    wide = x.shape[1] >= len(x)
    values, vectors = eigh(x @ x.T if wide else x.T @ x, driver="evd")
    vectors = vectors if wide else x @ (vectors / np.sqrt(values.clip(min=1e-20)))
    return values[::-1], vectors[:, ::-1]


class ViewRidge:
    """Ridge regressions on one view, from one decomposition into principal components.

    It overwrites ``block``.
    """

    def __init__(self, block: NDArray[Any]):
        self.mean = block.mean(axis=0, dtype=np.float64)
        block -= self.mean.astype(block.dtype)
        self.x = block.astype(np.float32, copy=False)
        self.scale, self.ridge = np.ones(len(self.mean)), 1.0
        self.rescale(1 / (np.abs(self.x).max() or 1))  # so that no square overflows

    def rescale(self, factor: NDArray[Any] | float) -> None:
        """Multiply the features, and decompose them again."""
        self.x *= factor
        self.scale, x = self.scale * factor, self.x
        self.variance = float(np.einsum("ij,ij->", x, x, dtype=np.float64)) / len(x)
        with one_blas_pool():
            values, vectors = _spectrum(x)
        rank = np.count_nonzero(values > 2e-6 * values[0] + 1e-20)  # the rest is rounding error
        self.values, self.vectors = values[:rank], np.ascontiguousarray(vectors[:, :rank])

    def shrinkage(self, ridge: float) -> NDArray[Any]:
        """Return the share of each principal component that a fit keeps."""
        return self.values / (self.values + float(ridge) * self.variance)

    def left_out(self, target: NDArray[Any], ridges: Sequence[float]) -> Floats:
        """Predict each patient's target from the other patients', with the best of the ridges."""
        target, least = target.astype(np.float32, copy=False), np.inf
        projected, shares = self.vectors.T @ target, np.array([self.shrinkage(r) for r in ridges])
        leverages = shares @ np.square(self.vectors).T + 1 / len(target)
        for ridge, share, leverage in zip(ridges, shares, leverages, strict=True):
            residual = target - self.vectors @ (share[:, None] * projected)
            residual /= np.maximum(1 - leverage, 1e-4)[:, None]
            if (error := np.square(residual).sum(dtype=np.float64)) < least:
                least, self.ridge, best = error, ridge, target - residual
        return best

    def correlations(self, target: Floats) -> NDArray[Any]:
        """Return each feature's multiple correlation with uncorrelated targets of variance 1."""
        explained = np.square(self.x.T @ target.astype(np.float32)).sum(axis=1) / len(target)
        return np.sqrt(explained / np.einsum("ij,ij->j", self.x, self.x).clip(min=1e-20))

    def weights(self, target: NDArray[Any]) -> Floats:
        """Return the features × targets coefficients, in the features' own units."""
        projected = self.vectors.T @ target.astype(np.float32)
        dual = self.vectors @ (projected * (self.shrinkage(self.ridge) / self.values)[:, None])
        return self.scale[:, None] * (self.x.T @ dual)

    def axes(self, count: int) -> Floats:
        """Return the leading principal axes, whose scores have a mean variance of 1."""
        values, axes = self.values[:count], np.zeros((len(self.scale), count))
        size = np.sqrt(values * values.sum() / max(len(values), 1) / len(self.x))
        axes[:, : len(values)] = self.x.T @ self.vectors[:, :count] / size
        return self.scale[:, None] * axes


def observed_omics(data: Views) -> tuple[dict[str, NDArray[Any]], Flags]:
    """Return each omics view's rows of the patients who have it, and who they are."""
    observed = {view: data.observed(view) for view in data.omics}
    blocks = {view: x if has.all() else x[has] for view, (x, has) in observed.items()}
    return blocks, np.array([has for _, has in observed.values()])


def decompose(
    blocks: Mapping[str, NDArray[Any]], present: Flags, paths: Floats
) -> tuple[dict[str, ViewRidge], Flags, Floats]:
    """Return a regression for each view that has patients, with those patients and the paths."""
    # Someone who has no second view on a path says nothing of what views share.
    paired = present & ((paths + paths.T) @ present > 0)
    paired = paired if paired.any() else present
    views, used = zip(blocks.items(), present, paired, strict=True), paired.any(axis=1)
    fits = {view: ViewRidge(x[pair[has]]) for (view, x), has, pair in views if pair.any()}
    return fits, paired[used], paths[np.ix_(used, used)]
