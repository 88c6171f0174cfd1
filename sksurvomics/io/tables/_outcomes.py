"""Endpoints: which columns hold them, and what their statuses and units mean."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import ENDPOINTS, name_key
from sksurvomics.core.messages import listing
from sksurvomics.io.tables._cells import NO_NUMBER, NumberFormat, is_missing, not_a_number
from sksurvomics.io.tables._records import Records

DAYS = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "year": 365.25}

_UNIT = "(?P<unit>day|week|month|year)s?"
_TIME = re.compile(f"(?:(?P<name>.+?)_)??(?:time|(?:time_)?(?:in_)?{_UNIT})")
_STATUS = re.compile("(?:(?P<name>.+)_)?(?P<kind>event|status|ind|censored|censorship)")
_LONG_NAMES = {
    "overall_survival": "os",
    "progression_free_survival": "pfs",
    "disease_free_survival": "dfs",
    "disease_specific_survival": "dss",
    "relapse_free_survival": "rfs",
    "recurrence_free_survival": "rfs",
    "event_free_survival": "efs",
}
_GDC_TIMES = ("days_to_death|death_days_to", "days_to_last_follow_?up|last_contact_days_to")
_UNNAMED = "survival"
_FAMILIAR = {*ENDPOINTS, _UNNAMED, "death", "recurrence", "relapse", "progression", "ttp"}

_REVERSED = re.compile("(.*_)?censor(ed|ship)|(is_)?(alive|living|survived)(_status)?")
_FLAGS = dict.fromkeys(["1", "true", "t", "yes", "y"], 1) | dict.fromkeys(
    ["0", "false", "f", "no", "n"], 0
)
_WORDS = dict.fromkeys(
    [
        *("event", "dead", "death", "deceased", "died", "progressed", "progression", "recurred"),
        *("recurrence", "recurred_progressed", "relapse", "relapsed", "dead_with_tumor"),
    ],
    1,
) | dict.fromkeys(
    [
        *("censored", "no_event", "alive", "living", "not_progressed", "no_progression"),
        *("progression_free", "progressionfree", "disease_free", "diseasefree", "not_recurred"),
        *("no_recurrence", "no_relapse", "alive_or_dead_tumor_free"),
    ],
    0,
)


class Endpoint(NamedTuple):
    """The columns of an endpoint. The GDC keeps the censored patients' times apart."""

    time: str
    status: str
    censored_time: str = ""


def name_endpoints(columns: Sequence[str]) -> dict[str, Endpoint]:
    """Pair time and status columns by their names alone."""
    times: dict[str, str] = {}
    statuses: dict[str, str] = {}
    keys = {column: name_key(column) for column in columns}
    for column, key in keys.items():
        for pattern, named in (_TIME, times), (_STATUS, statuses):
            if match := pattern.fullmatch(key):
                name = match["name"] or _UNNAMED
                name = _LONG_NAMES.get(name, name)
                if name not in named or key in (f"{name}_time", f"{name}_event"):
                    named[name] = column
    # 'OS' is the status beside 'OS.time', and the time beside '_OS_IND'.
    for column, key in keys.items():
        name = _LONG_NAMES.get(key, key)
        if (name in times) != (name in statuses):
            (statuses if name in times else times)[name] = column
    if "vital" in statuses and (name := next((n for n in ("os", _UNNAMED) if n in times), None)):
        statuses.setdefault(name, statuses["vital"])
    found = {name: Endpoint(times[name], statuses[name]) for name in times if name in statuses}
    death, last = (next((c for c in keys if re.fullmatch(p, keys[c])), "") for p in _GDC_TIMES)
    if death and last and "vital" in statuses:
        found.setdefault("os", Endpoint(death, statuses["vital"], last))
    return found


def find_endpoints(records: Records, *, dedicated: bool = False) -> dict[str, Endpoint]:
    """Return a table's endpoints. Only a ``dedicated`` outcome table must have one."""
    table, stated = records.table, records.table.reading.endpoints
    if stated:
        found = {}
        for name, pair in stated.items():
            time, status = map(records.find, pair)
            if time and status:
                found[name.lower()] = Endpoint(time, status)
            elif dedicated:
                table.fail(f"endpoints= names {listing(pair)}; it has {listing(table.header, 20)}.")
        return found
    paired = name_endpoints(records.cells.columns)
    # 'smoking_years' and 'smoking_status' pair up too, but are no endpoint.
    found = {
        name: pair
        for name, pair in paired.items()
        if name in _FAMILIAR
        or name_key(pair.status).endswith("event")
        or records.column(pair.status).str.match("[01]:").any()
    }
    if dedicated and not (found := found or paired):
        table.fail(
            "it needs a pair of columns such as 'os_time' and 'os_event', but has "
            f"{listing(table.header, 10)}. Rename them, or pass "
            "endpoints={'os': ('time column', 'status column')}."
        )
    return found


def read_outcomes(
    records: Records, endpoints: dict[str, Endpoint], *, portal: bool = False
) -> pd.DataFrame:
    """Return ``<endpoint>_time`` and ``<endpoint>_event`` columns.

    A ``portal``'s file is not the user's to correct, so a negative time there becomes unknown.
    """
    number_format = records.number_format([pair.time for pair in endpoints.values()])
    columns, in_days = {}, True
    for name, pair in endpoints.items():
        event = _status(records, pair.status)
        time = _time(records, pair.time, number_format, portal)
        if pair.censored_time:
            time = time.where(event == 1, _time(records, pair.censored_time, number_format, portal))
        days = _days_per_unit(records, name, pair.time)
        in_days &= portal or days is not None
        columns[f"{name}_time"] = time * (1 if days is None else days)
        columns[f"{name}_event"] = event
        known = columns[f"{name}_time"].notna() & event.notna()
        records.table.note(
            "read",
            f"endpoint {name!r} from {pair.time!r} and {pair.status!r}: "
            f"{event[known].sum():.0f} events in {known.sum()} rows.",
        )
    outcomes = pd.DataFrame(columns)
    records.table.reading.time_unit = "days" if in_days else None
    if (column := records.find("redaction")) is not None:  # TCGA withdrew these patients
        redacted = records.column(column).str.lower() == "redacted"
        records.table.note("skipped", f"the outcomes of {redacted.sum()} redacted patient(s).")
        outcomes[redacted] = np.nan
    return outcomes


def _time(records: Records, column: str, number_format: NumberFormat, portal: bool) -> pd.Series:
    time, bad = records.numbers(column, number_format)
    if len(bad):
        records.fail(not_a_number(bad.iloc[0]), bad)
    if len(negative := records.cells[column][time < 0]):
        if not portal:
            problem = f"the time {negative.iloc[0]} is negative. Correct it or leave it blank."
            records.fail(problem, negative)
        records.table.note("skipped", f"{len(negative)} negative time(s) in {column!r}.")
    return time.mask(time < 0)


def _days_per_unit(records: Records, name: str, column: str) -> float | pd.Series | None:
    """Return what turns a time into days, if its name or a column such as 'OS.unit' says."""
    if match := re.search(f"(^|_){_UNIT}($|_to)", name_key(column)):
        if match["unit"] != "day":
            records.table.note("read", f"{column!r} is converted from {match['unit']}s to days.")
        return DAYS[match["unit"]]
    if (units := records.find(f"{name}_unit") or records.find(f"{column}_unit")) is None:
        return None
    cells = records.column(units)
    factors = cells.str.lower().str.rstrip("s").map(DAYS)
    if len(odd := cells[factors.isna() & ~cells.map(is_missing)]):
        records.fail(f"the unit {odd.iloc[0]!r} is not days, weeks, months or years.", odd)
    return factors.fillna(factors.mode().get(0, 1.0))


def _status(records: Records, column: str) -> pd.Series:
    cells = records.column(column)
    codes = {_code(str(code)): v for code, v in (records.table.reading.status_codes or {}).items()}
    found = {cell: _code(cell) for cell in cells.unique() if not is_missing(cell, NO_NUMBER)}
    flags = _FLAGS
    if _REVERSED.fullmatch(name_key(column)):
        flags = {flag: 1 - value for flag, value in _FLAGS.items()}
    meanings = flags | _WORDS
    # Codes for a column of 1s and 2s must not turn round the 0s and 1s of its neighbour.
    if "0" not in found.values() or "0" in codes:
        meanings |= codes
    else:
        meanings = codes | meanings
    if unknown := [cell for cell, code in found.items() if code not in meanings]:
        records.fail(
            f"the status {unknown[0]!r} is neither 1 (event) nor 0 (censored); the column holds "
            f"{listing(sorted(found), 8)}. Recode it, or say what each code means, as in "
            "status_codes={'1': 0, '2': 1}.",
            cells[cells.isin(unknown)],
        )
    return cells.map({cell: meanings[code] for cell, code in found.items()}).astype(np.float64)


def _code(cell: str) -> str:
    """Return a status as '1' for '1.0' and '1:DECEASED', and as 'dead' for 'Dead.'."""
    if match := re.fullmatch(r"([01]) ?:(.*)", cell):
        # '1:LIVING' contradicts itself, and so is left for the user to settle.
        agrees = _WORDS.get(name_key(match[2].lower())) != 1 - int(match[1])
        return match[1] if agrees else cell
    if match := re.fullmatch(r"(-?\d+)([.,]0*)?([eE]\+?0+)?", cell):
        return match[1]
    return cell if re.search(r"\d", cell) else name_key(cell.lower())
