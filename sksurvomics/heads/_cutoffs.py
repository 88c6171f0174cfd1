"""The cut-offs between low, middle and high risk that a model carries to other cohorts."""

import numpy as np

from sksurvomics.cox import Floats

_AVERAGED = 5  # patients in each cut-off, so that it is no one's own risk


def risk_tertiles(risk: Floats, weight: Floats) -> Floats:
    """Return the two risks that split patients into thirds; none for under 15 patients."""
    if len(risk) < 3 * _AVERAGED:
        return np.zeros(0)
    order = np.argsort(risk)
    reached = np.cumsum(weight[order])
    middles = np.searchsorted(reached, reached[-1] * np.array([1, 2]) / 3)
    starts = np.clip(middles - _AVERAGED // 2, 0, len(risk) - _AVERAGED)
    return risk[order[starts[:, None] + np.arange(_AVERAGED)]].mean(axis=1)
