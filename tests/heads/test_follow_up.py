"""Delayed entry, covariates that change, and competing causes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.model_selection import GridSearchCV
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

import sksurvomics as sk
from sksurvomics.core.outcome import as_outcome
from sksurvomics.cox import PartialLikelihood, information

R = json.loads((Path(__file__).parent / "reference/values.json").read_text())
NAMES = {"x": "a__x", "z": "a__z", "site": "strata__site"}
NEW = pd.DataFrame(R["new"]).rename(columns=NAMES)


def stored(name, status="event"):
    table = pd.DataFrame(R[name]).set_index("id")
    y = sk.make_outcome(table[status], table.time, table.entry)
    return table[list(NAMES)].rename(columns=NAMES), y, table.weight.to_numpy()


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize(("case", "table"), [("entry", "cohort"), ("start_stop", "rows")])
def test_coefficients_and_curves_equal_those_of_r(case, table, ties):
    model = sk.PenalizedCox(0, ties=ties).fit(*stored(table))
    np.testing.assert_allclose(model.coef_[:2], R[case][ties]["coef"], atol=1e-8)
    X, y, weight = stored(table)
    # R's robust errors lack our allowance for leverage, and its score residuals are the same.
    np.testing.assert_allclose(
        model.standard_error_[:2] / R[case][ties]["robust_error"], 1.06, atol=0.06
    )
    cox = PartialLikelihood(
        as_outcome(y, strata=X.strata__site, sample_weight=weight, entry=True), ties
    )
    Z, fit = X.to_numpy()[:, :2], cox.at(model.predict(X))
    changes = pd.DataFrame(fit.score_residuals(Z) @ np.linalg.inv(information(Z, fit)))
    errors = np.linalg.norm(changes.groupby(X.index).sum(), axis=0)
    np.testing.assert_allclose(errors, R[case][ties]["robust_error"], rtol=1e-6)
    curves = model.predict_survival_function(NEW, times=R["times"])
    np.testing.assert_allclose(curves, R[case][ties]["survival"], atol=1e-8)


def test_coefficients_equal_those_of_lifelines():
    X, y, weight = stored("cohort")
    table = X.assign(**pd.DataFrame(y, X.index), weight=weight)
    options = {"entry_col": "entry", "weights_col": "weight", "strata": "strata__site"}
    with pytest.warns(match="weights"):
        peer = CoxPHFitter().fit(
            table,
            "time",
            "event",
            fit_options={"precision": 1e-12, "r_precision": 1e-15},
            **options,
        )
    np.testing.assert_allclose(
        sk.PenalizedCox(0).fit(X, y, weight).coef_[:2], peer.params_, atol=1e-6
    )


def test_incidences_equal_those_of_r_and_add_up_with_survival():
    X, y, weight = stored("cohort", "cause")
    model = sk.CauseSpecific(sk.PenalizedCox(0, ties="breslow")).fit(X.iloc[:, :2], y, weight)
    new = NEW.iloc[:, :2]
    found = [
        model.predict_survival_function(new, times=R["times"]),
        *(model.predict_cumulative_incidence(new, R["times"], cause) for cause in (1, 2)),
    ]
    np.testing.assert_allclose(found, R["incidence"], atol=1e-8)
    np.testing.assert_allclose(np.sum(found, axis=0), 1, atol=1e-12)


def test_a_plain_models_intervals_are_near_those_of_r():
    X, y, _ = stored("cohort")
    bounds = sk.predict_interval(sk.PenalizedCox(0, ties="breslow").fit(X, y), NEW, R["times"])
    np.testing.assert_allclose(bounds, R["bounds"], atol=0.01)


def truncated(n=3000):
    """Simulate patients who are seen only if they outlive a delay, longer for high values."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("a__")
    time, entry = rng.weibull(2, n) * np.exp(-0.25 * X.a__0), 0.5 * np.exp(0.5 * X.a__0)
    seen = (entry < time).to_numpy()
    return X[seen], sk.make_outcome(np.ones(seen.sum()), time[seen], entry[seen])


@pytest.mark.parametrize(
    "head",
    [
        sk.PenalizedCox(0),
        sk.PenalizedCoxCV(l1_ratio=1, n_alphas=6),
        sk.MultiViewCox(),
        sk.AdaptiveCox(),
        sk.SurvivalStack([("cox", sk.PenalizedCox())]),
    ],
    ids=lambda head: type(head).__name__,
)
def test_a_planted_effect_is_recovered_only_with_entry(head):
    X, y = truncated()
    pair = pd.DataFrame([[-0.5, 0, 0], [0.5, 0, 0]], columns=X.columns)
    assert np.diff(head.fit(X, y).predict(pair))[0] == pytest.approx(0.5, abs=0.08)
    assert np.diff(head.fit(X, y[["event", "time"]]).predict(pair))[0] < 0.33


def test_the_rows_of_one_patient_stay_in_one_inner_fold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 200))).add_prefix("rna__")
    time = rng.exponential(size=80)
    rows = np.repeat(np.arange(80), 3)
    visit = np.tile(np.arange(3), 80)
    y = sk.make_outcome(visit == 2, time[rows] * (visit + 1) / 3, time[rows] * visit / 3)
    whole = sk.PenalizedCoxCV(alphas=[0.1, 1, 10]).fit(X, sk.make_outcome(np.ones(80), time))
    split = sk.PenalizedCoxCV(alphas=[0.1 / 3, 1 / 3, 10 / 3]).fit(X.iloc[rows], y)
    np.testing.assert_allclose(split.cv_loss_, whole.cv_loss_, rtol=0.03)


@pytest.fixture(scope="module")
def competing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a__first", "clinical__second"])
    rates = np.exp(0.7 * X.to_numpy())
    times = np.column_stack([rng.uniform(1, 3, 1500), rng.exponential(1 / rates)])
    return X, sk.make_outcome(times.argmin(axis=1), times.min(axis=1)), rates


@pytest.mark.parametrize("preset", ["auto", "search"])
def test_incidence_matches_the_closed_form_for_constant_hazards(competing, preset, tmp_path):
    X, y, rates = competing
    search = GridSearchCV(sk.make_model("linear-cox"), {"cox__n_alphas": [6]}, cv=2)
    model = sk.CauseSpecific(search if preset == "search" else sk.make_model(preset)).fit(X, y)
    sk.save_model(model, tmp_path / "model.skops")
    model = sk.load_model(tmp_path / "model.skops")
    truth = rates[:, 0] / rates.sum(axis=1) * (1 - np.exp(-rates.sum(axis=1)))
    assert np.abs(model.predict_cumulative_incidence(X, [1])[:, 0] - truth).mean() < 0.025
    assert sk.explain(model, X).top(1).column.iloc[0] == "a__first"
    assert model.score(X, y) == sk.concordance_scorer(model, X, y) > 0.6
    assert model.set_params(cause=2).score(X, y) > 0.6


def test_what_cause_specific_cannot_do_is_refused(competing):
    X, y, _ = competing
    with pytest.raises(ValueError, match="survival curves"):
        sk.CauseSpecific(FastSurvivalSVM()).fit(X, y)
    with pytest.raises(ValueError, match="No training patient had cause 3"):
        sk.CauseSpecific(sk.PenalizedCox(), cause=3).fit(X, y)
    with pytest.raises(ValueError, match="Choose the cause"):
        sk.added_value(X, y)
    assert (
        sk.added_value(X, y, cause=1).pvalue["all"]
        < 1e-6
        < sk.added_value(X, y, cause=2).pvalue["all"]
    )


def test_another_librarys_model_with_curves_serves_for_each_cause(competing):
    X, y, _ = competing
    ours, theirs = (
        sk.CauseSpecific(head).fit(X, y).predict_cumulative_incidence(X, [0.5, 1], given=0.2)
        for head in (sk.PenalizedCox(0, ties="breslow"), CoxPHSurvivalAnalysis())
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_patients_rank_by_incidence_when_the_other_cause_takes_those_of_high_hazard():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"clinical__marker": rng.normal(size=2000)})
    rates = np.exp(X.to_numpy() * [0.25, 2]) / [10, 2]
    times = np.column_stack([rng.uniform(5, 15, 2000), rng.exponential(1 / rates)])
    y = sk.make_outcome(times.argmin(axis=1), times.min(axis=1))
    model = sk.CauseSpecific(sk.PenalizedCox(0)).fit(X, y)
    truth = rates[:, 0] / rates.sum(axis=1) * (1 - np.exp(-6 * rates.sum(axis=1)))
    assert model.score(X, y) == pytest.approx(sk.concordance_index(y, truth, cause=1), abs=0.01)
    assert sk.concordance_index(y, model.predict(X), cause=1) < 0.4 < 0.65 < model.score(X, y)
    groups = np.searchsorted(model.risk_tertiles_, model.predict_incidence_score(X))
    np.testing.assert_allclose(np.bincount(groups) / 2000, 1 / 3, atol=0.01)


def test_incidence_from_a_later_time_follows_its_formula(competing):
    X, y, _ = competing
    model = sk.CauseSpecific(sk.PenalizedCox(0)).fit(X, y)
    early, late = model.predict_cumulative_incidence(X, [0.3, 1]).T
    expected = (late - early) / model.predict_survival_function(X, times=0.3)[:, 0]
    found = model.predict_cumulative_incidence(X, [0.1, 1], given=0.3)
    np.testing.assert_allclose(found, np.column_stack([0 * expected, expected]), atol=1e-9)
