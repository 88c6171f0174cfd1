import shutil

import pandas as pd

from sksurvomics import MultiViewCCA, ViewScaler, read_cohort


def test_factors_needs_no_outcome_and_writes_those_of_the_library(run, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "study", ignore=shutil.ignore_patterns("outcome*", "*.toml"))
    assert run("factors", "study", "--n-factors", 1).code == 0
    X = ViewScaler().fit_transform(read_cohort("study").to_x())
    scores = pd.read_csv("factors/scores.csv", index_col=0).latent__0
    assert (scores - MultiViewCCA(1).fit_transform(X).latent__0[scores.index]).abs().max() < 1e-4
    assert not (tmp_path / "factors/survival.csv").exists()

    assert run("factors", folder, "--n-factors", 1, "--strata", "sex").code == 0
    assert len(pd.read_csv("factors/survival.csv")) == 1
    assert "sex" in pd.read_csv("factors/batches.csv")


def test_factors_refuses_a_preset_that_has_none(run, folder):
    assert run("factors", folder, "--model", "auto").code == 2
