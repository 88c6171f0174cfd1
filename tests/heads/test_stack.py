import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge

from sksurvomics import (
    PenalizedCox,
    SurvivalStack,
    ViewScaler,
    make_cohort,
    make_model,
    make_outcome,
)
from tests.data import regression

VIEWS = {"signal": ("continuous", 20), "junk": ("noise", 300)}
RAW, Y = make_cohort(700, VIEWS, random_state=0).to_xy("os", strata="sex")
X = ViewScaler().fit_transform(RAW)
MEMBERS = [("signal", PenalizedCox(), ["signal"]), ("junk", PenalizedCox(0.01), "junk")]


def test_a_member_that_memorises_its_training_set_gets_little_weight():
    stack = SurvivalStack(MEMBERS).fit(X[:300], Y[:300])
    assert stack.estimators_["junk"].score(X[:300].filter(regex="junk|strata"), Y[:300]) > 0.85
    assert 0 <= stack.weights_["junk"] < stack.weights_["signal"] / 4


def test_few_events_keep_the_weights_together():
    def imbalance(shrinkage):
        weights = SurvivalStack(MEMBERS, shrinkage=shrinkage).fit(X[:45], Y[:45]).weights_
        return abs(weights["signal"] - weights["junk"])

    assert imbalance(30) < imbalance(0) / 2


def test_foreign_members_work_with_strata_and_missing_views():
    forest = RandomSurvivalForest(10, min_samples_leaf=15, random_state=0)
    members = [("forest", forest, ["signal"]), ("time", IPCRidge(), ["clinical"])]
    stack = SurvivalStack(members, cv=3).fit(X[:300], Y[:300])
    assert min(stack.weights_.values()) > 0.2
    assert stack.score(X[300:], Y[300:]) > 0.68


def test_presets_stack_on_raw_data_and_members_are_tunable():
    stack = SurvivalStack([("a", make_model("clinical")), ("b", make_model("multiview-cox"))], cv=2)
    search = GridSearchCV(stack, {"a__cox__alpha": [0.5]}, cv=2).fit(
        RAW[:120], Y[:120], sample_weight=np.arange(120) % 2 + 1
    )
    assert search.best_estimator_.estimators_["a"][-1].alpha == 0.5
    assert clone(stack).set_params(b=PenalizedCox(3)).estimators[1][1].alpha == 3
    with pytest.raises(ValueError, match="unknown view 'rna'"):
        SurvivalStack([("a", PenalizedCox(), ["rna"])]).fit(X, Y)


def test_a_refitted_forest_keeps_the_scale_that_it_was_weighed_on():
    forest = RandomSurvivalForest(10, min_samples_leaf=15, random_state=0)
    signal = X.filter(like="signal").fillna(0)
    stack = SurvivalStack([("forest", forest)], cv=2).fit(signal[:200], Y[:200])
    assert stack.predict(signal[200:]).std() == pytest.approx(stack.weights_["forest"], rel=0.25)


def test_weights_reach_a_pipeline_under_metadata_routing_and_their_scale_does_not_matter():
    stack = SurvivalStack([("clinical", make_model("clinical")), MEMBERS[0]], cv=2)
    weight = np.linspace(1, 3, 100)
    expected = stack.fit(X[:100], Y[:100], weight).weights_
    with config_context(enable_metadata_routing=True):
        assert stack.fit(X[:100], Y[:100], 100 * weight).weights_ == pytest.approx(
            expected, rel=0.02
        )


def test_inner_folds_take_any_index_and_refuse_splits_of_other_patients():
    visits = X[:60].assign(visit=1).set_index("visit", append=True)
    assert SurvivalStack(MEMBERS[:1], cv=2).fit(visits, Y[:60]).weights_["signal"] > 0
    halves = [list(range(30)), list(range(30, 60))]
    stack = SurvivalStack(MEMBERS[:1], cv=[halves, halves[::-1]]).fit(X[:60], Y[:60])
    with pytest.raises(ValueError, match="59 patients of positive weight"):
        stack.fit(X[:60], Y[:60], np.arange(60))


@pytest.mark.parametrize("searched", [False, True])
def test_another_librarys_head_behind_our_scaler_copes_with_missing_views(searched):
    X, y = make_cohort(200, {"rna": ("count", 10)}, missing=0.3, random_state=0).to_xy("os")
    assert X.filter(like="rna__").isna().any(axis=None)
    member = make_pipeline(ViewScaler(), CoxPHSurvivalAnalysis(alpha=1))
    if searched:
        member = GridSearchCV(member, {"coxphsurvivalanalysis__alpha": [1, 10]}, cv=2)
    assert SurvivalStack([("cox", member)], cv=2).fit(X, y).score(X, y) > 0.65


def test_another_librarys_member_is_refused_for_delayed_entry():
    X, y = regression()
    late = make_outcome(y["event"], y["time"], entry=y["time"] / 2)
    with pytest.raises(ValueError, match="entry times, which CoxPHSurvivalAnalysis would ignore"):
        SurvivalStack([("cox", CoxPHSurvivalAnalysis())]).fit(X, late)
