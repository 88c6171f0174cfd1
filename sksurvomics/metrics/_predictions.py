"""Risks and survival probabilities from any survival estimator, pipeline or search."""

import warnings
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.walker import walk
from sksurvomics.metrics._censoring import check_times, step_values
from sksurvomics.metrics._pairs import check_risk


def predict_risk(estimator: Any, X: Any) -> NDArray[np.float64]:
    """Return a fitted estimator's risks, so that higher always means an earlier event.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Those of scikit-survival that predict a time, such as ``IPCRidge``, are negated.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients to predict for.

    Returns
    -------
    ndarray of shape (n_patients,)
    """
    risk = check_risk(estimator.predict(X), np.shape(X)[0], "The predicted risk")
    return risk if getattr(walk(estimator).head, "_predict_risk_score", True) else -risk


def predict_survival(estimator: Any, X: Any, times: ArrayLike) -> NDArray[np.float64]:
    """Return a fitted estimator's survival probabilities, at any times.

    They are 1 before the first training event, and hold their last value after follow-up.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Its last step must have ``predict_survival_function``.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients to predict for.
    times : float or array of shape (n_times,)
        Horizons, in the unit of the training outcome.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    times = check_times(times)
    parts = walk(estimator)
    estimator, X = parts.head, parts.head_input(X)
    if not hasattr(estimator, "predict_survival_function"):
        raise ValueError(
            f"{type(estimator).__name__} predicts no survival curves. Score it by a metric of "
            "risks: 'concordance', 'uno' or 'auc'."
        )
    method = estimator.predict_survival_function
    if "times" not in signature(method).parameters:
        return np.array([step_values(f.x, f.a * f.y + f.b, times) for f in method(X)])
    with warnings.catch_warnings():
        # A test fold is often followed for longer than its training fold.
        warnings.filterwarnings("ignore", ".*follow-up")
        return np.asarray(method(X, times=times), dtype=np.float64)
