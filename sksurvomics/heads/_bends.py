"""Piecewise-linear departures of single columns from a straight line."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.cox import Block, Floats

_KNOTS = [0.2, 0.35, 0.5, 0.65, 0.8]  # quantiles
_MIN_VALUES = 9  # a column with fewer distinct values is left straight
_RATE = 10.0  # of the gamma prior on the spread that bends add


class Bends:
    """Terms ``coef · (|z − knot| − intercept − slope · z)`` of centred, scaled columns z.

    The line is the term's own least-squares fit, so a bend adds nothing to the linear effect.

    Attributes
    ----------
    columns : ndarray
        Each term's column of ``X``; a column has a term per knot.
    scale, knot, intercept, slope, coef : ndarray
        One value per term.
    """

    def __init__(self, Z: NDArray[Any], positions: NDArray[np.intp], scale: Floats, weight: Floats):
        curved = [j for j in range(Z.shape[1]) if len(np.unique(Z[:, j])) >= _MIN_VALUES]
        knots = [
            np.unique(np.quantile(Z[:, j], _KNOTS, weights=weight, method="inverted_cdf"))
            for j in curved
        ]
        terms = np.repeat(np.array(curved, dtype=np.intp), [len(k) for k in knots])
        self.columns, self.scale, self.knot = (
            positions[terms],
            scale[terms],
            np.concatenate([[], *knots]),
        )
        z, share = Z[:, terms].astype(np.float64), weight / max(weight.sum(), 1e-300)
        hinge = np.abs(z - self.knot)
        self.intercept, self.slope = share @ hinge, share @ (hinge * z) / (share @ z**2)
        # Each column's terms together have unit variance, if they bend at all.
        variance = np.bincount(terms, share @ (hinge - self.intercept - self.slope * z) ** 2)[terms]
        self.coef = np.where(variance > 1e-8, 1 / np.sqrt(variance + 1e-300), 0)

    def terms(self, centred: Floats) -> tuple[Floats, Floats]:
        """Return values and slopes, patients × terms, from the terms' centred input columns."""
        z = centred / self.scale
        values = self.coef * (np.abs(z - self.knot) - self.intercept - self.slope * z)
        return values, self.coef * (np.sign(z - self.knot) - self.slope) / self.scale

    def block(self, terms: Floats, openness: float) -> Block:
        """Return the terms, before their coefficients are fitted, under one prior."""
        size, shape = len(np.unique(self.columns[self.coef > 0])), 2 * openness
        return Block(terms, size, (shape / _RATE) ** 2, (shape, _RATE))
