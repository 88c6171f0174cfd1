from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from sksurvomics import AdaptiveCox, MultiViewCox, PenalizedCox, ViewScaler, make_cohort
from sksurvomics.core.outcome import as_outcome, make_outcome
from sksurvomics.core.views import parse_views
from sksurvomics.cox import Block, Columns, PartialLikelihood, _posterior
from sksurvomics.cox._posterior import LowRank
from sksurvomics.heads.terms import _training, add_ridges


def planted(risk, n=400, widths=(40, 40), seed=0):
    """Simulate independent features; return training and test halves."""
    rng = np.random.default_rng(seed)
    names = [f"{view}__{j}" for view, width in zip("ab", widths, strict=True) for j in range(width)]
    X = pd.DataFrame(rng.normal(size=(2 * n, len(names) + 1)), columns=[*names, "clinical__age"])
    y = make_outcome(rng.random(2 * n) < 0.75, np.ceil(100 * rng.exponential(np.exp(-risk(X)))))
    return (X[:n], y[:n]), (X[n:], y[n:])


def dense(X):
    return X.filter(like="a__").sum(axis=1) / 6


@pytest.mark.parametrize("n", [50, 300], ids=["patient space", "feature space"])
def test_coefficients_are_penalised_cox_at_the_learned_penalties(n):
    (X, y), _ = planted(dense, n)
    X = X.drop(columns="clinical__age").assign(strata__site=np.arange(n) % 2)
    X.iloc[:10, :40] = np.nan
    weight = np.random.default_rng(0).uniform(0.5, 2, n)
    model = MultiViewCox({"b": 0.7}).fit(X, y, weight)
    ridge = PenalizedCox(1, standardize=False, penalty_factor=model.penalties_).fit(X, y, weight)
    assert model.penalties_["b"] == pytest.approx(0.7)
    np.testing.assert_allclose(model.coef_, ridge.coef_, atol=1e-7)


def test_all_solvers_give_the_same_penalties_and_degrees_of_freedom():
    (X, y), _ = planted(dense, 100)
    results = []
    low_rank = partial(LowRank, n_features=80, n_blocks=7)
    for solver in _posterior.FeatureSpace, _posterior.PatientSpace, low_rank:
        fit = solver(PartialLikelihood(as_outcome(y)))
        for view in "a__", "b__":
            fit.add(Block(Columns((X - X.mean()).filter(like=view).to_numpy()), 40, 0.1, (2, 8)))
        fit.learn(100, tol=1e-5)
        assert fit.find_mode()
        results.append([(block.theta, block.dof) for block in fit.blocks])
    np.testing.assert_allclose(results[0], results[1], rtol=0.02)
    np.testing.assert_allclose(results[0], results[2], rtol=0.15)  # an approximation


@pytest.mark.parametrize(("n", "width"), [(60, 80), (300, 40), (520, 520)])
def test_every_solver_makes_room_for_a_score_that_it_is_given(n, width):
    (X, y), _ = planted(dense, n, (width, 1))
    training = _training.Training(parse_views(X), PartialLikelihood(as_outcome(y)), 30)
    add_ridges(training)
    fit, score = training.posterior, dense(X).to_numpy()
    training.shift(0.4 * (score - score.mean()) / score.std(), relearn=False)
    risk = fit.risk
    assert fit.find_mode()
    assert np.std(risk - fit.risk) < 0.01


def test_plain_evidence_is_near_the_maximum_of_a_direct_laplace_approximation():
    (X, y), _ = planted(dense, 400)
    X, sets = X.filter(like="a__"), PartialLikelihood(as_outcome(y))
    Z = (X - X.mean()).to_numpy()

    def loss(log_alpha):
        precision = np.exp(log_alpha) * len(y)
        coef = PenalizedCox(np.exp(log_alpha), standardize=False).fit(X, y).coef_
        at = sets.at(Z @ coef)
        volume = np.linalg.slogdet(np.eye(40) + Z.T @ at.hessian_dot(Z) / precision)[1]
        return at.loss + precision * coef @ coef / 2 + volume / 2

    best = np.exp(optimize.minimize_scalar(loss, bounds=(-8, 3), method="bounded").x)
    assert MultiViewCox(hyperprior=False).fit(X, y).penalties_["a"] == pytest.approx(best, rel=0.1)


@pytest.mark.parametrize("head", [MultiViewCox, AdaptiveCox])
def test_noise_views_get_little_weight_and_cost_little(head):
    noise = {f"noise{k}": ("noise", 1000) for k in range(3)}
    X, y = make_cohort(900, {"signal": ("continuous", 50), **noise}, random_state=0).to_xy("os")
    X = ViewScaler().fit_transform(X)
    clean = X.filter(regex="signal|clinical")
    model = head().fit(X[:300], y[:300])
    assert all(model.theta_["signal"] > 3 * model.theta_[view] for view in noise)
    assert (
        model.score(X[300:], y[300:])
        > head().fit(clean[:300], y[:300]).score(clean[300:], y[300:]) - 0.005
    )


@pytest.mark.parametrize(
    ("risk", "widths"),
    [
        (lambda X: X["a__3"] - X["b__7"], (600, 600)),
        (lambda X: X["a__3"] * X["b__7"], (100, 100)),
        (lambda X: 1.5 * X["clinical__age"].abs(), (20, 20)),
    ],
    ids=["sparse", "interaction", "spline"],
)
def test_adaptive_model_finds_what_ridge_misses(risk, widths):
    train, test = planted(risk, widths=widths)
    assert AdaptiveCox().fit(*train).score(*test) > MultiViewCox().fit(*train).score(*test) + 0.08


def test_adaptive_model_adds_no_interaction_to_an_additive_truth():
    found = [
        len(AdaptiveCox().fit(*planted(dense, 200, seed=seed)[0]).interactions_)
        for seed in range(5)
    ]
    assert not any(found)


def test_noise_does_not_hide_a_clinical_interaction():
    def found(X, y):
        return any(term.views == ["clinical"] * 2 for term in AdaptiveCox().fit(X, y).interactions_)

    alone = among_noise = 0
    for seed in range(10):
        (X, y), _ = planted(lambda X: 0.45 * X["a__0"] * X["clinical__age"], 200, (1, 300), seed)
        X = X.rename(columns={"a__0": "clinical__size"})
        alone += found(X.filter(like="clinical"), y)
        among_noise += found(X, y)
    assert among_noise >= alone - 1 >= 5


def test_a_falling_spectrum_gets_the_exact_solvers_penalty(monkeypatch):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(600, 900)) * np.arange(1, 901) ** -0.4
    risk = Z @ rng.normal(size=900)
    y = make_outcome(np.ones(600, bool), rng.exponential(np.exp(-1.5 * risk / risk.std())))
    monkeypatch.setattr(_posterior, "LowRank", lambda cox, p, _: LowRank(cox, p, n_blocks=7))
    rough = MultiViewCox().fit(Z, y).theta_["x"]
    monkeypatch.setattr(_posterior, "MAX_SIDE", 1000)
    assert 0 < abs(rough / MultiViewCox().fit(Z, y).theta_["x"] - 1) < 0.1


def test_gradient_matches_finite_differences():
    (X, y), _ = planted(lambda X: X["a__0"] * X["b__1"] + X["clinical__age"].abs(), widths=(3, 3))
    model, new = AdaptiveCox().fit(X, y), X[:20] + 0.01
    new.iloc[:5, :3] = np.nan
    assert model.interactions_
    slopes = [(model.predict(new + h) - model.predict(new - h)) / 2e-6 for h in 1e-6 * np.eye(7)]
    np.testing.assert_allclose(model.risk_gradient(new), np.transpose(slopes), atol=1e-6)


def test_the_solver_for_large_cohorts_finds_the_same_model(monkeypatch):
    def risk(X):
        return X.filter(like="a__").sum(axis=1) / 30 + X["a__3"] + X["a__3"] * X["b__7"]

    (X, y), (new, _) = planted(risk, 600, widths=(400, 300))
    X = (X + 3).assign(strata__site=np.arange(600) % 2)
    X.iloc[:60, :400] = np.nan
    new = (new + 3).assign(strata__site=0)
    monkeypatch.setattr(_posterior, "MAX_SIDE", 1000)
    exact = AdaptiveCox().fit(X, y)
    monkeypatch.setattr(_posterior, "MAX_SIDE", 20)
    monkeypatch.setattr(_training, "_MAX_COPY", 20)
    large = AdaptiveCox().fit(X, y)
    assert [term.name for term in large.terms_] == [term.name for term in exact.terms_]
    assert large.interactions_
    assert 0 < np.std(large.predict(new) - exact.predict(new)) < 0.05 * np.std(exact.predict(new))


@pytest.mark.parametrize("head", [MultiViewCox, AdaptiveCox])
def test_weights_and_copies_of_patients_are_not_taken_for_more_evidence(head):
    (X, y), (new, _) = planted(dense, 100, widths=(40, 200))
    plain = head().fit(X, y).predict(new)
    for weight in 1e-3, 1e3:
        np.testing.assert_allclose(head().fit(X, y, np.full(100, weight)).predict(new), plain)
    weight = 1 + 4 * (np.arange(100) % 2)
    copies = np.repeat(np.arange(100), weight)
    for model in head().fit(X, y, weight), head().fit(X.iloc[copies], y[copies]):
        assert model.predict(new).std() < dense(new).std()


def test_equal_rows_of_coarse_features_are_different_patients():
    X = pd.DataFrame({"mutation__a": np.arange(400) % 2})
    y = make_outcome(np.ones(400), np.random.default_rng(0).geometric(0.2 + 0.3 * X["mutation__a"]))
    assert MultiViewCox().fit(X, y).coef_ == pytest.approx(PenalizedCox(0).fit(X, y).coef_, rel=0.1)


@pytest.mark.parametrize("head", [MultiViewCox, AdaptiveCox])
def test_only_the_ratios_of_weights_matter_also_where_patients_share_their_features(head):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(200, 2)), columns=["mutation__a", "clinical__b"])
    y = pd.DataFrame({"event": rng.random(200) < 0.8, "time": rng.geometric(0.3, 200)})
    weight = rng.integers(1, 5, 200)
    whole, scaled = (head().fit(X, y, weight * factor).coef_ for factor in (10, 0.37))
    np.testing.assert_allclose(whole, scaled, rtol=1e-6)


def test_two_patients_with_equal_rows_do_not_hide_the_copies_in_a_sample():
    (X, y), (new, _) = planted(lambda X: 0 * dense(X), 120, widths=(150, 150))
    X = X.iloc[np.r_[0, 0, 2:120]].reset_index(drop=True)
    rows = np.r_[0, 1, np.random.default_rng(0).integers(0, 120, 120)]
    assert (
        AdaptiveCox().fit(X.iloc[rows], y[rows]).predict(new.assign(clinical__age=0)).std() < 0.15
    )
