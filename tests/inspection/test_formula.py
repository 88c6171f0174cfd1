import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

import sksurvomics as sk
from sksurvomics import PenalizedCox, SelectViews, ViewScaler, formula
from tests.inspection import by_hand

TIMES = [200, 730.5]


@pytest.fixture(scope="module")
def gappy(xy):
    """Counts, mutations, stages, blanks, missing views and values beyond the caps."""
    X, y = xy[0].copy(), xy[1]
    X.iloc[3:9, [0, 21, 30]] = np.nan
    X.loc[X.index[10:14], ["clinical__age", "clinical__stage"]] = np.nan
    X.loc[X.index[15], X.columns.str.startswith("clinical")] = np.nan
    X.loc[X.index[16], "clinical__age"] = 130
    return X, y


def check(model, X, table=None, strata=None):
    table = formula(model, TIMES) if table is None else table
    expected = getattr(model, "best_estimator_", model).predict_survival_function(X, times=TIMES)
    assert np.ptp(expected[:, -1]) > 0.1
    np.testing.assert_allclose(by_hand.survival(table, X, strata), expected, rtol=0, atol=1e-6)
    return table


def lasso(*steps, **scaling):
    return make_pipeline(ViewScaler(**scaling), *steps, PenalizedCox(0.05, 1, standardize=False))


MODELS = {
    **{name: sk.make_model(name) for name in ("signature", "clinical", "multiview-cox")},
    "lasso": lasso(),
    "logged": lasso(log1p=["rna"], method="standard", max_features=5),
    "minmax": make_pipeline(ViewScaler("minmax"), sk.CoxScreen(3), PenalizedCox()),
    "filled": lasso(SelectViews(fill_missing=1)),
    "selected signature": make_pipeline(SelectViews(drop="rna"), sk.SignatureCox(4)),
    "search": GridSearchCV(lasso(), {"penalizedcox__alpha": [0.05, 0.1]}, cv=2),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_written_table_gives_the_models_risk_and_survival(name, gappy):
    X, y = gappy
    model = MODELS[name].fit(X, y)
    rows = by_hand.read(check(model, X))
    risks = [by_hand.risk(rows, patient) for patient in X.to_dict("records")]
    np.testing.assert_allclose(risks, model.predict(X), rtol=0, atol=2e-6)


def test_a_lasso_lists_and_needs_only_the_features_that_it_uses(gappy):
    X, y = gappy
    model = lasso().fit(X, y)
    used = formula(model).column.dropna().unique()
    chosen = model[-1].feature_names_in_[model[-1].coef_ != 0]
    assert {c for c in used if "clinical" not in c} == {c for c in chosen if "clinical" not in c}
    assert len(used) < X.shape[1] / 2
    short = X[used][20:]
    np.testing.assert_allclose(sk.adapt(model, short).predict(short), model.predict(X[20:]), 1e-6)


@pytest.mark.parametrize(
    "head", [CoxPHSurvivalAnalysis(1), CoxnetSurvivalAnalysis(fit_baseline_model=True)], ids=str
)
@pytest.mark.parametrize("ours", [True, False])
def test_scikit_survivals_heads_and_scikit_learns_steps(head, ours, gappy):
    X, y = gappy
    X = X.filter(regex="protein|clinical" if ours else "protein|_age$")
    front = [ViewScaler(), SelectViews(fill_missing=0)] if ours else [SimpleImputer()]
    model = make_pipeline(*front, VarianceThreshold(), StandardScaler(), head).fit(X, y)
    expected = [curve(TIMES) for curve in model.predict_survival_function(X)]
    np.testing.assert_allclose(by_hand.survival(formula(model, TIMES), X), expected, atol=1e-6)


def test_a_head_without_a_scaler_or_names(small):
    X, y = small[0].select_dtypes("number"), small[1]
    check(PenalizedCox().fit(X, y), X)
    X = pd.DataFrame(X.to_numpy(np.float64)).add_prefix("x")
    table = formula(model := PenalizedCox().fit(X.to_numpy(), y), TIMES)
    expected = model.predict_survival_function(X.to_numpy(), times=TIMES)
    np.testing.assert_allclose(by_hand.survival(table, X), expected)
    assert len(formula(sk.SignatureCox(2).fit(X.to_numpy(), y)).column.dropna()) == 2


def test_each_stratum_has_its_baseline_for_as_long_as_it_was_followed(xy):
    X, y = xy[0].rename(columns={"clinical__sex": "strata__sex"}), xy[1]
    model = sk.make_model("signature").fit(X, y)
    check(model, X, strata=X.strata__sex.tolist())
    with pytest.warns(UserWarning, match="No training patient"):
        check(model, X.assign(strata__sex="other"), strata=["(any other)"] * len(X))
    last = formula(model, y["time"].max()).query("kind == 'baseline'").set_index("stratum").survival
    assert last.isna().sum() == 1 and last.notna()[X.strata__sex.iloc[y["time"].argmax()]]
    without = X.drop(columns="strata__sex")
    with pytest.warns(UserWarning, match="No training patient"):
        check(sk.adapt(model, without), without)


def test_adapted_and_recalibrated_models_are_in_the_new_cohorts_units(xy):
    X, y = xy
    model = sk.make_model("signature").set_params(cox__n_features=30).fit(X, y)
    new = np.log2(X.filter(like="rna__") + 1).iloc[:, 3:]
    new = new.rename(columns=lambda name: name.replace("rna__", "expression__"))
    new["clinical__Age"] = X.clinical__age * 365.25
    adapted = sk.adapt(model, new)
    assert {"clinical__Age"} < set(check(adapted, new).column.dropna()) <= set(new)
    check(sk.recalibrate(adapted, new, y), new)


def z_scores(X, view, cohorts):
    groups = X.filter(like=view).astype(float).groupby(cohorts, observed=True)
    return X.assign(**groups.transform(lambda x: (x - x.mean()) / x.std(ddof=0)))


def test_a_joint_formula_is_the_adapted_model_whatever_features_its_cohorts_had():
    views = {"rna": ("continuous", 8), "mutation": ("binary", 3)}
    a, b, c = (
        sk.make_cohort(120, views, missing=0, omics_effect=2, random_state=k) for k in range(3)
    )
    b.views["rna"] = b.views["rna"].iloc[:, 3:] * 3 - 40
    for cohort in a, b, c:
        cohort.views["rna"]["fusion"] = (cohort.views["rna"].iloc[:, -1].rank() > 100) * np.float32(
            1
        )
    model = sk.make_model("signature").fit(
        *sk.combine_cohorts({"a": a, "b": b}).to_xy("os", strata="sex")
    )
    X = c.to_x(strata="sex")
    X = X.assign(**X.filter(like="rna__") ** 3 / 5)
    adapted = sk.adapt(model, X, same_case_mix=True)
    strata = (X.strata__sex.astype(str) + " / (any other)").tolist()
    worked = by_hand.survival(formula(model, TIMES), z_scores(X, "rna", np.zeros(len(X))), strata)
    np.testing.assert_allclose(worked, adapted.predict_survival_function(X, times=TIMES), atol=1e-5)
    assert set(check(adapted, X, strata=strata).stratum.dropna()) == {*strata, "(any other)"}
    with pytest.raises(ValueError, match="same_case_mix"):
        formula(sk.adapt(model, X))


def test_a_recoded_cohort_has_a_formula_in_its_own_labels_and_declared_units(xy):
    X, y = xy[0].copy(), xy[1]
    X.attrs["columns"] = {"clinical__age": {"unit": "yr", "title": "Age at surgery"}}
    model = sk.make_model("clinical").fit(X, y)
    assert formula(model).loc["clinical__age", ["title", "unit"]].tolist() == [
        "Age at surgery",
        "yr",
    ]
    assert sk.hazard_ratios(model).unit["clinical__age"] == "per yr"
    new = X.drop(columns="clinical__sex").assign(clinical__age=X.clinical__age * 12)
    new["clinical__g"], new.attrs = np.where(X.clinical__sex == "male", "1", "2"), {}
    recode = {"age": {"factor": 1 / 12}, "g": {"rename": "sex", "labels": {1: "M", 2: "F"}}}
    adapted = sk.adapt(model, new, recode=recode)
    np.testing.assert_allclose(adapted.predict(new), model.predict(X), atol=1e-5)
    check(adapted, new)


def test_combined_cohorts_in_one_cohorts_units_or_as_z_scores():
    views = {"rna": ("continuous", 6), "mutation": ("binary", 2)}
    a, b = (sk.make_cohort(80, views, missing=0, omics_effect=2, random_state=k) for k in (0, 1))
    b.views["rna"] = b.views["rna"] * 3 - 40
    X, y = sk.combine_cohorts({"a": a, "b": b}).to_xy("os")
    model, cohorts = sk.make_model("signature").fit(X, y), X.strata__cohort_of_origin
    check(model, X[cohorts == "b"], formula(model, TIMES, cohort="b"))
    scaled = z_scores(X, "rna", cohorts)
    expected = model.predict_survival_function(X, times=TIMES)
    worked = by_hand.survival(formula(model, TIMES), scaled, cohorts.tolist())
    np.testing.assert_allclose(worked, expected, atol=1e-6)
    units = sk.hazard_ratios(model).unit
    assert set(units.filter(like="rna")) == {"per standard deviation within its cohort"}
    assert set(units.filter(like="mutation")) == {"1 vs 0"}
    per_unit = [np.log(sk.hazard_ratios(model, cohort=c).hazard_ratio.rna__RNA1) for c in "ab"]
    deviations = X.rna__RNA1.groupby(cohorts, observed=True).std()
    assert np.ptp(per_unit * deviations.to_numpy()) < 1e-6
    with pytest.raises(ValueError, match="Unknown cohort 'c'"):
        formula(model, cohort="c")
    with pytest.raises(ValueError, match="Name one with cohort="):
        formula(sk.make_model("multiview-cox").fit(X, y))


def test_competing_causes_multiply(xy):
    X, y = xy
    causes = sk.make_outcome(y["event"] * np.resize([1, 2], len(y)), y["time"])
    table = check(sk.CauseSpecific(sk.make_model("clinical")).fit(X, causes), X)
    assert table.index.is_unique and set(table.cause) == {1, 2}


def test_auto_with_its_spline_interaction_and_changing_effect():
    X, y = by_hand.intricate()
    model = sk.make_model("auto").fit(X, y)
    assert {"spline", "interaction", "change over time"} < {term.kind for term in model[-1].terms_}
    X = X[:60]
    table = check(model, X)
    assert set(table.model) == {sk.model_id(model)}
    check(sk.recalibrate(model, X, y[:60]), X)
    for absent in "clinical__age", X.filter(like="rna").columns:
        check(sk.adapt(model, X.drop(columns=absent)), X.drop(columns=absent))
    with pytest.raises(ValueError, match="linear model"):
        sk.plotting.plot_nomogram(table, X)


def test_times_are_round_and_within_follow_up(xy):
    X, y = xy
    model = sk.make_model("clinical").fit(X, y)
    assert (formula(model).time.dropna() / 365.25).tolist() == [1, 3, 5]
    assert formula(model, "18m").index[-1] == "baseline survival at 18 months"
    with pytest.raises(ValueError, match="within the training follow-up"):
        formula(model, ["100y"])
    unknown = sk.make_model("clinical").fit(X, sk.make_outcome(y["event"], y["time"] + 0.25))
    times = formula(unknown).time.dropna()
    assert len(times) == 3 and (times % 10 == 0).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(lasso(SelectViews(fill_missing=0))[:2], sk.AdaptiveCox()), "not linear"),
        (lasso(), "'rna' as arcsinh of depth-corrected counts.*per_feature=True"),
        (lasso(method="rank"), "method auto, standard or minmax"),
        (make_pipeline(SelectViews(fill_missing=0), lasso(per_feature=True)), "fills in blanks"),
    ],
)
def test_what_no_table_can_hold_is_refused_with_the_remedy(model, message):
    X, y = sk.make_cohort(80, {"rna": ("count", 110)}, random_state=0).to_xy("os")
    with pytest.raises(ValueError, match=message):
        formula(model.fit(X, y))


def test_real_cohort(real_data):
    X, y = sk.read_cohort(real_data / "cohorts" / "tcga_lihc").to_xy("os")
    known = X.clinical__stage.map(X.clinical__stage.value_counts()) != 1
    check(sk.make_model("signature").fit(X, y), X[known])
