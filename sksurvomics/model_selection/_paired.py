"""Intervals and paired tests of several models' held-out C, for each kind of design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.outcome import Outcome
from sksurvomics.metrics import Pairs
from sksurvomics.model_selection._cohorts import AcrossCohorts
from sksurvomics.model_selection._inference import Estimate, TEstimate, corrected_estimate
from sksurvomics.model_selection._resampling import bootstrap_concordance, permutation_test
from sksurvomics.model_selection._split import Indices

Floats = NDArray[np.float64]

#: The models of this many folds also rank their training patients, to show how much fits vary.
N_COMPARED_FITS = 5

#: Fewer groups than this are taken to be sites, whose variation the data cannot show well.
ENOUGH_GROUPS = 20
_ENOUGH_PER_FOLD = 5
# A model that overfits ranks its own training patients very differently from other patients,
# which overstates how much it varies. Simulations never needed more than this.
_MAX_TRAINING_SHARE = 1.5


def can_resample(groups: Indices | None, tests: Sequence[Indices]) -> bool:
    """Whether the test sets hold enough groups to count each group as one observation."""
    if groups is None:
        return False
    per_fold = np.mean([len(np.unique(groups[test])) for test in tests])
    in_all = len(np.unique(groups[np.concatenate(tests)]))
    return bool(in_all >= ENOUGH_GROUPS and per_fold >= _ENOUGH_PER_FOLD)


@dataclass(frozen=True)
class HeldOutRisks:
    """Several models' risks in each fold, and whom they are for.

    Attributes
    ----------
    outcome, cause
        Of all rows, and the cause that is scored.
    patients, groups : ndarray of int
        The patient of each row, and any groups that were kept on one side of each split.
    tests : list of ndarray
        The test rows of each fold.
    n_train : float
        The mean number of training rows.
    risks : dict
        By model, the risks of each fold's test rows.
    cohort_risks : dict or None
        By model, the risks of all rows in the first ``N_COMPARED_FITS`` folds; NaN for a row on
        neither side. Without them, inference across folds rests on the folds' scores alone.
    by_cohort : bool
        Whether each fold tests one whole cohort. A model may then have None for a fold's risks.
    """

    outcome: Outcome
    cause: int | None
    patients: Indices
    groups: Indices | None
    tests: Sequence[Indices]
    n_train: float
    risks: Mapping[str, Sequence[ArrayLike]]
    cohort_risks: Mapping[str, Sequence[ArrayLike]] | None
    by_cohort: bool = False

    @cached_property
    def units(self) -> Indices:
        """The independent observation that each row belongs to: its group, or its patient."""
        if self.groups is not None and can_resample(self.groups, self.tests):
            return self.groups
        return self.patients

    def statistics(
        self, level: float, n_resamples: int, seed: int
    ) -> "AcrossCohorts | AcrossFolds | WithinSplit":
        """Return the intervals and tests that suit the folds."""
        if self.by_cohort:
            return AcrossCohorts(
                self.outcome, self.cause, self.units, self.tests, self.risks, level
            )
        if len(self.tests) == 1:
            return WithinSplit(self, level, n_resamples, seed)
        return AcrossFolds(self, level)


class AcrossFolds:
    """Inference across folds, with variance from the test patients and from training.

    Everything that is kept for a model is linear, so that the difference between two models'
    values gives the paired test. The manual's page on statistics has the formulas.
    """

    def __init__(self, held_out: HeldOutRisks, level: float):
        self.held_out, self.level = held_out, level
        outcome, tests, units = held_out.outcome, held_out.tests, held_out.units
        tested = np.unique(np.concatenate(tests))
        n_test = float(np.mean([len(test) for test in tests]))
        self.ratio, self.fold_share = n_test / held_out.n_train, n_test / len(tested)
        event = (outcome.of_cause(held_out.cause or 1).event & (outcome.weight > 0))[tested]
        self.dof = max(len(np.unique(units[tested][event])) - 1, 1)
        self.few_groups = held_out.groups is not None and units is not held_out.groups

        folds = [self._score_fold(fold, test) for fold, test in enumerate(tests)]
        self.units = np.concatenate([np.unique(units[test]) for test in tests])
        self.scores = {name: np.array([f[name][0] for f in folds]) for name in held_out.risks}
        self.influence = {name: np.concatenate([f[name][1] for f in folds]) for name in self.scores}
        self.rankings = {
            name: self._rankings(risks) for name, risks in (held_out.cohort_risks or {}).items()
        }

    def interval(self, name: str) -> Estimate:
        """Return a model's C with its interval."""
        return Estimate(*np.clip(self._estimate({name: 1}).interval(self.level), 0, 1))

    def difference(self, a: str, b: str) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        gap = self._estimate({a: 1, b: -1})
        return *np.clip(gap.interval(self.level), -1, 1), gap.test().pvalue

    def _score_fold(self, fold: int, test: Indices) -> dict[str, tuple[float, Floats]]:
        """Return each model's C in a fold, and how far it falls without each unit in turn."""
        held_out = self.held_out
        pairs = Pairs(held_out.outcome.rows(test), cause=held_out.cause)
        units = np.unique(held_out.units[test], return_inverse=True)[1]
        own_pairs = np.bincount(units, pairs.count_by_patient(pairs.ranks(np.zeros(len(test)))))
        # The share of the pairs that remain without a unit. The floor is for a lone event.
        remaining = np.maximum(1 - 2 * own_pairs / own_pairs.sum(), 0.25)
        found = {}
        for name, risks in held_out.risks.items():
            ranks = pairs.ranks(np.asarray(risks[fold]))
            concordant, total = pairs.count(ranks)
            found[name] = concordant / total, np.bincount(units, pairs.influence(ranks)) / remaining
        return found

    def _rankings(self, risks: Sequence[ArrayLike]) -> Floats:
        """Return standardised ranks of test rows: by their own fold's fit, then by the others."""
        table = pd.DataFrame(np.array(risks, dtype=np.float64).T)
        ranks = table.groupby(self.held_out.outcome.strata).rank(pct=True).fillna(0.5).to_numpy()
        blocks = []
        for fold, test in enumerate(self.held_out.tests[: len(risks)]):
            block = np.roll(ranks[test], -fold, axis=1)
            blocks.append((block - block.mean(axis=0)) / np.maximum(block.std(axis=0), 1e-9))
        return np.concatenate(blocks)

    def _estimate(self, signs: dict[str, int]) -> TEstimate:
        def combined(values: dict[str, Floats]) -> Floats:
            return np.sum([sign * values[name] for name, sign in signs.items()], axis=0)

        scores = combined(self.scores)
        from_folds = corrected_estimate(scores, self.ratio)
        if self.held_out.cohort_risks is None:
            return from_folds
        influence = combined(self.influence) / len(scores)
        sampling = float(np.sum(np.bincount(self.units, influence) ** 2))
        of_one_round = float(np.sum(influence**2)) * len(scores) * self.fold_share
        training = of_one_round * self._training_share(combined(self.rankings))
        variance = max(sampling, self.fold_share * scores.var(ddof=1)) + training
        estimates = [TEstimate(from_folds.value, float(np.sqrt(variance)), self.dof)]
        if self.few_groups:  # how much sites differ shows only in the scores of their folds
            estimates.append(from_folds)
        return max(estimates, key=lambda estimate: estimate.interval(self.level).ci_upper)

    def _training_share(self, rankings: Floats) -> float:
        """Return the variance from training, as a multiple of one round's sampling variance."""
        own, others = rankings[:, :1], rankings[:, 1:]
        change = np.mean((others - own) ** 2) / max(float(np.mean(own**2)), 1e-12)
        # Two fits differ by one fold of training patients each. Scale that up to all of them.
        return min(float(change) / (2 * self.ratio), _MAX_TRAINING_SHARE)


class WithinSplit:
    """Inference on one test set, by the bootstrap and the permutation test."""

    def __init__(self, held_out: HeldOutRisks, level: float, n_resamples: int, seed: int):
        (test,) = held_out.tests
        self.outcome, self.n_resamples, self.seed = held_out.outcome.rows(test), n_resamples, seed
        units, self.cause = held_out.units[test], held_out.cause
        self.groups = units if len(np.unique(units)) < len(units) else None
        self.risks = {name: risks[0] for name, risks in held_out.risks.items()}
        if self.risks:
            self.bootstrap = bootstrap_concordance(
                self.outcome,
                self.risks,
                n_resamples,
                level,
                seed,
                cause=self.cause,
                groups=self.groups,
            )

    def interval(self, name: str) -> Estimate:
        """Return a model's C with its interval."""
        result = self.bootstrap
        return Estimate(result.c_index[name], result.ci_lower[name], result.ci_upper[name])

    def difference(self, a: str, b: str) -> tuple[float, ...]:
        """Return ``a``'s C minus ``b``'s, its bounds and its p-value."""
        risks = self.risks[a], self.risks[b]
        test = permutation_test(
            self.outcome, *risks, self.n_resamples, self.seed, cause=self.cause, groups=self.groups
        )
        return *self.bootstrap.difference(a, b), test.pvalue
