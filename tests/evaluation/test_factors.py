"""describe_factors, against planted factors, scipy and lifelines."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sksurvomics import (
    CoxScreen,
    MultiViewCCA,
    SelectViews,
    VAECox,
    ViewScaler,
    describe_factors,
    fit_model,
    make_model,
    make_outcome,
)
from sksurvomics.representation import agreement

FIRST, SECOND, SPARE = "latent__0", "latent__1", "latent__2"
SETS = {"planted": [f"g{j}" for j in range(8)], "other": [f"g{j}" for j in range(20, 30)]}


def cca(n_components=3):
    return make_pipeline(ViewScaler(), MultiViewCCA(n_components))


def vae():
    return make_pipeline(ViewScaler(), VAECox(2, max_epochs=2, random_state=0))


def planted(n=240, strength=1.0, seed=0):
    """Genes 0 to 7 follow a factor that drives the hazard; 8 to 15 one that only follows age."""
    rng = np.random.default_rng(seed)
    risk, ageing = rng.normal(size=(2, n))
    weights = np.zeros((2, 30))
    weights[0, :8], weights[1, 8:16] = 2 * strength, 0.7 * strength
    X = pd.concat(
        pd.DataFrame(np.c_[risk, ageing] @ weights + rng.normal(size=(n, 30)))
        .add_prefix(f"{view}__g")
        .T
        for view in ("rna", "protein")
    ).T
    X["clinical__age"] = 60 + 10 * ageing + 3 * rng.normal(size=n)
    X["clinical__group"] = np.where(risk + rng.normal(size=n) > 0, "b", rng.choice(["a", "c"], n))
    time = rng.exponential(np.exp(-0.8 * risk - 0.08 * (X.clinical__age - 60)))
    X.index = [f"patient{k}" for k in range(n)]
    return X, make_outcome(rng.random(n) < 0.8, time)


def codes(result):
    return {finding.code for finding in result.findings()}


def lifelines_fit(result, X, factor, event, time, **options):
    score = result.scores[factor]
    table = pd.get_dummies(X.filter(like="clinical__"), drop_first=True, dtype=float)
    table = table.join(X.filter(regex="^strata__|^weight$|^entry$"))
    table = table.assign(z=score / score.std(), event=event, time=time)
    return CoxPHFitter().fit(table, "time", "event", **options).summary.loc["z"]


@pytest.fixture(scope="module")
def study():
    X, y = planted()
    X.loc[X.index[:40], X.columns.str.startswith("protein")] = np.nan
    return X, y, describe_factors(cca(), X, y, sets=SETS)


def test_variance_and_loadings_are_those_of_a_regression_on_each_factor(study):
    X, _, result = study
    scaled = result.model[0].transform(X).filter(like="protein").dropna().astype(float)
    z = result.scores[SECOND][scaled.index]
    left = np.polyfit(z, scaled, 1, full=True)[1].sum() / (scaled.var(ddof=0).sum() * len(z))
    assert result.variance.protein[SECOND] == pytest.approx(1 - left, abs=1e-5)
    np.testing.assert_allclose(
        result.loadings[SECOND][scaled.columns], scaled.corrwith(z), atol=1e-5
    )
    strongest = result.loadings[FIRST].nlargest(16).index
    assert {name.partition("__")[2] for name in strongest} == set(SETS["planted"])


def test_gene_sets_get_a_rank_sum_test_that_allows_for_correlation(study):
    result = study[2]
    rna = result.loadings[FIRST].filter(like="rna")
    pvalue = stats.mannwhitneyu(rna[:8], rna[8:], use_continuity=False, method="asymptotic").pvalue
    tests = result.gene_sets.xs(FIRST).xs("rna")
    assert tests.statistic["planted"] == pytest.approx(stats.norm.isf(pvalue / 2) / np.sqrt(1.07))
    assert tests.pvalue_adjusted["planted"] < 0.001


def test_clinical_associations_match_scipy(study):
    X, _, result = study
    table, z = result.associations, result.scores[SPARE]
    assert table.pvalue[SPARE, "age"] == pytest.approx(stats.spearmanr(z, X.clinical__age).pvalue)
    groups = [ranks for _, ranks in z.rank().groupby(X.clinical__group)]
    assert table.pvalue[SPARE, "group"] == pytest.approx(stats.f_oneway(*groups).pvalue)
    np.testing.assert_allclose(table.pvalue_adjusted, stats.false_discovery_control(table.pvalue))
    assert table.index[table.pvalue_adjusted < 0.01].tolist() == [(FIRST, "group"), (SECOND, "age")]
    assert table.highest[[(FIRST, "group"), (SECOND, "age")]].tolist() == ["b", "high values"]


def test_survival_is_adjusted_as_lifelines_adjusts_it(study):
    X, y, result = study
    table, truth = result.survival, lifelines_fit(result, X, SECOND, y["event"], y["time"])
    np.testing.assert_allclose(
        table.loc[SECOND, ["hazard_ratio", "ci_upper", "pvalue"]],
        truth[["exp(coef)", "exp(coef) upper 95%", "p"]],
        rtol=1e-3,
    )
    np.testing.assert_allclose(table.pvalue_adjusted, stats.false_discovery_control(table.pvalue))
    assert table.univariable_pvalue[SECOND] < 1e-6  # through age alone
    assert table.index[table.pvalue_adjusted < 0.05].tolist() == [FIRST]
    assert codes(result) == {"shared", "survival_link"}


def test_causes_entry_strata_and_weights_reach_the_cox_model():
    X, y = planted(150)
    rng = np.random.default_rng(1)
    cause, entry = y["event"] * rng.choice([1, 2, 2], len(X)), y["time"] * rng.random(len(X)) / 2
    X["strata__site"], weight = rng.choice(["u", "v"], len(X)), rng.uniform(1, 3, len(X))
    y = make_outcome(cause, y["time"], entry)
    result = describe_factors(cca(1), X, y, cause=2, sample_weight=weight)
    options = {"strata": "strata__site", "weights_col": "weight", "entry_col": "entry"}
    with pytest.warns(match="weights"):
        table = X.assign(weight=weight, entry=entry)
        truth = lifelines_fit(result, table, FIRST, cause == 2, y["time"], **options)
    assert result.survival.hazard_ratio[FIRST] == pytest.approx(truth["exp(coef)"], rel=1e-3)
    model = fit_model(make_pipeline(*cca(1), make_model("clinical")[-1]), X, y, cause=2)
    again = describe_factors(model, X, y, cause=2, sample_weight=weight)
    pd.testing.assert_frame_equal(again.survival, result.survival)


def test_agreement_is_held_out_so_that_noise_has_none():
    X, y = planted(strength=0)
    result = describe_factors(cca(), X, y, sets=SETS)
    in_training = agreement(result.model[-1].transform_views(result.model[0].transform(X)))
    assert in_training.mean(axis=None) > 0.3 > 0.1 > abs(result.agreement.model.mean())
    assert codes(result) == {"none_shared", "no_survival_link"}
    assert (
        min(result.associations.pvalue_adjusted.min(), result.gene_sets.pvalue_adjusted.min())
        > 0.05
    )


def test_agreement_reaches_that_of_the_planted_weights(study):
    signal = 8 * np.array([2, 0.7]) ** 2
    found = study[2].agreement
    np.testing.assert_allclose(found.model[:2], signal / (signal + 1), atol=0.06)
    assert (found.pvalue_adjusted < 0.05).tolist() == [True, True, False]


@pytest.mark.filterwarnings("ignore:View")
def test_a_fitted_model_is_described_as_it_is_and_an_unfitted_one_is_not_changed(study):
    X, _, result = study
    unfitted, fitted = cca(), cca().fit(X[:120])
    own = describe_factors(fitted, X)
    np.testing.assert_allclose(own.scores, fitted.transform(X).filter(like="latent"))
    assert own.survival.empty and codes(own) == {"shared"}
    pd.testing.assert_frame_equal(describe_factors(unfitted, X).loadings, result.loadings)
    assert not hasattr(unfitted[-1], "weights_")


def test_repeated_rows_and_patients_without_omics_count_for_nothing():
    X = planted(100, strength=0)[0]
    X["other__g"] = 1.0 * np.arange(100)
    X.loc[X.index[:5], X.columns.str.match("rna|protein")] = np.nan
    model = make_pipeline(SelectViews(["rna", "protein"]), *cca()).fit(X)
    once, twice = (describe_factors(model, rows) for rows in (X, pd.concat([X, X])))
    assert once.scores.index.equals(X.index[5:])
    pd.testing.assert_frame_equal(once.associations, twice.associations)
    assert twice.agreement.model.mean() < 0.2


@pytest.mark.parametrize("column", ["strata__site", "clinical__cohort", None])
def test_a_factor_that_tells_the_cohort_or_the_assays_is_flagged(column):
    X, y = planted(strength=0.5)
    later = np.arange(len(X)) % 2 == 0
    X.loc[later, X.columns.str.match(r"\w+__g2\d")] += 3
    y["time"][later] /= 5
    if column:
        X[column] = np.where(later, "later", "earlier")
    else:  # only the later patients had this assay
        X["mirna__m"] = np.where(later, X.rna__g0, np.nan)
    result = describe_factors(cca(), X, y)
    closest = result.scores.corrwith(pd.Series(later, X.index)).abs().idxmax()
    assert result.flags.index[result.flags.any(axis=1)].tolist() == [closest]
    assert ("tells_cohort" if column else "tells_assays") in codes(result)


def test_factors_that_saw_the_outcomes_are_only_tested_on_other_patients():
    X, y = planted(strength=0)
    fitted = vae().fit(X[:120], y[:120])
    seen = describe_factors(fitted, X[:80], y[:80])
    assert seen.survival.empty and "survival_withheld" in codes(seen)
    with pytest.raises(ValueError, match="new_patients"):
        describe_factors(fitted, X[:80], y[:80], new_patients=True)
    assert len(describe_factors(fitted, X[160:], y[160:], new_patients=True).outcome) == 80
    with pytest.raises(ValueError, match="Pass y"):
        describe_factors(vae(), X)

    result = describe_factors(vae(), X, y, sample_weight=np.linspace(1, 2, len(X)))
    assert len(result.outcome) == 80 and result.agreement.cca.notna().all()
    assert not np.isin(result.outcome.time, result.model[-1].unique_times_).any()


def test_a_screen_for_the_outcome_gives_noise_no_link_to_survival():
    rng = np.random.default_rng(0)
    names = [f"{view}__g{j}" for view in ("rna", "protein") for j in range(500)]
    X = pd.DataFrame(rng.normal(size=(150, 1000)), columns=names)
    y = make_outcome(np.ones(150), rng.exponential(size=150))
    model = make_pipeline(ViewScaler(), CoxScreen(20), MultiViewCCA(1))
    assert "no_survival_link" in codes(describe_factors(model, X, y))
    assert describe_factors(clone(model).fit(X, y), X, y).survival.empty


def test_one_view_and_no_clinical_column():
    X, y = planted(90)
    result = describe_factors(vae(), X.filter(like="rna"), y)
    assert list(result.variance) == ["rna"] and result.associations.empty
    assert "not_held_out" in codes(result)
    np.testing.assert_allclose(
        result.survival.hazard_ratio, result.survival.univariable_hazard_ratio
    )
    for model, message in ("cca", "2 omics view"), ("auto", "no factors"):
        with pytest.raises(ValueError, match=message):
            describe_factors(model, X.filter(like="rna"), y)


def test_the_page_keeps_names_as_text_and_names_no_patient(tmp_path):
    X, y = planted(100)
    X = X.rename(columns=lambda name: name.replace("__g", "__<b>$g_$"))
    result = describe_factors(cca(2), X, y)
    page = result.to_html(tmp_path / "page.html", export=tmp_path / "files").read_text()
    assert "&lt;b&gt;$g_$" in page and "<b>$" not in page and X.index[7] not in page
    files = {path.name for path in (tmp_path / "files").iterdir()}
    assert {"variance.svg", "map_1.svg", "survival.svg", "loadings.csv", "survival.csv"} <= files
