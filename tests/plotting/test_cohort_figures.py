import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import median_survival_times
from matplotlib.figure import Figure
from sksurv.compare import compare_survival
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from sksurvomics import Cohort, explain, hazard_ratios, make_model, make_outcome, read_cohort
from sksurvomics.metrics import aalen_johansen, cox_ratios, gray_test
from sksurvomics.plotting import (
    plot_calibration_curve,
    plot_coverage,
    plot_cumulative_incidence,
    plot_forest,
    plot_kaplan_meier,
    plot_nomogram,
    plot_oncoprint,
    plot_survival_curves,
    plot_top_features,
)
from sksurvomics.plotting._inputs import quantile_groups
from tests.plotting import awkward
from tests.plotting.layout import check_layout

Y = Surv.from_arrays([1, 1, 1, 0, 1, 1, 1, 0, 1, 0], [0, 3, 3, 3, 5, 7, 7, 9, 11, 12])
Z = np.array([0, 1, 0, 1, 1, 0, 0, 1, 1, 0])


def test_curves_test_and_numbers_at_risk_match_scikit_survival():
    display = plot_kaplan_meier(Y, Z)
    statistic, p_value = compare_survival(Y, Z)
    found = display.data_.attrs
    assert (found["statistic"], found["p_value"]) == pytest.approx((statistic, p_value))
    assert f"p = {p_value:.3f}" in display.artists_["legend"].get_title().get_text()
    for group in 0, 1:
        event, time = Y["event"][group == Z], Y["time"][group == Z]
        times, survival = kaplan_meier_estimator(event, time)
        x, y = display.artists_["curves"][str(group)].get_data()
        assert y[0] == 1 and y[np.searchsorted(x, times, "right") - 1] == pytest.approx(survival)
        cells = display.artists_["at_risk"][str(group)]
        assert [cell.xy[0] for cell in cells] == list(display.ax_.get_xticks())
        assert [int(cell.get_text()) for cell in cells] == [(time >= c.xy[0]).sum() for c in cells]


def test_a_cohort_matches_groups_by_id(cohort):
    X, y = cohort.to_xy("os")
    expected = plot_kaplan_meier(y, X["clinical__stage"]).data_
    for by in "Stage", "clinical__stage", cohort.views["clinical"]["stage"][::-1]:
        pd.testing.assert_frame_equal(plot_kaplan_meier(cohort, by, endpoint="OS").data_, expected)
    pd.testing.assert_frame_equal(plot_kaplan_meier(cohort, by).data_, expected)


def test_unknown_groups_are_counted_and_rare_ones_pooled():
    y = awkward.xy()[1]
    by = np.array([None] * 10 + [f"type {i % 7}" for i in range(147)] + ["a", "b", "c"])
    display = plot_kaplan_meier(y, by)
    assert "10 unknown" in " ".join(check_layout(display.figure_))
    assert display.artists_["at_risk"]["3 others"][0].get_text() == "3"
    assert display.data_.groupby("group").at_risk.max().sum() == 150


def test_days_are_labelled_in_years_but_stay_days():
    ax = plot_kaplan_meier(awkward.xy()[1], time_unit="days", max_time=1900).ax_
    years = [float(label.get_text()) for label in ax.get_xticklabels()]
    assert ax.get_xlabel() == "Time (years)" and years[-1] == 5
    assert ax.get_xticks() == pytest.approx(np.multiply(years, 365.25))


def test_the_unit_comes_from_the_outcome_and_the_model():
    X, y = awkward.xy()
    assert plot_kaplan_meier(y, max_time="5y").ax_.get_xticks()[-1] == 5 * 365.25
    assert plot_survival_curves(awkward.linear(), X[:1]).ax_.get_xlabel() == "Time (years)"
    assert list(plot_calibration_curve(y, np.full(160, 0.5), "1y").artists_["curves"]) == [365.25]
    months = make_outcome(y["event"], y["time"] / 30, time_unit="m")
    assert (plot_kaplan_meier(months, max_time=100).ax_.get_xticks() % 12 == 0).all()


def test_delayed_entry_and_causes():
    entry = np.array([0, 0, 0, 0, 3, 0, 5, 0, 7, 0])
    outcomes = {
        "cr_event": [1, 2, 1, 0, 1, 2, 1, 0, 2, 0],
        "cr_time": Y["time"] + 1,
        "cr_entry": entry,
    }
    ids, causes = list("abcdefghij"), {"cr": {1: "relapse", 2: "death"}}
    views = {"clinical": pd.DataFrame({"z": Z}, ids)}
    cohort = Cohort(views, pd.DataFrame(outcomes, ids), causes=causes)
    y = cohort.to_y("cr")
    display = plot_kaplan_meier(cohort, "z", cause="relapse")
    assert "relapse" in display.ax_.get_ylabel()
    assert display.data_.attrs["statistic"] == pytest.approx(gray_test(y, Z, cause=1).statistic)
    ratios = cox_ratios(y, pd.DataFrame(Z, ids), cause=1, subdistribution=True)
    assert display.data_.attrs["hazard_ratio"]["1"] == pytest.approx(ratios.iloc[0, :3].tolist())
    assert "median" not in display.data_.attrs
    for group in 0, 1:
        drawn = display.artists_["curves"][str(group)].get_ydata()
        assert drawn == pytest.approx([0, *aalen_johansen(y[group == Z], 1).incidence])
        for cell in display.artists_["at_risk"][str(group)]:
            t = max(cell.xy[0], 0.01)
            assert int(cell.get_text()) == ((entry < t) & (t <= y.time) & (group == Z)).sum()
    death = plot_cumulative_incidence(cohort).artists_["curves"]["death"]
    assert death.get_ydata()[1:] == pytest.approx(aalen_johansen(y, 2).incidence.to_numpy())
    with pytest.raises(ValueError, match="pass cause="):
        plot_kaplan_meier(cohort)


def test_given_cutoffs_keep_their_groups_even_if_empty():
    y = pd.DataFrame(Y, list("abcdefghij"))
    display = plot_kaplan_meier(y, pd.Series(range(10), y.index)[::-1], cutoffs=[2, 20])
    counts = {name: cells[0].get_text() for name, cells in display.artists_["at_risk"].items()}
    assert counts == {"Low": "3", "Middle": "7", "High": "0"}
    assert display.data_.query("group == 'Low'").time.tolist() == [0, 3]


def test_the_unit_of_the_weights_does_not_matter():
    a, b = (plot_kaplan_meier(Y, Z, sample_weight=k * np.arange(1, 11)).data_ for k in (1, 100))
    pd.testing.assert_frame_equal(a, b)
    assert a.attrs["p_value"] == pytest.approx(b.attrs["p_value"])
    for name in "median", "hazard_ratio":
        assert a.attrs[name]["1"] == pytest.approx(b.attrs[name]["1"], nan_ok=True)
    assert not a.equals(plot_kaplan_meier(Y, Z).data_)


def test_no_test_without_two_groups_and_an_event():
    assert set(plot_kaplan_meier(Y).data_.attrs) == {"median"}
    found = plot_kaplan_meier(Surv.from_arrays([False] * 10, Y["time"]), Z).data_.attrs
    assert "p_value" not in found
    assert np.isnan([found["median"]["0"], found["hazard_ratio"]["1"]]).all()


def test_medians_and_ratios_match_lifelines():
    y, by = awkward.xy()[1], pd.Categorical(np.resize(list("bac"), 160), list("cab"))
    display = plot_kaplan_meier(y, by)
    found, table = display.data_.attrs, pd.DataFrame(y).join(pd.get_dummies(by)[["a", "b"]])
    ratios = CoxPHFitter().fit(table, "time", "event").summary.filter(like="exp(coef)")
    for name in "ab":
        assert found["hazard_ratio"][name] == pytest.approx(ratios.loc[name].tolist(), 1e-4)
        curve = KaplanMeierFitter().fit(y["time"][by == name], y["event"][by == name])
        ends = median_survival_times(curve.confidence_interval_).replace(np.inf, np.nan).iloc[0]
        assert found["median"][name] == pytest.approx(
            [curve.median_survival_time_, *ends], nan_ok=True
        )
        median, ratio = (cell.get_text().split()[0] for cell in display.artists_["estimates"][name])
        assert float(median) == pytest.approx(curve.median_survival_time_ / 365.25, abs=0.05)
        assert float(ratio) == pytest.approx(ratios.loc[name].iloc[0], abs=0.005)
    assert "estimates" not in plot_kaplan_meier(y, by, estimates=False).artists_


def test_the_reference_is_the_first_group_with_patients():
    found = plot_kaplan_meier(Y, Z, cutoffs=[-1, 0]).data_.attrs["hazard_ratio"]
    assert found == {"High": plot_kaplan_meier(Y, Z).data_.attrs["hazard_ratio"]["1"]}


def test_declared_titles_and_units_are_shown(cohort):
    cohort = cohort.recode({"age": {"title": "Age at diagnosis", "unit": "years"}})
    X, y = cohort.to_xy("os")
    model = make_model("clinical").fit(X, y)
    for display in (
        plot_kaplan_meier(cohort, "age", endpoint="os"),
        plot_kaplan_meier(y, X["clinical__age"]),
        plot_nomogram(model, X),
        plot_top_features(explain(model, X)),
    ):
        text = " ".join(check_layout(display.figure_)).replace("\n", " ")
        assert "Age at diagnosis (years)" in text
    assert "Age at diagnosis, per year" in check_layout(plot_forest(hazard_ratios(model)).figure_)


@given(st.lists(st.integers(0, 8), min_size=1, max_size=40), st.integers(2, 5))
def test_quantile_groups_keep_order_and_ties(values, n):
    values = pd.Series(values)
    groups = quantile_groups(values, n)
    spans = values.groupby(groups, observed=False).agg(["min", "max"]).to_numpy()
    assert (spans[1:, 0] > spans[:-1, 1]).all()
    assert min(values.nunique(), 2) <= len(spans) <= n
    assert list(quantile_groups(3 * values[::-1] - 7, n)) == list(groups[::-1])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda c: plot_kaplan_meier(c, "age", endpoint="dss"), "endpoint= from 'os', 'pfs'"),
        (lambda c: plot_kaplan_meier(c, "grade", endpoint="os"), "unknown column 'grade'"),
        (lambda c: plot_kaplan_meier(c, pd.Series(range(150)), endpoint="os"), "patient's ID"),
        (lambda c: plot_kaplan_meier(Y, "age"), "pass the cohort"),
        (lambda c: plot_kaplan_meier(Y, Z[:5]), "each of the 10 patients"),
        (lambda c: plot_kaplan_meier(Y, [np.nan] * 10), "no value"),
        (lambda c: plot_kaplan_meier(Y, max_time=0), "positive time"),
        (lambda c: plot_kaplan_meier(Y, range(10), n_groups=1), "n_groups"),
        (lambda c: plot_oncoprint(c, "rna"), "Choose from 'mutation'"),
        (lambda c: plot_oncoprint(c, "snv"), "unknown view"),
        (lambda c: plot_oncoprint(c, genes=["TP53"]), "'TP53', not in 'mutation'"),
        (lambda c: plot_oncoprint(c, genes=0), "genes must be"),
    ],
)
def test_mistakes_name_their_cause(cohort, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(cohort)


def test_coverage_counts_each_combination():
    def view(ids):
        return pd.DataFrame({"f": 1.0}, list(ids))

    cohort = Cohort({"b": view("abc"), "a": view("abcdef"), "c": view("f")})
    for data in cohort, cohort.coverage, cohort.to_x():
        display = plot_coverage(data)
        assert [bar.get_height() for bar in display.artists_["patterns"]] == [3, 2, 1]
        assert [bar.get_width() for bar in display.artists_["views"]] == [6, 3, 1]
        assert [text.get_text() for text in display.axes_["matrix"].get_yticklabels()] == list(
            "abc"
        )
        filled = display.artists_["dots"].get_facecolors()[:, 0] < 0.5
        assert filled.reshape(3, 3).tolist() == [[1, 1, 0], [1, 0, 0], [1, 0, 1]]
    assert "not shown: 3" in plot_coverage(cohort, max_patterns=1).axes_["matrix"].get_xlabel()


def test_a_comparison_knows_its_coverage():
    from_run, from_x = (plot_coverage(d).data_ for d in (awkward.comparison(), awkward.xy()[0]))
    pd.testing.assert_frame_equal(from_run, from_x)


def test_oncoprint_draws_each_alteration_on_its_patient():
    mutation = pd.DataFrame({"A": [0, 1, 1, 0], "B": [1, 0, np.nan, 0]}, list("pqrs"))
    cnv = pd.DataFrame({"A": [2, -1, -2]}, list("spt"))
    clinical = pd.DataFrame({"arm": list("xyxyy")}, list("tsrqp"))
    cohort = Cohort({"mutation": mutation, "cnv": cnv, "clinical": clinical})
    display = plot_oncoprint(cohort, ["mutation", "cnv"])
    status = display.data_

    def drawn(kind):
        covers = display.artists_[kind].get_path().contains_point
        cells = np.ndindex(status.shape)
        return {status.index[i] + status.columns[j] for i, j in cells if covers((j + 0.5, i))}

    assert drawn("mutation") == {"Aq", "Ar", "Bp"}
    assert (drawn("amplification"), drawn("deep deletion")) == ({"As"}, {"At"})
    assert status.loc["A"].tolist() == [1, 1, 1, 1, 0]
    assert {"80%", "33%", "not assayed"} <= set(check_layout(display.figure_))  # 4 of 5, 1 of 3
    lightness = display.axes_["tracks"].images[0].get_array()[0, :, 0]
    assert list(lightness > 0.5) == list(clinical.arm[status.columns] == "x")


@pytest.mark.parametrize(
    ("values", "cutoffs", "altered"),
    [
        ([1.6, -2.0, 0.5, -0.4, 0.05], None, "ab"),  # log2 ratios
        ([1.6, -2.0, 0.5, -0.4, 0.05], (-0.3, 0.3), "abcd"),
        ([7, 0, 3, 2, 2], None, "ab"),  # numbers of copies
        ([2, 0, 1, 2, 2], None, "b"),
        ([3.1, 0.2, 1.3, 0.9, 1.0], None, "ab"),  # plain ratios
        ([1, -1, 0, 0, 0], None, "ab"),
        ([2, 0, 1, 0, 0], None, "a"),  # calls, with no loss among them
    ],
)
def test_oncoprint_reads_copy_number_on_any_scale(values, cutoffs, altered):
    views = {"gene_cna": pd.DataFrame({"MYC": values}, list("abcde"))}
    status = plot_oncoprint(views, copy_number_cutoffs=cutoffs).data_.loc["MYC"]
    assert set(status.index[status == 1]) == set(altered)


def test_every_track_has_a_legend():
    clinical = {
        "number": np.r_[np.arange(19.0), 1e6],
        "flag": np.arange(20) > 5,
        "same": "yes",
        "blank": np.nan,
        "many": [f"site {i % 10}" for i in range(20)],
    }
    views = {"mutation": pd.DataFrame({"A": np.arange(20) % 2}), "clinical": pd.DataFrame(clinical)}
    display = plot_oncoprint(views, tracks=list(clinical), ax=Figure((3.6, 3)))
    check_layout(display.figure_)
    sizes = [len(display.artists_["legends"][name].get_texts()) for name in clinical]
    assert sizes == [3, 2, 1, 1, 8]


@pytest.mark.parametrize(
    ("name", "column"), [("tcga_pancan", "cancer_type"), ("metabric", "histology")]
)
def test_real_cohorts_are_legible(real_data, name, column):
    cohort = read_cohort(real_data / "cohorts" / name)
    check_layout(plot_coverage(cohort).figure_)
    check_layout(plot_kaplan_meier(cohort, column, endpoint="os", time_unit="days").figure_)
    assert "TP53" in check_layout(plot_oncoprint(cohort, tracks=["age", column]).figure_)
