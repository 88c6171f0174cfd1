"""What all factor models share, with or without a network: paths, order, signs and agreement."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import LatentTransformer
from sksurvomics.core.matching import match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, Views, check_view_names

Floats = NDArray[np.float64]
#: Views × patients: who has which view.
Flags = NDArray[np.bool_]
Targets: TypeAlias = str | Sequence[str] | Mapping[str, float]
Paths: TypeAlias = Mapping[str, Targets] | pd.DataFrame | ArrayLike | None


_MIN_SHARED = 3  # two patients correlate perfectly in any pair of views


def path_array(paths: Paths, views: list[str]) -> Floats:
    """Return a checked views × views matrix."""
    if paths is None:
        return 1 - np.eye(len(views))
    if isinstance(paths, pd.DataFrame):
        paths = paths.to_dict("index")
    if isinstance(paths, Mapping):
        edges = {(v, u): w for v in paths for u, w in _targets(paths[v]).items()}
        matrix = _from_edges(edges, views)
    elif np.asarray(paths).dtype.kind == "U" and np.shape(paths)[1:] == (2,):
        matrix = _from_edges({(v, u): 1.0 for v, u in np.asarray(paths).tolist()}, views)
    else:
        matrix = np.array(paths, dtype=np.float64)

    if matrix.shape != (len(views), len(views)):
        raise ValueError(
            f"path_matrix has shape {matrix.shape}, but X has {len(views)} omics views: "
            f"{listing(views, 20)}. Give a row and a column for each, or pairs of names."
        )
    if not (np.isfinite(matrix) & (matrix >= 0)).all() or matrix.diagonal().any():
        raise ValueError("path_matrix must be finite and not negative, with a zero diagonal.")
    group = connected_components(matrix, directed=False)[1]
    if (apart := group != np.bincount(group).argmax()).any():
        raise ValueError(
            f"path_matrix leaves {listing(np.array(views)[apart])} isolated from the other views, "
            "so their embeddings cannot be averaged. Add a path, or drop them with SelectViews."
        )
    return matrix


def _targets(targets: Targets) -> Mapping[str, float]:
    if isinstance(targets, Mapping):
        return targets
    return dict.fromkeys([targets] if isinstance(targets, str) else targets, 1.0)


def _from_edges(edges: dict[tuple[str, str], float], views: list[str]) -> Floats:
    check_view_names(dict.fromkeys(view for edge in edges for view in edge), views, "path_matrix")
    # A path runs both ways unless its reverse is stated.
    rows = [[edges.get((v, u), edges.get((u, v), 0.0)) for u in views] for v in views]
    return np.array(rows, dtype=np.float64)


def _unit_columns(values: Floats) -> Floats:
    """Centre columns and scale them to length 1; a constant column becomes 0."""
    values = values - values.mean(axis=0)
    length = np.linalg.norm(values, axis=0)
    return values / np.where(length > 1e-6 * max(length.max(), 1.0), length, np.inf)


def pair_correlations(z: Floats, present: Flags) -> Floats:
    """Return views × views × factors: same-factor correlations, NaN for too few patients."""
    correlations = np.full((len(z), len(z), z.shape[2]), np.nan)
    for v, u in combinations(range(len(z)), 2):
        if (both := present[v] & present[u]).sum() > 2:
            products = _unit_columns(z[v, both]) * _unit_columns(z[u, both])
            correlations[v, u] = correlations[u, v] = products.sum(axis=0)
    return correlations


def redundancy(z: Floats) -> float:
    """Return the mean absolute correlation between different columns of one view."""
    unit = _unit_columns(z)
    between = np.abs(unit.T @ unit)[~np.eye(z.shape[1], dtype=bool)]
    return float(between.mean()) if len(between) else 0.0


def orthonormal(z: Floats) -> Floats:
    """Return the nearest matrix with orthonormal columns, as far as the rank of ``z`` allows."""
    values, vectors = np.linalg.eigh(z.T @ z)
    real = values > 1e-8 * values[-1] + 1e-200
    return z @ (vectors[:, real] / np.sqrt(values[real]) @ vectors[:, real].T)


def association(z: Floats, present: Flags, paths: Floats) -> Floats:
    """Return the symmetrised, path-weighted sum of the covariances between views' factors."""
    total = np.zeros((z.shape[2], z.shape[2]))
    for v, u in zip(*np.nonzero(paths), strict=True):
        if (both := present[v] & present[u]).sum() > 1:
            total += paths[v, u] * (z[v, both] - z[v, both].mean(0)).T @ z[u, both] / both.sum()
    return (total + total.T) / 2


def signs(blocks: Sequence[NDArray[Any]], z: Floats, present: Flags) -> Floats:
    """Return 1 or -1 for each factor, such that its strongest features rise with it."""
    total = np.zeros(z.shape[2])
    for block, factors, has in zip(blocks, z, present, strict=True):
        if has.any():
            loadings = block.T @ _unit_columns(factors[has]).astype(block.dtype)
            total += ((loadings / (np.abs(loadings).max() or 1)) ** 3).sum(axis=0)
    return np.where(total < 0, -1.0, 1.0)


def agreement(factors: Mapping[str, ArrayLike], min_patients: int = 30) -> pd.DataFrame:
    """Return the correlation of each factor between views, with no credit for repeated signal.

    For each pair of views, both views' factors are standardised and decorrelated on the patients
    who have both. Pass patients that the model has not seen.

    Parameters
    ----------
    factors : mapping of str to DataFrame or array
        Each view's patients × factors, from ``transform_views``. A row of zeros or NaN is a
        missing view.
    min_patients : int, default=30
        Pairs of views that fewer patients share are left out.

    Returns
    -------
    DataFrame
        A row per pair of views, and a column per factor. ``.mean(axis=None)`` is the agreement.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(50, 1))
    >>> float(agreement({"rna": z * [1, 1], "protein": z * [1, 1]}).mean(axis=None).round(2))
    0.5
    """
    z = {view: np.nan_to_num(np.asarray(values, float)) for view, values in factors.items()}
    rows = {}
    for v, u in combinations(z, 2):
        if (both := z[v].any(axis=1) & z[u].any(axis=1)).sum() >= max(min_patients, _MIN_SHARED):
            first, second = (orthonormal(_unit_columns(z[view][both])) for view in (v, u))
            rows[v, u] = (first * second).sum(axis=0)
    columns = pd.DataFrame(next(iter(factors.values()))).columns
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows)), columns, dtype=float)


class FactorModel(LatentTransformer):
    """Base class of the transformers that give each omics view factors in one shared basis.

    Attributes
    ----------
    n_components_ : int
        Number of ``latent__*`` columns.
    omics_views_ : list of str
        The views that are embedded.
    correlations_ : ndarray of shape (n_views, n_views, n_components)
        Same-factor correlations between views in the training data.
    """

    n_components_: int
    correlations_: Floats

    def _view_outputs(self, data: Views) -> tuple[Floats, Flags]:
        """Return views × patients × factors, zero where a view is missing, and who has each."""
        raise NotImplementedError

    def _summarise(self, z: Floats, present: Flags) -> Floats:
        """Keep the training patients' mean embedding, and return their views' correlations."""
        count = present.sum(axis=0)
        self._fallback = (z.sum(axis=0)[count > 0] / count[count > 0, None]).mean(axis=0)
        return pair_correlations(z, present)

    def _start_fit_on_paths(self, X: Features, paths: Paths) -> Views:
        data = self._start_fit(X)
        data.need_omics(2, type(self).__name__)
        self.omics_views_, self._paths = data.omics, path_array(paths, data.omics)
        return data

    @property
    def path_matrix_(self) -> pd.DataFrame:
        """The paths, by view name."""
        return pd.DataFrame(self._paths, self.omics_views_, self.omics_views_)

    def _unlinked_views(self, present: Flags) -> list[str]:
        """Return the views that too few patients link to the rest; they cannot be averaged in."""
        shared = present.astype(np.float64) @ present.T
        if shared.max() < 2:
            raise ValueError(
                f"{type(self).__name__} needs an omics view with at least 2 patients, but the "
                f"largest has {shared.max():.0f} sample(s)."
            )
        group = connected_components((shared >= _MIN_SHARED) * self._paths, directed=False)[1]
        sizes = [((group == g).sum(), present[group == g].sum()) for g in group]
        used = group == group[max(range(len(group)), key=sizes.__getitem__)]
        if unlinked := np.array(self.omics_views_)[~used].tolist():
            warnings.warn(
                f"{type(self).__name__} treats {listing(unlinked)} as missing for everyone: fewer "
                f"than {_MIN_SHARED} training patients link it to "
                f"{listing(np.array(self.omics_views_)[used])}.",
                stacklevel=3,
            )
        return unlinked

    def transform(self, X: Features) -> Features:
        """Embed patients.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
            ``latent__0``, ``latent__1``, ..., then the clinical and strata columns as they
            came. A patient with no omics view gets the mean training embedding.
        """
        data = match_views(self, X)
        z, present = self._view_outputs(data)
        count = present.sum(axis=0)[:, None]
        mean = np.where(count > 0, z.sum(axis=0) / count.clip(min=1), self._fallback)
        return self._latent_output(data, mean)

    def transform_views(self, X: Features) -> dict[str, Features]:
        """Embed each view on its own, in the shared basis.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        dict of str to DataFrame or ndarray
            For each omics view, patients × components; zero where the view is missing.
        """
        data = match_views(self, X)
        z, _ = self._view_outputs(data)
        return {
            view: self._latent_output(data, z[v], ()) for v, view in enumerate(self.omics_views_)
        }

    def view_correlations(
        self, X: Features | None = None, factor: int | None = None
    ) -> pd.DataFrame:
        """Return how well each pair of views agrees, among the patients who have both.

        Parameters
        ----------
        X : DataFrame or array, optional
            Held-out patients. By default, the correlations in the training data, which
            are too optimistic.
        factor : int, optional
            One factor, counted from 0; the mean over factors by default.

        Returns
        -------
        DataFrame
            Views × views. NaN on the diagonal and for pairs with under three patients.
        """
        check_is_fitted(self)
        values = self.correlations_
        if X is not None:
            values = pair_correlations(*self._view_outputs(match_views(self, X)))
        values = values.mean(axis=2) if factor is None else values[..., factor]
        return pd.DataFrame(values, self.omics_views_, self.omics_views_)

    def score(self, X: Features, y: Target | None = None, sample_weight: None = None) -> float:
        """Return the mean same-factor correlation between connected views.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.
        y, sample_weight : ignored

        Returns
        -------
        float
            NaN if no three patients share two connected views.
        """
        values = self.view_correlations(X).to_numpy()
        return float(pd.Series(values[self._paths > 0]).mean())

    def redundancy(self, X: Features) -> float:
        """Return the mean absolute correlation between different factors of one view.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        float
            The mean over views; 0 means uncorrelated factors.
        """
        views = zip(*self._view_outputs(match_views(self, X)), strict=True)
        values = [redundancy(z[has]) for z, has in views if has.sum() > 2]
        return float(np.mean(values)) if values else np.nan

    def _n_latent(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "correlations_")
