"""Weights, delayed entry and competing causes in a comparison, on simulated cohorts."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

import sksurvomics as sk
from sksurvomics.cli import main
from sksurvomics.heads import CauseSpecific

N = 240
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["clinical__age", "rna__a", "cnv__b"])
X.index = [f"P{i}" for i in range(N)]
# Censoring, a cause that follows rna, and one that follows cnv.
TIMES = RNG.exponential([np.full(N, 15), 8 * np.exp(-X.rna__a), 8 * np.exp(-X.cnv__b)])
CAUSE, TIME = TIMES.argmin(axis=0), TIMES.min(axis=0)
ENTRY = TIME * RNG.random(N) * (RNG.random(N) < 0.5)
WEIGHT = RNG.integers(1, 5, N)
Y = sk.make_outcome(CAUSE == 1, TIME, time_unit="years")
LATE = sk.make_outcome(CAUSE == 1, TIME, ENTRY, time_unit="years")
CAUSES = sk.make_outcome(CAUSE, TIME, time_unit="years")
SPLIT = [(range(140), range(140, N))]


def by_hand(rows, cause=1):
    """Count the comparable pairs of a fold's predictions."""
    time, event, risk = (rows[name].to_numpy() for name in ("time", "event", "risk"))
    entry, weight = np.asarray(rows.get("entry", 0)), rows.get("weight", np.ones(len(rows)))
    at_risk = (time > time[:, None]) | ((event > 0) & (event != cause))
    pairs = (event == cause)[:, None] * at_risk * (entry < time[:, None]) * np.outer(weight, weight)
    return (pairs * (risk[:, None] > risk)).sum() / pairs.sum()


@pytest.mark.parametrize("cv", [2, SPLIT])
def test_entry_and_weights_reach_fits_scores_and_the_folder(cv, tmp_path, assert_same):
    models = {"m": make_pipeline(sk.SelectViews("rna"), sk.PenalizedCox(0))}
    weight = pd.Series(WEIGHT, X.index)[::-1]
    result = sk.compare(models, X, LATE, cv, sample_weight=weight, output=tmp_path)
    rows = result.predictions.query("model == 'm' and fold == 0")
    train = X[["rna__a"]].assign(t=TIME, e=CAUSE == 1, s=ENTRY, w=WEIGHT).drop(rows.patient)
    peer = CoxPHFitter().fit(train, "t", "e", entry_col="s", weights_col="w")
    slope = np.polyfit(X.rna__a[rows.patient], rows.risk, 1)[0]
    assert slope == pytest.approx(peer.params_.item(), rel=1e-3)
    assert result.scores.c_index[0] == pytest.approx(by_hand(rows))
    assert result.summary.c_index["m"] == pytest.approx(
        result.scores.query("model == 'm'").c_index.mean()
    )
    held = result.held_out("m")
    curve = KaplanMeierFitter().fit(held.time, held.event, entry=held.entry, weights=held.weight)
    observed = result.horizon_scores.query("model == 'm'").observed_survival
    assert_allclose(observed, curve.predict(list(result.horizons.values())))
    assert_same(sk.Comparison.load(tmp_path), result)
    assert "delayed entry, weighted" in repr(result) and "entry times" in result.methods()


@pytest.mark.parametrize("cv", [2, SPLIT])
def test_larger_weights_are_no_more_evidence(cv):
    model = {"m": sk.PenalizedCox()}
    a, b = (sk.compare(model, X, Y, cv, sample_weight=k * WEIGHT).summary for k in (1, 100))
    columns = ["c_index", "ci_lower", "ci_upper", "p_added_value"]
    assert_allclose(a.loc["m", columns].astype(float), b.loc["m", columns].astype(float), 1e-3)


def test_start_stop_rows_score_as_the_patients_that_they_split():
    split = np.r_[TIME / 2, TIME], np.r_[np.zeros(N), TIME / 2]
    y = sk.make_outcome(np.r_[np.zeros(N), CAUSE == 1], *split)
    twice = [(np.r_[:140, N : N + 140], np.r_[140:N, N + 140 : 2 * N])]
    models = {
        "m": sk.PenalizedCox(0),
        "clinical": make_pipeline(sk.SelectViews("clinical"), sk.PenalizedCox(0)),
    }
    rows, whole = sk.compare(models, pd.concat([X, X]), y, twice), sk.compare(models, X, Y, SPLIT)
    columns = ["c_index", "ci_lower", "ci_upper"]
    assert_allclose(rows.summary[columns], whole.summary[columns])
    assert rows.summary.integrated_brier.isna().all() and "240 patients in 480 rows" in repr(rows)
    folds = sk.compare(models, pd.concat([X, X]), y, cv=3).predictions
    assert (folds.groupby("patient").fold.nunique() == 1).all()


@pytest.mark.parametrize(("cause", "view"), [(1, "rna"), (2, "cnv")])
def test_competing_causes(cause, view, tmp_path, assert_same):
    models = {"plain": sk.PenalizedCox(), "wrapped": CauseSpecific(sk.PenalizedCox(), cause)}
    result = sk.compare(models, X, CAUSES, StratifiedKFold(3), output=tmp_path, cause=cause)
    assert result.summary.gain_established[list(models)].all()
    assert result.added_value.drop("all").query("pvalue < 0.01").index.tolist() == [view]
    rows = result.predictions.query("model == 'plain' and fold == 0")
    assert result.scores.c_index[0] == pytest.approx(by_hand(rows, cause))
    at_five = result.horizon_scores.query("model == 'plain' and horizon == 5").iloc[0]
    observed = AalenJohansenFitter(calculate_variance=False).fit(TIME, CAUSE, cause).predict(5)
    assert at_five.observed_incidence == pytest.approx(observed)
    assert at_five.predicted_incidence == pytest.approx(observed, abs=0.02)
    assert result.held_out("plain").incidence_5.equals(result.held_out("wrapped").incidence_5)
    assert result.cohort["n_events"] == (cause == CAUSE).sum()
    assert f"information about cause {cause}" in result.verdict()
    assert_same(sk.Comparison.load(tmp_path), result)
    importance = sk.view_importance(sk.PenalizedCox(), X, CAUSES, cv=2, cause=cause)
    assert importance.index[0] == view


def test_a_cause_by_its_label_on_the_command_line(tmp_path, capsys):
    labels = np.array(["", "relapse", "death"])[CAUSE]
    table = pd.DataFrame({"os_time": TIME, "os_event": CAUSE > 0, "why": labels}, X.index)
    (tmp_path / "study").mkdir()
    table.rename_axis("patient_id").to_csv(tmp_path / "study/outcome.csv")
    X[["rna__a"]].set_axis(["a"], axis=1).rename_axis("patient_id").to_csv(
        tmp_path / "study/rna.csv"
    )
    command = f"compare {tmp_path}/study -o {tmp_path}/run --causes os=why --time-unit years -j 1"
    command = [*command.split(), "-m", "auto", "--folds", "2", "--repeats", "1"]
    assert main(command) == 2 and "--cause from 'death', 'relapse'" in capsys.readouterr().err
    assert main([*command, "--cause", "relapse"]) == 0
    printed, page = capsys.readouterr(), (tmp_path / "run/report.html").read_text("utf-8")
    assert "(relapse)" in printed.out and "Observed" in printed.out
    page = page.replace("reverse Kaplan", "")  # the method for median follow-up
    assert "Aalen–Johansen" in page and "Kaplan" not in page and "warning" not in printed.err


PEER = CoxPHSurvivalAnalysis()
SWAPPING = GridSearchCV(Pipeline([("cox", sk.PenalizedCox())]), {"cox": [PEER]})


@pytest.mark.parametrize("evaluate", [sk.compare, sk.view_importance])
@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (make_pipeline(PEER), LATE, {}, "entry times, which CoxPHSurvivalAnalysis would ignore"),
        (SWAPPING, LATE, {}, "entry times, which CoxPHSurvivalAnalysis would ignore"),
        (FastSurvivalSVM(), CAUSES, {"cause": 1}, "competing causes, which FastSurv"),
        (PEER, Y, {"sample_weight": WEIGHT}, "does not take sample_weight"),
        ("auto", CAUSES, {}, "cause="),
        ("auto", CAUSES, {"cause": 3}, "Choose cause= from '1', '2'"),
        (CauseSpecific(sk.PenalizedCox()), CAUSES, {"cause": 2}, "predicts cause 1"),
    ],
)
def test_what_would_be_ignored_is_refused(evaluate, model, y, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(model, X, y, **options)
