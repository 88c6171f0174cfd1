import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import IPCRidge

from sksurvomics import PenalizedCox, SurvivalStack, ViewScaler, make_cohort, make_model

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
