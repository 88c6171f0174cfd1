"""Estimates with intervals, and their pooling over cohorts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from sksurvomics.core.checks import check_level
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import by_patient
from sksurvomics.metrics._inputs import Floats

# For each scale: the way there, its derivative, and the way back.
_SCALES: dict[str, tuple[Callable, Callable, Callable]] = {
    "identity": (np.asarray, np.ones_like, np.asarray),
    "log": (np.log, np.reciprocal, np.exp),
    "logit": (special.logit, lambda p: 1 / (p * (1 - p)), special.expit),
}


class MetricEstimate(NamedTuple):
    """An estimate with its confidence interval, and its standard error on the same scale."""

    estimate: float
    ci_lower: float
    ci_upper: float
    standard_error: float


class PooledEstimate(NamedTuple):
    """The result of :func:`pool_estimates`.

    Attributes
    ----------
    estimate, ci_lower, ci_upper : float
        The mean over cohorts, with its interval.
    prediction_lower, prediction_upper : float
        Where the true value of a new cohort should lie. NaN for fewer than three cohorts.
    tau : float
        The standard deviation of the cohorts' true values, on the scale of pooling.
    i_squared : float
        The share of the estimates' variance, from 0 to 1, that is not sampling error.
    heterogeneity_pvalue : float
        Of Cochran's Q, against one true value in all cohorts.
    n_cohorts : int
        How many had an estimate and a standard error.
    """

    estimate: float
    ci_lower: float
    ci_upper: float
    prediction_lower: float
    prediction_upper: float
    tau: float
    i_squared: float
    heterogeneity_pvalue: float
    n_cohorts: int


def pool_estimates(
    estimates: ArrayLike,
    standard_errors: ArrayLike,
    *,
    scale: str = "identity",
    confidence_level: float = 0.95,
) -> PooledEstimate:
    """Pool several cohorts' estimates by random effects.

    The variance between cohorts is estimated by restricted maximum likelihood. The interval is
    Knapp and Hartung's (2003, Statistics in Medicine 22:2693), whose standard error is never let
    fall below the usual one. The prediction interval follows Higgins et al. (2009), Journal of
    the Royal Statistical Society A 172:137.

    Parameters
    ----------
    estimates, standard_errors : array of shape (n_cohorts,)
        Both on the estimate's own scale. Series are matched by their index. A cohort with NaN in
        either is left out.
    scale : {"identity", "log", "logit"}, default="identity"
        The scale to pool on: ``"logit"`` for C or an AUC, ``"log"`` for a ratio. The results are
        turned back to the estimate's own scale.
    confidence_level : float, default=0.95
        Of both intervals.

    Returns
    -------
    PooledEstimate

    Examples
    --------
    >>> pooled = pool_estimates([0.62, 0.71, 0.66], [0.02, 0.03, 0.015], scale="logit")
    >>> round(pooled.estimate, 2)
    0.66
    """
    check_level(confidence_level)
    if scale not in _SCALES:
        raise ValueError(f"Unknown scale {scale!r}. Choose from {listing(_SCALES)}.")
    values, errors = _known(estimates, standard_errors)
    forward, derivative, back = _SCALES[scale]
    with np.errstate(all="ignore"):
        values, variances = forward(values), (errors * derivative(values)) ** 2
    if not (np.isfinite(values) & (errors > 0) & np.isfinite(variances)).all():
        raise ValueError(
            f"Every standard error must be positive, and every estimate possible on the {scale} "
            "scale: above 0 for 'log', and between 0 and 1 for 'logit'."
        )
    k, quantile = len(values), (1 + confidence_level) / 2
    if k == 1:
        alone = with_interval(back(values[0]), errors[0], confidence_level, scale)
        return PooledEstimate._make([*alone[:3], *[np.nan] * 5, 1])

    between = _variance_between(values, variances)
    mean, spread, precision = _weighted_fit(values, variances + between)
    variance = max(spread / (k - 1), 1) / precision
    margin = special.stdtrit(k - 1, quantile) * np.sqrt(variance)
    reach = special.stdtrit(k - 2, quantile) * np.sqrt(variance + between) if k > 2 else np.nan
    weight = 1 / variances
    typical_variance = (k - 1) * weight.sum() / (weight.sum() ** 2 - weight @ weight)
    ends = back(mean + np.array([0, -margin, margin, -reach, reach]))
    q = _weighted_fit(values, variances)[1]
    i_squared = between / (between + typical_variance)
    heterogeneity = np.sqrt(between), i_squared, special.chdtrc(k - 1, q)
    return PooledEstimate._make([*map(float, (*ends, *heterogeneity)), k])


def with_interval(
    estimate: float, error: float, confidence_level: float, scale: str = "identity"
) -> MetricEstimate:
    """Return an estimate with the interval that is symmetric on ``scale``."""
    forward, derivative, back = _SCALES[scale]
    with np.errstate(all="ignore"):
        margin = special.ndtri((1 + confidence_level) / 2) * error * derivative(estimate)
        lower, upper = back(forward(estimate) + np.array([-margin, margin])).tolist()
    return MetricEstimate(float(estimate), lower, upper, float(error))


def wald_table(coef: Floats, error: Floats, level: float) -> pd.DataFrame:
    """Return hazard ratios with their Wald intervals and two-sided p-values."""
    margin = special.ndtri((1 + level) / 2) * error
    with np.errstate(all="ignore"):
        ratio, lower, upper = np.exp([coef, coef - margin, coef + margin])
        pvalue = 2 * special.ndtr(-np.abs(coef / error))
    return pd.DataFrame(
        {"hazard_ratio": ratio, "ci_lower": lower, "ci_upper": upper, "p_value": pvalue}
    )


def _known(estimates: ArrayLike, standard_errors: ArrayLike) -> tuple[Floats, Floats]:
    if isinstance(estimates, pd.Series):
        standard_errors = by_patient(standard_errors, estimates.index, "standard_errors")
    values, errors = (np.asarray(part, dtype=np.float64) for part in (estimates, standard_errors))
    if values.ndim != 1 or values.shape != errors.shape:
        raise ValueError("Give one estimate and one standard error for each cohort.")
    if not (known := ~np.isnan(values + errors)).any():
        raise ValueError("No cohort has both an estimate and a standard error.")
    return values[known], errors[known]


def _weighted_fit(values: Floats, variances: Floats) -> tuple[float, float, float]:
    """Return the inverse-variance mean, the weighted sum of squares, and the total weight."""
    weight = 1 / variances
    mean = np.average(values, weights=weight)
    return float(mean), float(weight @ (values - mean) ** 2), float(weight.sum())


def _variance_between(values: Floats, variances: Floats) -> float:
    def slope(between: float) -> float:  # of twice the restricted log likelihood
        weight = 1 / (variances + between)
        residuals = values - np.average(values, weights=weight)
        squares = np.sum((weight * residuals) ** 2)
        return float(squares - weight.sum() + weight @ weight / weight.sum())

    if slope(0) <= 0:
        return 0.0
    most = 10 * (np.ptp(values) ** 2 + variances.max())
    return float(optimize.brentq(slope, 0, most, xtol=1e-15 * most))
