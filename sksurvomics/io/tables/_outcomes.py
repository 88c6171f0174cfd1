"""Endpoints as numbers: times in one unit, events, entry times and causes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.io.tables._cells import is_missing, not_a_number
from sksurvomics.io.tables._endpoints import (
    CAUSE,
    TIME_UNIT,
    Endpoint,
    time_columns,
    unit_of,
    unused_entries,
)
from sksurvomics.io.tables._records import Records
from sksurvomics.io.tables._statuses import (
    has_cause_codes,
    read_cause_column,
    read_coded_causes,
    read_status,
)

_DROP = "Correct it, leave it blank, or pass drop_impossible_times=True."


def read_outcomes(
    records: Records,
    endpoints: Mapping[str, Endpoint],
    others: Sequence[Records] = (),
    *,
    portal: bool = False,
) -> pd.DataFrame:
    """Return the columns of ``Cohort.outcomes``, and note the unit, causes and refusals.

    ``others`` are further tables about the same IDs, which may hold a cause of death. A
    ``portal``'s times are days unless they say otherwise, and its impossible ones are unknown.
    """
    table, reading = records.table, records.table.reading
    usual = _stated_unit(records) or ("days" if portal else None)
    columns: dict[str, pd.Series] = {}
    units = {}
    for name, endpoint in endpoints.items():
        try:
            found, units[name] = _read_endpoint(records, name, endpoint, others, usual, portal)
        except ValueError as error:
            reading.refused[name] = str(error)
        else:
            columns |= {f"{name}_{field}": values for field, values in found.items()}
    outcomes = pd.DataFrame(columns, records.cells.index)
    # Times stay in the user's own unit, unless some must be converted.
    if portal or "days" in units.values():
        for name, unit in units.items():
            if unit is not None and unit in DAYS:
                outcomes[list(outcomes.filter([f"{name}_time", f"{name}_entry"]))] *= DAYS[unit]
                units[name] = "days"
    if units:
        reading.outcome_unit = next(iter(units.values())) if len({*units.values()}) == 1 else None
    if unused := unused_entries(records.cells.columns, endpoints.values()):
        text = f"{listing(unused)} is not used as an entry time. Name it like 'os_entry' if it is."
        table.note("dropped", text)
    if (column := records.find("redaction")) is not None:  # TCGA withdrew these patients
        redacted = records.column(column).str.lower() == "redacted"
        table.note("skipped", f"the outcomes of {redacted.sum()} redacted patient(s).")
        outcomes[redacted] = np.nan
    return outcomes


def outcome_table(cohort: Cohort) -> pd.DataFrame:
    """Return a cohort's outcomes with their causes and unit, as ``read_outcomes`` reads them."""
    table = cohort.outcomes.copy()
    for name, labels in cohort.causes.items():
        table[CAUSE.format(name)] = table[f"{name}_event"].map(labels)
    if cohort.endpoints and cohort.time_unit:
        table[TIME_UNIT] = cohort.time_unit
    return table


def _read_endpoint(
    records: Records,
    name: str,
    endpoint: Endpoint,
    others: Sequence[Records],
    usual: str | None,
    portal: bool,
) -> tuple[dict[str, pd.Series], str | None]:
    """Return an endpoint's ``time``, ``event`` and any ``entry``, and the unit of its times."""
    drop = portal or records.table.reading.drop_impossible_times
    problems: list[str] = []
    try:
        event = _events(records, name, endpoint.status, others)
    except ValueError as error:  # the times' faults are reported with it
        event = pd.Series(np.nan, records.cells.index)
        problems.append(str(error))
    days = _days_per_unit(records, name, endpoint.time)
    unit = usual if days is None else "days"
    days = 1.0 if days is None else days
    time = _times(records, endpoint.time, drop, problems) * days
    if endpoint.censored_time:
        time = time.where(event > 0, _times(records, endpoint.censored_time, drop, problems))
    found = {"time": time, "event": event}
    if endpoint.entry:
        if own_unit := unit_of(endpoint.entry):
            if unit not in DAYS:
                problem = f"it is in {own_unit}, but {endpoint.time!r} has no unit; see time_unit=."
                records.table.fail(problem, column=endpoint.entry)
            days = DAYS[own_unit] / DAYS[unit]
        entry = _times(records, endpoint.entry, drop, problems) * days
        late = records.cells[endpoint.entry][entry >= time]
        what = "at or after the end of follow-up, so the patient is never at risk"
        _impossible(records, late, what, drop, problems)
        found["entry"] = entry.mask(entry >= time)
    if problems:
        raise ValueError("\n".join(problems))
    known = time.notna() & event.notna()
    records.table.note(
        "read",
        f"endpoint {name!r} from {listing(endpoint.columns)}: "
        f"{(event[known] > 0).sum()} events in {known.sum()} rows.",
    )
    return found, unit


def _events(records: Records, name: str, status: str, others: Sequence[Records]) -> pd.Series:
    """Return 0 for the censored, and 1 or the code of its cause for each event."""
    reading = records.table.reading
    written = records.find(CAUSE.format(name))
    column = reading.cause_columns.get(name, written)
    coded = has_cause_codes(records, status)
    if column is None and not (coded and reading.causes is True):
        return read_status(records, status, name)
    if not column or records.find(column) == status:
        column = written
        event, reading.cause_labels[name] = read_coded_causes(records, status)
    elif coded or column == written:
        event, _ = read_coded_causes(records, status)
    else:
        event = read_status(records, status, name)
    if column:
        source = next((table for table in (records, *others) if table.find(column)), None)
        if source is None:
            records.table.fail(f"causes= names the column {column!r}, which no table has.")
        found = source.find(column) or column
        event, reading.cause_labels[name] = read_cause_column(source, found, event)
    return event


def _times(records: Records, column: str, drop: bool, problems: list[str]) -> pd.Series:
    """Return a column of times, and add its faults to ``problems``."""
    # The table's other times may show which mark is the decimal one.
    number_format = records.number_format([column, *time_columns(records.cells.columns)])
    time, bad = records.numbers(column, number_format)
    if len(bad) and records.table.reading.drop_impossible_times:
        _impossible(records, bad, "not a number", True, problems)
    elif len(bad):
        problems.append(records.describe(not_a_number(bad.iloc[0]), bad))
    _impossible(records, records.cells[column][time < 0], "negative", drop, problems)
    return time.mask(time < 0)


def _impossible(
    records: Records, cells: pd.Series, what: str, drop: bool, problems: list[str]
) -> None:
    """Note times that are left out, or add them to ``problems``."""
    if len(cells) and not drop:
        problem = f"the time {cells.iloc[0]} of {cells.index[0]!r} is {what}. {_DROP}"
        problems.append(records.describe(problem, cells))
    elif len(cells):
        text = f"{cells.name!r} is {what}, and is left out, for {listing(cells.index, 100)}."
        records.table.note("skipped", text)


def _stated_unit(records: Records) -> str | None:
    """Return the unit of the times whose columns name none, from the option or the table."""
    stated = {unit_name(records.table.reading.time_unit)}
    if column := records.find(TIME_UNIT):
        stated |= {unit_name(cell) for cell in records.column(column) if not is_missing(cell)}
    if len(units := sorted(unit for unit in stated if unit)) > 1:
        problem = f"the times cannot be in both {' and '.join(units)}. Check it, and time_unit=."
        records.table.fail(problem, column=column)
    return units[0] if units else None


def _days_per_unit(records: Records, name: str, column: str) -> float | pd.Series | None:
    """Return what turns a time into days, if its name or a column such as 'OS.unit' says."""
    if unit := unit_of(column):
        if unit != "days":
            records.table.note("read", f"{column!r} is converted from {unit} to days.")
        return DAYS[unit]
    if (units := records.find(f"{name}_unit") or records.find(f"{column}_unit")) is None:
        return None
    cells = records.column(units)
    factors = cells.map(unit_name).map(DAYS)
    if len(odd := cells[factors.isna() & ~cells.map(is_missing)]):
        records.fail(f"the unit {odd.iloc[0]!r} is not days, weeks, months or years.", odd)
    return factors.fillna(factors.mode().get(0, 1.0))
