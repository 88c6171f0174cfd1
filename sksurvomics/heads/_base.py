"""What every survival head inherits: risk, score and curves."""

from typing import Any

import numpy as np
import sksurv  # noqa: F401  (importing it gives Pipeline the curve methods)
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import match_views
from sksurvomics.core.views import Views
from sksurvomics.cox import PartialLikelihood, one_blas_pool, training_data
from sksurvomics.heads._curves import (
    BaselineHazard,
    median_survival_time,
    restricted_mean_survival_time,
)
from sksurvomics.metrics import concordance_index


class SurvivalHead(ViewEstimator):
    """Base class of proportional-hazards models.

    A head implements ``_fit(data, cox)``, which learns from the views and risk sets and
    returns the training risks for the baseline hazard, and ``_risk(data)``.

    Attributes
    ----------
    baseline_ : BaselineHazard
        Breslow's cumulative baseline hazard, per stratum.
    unique_times_ : ndarray
        The time grid of the curves.
    """

    _reads_outcome_in_full = True  # entry times are used, and causes are never taken for one event

    def _fit(self, data: Views, cox: PartialLikelihood) -> NDArray[np.float64]:
        raise NotImplementedError

    def _risk(self, data: Views) -> NDArray[np.float64]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Any:
        """Fit the model and its baseline hazard.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``. A patient's missing view is all NaN.
        y : structured array of shape (n_patients,)
            Event indicator, then time.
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
        self.baseline_ = BaselineHazard(cox, risk, data.strata())
        self.unique_times_ = np.unique(cox.time)
        self.time_unit_, self.endpoint_ = cox.outcome.time_unit, cox.outcome.endpoint
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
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

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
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
        return concordance_index(y, risk, strata=data.strata(), sample_weight=sample_weight)

    def predict_cumulative_hazard_function(
        self, X: Any, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Return each patient's cumulative hazard; see :meth:`predict_survival_function`."""
        return self._curves(X, times, return_array, survival=False)

    def predict_survival_function(
        self, X: Any, return_array: bool = False, *, times: ArrayLike | None = None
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

    def predict_median_survival_time(self, X: Any) -> NDArray[np.float64]:
        """Return median times; see :func:`~sksurvomics.median_survival_time`."""
        return median_survival_time(self, X)

    def predict_restricted_mean_survival_time(self, X: Any, tau: float) -> NDArray[np.float64]:
        """Return mean times to ``tau``; see :func:`~sksurvomics.restricted_mean_survival_time`."""
        return restricted_mean_survival_time(self, X, tau)

    def _finite_risk(self, data: Views) -> NDArray[np.float64]:
        risk = np.asarray(self._risk(data), dtype=np.float64)
        if not np.isfinite(risk).all():
            raise ValueError(
                f"The risk overflowed for {(~np.isfinite(risk)).sum()} patient(s), whose values "
                "lie far outside the training range. Check their units, and put ViewScaler first."
            )
        return risk

    def _curves(self, X: Any, times: Any, return_array: bool, survival: bool) -> NDArray[Any]:
        if np.ndim(return_array) or return_array not in (True, False):
            raise ValueError("return_array must be True or False. Pass times by name: times=[...].")
        data = match_views(self, X)
        risk, strata = self._finite_risk(data), data.strata()
        if times is not None:
            self.baseline_.warn_beyond(times, strata)
            return self.baseline_.values(risk, strata, times, survival)
        if return_array:
            return self.baseline_.values(risk, strata, self.unique_times_, survival)
        return self.baseline_.functions(risk, strata, self.unique_times_, survival)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "baseline_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
