"""The uncertainty of one patient's predicted survival."""

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import LatentTransformer
from sksurvomics.core.checks import check_level
from sksurvomics.core.matching import match_views
from sksurvomics.core.units import Times, parse_times
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._curves import starts_of
from sksurvomics.heads.terms import Patients


def predict_interval(
    model: BaseEstimator, X: Features, times: Times, level: float = 0.95, *, given: Times = None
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
    times : list of float or str
        In the unit of ``y``, or as ``"5y"``.
    level : float, default=0.95
        The share of patients whose true probability the intervals should hold.
    given : float or str, or one for each patient, optional
        A time at which the patients are known to be event-free.

    Returns
    -------
    lower, upper : ndarray of shape (n_patients, n_times)
        Until the first event in training, the upper bound is 1, and the lower is that event's.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> lower, upper = predict_interval(make_model("auto").fit(X, y), X[:3], times=[730])
    >>> bool((lower < upper).all())
    True
    """
    check_level(level, "level")
    check_is_fitted(model)
    parts = walk(model)
    head = parts.head
    for step in parts.steps[:-1]:
        if isinstance(step, LatentTransformer) or get_tags(step).target_tags.required:
            raise _no_interval(f"the uncertainty of {type(step).__name__} is not known")
    if not isinstance(head, ClosedFormHead):
        raise _no_interval(f"{type(head).__name__} does not estimate its uncertainty")
    if head.uncertainty_ is None:
        raise _no_interval(
            "they do not hold after selecting features, for one fixed penalty on more features "
            "than patients, or after recalibration; an older file may also lack them"
        )
    times, starts = parse_times(times, head.time_unit_), starts_of(X, given, head.time_unit_)
    X = parts.head_input(X)
    hazard = head.predict_cumulative_hazard_function(X, times=times, given=given)
    data, baseline = match_views(head, X), head.baseline_
    segments, risks = baseline.segments(data), head._period_risks(data)
    # That no event was seen does not show that there are none: the next one bounds the hazard.
    ends = np.where(hazard > 0, times, baseline.next_times(segments, starts)[:, None])
    early = baseline.cumulative_hazard(risks, segments, starts[:, None])
    whole = baseline.cumulative_hazard(risks, segments, ends)
    known = whole > early
    before = np.divide(early, whole, out=np.zeros(ends.shape), where=known)
    patients = Patients(data, head.mean_)
    variance = head.uncertainty_.variance(patients, whole, segments, starts, ends, before)
    factor = np.exp(np.minimum(stats.norm.isf((1 - level) / 2) * np.sqrt(variance), 50))
    most = np.where(known, np.minimum(whole - early, 1e100) * factor, np.inf)
    lower = np.where(times > np.maximum(starts, 0)[:, None], np.exp(-most), np.exp(-hazard))
    return lower, np.exp(-hazard / factor)


def _no_interval(reason: str) -> ValueError:
    return ValueError(
        f"This model has no intervals: {reason}. The presets auto, multiview-cox, clinical and "
        "linear-cox have them."
    )
