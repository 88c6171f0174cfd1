import numpy as np
import pytest
from lifelines.statistics import logrank_test
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis

from sksurvomics import CoxScreen, PenalizedCox, PresenceFlags, SelectViews, ViewScaler
from sksurvomics.core.views import parse_views
from tests.data import regression


def test_select_views_keeps_strata_unless_dropped(cohort):
    X, _ = cohort.to_xy("os", strata="sex")

    def views(*args, **kwargs):
        return list(parse_views(SelectViews(*args, **kwargs).fit_transform(X)).positions)

    assert views("rna") == ["rna", "strata"]
    assert views(["rna", "clinical"], drop="strata") == ["rna", "clinical"]
    assert views(drop=["rna", "mutation"]) == ["protein", "clinical", "strata"]
    with pytest.raises(ValueError, match=r"unknown view 'RNA'.*'rna'"):
        views("RNA")


def test_screening_statistic_is_the_log_rank_test_on_patients_with_the_view():
    X, y = regression(tied=False)
    X = (X > 2) * 1.0
    X.iloc[:20] = np.nan
    group, time, event = X["a__0"][20:] == 1, y["time"][20:], y["event"][20:]
    expected = logrank_test(time[group], time[~group], event[group], event[~group])
    assert CoxScreen(1).fit(X, y).scores_[0] == pytest.approx(expected.test_statistic)


def test_screening_finds_planted_features_within_strata():
    X, y = regression(2000, 200)
    X["b__site"], X["b__other"] = (y["time"] > 5) * 1.0, X["a__0"]
    X["strata__site"] = X["b__site"]
    kept = CoxScreen({"a": 3, "b": 1}).fit(X, y).get_feature_names_out()
    assert list(kept) == ["a__0", "a__1", "a__2", "b__other", "strata__site"]


def test_flags_replace_the_omics(cohort):
    X, _ = cohort.to_xy("os")
    out = PresenceFlags().fit_transform(X)
    assert list(parse_views(out).positions) == ["clinical"]
    np.testing.assert_array_equal(out["clinical__has_rna"], cohort.coverage["rna"])


def test_direct_linear_model_of_the_pan_cancer_study(cohort):
    X, y = cohort.to_xy("os", views=["protein", "rna"])
    features = make_pipeline(ViewScaler(), PresenceFlags("zero", into="flags")).fit_transform(X)
    events, sd = y["event"].sum(), features.astype(float).std()
    model = PenalizedCox(0.002 * events / len(y)).fit(features, y)
    peer = CoxPHSurvivalAnalysis(0.002 * events, ties="efron", tol=1e-14).fit(features / sd, y)
    np.testing.assert_allclose(model.coef_ * sd, peer.coef_, atol=1e-6)


def test_filling_spares_labels():
    X, _ = regression(4, 2)
    X = X.assign(strata__site=list("aabb"), b__0=np.nan).astype({"strata__site": "string"})
    X["strata__batch"] = [0, 1, np.nan, 1]
    out = SelectViews(fill_missing=0).fit_transform(X)
    assert out.equals(X.assign(b__0=0.0))
    by_position = SelectViews(fill_missing=0, views={"b": [0], "strata": [1]})
    filled = by_position.fit_transform(np.array([[np.nan, 1], [2, np.nan]]))
    np.testing.assert_array_equal(filled, [[0, 1], [2, np.nan]])
