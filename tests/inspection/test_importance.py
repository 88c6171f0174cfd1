import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored

import sksurvomics as sk
from sksurvomics import PenalizedCox, RepeatedSurvivalKFold, ViewScaler, view_importance
from sksurvomics.core.outcome import make_outcome

CV = RepeatedSurvivalKFold(4, 1, random_state=0)


def ridge(alpha=0.1):
    return make_pipeline(ViewScaler(), PenalizedCox(alpha))


def test_informative_views_matter_and_noise_does_not(planted):
    table = view_importance(ridge(), *planted)
    assert table.index.tolist() == ["rna", "mutation", "junk"]
    assert (table.ci_lower[:2] > 0).all() and (table.p_value[:2] < 0.01).all()
    assert table.importance["junk"] < 0.005 and table.ci_lower["junk"] < 0
    assert table.n_patients["mutation"] == planted[0].mutation__g0.count()


@pytest.mark.parametrize(
    "model", [ridge(), make_pipeline(SimpleImputer(), CoxPHSurvivalAnalysis(1))]
)
def test_it_equals_cross_validation_without_the_columns(planted, model):
    X, y = planted
    full = cross_val_score(model, X, y, cv=CV)
    loss = full - cross_val_score(model, X.filter(regex="mutation|junk"), y, cv=CV)
    row = view_importance(model, X, y, CV).loc["rna"]
    np.testing.assert_allclose(row[["c_index", "importance"]], [full.mean(), loss.mean()], 1e-4)


def test_a_fitted_model_gains_nothing_from_having_seen_the_patients():
    views = {"a": ("noise", 150), "b": ("noise", 5)}
    X, y = sk.make_cohort(120, views, missing=0, random_state=0).to_xy("os")
    fitted = ridge().fit(X, y)
    table = view_importance(fitted, X, y, CV)
    assert table.equals(view_importance(clone(fitted), X, y, CV)) and table.importance["a"] < 0.02
    with pytest.warns(UserWarning, match="nothing is held out"):
        assert view_importance(fitted, X, y, "prefit").importance["a"] > 0.2


def test_prefit_marks_the_view_missing_on_new_patients(planted):
    X, y = planted
    model, test = ridge().fit(X[:250], y[:250]), X[250:]
    blank = test.assign(**dict.fromkeys(test.filter(like="rna"), np.nan))
    full, without = (
        concordance_index_censored(y["event"][250:], y["time"][250:], model.predict(table))[0]
        for table in (test, blank)
    )
    table = view_importance(model, test, y[250:], "prefit")
    assert table.importance["rna"] == pytest.approx(full - without)
    assert 0 < table.ci_lower["rna"] < full - without < table.ci_upper["rna"]
    split = [(np.arange(250), np.arange(250, 400))]
    np.testing.assert_allclose(
        view_importance(ridge(), X, y, split, refit=False).iloc[:, :-1], table.iloc[:, :-1]
    )
    with pytest.raises(NotFittedError):
        view_importance(ridge(), X, y, "prefit")


def test_a_copy_stands_in_only_after_refitting(planted):
    X, y = planted
    X = X.assign(lone__up=X.rna__g7 + 2 * X.junk__g0, other__up=X.junk__g0)
    X = X.filter(regex="lone|other|junk__g0")
    refitted = view_importance(ridge(0.01), X, y, CV).importance["other"]
    masked = view_importance(ridge(0.01), X, y, CV, refit=False).importance["other"]
    assert abs(refitted) < 0.005 and masked > 0.03


def test_a_view_that_only_tells_strata_apart_is_worthless(planted):
    X, y = planted
    site = np.arange(len(X)) % 2
    X = X.filter(like="rna__g7").assign(tissue__marker=site + X.junk__g0 / 10)
    y = make_outcome(y["event"], y["time"] * 50.0**site)
    assert view_importance(ridge(), X, y, CV).importance["tissue"] > 0.1
    table = view_importance(ridge(), X.assign(strata__site=site), y, CV)
    assert table.index.tolist() == ["rna", "tissue"] and abs(table.importance["tissue"]) < 0.01


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["clinical", "auto", "dlvpm", "dgcca", "deep-cox", "vae"])
def test_presets_can_do_without_each_view(small, name):
    model = sk.make_model(name)
    model.set_params(**{k: 2 for k in model.get_params() if k.endswith("__max_epochs")})
    table = view_importance(model, *small, cv=2)
    assert np.isfinite(table.to_numpy()).all() and table.importance["clinical"] != 0
    if name == "clinical":
        assert table.c_index_without["clinical"] == 0.5 and table.importance["rna"] == 0


@pytest.mark.parametrize("cv", [3, [(range(300), range(300, 400))]])
@pytest.mark.parametrize("group_size", [100, 2])
def test_the_intervals_and_tests_are_those_of_compare(planted, group_size, cv):
    X, y = planted[0].filter(regex="rna__g7|junk"), planted[1]
    options = {"cv": cv, "groups": np.arange(400) // group_size}
    options["sample_weight"] = 1 + np.arange(400) % 3
    without = make_pipeline(sk.SelectViews("junk"), ridge())
    expected = sk.compare({"all": ridge(), "without": without}, X, y, **options).pairwise
    np.testing.assert_allclose(
        view_importance(ridge(), X, y, **options).loc["rna"].iloc[:4],
        expected.loc[0, ["delta_c_index", "delta_lower", "delta_upper", "p_value"]].astype(float),
        rtol=1e-5,
    )


def test_a_search_gets_the_groups(small):
    search, groups = GridSearchCV(ridge(), {}, cv=GroupKFold(2)), np.arange(120) // 10
    table = view_importance(search, *small, cv=2, groups=groups)
    assert table.equals(view_importance(ridge(), *small, cv=2, groups=groups))


def test_a_search_that_could_score_nothing_is_refused(small):
    search = GridSearchCV(ridge(), {}, cv=[(range(1, 50), [0])])
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="every candidate NaN"):
        view_importance(search, *small, cv=2)


def test_one_view_is_refused(planted):
    with pytest.raises(ValueError, match="only the view 'rna'"):
        view_importance(ridge(), planted[0].filter(like="rna"), planted[1])
