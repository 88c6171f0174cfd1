import itertools
import math
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

import sksurvomics as sk
from sksurvomics import PenalizedCox, ViewScaler, explain, make_model
from sksurvomics.core.outcome import make_outcome
from sksurvomics.inspection import CompletenessWarning

pytestmark = pytest.mark.filterwarnings("error::sksurvomics.inspection.CompletenessWarning")


def shapley(model, patient, background):
    """Shapley values by their definition, from ``predict`` on the user's own columns."""
    p = patient.shape[1]
    coalitions = np.array(list(itertools.product([False, True], repeat=p)))
    own = np.repeat(coalitions, len(background), axis=0)
    mixed = pd.concat([background] * len(coalitions), ignore_index=True)
    for j, name in enumerate(patient):
        mixed.loc[own[:, j], name] = patient[name].iloc[0]
    worth = model.predict(mixed).reshape(len(coalitions), -1).mean(axis=1)
    values = []
    for has in coalitions.T:
        weights = [1 / (p * math.comb(p - 1, size)) for size in coalitions[~has].sum(axis=1)]
        values.append((worth[has] - worth[~has]) @ weights)
    return np.array(values)


def gap(attributions, output):
    total = attributions.values.sum(axis=1) + attributions.base_value
    return np.abs(total - output).max() / np.std(output)


def quick(name):
    model = make_model(name, random_state=0)
    return model.set_params(**{k: 8 for k in model.get_params() if k.endswith("__max_epochs")})


class Quadratic(BaseEstimator):
    def fit(self, X, y):
        rng = np.random.default_rng(0)
        self.a_, self.b_ = rng.normal(size=X.shape[1]), rng.normal(size=(X.shape[1],) * 2)
        return self

    def predict(self, X):
        x = np.asarray(X, dtype=float)
        return x @ self.a_ + ((x @ self.b_) * x).sum(axis=1)

    def risk_gradient(self, X):
        return self.a_ + np.asarray(X, dtype=float) @ (self.b_ + self.b_.T)


@pytest.fixture(scope="module")
def linear(xy):
    return make_pipeline(ViewScaler(), PenalizedCox()).fit(*xy)


@pytest.fixture(scope="module")
def network(xy):
    embed = sk.VICReg(4, max_epochs=8, width=16, random_state=0)
    return make_pipeline(ViewScaler(), embed, PenalizedCox()).fit(*xy)


@pytest.mark.parametrize("name", sk.PRESETS)
def test_every_preset_adds_up_and_is_left_unchanged(xy, name):
    X, y = xy
    model = quick(name).fit(X, y)
    before = pickle.dumps(model)
    result = explain(model, X)
    assert pickle.dumps(model) == before
    assert result.values.columns.equals(X.columns) and result.values.index.equals(X.index)
    assert gap(result, model.predict(X)) < (1e-5 if result.method == "exact" else 0.05)
    assert result.completeness_gap == pytest.approx(gap(result, model.predict(X)), abs=1e-5)
    assert X.isna().to_numpy().any() and not result.values.to_numpy()[X.isna()].any()


@pytest.mark.parametrize("name", ["linear-cox", "multiview-cox", "auto", "deep-cox"])
def test_planted_features_lead_their_views(planted, name):
    model = make_model(name, random_state=0).fit(*planted)
    top = explain(model, planted[0]).top(1).set_index("view")
    assert top.feature[["rna", "mutation"]].tolist() == ["g7", "g3"]
    assert top.direction["rna"] > 0.8 and top.direction["mutation"] < -0.5


def test_linear_values_are_coefficient_times_distance_from_the_mean(xy):
    X = xy[0].filter(regex="protein|mutation")
    model = PenalizedCox().fit(X, xy[1])
    expected = ((X - X[:70].mean()) * model.coef_).fillna(0)
    np.testing.assert_allclose(explain(model, X, X[:70]).values, expected, atol=1e-6)
    rules = {"protein": "mean", "mutation": "zero"}
    origin = X.mean().where(X.columns.str.startswith("protein"), 0)
    expected = ((X - origin) * model.coef_).fillna(0)
    np.testing.assert_allclose(explain(model, X, baseline=rules).values, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["exact", "integrated_gradients", "shap"])
@pytest.mark.parametrize("dtype", [bool, "boolean", "Float64", "Int64", object, "category"])
def test_the_type_of_a_numeric_column_does_not_matter(small, dtype, method):
    X, y = (small[0].filter(regex="rna|protein") > 0).astype(float), small[1]
    model, typed = PenalizedCox().fit(X, y), X.astype(dtype)
    expected = (X[:5] - X[5:12].mean()) * model.coef_
    result = explain(model, typed[:5], typed[5:12], method, n_steps=2)
    np.testing.assert_allclose(result.values, expected, atol=1e-6)


def test_a_factor_of_a_patient_with_only_clinical_data(xy, network):
    X = xy[0][:3].copy()
    X.iloc[0, ~X.columns.str.startswith("clinical")] = np.nan
    values = explain(network, X, xy[0], target=0).values
    assert values.any(axis=1).tolist() == [False, True, True]


def test_zero_is_in_the_users_units(xy, linear):
    X = xy[0]
    values = explain(linear, X, baseline={"mutation": "zero"}).values.filter(like="mutation")
    np.testing.assert_array_equal(values != 0, X.filter(like="mutation") == 1)


@pytest.mark.parametrize("head", [PenalizedCox(), Quadratic()])
@pytest.mark.parametrize("method", ["exact", "integrated_gradients", "shap"])
def test_all_methods_give_the_shapley_values_up_to_second_order(small, head, method):
    X, y = small
    model = make_pipeline(ViewScaler(), head).fit(X, y)
    result = explain(model, X[:2], X[10:15], method)
    assert result.method == method
    for i in range(2):
        truth = shapley(model, X[i : i + 1], X[10:15])
        np.testing.assert_allclose(result.values.iloc[i], truth, atol=1e-4)
    np.testing.assert_allclose(result.base_value, model.predict(X[10:15]).mean(), atol=1e-5)


def test_the_auto_preset_is_exact_with_splines_and_interactions():
    rng = np.random.default_rng(0)
    names = ["rna__a", "rna__b", "protein__c", "clinical__age"]
    X = pd.DataFrame(rng.normal(size=(600, 4)), columns=names)
    risk = X.rna__a * (1 + X.protein__c) + X.protein__c + 2 * X.clinical__age.abs()
    X["clinical__sex"] = rng.choice(["f", "m"], len(X))
    model = make_model("auto").fit(X, make_outcome(np.ones(len(X)), rng.exponential(np.exp(-risk))))
    assert {"interaction", "spline"} <= {term.kind for term in model[-1].terms_}
    result = explain(model, X[:2], X[10:15])
    assert result.method == "exact"
    for i in range(2):
        truth = shapley(model, X[i : i + 1], X[10:15])
        np.testing.assert_allclose(result.values.iloc[i], truth, atol=1e-5)


def test_a_forest_gets_nearly_its_shapley_values(small):
    X, y = small
    model = make_pipeline(ViewScaler(), RandomSurvivalForest(5, random_state=0)).fit(X, y)
    state = np.random.get_state()[1].copy()
    result = explain(model, X[:1], X[10:18], n_steps=16)
    truth = shapley(model, X[:1], X[10:18])
    assert result.method == "shap"
    np.testing.assert_allclose(result.values.iloc[0], truth, atol=0.05 * np.abs(truth).max())
    np.testing.assert_array_equal(np.random.get_state()[1], state)
    assert explain(model, X[:1], X[10:18], n_steps=16).values.equals(result.values)


def test_a_wide_forest_adds_up_and_finds_the_planted_features(planted):
    X, y = planted
    forest = RandomSurvivalForest(10, min_samples_leaf=20, max_features=0.5, random_state=0)
    model = make_pipeline(ViewScaler(), sk.SelectViews(fill_missing=0), forest).fit(X, y)
    result = explain(model, X[:60], X, max_features=6)
    assert gap(result, model.predict(X[:60])) < 1e-6
    assert result.top(1).feature[:2].tolist() == ["g7", "g3"]
    assert not result.values.to_numpy()[X[:60].isna()].any()


def test_a_stack_on_raw_columns(small):
    X, y = small
    members = [
        (view, make_model("multiview-cox"), [view, "clinical"]) for view in ("rna", "protein")
    ]
    model = sk.SurvivalStack(members, cv=2).fit(X, y)
    result = explain(model, X[:1], X[10:12], n_steps=1)
    np.testing.assert_allclose(result.values.iloc[0], shapley(model, X[:1], X[10:12]), atol=1e-5)


@pytest.mark.filterwarnings("error::sksurvomics.preprocessing.UnfamiliarDataWarning")
def test_only_real_patients_are_checked_against_the_training_data(xy):
    X, y = xy
    members = [
        (view, make_model("multiview-cox"), [view, "clinical"]) for view in ("rna", "protein")
    ]
    model = sk.SurvivalStack(members, cv=2).fit(X, y)
    assert explain(model, X[:1], X, baseline={"rna": "zero"}, n_baselines=1).completeness_gap < 0.01
    with pytest.raises(ValueError, match="another unit"):
        explain(model, X.assign(clinical__age=X.clinical__age * 365))


def test_a_signature_behind_another_step_credits_its_own_features(planted):
    model = make_pipeline(sk.SelectViews(drop="junk"), sk.SignatureCox(2)).fit(*planted)
    assert set(explain(model, planted[0]).top().column) == {"rna__g7", "mutation__g3"}


def test_features_that_share_a_player_are_exact_in_a_linear_model(planted):
    X, y = planted[0].filter(regex="rna|junk").astype(float), planted[1]
    model = make_pipeline(PCA(10), PenalizedCox()).fit(X, y)
    result = explain(model, X[:20], X[50:54], max_features=3)
    expected = (X[:20] - X[50:54].mean()) * (model[1].coef_ @ model[0].components_)
    np.testing.assert_allclose(result.values, expected, atol=1e-8)


def test_labels_reach_a_foreign_encoder_as_they_came(small):
    X, y = small
    X = X.astype({"clinical__sex": "category"})
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["clinical__sex", "clinical__stage"]), remainder="passthrough"
    )
    model = make_pipeline(encode, CoxPHSurvivalAnalysis(1)).fit(X, y)
    result = explain(model, X[:1], X[10:14])
    np.testing.assert_allclose(result.values.iloc[0], shapley(model, X[:1], X[10:14]), atol=1e-5)
    with pytest.raises(ValueError, match="no mean"):
        explain(model, X, baseline="mean")


@pytest.mark.parametrize("head", [CoxPHSurvivalAnalysis(1), CoxnetSurvivalAnalysis(n_alphas=5)])
def test_other_libraries_linear_pipelines_are_exact(xy, head):
    X = xy[0].filter(regex="protein|mutation")
    model = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), head).fit(X, xy[1])
    result = explain(model, X)
    assert result.method == "exact" and gap(result, model.predict(X)) < 1e-4
    assert not result.values.to_numpy()[X.isna()].any()


def test_presence_flags_go_into_the_base_value(xy):
    X, y = xy
    model = make_pipeline(sk.PresenceFlags(), ViewScaler(), PenalizedCox()).fit(X, y)
    result = explain(model, X)
    assert result.method == "exact" and gap(result, model.predict(X)) < 1e-5
    assert set(result.top().view) == {"clinical"} and result.base_value.std() > 0.01


def test_integrated_gradients_match_finite_differences_of_predict(small):
    X = small[0].filter(regex="rna|protein").astype(float)
    embed = sk.CLIP(3, encoder="pca", order=False, max_epochs=5, width=8, random_state=0)
    model = make_pipeline(embed, ViewScaler("tanh"), PenalizedCox()).fit(X, small[1])
    x, b = X.iloc[0].to_numpy(), X.iloc[1].to_numpy()
    path = pd.DataFrame(b + np.outer((np.arange(50) + 0.5) / 50, x - b), columns=X.columns)
    slopes = [
        (model.predict(path + h) - model.predict(path - h)).mean() / 0.01 for h in np.eye(4) / 200
    ]
    result = explain(model, X[:1], X[1:2], n_steps=50, method="integrated_gradients")
    np.testing.assert_allclose(result.values.iloc[0], (x - b) * slopes, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("method", ["auto", "shap"])
@pytest.mark.parametrize("name", ["dlvpm", "vae"])
def test_a_latent_factor_adds_up(xy, name, method):
    X, y = xy[0][:40].dropna(), xy[1]
    model = quick(name).fit(xy[0], y)
    result = explain(model, X, method=method, target="latent__1", n_baselines=2, max_features=4)
    assert result.target == "latent__1"
    assert result.method == ("shap" if method == "shap" else "integrated_gradients")
    assert gap(result, model[:2].transform(X)["latent__1"]) < 0.05
    if name == "dlvpm":
        assert not result.values.filter(like="clinical").to_numpy().any()


def test_a_vae_that_embeds_for_another_head_adds_up(xy):
    embed = sk.VAECox(n_components=3, max_epochs=3, width=8, random_state=0)
    model = make_pipeline(ViewScaler(), embed, PenalizedCox()).fit(*xy)
    X = xy[0][:40].dropna()
    assert gap(explain(model, X, n_baselines=2), model.predict(X)) < 0.05


def test_too_few_steps_are_reported(xy):
    X, y = xy
    embed = sk.CLIP(4, encoder="residual", max_epochs=3, width=8, random_state=0)
    model = make_pipeline(ViewScaler(), embed, PenalizedCox()).fit(X, y)
    with pytest.warns(CompletenessWarning):
        coarse = explain(model, X, baseline="mean", n_steps=2)
    assert coarse.completeness_gap == pytest.approx(gap(coarse, model.predict(X)), rel=1e-3)
    assert explain(model, X, n_baselines=2).completeness_gap < 0.05


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_order_and_company_do_not_matter(xy, linear, network, seed):
    X, rng = xy[0], np.random.default_rng(seed)
    shuffled = X.iloc[rng.permutation(len(X)), rng.permutation(X.shape[1])]
    for model in linear, network:
        expected = explain(model, X[:12], X).values
        some = shuffled[shuffled.index.isin(X.index[:5])]
        result = explain(model, some, shuffled.iloc[:, ::-1]).values
        np.testing.assert_allclose(result, expected.loc[some.index, some.columns], atol=1e-4)


def test_searches_nested_pipelines_and_screens(xy):
    X, y = xy
    front = Pipeline(
        [("scale", ViewScaler()), ("skip", "passthrough"), ("screen", sk.CoxScreen(2))]
    )
    pipe = Pipeline([("front", front), ("cox", PenalizedCox())])
    search = GridSearchCV(pipe, {"cox__alpha": [0.1, 1]}, cv=2).fit(X, y)
    result = explain(search, X)
    assert result.method == "exact" and gap(result, search.predict(X)) < 1e-5
    kept = search.best_estimator_[0].transform(X).filter(like="rna").columns
    assert set(result.top(view="rna").column) == set(kept)


def test_arrays_with_views(xy):
    X, y = xy[0].iloc[:, :28], xy[1]
    views = {"protein": slice(20, 28), "rna": slice(0, 20)}
    named = explain(make_pipeline(ViewScaler(), PenalizedCox()).fit(X, y), X)
    model = make_pipeline(ViewScaler(views=views), sk.SelectViews(fill_missing=0), PenalizedCox())
    plain = explain(model.fit(X.to_numpy(), y), X.to_numpy())
    assert plain.views == ["protein", "rna"] and not plain.values.to_numpy()[X.isna()].any()
    assert (
        np.corrcoef(plain.values.to_numpy().ravel(), named.values.to_numpy().ravel())[0, 1] > 0.99
    )


@pytest.mark.parametrize("method", ["exact", "integrated_gradients", "shap"])
def test_patients_are_compared_within_their_stratum(small, method):
    X, y = small
    X = X.assign(strata__site=np.resize(["a", "b"], len(X)))
    X["rna__RNA1"] = X.rna__RNA1.where(X.strata__site == "a", X.rna__RNA1 / 10 + 3)
    model = make_pipeline(ViewScaler(), PenalizedCox()).fit(X, y)
    result = explain(model, X, method=method)
    size = result.values.rna__RNA1.abs().groupby(X.strata__site).mean()
    assert size["b"] < size["a"] / 5 and not result.values.strata__site.any()
    assert gap(result, model.predict(X)) < 1e-4


def test_mistakes_are_named(xy, linear, network):
    X = xy[0]
    without = X.assign(**dict.fromkeys(X.filter(like="rna"), np.nan))
    for message, model, table, options in [
        ("Unknown method", linear, X, {"method": "lime"}),
        ("does not apply: VICReg", network, X, {"method": "exact"}),
        ("no latent factors", linear, X, {"target": 0}),
        ("factors 0 to 3", network, X, {"target": 4}),
        ("target must be", network, X, {"target": "hazard"}),
        ("predicts no risk", network[:2], X, {}),
        ("unknown view 'dna'", linear, X, {"baseline": {"dna": "zero"}}),
        ("Unknown baseline", linear, X, {"baseline": "median"}),
        ("has no zero", linear, X, {"baseline": "zero"}),
        ("background=X_train", linear, X[:1], {}),
        ("background lacks", linear, X, {"background": X.iloc[:, 1:]}),
        ("No background patient has the view 'rna'", linear, X, {"background": without}),
        ("align_features", linear, X.iloc[:, 1:], {}),
        ("n_baselines", linear, X, {"n_baselines": 0}),
    ]:
        with pytest.raises(ValueError, match=message):
            explain(model, table, **options)
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 37"):
        explain(linear, np.ones((5, 3)))
    with pytest.raises(NotFittedError):
        explain(make_model("clinical"), X)


def test_memory_is_a_few_times_the_table(monkeypatch):
    monkeypatch.setattr("sksurvomics.inspection._steps.CHUNK_CELLS", 2**15)
    X, y = sk.make_cohort(300, {"rna": ("noise", 4000)}, random_state=0).to_xy("os")
    model = make_pipeline(ViewScaler(), PenalizedCox(10)).fit(X, y)
    monkeypatch.setattr("sksurvomics.inspection._explain._SINGLE_PRECISION_CELLS", 2**15)
    tracemalloc.start()
    explain(model, X).top()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * X.size * 4


def test_the_exact_route_imports_no_extra():
    code = (
        "import sys, sksurvomics as sk; X, y = sk.make_cohort(80, random_state=0).to_xy('os');"
        "assert sk.explain(sk.make_model('auto').fit(X, y), X).method == 'exact';"
        "assert not {'torch', 'shap', 'captum', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_idh1_leads_the_mutations_in_glioma(real_data):
    cohort = sk.read_cohort(real_data / "cohorts" / "tcga_gbmlgg")
    X, y = cohort.to_xy("os", views=[view for view in cohort.views if view != "clinical"])
    top = explain(make_model("auto").fit(X, y), X).top(1, "mutation")
    assert top.feature[0] == "IDH1" and top.direction[0] < 0
