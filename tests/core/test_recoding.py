import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksurvomics import Cohort
from sksurvomics.core.outcome import as_outcome
from sksurvomics.core.recoding import recode, toml_lines

IDS = list("abcd")
CLINICAL = pd.DataFrame(
    {
        "Gender": [1, 2, 2, 9],
        "histology": ["GBM", "Astrocytoma", "gbm", None],
        "size": [1.5, 2, np.nan, 4],
        "risk_group": ["adverse", "Favourable", "adverse", "favourable"],
        "age": ["58", ">89", "61", "70"],
    },
    IDS,
)
OUTCOMES = pd.DataFrame({"os_time": [5, 6, 7, 8], "os_event": [1, 0, 2, 1]}, IDS)
ORDER = ["favourable", "intermediate", "adverse"]
DECLARED = {
    "gender": {"rename": "sex", "labels": {"1": "male", 2: "female", 9: ""}},
    "histology": {"labels": {"GBM": "Glioblastoma", "ODG": "Oligodendroglioma"}},
    "size": {"factor": 10, "unit": "mm", "title": "Tumour size"},
    "Risk group": {"order": ORDER},
    "age": {"labels": {">89": 90}},
}


@pytest.fixture
def small():
    return Cohort({"clinical": CLINICAL}, OUTCOMES, causes={"os": {1: "cancer", 2: "other"}})


def test_a_cohort_and_a_plain_table_are_recoded_alike(small):
    before = small.to_x()
    X = small.recode(DECLARED).to_x()
    assert X.astype(object).where(X.notna(), None).to_dict("list") == {
        "clinical__sex": ["male", "female", "female", None],
        "clinical__histology": ["Glioblastoma", "Astrocytoma", "Glioblastoma", None],
        "clinical__size": [15, 20, None, 40],
        "clinical__risk_group": ["adverse", "favourable", "adverse", "favourable"],
        "clinical__age": [58, 90, 61, 70],
    }
    assert X["clinical__risk_group"].dtype == pd.CategoricalDtype(ORDER, ordered=True)
    assert X.attrs["columns"]["clinical__size"] == DECLARED["size"]
    plain = recode(before, DECLARED)
    pd.testing.assert_frame_equal(plain, X)
    assert plain.attrs == X.attrs
    pd.testing.assert_frame_equal(small.to_x(), before)
    assert small.columns == before.attrs == {}


def test_facts_follow_a_column(small):
    cohort = small.recode({"size": {"factor": 10, "unit": "mm"}})
    cohort = cohort.recode({"size": {"rename": "diameter", "factor": 0.5}})
    assert cohort.columns == {"diameter": {"factor": 5, "unit": "mm"}}
    assert list(cohort.to_x(strata="diameter").attrs["columns"]) == ["strata__diameter"]
    assert cohort.exclude("Diameter").columns == {}
    assert cohort.exclude(list(cohort.views["clinical"])).views == {}


def test_a_fold_knows_the_whole_tables_labels(small):
    X = small.to_x(strata="gender").iloc[:1]
    assert set(X["clinical__histology"].cat.categories) == {"GBM", "gbm", "Astrocytoma"}
    assert X["strata__Gender"].cat.categories.tolist() == [1, 2, 9]
    assert recode(X, {"gender": {"labels": {1: "m"}}})["strata__Gender"].tolist() == ["m"]


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"sise": {"factor": 10}}, "'size'"),
        ({"size": {"facter": 10}}, "'factor'"),
        ({"size": {"factor": "10"}}, "factor"),
        ({"size": {"factor": 0}}, "factor"),
        ({"size": 10}, "'factor'"),
        ({"size": {"rename": "age"}}, "age"),
        ({"size": {"factor": 2}, "Size": {"factor": 2}}, "'size'"),
        ({"histology": {"factor": 10}}, "'GBM'"),
        ({"histology": {"labels": {"GMB": "Glioblastoma"}}}, "'GMB'"),
        ({"histology": {"labels": {"glioma": ["GBM", "Astrocytoma"]}}}, "labels"),
        ({"risk_group": {"order": ORDER[:2]}}, "'adverse'"),
    ],
)
def test_a_mistaken_declaration_is_refused(small, columns, named):
    with pytest.raises(ValueError, match=named):
        small.recode(columns)


def test_the_outcome_names_its_causes(small):
    assert as_outcome(small.to_xy("os")[1], causes=True).cause_names == {1: "cancer", 2: "other"}
    assert as_outcome(small.to_xy("os", cause="other")[1]).cause_names == {1: "other"}


words = st.text(min_size=1).filter(lambda text: text == text.strip())


@given(name=words, labels=st.dictionaries(words, words), pair=st.lists(st.text(), max_size=2))
def test_any_text_survives_the_lines_of_a_message(name, labels, pair):
    options = {"columns": {name: {"labels": labels, "factor": 0.1}}, "endpoints": {name: pair}}
    assert tomllib.loads(toml_lines(options)) == options
