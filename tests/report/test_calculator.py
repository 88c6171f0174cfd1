import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sksurvomics as sk
from sksurvomics.report import write_calculator
from tests.inspection.by_hand import intricate

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
HOSTILE = ["</script><script>document.title='ran'</script>", '"><img src=x>{{ 7 * 7 }}', "=1+1"]
TIMES = [365.25, 1095.75]


@pytest.fixture(scope="module")
def patients():
    views = {"rna": ("count", 3), HOSTILE[1]: ("binary", 2)}
    X, y = sk.make_cohort(150, views, random_state=0).to_xy("os", strata="sex")
    X = X.rename(columns={f"rna__RNA{k}": f"rna__{name}" for k, name in enumerate(HOSTILE, 1)})
    X["clinical__site"] = np.resize(HOSTILE, len(X))
    X["strata__sex"] = np.where(X.strata__sex == "male", HOSTILE[0], "b")
    X.iloc[0, :3], X.iloc[1, 0] = np.nan, np.nan
    X.loc[X.index[1], ["clinical__age", "clinical__stage"]] = 125, np.nan
    return X, sk.make_outcome(y["event"], y["time"] + 0.123, time_unit="days")


@pytest.fixture(scope="module")
def page():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE.split())
        page, surprises = browser.new_page(offline=True), []
        page.on("request", lambda r: r.url.endswith(".html") or surprises.append(r.url))
        page.on("console", lambda message: surprises.append(message.text))
        page.on("pageerror", lambda error: surprises.append(error))
        yield page
    assert surprises == []


def enter(page, patient):
    """Fill in the form by its labels, as a reader would."""
    for column, value in patient.items():
        view, name = column.split("__", 1)
        field = page.get_by_label("Group" if view == "strata" else name, exact=True)
        if view == "strata" or name in ("stage", "site", "sex"):
            field.select_option(label="Not known" if pd.isna(value) else value)
        elif field.get_attribute("type") == "checkbox":
            field.set_checked(value == 1)
            page.get_by_label("was tested").set_checked(pd.notna(value))
        else:
            field.fill("" if pd.isna(value) else str(value))


def chances(page):
    return page.eval_on_selector_all(".chance", "all => all.map(o => Number(o.dataset.exact))")


def test_the_page_equals_the_model_and_names_stay_text(page, patients, tmp_path):
    X, y = patients
    model = sk.make_model("signature").fit(X, y)
    table = sk.formula(model, TIMES)
    path = write_calculator(table, tmp_path / "c.html", title=HOSTILE[0], notes=HOSTILE)
    page.goto(path.as_uri())
    assert page.inner_text("#status") == "Enter the patient's values."
    for k, expected in enumerate(model.predict_survival_function(X[:3], times=TIMES)):
        enter(page, X.iloc[k])
        np.testing.assert_allclose(chances(page), expected, rtol=0, atol=1e-6)
        assert page.locator(".chance").last.inner_text() == f"{expected[-1]:.0%}"
        assert ("check the unit" in page.inner_text("form")) == (k == 1)
    assert page.title().startswith(HOSTILE[0]) and page.locator("img").count() == 0
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "median" in page.inner_text("form") and sk.model_id(model) in page.inner_text("header")
    for typed in "61,5", "0x40", "1e999", "-5":
        enter(page, {"clinical__age": typed})
        assert np.isnan(chances(page)).all() and "Correct" in page.inner_text("#status")

    text = path.read_text("utf-8")
    assert not any(patient in text for patient in X.index)
    assert not set(y["time"]) & {float(number) for number in re.findall(r"\d+\.\d+", text)}


def test_competing_causes_a_logarithm_and_a_value_that_is_needed(page, patients, tmp_path):
    X, y = patients[0].filter(regex="rna|_age|stage")[2:], patients[1][2:]
    causes = sk.make_outcome(y["event"] * np.resize([1, 2], len(y)), y["time"])
    model = make_pipeline(sk.ViewScaler("standard", log1p=True), sk.PenalizedCox())
    model = sk.CauseSpecific(model).fit(X, causes)
    page.goto(write_calculator(sk.formula(model, TIMES), tmp_path / "a.html").as_uri())
    enter(page, X.dropna().iloc[0])
    expected = model.predict_survival_function(X.dropna()[:1], times=TIMES)[0]
    np.testing.assert_allclose(chances(page), expected, rtol=0, atol=1e-6)
    found = page.eval_on_selector_all(".incidence", "all => all.map(o => Number(o.dataset.exact))")
    expected = [model.predict_cumulative_incidence(X.dropna()[:1], TIMES, k)[0] for k in (1, 2)]
    np.testing.assert_allclose(found, np.ravel(expected), rtol=0, atol=0.002)
    enter(page, {"rna__=1+1": -2})
    assert "must be above" in page.inner_text("form") and np.isnan(chances(page)).all()

    bare = sk.PenalizedCox().fit(X.filter(like="rna"), y)
    page.goto(write_calculator(bare, tmp_path / "b.html").as_uri())
    enter(page, {"rna__=1+1": 5})
    assert "needs a value" in page.inner_text("form") and np.isnan(chances(page)).all()


def test_auto_with_its_spline_interaction_and_changing_effect(page, tmp_path):
    X, y = intricate()
    model = sk.make_model("auto").fit(X, y)
    page.goto(write_calculator(sk.formula(model, TIMES), tmp_path / "c.html").as_uri())
    assert "Overall survival" in page.inner_text("#result")
    for k in 0, 5, 9, 10, 11:
        enter(page, X.iloc[k])
        expected = model.predict_survival_function(X[k : k + 1], times=TIMES)[0]
        np.testing.assert_allclose(chances(page), expected, rtol=0, atol=1e-6)


def test_no_chance_is_given_past_a_groups_follow_up(page, patients, tmp_path):
    X, y = patients[0][["clinical__age"]], patients[1]
    X = X.assign(strata__s=np.where(y["time"] < 600, "short", "long"))
    table = sk.formula(sk.make_model("clinical").fit(X, y), TIMES)
    page.goto(write_calculator(table, tmp_path / "c.html").as_uri())
    enter(page, {"clinical__age": 60})
    assert page.inner_text("#status") == "Choose the patient's group."
    enter(page, {"strata__s": "short"})
    assert page.locator(".chance").last.inner_text() == "beyond follow-up" and chances(page)[0] < 1


def test_too_many_columns_are_refused(tmp_path):
    X, y = sk.make_cohort(40, {"rna": ("continuous", 201)}, random_state=0).to_xy("os")
    with pytest.raises(ValueError, match=r"up to 200 columns.*signature"):
        write_calculator(sk.make_model("multiview-cox").fit(X, y), tmp_path / "c.html")
    assert not list(tmp_path.iterdir())
