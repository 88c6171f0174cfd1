import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import sksurvomics as sk
from sksurvomics.datasets import DATASETS, SplitCohort

QUICK = ("-m", "linear-cox", "--folds", "3", "--repeats", "1", "--jobs", "1")
BARE = (*QUICK, "--no-report", "--no-explain")


@pytest.fixture
def reports(monkeypatch):
    """Record what each report is given, without drawing it."""
    calls = []

    def to_html(self, path, **options):
        calls.append(options)
        Path(path).write_text(self.endpoint)

    monkeypatch.setattr(sk.Comparison, "to_html", to_html)
    return calls


def test_it_gives_the_numbers_of_the_library(run, study, folder, reports):
    code, out, _ = run("compare", folder, *QUICK, "-e", "PFS,os", "--strata", "sex", "--seed", 3)
    assert code == 0 and "Report:" in out
    X, y = study.to_xy("pfs", strata="sex")
    cv = sk.RepeatedSurvivalKFold(3, 1, random_state=3)
    expected = sk.compare(["linear-cox"], X, y, cv, random_state=3).summary.c_index
    pd.testing.assert_series_equal(sk.Comparison.load("run", "pfs").summary.c_index, expected)
    top = sk.explain(sk.make_model("linear-cox", 3).fit(X, y), X).top(1, "rna").feature[0]
    assert f"rna: {top}, " in out and top in Path("run/pfs/linear-cox/top_features.tsv").read_text()
    views = pd.read_csv("run/pfs/linear-cox/view_importance.csv")
    assert views.c_index[0] == pytest.approx(expected["linear-cox"])
    pages = [Path("run", name, "report.html").read_text() for name in ("", "pfs", "os")]
    assert pages == ["pfs", "pfs", "os"] and reports[0]["explained"] == "linear-cox"


def test_the_same_command_resumes_and_other_folds_are_refused(run, folder):
    first = run("compare", folder, *BARE)
    stamps = {path: path.stat().st_mtime_ns for path in Path("run").rglob("*_fold*.json")}
    assert run("compare", folder, *BARE).out == first.out and len(stamps) == 9
    code, _, err = run("compare", folder, *BARE, "--seed", "1")
    assert code == 1 and "the folds" in err
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_the_report_covers_every_model_in_the_folder_or_says_that_it_does_not(run, folder):
    options = [folder, *QUICK[2:], "--no-explain", "--views", "rna", "--times", "24m,5y"]
    assert run("compare", *options, "-m", "linear-cox", "--no-report").code == 0
    out = run("compare", *options, "-m", "multiview-cox").out
    page = Path("run/report.html").read_text("utf-8")
    assert "linear-cox" in out and "linear-cox" in page and "At 2 years" in page
    run("compare", *options, "-m", "multiview-cox", "--no-report")
    assert Path("run/report.html").read_text("utf-8") == page
    run("compare", *options, "-m", "auto", "--no-report")
    for path in Path("run"), Path("run/os"):
        assert [file.name for file in path.glob("*.html")] == ["report-out-of-date.html"]


def test_clinical_columns_can_be_left_out(run, study, folder):
    code, _, err = run("compare", folder, *BARE, "--exclude", "weight")
    assert code == 2 and "'weight'" in err and "'age'" in err
    assert run("compare", folder, *BARE, "--exclude", "Age,sex").code == 0
    n_left = sk.Comparison.load("run").cohort["views"]["clinical"]["n_features"]
    assert n_left == study.views["clinical"].shape[1] - 2


def test_an_unknown_endpoint_lists_the_known(run, folder):
    assert run("compare", folder, "-e", "dss") == (
        2,
        "",
        "error: The cohort lacks the endpoint 'dss'. Choose endpoint= from 'os', 'pfs'. "
        "[Option: --endpoint NAME]\n",
    )


def test_times_are_checked_against_every_endpoint_before_any_fit(run, study):
    outcomes = study.outcomes.assign(pfs_time=study.outcomes.pfs_time.clip(upper=300))
    sk.write_cohort(sk.Cohort(study.views, outcomes), "study")
    code, _, err = run("compare", "study", *BARE, "-e", "os,pfs", "--times", "365")
    assert code == 2 and "pfs, which ends at time 300" in err and not Path("run").exists()


def test_all_presets_means_no_clinical_model_without_clinical_data(run, folder, monkeypatch):
    monkeypatch.setattr("sksurvomics.cli._checks.PRESETS", ("clinical", "linear-cox"))
    assert run("compare", folder, *BARE, "-m", "all", "--views", "rna,mutation").code == 0
    assert set(sk.Comparison.load("run").models) == {"linear-cox", "availability"}


def test_the_report_names_no_patient_that_the_reader_warned_of(run, study, reports):
    ids = {id_: str(7000 + i) for i, id_ in enumerate(study.patients)}
    views = {name: view.rename(index=ids) for name, view in study.views.items()}
    padded = views["rna"].index[0]
    views["rna"] = views["rna"].rename(index={padded: f"0{padded}"})
    sk.write_cohort(sk.Cohort(views, study.outcomes.rename(index=ids)), "study")
    code, _, err = run("compare", "study", *QUICK, "--no-explain")
    assert code == 0 and padded in err
    (note,) = reports[0]["notes"]
    assert "sksurvomics describe" in note and padded not in note


def test_a_fixed_split_is_used_unless_folds_are_asked_for(run, study, reports, monkeypatch):
    cohort = SplitCohort(study.views, study.outcomes)
    cohort.split = pd.Series(["train"] * 80 + ["test"] * 40, study.patients)
    monkeypatch.setitem(DATASETS, "pancancer-demo", lambda: cohort)
    assert run("compare", "pancancer-demo", "-m", "linear-cox", "-j", "1").code == 0
    assert set(sk.Comparison.load("run").predictions.patient) == set(study.patients[80:])
    assert "1 held-out fold" in reports[0]["importance"].attrs["method"]
    assert run("compare", "pancancer-demo", *BARE, "-o", "folds").code == 0
    assert sk.Comparison.load("folds").design["n_folds"] == 3


def fail(*args, **kwargs):
    raise RuntimeError("broken")


def test_a_failing_explanation_keeps_the_comparison(run, folder, reports, monkeypatch):
    monkeypatch.setattr("sksurvomics.inspection.explain", fail)
    code, _, err = run("compare", folder, *QUICK)
    assert code == 0 and "warning: The features of linear-cox could not be explained" in err
    assert "importance" in reports[0] and "broken" in reports[0]["notes"][0]


def test_a_failing_model_is_reported_and_fails_the_command(run, folder, reports, monkeypatch):
    monkeypatch.setattr(sk.PenalizedCoxCV, "_fit", fail)
    code, _, err = run("compare", folder, *QUICK)
    assert code == 1 and "These models failed: linear-cox" in err and "Traceback" not in err
    assert reports[0]["explained"] == "clinical"


def test_a_dask_scheduler_gives_the_same_results(run, folder):
    from distributed import LocalCluster

    serial = run("compare", folder, *QUICK, "--no-report", "-o", "a")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(1, threads_per_worker=1, processes=False, **settings) as cluster:
        options = [*QUICK[:-2], "--no-report", "--scheduler", cluster.scheduler_address]
        remote = run("compare", folder, *options, "-o", "b")
        assert cluster.scheduler.n_tasks >= 9
    assert serial.code == remote.code == 0
    for name in "predictions.csv", "linear-cox/view_importance.csv":
        assert Path("a/os", name).read_text() == Path("b/os", name).read_text()


def test_the_demo_leaves_a_report_and_a_cohort(run):
    assert run("demo", "--output", "out", "-m", "linear-cox", "-j", "1").code == 0
    assert "simulated-cohort" in Path("out/report.html").read_text(encoding="utf-8")
    assert run("describe", "out/simulated-cohort").code == 0


def test_a_cbioportal_study_in_one_command(run, real_data):
    study = real_data / "formats" / "cbioportal_nsclc_pd1_msk_2018"
    assert run("compare", study, *BARE).code == 0
    cohort = sk.Comparison.load("run").cohort
    assert (cohort["n_patients"], cohort["n_events"]) == (240, 198)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_stops_the_workers_quietly(folder, tmp_path):
    command = [sys.executable, "-m", "sksurvomics", "compare", folder, "-j", "2", "--no-report"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not any(tmp_path.glob("run/os/*/model.json")):
            time.sleep(0.05)
        time.sleep(0.5)  # the workers are now importing
        os.killpg(process.pid, signal.SIGINT)
        err = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and err.splitlines()[1:] == ["Interrupted."]
