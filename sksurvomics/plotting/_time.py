"""Time axes. Data stay in the outcome's unit; only the labels turn days into years."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.plotting._style import TEXT, fit_name, mpl, set_labels, text_width

_YEAR = 365.25


def check_max_time(max_time: float | None) -> None:
    """Refuse an axis that would end at or before 0."""
    if max_time is not None and not 0 < max_time < np.inf:
        raise ValueError(f"max_time must be a positive time in y's unit; got {max_time!r}.")


def shown_unit(unit: str | None, longest: float) -> tuple[str | None, float]:
    """Return the unit to print, and its length in the outcome's unit."""
    if unit is not None and unit.lower() == "days" and longest >= 2 * _YEAR:
        return "years", _YEAR
    return unit, 1.0


def time_text(time: float, unit: str | None, longest: float) -> str:
    """Name a time, such as ``2.4 years``."""
    unit, size = shown_unit(unit, longest)
    number = f"{time:,g}" if size == 1 else f"{round(time / size, 1 if time > size / 2 else 2):g}"
    if unit is None:
        return f"time {number}"
    return f"{number} {unit.removesuffix('s') if number == '1' else unit}"


def survival_axes(ax: Any, end: float, unit: str | None, inches: float, y: str) -> NDArray[Any]:
    """Set up time against a probability, and return the times of the ticks."""
    unit, size = shown_unit(unit, end)
    end = end or 1.0
    room = max(text_width(f"{end / size:,.0f}") + 0.12, 0.42)
    locator = mpl("ticker").MaxNLocator(max(int(inches / room), 2), steps=[1, 2, 3, 4, 5, 10])
    ticks = locator.tick_values(0, end / size)
    ticks = ticks[(ticks >= 0) & (ticks * size <= end * 1.001)]
    ax.set_xticks(ticks * size, [f"{tick:,g}" for tick in ticks], **TEXT)
    ax.set(xlim=(-0.02 * end, 1.01 * end), ylim=(0, 1.02), yticks=np.linspace(0, 1, 6))
    set_labels(ax, f"Time ({fit_name(unit, 1.5)})" if unit else "Time", y)
    return ticks * size
