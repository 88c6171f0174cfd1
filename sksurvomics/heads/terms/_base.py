"""What a term is, and what terms read."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import Views, as_index, column_chunks
from sksurvomics.cox import Floats


class Patients:
    """Patients as a fitted term reads them: centred, and 0 in a view that they lack."""

    def __init__(self, data: Views, mean: Floats):
        self._positions, self._mean, self._n = data.positions, mean, len(data)
        self._views = {view: data.observed(view) for view in data.features}

    def __len__(self) -> int:
        return self._n

    def present(self, view: str) -> NDArray[np.bool_]:
        """Return who has a view."""
        return self._views[view][1]

    def values(self, view: str, columns: NDArray[np.intp]) -> Floats:
        """Return some of a view's columns, given by their positions in ``X``."""
        centred = self._block(view, columns) - self._mean[columns]
        return np.where(self.present(view)[:, None], centred, 0)

    def dot(self, view: str, columns: NDArray[np.intp], coef: Floats) -> Floats:
        """Return ``values(view, columns) @ coef``, without a copy of a wide view."""
        risk, mean = np.zeros((len(self), *coef.shape[1:])), self._mean[columns]
        for at, chunk in column_chunks(self._block(view, columns)):
            risk += (chunk.T - mean[at]) @ coef[at]
        risk[~self.present(view)] = 0
        return risk

    def _block(self, view: str, columns: NDArray[np.intp]) -> NDArray[Any]:
        order = np.argsort(self._positions[view])
        within = order[np.searchsorted(self._positions[view], columns, sorter=order)]
        return self._views[view][0][:, as_index(within)]


class Term:
    """A named part of the risk. It holds coefficients, and no patient's row.

    Attributes
    ----------
    kind : str
        ``"linear"``, ``"ridge"``, ``"spline"``, ``"strong features"``, ``"interaction"``,
        ``"prior score"`` or ``"change over time"``.
    views : list of str
        The views that it reads.
    """

    kind: str
    views: list[str]
    axes: Floats

    @property
    def name(self) -> str:
        """Such as ``"rna ridge"`` or ``"rna × clinical interaction"``."""
        return f"{' × '.join(self.views)} {self.kind}"

    def keep(self, coef: Floats) -> None:
        """Take the fitted coefficients of the block that the term gave the solver."""
        raise NotImplementedError

    def along(self, axes: Floats) -> "Term":
        """Return a copy of the term before ``keep``, whose ``features`` follow the block's axes."""
        term = copy(self)
        term.axes = axes
        return term

    def features(self, patients: Patients) -> Floats:
        """Return new patients' scores on those axes."""
        raise NotImplementedError

    def risk(self, patients: Patients) -> Floats:
        """Return the term's share of each patient's log hazard ratio."""
        raise NotImplementedError

    def add_gradient(self, patients: Patients, out: Floats) -> None:
        """Add the derivative of ``risk`` in each column to ``out``, patients × columns."""
        raise NotImplementedError

    def add_attribution(self, patients: Patients, background: Patients, out: Floats) -> None:
        """Add each column's Shapley value, averaged over the background patients, to ``out``."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{self.name}>"


class LinearTerm(Term):
    """A term ``(x - mean)[columns] @ coef`` within one view."""

    def __init__(self, kind: str, view: str, columns: NDArray[np.intp], coef: Floats):
        self.kind, self.views, self.columns, self.coef = kind, [view], columns, coef

    def keep(self, coef: Floats) -> None:
        self.coef = self.coef * coef

    def along(self, axes: Floats) -> Term:
        loadings: Any = (self.coef[:, None] * axes).astype(np.float32)  # a wide view's are large
        return LinearTerm(self.kind, self.views[0], self.columns, loadings)

    def features(self, patients: Patients) -> Floats:
        return self.risk(patients)

    def risk(self, patients: Patients) -> Floats:
        return patients.dot(self.views[0], self.columns, self.coef)

    def add_gradient(self, patients: Patients, out: Floats) -> None:
        out[:, as_index(self.columns)] += np.outer(patients.present(self.views[0]), self.coef)

    def add_attribution(self, patients: Patients, background: Patients, out: Floats) -> None:
        x, b = (side.values(self.views[0], self.columns) for side in (patients, background))
        out[:, as_index(self.columns)] += (x - b.mean(axis=0)) * self.coef
