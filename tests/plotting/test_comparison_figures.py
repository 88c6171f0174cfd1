import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sksurv.nonparametric import kaplan_meier_estimator

from sksurvomics import compare, plotting
from tests.plotting import awkward
from tests.plotting.layout import check_layout


def by_row(display):
    """Return what was drawn in each row, from the top: the kind of mark, value and interval."""
    rows = {}
    for kind, points in display.artists_["points"].items():
        segments = display.artists_["intervals"][kind].get_segments()
        for (value, row), segment in zip(points.get_xydata(), segments, strict=True):
            rows[row] = (kind, value, *segment[:, 0])
    assert display.ax_.yaxis_inverted()
    return pd.DataFrame([rows[row] for row in sorted(rows)]).set_index(0)


def test_models_are_sorted_against_the_clinical_line():
    result = awkward.comparison()
    display, summary = plotting.plot_comparison(result), result.summary[:-1]
    rows = by_row(display)
    np.testing.assert_allclose(rows, summary[["c_index", "ci_lower", "ci_upper"]])
    assert rows[1].is_monotonic_decreasing
    assert list(rows.index == "Baseline") == list(summary.index.isin(result.baselines))
    assert list(rows.index == "Gain established") == list(summary.gain_established)
    assert display.artists_["reference"].get_xdata()[0] == summary.c_index["clinical"]
    assert "failed" in check_layout(display.figure_)


def test_a_gain_is_marked_by_its_adjusted_p_value():
    result = copy.deepcopy(awkward.comparison())
    names = result.summary.index[:-1].drop(result.baselines)
    columns = [f"delta_vs_clinical{end}" for end in ("", "_lower", "_upper")]
    gains = np.array([0.1, 0.1, -0.1, 0.0])[:, None] + [0, -0.02, 0.02]
    result.summary.loc[names, columns] = gains
    result.summary.loc[names, "p_vs_clinical"] = [0.01, 0.06, 0.01, 1]
    rows = by_row(plotting.plot_gain(result))
    assert list(rows.index) == ["Better", "No clear difference", "Worse", "No clear difference"]
    np.testing.assert_allclose(rows, gains)


def test_pairwise_cells_follow_the_tests():
    result = copy.deepcopy(awkward.comparison())
    result.pairwise["significant_at_0_05"] = np.arange(len(result.pairwise)) % 3 == 0
    display = plotting.plot_pairwise(result)
    names, cells = list(display.data_.index), display.artists_["cells"].get_array()
    printed = {text.get_position(): text.get_text() for text in display.ax_.texts}
    for pair in result.pairwise.itertuples():
        better, worse = sorted([names.index(pair.method_a), names.index(pair.method_b)])
        assert cells[worse - 1, better] == pair.significant_at_0_05
        assert printed[better, worse - 1] == f"{abs(pair.c_index_a - pair.c_index_b):.3f}"


class Memory(KNeighborsRegressor):
    """Recalls its training patients perfectly, and knows nothing of others."""

    def fit(self, X, y):
        return super().fit(X, -y["time"])


def test_risk_groups_use_held_out_risks_only():
    y = awkward.xy()[1]
    noise = np.random.default_rng(0).normal(size=(len(y), 3))
    result = compare({"memory": Memory(1)}, noise, y, cv=4, progress=False)
    assert (
        plotting.plot_kaplan_meier(y, Memory(1).fit(noise, y).predict(noise)).data_.attrs["p_value"]
        < 1e-9
    )
    assert plotting.plot_risk_groups(result).data_.attrs["p_value"] > 0.01
    assert plotting.plot_comparison(result).artists_["reference"].get_xdata()[0] == 0.5
    for draw, message in [
        (plotting.plot_calibration, "no survival curves"),
        (plotting.plot_gain, "no finished baseline"),
        (plotting.plot_pairwise, "at least two"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(result)


def test_high_risk_fares_worst_whatever_each_folds_scale():
    result = copy.deepcopy(awkward.comparison())
    curves = plotting.plot_risk_groups(result).data_
    middle = curves[curves.time <= curves.time.median()].groupby("group").survival.min()
    assert middle["Low"] > middle["Middle"] > middle["High"]
    result.predictions["risk"] += 100 * result.predictions.fold
    pd.testing.assert_frame_equal(plotting.plot_risk_groups(result).data_, curves)


def test_risk_groups_name_the_competing_cause():
    X, y = awkward.xy()
    causes = np.asarray(y["event"]) * (1 + np.arange(len(X)) % 2)
    y = pd.DataFrame({"event": causes, "time": np.asarray(y["time"])}, X.index)
    y.attrs["cause_names"] = {1: "death", 2: "relapse"}
    result = compare(["clinical"], X, y, cv=2, cause="relapse", progress=False)
    assert "relapse" in plotting.plot_risk_groups(result).ax_.get_ylabel()


def test_calibration_compares_held_out_survival_with_kaplan_meier():
    result = awkward.comparison()
    column, time = list(result.horizons.items())[1]
    line = plotting.plot_calibration(result, "=1+1", times=time, n_bins=2).artists_["curves"][time]
    held_out = result.predictions.query("model == '=1+1'").sort_values(column)
    for point, half in zip(line.get_xydata(), (held_out[:80], held_out[80:]), strict=True):
        times, survival = kaplan_meier_estimator(half.event, half.time)
        assert point == pytest.approx([half[column].mean(), survival[times <= time][-1]])
    with pytest.raises(ValueError, match="horizons="):
        plotting.plot_calibration(result, times=1.5)
    with pytest.raises(ValueError, match="not a finished model"):
        plotting.plot_calibration(result, "../x")
