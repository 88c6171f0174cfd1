"""Which columns of a table speak of which endpoint, to judge by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from sksurvomics.core.leaks import ENDPOINTS, is_follow_up, name_key, outcome_names
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.io.patients.statuses import UNNAMED, Status, legend_of, words_of
from sksurvomics.io.tables.cells import is_missing, is_number
from sksurvomics.io.tables.records import Records

# The columns in which a written cohort keeps its unit, and the names of an endpoint's causes.
TIME_UNIT, CAUSE = "time_unit", "{}_competing_cause"

_SHORT = {*ENDPOINTS, "drfs", "lrfs"}
_FAMILIAR = {*_SHORT, UNNAMED, "death", "recurrence", "relapse", "progression", "ttp"}
_PHRASES = {
    "overall": "os",
    "progression_free": "pfs",
    "disease_free": "dfs",
    "disease_specific_survival": "dss",
    "cancer_specific_survival": "dss",
    "distant_metastasis_free": "dmfs",
    "metastasis_free": "mfs",
    "relapse_free": "rfs",
    "recurrence_free": "rfs",
    "event_free_survival": "efs",
    "follow_up": "followup",
    "fu": "followup",
    "last_followup": "followup",
}
_UNITS = {*DAYS, "day", "week", "month", "year", "mo", "mos", "yr", "yrs", "wk", "wks"}
_TIME_WORDS = {"time", "delay", "duration"}
_DOUBTFUL = {"censoring", "censor", "cens"}
_STATUS_WORDS = {"event", "status", "ind", "censored", "censorship", "cnsr", *_DOUBTFUL}
_FILLERS = {"entry", "in", "is", "even", "demographic", "diagnoses"}
_VITAL = {"vital", "dead", "died", "deceased", "death", "alive"}
_LAST_SEEN = {"censor", "censoring", "last", "contact", "followup"}
_CODES = {"0", "1", "2", "true", "false"}
_BRACKETS = re.compile(r"\([^()]*\)")


class Endpoint(NamedTuple):
    """The columns of an endpoint. Blank names stand for columns that it lacks."""

    time: str
    status: str
    entry: str = ""
    censored_time: str = ""  # the GDC keeps the censored patients' times apart

    @property
    def columns(self) -> list[str]:
        """Every column that belongs to the endpoint."""
        return [column for column in self if column]


def as_option(endpoints: Mapping[str, Endpoint]) -> dict[str, Any]:
    """Return endpoints as a user would declare them."""
    declared = {}
    for name, (time, status, entry, censored_time) in endpoints.items():
        times = [time, censored_time] if censored_time else time
        declared[name] = [times, status, entry] if entry else [times, status]
    return {"endpoints": declared}


def unit_of(column: str) -> str | None:
    """Return the unit that a column's name states, as ``OS_MONTHS`` and ``days_to_death`` do."""
    # In '5_year_os_time', the year is no unit; nor is it in a column 'year', of the calendar.
    words = ["", *name_key(column).split("_")]
    named = (word for before, word in pairwise(words) if not before[-1:].isdigit())
    units = {unit_name(word) for word in named if word in _UNITS}
    return units.pop() if len(units) == 1 and words != ["", "year"] else None


@lru_cache(maxsize=4096)
def _parse(column: str) -> tuple[str, str]:
    """Return whether a column is an "entry", a "time", a "status" or "" of these, and of what."""
    key = f"_{name_key(_BRACKETS.sub(' ', column))}_"
    for phrase, short in _PHRASES.items():
        key = key.replace(f"_{phrase}_", f"_{short}_")
    words = key.strip("_").split("_")
    if legend := legend_of(column):
        words = [*takewhile(lambda word: word not in legend, words), "status"]
    if len(words) == 2 and words[1] in _SHORT:  # 't.dmfs' and 'e.dmfs'
        words[0] = {"t": "time", "e": "event"}.get(words[0], words[0])
    has_unit = unit_of(column) is not None
    others = set(words) - {*_UNITS, *_TIME_WORDS, "os", "to", "before", "until", "or", "death"}
    if has_unit and "death" in words and others and others <= _LAST_SEEN:
        return "time", "os"  # 'days before death/censor'
    name = [w for w in words if w not in (*_TIME_WORDS, *_STATUS_WORDS, *_FILLERS)]
    name = [w for w in name if not (has_unit and w in _UNITS)]
    if name and name[0] in _SHORT:
        name = [word for word in name if word not in ("survival", "followup")]
    if "entry" in words:
        role = "entry"
    elif has_unit or _TIME_WORDS.intersection(words):
        role = "time"
    else:
        role = "status" if _STATUS_WORDS.intersection(words) else ""
    return role, "_".join(name) or UNNAMED


class Named:
    """A table's columns by the endpoint that each names. A ``bare`` one is just like ``OS``."""

    def __init__(self, columns: Iterable[str]):
        roles = {
            role: defaultdict[str, list[str]](list) for role in ("time", "status", "entry", "")
        }
        for column in columns:
            role, name = _parse(column)
            roles[role][name].append(column)
        self.times, self.statuses, self.entries, self.bare = roles.values()
        self.vital = self.flags(*_VITAL)
        self.death_times = self._with_unit("to_death", "death_to")
        self.last_contacts = self._with_unit("to_followup", "last_contact_to")
        if not self.flags("death"):  # or 'death_months' would be an endpoint's own time
            self.death_times += self._with_unit("death")

    def flags(self, *names: str) -> list[str]:
        """Return the columns that may be a status of one of these names."""
        return [
            c for name in names for role in (self.statuses, self.bare) for c in role.get(name, [])
        ]

    def _with_unit(self, *names: str) -> list[str]:
        return [c for name in names for c in self.times.get(name, []) if unit_of(c)]


def name_endpoints(columns: Iterable[str]) -> dict[str, Endpoint]:
    """Pair time and status columns by their names alone. One like 'censor' is the last resort."""
    columns = list(columns)
    plain = [c for c in columns if legend_of(c) or _DOUBTFUL.isdisjoint(words_of(c))]
    return _paired(columns) | _paired(plain)


def _paired(columns: list[str]) -> dict[str, Endpoint]:
    named = Named(columns)
    times, statuses = dict(named.times), dict(named.statuses)
    unnamed = named.statuses.get(UNNAMED, [])
    for name, bare in named.bare.items():
        # 'OS' is the status beside 'OS.time', and the time beside '_OS_IND' or 'Censor'.
        if name in times:
            statuses.setdefault(name, bare)
        elif name in statuses and name != UNNAMED:
            times[name] = bare
    if not {"os", UNNAMED}.intersection(times):
        if "followup" in times:
            name = "os" if named.vital or "os" in statuses else UNNAMED
            times[name] = times.pop("followup")
            if "followup" in statuses:
                statuses.setdefault(name, statuses.pop("followup"))
        elif bare := named.bare.get("os") or named.bare.get(UNNAMED, []):
            times["os" if "os" in named.bare else UNNAMED] = bare
    if name := next((name for name in ("os", UNNAMED) if name in times), ""):
        # A plain 'status' could be that of another endpoint, if there is one.
        alone = _FAMILIAR.intersection([*times, *named.bare]) - _VITAL == {name}
        plain = [c for c in unnamed if alone or ("survival" in c.lower() and UNNAMED not in times)]
        if spare := named.vital or plain:
            statuses.setdefault(name, spare)
    for name in {"rfs", "dfs"}.intersection(times):
        if relapse := named.flags("recurrence", "relapse"):
            statuses.setdefault(name, relapse)
    found = {
        name: Endpoint(_best(times[name]), _best(statuses[name]), _best(named.entries[name]))
        for name in times
        if name in statuses
    }
    if named.death_times and named.vital and named.last_contacts:
        choices = named.death_times, named.vital, named.entries["os"], named.last_contacts
        found.setdefault("os", Endpoint(*map(_best, choices)))
    # The oldest of Xena's tables have overall survival only under these names.
    if not found and {"_TIME_TO_EVENT", "_EVENT"} <= set(columns):
        found["os"] = Endpoint("_TIME_TO_EVENT", "_EVENT")
    return found


def _best(columns: Iterable[str]) -> str:
    """Prefer our own names, then finer units. The order of the columns never decides."""

    def preference(column: str) -> tuple[bool, bool, float, str]:
        key, days = name_key(column), DAYS.get(unit_of(column) or "", 0)
        return not key.endswith(("_time", "_event", "_status")), "cens" in key, days, key

    return min(columns, key=preference, default="")


def find_endpoints(records: Records, *, dedicated: bool = False) -> dict[str, Endpoint]:
    """Return the endpoints of a table, which may be ``dedicated`` to them: declared, or named."""
    if stated := records.table.reading.endpoints:
        found = {}
        for name, (times, status, *entry) in stated.items():
            time, *censored_time = [times] if isinstance(times, str) else times
            if all(map(records.find, [time, status, *entry, *censored_time])):
                columns = time, status, *(entry or [f"{name}_entry"]), *censored_time[:1]
                found[name.lower()] = Endpoint(*(records.find(c) or "" for c in columns))
        return found
    paired = name_endpoints(records.cells.columns)
    for name, endpoint in list(paired.items()):
        # An 'OS' that holds only codes or words is a second status, and no time.
        if _parse(endpoint.time)[0] != "time":
            cells = records.column(endpoint.time).unique()
            if not any(
                is_number(cell) and cell.lower().removesuffix(".0") not in _CODES for cell in cells
            ):
                del paired[name]
    # 'smoking_years' and 'smoking_status' pair up too, but are no endpoint.
    found = {
        name: endpoint
        for name, endpoint in paired.items()
        if name in _FAMILIAR
        or name_key(_BRACKETS.sub("", endpoint.status)).endswith("event")
        or records.column(endpoint.status).str.startswith(("0:", "1:")).any()
    }
    return found or (paired if dedicated else {})


def guess_endpoints(
    records: Records, found: Mapping[str, Endpoint], dedicated: bool
) -> tuple[dict[str, Endpoint], str]:
    """Return a guess at the endpoints whose columns did not pair, and the candidates in words."""
    cells = records.cells.loc[:, ~records.cells.columns.duplicated()]
    cells = cells.drop(columns=[c for e in found.values() for c in e.columns], errors="ignore")
    outcomes = outcome_names(cells.columns, (), genes=False)
    times, statuses = {}, {}
    for column in cells:
        (role, name), labels = _parse(column), cells[column].unique()
        labels = [cell for cell in labels[:50] if not is_missing(cell)]
        is_later = dedicated or name in _FAMILIAR or is_follow_up(column) or column in outcomes
        are_numbers = sum(is_number(cell.split()[0]) for cell in labels) > max(2, 0.8 * len(labels))
        if is_later and are_numbers and role in ("time", "") and "age" not in words_of(column):
            times[column] = cells[column].nunique()
        elif 0 < len(labels) <= 6 and (is_later or _VITAL.intersection(words_of(str(labels)))):
            statuses[column] = labels
    guesses: dict[str, Endpoint] = {}
    # A time that names its endpoint comes first, then one that names a unit, then the finest.
    for time in sorted(
        times, key=lambda c: (_parse(c)[1] not in _SHORT, not _parse(c)[0], -times[c])
    ):
        name = _kind(time)
        alike = [column for column in statuses if (_kind(column) == "os") == (name == "os")]
        if name != "os" and not alike:
            alike = [column for column in statuses if _parse(column)[1] not in _FAMILIAR | _VITAL]
        alike.sort(key=lambda c: (_kind(c) != name, len(Status(records, c, name).unknown)))
        # Other tables have much follow-up beside their endpoints, but a series has little else.
        is_wanted = _parse(time)[1] in _SHORT or not found or records.table.reading.portal == "GEO"
        if alike and is_wanted and name not in found and not (name == "os" and UNNAMED in found):
            guesses.setdefault(name, Endpoint(time, alike[0]))
    shown = ", ".join(f"{column!r} ({listing(held, 4)})" for column, held in statuses.items())
    return guesses, f"Times: {listing(times, 10) or 'none'}. Statuses: {shown or 'none'}."


def _kind(column: str) -> str:
    """Guess the endpoint that a column speaks of."""
    if (name := _parse(column)[1]) in _SHORT:
        return name
    stems = {"progress": "pfs", "metasta": "dmfs", "relaps": "rfs", "recur": "rfs"}
    return next((name for stem, name in stems.items() if stem in column.lower()), "os")


def unused_entries(columns: Iterable[str], endpoints: Iterable[Endpoint]) -> list[str]:
    """Return the columns named like an entry time that belong to no endpoint."""
    used = {endpoint.entry for endpoint in endpoints}
    entries = Named(columns).entries
    return [c for name in entries if name in _FAMILIAR for c in entries[name] if c not in used]
