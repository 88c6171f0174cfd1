"""The closed form, the networks that start from it, and the measure that compares them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import subspace_angles
from sklearn.linear_model import Ridge

from sksurvomics import CLIP, DGCCA, DLVPM, LeJEPA, MultiViewCCA, VICReg
from sksurvomics.representation import _ridge, agreement

NETWORKS = [DLVPM, CLIP, VICReg, LeJEPA, DGCCA]


def views_of(*signals, width=30, noise=0.7, seed=0, mean=0):
    """Return a view for each matrix of signals, which its features mix."""
    rng, blocks = np.random.default_rng(seed), []
    for name, signal in zip("abcd", signals, strict=False):
        mixed = signal @ rng.normal(mean, size=(signal.shape[1], width)) / np.sqrt(signal.shape[1])
        values = mixed + noise * rng.normal(size=mixed.shape)
        blocks.append(pd.DataFrame(values, dtype="float32").add_prefix(f"{name}__"))
    return pd.concat(blocks, axis=1)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def held_out(model, X):
    return agreement(model.transform_views(X)).mean(axis=None)


def same_factor(first, second):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)])


@pytest.mark.parametrize("shape", [(25, 6), (25, 60)])
def test_left_out_predictions_and_weights_are_scikit_learns(shape):
    x, y = 3 * normal(*shape) + 1, normal(25, 2, seed=2)
    y -= y.mean(axis=0)
    fit, alpha = _ridge.ViewRidge(x.copy()), 0.5 * x.var(axis=0).sum()
    found = fit.left_out(y, [0.5])
    others = [np.arange(25) != i for i in range(25)]
    expected = [Ridge(alpha).fit(x[rows], y[rows]).predict(x[~rows])[0] for rows in others]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(fit.weights(y), Ridge(alpha).fit(x, y).coef_.T, atol=1e-6)


def test_two_views_give_the_canonical_correlations_in_order():
    rho, a = np.array([0.9, 0.7, 0.5, 0, 0, 0]), normal(1000, 6)
    b = rho * a + np.sqrt(1 - rho**2) * normal(1000, 6, seed=2)
    a, b = a @ (np.eye(6) + 0.2 * normal(6, 6)), b @ (np.eye(6) + 0.2 * normal(6, 6, seed=3))
    expected = np.cos(subspace_angles(a - a.mean(0), b - b.mean(0)))[::-1]
    model = MultiViewCCA(3, views={"a": slice(6), "b": slice(6, 12)}).fit(np.hstack([a, b]))
    np.testing.assert_allclose(model.correlations_[0, 1], expected[:3], atol=0.01)


def test_a_loud_private_signal_is_passed_over_when_no_patient_has_every_view():
    shared = normal(900, 1)
    X = views_of(*(np.hstack([shared, 4 * normal(900, 2, seed=s)]) for s in (2, 3, 4)))
    train = X[:600].copy()
    for i, view in enumerate("abc"):
        train.iloc[i::3, train.columns.str.startswith(view)] = np.nan
    found = MultiViewCCA(1).fit(train).transform(X[600:])
    assert abs(same_factor(found.to_numpy(), shared[600:])) > 0.95


def test_paths_choose_what_counts_as_shared():
    hub, side = normal(600, 1), normal(600, 1, seed=2)
    X = views_of(hub, np.hstack([hub, 3 * side]), np.hstack([hub, 3 * side]), side)
    for paths, truth in ([("a", "b"), ("a", "c")], hub), ([("d", "b"), ("d", "c")], side):
        views = sorted({view for pair in paths for view in pair})
        part = X.filter(regex=f"^[{''.join(views)}]")
        factor = MultiViewCCA(1, path_matrix=paths).fit(part).transform_views(part)["b"]
        assert abs(same_factor(factor.to_numpy(), truth)) > 0.9
    three = X.filter(regex="^[abc]")
    heavy = MultiViewCCA(1, path_matrix={"b": {"c": 1, "a": 0.001}}).fit(three)
    assert abs(same_factor(heavy.transform_views(three)["b"].to_numpy(), side)) > 0.9


def test_noise_gets_more_ridge_and_agrees_in_no_new_patient():
    signal = normal(700, 2)
    X = views_of(signal, signal, normal(700, 200, seed=2), width=200)
    model = MultiViewCCA(2).fit(X[:100])
    pairs = agreement(model.transform_views(X[100:])).mean(axis=1)
    assert pairs["a", "b"] > 0.9 and abs(pairs["a", "c"]) < 0.1
    assert MultiViewCCA(2, ridge=7).fit(X[:100]).ridge_ == dict.fromkeys("abc", 7)


def test_weighing_features_finds_a_sparse_signal():
    signal = normal(700, 1)
    X = views_of(signal, signal, width=8, noise=1)
    X = X.join(views_of(0 * signal, 0 * signal, width=300, noise=1, seed=1), rsuffix="_noise")
    weighed, plain = (MultiViewCCA(1, weigh_features=w).fit(X[:200]) for w in (True, False))
    assert held_out(weighed, X[200:]) > held_out(plain, X[200:]) + 0.03


@pytest.mark.parametrize("unit", [1e-15, 1e20])
def test_units_and_offsets_do_not_matter(unit):
    X = views_of(*[normal(80, 2) * [2, 1]] * 2)
    moved = MultiViewCCA(2).fit_transform((X + 3) * np.float32(unit))
    np.testing.assert_allclose(moved, MultiViewCCA(2).fit_transform(X), atol=1e-3)


def test_large_views_are_sketched_to_the_same_factors(monkeypatch):
    X = views_of(*[normal(300, 2) * [3, 1]] * 2, width=120)
    exact = MultiViewCCA(2).fit(X[:150]).transform(X[150:]).to_numpy()
    monkeypatch.setattr(_ridge, "_MOST_EXACT", 100)
    monkeypatch.setattr(_ridge, "_RANK_BEYOND", 40)
    sketched = MultiViewCCA(2).fit(X[:150]).transform(X[150:]).to_numpy()
    assert np.abs(sketched - exact).max() > 1e-4 and same_factor(sketched, exact).min() > 0.99


def test_forward_is_the_embedding():
    X = views_of(*[normal(60, 2)] * 2)
    X.iloc[:5, :30], X.iloc[3:8, 30:] = np.nan, np.nan
    model, views = MultiViewCCA(2).fit(X), {v: torch.tensor(X.filter(like=v).values) for v in "ab"}
    found = model.forward(views, {view: ~x[:, 0].isnan() for view, x in views.items()})
    np.testing.assert_allclose(found, model.transform(X), atol=1e-5)


def test_the_closed_form_and_imputation_need_no_torch():
    program = """
import sys
import sksurvomics as sk
X, y = sk.make_cohort(60, random_state=0).to_xy("os")
sk.impute_views(sk.make_model("cca").fit(X, y), X)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True)


def test_agreement_follows_its_definition_and_skips_thin_pairs():
    a = normal(80, 3)
    b, c = a @ normal(3, 3, seed=2) + normal(80, 3, seed=3), a.copy()
    b[:10], c[:51] = 0, np.nan

    def white(z):
        u, _, vt = np.linalg.svd((z - z.mean(0)) / z.std(0), full_matrices=False)
        return u @ vt

    found = agreement({"a": a, "b": b, "c": c})
    assert list(found.index) == [("a", "b")]
    np.testing.assert_allclose(found.iloc[0], same_factor(white(a[10:]), white(b[10:])))


@pytest.mark.parametrize("kind", NETWORKS)
def test_an_untrained_network_gives_the_linear_factors(kind):
    X = views_of(*[normal(300, 3) * [3, 1.5, 0.8]] * 3)
    network, linear = kind(3, lr=1e-9, max_epochs=1).fit(X), MultiViewCCA(3).fit(X)
    found, expected = (model.transform(X).to_numpy() for model in (network, linear))
    assert same_factor(found, expected).min() > (0.85 if kind is CLIP else 0.99)  # on a sphere


@pytest.mark.parametrize("kind", NETWORKS)
def test_networks_find_a_link_that_no_linear_method_can(kind):
    signal = normal(2500, 2)
    X = views_of(signal, signal**2 - 1)
    assert abs(held_out(MultiViewCCA(2).fit(X[:2000]), X[2000:])) < 0.2
    assert held_out(kind(2, random_state=0).fit(X[:2000]), X[2000:]) > 0.6


@pytest.mark.parametrize("encoder", ["cca", "mlp"])
@pytest.mark.parametrize("kind", NETWORKS)
def test_factors_keep_their_order_and_sign_under_a_new_seed(kind, encoder):
    signal = normal(900, 3)
    shares = np.array([0.98, 0.9, 0.8])
    own = [shares * signal + np.sqrt(1 - shares**2) * normal(900, 3, seed=s) for s in (2, 3, 4)]
    X = views_of(*own, noise=0.3, width=20, mean=0.5)
    models = [kind(3, encoder=encoder, random_state=seed).fit(X[:600]) for seed in (0, 1)]
    first, second = (model.transform(X[600:]).to_numpy() for model in models)
    assert same_factor(first, second)[: 3 if encoder == "cca" else 2].min() > 0.9
    assert same_factor(first, signal[600:])[0] > 0.85
