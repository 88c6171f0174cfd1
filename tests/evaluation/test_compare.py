import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    RandomizedSearchCV,
    ShuffleSplit,
    StratifiedKFold,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM
from sksurv.util import Surv

from sksurvomics import (
    CoxScreen,
    PenalizedCox,
    RepeatedSurvivalKFold,
    SelectViews,
    ViewScaler,
    added_value,
    bootstrap_concordance,
    brier_score,
    compare,
    concordance_index,
    concordance_scorer,
    cumulative_auc,
    make_model,
    make_outcome,
    make_survival_scorer,
    permutation_test,
)


def ridge(alpha=0.1):
    return make_pipeline(ViewScaler(), PenalizedCox(alpha))


@pytest.fixture(scope="module")
def result(simulated):
    models = {"light": ridge(), "heavy": ridge(1000)}
    return compare(models, *simulated, cv=RepeatedSurvivalKFold(5, 2), endpoint="os")


def test_scores_equal_stock_cross_validation(result, xy):
    tau = result.design["tau"]
    scoring = {
        "c_index": concordance_scorer,
        "uno_c_index": make_survival_scorer("uno", tau=tau),
        "integrated_brier": make_survival_scorer(
            "integrated_brier", np.linspace(np.quantile(xy[1]["time"], 0.1), tau, 25)
        ),
    }
    baseline = make_pipeline(SelectViews("clinical"), make_model("auto"))
    for name, model in ("light", ridge()), ("clinical", baseline):
        cv = RepeatedSurvivalKFold(5, 2, random_state=0)
        expected = cross_validate(model, *xy, cv=cv, scoring=scoring, return_train_score=True)
        scores = result.scores[result.scores.model == name]
        assert scores[["repeat", "fold"]].values.tolist() == [[k // 5, k % 5] for k in range(10)]
        assert_allclose(scores.train_c_index, expected["train_c_index"])
        for metric in scoring:
            assert_allclose(scores[metric], abs(expected[f"test_{metric}"]))
            assert_allclose(result.summary.loc[name, metric], scores[metric].mean())


def test_statistics_across_folds(result):
    c = result.scores.pivot(index=["repeat", "fold"], columns="model", values="c_index")
    light, heavy = result.summary.loc["light"], result.summary.loc["heavy"]
    assert light.c_index == pytest.approx(c.light.mean())
    pairs = result.pairwise.set_index(["method_a", "method_b"])
    for baseline in result.baselines:
        gap = pairs.loc[("light", baseline), ["delta_c_index", "delta_lower", "delta_upper"]]
        assert list(light.filter(like=f"delta_vs_{baseline}")) == list(gap)
        assert gap.delta_c_index == pytest.approx((c.light - c[baseline]).mean())
        raw = [pairs.p_value[name, baseline] for name in ("light", "heavy")]
        assert_allclose(
            [light[f"p_vs_{baseline}"], heavy[f"p_vs_{baseline}"]], [2 * raw[0], raw[1]]
        )
    assert len(result.pairwise) == 6
    assert_allclose(
        result.pairwise.bh_fdr_p_value, stats.false_discovery_control(result.pairwise.p_value)
    )


def test_a_planted_signal_is_established(result):
    assert result.summary.index[result.summary.gain_established].tolist() == ["light"]
    assert result.verdict().startswith(
        "The omics holds information about the outcome beyond the clinical data. 'light' predicts "
        f"better than clinical data alone, by {result.summary.delta_vs_clinical['light']:.3f} in C."
    )
    assert "Its gain is established, after adjusting for the 2 models tried" in result.verdict()
    assert "jackknife" in result.methods() and "score test" in result.methods()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_the_tables_hold_the_test_of_added_value(result, xy):
    pd.testing.assert_frame_equal(result.added_value, added_value(*xy))
    assert (result.summary.p_added_value == result.added_value.pvalue["all"]).all()


def test_scores_at_round_horizons(result):
    years = np.array([1, 3, 5]) * 365.25
    assert list(result.horizons.values()) == list(years) and result.time_unit == "days"
    rows = result.predictions.query("model == 'light'")
    by_fold = []
    for _, fold in rows.groupby(["repeat", "fold"]):
        y, survival = make_outcome(fold.event, fold.time), fold[list(result.horizons)].to_numpy()
        by_fold.append([*cumulative_auc(y, -survival, years), *brier_score(y, survival, years)])
    row, table = result.summary.loc["light"], result.horizon_scores.query("model == 'light'")
    assert_allclose(list(row["auc_1_year":"brier_5_years"]), np.mean(by_fold, axis=0))
    assert_allclose([*table.auc, *table.brier], np.mean(by_fold, axis=0))
    assert_allclose(table.predicted_survival, rows[list(result.horizons)].mean())
    observed = KaplanMeierFitter().fit(result.y["time"], result.y["event"]).predict(years)
    assert_allclose(table.observed_survival, observed)
    assert "5 years" in repr(result) and set(rows.time_unit) == {"days"}


def test_the_unit_of_time_changes_no_score(omics):
    X, y = omics
    months = make_outcome(y["event"], y["time"] / (365.25 / 12), time_unit="months")
    options = {"cv": 2, "horizons": ["24m", "5y"], "tau": "6y"}
    a, b = (compare(PenalizedCox(), X, outcome, **options).summary for outcome in (y, months))
    pd.testing.assert_frame_equal(*(t.drop(columns="fit_time") for t in (a, b)))
    with pytest.raises(ValueError, match="unit of the outcome is not known"):
        compare(PenalizedCox(), X, make_outcome(y["event"], y["time"]), **options)


def test_the_auc_comes_from_the_curves(omics):
    class Reversing(PenalizedCox):
        def predict_survival_function(self, X, times):
            survival = super().predict_survival_function(X, times=times)
            return np.where(times > 1000, 1 - survival, survival)

    row = compare(Reversing(), *omics, cv=2).summary.iloc[0]
    assert row.auc_1_year > 0.55 and row.auc_5_years < 0.45


def test_held_out_predictions(result, xy):
    (X, y), rows = xy, result.predictions.query("model == 'light' and repeat == 1 and fold == 2")
    test = X.index.isin(rows.patient)
    model = ridge().fit(X[~test], y[~test])
    assert_allclose(rows.risk, model.predict(X[test]))
    assert rows.time.tolist() == y["time"][test].tolist()
    survival = model.predict_survival_function(X[test], times=list(result.horizons.values()))
    assert_allclose(rows[list(result.horizons)], survival)
    patients = result.held_out("light")
    assert patients.index.tolist() == X.index.tolist()
    assert patients.risk_percentile.mean() == pytest.approx(0.5)
    expected = result.summary.c_index["light"]
    assert concordance_index(y, patients.risk_percentile) == pytest.approx(expected, abs=0.02)


def test_which_assays_were_run_does_not_pass_for_biology():
    rng = np.random.default_rng(0)
    assayed = rng.random(300) < 0.5
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["clinical__age", "rna__a"])
    X["rna__a"] = np.where(assayed, X.rna__a + 10, np.nan)
    y = Surv.from_arrays(np.ones(300, bool), rng.exponential(np.exp(-2.0 * assayed)))

    class ZeroFilled(PenalizedCox):
        def fit(self, X, y):
            return super().fit(X.fillna(0), y)

        def predict(self, X):
            return super().predict(X.fillna(0))

    result = compare({"omics": ZeroFilled()}, X, y, cv=5)
    assert result.summary.loc["omics", "p_vs_clinical"] < 0.05
    assert not result.summary.gain_established.any()
    assert "not established" in result.verdict() and "not biology" in result.verdict()


def test_baselines_follow_the_data(xy, omics):
    (X, y), complete = xy, xy[0].notna().all(axis=1).to_numpy()
    assert compare([], X[complete], y[complete], cv=2).summary.index.tolist() == ["clinical"]
    assert compare([], X.filter(like="rna"), y, cv=2).baselines == ["availability"]
    plain = compare(PenalizedCox(), omics[0].to_numpy(), y, cv=2)
    assert plain.baselines == [] and not plain.summary.gain_established.any()
    assert "no baseline" in plain.verdict()


def test_default_models(xy):
    result = compare(None, *xy, cv=2)
    assert list(result.models) == ["auto", "linear-cox", "clinical", "availability"]
    assert result.failures.empty


def test_single_split_with_strata(xy):
    X, y = xy[0].assign(strata__site=np.arange(150) % 2), xy[1]
    cv = PredefinedSplit(np.where(np.arange(150) < 60, 0, -1))
    result = compare({"m": ridge()}, X, y, cv, random_state=3, confidence_level=0.9)
    risks = dict(list(result.predictions.groupby("model").risk))
    options = {"random_state": 3, "strata": X.strata__site[:60]}
    bootstrap = bootstrap_concordance(y[:60], risks, confidence_level=0.9, **options)
    row = result.summary.loc["m"]
    assert row.c_index == bootstrap.c_index["m"]
    assert row.ci_lower == pytest.approx(bootstrap.ci_lower["m"], abs=0.02)
    gain = bootstrap.difference("m", "clinical")
    assert row.delta_vs_clinical_upper == pytest.approx(gain.ci_upper, abs=0.02)
    test = permutation_test(y[:60], risks["m"], risks["clinical"], **options)
    assert result.pairwise.permutation_p_value[0] == test.pvalue
    assert "within 2 strata" in repr(result)


def test_a_test_fold_cannot_change_the_model_fitted_for_it(xy):
    fitted = []

    class Spy(GridSearchCV):
        def fit(self, X, y):
            model = super().fit(X, y).best_estimator_
            state = [self.cv_results_["mean_test_score"], model.predict(probe), model[-1].coef_]
            fitted.append(np.concatenate([*state, model[-1].unique_times_]))
            return self

    (X, y), probe = xy, xy[0].copy()
    pipeline = make_pipeline(ViewScaler(check=False), CoxScreen(3), PenalizedCox())
    search = {"m": Spy(pipeline, {"penalizedcox__alpha": [0.01, 1]}, cv=2)}
    cv = [(np.arange(50, 150), np.arange(50))]
    before = compare(search, X, y, cv)
    X.iloc[:50, :8] = X.iloc[100:, :8].to_numpy()
    y["event"][:50], y["time"][:50] = ~y["event"][:50], 3 * y["time"][:50][::-1]
    after = compare(search, X, y, cv)
    assert_allclose(*fitted, rtol=0)
    assert before.summary.c_index["m"] != after.summary.c_index["m"]
    assert before.best_params["m"].equals(after.best_params["m"])


def test_shuffled_outcomes_score_a_half(omics):
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(150, 100)), make_pipeline(CoxScreen(10), PenalizedCox())
    runs = pd.concat(compare(model, X, rng.permutation(omics[1]), cv=2).summary for _ in range(15))
    assert runs.c_index.mean() == pytest.approx(0.5, abs=0.025)
    assert runs.train_c_index.mean() > 0.65


def test_the_seed_fixes_everything_unseeded_and_changes_no_argument(omics, assert_same):
    forest = RandomSurvivalForest(2, max_depth=2)
    grid = {
        "randomsurvivalforest": [forest],
        "randomsurvivalforest__max_depth": stats.randint(1, 4),
    }
    inner = StratifiedKFold(2, shuffle=True)
    search = RandomizedSearchCV(make_pipeline(forest), grid, n_iter=2, cv=inner)
    cv = ShuffleSplit(2, test_size=0.3)
    a, b, c = (compare({"m": search}, *omics, cv, random_state=seed) for seed in (1, 1, 2))
    assert_same(a, b)
    assert a.summary.c_index["m"] != c.summary.c_index["m"]
    assert {part.random_state for part in (forest, inner, search, cv)} == {None}
    assert not hasattr(search, "best_estimator_")


def test_a_failed_fold_leaves_no_average(xy):
    class Fragile(PenalizedCox):
        def fit(self, X, y):
            if "SIM-00000" not in X.index:
                raise RuntimeError("out of luck")
            return super().fit(X, y)

    models = {"bad": make_pipeline(ViewScaler(), Fragile()), "good": ridge()}
    with pytest.warns(FitFailedWarning, match="'bad' failed in 1 of 3 folds"):
        result = compare(models, *xy, cv=3)
    bad = result.summary.iloc[-1]
    assert (bad.name, bad.status, bad.n_folds) == ("bad", "failed", 2)
    assert bad.drop(["status", "error", "n_folds", "gain_established"]).isna().all()
    assert result.failures.error.tolist() == [bad.error] == ["RuntimeError: out of luck"]
    assert "bad" not in result.pairwise.values and "out of luck" in result.verdict()
    assert result.summary.p_vs_clinical["good"] == 2 * result.pairwise.p_value[0]


@pytest.mark.parametrize("cv", [2, [(range(100), range(100, 150))]])
def test_every_model_failing_is_still_a_result(omics, cv, tmp_path):
    with pytest.warns(FitFailedWarning, match="alpha"):
        result = compare(PenalizedCox(-1), *omics, cv, output=tmp_path)
    assert result.leader is None and "No model finished" in repr(result)
    assert result.predictions.empty and result.pairwise.empty and result.methods()


def test_a_search_that_could_score_nothing_fails(omics):
    search = GridSearchCV(PenalizedCox(), {"alpha": [1, 2]}, cv=[(range(1, 50), [0])])
    with pytest.warns(UserWarning), pytest.warns(FitFailedWarning, match="every candidate NaN"):
        compare(search, *omics, cv=2)


def test_models_without_curves(omics):
    with pytest.warns(UserWarning, match="'net', in 2 of 2 folds.*no curves"):
        result = compare({"svm": FastSurvivalSVM(), "net": CoxnetSurvivalAnalysis()}, *omics, cv=2)
    assert result.summary.integrated_brier.isna().all() and (result.summary.status == "ok").all()
    assert result.held_out("svm")[list(result.horizons)].isna().all(axis=None)


def test_groups_are_matched_by_id_and_reach_a_search(omics):
    X, y = omics
    groups = pd.Series(np.arange(150) // 30, X.index)
    search = GridSearchCV(PenalizedCox(), {"alpha": [0.1]}, cv=GroupKFold(2))
    result = compare({"m": search}, X, y, groups=groups.sample(frac=1, random_state=0))
    # Five groups in five folds split only one way, so the other nine repeats are copies.
    assert (result.design["n_folds"], result.summary.status["m"]) == (5, "ok")
    for _, rows in result.predictions.groupby("fold"):
        assert groups[rows.patient].nunique() == 1


def test_folds_that_cannot_be_scored_are_left_out_for_all(omics):
    X, y = omics
    groups = np.where(y["event"], np.arange(150) % 3, 3)
    with pytest.warns(UserWarning, match="1 of 4 test folds have no comparable pair"):
        result = compare(PenalizedCox(), X, y, LeaveOneGroupOut(), groups=groups)
    assert (result.design["n_skipped_folds"], result.summary.n_folds.item()) == (1, 3)


def test_names_stay_text(omics):
    names = ["<b>x</b>", "$x_$", "[bold]", "\x1b[2Jx"]
    result = compare(dict.fromkeys(names, PenalizedCox()), *omics, cv=2, endpoint="<i>os")
    page, text = result._repr_html_(), repr(result)
    assert "<b>" not in page and "<i>" not in page and "&lt;b&gt;x&lt;/b&gt;" in page
    assert all(name in text for name in names[:3]) and "\x1b" not in text


@pytest.mark.parametrize("show", [True, False])
def test_progress(omics, capsys, monkeypatch, show):
    monkeypatch.setattr("sksurvomics.core.progress._SECONDS_BETWEEN_LINES", -1)
    compare(PenalizedCox(), *omics, cv=2, progress=show)
    printed = capsys.readouterr()
    assert ("2 of 2 fits" in printed.err, printed.out) == (show, "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": ["cox"]}, "Unknown preset"),
        ({"models": []}, "models is empty"),
        ({"models": {"m": PenalizedCox}}, "or an estimator"),
        ({"models": {1: PenalizedCox()}}, "must be text"),
        ({"models": [PenalizedCox(), PenalizedCox()]}, "Several models are called"),
        ({"cv": 0.2}, "cv must be"),
        ({"cv": (range(100), range(100, 150))}, "Put a single pair in a list"),
        ({"cv": [(range(100), range(99, 150))]}, "disjoint"),
        ({"cv": [(range(149), [149])]}, "No test fold has a comparable pair"),
        ({"cv": KFold(2).split(range(150)), "groups": np.arange(150) % 7}, "both sides"),
        ({"tau": 1e9}, "within the held-out patients' follow-up"),
        ({"horizons": [1e9]}, "within the held-out patients' follow-up"),
        ({"random_state": -1}, "random_state must"),
        ({"X": lambda X: X.set_axis(np.arange(150) % 75), "cv": KFold(2)}, "groups=X.index"),
        ({"X": lambda X: X.assign(rna__log=-np.inf)}, "infinite values in 'rna__log'"),
        ({"X": lambda X: X[:100]}, "must match"),
    ],
)
def test_bad_input(omics, change, message):
    X = change.get("X", lambda X: X)(omics[0])
    with pytest.raises(ValueError, match=message):
        compare(**{"models": PenalizedCox(), "y": omics[1], "cv": 2, **change, "X": X})


def test_the_verdict_quotes_only_the_start_of_an_error(omics):
    class Wordy(PenalizedCox):
        def fit(self, X, y):
            raise ValueError("It broke. Here is much advice.\nAnd a traceback.")

    with pytest.warns(FitFailedWarning):
        result = compare(Wordy(), *omics, cv=2)
    assert "2 of 2 folds (ValueError: It broke), and" in result.verdict()
    assert result.summary.error.iloc[0].endswith("traceback.")


@pytest.mark.parametrize(
    "cv, phrases",
    [
        (
            RepeatedSurvivalKFold(3, 2, complete_only=True),
            ["2 repeats of 3-fold cross-validation", "balanced on events", "with every view"],
        ),
        (KFold(2), ["using 2-fold cross-validation", "made by KFold."]),
        (ShuffleSplit(2, test_size=0.4), ["2 splits into training and test patients"]),
        ([(range(100), range(100, 150))], ["100 to train and 50 to test", "given in advance"]),
    ],
)
def test_methods_put_the_folds_into_words(omics, cv, phrases):
    text = compare(PenalizedCox(), *omics, cv).methods()
    assert all(phrase in text for phrase in phrases) and "=" not in text


def test_a_cohort_or_outcomes_in_any_order_give_the_same_result(cohort, assert_same):
    X, y = cohort.to_xy("pfs", views=["protein"], complete=True)
    shuffled = pd.DataFrame(y, X.index).sample(frac=1, random_state=0)
    shuffled.attrs["time_unit"] = "days"
    assert_same(compare(ridge(), X, shuffled, cv=2), compare(ridge(), X, y, cv=2))
    expected = compare([], *cohort.to_xy("pfs"), cv=2)
    for result in compare([], cohort, "PFS", cv=2), compare([], cohort, endpoint="pfs", cv=2):
        assert_same(result, expected)
        assert result.endpoint == "pfs"
    assert compare([], cohort, cv=2).endpoint == "os"


def test_data_in_the_wrong_place_get_the_call_spelled_out(xy, cohort):
    for arguments in (*xy, ["linear-cox"]), (cohort, "os"), (["linear-cox"], xy[0]):
        with pytest.raises(ValueError, match=r"compare\(models, X, y\)"):
            compare(*arguments)
