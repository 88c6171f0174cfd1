"""Training curves of neural models."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from sksurvomics.core.messages import listing
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import Comparison
from sksurvomics.plotting._canvas import COLUMN, PAGE, Canvas, Display, Place
from sksurvomics.plotting._inputs import check_frame
from sksurvomics.plotting._labels import fit_name
from sksurvomics.plotting._style import BLUE, FAINT, INK, RED, Legend, key, limit_ticks, set_labels

_SPLITS = {"train": ("Training", BLUE), "valid": ("Validation", RED)}
_TITLES = {
    "loss": "Total loss",
    "cox": "Cox loss",
    "c_index": "C-index",
    "kl": "KL divergence",
    "sigreg": "SIGReg",
}
_BEST: dict[str, Any] = {"color": INK, "linestyle": (0, (1, 1.5)), "linewidth": 0.9}
_PANEL = 1.75  # inches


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
    several = history.step.nunique() > 1
    panels = [
        (step, term, rows)
        for step, rows in history.groupby("step", sort=False)
        for term in _terms(rows)
    ]
    logged = history.dropna(axis=1, how="all").columns
    splits = [split for split in _SPLITS if logged.str.startswith(f"{split}_").any()]
    entries = [(key(_SPLITS[split][1]), _SPLITS[split][0]) for split in splits]
    if history.burn_in.gt(0).any():
        entries.append((key(FAINT, "s"), "Burn-in"))
    if "valid" in splits:
        entries.append((key(**_BEST), "Best epoch"))

    canvas = Canvas(ax, min(max(len(panels), 2) * COLUMN / 2, PAGE))
    n_columns = max(min(len(panels), int(canvas.width / _PANEL)), 1)
    height = 2.3 if len(panels) == 1 else 1.65
    tiles = canvas.tiles(len(panels), n_columns, height, Legend(entries, canvas.width - 0.6))
    axes, artists = {}, {}
    for tile, (step, term, rows) in zip(tiles, panels, strict=True):
        name = f"{step}: {term}" if several else term
        axes[name], artists[name] = tile, _draw_term(tile, rows, term)
        title = f"{step}: {_title(term)}" if several else _title(term)
        set_labels(tile, "Epoch", title=fit_name(title, 0.85 * (canvas.width / n_columns - 0.5), 2))
    return Display(axes, artists, history)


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
    line = {"linewidth": 1.2} if len(fits) == 1 else {"linewidth": 0.7, "alpha": 0.75}
    for _, fit in fits:
        fit = fit.dropna(axis=1, how="all")
        for split, (_, color) in _SPLITS.items():
            if (column := f"{split}_{term}") in fit:
                marker = "." if len(fit) == 1 else None
                artists[split] += ax.plot(
                    fit.epoch, fit[column], color=color, marker=marker, **line
                )
        # Without validation, the last epoch is kept because it is the last.
        if "best_epoch" in fit and fit.columns.str.startswith("valid_").any():
            artists["best_epoch"].append(ax.axvline(fit.best_epoch.iloc[0], **_BEST))
    if (burn_in := min(history.burn_in.max(), history.epoch.max())) > 0:
        artists["burn_in"].append(ax.axvspan(0, burn_in, color=FAINT, linewidth=0, zorder=0))
    ax.set_xlim(0, 1.03 * history.epoch.max())
    limit_ticks(ax.xaxis, 4, integer=True)
    limit_ticks(ax.yaxis, 4)
    return artists
