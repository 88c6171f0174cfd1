"""Scorers for scikit-learn's cross-validation and searches."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.metadata_routing import MetadataRequest

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import check_y
from sksurvomics.core.views import strata_of
from sksurvomics.metrics._calibration import brier_score, calibration_curve, integrated_brier_score
from sksurvomics.metrics._censoring import check_tau, check_times, default_horizon, default_times
from sksurvomics.metrics._concordance import concordance_index, cumulative_auc, uno_concordance
from sksurvomics.metrics._predictions import predict_risk, predict_survival

_METRICS: dict[str, Callable[..., Any]] = {
    "concordance": concordance_index,
    "uno": uno_concordance,
    "auc": cumulative_auc,
    "brier": brier_score,
    "integrated_brier": integrated_brier_score,
    "calibration": calibration_curve,
}
_OTHER_NAMES = {"c_index": "concordance", "harrell": "concordance", "ibs": "integrated_brier"} | {
    function.__name__: name for name, function in _METRICS.items()
}


@dataclass(frozen=True)
class SurvivalScorer:
    """A ``scorer(estimator, X, y)`` for which higher is better; see ``make_survival_scorer``."""

    metric: str
    times: tuple[float, ...] | None = None
    tau: float | None = None
    weight_request: bool | str | None = field(default=True, repr=False)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        event, time = check_y(y, np.shape(X)[0], need_events=False)
        options = {"strata": strata_of(X), "sample_weight": sample_weight}
        if self.metric == "concordance":
            return concordance_index(y, predict_risk(estimator, X), **options)
        tau = default_horizon(event, time) if self.tau is None else self.tau
        if self.metric == "uno":
            if event.any() and not (time[event] < tau).any():
                tau = np.nextafter(time[event].min(), np.inf)
                if self.tau is not None:
                    _warn_moved(self.tau)
            return uno_concordance(y, predict_risk(estimator, X), tau, **options)
        wanted = default_times(time, tau) if self.times is None else np.array(self.times)
        times = within_follow_up(wanted, event, time, after_an_event=self.metric == "auc")
        if self.times is not None and not np.array_equal(times, wanted):
            _warn_moved(wanted[times != wanted][-1])
        if self.metric == "auc":
            return float(cumulative_auc(y, predict_risk(estimator, X), times, **options).mean())
        survival = predict_survival(estimator, X, times)
        if self.metric == "calibration":
            return -_calibration_error(y, survival, times, sample_weight)
        if self.metric == "integrated_brier" and np.ptp(times):
            return -integrated_brier_score(y, survival, times, **options)
        return -float(brier_score(y, survival, times, **options).mean())

    def set_score_request(self, *, sample_weight: bool | str | None) -> "SurvivalScorer":
        """Return a scorer that takes, declines or renames weights under metadata routing."""
        return replace(self, weight_request=sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        """Say which metadata the scorer takes: ``sample_weight``, unless declined."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        # Searches ask this of each of several scorers when routing is off.
        return self.weight_request is True


def make_survival_scorer(
    metric: str | Callable[..., Any], times: ArrayLike | None = None, *, tau: float | None = None
) -> SurvivalScorer:
    """Make a ``scoring=`` argument for ``cross_validate`` and ``GridSearchCV``.

    Scorers work for any estimator that predicts a risk or survival curves, scikit-survival's
    included. They read strata from ``X``, and estimate censoring from the fold that they score.
    A time outside that fold's follow-up moves to the nearest time inside it, with a warning.

    Parameters
    ----------
    metric : str or metric function
        ``"concordance"``, ``"uno"``, ``"auc"``, ``"brier"``, ``"integrated_brier"`` or
        ``"calibration"`` (the mean absolute gap in :func:`calibration_curve`). The last three
        are negated, so that higher is always better.
    times : float or array, optional
        Horizons in the unit of ``y``, for all but the two concordances. Several are averaged,
        or integrated over. By default 25, from the fold's first decile of follow-up to ``tau``.
    tau : float, optional
        The last time that counts, for ``"uno"`` or in place of ``times``. By default the time
        that a fifth of the fold outlasts, or its median event time if that is later.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None)``.

    Examples
    --------
    >>> scoring = {
    ...     "uno": make_survival_scorer("uno", tau=1825),
    ...     "brier": make_survival_scorer("brier", times=[365, 1825]),
    ... }
    """
    given = getattr(metric, "__name__", metric)
    name = _OTHER_NAMES.get(str(given), str(given))
    if name not in _METRICS:
        raise ValueError(f"Unknown metric {given!r}. Choose from {listing(_METRICS, 10)}.")
    if name == "concordance" and (times is not None or tau is not None):
        raise ValueError("Harrell's C has no horizon. Use 'uno' with tau, or 'auc' with times.")
    if times is not None and (name == "uno" or tau is not None):
        raise ValueError("Give tau alone for 'uno', and times or tau, not both, for other metrics.")
    check_tau(tau)
    horizons = None if times is None else tuple(np.unique(check_times(times)).tolist())
    if name == "integrated_brier" and horizons is not None and len(horizons) < 2:
        raise ValueError("Give at least two distinct times to integrate over, or use 'brier'.")
    return SurvivalScorer(name, horizons, tau)


def within_follow_up(
    times: NDArray, event: NDArray, time: NDArray, after_an_event: bool = False
) -> NDArray[np.float64]:
    """Move times to where somebody is still followed and, if asked, an event has happened."""
    last = max(np.nextafter(time.max(), 0), 0)
    first = time[event].min() if after_an_event and event.any() else 0
    return np.clip(times, min(first, last), last)


def _warn_moved(time: float) -> None:
    warnings.warn(
        f"A test fold cannot be scored at time {time:g}, which is before its first event or after "
        "its last follow-up. It is scored at the nearest time that it can be.",
        stacklevel=3,
    )


def _calibration_error(y: Any, survival: NDArray, times: NDArray, sample_weight: Any) -> float:
    if sample_weight is not None:
        raise ValueError("The calibration scorer takes no sample_weight. Use 'brier' instead.")
    errors = []
    for column, time in zip(survival.T, times, strict=True):
        bins = calibration_curve(y, column, time).dropna(subset="observed")
        errors.append(np.average(abs(bins.predicted - bins.observed), weights=bins.n_patients))
    return float(np.mean(errors))


concordance_scorer = SurvivalScorer("concordance")
"""Harrell's C of ``estimator.predict(X)``, within the strata of ``X``, for ``scoring=``."""
