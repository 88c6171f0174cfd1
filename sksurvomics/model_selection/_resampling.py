"""Inference on one held-out set: the paired permutation test and the bootstrap."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.checks import check_count, check_level
from sksurvomics.core.outcome import Outcome, Target, by_patient
from sksurvomics.metrics import Pairs, check_risk, scored_outcome
from sksurvomics.model_selection._inference import Estimate, pairwise_table
from sksurvomics.model_selection._split import group_codes, patient_codes

_SIGNS_AT_ONCE = 2**21

NamedRisks: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame


@dataclass(frozen=True)
class PermutationResult:
    """The result of :func:`permutation_test`.

    Attributes
    ----------
    statistic : float
        ``c_index_a - c_index_b``.
    pvalue : float
        Two-sided.
    c_index_a, c_index_b : float
        Harrell's C of each risk.
    null_distribution : ndarray
        The statistic of each permutation.
    """

    statistic: float
    pvalue: float
    c_index_a: float
    c_index_b: float
    null_distribution: NDArray[np.float64] = field(repr=False)


@dataclass(frozen=True)
class BootstrapResult:
    """The result of :func:`bootstrap_concordance`.

    Attributes
    ----------
    c_index, ci_lower, ci_upper : float or Series
        The observed C and its percentile interval; by model name if several were given.
    confidence_level : float
        Of the intervals.
    n_skipped : int
        Resamples without a comparable pair, which are left out.
    samples : ndarray or DataFrame
        C in each resample.
    """

    c_index: Any
    ci_lower: Any
    ci_upper: Any
    confidence_level: float
    n_skipped: int
    samples: Any = field(repr=False)

    def difference(self, a: str, b: str) -> Estimate:
        """Return model ``a``'s C minus model ``b``'s, with an interval from shared resamples."""
        names = getattr(self.samples, "columns", ())
        if a not in names or b not in names:
            raise ValueError(
                f"There are no resamples of both {a!r} and {b!r}. Give bootstrap_concordance the "
                "risks by name, as {name: risk, ...}."
            )
        bounds = _percentiles(self.samples[a] - self.samples[b], self.confidence_level)
        return Estimate(float(self.c_index[a] - self.c_index[b]), *bounds.tolist())


def permutation_test(
    y: Target | Outcome,
    risk_a: ArrayLike,
    risk_b: ArrayLike,
    n_permutations: int = 1000,
    random_state: int | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> PermutationResult:
    """Test whether two risks for the same held-out patients differ in Harrell's C.

    Each risk becomes ranks, so that scales do not matter. Each permutation swaps every
    patient's two ranks with probability ½. The risks must come from one fitted model each, not
    be pooled over folds; :func:`compare` handles folds.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes, with any entry times. A frame is matched by patient ID to risks that have IDs.
    risk_a, risk_b : array of shape (n_patients,)
        Higher means an earlier event.
    n_permutations : int, default=1000
        The smallest p-value is 1 / (n_permutations + 1).
    random_state : int, optional
        Seed.
    cause : int, optional
        The cause of interest, needed if causes compete.
    strata : array of shape (n_patients,), optional
        Labels. Patients are ranked and compared within each.
    groups : array of shape (n_patients,), optional
        Labels of rows that are not independent, which swap together. By default, rows that share
        a patient ID.
    sample_weight : array of shape (n_patients,), optional
        Each row counts as one patient, however large its weight.

    Returns
    -------
    PermutationResult
        With ``statistic`` and the two-sided ``pvalue``.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> cohort = make_cohort(200, random_state=0)
    >>> X, y = cohort.to_xy("os")
    >>> permutation_test(y, cohort.true_risk, X["clinical__age"], random_state=0).pvalue < 0.01
    True
    """
    risks = {"risk_a": risk_a, "risk_b": risk_b}
    test_set = _TestSet(y, risks, cause, strata, groups, sample_weight)
    return _permutation_tests(test_set, n_permutations, random_state)["risk_a", "risk_b"]


def pairwise_permutation_tests(
    y: Target | Outcome,
    risks: NamedRisks,
    n_permutations: int = 1000,
    random_state: int | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Run :func:`permutation_test` on every pair of models, with Benjamini–Hochberg control.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes, with any entry times. A frame is matched by patient ID to risks that have IDs.
    risks : mapping or DataFrame
        Each model's held-out risks, by name.
    n_permutations, random_state, cause, strata, groups, sample_weight
        As in :func:`permutation_test`.

    Returns
    -------
    DataFrame
        ``method_a``, ``method_b``, ``c_index_a``, ``c_index_b``, ``delta_c_index``,
        ``permutation_p_value``, ``bh_fdr_p_value`` and ``significant_at_0_05``.
    """
    test_set = _TestSet(y, risks, cause, strata, groups, sample_weight)
    results = _permutation_tests(test_set, n_permutations, random_state)
    rows = [(*pair, r.c_index_a, r.c_index_b, r.statistic, r.pvalue) for pair, r in results.items()]
    return pairwise_table(rows, ["permutation_p_value"])


def bootstrap_concordance(
    y: Target | Outcome,
    risk: ArrayLike | NamedRisks,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: int | None = None,
    *,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> BootstrapResult:
    """Return Harrell's C with a percentile interval, by resampling held-out patients.

    Nothing is refitted, so the interval is about these fitted models, not about their methods.

    Parameters
    ----------
    y : structured array or DataFrame
        The outcomes, with any entry times. A frame is matched by patient ID to risks that have IDs.
    risk : array of shape (n_patients,), mapping or DataFrame
        One model's risks, or several by name. All share the same resamples.
    n_resamples : int, default=1000
        Number of resamples.
    confidence_level : float, default=0.95
        Of the intervals.
    random_state : int, optional
        Seed.
    cause : int, optional
        The cause of interest, needed if causes compete.
    strata : array of shape (n_patients,), optional
        Labels. Patients are compared and resampled within each.
    groups : array of shape (n_patients,), optional
        Labels of rows that are not independent. Whole groups are resampled, across strata.
        By default, rows that share a patient ID.
    sample_weight : array of shape (n_patients,), optional
        Each row counts as one patient, however large its weight.

    Returns
    -------
    BootstrapResult
        With ``c_index``, ``ci_lower``, ``ci_upper`` and ``difference(a, b)``.
    """
    check_level(confidence_level)
    check_count(n_resamples, "n_resamples")
    several = isinstance(risk, Mapping | pd.DataFrame)
    risks = risk if several else {"risk": risk}
    test_set = _TestSet(y, risks, cause, strata, groups, sample_weight)
    pairs, units, names = test_set.pairs, test_set.units, list(test_set.risks)
    ranks = [pairs.ranks(values) for values in test_set.risks.values()]
    # Each draw comes from the run of its own stratum in the list of units.
    runs = np.zeros(units.max() + 1, np.intp) if test_set.grouped else test_set.outcome.strata
    listed, sizes = np.argsort(runs, kind="stable"), np.bincount(runs)
    start, size = (np.cumsum(sizes) - sizes)[runs], sizes[runs]
    rng = np.random.default_rng(random_state)
    kept = []
    for _ in range(n_resamples):
        drawn = listed[start + (rng.random(len(runs)) * size).astype(np.intp)]
        copies = np.bincount(drawn, minlength=len(runs)).astype(np.float64)[units]
        counts = [pairs.count(model, copies, copies) for model in ranks]
        if counts[0][1] > 0:
            kept.append([concordant / total for concordant, total in counts])
    if not kept:
        raise ValueError("No resample has a comparable pair. Use more resamples or more patients.")
    if (n_skipped := n_resamples - len(kept)) > 0.05 * n_resamples:
        message = f"{n_skipped} of {n_resamples} resamples have no comparable pair: too few events."
        warnings.warn(message, stacklevel=2)
    samples = pd.DataFrame(kept, columns=names)
    values = [list(test_set.c_index.values()), *_percentiles(samples, confidence_level)]
    c, lower, upper = (pd.Series(v, names) if several else float(v[0]) for v in values)
    draws = samples if several else samples["risk"].to_numpy()
    return BootstrapResult(c, lower, upper, confidence_level, n_skipped, draws)


class _TestSet:
    """Checked outcomes and risks, each risk's C, and the units that vary independently."""

    def __init__(
        self,
        y: Target | Outcome,
        risks: NamedRisks,
        cause: int | None,
        strata: ArrayLike | None,
        groups: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ):
        risks = dict(risks.items())
        if not risks:
            raise ValueError("Give the risks of at least one model.")
        labelled = [risk for risk in risks.values() if isinstance(risk, pd.Series)]
        patients = labelled[0].to_frame() if labelled and isinstance(y, pd.DataFrame) else None
        self.outcome = outcome = scored_outcome(y, patients, cause, strata, sample_weight)
        if patients is not None:
            risks = {name: by_patient(risk, patients.index, name) for name, risk in risks.items()}
        elif any(_is_reordered(risk.index, labelled[0].index) for risk in labelled):
            raise ValueError(
                "The risks list their patients in different orders. Reindex each as y is."
            )
        self.pairs = Pairs(outcome)
        if not len(self.pairs):
            where = " in the same stratum" if outcome.strata.any() else ""
            raise ValueError(
                "No pair of patients is comparable: nobody is followed for longer than an event"
                f"{where}. Use a larger test set."
            )
        self.risks = {name: check_risk(r, len(outcome), str(name)) for name, r in risks.items()}
        self.c_index = {
            name: float(np.divide(*self.pairs.count(self.pairs.ranks(risk))))
            for name, risk in self.risks.items()
        }
        if groups is None:
            self.units = patient_codes(labelled[0] if labelled else y)
        else:
            self.units = group_codes(groups, outcome.time if patients is None else patients)
        self.grouped = groups is not None or self.units.max() + 1 < len(outcome)
        if not self.units.any():
            raise ValueError(
                "All patients are in one group, so nothing can vary. Leave groups out."
            )


def _permutation_tests(
    test_set: _TestSet, n_permutations: int, random_state: int | None
) -> dict[tuple[str, str], PermutationResult]:
    """Test every pair against the same swaps.

    The statistic is linear in the swaps. Pool both models' ranks as 2n rows, and let u be the
    number of concordant pairs that a row is in: a patient adds (u_a - u_b) / 2 to the difference
    in concordant pairs, and the negative of that once swapped. So a permutation costs one dot
    product, and gives exactly what recounting would.
    """
    check_count(n_permutations, "n_permutations")
    outcome, units, observed = test_set.outcome, test_set.units, test_set.c_index
    n = len(outcome)
    ranks = pd.DataFrame(test_set.risks).groupby(outcome.strata).rank()
    pooled = Pairs(outcome.rows(np.tile(np.arange(n), 2)))
    names = list(combinations(observed, 2))
    shares = np.empty((len(names), units.max() + 1))
    for share, (a, b) in zip(shares, names, strict=True):
        counts = pooled.count_by_patient(pooled.ranks(np.concatenate([ranks[a], ranks[b]])))
        share[:] = np.bincount(units, (counts[:n] - counts[n:]) / 2)
    rng = np.random.default_rng(random_state)
    null = np.empty((len(names), n_permutations))
    step = max(1, _SIGNS_AT_ONCE // n)
    for start in range(0, n_permutations, step):
        swapped = rng.random((min(step, n_permutations - start), shares.shape[1])) < 0.5
        null[:, start : start + step] = shares @ (1.0 - 2.0 * swapped).T
    _, total = test_set.pairs.count(test_set.pairs.ranks(np.zeros(n)))
    null, unswapped = null / total, shares.sum(axis=1, keepdims=True) / total
    extreme = (np.abs(null) >= np.abs(unswapped) - 1e-12).sum(axis=1)  # ties, despite rounding
    pvalues = (1 + extreme) / (1 + n_permutations)
    return {
        (a, b): PermutationResult(observed[a] - observed[b], p, observed[a], observed[b], draws)
        for (a, b), p, draws in zip(names, pvalues.tolist(), null, strict=True)
    }


def _is_reordered(ids: pd.Index, others: pd.Index) -> bool:
    return not ids.equals(others) and set(ids) == set(others)


def _percentiles(samples: ArrayLike, level: float) -> NDArray[np.float64]:
    return np.quantile(np.asarray(samples), [(1 - level) / 2, (1 + level) / 2], axis=0)
