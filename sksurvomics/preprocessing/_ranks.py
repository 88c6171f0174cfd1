"""Ranks within each patient, which do not depend on the scale of an assay."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from sksurvomics.core.kernels import kernel
from sksurvomics.preprocessing._moments import Floats, Values

_CHUNK_CELLS = 2**21


def normal_quantiles(count: int) -> Floats:
    """Return the values that ``count`` ranks have in a standard normal distribution."""
    return ndtri((np.arange(count) + 0.5) / count)


def rank_within_patients(block: Values, used: NDArray[np.bool_], quantiles: Floats) -> Values:
    """Replace each patient's used values by the ``quantiles`` of their ranks; the rest by NaN."""
    out = np.full(block.shape, np.nan, dtype=np.float32)
    columns = np.flatnonzero(used)
    height = max(16, _CHUNK_CELLS // block.shape[1])
    for start in range(0, len(block), height):
        rows = np.ascontiguousarray(block[start : start + height].T[columns].T)
        # NumPy sorts several times faster without NaN.
        known = len(columns) - (blank := np.isnan(rows)).sum(axis=1)
        rows[blank] = np.inf
        _assign(rows, np.argsort(rows, axis=1), known, columns, quantiles, out[start:])
    return out


@kernel
def _assign(
    rows: Values,
    order: NDArray[np.intp],
    known: NDArray[np.intp],
    columns: NDArray[np.intp],
    quantiles: Floats,
    out: Values,
) -> None:
    for i in range(len(rows)):
        first = 0
        while first < known[i]:
            stop = first + 1
            while stop < known[i] and rows[i, order[i, stop]] == rows[i, order[i, first]]:
                stop += 1
            # Ties share their mean rank. The lowest are undetected genes, whose number follows the
            # sequencing depth, so they all get the lowest rank.
            middle = (first + stop) / 2 if first else 0.0
            value = quantiles[int(middle / known[i] * len(quantiles))]
            for k in range(first, stop):
                out[i, columns[order[i, k]]] = value
            first = stop
