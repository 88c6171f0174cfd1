"""Inputs on which survival software often fails, on every estimator that they can reach."""

import numpy as np
import pandas as pd
import pytest

from sksurvomics.core.outcome import make_outcome
from sksurvomics.heads import BeyondFollowUpWarning
from tests.data import X1, X2, Y, regression
from tests.estimators import CLASSES, quick

HEADS = [cls for cls in CLASSES if hasattr(cls, "predict")]
every_head = pytest.mark.parametrize("cls", HEADS)


def trained(cls):
    """Build an estimator that is quick, but trains for long enough to learn."""
    estimator = quick(cls)
    if "max_epochs" in estimator.get_params():
        estimator.set_params(max_epochs=40, lr=0.02, burn_in=0)
    return estimator


@every_head
@pytest.mark.parametrize("view", ["clinical", "rna"])
def test_a_separating_feature_gives_finite_risks_in_the_right_order(cls, view):
    X, y = (
        pd.DataFrame({f"{view}__x": [1.0] * 10 + [0.0] * 10}),
        make_outcome(np.ones(20), range(1, 21)),
    )
    risk = trained(cls).fit(X, y).predict(X)
    assert 0 < risk[0] - risk[-1] < 50


@every_head
def test_noise_far_wider_than_it_is_tall_gives_finite_curves(cls):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 500)), make_outcome(np.arange(30) % 3 > 0, rng.exponential(size=30))
    survival = trained(cls).fit(X, y).predict_survival_function(X[::-1] * 3, times=[0.5])
    assert ((survival >= 0) & (survival <= 1)).all()


@pytest.mark.parametrize("cls", CLASSES)
def test_constant_columns_and_a_constant_view_are_harmless(cls):
    X, y = regression(60)
    X = X.assign(a__flat=5.0, b__x=X["a__0"] * 2 + 1, c__flat=0.0, clinical__flat=1.0)
    X["b__once"] = np.arange(60) == 0  # constant in some inner training folds
    model = trained(cls).fit(X.astype(float), y)
    new = X.astype(float).assign(c__flat=1.0)
    output = model.predict(new) if cls in HEADS else model.transform(new).to_numpy(float)
    assert np.isfinite(output).all()
    if hasattr(model, "coef_"):
        assert not model.coef_[X.columns.str.endswith("flat")].any()


@every_head
def test_curves_are_one_before_the_first_event_and_hold_after_the_last_time(cls):
    X = pd.DataFrame({"clinical__x": X1, "rna__z": X2})
    model = trained(cls).fit(X, Y)
    with pytest.warns(BeyondFollowUpWarning, match="12"):
        survival = model.predict_survival_function(X, times=[0, 1, 2, 12, 20])
    assert (survival[:, :2] == 1).all() and (survival[:, 2] < 1).all()
    assert (survival[:, 3] == survival[:, 4]).all()


@every_head
def test_a_higher_prediction_means_an_earlier_event_in_new_patients(cls):
    X, y = regression(300)
    X -= 2
    assert trained(cls).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.6


@every_head
def test_the_status_may_be_any_type_of_number(cls):
    X, y = regression(40)
    first, *others = (
        quick(cls).fit(X, np.rec.fromarrays([y["event"].astype(kind), y["time"]])).predict(X)
        for kind in (bool, int, float)
    )
    np.testing.assert_array_equal(others, [first, first])


@every_head
def test_two_events_among_64_patients(cls):
    X, y = regression(64)
    y["event"] = np.arange(64) < 2
    assert np.isfinite(trained(cls).fit(X, y).predict(X)).all()
