import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk


def simulate(rng, sparse):
    Z, age = rng.normal(size=(400, 80)), rng.normal(size=400)
    signal = Z[:, :3].sum(axis=1) / np.sqrt(3) if sparse else Z.sum(axis=1) / np.sqrt(80)
    rate = np.exp(0.5 * age + 0.7 * signal)
    X = pd.DataFrame(Z).add_prefix("protein__").assign(clinical__age=age)
    death, end = rng.exponential(1 / rate), rng.exponential(size=400)
    return X, sk.make_outcome(death < end, np.minimum(death, end)), np.exp(-0.3 * rate)


@pytest.mark.parametrize("preset", ["auto", "multiview-cox"])
@pytest.mark.parametrize("sparse", [False, True])
def test_intervals_hold_the_true_survival(preset, sparse):
    rng, held = np.random.default_rng(0), []
    for _ in range(12):
        X, y, truth = simulate(rng, sparse)
        lower, upper = sk.predict_interval(
            sk.make_model(preset).fit(X[:300], y[:300]), X[300:], [0.3]
        )
        held.append((lower[:, 0] <= truth[300:]) & (truth[300:] <= upper[:, 0]))
    assert 0.9 <= np.mean(held) <= 0.98


@pytest.mark.parametrize("preset", ["auto", "clinical", "linear-cox"])
def test_intervals_surround_the_prediction_and_survive_saving(preset, cohort, tmp_path):
    X, y = cohort.to_xy("os", strata="sex")
    model, times = sk.make_model(preset).fit(X, y), [0, 365, 1000]
    sk.save_model(model, tmp_path / "model.skops")
    wide = sk.predict_interval(sk.load_model(tmp_path / "model.skops"), X, times)
    narrow = sk.predict_interval(model, X, times, level=0.5)
    nested = [
        wide[0],
        narrow[0],
        model.predict_survival_function(X, times=times),
        narrow[1],
        wide[1],
    ]
    assert (np.diff(nested, axis=0)[..., 1:] > 0).all()
    assert (np.array(nested)[..., 0] == 1).all()


def test_other_models_say_that_they_have_none(cohort):
    X, y = cohort.to_xy("os")
    lasso = sk.make_model("linear-cox").set_params(cox__l1_ratio=1, cox__n_alphas=3)
    screened = sk.make_model("auto")
    screened.steps.insert(1, ("screen", sk.CoxScreen(3)))
    network = sk.make_model("deep-cox").set_params(cox__max_epochs=1)
    for model in lasso, screened, network:
        with pytest.raises(ValueError, match="no intervals"):
            sk.predict_interval(model.fit(X, y), X, [365])


@pytest.mark.parametrize("head", [sk.AdaptiveCox(), sk.PenalizedCox()])
def test_a_saved_head_holds_no_censored_time_and_no_rare_assay(head, tmp_path):
    rng = np.random.default_rng(0)
    X, y, _ = simulate(rng, False)
    X = X.assign(strata__site=rng.integers(5, size=400), rare__a=np.nan)
    X.loc[0, "rare__a"] = 0.123456
    sk.save_model(head.fit(X, y), tmp_path / "model.skops")
    with zipfile.ZipFile(tmp_path / "model.skops") as file:
        arrays = [np.load(io.BytesIO(file.read(n))) for n in file.namelist() if n.endswith(".npy")]
    stored = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
    assert np.isin(y["time"][y["event"]], stored).all()
    censored = y["time"][~y["event"] & (y["time"] < y["time"].max())]
    assert not np.isin([*censored, 0.123456], stored).any()
