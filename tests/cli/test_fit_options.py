import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.io import write_cohort
from tests.datasets.test_fetch import server  # noqa: F401
from tests.datasets.test_pancancer_prior import patients, served  # noqa: F401
from tests.inspection import by_hand

SIGNATURE = "-m", "signature", "--n-features", "3"
FILES = "--formula", "f.csv", "--nomogram", "n.svg", "--calculator", "c.html"


def table(text):
    return pd.read_csv(io.StringIO(text), index_col="patient_id")


def test_a_signature_with_its_formula_nomogram_and_calculator(run, study):
    views = dict(study.views)
    views["clinical"] = views["clinical"].assign(site=np.resize(["=1+1", "<b>x</b>"], 120))
    write_cohort(sk.Cohort(views, study.outcomes, time_unit="days"), "study")
    for _ in range(2):  # its own files may be replaced
        code, out, _ = run("fit", "study", *SIGNATURE, *FILES, "--times", "2y")
        assert code == 0 and "has 3 omics features" in out
    model, X = sk.load_model("model.skops"), sk.read_cohort("study").to_xy("os")[0]
    written = pd.read_csv("f.csv", index_col=0)
    assert "'=1+1" in written.level.tolist()
    X = X[X.clinical__site == "<b>x</b>"]
    expected = model.predict_survival_function(X, times=730.5)
    worked = by_hand.survival(written, X)
    np.testing.assert_allclose(worked, expected, rtol=0, atol=1e-6)
    assert {"<b>x</b>", "Overall survival at 2 years"} <= set(
        ElementTree.parse("n.svg").getroot().itertext()
    )
    assert "&lt;b&gt;x" in Path("c.html").read_text("utf-8")


MISTAKES = {
    "auto has no nomogram": ["--nomogram", "n.svg"],
    "must end in .pdf": [*SIGNATURE, "--nomogram", "n.jpg"],
    "is no earlier formula": [*SIGNATURE, "--formula", "mine.csv"],
    "is no earlier calculator": [*SIGNATURE, "--calculator", "mine.html"],
    "goes with --model signature": ["--n-features", "3"],
    "--times goes with": ["--times", "5y"],
    "cannot show competing causes": [*SIGNATURE, *FILES, "--cause", "1"],
    "--prior needs one of": ["-m", "vae", "--prior", "pancancer"],
    "goes with --prior pancancer": ["--prior-exclude", "brca"],
    "There is no file 'z.csv'": ["--prior", "z.csv"],
    "is one of the inputs": ["--prior", "mine.skops", "-o", "mine.skops"],
    "no folder, file or dataset 'other'": ["other"],
    "is for several cohorts": ["--join-endpoints", "os,pfs"],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_leave_everything_as_it_was(run, folder, tmp_path, message):
    for name in (mine := {"mine.csv", "mine.html", "mine.skops"}):
        Path(name).write_text("mine")
    code, out, err = run("fit", folder, *MISTAKES[message])
    assert (code, out) == (2, "") and message in err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        mine, "mine"
    )


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("count", ["--formula", "f.csv"], "no formula for raw counts"),
        ("continuous", ["--calculator", "c.html"], "up to 200 columns"),
        ("continuous", ["--formula", "f.csv", "-t", "90y"], "within follow-up"),
    ],
)
def test_what_depends_on_the_data_is_checked_before_the_fit(run, kind, options, message):
    write_cohort(sk.make_cohort(40, {"rna": (kind, 200)}, random_state=0), "wide")
    code, _, err = run("fit", "wide", "-m", "linear-cox", *options)
    assert code == 1 and message in err and "Fitting" not in err


def test_intervals(run, study, folder):
    run("fit", folder, "-m", "multiview-cox")
    result = table(run("predict", "model.skops", folder, "-t", "1y,400", "--intervals").out)
    X = study.to_x().loc[result.index]
    bounds = sk.predict_interval(sk.load_model("model.skops"), X, [365.25, 400])
    for side, expected in zip(("lower", "upper"), bounds, strict=True):
        np.testing.assert_allclose(result.filter(like=side), expected, atol=1e-5)
    assert result.survival_1y.between(result.survival_1y_lower, result.survival_1y_upper).all()
    assert "Add --times" in run("predict", "model.skops", folder, "--intervals").err
    run("fit", folder, *SIGNATURE)
    code, out, err = run("predict", "model.skops", folder, "-t", "1y", "--intervals")
    assert (code, out) == (1, "") and "This model has no intervals" in err


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_lasso_predicts_from_the_genes_that_it_uses(run, study):
    X, y = study.to_xy("os", views=["rna"], complete=True)
    lasso = make_pipeline(sk.ViewScaler(), sk.PenalizedCox(0.08, 1)).fit(X, y)
    sk.save_model(lasso, "lasso.skops")
    used = X.columns[lasso[-1].coef_ != 0].str.removeprefix("rna__")
    assert 1 < len(used) < 7
    write_cohort(sk.Cohort({"rna": study.views["rna"][used]}), "short")
    code, out, err = run("predict", "lasso.skops", "short")
    assert (code, err) == (0, "")
    np.testing.assert_allclose(table(out).risk[X.index], lasso.predict(X), atol=1e-5)
    write_cohort(sk.Cohort({"rna": study.views["rna"][used[1:]]}), "shorter")
    assert run("predict", "lasso.skops", "shorter").code == 1


def test_a_prior_from_a_table_or_a_model(run, folder):
    Path("z.csv").write_text("gene;z\nRNA1;2,5\nRNA2;-1,25\n")
    code, out, _ = run("fit", folder, *SIGNATURE, "--prior", "z.csv", "-o", "a.skops")
    head = sk.load_model("a.skops")["cox"]
    assert code == 0 and f"Trust in the prior (rna): {head.prior_trust_['rna']:.0%}" in out
    assert head.prior.scores[0] / head.prior.scores[1] == -2
    assert "these very patients" in run("fit", folder, "--prior", "a.skops").err
    write_cohort(sk.make_cohort(80, {"rna": ("count", 30)}, random_state=9), "other")
    assert run("fit", "other", "--prior", "a.skops").code == 0
    assert set(sk.load_model("model.skops")["cox"].prior.features) == set(head.features_)
    for text, message in [
        ("gene,z,p\nRNA1,2.5,0.01\nRNA2,-1,0.3\n", "'p' is never negative"),
        ("RNA1,2\nRNA2,-1\nRNA3,1\n", "a row of column names"),
    ]:
        Path("z.csv").write_text(text)
        code, _, err = run("fit", folder, "--prior", "z.csv")
        assert code == 1 and message in err


def test_the_pancancer_prior_is_credited_and_kept_from_its_own_patients(run, served):  # noqa: F811
    X, y = patients("TCGA-A1-")
    outcomes = pd.DataFrame({"os_time": y["time"], "os_event": y["event"].astype(int)}, X.index)
    write_cohort(sk.Cohort({"rna": X.set_axis(["TP53", "EGFR"], axis=1)}, outcomes), "tcga")
    code, _, err = run("fit", "tcga", "--prior", "pancancer")
    assert code == 1 and "--prior-exclude CANCER" in err
    code, out, _ = run("fit", "tcga", "--prior", "pancancer", "--prior-exclude", "BRCA")
    assert code == 0 and "Anaya" in out and "Trust in the prior (rna)" in out


def test_several_cohorts(run, study, folder):
    other = sk.make_cohort(60, {"rna": ("continuous", 12)}, random_state=1)
    other = sk.Cohort(other.views, other.outcomes.filter(like="pfs"), time_unit="days")
    write_cohort(other, "other")
    code, _, err = run("fit", folder, "other")
    assert code == 2 and "'other' lacks the endpoint 'os'" in err and "endpoints os,pfs" in err
    assert "given twice" in run("fit", folder, "other", "./other/").err
    assert run("fit", folder, "other", "--join-endpoints", "os,pfs", *SIGNATURE, *FILES).code == 0
    both = sk.combine_cohorts({"study": study, "other": other}, endpoints={"any": ["os", "pfs"]})
    X, y = both.to_xy("any")
    expected = sk.SignatureCox(3).fit(X, y).predict(X)
    np.testing.assert_allclose(sk.load_model("model.skops").predict(X), expected, atol=1e-4)
    assert set(pd.read_csv("f.csv").stratum.dropna()) == {"study", "other", "(any other)"}


def test_compare_takes_several_cohorts_and_a_prior(run, study, folder):
    write_cohort(sk.make_cohort(80, {"rna": ("continuous", 12)}, random_state=1), "other")
    Path("z.csv").write_text("gene,z\n" + "".join(f"RNA{j},{j % 5 - 2}\n" for j in range(12)))
    options = "-m", "auto", "--prior", "z.csv", "--no-report", "-j", "1"
    code, out, _ = run("compare", folder, "other", *options)
    assert code == 0 and "2 cohorts each held out" in out and "Trust in the prior (rna)" in out
    assert set(pd.read_csv("run/os/by_cohort.csv").cohort) == {"study", "other"}
    Path("z.csv").write_text("gene,z\n" + "".join(f"RNA{j},{j % 3 - 1}\n" for j in range(12)))
    code, _, err = run("compare", folder, "other", *options)
    assert code == 1 and "auto" in err  # another prior is another model


def test_a_clinical_column_of_only_one_cohort_is_named(run, study):
    for k, name in enumerate(["north", "south"]):
        views = {view: table[k::2] for view, table in study.views.items()}
        if name == "south":
            views["clinical"] = views["clinical"].assign(array_batch=np.resize(["p", "q"], 60))
        outcomes = study.outcomes[k::2]
        write_cohort(sk.Cohort(views, outcomes, time_unit="days"), name)
    command = "fit", "north", "south", "-m", "clinical"
    assert "column(s) 'array_batch' (south). " in run(*command).err
    assert "array_batch" not in run(*command, "--exclude", "array_batch").err
