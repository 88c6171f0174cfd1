"""Competing causes, through one model of the hazard for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import FEWEST, Outcome, Target, as_outcome
from sksurvomics.core.training_patients import risk_tertiles
from sksurvomics.core.units import Times, parse_times
from sksurvomics.core.views import Features, check_table, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads._curves import CurveModel, starts_of, warn_beyond
from sksurvomics.metrics import concordance_index, predict_log_hazard, predict_survival

_CELLS_AT_ONCE = 2**21
_RANKED_AT = np.linspace(0, 0.75, 31)[1:]  # quantiles of a cause's event times; the last one ranks


def _from_step(index: int, name: str) -> property:
    """Return an attribute that is that of a step of the fitted copies."""
    return property(lambda self: getattr(walk(self.estimator_).steps[index], name))


@dataclass(eq=False, repr=False)
class CauseSpecific(CurveModel):
    """A model of competing causes: one copy of a survival model for each cause.

    Each copy treats the other causes as censored, and so estimates a cause-specific hazard.
    Together the hazards give each cause's cumulative incidence, which allows for the patients
    whom another cause takes first. One minus a single model's survival would overstate it.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        Any model with ``predict_survival_function``, such as ``make_model("auto")``.
    cause : int, default=1
        The cause of interest: the one that ``predict`` and ``score`` are about.

    Attributes
    ----------
    estimators_ : dict of int to estimator
        The fitted copy for each cause.
    time_unit_, endpoint_, cause_names_
        If ``y`` came from a cohort that knows them. Other cohorts' causes are matched by name.
    unique_times_ : ndarray
        The times of the events of any cause, and the end of follow-up.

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

    estimator: BaseEstimator
    cause: int = 1

    _parameter_constraints = {"estimator": "no_validation", "cause": [COUNT]}
    _reads_outcome_in_full = True

    n_features_in_ = _from_step(0, "n_features_in_")
    feature_names_in_ = _from_step(0, "feature_names_in_")
    column_numbers_ = _from_step(0, "column_numbers_")
    views_ = _from_step(0, "views_")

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
            Sampling weights.

        Returns
        -------
        self
        """
        self._validate_params()
        parts = walk(self.estimator)
        if not parts.steps or not hasattr(parts.head, "predict_survival_function"):
            raise ValueError(
                "CauseSpecific needs a model with survival curves, such as make_model('auto') or "
                f"PenalizedCox(), not {self.estimator!r:.60}."
            )
        X = check_table(X)
        outcome = as_outcome(y, X, sample_weight=sample_weight, entry=True, causes=True)
        causes = outcome.rows(outcome.weight > 0).causes
        _check_cause(self.cause, causes)
        parts.check_handles(outcome.of_cause(self.cause))
        weighted = sample_weight is not None or (outcome.weight != 1).any()
        options = dict.fromkeys(parts.weight_parameters() if weighted else (), outcome.weight)
        fitted = {}
        for cause in causes:
            own = outcome.of_cause(cause)
            try:
                with config_context(enable_metadata_routing=False):  # weights go by step name
                    fitted[cause] = clone(self.estimator).fit(X, own.to_array(), **options)
            except ValueError as error:
                if (count := own.event.sum()) >= FEWEST or len(causes) == 1:
                    raise
                raise ValueError(
                    f"Cause {cause} has only {count} event(s), and its model failed: {error} Join "
                    "it with another competing cause."
                ) from error
        self.estimators_ = fitted
        self._describe_training(X, outcome)
        return self

    def _describe_training(self, X: Features, outcome: Outcome) -> None:
        """Keep the times and labels of the outcome, and each cause's thirds of risk."""
        used = outcome.weight > 0
        X, outcome = (X, outcome) if used.all() else (X[used], outcome.rows(used))
        self.unique_times_ = np.unique(np.append(outcome.time[outcome.event], outcome.time.max()))
        self.time_unit_, self.endpoint_ = outcome.time_unit, outcome.endpoint
        self.cause_names_ = outcome.cause_names
        self._ranking_times = {
            cause: np.quantile(outcome.time[outcome.of_cause(cause).event], _RANKED_AT)
            for cause in self.estimators_
        }
        scores = self._incidence_scores(X, list(self.estimators_))
        self._tertiles = {cause: risk_tertiles(scores[cause], outcome) for cause in scores}

    @property
    def risk_tertiles_(self) -> Floats:
        """The two incidence scores that split the training patients into thirds."""
        return self._tertiles[self.cause]

    def predict_incidence_score(self, X: Features) -> Floats:
        """Return a risk that ranks patients by their incidence of the cause of interest.

        It is log(−log(1 − incidence)), at the time by which three quarters of the training
        patients' events of that cause had happened. C and the risk groups use it. A patient of high
        hazard can rank low, if another cause is likely to come first.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        check_is_fitted(self)
        _check_cause(self.cause, list(self.estimators_))
        return self._incidence_scores(X, [self.cause])[self.cause]

    def _incidence_scores(self, X: Features, causes: list[int]) -> dict[int, Floats]:
        hazards = self._hazards(X, np.concatenate([self._ranking_times[k] for k in causes]), None)
        scores = {}
        for cause, at in zip(causes, np.arange(len(causes)) * len(_RANKED_AT), strict=True):
            own = {k: hazard[:, at : at + len(_RANKED_AT)] for k, hazard in hazards.items()}
            incidence = _incidence(own, cause)[:, -1].clip(1e-300, 1 - 1e-16)
            scores[cause] = np.log(-np.log1p(-incidence))
        return scores

    def predict(self, X: Features) -> Floats:
        """Return each patient's log hazard ratio for the cause of interest.

        It ignores the other causes. To rank patients, use :meth:`predict_incidence_score`.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        return predict_log_hazard(self.estimator_, X)

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
        """Return the concordance of the predicted incidence of the cause, within strata.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
        """
        risk = self.predict_incidence_score(X)
        strata = parse_views(X, getattr(walk(self.estimator_).steps[0], "views", None)).strata()
        options: dict[str, Any] = {
            "strata": strata,
            "sample_weight": sample_weight,
            "need_events": False,
        }
        outcome = as_outcome(y, X, entry=True, causes=True, **options)
        return concordance_index(outcome.with_causes_of(self.cause_names_), risk, cause=self.cause)

    def predict_cumulative_incidence(
        self, X: Features, times: Times, cause: int | str | None = None, *, given: Times = None
    ) -> Floats:
        """Return each patient's probability of an event of one cause by each time.

        The incidences of all causes and :meth:`predict_survival_function` add up to 1.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.
        times : list of float or str
            In the unit of ``y``, or as ``"5y"``.
        cause : int or str, optional
            Its code or its name. By default, the cause of interest.
        given : float or str, or one for each patient, optional
            A time at which the patients are known to be free of every cause.

        Returns
        -------
        ndarray of shape (n_patients, n_times)
        """
        check_is_fitted(self)
        codes = {name: code for code, name in (self.cause_names_ or {}).items()}
        code: Any = self.cause if cause is None else codes.get(str(cause), cause)
        _check_cause(code, list(self.estimators_))
        times, starts = parse_times(times, self.time_unit_), starts_of(X, given, self.time_unit_)
        warn_beyond(times, self.unique_times_[-1])
        grid = np.union1d(self.unique_times_[self.unique_times_ < times.max()], times)
        size, parts = max(1, _CELLS_AT_ONCE // len(grid)), []
        for first in range(0, len(X), size):
            rows = slice(first, first + size)
            hazards = self._hazards(getattr(X, "iloc", X)[rows], grid, starts[rows])
            parts.append(_incidence(hazards, code)[:, np.searchsorted(grid, times)])
        return np.concatenate(parts)

    def _hazard(self, X: Features, times: Floats, starts: Floats | None) -> tuple[Floats, Floats]:
        total = np.sum(list(self._hazards(X, times, starts).values()), axis=0)
        return total, np.full(len(total), self.unique_times_[-1])

    def _hazards(self, X: Features, times: Floats, starts: Floats | None) -> dict[int, Floats]:
        hazards = {}
        for cause, model in self.estimators_.items():
            parts = walk(model)
            if isinstance(parts.head, CurveModel):
                hazards[cause] = parts.head._hazard(parts.head_input(X), times, starts)[0]
            else:
                given = None if starts is None or starts.max() < 0 else starts
                hazards[cause] = -np.log(predict_survival(model, X, times, given).clip(1e-300))
        return hazards

    def _members(self) -> dict[str, Any]:
        fitted = getattr(self, "estimators_", {self.cause: self.estimator})
        return {f"cause {cause}": model for cause, model in fitted.items()}

    @property
    def estimator_(self) -> Any:
        """The fitted copy for the cause of interest."""
        check_is_fitted(self)
        _check_cause(self.cause, list(self.estimators_))
        return self.estimators_[self.cause]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")


def _incidence(hazards: dict[int, Floats], cause: int) -> Floats:
    """Share out each fall in survival among the causes, by their hazards."""
    total = np.sum(list(hazards.values()), axis=0)
    own, every = np.diff(hazards[cause], prepend=0), np.diff(total, prepend=0)
    share = np.divide(own, every, out=np.zeros_like(own), where=every > 0)
    return np.cumsum(np.exp(every - total) * -np.expm1(-every) * share, axis=1)


def _check_cause(cause: int, causes: list[int]) -> None:
    if cause not in causes:
        raise ValueError(f"No training patient had cause {cause!r}. Choose from {listing(causes)}.")
