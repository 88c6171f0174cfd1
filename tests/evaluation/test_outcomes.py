"""Every function that takes an outcome reads it alike, and none lets it in as a feature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sksurvomics as sk
from sksurvomics.model_selection import pairwise_permutation_tests

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 2)), columns=["rna__a", "cnv__b"])
EVENT, TIME = np.arange(40) % 3 > 0, RNG.integers(1, 30, 40)
RISK, SURVIVAL = X.rna__a, RNG.random((40, 2))


def outcome(event=EVENT, time=TIME):
    return np.rec.fromarrays([event, time], names=["status", "days"])


def scorer(metric):
    return lambda y: sk.make_survival_scorer(metric)(sk.PenalizedCox().fit(X, outcome()), X, y)


SCORERS = ["concordance", "uno", "auc", "brier", "integrated_brier", "calibration"]
CALLS = {
    "concordance_index": lambda y: sk.concordance_index(y, RISK),
    "uno_concordance": lambda y: sk.uno_concordance(y, RISK),
    "cumulative_auc": lambda y: sk.cumulative_auc(y, RISK, 10),
    "brier_score": lambda y: sk.brier_score(y, SURVIVAL, [5, 10]),
    "integrated_brier_score": lambda y: sk.integrated_brier_score(y, SURVIVAL, [5, 10]),
    "calibration_curve": lambda y: sk.calibration_curve(y, SURVIVAL[:, 0], 10),
    "y_train": lambda y: sk.uno_concordance(outcome(), RISK, y_train=y),
    **{f"{metric} scorer": scorer(metric) for metric in SCORERS},
    "permutation_test": lambda y: sk.permutation_test(y, RISK, X.cnv__b, 50, 0).pvalue,
    "pairwise": lambda y: pairwise_permutation_tests(y, X, 50, 0),
    "bootstrap": lambda y: sk.bootstrap_concordance(y, RISK, 20, random_state=0).samples,
    "folds": lambda y: next(sk.RepeatedSurvivalKFold(2, 1, 0).split(X, y))[1],
    "compare": lambda y: sk.compare(sk.PenalizedCox(), X, y, 2).scores.c_index,
    "view_importance": lambda y: sk.view_importance(sk.PenalizedCox(), X, y, 2),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_numeric_status_is_a_flag_not_a_position(name):
    expected = CALLS[name](outcome())
    for dtype in int, float:
        assert_array_equal(CALLS[name](outcome(EVENT.astype(dtype))), expected)


@pytest.mark.parametrize("name", CALLS)
def test_other_codings_and_impossible_times_are_refused(name):
    codings = [np.where(EVENT, "1:DECEASED", "0:LIVING"), np.r_[np.nan, EVENT[1:]]]
    if name != "folds":  # they balance 1 and 2 as two causes, and leave their meaning to the model
        codings.append(EVENT + 1)
    for event in codings:
        with pytest.raises(ValueError, match=r"'status' of y must be 1 \(event\) or 0"):
            CALLS[name](outcome(event))
    for first in -1, np.nan, np.inf:
        with pytest.raises(ValueError, match="time field 'days'"):
            CALLS[name](outcome(time=np.r_[first, TIME[1:]]))


@pytest.mark.parametrize("evaluate", [sk.compare, sk.view_importance])
@pytest.mark.parametrize(
    ("column", "copy"),
    [
        ("clinical__a", lambda event, time: (time / 30.4).round(1)),
        ("clinical__b", lambda event, time: np.where(event, "dead", "alive")),
        ("clinical__pfs_months", lambda event, time: time[::-1]),
        ("rna__c", lambda event, time: np.log1p(time)),
        ("strange__d", lambda event, time: pd.array(event)),
    ],
)
def test_a_copy_of_the_outcome_is_named(xy, evaluate, column, copy):
    X, y = xy
    X[column] = copy(y["event"], y["time"])
    with pytest.raises(ValueError, match=f"time or status in '{column}', so"):
        evaluate("linear-cox", X, y)


@pytest.mark.parametrize("dtype", [np.float32, int, object])
def test_a_copy_is_found_in_a_wide_table_without_views(xy, dtype):
    y = xy[1]
    wide = np.random.default_rng(0).poisson(3, (len(y), 200)).astype(dtype)
    wide[:, 7] = y["time"]
    with pytest.raises(ValueError, match="in 'x7', so"):
        sk.compare("linear-cox", wide, y)
    with pytest.raises(ValueError, match="in '7', so"):
        sk.compare("linear-cox", pd.DataFrame(wide).assign(sex=xy[0].clinical__sex.to_numpy()), y)


def test_two_columns_that_give_the_time_away_together_are_refused(xy):
    X, y = xy
    X["clinical__later_age"] = X.clinical__age + y["time"] / 365.25
    with pytest.raises(ValueError, match="in 'clinical__later_age', so"):
        sk.compare([], X, y)


def test_strong_predictors_and_repeated_patients_raise_no_alarm():
    rng = np.random.default_rng(0)
    risk = 3 * rng.normal(size=60)
    death, end = rng.exponential(np.exp(-risk)), rng.uniform(1, 2, 60)
    honest = pd.DataFrame({"clinical__score": risk, "clinical__high": risk > 0, "rna__EFS": -risk})
    y, rows = outcome(death < end, np.minimum(death, end)), np.repeat(np.arange(60), 3)
    result = sk.compare([], honest.iloc[rows], y[rows], cv=2, groups=rows)
    assert result.summary.c_index["clinical"] > 0.85
