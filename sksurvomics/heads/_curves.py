"""Baseline hazards, and the curves and survival times that follow from them."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sksurv.functions import StepFunction

from sksurvomics.core.messages import listing
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats, PartialLikelihood


class BeyondFollowUpWarning(UserWarning):
    """A curve was read after the last time seen in training."""


def _check_times(times: ArrayLike) -> Floats:
    times = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if times.ndim != 1 or not (times >= 0).all():
        raise ValueError("times must be a flat list of numbers of 0 or more, in the unit of y.")
    return times


def _warn_beyond(times: Floats, last: float) -> None:
    if (times > last).any():
        warnings.warn(
            f"Training follow-up ends at time {last:g}; curves hold their last value after it.",
            BeyondFollowUpWarning,
            stacklevel=2,
        )


class Curve(StepFunction):
    """A scikit-survival step function that can be read at any time from 0 on."""

    def __init__(self, x: Floats, y: Floats, start: float, last: float):
        super().__init__(x, y, domain=(0, np.inf))
        self.start, self.last = start, last

    def __call__(self, x: ArrayLike) -> Any:
        """Return the value at each time."""
        times = _check_times(x)
        _warn_beyond(times, self.last)
        values = np.append(self.start, self.y)[np.searchsorted(self.x, times, side="right")]
        return values[0] if len(values) == 1 else values


class BaselineHazard:
    """Breslow's cumulative baseline hazard, kept as logarithms so that no risk overflows it.

    Attributes
    ----------
    labels : list of str
        The strata. The last segment of the arrays pools all patients.
    times, log_hazard : ndarray
        Distinct times and the log cumulative hazard there, one segment after another.
    offsets : ndarray
        Where each segment starts and ends.
    """

    def __init__(self, cox: PartialLikelihood, risk: Floats, strata: NDArray[np.str_] | None):
        self.labels: list[str] = [] if strata is None else np.unique(strata).tolist()
        groupings = [cox] if strata is None else [cox, PartialLikelihood(cox.outcome.pooled())]
        sets = [g.outcome.risk_sets for g in groupings]
        self.times = np.concatenate([cox.time[s.order[s.starts[:-1]]] for s in sets])
        ends = np.flatnonzero(np.concatenate([s.ends_stratum for s in sets])) + 1
        self.offsets = np.append(0, ends)
        steps = np.concatenate([g.at(risk).log_hazard() for g in groupings])
        self.log_hazard = np.concatenate(
            [np.logaddexp.accumulate(s) for s in np.split(steps, ends[:-1])]
        )

    def values(self, risk: Floats, strata: Any, times: ArrayLike, survival: bool) -> Floats:
        """Return survival or cumulative hazard, patients × times."""
        times = _check_times(times)
        segments, inverse = np.unique(
            self._segments(strata, len(risk), warn=True), return_inverse=True
        )
        log_hazard = np.empty((len(segments), len(times)))
        for row, segment in zip(log_hazard, segments, strict=True):
            part = slice(*self.offsets[segment : segment + 2])
            reached = np.searchsorted(self.times[part], times, side="right")
            row[:] = np.append(-np.inf, self.log_hazard[part])[reached]
        hazard = np.exp(np.minimum(log_hazard[inverse] + risk[:, None], 700))  # e^710 overflows
        return np.exp(-hazard) if survival else hazard

    def functions(self, risk: Floats, strata: Any, grid: Floats, survival: bool) -> NDArray[Any]:
        """Return one step function per patient."""
        curves = np.empty(len(risk), dtype=object)
        last = self._last_times(strata, len(risk))
        for i, values in enumerate(self.values(risk, strata, grid, survival)):
            curves[i] = Curve(grid, values, float(survival), last[i])
        return curves

    def warn_beyond(self, times: ArrayLike, strata: Any) -> None:
        """Warn if a time lies after the follow-up of any of these strata."""
        last = self._last_times(strata, 1 if strata is None else len(strata))
        _warn_beyond(_check_times(times), last.min())

    def _last_times(self, strata: Any, n_rows: int) -> Floats:
        return self.times[self.offsets[self._segments(strata, n_rows) + 1] - 1]

    def _segments(self, strata: Any, n_rows: int, warn: bool = False) -> NDArray[np.intp]:
        if strata is None:
            return np.zeros(n_rows, dtype=np.intp)
        seen = np.isin(strata, self.labels)
        if warn and not seen.all():
            warnings.warn(
                f"No training patient was in stratum {listing(np.unique(strata[~seen]))}; its "
                "curves use the baseline hazard of all patients together.",
                stacklevel=2,
            )
        return np.where(seen, np.searchsorted(self.labels, strata), len(self.labels))


def _step_curves(model: Any, X: Any) -> Any:
    """Yield step functions in chunks, as all of them at once need patients × times."""
    parts = walk(model)
    X = parts.head_input(X)
    for start in range(0, len(X), 1000):
        yield from parts.head.predict_survival_function(getattr(X, "iloc", X)[start : start + 1000])


def median_survival_time(model: Any, X: Any) -> Floats:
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


def restricted_mean_survival_time(model: Any, X: Any, tau: float) -> Floats:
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
    _warn_beyond(np.array([tau]), last)
    return np.array(areas)
