"""What compare and validate share, since both only fill one record. All patients are simulated."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sksurv.functions import StepFunction

import sksurvomics as sk
from sksurvomics.evaluation import MEASURES, Measure, _scoring
from tests.data import codes
from tests.report.test_report import pictures, words

pytestmark = pytest.mark.filterwarnings("ignore::sksurvomics.core.cohort.DroppedPatientsWarning")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(_scoring, "N_RESAMPLES", 10)


def simulate(n, seed=0, entry=None, causes=False, scale=8.0):
    """The hazard is exp(0.7 gene + 0.4 age) / scale a year. Any second cause follows the gene."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["rna__a", "rna__b", "clinical__age"])
    X.index = [f"S{seed}-{k}" for k in range(n)]
    own = rng.exponential(scale / np.exp(0.7 * X.rna__a + 0.4 * X.clinical__age))
    other = rng.exponential(3 / np.exp(2.5 * X.rna__a)) if causes else np.inf
    start = np.zeros(n) if entry is None else rng.uniform(*entry, n)
    end = np.minimum(np.minimum(own, other), start + rng.exponential(9, n))
    seen, event = end > start, (end == own) + 2 * (end == other)
    start = None if entry is None else start[seen]
    return X[seen], sk.make_outcome(event[seen], end[seen], start, time_unit="years")


def cox(*views):
    return make_pipeline(*map(sk.SelectViews, views), sk.ViewScaler(), sk.PenalizedCox(0.01))


class Truth(BaseEstimator):
    """A user's own estimator, which has no attribute of ours and knows the true hazard."""

    def __init__(self, scale=8.0):
        self.scale = scale

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return (0.7 * X.rna__a + 0.4 * X.clinical__age).to_numpy()

    def predict_survival_function(self, X, times):
        return np.exp(-np.outer(np.exp(self.predict(X)), times) / self.scale)


class StepTruth(Truth):
    def predict_survival_function(self, X):
        times = np.arange(1, 81) / 4
        return [StepFunction(times, row) for row in super().predict_survival_function(X, times)]


TRUTH = Truth().fit(None, None)


def both(X, y, cause=None, sample_weight=None, given=None):
    """Compare on one split, and validate the same models on the same patients."""
    train = X.index.isin(X.index.unique()[::2])
    models = {"m": cox(), "clinical": cox("clinical")}
    options = {"cause": cause, "given": given}
    compared = sk.compare(models, X, y, [(train, ~train)], sample_weight=sample_weight, **options)
    weights = (
        (None, None) if sample_weight is None else (sample_weight[train], sample_weight[~train])
    )
    model, clinical = (
        sk.fit_model(each, X[train], y[train], cause=cause, sample_weight=weights[0])
        for each in models.values()
    )
    new = X[~train], y[~train]
    return compared, sk.validate(
        model, *new, clinical=clinical, sample_weight=weights[1], **options
    )


def in_rows(X, y, count=4):
    """Split each patient's follow-up into start–stop rows."""
    step, time = np.tile(np.arange(count), len(y)), np.repeat(y["time"], count)
    event = np.repeat(y["event"], count) & (step == count - 1)
    rows = sk.make_outcome(event, time * (step + 1) / count, time * step / count, time_unit="years")
    return X.loc[X.index.repeat(count)], rows


PLAIN = simulate(400)
DESIGNS = {
    "plain": (*PLAIN, {}),
    "strata": (PLAIN[0].assign(strata__site=np.arange(400) // 200), PLAIN[1], {}),
    "causes": (*simulate(600, causes=True), {"cause": 1}),
    "weights": (*PLAIN, {"sample_weight": 1.0 + np.arange(400) % 3}),
    "entry, from a landmark": (*simulate(700, entry=(0.5, 2)), {"given": "18m"}),
    "start–stop rows": (*in_rows(*PLAIN), {}),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_one_split_gives_the_same_numbers_in_both_and_both_reopen(design, tmp_path):
    X, y, options = DESIGNS[design]
    compared, validated = both(X, y, **options)
    names = validated.summary.index.intersection(compared.summary.columns)
    assert {m.name for m in MEASURES if not m.at_horizons} < set(names)
    assert validated.summary[names].count() >= (22 if design == "start–stop rows" else 52)
    assert_allclose(compared.summary.loc["m", names].astype(float), validated.summary[names], 1e-5)
    pd.testing.assert_frame_equal(compared.hazard_ratios, validated.hazard_ratios, rtol=1e-5)
    assert_allclose(compared.decision_curves, validated.decision_curves, atol=1e-9)
    for result in compared, validated:
        result.save(folder := tmp_path / type(result).__name__)
        again = type(result).load(folder)
        pd.testing.assert_frame_equal(again.estimates, result.estimates)
        assert (repr(again), again.methods()) == (repr(result), result.methods())


def test_a_reopened_validation_of_several_cohorts_gives_the_same_page(tmp_path):
    cohorts = {"a": simulate(150, 1), "b": simulate(150, 2, entry=(0, 0.01))}
    result = sk.validate(cox(), cohorts, training=PLAIN, gene_sets={"set": ["a", "b"]})
    result.save(tmp_path)
    pages = [
        r.to_html(tmp_path / "page.html").read_text("utf-8")
        for r in (result, result.load(tmp_path))
    ]
    assert pages[0] == pages[1]
    (tmp_path / "validation.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="not written by"):
        result.save(tmp_path)


def test_a_new_row_of_the_table_of_measures_reaches_both_results_and_pages(tmp_path, request):
    def worst(s):
        table = sk.calibration_curve(s.outcome, s.probability, s.time, n_bins=2)
        return (table.predicted - table.observed).abs().max()

    MEASURES.append(Measure("worst_gap", worst, "log", "Worst gap", needs="probability"))
    request.addfinalizer(MEASURES.pop)
    compared, validated = both(*PLAIN)
    rows = validated.predictions
    table = sk.calibration_curve(rows, rows.survival_3, 3, n_bins=2)
    expected = (table.predicted - table.observed).abs().max()
    found = validated.summary.filter(like="worst_gap_3_years")
    assert found.iloc[0] == pytest.approx(expected) and found.iloc[1] < expected < found.iloc[2]
    assert_allclose(compared.summary.loc["m", found.index].astype(float), found, 1e-5)
    for result in compared, validated:
        assert "Worst gap" in words(result.to_html(tmp_path / "page.html"))
        assert "Worst gap" in repr(result)
    assert sk.compare(cox(), *PLAIN, cv=2).summary.worst_gap_3_years.notna().all()


@pytest.mark.parametrize("model", [Truth(), StepTruth()])
def test_the_curves_of_a_user_s_own_estimator_are_scored(model):
    X, y = PLAIN
    expected = sk.brier_score(y, TRUTH.predict_survival_function(X, [3]), 3)[0]
    summary = sk.validate(model.fit(X, y), X, y).summary
    assert summary.brier_3_years == pytest.approx(expected)
    assert summary.calibration_slope_at_3_years == pytest.approx(1, abs=0.3)
    assert np.isnan(summary.calibration_slope)  # nothing says that its risk is a log hazard
    brier = sk.compare({"m": model}, X, y, cv=2).summary.brier_3_years["m"]
    assert brier == pytest.approx(expected, abs=0.005)


def test_a_landmark_is_the_cohort_of_those_who_reach_it():
    X, y = simulate(600)
    later = y["time"] > 2
    shifted = sk.make_outcome(y["event"][later], y["time"][later] - 2, time_unit="years")
    found, expected = (
        sk.validate(TRUTH, X, y, [5], given="2y"),
        sk.validate(TRUTH, X[later], shifted, [3]),
    )
    for name in "c_index", "auc", "brier", "observed_over_expected", "calibration_slope_at":
        a, b = (r.scores.set_index("measure").loc[name, "estimate":] for r in (found, expected))
        assert_allclose(a.astype(float), b.astype(float), rtol=1e-6)
    assert found.patients.n_patients.tolist() == [600, (~later).sum(), later.sum()]
    folds = sk.compare(cox(), X, y, cv=3, given=2)
    assert (
        set(folds.predictions.patient) == set(X.index[later]) and folds.scores.n_train.min() == 400
    )
    assert folds.summary.observed_over_expected_5_years.between(0.9, 1.1).all()


def test_from_each_patient_s_own_time_a_true_model_has_as_many_events_as_predicted(tmp_path):
    X, y = simulate(12_000, entry=(0, 4))
    result = sk.validate(TRUTH, X, y, [3, 6], given="entry")
    assert_allclose(
        result.scores.query("measure == 'observed_over_expected'").estimate, 1, atol=0.06
    )
    assert result.summary.calibration_slope_at_6_years == pytest.approx(1, abs=0.1)
    assert result.summary.c_index == pytest.approx(sk.concordance_index(y, TRUTH.predict(X)))
    wrong = sk.validate(Truth(5).fit(X, y), X[:2000], y[:2000], [6], given=y["entry"][:2000] + 0.1)
    assert (
        "too_pessimistic" in codes(wrong) and len(pictures(wrong.to_html(tmp_path / "p.html"))) > 2
    )
    with pytest.raises(ValueError, match="before the entry"):
        sk.validate(TRUTH, X, y, given=y["entry"] / 2)


@pytest.mark.parametrize("whose", ["cohort", "model", "comparison"])
def test_no_probability_through_a_time_with_hardly_anyone_at_risk(whose, tmp_path):
    late, early = simulate(500, 1, entry=(1, 2)), PLAIN

    def run(**options):
        if whose == "comparison":
            return sk.compare(cox(), *late, cv=2, **options)
        training, new = (early, late) if whose == "cohort" else (late, early)
        return sk.validate(cox().fit(*training), *new, **options)

    result = run()
    had = set(result.estimates.dropna(subset="estimate").measure)
    assert "c_index" in had and not had & {"brier", "integrated_brier", "observed_over_expected"}
    assert "needs_given" in codes(result) and 1 < result.needs_given < 1.5
    assert result.predictions.filter(like="survival").isna().all(axis=None)
    result.to_html(tmp_path / "page.html", export=tmp_path)
    assert not (tmp_path / "calibration.svg").exists()
    result = run(given=result.needs_given)
    ratios = result.estimates.query("measure == 'observed_over_expected' and horizon == 5")
    assert ratios.estimate.between(0.8, 1.25).all() and "needs_given" not in codes(result)
    result.to_html(tmp_path / "page.html", export=tmp_path)
    assert (tmp_path / "calibration.svg").exists()
    if whose == "comparison":
        assert sk.plotting.plot_risk_groups(result).data_.size
        assert sk.plotting.plot_calibration(result).data_.size


def test_case_cohort_weights_give_the_whole_cohort_s_scores():
    X, y = simulate(8000, scale=80)
    weight = np.where(y["event"], 1, 8)
    kept = np.random.default_rng(0).random(len(y)) < 1 / weight
    model, names = Truth(80).fit(X, y), ["c_index", "auc_5_years", "brier_5_years"]
    whole = sk.validate(model, X, y, [5]).summary
    sample = X.assign(clinical__Weight=weight)[kept], y[kept]
    result = sk.validate(model, *sample, [5], sample_weight="weight")
    assert_allclose(result.summary[names], whole[names], rtol=0.06)
    assert result.summary.observed_over_expected_5_years == pytest.approx(1, abs=0.12)
    assert set(result.characteristics.index.unique("variable")) == {"age"}
    scaled = sk.validate(model, X[kept], y[kept], [5], sample_weight=100 * weight[kept])
    pd.testing.assert_series_equal(scaled.summary, result.summary, rtol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_start_stop_rows_bring_no_rare_label_into_a_page_or_a_folder(tmp_path):
    X, y = simulate(60)
    X["clinical__record"] = [f"MRN-{k // 2}" for k in range(60)]
    X, y = in_rows(X, y, 8)
    model = make_pipeline(sk.SelectViews("rna"), sk.PenalizedCox())
    compared = sk.compare({"m": model}, X, y, cv=2, output=tmp_path / "run")
    validated = sk.validate(cox().fit(*PLAIN), X, y, subgroups="record")
    assert validated.summary.n_patients == 60 and validated.risk_groups.n_patients.sum() == 60
    for name, result in ("compared", compared), ("validated", validated):
        result.to_html(tmp_path / name / "page.html", export=tmp_path / name)
        assert result.characteristics.loc["record"].n_patients.to_dict() == {"all others": 60}
    validated.save(tmp_path)
    assert [p for p in tmp_path.rglob("*.*") if "MRN" in p.read_text("utf-8")] == []


def test_a_level_with_a_stratum_to_itself_has_no_ratio_and_is_not_the_reference():
    X, y = simulate(600, 1)
    site = np.arange(600) < 300
    kinds = np.where(site, "commonest", np.where(np.arange(600) % 3, "second", "third"))
    result = sk.validate(TRUTH, X.assign(clinical__kind=kinds, strata__site=site), y)
    ratios = result.hazard_ratios.loc["kind"]
    assert set(ratios.unit) == {"vs second"}
    assert ratios.hazard_ratio.isna().to_dict() == {"commonest": True, "third": False}


def test_competing_causes_rank_by_incidence_and_take_ratios_of_the_hazard():
    model = sk.CauseSpecific(cox()).fit(*simulate(2000, causes=True))
    X, y = simulate(1500, 1, causes=True)
    result, hazard = sk.validate(model, X, y), model.predict(X)
    by_incidence = sk.concordance_index(y, model.predict_incidence_score(X), cause=1)
    assert result.summary.c_index == pytest.approx(by_incidence)
    assert by_incidence > sk.concordance_index(y, hazard, cause=1) + 0.03
    table = pd.DataFrame({"time": y["time"], "event": y["event"] == 1, "hazard": hazard})
    slope = CoxPHFitter().fit(table, "time", "event").params_.item()
    assert result.summary.calibration_slope == pytest.approx(slope, rel=1e-4)
    assert np.log(result.summary.hazard_ratio) == pytest.approx(slope * hazard.std(ddof=1), 1e-4)
    assert result.risk_groups.observed.is_monotonic_increasing and codes(result)[0] == "ranks"


def named(seed, names):
    """Return a cohort whose codes stand for these causes; the simulated cause 1 is cancer."""
    X, y = simulate(500, seed, causes=True)
    code = {name: k + 1 for k, name in enumerate(names)}
    event = np.choose(y["event"], [0, code["cancer"], code["other"]])
    outcomes = pd.DataFrame({"os_time": y["time"], "os_event": event}, X.index)
    views = {
        "rna": X.iloc[:, :2].set_axis(["a", "b"], axis=1),
        "clinical": X.clinical__age.to_frame("age"),
    }
    return sk.Cohort(views, outcomes, time_unit="years", causes={"os": dict(enumerate(names, 1))})


def test_causes_are_matched_by_name_or_refused():
    training = named(0, ["cancer", "other"])
    same, swapped = named(1, ["cancer", "other"]), named(1, ["other", "cancer"])
    competing = sk.fit_model(cox(), *training.to_xy("os"), cause="Cancer")
    plain = cox().fit(*training.to_xy("os", cause="cancer"))
    for model in competing, plain:
        expected = sk.validate(model, same).summary
        for cause in None, "cancer":
            found = sk.validate(model, swapped, cause=cause)
            pd.testing.assert_series_equal(found.summary, expected)
            assert found.cause_name == "cancer"
    other = [sk.validate(competing, cohort, cause="other").summary for cohort in (same, swapped)]
    pd.testing.assert_series_equal(*other)
    unnamed = simulate(500, 1, causes=True)
    for model, patients, options in [
        (plain, [swapped], {"cause": "other"}),
        (plain, swapped.to_xy("os", cause="other"), {}),
        (competing, [swapped], {"cause": 2}),
        (competing, unnamed, {}),
        (sk.CauseSpecific(cox()).fit(*simulate(300, causes=True)), [swapped], {"cause": "cancer"}),
    ]:
        with pytest.raises(ValueError, match="cause"):
            sk.validate(model, *patients, **options)
    stated = sk.validate(competing, *unnamed, cause=1).summary.c_index
    assert stated == pytest.approx(sk.validate(competing, same).summary.c_index)


def test_patients_are_new_only_if_the_training_cohort_was_searched(tmp_path):
    (X, y), new = PLAIN, simulate(200, 1)
    model = cox().fit(X, y)
    unchecked, checked = sk.validate(model, *new), sk.validate(model, *new, trained_on=PLAIN)
    assert "overlap_not_checked" in set(codes(unchecked)) - set(codes(checked))
    assert "new patients" not in words(unchecked.to_html(tmp_path / "page.html"))
    assert "new patients" in checked.verdict() and unchecked.methods() != checked.methods()
    mixed = pd.concat([new[0], X[:5]]), np.concatenate([new[1], y[:5]])
    with pytest.raises(ValueError, match="5 patient"):
        sk.validate(model, *mixed, trained_on=PLAIN)
    for other in simulate(400, 2), (X[5:300], y[5:300]):
        with pytest.raises(ValueError, match="trained_on="):
            sk.validate(model, *mixed, trained_on=other)


def test_what_may_be_months_typed_as_days_is_refused():
    X, y = PLAIN
    days = sk.make_outcome(y["event"], y["time"] * 365.25, time_unit="days")
    for call in sk.validate, lambda model, *data, times: sk.compare(model, *data, horizons=times):
        with pytest.raises(ValueError, match="another unit"):
            call(TRUTH, X, days, times=["12", "36"])
