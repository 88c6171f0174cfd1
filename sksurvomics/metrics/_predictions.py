"""Risks and survival probabilities from any survival estimator, pipeline or search."""

import warnings
from collections.abc import Callable
from inspect import signature

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.metrics._curves import step_values
from sksurvomics.metrics._inputs import Floats, check_risk, check_times

_EDGE = 1e-7  # nearer to 0 or 1, a probability has too few digits left to order patients by


def predict_risk(estimator: BaseEstimator, X: Features) -> Floats:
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


def predict_survival(estimator: BaseEstimator, X: Features, times: ArrayLike) -> Floats:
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
    return _read_curves(method, X, times=times)


def predict_incidence(
    estimator: BaseEstimator, X: Features, times: ArrayLike, cause: int | None = None
) -> Floats:
    """Return each patient's probability of having had the event by each time.

    Parameters
    ----------
    estimator, X, times
        As in :func:`predict_survival`. For a model of one kind of event, the result is one minus
        survival.
    cause : int, optional
        For a model of competing causes, which one; by default the model's own ``cause``.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    if (own := model_cause(estimator)) is None:
        return 1 - predict_survival(estimator, X, times)
    parts = walk(estimator)
    method, X = parts.head.predict_cumulative_incidence, parts.head_input(X)
    return _read_curves(method, X, times=check_times(times), cause=cause or own)


def predict_risk_at(
    estimator: BaseEstimator, X: Features, times: ArrayLike, cause: int | None = None
) -> Floats:
    """Return a risk for each horizon, which orders patients as their predicted curves do.

    It is the log of the cumulative hazard, so under proportional hazards it differs from
    :func:`predict_risk` by a constant. A model with no curves gives its one risk at every time.

    Parameters
    ----------
    estimator, X, times, cause
        As in :func:`predict_incidence`.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    times, risk = check_times(times), predict_risk(estimator, X)[:, None]
    head = walk(estimator).head
    try:
        incidence = predict_incidence(estimator, X, times, cause)
    except (ValueError, NotImplementedError):  # such as Coxnet without a baseline
        if type(head).__module__.startswith("sksurvomics"):
            raise
        return np.tile(risk, len(times))
    # Probabilities at 0 or 1 have lost the order of the patients, so the risk settles it.
    inside = np.clip(incidence, _EDGE, 1 - _EDGE)
    beyond = np.where(incidence > inside, risk - risk.min(), risk - risk.max())
    return np.log(-np.log1p(-inside)) + beyond * (incidence != inside)


def model_cause(estimator: BaseEstimator) -> int | None:
    """Return the cause that a model of competing causes predicts; None for any other model."""
    head = walk(estimator).head
    return getattr(head, "cause", None) if hasattr(head, "predict_cumulative_incidence") else None


def _read_curves(method: Callable[..., ArrayLike], X: Features, **options: object) -> Floats:
    with warnings.catch_warnings():
        # A test fold is often followed for longer than its training fold.
        warnings.filterwarnings("ignore", ".*follow-up")
        return np.asarray(method(X, **options), dtype=np.float64)
