import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import median_survival_times
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics import calibration_slope, make_outcome, net_benefit
from sksurvomics.metrics import (
    logrank_test,
    median_follow_up,
    observed_over_expected,
    pool_estimates,
)


def test_slope_and_log_rank_equal_r(r, d):
    y = make_outcome(d.cause, d.time, d.entry)
    slope = calibration_slope(y, d.risk, cause=1, strata=d.stratum)
    assert_allclose([slope.estimate, slope.standard_error], r["slope"], rtol=1e-6)
    y = d[["event", "time", "entry"]]
    slope = calibration_slope(y, 1e3 * d.risk + 5, strata=d.stratum, sample_weight=d.weight)
    assert_allclose(1e3 * slope.estimate, r["weighted_slope"][0], rtol=1e-6)
    assert_allclose(logrank_test(y, d.third, strata=d.stratum).statistic, r["logrank"])


def test_net_benefit_equals_dcurves(d):
    # From dca() of dcurves 1.1.7, at time 8.5.
    thresholds = [0.1, 0.25, 0.378, 0.6, 0.8, 0.95]
    model = [0.2548579109, 0.1592731998, 0.0855196393, -0.0952380952, -0.1, 0]
    everyone = [0.248544799, 0.098253758, -0.0873146, -0.690774203, -2.381548407, -12.526193626]
    curve = net_benefit(d[["event", "time"]], 1 - d.incidence, 8.5, thresholds)
    assert_allclose(curve[["net_benefit", "treat_all"]].T, [model, everyone], atol=1e-9)


@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.parametrize(("cause", "delayed"), [(None, False), (1, True)])
def test_true_predictions_are_recovered_and_covered(cause, delayed):
    rng = np.random.default_rng(0)

    def simulate(n):
        risk = 0.7 * rng.normal(size=n)
        rate = np.exp(risk) + (0.5 if cause else 0)
        time, share = rng.exponential(1 / rate), np.exp(risk) / rate
        status, incidence = np.where(rng.random(n) < share, 1, 2), share * -np.expm1(-0.8 * rate)
        entry = rng.exponential(0.6, n) * (rng.random(n) < 0.7) * delayed
        end = entry + rng.exponential(1.5, n)
        y = pd.DataFrame({"event": status * (time <= end), "time": np.minimum(time, end)})
        y = y.assign(entry=entry) if delayed else y
        return y[entry < time], risk[entry < time], incidence[entry < time], incidence

    everyone = simulate(200_000)[3]
    truth = np.array([0.5, 0.5, 1.25, np.mean((everyone >= 0.5) * (2 * everyone - 1))])
    results = []
    for _ in range(150):
        y, risk, incidence, _ = simulate(400)
        predicted, too_few = (p if cause else 1 - p for p in (incidence, 0.8 * incidence))
        results.append(
            [
                calibration_slope(y, 2 * risk, cause=cause)[:3],
                calibration_slope(y, 2 * np.log(-np.log1p(-incidence)), 0.8, cause=cause)[:3],
                observed_over_expected(y, too_few, 0.8, cause=cause)[:3],
                net_benefit(y, predicted, 0.8, 0.5, cause=cause).iloc[0, :3],
            ]
        )
    estimate, lower, upper = np.transpose(results, (2, 0, 1))
    assert_allclose(estimate.mean(axis=0), truth, atol=0.025)
    assert ((lower < truth) & (truth < upper)).mean(axis=0).min() > 0.89
    assert ((upper - lower).mean(axis=0) < 1.3 * 3.92 * estimate.std(axis=0)).all()


def test_only_the_ratios_of_weights_matter(d):
    def results(d, **options):
        y = make_outcome(d.cause, d.time, d.entry)
        follow_up, options["cause"] = median_follow_up(y, **options)[:3], 1
        return np.hstack(
            [
                follow_up,
                calibration_slope(y, d.risk, 8.5, **options),
                observed_over_expected(y, d.incidence, 8.5, **options),
                logrank_test(y, d.third, **options),
                net_benefit(y, d.incidence, 8.5, 0.3, **options).iloc[0],
            ]
        )

    copies = np.arange(len(d)) % 4
    assert_allclose(results(d, sample_weight=copies), results(d, sample_weight=copies * 20.5))


@pytest.mark.parametrize("time", [None, 3.5])
@pytest.mark.parametrize("risk", [np.ones(6), -np.arange(6)])
def test_no_slope_for_equal_or_perfect_risks(risk, time):
    with pytest.warns(UndefinedMetricWarning, match="slope is undefined"):
        assert np.isnan(calibration_slope(make_outcome([1] * 6, range(1, 7)), risk, time)).all()


def test_median_follow_up_equals_lifelines(d):
    event = d.cause == 2
    peer = KaplanMeierFitter().fit(d.time - d.entry, ~event)
    expected = [
        peer.median_survival_time_,
        *median_survival_times(peer.confidence_interval_).iloc[0],
    ]
    assert_allclose(median_follow_up(make_outcome(2 * event, d.time, d.entry))[:3], expected)
    assert np.isnan(median_follow_up(make_outcome([1, 1], [1, 2])).estimate)


def test_pooling_equals_metafor(r):
    studies = pd.DataFrame(r["studies"])
    for case in r["pooled"]:
        pooled = pool_estimates(studies.estimate[case["rows"]], studies.error[::-1])
        assert_allclose(pooled[:-1], case["values"], atol=1e-9)
    c, error = studies.estimate, studies.error
    on_logits = pool_estimates(logit(c), error / c / (1 - c))
    assert_allclose(pool_estimates(c, error, scale="logit")[:5], expit(on_logits[:5]))


def test_pooling_few_cohorts():
    two = pool_estimates([0.6, np.nan, 0.7], [0.02, 0.02, 0.02])
    assert two.n_cohorts == 2 and two.estimate == pytest.approx(0.65)
    assert np.isnan(two.prediction_lower)
    assert_allclose(pool_estimates([0.6], [0.1])[:3], [0.6, 0.404, 0.796], atol=1e-4)


Y = make_outcome([1, 0, 0], [1, 2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: net_benefit(Y, [0.5] * 3, 2, [10, 20]), "0.2 for 20%"),
        (lambda: net_benefit(Y, [0.5] * 3, 365), "Follow-up ends at 3"),
        (lambda: observed_over_expected(Y, [1.5] * 3, 2), "probabilities"),
        (lambda: logrank_test(Y, ["a", None, "b"]), "one label for each"),
        (lambda: pool_estimates([0.6, 1.2], [0.1, 0.1], scale="logit"), "between 0 and 1"),
        (lambda: pool_estimates([0.6, 0.7], [0.1, 0]), "must be positive"),
        (lambda: pool_estimates([0.6, 0.7], [0.1]), "for each cohort"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
