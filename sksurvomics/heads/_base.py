"""What every survival head inherits: risk, score and baseline hazard."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.training_patients import cohort_sizes, outcome_digest, risk_tertiles
from sksurvomics.core.views import Features, Views
from sksurvomics.cox import Floats, PartialLikelihood, one_blas_pool, training_data
from sksurvomics.heads._baseline import BaselineHazard
from sksurvomics.heads._curves import CurveModel
from sksurvomics.heads._proportional_hazards import check_proportional_hazards
from sksurvomics.metrics import concordance_index

_OF_THE_HEAD = (
    *("baseline_", "unique_times_", "time_unit_", "endpoint_", "cause_names_"),
    *("recalibration_slope_", "risk_tertiles_", "outcome_digest_", "cohorts_", "recalibrated_on_"),
)


class SurvivalHead(CurveModel, ViewEstimator):
    """Base class of proportional-hazards models.

    A head implements ``_fit(data, cox)``, which learns from the views and the partial
    likelihood and returns the training risks for the baseline hazard, and ``_risk(data)``.

    Attributes
    ----------
    baseline_ : BaselineHazard
        Breslow's cumulative baseline hazard, per stratum.
    unique_times_ : ndarray
        The time grid of the curves: the event times, and the end of follow-up.
    time_unit_, endpoint_, cause_names_
        If ``y`` came from a cohort that knows them.
    recalibration_slope_ : float
        The factor on every risk: 1, until :func:`~sksurvomics.recalibrate` changes it.
    risk_tertiles_ : ndarray
        The two cut-offs that split the training patients' risks into thirds, before any
        recalibration. Empty for under 15 patients.
    outcome_digest_ : str
        A hash of all training outcomes together, by which that cohort is recognised.
    cohorts_, recalibrated_on_ : dict of str to list of int
        The numbers of patients and of events in each training cohort, and in any that the model
        was last recalibrated on. A cohort with no name is ``""``.
    """

    _reads_outcome_in_full = True  # entry times are used, and causes are never taken for one event

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        raise NotImplementedError

    def _risk(self, data: Views) -> Floats:
        raise NotImplementedError

    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> Any:
        """Fit the model and its baseline hazard.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``. A patient's missing view is all NaN.
        y : structured array or DataFrame
            Event indicator, time and any entry time. A frame is matched to ``X`` by patient ID.
        sample_weight : array of shape (n_patients,), optional
            Sampling weights, of which only the ratios matter. A patient of weight 0 is left out.

        Returns
        -------
        self
        """
        ties = getattr(self, "ties", "efron")
        data, cox = training_data(self._start_fit(X), y, sample_weight, ties)
        with one_blas_pool():
            risk = self._fit(data, cox)
            self._find_unidentified(data, cox, risk)
        self.recalibration_slope_ = 1.0
        self.cohorts_, self.recalibrated_on_ = cohort_sizes(data, cox.outcome), dict[str, Any]()
        self.risk_tertiles_ = risk_tertiles(risk, cox.outcome)
        cuts, changes = self._changes(data)
        self._set_baseline(data, cox.outcome, risk[:, None] + changes, cuts)
        return self

    def _changes(self, data: Views) -> tuple[Floats, Floats]:
        """Return the cuts between periods, and what each period adds to each patient's risk."""
        return np.zeros(0), np.zeros((len(data), 1))

    def _set_baseline(self, data: Views, outcome: Outcome, risks: Floats, cuts: Floats) -> None:
        self.baseline_ = BaselineHazard(data, outcome, risks, cuts)
        self.unique_times_ = np.unique(np.append(outcome.time[outcome.event], outcome.time.max()))
        self.time_unit_, self.endpoint_ = outcome.time_unit, outcome.endpoint
        self.cause_names_, self.outcome_digest_ = outcome.cause_names, outcome_digest(outcome)

    def _find_unidentified(self, data: Views, cox: PartialLikelihood, risk: Floats) -> None:
        """Note which contrasts the data cannot estimate, if the head has coefficients."""

    def _forget_uncertainty(self) -> None:
        """Drop what described the fit's uncertainty, once its baseline or slope is replaced."""

    def predict(self, X: Features) -> Floats:
        """Return each patient's log hazard ratio: higher means an earlier event.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_patients,)
        """
        return self._finite_risk(match_views(self, X))

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C, comparing patients within strata.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        float
        """
        data = match_views(self, X)
        risk = self._finite_risk(data)
        outcome = as_outcome(
            y, X, strata=data.strata(), sample_weight=sample_weight, need_events=False, entry=True
        )
        return concordance_index(outcome, risk)

    def check_proportional_hazards(self, X: Features, y: Target) -> pd.DataFrame:
        """Test whether the risk's effect drifts; see :func:`~.check_proportional_hazards`."""
        return check_proportional_hazards(self, X, y)

    def _finite_risk(self, data: Views) -> Floats:
        risk = self.recalibration_slope_ * np.asarray(self._risk(data), dtype=np.float64)
        if not np.isfinite(risk).all():
            raise ValueError(
                f"The risk overflowed for {(~np.isfinite(risk)).sum()} patient(s), whose values "
                "lie far outside the training range. Check their units, and put ViewScaler first."
            )
        return risk

    def _period_risks(self, data: Views) -> Floats:
        changes = self.recalibration_slope_ * self._changes(data)[1]
        return self._finite_risk(data)[:, None] + changes

    def _hazard(self, X: Features, times: Floats, starts: Floats | None) -> tuple[Floats, Floats]:
        data, baseline = match_views(self, X), self.baseline_
        risks, segments = self._period_risks(data), baseline.segments(data)
        hazard = baseline.cumulative_hazard(risks, segments, times)
        if starts is not None:
            baseline.check_known(segments, starts, times.max(), self.time_unit_)
            if starts.max() >= 0:
                hazard -= baseline.cumulative_hazard(risks, segments, starts[:, None])
        return np.maximum(hazard, 0, out=hazard), baseline.last_times(segments)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "baseline_")


class PipelineHead(SurvivalHead):
    """Base class of the models that take raw values, and predict by a ``pipeline_`` of their own.

    The fitted attributes of a head are then those of its last step.
    """

    pipeline_: Pipeline

    def _input(self, X: Features) -> Features:
        """Return ``X`` as the pipeline takes it."""
        check_is_fitted(self)
        return X

    def predict(self, X: Features) -> Floats:
        """Return each patient's log hazard ratio; see :meth:`SurvivalHead.predict`."""
        X = self._input(X)
        return self.pipeline_.predict(X)

    def score(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C, comparing patients within strata."""
        X = self._input(X)
        return self.pipeline_[-1].score(self.pipeline_[:-1].transform(X), y, sample_weight)

    def _hazard(self, X: Features, times: Floats, starts: Floats | None) -> tuple[Floats, Floats]:
        scaled = self.pipeline_[:-1].transform(self._input(X))
        return self.pipeline_[-1]._hazard(scaled, times, starts)

    def _stands_for(self) -> Pipeline | None:
        """Return the fitted pipeline, if it takes the user's own table."""
        return vars(self).get("pipeline_")

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_HEAD and "pipeline_" in vars(self):
            return getattr(self.pipeline_[-1], name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pipeline_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
