"""A signature: how its size bears on accuracy, and its features by risk."""

from itertools import cycle

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvomics.core.outcome import Outcome, Target, as_outcome, by_patient
from sksurvomics.core.views import label as category_label
from sksurvomics.metrics import check_risk
from sksurvomics.plotting._axes import color_bar, set_rows, shown_unit
from sksurvomics.plotting._canvas import PAGE, Canvas, Display, Legend, Place
from sksurvomics.plotting._inputs import check_frame, grouped
from sksurvomics.plotting._style import (
    BLUE,
    INK,
    PALETTE,
    REFERENCE,
    SKY,
    TEXT,
    colormap,
    group_colors,
    mark,
)
from sksurvomics.plotting._text import cause_name, feature_names, fit_name, fit_names, text_width

_MAX_FEATURES = 100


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
    references = references or {}
    for value in data.c_index[data.n_features == 0]:
        references = {"Clinical data alone": value, **references}
    colors = np.resize(PALETTE[1:], len(references))
    keys = [(name, REFERENCE | {"color": c}) for name, c in zip(references, colors, strict=True)]
    canvas, places = Canvas(ax), np.arange(len(data))
    axes = canvas.axes(2.5, keys)
    artists = {
        "intervals": axes.vlines(places, data.ci_lower, data.ci_upper, BLUE, lw=0.8),
        "curve": axes.plot(places, data.c_index.to_numpy(), "o-", color=BLUE, ms=4, lw=1.3)[0],
        "references": {name: axes.axhline(references[name], **style) for name, style in keys},
        "legend": axes.get_legend(),
    }
    sizes = ["all" if size == np.inf else category_label(size) for size in data.n_features]
    every = int(np.ceil(len(sizes) * (text_width(*sizes) + 0.1) / (canvas.width - 0.7)))
    axes.set_xticks(places[::every], sizes[::every], **TEXT)
    axes.set(xlabel="Omics features in the signature", ylabel="Held-out C")
    return Display({"scores": axes}, artists, data)


def plot_signature_heatmap(
    X: pd.DataFrame,
    y: Target | Outcome,
    risk: ArrayLike,
    *,
    n_groups: int = 3,
    cutoffs: ArrayLike | None = None,
    time_unit: str | None = None,
    ax: Place = None,
) -> Display:
    """Draw a signature's features with the patients in order of risk, under their outcomes.

    The colour is a patient's percentile in the feature, so any unit will do. The features that
    rise most with risk come first. A blank is white, and patients with only blanks are left out.
    No patient is named.

    Parameters
    ----------
    X : DataFrame
        The features to draw, such as ``X[model["cox"].features_]``: up to 100 columns of numbers.
    y : structured array or DataFrame
        The outcomes. A frame is matched to ``X`` by patient ID.
    risk : array or Series
        A score for each patient.
    n_groups, cutoffs, time_unit, ax
        As in :func:`plot_kaplan_meier`.

    Returns
    -------
    Display
        ``data_`` is the percentiles, features × patients as drawn.
    """
    check_frame(X, [], "the signature's columns of X")
    is_numbers = all(map(pd.api.types.is_numeric_dtype, X.dtypes)) and X.count().any()
    if X.shape[1] > _MAX_FEATURES or not is_numbers:
        raise ValueError(f"Pass the signature's columns of X: up to {_MAX_FEATURES}, of numbers.")
    scores = check_risk(by_patient(risk, X.index, "risk"), len(X))
    groups, labels = grouped(pd.Series(scores), n_groups, cutoffs)
    order = np.argsort(scores, kind="stable")
    order = order[X.notna().any(axis=1).to_numpy()[order]]
    n, places = len(order), np.arange(len(order))
    outcome = as_outcome(y, X, need_events=False, entry=True, causes=True).rows(order)
    data = (100 * (X.rank() - 0.5) / X.count()).iloc[order].set_axis(places).astype(float).T
    data = data.iloc[np.argsort(((50 - data) * places).mean(axis=1).to_numpy(), kind="stable")]

    colors, kinds = group_colors(len(labels), ordered=True), {0: ("Censored", mark(SKY, "|"))}
    for cause, color in zip(outcome.causes, cycle([INK, *PALETTE[1:5]])):
        name = "Event" if outcome.cause is None else cause_name(cause, outcome.cause_names)
        kinds[cause] = name, mark(color, "o", markeredgewidth=0)
    canvas, heights = Canvas(ax, PAGE), [0.6, 0.8, max(0.14 * len(data), 1)]
    grid = canvas.grid(sum(heights) + 0.7, heights, [1])
    top, middle = canvas.panel(grid[0], ["left"]), canvas.panel(grid[1], ["left"])
    for panel, keys in (top, zip(labels, map(mark, colors), strict=True)), (middle, kinds.values()):
        legend = Legend(keys, canvas.width - 1.5)
        legend.draw(panel)
        canvas.grow(legend.height)
        panel.set_xlim(-0.5, n - 0.5)
    top.scatter(places, scores[order], 4, np.array(colors)[groups.codes[order]], lw=0)
    top.set_ylabel("Risk")
    unit, size = shown_unit(time_unit or outcome.time_unit, outcome.time.max())
    causes = outcome.event if outcome.cause is None else outcome.cause
    small = {"markersize": np.clip(50 / n**0.5, 1.5, 4), "rasterized": True}
    for cause, (_, style) in kinds.items():
        middle.plot(places[causes == cause], outcome.time[causes == cause] / size, **style | small)
    middle.set_ylabel(f"Time\n({fit_name(unit, 0.7)})" if unit else "Time")

    heat, names = canvas.panel(grid[2]), feature_names(data.index, X.attrs.get("columns"))
    image = heat.imshow(data, colormap(), clim=(0, 100), aspect="auto", interpolation="nearest")
    set_rows(heat, fit_names(names, min(1.5, 0.3 * canvas.width)))
    left_out = f"\n{len(X) - n:,} not measured, left out" if n < len(X) else ""
    heat.set_xlabel(f"{n:,} patients, by rising risk{left_out}")
    color_bar(heat, image, "Percentile", 0.1 / canvas.width)
    return Display({"features": heat, "risk": top, "outcomes": middle}, {"cells": image}, data)
