import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter
from lifelines.statistics import proportional_hazard_test
from sklearn.exceptions import ConvergenceWarning
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from sksurvomics import PenalizedCox, PenalizedCoxCV, cox_path, make_cohort
from sksurvomics.core.outcome import as_outcome, make_outcome
from sksurvomics.cox import PartialLikelihood, _ridge
from sksurvomics.heads import _linear
from tests.data import X1, X2, Y, regression

EXACT = {"precision": 1e-12, "r_precision": 1e-16}


def lifelines_fit(X, y, penalizer=0.0, **options):
    table = X.assign(event=y["event"], time=y["time"])
    with warnings.catch_warnings(action="ignore"):
        return CoxPHFitter(penalizer=penalizer).fit(
            table, "time", "event", fit_options=EXACT, **options
        )


def optimality_gap(X, y, coef, alpha, l1_ratio, ties="efron"):
    X = np.asarray(X)
    slope = X.T @ PartialLikelihood(as_outcome(y), ties=ties).at(X @ coef).gradient / len(X)
    slope += alpha * (1 - l1_ratio) * coef
    l1 = alpha * l1_ratio
    return np.where(coef != 0, np.abs(slope + l1 * np.sign(coef)), np.abs(slope) - l1).max()


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_matches_lifelines_with_ties(alpha):
    X, y = regression()
    np.testing.assert_allclose(
        PenalizedCox(alpha).fit(X, y).coef_, lifelines_fit(X, y, alpha).params_, atol=1e-6
    )


def test_matches_lifelines_with_strata_and_weights():
    X, y = regression()
    rng = np.random.default_rng(1)
    X["strata__site"], weight = rng.choice(["a", "b", "c"], len(X)), rng.uniform(0.3, 3, len(X))
    peer = lifelines_fit(X.assign(w=weight), y, strata="strata__site", weights_col="w")
    model = PenalizedCox(0).fit(X, y, sample_weight=weight)
    np.testing.assert_allclose(model.coef_, [*peer.params_, 0], atol=1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("shape", [(120, 4), (40, 70)])
def test_ridge_and_curves_match_scikit_survival(ties, shape):
    X, y = regression(*shape)
    peer = CoxPHSurvivalAnalysis(alpha=0.2 * len(X), ties=ties, tol=1e-14).fit(X, y)
    model = PenalizedCox(0.2, ties=ties, standardize=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    for method in "predict_survival_function", "predict_cumulative_hazard_function":
        ours, theirs = (getattr(m, method)(X, return_array=True) for m in (model, peer))
        theirs = theirs[:, np.isin(peer.unique_times_, model.unique_times_)]
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_path_matches_coxnet(l1_ratio):
    X, y = regression(80, 30, tied=False)
    peer = CoxnetSurvivalAnalysis(
        l1_ratio=l1_ratio, n_alphas=8, alpha_min_ratio=0.05, tol=1e-18
    ).fit(X, y)
    alphas, coefs = cox_path(X, y, peer.alphas_[::-1], l1_ratio, "breslow", False, tol=1e-9)
    np.testing.assert_array_equal(alphas, peer.alphas_[::-1])
    np.testing.assert_allclose(coefs[:, ::-1], peer.coef_, atol=1e-6)


@given(
    st.integers(0, 10**6), st.sampled_from([0, 0.1, 0.5, 1]), st.sampled_from([0.3, 0.03, 0.003])
)
def test_solution_is_optimal_when_features_outnumber_patients(seed, l1_ratio, alpha):
    X, y = regression(40, 150, seed)
    coef = PenalizedCox(alpha, l1_ratio, standardize=False).fit(X, y).coef_
    assert optimality_gap(X, y, coef, alpha, l1_ratio) < 1e-7


def test_matrix_free_and_single_precision_routes_agree_with_the_plain_one(monkeypatch):
    X, y = regression(60, 200)
    expected = PenalizedCox().fit(X, y).coef_
    monkeypatch.setattr(_linear, "_SINGLE_PRECISION_CELLS", 0)
    np.testing.assert_allclose(
        PenalizedCox().fit(X.astype("float32"), y).coef_, expected, atol=1e-5
    )
    monkeypatch.setattr(_ridge, "MAX_SQUARE", 10)
    np.testing.assert_allclose(PenalizedCox().fit(X, y).coef_, expected, atol=1e-7)


def test_a_ridge_path_that_keeps_its_hessian_matches_scikit_survival():
    X, y = regression(300, 12)
    alphas, coefs = cox_path(X, y, np.geomspace(10, 1e-4, 12), standardize=False, tol=1e-9)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        peer = CoxPHSurvivalAnalysis(alpha * len(X), ties="efron").fit(X, y)
        np.testing.assert_allclose(coef, peer.coef_, atol=1e-6)


def test_penalties_by_view_equal_penalties_by_column():
    X, y = regression(40, 90)
    X.columns = [f"{'abc'[j % 3]}__{j}" for j in range(90)]
    model = PenalizedCox(0.1, standardize=False, penalty_factor={"a": 5, "b": 0.2}).fit(X, y)
    peer = CoxPHSurvivalAnalysis(alpha=4 * np.tile([5, 0.2, 1], 30), ties="efron", tol=1e-14)
    np.testing.assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=1e-6)
    with pytest.raises(ValueError, match="unknown view 'rna'"):
        PenalizedCox(penalty_factor={"rna": 1}).fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_clinical_columns_are_barely_shrunk_but_stay_finite(l1_ratio):
    X, y = regression(300, 6)
    X = X.rename(columns={"a__0": "clinical__age"})
    alone = PenalizedCox(0).fit(X[["clinical__age"]], y).coef_[0]
    assert PenalizedCox(1e4, l1_ratio).fit(X, y).coef_[0] == pytest.approx(alone, rel=0.02)
    X["clinical__first"] = (y["time"] == 1) * 1.0
    assert 1 < PenalizedCox(l1_ratio=l1_ratio).fit(X, y).coef_[-1] < 10


def test_known_coefficients_and_constant_column():
    def coef(X, alpha=0, ties="breslow"):
        return PenalizedCox(alpha, ties=ties, standardize=False).fit(np.column_stack(X), Y).coef_

    assert coef([X1]) == pytest.approx([0.977656], abs=1e-6)
    assert coef([X1], ties="efron") == pytest.approx([1.0686], abs=1e-4)
    assert coef([X1, X2]) == pytest.approx([1.205715, 0.545694], abs=1e-6)
    assert coef([X1, np.full(10, 5.0)], 0.1) == pytest.approx([0.701526, 0], abs=1e-6)
    assert coef([X1, np.full(10, 5.0)]) == pytest.approx([0.977656, 0], abs=1e-6)
    with pytest.warns(UserWarning, match="'1' add nothing"):
        assert coef([X1, 2 * X1]) == pytest.approx([0.977656, 0], abs=1e-6)


def test_separation_warns_unless_penalised():
    X, y = pd.DataFrame({"a__x": [1, 1, 1, 0, 0, 0]}), make_outcome(np.ones(6), np.arange(1, 7))
    with pytest.warns(ConvergenceWarning, match="'a__x'"):
        assert "p_value" not in PenalizedCox(0).fit(X, y).summary()
    assert PenalizedCox(1 / 6, standardize=False).fit(X, y).coef_ == pytest.approx(
        [1.089411], abs=1e-6
    )


def test_weak_lasso_penalties_stay_finite():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 500))
    y = make_outcome(np.arange(30) % 3 > 0, rng.exponential(size=30))
    alphas, coefs = cox_path(X, y, [0.1, 0.01, 1e-4], 1, "breslow", False)
    assert np.count_nonzero(coefs[:, 0]) == 22
    assert np.abs(coefs[:, 0]).max() == pytest.approx(0.648, abs=2e-3)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert optimality_gap(X, y, coef, alpha, 1) < 1e-4
    assert PenalizedCoxCV(alphas, l1_ratio=1).fit(X, y).alpha_ == 0.1


def test_too_many_unpenalised_columns_are_refused():
    with pytest.raises(ValueError, match="positive alpha"):
        PenalizedCox(0).fit(*regression(20, 30))


@given(st.floats(1e-3, 1e3), st.floats(-1e3, 1e3), st.sampled_from([0, 0.5]))
def test_units_do_not_matter(factor, shift, l1_ratio):
    X, y = regression(50)
    moved = X.assign(a__0=X["a__0"] * factor + shift)
    model = PenalizedCox(0.05, l1_ratio)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(
        model.fit(moved, make_outcome(y["event"], y["time"] * factor)).predict(moved),
        expected,
        atol=1e-6,
    )


def test_summary_and_hazards_check_match_lifelines():
    X, y = regression(tied=False)
    model, peer = PenalizedCox(0).fit(X, y), lifelines_fit(X, y)
    theirs = peer.summary[
        ["coef", "exp(coef)", "se(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "z", "p"]
    ]
    np.testing.assert_allclose(model.summary(), theirs, atol=1e-6)
    test = proportional_hazard_test(peer, X.assign(event=y["event"], time=y["time"]), "rank")
    np.testing.assert_allclose(
        model.check_proportional_hazards(X, y)["chi2"][:-1], test.test_statistic, rtol=1e-5
    )
    assert list(PenalizedCox().fit(X, y).summary()) == ["coef", "hazard_ratio"]
    with pytest.raises(ValueError, match="was fitted on"):
        model.check_proportional_hazards(*regression(seed=1))


def test_hazards_check_finds_crossing_hazards():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a__crossing": rng.integers(2, size=400), "a__null": rng.normal(size=400)})
    X["strata__site"] = rng.integers(2, size=400)
    y = make_outcome(np.ones(400), np.ceil(20 * rng.weibull(0.7 + 1.3 * X["a__crossing"])))
    p = PenalizedCox(0).fit(X, y).check_proportional_hazards(X, y)["p_value"]
    assert p["a__crossing"] < 1e-6 and p["global"] < 1e-6 and p["a__null"] > 0.01


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_cross_validation_finds_an_inner_penalty_and_refits_it(l1_ratio):
    X, y = regression(150, 40)
    model = PenalizedCoxCV(l1_ratio=l1_ratio).fit(X, y)
    assert model.alphas_[-1] < model.alpha_ < model.alphas_[0]
    np.testing.assert_allclose(
        model.coef_, PenalizedCox(model.alpha_, l1_ratio).fit(X, y).coef_, atol=1e-6
    )
    norms = np.linalg.norm(cox_path(X, y, model.alphas_, l1_ratio)[1], axis=0)
    assert (np.diff(norms) > 0).all()


def test_many_patients_in_single_precision_give_the_same_cross_validated_ridge(monkeypatch):
    monkeypatch.setattr("sksurvomics.cox._ridge._LARGE", 1000)
    X, y = regression(4000, 70)
    X, alphas = X.astype(np.float32), [1, 0.1, 0.01, 0.001]
    model = PenalizedCoxCV(alphas, cv=3).fit(X, y)
    monkeypatch.undo()
    double = PenalizedCoxCV(alphas, cv=3, tol=1e-9).fit(X.astype(float), y)
    np.testing.assert_allclose(model.cv_loss_, double.cv_loss_, rtol=1e-6)
    np.testing.assert_allclose(model.coef_, PenalizedCox(model.alpha_).fit(X, y).coef_, atol=1e-8)


def test_a_penalty_of_0_on_a_wide_table_is_refused_with_the_true_number_of_columns():
    X, y = make_cohort(40, {"rna": ("continuous", 77)}, missing=0, random_state=0).to_xy("os")
    with pytest.raises(ValueError, match="77"):
        PenalizedCoxCV([1, 0]).fit(X.filter(like="rna__"), y)
