from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose

from sksurvomics import (
    brier_score,
    calibration_curve,
    concordance_index,
    cumulative_auc,
    integrated_brier_score,
    make_outcome,
    uno_concordance,
)
from sksurvomics.core.outcome import as_outcome
from sksurvomics.metrics import Pairs, aalen_johansen, kaplan_meier, within_follow_up

seeds = st.integers(0, 10_000)
TIMES = np.array([4, 7.5, 10])


def draw(seed, entry=True, causes=True, n=60):
    """An outcome with ties, strata and weights, some 0; tied risks; incidences at TIMES."""
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 6, n) * (rng.random(n) < 0.5)
    cause = rng.integers(0, 3, n)
    y = make_outcome(
        cause if causes else cause > 0, start + rng.integers(1, 14, n), start if entry else None
    )
    options = {"strata": rng.integers(0, 2, n), "sample_weight": rng.random(n).round(1)}
    risk = rng.normal(size=n).round(1)
    incidence = 1 - np.exp(-np.outer(np.exp(risk), TIMES) / 10)
    return as_outcome(y, entry=True, causes=True, **options), risk, incidence


def scores(y, risk, incidence, cause=None, times=TIMES, **options):
    predicted = incidence if cause else 1 - incidence
    options["cause"] = cause
    return np.hstack(
        [
            concordance_index(y, risk, **options),
            uno_concordance(y, risk, times[-1], **options),
            cumulative_auc(y, risk, times, **options),
            brier_score(y, predicted, times, **options),
            integrated_brier_score(y, predicted, times, **options),
        ]
    )


def test_curves_equal_r(r, d):
    km = kaplan_meier(d[["event", "time", "entry"]], r["times"], sample_weight=d.weight)
    assert_allclose(km.survival, r["kaplan_meier"]["survival"], atol=1e-11)
    # R's error takes the weights as counts; as sampling weights they hold less information.
    worth = as_outcome(d[["event", "time", "entry"]], sample_weight=d.weight, entry=True)
    error = km.standard_error * np.sqrt(worth.information_per_weight)
    assert_allclose(error, r["kaplan_meier"]["standard_error"], atol=1e-11)
    assert worth.information_per_weight == pytest.approx(d.weight.sum() / (d.weight**2).sum(), 0.1)
    y = make_outcome(d.cause, d.time, d.entry)
    causes = [aalen_johansen(y, k, r["times"], sample_weight=d.weight).incidence for k in (1, 2)]
    assert_allclose([km.survival, *causes], r["aalen_johansen"], atol=1e-11)
    plain = aalen_johansen(make_outcome(d.cause, d.time), 1, r["times"])
    assert_allclose(plain[list(r["without_entry"])], pd.DataFrame(r["without_entry"]), atol=1e-11)


def test_concordance_and_its_error_equal_r(r, d):
    y = d[["event", "time", "entry"]]
    weighted = concordance_index(y, d.risk, strata=d.stratum, sample_weight=d.weight)
    pairs = Pairs(as_outcome(y, strata=d.stratum, entry=True))
    error = np.linalg.norm(pairs.influence(pairs.ranks(d.risk)))
    assert_allclose([weighted, error], [r["harrell"], r["unweighted"][1]])


def test_scores_of_a_cause_equal_riskregression(r, d):
    y, incidence = make_outcome(d.cause, d.untied), np.tile(d.incidence, (4, 1)).T
    assert_allclose(cumulative_auc(y, incidence, r["times"], cause=1), r["auc"])
    assert_allclose(brier_score(y, incidence, r["times"], cause=1), r["brier"])


@given(seeds)
def test_curves_sum_to_one_and_equal_lifelines(seed):
    outcome = draw(seed)[0]
    y = make_outcome(outcome.event, outcome.time, outcome.entry)
    km, peer = kaplan_meier(y), KaplanMeierFitter().fit(y["time"], y["event"], entry=y["entry"])
    assert_allclose(km.survival, peer.predict(km.index), atol=1e-12)
    at = km.index.to_numpy()[:, None]
    assert_allclose(km.at_risk, ((y["entry"] < at) & (at <= y["time"])).sum(axis=1))
    causes = [aalen_johansen(outcome.to_array(), k).incidence for k in (1, 2)]
    assert_allclose(km.survival + sum(causes), 1)
    assert_allclose(aalen_johansen(y, 1).standard_error, km.standard_error, atol=1e-8)


@given(seeds, st.booleans(), st.booleans())
def test_pairs_equal_a_direct_sum(seed, entry, causes):
    o, risk, _ = draw(seed, entry, causes)
    case = o.of_cause(1).event
    t = o.time[:, None]
    at_risk = (t < o.time) | ((t == o.time) & ~case) | (o.event & ~case)
    comparable = case[:, None] & at_risk & (o.strata[:, None] == o.strata)
    comparable &= o.entry < t if entry else True
    weight = comparable * np.outer(o.weight, o.weight)
    concordant = weight * (np.sign(risk[:, None] - risk) + 1) / 2
    pairs = Pairs(replace(o, cause_of_interest=1))
    assert len(pairs) == np.count_nonzero(weight)
    assert_allclose(pairs.count(pairs.ranks(risk)), [concordant.sum(), weight.sum()])
    by_patient = pairs.count_by_patient(pairs.ranks(risk))
    assert_allclose(by_patient, concordant.sum(axis=0) + concordant.sum(axis=1), atol=1e-10)


@given(seeds, st.sampled_from([None, 1]))
def test_entry_at_zero_and_split_rows_change_nothing(seed, cause):
    o, risk, incidence = draw(seed, entry=False, causes=bool(cause))
    status, options = o.to_array()["event"], {"strata": o.strata, "sample_weight": o.weight}
    expected = scores(o, risk, incidence, cause)
    from_zero = make_outcome(status, o.time, np.zeros(len(o)))
    assert_allclose(scores(from_zero, risk, incidence, cause, **options), expected)
    cut = np.ceil(o.time / 2) - 0.5 * (o.time == 1)  # mostly at times that are tied with events
    rows = make_outcome(np.r_[0 * status, status], np.r_[cut, o.time], np.r_[0 * cut, cut])
    options = {name: np.tile(values, 2) for name, values in options.items()}
    split = scores(rows, np.tile(risk, 2), np.tile(incidence, (2, 1)), cause, **options)
    assert_allclose(split, expected)


@given(seeds)
def test_a_weight_is_a_repeated_row_and_y_train_may_be_y(seed):
    o, risk, incidence = draw(seed)
    y, copies = o.to_array(), np.random.default_rng(seed).integers(0, 4, len(o))
    rows = np.repeat(np.arange(len(y)), copies)
    assert_allclose(
        scores(y, risk, incidence, 2, sample_weight=copies),
        scores(y[rows], risk[rows], incidence[rows], 2),
    )
    assert_allclose(
        calibration_curve(y, incidence[:, 1], 7.5, 1, cause=2, sample_weight=copies).iloc[:, :2],
        calibration_curve(y[rows], incidence[rows, 1], 7.5, 1, cause=2).iloc[:, :2],
    )
    own = brier_score(o, incidence, TIMES, cause=1)
    assert_allclose(brier_score(o, incidence, TIMES, o.rows(slice(None, None, -1)), cause=1), own)


@pytest.mark.parametrize("cause", [None, 1])
def test_weighted_scores_recover_the_cohort_with_no_censoring_or_delay(cause):
    rng, n, times = np.random.default_rng(0), 40_000, np.array([0.4, 0.8, 1.2])
    risk = rng.normal(size=n)
    own, other = np.exp(risk), np.full(n, 0.5 if cause else 0)
    time = rng.exponential(1 / (own + other))
    status = np.where(rng.random(n) < own / (own + other), 1, 2)
    incidence = (own / (own + other))[:, None] * -np.expm1(-np.outer(own + other, times))
    truth = scores(make_outcome(status, time), risk, incidence, cause, times)[1:]

    entry = rng.exponential(0.6, n) * (rng.random(n) < 0.8)
    end = entry + rng.exponential(1.5, n)
    seen = entry < time
    y = make_outcome((status * (time <= end))[seen], np.minimum(time, end)[seen], entry[seen])
    risk, incidence = risk[seen], incidence[seen]
    assert_allclose(scores(y, risk, incidence, cause, times)[1:], truth, atol=0.008)
    ignored = scores(make_outcome(y["event"], y["time"]), risk, incidence, cause, times)[1:]
    assert np.abs(ignored - truth).max() > 0.02
    table = calibration_curve(
        y, incidence[:, 1] if cause else 1 - incidence[:, 1], 0.8, 2, cause=cause
    )
    assert_allclose(table.observed, table.predicted, atol=0.015)


def test_frames_are_matched_by_id(d):
    d.index = [f"p{i}" for i in d.index]
    y, other = d[["event", "time", "entry"]], d.sample(frac=1, random_state=0)
    incidence = pd.DataFrame(np.outer(d.incidence, [0.5, 0.8, 1]), d.index)
    expected = scores(y, d.risk.to_numpy(), incidence.to_numpy(), strata=d.stratum.to_numpy())
    assert_allclose(scores(y.loc[other.index], d.risk, incidence, strata=other.stratum), expected)
    assert_allclose(*(calibration_curve(y, p, 8, 2) for p in (d.incidence, other.incidence)))
    with pytest.raises(ValueError, match="no row for patient 'p0'"):
        concordance_index(y[1:], d.risk)


def test_times_move_to_where_somebody_is_followed():
    outcome = as_outcome(make_outcome([0, 1, 0], [3, 8, 9], [1, 5, 6]), entry=True)
    assert_allclose(within_follow_up(np.array([0.0, 2, 4, 20]), outcome), [1, 2, 5, 9])


def test_no_curve_rests_on_an_event_before_most_have_entered():
    y = make_outcome([1] * 10, np.arange(1, 11), [0] + [1.5] * 9)
    with pytest.raises(ValueError, match=r"given=1\.6"):
        kaplan_meier(y, 5)
    assert kaplan_meier(y, 5, given=1.6).survival.item() == pytest.approx(5 / 9)


CAUSES, LATE = make_outcome([1, 2, 0], [1, 2, 3]), make_outcome([1, 1, 0], [2, 3, 4], [0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: concordance_index(CAUSES, [1, 2, 3]), "pass cause="),
        (lambda: brier_score(CAUSES, [0.5] * 3, 2), "pass cause="),
        (lambda: calibration_curve(CAUSES, [0.5] * 3, 2), "pass cause="),
        (lambda: kaplan_meier(CAUSES), "pass cause="),
        (lambda: cumulative_auc(CAUSES, [1, 2, 3], 2, cause=3), "no event of cause 3"),
        (lambda: uno_concordance(CAUSES, [1, 2, 3], cause=0), "cause must be"),
        (lambda: brier_score(CAUSES, [[0.9, 0.8]] * 3, [1, 2], cause=1), "fall, as survival"),
        (lambda: brier_score(LATE, [0.5] * 3, 2, CAUSES, cause=1), "Only one of y and y_train"),
        (lambda: brier_score(LATE, [0.5] * 3, 2, CAUSES), "pass cause="),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
