"""The effects behind a model's predictions: by feature, by gene set, and over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.views import check_view_names, parse_views
from sksurvomics.inspection import Attributions
from sksurvomics.plotting._axes import axis_end, round_ticks, set_rows, time_axis
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Keys, Legend, Place
from sksurvomics.plotting._forest import row_axes
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._style import BLUE, GREY, INK, RED, REFERENCE, colormap, line, mark
from sksurvomics.plotting._text import feature_names, fit_names, row_height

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
    attributions, top, target = _top_features(attributions, n, views, X)
    clear = top.direction.abs() >= CLEAR_DIRECTION
    colors = np.where(clear, np.where(top.direction > 0, RED, BLUE), GREY)
    meanings = {
        RED: f"Higher value raises {target}",
        BLUE: f"Higher value lowers {target}",
        GREY: "Category or mixed",
    }
    keys = [(text, mark(color)) for color, text in meanings.items() if color in colors]
    axes = _panels(attributions, top, keys, f"Mean |effect| on {target}", ax)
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
    attributions, top, target = _top_features(attributions, n, views, X)
    shades, clouds = colormap(BLUE, _MIDDLE, RED).with_extremes(bad=GREY), {}
    for view, columns in top.groupby("view", sort=False)["column"]:
        has = attributions.present[view].to_numpy()
        levels = np.column_stack([_levels(attributions.data[column][has]) for column in columns])
        clouds[view] = attributions.values[columns].to_numpy(np.float64)[has], levels
    keys = [("Low value", mark(BLUE, "o")), ("High value", mark(RED, "o"))]
    if any(np.isnan(levels).any() for _, levels in clouds.values()):
        keys.append(("Category or blank", mark(GREY, "o")))
    axes = _panels(attributions, top, keys, f"Effect on {target}", ax)
    artists = {view: _swarm(axes[view], x, shades(levels)) for view, (x, levels) in clouds.items()}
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
    notes = size.map("{:#.2g}".format).rename("Mean\n|effect|")
    title = f"Top {n} of {attributions.shape[1]:,}" if attributions.shape[1] > n else ""
    axes = row_axes(ax, size.index, notes, "Effect on risk", (), title, wide=True)
    cloud = _swarm(axes, effects, np.where(effects > 0, RED, BLUE))
    return Display({"sets": axes}, {"points": cloud}, size.to_frame("mean_abs"))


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
    logs = data.reindex(columns=["log_hazard_ratio", "ci_lower", "ci_upper"]).astype(float)
    low, high = min(logs.min(axis=None), -0.05), max(logs.max(axis=None), 0.05)
    limits = np.exp([low - 0.08 * (high - low), high + 0.08 * (high - low)])

    heading = "Hazard ratio per standard deviation of each term's risk"
    heading += f": the largest {n} of {len(size)}" if len(size) > n else ""
    canvas, artists = Canvas(ax, COLUMN if len(terms) <= 2 else PAGE), {}
    n_columns, legend = canvas.n_columns(len(terms), 1.7), Legend((), canvas.width - 0.5, [heading])
    tiles = canvas.tiles(feature_names(terms), n_columns, 2.2 if len(terms) == 1 else 1.5, legend)
    for tile, term in zip(tiles, terms, strict=True):
        times = data.loc[data.term == term, ["start", "end"]].clip(upper=end).to_numpy().ravel()
        ratio, lower, upper = np.exp(logs[data.term == term].to_numpy()).repeat(2, axis=0).T
        tile.axhline(1, **REFERENCE)
        (artists[term],) = tile.plot(times, ratio, **line(BLUE))
        tile.fill_between(times, lower, upper, color=BLUE, alpha=0.15, lw=0)
        tile.set(yscale="log", ylim=limits)
        round_ticks(tile.yaxis)
        time_axis(tile, end, unit, 1.3 * (canvas.width / n_columns - 0.5))
    return Display(dict(zip(terms, tiles, strict=True)), artists, data)


def _check_rows(n: int) -> None:
    check_count(n, "n")
    if n > _MAX_FEATURES:
        raise ValueError(f"A panel holds at most {_MAX_FEATURES} rows; n asks for {n}.")


def _top_features(
    given: Attributions | pd.DataFrame, n: int, views: str | Sequence[str] | None, X: Any
) -> tuple[Attributions, pd.DataFrame, str]:
    """Return the attributions, the rows to draw, and what they explain, in words."""
    _check_rows(n)
    if isinstance(given, pd.DataFrame) and isinstance(X, pd.DataFrame):
        data, values = parse_views(X.loc[given.index, given.columns]), given.fillna(0).to_numpy()
        given = Attributions(data, values, np.zeros(len(data)), values.sum(1), 0, "given", "risk")
    if not isinstance(given, Attributions):
        raise TypeError("Pass the result of explain, or a frame of attributions together with X=.")
    if views is None:
        top = given.top(n)
    else:
        views = [views] if isinstance(views, str) else views
        check_view_names(views, given.views, "views")
        top = pd.concat([given.top(n, view) for view in views], ignore_index=True)
    if top.empty:
        raise ValueError("Every attribution is 0: the model does not use these features.")
    return given, top, given.target.replace("latent__", "factor ")


def _panels(of: Attributions, top: pd.DataFrame, keys: Keys, label: str, ax: Place) -> Any:
    """Return a labelled panel for each view."""
    declared, by_view = of.data.attrs.get("columns"), top.groupby("view", sort=False)["column"]
    features = {view: feature_names(columns, declared) for view, columns in by_view}
    canvas = Canvas(ax, COLUMN if len(features) == 1 else PAGE)
    n_columns = canvas.n_columns(len(features), 2.35)
    width = canvas.width / n_columns
    labels = [fit_names(names, 0.42 * width, 2) for names in features.values()]
    n_rows = max(map(len, labels))
    height = n_rows * max(map(row_height, labels)) + 0.62
    legend = Legend(keys, canvas.width - 0.42 * width - 0.2)
    tiles = canvas.tiles(list(features), n_columns, height, legend)
    for tile, names in zip(tiles, labels, strict=True):
        set_rows(tile, names)
        tile.set(xlabel=label, ylim=(n_rows - 0.4, -0.6))
        tile.spines["left"].set_visible(False)
    return dict(zip(features, tiles, strict=True))


def _levels(values: pd.Series) -> NDArray[np.float64]:
    """Place values from 0 to 1; NaN for blanks and categories."""
    if not pd.api.types.is_numeric_dtype(values) or values.isna().all():
        return np.full(len(values), np.nan)
    numbers = values.to_numpy(np.float64, na_value=np.nan)
    low, high = np.nanquantile(numbers, [0.05, 0.95])
    if low == high:  # such as a rare mutation
        low, high = np.nanmin(numbers), np.nanmax(numbers)
    return np.clip((numbers - low) / (high - low or 1), 0, 1)


def _swarm(ax: Any, effects: NDArray[np.float64], colors: NDArray[Any], n_bins: int = 60) -> Any:
    """Draw each column as a row of points, fanned out where they are dense."""
    ranks = np.linspace(0, len(effects) - 1, min(len(effects), _MAX_POINTS)).round().astype(int)
    ranks = np.random.default_rng(0).permutation(ranks)  # in order, they form stripes
    kept = np.argsort(effects, axis=0, kind="stable")[ranks], np.arange(effects.shape[1])
    effects, low, high = effects[kept], np.nanmin(effects), np.nanmax(effects)
    bins = np.nan_to_num(np.round((effects - low) / (high - low or 1) * n_bins), nan=-1)
    places = np.column_stack([pd.Series(row).groupby(row).cumcount() for row in bins.T])
    offsets = (places + 1) // 2 * np.where(places % 2, 1, -1)
    heights = kept[1] + offsets * 0.36 / np.maximum(np.abs(offsets).max(axis=0), 4)
    ax.axvline(0, color=INK, linewidth=0.5, zorder=0)
    return ax.scatter(effects, heights, 4, np.concatenate(colors[kept]), lw=0, rasterized=True)
