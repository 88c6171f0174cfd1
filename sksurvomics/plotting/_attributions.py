"""The features behind a model's predictions, a panel per view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.views import check_view_names, parse_views
from sksurvomics.inspection import Attributions
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_name, fit_names
from sksurvomics.plotting._rows import row_canvas
from sksurvomics.plotting._style import (
    BLUE,
    GREY,
    INK,
    RED,
    Legend,
    colormap,
    key,
    limit_ticks,
    row_height,
    set_labels,
    set_row_notes,
    set_rows,
)

CLEAR_DIRECTION = 0.3  # a weaker correlation of value and attribution has no one direction
_MAX_FEATURES = 100
_MAX_POINTS = 1500  # per feature; more only pile up
_MIDDLE = "#C4B7CB"


def plot_top_features(
    attributions: Attributions | pd.DataFrame,
    n: int = 10,
    *,
    views: str | Sequence[str] | None = None,
    X: pd.DataFrame | None = None,
    ax: Place = None,
) -> Display:
    """Draw bars of each view's largest mean absolute attributions.

    The colour says whether a higher value of the feature raises or lowers the prediction.
    Each panel has its own scale. A view that the model ignores has no panel.

    Parameters
    ----------
    attributions : Attributions or DataFrame
        The result of :func:`~sksurvomics.explain`, or attributions from elsewhere in a frame.
    n : int, default=10
        Features per view, at most 100.
    views : str or list of str, optional
        All by default.
    X : DataFrame, optional
        The patients' values, needed if ``attributions`` is a frame.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``axes_`` and ``artists_`` are keyed by view, and ``data_`` is ``attributions.top(n)``.
    """
    attributions = _as_attributions(attributions, X)
    top, target = _top(attributions, n, views), _target(attributions)
    clear = top.direction.abs() >= CLEAR_DIRECTION
    colors = pd.Series(np.where(clear, np.where(top.direction > 0, RED, BLUE), GREY), top.index)
    meanings = {
        RED: f"Higher value raises {target}",
        BLUE: f"Higher value lowers {target}",
        GREY: "Category or mixed",
    }
    entries = [(key(c, "s"), text) for c, text in meanings.items() if (colors == c).any()]
    axes = _panels(top, entries, f"Mean |effect| on {target}", ax)
    artists = {
        view: axes[view].barh(range(len(rows)), rows.mean_abs, 0.7, color=colors[rows.index])
        for view, rows in top.groupby("view", sort=False)
    }
    return Display(axes, artists, top)


def plot_shap_summary(
    attributions: Attributions | pd.DataFrame,
    n: int = 10,
    *,
    views: str | Sequence[str] | None = None,
    X: pd.DataFrame | None = None,
    ax: Place = None,
) -> Display:
    """Draw a point for each patient's attribution to each view's top features.

    The colour is the patient's value of the feature, from its 5th to its 95th percentile.
    Patients who lack the view are left out. Of more than 1,500, evenly spaced ranks are drawn,
    the extremes among them.

    Parameters
    ----------
    attributions, n, views, X, ax
        As in :func:`plot_top_features`.

    Returns
    -------
    Display
    """
    attributions = _as_attributions(attributions, X)
    top, shades = _top(attributions, n, views), colormap(BLUE, _MIDDLE, RED).with_extremes(bad=GREY)
    clouds = {}
    for view, rows in top.groupby("view", sort=False):
        has, columns = attributions.present[view].to_numpy(), list(rows["column"])
        effects = attributions.values[columns].to_numpy(np.float64)[has]
        levels = np.column_stack([_levels(attributions.data[column][has]) for column in columns])
        kept = _points_to_draw(effects)
        effects, levels = (np.take_along_axis(part, kept, 0) for part in (effects, levels))
        heights = np.arange(len(columns)) + _swarm(effects)
        clouds[view] = effects.ravel(), heights.ravel(), levels.ravel()
    entries = [(key(BLUE, "o"), "Low value"), (key(RED, "o"), "High value")]
    if any(np.isnan(levels).any() for *_, levels in clouds.values()):
        entries.append((key(GREY, "o"), "Category or blank"))
    axes = _panels(top, entries, f"Effect on {_target(attributions)}", ax)
    artists = {}
    for view, (x, y, levels) in clouds.items():
        axes[view].axvline(0, color=INK, linewidth=0.5, zorder=0)
        artists[view] = axes[view].scatter(x, y, 4, shades(levels), lw=0, rasterized=True)
    return Display(axes, artists, top)


def plot_gene_sets(attributions: pd.DataFrame, n: int = 15, *, ax: Place = None) -> Display:
    """Draw a point for each patient's attribution to each of the gene sets that matter most.

    Sets are ranked by their mean absolute attribution. A large set tends to rank high, and sets
    that share genes share their attributions; ``added_value`` tests each set.

    Parameters
    ----------
    attributions : DataFrame
        Patients × gene sets: the attributions of each set's genes, summed.
    n : int, default=15
        The number of sets, at most 100.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has the ``mean_abs`` of the sets that were drawn.
    """
    check_frame(attributions, [], "attributions summed by gene set, patients × sets")
    _check_rows(n)
    size = attributions.abs().mean().dropna().nlargest(n)
    if not size.any():
        raise ValueError("Every attribution is 0: the model does not use these gene sets.")
    effects = attributions[size.index].to_numpy(np.float64)
    effects = np.take_along_axis(effects, _points_to_draw(effects), 0)
    heights = np.arange(len(size)) + _swarm(effects)
    notes = [f"{value:#.2g}" for value in size]
    canvas, labels, room = row_canvas(ax, list(size.index), [*notes, "Mean"], wide=True)
    axes = canvas.axes(len(labels) * (row_height(labels) + 0.03) + 0.85, spines=["bottom"])
    axes.axvline(0, color=INK, linewidth=0.5, zorder=0)
    colors = np.where(effects.ravel() > 0, RED, BLUE)
    cloud = axes.scatter(effects.ravel(), heights.ravel(), 4, colors, lw=0, rasterized=True)
    set_rows(axes, labels)
    set_row_notes(axes, notes, "Mean\n|effect|")
    limit_ticks(axes.xaxis, int(room / 0.5))
    more = attributions.shape[1] > n
    set_labels(
        axes, "Effect on risk", title=f"Top {n} of {attributions.shape[1]:,}" if more else ""
    )
    return Display({"sets": axes}, {"points": cloud}, size.to_frame("mean_abs"))


def _as_attributions(given: Attributions | pd.DataFrame, X: pd.DataFrame | None) -> Attributions:
    if isinstance(given, Attributions):
        return given
    if not isinstance(given, pd.DataFrame) or not isinstance(X, pd.DataFrame):
        raise TypeError("Pass the result of explain, or a frame of attributions together with X=.")
    data, values = parse_views(X.loc[given.index, given.columns]), given.fillna(0).to_numpy()
    return Attributions(data, values, np.zeros(len(values)), values.sum(axis=1), 0, "given", "risk")


def _check_rows(n: int) -> None:
    check_count(n, "n")
    if n > _MAX_FEATURES:
        raise ValueError(f"A panel holds at most {_MAX_FEATURES} rows; n asks for {n}.")


def _top(attributions: Attributions, n: int, views: str | Sequence[str] | None) -> pd.DataFrame:
    _check_rows(n)
    if views is None:
        top = attributions.top(n)
    else:
        views = [views] if isinstance(views, str) else views
        check_view_names(views, attributions.views, "views")
        top = pd.concat([attributions.top(n, view) for view in views])
    if top.empty:
        raise ValueError("Every attribution is 0: the model does not use these features.")
    return top.reset_index(drop=True)


def _target(attributions: Attributions) -> str:
    return str(attributions.target).replace("latent__", "factor ")


def _panels(top: pd.DataFrame, entries: list[Any], label: str, ax: Place) -> dict[str, Any]:
    """Return a labelled panel for each view."""
    features = {view: rows.feature for view, rows in top.groupby("view", sort=False)}
    canvas = Canvas(ax, COLUMN if len(features) == 1 else PAGE)
    n_columns = max(min(len(features), int(canvas.width / 2.35)), 1)
    n_columns = -(-len(features) // -(-len(features) // n_columns))  # four go two by two
    width = canvas.width / n_columns
    labels = {view: fit_names(names, 0.38 * width, 2) for view, names in features.items()}
    n_rows = max(map(len, labels.values()))
    height = n_rows * max(map(row_height, labels.values())) + 0.62
    tiles = canvas.tiles(
        len(labels), n_columns, height, Legend(entries, canvas.width - 0.4 * width - 0.2)
    )
    for tile, (view, names) in zip(tiles, labels.items(), strict=True):
        set_rows(tile, names)
        tile.set_ylim(n_rows - 0.4, -0.6)
        tile.spines["left"].set_visible(False)
        limit_ticks(tile.xaxis, 4 if width > 3 else 3)
        set_labels(tile, label, title=fit_name(view, 0.45 * width))
    return dict(zip(labels, tiles, strict=True))


def _levels(values: pd.Series) -> NDArray[np.float64]:
    """Place values from 0 to 1; NaN for blanks and categories."""
    if not pd.api.types.is_numeric_dtype(values) or values.isna().all():
        return np.full(len(values), np.nan)
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    low, high = np.nanquantile(numbers, [0.05, 0.95])
    if low == high:  # such as a rare mutation
        low, high = np.nanmin(numbers), np.nanmax(numbers)
    return np.clip((numbers - low) / (high - low or 1), 0, 1)


def _points_to_draw(effects: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the rows to draw in each column: all, or else evenly spaced ranks."""
    ranks = np.linspace(0, len(effects) - 1, min(len(effects), _MAX_POINTS)).round().astype(int)
    ranks = np.random.default_rng(0).permutation(ranks)  # in order, they form stripes
    return np.argsort(effects, axis=0, kind="stable")[ranks]


def _swarm(effects: NDArray[np.float64], n_bins: int = 60) -> NDArray[np.float64]:
    """Return offsets that fan out each column's points where they are dense."""
    low, high = np.nanmin(effects), np.nanmax(effects)
    bins = np.nan_to_num(np.round((effects - low) / (high - low or 1) * n_bins), nan=-1)
    offsets = np.empty_like(effects)
    for j, column in enumerate(bins.T):
        place = pd.Series(column).groupby(column).cumcount().to_numpy()
        offsets[:, j] = (place + 1) // 2 * np.where(place % 2, 1, -1)
    return offsets * 0.36 / np.maximum(np.abs(offsets).max(axis=0), 4)
