"""Inference across cohorts that were each held out whole."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from sksurvomics.core.outcome import Outcome
from sksurvomics.metrics import Pairs, PooledEstimate, pool_estimates, with_interval
from sksurvomics.model_selection._inference import Estimate, TEstimate
from sksurvomics.model_selection._split import Indices


def steadied_errors(errors: NDArray[np.float64], n_events: NDArray) -> NDArray[np.float64]:
    """Raise a cohort's standard error to half of what its number of events leads one to expect.

    Where two models happen to agree, the error is near 0, and would take all the weight.
    """
    return np.maximum(errors, np.sqrt(np.mean(errors**2 * n_events) / n_events) / 2)


class AcrossCohorts:
    """Each cohort's C, or difference in C, and their random-effects mean.

    So that they can be compared, all models are pooled over the same cohorts: those in which
    each has risks. If there are not two such cohorts, each model is pooled over its own.
    """

    def __init__(
        self,
        outcome: Outcome,
        cause: int | None,
        units: Indices,
        tests: Sequence[Indices],
        risks: Mapping[str, Sequence[ArrayLike | None]],
        level: float,
    ):
        self.level = level
        self.n_events = np.array([outcome.of_cause(cause or 1).event[test].sum() for test in tests])
        self.scores = {name: np.full(len(tests), np.nan) for name in risks}
        self.influence: dict[str, list[NDArray[np.float64]]] = {name: [] for name in risks}
        for fold, test in enumerate(tests):
            pairs = Pairs(outcome.rows(test), cause=cause)
            for name, by_fold in risks.items():
                influence = np.array([np.nan])
                if (risk := by_fold[fold]) is not None:
                    ranks = pairs.ranks(np.asarray(risk))
                    self.scores[name][fold] = np.divide(*pairs.count(ranks))
                    influence = np.bincount(units[test], pairs.influence(ranks))
                self.influence[name].append(influence)
        shared = ~np.isnan(np.reshape(list(self.scores.values()), (-1, len(tests)))).any(axis=0)
        self.is_pooled = shared | (shared.sum() < 2)

    def interval(self, name: str) -> Estimate:
        """Return a model's pooled C with its interval."""
        return Estimate(*self.pooled(name)[:3])

    def difference(self, a: str, b: str) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, pooled, with its bounds and its p-value."""
        gap, lower, upper = (pooled := self.pooled(a, b))[:3]
        if pooled.n_cohorts < 2:  # one cohort says nothing about how cohorts differ
            return gap, lower, upper, np.nan
        dof = pooled.n_cohorts - 1
        error = (upper - gap) / stats.t.ppf((1 + self.level) / 2, dof)
        return gap, max(lower, -1), min(upper, 1), TEstimate(gap, error, dof).test().pvalue

    def by_cohort(self, a: str, b: str | None = None) -> pd.DataFrame:
        """Return each cohort's C of ``a``, less any of ``b``, with its interval."""
        scale = "logit" if b is None else "identity"
        rows = [
            with_interval(value, error, self.level, scale)
            if error and (b is not None or 0 < value < 1)
            else (value, np.nan, np.nan, error)
            for value, error in zip(*self._estimates(a, b), strict=True)
        ]
        return pd.DataFrame(rows, columns=["estimate", "ci_lower", "ci_upper", "standard_error"])

    def pooled(self, a: str, b: str | None = None) -> PooledEstimate:
        """Return the mean over cohorts of ``a``'s C, less any of ``b``, and its heterogeneity."""
        values, errors = self._estimates(a, b)
        known = self.is_pooled & ~np.isnan(values)
        values, errors, events = values[known], errors[known], self.n_events[known]
        if not errors.any():  # no cohort, or models that never disagree
            mean = float(values.mean()) if len(values) else np.nan
            return PooledEstimate._make([mean, mean, mean, *[np.nan] * 5, len(values)])
        errors = steadied_errors(errors, events)
        if b is not None:
            return pool_estimates(values, errors, confidence_level=self.level)
        inside = values.clip(errors, 1 - errors)  # a C of 1 has no logit
        return pool_estimates(inside, errors, scale="logit", confidence_level=self.level)

    def _estimates(self, a: str, b: str | None) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        values, influence = self.scores[a], self.influence[a]
        if b is not None:
            values = values - self.scores[b]
            influence = [
                own - other for own, other in zip(influence, self.influence[b], strict=True)
            ]
        return values, np.array([np.linalg.norm(part) for part in influence])
