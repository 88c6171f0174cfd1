"""Tables as people save them give the clean cohort, or a message that names the cause."""

import csv
import gzip
import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sksurvomics import Cohort, read_cohort, write_cohort

pytestmark = pytest.mark.filterwarnings("error")


def rewritten(text, change=lambda rows: rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(change(list(csv.reader(text.splitlines()))))
    return out.getvalue()


def blanks_as(spelling):
    return lambda text: rewritten(text, lambda rows: [[c or spelling for c in r] for r in rows])


def numbered(rows):
    return [["", *rows[0]], *([str(i), *row] for i, row in enumerate(rows[1:], 1))]


VARIANTS = {
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "mark before a comment": lambda t: f"\ufeff# a, b, c, d\n{t}",
    "mark before a quote": lambda t: "\ufeff" + rewritten(t, quoting=csv.QUOTE_ALL),
    "old mac": lambda t: t.replace("\n", "\r"),
    "tabs": lambda t: t.replace(",", "\t"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: rewritten(t, quoting=csv.QUOTE_ALL).replace(".", ","),
    "quotes": lambda t: rewritten(t, quoting=csv.QUOTE_ALL),
    "spaces": lambda t: t.replace(",", " , "),
    "title": lambda t: f"Study 12, final export\n\n{t}",
    "padded title": lambda t: f"Report,,\n,,\n{t}",
    "comments": lambda t: f"# Exported: 2024-01-01\n# Source: lab, room 2\n{t}",
    "group header": lambda t: f"Details,Values,\n{t}",
    "sep line": lambda t: f"sep=,\n{t}",
    "blank rows": lambda t: t.replace("\n", "\n,,\n  \n"),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "total row": lambda t: t + "Total" + ",9" * t.split()[0].count(",") + "\n",
    "reversed columns": lambda t: rewritten(t, lambda rows: [row[::-1] for row in rows]),
    "reversed rows": lambda t: rewritten(t, lambda rows: [rows[0], *rows[:0:-1]]),
    "transposed": lambda t: rewritten(t, lambda rows: zip(*rows, strict=True)),
    "row numbers": lambda t: rewritten(t, numbered),
    "no corner": lambda t: t.replace("patient_id,", ""),
    "blank corner": lambda t: t.replace("patient_id", ""),
    "header words": lambda t: t.replace("patient_id", "Patient ID").replace("os_", "OS "),
    "typographic minus": lambda t: t.replace(",-", ",−"),
    "thousands spaces": lambda t: re.sub(r",(\d)(\d{3})", ",\\1\u202f\\2", t),
    **{f"missing {s}": blanks_as(s) for s in ("NA", "n/a", "NaN", "-", "[Not Available]", "#N/A")},
}


def test_the_clean_folder(folder):
    with pytest.warns(UserWarning, match="Dropped 1 of 5"):
        X, y = read_cohort(folder()).to_xy("os")
    assert X.index.tolist() == ["007", "7", "P-3", "P-4"]
    assert y.tolist() == [(True, 1624), (False, 724.5), (True, 30), (False, 2532)]
    np.testing.assert_array_equal(X["rna__EGFR"], [15, np.nan, 1200, np.nan])
    np.testing.assert_array_equal(X["clinical__age"], [58, 61.5, np.nan, 70])
    assert X["clinical__stage"].astype(object).fillna("?").tolist() == ["I", "?", "III", "II"]
    assert X["rna__TP53"].dtype == np.float32


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_the_same_cohort(folder, tables, assert_same, variant):
    changed = {name: VARIANTS[variant](text) for name, text in tables.items()}
    assert changed != tables
    assert_same(read_cohort(folder(changed)), read_cohort(folder()))


@pytest.mark.parametrize("suffix", [".CSV.GZ", ".parquet", ".xlsx"])
@pytest.mark.parametrize("transpose", [False, True])
def test_formats(folder, tables, assert_same, tmp_path, suffix, transpose):
    for name, text in tables.items():
        frame = pd.read_csv(io.StringIO(text), dtype={"patient_id": str}).set_index("patient_id")
        frame = frame.T if transpose and name == "rna.csv" else frame
        path = tmp_path / name.upper().replace(".CSV", suffix)
        if suffix == ".CSV.GZ":
            path.write_bytes(gzip.compress(frame.to_csv().encode()))
        else:
            (frame.to_parquet if suffix == ".parquet" else frame.to_excel)(path)
    assert_same(read_cohort(tmp_path), read_cohort(folder()))


def test_a_workbook_with_a_sheet_per_table(folder, assert_same, tmp_path):
    clean = read_cohort(folder())
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        pd.DataFrame(["Exported on Monday"]).to_excel(book, sheet_name="Cover", index=False)
        for name, table in {"Survival": clean.outcomes, **clean.views}.items():
            table.to_excel(book, sheet_name=name, startrow=2, startcol=1)
    assert_same(read_cohort(tmp_path / "study.xlsx"), clean)


@pytest.mark.parametrize(
    ("header", "event", "censored", "days"),
    [
        ("OS_MONTHS,OS_STATUS", "1:DECEASED", "0:LIVING", 30.4375),
        ("OS.time,OS", "1.0", "0.0", 1),
        ("os_time,os_event", "TRUE", "FALSE", 1),
        ("Overall Survival (years),Vital status", "Dead", "alive.", 365.25),
        ("os_time,os_censored", "0", "1", 1),
        ("os_days,os_event", "Yes", "no", 1),
    ],
)
def test_spellings_of_an_endpoint(folder, header, event, censored, days):
    text = f"id,{header}\n7,2,{event}\n007,4,{censored}\n"
    outcomes = read_cohort(folder({"outcome.csv": text})).outcomes
    assert outcomes.to_dict("list") == {"os_time": [2 * days, 4 * days], "os_event": [1, 0]}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("outcome.csv", "30,1", "30,2", r"line 4, column 'os_event'.*'0', '1', '2'.*status_codes"),
        ("outcome.csv", "30,1", "-30,1", "line 4, column 'os_time'.*negative"),
        ("outcome.csv", "30,1", "2020-01-30,1", "line 4, column 'os_time'.*not a number"),
        ("outcome.csv", "P-4", "P-3", "line 5.*'P-3' are duplicates"),
        ("outcome.csv", "os_event", "os_flag", "needs a pair.*endpoints="),
        ("outcome.csv", "os_event\n", "os_event\n,days,\n", "line 2.*no patient ID"),
        ("outcome.csv", "1624", '"1,624"', "line 2, column 'os_time'.*decimal="),
        ("clinical.csv", "70", ">89", "line 2, column 'age'.*'>89'.*categorical="),
        ("clinical.csv", "stage", "Age", "more than once"),
        ("clinical.csv", "female,I", 'female,"I', "line 3 has an unclosed quote"),
        ("clinical.csv", "female,I", "female,I,a", "line 3.*5 cells"),
        ("rna.csv", "1200", "-inf", "line 2, column 'EGFR'.*infinite"),
        ("rna.csv", "1200", "1e39", "line 2, column 'EGFR'.*infinite"),
        ("rna.csv", "1200", "low", "line 2, column 'EGFR'.*'low' is not a number"),
        ("rna.csv", ",15,-2\n", ",1", "line 4.*cut short"),
        ("rna.csv", "patient_id,TP53,EGFR,MYC\n", "", "Add a row of column names"),
        ("rna.csv", "EGFR", "", "column 3 has numbers but no name"),
    ],
)
def test_a_flaw_is_named(folder, tables, name, old, new, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_cohort(folder({name: tables[name].replace(old, new)}))


@pytest.mark.parametrize("name", ["outcome.csv", "clinical.csv", "rna.csv"])
def test_empty_and_cut_files(folder, tables, name):
    for content, message in ("", "empty"), (tables[name].split()[0], "no rows"):
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            read_cohort(folder({name: content}))
    cut = gzip.compress(tables[name].encode())[:-12]
    with pytest.raises(ValueError, match="cut short"):
        read_cohort(folder({name: None, f"{name}.gz": cut}))


@pytest.mark.parametrize(
    ("separator", "time", "decimal"), [(";", "1.624", ","), ("\t", "1,624", ".")]
)
def test_thousands_or_decimals_is_asked(folder, separator, time, decimal):
    text = "id|os_time|os_event\n7|%s|1\n007|724|0\n".replace("|", separator) % time
    place = folder({"outcome.csv": text})
    with pytest.raises(ValueError, match=r"could be 1624 or 1\.624.*decimal="):
        read_cohort(place)
    cohort = read_cohort(place, decimal=decimal)
    assert cohort.outcomes["os_time"].tolist() == [1624, 724]
    assert cohort.views["rna"].loc["007", "TP53"] == 1.75  # a table with no doubt is unaffected


def test_a_workbook_tells_numbers_from_text(folder):
    place = folder({"outcome.csv": None})
    table = pd.DataFrame({"os_time": [1.624, 724], "os_event": 1}, ["7", "007"])
    table.to_excel(place / "outcome.xlsx")
    assert read_cohort(place).outcomes["os_time"].tolist() == [1.624, 724]
    table.assign(os_time=["1.624", "724"]).to_excel(place / "outcome.xlsx")
    with pytest.raises(ValueError, match="decimal="):
        read_cohort(place)


def test_gene_names_in_the_last_column(folder):
    rna = read_cohort(folder({"rna.csv": "7,007,probe\n1,2,G\n"})).views["rna"]
    assert rna.to_dict() == {"G": {"7": 1, "007": 2}}


def test_status_codes_leave_a_plain_column_alone(folder):
    text = "id,os_time,os_event,pfs_time,pfs_event\n7,5,1,4,1\n007,6,2,6,0\n"
    outcomes = read_cohort(folder({"outcome.csv": text}), status_codes={1: 0, 2: 1}).outcomes
    assert outcomes[["os_event", "pfs_event"]].to_numpy().tolist() == [[0, 1], [1, 0]]


def test_another_encoding_is_stated_not_guessed(folder, tables):
    place = folder(
        {"clinical.csv": tables["clinical.csv"].replace("female", "fé").encode("cp1252")}
    )
    with pytest.raises(ValueError, match=r"clinical\.csv is not utf-8.*encoding="):
        read_cohort(place)
    assert read_cohort(place, encoding="cp1252").views["clinical"].loc["007", "sex"] == "fé"


def test_categories_have_one_spelling(folder):
    text = 'id,Sex,therapy,stage\n7,male,None,1\n007,MALE.,"a,\nb",3a\nP-3,male,unknown,2\n'
    clinical = read_cohort(folder({"clinical.csv": text})).views["clinical"].fillna("?")
    assert clinical.to_dict("list") == {
        "sex": ["male"] * 3,
        "therapy": ["None", "a, b", "?"],
        "stage": ["1", "3a", "2"],
    }


@given(
    values=arrays(
        np.float32,
        st.tuples(st.integers(1, 6), st.integers(1, 5)),
        elements=st.floats(allow_infinity=False, width=32),
    ),
    ids=st.permutations(["007", "7", "NA", "=1+1", "a, b", 'say "x"', "1e3", "Zoë"]),
    separator=st.sampled_from(",;\t"),
    transpose=st.booleans(),
)
def test_any_numbers_and_ids_survive(values, ids, separator, transpose):
    rna = pd.DataFrame(values, ids[: len(values)]).add_prefix("G")
    rna["varies"] = np.arange(len(rna), dtype=np.float32)
    outcomes = pd.DataFrame({"os_time": np.arange(8) + 0.5, "os_event": 1}, ids)
    with tempfile.TemporaryDirectory() as name:
        write_cohort(Cohort({"rna": rna}, outcomes), name)
        if separator != "," or transpose:
            (rna.T if transpose else rna).to_csv(Path(name, "rna.csv"), sep=separator)
        cohort = read_cohort(name, decimal=".")
    assert cohort.outcomes.index.tolist() == ids
    pd.testing.assert_frame_equal(
        cohort.views["rna"], rna, check_names=False, check_exact=True, check_index_type=False
    )
