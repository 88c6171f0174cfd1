"""Decision curves."""

from collections.abc import Mapping
from itertools import cycle, islice, product
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_name, fit_names
from sksurvomics.plotting._style import (
    GREY,
    PALETTE,
    REFERENCE,
    Legend,
    key,
    limit_ticks,
    set_labels,
)

_FEW_TREATED = 0.05  # a threshold that fewer patients reach gives a noisy curve
_MODEL_COLORS = PALETTE[:6]  # black and grey are for treating nobody and everybody


def plot_decision_curves(
    curves: Mapping[str, pd.DataFrame] | pd.DataFrame,
    *,
    max_threshold: float | None = None,
    title: str = "",
    ax: Place = None,
) -> Display:
    """Draw each model's net benefit against the threshold, beside treating all and none.

    A model is useful at the thresholds where its curve lies above the others.

    Parameters
    ----------
    curves : mapping of str to DataFrame, or one DataFrame
        Results of :func:`~sksurvomics.net_benefit` for the same patients and horizon, by model.
    max_threshold : float, optional
        Where the axis ends. By default where no model treats 5% of the patients any more.
    title : str, optional
        Such as the horizon.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` is thresholds × models, with ``Treat all`` and ``Treat none``.
    """
    curves = curves if isinstance(curves, Mapping) else {"Model": curves}
    columns = ["net_benefit", "treat_all", "share_treated"]
    for table in curves.values() or [None]:
        check_frame(table, columns, "the result of net_benefit")
    data, everyone, treated = (
        pd.DataFrame({name: table[column] for name, table in curves.items()}).sort_index()
        for column in columns
    )
    if (everyone.max(axis=1) - everyone.min(axis=1) > 1e-9).any():
        raise ValueError(
            "The curves are of different patients or horizons, so they do not compare."
        )
    if max_threshold is None:
        reached = data.index[treated.max(axis=1) >= _FEW_TREATED]
        max_threshold = min(np.ceil(10 * max(reached, default=1) + 1e-9) / 10, data.index[-1])
    elif not data.index[0] < max_threshold <= 1:
        raise ValueError(f"max_threshold must be above {data.index[0]:g}, and at most 1.")
    data["Treat all"], data["Treat none"] = everyone.mean(axis=1), 0.0
    data = data.loc[:max_threshold]

    canvas = Canvas(ax)
    room = canvas.width - 0.7
    lines = cycle(product(["-", "--", ":"], _MODEL_COLORS))
    styles: list[dict[str, Any]] = [
        {"linestyle": dash, "color": color} for dash, color in islice(lines, len(curves))
    ]
    styles += [{"color": GREY, "linewidth": 1.0}, REFERENCE]
    labels = fit_names(data.columns, room - 0.3)
    entries = [(key(**style), label) for style, label in zip(styles, labels, strict=True)]
    legend = Legend(entries, room, fit_name(title, 0.85 * room, 2))
    axes = canvas.axes(2.6 + legend.height)
    drawn = {}
    for name, style in zip(data, styles, strict=True):
        (drawn[name],) = axes.plot(data[name].dropna(), **{"linewidth": 1.3} | style)
    top = max(data.max(axis=None), 0.01)
    axes.set(xlim=(0, max_threshold), ylim=(-0.15 * top, 1.08 * top))
    for axis in axes.xaxis, axes.yaxis:
        limit_ticks(axis, 6)
    set_labels(axes, "Threshold probability of the event", "Net benefit")
    return Display({"curves": axes}, {"curves": drawn, "legend": legend.draw(axes)}, data)
