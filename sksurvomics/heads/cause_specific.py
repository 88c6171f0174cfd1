"""Competing causes, through one model of the hazard for each."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Features, check_table, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._baseline import check_times, warn_beyond
from sksurvomics.metrics import concordance_index

_CELLS_AT_ONCE = 2**21


def _from_step(index: int, name: str) -> property:
    """Return an attribute that is that of a step of the fitted copies."""
    return property(lambda self: getattr(walk(self.estimator_).steps[index], name))


class CauseSpecific(BaseEstimator):
    """A model of competing causes: one copy of a survival model for each cause.

    Each copy treats the other causes as censored, and so estimates a cause-specific hazard.
    Together the hazards give each cause's cumulative incidence, which allows for the patients
    whom another cause takes first. One minus a single model's survival would overstate it.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Any model that ends in one of this package's heads, such as ``make_model("auto")``.
    cause : int, default=1
        The cause of interest: the one that ``predict`` and ``score`` are about.

    Attributes
    ----------
    estimators_ : dict of int to estimator
        The fitted copy for each cause.
    time_unit_, endpoint_ : str or None
        If ``y`` came from a cohort that knows them.

    References
    ----------
    Putter, Fiocco and Geskus (2007). Tutorial in biostatistics: competing risks and multi-state
    models. Statistics in Medicine 26:2389.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model, make_outcome
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> cause = y["event"] * (1 + np.arange(200) % 2)  # 0 is censored
    >>> model = CauseSpecific(make_model("clinical")).fit(X, make_outcome(cause, y["time"]))
    >>> model.predict_cumulative_incidence(X[:3], times=[365, 730], cause=2).shape
    (3, 2)
    """

    _parameter_constraints = {"estimator": "no_validation", "cause": [COUNT]}
    _reads_outcome_in_full = True

    n_features_in_ = _from_step(0, "n_features_in_")
    feature_names_in_ = _from_step(0, "feature_names_in_")
    column_numbers_ = _from_step(0, "column_numbers_")
    views_ = _from_step(0, "views_")
    time_unit_ = _from_step(-1, "time_unit_")
    endpoint_ = _from_step(-1, "endpoint_")

    def __init__(self, estimator: BaseEstimator, cause: int = 1):
        self.estimator = estimator
        self.cause = cause

    def fit(
        self, X: Features, y: Target | Outcome, sample_weight: ArrayLike | None = None
    ) -> "CauseSpecific":
        """Fit a copy of the model for each cause.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            As ``estimator`` takes it.
        y : structured array or DataFrame
            ``event`` is the number of the cause, or 0 for censoring; see :func:`make_outcome`.
        sample_weight : array of shape (n_patients,), optional
            Non-negative weights.

        Returns
        -------
        self
        """
        self._validate_params()
        parts = walk(self.estimator)
        if not parts.steps or not isinstance(parts.head, SurvivalHead):
            raise ValueError(
                "CauseSpecific needs a model that ends in one of sksurvomics' own heads, such as "
                f"make_model('auto') or PenalizedCox(), not {self.estimator!r:.60}."
            )
        X = check_table(X)
        outcome = as_outcome(y, X, sample_weight=sample_weight, entry=True, causes=True)
        causes = outcome.rows(outcome.weight > 0).causes
        _check_cause(self.cause, causes)
        weighted = sample_weight is not None or (outcome.weight != 1).any()
        options = dict.fromkeys(parts.weight_parameters() if weighted else (), outcome.weight)
        with config_context(enable_metadata_routing=False):  # weights are addressed by step name
            self.estimators_ = {
                cause: clone(self.estimator).fit(X, outcome.of_cause(cause).to_array(), **options)
                for cause in causes
            }
        return self

    def predict(self, X: Features) -> Floats:
        """Return each patient's log hazard ratio for the cause of interest.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        return self.estimator_.predict(X)

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
        """Return the concordance for the cause of interest, within strata.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
        """
        risk = self.predict(X)
        strata = parse_views(X, getattr(walk(self.estimator_).steps[0], "views", None)).strata()
        options: dict[str, Any] = {
            "strata": strata,
            "sample_weight": sample_weight,
            "need_events": False,
        }
        outcome = as_outcome(y, X, entry=True, causes=True, **options)
        return concordance_index(outcome, risk, cause=self.cause)

    def predict_cumulative_incidence(
        self, X: Features, times: ArrayLike, cause: int | None = None
    ) -> Floats:
        """Return each patient's probability of an event of one cause by each time.

        The incidences of all causes and :meth:`predict_survival_function` add up to 1.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.
        times : array of shape (n_times,)
            In the unit of ``y``.
        cause : int, optional
            By default, the cause of interest.

        Returns
        -------
        ndarray of shape (n_patients, n_times)
        """
        check_is_fitted(self)
        _check_cause(cause := self.cause if cause is None else cause, list(self.estimators_))
        times, grid = check_times(times), self.unique_times_
        warn_beyond(times, grid[-1])
        reached = np.searchsorted(grid, times, side="right")
        grid, parts = grid[: reached.max(initial=0)], []
        size = max(1, _CELLS_AT_ONCE // max(len(grid), 1))
        for start in range(0, len(X), size):
            hazards = self._hazards(getattr(X, "iloc", X)[start : start + size], grid)
            total = np.sum(list(hazards.values()), axis=0)
            own, every = (np.diff(hazard, prepend=0) for hazard in (hazards[cause], total))
            share = np.divide(own, every, out=np.zeros_like(own), where=every > 0)
            incidence = np.cumsum(-np.diff(np.exp(-total), prepend=1) * share, axis=1)
            parts.append(np.pad(incidence, ((0, 0), (1, 0)))[:, reached])
        return np.concatenate(parts)

    def predict_survival_function(
        self, X: Features, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Return the probability of no event of any cause; see :class:`~.heads.SurvivalHead`."""
        return self._curves(X, times, return_array, survival=True)

    def predict_cumulative_hazard_function(
        self, X: Features, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Return the cumulative hazard of all causes together."""
        return self._curves(X, times, return_array, survival=False)

    predict_median_survival_time = SurvivalHead.predict_median_survival_time
    predict_restricted_mean_survival_time = SurvivalHead.predict_restricted_mean_survival_time
    _curves = SurvivalHead._curves

    def _hazard_and_end(self, X: Features, times: Floats) -> tuple[Floats, Floats]:
        total = np.sum(list(self._hazards(X, times).values()), axis=0)
        return total, np.full(len(total), self.unique_times_[-1])

    def _hazards(self, X: Features, times: Floats) -> dict[int, Floats]:
        members = {cause: walk(model) for cause, model in self.estimators_.items()}
        return {k: m.head._hazard_and_end(m.head_input(X), times)[0] for k, m in members.items()}

    def _members(self) -> dict[str, Any]:
        fitted = getattr(self, "estimators_", {self.cause: self.estimator})
        return {f"cause {cause}": model for cause, model in fitted.items()}

    @property
    def estimator_(self) -> Any:
        """The fitted copy for the cause of interest."""
        check_is_fitted(self)
        _check_cause(self.cause, list(self.estimators_))
        return self.estimators_[self.cause]

    @property
    def unique_times_(self) -> Floats:
        """The times of the events of any cause, and the end of follow-up."""
        heads = [walk(model).head for model in self.estimators_.values()]
        return np.unique(np.concatenate([head.unique_times_ for head in heads]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _check_cause(cause: int, causes: list[int]) -> None:
    if cause not in causes:
        raise ValueError(f"No training patient had cause {cause!r}. Choose from {listing(causes)}.")
