"""The centred design matrix that linear heads share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import simd_kernel
from sksurvomics.core.views import CLINICAL, Views, as_index, column_chunks
from sksurvomics.cox import Floats

_SINGLE_PRECISION_CELLS = 20_000_000  # larger float32 input is not promoted


class Design:
    """Every feature, centred and scaled; zero where a patient lacks the view.

    Parameters
    ----------
    data : Views
    weight : ndarray of shape (n,)
    standardize : bool
        Whether to divide by the weighted standard deviation, with divisor N − 1.
    clinical_scale : bool
        Whether clinical columns are put on their common scale in any case: half the range
        for a column of up to three values, so that a rare category is not blown up.
    single_from : int, optional
        The number of cells from which float32 input is not promoted.

    Attributes
    ----------
    Z : ndarray of shape (n, p), column-major
    slices : dict of str to slice
        Each view's columns in ``Z``, with the clinical view last.
    positions : ndarray of shape (p,)
        Each column's position in ``X``.
    """

    def __init__(
        self,
        data: Views,
        weight: Floats,
        standardize: bool,
        clinical_scale: bool,
        single_from: int | None = None,
    ):
        views = sorted(data.features, key=lambda view: view == CLINICAL)
        blocks = {view: data.observed(view) for view in views}
        self.positions = np.concatenate([data.positions[view] for view in views])
        self._n_columns, n, p = data.X.shape[1], len(data), len(self.positions)
        widest = max((block for block, _ in blocks.values()), key=np.size)
        single = n * p > (single_from or _SINGLE_PRECISION_CELLS) and widest.dtype == np.float32
        self.Z = np.empty((n, p), dtype=np.float32 if single else np.float64, order="F")
        self.mean, self.scale = np.empty(p), np.empty(p)
        self.slices, self.present, stop = {}, {}, 0
        for view, (block, present) in blocks.items():
            self.slices[view] = part = slice(stop, stop + block.shape[1])
            stop = part.stop
            self.present[view] = present = data.enough_patients(present)
            out, mean, scale = self.Z.T[part], self.mean[part], self.scale[part]
            common = view == CLINICAL and clinical_scale
            weights = (own := weight * present), own.sum(), own.argmax()
            for at, columns in column_chunks(block):
                _centre(columns, *weights, standardize or common, out[at], mean[at], scale[at])
            for j in range(len(out) if common else 0):
                if 1 < len(values := np.unique(out[j, present])) <= 3:
                    out[j] /= (half_range := np.ptp(values) / 2)
                    scale[j] *= half_range

    def to_input(self, values: Floats, scaled: bool = True) -> Floats:
        """Put values per column of ``Z`` (the last axis) in ``X``'s order; 0 for strata."""
        out = np.zeros((*values.shape[:-1], self._n_columns))
        out[..., as_index(self.positions)] = values / self.scale if scaled else values
        return out


@simd_kernel
def _centre(
    columns: NDArray[Any],
    weight: Floats,
    total: float,
    anchor: int,
    standardize: bool,
    out: NDArray[Any],
    mean: Floats,
    scale: Floats,
) -> None:
    divisor = total - 1 if total >= 2 else total
    for j in range(len(columns)):
        column, target = columns[j], out[j]
        # Sums about one of the values keep a constant column exactly constant.
        origin, first, second = np.float64(column[anchor]), 0.0, 0.0
        for i in range(len(column)):
            offset = column[i] - origin  # read before the test: masked loads are slow on AVX2
            offset = offset if weight[i] > 0 else 0.0
            first += weight[i] * offset
            second += weight[i] * offset * offset
        centre = origin + first / total if total > 0 else 0.0
        deviation = ((second - first * first / total) / divisor) ** 0.5
        mean[j], scale[j] = centre, deviation if standardize and deviation >= 1e-6 else 1.0
        inverse = 1 / scale[j]
        for i in range(len(column)):
            value = (column[i] - centre) * inverse
            target[i] = value if weight[i] > 0 else 0.0
