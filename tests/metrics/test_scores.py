import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.utils import concordance_index as lifelines_concordance
from numpy.testing import assert_allclose
from sklearn.exceptions import UndefinedMetricWarning
from sksurv import metrics as peer
from sksurv.util import Surv

from sksurvomics import (
    brier_score,
    calibration_curve,
    concordance_index,
    cumulative_auc,
    integrated_brier_score,
    make_outcome,
    uno_concordance,
)

seeds = st.integers(0, 10_000)
TIMES = [4, 9.5, 15]
D = Surv.from_arrays([1, 1, 1, 0, 1, 1, 1, 0, 1, 0], [2, 3, 3, 3, 5, 7, 7, 9, 11, 12])
D_RISK = np.array([1.5, 0.5, 1, -0.5, -1, 0.8, 0, 0.3, -1.2, -0.4])


def draw(seed, n=80):
    """Outcomes with tied times, tied risks, and survival probabilities at TIMES."""
    rng = np.random.default_rng(seed)
    event, time = rng.random(n) < 0.6, rng.integers(0, 25, n)
    event[:2], time[:2] = [True, False], [1, 26]
    risk = (rng.normal(size=n) - time / 10).round(1)
    return Surv.from_arrays(event, time), risk, np.exp(-np.outer(np.exp(risk), TIMES) / 5)


def all_scores(y, risk, survival, unit=1, **options):
    times = np.multiply(TIMES, unit)
    return np.hstack(
        [
            concordance_index(y, risk, **options),
            uno_concordance(y, risk, 20 * unit, **options),
            cumulative_auc(y, risk, times, **options),
            brier_score(y, survival, times, **options),
            integrated_brier_score(y, survival, times, **options),
        ]
    )


@given(seeds, st.sampled_from([1, 4e-8, 1e-7, 1e300]), st.sampled_from([0, 1e3]))
def test_concordance_equals_scikit_survival_exactly(seed, scale, shift):
    y, risk, _ = draw(seed)
    risk = risk * scale + shift  # small scales put neighbours on either side of the tie tolerance
    expected = peer.concordance_index_censored(y["event"], y["time"], risk)[0]
    assert concordance_index(y, risk) == expected


def test_concordance_of_many_close_values_equals_lifelines():
    rng = np.random.default_rng(0)
    y = Surv.from_arrays(rng.random(3000) < 0.7, 1e6 + rng.random(3000))
    risk = rng.choice([-1e5, 1e5], 3000) + rng.permutation(3000) * 1e-6
    assert concordance_index(y, risk) == lifelines_concordance(y["time"], -risk, y["event"])


def test_direction_and_ties():
    assert [concordance_index(D, r) for r in (D_RISK, -D_RISK, np.ones(10))] == [0.8, 0.2, 0.5]


@pytest.mark.parametrize("metric", [uno_concordance, lambda y, r: cumulative_auc(y, r, 5)[0]])
def test_direction_of_the_weighted_scores(metric):
    scores = [metric(D, risk) for risk in (-D["time"] + D["event"] / 2, D["time"], np.ones(10))]
    assert scores[0] == pytest.approx(1) and scores[1] < 0.05 and scores[2] == pytest.approx(0.5)


@given(seeds)
def test_strata_and_weights_match_a_sum_over_pairs(seed):
    y, risk, _ = draw(seed)
    rng = np.random.default_rng(seed)
    strata, weight = rng.choice(["a", "b", "c"], len(y)), rng.random(len(y))
    event, time = y["event"], y["time"]
    earlier = (time[:, None] < time) | ((time[:, None] == time) & ~event)
    pairs = (earlier & event[:, None] & (strata[:, None] == strata)) * np.outer(weight, weight)
    expected = np.average((np.sign(risk[:, None] - risk) + 1) / 2, weights=pairs)
    assert_allclose(concordance_index(y, risk, strata=strata, sample_weight=weight), expected)


@given(seeds, st.booleans())
def test_weighted_scores_agree_with_scikit_survival(seed, separate):
    y, risk, survival = draw(seed)
    given_train = draw(seed + 1, 120)[0] if separate else None
    train = given_train if separate else y
    for tau in None, 15:
        expected = peer.concordance_index_ipcw(train, y, risk, tau)[0]
        assert_allclose(uno_concordance(y, risk, tau, given_train), expected)
    for risks in risk, risk[:, None] * [1, -1, 2]:
        expected = peer.cumulative_dynamic_auc(train, y, risks, TIMES)[0]
        assert_allclose(cumulative_auc(y, risks, TIMES, given_train), expected)
    expected = peer.brier_score(train, y, survival, TIMES)[1]
    assert_allclose(brier_score(y, survival, TIMES, given_train), expected)
    expected = peer.integrated_brier_score(train, y, survival, TIMES)
    assert_allclose(integrated_brier_score(y, survival, TIMES, given_train), expected)


@given(seeds)
def test_row_order_risk_scale_and_time_unit_do_not_matter(seed):
    y, risk, survival = draw(seed)
    strata, order = np.arange(len(y)) % 2, np.random.default_rng(seed).permutation(len(y))
    other = Surv.from_arrays(y["event"], y["time"] * 32)[order]
    assert_allclose(
        all_scores(other, 3 * risk[order] + 7, survival[order], 32, strata=strata[order]),
        all_scores(y, risk, survival, strata=strata),
    )


@given(seeds)
def test_a_weight_is_a_repeated_row(seed):
    y, risk, survival = draw(seed)
    copies = np.random.default_rng(seed).integers(0, 4, len(y))
    rows = np.repeat(np.arange(len(y)), copies)
    assert_allclose(
        all_scores(y, risk, survival, sample_weight=copies),
        all_scores(y[rows], risk[rows], survival[rows]),
    )


def test_censoring_is_estimated_within_strata():
    (y_a, _, s_a), (y_b, _, s_b) = draw(0, 60), draw(1, 120)
    y_b["event"][::2] = False
    y, survival = np.concatenate([y_a, y_b]), np.vstack([s_a, s_b])
    strata = np.repeat(["b", "a"], [60, 120])
    parts = [peer.brier_score(y, y, s, TIMES)[1] for y, s in ((y_a, s_a), (y_b, s_b))]
    expected = np.average(parts, axis=0, weights=[60, 120])
    assert_allclose(brier_score(y, survival, TIMES, strata=strata), expected)
    assert_allclose(
        brier_score(y, survival, TIMES, y[::-1], strata=strata, strata_train=strata[::-1]), expected
    )


def test_a_stratum_leaves_the_brier_score_when_its_follow_up_ends():
    y, _, survival = draw(0)
    both = np.concatenate([y, Surv.from_arrays([1, 0, 0], [1, 2, 3])])
    strata = np.repeat([0, 1], [len(y), 3])
    scores = brier_score(both, np.vstack([survival, survival[:3]]), TIMES, strata=strata)
    assert_allclose(scores, brier_score(y, survival, TIMES))


def test_risk_offsets_between_strata_earn_nothing():
    y, risk, survival = draw(0)
    strata = np.arange(len(y)) % 2
    assert_allclose(
        all_scores(y, risk + 64 * strata, survival, strata=strata),
        all_scores(y, risk, survival, strata=strata),
    )


@pytest.mark.parametrize("last", [(1, 30), (0, 11.5), (1, 12)])
def test_follow_up_beyond_the_training_range(last):
    y, risk = Surv.from_arrays([1, 0, 1, last[0]], [4, 6, 8, last[1]]), [0.2, 0.4, 0.9, -1]
    assert_allclose(brier_score(y, [0.6, 0.7, 0.5, 0.9], 7, D), [0.180833], atol=1e-6)
    assert_allclose(cumulative_auc(y, risk, 7, D), [0.5])
    assert_allclose([uno_concordance(y, risk, tau, D) for tau in (10, None)], 0.5)


@pytest.mark.parametrize("event", [[0, 0, 1], [0, 0, 0]])
@pytest.mark.parametrize(
    "metric", [concordance_index, uno_concordance, lambda y, r: cumulative_auc(y, r, 2)[0]]
)
def test_no_comparable_pair_is_nan(metric, event):
    with pytest.warns(UndefinedMetricWarning, match="no pair"):
        assert np.isnan(metric(Surv.from_arrays(np.array(event, bool), [1, 2, 3]), [1, 2, 3]))


def test_an_event_where_nobody_stays_uncensored_gets_no_infinite_weight():
    y = Surv.from_arrays([1, 0, 1, 1, 0], [4, 6, 8, 12, 12])
    risk, survival = [0.2, 0.4, 0.9, -1, -2], np.full((5, 2), 0.5)
    assert uno_concordance(y, risk) == uno_concordance(y, risk, tau=10)
    assert np.isfinite(cumulative_auc(y, risk, 11)).all()
    assert integrated_brier_score(y, survival, [7, 11]) == pytest.approx(0.25)


def test_brier_score_after_follow_up():
    with pytest.warns(UndefinedMetricWarning, match="follow-up ends at 12"):
        assert np.isnan(brier_score(D, np.full((10, 2), 0.5), [5, 13])).tolist() == [False, True]
    with pytest.warns(UserWarning, match="too low"):
        brier_score(Surv.from_arrays([1, 0], [4, 30]), [0.5, 0.5], 20, D)


def test_calibration_matches_lifelines():
    y, _, survival = draw(0, 200)
    predicted = survival[:, 1] + np.linspace(0, 1e-9, 200)
    table = calibration_curve(y, predicted, 9.5, n_bins=2)
    for (_, row), members in zip(table.iterrows(), np.split(np.argsort(predicted), 2), strict=True):
        fitted = KaplanMeierFitter().fit(y["time"][members], y["event"][members])
        expected = [fitted.predict(9.5), *fitted.confidence_interval_.loc[:9.5].iloc[-1]]
        assert_allclose(row[["observed", "ci_lower", "ci_upper"]], expected)
        assert_allclose(row.predicted, predicted[members].mean())


def test_true_curves_are_calibrated_and_score_best():
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(size=20_000))
    death, censoring = rng.exponential(1 / rate), rng.exponential(1.5, len(rate))
    y, truth = Surv.from_arrays(death < censoring, np.minimum(death, censoring)), np.exp(-rate)
    table = calibration_curve(y, truth, 1)
    assert_allclose(table.observed, table.predicted, atol=0.03)
    scores = [brier_score(y, truth**power, 1)[0] for power in (1, 0.7, 1.4)]
    assert scores[0] == min(scores) == pytest.approx(np.mean(truth * (1 - truth)), abs=0.005)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: concordance_index(D, D_RISK[:5]), "one for each of 10"),
        (lambda: concordance_index(D, D_RISK * np.nan), "missing or infinite"),
        (lambda: concordance_index(D["time"], D_RISK), "structured array"),
        (lambda: concordance_index(D, D_RISK, strata=[1, 2]), "one label for each"),
        (lambda: uno_concordance(D, D_RISK, tau=-1), "not a time"),
        (lambda: uno_concordance(D, D, D_RISK), "one positive time"),
        (lambda: uno_concordance(D, D_RISK, 9, D, strata=np.ones(10)), "strata_train"),
        (lambda: cumulative_auc(D, D_RISK, []), "one or more times"),
        (lambda: brier_score(D, D_RISK, 5), "probabilities"),
        (lambda: brier_score(D, np.ones((2, 10)), [5, 6]), "patients × times"),
        (lambda: brier_score(D, np.array([abs] * 10), 5), "times=times"),
        (lambda: integrated_brier_score(D, np.ones(10), 5), "two distinct times"),
        (lambda: calibration_curve(D, np.ones(10), [1, 2]), "one time"),
        (lambda: calibration_curve(D, np.ones(10), 5, n_bins=2.5), "n_bins"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_brier_score_is_undefined_once_delayed_entry_has_emptied_the_risk_set():
    y = make_outcome([1, 1, 0, 1, 0], [1, 4, 5, 6, 7], entry=[0, 2, 2, 2, 2])
    with pytest.warns(UndefinedMetricWarning, match="nobody at risk"):
        assert np.isnan(brier_score(y, np.full(5, 0.5), 4.5)).all()
