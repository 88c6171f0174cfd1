"""What every survival head inherits: risk, score and curves."""

from typing import Any

import numpy as np
import pandas as pd
import sksurv  # noqa: F401  (importing it gives Pipeline the curve methods)
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Features, Views
from sksurvomics.cox import PartialLikelihood, one_blas_pool, training_data
from sksurvomics.heads._baseline import BaselineHazard, Curve, check_times, warn_beyond
from sksurvomics.heads._cutoffs import risk_tertiles
from sksurvomics.heads._hazards_test import check_proportional_hazards
from sksurvomics.heads._survival_times import (
    median_survival_time,
    restricted_mean_survival_time,
)
from sksurvomics.metrics import concordance_index


class SurvivalHead(ViewEstimator):
    """Base class of proportional-hazards models.

    A head implements ``_fit(data, cox)``, which learns from the views and the partial
    likelihood and returns the training risks for the baseline hazard, and ``_risk(data)``.

    Attributes
    ----------
    baseline_ : BaselineHazard
        Breslow's cumulative baseline hazard, per stratum.
    unique_times_ : ndarray
        The time grid of the curves: the event times, and the end of follow-up.
    time_unit_, endpoint_ : str or None
        If ``y`` came from a cohort that knows them.
    recalibration_slope_ : float
        The factor on every risk: 1, until :func:`~sksurvomics.recalibrate` changes it.
    risk_tertiles_ : ndarray
        The two cut-offs that split the training patients' risks into thirds, before any
        recalibration. Empty for under 15 patients, and for a model saved before 0.3.0.
    """

    _reads_outcome_in_full = True  # entry times are used, and causes are never taken for one event

    def _fit(self, data: Views, cox: PartialLikelihood) -> NDArray[np.float64]:
        raise NotImplementedError

    def _risk(self, data: Views) -> NDArray[np.float64]:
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
            Non-negative weights. A patient of weight 0 is left out.

        Returns
        -------
        self
        """
        ties = getattr(self, "ties", "efron")
        data, cox = training_data(self._start_fit(X), y, sample_weight, ties)
        with one_blas_pool():
            risk = self._fit(data, cox)
        self.recalibration_slope_ = 1.0
        self.risk_tertiles_ = risk_tertiles(risk, cox.weight)
        cuts, changes = self._changes(data)
        self._set_baseline(data, cox.outcome, risk[:, None] + changes, cuts)
        return self

    def _changes(self, data: Views) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the cuts between periods, and what each period adds to each patient's risk."""
        return np.zeros(0), np.zeros((len(data), 1))

    def _set_baseline(
        self, data: Views, outcome: Outcome, risks: NDArray[np.float64], cuts: NDArray[np.float64]
    ) -> None:
        self.baseline_ = BaselineHazard(outcome, risks, data.strata(), cuts)
        self.unique_times_ = np.unique(np.append(outcome.time[outcome.event], outcome.time.max()))
        self.time_unit_, self.endpoint_ = outcome.time_unit, outcome.endpoint

    def _forget_uncertainty(self) -> None:
        """Drop what described the fit's uncertainty, once its baseline or slope is replaced."""

    def predict(self, X: Features) -> NDArray[np.float64]:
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

    def predict_cumulative_hazard_function(
        self, X: Features, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Return each patient's cumulative hazard; see :meth:`predict_survival_function`."""
        return self._curves(X, times, return_array, survival=False)

    def predict_survival_function(
        self, X: Features, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Return each patient's probability of being event-free over time.

        It is 1 before the first event. After the last follow-up it holds its last value,
        with a warning.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.
        return_array : bool, default=False
            Whether to return the values at ``unique_times_``.
        times : array of shape (n_times,), optional
            Return the values at these times, in the unit of ``y``.

        Returns
        -------
        ndarray
            Patients × times, or else one scikit-survival step function per patient.
        """
        return self._curves(X, times, return_array, survival=True)

    def predict_median_survival_time(self, X: Features) -> NDArray[np.float64]:
        """Return median times; see :func:`~sksurvomics.median_survival_time`."""
        return median_survival_time(self, X)

    def predict_restricted_mean_survival_time(self, X: Features, tau: float) -> NDArray[np.float64]:
        """Return mean times to ``tau``; see :func:`~sksurvomics.restricted_mean_survival_time`."""
        return restricted_mean_survival_time(self, X, tau)

    def _finite_risk(self, data: Views) -> NDArray[np.float64]:
        risk = self.recalibration_slope_ * np.asarray(self._risk(data), dtype=np.float64)
        if not np.isfinite(risk).all():
            raise ValueError(
                f"The risk overflowed for {(~np.isfinite(risk)).sum()} patient(s), whose values "
                "lie far outside the training range. Check their units, and put ViewScaler first."
            )
        return risk

    def _period_risks(self, data: Views) -> NDArray[np.float64]:
        changes = self.recalibration_slope_ * self._changes(data)[1]
        return self._finite_risk(data)[:, None] + changes

    def _hazard_and_end(
        self, X: Features, times: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the cumulative hazard, patients × times, and the end of each one's follow-up."""
        data = match_views(self, X)
        strata = data.strata()
        hazard = self.baseline_.cumulative_hazard(self._period_risks(data), strata, times)
        return hazard, self.baseline_.last_times(strata, len(data))

    def _curves(
        self: Any, X: Features, times: ArrayLike | None, return_array: bool, survival: bool
    ) -> NDArray[Any]:
        check_is_fitted(self)
        if np.ndim(return_array) or return_array not in (True, False):
            raise ValueError("return_array must be True or False. Pass times by name: times=[...].")
        grid = self.unique_times_ if times is None else check_times(times)
        hazard, last = self._hazard_and_end(X, grid)
        values = np.exp(-hazard) if survival else hazard
        if times is not None:
            warn_beyond(grid, last.min())
        if times is not None or return_array:
            return values
        curves = (
            Curve(grid, row, float(survival), end) for row, end in zip(values, last, strict=True)
        )
        return np.fromiter(curves, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "baseline_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
