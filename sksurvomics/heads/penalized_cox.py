"""Cox regression with a ridge, lasso or elastic-net penalty."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT, NON_NEGATIVE, POSITIVE, SHARE, TIES
from sksurvomics.core.checks import check_level
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, Views
from sksurvomics.cox import Floats, PartialLikelihood, coefficient_covariance, training_data
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._linear import Design
from sksurvomics.heads._path import PenalizedPath
from sksurvomics.heads._proportional_hazards import schoenfeld_test
from sksurvomics.metrics import wald_table


@dataclass(eq=False, repr=False)
class PenalizedCox(ClosedFormHead):
    """Cox regression with a ridge, lasso or elastic-net penalty.

    It minimises ``NLL / N + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio) * |b|^2 / 2)``, where
    NLL is the negative log partial likelihood and N the sum of the weights. The risk is
    ``(x - mean_) @ coef_``, to which a missing view adds nothing. With entry times, a
    patient may have several rows, one for each stretch of time in which their covariates hold.

    Parameters
    ----------
    alpha : float, default=0.1
        Strength of the penalty. 0 leaves every column unpenalised, clinical ones too.
    l1_ratio : float, default=0
        0 is ridge and 1 is the lasso.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    standardize : bool, default=True
        Whether the penalty applies to columns of unit standard deviation.
    penalty_factor : mapping of str to float, or array of shape (n_features,), optional
        Multiplies ``alpha``, by view or by column. Views not named have factor 1, but for
        ``clinical``, which gets only a unit normal prior that keeps it finite.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.
    max_iter : int, default=100
        Most Newton steps.
    tol : float, default=1e-9
        The solver stops when its steps move the risks by less than this.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        Training means.
    covariance_ : ndarray of shape (n_features, n_features) or None
        Of the coefficients, only where it is valid; see :meth:`summary`.
    n_iter_ : int
        Steps taken.

    References
    ----------
    Cox (1972). Regression models and life-tables. JRSS B 34:187.

    Simon, Friedman, Hastie and Tibshirani (2011). Regularization paths for Cox's proportional
    hazards model via coordinate descent. Journal of Statistical Software 39(5).

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os", views=["protein"], complete=True)
    >>> model = PenalizedCox(alpha=0.5).fit(X, y)
    >>> model.predict_survival_function(X[:3], times=[365, 730]).shape
    (3, 2)
    """

    alpha: float = 0.1
    l1_ratio: float = 0.0
    ties: str = "efron"
    standardize: bool = True
    penalty_factor: Any = None
    _: KW_ONLY
    views: Mapping[str, Any] | None = None
    max_iter: int = 100
    tol: float = 1e-9

    _parameter_constraints = {
        "alpha": [NON_NEGATIVE],
        "l1_ratio": [SHARE],
        "ties": [TIES],
        "standardize": ["boolean"],
        "penalty_factor": [Mapping, "array-like", None],
        "views": [Mapping, None],
        "max_iter": [COUNT],
        "tol": [POSITIVE],
    }

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        solver = PenalizedPath(data, cox, self.l1_ratio, self.standardize, self.penalty_factor)
        alphas = np.array([self.alpha], dtype=np.float64)
        (solution,) = solver.solve(alphas, self.max_iter, self.tol)
        solver.warn(alphas, [solution])
        design, self.n_iter_ = solver.design, solution.n_iter
        risk = self._store(design, solution.coef)
        if solution.converged and len(solution.coef) < len(data):
            self.uncertainty_ = solver.uncertainty(data, self.alpha, risk)
        self.covariance_ = None
        self._unpenalised = self.alpha == 0 or not (solver.factor + solver.light).any()
        if self._unpenalised and solution.converged:
            covariance = coefficient_covariance(design.Z, cox, risk)
            self.covariance_ = design.to_input(design.to_input(covariance).T)
        return risk

    def _examined_views(self, data: Views) -> list[str]:
        return data.features if self._unpenalised else super()._examined_views(data)

    def _forget_uncertainty(self) -> None:
        self.covariance_ = self.uncertainty_ = None

    @property
    def standard_error_(self) -> Floats | None:
        """The coefficients' standard errors, where they are valid; see :meth:`summary`."""
        if self.covariance_ is None:
            return None
        error = np.sqrt(self.covariance_.diagonal())
        error[self.unidentified_.any(axis=0)] = np.nan
        return error

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Return each feature's coefficient and hazard ratio, per unit of the input.

        Wald intervals and p-values are added only where they are valid: the fit is
        unpenalised (``alpha=0``) and converged. They also assume that no earlier step chose the
        columns by looking at the outcome. With weights, or several samples or events of one
        patient, they are robust ones. A coefficient that the data cannot estimate is NaN.

        Parameters
        ----------
        level : float, default=0.95
            Coverage of the intervals.

        Returns
        -------
        DataFrame
            ``coef`` and ``hazard_ratio``; where valid also ``se``, ``ci_lower`` and
            ``ci_upper`` (of the hazard ratio), ``z`` and ``p_value``.
        """
        check_is_fitted(self)
        where = np.sort(np.concatenate([p for v, p in self.views_.items() if v != "strata"]))
        check_level(level, "level")
        coef = np.where(self.unidentified_.any(axis=0), np.nan, self.coef_)[where]
        with np.errstate(over="ignore"):
            table = {"coef": coef, "hazard_ratio": np.exp(coef)}
        if self.standard_error_ is not None:
            error = self.standard_error_[where]
            ratios = wald_table(coef, error, level)
            table |= {"se": error, **ratios[["ci_lower", "ci_upper"]].to_dict("list")}
            table |= {"z": coef / error, "p_value": ratios.p_value.to_numpy()}
        return pd.DataFrame(table, index=pd.Index(input_names(self)[where], name="feature"))

    def check_proportional_hazards(self, X: Features, y: Target) -> pd.DataFrame:
        """Test whether each feature's effect drifts with time.

        This is Grambsch and Therneau's (1994) approximate test of scaled Schoenfeld residuals
        against the rank of event time; see :func:`~sksurvomics.check_proportional_hazards`.
        Only an unpenalised, unweighted fit is tested feature by feature. Any other
        has its risk tested as a whole.

        Parameters
        ----------
        X, y
            The data that the model was fitted on.

        Returns
        -------
        DataFrame
            ``chi2``, ``df`` and ``p_value`` for each feature, then ``"global"`` for all.
            A small p-value speaks against proportional hazards.
        """
        data, cox = training_data(match_views(self, X), y, None, self.ties)
        if self.standard_error_ is None:
            return super().check_proportional_hazards(X, y)
        design = Design(data, cox.weight, standardize=True, clinical_scale=False)
        used = self.coef_[design.positions] != 0
        Z, risk = design.Z[:, used], self._risk(data)
        if np.abs(Z.T @ cox.at(risk).gradient).max() > 1e-4 * len(Z):
            raise ValueError("Pass the X and y that the model was fitted on, without weights.")
        return schoenfeld_test(Z, risk, cox, list(input_names(self)[design.positions[used]]))
