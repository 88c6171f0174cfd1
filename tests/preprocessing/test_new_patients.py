"""Plain prediction is right, or refused; true patients pass."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.preprocessing import UnfamiliarDataWarning, made_up_patients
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


@pytest.mark.parametrize(
    ("view", "change", "cause"),
    [
        ("rna", lambda rna: rna.assign(**dict.fromkeys(rna.columns[:30], 0)), "is 0 for every"),
        (
            "rna",
            lambda rna: rna.where(np.arange(100)[:, None] + 0 * rna < 70, np.log1p(rna)),
            "30 of",
        ),
        ("rna", lambda rna: rna * np.exp(np.random.default_rng(0).normal(0, 2, 300)), "typical"),
        ("rna", lambda rna: (rna > 50) + 1, "whole numbers"),
        ("mutation", lambda calls: calls + 1, "scale"),
        (
            "mutation",
            lambda calls: calls + np.random.default_rng(0).random(calls.shape) / 9,
            "calls",
        ),
        ("clinical__age", lambda age: age * 365.25, "unit"),
        ("clinical__age", lambda age: age * 12, "unit"),
        ("clinical__age", lambda age: (age - 60) / 10, "unit"),
        ("clinical__size", lambda size: size / 10, "unit"),
        ("clinical__treated", lambda treated: treated + 1, "coded 1 and 2"),
        ("clinical__sex", lambda sex: (sex == "male") * 1, "Recode"),
        ("clinical__sex", lambda sex: sex.replace({"female": "weiblich"}), "weiblich"),
        ("clinical__smoker", lambda smoker: (smoker == "yes") + 1, "Recode"),
        (
            "clinical__stage",
            lambda s: s.replace({"I": "early", "II": "late", "III": "late"}),
            "late",
        ),
    ],
)
def test_a_cohort_that_cannot_be_the_same_is_refused_by_name(model, new, view, change, cause):
    with pytest.raises(ValueError, match=f"'{view}'.*{cause}"):
        model.predict(changed(new, view, change))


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
    with pytest.warns(UnfamiliarDataWarning, match="'x', 'y'.*counts as a blank"):
        model.predict(new.assign(clinical__site=["x", "y"] * 50))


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
    with pytest.raises(ValueError, match=r"spread 0\.\d+ times"):
        scaler.transform(z[400:] / 4)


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
    with made_up_patients():
        model.predict(changed(new, "rna", np.log))


def test_a_model_from_an_earlier_release_has_the_checks_and_can_be_adapted():
    folder = Path(__file__).parents[1] / "fixtures" / "releases" / "0.2.0"
    model, X = sk.load_model(folder / "auto.skops"), read_patients(folder)
    other = changed(X, "protein", lambda block: block * 50 + 500)
    other["clinical__age"] *= 12
    with pytest.raises(ValueError, match=r"(?s)'protein'.*'clinical__age'"):
        model.predict(other)
    adapted = sk.adapt(model, other)
    assert np.corrcoef(adapted.predict(other), model.predict(X))[0, 1] > 0.9


def test_no_cancer_type_is_refused(real_data):
    X = sk.read_cohort(real_data / "cohorts" / "tcga_pancan").to_x()[::3]
    for cancer in "BLCA", "GBM", "HNSC", "KICH", "LAML", "OV", "THCA":
        held = X.clinical__cancer_type == cancer
        with pytest.warns(UnfamiliarDataWarning):
            assert len(sk.ViewScaler().fit(X[~held]).transform(X[held])) > 15
