"""Median and restricted mean survival times, from any model's curves."""

from typing import Any

import numpy as np

from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads._baseline import warn_beyond


def _step_curves(model: Any, X: Features) -> Any:
    """Yield step functions in chunks, as all of them at once need patients × times."""
    parts = walk(model)
    X = parts.head_input(X)
    for start in range(0, len(X), 1000):
        yield from parts.head.predict_survival_function(getattr(X, "iloc", X)[start : start + 1000])


def median_survival_time(model: Any, X: Features) -> Floats:
    """Return the first time at which each patient's predicted survival is 0.5 or less.

    Parameters
    ----------
    model : estimator
        A fitted head, pipeline or search that predicts survival functions.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients.

    Returns
    -------
    ndarray of shape (n_patients,)
        ``inf`` where the median is not reached within the training follow-up.
    """
    return np.array([c.x[c.y <= 0.5].min(initial=np.inf) for c in _step_curves(model, X)])


def restricted_mean_survival_time(model: Any, X: Features, tau: float) -> Floats:
    """Return the area under each patient's predicted survival curve, from 0 to ``tau``.

    Parameters
    ----------
    model : estimator
        A fitted head, pipeline or search that predicts survival functions.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients.
    tau : float
        The horizon, in the unit of ``y``.

    Returns
    -------
    ndarray of shape (n_patients,)
    """
    if not 0 < tau < np.inf:
        raise ValueError(f"tau must be a positive, finite time, not {tau}.")
    areas, last = [], np.inf
    for curve in _step_curves(model, X):
        widths = np.diff(np.minimum(curve.x, tau), prepend=0, append=tau)
        areas.append(widths @ np.append(1, curve.y))
        last = min(last, getattr(curve, "last", curve.x[-1]))
    warn_beyond(tau, last)
    return np.array(areas)
