"""A fitted model's baseline hazard and slope, updated on new patients."""

import warnings
from copy import deepcopy
from typing import Any

from numpy.typing import ArrayLike
from scipy.optimize import brentq
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import FEWEST, Outcome, Target, as_outcome
from sksurvomics.core.training_patients import cohort_sizes
from sksurvomics.core.units import conversion
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats, PartialLikelihood, split_periods, training_data
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads.cause_specific import CauseSpecific

_SLOPE_DEVIATION = 0.5  # of its normal prior around 1, which weighs about as much as ten events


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
    of these patients, shrunk towards 1 as far as they leave it in doubt, and the baseline hazard is
    estimated from them. They have then been used for training, so judge the result's calibration
    on other patients. It takes at least 10 events.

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
        False updates the baseline hazard alone.
    sample_weight : array of shape (n_patients,), optional
        Sampling weights.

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
    if (n_events := outcome.n_patients(outcome.event & (outcome.weight > 0))) < FEWEST:
        raise ValueError(
            f"These patients have {n_events} event(s), and a new baseline hazard takes at least "
            f"{FEWEST}. Use the model as it is, or add patients."
        )
    model = deepcopy(model)
    _update(model, X, outcome, slope)
    return model


def _update(model: BaseEstimator, X: Features, outcome: Outcome, fit_slope: bool) -> None:
    parts = walk(model)
    head, X = parts.head, parts.head_input(X)
    if isinstance(head, CauseSpecific):
        outcome = outcome.with_causes_of(head.cause_names_)
        if outcome.causes != list(head.estimators_):
            raise ValueError(
                f"The model has the causes {list(head.estimators_)}, but y has {outcome.causes}."
            )
        for cause, member in head.estimators_.items():
            _update(member, X, outcome.of_cause(cause), fit_slope)
        head._describe_training(X, outcome)
        return
    if not isinstance(head, SurvivalHead):
        raise ValueError(f"recalibrate needs one of sksurvomics' heads, not {type(head).__name__}.")
    data, cox = training_data(match_views(head, X), outcome, None, "efron")
    cuts = head.baseline_.cuts * (conversion(head.time_unit_, outcome.time_unit) or 1)
    risks = head._period_risks(data)
    if fit_slope:
        pieces, patient, period = split_periods(cox.outcome.with_effective_weights(), cuts)
        factor = _shrunk_slope(PartialLikelihood(pieces), risks[patient, period])
        head.recalibration_slope_ *= factor
        risks = risks * factor
    head._set_baseline(data, cox.outcome, risks, cuts)
    head._forget_uncertainty()
    head.recalibrated_on_ = cohort_sizes(data, cox.outcome)


def _shrunk_slope(cox: PartialLikelihood, risk: Floats) -> float:
    """Return the slope's posterior mode, which is never negative."""

    def derivative(slope: float) -> float:
        return float(cox.at(slope * risk).gradient @ risk) + (slope - 1) / _SLOPE_DEVIATION**2

    if derivative(0) >= 0:
        warnings.warn(
            "The model orders these patients no better than chance, so its slope is set to 0: "
            "everyone now gets the same prediction.",
            stacklevel=4,
        )
        return 0.0
    # The likelihood's part of the derivative only rises, so the prior's outweighs it by here.
    return brentq(derivative, 0, 1 - derivative(0) * _SLOPE_DEVIATION**2)
