"""BenefitCox, in simulated trials whose true benefit is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import sksurvomics as sk
from sksurvomics.heads import check_randomised


def trial(n=1500, modifier=0.6, treated_share=0.5, seed=0):
    """Return a trial in which gene 1 changes the hazard ratio, and both arms' true hazards."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 30))).add_prefix("rna__g")
    X["clinical__age"] = 60 + 10 * rng.normal(size=n)
    X["strata__site"] = rng.choice(["north", "south"], n)
    control = np.exp(0.5 * X.rna__g0 + 0.04 * (X.clinical__age - 60) - (X.strata__site == "north"))
    hazards = np.array([control, control * np.exp(-0.4 + modifier * X.rna__g1)])
    arm = (rng.random(n) < treated_share).astype(int)
    death, end = rng.exponential(1 / hazards[arm, np.arange(n)]), rng.uniform(0, 4, n)
    X["clinical__arm"] = np.array(["placebo", "drug"])[arm]
    return X, sk.make_outcome(death < end, np.minimum(death, end), time_unit="years"), hazards


@pytest.mark.parametrize("treated_share", [0.5, 0.7])
def test_benefit_matches_the_closed_form(treated_share, tmp_path):
    X, y, hazards = trial(treated_share=treated_share)
    X[["protein__a", "protein__b"]] = np.random.default_rng(1).normal(size=(len(X), 2))
    X.loc[::3, ["protein__a", "protein__b"]] = np.nan
    sk.save_model(clone(sk.BenefitCox("arm", "Placebo")).fit(X, y), tmp_path / "model.skops")
    model, new = sk.load_model(tmp_path / "model.skops"), X.drop(columns="clinical__arm")
    gains = {
        "rmst": np.diff((1 - np.exp(-1.5 * hazards)) / hazards, axis=0)[0],
        "survival": np.diff(np.exp(-1.5 * hazards), axis=0)[0],
    }
    for measure, truth in gains.items():
        found = model.predict_benefit(new, "18m", measure)
        assert np.abs(found - truth).mean() < 0.3 * truth.std()
    slope, average = np.polyfit(X.rna__g1, model.predict_log_hazard_ratio(new), 1)
    assert (slope, average) == pytest.approx((0.6, -0.4), abs=0.15)


def test_without_a_modifier_the_hazard_ratio_is_nearly_one_for_all_and_unshrunk():
    X, y, _ = trial(modifier=0)
    ratios = sk.BenefitCox("arm", "placebo").fit(X, y).predict_log_hazard_ratio(X)
    assert ratios.mean() == pytest.approx(-0.4, abs=0.1) and ratios.std() < 0.15


def test_it_is_searched_and_explained():
    X, y, _ = trial(600)
    search = GridSearchCV(sk.BenefitCox("arm", "placebo"), {"ties": ["efron", "breslow"]}, cv=2)
    model = search.fit(X, y).best_estimator_
    assert search.best_score_ > 0.6
    explained = sk.explain(model, X)
    total = explained.values.sum(axis=1) + explained.base_value
    np.testing.assert_allclose(total, model.predict(X), atol=1e-5)
    benefit = sk.explain(search, X.drop(columns="clinical__arm"), target="benefit")
    total = benefit.values.sum(axis=1) + benefit.base_value
    np.testing.assert_allclose(total, -model.predict_log_hazard_ratio(X), atol=1e-5)
    assert benefit.values.abs().mean().idxmax() == "rna__g1"
    assert np.corrcoef(benefit.values.rna__g1, X.rna__g1)[0, 1] < -0.9
    shifted = X.assign(rna__g1=X.rna__g1 + 0.5)[:50]
    from_zero = sk.explain(model, shifted, target="benefit", baseline={"rna": "zero"}).values
    assert (np.sign(from_zero.rna__g1) == -np.sign(shifted.rna__g1)).all()
    with pytest.raises(ValueError, match="'shap'"):
        sk.explain(model, X, method="shap", target="benefit")


def test_intervals_cover_the_true_survival():
    covered = []
    for seed in range(6):
        X, y, hazards = trial(600, seed=seed)
        model, truth = sk.BenefitCox("arm", "placebo").fit(X, y), np.exp(-hazards[1])
        lower, upper = sk.predict_interval(model, model.in_arm(X, True), [1])
        covered.append((lower[:, 0] < truth) & (truth < upper[:, 0]))
    assert np.mean(covered) > 0.9


def test_the_arm_is_never_filled_in_and_further_arms_are_left_out():
    X, y, _ = trial(400)
    two = sk.BenefitCox("arm", "placebo").fit(X[100:], y[100:])
    X.loc[:49, "clinical__arm"], X.loc[50:99, "clinical__arm"] = None, "surgery"
    with pytest.raises(ValueError, match="treated="):
        sk.BenefitCox("arm", "placebo").fit(X, y)
    with pytest.warns(UserWarning, match="Dropped 50"):
        model = sk.BenefitCox("arm", "placebo", "drug").fit(X, y)
    np.testing.assert_allclose(model.predict_benefit(X, 1), two.predict_benefit(X, 1))
    for rows in slice(0, 50), slice(50, 100):
        with pytest.raises(ValueError, match="one of the two arms"):
            model.predict(X[rows])
        with pytest.raises(ValueError, match="arm"):
            model.pipeline_.predict_survival_function(X[rows], times=[1])


@pytest.mark.parametrize("cause", ["age", "batch", "assay"])
def test_an_arm_that_the_data_predict_is_refused(cause):
    X, y, _ = trial(500)
    treated, genes = X.clinical__arm == "drug", X.filter(like="rna__").columns
    if cause == "age":
        X.loc[treated, "clinical__age"] -= 6
    elif cause == "batch":
        X.loc[treated, genes] += 0.2
    else:
        X.loc[treated & (X.index % 2 == 0), genes] = np.nan
    with pytest.raises(ValueError, match="no randomised comparison"):
        sk.BenefitCox("arm", "placebo").fit(X, y)


def test_allocation_may_differ_between_strata():
    X, y, _ = trial(800)
    kept = (
        (X.strata__site == "north") | (X.clinical__arm == "drug") | (X.index % 4 == 0)
    ).to_numpy()
    X.loc[X.strata__site == "north", "clinical__age"] += 10
    assert sk.BenefitCox("arm", "placebo").fit(X[kept], y[kept]).arms_ == ["placebo", "drug"]


def test_rare_calls_and_unequal_arms_are_no_sign_of_confounding():
    # All of a mutation's 15 carriers fall in the larger arm in one 4:1 trial of 30.
    arm = (np.arange(150) >= 30).astype(int)
    check_randomised(pd.DataFrame({"mutation__a": 1.0 * (np.arange(150) >= 135)}), arm)
    with pytest.raises(ValueError, match="no randomised comparison"):
        check_randomised(pd.DataFrame({"mutation__a": 1.0 * (np.arange(150) < 20)}), arm)
