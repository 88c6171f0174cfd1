"""Which columns of a table speak of which endpoint, to judge by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sksurvomics.core.leaks import ENDPOINTS, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.io.tables._records import Records

UNNAMED = "survival"  # the endpoint of a plain 'time' and 'status'
# The columns in which a written cohort keeps its unit, and the labels of an endpoint's causes.
TIME_UNIT, CAUSE = "time_unit", "{}_competing_cause"

_UNIT = "days?|weeks?|months?|years?|mos?|yrs?"
_SPAN = f"time|(?:time_)?(?:in_)?(?:{_UNIT})"
_TIME = re.compile(f"(?:(?P<name>.+?)_)??(?:{_SPAN})")
_ENTRY = re.compile(f"(?:(?P<name>.+?)_)?entry(?:_(?:{_SPAN}))?")
_STATUS = re.compile("(?:(?P<name>.+)_)?(?:event|status|ind|censored|censorship)")
_LONG_NAMES = {
    "overall_survival": "os",
    "progression_free_survival": "pfs",
    "disease_free_survival": "dfs",
    "disease_specific_survival": "dss",
    "relapse_free_survival": "rfs",
    "recurrence_free_survival": "rfs",
    "event_free_survival": "efs",
}
_DEATH_TIME = re.compile("days_to_death|death_days_to")
_LAST_CONTACT = re.compile("days_to_last_follow_?up|last_contact_days_to")
_FAMILIAR = {*ENDPOINTS, UNNAMED, "death", "recurrence", "relapse", "progression", "ttp"}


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
    match = re.search(f"(?:^|_)({_UNIT})(?:$|_to)", name_key(column))
    return unit_name(match[1]) if match else None


def name_endpoints(columns: Iterable[str]) -> dict[str, Endpoint]:
    """Pair time and status columns by their names alone."""
    times, statuses, entries = (defaultdict[str, list[str]](list) for _ in range(3))
    keys = {column: name_key(column) for column in columns}
    for column, key in keys.items():
        for pattern, named in (_ENTRY, entries), (_TIME, times), (_STATUS, statuses):
            if match := pattern.fullmatch(key):
                name = match["name"] or UNNAMED
                named[_LONG_NAMES.get(name, name)].append(column)
                break
    # 'OS' is the status beside 'OS.time', and the time beside '_OS_IND'.
    for column, key in keys.items():
        name = _LONG_NAMES.get(key, key)
        if (name in times) != (name in statuses):
            (statuses if name in times else times)[name].append(column)
    vital = statuses.get("vital")
    if vital and (name := next((n for n in ("os", UNNAMED) if n in times), None)):
        statuses.setdefault(name, vital)
    found = {
        name: Endpoint(
            *(min(c[name], key=_preference, default="") for c in (times, statuses, entries))
        )
        for name in list(times)
        if name in statuses
    }
    death, last = (
        next((c for c in keys if p.fullmatch(keys[c])), "") for p in (_DEATH_TIME, _LAST_CONTACT)
    )
    if death and last and vital:
        entry = min(entries["os"], key=_preference, default="")
        found.setdefault("os", Endpoint(death, vital[0], entry, last))
    return found


def _preference(column: str) -> tuple[bool, float, str]:
    """Sort our own names first, then finer units. The order of the columns never decides."""
    key = name_key(column)
    return not key.endswith(("_time", "_event")), DAYS.get(unit_of(column) or "", 0), key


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
        or name_key(endpoint.status).endswith("event")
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
    matches = ((column, _ENTRY.fullmatch(name_key(column))) for column in columns)
    return [
        column
        for column, match in matches
        if match and (match["name"] or UNNAMED) in _FAMILIAR and column not in used
    ]


def time_columns(columns: Iterable[str]) -> list[str]:
    """Return the columns that are named like a time."""
    return [column for column in columns if _TIME.fullmatch(name_key(column))]
