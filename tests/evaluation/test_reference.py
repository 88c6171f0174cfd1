"""An established score as the rival of a model, and subgroups. All patients are simulated."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose

import sksurvomics as sk
from sksurvomics.evaluation import _scoring
from tests.data import codes
from tests.evaluation.test_record import TRUTH, Truth, cox, simulate
from tests.report.test_report import checked_report, words

pytestmark = pytest.mark.filterwarnings("ignore::sksurvomics.core.cohort.DroppedPatientsWarning")
LEVELS = ["good", "middling", "bad"]


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 10)


def scored(n, seed, **options):
    """Add a noisy copy of the true risk, as a number that a tenth lack and as labels."""
    X, y = simulate(n, seed, **options)
    score = TRUTH.predict(X) + np.random.default_rng(seed + 99).normal(size=len(X))
    X["clinical__class"] = pd.cut(score, [-99, -0.5, 1, 99], labels=LEVELS).astype(str)
    return X.assign(clinical__score=np.where(np.arange(len(X)) % 10, score, np.nan)), y


TRAINING, NEW = scored(400, 0), scored(400, 1)


@pytest.mark.parametrize("call", [sk.validate, sk.compare])
def test_a_copy_differs_by_nothing_on_any_scale_and_noise_is_beaten(call):
    X, y = simulate(400, 2)
    X["clinical__copy"] = np.exp(3 * TRUTH.predict(X))
    noise = pd.Series(np.random.default_rng(0).random(400), X.index, name="noise")[::-1]
    options = {"cv": 2} if call is sk.compare else {}
    result = call(TRUTH, X, y, reference=["copy", noise], **options)
    summary = result.summary.loc["Truth"] if options else result.summary
    assert_allclose(summary.filter(regex="delta_(auc_)?vs_reference").astype(float), 0, atol=1e-12)
    assert summary.p_vs_reference == 1 and summary.delta_vs_noise_lower > 0.1
    assert summary.delta_brier_vs_noise_5_years_upper < 0
    expected = ["reference_not_beaten", "same_as_reference", "beats_reference", "adds_to_reference"]
    assert [code for code in codes(result) if code in expected] == expected
    assert "'noise'" in result.verdict()
    moves = result.reclassification.n_patients["copy"]
    assert moves[:, "the same"].sum() >= (380 if options else 400)  # folds' risks are centred


def test_the_paired_numbers_are_those_of_the_patients_who_have_it(tmp_path):
    result = sk.validate(cox(), *NEW, [3], training=TRAINING, reference="score", subgroups="score")
    assert "clinical__score" not in {
        *result.model.feature_names_in_,
        *result.clinical_model.feature_names_in_,
    }
    has = NEW[0].clinical__score.notna().to_numpy()
    X, y, summary = NEW[0][has], NEW[1][has], result.summary
    risk, score = result.predictions.risk.to_numpy(), X.clinical__score.to_numpy()
    assert result.patients.n_patients.tolist() == [400, 40, 360]
    assert summary.reference_c_index == summary.score_c_index == sk.concordance_index(y, score)
    auc = sk.cumulative_auc(y, risk, 3)[0] - sk.cumulative_auc(y, score, 3)[0]
    assert summary.delta_auc_vs_reference_3_years == pytest.approx(auc)

    # Its probabilities are those of a Cox model of the training patients.
    trained = pd.DataFrame(TRAINING[1]).assign(score=TRAINING[0].clinical__score.to_numpy())
    peer = CoxPHFitter().fit(trained.dropna(), "time", "event")
    survival = peer.predict_survival_function(pd.DataFrame({"score": score}), [3]).to_numpy().T
    expected = summary.brier_3_years - sk.brier_score(y, survival, 3)[0]
    assert summary.delta_brier_vs_reference_3_years == pytest.approx(expected, abs=0.002)
    both = pd.DataFrame(y).assign(score=score, risk=risk / risk.std())
    ratio = CoxPHFitter().fit(both, "time", "event").hazard_ratios_["risk"]
    assert summary.hazard_ratio_vs_reference == pytest.approx(ratio, rel=0.03)
    moves = result.reclassification.loc["score"]
    assert moves.n_patients.groupby("group").sum().tolist() == [120] * 3
    assert moves.observed["Middle", "lower risk"] > moves.observed["Middle", "higher risk"]
    assert "score" in result.decision_curves.index and "reference_fitted_here" not in codes(result)

    page = checked_report(result, tmp_path / "a.html", export=tmp_path)
    assert "40 patients with no 'score'" in words(page) and (tmp_path / "auc.svg").exists()
    result.save(tmp_path)
    assert result.load(tmp_path).to_html(tmp_path / "b.html").read_bytes() == page.read_bytes()


def test_the_errors_of_paired_differences_match_their_spread(monkeypatch):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 100)
    X, y = scored(30_000, 3)
    X["clinical__score"] = score = X.clinical__score.fillna(0)
    differences = [
        sk.cumulative_auc(y[at], TRUTH.predict(X)[at], 3) - sk.cumulative_auc(y[at], score[at], 3)
        for at in (slice(start, start + 300) for start in range(0, 30_000, 300))
    ]
    scores = sk.validate(TRUTH, X[:300], y[:300], [3], reference="score").scores
    error = scores.set_index("measure").standard_error["delta_auc_vs_score"]
    assert error == pytest.approx(np.std(differences), rel=0.25)


def test_a_reference_learns_nothing_from_the_scored_patients_unless_that_is_said():
    X, y = NEW
    model = cox().fit(TRAINING[0].iloc[:, :3], TRAINING[1])

    def curves(outcome, **options):
        result = sk.validate(model, X, outcome, [3], reference="score", **options)
        return result.record.sets[0].predictions["score"].curves, codes(result)

    (real, said), (shuffled, _) = (curves(o, trained_on=TRAINING) for o in (y, y[::-1]))
    assert (real == shuffled).all() and "reference_fitted_here" not in said
    assert "reference_fitted_here" in curves(y)[1]


def test_the_order_of_labels_is_declared_or_learned_and_never_guessed():
    X, y = NEW
    expected = sk.concordance_index(y, X.clinical__class.map(LEVELS.index))
    with pytest.raises(ValueError, match=r'columns.class\]\n *order = \["bad", "good"'):
        sk.validate(TRUTH, X, y, reference="class")
    declared = sk.validate(None, X, y, reference="class", recode={"class": {"order": LEVELS}})
    learned = sk.validate(None, X, y, reference="class", training=TRAINING)
    for result in declared, learned:
        assert result.summary.c_index == expected and result.risk_groups.index.tolist() == LEVELS
        assert result.verdict().startswith("'class' ranks") and result.model is None
    assert declared.summary.filter(like="brier").isna().all()
    assert learned.summary.observed_over_expected_3_years == pytest.approx(1, abs=0.25)
    backwards = sk.validate(
        TRUTH, X, y, reference="class", recode={"class": {"order": LEVELS[::-1]}}
    )
    assert {"reference_reversed"} == {"reference_reversed", "beats_reference"} & {*codes(backwards)}


def test_compare_keeps_it_from_every_model_and_scores_both_on_those_who_have_it(tmp_path):
    class Watchful(Truth):
        def fit(self, X, y):
            assert not X.filter(regex="score|class").shape[1] and len(X) == 200
            return super().fit(X, y)

    X, y = NEW
    X = X.assign(clinical__class=X.clinical__class.mask(np.arange(400) == 1, "MRN-1"))
    options = {"cv": 2, "reference": ["score", "class"], "output": tmp_path / "run"}
    result = sk.compare({"m": Watchful()}, X, y, **options)
    assert (result.leader, result.n_tried, result.references) == ("m", 1, ["score", "class"])
    assert set(result.predictions.groupby("model").size()) == {360}
    own = result.predictions.query("model == 'score'").set_index("patient").risk
    assert (own == X.clinical__score[own.index]).all()
    in_order = sk.concordance_index(y, NEW[0].clinical__class.map(LEVELS.index))
    assert result.summary.c_index["class"] == pytest.approx(in_order, abs=0.03)
    gain = result.summary.c_index["m"] - result.summary.c_index["score"]
    assert result.summary.delta_vs_reference["m"] == pytest.approx(gain)
    page = checked_report(result, tmp_path / "a.html", export=tmp_path / "files")
    again = sk.Comparison.load(tmp_path / "run").to_html(tmp_path / "b.html")
    assert again.read_bytes() == page.read_bytes()
    assert [path for path in tmp_path.rglob("*.*") if "MRN" in path.read_text("utf-8")] == []
    with pytest.raises(sk.evaluation.StaleResultsError, match="references"):
        sk.compare({"m": Watchful()}, X.assign(clinical__score=-X.clinical__score), y, **options)


def test_gene_weights_are_per_deviation_and_say_what_is_absent(tmp_path):
    X, y = simulate(300, 4)
    weights = pd.Series({"a": 0.7, "b": -0.2, "c": 0.1}, name="published")
    z = (X - X.mean()) / X.std()
    expected = sk.concordance_index(y, 0.7 * z.rna__a - 0.2 * z.rna__b)
    weights.rename("weight").rename_axis("gene").to_csv(tmp_path / "published.csv")
    for reference in weights, tmp_path / "published.csv":
        result = sk.validate(None, X * [1, 50, 1] + 3, y, reference=reference)
        assert result.summary.c_index == pytest.approx(expected, abs=1e-3)
        assert result.references == ["published"] and "reference_genes_absent" in codes(result)
    for reference, message in (weights.add_prefix("x"), "none of"), ("agee", "mean 'age'"):
        with pytest.raises(ValueError, match=message):
            sk.compare(cox(), X, y, reference=reference)


def test_several_cohorts_of_which_one_lacks_it_and_competing_causes(tmp_path):
    training, a, b = (scored(300, seed, causes=True) for seed in range(3))
    cohorts = {"a": a, "b": (b[0].drop(columns="clinical__score"), b[1])}
    result = sk.validate(cox(), cohorts, None, [3], training=training, reference="score", cause=1)
    assert result.by_cohort.n_patients.tolist() == [270, 300]
    assert result.by_cohort.delta_brier_vs_score_3_years.notna().tolist() == [True, False]
    assert result.summary.delta_vs_score == result.by_cohort.delta_vs_score["a"]
    rows = result.predictions.query("cohort == 'b'")
    columns = (rows.risk / rows.risk.std()).to_frame()
    expected = sk.metrics.cox_ratios(b[1], columns, cause=1, subdistribution=True).hazard_ratio
    found = result.hazard_ratios.fine_gray_hazard_ratio["b", "risk score", "unadjusted"]
    assert found == pytest.approx(expected.item())
    age = result.hazard_ratios.loc["b", "age", ""]
    text = words(result.to_html(tmp_path / "page.html"))
    for kind in "", "fine_gray_":
        upper, pvalue = age[[f"{kind}own_upper", f"{kind}own_p_value"]]
        assert f"to {upper:.2f}) {sk.plotting.p_text(pvalue)}" in text


def test_a_page_gives_a_variable_s_own_effect_and_not_what_the_score_leaves(tmp_path):
    X, y = simulate(1500, 5)
    result = sk.validate(cox().fit(*simulate(1500, 6)), X, y)
    age = result.hazard_ratios.loc["age", ""]
    alone = CoxPHFitter().fit(pd.DataFrame(y).assign(age=X.clinical__age.values), "time", "event")
    assert age.univariable_ratio == pytest.approx(alone.hazard_ratios_.item(), rel=1e-4)
    assert age.own_ratio == pytest.approx(np.exp(0.4), abs=0.1) and age.hazard_ratio < 1.15
    text = words(result.to_html(tmp_path / "page.html"))
    assert f"{age.own_ratio:.2f} ({age.own_lower:.2f}" in text
    assert f"{age.hazard_ratio:.2f} ({age.ci_lower:.2f}" not in text


@pytest.mark.parametrize("column", ["mutation__TP53", "hidden"])
def test_the_verdict_names_a_subgroup_whose_probabilities_are_off(column):
    X, y = simulate(1500, 7)
    mutated = np.arange(1500) % 6 == 0
    faster = np.where(mutated, y["time"] / 3, y["time"] * 1.15)
    views = {"rna": X.iloc[:, :2].set_axis(["a", "b"], axis=1)}
    views["clinical"] = pd.DataFrame({"age": X.clinical__age, "hidden": mutated * 1})
    views["mutation"] = pd.DataFrame({"TP53": mutated * 1}, X.index)
    outcomes = pd.DataFrame({"os_time": faster, "os_event": y["event"]}, X.index)
    cohort = sk.Cohort(views, outcomes, time_unit="years").exclude("hidden")
    result = sk.validate(TRUTH, cohort, subgroups=[column, "age"])
    table = result.subgroups
    assert table.observed_over_expected[column, "1"] > 1.5
    assert table.p_calibration_differs[column, "1"] < 1e-6
    assert table.p_c_index_differs[column, "1"] > 0.01
    (finding,) = (f for f in result.findings() if f.code == "off_in_subgroup")
    assert f"{column} = 1" in finding.answer and "age" not in finding.answer
    assert "off_in_subgroup" not in codes(sk.validate(TRUTH, X, y))


def test_a_references_name_does_not_change_the_detectable_gain():
    X, y = sk.make_cohort(120, {"rna": ("continuous", 5)}, missing=0, random_state=0).to_xy("os")
    score = pd.Series(np.arange(120.0), X.index, name="clinical_score")
    result = sk.compare(["linear-cox"], X, y, cv=2, reference=score)
    row = result.summary.loc["linear-cox"]
    width = row.delta_vs_clinical_upper - row.delta_vs_clinical_lower
    assert result.detectable_gain == pytest.approx(width * 2.8016 / 3.92, rel=1e-3)
