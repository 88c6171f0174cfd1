"""How much of a model's risk the features of a new cohort still carry.

The model is asked for the risks of made-up patients, so any kind of model will do.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvomics.preprocessing._cohorts import MOST_STRETCH
from sksurvomics.preprocessing._findings import COHORT
from sksurvomics.preprocessing._moments import Floats, Values

_PATIENTS, _CELLS = 200, 2**21


class Signal(NamedTuple):
    """One view's part in the risk.

    Attributes
    ----------
    variance : float
        Of the risk that is due to the whole view.
    left : float
        The share of that variance which the features found explain.
    stretch : float
        The factor that makes their risk the best guess at the whole view's.
    """

    variance: float
    left: float
    stretch: float


def view_signal(
    risk: Callable[[NDArray[np.intp], Values], Floats],
    used: NDArray[np.intp],
    found: NDArray[np.intp],
    values: Values,
    deviation: Floats,
    risk_variance: float,
) -> Signal:
    """Measure a view's signal.

    Parameters
    ----------
    risk : callable
        Gives the risks of patients who depart from the average in some scaled columns, by so much.
    used, found : ndarray
        The view's columns that the model uses, and those of them that the new cohort has.
    values : ndarray of shape (n, len(found))
        The new patients' departures.
    deviation : ndarray
        Of every scaled column.
    risk_variance : float
        The view's risk variance for each unit of squared coefficients.
    """
    rng = np.random.default_rng(0)

    def weight(columns: NDArray[np.intp]) -> float:
        """Return the sum of the columns' squared coefficients."""
        count = np.clip(_CELLS // len(deviation), _PATIENTS, 10 * _PATIENTS)
        noise = rng.standard_normal((count, len(columns)), dtype=np.float32)
        return float(risk(columns, noise * deviation[columns]).var()) if len(columns) else 0.0

    present, absent = weight(found), weight(np.setdiff1d(used, found))
    variance = (present + absent) * risk_variance
    if min(present, absent) <= 1e-12 * (present + absent):
        return Signal(variance, float(present >= absent and len(found) > 0), 1.0)
    share = present / (present + absent)
    # The part of the risk that the features have in common is still there, only smaller, when some
    # are absent. Two halves of the features measure that part (Spearman and Brown, 1910).
    common = share * max(risk_variance - 1, 0) / (1 + share * max(risk_variance - 1, 0))
    if len(values) >= COHORT and len(found) > 1:
        values, sums = values[:: -(-len(values) // _PATIENTS)], np.zeros((2, 2))
        for _ in range(4):
            halves = np.array_split(rng.permutation(len(found)), 2)
            sums += np.cov([risk(found[half], values[:, half]) for half in halves])
        common = float(np.clip(4 * sums[0, 1] / (sums.sum() or 1), 0, 1))
    # If a few strong features are what is absent, the others cannot stand in for them.
    stretch = 1 + common * min(absent / present, 2 * (len(used) - len(found)) / len(found))
    return Signal(variance, min(share * stretch, 1.0), min(stretch, MOST_STRETCH))
