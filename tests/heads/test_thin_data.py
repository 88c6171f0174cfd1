"""Where the data are thin, weighted or repeated, a number is right or refused."""

import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk
from sksurvomics.core.outcome import UnknownCurveError
from sksurvomics.metrics import kaplan_meier, logrank_test, observed_over_expected


def patients(rng, n, effect=0.7, rate=1 / 1200):
    X = pd.DataFrame({"clinical__x": rng.normal(size=n)})
    hazard = rate * np.exp(effect * X.clinical__x.to_numpy())
    death, end = rng.exponential(1 / hazard), rng.uniform(300, 3000, n)
    return X, sk.make_outcome(death < end, np.minimum(death, end), time_unit="days"), hazard


@pytest.mark.parametrize("early", [0, 3])
def test_after_late_entry_only_survival_from_a_later_time_is_given(early):
    rng = np.random.default_rng(0)
    X, y, hazard = patients(rng, 3000)
    entry = np.r_[np.zeros(early), rng.uniform(365, 900, 3000 - early)]
    seen = y["time"] > entry
    late = sk.make_outcome(y["event"][seen], y["time"][seen], entry[seen], time_unit="days")
    model = sk.make_model("clinical").fit(X[seen], late)
    for ask in (
        lambda **given: model.predict_survival_function(X, times=["3y"], **given),
        lambda **given: sk.predict_interval(model, X, ["3y"], **given),
        lambda **given: sk.median_survival_time(model, X[:5], **given),
        lambda **given: sk.formula(model, ["3y"], **given),
    ):
        with pytest.raises(UnknownCurveError, match=r"given=3[78]0"):
            ask()
        ask(given=400)
    given = pd.Series(rng.uniform(400, 800, 3000), X.index)
    truth = np.exp(-hazard * (1000 - given.to_numpy()))
    found = model.predict_survival_function(X, times=[390, 1000], given=given[::-1])
    lower, upper = sk.predict_interval(model, X, [1000], given=given)
    assert (found[:, 0] == 1).all()
    assert np.abs(found[:, 1] - truth).mean() < 0.02
    assert np.mean((lower[:, 0] < truth) & (truth < upper[:, 0])) > 0.8
    assert np.mean(upper - lower) < 0.08


def test_a_gap_between_two_waves_of_entry_ends_the_curves():
    rng = np.random.default_rng(0)
    X, y, _ = patients(rng, 400)
    entry = np.repeat([0, 4000], 200)
    waves = sk.make_outcome(y["event"], entry + np.minimum(y["time"], 1500), entry)
    model = sk.PenalizedCox().fit(X, waves)
    assert model.predict_survival_function(X, times=[1000]).max() < 1
    with pytest.raises(UnknownCurveError):
        model.predict_survival_function(X, times=[4500])


def test_seeing_no_event_gives_no_certainty():
    X, y, _ = patients(np.random.default_rng(0), 1000, effect=0)
    censored = np.flatnonzero(~y["event"] & (y["time"] > 800))
    X["strata__site"] = "a"
    X.loc[censored[:3], "strata__site"], X.loc[censored[3:150], "strata__site"] = "few", "many"
    model = sk.make_model("auto").fit(X, y)
    new = pd.DataFrame({"clinical__x": 0.0, "strata__site": ["a", "few", "many"]})
    usual, few, many = model.predict_survival_function(new, times=[730])[:, 0]
    assert usual < few < 0.95 < many < 1
    lower, upper = sk.predict_interval(model, new, [1e-3, 730])
    assert (lower < 1).all() and (upper[:, 0] == 1).all()
    assert lower[1, 1] < usual and lower[2, 1] > 0.9


def test_recalibration_moves_the_slope_as_far_as_the_evidence_goes():
    rng = np.random.default_rng(0)
    model = sk.make_model("clinical").fit(*patients(rng, 2000)[:2])

    def slope(n, effect):
        return sk.recalibrate(model, *patients(rng, n, effect)[:2])[-1].recalibration_slope_

    with pytest.raises(ValueError, match="at least 10"):
        slope(5, 0.7)
    assert np.std([slope(30, 0.7) for _ in range(30)]) < 0.33
    assert slope(4000, 0.35) == pytest.approx(0.5, abs=0.07)


def test_intervals_cover_when_all_cases_and_one_in_twenty_others_are_sampled():
    rng, covered = np.random.default_rng(0), []
    for _ in range(500):
        X, y, hazard = patients(rng, 4000, rate=1 / 30000)
        weight = np.where(y["event"], 1, 20)
        kept = rng.random(4000) < 1 / weight
        truth, X, y, weight = np.exp(-hazard * 1500), X[kept], y[kept], weight[kept]
        model = sk.PenalizedCox(0).fit(X, y, weight)
        ratio = model.summary().iloc[0]
        curve = kaplan_meier(y, 1500, sample_weight=weight).iloc[0]
        events = observed_over_expected(y, truth[kept], 1500, sample_weight=weight)
        lower, upper = np.ravel(
            sk.predict_interval(model, pd.DataFrame({"clinical__x": [0]}), 1500)
        )
        covered.append(
            [
                ratio.ci_lower < np.exp(0.7) < ratio.ci_upper,
                curve.ci_lower < truth.mean() < curve.ci_upper,
                events.ci_lower < 1 < events.ci_upper,
                lower < np.exp(-1500 / 30000) < upper,
                logrank_test(y, rng.integers(2, size=len(y)), sample_weight=weight).pvalue > 0.05,
            ]
        )
    assert np.mean(covered, axis=0).min() >= 0.9


def test_a_patients_further_samples_and_visits_are_no_further_patients():
    X, y, _ = patients(np.random.default_rng(0), 200)
    rows, visit = np.repeat(np.arange(200), 4), np.tile(np.arange(4), 200)
    time = y["time"][rows]
    visits = sk.make_outcome(
        y["event"][rows] & (visit == 3), time * (visit + 1) / 4, time * visit / 4
    )
    whole, samples, split = (
        sk.PenalizedCox(0, ties="breslow").fit(*data)
        for data in [(X, y), (X.iloc[rows], y[rows]), (X.iloc[rows], visits)]
    )
    np.testing.assert_allclose(split.standard_error_, whole.standard_error_)
    np.testing.assert_allclose(samples.standard_error_, whole.standard_error_, rtol=0.15)
    for model in samples, split:
        np.testing.assert_allclose(model.risk_tertiles_, whole.risk_tertiles_, atol=1e-6)
        bounds = (sk.predict_interval(m, X, [700]) for m in (model, whole))
        np.testing.assert_allclose(*bounds, atol=0.01)


def test_intervals_cover_when_most_of_the_signal_cannot_be_learned():
    rng, covered = np.random.default_rng(0), []
    for _ in range(12):
        X = pd.DataFrame(rng.normal(size=(500, 1500)), dtype=np.float32).add_prefix("rna__")
        hazard = np.exp(X.iloc[:, :30].sum(axis=1).to_numpy() / 30**0.5)
        death, end = rng.exponential(1 / hazard), rng.uniform(0.3, 2.5, 500)
        y = sk.make_outcome(death < end, np.minimum(death, end))
        lower, upper = sk.predict_interval(sk.MultiViewCox().fit(X[:300], y[:300]), X[300:], 0.6)
        truth = np.exp(-0.6 * hazard[300:, None])
        covered.append(np.mean((lower < truth) & (truth < upper)))
    assert np.mean(covered) > 0.9


def test_a_signature_keeps_the_effect_of_a_rare_lesion():
    rng = np.random.default_rng(0)
    calls = rng.random((3000, 40)) < np.r_[0.03, np.linspace(0.05, 0.4, 39)]
    X = pd.DataFrame(calls * 1.0).add_prefix("mutation__g")
    hazard = np.exp(calls @ np.r_[-1.3, rng.normal(0, 0.15, 39)])
    model = sk.make_model("signature").fit(
        X, sk.make_outcome(np.ones(3000), rng.exponential(1 / hazard))
    )
    assert np.log(sk.hazard_ratios(model).hazard_ratio.mutation__g0) == pytest.approx(-1.3, abs=0.3)


def test_omics_that_follows_age_adds_nothing_where_age_matters_in_one_cohort_only():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(20):
        (X, y, _), (other, z, _) = patients(rng, 200), patients(rng, 200, effect=0)
        X = pd.concat([X, other], ignore_index=True)
        first = np.arange(400) < 200
        omics = rng.normal(size=(400, 20)) + (first * X.clinical__x.to_numpy())[:, None]
        X = X.join(pd.DataFrame(omics).add_prefix("rna__g")).assign(strata__site=first)
        pvalues.append(sk.added_value(X, np.concatenate([y, z])).pvalue["all"])
    assert np.mean(np.array(pvalues) < 0.05) <= 0.15


def test_a_prior_from_a_model_of_the_same_patients_is_refused():
    X, y = sk.make_cohort(300, {"rna": ("continuous", 20)}, random_state=0).to_xy("os")
    months = sk.make_outcome(y["event"], np.ceil(y["time"] / 30))
    for outcome, rows in (y, slice(200)), (months, slice(None)):
        model = sk.make_model(
            "auto", prior=sk.Prior.from_model(sk.make_model("auto").fit(X, outcome))
        )
        with pytest.raises(ValueError, match="these very patients"):
            sk.compare({"mine": model}, X[rows], outcome[rows], cv=2)
        with pytest.raises(ValueError, match="these very patients"):
            model.fit(X[rows], outcome[rows])
