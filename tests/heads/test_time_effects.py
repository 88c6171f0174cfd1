import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk


def simulate(early, late, n=1200, seed=0):
    """Simulate a marker with one log hazard ratio before time 0.5, and another after it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("protein__")
    X = X.assign(clinical__marker=rng.normal(size=n), clinical__age=rng.normal(size=n))
    first, second = (np.exp(b * X.clinical__marker + 0.5 * X.clinical__age) for b in (early, late))
    draw = rng.exponential(size=n)
    time = np.where(draw < first / 2, draw / first, 0.5 + (draw - first / 2) / second)
    truth = np.exp(-np.column_stack([0.25 * first, 0.5 * first + second]))
    return X, sk.make_outcome(time < 3, np.minimum(time, 3)), truth


@pytest.fixture(scope="module")
def changing():
    X, y, truth = simulate(1.0, -0.5)
    return sk.make_model("auto").fit(X, y), X, y, truth


def test_curves_follow_an_effect_that_reverses(changing, tmp_path):
    model, X, y, truth = changing
    fixed = sk.make_model("auto").set_params(cox__time_varying=False).fit(X, y)
    sk.save_model(model, tmp_path / "model.skops")
    models = sk.load_model(tmp_path / "model.skops"), fixed
    errors = [
        np.abs(m.predict_survival_function(X, times=[0.25, 1.5]) - truth).mean() for m in models
    ]
    assert errors[0] < 0.035 < 0.5 * errors[1]
    np.testing.assert_array_equal(model.predict(X), fixed.predict(X))


def test_the_change_is_shown_and_explained(changing):
    model, X, _, _ = changing
    effects = sk.time_effects(model, X).groupby("term").log_hazard_ratio
    assert effects.first()["marker"] == pytest.approx(1.0, abs=0.25)
    assert effects.last()["marker"] < 0
    assert effects.std()["age"] < 0.15
    hazard = np.diff(model.predict_cumulative_hazard_function(X, times=[2.0, 2.5]))[:, 0]
    gap = np.log(hazard) - sk.explain(model, X, time=2.2).values.sum(axis=1)
    assert np.ptp(gap) < 1e-4


def test_proportional_hazards_get_no_such_term():
    models = [sk.make_model("auto").fit(*simulate(0.7, 0.7, 400, seed)[:2]) for seed in range(8)]
    assert sum(len(model[-1].baseline_.cuts) > 0 for model in models) <= 1


def test_the_hazards_test_takes_any_models_risk():
    for late, drifts in (1.0, False), (-0.5, True):
        X, y, _ = simulate(1.0, late)
        model = sk.make_model("multiview-cox").fit(X[:600], y[:600])
        found = sk.check_proportional_hazards(model, X[600:], y[600:])
        assert (found.p_value["risk"] < 0.01) == drifts


def test_the_hazards_test_does_not_depend_on_how_follow_up_is_cut_into_rows():
    X, y, _ = simulate(1.0, 0.3, 200)
    model, half = sk.PenalizedCox(0).fit(X, y), y["time"] / 2
    rows = sk.make_outcome(
        np.r_[0 * half, y["event"]], np.r_[half, y["time"]], np.r_[0 * half, half]
    )
    tests = (
        model.check_proportional_hazards(X, y),
        model.check_proportional_hazards(pd.concat([X, X]), rows),
    )
    pd.testing.assert_frame_equal(*tests)


@pytest.mark.parametrize("preset", ["auto", "clinical", "deep-cox"])
def test_recalibration_recovers_another_baseline_and_slope(preset):
    X, y, _ = simulate(1.0, 1.0, 400)
    model = sk.make_model(preset, random_state=0).fit(X, y)
    new, before = simulate(1.0, 1.0, 3000, seed=1)[0], model.predict(X)
    rate = 0.02 * np.exp(0.5 * model.predict(new))
    time = np.random.default_rng(1).exponential(1 / rate)
    updated = sk.recalibrate(model, new, sk.make_outcome(np.ones(3000), time, time_unit="months"))
    assert updated[-1].recalibration_slope_ == pytest.approx(0.5, abs=0.04)
    assert updated[-1].time_unit_ == "months"
    survival = updated.predict_survival_function(new, times=[30])[:, 0]
    assert np.abs(survival - np.exp(-30 * rate)).mean() < 0.015
    assert sk.explain(updated, new[:20]).completeness_gap < 0.05
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(ValueError, match="no intervals"):
        sk.predict_interval(updated, new, [30])
