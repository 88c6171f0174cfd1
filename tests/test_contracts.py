"""The data contracts, on every public estimator."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import Pipeline

from sksurvomics import (
    PenalizedCox,
    SignatureCox,
    ViewScaler,
    concordance_index,
    concordance_scorer,
    make_cohort,
)
from sksurvomics.core.outcome import make_outcome
from tests.estimators import CLASSES, quick

VIEWS = {"rna": ("count", 12), "protein": ("continuous", 6), "mutation": ("binary", 1)}
RAW, Y = make_cohort(90, VIEWS, omics_effect=1.5, random_state=0).to_xy("os", strata="sex")
X = ViewScaler().fit_transform(RAW)
HEADS = [cls for cls in CLASSES if hasattr(cls, "predict")]
TRANSFORMERS = [cls for cls in CLASSES if hasattr(cls, "transform")]
CLOSE = {"rtol": 1e-4, "atol": 1e-4}

every = pytest.mark.parametrize("cls", CLASSES)


def output(estimator, X):
    if hasattr(estimator, "predict"):
        return estimator.predict(X)
    return estimator.transform(X).drop(columns="strata__sex").to_numpy(float)


def columns(view):
    return [column for column in X if column.startswith(view)]


def test_the_search_finds_the_estimators():
    assert len(CLASSES) >= 15 and len(HEADS) >= 6


@every
def test_clone_refit_and_pickle(cls):
    before, generators = X.copy(), (torch.get_rng_state(), np.random.get_state()[1].copy())
    model = quick(cls).fit(X, Y)
    expected = output(model, X)
    with pytest.raises(NotFittedError):
        output(clone(model), X)
    stored = pickle.dumps(model)
    np.testing.assert_array_equal(output(pickle.loads(stored), X), expected)
    model.fit(X.drop(columns=columns("mutation"))[:60], Y[:60]).fit(X, Y)
    np.testing.assert_array_equal(output(model, X), expected)
    pd.testing.assert_frame_equal(X, before)
    assert torch.equal(torch.get_rng_state(), generators[0])
    np.testing.assert_array_equal(np.random.get_state()[1], generators[1])
    row = X[columns("rna")].dropna().to_numpy()[0]
    for secret in (
        b"SIM-000",
        row[:4].tobytes(),
        row[:4].astype(float).tobytes(),
        Y["time"][:6].tobytes(),
    ):
        assert secret not in stored


@every
def test_order_batch_and_time_unit_do_not_matter(cls):
    model, rows = quick(cls).fit(X, Y), np.random.default_rng(0).permutation(len(X))
    expected = output(model, X)
    np.testing.assert_allclose(output(model, X.iloc[rows, ::-1]), expected[rows], **CLOSE)
    np.testing.assert_allclose(output(model, X[3:4]), expected[3:4], **CLOSE)
    years = make_outcome(Y["event"], Y["time"] / 365.25)
    np.testing.assert_allclose(
        output(quick(cls).fit(X.iloc[rows], years[rows]), X), expected, **CLOSE
    )


@every
def test_number_types_agree(cls):
    whole = (X.drop(columns="strata__sex").fillna(0) * 2).round().assign(strata__sex=0)
    first, *others = (
        output(quick(cls).fit(whole.astype(t), Y), whole.astype(t)) for t in ("f4", "f8", "i8")
    )
    for other in others:
        np.testing.assert_allclose(other, first, **CLOSE)


@pytest.mark.parametrize("cls", [c for c in CLASSES if c in HEADS or hasattr(c, "transform_views")])
def test_missing_views_give_finite_results_and_scattered_nan_is_refused(cls):
    train, new = X.copy(), X[:4].copy()
    train[columns("mutation")] = np.float32("nan")
    train.loc[train.index[:3], columns("clinical")] = np.nan
    new[columns(("rna", "protein", "mutation"))] = np.float32("nan")
    model = quick(cls).fit(train, Y)
    assert np.isfinite(output(model, pd.concat([X, new]))).all()
    if cls in HEADS:
        assert np.isfinite(model.predict(train)).all()
    for call in lambda X: output(model, X), lambda X: quick(cls).fit(X, Y):
        if cls is not SignatureCox:  # it scales, and so imputes, by itself
            with pytest.raises(ValueError, match=r"scattered NaN in 'rna__RNA1'.*ViewScaler"):
                call(X.assign(rna__RNA1=np.nan))
        with pytest.raises(ValueError, match="infinite values in 'rna__RNA1'"):
            call(X.assign(rna__RNA1=np.inf))


@pytest.mark.parametrize(
    "cls", [c for c in CLASSES if c is not SignatureCox]
)  # it needs only a few
def test_other_columns_are_refused(cls):
    with pytest.raises(
        ValueError, match=r"Missing: 'rna__RNA1'.*Unseen: 'rna__new'.*align_features"
    ):
        output(quick(cls).fit(X, Y), X.rename(columns={"rna__RNA1": "rna__new"}))
    with pytest.raises(ValueError, match="bare ones: 'age'"):
        quick(cls).fit(X.assign(age=1.0), Y)


@pytest.mark.parametrize("cls", HEADS)
def test_bad_outcomes_are_refused(cls):
    def outcome(event=Y["event"], time=Y["time"]):
        return np.rec.fromarrays([event, time])

    cases = {
        "negative": outcome(time=Y["time"] - 100),
        "missing": outcome(time=np.where(Y["event"], np.nan, 1)),
        "infinite": outcome(time=np.where(Y["event"], np.inf, 1)),
        "holds '1', '2'": outcome(event=Y["event"] + 1),
        "no events": outcome(event=np.zeros(len(Y), bool)),
        "structured array": Y["time"],
        "must match": Y[1:],
    }
    if cls.__name__ == "CauseSpecific":  # choosing it says that these are causes
        del cases["holds '1', '2'"]
    for message, y in cases.items():
        with pytest.raises(ValueError, match=message):
            quick(cls).fit(X, y)


@pytest.mark.parametrize("cls", HEADS)
def test_risk_score_and_curves_agree(cls):
    y = make_outcome(Y["event"], Y["time"] - Y["time"].min())  # time 0 is valid
    model = quick(cls).fit(X, y, sample_weight=np.arange(len(y)) % 3)
    risk, times = model.predict(X), [0, 200, 700]
    assert model.score(X, y) == concordance_index(y, risk, strata=X["strata__sex"]) > 0.55
    survival = model.predict_survival_function(X, times=times)
    hazard = model.predict_cumulative_hazard_function(X, times=times)
    assert survival.shape == (len(X), 3) and (np.diff(survival) <= 0).all()
    np.testing.assert_allclose(survival, np.exp(-hazard))
    np.testing.assert_allclose([s(times) for s in model.predict_survival_function(X)], survival)
    men = (X["strata__sex"] == "male").to_numpy()
    assert np.ptp(np.log(hazard[men, 2]) - risk[men]) < 1e-9
    assert (model.predict_restricted_mean_survival_time(X, 700) <= 700).all()
    assert (model.predict_median_survival_time(X) <= 700).tolist() == (
        survival[:, 2] <= 0.5
    ).tolist()


@pytest.mark.parametrize("cls", TRANSFORMERS)
def test_transformers_mirror_their_input_and_pass_reserved_views(cls):
    model = quick(cls)
    out = model.fit_transform(X, Y)
    pd.testing.assert_frame_equal(out, model.transform(X))
    assert list(out) == list(model.get_feature_names_out())
    kept = columns("strata" if cls is ViewScaler else ("clinical", "strata"))
    pd.testing.assert_frame_equal(out[kept], X[kept])
    array = X[columns(("rna", "protein"))].to_numpy()
    model.set_params(views={"rna": slice(0, 12), "protein": slice(12, None)})
    assert isinstance(model.fit_transform(array, Y), np.ndarray)


@pytest.mark.xdist_group("processes")  # one worker, so that joblib starts its processes once
@every
def test_parallel_and_cached_pipelines_give_the_serial_scores(cls, tmp_path):
    steps = [("scale", ViewScaler()), ("step", quick(cls))]
    steps += [] if cls in HEADS else [("cox", PenalizedCox())]
    options = {"cv": KFold(2), "scoring": concordance_scorer, "error_score": "raise"}
    serial = cross_val_score(Pipeline(steps), RAW, Y, **options)
    np.testing.assert_array_equal(
        cross_val_score(Pipeline(steps), RAW, Y, n_jobs=2, **options), serial
    )
    for _ in range(2):
        cached = Pipeline(steps, memory=str(tmp_path))
        np.testing.assert_array_equal(cross_val_score(cached, RAW, Y, **options), serial)


def test_linear_path_in_a_fresh_process_has_curves_and_no_heavy_imports():
    program = """
import sys, sksurvomics as sk
assert not {"numpy", "pandas", "sklearn"} & set(sys.modules)
X, y = sk.make_cohort(60, random_state=0).to_xy("os")
for name in "linear-cox", "auto":
    assert sk.make_model(name).fit(X, y).predict_survival_function(X, times=[9]).shape == (60, 1)
assert not {"torch", "matplotlib", "lifelines"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
