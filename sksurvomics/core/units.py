"""Units of time: their names, conversion between them, and times typed with a unit."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

#: A time, or several: numbers in the outcome's unit, or text with a unit, such as ``"5y"``.
Times: TypeAlias = Any

#: The length of each unit, in days.
DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}

_SPELLINGS = {
    spelling: unit
    for unit, short in zip(DAYS, ("d", "w wk wks", "m mo mos", "y yr yrs"), strict=True)
    for spelling in (unit, unit[:-1], *short.split())
}
_ROUND_HORIZONS = {"years": [(1, 3, 5), (1, 2, 3)], "months": [(6, 12, 24), (3, 6, 12), (1, 3, 6)]}


def unit_name(unit: str | None) -> str | None:
    """Return ``"months"`` for ``"Month"`` or ``"m"``, and so on. Other text is only a label."""
    return None if unit is None else _SPELLINGS.get(unit.strip().lower(), unit)


def conversion(source: str | None, target: str | None) -> float | None:
    """Return the factor that turns times in one unit into another; None if it is not known."""
    source, target = unit_name(source), unit_name(target)
    if source in DAYS and target in DAYS:
        return DAYS[source] / DAYS[target]
    return 1.0 if source is not None and source == target else None


def parse_time(time: str | float, unit: str | None) -> float:
    """Return ``"5y"`` or ``"60 months"`` in ``unit``. A bare number is in ``unit`` already."""
    number, typed = time, ""
    if isinstance(time, str) and (match := re.fullmatch(r"(.*?[\d.])\s*([a-zA-Z]+)\s*", time)):
        number, typed = match.groups()
    try:
        value = float(number)
    except (TypeError, ValueError):
        value = math.nan
    if not 0 <= value < math.inf or (typed and unit_name(typed) not in DAYS):
        raise ValueError(
            f"{time!r} is not a time. Give a number of 0 or more, with d, w, m or y after it for "
            "days, weeks, months or years, as in 5y."
        )
    if (factor := conversion(typed, unit) if typed else 1.0) is None:
        raise ValueError(
            f"{time!r} cannot be converted, as the unit of the outcome is not known. Give a bare "
            "number in the outcome's own unit, or name that unit with time_unit=."
        )
    return value * factor


def parse_times(times: Times, unit: str | None) -> NDArray[np.float64]:
    """Return one time or several as a vector, each read as by :func:`parse_time`."""
    import numpy as np  # not before: the command line checks its arguments without it

    values = np.atleast_1d(np.asarray(times))
    if values.ndim != 1 or not values.size:
        raise ValueError(f"Give one or more times, in a flat list; got {times!r:.60}.")
    if values.dtype.kind in "iuf" and (np.isfinite(values) & (values >= 0)).all():
        return values.astype(np.float64)
    return np.array([parse_time(time, unit) for time in values.tolist()])


def round_horizons(unit: str | None, last: float) -> list[float] | None:
    """Return 1, 3 and 5 years in ``unit``, or shorter round times that end by ``last``.

    Returns None if the unit is not known, or no such times fit.
    """
    for name, choices in _ROUND_HORIZONS.items():
        factor = conversion(name, unit)
        for times in choices:
            if factor is not None and times[-1] * factor <= last:
                return [time * factor for time in times]
    return None


def describe_time(time: float, unit: str | None) -> str:
    """Name a time in the largest unit in which it is whole: ``5 years``, ``400 days``."""
    if (unit := unit_name(unit)) is None:
        return f"time {time:g}"
    for name in ("years", "months"):
        count = time * (conversion(unit, name) or math.nan)
        # 365 and 1825 days are what people type for 1 and 5 years.
        if 0.99 <= count <= min(time, 120) and math.isclose(count, round(count), rel_tol=1e-3):
            time, unit = round(count), name
            break
    return f"{time:,g} {unit[:-1] if time == 1 and unit in DAYS else unit}"
