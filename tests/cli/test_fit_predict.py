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
    assert code == 0 and err.startswith("warning: ") and "'rna'" in err and err.count("\n") == 1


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
    assert (table(out).filled_in[X.index] == "rna__RNA3").equals(X.rna__RNA1.notna())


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


def test_times_may_have_a_unit_and_the_columns_say_which(run, study, folder, expected):
    assert "years)" in run("fit", folder, *FIT, "--time-unit", "days").out
    result = table(run("predict", "model.skops", new_patients(study), "-t", "1y,6 months,400").out)
    model, X = expected
    np.testing.assert_allclose(
        result.loc[X.index, ["survival_1y", "survival_6m", "survival_400"]],
        model.predict_survival_function(X, times=[365.25, 182.625, 400]),
        atol=1e-5,
    )
    assert set(result.time_unit) == {"days"}
    code, _, err = run("predict", "model.skops", "new", "-t", "12,36,60")
    assert code == 1 and "60d, 60m or 60y" in err


def test_another_scale_is_refused_until_the_model_is_adapted(run, study, folder, expected):
    run("fit", folder, *FIT)
    new = new_patients(study, rna=lambda view: np.log1p(view).drop(columns="RNA3") - 20)
    code, out, err = run("predict", "model.skops", new, "--allow-absent")
    assert (code, out) == (1, "") and "'rna'" in err and "--adapt" in err
    code, out, err = run("predict", "model.skops", new, "--adapt")
    model, X = expected
    assert code == 0 and "of the model's signal is left" in err
    assert np.corrcoef(table(out).risk[X.index], model.predict(X))[0, 1] > 0.8


def test_centred_patients_get_survival_only_if_they_are_said_to_be_alike(run, study, folder):
    run("fit", folder, *FIT)
    new = new_patients(study, rna=lambda view: np.log1p(view) + 9 * np.arange(view.shape[1]))
    predict = ("predict", "model.skops", new, "--adapt")
    assert "risk" in table(run(*predict).out)
    code, _, err = run(*predict, "-t", "300")
    assert code == 1 and "--same-case-mix" in err
    assert table(run(*predict, "-t", "300", "--same-case-mix").out).survival_300.between(0, 1).all()


def test_redirected_output_is_the_file_that_output_writes(run, folder):
    run("fit", folder, "-m", "clinical")
    Path("new").mkdir()
    name = "ali\u200creza"
    Path("new/clinical.csv").write_text(f"patient_id,age,sex,stage\n{name},50,male,I\n", "utf-8")
    run("predict", "model.skops", "new", "-o", "p.csv")
    out = run("predict", "model.skops", "new").out
    assert name in out and out == Path("p.csv").read_text("utf-8")


def test_competing_causes_get_an_incidence_each(run, study):
    events = study.outcomes.pfs_event * np.resize([1, 2], len(study.outcomes))
    outcomes = pd.DataFrame({"cr_time": study.outcomes.pfs_time, "cr_event": events})
    write_cohort(Cohort(study.views, outcomes, causes=["cr"]), "causes")
    assert run("fit", "causes", "-m", "clinical", "--cause", "2", "--exclude", "Sex").code == 0
    assert "clinical__sex" not in load_model("model.skops").feature_names_in_
    result = table(run("predict", "model.skops", new_patients(study), "-t", "500").out)
    chances = result[["survival_500", "cause_1_incidence_500", "cause_2_incidence_500"]]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (chances > 0).all(axis=None)
