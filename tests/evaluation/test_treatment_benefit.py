"""treatment_benefit and its command, against R's survival and planted markers."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.stats import chi2, norm

import sksurvomics as sk
from sksurvomics.cli import main
from sksurvomics.core.outcome import as_outcome
from sksurvomics.core.views import parse_views
from sksurvomics.evaluation._benefit import Trial, variation_test
from tests.data import codes


def trial(n=600, modifier=0.0, effect=-0.5, risk=0.5, share=0.5, rate=1.0, seed=0):
    """Return a trial in which gene 0 is prognostic, and gene 1 changes the hazard ratio."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 12))).add_prefix("rna__g")
    X["clinical__age"], X["clinical__site"] = rng.normal(60, 9, n), rng.choice(list("abc"), n)
    arm = rng.random(n) < share
    hazard = rate * np.exp(risk * X.rna__g0 + arm * (effect + modifier * X.rna__g1))
    death, end = rng.exponential(1 / hazard), rng.uniform(1, 4, n)
    X["clinical__arm"] = np.where(arm, "drug", "placebo")
    return X, sk.make_outcome(death < end, np.minimum(death, end), time_unit="years")


@pytest.fixture(scope="module")
def planted():
    X, y = trial(modifier=0.7)
    return X, y, sk.treatment_benefit(X, y, "arm", "placebo", "2y", ["g1", "age", "site"])


def test_a_planted_marker_is_found_and_ranks_the_patients(planted):
    _, _, result = planted
    expected = {"average_benefit", "marker_interacts", "no_interaction_shown", "variation_shown"}
    assert expected <= set(codes(result))
    assert result.pvalue < 1e-3 and result.variation.pvalue["clinical"] > 0.05
    assert (result.markers.pvalue_adjusted < 0.05).tolist() == [True, False, False]
    assert result.subgroups.hazard_ratio["rna__g1"].is_monotonic_increasing
    assert result.groups.hazard_ratio["benefit"].is_monotonic_decreasing
    assert result.contrasts.gain_lower["benefit"] > 0 > result.contrasts.gain_lower["risk"]
    assert result.drivers.values.abs().mean().idxmax() == "rna__g1"


def test_the_average_and_the_markers_match_lifelines(planted):
    X, y, result = planted
    table = pd.DataFrame(y).assign(arm=1 * (X.clinical__arm == "drug"))
    alone = CoxPHFitter().fit(table, "time", "event").summary.loc["arm"]
    assert result.average.hazard_ratio == pytest.approx(alone["exp(coef)"], rel=1e-3)
    assert result.average.ci_upper == pytest.approx(alone["exp(coef) upper 95%"], rel=1e-3)
    control, treated = (
        restricted_mean_survival_time(KaplanMeierFitter().fit(arm.time, arm.event), 2)
        for _, arm in table.groupby("arm")
    )
    assert result.average.gain == pytest.approx(treated - control)
    age = X.clinical__age.clip(*X.clinical__age.quantile([0.025, 0.975]))
    both = table.assign(age=age, s=norm.ppf((X.clinical__age.rank() - 0.5) / len(X)))
    both["site"] = X.clinical__site
    for name, formula in {"age": "arm * age + s + I(s ** 2)", "site": "arm * site"}.items():
        fit = CoxPHFitter().fit(both, "time", "event", formula=formula)
        coef = fit.params_.filter(like=":")
        wald = coef @ np.linalg.solve(fit.variance_matrix_.loc[coef.index, coef.index], coef)
        assert result.markers.pvalue[name] == pytest.approx(chi2.sf(wald, len(coef)), rel=1e-2)


# From R's survival: the hazard ratio and its interval, the gain and its error, and p for arm × age.
@pytest.mark.parametrize(
    ("names", "time", "expected"),
    [
        ("byar os control estrogen", 1826, [0.83332, 0.67412, 1.0301, 62.243, 59.896, 0.0040225]),
        ("actg175 efs zdv zdv_ddi", 730, [0.49474, 0.38837, 0.63026, 50.845, 8.7957, 0.055238]),
        ("colon os Obs Lev+5FU", 1826, [0.68880, 0.54573, 0.86937, 111.44, 47.015, 0.17271]),
    ],
)
def test_real_trials_match_r(real_data, names, time, expected):
    name, endpoint, control, treated = names.split()
    X, y = sk.read_cohort(real_data / "trials" / name).to_xy(endpoint)
    result = sk.treatment_benefit(X, y, "treatment", control, time, "age", treated=treated)
    found = result.average[["hazard_ratio", "ci_lower", "ci_upper", "gain", "gain_error"]]
    assert [*found, result.markers.pvalue["age"]] == pytest.approx(expected, rel=1e-4)


def test_a_real_treatment_that_was_not_randomised_is_refused(real_data):
    X, y = sk.read_cohort(real_data / "families" / "breast" / "nki").to_xy("os")
    with pytest.raises(ValueError, match="no randomised"):
        sk.treatment_benefit(X, y, "chemotherapy", 0)


def test_a_skewed_marker_of_risk_alone_shows_no_interaction():
    pvalues = []  # a straight line in such a marker rejects about four in ten
    for seed in range(60):
        X, y = trial(400, risk=0.7, seed=seed)
        arms = Trial(as_outcome(y), (X.clinical__arm == "drug").to_numpy(int), 2)
        pvalues.append(arms.interaction(np.exp(1.5 * X.rna__g0))["pvalue"])
    assert np.mean(np.less(pvalues, 0.05)) <= 0.1


def test_high_risk_is_not_taken_for_a_marker():
    X, y = trial(2500, effect=-0.8, risk=1.0, rate=0.15)
    result = sk.treatment_benefit(X, y, "arm", "placebo", 2)
    assert {"no_variation_shown", "gain_follows_risk"} <= set(codes(result))
    # Two halves' log ratios differ with a variance of about 16 / events; 2.8 errors give 80% power.
    error = 4 / np.sqrt(y["event"].sum())
    assert np.log(result.detectable.marker) == pytest.approx(2.8 * error, rel=0.1)
    assert result.detectable.search > result.detectable.marker


def test_the_search_holds_its_level_under_a_strong_effect_and_unequal_arms():
    pvalues = []
    for seed in range(60):
        X, y = trial(200, effect=-1, risk=1, share=2 / 3, seed=seed)
        arm = (X.clinical__arm == "drug").to_numpy(int)
        scaled = parse_views(X.filter(like="rna__"))
        pvalues.append(variation_test(scaled, as_outcome(y), arm, seed).pvalue["all"])
    assert np.mean(np.less(pvalues, 0.05)) <= 0.1 and 0.4 < np.mean(pvalues) < 0.6


def test_allocation_that_differs_between_strata_gives_no_effect():
    rng = np.random.default_rng(0)
    X, _ = trial(1500)
    ill = rng.random(len(X)) < 0.5
    X["strata__ill"] = ill
    X["clinical__arm"] = np.where(rng.random(len(X)) < np.where(ill, 0.2, 0.8), "drug", "placebo")
    y = sk.make_outcome(np.ones(len(X)), rng.exponential(np.where(ill, 0.5, 3)))
    average = sk.treatment_benefit(X, y, "arm", "placebo", 2).average
    assert average.ci_lower < 1 < average.ci_upper and average.gain_lower < 0 < average.gain_upper


@pytest.mark.parametrize(
    ("modifier", "code"),
    [(0.7, "ranking_confirmed"), (0, "ranking_not_confirmed"), (-0.7, "ranking_reversed")],
)
def test_a_model_is_tested_in_a_second_trial(planted, modifier, code):
    X, y = trial(modifier=modifier, seed=1)
    X["clinical__rx"] = X.pop("clinical__arm").map({"placebo": 0, "drug": 1})
    y = sk.make_outcome(y["event"], 12 * y["time"], time_unit="months")
    result = sk.treatment_benefit(
        X, y, "rx", 0, "2y", model=planted[2].model, trained_on=planted[:2]
    )
    assert code in codes(result) and "overlap_not_checked" not in codes(result)
    expected = 12 * planted[2].model.predict_benefit(X.drop(columns="clinical__rx"), 2)
    np.testing.assert_allclose(result.predictions.benefit, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "control", "match"),
    [(600, "placebo", "trained on"), (300, "placebo", "trained on"), (600, "drug", "swapped")],
)
def test_a_model_is_refused_its_own_trial_or_swapped_arms(planted, rows, control, match):
    X, y, result = planted
    with pytest.raises(ValueError, match=match):
        sk.treatment_benefit(X[:rows], y[:rows], "arm", control, model=result.model)


def test_a_model_is_refused_its_own_patients_under_another_endpoint(planted):
    X, y, result = planted
    earlier = sk.make_outcome(y["event"], y["time"] * np.linspace(0.5, 1, len(y)))
    with pytest.raises(ValueError, match="trained on"):
        sk.treatment_benefit(X, earlier, "arm", "placebo", model=result.model)


def test_rounded_times_do_not_pass_a_models_own_patients_off_as_new(planted):
    X, y, result = planted
    rounded = sk.make_outcome(y["event"], np.ceil(4 * y["time"]) / 4, time_unit="years")
    own = X[200:], rounded[200:], "arm", "placebo"
    found = codes(sk.treatment_benefit(*own, model=result.model))
    assert {"ranking_fits", "overlap_not_checked"} <= set(found)
    with pytest.raises(ValueError, match="cannot test it"):
        sk.treatment_benefit(*own, model=result.model, trained_on=(X, y))
    with pytest.raises(ValueError, match="not all that the model was trained on"):
        sk.treatment_benefit(*own, model=result.model, trained_on=trial(seed=2))


def test_a_second_trial_must_be_randomised_too(planted):
    X, y = trial(seed=1)
    X.loc[X.clinical__arm == "drug", "clinical__age"] -= 6
    with pytest.raises(ValueError, match="no randomised"):
        sk.treatment_benefit(X, y, "arm", "placebo", model=planted[2].model)


def test_the_command_takes_each_arm_whatever_the_column_is_called(tmp_path, capsys):
    for name, seed, arms in ("first", 0, ["drug", "<b>/high"]), ("second", 1, ["drug"]):
        X, y = trial(400, modifier=0.9, share=2 / 3, seed=seed)
        arm = X.clinical__arm.mask(X.clinical__arm == "drug", np.resize(arms, len(X)))
        outcomes = pd.DataFrame({"os_time": y["time"], "os_event": y["event"]})
        views = {"clinical": pd.DataFrame({"age": X.clinical__age, "response_arm_id": arm})}
        views["rna"] = X.filter(like="rna__").rename(columns=lambda column: column[5:])
        sk.write_cohort(sk.Cohort(views, outcomes), tmp_path / name)
    options = ["--treatment", "response_arm_id", "--control", "Placebo", "--markers", "g1"]
    assert main(["benefit", str(tmp_path / "first"), *options, "-o", str(tmp_path / "a")]) == 0
    pages = [page.read_text() for page in (tmp_path / "a").glob("*/report.html")]
    assert len(pages) == 2 and not any("<b>/high" in page for page in pages)
    assert "response_arm_id" not in capsys.readouterr().err
    (mine := tmp_path / "model.skops").write_text("mine")
    assert main(["benefit", str(tmp_path / "second"), *options, "-o", str(tmp_path)]) == 2
    assert mine.read_text() == "mine"
    options += ["--model", str(tmp_path / "a" / "drug" / "model.skops"), "-o", str(tmp_path / "b")]
    assert main(["benefit", str(tmp_path / "first"), *options, "--treated", "drug"]) == 1
    first = ["--trained-on", str(tmp_path / "first")]
    assert main(["benefit", str(tmp_path / "second"), *options, *first]) == 0
    assert "ranking_confirmed" in (tmp_path / "b" / "report.html").read_text()
    assert len(pd.read_csv(tmp_path / "b" / "predictions.csv")) == 400
