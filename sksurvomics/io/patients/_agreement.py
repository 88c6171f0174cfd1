"""Checks of an endpoint against the other columns that speak of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core.messages import listing
from sksurvomics.core.units import DAYS
from sksurvomics.io.patients._endpoints import UNNAMED, Endpoint, Named, unit_of
from sksurvomics.io.patients._statuses import decode_status
from sksurvomics.io.tables import NumberFormat, Records

_MONTH_LENGTHS = 0.02  # a month may have been taken as 30 days, and a year as 365


class _Rival(NamedTuple):
    """Another column about an endpoint, and where it differs from ours."""

    column: str
    ours: str
    differs: pd.Series
    #: Whether it names the same endpoint. A vital status beside a plain 'time' does not, and
    #: days to death may run from another origin.
    certain: bool
    is_status: bool = False


def check_agreement(
    records: Records,
    name: str,
    endpoint: Endpoint,
    found: pd.DataFrame,
    unit: str | None,
    others: Sequence[Records],
    curated: bool,
) -> list[str]:
    """Return the contradictions that the user must settle, and note those that a rule settles.

    ``found`` holds the endpoint's ``time`` and ``event``. A ``curated`` table's own endpoint
    outranks its other columns, and an outcome table outranks the ``others``. But nothing settles
    a status that is reversed for most patients, or a time beside it that is in another unit.
    """
    problems = []
    for table in [records, *(other for other in others if other.table is not records.table)]:
        beside = table is records
        named = Named(c for c in table.cells.columns if not (beside and c in endpoint))
        for rival in _rivals(table, named, name, endpoint, found.reindex(table.cells.index), unit):
            if not rival.differs.any():
                continue
            wrong = table.column(rival.column)[rival.differs.index[rival.differs]]
            mostly = rival.differs.mean() > 0.5
            if (rival.is_status and mostly) or (
                rival.certain and beside and (mostly or not curated)
            ):
                problem = (
                    f"it contradicts {rival.ours!r} for {len(wrong)} of {len(rival.differs)} "
                    "patients. Correct one, or say which columns count with "
                    f"endpoints={{{name!r}: (time, status)}}."
                )
                problems.append(table.describe(problem, wrong))
            else:
                table.table.note(
                    "dropped",
                    f"{rival.column!r} contradicts {rival.ours!r} of {records.table.name}, which "
                    f"is used, for {len(wrong)} patient(s): {listing(wrong.index, 20)}.",
                )
    return problems


def _rivals(
    table: Records,
    named: Named,
    name: str,
    endpoint: Endpoint,
    found: pd.DataFrame,
    unit: str | None,
) -> Iterator[_Rival]:
    event = found["event"].clip(upper=1)
    time = found["time"][event.notna()]
    is_death = name == "os" or (name == UNNAMED and "surv" in endpoint.time.lower())
    bare = named.like(name)  # 'OS' may be either; what is no status is passed over below
    statuses = dict.fromkeys(named.vital if name in ("os", UNNAMED) else (), is_death)
    statuses |= dict.fromkeys([*named.statuses[name], *bare], True)
    if name == "os" and not set(named.times) - {"os", "follow_up"}:
        statuses |= dict.fromkeys(named.like("censor(ed|ship)|event"), True)
    for column, certain in statuses.items():
        values, unknown = decode_status(table, column, name)
        both = values.notna() & event.notna()
        if len(unknown) <= both.sum() / 2:  # otherwise it is in a coding of its own
            yield _Rival(column, endpoint.status, (values != event)[both], certain, is_status=True)
    for column in (column for column in named.times[name] if column not in bare):
        yield _Rival(column, endpoint.time, _differs(table, column, time, unit), True)
    if is_death:
        for column in named.death_times:
            yield _Rival(
                column, endpoint.time, _differs(table, column, time[event == 1], unit), False
            )
        # A time of death is a status too.
        for column in named.death_times + [endpoint.time] * bool(endpoint.censored_time):
            if column in table.cells:
                has_died = _numbers(table, column)[event == 0] > 0
                yield _Rival(column, endpoint.status, has_died, column == endpoint.time)


def _numbers(table: Records, column: str) -> pd.Series:
    cells = table.column(column)
    return NumberFormat("," if cells.str.contains(",").any() else ".").read(cells)[0]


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
