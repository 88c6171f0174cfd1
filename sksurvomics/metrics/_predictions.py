"""Risks and survival probabilities from any survival estimator, pipeline or search."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from sksurvomics.core.outcome import UnknownCurveError, parse_starts
from sksurvomics.core.units import Times, parse_times
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.metrics._curves import step_values
from sksurvomics.metrics._inputs import Floats, check_risk

_EDGE = 1e-7  # nearer to 0 or 1, a probability has too few digits left to order patients by
_PATIENTS_AT_ONCE = 1000  # each patient's own start is read for all the others too


class BeyondFollowUpWarning(UserWarning):
    """A curve was read after the last time seen in training."""


class NoCurvesError(ValueError):
    """A model predicts risks only."""


def predict_risk(estimator: BaseEstimator, X: Features) -> Floats:
    """Return a fitted estimator's risks, so that higher always means an earlier event.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Those of scikit-survival that predict a time, such as ``IPCRidge``, are negated. A model of
        competing causes ranks by the incidence of its cause.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients to predict for.

    Returns
    -------
    ndarray of shape (n_patients,)
    """
    parts = walk(estimator)
    if not hasattr(parts.head, "predict_incidence_score"):
        return predict_log_hazard(estimator, X)
    return parts.head.predict_incidence_score(parts.head_input(X))


def predict_log_hazard(estimator: BaseEstimator, X: Features) -> Floats:
    """Return what ``predict`` gives, checked, and signed so that higher means a higher hazard."""
    risk = check_risk(estimator.predict(X), np.shape(X)[0], "The predicted risk")
    return risk if getattr(walk(estimator).head, "_predict_risk_score", True) else -risk


def predict_survival(
    estimator: BaseEstimator, X: Features, times: Times, given: Times = None
) -> Floats:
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
    given : float, or one for each patient, optional
        A time at which the patients are known to be event-free.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    parts = walk(estimator)
    head, X = parts.head, parts.head_input(X)
    method = getattr(head, "predict_survival_function", None)
    if method is not None and "given" in signature(method).parameters:
        return _read_curves(method, X, times=times, given=given)
    unit = getattr(head, "time_unit_", None)
    times = parse_times(times, unit)
    starts = np.zeros(0) if given is None else parse_starts(given, len(X), unit)
    if len(starts) > _PATIENTS_AT_ONCE:
        chunks = np.array_split(np.arange(len(X)), 1 + len(X) // _PATIENTS_AT_ONCE)
        table = getattr(X, "iloc", X)
        return np.vstack([predict_survival(head, table[at], times, starts[at]) for at in chunks])
    survival = _foreign_survival(head, X, np.append(times, np.unique(starts)))
    if given is None:
        return survival
    at = len(times) + np.searchsorted(np.unique(starts), starts)
    before = survival[np.arange(len(X)), at][:, None].clip(1e-300)
    return np.minimum(survival[:, : len(times)] / before, 1)


def _foreign_survival(head: Any, X: Features, times: Floats) -> Floats:
    """Read the curves of another library's estimator, or of a user's own."""
    remedy = "Score it by a metric of risks: 'concordance', 'uno' or 'auc'."
    if not hasattr(head, "predict_survival_function"):
        raise NoCurvesError(f"{type(head).__name__} predicts no survival curves. {remedy}")
    if "times" in signature(head.predict_survival_function).parameters:
        return _read_curves(head.predict_survival_function, X, times=times)
    try:
        curves = head.predict_survival_function(X)
    except (ValueError, NotImplementedError) as error:  # such as Coxnet without a baseline
        raise NoCurvesError(f"{type(head).__name__} gave no curves: {error} {remedy}") from error
    return np.array([step_values(curve.x, curve(curve.x), times) for curve in curves])


def predict_incidence(
    estimator: BaseEstimator,
    X: Features,
    times: Times,
    cause: int | None = None,
    given: Times = None,
) -> Floats:
    """Return each patient's probability of having had the event by each time.

    Parameters
    ----------
    estimator, X, times, given
        As in :func:`predict_survival`. For a model of one kind of event, the result is one minus
        survival.
    cause : int, optional
        For a model of competing causes, which one; by default the model's own ``cause``.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    if (own := model_cause(estimator)) is None:
        return 1 - predict_survival(estimator, X, times, given)
    parts = walk(estimator)
    method, X = parts.head.predict_cumulative_incidence, parts.head_input(X)
    options = {} if given is None else {"given": given}
    return _read_curves(method, X, times=times, cause=cause or own, **options)


def predict_risk_at(
    estimator: BaseEstimator,
    X: Features,
    times: Times,
    cause: int | None = None,
    given: Times = None,
) -> Floats:
    """Return a risk for each horizon, which orders patients as their predicted curves do.

    It is the log of the cumulative hazard, so under proportional hazards it differs from
    :func:`predict_risk` by a constant. A model with no curves gives its one risk at every time.

    Parameters
    ----------
    estimator, X, times, cause, given
        As in :func:`predict_incidence`.

    Returns
    -------
    ndarray of shape (n_patients, n_times)
    """
    risk = predict_risk(estimator, X)[:, None]
    try:
        return risk_of_incidence(predict_incidence(estimator, X, times, cause, given), risk)
    except (NoCurvesError, UnknownCurveError):
        return np.tile(risk, np.size(times))


def risk_of_incidence(incidence: Floats, risk: Floats) -> Floats:
    """Return the log cumulative hazard of probabilities, patients × times; ``risk`` is a column."""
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
        warnings.filterwarnings("ignore", category=BeyondFollowUpWarning)
        return np.asarray(method(X, **options), dtype=np.float64)
