"""A fitted model's baseline hazard and slope, updated on new patients."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.units import conversion
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood, newton, split_periods, training_data
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads.cause_specific import CauseSpecific


def recalibrate(
    model: BaseEstimator,
    X: Features,
    y: Target,
    *,
    slope: bool = True,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Return a copy of a model whose probabilities fit a new cohort.

    The order of the patients stays. Every log hazard ratio is multiplied by the calibration slope
    of these patients, and the baseline hazard is estimated from them. They have then been used for
    training, so judge the result's calibration on other patients.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted, and ending in one of this package's heads. For another platform, first call
        :func:`adapt`.
    X : DataFrame or array of shape (n_patients, n_features)
        The new patients.
    y : structured array or DataFrame
        Their outcomes. The new model works in this time unit.
    slope : bool, default=True
        False updates the baseline hazard alone, which is safer with under about 50 events.
    sample_weight : array of shape (n_patients,), optional
        Non-negative weights.

    Returns
    -------
    estimator
        Its head's ``recalibration_slope_`` is the factor on the original risks.

    References
    ----------
    van Houwelingen (2000). Validation, calibration, revision and combination of prognostic
    survival models. Statistics in Medicine 19:3401.
    """
    check_is_fitted(model)
    causes = isinstance(walk(model).head, CauseSpecific)
    outcome = as_outcome(y, X, sample_weight=sample_weight, entry=True, causes=causes)
    _update(model := deepcopy(model), X, outcome, slope)
    return model


def _update(model: BaseEstimator, X: Features, outcome: Outcome, fit_slope: bool) -> None:
    parts = walk(model)
    head, X = parts.head, parts.head_input(X)
    if isinstance(head, CauseSpecific):
        if outcome.causes != list(head.estimators_):
            raise ValueError(
                f"The model has the causes {list(head.estimators_)}, but y has {outcome.causes}."
            )
        for cause, member in head.estimators_.items():
            _update(member, X, outcome.of_cause(cause), fit_slope)
        return
    if not isinstance(head, SurvivalHead):
        raise ValueError(f"recalibrate needs one of sksurvomics' heads, not {type(head).__name__}.")
    data, cox = training_data(match_views(head, X), outcome, None, "efron")
    cuts = head.baseline_.cuts * (conversion(head.time_unit_, outcome.time_unit) or 1)
    risks = head._period_risks(data)
    if fit_slope:
        pieces, patient, period = split_periods(cox.outcome, cuts)
        fit = newton(risks[patient, period, None], PartialLikelihood(pieces), np.full(1, 1e-9))
        if not fit.converged:
            raise ValueError("These patients are too few to estimate a slope. Pass slope=False.")
        if fit.coef[0] <= 0:
            warnings.warn(
                "The model orders these patients no better than chance, so its slope is set to 0: "
                "everyone now gets the same prediction.",
                stacklevel=3,
            )
        factor = max(float(fit.coef[0]), 0.0)
        head.recalibration_slope_ *= factor
        risks = risks * factor
    head._set_baseline(data, cox.outcome, risks, cuts)
    head._forget_uncertainty()
