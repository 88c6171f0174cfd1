import re
import warnings
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import metrics as peer
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

import sksurvomics as sk
from sksurvomics.evaluation import _scoring
from tests.data import codes
from tests.fixtures.make_fixtures import VIEWS

pytestmark = pytest.mark.filterwarnings("ignore::sksurvomics.core.cohort.DroppedPatientsWarning")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 10)


def simulate(n, seed, genes=0.7, curve=0.0):
    rng = np.random.default_rng(seed)
    rna, age, late = rng.normal(size=(n, 8)), rng.normal(size=n), rng.random(n) < 0.4
    X = pd.DataFrame(8 + rna, [f"S{seed}-{k}" for k in range(n)]).add_prefix("rna__g")
    X = X.assign(clinical__age=60 + 10 * age, clinical__stage=np.where(late, "III", "I"))
    time = rng.exponential(2000 * np.exp(-genes * rna[:, 0] - 0.5 * late - curve * np.abs(age)))
    end = rng.uniform(500, 5000, n)
    time, event = np.ceil(np.minimum(time, end)), time <= end
    return X, sk.make_outcome(event, time, time_unit="days", endpoint="os")


TRAINING, NEW = simulate(400, 0), simulate(300, 1)


@pytest.fixture(scope="module")
def model():
    return sk.make_model("multiview-cox").fit(*TRAINING)


def test_scores_equal_those_of_scikit_survival_and_lifelines(model):
    X, y = NEW
    result, risk = sk.validate(model, X, y, tau=2500), model.predict(X)
    summary, plain, times = result.summary, Surv.from_arrays(y["event"], y["time"]), result.times
    assert times == [365.25, 3 * 365.25, 5 * 365.25]
    survival = model.predict_survival_function(X, times=times)
    np.testing.assert_allclose(result.predictions.filter(like="survival_"), survival)
    table = pd.DataFrame({"risk": risk, "age": X.clinical__age / 10, **pd.DataFrame(y, X.index)})
    table["late"] = (X.clinical__stage == "III") * 1
    slope = CoxPHFitter().fit(table, "time", "event", formula="risk").summary.loc["risk"]
    together = (
        CoxPHFitter().fit(table.assign(risk=risk / risk.std(ddof=1)), "time", "event").summary
    )
    observed = 1 - KaplanMeierFitter().fit(y["time"], y["event"]).predict(times[2])
    expected = {
        "c_index": peer.concordance_index_censored(y["event"], y["time"], risk)[0],
        "uno_c_index": peer.concordance_index_ipcw(plain, plain, risk, 2500)[0],
        "auc_3_years": peer.cumulative_dynamic_auc(plain, plain, risk, times)[0][1],
        "brier_1_year": peer.brier_score(plain, plain, survival, times)[1][0],
        "observed_over_expected_5_years": observed / (1 - survival[:, 2].mean()),
        "calibration_slope": slope["coef"],
        "calibration_slope_lower": slope["coef lower 95%"],
        "adjusted_hazard_ratio_upper": together.loc["risk", "exp(coef) upper 95%"],
    }
    assert summary[list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    ratios = result.hazard_ratios.loc[[("age", ""), ("stage", "III")]]
    assert ratios.unit.tolist() == ["per 10", "vs I"]
    np.testing.assert_allclose(ratios.p_value, together.p[["age", "late"]], rtol=1e-3)
    late = (X.clinical__stage == "III").to_numpy()
    in_late = peer.concordance_index_censored(y["event"][late], y["time"][late], risk[late])[0]
    assert result.subgroups.c_index["stage", "III"] == pytest.approx(in_late)


@pytest.mark.parametrize("smaller_resamples", [False, True])
def test_standard_errors_match_the_spread_over_samples(model, monkeypatch, smaller_resamples):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 100)
    if smaller_resamples:
        monkeypatch.setattr(_scoring, "_SMALL_COHORT", 100)
        monkeypatch.setattr(_scoring, "_AMPLE", 30)
    X, y = simulate(60_000, 2)
    risk, survival = model.predict(X), model.predict_survival_function(X, times=[1000])
    samples = [
        [
            sk.concordance_index(y[at], risk[at]),
            sk.uno_concordance(y[at], risk[at], 1000),
            sk.cumulative_auc(y[at], risk[at], 1000)[0],
            sk.brier_score(y[at], survival[at], 1000)[0],
        ]
        for at in np.split(np.arange(len(y)), 150)
    ]
    errors = (
        sk.validate(model, X[:400], y[:400], [1000], tau=1000)
        .scores.set_index("measure")
        .standard_error
    )
    found = errors[["c_index", "uno_c_index", "auc", "brier"]]
    np.testing.assert_allclose(found, np.std(samples, axis=0), rtol=0.25)


def test_it_adapts_says_so_and_learns_nothing_from_the_outcomes(model):
    X, y = NEW
    other = (2 ** X.filter(like="rna__").iloc[:, :6]).join(X.clinical__age * 365.25)
    before = model.predict(X)
    real, shuffled = (
        sk.validate(model, other, o) for o in (y, np.random.default_rng(0).permutation(y))
    )
    own = real.predictions.drop(columns=["event", "time"])
    pd.testing.assert_frame_equal(own, shuffled.predictions[own.columns])
    np.testing.assert_array_equal(model.predict(X), before)
    notes = " ".join(real.notes)
    assert "'rna' is not on the training scale" in notes and "another unit" in notes
    assert "ranks" in codes(real)
    assert "ranking_not_shown" in codes(shuffled)
    with pytest.raises(ValueError, match="lacks 2 of the model's 8"):
        sk.validate(model, other, y, adapt=False)


def test_the_order_of_the_patients_does_not_matter(model):
    X, y = NEW
    frame = pd.DataFrame(y, X.index)
    forward, backward = (sk.validate(model, rows, frame).summary for rows in (X, X[::-1]))
    pd.testing.assert_series_equal(forward, backward, rtol=1e-6)


def test_risk_groups_use_the_training_cutoffs_which_are_nobody_s_risk(model, tmp_path):
    X, y = NEW
    trained, cutoffs = model.predict(TRAINING[0]), model[-1].risk_tertiles_
    np.testing.assert_allclose(cutoffs, np.quantile(trained, [1 / 3, 2 / 3]), atol=0.02)
    assert np.abs(trained[:, None] - cutoffs).min() > 1e-6
    sk.save_model(model, tmp_path / "model.skops")
    late = (X.clinical__stage == "III").to_numpy()
    groups = sk.validate(sk.load_model(tmp_path / "model.skops"), X[late], y[late]).risk_groups
    assert (
        groups.n_patients.tolist()
        == np.bincount(np.digitize(model.predict(X[late]), cutoffs)).tolist()
    )
    assert groups.n_patients["High"] > 1.5 * groups.n_patients["Low"]
    flatter = sk.recalibrate(model, *simulate(200, 5, genes=0.3))
    again = sk.validate(flatter, X[late], y[late]).risk_groups
    assert again.n_patients.equals(groups.n_patients)


def test_units(model):
    X, y = NEW
    days = sk.validate(model, X, y).summary.drop("median_follow_up")
    months = sk.validate(model, X, sk.make_outcome(y["event"], y["time"] / 30.4375, time_unit="m"))
    assert months.times == [12, 36, 60]
    pd.testing.assert_series_equal(months.summary[days.index], days)

    unknown = sk.validate(model, X, sk.make_outcome(y["event"], y["time"] / 30.4375))
    assert unknown.summary.c_index == days.c_index
    assert unknown.summary.filter(regex="brier|observed").isna().all()
    assert "units of time seem to differ" in unknown.verdict()
    mislabelled = sk.make_outcome(y["event"], y["time"] / 7, time_unit="days")
    assert "suggests another unit" in sk.validate(model, X, mislabelled).verdict()

    old = deepcopy(model)
    old[-1].time_unit_ = None
    in_years = sk.make_outcome(y["event"], y["time"] / 365.25, time_unit="years")
    told = sk.validate(old, X, in_years, model_time_unit="days")
    pd.testing.assert_series_equal(told.summary[days.index], days)


def test_the_verdict_is_not_fooled(model):
    X, y = NEW
    exact = sk.make_model("linear-cox").fit(*simulate(5000, 6))
    assert "calibrated" in codes(sk.validate(exact, *simulate(500, 3)))
    assert "wrong_order" in codes(sk.validate(model, *simulate(300, 3, genes=-1.5)))
    assert codes(sk.validate(model, *simulate(600, 3, genes=0.25)))[1].endswith("extreme")
    faster = sk.make_outcome(y["event"], y["time"] / 2, time_unit="days")
    assert "too_hopeful" in codes(sk.validate(model, X, faster))
    assert "too_few_events" in codes(sk.validate(model, X[:4], y[:4]))
    assert "omics_absent" in codes(sk.validate(model, X.filter(like="clinical"), y))


@pytest.mark.parametrize("n_new", [0, 200])
def test_training_patients_are_recognised_without_their_ids(model, n_new):
    X = pd.concat([TRAINING[0][n_new:], NEW[0][:n_new]], ignore_index=True)
    y = np.concatenate([TRAINING[1][n_new:], NEW[1][:n_new]])
    with pytest.warns(UserWarning, match="trained on these patients"):
        assert codes(sk.validate(model, X, y))[0] == "trained_on"


def test_whole_months_and_discrete_risks_are_no_sign_of_training_patients():
    def coarse(X, y):
        return X[["clinical__stage"]], sk.make_outcome(y["event"], np.round(y["time"] / 30) * 30)

    model = sk.make_model("clinical").fit(*coarse(*simulate(3000, 4)))
    assert "trained_on" not in codes(sk.validate(model, *coarse(*NEW)))


def test_a_curved_effect_of_age_is_not_credited_to_the_omics():
    model = sk.make_model("auto").fit(*simulate(500, 0, genes=0, curve=1.2))
    result = sk.validate(model, *simulate(500, 1, genes=0, curve=1.2)).summary
    assert result.adjusted_hazard_ratio_lower > 1.3
    assert not result.get("omics_hazard_ratio_lower", 0) > 1


def test_a_training_cohort_is_refitted_on_common_features_beside_the_clinical_model():
    X, y = NEW[0].drop(columns=["rna__g7", "clinical__age"]), NEW[1]
    result = sk.validate("linear-cox", X, y, training=TRAINING)
    assert set(result.model.feature_names_in_) == set(X.columns)
    assert list(result.clinical_model.feature_names_in_) == ["clinical__stage"]
    risks = {"model": result.predictions.risk, "clinical": result.predictions.clinical_risk}
    paired = sk.bootstrap_concordance(y, risks, 400, random_state=0).difference("model", "clinical")
    gain = result.summary.filter(like="delta_vs_clinical")
    np.testing.assert_allclose(gain, paired[:3], atol=0.008)
    assert "gain" in codes(result) and "overlap_not_checked" not in codes(result)

    mixed = pd.concat([X, TRAINING[0][X.columns][:5]]), np.concatenate([y, TRAINING[1][:5]])
    with pytest.raises(ValueError, match=r"5 patient.*also in the training cohort.*'S0-0'"):
        sk.validate("clinical", *mixed, training=TRAINING)
    flow = sk.validate("clinical", *mixed, training=TRAINING, drop_shared=True).patients
    assert flow.n_patients.tolist() == [305, 5, 300]


def test_a_cohort_that_lacks_genes_or_clinical_data_takes_none_from_the_others():
    X, y = simulate(150, 2)
    bare = X.filter(regex="g[0-3]"), y
    result = sk.validate("linear-cox", {"whole": NEW, "bare": bare}, training=TRAINING)
    assert result.model.n_features_in_ == 10
    assert result.by_cohort.delta_vs_clinical.notna().tolist() == [True, False]
    assert result.summary.p_vs_clinical < 0.01 and "pooled_gain_differs" in codes(result)


def as_cohort(X, y, unit="days", factor=1):
    views = {
        v: X.filter(like=v).rename(columns=lambda c: c.split("__")[1]) for v in ("rna", "clinical")
    }
    outcomes = pd.DataFrame({"os_time": y["time"] * factor, "os_event": y["event"]}, X.index)
    return sk.Cohort(views, outcomes, time_unit=unit)


def test_several_cohorts_are_scored_apart_and_pooled(model):
    cohorts = {"a": as_cohort(*NEW), "b": as_cohort(*simulate(150, 2), "weeks", 1 / 7)}
    cohorts["b"].views["rna"] = cohorts["b"].views["rna"].iloc[:, :5] * 3
    result = sk.validate(model, cohorts)
    tau = f"{result.record.sets[0].settings.grid[-1]}d"
    alone = sk.validate(model, cohorts["b"], tau=tau).summary.filter(regex="^(?!median|integ)")
    np.testing.assert_allclose(result.by_cohort.loc["b", alone.index], alone)
    rows = result.scores[result.scores.measure == "c_index"]
    pooled = sk.metrics.pool_estimates(rows.estimate, rows.standard_error, scale="logit")
    assert tuple(result.summary[["c_index", "ci_lower", "ci_upper"]]) == pooled[:3]
    assert result.predictions.cohort.value_counts().to_dict() == {"a": 300, "b": 150}
    assert "ranks_in_some" in codes(result)
    combined = sk.validate(model, sk.combine_cohorts(cohorts))
    pd.testing.assert_frame_equal(combined.by_cohort, result.by_cohort)
    with pytest.raises(ValueError, match="Every patient of 'copy' is in 'a'"):
        sk.validate(model, {"a": NEW, "copy": NEW})


def test_causes_entry_and_strata():
    def harder(X, y):
        causes = y["event"] * (1 + np.arange(len(y)) % 2)
        entry = np.minimum(np.arange(len(y)) % 3 * 50, y["time"] / 2)
        return X, sk.make_outcome(causes, y["time"], entry, time_unit="days")

    (X, y), (new, outcome) = harder(*TRAINING), harder(*NEW)
    stratified = {"clinical__stage": "strata__stage"}
    model = sk.CauseSpecific(sk.make_model("linear-cox")).fit(X.rename(columns=stratified), y)
    result = sk.validate(model, new, outcome, [1000], cause=2)
    assert model.cause == 1 and result.cause == 2
    given, options = new.rename(columns=stratified), {"cause": 2, "strata": new.clinical__stage}
    incidence = model.predict_cumulative_incidence(given, [1000], cause=2)
    risk = deepcopy(model).set_params(cause=2).predict_incidence_score(given)
    np.testing.assert_allclose(result.predictions.incidence_1000, incidence[:, 0])
    assert result.summary.c_index == pytest.approx(sk.concordance_index(outcome, risk, **options))
    brier = sk.brier_score(outcome, incidence, 1000, **options)[0]
    assert result.summary.brier_1000_days == pytest.approx(brier)
    assert "does not tell them from censoring" in sk.validate(model, *NEW).verdict()


def test_scoring_within_a_model_s_own_feature_keeps_its_predictions(model):
    result = sk.validate(model, as_cohort(*NEW), strata="stage")
    np.testing.assert_allclose(result.predictions.risk, model.predict(NEW[0]), atol=1e-5)
    within = sk.concordance_index(NEW[1], result.predictions.risk, strata=NEW[0].clinical__stage)
    assert result.summary.c_index == pytest.approx(within)


def test_a_signature_needs_only_its_own_features():
    model = sk.make_model("signature").set_params(cox__n_features=2).fit(*TRAINING)
    X = NEW[0][[*model[-1].features_, "clinical__age", "clinical__stage"]].copy()
    X.iloc[:7] = np.nan
    result = sk.validate(model, X, NEW[1])
    assert result.summary.signal_left == 1 and result.patients.n_patients.tolist() == [300, 7, 293]
    np.testing.assert_allclose(result.predictions.risk, model.predict(X[7:]))


def test_another_library_s_estimator_without_curves():
    (X, y), genes = NEW, TRAINING[0].filter(like="rna")
    model = make_pipeline(StandardScaler(), FastSurvivalSVM()).fit(genes, TRAINING[1])
    result = sk.validate(model, X.iloc[:, ::-1], y)
    assert result.summary.c_index == pytest.approx(model.score(X[genes.columns], y))
    assert result.summary.auc_5_years > 0.65 and result.summary.adjusted_hazard_ratio > 1.5
    assert result.summary.filter(regex="brier|slope").isna().all()
    assert "no survival curves" in result.verdict()


@pytest.mark.parametrize("name", ["auto", "dlvpm", "vae"])
def test_a_model_of_0_2_0_says_which_cutoffs_it_lacks(name):
    model = sk.load_model(Path(__file__).parents[1] / f"fixtures/releases/0.2.0/{name}.skops")
    result = sk.validate(model, sk.make_cohort(120, VIEWS, random_state=1))
    assert "thirds of the new patients" in " ".join(result.notes)
    assert result.risk_groups.n_patients.tolist() == [40, 40, 40]


def test_the_pancancer_prior_refuses_its_own_patients():
    prior = sk.Prior({"g0": 1.0, "g1": -1.0})
    prior.tcga_excluded, prior.tcga_sites = ["luad"], {"A1": "brca"}
    model = sk.make_model("signature", prior=prior).fit(*TRAINING)
    X = NEW[0].set_axis([f"TCGA-A1-{k:04d}" for k in range(300)])
    with pytest.raises(ValueError, match=r"TCGA patients.*'brca'"):
        sk.validate(model, X, NEW[1])


def test_characteristics_and_covariates_of_untidy_columns(model):
    X, y = NEW
    n = len(X)
    X = X.assign(
        clinical__stage=X.clinical__stage.mask(np.arange(n) < 30, "unknown"),
        clinical__name=[f"Person {k}" for k in range(n)],
        clinical__size=[str(k % 40) for k in range(n)],
        clinical__cured=np.where(~y["event"] & (np.arange(n) % 2 == 0), "yes", "no"),
    )
    with warnings.catch_warnings(action="ignore"):
        result = sk.validate(model, X, y)
    table = result.characteristics
    assert table.loc["stage"].n_missing.tolist() == [30, 30]
    assert (
        table.loc["stage"].n_patients.to_dict() == X.clinical__stage[30:].value_counts().to_dict()
    )
    assert table.loc["name"].index.tolist() == ["all others"]
    assert table["median"]["size", ""] == np.median(np.arange(n) % 40)
    assert np.isnan(result.hazard_ratios.hazard_ratio["cured", "yes"])
    assert 1.5 < result.summary.adjusted_hazard_ratio < 3
    few = sk.validate(model, X[:30], y[:30]).hazard_ratios
    assert len(few.drop("risk score", level=0)) <= y[:30]["event"].sum() / 5 - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": ["40y"]}, "within the held-out patients' follow-up"),
        ({"subgroups": "grade"}, "'grade', which is not among"),
        ({"cause": 2}, "no event of cause 2"),
        ({"X": NEW[0].iloc[[0, 0, 1]], "y": NEW[1][:3]}, "several rows"),
        ({"X": NEW[0].assign(clinical__os_time=NEW[1]["time"])}, "outcome's time"),
        ({"X": NEW[0].add_suffix("_at")}, "none of the model's columns"),
        ({"model": "auto"}, "training="),
        ({"y": None}, "validate(model, X, y)"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        sk.validate(**{"model": model, "X": NEW[0], "y": NEW[1]} | options)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError, match="give training="):
        sk.validate(sk.make_model("auto"), *NEW)


def test_a_model_that_withholds_its_probabilities_still_has_them_judged(model):
    X, y = NEW
    rna = X.filter(like="rna__")
    other = X.assign(**(rna * np.linspace(0.3, 3, 8) + np.arange(8) ** 2))
    adapted = sk.adapt(model, other)
    names = ["c_index", "observed_over_expected_3_years"]
    found = sk.validate(adapted, other, y, adapt=False).summary[names]
    pd.testing.assert_series_equal(found, sk.validate(model, other, y).summary[names])
    assert found.notna().all()
    with pytest.raises(ValueError, match="same_case_mix"):
        adapted.predict_survival_function(other)


def test_the_verdict_counts_a_signatures_absent_genes_and_the_terminal_stays_short():
    signature = sk.make_model("signature").set_params(cox__n_features=4).fit(*TRAINING)
    weakest = signature["cox"].features_[-1]
    cohorts = {f"c{k}": simulate(100, k) for k in range(1, 6)}
    for k, (X, _) in enumerate(cohorts.values()):
        X.drop(columns=[weakest, "clinical__stage", "clinical__age"][:k], inplace=True)
    result = sk.validate(signature, cohorts)
    text = next(f.evidence for f in result.findings() if f.code == "features_absent")
    assert result.by_cohort.signal_left["c2"] > 0.95
    assert "'c2' has 3 of the 4 rna" in text and "'c1'" not in text
    assert len(repr(result).splitlines()) < 65 and result.notes[-1][:40] not in repr(result)


def test_a_saved_formula_is_from_given_in_the_models_unit(tmp_path):
    X, y = NEW
    in_years = sk.make_outcome(y["event"], y["time"] / 365.25, time_unit="years")
    sk.validate("linear-cox", X, in_years, ["3y"], given=1, training=TRAINING).save(tmp_path)
    assert pd.read_csv(tmp_path / "formula.csv").given.max() == 365.25


def test_trained_on_is_never_ignored(model):
    result = sk.validate(None, *NEW, reference="stage", trained_on=TRAINING)
    assert result.summary.brier_3_years < 0.25
    with pytest.raises(ValueError, match="trained_on="):
        sk.validate(model, *NEW, training=TRAINING, trained_on=TRAINING)


def test_a_cohort_that_lacks_the_genes_or_the_reference_is_said_to(model):
    X, y = simulate(100, 2)
    cohorts = {"all": NEW, "bare": (X[["clinical__stage"]], y)}
    result = sk.validate(model, cohorts, reference="age", gene_sets={"s": ["g0", "g1"]})
    assert result.gene_sets.index.tolist() == [("all", "s")]
    assert "In 1 of the cohorts, 'age' has C" in result.verdict()


def test_a_seed_is_drawn_and_odd_arguments_are_refused(model):
    assert sk.validate(model, *NEW, random_state=None).summary.c_index > 0.6
    assert sk.model_id(sk.fit_model("clinical", *NEW, random_state=None))
    for given, options, match in [
        (model, {"random_state": -1}, "random_state"),
        (model, {"subgroups": [3]}, "subgroups="),
        (None, {"reference": []}, "reference="),
    ]:
        with pytest.raises(ValueError, match=match):
            sk.validate(given, *NEW, **options)
    with pytest.raises(ValueError, match="preset's name"):
        sk.compare(3, *NEW)
