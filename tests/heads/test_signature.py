import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk
from sksurvomics.core.views import ORIGIN

PLANTED = ["rna__g3", "rna__g40", "protein__p7"]


def simulate(n, seed):
    rng = np.random.default_rng(seed)
    names = [*(f"rna__g{j}" for j in range(150)), *(f"protein__p{j}" for j in range(20))]
    X = pd.DataFrame(rng.normal(size=(n, 170)), columns=names)
    X = X.assign(clinical__age=rng.normal(60, 10, n), strata__site=rng.choice(["a", "b"], n))
    risk = 0.7 * X[PLANTED].sum(axis=1) + 0.04 * X.clinical__age
    time = rng.exponential(np.exp(2.4 - risk - (X.strata__site == "a")))
    X["rna__g0"] += 5 * (X.strata__site == "a")  # tells the sites apart, and nothing else
    return X, sk.make_outcome(np.ones(n), time), risk


@pytest.fixture(scope="module")
def fitted():
    return sk.make_model("signature").set_params(cox__n_features=3).fit(*simulate(300, 0)[:2])


def test_the_planted_features_are_chosen_and_their_risk_is_calibrated(fitted):
    X, y, risk = simulate(1000, 1)
    assert set(fitted[-1].features_) == set(PLANTED)
    assert np.corrcoef(fitted.predict(X), risk)[0, 1] > 0.98
    slope = sk.calibration_slope(y, fitted.predict(X), strata=X.strata__site)
    assert slope.estimate == pytest.approx(1, abs=0.15)


def test_a_saved_signature_needs_only_its_own_features(fitted, tmp_path):
    X, y, _ = simulate(60, 1)
    own = X[[*PLANTED, "clinical__age", "strata__site"]]
    sk.save_model(fitted, tmp_path / "model.skops")
    loaded = sk.load_model(tmp_path / "model.skops")
    curves = [m.predict_survival_function(t, times=[1]) for m, t in ((fitted, X), (loaded, own))]
    np.testing.assert_array_equal(*curves)
    assert sk.concordance_scorer(loaded, own, y) == fitted.score(X, y)
    assert set(sk.align_features(loaded, X)) == set(own)
    values = sk.explain(loaded, X).values
    assert set(values.columns[values.any()]) == {*PLANTED, "clinical__age"}
    with pytest.raises(ValueError, match="lacks 'rna__g3'"):
        loaded.predict(own.drop(columns="rna__g3"))
    moved = own.assign(rna__g3=10 + 3 * own.rna__g3, rna__g40=own.rna__g40 - 7)
    assert np.corrcoef(sk.adapt(loaded, moved).predict(moved), fitted.predict(X))[0, 1] > 0.97


def test_combined_cohorts_entry_and_a_prior_work_together():
    cohorts = {}
    for k in range(2):
        X, y, _ = simulate(80, k)
        rna = (X.filter(like="rna__") * (1 + k) + 9 * k).rename(columns=lambda c: c[5:])
        ids = pd.Index([f"c{k}-{i}" for i in range(80)])
        table = pd.DataFrame(y, ids).assign(entry=y["time"] / 10).astype(float).add_prefix("os_")
        cohorts[f"cohort {k}"] = sk.Cohort({"rna": rna.set_axis(ids)}, table)
    X, y = sk.combine_cohorts(cohorts).to_xy("os")
    assert ORIGIN in X
    model = sk.SignatureCox(2, prior=sk.Prior({"g3": 1.0, "g40": 1.0})).fit(X, y)
    assert set(model.features_) == set(PLANTED[:2])
    assert model.prior_trust_["rna"] > 0.9


def test_size_and_stability_show_the_planted_features(fitted):
    X, y, _ = simulate(300, 0)
    sizes = sk.signature_sizes(fitted, X, y, [1, 3], cv=3, progress=False)
    assert sizes.n_features.tolist() == [0, 1, 3]
    assert (np.diff(sizes.c_index) > 0.02).all()
    frequency = sk.selection_frequency(sk.SignatureCox(5), X, y, n_resamples=7)
    assert (frequency[PLANTED] == 1).all()
    assert frequency.sum() == pytest.approx(5)


@pytest.mark.parametrize("weighted", [False, True])
def test_sizes_share_one_full_fit_in_a_fold_and_score_as_they_do_alone(monkeypatch, weighted):
    X, y, _ = simulate(150, 0)
    weight = np.linspace(1, 4, len(X)) if weighted else None
    options = {"cv": 2, "progress": False, "sample_weight": weight}
    alone = [sk.signature_sizes(sk.SignatureCox(), X, y, [size], **options) for size in (1, 3)]
    calls, fit_sizes = [], sk.SignatureCox.fit_sizes
    monkeypatch.setattr(sk.SignatureCox, "fit_sizes", lambda *a: calls.append(1) or fit_sizes(*a))
    together = sk.signature_sizes(sk.make_model("signature"), X, y, [1, 3], **options)
    assert len(calls) == 2
    np.testing.assert_allclose(together[1:], pd.concat([table[1:] for table in alone]))


def test_sequencing_depth_cancels_out_of_a_signature_on_counts():
    rng = np.random.default_rng(0)
    z = rng.normal(size=500)
    logs = 5 + np.outer(z, np.arange(150) < 20) / 2 + rng.normal(0, 0.4, (500, 150))
    mean = pd.DataFrame(np.exp(logs + rng.normal(0, 0.3, (500, 1)))).add_prefix("rna__g")
    y = sk.make_outcome(np.ones(300), rng.exponential(np.exp(-z[:300])))
    model = sk.make_model("signature").fit(mean[:300].round(), y)
    X, deeper = mean[300:].round(), (mean[300:] * rng.uniform(0.5, 2, (200, 1))).round()
    assert np.corrcoef(model.predict(X), z[300:])[0, 1] > 0.9
    np.testing.assert_allclose(model.predict(deeper), model.predict(X), atol=0.05)
    bias = rng.lognormal(0.5, 1, 150)
    X, deeper = ((t * bias).round().drop(columns=model[-1].features_[5]) for t in (X, deeper))
    adapted = sk.adapt(model, deeper).set_params(cox_scale__check=False)
    np.testing.assert_allclose(adapted.predict(deeper), adapted.predict(X), atol=0.1)


@pytest.mark.parametrize("level", [-1, 0, 1, 5])
def test_a_signature_does_not_rest_on_counts_near_zero(level):
    rng = np.random.default_rng(0)
    z, levels = (
        rng.normal(size=300),
        np.where(np.arange(100) % 2, level, level - 1 - 4 * (level > 1)),
    )
    logs = levels + np.outer(z, np.arange(100) < 30) / 2 + rng.normal(0, 0.4, (300, 100))
    X = pd.DataFrame(rng.poisson(np.exp(logs))).add_prefix("rna__g")
    y, model = sk.make_outcome(np.ones(300), rng.exponential(np.exp(-z))), sk.SignatureCox(10)
    if level < 5:
        with pytest.raises(ValueError, match="counts per million"):
            model.fit(X, y)
    else:  # other genes carry the same signal
        assert X[model.fit(X, y).features_].median().min() > 20
