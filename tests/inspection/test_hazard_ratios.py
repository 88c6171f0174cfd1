import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

import sksurvomics as sk
from sksurvomics import PenalizedCox, ViewScaler, hazard_ratios
from sksurvomics.preprocessing import without_checks

BOUNDS = ["hazard_ratio", "ci_lower", "ci_upper", "p_value"]


@pytest.fixture(scope="module")
def trial():
    """Tied times, a skewed count, a rare mutation, codes 1 and 2, stages and plain labels."""
    rng, n = np.random.default_rng(0), 300
    X = pd.DataFrame(
        {
            "age": rng.uniform(40, 80, n),
            "nodes": rng.negative_binomial(0.4, 0.15, n),
            "tp53": rng.random(n) < 0.08,
            "sex": rng.integers(1, 3, n),
            "size_mm": rng.normal(25, 5, n),
            "stage": rng.choice(["I", "II", "III", "IV"], n, p=[0.2, 0.4, 0.3, 0.1]),
            "site": rng.choice(["colon", "rectum", "other"], n, p=[0.3, 0.6, 0.1]),
        }
    )
    risk = 0.03 * X.age + 0.05 * X.nodes + 0.8 * X.tp53 + 0.5 * X.stage.isin(["III", "IV"])
    time = np.ceil(300 * rng.exponential(np.exp(-risk.to_numpy(float))))
    return X.add_prefix("clinical__"), sk.make_outcome(rng.random(n) < 0.8, time)


def plain():
    return sk.make_model("clinical").set_params(cox__alpha=0)


def lifelines(X, y, references=("stage=I", "site=rectum"), **options):
    table = pd.get_dummies(X, prefix_sep="=").drop(columns=[f"clinical__{r}" for r in references])
    table = table.astype(float).assign(time=y["time"], event=y["event"])
    fit = CoxPHFitter().fit(table, "time", "event", fit_options={"precision": 1e-12}, **options)
    columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    return fit.summary[columns].set_axis(BOUNDS, axis=1)


def assert_equal(table, expected):
    assert set(table.index) == set(expected.index)
    np.testing.assert_allclose(table[expected.columns], expected.loc[table.index], rtol=1e-4)


def test_the_unpenalised_clinical_preset_equals_lifelines(trial):
    X, y = trial[0].drop(columns="clinical__nodes"), trial[1]  # the one column with a long tail
    assert_equal(hazard_ratios(plain().fit(X, y)), lifelines(X, y))
    table = hazard_ratios(plain().set_params(scale__method="standard").fit(*trial))
    assert_equal(table, lifelines(*trial))
    assert table.unit.tolist() == [
        *["per year", "per unit", "1 vs 0", "2 vs 1", "per mm"],
        *["vs I"] * 3,
        *["vs rectum"] * 2,
    ]
    assert not table.note.any()


def test_other_reference_levels_strata_and_coverage(trial):
    X, y = trial
    X = X.rename(columns={"clinical__sex": "strata__sex"})
    model = plain().set_params(scale__method="standard").fit(X, y)
    table = hazard_ratios(model, reference={"stage": "iii", "clinical__site": "colon"})
    assert_equal(table, lifelines(X, y, ["stage=III", "site=colon"], strata="strata__sex"))
    assert (hazard_ratios(model, 0.8).ci_lower > hazard_ratios(model).ci_lower).all()
    for reference, message in ({"stage": "V"}, "no level 'V'"), ({"age": "I"}, "not among"):
        with pytest.raises(ValueError, match=message):
            hazard_ratios(model, reference=reference)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_model_of_one_category(trial):
    X, y = trial[0][["clinical__stage"]], trial[1]
    assert_equal(hazard_ratios(plain().fit(X, y)), lifelines(X, y, ["stage=I"]))


def test_a_cap_is_named_and_the_ratio_is_that_of_the_capped_column(trial):
    X, y = trial
    table = hazard_ratios(plain().set_params(scale__method="auto").fit(X, y))
    cap = float(table.note.clinical__nodes.split()[-1].rstrip("."))
    assert cap < X.clinical__nodes.max()
    expected = lifelines(X.assign(clinical__nodes=X.clinical__nodes.clip(upper=cap)), y)
    np.testing.assert_allclose(table.hazard_ratio, expected.hazard_ratio[table.index], rtol=1e-3)


def test_a_column_that_others_determine_has_no_ratio(trial):
    X, y = trial
    table = hazard_ratios(plain().fit(X.assign(clinical__twice=2 * X.clinical__age), y))
    assert table.index[table.hazard_ratio.isna()].tolist() == ["clinical__age", "clinical__twice"]


@pytest.mark.parametrize("alpha", [0, 0.1])
@pytest.mark.filterwarnings("ignore:Unpenalised")
def test_a_label_that_fills_one_stratum_has_no_ratio_and_is_no_reference(alpha):
    rng = np.random.default_rng(0)
    labels = np.r_[["cystic"] * 300, rng.choice(["serous", "mucinous"], 300)]
    X = pd.DataFrame({"clinical__histology": labels, "strata__site": labels == "cystic"})
    y = sk.make_outcome(np.ones(600), rng.exponential(np.where(labels == "serous", 1, 3)))
    table = hazard_ratios(sk.make_model("clinical").set_params(cox__alpha=alpha).fit(X, y))
    assert np.isnan(table.hazard_ratio["clinical__histology=cystic"])
    assert abs(np.log(table.hazard_ratio.dropna().item())) == pytest.approx(np.log(3), abs=0.25)


@pytest.mark.parametrize(("name", "factor"), [("age", 365.25), ("age", 12), ("score", 1)])
def test_only_an_age_in_years_is_called_so(name, factor, trial):
    X = (trial[0].clinical__age * factor).to_frame(f"clinical__{name}")
    assert hazard_ratios(plain().fit(X, trial[1])).unit.item() == "per unit"


def ratio_by_prediction(model, X, column, low, high):
    rows = X.dropna().iloc[[0, 0]].copy()
    rows[column] = [low, high]
    model = without_checks(model)
    return np.exp(np.diff(model.predict(rows))[0])


def stated_values(unit, typical):
    """Return two values that differ as a unit says."""
    if " vs " in unit:
        return [float(value) for value in unit.split(" vs ")][::-1]
    if "doubling" in unit:
        return typical, 2 * typical + ("1 +" in unit)
    return np.floor(typical), np.floor(typical) + 1


def ridge(*steps):
    return make_pipeline(*steps, PenalizedCox())


MODELS = {
    **{name: sk.make_model(name) for name in ("linear-cox", "multiview-cox", "signature")},
    "log1p": ridge(ViewScaler(log1p=["rna"])),
    "minmax": ridge(ViewScaler("minmax", 4), sk.CoxScreen(3)),
    "tanh": ridge(ViewScaler({"protein": "tanh", "clinical": "arcsinh"})),
    "rescaled": ridge(ViewScaler(), StandardScaler().set_output(transform="pandas")),
    "coxph": make_pipeline(ViewScaler(), sk.SelectViews(fill_missing=0), CoxPHSurvivalAnalysis(1)),
    "coxnet": make_pipeline(ViewScaler(), sk.SelectViews(fill_missing=0), CoxnetSurvivalAnalysis()),
    "search": GridSearchCV(ridge(ViewScaler()), {"penalizedcox__alpha": [0.1, 1]}, cv=2),
}


def check_against_predictions(model, X):
    table = hazard_ratios(model)
    views = table.index.str.partition("__").get_level_values(0)
    for term, row in table[~views.duplicated() | (views == "clinical")].iterrows():
        column, _, level = term.partition("=")
        values = (row.unit[3:], level) if level else stated_values(row.unit, X[column].mean())
        expected = np.log(ratio_by_prediction(model, X, column, *values))
        assert np.log(row.hazard_ratio) == pytest.approx(expected, rel=5e-3, abs=1e-6), term
    return table


@pytest.mark.parametrize("name", MODELS)
def test_a_ratio_is_what_its_unit_does_to_the_prediction(name, xy):
    table = check_against_predictions(MODELS[name].fit(*xy), xy[0])
    assert "doubling" in table.unit.filter(like="rna__").iloc[0] or name == "minmax"
    assert "ci_lower" not in table and "PenalizedCox(alpha=0)" in table.attrs["no_intervals"]


def test_ranks_and_heads_without_a_scaler(trial):
    X, y = trial[0][["clinical__age", "clinical__tp53"]], trial[1]
    expected = lifelines(X, y, [])
    assert_equal(hazard_ratios(PenalizedCox(0).fit(X, y)), expected)
    other = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(ties="efron")).fit(X, y)
    assert_equal(hazard_ratios(other), expected[["hazard_ratio"]])
    ranked = ridge(ViewScaler("rank")).fit(X, y)
    quartiles = X.clinical__age.quantile([0.25, 0.75])
    assert hazard_ratios(ranked).hazard_ratio.clinical__age == pytest.approx(
        ratio_by_prediction(ranked, X, "clinical__age", *quartiles), rel=0.02
    )


def test_adapted_and_recalibrated_models(trial):
    X, y = trial
    model = plain().fit(X, y)
    original = hazard_ratios(model)
    pd.testing.assert_frame_equal(hazard_ratios(sk.adapt(model, X)), original)
    days = X.assign(clinical__age=X.clinical__age * 365.25)
    table = hazard_ratios(sk.adapt(model, days))
    per_year = table.hazard_ratio.clinical__age**365.25
    assert per_year == pytest.approx(original.hazard_ratio.clinical__age)
    assert "adapted" in table.attrs["no_intervals"]
    updated = sk.recalibrate(model, X[:100], y[:100])
    table = hazard_ratios(updated)
    slope = updated[-1].recalibration_slope_
    np.testing.assert_allclose(table.hazard_ratio, original.hazard_ratio**slope)
    assert "ci_lower" not in table and abs(slope - 1) > 0.01


def test_no_intervals_after_a_look_at_the_outcome(small):
    screened = make_pipeline(ViewScaler(), sk.CoxScreen(1), PenalizedCox(0)).fit(*small)
    assert "CoxScreen chose" in hazard_ratios(screened).attrs["no_intervals"]
    search = GridSearchCV(plain(), {"cox__ties": ["efron", "breslow"]}, cv=2).fit(*small)
    assert "search chose" in hazard_ratios(search).attrs["no_intervals"]


def test_each_cause_has_its_own_ratios(trial):
    X, y = trial
    cause = y["event"] * np.resize([1, 2], len(y))
    model = sk.CauseSpecific(plain().set_params(scale__method="standard"), cause=2)
    model.fit(X, sk.make_outcome(cause, y["time"]))
    assert_equal(hazard_ratios(model), lifelines(X, sk.make_outcome(cause == 2, y["time"])))
    assert_equal(
        hazard_ratios(model, cause=1), lifelines(X, sk.make_outcome(cause == 1, y["time"]))
    )
    with pytest.raises(ValueError, match="no cause 3"):
        hazard_ratios(model, cause=3)


def test_auto_says_where_one_ratio_is_not_the_whole_effect():
    rng, n = np.random.default_rng(0), 1000
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["clinical__u", "clinical__early"])
    X[["rna__a", "cnv__b"]] = rng.normal(size=(n, 2))
    risk = (np.abs(X.clinical__u) + X.rna__a * X.cnv__b).to_numpy()
    early = rng.exponential(np.exp(-risk - 1.2 * X.clinical__early.to_numpy()))
    time = np.where(early < 0.3, early, 0.3 + rng.exponential(np.exp(-risk)))
    model = sk.make_model("auto").fit(X, sk.make_outcome(np.ones(n, bool), time))
    table = hazard_ratios(model)
    words = table.note.clinical__u.split()
    assert float(words[1]) < 0.6 and float(words[6]) > 1.6
    assert table.hazard_ratio.clinical__u == pytest.approx(1, abs=0.15)
    assert "interaction" in table.note.rna__a and "over time" in table.note.clinical__early
    first, last = (hazard_ratios(model, time=t).loc["clinical__early"] for t in (0.01, 5))
    assert first.hazard_ratio > 2.5 > 1.3 > last.hazard_ratio and "over time" not in last.note


@pytest.mark.parametrize("function", [hazard_ratios, sk.formula])
def test_other_models_say_that_they_have_none(function, small):
    X, y = small[0].select_dtypes("number"), small[1]
    for model, message in [
        (RandomSurvivalForest(2), "RandomSurvivalForest is not a linear Cox model"),
        (ridge(PCA(2)), "cannot be followed through PCA"),
        (ridge(ViewScaler(), ViewScaler()), "scales twice"),
    ]:
        with pytest.raises(ValueError, match=f"This model has no .*{message}.*explain"):
            function(model.fit(X, y))
    with pytest.raises(NotFittedError):
        function(plain())
