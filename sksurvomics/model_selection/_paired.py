"""Intervals and paired tests of several models' C, for either kind of design."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics.model_selection._inference import Estimate, corrected_interval, corrected_t_test
from sksurvomics.model_selection._resampling import bootstrap_concordance, permutation_test

_ENOUGH_GROUPS = 20  # fewer cannot be resampled; inference is then about these very groups


def can_resample(groups: NDArray | None, test: NDArray[np.intp]) -> bool:
    """Whether a test set has enough groups to resample them whole, in place of its patients."""
    return groups is not None and len(np.unique(groups[test])) >= _ENOUGH_GROUPS


class AcrossFolds:
    """From the scores of overlapping folds, and each fold's test and training size."""

    def __init__(self, scores: Mapping[Any, ArrayLike], sizes: list[tuple[int, int]], level: float):
        self.scores = {name: np.asarray(values) for name, values in scores.items()}
        n_test, n_train = np.mean(sizes, axis=0)
        self.ratio, self.level = n_test / n_train, level

    def interval(self, name: Any) -> Estimate:
        """Return a model's C with its interval."""
        estimate = corrected_interval(self.scores[name], self.ratio, self.level)
        return Estimate(*np.clip(estimate, 0, 1))

    def difference(self, a: Any, b: Any) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        gap = corrected_interval(self.scores[a] - self.scores[b], self.ratio, self.level)
        test = corrected_t_test(self.scores[a], self.scores[b], self.ratio)
        return *np.clip(gap, -1, 1), test.pvalue


class WithinSplit:
    """From the risks of one test set. ``options`` go to the bootstrap and the permutation test."""

    def __init__(
        self, y: Any, risks: Mapping[Any, ArrayLike], draws: int, level: float, **options: Any
    ):
        self.y, self.risks, self.draws, self.options = y, risks, draws, options
        if risks:
            self.bootstrap = bootstrap_concordance(y, risks, draws, level, **options)

    def interval(self, name: Any) -> Estimate:
        """Return a model's C with its interval."""
        result = self.bootstrap
        return Estimate(result.c_index[name], result.ci_lower[name], result.ci_upper[name])

    def difference(self, a: Any, b: Any) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        test = permutation_test(self.y, self.risks[a], self.risks[b], self.draws, **self.options)
        return *self.bootstrap.difference(a, b), test.pvalue
