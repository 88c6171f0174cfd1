"""Figures that are drawn from plain tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import auc, roc_auc_score, roc_curve
from sksurv.metrics import cumulative_dynamic_auc

from sksurvomics import calibration_curve, make_outcome, net_benefit, plotting
from sksurvomics.metrics import pool_estimates
from tests.plotting import awkward
from tests.plotting.layout import check_layout

RATIOS = pd.DataFrame(
    [[1.004, 1.001, 1.007], [1.5, 1.1, 2.0], [np.nan] * 3, [9, 0, np.inf]],
    pd.MultiIndex.from_product([["clinical__a", "clinical__b"], ["x", "y"]]),
    ["hazard_ratio", "ci_lower", "ci_upper"],
)
Y, RISK = make_outcome([1] * 10, range(10)), np.arange(10)


def row_names(display):
    return [text.get_text() for text in display.ax_.get_yticklabels()]


def test_forest_of_subgroups_on_a_log_axis():
    display = plotting.plot_forest(RATIOS)
    assert row_names(display) == list("axybxy") and display.ax_.get_xscale() == "log"
    assert_allclose(display.artists_["points"][""].get_xydata(), [[1.004, 1], [1.5, 2], [9, 5]])
    intervals = np.array(display.artists_["intervals"][""].get_segments())[:, :, 0]
    assert_allclose(intervals, [[1.001, 1.007], [1.1, 2], display.ax_.get_xlim()])
    notes = {"1.004 (1.001–1.007)", "1.50 (1.10–2.00)", "no estimate", "9.00 (0.00–∞)"}
    assert notes <= set(check_layout(display.figure_))


def test_forest_of_cohorts_has_the_pooled_diamond_and_prediction_interval():
    table = pd.DataFrame({"c_index": [0.6, 0.7, 0.66], "n_patients": [90, 1200, 300]}, list("abc"))
    pooled = pool_estimates(table.c_index, [0.02] * 3, scale="logit")
    display = plotting.plot_forest(table, pooled=pooled)
    assert row_names(display)[1:] == ["b (n=1,200)", "c (n=300)", "Pooled", "New cohort"]
    assert set(display.artists_["pooled"].get_xy()[:, 0]) == set(pooled[:3])
    assert_allclose(display.artists_["prediction"].get_segments()[0].T, [pooled[3:5], [4, 4]])
    assert display.ax_.get_xlim()[0] < pooled.prediction_lower


def test_forest_of_two_tables_pairs_their_terms():
    names = ["clinical__age", "clinical__stage=II", "clinical__stage=III"]
    alone = pd.DataFrame({"hazard_ratio": [1.1, 2, 3], "unit": ["per year", "vs I", "vs I"]}, names)
    joint = pd.DataFrame({"hazard_ratio": [1.4, 1.2], "unit": ["vs II", "per year"]}, names[::-2])
    joint.attrs["columns"] = {"clinical__stage": {"title": "Stage"}}
    display = plotting.plot_forest({"Univariable": alone, "Multivariable": joint})
    check_layout(display.figure_)
    stages = ["Stage: II vs I", "Stage: III vs I", "Stage: III vs II"]
    assert row_names(display) == ["age, per year", *stages]
    points = {name: line.get_xydata() for name, line in display.artists_["points"].items()}
    assert_allclose(points["Univariable"], [[1.1, -0.2], [2, 0.8], [3, 1.8]])
    assert_allclose(points["Multivariable"], [[1.2, 0.2], [1.4, 3.2]])
    assert {text.get_text(): text.xy[1] for text in display.ax_.texts}["1.40"] == pytest.approx(3.2)


def test_roc_without_censoring_is_scikit_learns():
    rng = np.random.default_rng(0)
    time, ids = rng.exponential(size=90), [f"p{i}" for i in range(90)]
    risk = pd.Series((rng.normal(size=90) - np.log(time)).round(), ids)
    y = pd.DataFrame({"event": True, "time": time}, ids)
    cutoffs = [-99, 0, 0.5, 99]
    display = plotting.plot_roc(y, {"a": risk[::-1], "b": -risk}, [0.5, 1], cutoffs={"a": cutoffs})
    for horizon in 0.5, 1:
        case = time <= horizon
        expected = roc_curve(case, risk, drop_intermediate=False)[:2]
        assert_allclose(display.artists_["curves"]["a", horizon].get_data(), expected, atol=1e-12)
        marked = display.data_.query("time == @horizon").dropna(subset="cutoff")
        assert_allclose(marked.auc, roc_auc_score(case, risk))
        assert_allclose(marked.sensitivity, [(risk[case] > c).mean() for c in cutoffs])
        assert_allclose(
            marked.specificity, [(risk[~case] <= c).mean() for c in cutoffs], atol=1e-12
        )


def test_aucs_match_scikit_survival_with_a_risk_for_each_time():
    y, times = awkward.xy()[1], [700, 300]
    risks = np.random.default_rng(0).normal(size=(160, 2)) - np.log1p(y["time"])[:, None]
    expected = cumulative_dynamic_auc(y, y, risks[:, ::-1], times[::-1])[0]
    drawn = plotting.plot_auc(y, risks, times).artists_["curves"]["Model"].get_data()
    assert_allclose(drawn, [times[::-1], expected], 1e-3)
    for (_, time), curve in plotting.plot_roc(y, risks, times).artists_["curves"].items():
        assert auc(*curve.get_data()) == pytest.approx(expected[int(time == 700)], 1e-3)


def test_heat_map_keeps_each_patients_values_with_their_outcome():
    ids = [f"patient{i}" for i in range(5)]
    X = pd.DataFrame({"rna__down": [1, 9, 5, 2, np.nan], "rna__up": [8, 1, 2, 4, np.nan]}, ids)
    y = pd.DataFrame({"event": [1, 0, 2, 1, 0], "time": [1.0, 9, 7, 3, 5]}, ids)
    risk = pd.Series([3, 0, 1, 2, 1.5], ids)
    display = plotting.plot_signature_heatmap(X, y[::-1], risk[::-1], cutoffs=1)
    rising = np.array([12.5, 37.5, 62.5, 87.5])
    assert_allclose(display.artists_["cells"].get_array(), [rising, rising[::-1]])
    assert row_names(display) == ["up", "down"]
    outcomes = [line.get_xydata().tolist() for line in display.axes_["outcomes"].lines]
    assert outcomes == [[[0, 9]], [[2, 3], [3, 1]], [[1, 7]]]
    redness = display.axes_["risk"].collections[0].get_facecolors()[:, 0]
    assert list(redness > 0.5) == [False, False, True, True]
    text = " ".join(check_layout(display.figure_)) + display.data_.to_csv()
    assert not any(id_ in text for id_ in ids)


def test_calibration_from_a_later_time_is_that_of_the_survivors():
    y, survival = awkward.xy()[1], np.linspace(0.2, 0.9, 160)
    alive = y["time"] > 365.25
    expected = calibration_curve(y[alive], survival[alive], "2y", 3)
    drawn = plotting.plot_calibration_curve(y, survival, "2y", n_bins=3, given="1y").data_
    assert_allclose(drawn.observed, expected.observed)
    assert_allclose(drawn.predicted, expected.predicted, atol=0.005)  # weighted for late entry


def test_added_value_shows_the_top_of_thousands_and_counts_the_rest():
    p = pd.Series(np.linspace(1, 0, 3000), [f"set {i}" for i in range(3000)])
    table = pd.DataFrame({"pvalue": p, "pvalue_adjusted": (100 * p).clip(upper=1)})
    table.iloc[0] = np.nan
    display = plotting.plot_added_value(table, 3)
    assert row_names(display) == ["set 2999", "set 2998", "set 2997"]
    assert display.artists_["points"]["Significant"].get_ydata().tolist() == [0, 1]
    assert_allclose(display.artists_["points"]["Not significant"].get_xdata(), np.log10(2999 / 2))
    assert "2 of 2,999 significant" in display.ax_.get_xlabel()
    assert "not tested" in check_layout(plotting.plot_added_value(table[:1]).figure_)


def test_gene_sets_are_ranked_by_mean_absolute_attribution():
    table = pd.DataFrame({"small": [0.1, 0.1, 0.1], "large": [-2, 2, np.nan], "none": 0.0})
    display = plotting.plot_gene_sets(table, 2)
    assert row_names(display) == ["large", "small"]
    x, row = display.artists_["points"].get_offsets().filled(np.nan).T
    assert sorted(x[np.abs(row) < 0.5]) == [-2, 2]


def test_selection_frequency_always_shows_the_signature():
    shares = pd.Series({"rna__A": 0.2, "rna__B": 0.9, "rna__C": 0.5})
    display = plotting.plot_selection_frequency(shares, 1, chosen=["rna__A"])
    assert row_names(display) == ["B", "A"]
    assert display.artists_["points"]["In the signature"].get_xydata().tolist() == [[0.2, 1]]


def test_time_effects_are_steps_of_the_hazard_ratio():
    table = pd.DataFrame(
        [("rna", 24, np.inf, -0.1), ("rna", 0, 24, 0.7), ("clinical__age", 0, np.inf, 0.2)],
        columns=["term", "start", "end", "log_hazard_ratio"],
    )
    table.attrs["time_unit"] = "months"
    display = plotting.plot_time_effects(table, max_time="5y")
    steps = [[0, 24, 24, 60], np.exp([0.7, 0.7, -0.1, -0.1])]
    assert_allclose(display.artists_["rna"].get_data(), steps)
    assert display.axes_["rna"].get_ylim() == display.axes_["clinical__age"].get_ylim()


def test_signature_sizes_are_in_order():
    table = pd.DataFrame({"n_features": [20, 0, 5], "c_index": [0.7, 0.6, 0.65]})
    table = table.assign(ci_lower=0.5, ci_upper=0.8).set_index("n_features")
    display = plotting.plot_signature_size(table)
    assert [text.get_text() for text in display.ax_.get_xticklabels()] == ["0", "5", "20"]
    assert display.artists_["curve"].get_ydata().tolist() == [0.6, 0.65, 0.7]
    assert display.artists_["references"]["Clinical data alone"].get_ydata() == [0.6, 0.6]


def test_decision_curves_need_the_same_patients():
    y, survival = awkward.xy()[1], np.linspace(0.55, 0.9, 160)
    table = net_benefit(y, survival, 300)
    curves = plotting.plot_decision_curves({"mine": table}).artists_["curves"]
    for name, expected in ("mine", table.net_benefit), ("Treat all", table.treat_all):
        assert_allclose(curves[name].get_ydata(), expected.loc[:0.5])
    assert not curves["Treat none"].get_ydata().any()
    with pytest.raises(ValueError, match="different patients or horizons"):
        plotting.plot_decision_curves({"a": table, "b": net_benefit(y, survival, 600)})


def test_calibration_of_a_cause():
    y, incidence = make_outcome(np.arange(90) % 3, np.arange(90)), np.linspace(0.5, 0.1, 90)
    display = plotting.plot_calibration_curve(y, incidence, 20, cause=2, n_bins=2)
    expected = calibration_curve(y, incidence, 20, 2, cause=2)[["predicted", "observed"]]
    assert_allclose(display.artists_["curves"][20].get_xydata(), expected)


def test_tables_give_the_figures_that_models_and_comparisons_do():
    X, explained, result = awkward.xy()[0], awkward.attributions(), awkward.comparison()
    for ours, plain in [
        (plotting.plot_pairwise(result), plotting.plot_pairwise(result.pairwise)),
        (
            plotting.plot_top_features(explained),
            plotting.plot_top_features(explained.values, X=X[::-1]),
        ),
        (
            curves := plotting.plot_survival_curves(awkward.linear(), X[:10]),
            plotting.plot_survival_curves(curves.data_),
        ),
    ]:
        pd.testing.assert_frame_equal(ours.data_, plain.data_)
    history = awkward.vae()[-1].history_
    assert_allclose(
        plotting.plot_convergence(history).artists_["loss"]["train"][0].get_ydata(),
        history.train_loss,
    )
    embedding = pd.DataFrame(np.eye(6), list("abcdef"))
    by = pd.Series(range(6), embedding.index)[::-1]
    assert plotting.plot_latent_space(embedding, by=by, reducer=PCA(2)).data_.value.tolist() == [
        *range(6)
    ]
    correlations = pd.DataFrame([[1, 0.4], [0.4, 1]], list("ab"), list("ab"))
    assert plotting.plot_path_diagram(correlations).data_.to_numpy().tolist() == [["a", "b", 0.4]]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plotting.plot_forest(RATIOS, "hr"), "estimate="),
        (lambda: plotting.plot_forest(RATIOS - 1), "not their logarithms"),
        (lambda: plotting.plot_forest(dict.fromkeys("abcd", RATIOS)), "one to three"),
        (lambda: plotting.plot_roc(Y, {"a": RISK, "b": RISK}, 5, cutoffs=1), "by score: 'a', 'b'"),
        (lambda: plotting.plot_roc(Y, RISK, 5, cutoffs=[np.nan]), "finite"),
        (lambda: plotting.plot_auc(Y, {}), "no score"),
        (lambda: plotting.plot_calibration_curve(Y, RISK / 10, 5, given=5), "after given="),
        (lambda: plotting.plot_signature_heatmap(pd.DataFrame(["a"] * 10), Y, RISK), "of numbers"),
        (lambda: plotting.plot_added_value(RATIOS), "'pvalue', 'pvalue_adjusted'"),
        (lambda: plotting.plot_decision_curves({}), "result of net_benefit"),
        (lambda: plotting.plot_selection_frequency(pd.Series([40, 12])), "from 0 to 1"),
        (lambda: plotting.plot_gene_sets(pd.DataFrame({"a": [0.0]})), "Every attribution is 0"),
    ],
)
def test_mistakes_name_their_cause(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
