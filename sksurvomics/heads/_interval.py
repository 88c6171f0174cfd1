"""The uncertainty of one patient's predicted survival."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import LatentTransformer
from sksurvomics.core.matching import match_views
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads._baseline import check_times
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads.terms import Patients


def predict_interval(
    model: BaseEstimator, X: Features, times: ArrayLike, level: float = 0.95
) -> tuple[Floats, Floats]:
    """Return an interval for each patient's probability of being event-free.

    It allows for the uncertainty of the coefficients and of the baseline hazard, for patients
    like those that the model was trained on. It does not allow for another hospital or platform.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted: ``auto``, ``multiview-cox``, ``clinical`` or ``linear-cox``, or their heads.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients.
    times : array of shape (n_times,)
        In the unit of ``y``.
    level : float, default=0.95
        The share of patients whose true probability the intervals should hold.

    Returns
    -------
    lower, upper : ndarray of shape (n_patients, n_times)
        Before the first event in training, both are 1.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> lower, upper = predict_interval(make_model("auto").fit(X, y), X[:3], times=[730])
    >>> bool((lower < upper).all())
    True
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    check_is_fitted(model)
    parts, times = walk(model), check_times(times)
    head = parts.head
    for step in parts.steps[:-1]:
        if isinstance(step, LatentTransformer) or get_tags(step).target_tags.required:
            raise ValueError(_no_interval(f"the uncertainty of {type(step).__name__} is not known"))
    if not isinstance(head, ClosedFormHead):
        raise ValueError(_no_interval(f"{type(head).__name__} does not estimate its uncertainty"))
    if head.uncertainty_ is None:
        raise ValueError(
            _no_interval(
                "they do not hold after selecting features, for one fixed penalty on more features "
                "than patients, or after recalibration, and a model saved before 0.3.0 lacks them"
            )
        )
    X = parts.head_input(X)
    hazard, data = head.predict_cumulative_hazard_function(X, times=times), match_views(head, X)
    segments = head.baseline_.segments(data.strata(), len(data))
    variance = head.uncertainty_.variance(Patients(data, head.mean_), segments, times)
    factor = np.exp(np.minimum(stats.norm.isf((1 - level) / 2) * np.sqrt(variance), 50))
    return np.exp(-np.minimum(hazard, 1e100) * factor), np.exp(-hazard / factor)


def _no_interval(reason: str) -> str:
    return (
        f"This model has no intervals: {reason}. The presets auto, multiview-cox, clinical and "
        "linear-cox have them."
    )
