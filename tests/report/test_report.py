import base64
import copy
import html
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ShuffleSplit

from sksurvomics import (
    Comparison,
    PenalizedCox,
    added_value,
    compare,
    explain,
    make_model,
    net_benefit,
    read_cohort,
    validate,
    view_importance,
)
from sksurvomics.report import _page
from tests.data import codes
from tests.plotting import awkward
from tests.plotting.layout import check_layout

pytestmark = pytest.mark.filterwarnings("ignore::sksurvomics.core.cohort.DroppedPatientsWarning")

N_FIGURES = 14
SCRIPT = "</title><script>document.title='ran'</script>{{ 7 * 7 }}"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def checked_report(result, path, **options):
    """Write a report, failing if any of its figures has clipped or overlapping text."""
    write = _page.write_figure
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_page, "write_figure", lambda f, *args: (write(f, *args), check_layout(f)))
        return result.to_html(path, **options)


def words(path):
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def pictures(path):
    found = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', path.read_text("utf-8"))
    return [set(ElementTree.fromstring(base64.b64decode(svg)).itertext()) for svg in found]


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    X, y = awkward.xy()
    return checked_report(
        awkward.comparison(),
        tmp_path_factory.mktemp("report") / "new folder" / "report.html",
        title=SCRIPT,
        notes=[SCRIPT, "left\u202eright"],
        time_unit="days",
        cohort=awkward.cohort(),
        model=awkward.dlvpm(),
        attributions=explain(awkward.dlvpm(), X[5:45]),
        importance=view_importance(awkward.ridge(), X, y, cv=3),
    )


def test_starts_with_the_answer_and_describes_the_methods(full):
    result, text = awkward.comparison(), words(full)
    start = text.partition("How well do the models predict?")[0]
    assert all(part in start for f in result.findings() for part in (f.answer, f.evidence))
    assert f"{result.summary.c_index[result.leader]:.1%} of the time" in start
    methods = text.rpartition("We compared")[2]
    assert "a fixed ridge penalty" in methods and "integrated gradients" in methods
    assert "ViewScaler" not in methods.partition("Every model's settings")[0]
    for row in result.summary.dropna(subset="c_index").itertuples():
        assert f"{row.c_index:.3f} ({row.ci_lower:.3f} to {row.ci_upper:.3f})" in text


def test_names_stay_text_and_patients_stay_out(full):
    source, text, figures = full.read_text(encoding="utf-8"), words(full), pictures(full)
    assert "<script" not in source and "<b>x" not in source and "\u202e" not in source
    assert all(name in text for name in [SCRIPT, *awkward.NAMES])
    assert set(awkward.NAMES[:4]) <= figures[0]
    assert "SIM-" in awkward.xy()[0].index[10] and "SIM-" not in f"{text}{figures}"
    assert len(figures) == N_FIGURES and len(source) < 1_500_000


@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_in_a_browser(full):
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE.split())
        page, requests, messages = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))  # such as a blocked URL
        page.goto(full.as_uri())
        page.eval_on_selector_all("details", "all => all.forEach(d => d.open = true)")
        for width in 1280, 360:
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            scales = page.eval_on_selector_all(
                "img", "all => all.map(i => i.naturalWidth && i.clientWidth / i.naturalWidth)"
            )
            assert (
                len(scales) == N_FIGURES and min(scales) * 8 * 96 / 72 >= 10
            )  # 8-point text, in pixels
            heading = page.locator("h1").bounding_box()
            assert heading["y"] + heading["height"] < 800
        assert page.title().startswith(SCRIPT)
        links = "all => all.map(a => !!document.getElementById(a.hash.slice(1)))"
        assert set(page.eval_on_selector_all("a", links)) == {True}
    assert [url for url in requests if not url.startswith("data:")] == [full.as_uri()]
    assert messages == []


def test_a_reopened_run_gives_the_same_bytes_without_torch_or_umap(cohort, tmp_path):
    X, y = cohort.to_xy("os", strata="sex", complete=True)
    vae = awkward.vae()
    result = compare({"模型": vae}, X, y, cv=2, output=tmp_path / "run", progress=False)
    plt.close("all")
    with matplotlib.rc_context({"font.size": 30, "savefig.bbox": "tight", "text.usetex": True}):
        settings = dict(matplotlib.rcParams)
        here = result.to_html(tmp_path / "here.html")
        assert dict(matplotlib.rcParams) == settings and not plt.get_fignums()
    assert "within 2 strata" in words(here) and "Left out" in words(here)
    assert {"Cox loss", "Burn-in", "Best epoch"} <= pictures(here)[-1] and "模型" in pictures(here)[
        0
    ]
    code = (
        "import sys, sksurvomics\n"
        "sksurvomics.Comparison.load('run').to_html('there.html')\n"
        "print({'torch', 'umap', 'shap'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("set()\n", "")
    assert (tmp_path / "there.html").read_bytes() == here.read_bytes()


def test_one_view_one_model_and_one_split(cohort, tmp_path):
    X, y = cohort.to_xy("os", views=["rna"])
    result = compare(
        {"mine": awkward.ridge()},
        X,
        y,
        cv=ShuffleSplit(1, test_size=0.4, random_state=0),
        progress=False,
    )
    page = checked_report(result, tmp_path / "report.html")
    assert "no baseline to test it against" in words(page) and "one test set" in words(page)
    assert "Chance" in pictures(page)[0] and len(pictures(page)) == 6


def test_a_representation_without_a_head_has_paths_but_no_map_of_risk():
    attributions = explain(awkward.dlvpm(), awkward.xy()[0][:30], target=0)
    page = awkward.comparison().page(attributions=attributions, model=awkward.dlvpm()[:-1])
    (section,) = (section for section in page.sections if section.link == "Features")
    assert {b.name for b in section.walk() if isinstance(b, _page.Figure)} == {"paths", "features"}


def test_every_model_failed(cohort, tmp_path):
    X, y = cohort.to_xy("os", views=["rna"])
    X.iloc[::2, 0] = float("nan")
    with pytest.warns(FitFailedWarning):
        result = compare({"mine": PenalizedCox()}, X, y, cv=2, progress=False)
    text = words(result.to_html(tmp_path / "report.html"))
    assert "No model finished" in text and "put ViewScaler first" in text
    with pytest.raises(ValueError, match="not among 'mine'"):
        result.to_html(tmp_path / "report.html", explained="yours")
    assert words(tmp_path / "report.html") == text


BEATS_BOTH = {("$x_$", "p_vs_clinical"): 0.01, ("$x_$", "p_vs_availability"): 0.01}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "gain_not_shown"),
        ({("$x_$", "gain_established"): True}, "gain_established"),
        ({("=1+1", "gain_established"): True}, "gain_established"),
        ({("$x_$", "p_vs_clinical"): 0.01}, "gain_from_availability"),
        (BEATS_BOTH, "gain_not_from_omics"),
        (
            {("$x_$", "delta_vs_clinical"): -0.2},
            "no_gain",
        ),
        ({("$x_$", "delta_vs_availability"): -0.2}, "no_gain"),
        ({("clinical", "status"): "incomplete"}, "baseline_unfinished"),
    ],
)
def test_the_answer_claims_only_what_the_tests_show(changes, expected):
    result = copy.deepcopy(awkward.comparison())
    result.leader = "$x_$"
    result.summary = result.summary.assign(c_index=0.6, gain_established=False)
    for baseline in result.baselines:
        result.summary[[f"delta_vs_{baseline}", f"p_vs_{baseline}"]] = 0.1, 0.5
    for cell, value in {("$x_$", "c_index"): 0.7, **changes}.items():
        result.summary.loc[cell] = value
    assert codes(result)[1] == expected
    assert ("gain is established" in result.verdict()) == result.summary.gain_established["$x_$"]


@pytest.mark.parametrize(("name", "strata"), [("tcga_kirc", None), ("tcga_pancan", "cancer_type")])
def test_real_cohorts_are_legible(real_data, tmp_path, name, strata):
    cohort = read_cohort(real_data / "cohorts" / name)
    X, y = cohort.to_xy("os", strata=strata)
    model = awkward.ridge().set_params(viewscaler__max_features=10)
    result = compare({"ridge": model}, X, y, cv=2, progress=False)
    options = {"cohort": cohort, "attributions": explain(model.fit(X, y), X[:300])}
    page = checked_report(result, tmp_path / "report.html", time_unit="days", **options)
    assert f"{len(y):,} patients" in words(page) and page.stat().st_size < 2_000_000


def test_what_reviewers_ask_for(cohort, tmp_path):
    cohort.outcomes.iloc[:4, 0] = float("nan")
    X, y = cohort.to_xy("os")
    sets = {"=SUM(1)": [name[5:] for name in X.filter(like="rna__")][:10], "few": ["RNA20"]}
    options = {"output": tmp_path / "run", "gene_sets": sets, "progress": False}
    first = compare(["linear-cox"], X, y, cv=3, **options)
    result, files = Comparison.load(tmp_path / "run"), tmp_path / "files"
    pd.testing.assert_frame_equal(result.hazard_ratios, first.hazard_ratios)
    pd.testing.assert_frame_equal(result.gene_sets, added_value(X, y, sets))
    attributions = explain(awkward.ridge().fit(X, y), X)
    page = checked_report(
        result, tmp_path / "report.html", attributions=attributions, gene_sets=sets, export=files
    )
    text = words(page)
    assert "Of 150 patients read, 146 were analysed" in text and "too few for precise" in text
    follow_up = KaplanMeierFitter().fit(y["time"], ~y["event"]).median_survival_time_
    assert f"Median follow-up was {follow_up / 365.25:.1f} years" in text
    assert f"age {X.clinical__age.median():.3g} (" in text
    assert sum("=SUM(1)" in figure for figure in pictures(page)) == 2
    assert len(list(files.glob("*.svg"))) == len(pictures(page))
    assert set(pd.read_csv(files / "gene_sets.csv")["set"]) == {"'=SUM(1)", "few"}

    held = result.held_out("clinical")
    curves = pd.read_csv(files / "decision_curves.csv").set_index(["model", "threshold"])
    time = pd.read_csv(files / "calibration.csv").horizon[0]
    expected = net_benefit(held, held[f"survival_{time:.12g}"], time)
    np.testing.assert_allclose(curves.loc["clinical"], expected)
    check_citations(text)

    # Another export takes the place of this one, and of nothing else.
    (files / "mine.csv").write_text("mine")
    result.to_html(page, export=files)
    assert not (files / "gene_set_effects.svg").exists() and (files / "mine.csv").exists()
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="no report wrote"):
        result.to_html(page, export=tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def check_citations(text):
    cited = re.findall(r"([A-Z]\w+|et al\.)(?:, | \()((?:19|20)\d\d)\)", text)
    assert len(cited) > 10
    for name, year in cited:
        assert f"{name} ({year}). " in text


def test_held_out_ratios_equal_lifelines_on_one_split(cohort):
    X, y = cohort.to_xy("os", views=["rna", "clinical"], complete=True)
    X = X.filter(regex="rna__|age$").drop(columns="clinical__stage").fillna(60)
    plain = make_model("clinical").set_params(scale__method="standard")
    train, test = np.arange(50), np.arange(50, len(X))
    result = compare({"ridge": awkward.ridge(), "clinical": plain}, X, y, [(train, test)])
    rows = result.predictions.query("model == 'ridge'")
    table = rows[["time", "event"]].assign(risk=rows.risk / rows.risk.std())
    expected = CoxPHFitter().fit(table, "time", "event").summary.loc["risk"]
    found = result.hazard_ratios.loc["risk score", "unadjusted"]
    assert found.ci_upper == pytest.approx(expected["exp(coef) upper 95%"], rel=1e-4)
    table["age"] = X.clinical__age.to_numpy()[test]
    expected = CoxPHFitter().fit(table, "time", "event").summary.p["risk"]
    found = result.hazard_ratios.p_value["risk score", "beyond clinical"]
    assert found == pytest.approx(expected, rel=1e-3)


def test_a_run_folder_of_0_2_0_gives_a_page(tmp_path):
    result = Comparison.load(Path(__file__).parents[1] / "fixtures/releases/0.2.0/run")
    text = words(result.to_html(tmp_path / "report.html", export=tmp_path / "files"))
    assert "the calibration slope is" in text and "Median follow-up was" in text
    assert "a neural network trained" in text and "Their characteristics" not in text


def test_the_page_of_a_validation(tmp_path):
    X, y = awkward.xy()
    X = X.assign(**{f"clinical__{SCRIPT}": np.where(np.arange(len(X)) % 2, "=1+1", "$a_$ <b>")})
    result = validate(awkward.ridge(), X[50:], y[50:], training=(X[:50], y[:50]))
    page = checked_report(result, tmp_path / "page.html", title=SCRIPT, export=tmp_path / "files")
    source, text = page.read_text(encoding="utf-8"), words(page)
    assert "<script" not in source and "SIM-" not in f"{text}{pictures(page)}"
    assert f"{SCRIPT}, vs " in text and "$a_$ <b>" in text
    assert text.index(result.verdict()[:40]) < text.index("How well does the model predict?")
    assert "{:.3f} ({:.3f} to {:.3f})".format(*result.summary[:3]) in text
    assert "'=1+1" in pd.read_csv(tmp_path / "files/characteristics.csv").level.tolist()
    check_citations(text)
