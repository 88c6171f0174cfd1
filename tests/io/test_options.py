"""``cohort.toml``, its draft, and the lines that errors print."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from sksurvomics import draft_cohort_toml, read_cohort, read_geo, read_prior, write_cohort
from sksurvomics.io import AmbiguityError, open_cohort
from tests.io.layouts import write_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TOML = """\
time_unit = "weeks"
endpoints.death = ["os_time", "os_event"]

[columns.sex]
rename = "gender"
labels = { male = "M", female = "F" }

[columns.age]
factor = 12
unit = "months"

[columns.stage]
order = ["III", "II", "I"]
"""


def lines_in(error):
    return "\n".join(line for line in str(error).split("\n") if line.startswith("    "))


@pytest.mark.parametrize("where", ["folder", "in an archive", "beside an archive", "notepad"])
def test_a_cohort_states_its_own_options(folder, tmp_path, where):
    text = f"\ufeff{TOML}".replace("\n", "\r\n") if where == "notepad" else TOML
    place = folder({"cohort.toml": None if where.startswith("beside") else text})
    if "archive" in where:
        place = shutil.make_archive(tmp_path / "study.v2", "gztar", place)
    if where.startswith("beside"):
        (tmp_path / "study.v2.toml").write_text(text)
    cohort = read_cohort(place)
    X, _ = cohort.to_xy("death")
    assert cohort.time_unit == "weeks"
    assert X.loc["007"].filter(like="clinical").tolist() == [696, "F", "I"]
    assert X["clinical__stage"].max() == "I"
    assert X.attrs["columns"]["clinical__age"] == {"factor": 12, "unit": "months"}


def test_a_call_overrides_the_file_and_the_file_a_default(folder):
    place = folder({"cohort.toml": TOML})
    assert read_cohort(place, time_unit="days").time_unit == "days"
    assert open_cohort(place, {"time_unit": "days"}).time_unit == "weeks"
    assert open_cohort(folder(), {"time_unit": "days"}).time_unit == "days"


def test_declarations_survive_writing(folder, tmp_path):
    cohort = read_cohort(folder({"cohort.toml": TOML}))
    write_cohort(cohort, tmp_path)
    loaded = read_cohort(tmp_path)
    pd.testing.assert_frame_equal(loaded.to_x(), cohort.to_x())
    assert loaded.columns["age"] == {"factor": 1, "unit": "months"}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('time_units = "months"', "'time_unit'"),
        ('time_unit = "monts"', "'monts'"),
        ("time_unit = months", "line 1"),
        ("[column.age]\nfactor = 2", "'columns'"),
        ("[columns.aeg]\nfactor = 2", "'age'"),
        ("[columns.age]\nfactr = 2", "'factor'"),
        ('[columns.age]\ntime_unit = "days"', "'time_unit'"),
        ("[columns.os_time]\nfactor = 2", "'os_time'"),
        ('endpoints = ["os_time", "os_event"]', "endpoints"),
        ('endpoints.os = ["os_tmie", "os_event"]', "'os_time'"),
        ('drop_impossible_times = "false"', "drop_impossible_times"),
        ("covariates = 3", "covariates"),
        ('portal = "GEO"', "'portal'"),
        ("causes = 1", "causes"),
        ('decimal = [","]', "decimal"),
        ('encoding = "hex"', "encoding"),
        ('patients_in.rnaa = "rows"', "'rnaa'"),
        ('endpoints.os = [[], "os_event"]', "endpoints"),
        ("[columns.sex]\nlabels = {male = 2020-01-01}", "labels"),
    ],
)
def test_a_mistake_is_an_error(folder, text, named):
    with pytest.raises(ValueError, match=named):
        read_cohort(folder({"cohort.toml": text}))


def test_a_declaration_reaches_only_its_own_column(folder):
    place = folder({"clinical.csv": "patient_id,CD4+,CD4-\n7,1,3\n007,2,4\n"})
    clinical = read_cohort(place, columns={"CD4-": {"factor": 10}}).views["clinical"]
    assert clinical.to_dict("list") == {"cd4+": [1, 2], "cd4-": [30, 40]}
    with pytest.raises(ValueError, match="'CD4'"):
        read_cohort(place, columns={"CD4": {"factor": 10}})


def test_a_misnamed_file_is_not_passed_over_silently(folder):
    notes = read_cohort(folder({"cohort.toml.txt": TOML})).notes
    assert [note.source for note in notes if note.kind == "dropped"] == ["cohort.toml.txt"]


@pytest.mark.parametrize(
    ("name", "old", "new", "encoding"),
    [
        ("outcome.csv", "os_time,os_event", "span,fate", "utf-8"),
        ("outcome.csv", "P-5,,", "P-5,-4,U", "utf-8"),
        ("clinical.csv", "P-3,,", "P-3,>89,", "utf-8"),
        ("clinical.csv", "patient_id", "né", "cp1252"),
    ],
)
def test_the_lines_of_an_error_and_of_a_draft_settle_it(folder, tables, name, old, new, encoding):
    place = folder({name: tables[name].replace(old, new).encode(encoding)})
    with pytest.raises(AmbiguityError) as error:
        read_cohort(place)
    file = draft_cohort_toml(place)
    for text in re.sub("(?m)^# ", "", file.read_text("utf-8")), lines_in(error.value):
        file.write_text(text, "utf-8")
        (X, y), expected = read_cohort(place).to_xy("os"), read_cohort(folder()).to_xy("os")
        pd.testing.assert_frame_equal(X, expected[0])
        np.testing.assert_array_equal(y, expected[1])


def test_a_draft_changes_nothing_and_replaces_nothing(folder, assert_same):
    text = 'id,"a\x1b""b",vital_status,days_to_death,days_to_last_follow_up\n'
    text += '7,"x"" = 1",Dead,50,20\n007,[y],Alive,,70\n'
    place = folder({"outcome.csv": None, "clinical.csv": text})
    before = read_cohort(place, views=["clinical"])
    file = draft_cohort_toml(place, views=["clinical"])
    assert_same(read_cohort(place), before)
    file.write_text(edited := re.sub("(?m)^# ", "", file.read_text("utf-8")), "utf-8")
    assert read_cohort(place).to_x().to_dict() == before.to_x().to_dict()
    with pytest.raises(FileExistsError):
        draft_cohort_toml(place)
    assert file.read_text("utf-8") == edited


@pytest.fixture
def series(tmp_path):
    def write(**keys):
        rows = zip(*([f"{key}: {v}" for v in values] for key, values in keys.items()), strict=True)
        values = pd.DataFrame(np.arange(8.0).reshape(4, 2), columns=["TP53", "EGFR"])
        write_series(path := tmp_path / "GSE1_series_matrix.txt.gz", values, [*map(list, rows)])
        return path

    return write


@pytest.mark.parametrize(
    ("time", "status", "name"),
    [
        ("overall survival (os; months)", "patient status", "os"),
        ("months to last contact or death", "outcome", "os"),
        ("futime", "fustat", "os"),
        ("time to relapse (months)", "relapsed", "rfs"),
    ],
)
def test_a_series_shows_what_it_could_not_pair(series, time, status, name):
    labels = ["yes", "no"] if name == "rfs" else ["Dead", "Alive"]
    path = series(**{time: [12, 48, 24, 60], "er status": "+-+-", status: labels * 2})
    with pytest.raises(ValueError, match=status) as error:
        read_geo(path).to_xy("os")
    path.with_name("GSE1_series_matrix.toml").write_text(lines_in(error.value))
    for place in path, path.parent:
        y = read_cohort(place).to_y(name)
        assert y.to_dict("list") == {"event": [1, 0, 1, 0], "time": [365.25, 1461, 730.5, 1826.25]}


@pytest.mark.parametrize(
    ("time", "status", "name"),
    [("fu time", "dead/alive", "os"), ("biochemical recurrence (months)", "bcr event", "rfs")],
)
def test_one_edit_settles_both_a_pair_and_its_labels(series, time, status, name):
    path = series(**{time: [12, 48, 24, 60], status: ["X", "Y"] * 2, "size": [1, 2, "<1", 4]})
    file = draft_cohort_toml(path)
    file.write_text(re.sub("(?m)^# ", "", file.read_text("utf-8")), "utf-8")
    assert read_geo(path).to_y(name)["event"].tolist() == [True, False, True, False]


def test_a_portals_columns_are_declared_by_either_name(series):
    keys = {"gender": [1, 2, 2, 1], "size": [1, 2, "<1", 4], "stage": ["IIA", "III/IV", "I", "X"]}
    path = series(**keys, age=[600, 660, 720, 780], risk=["lo", "hi", "hi", "lo"])
    clinical = read_geo(path).views["clinical"].fillna(-9)
    assert clinical.to_dict("list") == {
        "tumor_size": [1, 2, -9, 4],
        "sex": ["1", "2", "2", "1"],
        "stage": ["II", "III/IV", "I", -9],
    }
    columns = {
        "gender": {"rename": "sex", "labels": {1: "male", 2: "female"}},
        "size": {"factor": 10, "labels": {"<1": 0.5}},
        "stage": {"labels": {"III/IV": "III"}},
        "age": {"factor": 1 / 12},
        "risk": {"order": ["lo", "hi"]},
    }
    row = read_geo(path, columns=columns).views["clinical"].iloc[2].to_dict()
    assert row == {"age": 60, "tumor_size": 5, "sex": "female", "stage": "I", "risk": "hi"}


@pytest.mark.parametrize(
    "text",
    [
        "gene,z\nTP53,2\nESR1,-1\n",
        '"","gene","coef"\n"1","TP53",2\n"2","ESR1",-1\n',
        "Symbol;Description;log HR\nTP53;p53;0,5\nESR1;receptor;-0,25\n",
    ],
)
def test_a_prior_from_a_table(tmp_path, text):
    (tmp_path / "z.csv").write_text(text)
    prior = read_prior(tmp_path / "z.csv")
    assert (prior.features.tolist(), prior.scores[0] / prior.scores[1]) == (["TP53", "ESR1"], -2)


@pytest.mark.parametrize("column", ["HR", "exp(coef)", "hazard ratio", "p", "-log10 p", "value"])
def test_a_prior_without_signs_is_refused(tmp_path, column):
    (path := tmp_path / "z.csv").write_text(f"gene,{column}\nTP53,1.5\nESR1,0.6\n")
    with pytest.raises(ValueError, match=re.escape(column)):
        read_prior(path)
    path.write_text("gene,weight\nTP53,1.5\nESR1,0.6\n")
    assert (read_prior(path).scores > 0).all()


@pytest.mark.parametrize("factor", [1, 1 / 365.25])
def test_an_age_in_days_is_converted_once(series, factor):
    path = series(age=np.array([40, 50, 60, 70]) * 365.25)
    ages = read_geo(path, columns={"age": {"factor": factor}}).views["clinical"]["age"]
    np.testing.assert_allclose(ages, [40, 50, 60, 70])
