import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import metrics as peer
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

from sksurvomics import (
    PenalizedCox,
    brier_score,
    concordance_index,
    concordance_scorer,
    cumulative_auc,
    make_outcome,
    make_survival_scorer,
)
from sksurvomics.metrics import predict_survival

METRICS = ["concordance", "uno", "auc", "brier", "integrated_brier", "calibration"]
SCORING = {name: make_survival_scorer(name) for name in METRICS}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 3)), columns=["rna__a", "rna__b", "rna__c"])
    death, censoring = rng.exponential(np.exp(-1.5 * X.rna__a)), rng.uniform(0, 5, 150)
    return X, Surv.from_arrays(death < censoring, np.minimum(death, censoring))


def test_every_scorer_at_once_for_our_models_and_scikit_survivals(data):
    ours, theirs = (
        cross_validate(make_pipeline(StandardScaler(), head), *data, cv=3, scoring=SCORING)
        for head in (PenalizedCox(0, ties="breslow"), CoxPHSurvivalAnalysis())
    )
    for name in METRICS:
        assert_allclose(ours[f"test_{name}"], theirs[f"test_{name}"], atol=1e-5, equal_nan=False)


def test_higher_is_better_for_every_scorer(data):
    search = GridSearchCV(PenalizedCox(l1_ratio=1), {"alpha": [10, 0.01]}, cv=2, scoring=SCORING)
    search.set_params(refit="brier").fit(*data)
    for name in METRICS[:-1]:  # a constant prediction is well calibrated
        assert search.cv_results_[f"rank_test_{name}"].tolist() == [2, 1]
    assert SCORING["brier"](search, *data) == SCORING["brier"](search.best_estimator_, *data)


def test_scorers_equal_scikit_survivals_metrics(data):
    X, y = data
    model, times = CoxPHSurvivalAnalysis().fit(X, y), [0.5, 1, 2]
    survival = [curve(times) for curve in model.predict_survival_function(X)]
    scorer = pickle.loads(pickle.dumps(make_survival_scorer("ibs", times)))
    assert_allclose(scorer(model, X, y), -peer.integrated_brier_score(y, y, survival, times))
    expected = peer.concordance_index_ipcw(y, y, model.predict(X), 2)[0]
    assert_allclose(make_survival_scorer("uno", tau=2)(model, X, y), expected)


@pytest.mark.parametrize("metric", ["auc", "brier", "integrated_brier", "calibration"])
def test_folds_with_very_different_follow_up(data, metric):
    X, y = data
    order = np.argsort(y["time"])
    with pytest.warns(UserWarning, match="nearest time"):
        scores = cross_validate(
            CoxPHSurvivalAnalysis(),
            X.iloc[order],
            y[order],
            cv=KFold(3),
            scoring=make_survival_scorer(metric, [0.1, 3]),
            error_score="raise",
        )
    assert np.isfinite(scores["test_score"]).all()


@pytest.mark.parametrize("event", [[0, 0, 1], [0, 0, 0]])
@pytest.mark.parametrize("metric", ["concordance", "uno", "auc"])
def test_a_fold_with_no_comparable_pair_is_nan(data, metric, event):
    model, y = PenalizedCox().fit(*data), Surv.from_arrays(np.array(event, bool), [1, 2, 3])
    with pytest.warns(UndefinedMetricWarning, match="no pair"):
        assert np.isnan(SCORING[metric](model, data[0][:3], y))


def test_a_parameter_called_steps_makes_no_pipeline(data):
    class Mine(BaseEstimator):
        steps = 100

        def predict(self, X):
            return X.rna__a

    assert concordance_scorer(Mine(), *data) == concordance_index(data[1], data[0].rna__a)


def test_scorers_read_strata_from_x(data):
    X, y = data[0].assign(strata__site=np.arange(150) % 3), data[1]
    model = PenalizedCox().fit(X, y)
    within = concordance_index(y, model.predict(X), strata=X.strata__site)
    assert concordance_scorer(model, X, y) == within != concordance_index(y, model.predict(X))
    survival = model.predict_survival_function(X, times=[1])
    expected = brier_score(y, survival, 1, strata=X.strata__site)[0]
    assert_allclose(make_survival_scorer(brier_score, 1)(model, X, y), -expected)


def test_scorers_read_strata_declared_through_views(data):
    X, y = np.column_stack([data[0], np.arange(150) % 3]), data[1]
    head = PenalizedCox(views={"a": slice(0, 3), "strata": slice(3, 4)})
    for model in head, make_pipeline(StandardScaler(), GridSearchCV(head, {}, cv=2)):
        score = model.fit(X, y).score(X, y)
        assert concordance_scorer(model, X, y) == score != concordance_index(y, model.predict(X))


@pytest.mark.filterwarnings("ignore:Only")
def test_scorers_allow_for_entry_and_refuse_a_model_that_would_not(data):
    X, y = data
    late = make_outcome(y["event"], y["time"], y["time"] * (np.arange(150) % 2) / 2)
    model = PenalizedCox().fit(X, late)
    assert concordance_scorer(model, X, late) == concordance_index(late, model.predict(X))
    frame = pd.DataFrame(late)[::-1]
    for scorer in SCORING.values():
        assert scorer(model, X, frame) == scorer(model, X, late) != scorer(model, X, y)
        with pytest.raises(ValueError, match="CoxPHSurvivalAnalysis would ignore"):
            scorer(CoxPHSurvivalAnalysis().fit(X, y), X, late)


def test_scorers_take_the_cause_of_the_model(data):
    class OfCauses(BaseEstimator):
        cause, _reads_outcome_in_full = 2, True

        def predict(self, X):
            return X.rna__a.to_numpy()

        def predict_cumulative_incidence(self, X, times, cause):
            return -np.expm1(-np.outer(np.exp(X.rna__a), times)) / cause

    X, model = data[0], OfCauses()
    y = make_outcome(data[1]["event"] * (1 + np.arange(150) % 2), data[1]["time"])
    assert concordance_scorer(model, X, y) == concordance_index(y, X.rna__a, cause=2)
    assert_allclose(
        make_survival_scorer("auc", 1)(model, X, y), cumulative_auc(y, X.rna__a, 1, cause=2)
    )
    for given, cause in (None, 2), (1, 1):
        expected = brier_score(y, model.predict_cumulative_incidence(X, 1, cause), 1, cause=cause)
        assert_allclose(make_survival_scorer("brier", 1, cause=given)(model, X, y), -expected)
    with pytest.raises(ValueError, match="risk is for cause 2"):
        make_survival_scorer("uno", cause=1)(model, X, y)
    with pytest.raises(ValueError, match="use CauseSpecific"):
        concordance_scorer(PenalizedCox().fit(*data), X, y)


def test_the_auc_scorer_reads_the_curves(data):
    class Reversing(PenalizedCox):
        def predict_survival_function(self, X, times):
            return np.exp(-np.exp(np.outer(self.predict(X), np.where(times < 1, 1, -1))))

    X, y = data
    plain, reversing = PenalizedCox().fit(X, y), Reversing().fit(X, y)
    early, late = cumulative_auc(y, plain.predict(X), [0.5, 2])
    assert_allclose(make_survival_scorer("auc", [0.5, 2])(reversing, X, y), (early + 1 - late) / 2)
    # Curves that have run into 0 or 1 still order the patients.
    assert_allclose(make_survival_scorer("auc", [0.5, 2])(plain, 300 * X, y), (early + late) / 2)
    no_curves = CoxnetSurvivalAnalysis().fit(X, y)
    expected = cumulative_auc(y, no_curves.predict(X), 2)
    assert_allclose(make_survival_scorer("auc", 2)(no_curves, X, y), expected)


@pytest.mark.parametrize("model", [IPCRidge(), FastSurvivalSVM(rank_ratio=0, fit_intercept=True)])
def test_models_that_predict_time_are_not_mirrored(data, model):
    pipeline = make_pipeline(StandardScaler(), model).fit(*data)
    assert concordance_scorer(pipeline, *data) == pipeline.score(*data) > 0.7
    with pytest.raises(ValueError, match="no survival curves"):
        SCORING["brier"](pipeline, *data)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_scorers(data, routing):
    (X, y), weight = data, np.random.default_rng(0).random(150)
    train, test = np.arange(100), np.arange(100, 150)
    scoring = {"c": concordance_scorer, "uno": SCORING["uno"]}
    with config_context(enable_metadata_routing=routing):
        model = PenalizedCox().set_fit_request(sample_weight=True) if routing else PenalizedCox()
        search = GridSearchCV(model, {}, cv=[(train, test)], scoring=scoring, refit=False)
        search.fit(X, y, sample_weight=weight)
    risk = PenalizedCox().fit(X.iloc[train], y[train], weight[train]).predict(X.iloc[test])
    expected = concordance_index(y[test], risk, sample_weight=weight[test])
    assert_allclose(search.cv_results_["mean_test_c"], expected)


def test_curves_of_other_libraries_are_read_at_any_time():
    y = Surv.from_arrays([1, 1, 1, 0, 1, 1, 1, 0, 1, 0], [2, 3, 3, 3, 5, 7, 7, 9, 11, 12])
    x = np.array([[1.5, 0.5, 1, -0.5, -1, 0.8, 0, 0.3, -1.2, -0.4]]).T
    survival = predict_survival(CoxPHSurvivalAnalysis().fit(x, y), [[0.0]], [0, 1, 2, 12, 20])
    assert_allclose(survival, [[1, 1, 0.936022, 0.165537, 0.165537]], atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "accuracy"}, "Choose from"),
        ({"metric": "concordance", "tau": 3}, "no horizon"),
        ({"metric": "uno", "times": 3}, "tau alone"),
        ({"metric": "integrated_brier", "times": [3]}, "two distinct"),
        ({"metric": "brier", "times": [-1]}, "0 or more"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_survival_scorer(**arguments)
