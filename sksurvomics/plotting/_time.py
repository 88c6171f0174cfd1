"""Time axes. Data stay in the outcome's unit; only the labels turn days into years."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.units import DAYS, parse_time, unit_name
from sksurvomics.plotting._labels import fit_name
from sksurvomics.plotting._style import TEXT, limit_ticks, mpl, text_width

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axis_end(max_time: float | str | None, unit: str | None, last: float) -> float:
    """Return where a time axis ends: at ``max_time`` if it is given, or else at ``last``."""
    if max_time is None:
        return float(last) or 1.0
    end = parse_time(max_time, unit) if isinstance(max_time, str) else max_time
    if not 0 < end < np.inf:
        raise ValueError(f"max_time must be a positive time in y's unit; got {max_time!r}.")
    return end


def time_axis(ax: "Axes", end: float, unit: str | None, inches: float) -> NDArray[np.float64]:
    """Set up the horizontal axis from time 0 to ``end``, and return the times of the ticks."""
    unit, size, steps = unit_name(unit), 1.0, [1.0, 2, 3, 4, 5, 10]
    if unit == "days" and end >= 2 * DAYS["years"]:
        unit, size = "years", DAYS["years"]
    room = max(text_width(f"{end / size:,.0f}") + 0.12, 0.42)
    n_ticks = max(int(inches / room), 2)
    if unit == "months" and end > 10 * n_ticks:
        steps = [1.2, 2.4, 3.6, 4.8, 6]  # whole years
    ticks = mpl("ticker").MaxNLocator(n_ticks, steps=steps).tick_values(0, end / size)
    ticks = ticks[(ticks >= 0) & (ticks * size <= end * 1.001)]
    ax.set_xticks(ticks * size, [f"{tick:,g}" for tick in ticks], **TEXT)
    ax.set_xlim(-0.02 * end, 1.01 * end)
    ax.set_xlabel(f"Time ({fit_name(unit, 1.5)})" if unit else "Time", **TEXT)
    return ticks * size


def probability_axis(ax: "Axes", label: str, highest: float = 1) -> None:
    """Set up the vertical axis from 0 to a round probability."""
    ax.set_ylim(0, 1.02 * np.clip(np.ceil(highest * 10) / 10, 0.1, 1))
    limit_ticks(ax.yaxis, 6)
    ax.set_ylabel(label, **TEXT)
