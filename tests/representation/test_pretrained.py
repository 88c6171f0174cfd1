import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline

import sksurvomics as sk
from sksurvomics.representation.pretrained import _all_among

VIEWS = {"rna": ("count", 30), "protein": ("continuous", 16), "mutation": ("binary", 4)}
ALL, OUTCOMES = sk.make_cohort(700, VIEWS, omics_effect=1.5, random_state=0).to_xy("os")
PUBLIC = ALL[:600].assign(strata__cancer=np.arange(600) % 2), OUTCOMES[:600]
# The user's cohort has other clinical columns than the public one.
X = ALL[600:].drop(columns="clinical__stage").assign(clinical__smoker=["yes", "no"] * 50)
Y = OUTCOMES[600:]


@pytest.fixture(scope="module")
def trained():
    options = {"max_epochs": 8, "lr": 0.01, "random_state": 0}
    return {
        kind: make_pipeline(sk.ViewScaler(), getattr(sk, kind)(4, **options)).fit(*PUBLIC)
        for kind in ("DLVPM", "VAECox")
    }


@pytest.fixture(params=["DLVPM", "VAECox"])
def public(request, trained):
    return trained[request.param]


def pipeline(public, **options):
    embed = sk.Pretrained(public, new_patients=True, random_state=0, **options)
    return Pipeline([("embed", embed), ("cox", sk.PenalizedCox())])


def latent(table):
    return table.filter(like="latent__")


def test_frozen_is_the_original_scaler_and_network_on_any_training_patients(public):
    expected = latent(public.transform(ALL[600:].assign(strata__cancer=0)))
    for rows in slice(30), slice(30, None):
        embed = pipeline(public)[0].fit(X[rows].iloc[:, ::-1], Y[rows])
        found = embed.transform(X)
        pd.testing.assert_frame_equal(latent(found), expected)
        assert list(found) == list(embed.get_feature_names_out())
        own = (
            sk.ViewScaler()
            .fit(X[rows].filter(like="clinical"))
            .transform(X.filter(like="clinical"))
        )
        pd.testing.assert_frame_equal(found.filter(like="clinical"), own, check_like=True)


def test_fine_tuning_starts_from_the_original_and_never_changes_it(public):
    before, frozen = pickle.dumps(public), latent(pipeline(public)[0].fit_transform(X, Y))
    embed = pipeline(public, max_epochs=3)[0]
    first = latent(embed.fit(X[:60], Y[:60]).transform(X))
    assert len(embed.network_.history_) == 3 and not np.allclose(first, frozen, atol=1e-3)
    embed.fit(X[40:], Y[40:])
    assert latent(embed.fit(X[:60], Y[:60]).transform(X)).equals(first)
    assert latent(clone(embed).fit(X[:60], Y[:60]).transform(X)).equals(first)
    assert pickle.dumps(public) == before
    embed.set_params(lr=1e-12).fit(X, Y)
    old, new = (m.net_.module_.encoders.state_dict() for m in (public[1], embed.network_))
    assert all(np.allclose(old[name], new[name], atol=1e-6) for name in old)


def test_a_search_scores_each_fold_as_a_fit_of_its_own(public):
    search = GridSearchCV(pipeline(public), {"embed__max_epochs": [0, 2]}, cv=KFold(2)).fit(X, Y)
    alone = [
        pipeline(public, max_epochs=n).fit(X[:50], Y[:50]).score(X[50:], Y[50:]) for n in (0, 2)
    ]
    assert search.cv_results_["split1_test_score"].tolist() == alone and min(alone) > 0.65
    assert cross_val_score(pipeline(public), X, Y, cv=KFold(2))[1] == alone[0]


@pytest.mark.parametrize("kind, max_epochs", [("DLVPM", 2), ("VAECox", 0)])
def test_it_is_saved_explained_and_adapted(trained, kind, max_epochs, tmp_path):
    model = pipeline(trained[kind], max_epochs=max_epochs).fit(X, Y)
    sk.save_model(model, tmp_path / "model.skops")
    loaded = sk.load_model(tmp_path / "model.skops")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(clone(loaded).fit(X, Y).predict(X), model.predict(X))

    found = sk.explain(loaded, X[:3], background=X[3:12])
    assert found.method == "integrated_gradients" and list(found.values) == list(X)
    total = found.values.sum(axis=1) + found.base_value
    np.testing.assert_allclose(total, model.predict(X[:3]), atol=0.05)
    factor = sk.explain(loaded, X[:3], background=X[3:12], target=1)
    total = factor.values.sum(axis=1) + factor.base_value
    np.testing.assert_allclose(total, model[0].transform(X[:3])["latent__1"], atol=0.05)

    logged = X.assign(**np.log2(X.filter(like="rna__") + 1))
    assert np.corrcoef(sk.adapt(model, logged).predict(logged), model.predict(X))[0, 1] > 0.9


def test_compare_resumes_with_the_same_weights_and_refuses_others(trained, tmp_path):
    def run(public):
        models = {"mine": pipeline(public, max_epochs=1)}
        return sk.compare(models, X, Y, cv=2, output=tmp_path, progress=False).summary["c_index"]

    assert run(trained["DLVPM"]).equals(run(pickle.loads(pickle.dumps(trained["DLVPM"]))))
    with pytest.raises(ValueError, match="mine"):
        run(clone(trained["DLVPM"]).fit(PUBLIC[0][:300]))


@pytest.mark.filterwarnings("ignore:DLVPM treats")
@pytest.mark.parametrize("max_epochs", [0, 1])
def test_a_lacking_view_is_missing_and_an_unknown_one_is_named(public, max_epochs):
    protein = list(X.filter(like="protein"))
    embed = pipeline(public, max_epochs=max_epochs)[0]
    expected = latent(embed.fit_transform(X.assign(**dict.fromkeys(protein, np.nan)), Y))
    with pytest.warns(UserWarning, match="cannot read 'cnv'"):
        found = embed.fit_transform(X.drop(columns=protein).assign(cnv__a=1.0, rna__new=2.0), Y)
    pd.testing.assert_frame_equal(latent(found), expected)


def test_data_that_are_already_scaled_are_refused(public):
    with pytest.raises(ValueError, match="not on the scale"):
        make_pipeline(sk.ViewScaler(), *pipeline(public)).fit(X, Y)


def test_a_network_that_has_seen_outcomes_needs_new_patients(trained):
    sk.Pretrained(trained["DLVPM"]).fit(X, Y)
    with pytest.raises(ValueError, match=r"trained or tuned on outcomes.*new_patients=True"):
        sk.Pretrained(trained["VAECox"]).fit(X, Y)
    with pytest.raises(ValueError, match="not new patients"):
        pipeline(trained["VAECox"]).fit(ALL[:100], OUTCOMES[:100])
    tuned = GridSearchCV(sk.make_model("dlvpm", 0), {"embed__max_epochs": [1]}, cv=2).fit(X, Y)
    with pytest.raises(ValueError, match="trained or tuned on outcomes"):
        sk.Pretrained(tuned).fit(X, Y)


@pytest.mark.parametrize("step", [1e-9, 1, 7, 30.44])
def test_rounded_times_that_match_by_chance_do_not_count_as_seen(step):
    rng = np.random.default_rng(0)
    known = np.unique((rng.exponential(900, 3500) / step).round() * step)
    for n in [3, 10, 30, 100] * 50:
        assert not _all_among(np.unique((rng.exponential(400, n) / step).round() * step), known)
    assert _all_among(rng.choice(known, 100, replace=False), known)


def test_other_models_and_their_parameters_are_refused(trained):
    public = trained["DLVPM"]
    cases = {"pipeline of ViewScaler": public[1], "fitted already": clone(public)}
    for message, model in cases.items():
        with pytest.raises(ValueError, match=message):
            sk.Pretrained(model).fit(X)
    with pytest.raises(ValueError, match="none of the model's columns"):
        sk.Pretrained(public).fit(X.filter(like="clinical"))
    with pytest.raises(ValueError, match="fixed in pre-training"):
        pipeline(public).set_params(embed__model__dlvpm__lr=1)


def test_a_network_of_combined_cohorts_scales_a_new_one_on_its_own():
    X = PUBLIC[0].filter(regex="^(?!strata)")
    joint = X.assign(strata__cohort_of_origin=np.resize(["a", "b"], len(X)))
    public = make_pipeline(sk.ViewScaler(), sk.DLVPM(4, max_epochs=2, random_state=0)).fit(joint)
    own = X[::2]
    moved = own.assign(**own.filter(like="protein__") * 3 + 50)
    expected = latent(public.transform(joint[::2]))
    pd.testing.assert_frame_equal(
        latent(sk.Pretrained(public).fit_transform(moved)), expected, atol=1e-3
    )
