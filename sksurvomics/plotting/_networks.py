"""Figures of representations and networks: their training, latent space and paths."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone

from sksurvomics.core.extras import require
from sksurvomics.core.messages import listing
from sksurvomics.core.views import LATENT, UNNAMED, Features, parse_views, split_name
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import Comparison
from sksurvomics.metrics import predict_risk
from sksurvomics.plotting._axes import color_bar, round_ticks, set_rows
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Legend, Place
from sksurvomics.plotting._inputs import (
    categories,
    check_frame,
    is_continuous,
    named_column,
    per_patient,
)
from sksurvomics.plotting._style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    PALETTE,
    RED,
    TEXT,
    colormap,
    line,
    mark,
    mpl,
)
from sksurvomics.plotting._text import fit_name, fit_names, row_height

_SPLITS = {"train": ("Training", line(BLUE)), "valid": ("Validation", line(RED))}
_TITLES = {
    "loss": "Total loss",
    "cox": "Cox loss",
    "c_index": "C-index",
    "kl": "KL divergence",
    "sigreg": "SIGReg",
}
_BEST = line(INK, linestyle=(0, (1, 1.5)), linewidth=0.9)
_MIN_PATIENTS = 5


def plot_convergence(
    source: BaseEstimator | Comparison | pd.DataFrame,
    model: str | None = None,
    *,
    repeat: int | None = None,
    fold: int | None = None,
    ax: Place = None,
) -> Display:
    """Draw a panel for each logged term, training against validation.

    Burn-in is shaded and the best epoch is marked. Validation patients are those that the
    estimator held back from its training data, never a test fold.

    Parameters
    ----------
    source : estimator, pipeline, search, Comparison or DataFrame
        Anything fitted that holds a neural estimator, or such an estimator's ``history_``.
    model : str, optional
        For a comparison, which model; by default its best neural one.
    repeat, fold : int, optional
        For a comparison, which fits; by default every fold of the first repeat.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``axes_`` and ``artists_`` are keyed by term, such as ``"loss"``.
    """
    if isinstance(source, Comparison):
        history = _stored_history(source, model, repeat, fold)
    elif isinstance(source, pd.DataFrame):
        check_frame(source, ["epoch", "train_loss"], "an estimator's history_")
        defaults = {"step": "", "fold": 0, "burn_in": 0}
        history = source.assign(**{k: v for k, v in defaults.items() if k not in source})
    else:
        history = _fitted_history(source)
    panels, titles = {}, []
    for step, rows in history.groupby("step", sort=False):
        prefix = f"{step}: " if history.step.nunique() > 1 else ""
        for term in _terms(rows):
            panels[prefix + term] = rows, term
            titles.append(prefix + _title(term))
    validated = history.filter(regex="^valid_").notna().any(axis=None)
    keys = [*_SPLITS.values(), ("Best epoch", _BEST)] if validated else [_SPLITS["train"]]
    if history.burn_in.gt(0).any():
        keys.append(("Burn-in", mark(FAINT)))

    canvas = Canvas(ax, min(max(len(panels), 2) * COLUMN / 2, PAGE))
    n_columns, height = canvas.n_columns(len(panels), 1.75), 2.3 if len(panels) == 1 else 1.65
    tiles = canvas.tiles(titles, n_columns, height, Legend(keys, canvas.width - 0.6))
    axes = dict(zip(panels, tiles, strict=True))
    return Display(axes, {name: _draw_term(axes[name], *panels[name]) for name in axes}, history)


def _fitted_history(model: BaseEstimator) -> pd.DataFrame:
    parts = [
        step.history_.assign(
            step=type(step).__name__,
            fold=position,
            best_epoch=getattr(step, "best_epoch_", None),
            burn_in=getattr(step, "burn_in", 0),
        )
        for position, step in enumerate(walk(model).steps)
        if isinstance(getattr(step, "history_", None), pd.DataFrame)
    ]
    if not parts:
        raise ValueError(
            "The model has no training history. Pass a fitted neural estimator, a pipeline "
            "that holds one, or a Comparison."
        )
    return pd.concat(parts, ignore_index=True)


def _stored_history(
    comparison: Comparison, model: str | None, repeat: int | None, fold: int | None
) -> pd.DataFrame:
    neural = [name for name in comparison.summary.index if name in comparison.histories]
    if not neural:
        raise ValueError("The comparison has no neural model, so no training history.")
    if model is not None and model not in neural:
        raise ValueError(f"{model!r} has no training history. Choose from {listing(neural, 20)}.")
    history = comparison.histories[neural[0] if model is None else model]
    rows = history[history["repeat"] == (history["repeat"].min() if repeat is None else repeat)]
    rows = rows if fold is None else rows[rows.fold == fold]
    if rows.empty:
        raise ValueError(
            f"No such fit: repeats run from 0 to {history['repeat'].max()}, and folds from 0 to "
            f"{history.fold.max()}."
        )
    return rows


def _terms(history: pd.DataFrame) -> list[str]:
    columns = [name.partition("_") for name in history.dropna(axis=1, how="all")]
    terms = dict.fromkeys(term for split, _, term in columns if split in _SPLITS)
    return sorted(terms, key=lambda term: (term != "loss", term.startswith("reconstruction_")))


def _title(term: str) -> str:
    kind, _, view = term.partition("_")
    if kind == "reconstruction" and view:
        return f"Reconstruction: {view}"
    return _TITLES.get(term, term.replace("_", " ").capitalize())


def _draw_term(ax: Any, history: pd.DataFrame, term: str) -> dict[str, list[Any]]:
    artists: dict[str, list[Any]] = {"train": [], "valid": [], "best_epoch": [], "burn_in": []}
    fits = history.groupby("fold")
    thinner = {"linewidth": 0.7, "alpha": 0.75} if len(fits) > 1 else {}
    for _, fit in fits:
        fit, marker = fit.dropna(axis=1, how="all"), "." if len(fit) == 1 else None
        for split, (_, style) in _SPLITS.items():
            if (column := f"{split}_{term}") in fit:
                artists[split] += ax.plot(fit.epoch, fit[column], marker=marker, **style | thinner)
        # Without validation, the last epoch is kept because it is the last.
        if "best_epoch" in fit and fit.columns.str.startswith("valid_").any():
            artists["best_epoch"].append(ax.axvline(fit.best_epoch.iloc[0], **_BEST))
    if (burn_in := min(history.burn_in.max(), history.epoch.max())) > 0:
        artists["burn_in"].append(ax.axvspan(0, burn_in, color=FAINT, linewidth=0, zorder=0))
    ax.set(xlabel="Epoch", xlim=(0, 1.03 * history.epoch.max()))
    round_ticks(ax.xaxis, integer=True)
    return artists


def plot_latent_space(
    model: BaseEstimator | Features,
    X: Features | None = None,
    by: str | ArrayLike | None = None,
    *,
    reducer: BaseEstimator | None = None,
    random_state: int | None = 0,
    ax: Place = None,
) -> Display:
    """Draw a UMAP of patients' embeddings, coloured by predicted risk.

    Patients with no omics view have no embedding of their own, and are left out.

    Parameters
    ----------
    model : estimator, pipeline, search, DataFrame or array
        Fitted, with a representation or :class:`~sksurvomics.VAECox` among its steps; or the
        embedding itself, patients × components.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients to draw. An embedding needs none.
    by : str, Series or array, optional
        Colour by this instead: a column of ``X``, a Series indexed by patient, or a value per
        row. Needed if the model predicts no risk.
    reducer : transformer, optional
        Maps the embedding to two dimensions in place of UMAP, such as ``PCA(2)``.
    random_state : int, default=0
        The seed of UMAP.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
        ``data_`` has each patient's ``x``, ``y`` and ``value``.
    """
    if isinstance(model, pd.DataFrame | np.ndarray):
        embedding = np.asarray(model, dtype=np.float64)
        patients, measured = pd.DataFrame(model).index, ~np.isnan(embedding).any(axis=1)
    elif X is not None and (found := latent_values(model, X)) is not None:
        embedding, data, patients = found, parse_views(X), pd.DataFrame(X).index
        measured = np.any([data.present(view) for view in data.omics], axis=0)
    else:
        raise ValueError(
            "There is no latent space to draw. Pass X, and a model with a representation, such as "
            "the presets 'dlvpm' or 'vae'."
        )
    if by is not None:
        values = per_patient(named_column(X, by) if isinstance(by, str) else by, patients)
    elif hasattr(model, "predict"):
        values = pd.Series(predict_risk(model, X), name="Predicted risk")
    else:
        raise ValueError("The model predicts no risk to colour by. Add a head, or pass by=.")
    if measured.sum() < _MIN_PATIENTS:
        raise ValueError(f"A map needs at least {_MIN_PATIENTS} patients with an omics view.")
    canvas, values, title = Canvas(ax), values[measured], str(values.name)
    if reducer is None:
        neighbors = int(min(15, measured.sum() - 1))
        reducer = require("umap", "plot").UMAP(neighbors, random_state=random_state, n_jobs=1)
    with warnings.catch_warnings():
        # UMAP announces a new default layout; either makes a valid map.
        warnings.filterwarnings("ignore", "compatibility_layout", FutureWarning)
        points = np.asarray(clone(reducer).fit_transform(embedding[measured]))[:, :2]
    if points.shape[1] < 2:
        raise ValueError("reducer must return two dimensions, as PCA(2) does.")

    known = values.notna().to_numpy()
    dots = {"s": np.clip(4000 / len(points), 2, 16), "lw": 0, "rasterized": len(points) > 2000}
    keys = [] if known.all() else [("unknown", mark(FAINT, "o"))]
    if by is None or is_continuous(values):
        ax, numbers = canvas.axes(2.9, keys), values[known].to_numpy(np.float64)
        cloud = ax.scatter(*points[known].T, c=numbers, cmap=colormap(), **dots)
        cloud.set_clim(*np.quantile(numbers, [0.02, 0.98]))  # no outlier takes the scale
        color_bar(ax, cloud, fit_name(title, 2.2), extend="both")
    else:
        groups = categories(values[known])
        keys = [(name, mark(PALETTE[i], "o")) for i, name in enumerate(groups.categories)] + keys
        ax = canvas.axes(2.9, keys, title, margin=0.4)
        cloud = ax.scatter(*points[known].T, c=np.array(PALETTE)[groups.codes], **dots)
    ax.scatter(*points[~known].T, color=FAINT, zorder=0, **dots)
    method, n_without = type(reducer).__name__, (~measured).sum()
    left_out = f"\n{n_without:,} with no omics view are left out" if n_without else ""
    ax.set(xticks=[], yticks=[], xlabel=f"{method} 1{left_out}", ylabel=f"{method} 2")
    table = pd.DataFrame(points, patients[measured], ["x", "y"]).assign(value=values.to_numpy())
    return Display({"map": ax}, {"points": cloud}, table)


def latent_values(model: BaseEstimator, X: Features) -> NDArray[np.float64] | None:
    """Return the last embedding that a model makes on its way to a risk, if there is one."""
    found = None
    for step in walk(model).steps:
        if not hasattr(step, "transform"):
            break
        X = step.transform(X)
        if hasattr(step, "n_components"):
            data = parse_views(X)
            found = data.raw(LATENT if LATENT in data.positions else UNNAMED).astype(np.float64)
    return found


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
        correlations, paths, caption = model, model.notna().to_numpy(), "Correlation between views"
    else:
        correlations, paths = _fitted_paths(model, X, factor)
        which = "mean over factors" if factor is None else f"factor {factor}"
        who = "training" if X is None else "the given"
        caption = f"Correlation between views ({which})\nin {who} patients"
    views, n = correlations.index, len(correlations)
    edges = np.argwhere(np.triu(paths | paths.T, 1))

    canvas = Canvas(ax, COLUMN if len(edges) <= 15 else min(PAGE, 0.7 * n))
    ax = canvas.axes(1.6 if n == 2 else 0.92 * canvas.width, spines=())
    angles = np.pi / 2 + (np.pi / n if n % 2 == 0 else 0) - 2 * np.pi * np.arange(n) / n
    nodes = np.column_stack([np.cos(angles), np.sin(angles)])
    values = correlations.to_numpy()[tuple(edges.T)]
    artists: dict[str, Any] = {"paths": {}, "correlations": {}}
    boxed = {"ha": "center", "va": "center", "bbox": {"fc": "white", "lw": 0, "pad": 0.8}, **TEXT}
    for (v, u), value, place in zip(edges, values, _label_places(nodes, edges), strict=True):
        measured = not np.isnan(value)
        arrow = mpl("patches").FancyArrowPatch(
            *nodes[[v, u]],
            arrowstyle="-" if paths[v, u] and paths[u, v] else "-|>" if paths[v, u] else "<|-",
            color=GREY if not measured else BLUE if value >= 0 else RED,
            linewidth=0.5 + 3 * abs(value) if measured else 0.5,
            alpha=0.55,
            mutation_scale=12,
            shrinkA=6,
            shrinkB=6,
        )
        text = f"{value:.2f}".replace("-", "−") if measured else "n/a"
        artists["paths"][views[v], views[u]] = ax.add_patch(arrow)
        artists["correlations"][views[v], views[u]] = ax.text(*place, text, **boxed)
    artists["views"] = ax.scatter(*nodes.T, s=70, color=INK, zorder=3, clip_on=False)
    for (x, y), name in zip(nodes, fit_names(views, 0.19 * canvas.width, 3), strict=True):
        sideways = abs(x) > 0.8 or n > 8
        offset = (7 * x / max(abs(x), 0.1), 7 * y) if sideways else (0, 7 * np.sign(y))
        ha = "center" if abs(offset[0]) < 1 else "left" if x > 0 else "right"
        va = "center" if sideways and abs(y) < 0.9 else "bottom" if y > 0 else "top"
        ax.annotate(name, (x, y), offset, textcoords="offset points", ha=ha, va=va, **TEXT)
    bottom, top = nodes[:, 1].min() - 0.25, nodes[:, 1].max() + 0.1
    ax.set(xlabel=caption, xlim=(-1.05, 1.05), ylim=(bottom, top))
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


def plot_factor_shares(table: pd.DataFrame, *, ax: Place = None) -> Display:
    """Draw shares of variance in percent, with a column for each factor.

    Parameters
    ----------
    table : DataFrame
        Factors × views, as in ``Factors.variance``, or any other shares from 0 to 1.
    ax : Axes or Figure, optional
        Where to draw.

    Returns
    -------
    Display
    """
    shares = 100 * check_frame(table, [], "the variance of describe_factors").T
    canvas = Canvas(ax, max(COLUMN, 1.2 + 0.24 * len(table)))
    rows = fit_names(shares.index, 1.0, 2)
    ax = canvas.axes(len(rows) * (row_height(rows) + 0.08) + 0.5, spines=())
    edges = [np.arange(size + 1) - 0.5 for size in table.shape]
    top = max(shares.max(axis=None), 10)  # so that shares of next to nothing stay pale
    cells = ax.pcolormesh(*edges, shares, cmap=colormap("white", BLUE), clim=(0, top), ec=FAINT)
    for (i, j), share in np.ndenumerate(shares):
        style = TEXT | {"color": "white" if share > 0.7 * top else INK, "va": "center_baseline"}
        ax.text(j, i, "" if np.isnan(share) else f"{share:.0f}", ha="center", **style)
    ax.set_xticks(range(len(table)), [split_name(name)[1] for name in table.index], **TEXT)
    ax.set_xlabel("Factor")
    set_rows(ax, rows)
    return Display({"matrix": ax}, {"cells": cells}, table)
