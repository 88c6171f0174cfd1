"""Agreement between views, and redundancy within them."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray


def _unit_columns(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Centre columns and scale them to length 1; a constant column becomes 0."""
    values = values - values.mean(axis=0)
    length = np.linalg.norm(values, axis=0)
    return values / np.where(length > 1e-6 * max(length.max(), 1.0), length, np.inf)


def pair_correlations(z: NDArray[np.float64], present: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return views × views × factors: same-factor correlations, NaN for too few patients."""
    correlations = np.full((len(z), len(z), z.shape[2]), np.nan)
    for v, u in combinations(range(len(z)), 2):
        if (both := present[v] & present[u]).sum() > 2:
            products = _unit_columns(z[v, both]) * _unit_columns(z[u, both])
            correlations[v, u] = correlations[u, v] = products.sum(axis=0)
    return correlations


def redundancy(z: NDArray[np.float64]) -> float:
    """Return the mean absolute correlation between different columns of one view."""
    unit = _unit_columns(z)
    between = np.abs(unit.T @ unit)[~np.eye(z.shape[1], dtype=bool)]
    return float(between.mean()) if len(between) else 0.0
