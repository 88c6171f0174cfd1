"""Intervals and paired tests of several models' held-out C, for either kind of design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sksurvomics.core.outcome import Outcome
from sksurvomics.metrics import concordance_index
from sksurvomics.model_selection._inference import Estimate, corrected_interval, corrected_t_test
from sksurvomics.model_selection._resampling import bootstrap_concordance, permutation_test
from sksurvomics.model_selection._split import Indices

_ENOUGH_GROUPS = 20  # fewer cannot be resampled; inference is then about these very groups


def can_resample(groups: Indices | None, test: Indices) -> bool:
    """Whether a test set has enough groups to resample them whole, in place of its patients."""
    return groups is not None and len(np.unique(groups[test])) >= _ENOUGH_GROUPS


@dataclass(frozen=True)
class HeldOutRisks:
    """Each model's risks for the test rows of each fold, and whom they are for."""

    outcome: Outcome
    groups: Indices | None
    tests: Sequence[Indices]
    n_train: float  # the mean over the folds
    risks: Mapping[str, Sequence[ArrayLike]]

    def statistics(self, level: float, n_resamples: int, seed: int) -> "AcrossFolds | WithinSplit":
        """Return the intervals and tests that suit the number of folds."""
        if len(self.tests) == 1:
            return WithinSplit(self, level, n_resamples, seed)
        return AcrossFolds(self, level)


class AcrossFolds:
    """Inference from the scores of overlapping folds."""

    def __init__(self, held_out: HeldOutRisks, level: float):
        outcomes = [held_out.outcome.rows(test) for test in held_out.tests]
        self.scores = {
            name: np.array(list(map(concordance_index, outcomes, risks)))
            for name, risks in held_out.risks.items()
        }
        self.ratio = float(np.mean([len(test) for test in held_out.tests])) / held_out.n_train
        self.level = level

    def interval(self, name: str) -> Estimate:
        """Return a model's C with its interval."""
        estimate = corrected_interval(self.scores[name], self.ratio, self.level)
        return Estimate(*np.clip(estimate, 0, 1))

    def difference(self, a: str, b: str) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        gap = corrected_interval(self.scores[a] - self.scores[b], self.ratio, self.level)
        test = corrected_t_test(self.scores[a], self.scores[b], self.ratio)
        return *np.clip(gap, -1, 1), test.pvalue


class WithinSplit:
    """Inference on one test set, by the bootstrap and the permutation test."""

    def __init__(self, held_out: HeldOutRisks, level: float, n_resamples: int, seed: int):
        test, groups = held_out.tests[0], held_out.groups
        self.outcome, self.n_resamples, self.seed = held_out.outcome.rows(test), n_resamples, seed
        self.groups = groups[test] if groups is not None and can_resample(groups, test) else None
        self.risks = {name: risks[0] for name, risks in held_out.risks.items()}
        if self.risks:
            self.bootstrap = bootstrap_concordance(
                self.outcome, self.risks, n_resamples, level, seed, groups=self.groups
            )

    def interval(self, name: str) -> Estimate:
        """Return a model's C with its interval."""
        result = self.bootstrap
        return Estimate(result.c_index[name], result.ci_lower[name], result.ci_upper[name])

    def difference(self, a: str, b: str) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        risks = self.risks[a], self.risks[b]
        test = permutation_test(
            self.outcome, *risks, self.n_resamples, self.seed, groups=self.groups
        )
        return *self.bootstrap.difference(a, b), test.pvalue
