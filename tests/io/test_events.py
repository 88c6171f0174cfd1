"""Delayed entry, competing causes and the unit of time, by every way to a cohort."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, read_cbioportal, read_cohort, write_cohort
from sksurvomics.cli import main
from sksurvomics.core.outcome import as_outcome

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
MONTH = 365.25 / 12
IDS = ["007", "7", "P-3", "P-4"]


@pytest.fixture
def read(folder):
    def read_outcomes(options=None, **columns):
        text = pd.DataFrame(columns, IDS).to_csv(index_label="patient_id")
        return read_cohort(folder({"outcome.csv": text}), **options or {})

    return read_outcomes


@pytest.mark.parametrize(
    ("time", "entry", "options", "factors", "unit"),
    [
        ("os_time", "os_entry", {}, (1, 1), None),
        ("os_time", "os_entry", {"time_unit": "Mo"}, (1, 1), "months"),
        ("OS_MONTHS", "OS_ENTRY", {"time_unit": "years"}, (MONTH, MONTH), "days"),
        ("os_years", "os_entry_months", {}, (365.25, MONTH), "days"),
        ("os_time", "os_entry_months", {"time_unit": "y"}, (1, 1 / 12), "years"),
        ("futime", "start", {"endpoints": {"os": ("futime", "os_event", "start")}}, (1, 1), None),
    ],
)
def test_entry_follows_the_unit_of_time(read, time, entry, options, factors, unit):
    columns = {time: [5, 6, 7, 8], "os_event": [1, 0, 1, 1], entry: [0, 2, None, 3]}
    X, y = read(options, **columns).to_xy("os")
    assert X.index.tolist() == ["007", "7", "P-4"]
    np.testing.assert_allclose(y["time"], np.array([5, 6, 8]) * factors[0])
    np.testing.assert_allclose(y["entry"], np.array([0, 2, 3]) * factors[1])
    assert as_outcome(y, entry=True).time_unit == unit


def test_a_stated_unit_joins_a_named_one_in_days(read):
    columns = {"os_time": 2, "os_event": 1, "pfs_months": 3, "pfs_event": 1}
    cohort = read({"time_unit": "years"}, **columns)
    assert cohort.outcomes.iloc[0].tolist() == [730.5, 1, 3 * MONTH, 1]
    assert (cohort.time_unit, read(**columns).time_unit) == ("days", None)
    with pytest.raises(ValueError, match="both days and months"):
        read({"time_unit": "d"}, os_time=2, os_event=1, time_unit="months")


def test_entry_at_or_after_the_exit_is_reported_by_patient(read):
    columns = {"os_time": [5, 6, 7, -8], "os_event": 1, "os_entry": [5, 2, 9, 0]}
    with pytest.raises(ValueError, match=r"(?s)'P-4' is negative.*drop_impossible.*007.*P-3"):
        read(**columns)
    X, _ = read({"drop_impossible_times": True}, **columns).to_xy("os")
    assert X.index.tolist() == ["7"]
    with pytest.raises(ValueError, match="patient '007', 'P-3'"):
        Cohort({"rna": pd.DataFrame({"G": 1.0}, IDS)}, pd.DataFrame(columns, IDS).abs())


def test_an_entry_column_is_never_dropped_silently(read):
    notes = read(os_time=[5, 6, 7, 8], os_event=1, entry=1).notes
    assert [n.text for n in notes if n.kind == "dropped" and "'entry'" in n.text]
    assert "entry" in read(time=[5, 6, 7, 8], status=1, entry=1).to_y("survival")


def test_causes_are_taken_only_when_told(read):
    columns = {"cr_time": [5, 6, 7, 8], "cr_event": [2, 0, 1, 2], "os_time": 9, "os_event": 1}
    cohort = read(**columns)
    assert cohort.endpoints == ["os"]
    with pytest.raises(ValueError, match=r"causes=\['cr'\]"):
        cohort.to_xy("cr")
    for causes in "CR", ["cr"], {"cr": "cr_event"}, True:
        cohort = read({"causes": causes}, **columns)
        assert cohort.causes == {"cr": {1: "1", 2: "2"}}
        assert cohort.to_xy("cr")[1]["event"].tolist() == [2, 0, 1, 2]
        assert cohort.to_xy("cr", cause=2)[1]["event"].tolist() == [True, False, False, True]
    with pytest.raises(ValueError, match="Choose from 1, 2"):
        cohort.to_xy("cr", cause=3)
    with pytest.raises(ValueError, match="one kind of event"):
        cohort.to_xy("os", cause=2)
    with pytest.raises(ValueError, match="Unknown endpoint 'rc'"):
        read({"causes": ["rc"]}, **columns)
    with pytest.raises(ValueError, match="status_codes"):
        read({"causes": True}, os_time=5, os_event=[1, 2, 2, 1])


def test_causes_in_words(read):
    cohort = read({"causes": "cr"}, cr_time=5, cr_event=["ltx", "censored", "Death", "death"])
    assert cohort.causes == {"cr": {1: "Death", 2: "ltx"}}
    assert cohort.to_y("cr")["event"].tolist() == [2, 0, 1, 1]


def test_a_cause_of_death_in_the_clinical_table(folder):
    clinical = "patient_id,age,reason\nP-3,50,Sepsis\n7,60,Living\n007,70,\nP-4,80,\n"
    options = {"causes": {"os": "Reason"}}
    cohort = read_cohort(folder({"clinical.csv": clinical}), **options)
    assert cohort.causes == {"os": {1: "Sepsis", 2: "unknown"}}
    assert cohort.to_xy("os", cause="sepsis")[1]["event"].tolist() == [False, False, True, False]
    assert list(cohort.views["clinical"]) == ["age"]
    with pytest.raises(ValueError, match=r"line 3.*'Sepsis'.*censored"):
        read_cohort(folder({"clinical.csv": clinical.replace("Living", "Sepsis")}), **options)


def test_a_portal_with_entry_and_causes(folder):
    text = (
        "PATIENT_ID,AGE,OS_MONTHS,OS_STATUS,OS_ENTRY,VITAL_STATUS\n"
        "A,50,12,1:DECEASED,1,Died of Other Causes\nB,60,24,0:LIVING,2,Living\n"
        "C,70,6,1:DECEASED,3,Died of Disease\n"
    )
    place = folder(base={"data_clinical_patient.txt": text.replace(",", "\t")})
    y = read_cbioportal(place, causes={"os": "VITAL_STATUS"}).to_xy("os")[1]
    assert y.tolist() == [(2, 365.25, MONTH), (0, 730.5, 2 * MONTH), (1, 6 * MONTH, 3 * MONTH)]


@pytest.mark.parametrize("labels", [{1: "relapse", 3: "death"}, {1: "1", 3: "3"}])
@pytest.mark.parametrize("through", ["folder", "mudata"])
def test_round_trip(labels, through, tmp_path):
    outcomes = {"cr_time": [5, 6, 7, 8], "cr_event": [3, 0, 1, None], "cr_entry": [0, 1.5, 2, 3]}
    outcomes = pd.DataFrame(outcomes | {"os_time": 9, "os_event": 1}, IDS)
    views = {"rna": pd.DataFrame({"G": [1.0, 2, 4, 3]}, IDS)}
    cohort = Cohort(views, outcomes, time_unit="m", causes={"cr": labels})
    if through == "folder":
        write_cohort(cohort, tmp_path)
        loaded = read_cohort(tmp_path)
    else:
        cohort.to_mudata().write(tmp_path / "c.h5mu")
        loaded = read_cohort(tmp_path / "c.h5mu")
    assert (loaded.time_unit, loaded.causes, list(loaded.views)) == (
        "months",
        {"cr": labels},
        ["rna"],
    )
    pd.testing.assert_frame_equal(loaded.outcomes, cohort.outcomes)


def test_the_cohort_of_origin_is_a_stratum(cohort, tmp_path):
    origin = pd.Series(np.resize(["a", "b"], len(cohort.patients)), cohort.patients)
    X, _ = Cohort(cohort.views, cohort.outcomes, origin=origin[::-1]).to_xy("os", strata="sex")
    assert list(X)[-2:] == ["strata__sex", "strata__cohort_of_origin"]
    assert X["strata__cohort_of_origin"].tolist() == origin[X.index].tolist()
    with pytest.raises(ValueError, match="Write each alone"):
        write_cohort(Cohort(cohort.views, origin=origin), tmp_path)


def test_to_xy_copies_the_values_once():
    ids = pd.Index([f"p{i}" for i in range(2000)])
    block = pd.DataFrame(np.random.default_rng(0).random((2000, 1500), np.float32), ids)
    views = {"a": block[::-1], "clinical": pd.DataFrame({"sex": "f"}, ids), "b": block[5:]}
    cohort = Cohort(views, pd.DataFrame({"os_time": 1, "os_event": 1}, ids))
    tracemalloc.start()
    X, _ = cohort.to_xy("os")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * 4 * X.size
    assert list(X)[1499:1502] == ["a__1499", "clinical__sex", "b__0"]
    np.testing.assert_array_equal(X.iloc[:, :1500], block)
    assert X["b__7"].isna().tolist() == [True] * 5 + [False] * 1995


def test_real_causes_and_entry(real_data):
    cohort = read_cohort(real_data / "events/ipssm_mds", causes=["cr"])
    assert np.bincount(cohort.to_xy("cr")[1]["event"]).tolist() == [1264, 415, 936]


def test_the_command_line_takes_the_reading_options(folder, capsys):
    outcome = "patient_id,t,how,start\n007,5,2,1\n7,6,0,9\nP-3,7,1,0\nP-4,8,9,0\n"
    place = folder({"outcome.csv": outcome})
    options = "--define-endpoint cr=t,how,start --causes cr --status-codes 9=NA --time-unit y"
    assert main(["describe", str(place), *options.split(), "--drop-impossible-times"]) == 0
    out = capsys.readouterr().out
    assert re.search(r"Median time \(years\).*\ncr +2 +2 +6 +7 +2\n", out)
    assert "cr: 1 patients enter late" in out
    assert "cr: cause 2 has 1 events" in out
