"""Endpoints as numbers: times in one unit, events, entry times and causes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS, unit_name
from sksurvomics.io.patients._agreement import check_agreement
from sksurvomics.io.patients._endpoints import (
    CAUSE,
    TIME_UNIT,
    Endpoint,
    Named,
    unit_of,
    unused_entries,
)
from sksurvomics.io.patients._statuses import (
    has_cause_codes,
    read_cause_column,
    read_coded_causes,
    read_status,
)
from sksurvomics.io.tables import Reading, Records, is_missing, not_a_number

_DROP = "Correct it, leave it blank, or pass drop_impossible_times=True."
_LONGEST = 125 * DAYS["years"]
_UNIT_IN_CELL = r"(?i)^([\d.,]+) ?(days?|weeks?|months?|years?|[dwmy]|mos?|yrs?)$"


@dataclass
class Outcomes:
    """What a cohort takes from the endpoints' columns."""

    table: pd.DataFrame | None = None
    unit: str | None = None
    causes: dict[str, dict[int, str]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)


def read_outcomes(
    reading: Reading,
    sources: Sequence[tuple[Records, Mapping[str, Endpoint]]],
    others: Sequence[Records],
    *,
    dedicated: bool,
) -> Outcomes:
    """Read each endpoint from the first table that has it. One with a fault is set aside.

    ``others`` are the clinical tables, which may hold a cause of death, or contradict.
    """
    result, units = Outcomes(), {}
    tables: dict[str, pd.DataFrame] = {}
    for records, endpoints in sources:
        for name in (name for name in endpoints if name not in (*tables, *result.refused)):
            try:
                found = _Endpoint(records, name, endpoints[name], others)
            except ValueError as error:
                result.refused[name] = str(error)
                reading.note("dropped", f"Endpoint {name!r}", f"left out. {error}")
                continue
            tables[name], units[name] = found.table, found.unit
            if found.causes is not None:
                result.causes[name] = found.causes
        _note_unused(records, endpoints, dedicated)
    if not tables and result.refused and reading.features is None:
        raise ValueError("\n".join(result.refused.values()))
    for name, columns in (reading.endpoints or {}).items():
        if name.lower() not in (*tables, *result.refused):
            text = f"left out {name!r}, as no table has the columns {listing(columns)}."
            reading.note("dropped", "endpoints=", text)
    if not tables:
        return replace(result, unit=reading.time_unit)
    if unknown := set(reading.cause_columns) - {*tables, *result.refused}:
        raise ValueError(
            f"Unknown endpoint {listing(unknown)} in causes=. Choose from {listing(tables)}."
        )
    # Times stay in the user's own unit, unless some must be converted.
    if reading.portal or "days" in units.values():
        for name, unit in units.items():
            if unit is not None and unit in DAYS:
                tables[name][tables[name].columns.drop("event")] *= DAYS[unit]
                units[name] = "days"
    table = pd.concat([t.add_prefix(f"{name}_") for name, t in tables.items()], axis=1)
    return replace(
        result, table=table, unit=units.popitem()[1] if len({*units.values()}) == 1 else None
    )


def outcome_table(cohort: Cohort) -> pd.DataFrame:
    """Return a cohort's outcomes with their causes and unit, as ``read_outcomes`` reads them."""
    if cohort.origin is not None:
        raise ValueError("These files cannot say which cohort a patient is from. Write each alone.")
    table = cohort.outcomes.copy()
    for name, labels in cohort.causes.items():
        table[CAUSE.format(name)] = table[f"{name}_event"].map(labels)
    if cohort.endpoints and cohort.time_unit:
        table[TIME_UNIT] = cohort.time_unit
    return table


class _Endpoint:
    """One endpoint, read. Every fault of its columns is raised in one error.

    Attributes
    ----------
    table : DataFrame
        ``time``, ``event`` and any ``entry``.
    unit : str or None
    causes : dict of int to str, or None
    """

    def __init__(self, records: Records, name: str, columns: Endpoint, others: Sequence[Records]):
        self._records, self._reading = records, records.table.reading
        self._problems: list[str] = []
        self.causes: dict[int, str] | None = None
        # Xena's survival tables and the TCGA-CDR are a portal's in any folder.
        self._curated = bool(self._reading.portal or {"_PATIENT", "Redaction"} & {*records.cells})
        try:
            event = self._events(name, columns.status, others)
        except ValueError as error:  # the times' faults are reported with it
            event = pd.Series(np.nan, records.cells.index)
            self._problems.append(str(error))
        days = self._days_per_unit(name, columns.time)
        usual = "days" if self._curated and self._reading.portal != "GEO" else None
        self.unit = (self._stated_unit() or usual) if days is None else "days"
        time = self._times(columns.time, days)
        if columns.censored_time:
            time = time.where(event > 0, self._times(columns.censored_time, days))
        self.table = pd.DataFrame({"time": time, "event": event})
        if columns.entry:
            self.table["entry"] = self._entry(columns, days)
        if not self._problems and not self._reading.endpoints:
            self._problems = check_agreement(
                records, name, columns, self.table, self.unit, others, self._curated
            )
        if self._problems:
            raise ValueError("\n".join(self._problems))
        if (column := records.find("redaction")) is not None:  # TCGA withdrew these patients
            redacted = records.column(column).str.lower() == "redacted"
            records.table.note("skipped", f"the outcomes of {redacted.sum()} redacted patient(s).")
            self.table[redacted] = np.nan
        known = self.table.dropna()
        records.table.note(
            "read",
            f"endpoint {name!r} from {listing(columns.columns)}: "
            f"{(known['event'] > 0).sum()} events in {len(known)} patients.",
        )

    def _events(self, name: str, status: str, others: Sequence[Records]) -> pd.Series:
        """Return 0 for the censored, and 1 or the code of its cause for each event."""
        records, coded = self._records, has_cause_codes(self._records, status)
        written = records.find(CAUSE.format(name))
        column = self._reading.cause_columns.get(name, written)
        if column is None and not (coded and self._reading.causes is True):
            return read_status(records, status, name)
        if not column or records.find(column) == status:
            column = written
            event, self.causes = read_coded_causes(records, status)
        elif coded or column == written:
            event, _ = read_coded_causes(records, status)
        else:
            event = read_status(records, status, name)
        if column:
            source = next((table for table in (records, *others) if table.find(column)), None)
            if source is None:
                records.table.fail(f"causes= names the column {column!r}, which no table has.")
            event, self.causes = read_cause_column(source, source.find(column) or column, event)
        return event

    def _times(self, column: str, days: float | pd.Series | None) -> pd.Series:
        """Return a column of times; in days if ``days`` gives the length of its unit."""
        records, cells = self._records, self._records.column(column)
        # The table's other times may show which mark is the decimal one.
        times = [c for named in Named(records.cells.columns).times.values() for c in named]
        number_format = records.number_format(
            [column, *times] if cells.str.contains("[.,]").any() else []
        )
        time, bad = number_format.read(cells)
        if len(bad):
            time, bad = number_format.read(cells.str.replace(_UNIT_IN_CELL, r"\1", regex=True))
        if len(bad) and self._reading.drop_impossible_times:
            self._impossible(bad, "not a number")
        elif len(bad):
            remedy = " Or pass drop_impossible_times=True."
            self._problems.append(records.describe(not_a_number(bad.iloc[0]) + remedy, bad))
        time *= 1 if days is None else days
        too_long = time * DAYS.get(self.unit or "", 0) > _LONGEST
        if too_long.sum() > max(time.count() / 20, 1):
            problem = "it has times of over 125 years, so they cannot be in the unit stated."
            self._problems.append(records.describe(problem, cells[too_long].head(3)))
        else:
            self._impossible(cells[too_long], "over 125 years")
        self._impossible(cells[time < 0], "negative")
        return time.mask((time < 0) | too_long)

    def _entry(self, columns: Endpoint, days: float | pd.Series | None) -> pd.Series:
        if own_unit := unit_of(columns.entry):
            if self.unit is None or self.unit not in DAYS:
                problem = f"it is in {own_unit}, but {columns.time!r} has no unit; see time_unit=."
                self._records.table.fail(problem, column=columns.entry)
            days = DAYS[own_unit] / DAYS[self.unit]
        entry = self._times(columns.entry, days)
        late = entry >= self.table["time"]
        what = "at or after the end of follow-up, so the patient is never at risk"
        self._impossible(self._records.cells[columns.entry][late], what)
        return entry.mask(late)

    def _impossible(self, cells: pd.Series, what: str) -> None:
        """Refuse impossible times, or note that they are left out."""
        if len(cells) and not (self._curated or self._reading.drop_impossible_times):
            problem = f"the time {cells.iloc[0]} of {cells.index[0]!r} is {what}. {_DROP}"
            self._problems.append(self._records.describe(problem, cells))
        elif len(cells):
            text = f"{cells.name!r} is {what}, and is left out, for {listing(cells.index, 100)}."
            self._records.table.note("skipped", text)

    def _stated_unit(self) -> str | None:
        """Return the unit of the times whose columns name none, from the option or the table."""
        stated = {unit_name(self._reading.time_unit)}
        if column := self._records.find(TIME_UNIT):
            stated |= {
                unit_name(c) for c in self._records.column(column).unique() if not is_missing(c)
            }
        if len(units := sorted(unit for unit in stated if unit)) > 1:
            problem = (
                f"the times cannot be in both {' and '.join(units)}. Check it, and time_unit=."
            )
            self._records.table.fail(problem, column=column)
        return units[0] if units else None

    def _days_per_unit(self, name: str, column: str) -> float | pd.Series | None:
        """Return what turns a time into days, if its name, its cells or a column 'OS.unit' say."""
        records, unit = self._records, unit_of(column)
        cells = records.column(column).str.extract(_UNIT_IN_CELL)[1].fillna("")
        if units := records.find(f"{name}_unit", f"{column}_unit"):
            cells = cells.mask(cells == "", records.column(units))
        cells = cells[[not is_missing(cell) for cell in cells]].rename(units or column)
        factors = cells.map(unit_name).map(DAYS)
        if len(odd := cells[factors.isna()]):
            records.fail(f"the unit {odd.iloc[0]!r} is not days, weeks, months or years.", odd)
        if unit is None and len(cells):
            return factors.reindex(records.cells.index).fillna(factors.mode()[0])
        if unit is None:
            return None
        if len(odd := cells[factors != DAYS[unit]]):
            records.fail(f"the unit {odd.iloc[0]!r} contradicts the name {column!r}.", odd)
        if unit != "days":
            records.table.note("read", f"{column!r} is converted from {unit} to days.")
        return DAYS[unit]


def _note_unused(records: Records, endpoints: Mapping[str, Endpoint], dedicated: bool) -> None:
    if unused := unused_entries(records.cells.columns, endpoints.values()):
        text = f"{listing(unused)} is not used as an entry time. Name it like 'os_entry' if it is."
        records.table.note("dropped", text)
    used = {TIME_UNIT, *map(CAUSE.format, endpoints), *(c for e in endpoints.values() for c in e)}
    if (
        dedicated
        and not records.table.reading.portal
        and (rest := records.cells.columns.difference(list(used), sort=False)).size
    ):
        records.table.note("skipped", f"{listing(rest, 10)}; covariates go in the clinical table.")
