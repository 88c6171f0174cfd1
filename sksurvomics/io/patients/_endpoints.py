"""Which columns of a table speak of which endpoint, to judge by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sksurvomics.core.leaks import ENDPOINTS, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.io.tables import Records

UNNAMED = "survival"  # the endpoint of a plain 'time' and 'status'
# The columns in which a written cohort keeps its unit, and the labels of an endpoint's causes.
TIME_UNIT, CAUSE = "time_unit", "{}_competing_cause"

_UNIT = "days?|weeks?|months?|years?|mos?|yrs?"
_SPAN = f"time|(?:time_)?(?:in_)?(?:{_UNIT})"
_TIME = re.compile(f"(?:(?P<name>.+?)_)??(?:{_SPAN})")
_ENTRY = re.compile(f"(?:(?P<name>.+?)_)?entry(?:_(?:{_SPAN}))?")
_STATUS = re.compile("(?:(?P<name>.+)_)?(?:event|status|ind|censored|censorship)")
_VITAL = re.compile("(is_)?(vital_status|dead|died|deceased|death|alive)(_(status|event))?")
_DEATH_TIME = re.compile("days_to_death|death_days_to")
_LAST_CONTACT = re.compile("days_to_last_follow_?up|last_contact_days_to")
_SHORT = "|".join([*ENDPOINTS, "drfs", "lrfs"])
# Other spellings of a name, rewritten in turn. Most are those of GEO's submitters.
_SPELLINGS = {
    "_(demographic|diagnoses)$": "",
    r"_1_event_0_censor\w*": "_event",
    "overall(_survival)?": "os",
    "progression_free(_survival)?": "pfs",
    "disease_free(_survival)?": "dfs",
    "(disease|cancer)_specific_survival": "dss",
    "distant_metastasis_free(_survival)?": "dmfs",
    "metastasis_free(_survival)?": "mfs",
    "(relapse|recurrence)_free(_survival)?": "rfs",
    "event_free_survival": "efs",
    "^(last_)?(follow_?up|fu)(?=_|$)": "follow_up",
    f"^({_SHORT})_(delay|duration|(event?|follow_?up)_time)": r"\1_time",
    f"^t_({_SHORT})$": r"\1_time",
    f"^e_({_SHORT})$": r"\1_event",
    f"^(time|event|status|{_UNIT})_({_SHORT}|survival|follow_?up)$": r"\2_\1",
    f"^({_UNIT})_(to|before|until)_death_(or_)?(censor|last).*": r"os_\1",
}
_FAMILIAR = {*_SHORT.split("|"), UNNAMED, "death", "recurrence", "relapse", "progression", "ttp"}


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


def unit_of(column: str) -> str | None:
    """Return the unit that a column's name states, as ``OS_MONTHS`` and ``days_to_death`` do."""
    # In '5_year_os_time', the year is no unit.
    units = re.findall(rf"(?:^|(?<!\d)_)({_UNIT})(?=$|_)", name_key(column))
    return unit_name(units[-1]) if units else None


def _plain(column: str) -> str:
    """Return a column's name in our own spelling, without remarks in brackets."""
    key = name_key(re.sub(r"\([^()]*\)", lambda remark: f" {unit_of(remark[0]) or ''}", column))
    for pattern, plain in _SPELLINGS.items():
        key = re.sub(pattern, plain, key)
    return key


class Named:
    """A table's columns of times, statuses and entry times, each by the endpoint that it names."""

    def __init__(self, columns: Iterable[str]):
        self.times, self.statuses, self.entries = (
            defaultdict[str, list[str]](list) for _ in range(3)
        )
        self.keys = {column: _plain(column) for column in columns}
        roles = (_ENTRY, self.entries), (_TIME, self.times), (_STATUS, self.statuses)
        for column, key in self.keys.items():
            for pattern, named in roles:
                if match := pattern.fullmatch(key):
                    named[match["name"] or UNNAMED].append(column)
                    break
        # 'OS' is the status beside 'OS.time', and the time beside '_OS_IND'.
        for column, key in self.keys.items():
            if (key in self.times) != (key in self.statuses):
                (self.statuses if key in self.times else self.times)[key].append(column)
        self.vital, self.death_times = self.like(_VITAL), self.like(_DEATH_TIME)

    def like(self, pattern: str | re.Pattern[str]) -> list[str]:
        """Return the columns whose plain names match."""
        return [column for column, key in self.keys.items() if re.fullmatch(pattern, key)]


def name_endpoints(columns: Iterable[str]) -> dict[str, Endpoint]:
    """Pair time and status columns by their names alone."""
    named = Named(columns)
    times, statuses = dict(named.times), dict(named.statuses)
    if "follow_up" in times and not {"os", UNNAMED} & set(times):
        name = "os" if named.vital or "os" in statuses else UNNAMED
        times[name] = times.pop("follow_up")
        if "follow_up" in statuses:
            statuses.setdefault(name, statuses.pop("follow_up"))
    if name := next((name for name in ("os", UNNAMED) if name in times), ""):
        plain = named.like("survival_(status|event)") if UNNAMED not in times else []
        if spare := named.vital or plain or (named.like("status|event") if len(times) == 1 else []):
            statuses.setdefault(name, spare)
    for name in {"rfs", "dfs"}.intersection(times):
        if relapse := named.like("(recurrence|relapse)(_(status|event))?"):
            statuses.setdefault(name, relapse)
    found = {
        name: Endpoint(_best(times[name]), _best(statuses[name]), _best(named.entries[name]))
        for name in times
        if name in statuses
    }
    if named.death_times and named.vital and (last := named.like(_LAST_CONTACT)):
        choices = named.death_times, named.vital, named.entries["os"], last
        found.setdefault("os", Endpoint(*map(_best, choices)))
    # The oldest of Xena's tables have overall survival only under these names.
    if not found and {"_TIME_TO_EVENT", "_EVENT"} <= set(named.keys):
        found["os"] = Endpoint("_TIME_TO_EVENT", "_EVENT")
    return found


def _best(columns: Iterable[str]) -> str:
    return min(columns, key=_preference, default="")


def _preference(column: str) -> tuple[bool, float, str]:
    """Sort our own names first, then finer units. The order of the columns never decides."""
    key = name_key(column)
    return not key.endswith(("_time", "_event", "_status")), DAYS.get(unit_of(column) or "", 0), key


def find_endpoints(records: Records, *, dedicated: bool = False) -> dict[str, Endpoint]:
    """Return a table's endpoints. Only a ``dedicated`` outcome table must have one."""
    table, stated = records.table, records.table.reading.endpoints
    if stated:
        found = {}
        for name, names in stated.items():
            columns = [records.find(column) or "" for column in names]
            if all(columns):
                entry = records.find(f"{name}_entry") or ""
                found[name.lower()] = Endpoint(*[*columns, entry][:3])
            elif dedicated:
                table.fail(
                    f"endpoints= names {listing(names)}; it has {listing(table.header, 20)}."
                )
        return found
    paired = name_endpoints(records.cells.columns)
    # 'smoking_years' and 'smoking_status' pair up too, but are no endpoint.
    found = {
        name: endpoint
        for name, endpoint in paired.items()
        if name in _FAMILIAR
        or _plain(endpoint.status).endswith("event")
        or records.column(endpoint.status).str.match("[01]:").any()
    }
    if dedicated and not (found := found or paired):
        table.fail(
            "it needs a pair of columns such as 'os_time' and 'os_event', but has "
            f"{listing(table.header, 10)}. Rename them, or pass "
            "endpoints={'os': ('time column', 'status column')}."
        )
    return found


def unused_entries(columns: Iterable[str], endpoints: Iterable[Endpoint]) -> list[str]:
    """Return the columns named like an entry time that belong to no endpoint."""
    used = {endpoint.entry for endpoint in endpoints}
    entries = Named(columns).entries
    return [c for name in entries if name in _FAMILIAR for c in entries[name] if c not in used]
