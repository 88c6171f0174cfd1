"""Plain prediction is right, or refused; true patients pass."""

import re
import tomllib
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.preprocessing import UnfamiliarDataWarning, without_checks
from tests.fixtures.make_fixtures import read_patients

pytestmark = pytest.mark.filterwarnings("error::sksurvomics.preprocessing.UnfamiliarDataWarning")


def changed(X, view, change):
    block = X.filter(regex=f"^{view}")
    return pd.concat([X.drop(columns=block.columns), change(block)], axis=1)


def half(value):
    return lambda block: block.assign(**dict.fromkeys(block.columns[::2], value))


ASSAYS = {
    "logged": lambda rna: np.log2(rna + 1),
    "times 20": lambda rna: rna * 20,
    "raw counts": lambda rna: (rna * np.random.default_rng(0).lognormal(0, 1.2, 300)).round(),
    "z-scores": lambda rna: (rna - 100) / 300,
    "half blank": half(np.nan),
}


@pytest.mark.parametrize("count", [1, 3, 100])
@pytest.mark.parametrize("change", ASSAYS)
def test_an_assay_on_another_scale_is_refused(model, new, change, count):
    with pytest.raises(ValueError, match=r"View 'rna'.*adapt"):
        model.predict(changed(new[:count], "rna", ASSAYS[change]))


def words(**labels):
    return lambda column: column.replace(labels)


@pytest.mark.parametrize(
    ("name", "change", "finding"),
    [
        ("rna", lambda rna: rna.assign(**dict.fromkeys(rna.columns[:30], 0)), "absent_features"),
        ("rna", lambda rna: pd.concat([rna[:70], np.log1p(rna[70:])]), "mixed"),
        ("rna", lambda rna: rna * np.exp(np.random.default_rng(0).normal(0, 2, 300)), "scale"),
        ("rna", lambda rna: (rna > 50) + 1, "scale"),
        ("mutation", lambda calls: calls + 1, "scale"),
        (
            "mutation",
            lambda calls: calls + np.random.default_rng(0).random(calls.shape) / 9,
            "scale",
        ),
        ("clinical__age", lambda age: age * 12, "unit"),
        ("clinical__age", lambda age: (age - 60) / 10, "unit"),
        ("clinical__size", lambda size: size / 10, "unit"),
        ("clinical__treated", lambda treated: treated + 1, "labels"),
        ("clinical__treated", lambda t: t.replace({0: "negative", 1: "positive"}), "labels"),
        ("clinical__sex", lambda sex: (sex == "male") * 1, "labels"),
        ("clinical__sex", words(female="weiblich"), "labels"),
        ("clinical__smoker", lambda smoker: (smoker == "yes") + 1, "labels"),
        ("clinical__smoker", words(no="0", yes="1+"), "labels"),
        ("clinical__stage", words(I="early", II="late", III="late"), "labels"),
        ("clinical__stage", words(I="T1", II="T2", III="T3"), "labels"),
        ("clinical__site", words(a="ay"), "labels"),
    ],
)
def test_prediction_raises_what_diagnose_refuses(model, new, name, change, finding):
    other = changed(new, name, change)
    (row,) = sk.diagnose(model, other).query("finding != 'ok'").itertuples()
    assert (row.name, row.matched, row.finding, row.refused) == (name, name, finding, True)
    with pytest.raises(ValueError, match=re.escape(f"{row.detail} {row.remedy}")):
        model.predict(other)
    if name.startswith("clinical"):  # the suggested lines settle it
        with pytest.raises(ValueError, match=re.escape(row.remedy)):
            sk.adapt(model, other)
        recode = tomllib.loads(row.remedy.partition("\n")[2] or "columns = {}")["columns"]
        assert not recode or not sk.diagnose(model, other, recode).refused.any()


def test_names_are_matched_and_what_is_absent_gets_a_suggestion(model, new):
    other = new.rename(
        columns={"clinical__sex": "clinical__Gender", "clinical__size": "clinical__tumour_size"}
    )
    other = other.rename(columns=lambda name: name.replace("rna__", "mrna__")).iloc[:, 1:]
    table = sk.diagnose(model, other.drop(columns=other.filter(like="mutation").columns)).set_index(
        "name"
    )
    assert table.matched[["rna", "mutation", "clinical__sex"]].tolist() == [
        "mrna",
        None,
        "clinical__Gender",
    ]
    assert table.query("finding != 'ok'").finding.to_dict() == {
        "rna": "absent_features",
        "mutation": "absent",
        "clinical__size": "absent",
    }
    assert '[columns.tumour_size]\n    rename = "size"' in table.remedy["clinical__size"]
    adapted = sk.adapt(model, other)
    again = sk.diagnose(adapted, changed(other, "mrna", np.log)).query("refused")
    assert again[["name", "finding"]].to_numpy().tolist() == [["mrna", "scale"]]


@pytest.mark.parametrize("count", [2, 5, 9, 10])
def test_a_few_patients_are_refused_as_ten_are(study, count):
    X = np.log(study[0].iloc[:, :20])
    X = (X - X.mean()) / X.std()
    scaler = sk.ViewScaler().fit(X[:300])
    assert sk.diagnose(scaler, X[300 : 300 + count] + 2.2).finding.tolist() == ["scale"]


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["auto", "standard"]), st.integers(1, 25))
def test_no_training_patients_are_refused_however_they_are_chosen(seed, method, count):
    rng, n = np.random.default_rng(seed), 120
    X = pd.DataFrame(rng.standard_t(2, (n, 30)) * rng.lognormal(0, 1, (n, 1))).add_prefix("rna__g")
    X.iloc[:12, :15] = np.nan
    X["clinical__psa"], X["clinical__site"] = rng.lognormal(0, 2, n), rng.zipf(1.5, n).astype(str)
    X["clinical__site"] = "site " + X.clinical__site
    scaler, rarity = (
        sk.ViewScaler(method).fit(X),
        X.clinical__site.map(X.clinical__site.value_counts()),
    )
    for key in X.clinical__psa, X.iloc[:, :30].abs().mean(axis=1), X.rna__g0.notna(), rarity:
        for rows in key.sort_values().index[:count], key.sort_values().index[-count:]:
            assert not sk.diagnose(scaler, X.loc[rows]).refused.any()


def test_one_patients_age_in_days_is_refused_alone_and_named_in_a_batch(model, new):
    new.loc["P300", "clinical__age"] = 22000
    with pytest.raises(ValueError, match=r"'clinical__age'.*22000"):
        model.predict(new[:1])
    with pytest.warns(UnfamiliarDataWarning, match=r"'clinical__age'.*'P300'"):
        model.predict(new)


@pytest.mark.parametrize(
    ("column", "spellings"),
    [
        ("sex", {"female": "F", "male": "M"}),
        ("sex", {"female": "Woman", "male": " MAN"}),
        ("smoker", {"no": 0, "yes": 1}),
        ("smoker", {"no": False, "yes": True}),
        ("smoker", {"no": "neg", "yes": "+"}),
        ("stage", {"I": "Stage IA", "II": "Stage IIA", "III": "stage_3"}),
        ("stage", {"I": "WHO I", "II": "WHO grade II", "III": "AJCC stage III"}),
        ("stage", {"I": 1, "II": 2, "III": 3}),
        ("treated", {0: "No", 1: "Yes"}),
    ],
)
def test_respelled_labels_give_the_same_risks(model, new, column, spellings):
    column = f"clinical__{column}"
    respelled = new.assign(**{column: new[column].map(spellings)})
    np.testing.assert_array_equal(model.predict(respelled), model.predict(new))


def test_true_patients_pass(model, new, study):
    factor = study[2][300:, 0]
    extreme = new[:1].assign(clinical__age=101, clinical__size=180, rna__gene_1=1e9, rna__gene_2=0)
    groups = [
        new,
        new[factor > 0.7],
        new.query("clinical__size < 15"),
        new.query("clinical__age > 70"),
    ]
    for X in [*groups, extreme, *(new.iloc[[i]] for i in np.argsort(factor)[[0, -1]])]:
        assert np.isfinite(model.predict(X)).all()
    # A table that lists the model's labels too holds further kinds of patient.
    held_out = new.assign(clinical__site=pd.Categorical(["x", "y"] * 50, [*"abcdefghxy"]))
    assert sk.diagnose(model, held_out).finding.iloc[-1] == "new_labels"
    with pytest.warns(UnfamiliarDataWarning):
        blank = model.predict(new.assign(clinical__site=None))
        np.testing.assert_array_equal(model.predict(held_out), blank)


def test_a_batch_effect_is_not_silent(model, new):
    batch = changed(new, "rna", lambda rna: rna * np.random.default_rng(0).lognormal(0, 0.4, 300))
    with pytest.warns(UnfamiliarDataWarning, match="'rna' differs"):
        model.predict(batch)


def test_log_ratios_are_not_taken_for_z_scores():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 2)) @ rng.normal(0, 0.5, (2, 200))
    z = pd.DataFrame(factors + rng.normal(size=(600, 200))).add_prefix("rna__g")
    z = (z - z.mean()) / z.std()
    scaler = sk.ViewScaler().fit(z[:400])
    with pytest.raises(ValueError, match="training had z-scores"):
        scaler.transform(z[400:] * 0.7 + rng.standard_t(2, 200) / 2)
    for count in 1, 200:
        assert sk.diagnose(scaler, z[-count:] / 4).finding.tolist() == ["scale"]


@pytest.mark.parametrize("count", [1, 10])
def test_logarithms_to_another_base_are_refused_though_they_keep_the_level(count):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(0, 2.5, 200) + rng.normal(size=(310, 200))).add_prefix("rna__g")
    scaler = sk.ViewScaler().fit(X[:300])
    assert sk.diagnose(scaler, X[-count:]).finding.tolist() == ["ok"]
    assert sk.diagnose(scaler, X[-count:] * np.log(2)).finding.tolist() == ["scale"]


def test_declaring_a_code_for_a_blank_does_not_vouch_for_the_unit(model, new):
    months = new.assign(clinical__age=new.clinical__age * 12)
    table = sk.diagnose(model, months, {"age": {"labels": {999: ""}}})
    assert table.query("refused").finding.tolist() == ["unit"]


@pytest.mark.parametrize("column", ["age", "size", "psa", "stage", "grade"])
def test_stock_cross_validation_of_a_sorted_table_of_plain_columns(study, column):
    rng = np.random.default_rng(0)
    X = study[0].filter(like="clinical__")
    X = X.assign(clinical__psa=rng.lognormal(1, 1.2, 400), clinical__grade=rng.integers(1, 4, 400))
    X.iloc[:9, X.columns.get_loc("clinical__stage")] = "0"
    order = np.argsort(X[f"clinical__{column}"].to_numpy(), kind="stable")
    X, y, model = X.iloc[order], study[1][order], sk.make_model("clinical")
    with warnings.catch_warnings(action="ignore", category=UnfamiliarDataWarning):
        scores = [*cross_val_score(model, X, y, cv=3), *cross_val_score(model, X, y, cv=5)]
        scores += [*cross_val_score(model, X, y, cv=GroupKFold(5), groups=X.clinical__site)]
    assert np.isfinite(scores).all()


def test_the_made_up_rows_of_explanations_pass(study, new):
    X, y = (part[:300] for part in study[:2])
    X, new = (table.filter(regex=r"gene_1?\d$|age|size") for table in (X, new))
    X, new = (table.drop(columns="clinical__stage") for table in (X, new))
    stack = sk.SurvivalStack([("ridge", make_pipeline(sk.ViewScaler(), sk.PenalizedCox()))], cv=2)
    with warnings.catch_warnings(action="ignore", category=UnfamiliarDataWarning):
        assert sk.explain(stack.fit(X, y), new[:2], background=X).values.notna().all(axis=None)
        sk.explain(sk.make_model("multiview-cox").fit(X, y), new, baseline="zero")


def test_the_checks_can_be_turned_off(model, study, new):
    sk.ViewScaler(check=False).fit(study[0]).transform(changed(new, "rna", np.log))
    assert np.isfinite(without_checks(model).predict(changed(new, "rna", np.log))).all()
    assert model[0].check


def test_a_model_from_an_earlier_release_has_the_checks_and_can_be_adapted():
    folder = Path(__file__).parents[1] / "fixtures" / "releases" / "0.2.0"
    model, X = sk.load_model(folder / "auto.skops"), read_patients(folder)
    other = changed(X, "protein", lambda block: block * 50 + 500)
    other["clinical__age"] *= 12
    with pytest.raises(ValueError, match=r"(?s)'protein'.*'clinical__age'"):
        model.predict(other)
    adapted = sk.adapt(model, other, recode={"age": {"factor": 1 / 12}})
    assert np.corrcoef(adapted.predict(other), model.predict(X))[0, 1] > 0.9


def test_no_cancer_type_is_refused(real_data):
    X = sk.read_cohort(real_data / "cohorts" / "tcga_pancan").to_x()[::3]
    for cancer in "BLCA", "GBM", "HNSC", "KICH", "LAML", "OV", "THCA":
        held = X.clinical__cancer_type == cancer
        with pytest.warns(UnfamiliarDataWarning):
            assert len(sk.ViewScaler().fit(X[~held]).transform(X[held])) > 15
