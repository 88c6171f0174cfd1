"""Inference on the scores of overlapping folds, and control of multiple tests."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from sksurvomics.core.checks import check_level

ALPHA = 0.05


class Estimate(NamedTuple):
    """A value with its confidence interval."""

    value: float
    ci_lower: float
    ci_upper: float


class TTestResult(NamedTuple):
    """The result of :func:`corrected_t_test`."""

    statistic: float
    pvalue: float


class TEstimate(NamedTuple):
    """A value whose error follows Student's t with ``dof`` degrees of freedom."""

    value: float
    standard_error: float
    dof: int

    def interval(self, level: float) -> Estimate:
        """Return the value with its interval."""
        margin = float(stats.t.ppf((1 + level) / 2, self.dof)) * self.standard_error
        return Estimate(self.value, self.value - margin, self.value + margin)

    def test(self) -> TTestResult:
        """Test whether the true value is 0."""
        if not self.standard_error:
            statistic = np.copysign(np.inf, self.value) if self.value else 0.0
        else:
            statistic = self.value / self.standard_error
        return TTestResult(float(statistic), float(2 * stats.t.sf(abs(statistic), self.dof)))


def corrected_interval(
    scores: ArrayLike, test_train_ratio: float, confidence_level: float = 0.95
) -> Estimate:
    """Return the mean of cross-validation scores, with an interval that allows for their overlap.

    For J scores with sample variance s², it is mean ± t(J − 1) · √((1/J + ratio) · s²), after
    Nadeau and Bengio (2003), Machine Learning 52:239.

    Parameters
    ----------
    scores : array of shape (n_folds,)
        One score, or one paired difference, per fold of every repeat.
    test_train_ratio : float
        Mean size of the test folds over that of the training folds: 1/4 for five folds.
    confidence_level : float, default=0.95
        Of the interval.

    Returns
    -------
    Estimate
        ``value``, ``ci_lower`` and ``ci_upper``. The bounds are NaN for a single score.

    Examples
    --------
    >>> [round(x, 3) for x in corrected_interval([0.70, 0.74, 0.66, 0.72, 0.68], 1 / 4)]
    [0.7, 0.641, 0.759]
    """
    check_level(confidence_level)
    return corrected_estimate(scores, test_train_ratio).interval(confidence_level)


def corrected_t_test(
    scores_a: ArrayLike, scores_b: ArrayLike, test_train_ratio: float
) -> TTestResult:
    """Test whether two models' scores on the same folds differ, allowing for the folds' overlap.

    This is the paired t-test with the variance of :func:`corrected_interval`. It rejects too often
    for unstable models; :func:`compare`, which also has the patients' risks, does not.

    Parameters
    ----------
    scores_a, scores_b : array of shape (n_folds,)
        Scores in the same order of folds.
    test_train_ratio : float
        Mean size of the test folds over that of the training folds.

    Returns
    -------
    TTestResult
        ``statistic`` and the two-sided ``pvalue``; both NaN for a single fold.
    """
    if np.shape(scores_a) != np.shape(scores_b):
        raise ValueError("The test is paired: give both models' scores on the same folds.")
    differences = np.asarray(scores_a, dtype=np.float64) - np.asarray(scores_b, dtype=np.float64)
    return corrected_estimate(differences, test_train_ratio).test()


def holm(pvalues: ArrayLike) -> NDArray[np.float64]:
    """Return Holm's adjusted p-values. A NaN stays NaN, but counts as a test that was tried."""
    raw = np.asarray(pvalues, dtype=np.float64)
    order = np.argsort(raw)
    adjusted = np.empty(len(raw))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(adjusted, 1)


def pairwise_table(rows: Sequence[tuple[Any, ...]], last_columns: list[str]) -> pd.DataFrame:
    """Tabulate tests whose rows end in a p-value, and add Benjamini–Hochberg's adjustment."""
    numbers = ["c_index_a", "c_index_b", "delta_c_index", *last_columns]
    table = pd.DataFrame(rows, columns=["method_a", "method_b", *numbers])
    table = table.astype(dict.fromkeys(numbers, np.float64))
    table["bh_fdr_p_value"] = stats.false_discovery_control(table[numbers[-1]])
    table["significant_at_0_05"] = table["bh_fdr_p_value"] < ALPHA
    return table


def corrected_estimate(scores: ArrayLike, ratio: float) -> TEstimate:
    """Return the mean of fold scores, with Nadeau and Bengio's standard error."""
    values = np.asarray(scores, dtype=np.float64)
    if values.ndim != 1 or not values.size or not np.isfinite(values).all():
        raise ValueError("Give one finite score per fold. A failed fold cannot be averaged away.")
    if not 0 < ratio < np.inf:
        raise ValueError(
            f"test_train_ratio must be positive, as 1/4 for five folds, not {ratio!r}."
        )
    if len(values) == 1:
        return TEstimate(float(values[0]), np.nan, 0)
    variance = (1 / len(values) + ratio) * (values - values[0]).var(ddof=1)
    return TEstimate(float(values.mean()), float(np.sqrt(variance)), len(values) - 1)
