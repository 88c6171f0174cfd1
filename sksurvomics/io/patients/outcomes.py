"""Endpoints as numbers: times in one unit, events, entry times and causes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import ENDPOINTS, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import choices, relabelled
from sksurvomics.core.tables import check_losses
from sksurvomics.core.units import DAYS, conversion, unit_name
from sksurvomics.core.views import label
from sksurvomics.io.options import Reading, joined_options
from sksurvomics.io.patients.endpoints import (
    CAUSE,
    TIME_UNIT,
    Endpoint,
    Named,
    as_option,
    find_endpoints,
    guess_endpoints,
    unit_of,
    unused_entries,
)
from sksurvomics.io.patients.statuses import UNNAMED, Status, split_by_cause
from sksurvomics.io.tables.cells import NumberFormat, not_a_number
from sksurvomics.io.tables.records import Records, filled

_DROP = "With drop_impossible_times=True, such a patient's outcome is unknown."
_LONGEST = 125 * DAYS["years"]
_UNIT_IN_CELL = r"(?i)^([\d.,]+) ?(days?|weeks?|months?|years?|[dwmy]|mos?|yrs?)$"
_MONTH_LENGTHS = 0.02  # a month may have been taken as 30 days, and a year as 365


def read_outcomes(
    reading: Reading, sources: Sequence[Records], others: Sequence[Records], dedicated: bool
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a cohort's ``outcomes``, ``time_unit`` and ``causes``, and the faulty endpoints.

    Each endpoint comes from the first table that has it. ``others`` are the clinical tables, which
    may hold a cause of death, or contradict.
    """
    read: dict[str, _Endpoint] = {}
    for records in sources:
        endpoints = find_endpoints(records, dedicated=dedicated)
        read |= {n: _Endpoint(records, n, endpoints, others) for n in endpoints if n not in read}
        _note_unused(records, endpoints, dedicated)
    faulty = {name: endpoint for name, endpoint in read.items() if endpoint.problems}
    sound = {name: endpoint for name, endpoint in read.items() if name not in faulty}
    if faulty and not sound and not len(reading.features):
        problems = [problem for endpoint in read.values() for problem in endpoint.problems]
        raise reading.ask("\n".join(problems), joined_options(*(e.guess for e in read.values())))
    refused = {n: str(reading.ask("\n".join(e.problems), e.guess)) for n, e in faulty.items()}
    columns = {name: endpoint.columns for name, endpoint in read.items()}
    refused |= _unpaired(reading, sources, columns, dedicated)
    for problem in dict.fromkeys(refused.values()):
        which = listing(name for name in refused if refused[name] == problem)
        reading.note("dropped", f"Endpoint {which}", f"left out. {problem}")
    if not sound:
        return {"time_unit": reading.time_unit}, refused
    if unknown := set(reading.cause_columns) - {*read, *refused}:
        raise ValueError(f"Unknown endpoint {listing(unknown)} in causes=. {choices('', sound)}")
    # For a draft. Declared endpoints are not checked, nor are others sought: any doubt stays open.
    if not refused and UNNAMED not in columns:
        reading.understood |= as_option(columns)
    elif not (reading.endpoints or any("endpoints" in guess for _, guess in reading.questions)):
        names = {"os" if n == UNNAMED and "os" not in columns else n: c for n, c in columns.items()}
        reading.questions.append(("Are these right? 'os' is overall survival.", as_option(names)))
    if timeless := [endpoint.table["time"] for endpoint in sound.values() if not endpoint.unit]:
        reading.questions.append(("The times have no unit.", _unit_guess(pd.concat(timeless))))
    # Times stay in the user's own unit, unless some must be converted.
    to_days = reading.portal or any(endpoint.unit == "days" for endpoint in sound.values())
    tables, units = [], set()
    for name, endpoint in sound.items():
        table, factor = endpoint.table, conversion(endpoint.unit, "days") if to_days else None
        table[table.columns.drop("event")] *= factor or 1
        tables.append(table.add_prefix(f"{name}_"))
        units.add("days" if factor else endpoint.unit)
    causes = {name: e.causes for name, e in sound.items() if e.causes is not None}
    unit = units.pop() if len(units) == 1 else None
    return {"outcomes": pd.concat(tables, axis=1), "time_unit": unit, "causes": causes}, refused


def _unpaired(
    reading: Reading, sources: Sequence[Records], found: dict[str, Endpoint], dedicated: bool
) -> dict[str, str]:
    """Say why each endpoint that is declared, or that a table seems to hold, was not found."""
    refused = {}
    for name, wanted in reading.endpoints.items():
        if name.lower() not in found:
            offered = [column for records in sources for column in records.cells.columns]
            hint = choices(next((c for c in wanted if c not in offered), ""), offered)
            problem = f"endpoints=: no table has the columns {listing(wanted)}. {hint}"
            refused[name.lower()] = ValueError(problem)
    for records in [] if reading.endpoints else sources:
        guesses, candidates = guess_endpoints(records, found, dedicated)
        if guesses or (dedicated and not found):
            guess = as_option(found | guesses) if guesses else {}
            unitless = [e.time for e in guesses.values() if not unit_of(e.time)]
            if unitless and not reading.time_unit:
                guess |= _unit_guess(_numbers(records, unitless[0]))
            for name, columns in guesses.items():
                status = Status(records, columns.status, name)
                guess = joined_options(guess, _label_guess(records, columns, status))
            problem = (
                f"{records.table.name}: an endpoint needs a pair of columns such as 'os_time' and "
                f"'os_event', or their names in endpoints=. {candidates}"
            )
            refused |= dict.fromkeys(guesses or ["os"], reading.ask(problem, guess))
    if dedicated and not found:
        raise next(iter(refused.values()))
    return {name: str(error) for name, error in refused.items()}


def _label_guess(
    records: Records, columns: Endpoint, status: Status, has_causes: bool = False
) -> dict[str, Any]:
    """Guess what the unknown labels of a status mean."""
    held = status.labels
    labels = dict.fromkeys(sorted(status.unknown.unique()), "censored" if has_causes else "")
    if labels and len(held) == 2 and not has_causes:
        # 2 is the event in R's coding. Otherwise, events tend to come sooner.
        times = _numbers(records, columns.time).groupby(status.cells).median()
        first = held[1] if held == ["1", "2"] else times[held].fillna(0).idxmin()
        labels = {cell: "event" if cell == first else "censored" for cell in held}
    return {"columns": {columns.status: {"labels": labels}}} if labels else {}


def _unit_guess(times: pd.Series) -> dict[str, str]:
    """Guess the unit in which follow-up lasts a usual time."""
    longest = times.max()
    return {"time_unit": "days" if longest > 400 else "months" if longest > 30 else "years"}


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
    """One endpoint, read.

    Attributes
    ----------
    table : DataFrame
        ``time``, ``event`` and any ``entry``.
    unit : str or None
    causes : dict of int to str, or None
    problems : list of str
        Every fault of its columns, so that one edit can mend them.
    guess : dict
        The options that would settle them.
    """

    def __init__(
        self,
        records: Records,
        name: str,
        endpoints: Mapping[str, Endpoint],
        others: Sequence[Records],
    ):
        self._records, self._reading = records, records.table.reading
        self._name, self.columns = name, endpoints[name]
        self.problems: list[str] = []
        self.guess: dict[str, Any] = {}
        self.causes: dict[int, str] | None = None
        # Xena's survival tables and the TCGA-CDR are a portal's in any folder.
        self._is_tcga = not {"_PATIENT", "Redaction"}.isdisjoint(records.cells)
        self._curated = self._is_tcga or bool(self._reading.portal)
        try:
            self._read(others)
            if not self.problems and not self._reading.endpoints:
                for table in [records, *(t for t in others if t.table is not records.table)]:
                    self._check_agreement(table, endpoints)
            if not self.problems:
                check_losses(self.table, listing(self.columns.columns))
        except ValueError as error:
            self.problems.append(str(error))
        if self.problems:
            return
        if (column := records.find("redaction")) is not None:  # TCGA withdrew these patients
            redacted = records.column(column).str.lower() == "redacted"
            records.table.note("skipped", f"the outcomes of {redacted.sum()} redacted patient(s).")
            self.table[redacted] = np.nan
        known = self.table.dropna()
        records.table.note(
            "read",
            f"endpoint {name!r} from {listing(self.columns.columns)}: "
            f"{(known['event'] > 0).sum()} events in {len(known)} patients.",
        )

    def _refuse(self, problem: str, cells: pd.Series, **guess: Any) -> None:
        self.problems.append(self._records.describe(problem, cells))
        self.guess = joined_options(self.guess, guess)

    def _read(self, others: Sequence[Records]) -> None:
        columns = self.columns
        days = self._days_per_unit(columns.time)
        is_xenas = self._is_tcga or (self._reading.portal == "Xena" and "." in columns.time)
        usual = "days" if is_xenas else None
        self.unit = (self._stated_unit() or usual) if days is None else "days"
        event = self._events(others)
        time = self._times(columns.time, days)
        if last_seen := columns.censored_time:
            time = time.where(event > 0, self._other_times(last_seen, days))
        self.table = pd.DataFrame({"time": time, "event": event})
        if columns.entry:
            entry = self._other_times(columns.entry, days)
            what = "at or after the end of follow-up, so the patient is never at risk"
            self._impossible(self._records.cells[columns.entry][entry >= time], what)
            self.table["entry"] = entry.mask(entry >= time)

    def _events(self, others: Sequence[Records]) -> pd.Series:
        """Return 0 for the censored, and 1 or the code of its cause for each event."""
        records, name, own = self._records, self._name, self.columns.status
        written = records.find(CAUSE.format(name))
        column = self._reading.cause_columns.get(name, written)
        numbers = set(_numbers(records, own).dropna())
        is_coded = 0 in numbers and max(numbers) > 1 and "cnsr" not in own.lower()
        if column is not None and (not column or records.find(column) == own):
            has_causes, column = True, written
        else:
            has_causes = bool(written or (is_coded and (column or self._reading.causes is True)))
        status = Status(records, own, name, has_causes)
        if len(status.unknown):
            self._refuse_status(status, has_causes, is_coded)
            return status.event
        event = status.event
        if has_causes:
            event, self.causes = status.causes()
        if column:
            source = next((table for table in (records, *others) if table.find(column)), None)
            if source is None:
                records.table.fail(f"causes= names the column {column!r}, which no table has.")
            event, self.causes = split_by_cause(source, source.find(column) or column, event)
        return event

    def _refuse_status(self, status: Status, has_causes: bool, is_coded: bool) -> None:
        """Name the labels that cannot be read with certainty, and guess what they mean."""
        unknown, held = status.unknown, status.labels
        guess = _label_guess(self._records, self.columns, status, has_causes)
        if is_coded and not has_causes and max(map(len, held)) == 1 and held[-1] < "9":
            guess = {"causes": {self._name: self.columns.status}}
        self._refuse(
            f"the status {unknown.iloc[0]!r} is not certain to be "
            f"{'a cause' if has_causes else 'an event'}, or censored; the column holds "
            f"{listing(held, 8)}. Say what each label means, or use status_codes= for all "
            f"statuses. Competing causes need causes=[{self._name!r}].",
            unknown[:1] if len(unknown) > len(status.cells) / 10 > 2 else unknown,
            **guess,
        )

    def _times(self, column: str, days: float | pd.Series | None) -> pd.Series:
        """Return a column of times; in days if ``days`` gives the length of its unit."""
        records, cells = self._records, self._records.column(column)
        if labels := self._reading.declared(column).get("labels"):
            cells = relabelled(cells, labels).fillna("").map(label)
        # The table's other times may show which mark is the decimal one.
        times = [c for named in Named(records.cells.columns).times.values() for c in named]
        has_marks = any(mark in "".join(cells) for mark in ".,")
        number_format = records.number_format([column, *times] if has_marks else [])
        time, bad = number_format.read(cells)
        if len(bad):
            time, bad = number_format.read(cells.str.replace(_UNIT_IN_CELL, r"\1", regex=True))
        if len(bad) and not self._reading.drop_impossible_times:
            self._refuse(f"{not_a_number(bad.iloc[0])} {_DROP}", bad, drop_impossible_times=True)
        else:
            self._impossible(bad, "not a number")
        time *= 1 if days is None else days
        too_long = time * DAYS.get(self.unit or "", 0) > _LONGEST
        if too_long.sum() > max(time.count() / 20, 1):
            problem = "it has times of over 125 years, so they cannot be in the unit stated."
            self._refuse(problem, cells[too_long].head(3))
        else:
            self._impossible(cells[too_long], "over 125 years")
        self._impossible(cells[time < 0], "negative")
        return time.mask((time < 0) | too_long)

    def _other_times(self, column: str, days: float | pd.Series | None) -> pd.Series:
        """Return further times, which are in the unit of the first unless they have their own."""
        if (own := self._days_per_unit(column)) is None:
            return self._times(column, days)
        if self.unit not in DAYS:
            problem = f"it states its unit, but {self.columns.time!r} has no time_unit=."
            self._records.table.fail(problem, column=column)
        return self._times(column, own / DAYS[self.unit])

    def _impossible(self, cells: pd.Series, what: str) -> None:
        """Refuse impossible times, or note that they are left out."""
        if len(cells) and not (self._curated or self._reading.drop_impossible_times):
            problem = f"the time {cells.iloc[0]} of {cells.index[0]!r} is {what}. Correct it."
            self._refuse(f"{problem} {_DROP}", cells, drop_impossible_times=True)
        elif len(cells):
            text = f"{cells.name!r} is {what}, and is left out, for {listing(cells.index, 100)}."
            self._records.table.note("skipped", text)

    def _stated_unit(self) -> str | None:
        """Return the unit of the times whose columns name none, from the option or the table."""
        column = self._records.find(TIME_UNIT)
        stated = {
            self._reading.time_unit,
            *(filled(self._records.column(column)) if column else ()),
        }
        if len(units := sorted(filter(None, set(map(unit_name, stated))))) > 1:
            problem = f"the times cannot be in both {' and '.join(units)}. See time_unit=."
            self._records.table.fail(problem, column=column)
        return units[0] if units else None

    def _days_per_unit(self, column: str) -> float | pd.Series | None:
        """Return what turns a time into days, if its name, its cells or a column 'OS.unit' say."""
        records, unit = self._records, unit_of(column)
        times = filled(records.column(column))
        worded = times[[cell[-1].isalpha() for cell in times]]
        cells = worded.str.extract(_UNIT_IN_CELL)[1].reindex(times.index).fillna("")
        if units := records.find(f"{self._name}_unit", f"{column}_unit"):
            cells = cells.mask(cells == "", records.column(units))
        cells = filled(cells).rename(units or column)
        factors = cells.map(unit_name).map(DAYS)
        if len(odd := cells[factors.isna()]):
            records.fail(f"the unit {odd.iloc[0]!r} is not days, weeks, months or years.", odd)
        if unit is not None:
            if len(odd := cells[factors != DAYS[unit]]):
                records.fail(f"the unit {odd.iloc[0]!r} contradicts the name {column!r}.", odd)
            if unit != "days":
                records.table.note("read", f"{column!r} is converted from {unit} to days.")
            return DAYS[unit]
        if factors.nunique() < 2:
            return factors.iloc[0] if len(factors) else None
        if len(bare := times.drop(cells.index)):
            records.fail(f"the time {bare.iloc[0]!r} has no unit, unlike the others.", bare)
        return factors.reindex(records.cells.index)

    def _check_agreement(self, table: Records, endpoints: Mapping[str, Endpoint]) -> None:
        """Refuse the contradictions that the user must settle, and note those that a rule settles.

        A portal's own endpoint outranks its other columns, and an outcome table the other tables.
        But nothing settles a status that is reversed for most patients, or a time beside it that
        is in another unit.
        """
        beside = table is self._records
        for column, ours, differs, is_same in self._rivals(table):
            if not differs.any():
                continue
            wrong, mostly = table.column(column)[differs.index[differs]], differs.mean() > 0.5
            is_reversed = mostly and ours == self.columns.status and not unit_of(column)
            if is_reversed or (is_same and beside and (mostly or not self._curated)):
                problem = (
                    f"it contradicts {ours!r} for {len(wrong)} of {len(differs)} patients. "
                    "Correct one, or say which columns count with endpoints=."
                )
                self.problems.append(table.describe(problem, wrong))
                self.guess |= as_option(endpoints)
            else:
                table.table.note(
                    "dropped",
                    f"{column!r} contradicts {ours!r} of {self._records.table.name}, which is "
                    f"used, for {len(wrong)} patient(s): {listing(wrong.index, 20)}.",
                )

    def _rivals(self, table: Records) -> Iterator[tuple[str, str, pd.Series, bool]]:
        """Yield each other column, ours, where they differ, and whether the endpoint is the same.

        A vital status beside a plain 'time' need not be of the same endpoint, and days to death
        may run from another origin.
        """
        name, ours = self._name, self.columns
        named = Named(c for c in table.cells.columns if not (table is self._records and c in ours))
        event = self.table["event"].reindex(table.cells.index).clip(upper=1)
        time = self.table["time"].reindex(table.cells.index)[event.notna()]
        is_death = name == "os" or (name == UNNAMED and "surv" in ours.time.lower())
        statuses = dict.fromkeys(named.vital if name in ("os", UNNAMED) else (), is_death)
        statuses |= dict.fromkeys(named.flags(name), True)
        if name == "os" and set(named.times).isdisjoint({*ENDPOINTS, UNNAMED} - {"os"}):
            statuses |= {c: True for c in named.statuses[UNNAMED] if name_key(c) != "status"}
        for column, is_same in statuses.items():
            theirs = Status(table, column, name)
            both = theirs.event.notna() & event.notna()
            if len(theirs.unknown) <= both.sum() / 2:  # otherwise it is in a coding of its own
                yield column, ours.status, (theirs.event != event)[both], is_same
        for column in named.times[name]:
            yield column, ours.time, _differs(table, column, time, self.unit), True
        for column in named.death_times if is_death else ():
            yield column, ours.time, _differs(table, column, time[event == 1], self.unit), False
            # A time of death is a status too.
            yield column, ours.status, _numbers(table, column)[event == 0] > 0, False
        if ours.censored_time and ours.time in table.cells:
            yield ours.time, ours.status, _numbers(table, ours.time)[event == 0] > 0, True


def _note_unused(records: Records, endpoints: Mapping[str, Endpoint], dedicated: bool) -> None:
    if unused := unused_entries(records.cells.columns, endpoints.values()):
        text = f"{listing(unused)} is not used as an entry time. Name it like 'os_entry' if it is."
        records.table.note("dropped", text)
    used = {TIME_UNIT, *map(CAUSE.format, endpoints), *(c for e in endpoints.values() for c in e)}
    rest = records.cells.columns.difference(list(used), sort=False)
    if len(rest) and dedicated and not records.table.reading.portal:
        records.table.note("skipped", f"{listing(rest, 10)}; covariates go in the clinical table.")


def _numbers(table: Records, column: str) -> pd.Series:
    cells = table.column(column)
    return NumberFormat("," if "," in "".join(cells) else ".").read(cells)[0]


def _differs(table: Records, column: str, time: pd.Series, unit: str | None) -> pd.Series:
    """Mark where a column is not our time, allowing for rounding and for any unstated unit."""
    theirs = _numbers(table, column).reindex(time.index)
    both = (theirs >= 0) & time.notna()
    theirs, time = theirs[both], time[both]
    decimals = table.column(column).str.extract(r"[.,](\d*[1-9])")[0].str.len().max()
    step = 10.0 ** -np.nan_to_num(decimals)
    own = unit_of(column)
    guesses = [
        (time * ours - theirs * days).abs() > step * days + ours + _MONTH_LENGTHS * time * ours
        for ours in ([DAYS[unit]] if unit in DAYS and unit else DAYS.values())
        for days in ([DAYS[own]] if own else DAYS.values())
    ]
    return min(guesses, key=pd.Series.sum)
