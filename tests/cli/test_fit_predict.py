import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, load_model, make_model
from sksurvomics.io import write_cohort

FIT = ("-m", "linear-cox", "-e", "pfs")


def table(text):
    return pd.read_csv(io.StringIO(text), index_col="patient_id")


def new_patients(study, **changes):
    """Write the first 20 patients without outcomes, with some views changed or left out."""
    views = {name: view[view.index.isin(study.patients[:20])] for name, view in study.views.items()}
    views |= {name: change and change(views[name]) for name, change in changes.items()}
    write_cohort(Cohort({k: view for k, view in views.items() if view is not None}), "new")
    return "new"


@pytest.fixture(scope="module")
def expected(study):
    X, y = study.to_xy("pfs")
    return make_model("linear-cox", random_state=0).fit(X, y), X[:20]


def test_other_order_and_extra_genes(run, study, folder, expected):
    assert run("fit", folder, *FIT).code == 0
    new = new_patients(study, rna=lambda view: view.iloc[::-1, ::-1].assign(EXTRA=view.RNA1 + 1))
    for _ in range(2):  # earlier predictions may be replaced
        assert run("predict", "model.skops", new, "-t", "200,400.5", "-o", "out/p.tsv").code == 0
    model, X = expected
    result = pd.read_csv("out/p.tsv", sep="\t", index_col=0).loc[X.index]
    np.testing.assert_allclose(result.risk, model.predict(X), atol=1e-5)
    np.testing.assert_allclose(
        result[["survival_200", "survival_400.5"]],
        model.predict_survival_function(X, times=[200, 400.5]),
        atol=1e-5,
    )
    assert result.missing_views.str.contains("rna", na=False).equals(X.rna__RNA1.isna())


def test_an_absent_view_is_missing_and_named(run, study, folder, expected):
    run("fit", folder, *FIT)
    code, out, err = run("predict", "model.skops", new_patients(study, rna=None))
    model, X = expected
    blank = X.assign(**dict.fromkeys(X.filter(like="rna__"), np.nan))
    np.testing.assert_allclose(table(out).risk[X.index], model.predict(blank), atol=1e-5)
    assert code == 0 and err == "warning: No patient has the view 'rna'; it counts as missing.\n"


def test_absent_genes_are_named_and_imputed_only_on_request(run, study, folder, expected):
    run("fit", folder, *FIT)
    new = new_patients(study, rna=lambda view: view.drop(columns="RNA3"))
    code, out, err = run("predict", "model.skops", new)
    assert (code, out) == (1, "") and "RNA3" in err and "--allow-absent" in err
    code, out, err = run("predict", "model.skops", new, "--allow-absent")
    model, X = expected
    assert code == 0 and err.startswith("warning: ") and "RNA3" in err
    imputed = model.predict(X.assign(rna__RNA3=np.nan))
    np.testing.assert_allclose(table(out).risk[X.index], imputed, atol=1e-5)


def test_a_stratified_model_uses_each_patients_baseline(run, study, folder):
    assert run("fit", folder, *FIT, "--strata", "Stage").code == 0
    result = table(run("predict", "model.skops", new_patients(study), "-t", "300").out)
    X, y = study.to_xy("pfs", strata="stage")
    model, X = make_model("linear-cox", random_state=0).fit(X, y), X.loc[result.index]
    survival = model.predict_survival_function(X, times=[300])[:, 0]
    np.testing.assert_allclose(result.survival_300, survival, atol=1e-5)
    assert result.stratum.tolist() == X.strata__stage.tolist()
    Path("new/clinical.csv").unlink()
    code, _, err = run("predict", "model.skops", "new")
    assert code == 1 and "stratified by 'stage'" in err


def test_a_network_round_trips(run, study, folder):
    assert run("fit", folder, "-m", "deep-cox", "--views", "rna").code == 0
    result = table(run("predict", "model.skops", new_patients(study)).out)
    X = study.to_x(["rna"]).loc[result.index]
    np.testing.assert_allclose(result.risk, load_model("model.skops").predict(X), atol=1e-5)


def test_patient_ids_stay_text(run, study, folder):
    run("fit", folder, "-m", "clinical")
    Path("new").mkdir()
    Path("new/clinical.csv").write_text(
        "patient_id,age,sex,stage\n=1+1,50,Male,I\n007,70,female,II\n"
    )
    code, out, _ = run("predict", "model.skops", "new")
    assert code == 0 and table(out).index.tolist() == ["'=1+1", "007"]


def test_a_foreign_model_file_gets_one_line(run, folder):
    code, out, err = run("predict", folder / "rna.csv", folder)
    assert (code, out) == (1, "") and err.startswith("error: ") and err.count("\n") == 1
