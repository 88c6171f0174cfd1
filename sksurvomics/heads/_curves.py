"""The curves of any model that has a hazard, and the survival times that follow from them."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import sksurv  # noqa: F401  (importing it gives Pipeline the curve methods)
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from sksurv.functions import StepFunction

from sksurvomics.core.outcome import by_patient, parse_starts
from sksurvomics.core.units import Times, parse_time, parse_times
from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.metrics import BeyondFollowUpWarning, step_values

_PATIENTS_AT_ONCE = 1000  # all step functions at once would need patients × times


def warn_beyond(times: Floats | float, last: float) -> None:
    """Warn if a time lies after the end of follow-up."""
    if np.max(times) > last:
        warnings.warn(
            f"Training follow-up ends at time {last:g}; curves hold their last value after it.",
            BeyondFollowUpWarning,
            stacklevel=2,
        )


def starts_of(X: Features, given: Times, unit: str | None) -> Floats:
    """Return the time at which each patient is known to be event-free; -1 for the very start."""
    if given is None:
        return np.full(len(X), -1.0)
    given = by_patient(given, getattr(X, "index", None), "given")
    return np.broadcast_to(parse_starts(given, len(X), unit), len(X))


class Curve(StepFunction):
    """A scikit-survival step function that can be read at any time from 0 on."""

    def __init__(self, x: Floats, y: Floats, start: float, last: float, unit: str | None):
        super().__init__(x, y, domain=(0, np.inf))
        self.start, self.last, self.unit = start, last, unit

    def __call__(self, x: Times) -> Any:
        """Return the value at each time."""
        times = parse_times(x, self.unit)
        warn_beyond(times, self.last)
        values = step_values(self.x, self.y, times, self.start)
        return values[0] if len(values) == 1 else values


class CurveModel(BaseEstimator):
    """An estimator that gives survival curves, by implementing ``_hazard``."""

    unique_times_: Floats
    time_unit_: str | None

    def _hazard(self, X: Features, times: Floats, starts: Floats | None) -> tuple[Floats, Floats]:
        """Return the hazard from each start up to the times, and the end of each one's follow-up.

        Without ``starts``, the result serves only to rank the patients, and nothing is refused.
        """
        raise NotImplementedError

    def predict_survival_function(
        self, X: Features, return_array: bool = False, *, times: Times = None, given: Times = None
    ) -> NDArray[Any]:
        """Return each patient's probability of being event-free over time.

        It is 1 before the first event. After the last follow-up it holds its last value, with a
        warning. With delayed entry, a curve is refused if it would rest on a time in which hardly
        any training patient was at risk.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.
        return_array : bool, default=False
            Whether to return the values at ``unique_times_``.
        times : list of float or str, optional
            Return the values at these times: in the unit of ``y``, or as ``"5y"``.
        given : float or str, or one for each patient, optional
            A time at which the patients are known to be event-free. The curves are 1 until then,
            and ``times`` still count from the origin.

        Returns
        -------
        ndarray
            Patients × times, or else one scikit-survival step function per patient.
        """
        return self._curves(X, times, given, return_array, survival=True)

    def predict_cumulative_hazard_function(
        self, X: Features, return_array: bool = False, *, times: Times = None, given: Times = None
    ) -> NDArray[Any]:
        """Return each patient's cumulative hazard; see :meth:`predict_survival_function`."""
        return self._curves(X, times, given, return_array, survival=False)

    def predict_median_survival_time(self, X: Features, given: Times = None) -> Floats:
        """Return median times; see :func:`~sksurvomics.median_survival_time`."""
        return median_survival_time(self, X, given)

    def predict_restricted_mean_survival_time(
        self, X: Features, tau: float | str, given: Times = None
    ) -> Floats:
        """Return mean times to ``tau``; see :func:`~sksurvomics.restricted_mean_survival_time`."""
        return restricted_mean_survival_time(self, X, tau, given)

    def _curves(
        self, X: Features, times: Times, given: Times, return_array: bool, survival: bool
    ) -> NDArray[Any]:
        check_is_fitted(self)
        if np.ndim(return_array) or return_array not in (True, False):
            raise ValueError("return_array must be True or False. Pass times by name: times=[...].")
        unit = self.time_unit_
        grid = self.unique_times_ if times is None else parse_times(times, unit)
        hazard, last = self._hazard(X, grid, starts_of(X, given, unit))
        values = np.exp(-hazard) if survival else hazard
        if times is not None:
            warn_beyond(grid, last.min())
        if times is not None or return_array:
            return values
        rows = zip(values, last, strict=True)
        return np.fromiter((Curve(grid, y, float(survival), end, unit) for y, end in rows), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _step_curves(model: Any, X: Features, given: Times) -> Iterator[Any]:
    parts = walk(model)
    starts = starts_of(X, given, getattr(parts.head, "time_unit_", None))
    X = parts.head_input(X)
    for first in range(0, len(X), _PATIENTS_AT_ONCE):
        rows = slice(first, first + _PATIENTS_AT_ONCE)
        options = {} if given is None else {"given": starts[rows]}
        yield from parts.head.predict_survival_function(getattr(X, "iloc", X)[rows], **options)


def median_survival_time(model: Any, X: Features, given: Times = None) -> Floats:
    """Return the first time at which each patient's predicted survival is 0.5 or less.

    Parameters
    ----------
    model : estimator
        A fitted head, pipeline or search that predicts survival functions.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients.
    given : float or str, or one for each patient, optional
        A time at which the patients are known to be event-free.

    Returns
    -------
    ndarray of shape (n_patients,)
        ``inf`` where the median is not reached within the training follow-up.
    """
    return np.array([c.x[c.y <= 0.5].min(initial=np.inf) for c in _step_curves(model, X, given)])


def restricted_mean_survival_time(
    model: Any, X: Features, tau: float | str, given: Times = None
) -> Floats:
    """Return the area under each patient's predicted survival curve, from 0 to ``tau``.

    Parameters
    ----------
    model : estimator
        A fitted head, pipeline or search that predicts survival functions.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients.
    tau : float or str
        The horizon: in the unit of ``y``, or as ``"5y"``.
    given : float or str, or one for each patient, optional
        A time at which the patients are known to be event-free.

    Returns
    -------
    ndarray of shape (n_patients,)
    """
    tau = parse_time(tau, getattr(walk(model).head, "time_unit_", None))
    if not tau:
        raise ValueError("tau must be a positive time.")
    areas, last = [], np.inf
    for curve in _step_curves(model, X, given):
        widths = np.diff(np.minimum(curve.x, tau), prepend=0, append=tau)
        areas.append(widths @ np.append(1, curve.y))
        last = min(last, getattr(curve, "last", curve.x[-1]))
    warn_beyond(tau, last)
    return np.array(areas)
