"""A status is read with certainty, or refused with lines that settle it."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, read_cohort
from sksurvomics.core.cohort import DroppedPatientsWarning
from sksurvomics.io import AmbiguityError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IDS = pd.Index([f"p{i}" for i in range(20)], name="patient_id")
EVENT = np.arange(20) < 9
TIME = np.arange(20) + 5
AGE = pd.DataFrame({"age": 40 + np.arange(20) * 7 % 23}, IDS)


@pytest.fixture
def read(folder):
    def read_columns(columns, /, **options):
        tables = {"outcome.csv": pd.DataFrame(columns, IDS), "clinical.csv": AGE}
        return read_cohort(folder(base={n: t.to_csv() for n, t in tables.items()}), **options)

    return read_columns


def guess_in(error):
    return tomllib.loads("\n".join(line for line in str(error).split("\n") if line[:4] == "    "))


def coded(column, event, censored, name="pfs"):
    columns = {"t": TIME, column: np.where(EVENT, event, censored)}
    return columns, {name: ("t", column)}


@pytest.mark.parametrize(
    ("column", "event", "censored"),
    [
        ("relapse (event=1; no event=0)", 1, 0),
        ("status (dead=1, not dead=0)", 1, 0),
        ("status (non-relapse=1; relapse=0)", 0, 1),
        ("status [0 - progressed, 1 - progression free]", 0, 1),
        ("status (1 alive 2 dead)", 2, 1),
        ("status (0: event/1: censored)", 0, 1),
        ("status: alive=1, dead=0", 0, 1),
        ("status (1=censored)", 0, 1),
        ("status (1=censored, 0=otherwise)", 0, 1),
        ("status (1=not censored)", 1, 0),
        ("status_0_event_1_censored", 0, 1),
        ("progression (1=no, 2=yes)", 2, 1),
        ("alive (1=yes, 0=no)", 0, 1),
        ("Censor (alive=0; dead=1)", 1, 0),
        ("event (0/1)", 1, 0),
        ("event (yes/no)", "Yes", "No"),
        ("pfs2_event", 1, 0),
        ("cns_relapse", 1, 0),
        ("event 1=yes 0=no", 1, 0),
        ("relapse (1 year)", 1, 0),
        ("os_survivor", 0, 1),
        ("CNSR", 0, 1),
        ("PFS.CNSR", 0, 2),
        ("is_censored", False, True),
        ("survived", "no", "yes"),
        ("censor", "Dead", "Alive"),
        ("status", "death", "no death"),
        ("status", "1 [event (death)]", "0 [censored]"),
        ("status", "relapse or death", "No relapse or death"),
        ("status", "Recurred/Progressed", "event-free"),
        ("status", "uncensored", "Lost to follow-up"),
    ],
)
def test_a_certain_coding_is_read(read, column, event, censored):
    columns, endpoints = coded(column, event, censored)
    assert read(columns, endpoints=endpoints).to_y("pfs")["event"].tolist() == EVENT.tolist()


@pytest.mark.parametrize(
    ("column", "event", "censored", "name"),
    [
        ("censor", 1, 0, "os"),
        ("cens", 0, 1, "os"),
        ("censoring_status", 0, 1, "os"),
        ("not_censored", 1, 0, "os"),
        ("event_censored", 0, 1, "os"),
        ("alive_or_dead", 0, 1, "os"),
        ("event_free", 0, 1, "efs"),
        ("disease free status", "no", "yes", "dfs"),
        ("survival", "no", "yes", "os"),
        ("status (1=good, 0=poor)", 0, 1, "os"),
        ("status (1/0 = alive/dead)", 0, 1, "os"),
        ("status (0=tot, 1=lebend)", 0, 1, "os"),
        ("status (1 for survivors)", 0, 1, "os"),
        ("in remission", 0, 1, "rfs"),
        ("status", "death", "death not observed", "os"),
        ("status", 2, 1, "os"),
        ("status", "D", "A", "os"),
        ("status", "0 (dead)", "1 (alive)", "os"),
        ("status", "relapse", "no relapse", "os"),
        ("status", "non-relapse death", "alive", "pfs"),
        ("status", "relapse", "death", "relapse"),
        ("status", "relapse (+)", "relapse (-)", "rfs"),
        ("status", "Deceased=1", "Deceased=0", "os"),
        ("status", "died (Y)", "died (N)", "os"),
        ("status", "relapse", "None", "rfs"),
        ("status", "0:PD", "1:SD", "pfs"),
        ("status", "1", "1?", "os"),
        ("status (zero=dead)", 0, 1, "os"),
        ("status_dead_0", 0, 1, "os"),
        ("no death (yes/no)", "no", "yes", "os"),
        ("vital_status", False, True, "os"),
        ("isalive", 0, 1, "os"),
        ("OSCNSR", 0, 1, "os"),
    ],
)
def test_any_other_is_refused_and_the_lines_settle_it(read, column, event, censored, name):
    columns, endpoints = coded(column, event, censored, name)
    with pytest.raises(AmbiguityError) as error:
        read(columns, endpoints=endpoints)
    cohort = read(columns, endpoints=endpoints, **guess_in(error.value))
    assert cohort.to_y(name)["event"].tolist() == EVENT.tolist()


def test_stated_codes_count_beside_a_zero(read):
    columns = {"os_time": TIME, "os_event": np.where(EVENT, 2, np.arange(20) % 2)}
    assert read(columns, status_codes={1: 0, 2: 1}).to_y("os")["event"].tolist() == EVENT.tolist()


@pytest.mark.parametrize("status", ["Censor (alive=0; dead=1)", "vital_status", "OS_STATUS"])
def test_a_bare_name_is_a_time_unless_it_holds_a_status(read, status):
    assert read({"OS": TIME, status: EVENT * 1}).to_y("os")["time"].tolist() == TIME.tolist()
    with pytest.raises(ValueError, match="endpoints="):
        read({"OS": EVENT * 1, status: EVENT * 1})


def with_causes(*censored):
    causes = np.resize(["relapse", "2nd Cancer", "death in remission"], 20)
    return {"cr_time": TIME, "cr_event": np.where(EVENT, causes, np.resize(censored, 20))}


@pytest.mark.parametrize("word", ["censor", "Lost to follow-up", "no event", "alive", "0"])
def test_censoring_is_no_cause(read, word):
    y = read(with_causes("censored", word), causes=["cr"]).to_y("cr")
    assert (y["event"] > 0).tolist() == EVENT.tolist()
    assert y.attrs["cause_names"] == {1: "2nd Cancer", 2: "death in remission", 3: "relapse"}


@pytest.mark.parametrize(
    "words", [("alive", "withdrew consent"), ("alive", "End of study"), ("alive", "non-relapse")]
)
def test_a_label_that_may_be_censoring_is_asked_about(read, words):
    with pytest.raises(AmbiguityError) as error:
        read(with_causes(*words), causes=["cr"])
    y = read(with_causes(*words), causes=["cr"], **guess_in(error.value)).to_y("cr")
    assert (y["event"] > 0).tolist() == EVENT.tolist()
    assert (
        len(read(with_causes(*words), causes=["cr"], status_codes={words[1]: 1}).causes["cr"]) == 4
    )


def test_some_label_must_be_censoring(read):
    with pytest.raises(AmbiguityError, match="fine"):
        read(with_causes("fine"), causes=["cr"])
    columns = {"cr_time": TIME, "cr_event": np.where(EVENT, np.arange(20) % 2 + 2, 1)}
    with pytest.raises(AmbiguityError) as error:
        read(columns, causes=["cr"])
    y = read(columns, causes=["cr"], **guess_in(error.value)).to_y("cr")
    assert y["event"].tolist() == np.where(EVENT, columns["cr_event"], 0).tolist()


def test_causes_are_named_by_a_legend_or_a_declaration(read):
    codes = np.where(EVENT, np.arange(20) % 2 + 1, 0)
    expected = {"cr": {1: "relapse", 2: "death"}}
    legend = {"cr_time": TIME, "cr_event (0=censored, 1=relapse, 2=death)": codes}
    assert read(legend, causes=["cr"]).causes == expected
    columns = {"cr_event": {"labels": {"1": "relapse", "2": "death"}}}
    cohort = read({"cr_time": TIME, "cr_event": codes}, causes=["cr"], columns=columns)
    assert (cohort.causes, cohort.to_y("cr")["event"].tolist()) == (expected, codes.tolist())
    table = {"os_time": TIME, "os_event": EVENT, "cod": np.array(["", "AML", "MDS"])[codes]}
    columns = {"cod": {"labels": {"AML": "cancer", "MDS": "cancer"}}}
    assert read(table, causes={"os": "cod"}, columns=columns).causes == {"os": {1: "cancer"}}


@pytest.mark.parametrize(
    "columns",
    [
        {"os_time": np.where(EVENT, TIME, np.nan), "os_event": EVENT * 1},
        {"os_time": np.where(EVENT | (TIME == 24), TIME, np.nan), "os_event": EVENT * 1},
        {"os_time": np.where(EVENT, np.nan, TIME), "os_event": EVENT * 1},
        {"os_time": TIME, "os_event": np.where(EVENT, 1, np.nan)},
    ],
)
def test_losing_one_side_is_an_error(read, columns):
    with pytest.raises(ValueError, match="os_time"):
        read(columns)
    with pytest.raises(ValueError, match="os_time"):
        Cohort({"clinical": AGE}, pd.DataFrame(columns, IDS))


def test_a_blank_status_can_be_declared_and_a_view_cannot_lose_the_censored(read):
    columns = {"os_time": TIME, "os_event": np.where(EVENT, "dead", "")}
    cohort = read(columns, columns={"os_event": {"labels": {"": "censored"}}})
    assert cohort.to_y("os")["event"].tolist() == EVENT.tolist()
    with pytest.raises(ValueError, match="11 of the 11 censored"):
        Cohort({"rna": AGE[EVENT]}, cohort.outcomes).to_xy("os")
    assert len(Cohort({"rna": AGE[::3]}, cohort.outcomes).to_xy("os")[1]) == 7


def test_a_case_cohort_study_assays_few_of_the_censored():
    outcomes = pd.DataFrame(
        {"os_time": np.arange(1000) * 7 % 1000, "os_event": np.arange(1000) < 50}
    )
    rna = pd.DataFrame({"G": np.random.default_rng(0).random(145)})
    with pytest.warns(DroppedPatientsWarning, match="sample_weight"):
        X, y = Cohort({"rna": rna}, outcomes).to_xy("os")
    assert (len(X), y["event"].sum()) == (145, 50)


@pytest.mark.parametrize(
    "time", ["months to relapse, death or last follow-up", "days from relapse to death/censor"]
)
def test_a_time_that_only_mentions_death_is_not_overall_survival(read, time):
    with pytest.raises(ValueError, match="endpoints="):
        read({time: TIME, "vital_status": EVENT * 1})


def test_a_name_with_two_units_states_none(read):
    columns = {"os_time (months, from day 1)": TIME, "os_event": EVENT}
    assert read(columns).time_unit is None
    assert read(columns, time_unit="months").time_unit == "months"


def test_an_entry_in_words_keeps_its_own_unit(read):
    cohort = read({"os_years": TIME, "os_event": EVENT, "os_entry": "2 weeks"})
    assert set(cohort.outcomes["os_entry"]) == {14}
