"""Omics gets credit only for what omics adds. All cohorts here are simulated."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sksurvomics as sk


def simulate(risk_of, n=300, seed=0):
    rng = np.random.default_rng(seed)
    columns = ["clinical__age", "clinical__size", *(f"rna__{j}" for j in range(5))]
    X = pd.DataFrame(rng.normal(size=(n, 7)), columns=columns)
    time, end = rng.exponential(np.exp(-risk_of(X))), rng.exponential(3, n)
    return X, sk.make_outcome(time < end, np.minimum(time, end))


def waves(X):
    """An effect of age that no preset can follow."""
    return 1.5 * np.sign(np.sin(12 * X.clinical__age))


def knowing_the_waves(*steps):
    add = FunctionTransformer(lambda X: X.assign(clinical__waves=waves(X)))
    return make_pipeline(add, *steps, sk.PenalizedCox())


def test_a_curved_effect_of_age_is_not_credited_to_noise():
    X, y = simulate(lambda X: X.clinical__age**2)
    result = sk.compare(["auto", "clinical"], X, y, cv=3)
    assert result.summary.c_index["clinical"] > 0.68
    assert result.summary.delta_vs_clinical["auto"] < 0.005
    assert "The omics is not shown to hold information" in result.verdict()

    own = sk.compare({"auto": "auto", "clinical": sk.make_model("clinical")}, X, y, cv=3)
    assert own.summary.p_vs_clinical["auto"] < 0.001 and not own.summary.gain_established.any()
    assert "cannot be credited" in own.verdict() and "a model of your own" in own.verdict()


def test_the_baselines_follow_the_auto_preset(xy, monkeypatch):
    steps = [("scale", sk.ViewScaler()), ("cox", sk.PenalizedCox(7))]
    monkeypatch.setattr("sksurvomics.evaluation._models.make_model", lambda _: Pipeline(steps))
    for described in sk.compare([], *xy, cv=2).models.values():
        assert described["steps"][-1][1]["alpha"] == 7


def test_a_model_that_ignores_informative_omics_has_no_gain():
    X, y = simulate(lambda X: waves(X) + 0.5 * X.rna__0)
    result = sk.compare({"m": knowing_the_waves(sk.SelectViews("clinical"))}, X, y, cv=3)
    row = result.summary.loc["m"]
    assert result.omics_information == "shown" and row.p_vs_clinical < 0.001
    assert row.loss_if_omics_shuffled == 0 and not row.gain_established
    assert "does no worse when the omics is shuffled" in result.verdict()
    assert "most of its lead" in sk.compare({"m": knowing_the_waves()}, X, y, cv=3).verdict()


def test_too_few_events_to_tell():
    X, y = simulate(lambda X: 2 * X.rna__0, n=60)
    y["event"][np.flatnonzero(y["event"])[8:]] = False
    result = sk.compare(sk.PenalizedCox(), X, y, cv=2)
    assert result.added_value.pvalue.isna().all() and not result.summary.gain_established.any()
    assert result.verdict().startswith("There are too few events to tell")


def test_a_batch_effect_of_a_few_sites_is_not_information():
    site = np.arange(300) % 4
    X, y = simulate(lambda X: 0.6 * site)
    X = X.assign(**{name: X[name] + site for name in X.filter(like="rna")})
    assert sk.added_value(X, y).pvalue["all"] < 0.001
    assert sk.compare([], X, y, cv=2, groups=site).omics_information == "not shown"


@pytest.mark.parametrize("cv", [3, [(range(300), range(300, 600))]])
@pytest.mark.parametrize("by", ["id", "groups"])
def test_copies_of_patients_add_no_evidence(by, cv):
    X, y = simulate(lambda X: 0.5 * X.clinical__age + 0.15 * X.rna__0, n=200)
    rows = np.repeat(np.arange(200), 3)
    copies = X.iloc[rows] if by == "id" else X.iloc[rows].reset_index(drop=True)
    many = sk.compare(sk.PenalizedCox(), copies, y[rows], cv, groups=None if by == "id" else rows)
    once = sk.compare(sk.PenalizedCox(), X, y, cv if cv == 3 else [(range(100), range(100, 200))])
    widths = [(r.summary.ci_upper - r.summary.ci_lower)["PenalizedCox"] for r in (many, once)]
    assert widths[0] == pytest.approx(widths[1], rel=0.25)
    assert many.added_value.statistic["rna"] < once.added_value.statistic["rna"] + 1
    assert many.cohort["n_patients"] == (200 if by == "id" else 600)


def test_copies_under_other_ids_stay_in_one_fold():
    X, y = simulate(lambda X: X.clinical__age, n=60)
    rows = np.repeat(np.arange(60), 2)
    with pytest.warns(UserWarning, match="60 row.*kept in one fold"):
        result = sk.compare([], X.iloc[rows].reset_index(drop=True), y[rows], cv=2)
    assert (result.predictions.groupby("time").fold.nunique() == 1).all()
