"""A map of the latent space."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone

from sksurvomics.core.extras import require
from sksurvomics.core.views import LATENT, UNNAMED, Features, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.metrics import predict_risk
from sksurvomics.plotting import _groups
from sksurvomics.plotting._canvas import Canvas, Display, Place
from sksurvomics.plotting._labels import fit_name, fit_names
from sksurvomics.plotting._style import (
    FAINT,
    Legend,
    color_bar,
    colormap,
    group_colors,
    key,
    set_labels,
)

_MIN_PATIENTS = 5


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
    values = _coloring(model, X, by, patients)
    if measured.sum() < _MIN_PATIENTS:
        raise ValueError(f"A map needs at least {_MIN_PATIENTS} patients with an omics view.")
    canvas, values = Canvas(ax), values[measured]
    if reducer is None:
        neighbors = int(min(15, measured.sum() - 1))
        reducer = require("umap", "plot").UMAP(neighbors, random_state=random_state, n_jobs=1)
    with warnings.catch_warnings():
        # UMAP announces a new default layout; either makes a valid map.
        warnings.filterwarnings("ignore", "compatibility_layout", FutureWarning)
        points = np.asarray(clone(reducer).fit_transform(embedding[measured]))
    if points.shape[1] < 2:
        raise ValueError("reducer must return two dimensions, as PCA(2) does.")

    room, title = canvas.width - 0.4, str(values.name or "")
    known, continuous = values.notna().to_numpy(), by is None or _groups.is_continuous(values)
    dots = {"s": np.clip(4000 / len(points), 2, 16), "lw": 0, "rasterized": len(points) > 2000}
    entries = [] if known.all() else [(key(FAINT, "o"), "unknown")]
    if not continuous:
        groups = _groups.categories(values)
        colors = group_colors(len(groups.categories), ordered=False)
        labels = fit_names(groups.categories, room - 0.3)
        entries = [(key(color, "o"), labels[i]) for i, color in enumerate(colors)] + entries
    legend = entries and Legend(entries, room, "" if continuous else fit_name(title, 0.85 * room))
    ax = canvas.axes(2.9 + (legend.height if legend else 0))
    ax.scatter(*points[~known, :2].T, color=FAINT, **dots)
    if continuous:
        numbers = values[known].to_numpy(np.float64)
        low, high = np.quantile(numbers, [0.02, 0.98])  # no outlier takes the scale
        cloud = ax.scatter(*points[known, :2].T, c=numbers, cmap=colormap(), **dots)
        cloud.set_clim(low, high)
        color_bar(ax, cloud, fit_name(title, 2.2), (1.03, 0.15, 0.035, 0.7), extend="both")
    else:
        cloud = ax.scatter(*points[known, :2].T, c=np.array(colors)[groups.codes[known]], **dots)
    if legend:
        legend.draw(ax)
    method = type(reducer).__name__
    left_out = (
        f"\n{(~measured).sum():,} with no omics view are left out" if not measured.all() else ""
    )
    ax.set(xticks=[], yticks=[])
    set_labels(ax, f"{method} 1{left_out}", f"{method} 2")
    table = {"x": points[:, 0], "y": points[:, 1], "value": values.to_numpy()}
    return Display({"map": ax}, {"points": cloud}, pd.DataFrame(table, patients[measured]))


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


def _coloring(
    model: BaseEstimator, X: Features | None, by: str | ArrayLike | None, patients: pd.Index
) -> pd.Series:
    if by is None:
        if not hasattr(model, "predict"):
            raise ValueError("The model predicts no risk to colour by. Add a head, or pass by=.")
        return pd.Series(predict_risk(model, X), name="Predicted risk")
    if isinstance(by, str):
        by = _groups.table_column(X, by)
    values = _groups.per_patient(by, patients)
    if values.isna().all():
        raise ValueError("by has no value for any of these patients.")
    return values
