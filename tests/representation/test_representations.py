"""What all five representations promise."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import make_pipeline

from sksurvomics import (
    CLIP,
    DGCCA,
    DLVPM,
    LeJEPA,
    PenalizedCox,
    VICReg,
    ViewScaler,
    concordance_index,
    make_cohort,
)
from sksurvomics.core.views import parse_views
from sksurvomics.nn import Batch

every_kind = pytest.mark.parametrize("kind", [DLVPM, CLIP, VICReg, LeJEPA, DGCCA])


@pytest.fixture
def X(cohort):
    return ViewScaler().fit_transform(cohort.to_x())


def quick(kind, **parameters):
    return kind(**dict(n_components=3, width=16, max_epochs=2, random_state=0) | parameters)


def latent(frame):
    return frame.filter(like="latent__").to_numpy()


def without(X, view, rows=slice(None)):
    X = X.copy()
    X.iloc[rows, X.columns.str.startswith(f"{view}__")] = np.nan
    return X


def presence(X, views):
    return {view: X.filter(like=f"{view}__").notna().all(axis=1).to_numpy() for view in views}


@every_kind
def test_defaults_come_close_to_the_true_risk(kind):
    cohort = make_cohort(1600, random_state=0)
    X, y = cohort.to_xy("os")
    model = make_pipeline(ViewScaler(), kind(random_state=0), PenalizedCox()).fit(X[:600], y[:600])
    truth = concordance_index(y[600:], cohort.true_risk[X.index[600:]])
    assert model.score(X[600:], y[600:]) > truth - 0.04
    assert np.nanmean(model[1].view_correlations(model[0].transform(X[600:]), factor=0)) > 0.5


@every_kind
def test_embedding_is_the_mean_of_present_views(kind, X):
    X = without(without(without(X, "rna", [0, 1]), "protein", [0, 1]), "mutation", [0])
    model = quick(kind).fit(X)
    z, embedding = model.transform_views(X), latent(model.transform(X))
    present = presence(X, z)
    count = sum(present.values())
    assert (count[:2] == [0, 1]).all() and not any(z[v][~present[v]].any(axis=None) for v in z)
    expected = sum(z.values()).to_numpy()[count > 0] / count[count > 0, None]
    np.testing.assert_allclose(embedding[count > 0], expected, atol=1e-5)
    np.testing.assert_allclose(embedding[0], expected.mean(axis=0), atol=1e-5)


@every_kind
def test_row_order_and_batch_composition_do_not_matter(kind, X):
    model, order = quick(kind, batch_size=16), np.random.default_rng(0).permutation(len(X))
    expected = latent(model.fit_transform(X))
    np.testing.assert_allclose(latent(model.transform(X.iloc[[7]])), expected[[7]], atol=1e-7)
    np.testing.assert_allclose(latent(model.transform(X.iloc[:, ::-1])), expected, atol=1e-7)
    np.testing.assert_allclose(
        latent(model.fit_transform(X.iloc[order])), expected[order], atol=1e-5
    )


@every_kind
def test_forward_is_the_differentiable_embedding(kind, X):
    model = quick(kind).fit(X)
    present = {v: torch.tensor(has) for v, has in presence(X, model.omics_views_).items()}
    views = {v: torch.tensor(X.filter(like=f"{v}__").values, requires_grad=True) for v in present}
    embedding = model.forward(views, present)
    np.testing.assert_allclose(embedding.detach(), latent(model.transform(X)), atol=1e-4)
    embedding[:, 0].sum().backward()
    assert all(views[v].grad.any(1).equal(present[v]) for v in views)


@every_kind
@pytest.mark.parametrize("n", [10, 33])
def test_small_cohorts_really_train(kind, n, X):
    model = quick(kind, batch_size=16, max_epochs=15, dropout=0, input_dropout=0)
    assert (
        model.fit(X[:n]).history_["train_loss"].iloc[-3:].mean() < model.history_["train_loss"][0]
    )


@every_kind
def test_no_patient_needs_every_view(kind):
    views = {name: ("continuous", 20) for name in "abc"}
    X = make_cohort(400, views, n_factors=3, missing=0, random_state=0).to_x(list(views))
    train = X[:300]
    for i, view in enumerate(views):
        train = without(train, view, slice(i, None, 3))
    assert kind(3, random_state=0).fit(train).score(X[300:]) > 0.6


@every_kind
def test_view_absent_from_training_is_missing_for_everyone(kind, X):
    with pytest.warns(UserWarning, match="treats 'protein' as missing"):
        model = quick(kind).fit(without(X, "protein"))
    assert model.transform(X).equals(model.transform(without(X, "protein")))
    with pytest.warns(UserWarning, match="as missing"):
        model.fit(without(without(X, "protein"), "mutation"))
    assert (latent(model.transform(X)).std(axis=0) > 0).all()


@every_kind
@pytest.mark.parametrize("encoder", ["pca", "mlp", "residual", "linear"])
def test_one_feature_view_and_rare_view(kind, encoder, X):
    X = without(X, "protein", slice(6, None)).assign(fish__gain=np.arange(len(X)) % 2)
    model = quick(kind, encoder=encoder, batch_size=32, validation_fraction=0.2).fit(X)
    assert len(model.transform_views(X)["fish"].round(4).drop_duplicates()) == 2
    assert np.isfinite(model.history_).all(axis=None)


@every_kind
def test_penalties_shrink_the_projections(kind, X):
    def sparsity(**penalty):
        model = quick(kind, encoder="pca", max_epochs=15, lr=0.02, cooldown=0.5, **penalty).fit(X)
        weight = model.net_.module_.projections[0].weight
        return weight.abs().sum() / (weight.norm() if kind is DLVPM else 1)

    assert sparsity(l1=1) < sparsity()


def test_reserved_views_pass_through_untouched(X):
    X = X.assign(clinical__note="a", strata__site=pd.Categorical(["x", "y"] * 75))
    model = quick(DLVPM).fit(X)
    output, reserved = model.transform(X), X.filter(regex="^(clinical|strata)__")
    assert list(output) == ["latent__0", "latent__1", "latent__2", *reserved]
    assert list(output) == list(model.get_feature_names_out())
    pd.testing.assert_frame_equal(output.iloc[:, 3:], reserved)


def test_any_number_type_gives_the_same_embedding():
    counts = np.random.default_rng(0).poisson(3, (40, 10))
    model = quick(DLVPM, views={"a": slice(0, 5), "b": slice(5, 10)})
    expected = model.fit_transform(counts)
    for X in counts.astype(np.float32), counts.astype(np.float64), pd.DataFrame(counts):
        np.testing.assert_allclose(model.fit_transform(X), expected, atol=1e-6)


def test_bad_input_is_named(X):
    with pytest.raises(ValueError, match="dropped the column names"):
        DLVPM().fit(X.to_numpy())
    with pytest.raises(ValueError, match="scattered NaN"):
        DLVPM().fit(X.assign(rna__extra=np.nan))
    with pytest.raises(ValueError, match="at least 2 patients"):
        DLVPM().fit(X[:1])


def test_metrics_match_pandas(X):
    model, new = quick(CLIP).fit(X[:100]), X[100:].dropna()
    z = model.transform_views(new)
    expected = z["rna"].corrwith(z["protein"])
    assert model.view_correlations(new).loc["rna", "protein"] == pytest.approx(
        expected.mean(), 1e-4
    )
    assert model.view_correlations(new, 1).loc["protein", "rna"] == pytest.approx(
        expected.iloc[1], 1e-4
    )
    between = [np.abs(view.corr().to_numpy()[np.triu_indices(3, 1)]) for view in z.values()]
    assert model.redundancy(new) == pytest.approx(np.mean(between), 1e-4)


def test_clip_outputs_have_unit_norm_and_a_capped_scale(X):
    X = X.dropna()
    hot, capped = (quick(CLIP, temperature=t, max_epochs=1).fit(X) for t in (1e-6, 0.01))
    assert hot.history_["train_loss"][0] == pytest.approx(capped.history_["train_loss"][0], 1e-4)
    np.testing.assert_allclose(np.linalg.norm(hot.transform_views(X)["rna"], axis=1), 1, atol=1e-4)


def test_lejepa_validates_on_fixed_directions(X):
    model = quick(LeJEPA).fit(X)
    batch, state = Batch.from_views(parse_views(X), model.omics_views_), torch.get_rng_state()
    assert model.net_.module_.loss(batch) == model.net_.module_.loss(batch)
    assert torch.get_rng_state().equal(state)


def test_dgcca_warns_when_batches_are_too_small_to_disagree(X):
    with pytest.warns(UserWarning, match="batches of 16"):
        quick(DGCCA, encoder="mlp", n_components=16, batch_size=16).fit(X)
    with warnings.catch_warnings(action="error"):
        quick(DGCCA, encoder="mlp").fit(X)
