"""What every figure promises."""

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

from sksurvomics import plotting
from sksurvomics.plotting._style import fit_names, text_width
from tests.plotting import awkward
from tests.plotting.awkward import LONG, NAMES
from tests.plotting.layout import check_layout

IMPORTANCE = pd.DataFrame({"importance": np.linspace(-0.02, 0.1, 6)}, [*NAMES, LONG]).assign(
    ci_lower=lambda t: t.importance - 0.015, ci_upper=lambda t: t.importance + 0.015
)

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
    "plot_pairwise": lambda: ([awkward.comparison()], {}, NAMES[:3]),
}


@pytest.mark.parametrize("name", [name for name in plotting.__all__ if name.startswith("plot_")])
def test_names_stay_text_and_nothing_overlaps(name, monkeypatch):
    args, options, names = CASES[name]()
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    settings = dict(matplotlib.rcParams)
    display = getattr(plotting, name)(*args, **options)
    text = "\n".join(check_layout(display.figure_))  # "$x_$" would raise if it were typeset
    assert [name for name in names if name not in text] == []
    assert display.artists_ and len(display.data_)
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


def test_matplotlib_is_needed_only_to_draw():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "import sksurvomics.report, sksurvomics as sk\n"
        "sk.plotting.plot_coverage(sk.make_cohort(20))"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "in plot_coverage" in run.stderr and 'pip install "sksurvomics[plot]"' in run.stderr
