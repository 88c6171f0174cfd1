import numpy as np
import pandas as pd
import pytest

from sksurvomics import added_value, make_outcome
from sksurvomics.core.outcome import as_outcome
from sksurvomics.cox import PartialLikelihood, ScoreTest


def simulate(rng, n=120, width=20, effect=lambda Z: 0):
    age, Z = rng.normal(size=n), rng.normal(size=(n, width))
    Z += np.outer(age**2, rng.normal(size=width))  # the omics follows the clinical risk
    death, end = rng.exponential(np.exp(-0.5 * age**2 - effect(Z))), rng.exponential(1.5, n)
    X = pd.DataFrame(Z).add_prefix("protein__").assign(clinical__age=age)
    return X, make_outcome(death < end, np.minimum(death, end))


@pytest.mark.parametrize("kind", ["plain", "copies", "weights"])
def test_omics_that_only_follows_a_curved_clinical_risk_is_not_credited(kind):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(60):
        X, y = simulate(rng)
        rows = np.repeat(np.arange(120), 3 if kind == "copies" else 1)
        weight = rng.lognormal(0, 0.7, 120) if kind == "weights" else None
        pvalues.append(added_value(X.iloc[rows], y[rows], sample_weight=weight).pvalue["all"])
    assert np.mean(np.less(pvalues, 0.05)) <= 0.1
    assert 0.2 < np.mean(np.less(pvalues, 0.5)) < 0.65


@pytest.mark.parametrize(
    ("width", "effect"),
    [(20, lambda Z: Z[:, :10].sum(axis=1) / 5), (5000, lambda Z: Z[:, 7])],
    ids=["many weak features", "one strong feature"],
)
def test_a_planted_effect_is_found(width, effect):
    X, y = simulate(np.random.default_rng(0), 400, width, effect)
    assert added_value(X, y).pvalue["all"] < 0.001


def test_neither_who_had_an_assay_nor_a_batch_within_strata_is_information():
    rng = np.random.default_rng(0)
    site, assayed = rng.integers(2, size=400), rng.random(400) < 0.6
    X = pd.DataFrame(rng.normal(size=(400, 30)) + 2 * site[:, None]).add_prefix("protein__")
    X[~assayed] = np.nan
    y = make_outcome(np.ones(400), rng.exponential(np.exp(-site - assayed)))
    assert added_value(X, y).pvalue["all"] < 1e-4
    assert added_value(X.assign(strata__site=site), y).pvalue["all"] > 0.05


def test_too_few_events_and_constant_views_are_not_tested():
    X, y = simulate(np.random.default_rng(0))
    X = X.assign(flat__a=1.0, rare__a=np.where(np.arange(120) < 8, X.protein__0, np.nan))
    assert added_value(X, y).pvalue.isna().tolist() == [False, True, True, False]
    assert added_value(X[:9], y[:9]).pvalue.isna().all()


def test_the_scale_of_the_weights_does_not_matter():
    rng = np.random.default_rng(0)
    (X, y), weight = simulate(rng), rng.uniform(0.5, 2, 120)
    tables = [added_value(X, y, sample_weight=scale * weight) for scale in (1, 10)]
    pd.testing.assert_frame_equal(*tables)


def test_every_way_to_the_traces_matches_the_direct_formula():
    rng = np.random.default_rng(0)
    (X, y), C = simulate(rng, 300), rng.normal(size=(300, 2))
    cox, risk, Z = PartialLikelihood(as_outcome(y)), 0.3 * C[:, 0], X.to_numpy(copy=True)
    test = ScoreTest(cox, risk, C, np.arange(300))
    test.adjust(Z, np.ones(300, dtype=bool))
    W = cox.at(risk).hessian_dot(np.eye(300))
    R = W - W @ C @ np.linalg.solve(C.T @ W @ C, C.T @ W)
    M = (Z @ Z.T * (1 - np.eye(300))) @ R
    truth = np.array([np.trace(np.linalg.matrix_power(M, k)) for k in (1, 2, 3)])
    unit, blocks = truth[1] ** (np.arange(1, 4) / 2), test._within_groups(Z)
    for found, tolerance in [
        (test._dense_traces(Z, blocks), 1e-4),
        (test._narrow_traces(Z, blocks.diagonal()), 0.02),
        (test._stochastic_traces(Z, blocks), 0.25),
    ]:
        np.testing.assert_allclose(found / unit, truth / unit, atol=tolerance)


def test_gene_sets_are_matched_by_identity_and_the_planted_one_leads(tmp_path):
    X, y = simulate(np.random.default_rng(0), 300, 6, lambda Z: (Z[:, 0] + Z[:, 1]) / 2)
    genes = ["TP53", "ENSG00000141736", "EGFR", "KRAS", "MYC", "PTEN"]
    X.columns = [*(f"protein__{gene}" for gene in genes), "clinical__age"]
    lines = ["idle\t\tEGFR\tKRAS\tMYC\t\t", "", "absent\t\tBRCA1", "planted\thttp://x\t7157\tERBB2"]
    (path := tmp_path / "sets.gmt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    table = added_value(X, y, path)
    assert table.n_features.to_dict() == {"planted": 2, "idle": 3}
    assert table.pvalue_adjusted.iloc[0] < 1e-4 < 0.05 < table.pvalue_adjusted.iloc[1]
    with pytest.raises(ValueError, match="No gene set has a gene"):
        added_value(X, y, {"absent": ["BRCA1"]})
