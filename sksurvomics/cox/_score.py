"""Univariate score tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.cox._likelihood import Floats, Likelihood


def score_statistics(block: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return the signed score statistic, U / √I, of adding each column alone to the risk."""
    statistics = np.zeros(block.shape[1])
    width = max(64, 2**16 // len(block))
    for start in range(0, block.shape[1], width):
        Z = np.array(block[:, start : start + width], dtype=np.float64, order="C")
        Z -= Z[0]  # a constant column becomes exactly 0
        variance = np.einsum("ij,ij->j", Z, likelihood.hessian_dot(Z))
        usable = variance > 1e-10 * (likelihood.expected @ Z**2)
        statistics[start : start + width][usable] = -(likelihood.gradient @ Z)[usable] / np.sqrt(
            variance[usable]
        )
    return statistics
