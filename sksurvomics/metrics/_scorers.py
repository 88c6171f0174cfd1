"""Scorers for scikit-learn's cross-validation and searches."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from sksurvomics.core.checks import check_count
from sksurvomics.core.matching import match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.units import Times, parse_times
from sksurvomics.core.views import STRATA, Features, strata_of
from sksurvomics.core.walker import Walk, walk
from sksurvomics.metrics._concordance import concordance_index, cumulative_auc, uno_concordance
from sksurvomics.metrics._inputs import (
    Floats,
    check_tau,
    default_horizon,
    default_times,
    within_follow_up,
)
from sksurvomics.metrics._predictions import (
    model_cause,
    predict_incidence,
    predict_risk,
    predict_risk_at,
    predict_survival,
)
from sksurvomics.metrics._probabilities import (
    brier_score,
    calibration_curve,
    integrated_brier_score,
)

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
    times: tuple[float | str, ...] | None = None
    tau: float | str | None = None
    weight_request: bool | str | None = field(default=True, repr=False)
    cause: int | None = None

    def __call__(
        self,
        estimator: BaseEstimator,
        X: Features,
        y: Target | Outcome,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        parts, own_cause = walk(estimator), model_cause(estimator)
        cause = self.cause or own_cause
        strata = strata_of(X)
        outcome = as_outcome(
            y,
            X,
            strata=_declared_strata(parts, X) if strata is None else strata,
            sample_weight=sample_weight,
            need_events=False,
            entry=True,
            causes=cause is not None,
        )
        parts.check_handles(outcome)
        outcome = outcome.with_causes_of(getattr(parts.head, "cause_names_", None))
        outcome = replace(outcome, cause_of_interest=cause)
        if self.metric not in ("concordance", "uno"):
            return self._score_curves(estimator, X, outcome, cause)
        if own_cause not in (None, cause):
            raise ValueError(
                f"The model's risk is for cause {own_cause}, and the scorer's for cause {cause}. "
                "Give both the same cause=."
            )
        risk = predict_risk(estimator, X)
        if self.metric == "concordance":
            return concordance_index(outcome, risk)
        tau, event_times = self._tau(outcome), outcome.time[outcome.of_interest.event]
        if len(event_times) and event_times.min() >= tau:
            tau = np.nextafter(event_times.min(), np.inf)
            if self.tau is not None:
                _warn_moved(self._tau(outcome))
        return uno_concordance(outcome, risk, tau)

    def _tau(self, outcome: Outcome) -> float:
        if self.tau is None:
            return default_horizon(outcome.event, outcome.time)
        return check_tau(self.tau, outcome.time_unit)

    def _score_curves(
        self, estimator: BaseEstimator, X: Features, outcome: Outcome, cause: int | None
    ) -> float:
        wanted = self.times or default_times(outcome.time, self._tau(outcome))
        wanted = parse_times(wanted, outcome.time_unit)
        auc = self.metric == "auc"
        times = within_follow_up(wanted, outcome.of_interest, after_an_event=auc)
        if self.times is not None and not np.array_equal(times, wanted):
            _warn_moved(wanted[times != wanted][-1])
        if auc:
            risk = predict_risk_at(estimator, X, times, cause)
            return float(cumulative_auc(outcome, risk, times).mean())
        if cause is None:
            predicted = predict_survival(estimator, X, times)
        else:
            predicted = predict_incidence(estimator, X, times, cause)
        if self.metric == "calibration":
            return -_calibration_error(outcome, predicted, times)
        if self.metric == "integrated_brier" and np.ptp(times):
            return -integrated_brier_score(outcome, predicted, times)
        return -float(brier_score(outcome, predicted, times).mean())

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
    metric: str | Callable[..., Any],
    times: Times = None,
    *,
    tau: float | str | None = None,
    cause: int | None = None,
) -> SurvivalScorer:
    """Make a ``scoring=`` argument for ``cross_validate`` and ``GridSearchCV``.

    Scorers work for any estimator that predicts a risk or survival curves, scikit-survival's
    included. They read strata from ``X``, and estimate censoring from the fold that they score.
    Scores at a horizon come from the predicted curves, where the model has them.
    A time outside the fold's follow-up moves to the nearest time inside it, with a warning.

    Parameters
    ----------
    metric : str or metric function
        ``"concordance"``, ``"uno"``, ``"auc"``, ``"brier"``, ``"integrated_brier"`` or
        ``"calibration"`` (the mean absolute gap in :func:`calibration_curve`). The last three
        are negated, so that higher is always better.
    times : float or array, optional
        Horizons in the unit of ``y`` or as ``"5y"``, for all but the two concordances. Several are
        averaged, or integrated over.
        By default 25, from the fold's first decile of follow-up to ``tau``.
    tau : float, optional
        The last time that counts, for ``"uno"`` or in place of ``times``. By default the time
        that a fifth of the fold outlasts, or its median event time if that is later.
    cause : int, optional
        If causes compete, the one to score; by default that of the ``CauseSpecific`` model.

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
    if tau is not None:
        check_tau(tau, "days")  # any unit will do, to check how it is written
    if cause is not None:
        check_count(cause, "cause")
    horizons = None
    if times is not None:
        distinct = np.unique(parse_times(times, "days"), return_index=True)[1]
        horizons = tuple(np.array(times, dtype=object, ndmin=1)[distinct])
    if name == "integrated_brier" and horizons is not None and len(horizons) < 2:
        raise ValueError("Give at least two distinct times to integrate over, or use 'brier'.")
    return SurvivalScorer(name, horizons, tau, cause=cause)


def _declared_strata(parts: Walk, X: Features) -> NDArray[np.str_] | None:
    """Return the strata that a step finds through its ``views=``, in columns with no prefix."""
    for position, step in enumerate(parts.steps):
        if STRATA in getattr(step, "views_", ()):
            for earlier in parts.steps[:position]:
                X = earlier.transform(X)
            return match_views(step, X).strata()
    for member in parts.members.values():
        if any(STRATA in getattr(step, "views_", ()) for _, step in member.everything()):
            return _declared_strata(member, parts.head_input(X))
    return None


def _warn_moved(time: float) -> None:
    warnings.warn(
        f"A test fold cannot be scored at time {time:g}, which is before its first event or after "
        "its last follow-up. It is scored at the nearest time that it can be.",
        stacklevel=3,
    )


def _calibration_error(outcome: Outcome, predicted: Floats, times: Floats) -> float:
    errors = []
    for column, time in zip(predicted.T, times, strict=True):
        bins = calibration_curve(outcome, column, time).dropna(subset="observed")
        errors.append(np.average(abs(bins.predicted - bins.observed), weights=bins.n_patients))
    return float(np.mean(errors))


concordance_scorer = SurvivalScorer("concordance")
"""Harrell's C of ``estimator.predict(X)``, within the strata of ``X``, for ``scoring=``."""
