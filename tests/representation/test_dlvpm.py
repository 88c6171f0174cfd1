import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles

from sksurvomics import DLVPM, ViewScaler, make_cohort
from sksurvomics.core.views import parse_views
from sksurvomics.nn import Batch

HEADS = ["zca", "moore-penrose"]
PAIR = {"a": slice(0, 8), "b": slice(8, 16)}


@pytest.fixture
def X(cohort):
    return ViewScaler().fit_transform(cohort.to_x())


def planted(n=1000):
    rng = np.random.default_rng(0)
    rho = np.array([0.9, 0.7, 0.5, 0, 0, 0, 0, 0])
    a = rng.normal(size=(n, 8))
    b = rho * a + np.sqrt(1 - rho**2) * rng.normal(size=(n, 8))
    a, b = (x @ (np.eye(8) + 0.2 * rng.normal(size=(8, 8))) for x in (a, b))
    canonical = np.cos(subspace_angles(a - a.mean(0), b - b.mean(0)))[::-1]
    return np.hstack([a, b]), canonical[:3]


@pytest.mark.parametrize(
    "head, options",
    [
        ("zca", {"encoder": "linear"}),
        ("moore-penrose", {"encoder": "linear"}),
        ("zca", {"encoder": torch.nn.Identity, "target_statistics": "running"}),
        ("moore-penrose", {"encoder": torch.nn.Identity, "cooldown": 0}),
    ],
)
def test_linear_model_recovers_canonical_correlations_in_order(head, options):
    X, canonical = planted()
    settings = dict(batch_size=250, lr=1e-3, max_epochs=150, views=PAIR, random_state=0)
    a, b = (
        DLVPM(3, orthogonalization=head, **settings, **options).fit(X).transform_views(X).values()
    )
    np.testing.assert_allclose(np.corrcoef(a.T, b.T).diagonal(3), canonical, atol=0.01)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("strategy", ["project", "impute"])
def test_training_outputs_are_white_and_agree(X, head, strategy):
    model = DLVPM(4, orthogonalization=head, missing_strategy=strategy, random_state=0).fit(X)
    for view, z in model.transform_views(X).items():
        z = z[X.filter(like=f"{view}__").notna().all(axis=1)]
        np.testing.assert_allclose(z.mean(), 0, atol=1e-4)
        np.testing.assert_allclose(z.cov(ddof=0), np.eye(4), atol=1e-4)
    assert model.redundancy(X) < 1e-4
    assert model.view_correlations().loc["rna", "protein"] > 0.6


@pytest.mark.parametrize("head", HEADS)
def test_validation_is_read_only_and_statistics_move_once_a_step(X, head):
    model = DLVPM(4, orthogonalization=head, max_epochs=2, dropout=0, input_dropout=0).fit(X)
    module, batch = model.net_.module_, Batch.from_views(parse_views(X[:60]), model.omics_views_)
    before = {name: value.clone() for name, value in module.state_dict().items()}
    module.loss(batch), model.score(X), model.transform(X)
    assert all(value.equal(before[name]) for name, value in module.state_dict().items())
    module.train().loss(batch)
    expected = 0.95 * before["norms.0.mean"] + 0.05 * module.encoders(batch)["rna"].mean(0)
    torch.testing.assert_close(module.norms[0].mean, expected)


@pytest.mark.parametrize("head", HEADS)
def test_views_of_lower_rank_than_the_embedding_stay_bounded(head):
    X, _ = planted(200)
    X = np.column_stack([X, np.zeros(200)])
    views = {"one": [0], "rest": slice(1, 16), "constant": [16]}
    model = DLVPM(4, orthogonalization=head, encoder="linear", views=views, batch_size=32)
    z = model.set_params(max_epochs=20, random_state=0).fit(X[:150]).transform_views(X[150:])
    assert np.linalg.matrix_rank(z["one"], tol=0.05) == 1 and np.abs(z["one"]).max() < 5
    assert not z["constant"].any()


def test_narrow_views_stay_bounded_for_new_patients():
    views = {"rna": ("continuous", 40), "fish": ("binary", 6), "ploidy": ("continuous", 1)}
    X = ViewScaler().fit_transform(make_cohort(900, views, random_state=1).to_x())
    z = DLVPM(random_state=0).fit(X[:300]).transform_views(X[300:])
    assert max(view.abs().max(axis=None) for view in z.values()) < 15


def test_with_few_patients_per_factor_they_are_only_scaled_and_sorted():
    X, _ = planted(30)

    def fit(n, **options):
        return DLVPM(6, encoder="mlp", views=PAIR, random_state=0, **options).fit(X[:n])

    few, plain = fit(29), fit(29, whiten=False, order=False)
    ranking = np.argsort(-plain.association_)
    assert (ranking != np.arange(6)).any()
    np.testing.assert_allclose(abs(few.transform(X)), abs(plain.transform(X)[:, ranking]), 0, 1e-6)
    np.testing.assert_allclose(few.association_, 2 * few.correlations_[0, 1], atol=1e-6)
    assert few.redundancy(X[:29]) > 0.05
    for n, options in [
        (30, {}),
        (29, {"whiten": True}),
        (29, {"order_cutoff": 1.0}),
        (29, {"orthogonalization": "moore-penrose"}),
    ]:
        assert fit(n, **options).redundancy(X[:n]) < 1e-4


def test_factors_are_ordered_and_cut_off():
    X, _ = planted(500)
    model = DLVPM(6, encoder="linear", views=PAIR, max_epochs=40, random_state=0).fit(X)
    strength, full = model.association_, model.transform(X)
    assert (np.diff(strength) < 0).all()
    np.testing.assert_allclose(strength, 2 * model.correlations_[0, 1], atol=1e-6)
    count = np.argmax(np.cumsum(strength) >= 0.6 * strength.clip(0).sum()) + 1
    cut = model.set_params(order_cutoff=0.6).fit_transform(X)
    assert 1 < count == len(model.get_feature_names_out()) < 6
    np.testing.assert_allclose(cut, full[:, :count], atol=1e-6)


@pytest.mark.parametrize(
    "paths",
    [
        [("rna", "protein"), ("mutation", "rna")],
        {"rna": ["protein", "mutation"]},
        {"protein": "rna", "mutation": {"rna": 1}},
        pd.DataFrame([[0, 0, 1], [0, 0, 1], [1, 1, 0]], *[["mutation", "protein", "rna"]] * 2),
        [[0, 1, 1], [1, 0, 0], [1, 0, 0]],
    ],
)
def test_paths_by_name_or_position(X, paths):
    model = DLVPM(2, path_matrix=paths, max_epochs=1).fit(X)
    assert list(model.path_matrix_) == ["rna", "protein", "mutation"]
    assert model.path_matrix_.to_numpy().tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    assert model.score(X) == pytest.approx(model.view_correlations()["rna"].mean(), abs=1e-5)


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"path_matrix": [("rna", "protein")]}, "'mutation' isolated"),
        ({"path_matrix": [("rna", "clinical")]}, "unknown view 'clinical'"),
        ({"path_matrix": np.ones((3, 3))}, "zero diagonal"),
        ({"path_matrix": np.eye(3) - 1}, "not negative"),
        ({"path_matrix": 1 - np.eye(2)}, "3 omics views"),
        ({"order_cutoff": 0.5, "order": False}, "needs order=True"),
    ],
)
def test_bad_settings_are_named(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        DLVPM(**parameters).fit(X)
