"""The matrix of pairwise tests."""

import numpy as np
import pandas as pd

from sksurvomics.evaluation import Comparison
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_names
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    INK,
    TEXT,
    Legend,
    key,
    mpl,
    row_height,
    set_rows,
    text_width,
)

_COLUMNS = [
    "method_a",
    "method_b",
    "c_index_a",
    "c_index_b",
    "delta_c_index",
    "significant_at_0_05",
]
_CELL = 0.39  # inches that a difference needs
_NARROWEST = 0.14  # inches that an upright name needs


def plot_pairwise(comparison: Comparison | pd.DataFrame, *, ax: Place = None) -> Display:
    """Draw how far each model leads those ranked below it, and which leads are significant.

    Significance is a Benjamini–Hochberg false discovery rate under 5%. The differences in C
    are printed where the cells are wide enough.

    Parameters
    ----------
    comparison : Comparison or DataFrame
        With at least two finished models; or a table of pairs, as in ``Comparison.pairwise``.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` holds the C of each row's model minus that of each column's.
    """
    pairs = comparison.pairwise if isinstance(comparison, Comparison) else comparison
    check_frame(pairs, _COLUMNS, "the pairwise tests of at least two finished models")
    scores = pd.concat([pairs.set_index(f"method_{side}")[f"c_index_{side}"] for side in "ab"])
    names = scores.sort_values(ascending=False, kind="stable").index.unique().rename("model")
    n = len(names) - 1
    a, b = names.get_indexer(pairs.method_a), names.get_indexer(pairs.method_b)
    gaps, clear = np.zeros((n + 1, n + 1)), np.zeros((n + 1, n + 1), dtype=bool)
    gaps[a, b], gaps[b, a] = pairs.delta_c_index, -pairs.delta_c_index
    clear[a, b] = clear[b, a] = pairs.significant_at_0_05

    canvas = Canvas(ax, max(min(1.5 + _CELL * n, PAGE), COLUMN, 1.5 + _NARROWEST * n))
    margin = min(0.33 * canvas.width, 1.3)
    rows, columns = fit_names(names, margin, 2)[1:], fit_names(names, margin)[:-1]
    room = canvas.width - max(map(text_width, rows)) - 0.2
    numbered, slanted = room / n >= _CELL, room / n >= 0.2
    entries = [
        (key(BLUE, "s"), "Column is better (FDR < 5%)"),
        (key(FAINT, "s"), "No clear difference"),
    ]
    legend = Legend(entries, room, "Column's lead in C" if numbered else "")
    footer = max(map(text_width, columns)) * (0.75 if slanted else 1) + 0.3
    ax = canvas.axes(n * (row_height(rows) + 0.04) + legend.height + footer, spines=())

    shown = np.ma.array(clear[1:, :-1].astype(float), mask=~np.tri(n, dtype=bool))
    colors = mpl("colors").ListedColormap([FAINT, BLUE])
    edges = np.arange(n + 1) - 0.5
    cells = ax.pcolormesh(edges, edges, shown, cmap=colors, vmin=0, vmax=1, ec="white", lw=0.8)
    for i, j in np.argwhere(~shown.mask) if numbered else ():
        style = TEXT | {"color": "white" if shown[i, j] else INK}
        ax.text(j, i, f"{abs(gaps[j, i + 1]):.3f}", ha="center", va="center_baseline", **style)
    turn = {"rotation": 45 if slanted else 90, "rotation_mode": "anchor"}
    ax.set_xticks(range(n), columns, ha="right", va="center", **turn, **TEXT)
    set_rows(ax, rows)
    ax.tick_params(axis="x", pad=4)
    artists = {"cells": cells, "legend": legend.draw(ax)}
    return Display({"matrix": ax}, artists, pd.DataFrame(gaps, names, names))
