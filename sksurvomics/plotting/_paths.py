"""The path diagram of a representation."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.views import Features
from sksurvomics.core.walker import walk
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._labels import fit_names
from sksurvomics.plotting._style import BLUE, GREY, INK, RED, TEXT, mpl, set_labels


def plot_path_diagram(
    model: BaseEstimator | pd.DataFrame,
    X: Features | None = None,
    *,
    factor: int | None = None,
    ax: Place = None,
) -> Display:
    """Draw DLVPM's paths between views, each with the correlation of their factors.

    A path that runs one way has an arrow. Other representations connect every pair.

    Parameters
    ----------
    model : estimator, pipeline, search or DataFrame
        Fitted, with :class:`~sksurvomics.DLVPM` or another representation among its steps; or
        the correlations themselves, views × views, with NaN where there is no path.
    X : DataFrame or array, optional
        Held-out patients. By default the correlations are those in the training data, which
        flatter the model.
    factor : int, optional
        One factor, counted from 0; the mean over factors by default.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has a row per path: ``view_a``, ``view_b`` and ``correlation``.
    """
    if isinstance(model, pd.DataFrame):
        if len(model) < 2 or not model.index.equals(model.columns):
            raise ValueError("As a frame, give correlations with the same views on both sides.")
        correlations, caption = model, "Correlation between views"
        paths = model.notna().to_numpy() & ~np.eye(len(model), dtype=bool)
    else:
        correlations, paths = _fitted_paths(model, X, factor)
        which = "mean over factors" if factor is None else f"factor {factor}"
        who = "training" if X is None else "the given"
        caption = f"Correlation between views ({which})\nin {who} patients"
    views, n = correlations.index, len(correlations)
    edges = np.argwhere(np.triu(paths | paths.T))

    canvas = Canvas(ax, COLUMN if len(edges) <= 15 else min(PAGE, 0.7 * n))
    ax = canvas.axes(1.6 if n == 2 else 0.92 * canvas.width, spines=())
    angles = np.pi / 2 + (np.pi / n if n % 2 == 0 else 0) - 2 * np.pi * np.arange(n) / n
    nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    values = correlations.to_numpy()[tuple(edges.T)]
    artists: dict[str, Any] = {"paths": {}, "correlations": {}}
    for (v, u), value, place in zip(edges, values, _label_places(nodes, edges), strict=True):
        pair, measured = (views[v], views[u]), not np.isnan(value)
        arrow = mpl("patches").FancyArrowPatch(
            nodes[v],
            nodes[u],
            arrowstyle="-" if paths[v, u] and paths[u, v] else "-|>" if paths[v, u] else "<|-",
            color=GREY if not measured else BLUE if value >= 0 else RED,
            linewidth=0.5 + 3 * abs(value) if measured else 0.5,
            alpha=0.55,
            mutation_scale=12,
            shrinkA=6,
            shrinkB=6,
        )
        artists["paths"][pair] = ax.add_patch(arrow)
        text = f"{value:.2f}".replace("-", "−") if measured else "n/a"
        box = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
        artists["correlations"][pair] = ax.text(
            *place, text, ha="center", va="center", bbox=box, **TEXT
        )
    artists["views"] = ax.scatter(*nodes.T, s=70, color=INK, zorder=3, clip_on=False)
    for (x, y), name in zip(nodes, fit_names(views, 0.19 * canvas.width, 3), strict=True):
        sideways = abs(x) > 0.8 or n > 8
        offset = (7 * x / max(abs(x), 0.1), 7 * y) if sideways else (0, 7 * np.sign(y))
        ha = "center" if abs(offset[0]) < 1 else "left" if x > 0 else "right"
        va = "center" if sideways and abs(y) < 0.9 else "bottom" if y > 0 else "top"
        ax.annotate(name, (x, y), offset, textcoords="offset points", ha=ha, va=va, **TEXT)
    ax.set(
        xticks=[],
        yticks=[],
        xlim=(-1.05, 1.05),
        ylim=(nodes[:, 1].min() - 0.25, nodes[:, 1].max() + 0.1),
    )
    set_labels(ax, caption)
    table = {"view_a": views[edges[:, 0]], "view_b": views[edges[:, 1]], "correlation": values}
    return Display({"diagram": ax}, artists, pd.DataFrame(table))


def _fitted_paths(
    model: BaseEstimator, X: Features | None, factor: int | None
) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """Return the correlations of a model's views, and which views a path leads from and to."""
    steps = walk(model).steps
    position = next((i for i, s in enumerate(steps) if hasattr(s, "view_correlations")), None)
    if position is None:
        raise ValueError("The model has no paths. Pass one with DLVPM, such as the preset 'dlvpm'.")
    step = steps[position]
    step.view_correlations()  # says so if the model is not fitted
    if factor is not None and factor not in range(step.n_components_):
        raise ValueError(f"factor must be from 0 to {step.n_components_ - 1}; got {factor!r}.")
    for earlier in steps[:position] if X is not None else ():
        X = earlier.transform(X)
    correlations = step.view_correlations(X, factor)
    paths = getattr(step, "path_matrix_", 1 - np.eye(len(correlations)))
    return correlations, np.asarray(paths) > 0


def _label_places(nodes: NDArray[np.float64], edges: NDArray[np.intp]) -> NDArray[np.float64]:
    """Put each label where its path is clearest of other paths and labels."""
    start, span = nodes[edges[:, 0]], nodes[edges[:, 1]] - nodes[edges[:, 0]]
    normals = span[:, ::-1] * [1, -1] / np.linalg.norm(span, axis=1, keepdims=True)
    along = 0.5 + np.array(sorted(np.linspace(-0.32, 0.32, 33), key=abs))  # ties go to the middle
    places = np.full((len(edges), 2), np.inf)
    for i in [*range(len(edges))] * 2:  # the second round sees every other label
        spots, others = start[i] + along[:, None] * span[i], np.arange(len(edges)) != i
        to_paths = np.abs(((spots[:, None] - start[others]) * normals[others]).sum(axis=2))
        # A label is about twice as wide as it is tall.
        to_labels = np.abs((spots[:, None] - places[others]) / [2.2, 1]).max(axis=2)
        clearance = 3 * to_labels.min(axis=1, initial=0.13) + to_paths.min(axis=1, initial=0.15)
        places[i] = spots[clearance.round(6).argmax()]
    return places
