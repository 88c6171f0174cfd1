import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines.utils import concordance_index as lifelines_concordance
from numpy.testing import assert_allclose
from scipy import stats
from sksurv.util import Surv

from sksurvomics import bootstrap_concordance, concordance_index, make_outcome, permutation_test
from sksurvomics.evaluation import Record
from sksurvomics.model_selection import (
    RepeatedSurvivalKFold,
    corrected_interval,
    corrected_t_test,
    pairwise_permutation_tests,
)
from sksurvomics.model_selection._inference import holm
from tests.data import record_of


def draw(seed, n=60):
    """Outcomes and two equally good risks, all with ties."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=n)
    y = Surv.from_arrays(rng.random(n) < 0.7, np.ceil(8 * rng.exponential(np.exp(-truth))))
    return y, *(truth + rng.normal(size=(2, n))).round(1)


@given(st.integers(0, 10_000), st.sampled_from([1, 3]), st.sampled_from([1, 2]))
def test_permutations_equal_swapping_and_recounting(seed, n_strata, group_size):
    y, a, b = draw(seed)
    strata, groups = np.arange(60) % n_strata, np.arange(60) // group_size
    result = permutation_test(y, a, b, 30, seed, strata=strata, groups=groups)
    a, b = (pd.Series(risk).groupby(strata).rank().to_numpy() for risk in (a, b))

    def gap(swapped):
        first, second = np.where(swapped, [b, a], [a, b])
        return concordance_index(y, first, strata=strata) - concordance_index(
            y, second, strata=strata
        )

    swaps = np.random.default_rng(seed).random((30, 60 // group_size))[:, groups] < 0.5
    null = np.array([gap(swapped) for swapped in swaps])
    assert_allclose(result.null_distribution, null, atol=1e-12)
    assert result.statistic == gap(False)
    assert result.pvalue == (1 + (abs(null) >= abs(gap(False)) - 1e-12).sum()) / 31


@given(st.integers(0, 10_000))
def test_resampling_with_entry_causes_and_weights_equals_recounting(seed):
    (y, a, b), rng = draw(seed), np.random.default_rng(seed + 1)
    y = make_outcome(y["event"] * rng.integers(1, 3, 60), y["time"], y["time"] * rng.random(60))
    options = {"cause": 2, "sample_weight": rng.random(60)}
    result = permutation_test(y, a, b, 10, seed, **options)
    a, b = stats.rankdata(a), stats.rankdata(b)
    swaps = np.random.default_rng(seed).random((10, 60)) < 0.5
    scores = [
        [concordance_index(y, r, **options) for r in np.where(s, [b, a], [a, b])] for s in swaps
    ]
    assert_allclose(result.null_distribution, -np.diff(scores)[:, 0], atol=1e-12)
    rows = (np.random.default_rng(seed).random(60) * 60).astype(int)
    expected = concordance_index(
        y[rows], a[rows], cause=2, sample_weight=options["sample_weight"][rows]
    )
    assert_allclose(bootstrap_concordance(y, a, 1, random_state=seed, **options).samples, expected)


def test_a_frame_of_outcomes_is_matched_to_the_risks_by_id():
    y, a, b = draw(0)
    ids = [f"P{i}" for i in range(60)]
    matched = pd.DataFrame(y, ids)[::-1], pd.Series(a, ids), pd.Series(b, ids).sort_values()
    assert permutation_test(*matched, 99, 0).pvalue == permutation_test(y, a, b, 99, 0).pvalue


def across_folds(y, n_repeats, seed, **methods):
    """Cross-validate functions that give every patient's risk from the training rows."""
    folds = list(RepeatedSurvivalKFold(5, n_repeats, seed).split(np.ones((len(y), 1)), y))
    everyone = {name: [fit(train) for train, _ in folds] for name, fit in methods.items()}
    return record_of(y, [test for _, test in folds], everyone)


@pytest.mark.parametrize("n_repeats", [1, 10])
def test_with_nothing_learned_the_interval_across_folds_is_the_bootstraps(n_repeats):
    y, a, b = draw(0, 600)
    found = across_folds(y, n_repeats, 0, a=lambda _: a, b=lambda _: b)
    expected = bootstrap_concordance(y, {"a": a, "b": b}, random_state=0).difference("a", "b")
    assert np.ptp(found.gain("a", "b")[1:3]) == pytest.approx(np.ptp(expected[1:]), rel=0.15)


def test_five_folds_that_agree_by_chance_are_no_evidence():
    gaps = []
    for seed in range(60):
        y, a, b = draw(seed, 100)
        found = across_folds(y, 1, seed, a=lambda _, a=a: a, b=lambda _, b=b: b)
        by_fold = [Record([fold]).gain("a", "b").estimate for fold in found.sets]
        gaps.append([np.std(by_fold), found.gain("a", "b")])
    widths = [gap[2] - gap[1] for _, gap in sorted(gaps)]
    assert widths[0] > 0.7 * np.median(widths)


def test_the_variance_across_folds_allows_for_training():
    """Two models of noise: the sampling of test patients is only half of the variance."""
    found = []
    for seed in range(150):
        y, X = draw(seed, 100)[0], np.random.default_rng(seed + 999).normal(size=(2, 100, 10))
        target = stats.zscore(y["event"] - stats.rankdata(y["time"]) / 100)
        a, b = (lambda rows, Z=Z, t=target: Z @ (t[rows] @ Z[rows]) for Z in X)
        found.append(across_folds(y, 2, seed, a=a, b=b).gain("a", "b")[:5])
    gap, lower, upper, _, pvalue = np.transpose(found)
    assert np.mean(upper - lower) / 4 == pytest.approx(gap.std(), rel=0.25)
    assert np.mean(pvalue < 0.05) <= 0.06


def test_permutation_test_sees_only_ranks():
    y, a, b = draw(0)
    pvalue = permutation_test(y, a, b, random_state=0).pvalue
    assert permutation_test(y, np.exp(a), 100 * b - 3, random_state=0).pvalue == pvalue
    assert permutation_test(y, b, a, random_state=0).pvalue == pvalue
    assert permutation_test(y, a, a**3).pvalue == 1
    assert permutation_test(y, -y["time"], -a, random_state=0).pvalue == 1 / 1001


def test_false_positive_rate():
    pvalues = np.array([permutation_test(*draw(seed), 199, seed).pvalue for seed in range(500)])
    assert 0.03 <= np.mean(pvalues <= 0.05) <= 0.07


def test_pairwise_table():
    y, a, b = draw(0)
    table = pairwise_permutation_tests(y, {"a": a, "b": b, "c": -a}, random_state=0)
    assert (table.method_a + table.method_b).tolist() == ["ab", "ac", "bc"]
    assert table.permutation_p_value[0] == permutation_test(y, a, b, random_state=0).pvalue
    assert_allclose(table.bh_fdr_p_value, stats.false_discovery_control(table.permutation_p_value))
    assert table.significant_at_0_05.tolist() == [False, True, True]


def test_bootstrap_equals_resampling_rows_with_lifelines():
    y, a, b = draw(0)
    result = bootstrap_concordance(y, {"a": a, "b": b}, 50, 0.9, random_state=0)
    resamples = (np.random.default_rng(0).random((50, 60)) * 60).astype(int)
    expected = np.array(
        [
            [lifelines_concordance(y["time"][r], -risk[r], y["event"][r]) for risk in (a, b)]
            for r in resamples
        ]
    )
    assert_allclose(result.samples, expected)
    assert_allclose([result.ci_lower, result.ci_upper], np.percentile(expected, [5, 95], axis=0))
    gap = concordance_index(y, a) - concordance_index(y, b)
    bounds = np.percentile(expected[:, 0] - expected[:, 1], [5, 95])
    assert_allclose(result.difference("a", "b"), [gap, *bounds])
    assert bootstrap_concordance(y, b, 50, 0.9, 0).ci_lower == result.ci_lower["b"]


def test_bootstrap_width_follows_the_independent_patients():
    def width(y, risk, **options):
        result = bootstrap_concordance(y, risk, random_state=0, **options)
        return result.ci_upper - result.ci_lower

    y, risk, _ = draw(0, 200)
    rows = np.repeat(np.arange(200), 4)
    assert width(y[rows], risk[rows]) == pytest.approx(width(y, risk) / 2, rel=0.15)
    assert width(y[rows], risk[rows], groups=rows) == pytest.approx(width(y, risk))


def test_bootstrap_within_strata_and_skipped_resamples():
    y, strata = Surv.from_arrays([1, 0, 1, 0], [1, 2, 3, 4]), [0, 0, 1, 1]
    with pytest.warns(UserWarning, match="no comparable pair"):
        result = bootstrap_concordance(y, [1, 0, 9, 8], 2000, random_state=0, strata=strata)
    assert (result.c_index, result.ci_lower, result.ci_upper) == (1, 1, 1)
    # Each stratum of two keeps its pair in half of its resamples.
    assert result.n_skipped == 2000 - len(result.samples) == pytest.approx(500, abs=60)


def test_corrected_interval_and_test():
    a, b = np.random.default_rng(0).normal(0.7, 0.05, (2, 50))
    margin = stats.t.ppf(0.975, 49) * np.sqrt(13.5) * stats.sem(a)
    assert_allclose(corrected_interval(a, 1 / 4), a.mean() + np.array([0, -margin, margin]))
    statistic = stats.ttest_rel(a, b).statistic / np.sqrt(13.5)
    assert_allclose(corrected_t_test(a, b, 1 / 4), [statistic, 2 * stats.t.sf(abs(statistic), 49)])
    assert len(set(corrected_interval([0.7] * 50, 1 / 4))) == 1
    assert corrected_t_test(a, a, 1 / 4).pvalue == 1
    assert np.isnan(corrected_interval([0.7], 1 / 4)[1:]).all()


def test_holm():
    assert_allclose(holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])
    assert_allclose(holm([np.nan, 0.02, 0.7]), [np.nan, 0.06, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y, a: permutation_test(y, a, a[:5]), "risk_b has shape"),
        (lambda y, a: permutation_test(y, a, a, 0), "n_permutations"),
        (lambda y, a: permutation_test(y, pd.Series(a), pd.Series(a)[::-1]), "different orders"),
        (lambda y, a: permutation_test(y, a, a, strata=np.arange(60)), "No pair"),
        (lambda y, a: bootstrap_concordance(y, a, confidence_level=95), "between 0 and 1"),
        (lambda y, a: bootstrap_concordance(y, a, groups=np.ones(60)), "one group"),
        (lambda y, a: bootstrap_concordance(y, a, 9).difference("a", "b"), "risks by name"),
        (lambda y, a: corrected_interval([0.7, np.nan], 0.25), "failed fold"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*draw(0)[:2])
