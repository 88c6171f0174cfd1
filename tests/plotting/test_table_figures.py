"""Figures that are drawn from plain tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from sksurvomics import calibration_curve, make_outcome, net_benefit, plotting
from sksurvomics.metrics import pool_estimates
from tests.plotting import awkward
from tests.plotting.layout import check_layout

RATIOS = pd.DataFrame(
    [[1.004, 1.001, 1.007], [1.5, 1.1, 2.0], [np.nan] * 3, [9, 0, np.inf]],
    pd.MultiIndex.from_product([["clinical__a", "clinical__b"], ["x", "y"]]),
    ["hazard_ratio", "ci_lower", "ci_upper"],
)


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
        (lambda: plotting.plot_added_value(RATIOS), "'pvalue', 'pvalue_adjusted'"),
        (lambda: plotting.plot_decision_curves({}), "result of net_benefit"),
        (lambda: plotting.plot_selection_frequency(pd.Series([40, 12])), "from 0 to 1"),
        (lambda: plotting.plot_gene_sets(pd.DataFrame({"a": [0.0]})), "Every attribution is 0"),
    ],
)
def test_mistakes_name_their_cause(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
