"""Curved effects of clinical numbers, as linear splines."""

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Columns, Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import Patients, Term
from sksurvomics.heads.terms._training import Training

_KNOTS = [0.2, 0.35, 0.5, 0.65, 0.8]  # quantiles
_MIN_VALUES = 9  # a column with fewer distinct values is left straight


class Spline(Term):
    """Pieces ``coef · (|z − knot| − intercept − slope · z)`` of centred, scaled columns z.

    The line is the piece's own least-squares fit, so a spline adds nothing to the linear effect.

    Attributes
    ----------
    columns : ndarray
        Each piece's column of ``X``; a column has a piece per knot.
    scale, knot, intercept, slope, coef : ndarray
        One value per piece.
    """

    kind, views = "spline", [CLINICAL]

    def __init__(self, Z: Floats, positions: NDArray[np.intp], scale: Floats, weight: Floats):
        curved = [j for j in range(Z.shape[1]) if len(np.unique(Z[:, j])) >= _MIN_VALUES]
        knots = [
            np.unique(np.quantile(Z[:, j], _KNOTS, weights=weight, method="inverted_cdf"))
            for j in curved
        ]
        pieces = np.repeat(np.array(curved, dtype=np.intp), [len(k) for k in knots])
        self.columns, self.scale = positions[pieces], scale[pieces]
        self.knot = np.concatenate([[], *knots])
        z, share = Z[:, pieces].astype(np.float64), weight / weight.sum()
        hinge = np.abs(z - self.knot)
        self.intercept, self.slope = share @ hinge, share @ (hinge * z) / (share @ z**2)
        # Each column's pieces together have unit variance, unless they are straight.
        squares = share @ (hinge - self.intercept - self.slope * z) ** 2
        variance = np.bincount(pieces, squares)[pieces]
        self.coef = np.where(variance > 1e-8, 1 / np.sqrt(variance + 1e-300), 0)

    def pieces(self, patients: Patients) -> Floats:
        """Return the value of each piece, patients × pieces."""
        z = patients.values(CLINICAL, self.columns) / self.scale
        values = self.coef * (np.abs(z - self.knot) - self.intercept - self.slope * z)
        return values * patients.present(CLINICAL)[:, None]

    def features(self, patients: Patients) -> Floats:
        return self.pieces(patients) @ self.axes

    def keep(self, coef: Floats) -> None:
        self.coef = self.coef * coef

    def risk(self, patients: Patients) -> Floats:
        return self.pieces(patients).sum(axis=1)

    def add_gradient(self, patients: Patients, out: Floats) -> None:
        z = patients.values(CLINICAL, self.columns) / self.scale
        slopes = self.coef * (np.sign(z - self.knot) - self.slope) / self.scale
        np.add.at(out.T, self.columns, slopes.T * patients.present(CLINICAL))

    def add_attribution(self, patients: Patients, background: Patients, out: Floats) -> None:
        values = self.pieces(patients) - self.pieces(background).mean(axis=0)
        np.add.at(out.T, self.columns, values.T)


def add_spline(training: Training) -> None:
    """Add a spline for every clinical column with enough values, all under one prior."""
    if (view := training.views.get(CLINICAL)) is None:
        return
    rows = view.Z.present
    spline = Spline(view.Z.take(rows=rows), view.positions, view.scale, training.cox.weight[rows])
    if n_curved := len(np.unique(spline.columns[spline.coef > 0])):
        shape, rate = 2 * _priors.event_factor(training.cox), _priors.SPLINE_RATE
        pieces = Columns(spline.pieces(training.patients))
        training.add(spline, Block(pieces, n_curved, (shape / rate) ** 2, (shape, rate)))
