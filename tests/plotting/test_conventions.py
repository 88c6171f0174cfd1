"""What every figure promises."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

from sksurvomics import make_outcome, net_benefit, plotting
from sksurvomics.metrics import pool_estimates
from sksurvomics.plotting._text import fit_names, text_width
from tests.plotting import awkward
from tests.plotting.awkward import LONG, NAMES
from tests.plotting.layout import check_layout

IMPORTANCE = pd.DataFrame({"importance": np.linspace(-0.02, 0.1, 6)}, [*NAMES, LONG]).assign(
    ci_lower=lambda t: t.importance - 0.015, ci_upper=lambda t: t.importance + 0.015
)

SIX = [*NAMES, LONG]
RATIOS = np.exp(20 * IMPORTANCE).rename(columns={"importance": "hazard_ratio"})
TESTS = pd.DataFrame(
    {"pvalue": np.logspace(-9, 0, 6), "pvalue_adjusted": np.logspace(-8, 0, 6)}, SIX
)
EFFECTS = pd.DataFrame(
    [(name, t, t + 400, t / 900) for name in SIX for t in (0, 400)],
    columns=["term", "start", "end", "log_hazard_ratio"],
)
SIZES = (IMPORTANCE + 0.6).assign(n_features=range(6)).rename(columns={"importance": "c_index"})
SCORES = dict(zip(SIX, np.random.default_rng(0).normal(size=(6, 160)), strict=True))

# For each function: its arguments, its options, and names that it must show unchanged.
CASES = {
    "plot_coverage": lambda: ([awkward.cohort()], {}, NAMES[:2]),
    "plot_oncoprint": lambda: ([awkward.cohort()], {"tracks": ["age", "$x_$"]}, NAMES),
    "plot_kaplan_meier": lambda: ([awkward.cohort(), "$x_$"], {"endpoint": "os"}, NAMES),
    "plot_risk_groups": lambda: ([awkward.comparison(), "$x_$"], {}, ["$x_$"]),
    "plot_convergence": lambda: ([awkward.vae()], {}, NAMES[:2]),
    "plot_latent_space": lambda: (
        [awkward.vae(), awkward.xy()[0], "$x_$"],
        {"reducer": PCA(2)},
        NAMES,
    ),
    "plot_factor_shares": lambda: ([pd.DataFrame(np.eye(6) / 3, columns=SIX)], {}, NAMES),
    "plot_path_diagram": lambda: ([awkward.dlvpm()], {}, NAMES[:2]),
    "plot_top_features": lambda: ([awkward.attributions()], {}, NAMES),
    "plot_shap_summary": lambda: ([awkward.attributions()], {"views": "$x_$"}, NAMES),
    "plot_view_importance": lambda: ([IMPORTANCE], {}, NAMES),
    "plot_survival_curves": lambda: ([awkward.linear(), awkward.xy()[0][:5]], {}, NAMES),
    "plot_calibration": lambda: ([awkward.comparison(), "$x_$"], {}, ["$x_$"]),
    "plot_calibration_curve": lambda: (
        [awkward.xy()[1], np.linspace(0.2, 0.9, 160), 300],
        {"time_unit": "$x_$"},
        ["$x_$"],
    ),
    "plot_comparison": lambda: ([awkward.comparison()], {}, NAMES[:4]),
    "plot_gain": lambda: ([awkward.comparison()], {}, NAMES[:3]),
    "plot_cumulative_incidence": lambda: (
        [make_outcome(np.arange(60) % 4, np.arange(60))],
        {"causes": dict(enumerate(NAMES, 1))},
        NAMES[:3],
    ),
    "plot_forest": lambda: (
        [RATIOS],
        {"pooled": pool_estimates([1, 2, 3], [0.2] * 3, scale="log")},
        NAMES,
    ),
    "plot_added_value": lambda: ([TESTS], {}, NAMES),
    "plot_gene_sets": lambda: ([pd.DataFrame(np.eye(6), columns=SIX)], {}, NAMES),
    "plot_selection_frequency": lambda: ([pd.Series(0.5, SIX)], {"chosen": NAMES[:2]}, NAMES),
    "plot_time_effects": lambda: ([EFFECTS], {"time_unit": "days"}, NAMES),
    "plot_signature_size": lambda: ([SIZES], {"references": dict.fromkeys(NAMES, 0.6)}, NAMES),
    "plot_decision_curves": lambda: (
        [dict.fromkeys(SIX, net_benefit(awkward.xy()[1], np.linspace(0.2, 0.9, 160), 300))],
        {},
        NAMES,
    ),
    "plot_nomogram": lambda: ([awkward.linear(), awkward.xy()[0]], {"omics_score": False}, NAMES),
    "plot_roc": lambda: ([awkward.xy()[1], SCORES, ["1y", "2y"]], {"cutoffs": {"_x": -0.5}}, NAMES),
    "plot_auc": lambda: ([awkward.xy()[1], SCORES], {}, NAMES),
    "plot_signature_heatmap": lambda: (
        [pd.DataFrame(SCORES), awkward.xy()[1], SCORES["_x"]],
        {"time_unit": "$x_$"},
        NAMES,
    ),
    "plot_pairwise": lambda: ([awkward.comparison()], {}, NAMES[:3]),
}


@pytest.mark.parametrize("name", [name for name in plotting.__all__ if name.startswith("plot_")])
def test_names_stay_text_and_nothing_overlaps(name, monkeypatch, tmp_path):
    args, options, names = CASES[name]()
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    settings = dict(matplotlib.rcParams)
    display = getattr(plotting, name)(*args, **options)
    text = "\n".join(check_layout(display.figure_))  # "$x_$" would raise if it were typeset
    assert [name for name in names if name not in text] == []
    assert display.artists_ and len(display.data_)
    display.figure_.set_layout_engine("none")  # it is laid out already
    assert display.save(tmp_path / "f.pdf", dpi=30).read_bytes().startswith(b"%PDF")
    text = "".join(ElementTree.parse(display.save(tmp_path / "f.svg", dpi=30)).getroot().itertext())
    assert [name for name in names if name not in text] == []
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("name", ["plot_risk_groups", "plot_coverage", "plot_shap_summary"])
def test_draws_within_the_given_axes(name):
    args, options, _ = CASES[name]()
    figure = Figure((7.2, 3.8))
    other, ax = figure.subplots(1, 2)
    display = getattr(plotting, name)(*args, ax=ax, **options)
    check_layout(figure)
    assert display.figure_ is figure and figure.get_size_inches().tolist() == [7.2, 3.8]
    assert all(panel.bbox.x0 > other.bbox.x1 for panel in display.axes_.values())
    assert not other.has_data() and not plt.get_fignums()


@pytest.mark.parametrize("width", [3.0, 3.6, 7.2])
@pytest.mark.parametrize("ends", [(0.97, 1.02), (0.6, 4.5), (0.8, 9), (0.02, 1.1), (0.03, 2.9)])
def test_ticks_of_ratios_have_room(ends, width):
    table = pd.DataFrame({"hazard_ratio": ends}, [LONG, "b"]).assign(ci_lower=1, ci_upper=1)
    display = plotting.plot_forest(table, ax=Figure((width, 2)))
    check_layout(display.figure_)
    labels = display.ax_.get_xticklabels()
    assert [float(label.get_text()) for label in labels] == pytest.approx(display.ax_.get_xticks())
    edges = np.array([label.get_window_extent().intervalx for label in labels])
    assert len(labels) >= (2 if width > 3 else 1)
    assert (edges[1:, 0] - edges[:-1, 1] > 0.07 * display.figure_.dpi).all()


def test_margins_set_by_hand_are_kept():
    figure = Figure()
    ax = figure.subplots(gridspec_kw={"left": 0.4})
    check_layout(plotting.plot_view_importance(IMPORTANCE, ax=ax).figure_)
    assert ax.get_position().x0 == 0.4 and figure.get_layout_engine() is None


def test_axes_outside_a_grid_are_divided_too():
    ax = Figure().add_axes((0.5, 0.2, 0.4, 0.6))
    panels = plotting.plot_coverage(awkward.cohort(), ax=ax).axes_.values()
    assert all(ax.bbox.padded(1).count_contains(p.bbox.corners()) == 4 for p in panels)


def test_refuses_what_is_not_one_axes():
    with pytest.raises(TypeError, match="one Axes or an empty Figure"):
        plotting.plot_view_importance(IMPORTANCE, ax=Figure().subplots(2))


def test_the_layout_check_can_fail():
    figure = Figure()
    figure.text(0.5, 0.5, "one")
    second = figure.text(0.51, 0.5, "two", rotation=45)
    with pytest.raises(AssertionError, match="overlapping"):
        check_layout(figure)
    second.set_x(0.995)
    with pytest.raises(AssertionError, match="clipped"):
        check_layout(figure)


@pytest.mark.parametrize(
    ("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("PNG", b"\x89PNG")]
)
def test_saves_the_same_bytes_each_time(tmp_path, kind, start):
    a, b = (
        plotting.plot_view_importance(IMPORTANCE).save(tmp_path / name / f"f.{kind}", dpi=50)
        for name in "ab"
    )
    assert a.read_bytes().startswith(start) and a.read_bytes() == b.read_bytes()
    if kind == "svg":
        assert set(NAMES) <= set(ElementTree.parse(a).getroot().itertext())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    path = plotting.plot_view_importance(IMPORTANCE).save("~/figure.svg")
    assert list(tmp_path.glob("*/*.svg")) == [path] == [tmp_path / "home" / "figure.svg"]


def test_an_unknown_format_leaves_the_file_alone(tmp_path):
    (path := tmp_path / "data.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"\.pdf, \.svg or \.png"):
        plotting.plot_view_importance(IMPORTANCE).save(path)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("lines", [1, 2, 3])
def test_shortened_names_fit_and_stay_distinct(lines):
    names = [f"{LONG} {i} {LONG}" for i in range(2)] + [f"{LONG} (A)", "tab\tand\x00null", ""]
    labels = fit_names(names, 1.2, lines)
    assert len(set(labels)) == len(names) and labels[2].endswith("(A)")
    assert all(text_width(text) < 1.55 and text.count("\n") < lines for text in labels)
    assert all(line.isprintable() for text in labels for line in text.split("\n"))


@pytest.mark.parametrize("lines", [1, 2])
@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        ("REACTOME_RNA_POLYMERASE_III_INITIATION_FROM_{}_PROMOTER_IN_THE_NUCLEUS", ["A1", "B2"]),
        ("TP53 regulates transcription of genes in {} cell cycle arrest, as known", ["G1", "G2"]),
        ("Amplification_peak_of_the_broad_region_{}_by_GISTIC", ["11q13.3", "11q13.4", "8p11.23"]),
        ("focalamplificationofcytoband{}withhighconfidence", ["11q13.3", "11q13.4"]),
    ],
)
def test_shortened_names_keep_the_part_that_differs(pattern, parts, lines):
    for inches in 0.9, 1.2, 1.5:
        labels = fit_names([pattern.format(part) for part in parts], inches, lines)
        assert [part for part, text in zip(parts, labels, strict=True) if part not in text] == []
        assert all(text_width(text) < inches + 0.25 and "#" not in text for text in labels)


def test_no_line_breaks_inside_a_number():
    for name in "cnv 17q12.2-q21.31 gain", "chr10_100-110Mb", "chr1:1,200,000-1,300,000":
        for inches in np.linspace(0.75, 1.3, 12):
            assert not re.search(r"[\d.,pq]\n[\d.,]|\d\n[pq]", fit_names([name], inches, 3)[0])


def test_matplotlib_is_needed_only_to_draw():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import sksurvomics.report, sksurvomics as sk\n"
        "sk.plotting.plot_coverage(sk.make_cohort(20))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "in plot_coverage" in run.stderr and 'pip install "sksurvomics[plot]"' in run.stderr
