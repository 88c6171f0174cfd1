from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk
from sksurvomics.evaluation import _scoring
from tests.data import codes
from tests.io.layouts import write_geo
from tests.report.test_report import pictures, words

WHOLE = sk.make_cohort(450, {"rna": ("continuous", 40)}, missing=0, random_state=0)


def part(k):
    views = {name: table[k::3] for name, table in WHOLE.views.items()}
    return sk.Cohort(views, WHOLE.outcomes[k::3], time_unit="days")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 10)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validate")
    for k, name in enumerate(["training", "first", "second"]):
        sk.write_cohort(part(k), folder / name)
    X, y = part(0).to_xy("pfs", views=["rna"])
    sk.save_model(sk.make_model("linear-cox").fit(X, y), folder / "model.skops")
    return folder


def test_a_geo_series_in_months_by_one_command(run, files, tmp_path):
    (tmp_path / "geo").mkdir()
    series = write_geo(part(1), tmp_path / "geo")
    genes = WHOLE.views["rna"].columns
    Path("sets.gmt").write_text("=first\tna\t" + "\t".join(genes[:9]) + "\nlast\tna\t" + genes[-1])
    done = run("validate", files / "model.skops", series, "--gene-sets", "sets.gmt")
    assert (done.code, done.err) == (0, "")
    expected = sk.validate(sk.load_model(files / "model.skops"), part(1)).summary
    found = pd.read_csv("validation/by_cohort.csv").iloc[0]
    names = ["c_index", "brier_3_years", "adjusted_hazard_ratio"]
    np.testing.assert_allclose(found[names].astype(float), expected[names], rtol=1e-3)
    assert done.out.startswith("\npfs: 150 patients") and f"{expected.c_index:.3f}" in done.out
    assert set(pd.read_csv("validation/gene_sets.csv")["set"]) == {"'=first", "last"}
    assert sum("=first" in text for text in pictures(Path("validation/report.html"))) == 2


def test_a_training_cohort_and_several_new_ones(run, files):
    cohorts = [files / name for name in ("training", "first", "second")]
    options = ["--model", "signature", "--n-features", 3, "--times", "2y", "--exclude", "sex"]
    done = run("validate", *cohorts, *options)
    assert done.code == 0 and "Pooled over 2 cohorts" in " ".join(done.out.split())
    text = words(Path("validation/report.html"))
    assert "at most 3 omics features" in text and "Gain over clinical" in text
    assert "The signature's rna features were RNA" in text
    assert "sex" not in text and "Pooled" in pictures(Path("validation/report.html"))[0]
    assert pd.read_csv("validation/pooled.csv").horizon.dropna().unique().tolist() == [730.5]
    again = run("validate", files / "training", files / "training")
    assert again.code == 1 and "Every patient of 'training' is in the training cohort" in again.err


def test_one_model_from_fit_to_page(run, files):
    training, more, new = (files / name for name in ("training", "first", "second"))
    options = ["-m", "signature", "--n-features", 3, "--reference", "age", "--recalibrate"]
    assert run("validate", training, new, "--trained-on", more, *options).code == 0
    model, updated = (
        sk.load_model(f"validation/{name}.skops") for name in ("model", "recalibrated")
    )
    name, result = sk.model_id(model), sk.Validation.load("validation")
    assert result.model_id == name != sk.model_id(updated) and "recalibrated" in codes(result)
    assert set(pd.read_csv("validation/formula.csv", dtype=str).model) == {name}
    assert name in Path("validation/calculator.html").read_text("utf-8")
    assert sk.model_id(updated) in Path("validation/recalibrated_calculator.html").read_text(
        "utf-8"
    )
    assert "clinical__age" not in sk.formula(model).column.tolist()
    text = words(Path("validation/report.html"))
    assert name in text and "150 patients of training" in text and "150 patients of first" in text
    assert "Training (300) Validation (150)" in text
    assert Path("validation/signature.svg").exists()

    # The saved model is the one that was validated, and knows its own training patients.
    assert run("validate", "validation/model.skops", new, "-o", "again").code == 0
    again = sk.Validation.load("again")
    assert again.model_id == name and again.summary.c_index == result.summary.c_index
    both = pd.concat([part(k).views["clinical"].sex for k in (0, 1)])
    counts = again.training_characteristics.n_patients["sex"]
    assert counts.to_dict() == both.value_counts().to_dict()
    assert run("validate", "validation/recalibrated.skops", new, "-o", "again").code == 0
    assert codes(sk.Validation.load("again"))[0] == "trained_on"
    done = run("predict", "validation/recalibrated.skops", new, "-o", "p.csv")
    groups = pd.read_csv("p.csv").risk_group
    assert done.code == 0 and groups.tolist() == again.predictions.risk_group.tolist()

    Path("again/model.skops").write_text("mine")
    assert run("validate", training, new, "-m", "clinical", "-o", "again").code == 1
    assert Path("again/model.skops").read_text() == "mine"


def test_a_reference_with_no_model(run, files):
    Path("published.csv").write_text("gene,weight\nRNA1,0.5\nRNA2,-1\n")
    done = run("validate", "none", files / "first", "--reference", "published.csv,age")
    assert done.code == 0 and sk.Validation.load("validation").references == ["published", "age"]
    assert run("validate", "none", files / "first").code == 2


def test_a_cohort_in_months_validates_one_in_days_though_neither_says_so(run):
    for k, (name, factor) in enumerate({"days": 1, "months": 1 / 30.4375}.items()):
        outcomes = part(k).outcomes[["os_time", "os_event"]] * [factor, 1]
        sk.write_cohort(sk.Cohort(part(k).views, outcomes), name)
    units = ["--time-unit", "months", "--model-time-unit", "days"]
    assert run("validate", "days", "months", "--model", "clinical", *units).code == 0
    expected = sk.validate("clinical", part(1), training=part(0)).summary.brier_5_years
    assert pd.read_csv("validation/by_cohort.csv").brier_5_years[0] == pytest.approx(expected)


def test_competing_causes(run):
    for k, name in enumerate(["old", "new"]):
        outcomes = part(k).outcomes[["os_time", "os_event"]].copy()
        outcomes["os_event"] *= 1 + np.arange(150) % 2
        sk.write_cohort(sk.Cohort(part(k).views, outcomes, causes=["os"], time_unit="days"), name)
    assert run("fit", "old", "--model", "clinical", "--cause", 1).code == 0
    done = run("validate", "model.skops", "new", "--cause", 2, "--times", "3y")
    assert done.code == 0 and f"{(outcomes.os_event == 2).sum()} events of cause 2" in done.out
    assert "Aalen–Johansen curves" in words(Path("validation/report.html"))


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--model", "auto"], 2, "A saved model is not refitted"),
        (["--gene-sets", "absent.gmt"], 2, "There is no file"),
        (["--output", "mine"], 2, "not from this command"),
        (["--endpoint", "dss"], 1, "lacks the endpoint 'dss'"),
        (["--times", "12,36"], 1, "could mean another unit"),
    ],
)
def test_mistakes(run, files, options, code, message):
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    done = run("validate", files / "model.skops", files / "first", *options)
    assert done.code == code and message in done.err
    assert Path("mine/report.html").read_text() == "mine" and not Path("validation").exists()


def test_compare_takes_gene_sets_and_exports_its_figures(run, files):
    Path("sets.gmt").write_text("first\tna\t" + "\t".join(WHOLE.views["rna"].columns[:20]))
    options = ["--views", "rna", "-m", "linear-cox", "--folds", 2, "--repeats", 1, "-j", 1]
    assert run("compare", files / "first", "--gene-sets", "sets.gmt", *options).code == 0
    assert sum("first" in text for text in pictures(Path("run/report.html"))) == 2
    assert pd.read_csv("run/os/gene_sets.csv").n_features.tolist() == [20]
    assert Path("run/os/for-manuscript/gene_set_effects.svg").is_file()


def test_metabric_to_tcga(run, real_data):
    cohorts = [real_data / "cohorts" / name for name in ("metabric", "tcga_brca")]
    assert run("validate", *cohorts, "--time-unit", "days", "--exclude", "histology").code == 0
    assert pd.read_csv("validation/by_cohort.csv").ci_lower[0] > 0.65


def test_weights_and_given_reach_every_command(run):
    for k, name in enumerate(["old", "new"]):
        cohort = part(k)
        # As in a case–cohort study, the weights give the status away.
        cohort.views["clinical"] = cohort.views["clinical"].assign(
            w=3 - 2 * cohort.outcomes.os_event
        )
        sk.write_cohort(cohort, name)
    (X, y), (new, outcome) = part(0).to_xy("os"), part(1).to_xy("os")
    options, later = ["--weights", "W", "-m", "linear-cox"], ["--given", "1y", "--times", "3y"]
    assert run("fit", "old", *options, *later, "--formula", "f.csv").code == 0
    model = sk.make_model("linear-cox").fit(X, y, cox__sample_weight=3 - 2 * y["event"])
    assert pd.read_csv("f.csv").given.max() == 365.25
    assert run("predict", "model.skops", "new", *later, "-o", "p.csv").code == 0
    expected = model.predict_survival_function(new, times=["3y"], given="1y")[:, 0]
    np.testing.assert_allclose(pd.read_csv("p.csv").survival_3y, expected, atol=1e-4)
    assert (
        run("validate", "model.skops", "new", *options[:2], *later, "--trained-on", "old").code == 0
    )
    found = sk.Validation.load("validation")
    weights = 3 - 2 * outcome["event"]
    expected = sk.validate(model, new, outcome, ["3y"], given="1y", sample_weight=weights)
    np.testing.assert_allclose(found.summary[:9], expected.summary[:9], rtol=1e-3)
    assert found.study.is_checked and "w" not in found.characteristics.index
    assert (
        run("compare", "old", "new", *options, *later, "--no-report", "--no-explain", "-j", 1).code
        == 0
    )
    rows = sk.Comparison.load("run").predictions
    assert (rows.weight == 3 - 2 * rows.event).all() and rows.time.min() > 365.25
