"""Comparisons that leave out one cohort at a time."""

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sksurv.metrics import concordance_index_censored

import sksurvomics as sk
from sksurvomics.core.views import ORIGIN
from tests.data import codes, record_of

NAMES = ["north", "south", "east", "west"]


def cohorts(effect=1.0, n=90, seed=0):
    """Simulated cohorts that share a biology, each on a platform of its own."""
    rng, found = np.random.default_rng(seed), {}
    for k, name in enumerate(NAMES):
        ids = [f"{name}-{i}" for i in range(n)]
        factor, age = rng.normal(size=(2, n))
        rna = factor[:, None] * (np.arange(30) < 15) + rng.normal(size=(n, 30))
        time = rng.exponential(np.exp(k / 2 - effect * factor - 0.4 * age))
        end = rng.exponential(3 * np.exp(k / 2), n)
        views = {
            "rna": pd.DataFrame(rna * (k + 1) + rng.normal(0, 5, 30), ids).add_prefix("g"),
            "clinical": pd.DataFrame({"age": 60 + 10 * age}, ids),
        }
        outcomes = pd.DataFrame({"os_time": np.minimum(time, end), "os_event": time < end}, ids)
        found[name] = sk.Cohort(views, outcomes)
    return found


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, parts = tmp_path_factory.mktemp("run"), cohorts()
    return sk.compare(["auto"], sk.combine_cohorts(parts), output=folder), parts, folder


def test_each_cohort_is_scored_as_a_new_one(run):
    result, parts, _ = run
    rows = result.by_cohort.set_index(["model", "cohort"])
    assert list(rows.loc["auto"].index) == NAMES and result.baselines == ["clinical"]
    others = sk.combine_cohorts({name: parts[name] for name in NAMES[1:]})
    model, (X, y) = sk.make_model("auto").fit(*others.to_xy("os")), parts["north"].to_xy("os")
    expected = concordance_index_censored(y["event"], y["time"], sk.adapt(model, X).predict(X))[0]
    assert rows.c_index["auto", "north"] == pytest.approx(expected, abs=1e-3)
    gains = rows.c_index["auto"] - rows.c_index["clinical"]
    np.testing.assert_allclose(rows.delta_vs_clinical["auto"], gains)
    assert gains.min() < result.summary.delta_vs_clinical["auto"] < gains.max()
    assert result.summary.gain_established["auto"]
    assert codes(result)[:2] == ["information", "gain_established"]


def test_a_cohort_that_is_left_out_gets_the_numbers_of_validate(run):
    result, parts, _ = run
    training = sk.combine_cohorts({name: parts[name] for name in NAMES[1:]}).to_xy("os")
    model, times = sk.make_model("auto").fit(*training), list(result.horizons.values())
    alone = sk.validate(model, parts["north"], times=times, tau=result.design["tau"])
    assert "centred" in codes(alone)
    names = alone.summary.filter(regex="^(c_index|ci_|uno|auc|brier|calib|observed|hazard)").index
    row = result.by_cohort.set_index(["model", "cohort"]).loc["auto", "north"]
    assert alone.summary[names].notna().all()
    np.testing.assert_allclose(row[names].astype(float), alone.summary[names], rtol=5e-3)


def test_the_folder_and_the_page_have_the_cohorts(run):
    result, _, folder = run
    pd.testing.assert_frame_equal(sk.Comparison.load(folder).pooled, result.pooled)
    assert list(pd.read_csv(folder / "os" / "by_cohort.csv").cohort) == NAMES * 2
    page = result.to_html(folder / "page.html").read_text(encoding="utf-8")
    assert "Does it hold in each cohort?" in page and "west" in page and "Knapp" in page


def test_the_outcomes_of_the_held_out_cohort_do_not_change_its_risks(run):
    result, parts, _ = run
    X, y = sk.combine_cohorts(parts).to_xy("os")
    held = (X[ORIGIN] == "north").to_numpy()
    y[held] = y[held][::-1]
    risks = [r.predictions.query("fold == 0").risk for r in (result, sk.compare(["auto"], X, y))]
    np.testing.assert_array_equal(*risks)


def test_noise_gains_nothing():
    result = sk.compare(["auto"], sk.combine_cohorts(cohorts(effect=0)))
    assert abs(result.summary.delta_vs_clinical["auto"]) < 0.02
    assert not result.summary.gain_established.any()


def test_a_cohort_without_clinical_data_does_not_inflate_the_gain(tmp_path):
    parts = cohorts()
    parts["west"] = sk.Cohort({"rna": parts["west"].views["rna"]}, parts["west"].outcomes)
    result = sk.compare(["auto"], sk.combine_cohorts(parts))
    west = result.by_cohort.query("cohort == 'west'").set_index("model").c_index
    assert west["auto"] > 0.6 and np.isnan(west["clinical"])
    assert set(result.pooled.n_cohorts) == {3} and "no score in 'west'" in result.verdict()
    assert result.horizon_scores.groupby("horizon").observed_survival.nunique().max() == 1
    assert "no score in" in result.to_html(tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_copy_in_a_second_cohort_is_never_on_both_sides():
    parts = cohorts()
    north, south = parts["north"], parts["south"]
    views = {v: pd.concat([south.views[v], north.views[v][:5]]) for v in south.views}
    parts["south"] = sk.Cohort(views, pd.concat([south.outcomes, north.outcomes[:5]]))
    result = sk.compare(["auto"], sk.combine_cohorts(parts))
    assert result.by_cohort.query("model == 'auto'").n_patients.sum() == 360


def test_folds_within_the_cohorts_can_still_be_asked_for(run):
    result = sk.compare(["auto"], sk.combine_cohorts(run[1]), cv=3)
    assert result.by_cohort.empty and result.design["kind"] == "cross-validation"


def test_equally_good_risks_are_rarely_told_apart_when_cohorts_differ():
    rng, rejected, rows = np.random.default_rng(0), 0, np.arange(400)
    for _ in range(150):
        truth = rng.normal(size=400)
        y = sk.make_outcome(rng.random(400) < 0.7, rng.exponential(np.exp(-truth)))
        noise = np.repeat(rng.lognormal(0, 0.4, (2, 5)), 80, axis=1) * rng.normal(size=(2, 400))
        risks = {name: [truth + own] * 5 for name, own in zip("ab", noise, strict=True)}
        rejected += record_of(y, np.split(rows, 5), risks, "vwxyz").gain("a", "b").p_value < 0.05
    assert rejected <= 12


def test_a_cluster_gives_the_same_numbers_with_a_prior(assert_same):
    prior = sk.Prior(pd.DataFrame({"z": np.arange(30) < 15}, dtype=float).rename("g{}".format))
    models, both = {"auto": sk.make_model("auto", prior=prior)}, sk.combine_cohorts(cohorts())
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=1, **options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        result = sk.compare(models, both)
    assert_same(result, sk.compare(models, both))
    assert len(result.by_cohort) == 8 and result.failures.empty


def test_explaining_the_leader_keeps_groups_together(monkeypatch):
    X, y = sk.make_cohort(90, {"rna": ("continuous", 5)}, missing=0, random_state=0).to_xy("os")
    result = sk.compare(["linear-cox"], X, y, cv=3, groups=np.arange(90) // 3)
    monkeypatch.setattr(sk, "view_importance", lambda *_, groups, **__: groups)
    assert result.explain(X, y)["importance"] == (np.arange(90) // 3).tolist()
