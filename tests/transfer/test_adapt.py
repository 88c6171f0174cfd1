"""A model carried to another platform, against its own risks on the training platform."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis

import sksurvomics as sk
from sksurvomics.preprocessing import without_checks
from sksurvomics.preprocessing._numeric import normal_quantiles, rank_within_patients
from sksurvomics.transfer import named_times

pytestmark = pytest.mark.filterwarnings("error::sksurvomics.preprocessing.UnfamiliarDataWarning")


def with_rna(X, change):
    rna = X.filter(regex="^rna__")
    return pd.concat([change(rna), X.drop(columns=rna.columns)], axis=1)


def microarray(rna):
    """Logged, with a bias for each gene, a level for each array, and noise."""
    rng = np.random.default_rng(1)
    bias, level = rng.normal(0, 2, rna.shape[1]), rng.normal(0, 1, (len(rna), 1))
    return np.log2(rna) + bias + level + rng.normal(0, 0.3, rna.shape)


def raw_counts(rna):
    rng = np.random.default_rng(1)
    depth, length = rng.lognormal(0, 0.7, (len(rna), 1)), rng.lognormal(1, 1, rna.shape[1])
    return rna * 0 + rng.poisson(rna * depth * length)


PLATFORMS = {
    "logged": np.log1p,
    "microarray": microarray,
    "counts": raw_counts,
    "z-scores": lambda rna: stats.zscore(np.log(rna)) + 0 * rna,
    "a third of the genes": lambda rna: np.log1p(rna.iloc[:, ::3]),
    "zeros for absent genes": lambda rna: rna.assign(**dict.fromkeys(rna.columns[:150], 0.0)),
}


def assert_alike(found, right, correlation=0.97, level=0.2):
    assert np.corrcoef(found, right)[0, 1] > correlation
    assert np.polyfit(found, right, 1)[0] == pytest.approx(1, abs=0.2)
    assert found.mean() == pytest.approx(right.mean(), abs=level)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_cohort_gets_the_risks_that_it_has_on_the_training_platform(model, new, platform):
    other, right = with_rna(new, PLATFORMS[platform]), model.predict(new)
    adapted = sk.adapt(model, other)
    assert_alike(adapted.predict(other), right)
    assert sk.diagnose(model, other).query("finding != 'ok'").name.tolist() == ["rna"]
    np.testing.assert_allclose(adapted.predict(other[:1]), adapted.predict(other)[:1], atol=1e-5)
    np.testing.assert_array_equal(model.predict(new), right)  # the model itself is as it was


def test_a_mere_change_of_scale_is_undone_without_ranks(model, new):
    other = with_rna(new, np.log2)
    adapted = sk.adapt(model, other)
    assert "ranked" not in str(adapted.adaptation_)
    assert np.corrcoef(adapted.predict(other), model.predict(new))[0, 1] > 0.998


def test_a_small_panel_is_rescaled_too(study, new):
    X = np.log(study[0].iloc[:, :6])
    X = X - X.mean()
    model = sk.make_model("multiview-cox").fit(X[:300], study[1][:300])
    for other in X[300:] / 3, X[300:] + np.array([1, -1, 0, 1, -1, 0]):
        assert_alike(sk.adapt(model, other).predict(other), model.predict(X[300:]))


LOGS = [(np.asarray, lambda rna: np.log2(rna + 1)), (np.log1p, lambda rna: rna)]
UNITS = [(np.asarray, lambda rna: rna * 30), (np.log1p, lambda rna: np.log10(rna + 1) + 5)]


@pytest.mark.parametrize(
    ("trained", "given", "count"),
    [(*pair, count) for pair in LOGS + UNITS for count in (10, 30)] + [(*pair, 1) for pair in LOGS],
)
def test_sicker_patients_on_another_scale_keep_their_survival(study, new, trained, given, count):
    X, own = (with_rna(table, lambda rna: 0 * rna + trained(rna)) for table in (study[0], new))
    model = sk.make_model("multiview-cox").fit(X[:300], study[1][:300])
    sick = np.argsort(-model.predict(own))[5 : 5 + count]
    other = with_rna(new, given).iloc[sick]
    adapted = sk.adapt(model, other)
    right = model.predict_survival_function(own.iloc[sick], times=[0.3])
    np.testing.assert_allclose(
        adapted.predict_survival_function(other, times=[0.3]), right, atol=0.03
    )
    assert not adapted.adaptation_.recentred


@pytest.fixture(scope="module")
def z_scores():
    """A model of z-scores in which patients at high risk also spread more widely, and new ones."""
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(900, 1))
    X = pd.DataFrame(factor * np.resize([0.7, -0.7], 200) + rng.normal(0, 0.7, (900, 200)))
    y = sk.make_outcome(np.ones(900), rng.exponential(np.exp(-factor[:, 0])))
    X = X.add_prefix("rna__g")
    return sk.make_model("auto").fit(X[:400], y[:400]), X[400:]


def test_a_factor_that_the_case_mix_could_hide_keeps_the_risks_but_no_probabilities(z_scores):
    model, X = z_scores
    sick = X[model.predict(X) > 0.6]
    adapted = sk.adapt(model, sick * 2 + 8)
    assert adapted.predict(sick * 2 + 8).mean() == pytest.approx(model.predict(sick).mean(), 0.2)
    with pytest.raises(ValueError, match="same_case_mix"):
        adapted.predict_survival_function(sick * 2 + 8, times=[1])
    found = sk.adapt(model, X * 2 + 8).predict_survival_function(X * 2 + 8, times=[1])
    np.testing.assert_allclose(found, model.predict_survival_function(X, times=[1]), atol=0.03)


def test_a_transform_that_leaves_each_gene_a_small_bias_is_not_taken_to_explain_it(z_scores):
    model, X = z_scores
    other = (X + np.random.default_rng(0).normal(0, 0.3, 200)) * 2 + 8
    assert sk.adapt(model, other).adaptation_.recentred


def test_a_shift_that_could_be_the_signal_gives_no_probabilities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 1)) + rng.normal(size=(900, 60))).add_prefix("rna__g")
    y = sk.make_outcome(np.ones(900), rng.exponential(np.exp(-X.mean(axis=1))))
    model, sick = sk.make_model("auto").fit(X[:400], y[:400]), X[400:].query("rna__g0 > 1") * 2 + 8
    with pytest.raises(ValueError, match="same_case_mix"):
        sk.adapt(model, sick).predict_survival_function(sick, times=[1])


@pytest.mark.parametrize("head", [sk.MultiViewCox(), CoxPHSurvivalAnalysis(100)], ids=str)
def test_a_centred_model_gives_probabilities_only_when_told_or_recalibrated(
    study, new, head, tmp_path
):
    X, y = study[0].filter(like="rna__").iloc[:, :60], study[1]
    model, other = scaled(head).fit(X[:300], y[:300]), microarray(X[300:])
    sk.save_model(sk.adapt(model, other), tmp_path / "model.skops")
    adapted, alike = (
        sk.load_model(tmp_path / "model.skops"),
        sk.adapt(model, other, same_case_mix=True),
    )
    np.testing.assert_array_equal(adapted.predict(other), alike.predict(other))
    with pytest.raises(ValueError, match="same_case_mix"):
        adapted.predict_survival_function(other)
    assert len(alike.predict_survival_function(other)) == 100
    assert len(sk.adapt(adapted, X[300:]).predict_survival_function(X[300:])) == 100
    assert np.isfinite(sk.validate(adapted, other, y[300:], [1]).predictions.survival_1).all()
    if isinstance(head, sk.MultiViewCox):
        assert len(sk.recalibrate(adapted, other, y[300:]).predict_survival_function(other)) == 100


def test_data_as_in_training_keep_their_risks_even_if_they_are_one_subtype(model, new, study):
    for X in new, new[study[2][300:, 0] > 0.3], new[:1]:
        adapted = sk.adapt(model, X)
        np.testing.assert_array_equal(adapted.predict(X), model.predict(X))
        assert set(sk.diagnose(model, X).finding) == {"ok"} and adapted.adaptation_.signal_left == 1
        assert "nothing was changed" in str(adapted.adaptation_)
    assert sk.adapt(model, new, rescale=["rna"]).adaptation_.recentred


def test_single_patients_and_a_handful(model, new):
    logged, right = with_rna(new, np.log1p)[:12], model.predict(new[:12])
    alone = [sk.adapt(model, logged[i : i + 1]).predict(logged[i : i + 1])[0] for i in range(12)]
    assert_alike(np.array(alone), right, level=0.1)
    arrays = with_rna(new, microarray)[:12]
    adapted = sk.adapt(model, arrays)
    assert np.corrcoef(adapted.predict(arrays), right)[0, 1] > 0.9
    for few in arrays, arrays[:1]:
        with pytest.raises(ValueError, match="no probabilities"):
            sk.adapt(model, few).predict_survival_function(few, times=[1])
    with pytest.raises(ValueError, match="no probabilities"):
        sk.adapt(model, few, same_case_mix=True).predict_survival_function(few, times=[1])


def test_only_known_units_are_converted(study, new):
    names = {"clinical__size": "clinical__size_mm"}
    model = sk.make_model("multiview-cox").fit(study[0][:300].rename(columns=names), study[1][:300])
    right, tenth = model.predict(new.rename(columns=names)), new.clinical__size / 10
    rest = new.drop(columns=["clinical__age", "clinical__size"])
    other = rest.assign(
        **{"clinical__Age": new.clinical__age * 365.25, "clinical__Size (cm)": tenth}
    )
    assert set(sk.diagnose(model, other).query("refused").finding) == {"unit"}
    adapted = sk.adapt(model, other)
    np.testing.assert_allclose(adapted.predict(other), right, atol=1e-5)
    with pytest.raises(ValueError, match="another unit"):  # the checks follow the new unit
        adapted.predict(other.assign(clinical__Age=new.clinical__age))
    other = rest.assign(clinical__age=new.clinical__age * 12, clinical__size_mm=tenth)
    with pytest.raises(ValueError, match=r"(?s)columns.age.*0.08333.*columns.size_mm.*factor = 10"):
        sk.adapt(model, other)
    for size in {"factor": 10}, {"unit": "cm"}:
        recode = {"age": {"factor": 1 / 12}, "size_mm": size}
        np.testing.assert_allclose(
            sk.adapt(model, other, recode=recode).predict(other), right, atol=1e-5
        )
    found = sk.validate(model, other, study[1][300:], recode=recode)
    np.testing.assert_allclose(found.predictions.risk, right, atol=1e-5)


def test_older_patients_are_older_once_the_user_says_so(model, new):
    old = new.assign(clinical__age=new.clinical__age / 5 + 100)
    with pytest.raises(ValueError, match=r"columns\.age"):
        sk.adapt(model, old)
    adapted = sk.adapt(model, old, recode={"age": {"factor": 1}})
    np.testing.assert_array_equal(adapted.predict(old), without_checks(model).predict(old))


@pytest.mark.parametrize("absent", ["rna", "clinical", r"rna__gene_\d*[1-9]$", "clinical__age"])
def test_the_signal_left_is_the_share_of_the_risk_still_explained(model, new, absent):
    other = new.drop(columns=new.filter(regex=f"^{absent}").columns)
    adapted = sk.adapt(model, other)
    explained = np.corrcoef(adapted.predict(other), model.predict(new))[0, 1] ** 2
    assert adapted.adaptation_.signal_left == pytest.approx(explained, abs=0.12)


def test_a_strong_clinical_column_is_missed_beside_many_correlated_genes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(700, 1)) + rng.normal(size=(700, 400))).add_prefix("rna__g")
    X["clinical__stage"], X["clinical__age"] = (
        rng.choice(["I", "II", "III"], 700),
        rng.normal(size=700),
    )
    risk = 0.7 * (X.rna__g0 - X.rna__g1) + X.clinical__stage.str.len()
    y = sk.make_outcome(np.ones(700), rng.exponential(np.exp(-risk)))
    model, other = (
        sk.make_model("auto").fit(X[:500], y[:500]),
        X[500:].drop(columns="clinical__stage"),
    )
    adapted = sk.adapt(model, other)
    explained = np.corrcoef(adapted.predict(other), model.predict(X[500:]))[0, 1] ** 2
    assert adapted.adaptation_.signal_left == pytest.approx(explained, abs=0.1)


def test_independent_features_cannot_stand_in_for_a_strong_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 40))).add_prefix("rna__g")
    y = sk.make_outcome(np.ones(600, bool), rng.exponential(np.exp(-X.rna__g0)))
    model, other = sk.make_model("multiview-cox").fit(X[:400], y[:400]), X[400:].iloc[:, 1:]
    adapted = sk.adapt(model, other)
    assert adapted.adaptation_.signal_left < 0.25
    imputed = sk.prediction_table(model, other.assign(rna__g0=X.rna__g0[:400].mean())).risk
    np.testing.assert_allclose(adapted.predict(other), imputed, atol=0.05)


def scaled(*steps, **options):
    return make_pipeline(sk.ViewScaler(**options), *steps)


MODELS = {
    "auto": lambda: sk.make_model("auto"),
    "network": lambda: sk.make_model("vicreg", 0).set_params(
        embed__encoder="pca", embed__max_epochs=3
    ),
    "search": lambda: GridSearchCV(
        scaled(sk.PenalizedCox()), {"penalizedcox__alpha": [1, 9]}, cv=2
    ),
    "members": lambda: sk.SurvivalStack([("a", scaled(sk.PenalizedCox(1)), ["rna"])], cv=2),
    "two scalers": lambda: scaled(sk.SurvivalStack([("a", scaled(sk.PenalizedCox(1)))], cv=2)),
    "foreign": lambda: scaled(sk.CoxScreen(30), CoxPHSurvivalAnalysis(100)),
    "selected": lambda: make_pipeline(sk.SelectViews("rna"), scaled(sk.PenalizedCox(1))),
    "per feature": lambda: scaled(sk.PenalizedCox(1), per_feature=True, max_features=100),
    "minmax": lambda: scaled(sk.PenalizedCox(1), method="minmax", log1p=True),
    "rank": lambda: scaled(sk.PenalizedCox(1), method="rank"),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_model_is_carried_saved_and_adapted_again(study, new, name, tmp_path):
    model = MODELS[name]().fit(study[0][:300], study[1][:300])
    other = with_rna(new, lambda rna: np.log(rna.iloc[:, 20:]) - 4).filter(regex="^(rna|clinical)")
    adapted = sk.adapt(model, other)
    assert np.corrcoef(adapted.predict(other), model.predict(new))[0, 1] > 0.9
    sk.save_model(adapted, tmp_path / "adapted.skops")
    loaded = sk.load_model(tmp_path / "adapted.skops")
    np.testing.assert_allclose(loaded.predict(other), adapted.predict(other), atol=1e-6)
    assert loaded.adaptation_ == adapted.adaptation_
    np.testing.assert_allclose(sk.adapt(loaded, new).predict(new), model.predict(new), atol=1e-6)


def test_other_names_for_genes_and_views_and_absent_strata(study, new):
    symbols = {
        "rna__gene_0": "rna__TP53",
        "rna__gene_1": "rna__MLL2",
        "clinical__site": "strata__site",
    }
    model = sk.make_model("multiview-cox").fit(
        study[0][:300].rename(columns=symbols), study[1][:300]
    )
    other = new.rename(columns={"rna__gene_0": "rna__7157", "rna__gene_1": "rna__KMT2D"})
    other = other.rename(columns=lambda name: name.replace("rna__", "expression__"))
    adapted, right = sk.adapt(model, other), new.rename(columns=symbols)
    np.testing.assert_array_equal(
        adapted.predict_survival_function(other, times=[1]),
        model.predict_survival_function(right, times=[1]),
    )
    explained = sk.explain(adapted, other)
    total = explained.values.sum(axis=1) + explained.base_value
    np.testing.assert_allclose(total, adapted.predict(other), atol=1e-4)
    assert explained.values.expression__7157.all()
    assert clone(adapted).fit(other, study[1][300:]).predict(other).shape == (100,)
    other = other.drop(columns="clinical__site")
    assert "baseline hazard of all" in str(sk.adapt(model, other).adaptation_)


def test_a_model_of_competing_causes_is_carried_cause_by_cause(study, new):
    X, y = (part[:300] for part in study[:2])
    y = sk.make_outcome(y["event"] * np.resize([1, 1, 2], 300), y["time"])
    model = sk.CauseSpecific(sk.make_model("multiview-cox")).fit(X, y)
    other = with_rna(new, microarray).drop(columns="clinical__site")
    found = sk.adapt(model, other, same_case_mix=True).predict_cumulative_incidence(other, [1])
    with pytest.raises(ValueError, match="same_case_mix"):
        sk.adapt(model, other).predict_cumulative_incidence(other, [1])
    assert np.abs(found - model.predict_cumulative_incidence(new, [1])).mean() < 0.04


def test_the_notes_quote_no_value_of_a_single_patient(model, new):
    notes = str(
        sk.adapt(model, new[:1].assign(clinical__age=21987, clinical__site="St X")).adaptation_
    )
    assert "'age'" in notes and "'site'" in notes and "21987" not in notes and "St X" not in notes


def test_what_cannot_be_adapted_is_refused(model, new, study):
    with pytest.raises(ValueError, match="none of the model's columns"):
        sk.adapt(model, new.add_suffix("_at"))
    with pytest.raises(ValueError, match="Nothing that the model uses"):
        sk.adapt(model, new.filter(like="rna__") * np.nan)
    with pytest.raises(ValueError, match="unknown view 'dna'"):
        sk.adapt(model, new, rescale=["dna"])
    rna = new.filter(like="rna__")
    with pytest.raises(ValueError, match="needs a ViewScaler"):
        sk.adapt(sk.PenalizedCox().fit(rna, study[1][300:]), rna)


def test_ranks_within_patients_are_scipys():
    values = np.random.default_rng(0).integers(1, 50, (30, 400)).astype(np.float32)
    values[:, 0], values[0, 5:90], used = 0, np.nan, np.arange(400) != 3
    found = rank_within_patients(np.asfortranarray(values), used, normal_quantiles(10**5))
    ranks = stats.rankdata(values[:, used], axis=1, nan_policy="omit")
    expected = stats.norm.ppf((ranks - 0.5) / np.isfinite(ranks).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(found[:, used][:, 1:], expected[:, 1:], atol=1e-3)
    assert np.isnan(found[:, 3]).all() and len(set(found[:, 0])) == 1


def test_times_are_named_however_they_are_spaced():
    assert named_times([" 1y ", "6 months"], "months", 100) == {"1y": 12, "6m": 6}


def test_the_table_of_predictions_names_what_was_filled_in(model, new):
    X = new[:4].drop(columns=["rna__gene_7"]).assign(clinical__stage=["I", "IV", None, "Stage 2a"])
    X.iloc[0, :25], X.loc["P303", X.columns.str.startswith("mutation")] = np.nan, np.nan
    with pytest.raises(ValueError, match="rna__gene_7"):
        sk.prediction_table(model, X)
    with pytest.warns(UserWarning):
        table = sk.prediction_table(model, X, [1], allow_absent=True)
        right = model.predict_survival_function(X.assign(rna__gene_7=np.nan), times=[1])
    np.testing.assert_allclose(table[["survival_1"]], right, atol=1e-6)
    assert table.filled_in.iloc[0].split("; ")[9:] == ["rna__gene_9", "16 more of rna"]
    assert table.filled_in[1:].tolist() == ["rna__gene_7; clinical__stage"] * 2 + ["rna__gene_7"]
    assert table.missing_views.tolist() == ["", "", "", "mutation"]
