"""Effects that change over time."""

from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.checks import check_count
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import feature_names, fit_name, fit_names
from sksurvomics.plotting._style import BLUE, REFERENCE, Legend, ratio_ticks, set_labels
from sksurvomics.plotting._time import axis_end, time_axis

_PANEL = 1.7  # inches


def plot_time_effects(
    effects: pd.DataFrame,
    n: int = 12,
    *,
    time_unit: str | None = None,
    max_time: float | str | None = None,
    ax: Place = None,
) -> Display:
    """Draw how the hazard ratio of each view and clinical column changes over follow-up.

    A ratio is per standard deviation of that term's share of the risk, so it is above 1 for a
    protective column too, and below 1 where an effect has reversed. All panels have one scale, and
    a flat line means proportional hazards.

    Parameters
    ----------
    effects : DataFrame
        A row per term and period: ``term``, ``start``, ``end`` and ``log_hazard_ratio``.
        ``ci_lower`` and ``ci_upper``, on the log scale too, are shaded if they are there.
    n : int, default=12
        How many terms to draw, of those with the largest effects.
    time_unit, max_time, ax
        As in :func:`plot_kaplan_meier`. The unit is ``effects.attrs["time_unit"]`` by default.

    Returns
    -------
    Display
        ``axes_`` and ``artists_`` are keyed by term.
    """
    check_frame(effects, ["term", "start", "end", "log_hazard_ratio"], "the effects by period")
    check_count(n, "n")
    unit = time_unit or effects.attrs.get("time_unit")
    # A last period with no end gets half the length of those before it.
    last = effects.end.where(np.isfinite(effects.end), 1.5 * effects.start).max()
    end = axis_end(max_time, unit, last)
    data = effects[effects.start < end].sort_values("start", kind="stable")
    size = data.log_hazard_ratio.abs().groupby(data.term, sort=False, observed=True).max()
    terms = size.sort_values(ascending=False, kind="stable").index[:n]
    data = data[data.term.isin(terms)]
    shown = np.append(data.filter(["log_hazard_ratio", "ci_lower", "ci_upper"]), [-0.05, 0.05])
    low, high = np.nanmin(shown), np.nanmax(shown)
    limits = np.exp([low - 0.08 * (high - low), high + 0.08 * (high - low)])

    canvas = Canvas(ax, COLUMN if len(terms) <= 2 else PAGE)
    n_columns = max(min(len(terms), int(canvas.width / _PANEL)), 1)
    room = canvas.width / n_columns - 0.5
    heading = "Hazard ratio per standard deviation of each term's risk"
    heading += f": the largest {n} of {len(size)}" if len(size) > n else ""
    legend = Legend([], canvas.width, fit_name(heading, 0.85 * (canvas.width - 0.5), 2))
    tiles = canvas.tiles(len(terms), n_columns, 2.2 if len(terms) == 1 else 1.5, legend)
    titles = fit_names(feature_names(terms), 0.85 * room, 2)
    artists: dict[str, Any] = {}
    for tile, term, title in zip(tiles, terms, titles, strict=True):
        rows = data[data.term == term]
        times = rows[["start", "end"]].clip(upper=end).to_numpy().ravel()
        ratios = np.exp(rows.filter(["log_hazard_ratio", "ci_lower", "ci_upper"]).astype(float))
        steps = np.repeat(ratios.to_numpy(), 2, axis=0).T
        tile.axhline(1, **REFERENCE)
        (artists[term],) = tile.plot(times, steps[0], color=BLUE, lw=1.3)
        if len(steps) == 3:
            tile.fill_between(times, steps[1], steps[2], color=BLUE, alpha=0.15, lw=0)
        tile.set(yscale="log", ylim=limits)
        ratio_ticks(tile.yaxis, 5)
        set_labels(tile, title=title)
        time_axis(tile, end, unit, 1.3 * room)
    return Display(dict(zip(terms, tiles, strict=True)), artists, data)
