"""Held-out accuracy against the size of a signature."""

import numpy as np
import pandas as pd

from sksurvomics.core.views import label
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_names
from sksurvomics.plotting._style import (
    BLUE,
    PALETTE,
    REFERENCE,
    TEXT,
    Legend,
    key,
    limit_ticks,
    set_labels,
    text_width,
)


def plot_signature_size(
    table: pd.DataFrame, *, references: dict[str, float] | None = None, ax: Place = None
) -> Display:
    """Draw held-out C, with its interval, against the number of features in a signature.

    The sizes are evenly spaced, whatever their values. Size 0, the clinical model, is also a line.

    Parameters
    ----------
    table : DataFrame
        ``n_features``, which may be the index, ``c_index``, ``ci_lower`` and ``ci_upper``.
    references : dict of str to float, optional
        Other models' C to draw as lines, such as ``{"All genes": 0.72}``.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    if isinstance(table, pd.DataFrame) and "n_features" in table.index.names:
        table = table.reset_index()
    columns = ["n_features", "c_index", "ci_lower", "ci_upper"]
    data = check_frame(table, columns, "the scores by size")[columns].sort_values("n_features")
    canvas, references = Canvas(ax), references or {}
    for value in data.c_index[data.n_features == 0]:
        references = {"Clinical data alone": value, **references}
    room = canvas.width - 0.7
    styles = [REFERENCE | {"color": color} for color in np.resize(PALETTE[1:], len(references))]
    names = fit_names(references, room - 0.3)
    legend = Legend([(key(**style), name) for style, name in zip(styles, names, strict=True)], room)
    axes = canvas.axes(2.5 + legend.height)

    places = np.arange(len(data))
    artists = {
        "intervals": axes.vlines(places, data.ci_lower, data.ci_upper, BLUE, lw=0.8),
        "curve": axes.plot(places, data.c_index.to_numpy(), "o-", color=BLUE, ms=4, lw=1.3)[0],
        "references": {
            name: axes.axhline(value, **style)
            for (name, value), style in zip(references.items(), styles, strict=True)
        },
        "legend": legend.draw(axes),
    }
    sizes = ["all" if size == np.inf else label(size) for size in data.n_features]
    every = int(np.ceil(len(sizes) * (max(map(text_width, sizes)) + 0.1) / room))
    axes.set_xticks(places[::every], sizes[::every], **TEXT)
    limit_ticks(axes.yaxis, 6)
    set_labels(axes, "Omics features in the signature", "Held-out C")
    return Display({"scores": axes}, artists, data)
