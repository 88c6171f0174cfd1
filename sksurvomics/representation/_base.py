"""What every representation inherits."""

import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from sksurvomics.core.base import COUNT, NON_NEGATIVE, LatentTransformer
from sksurvomics.core.matching import match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, Views
from sksurvomics.nn import Batch, Encoder, NeuralEstimator, Terms, repeated_ids
from sksurvomics.representation._module import RepresentationModule

_MIN_SHARED = 3  # two patients correlate perfectly in any pair of views


def _presence(table: Batch) -> NDArray[np.bool_]:
    """Return views × patients: who has which view."""
    return np.stack(list(table.has.values()))


@dataclass(eq=False, repr=False)
class Representation(NeuralEstimator, LatentTransformer):
    """Base class of the transformers that embed several omics views.

    A subclass states its loss in ``_loss(z, mask)``; see :class:`RepresentationModule` for
    the arguments. A patient's embedding is the mean over the views that they have.

    Parameters
    ----------
    n_components : int
        Size of the embedding.
    l1 : float
        Adds ``l1·Σ|W|`` to the loss, over the weights that map each encoder to the embedding.
    l2 : float
        Adds ``l2·ΣW²`` over the same weights.

    Attributes
    ----------
    n_components_ : int
        Number of ``latent__*`` columns.
    omics_views_ : list of str
        The views that are embedded.
    correlations_ : ndarray of shape (n_views, n_views, n_components)
        Same-factor correlations between views in the training data.
    """

    n_components: int = 16
    _: KW_ONLY
    l1: float = 0.0
    l2: float = 0.0
    encoder: Encoder | Mapping[str, Encoder] = "pca"
    dropout: float | Mapping[str, float] = 0.1
    max_epochs: int = 20
    lr: float = 3e-3
    cooldown: float = 0.25
    validation_fraction: float = 0.0

    _parameter_constraints = {
        **NeuralEstimator._parameter_constraints,
        "n_components": [COUNT],
        "l1": [NON_NEGATIVE],
        "l2": [NON_NEGATIVE],
    }
    _validate_in_batches = True
    _module_class: ClassVar[type[RepresentationModule]] = RepresentationModule

    def _loss(self, z: Tensor, mask: Tensor) -> Terms:
        """Return ``{"loss": ...}`` and any named terms to log."""
        raise NotImplementedError

    def _build_module(self) -> RepresentationModule:
        # A copy of the parameters, so that the module does not point back at this estimator.
        settings = type(self)(**self.get_params(deep=False) | {"callbacks": None})
        settings._paths = self._paths
        return self._module_class(self._build_encoders(self.omics_views_), settings)

    def _links(self) -> NDArray[np.float64]:
        """Return views × views: how strongly each view is pulled towards each other."""
        return 1 - np.eye(len(self.omics_views_))

    def _alignment(self, z: Tensor, mask: Tensor) -> tuple[Tensor, Tensor] | None:
        """Return each view's centre and its map to the shared basis, unless ``z`` is in it."""
        return None

    def fit(self, X: Features, y: Target | None = None) -> Self:
        """Train the encoders so that a patient's views agree.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            At least two omics views, scaled. A patient's missing view is all NaN.
        y : ignored

        Returns
        -------
        self
        """
        data = self._start_fit(X)
        data.need_omics(2, type(self).__name__)
        self.omics_views_ = data.omics
        self._paths = self._links()
        table = Batch.from_views(data, data.omics)
        ignored = self._unlinked_views(table)
        present = _presence(table.without(ignored))
        train, valid = self._split(table, self._split_labels(present), repeated_ids(data))
        has_a_view = present.sum(axis=0) > 0
        self._train(table, (train[has_a_view[train]], valid[has_a_view[valid]]), ignored)
        self._finalize(table, present)
        return self

    def _unlinked_views(self, table: Batch) -> list[str]:
        """Return the views that too few patients link to the rest; they cannot be averaged in."""
        present = _presence(table)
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

    @staticmethod
    def _split_labels(present: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Label patients by their rarest view, so that both sides of the split get each."""
        rarity = np.where(present, present.sum(axis=1, keepdims=True), np.inf)
        return np.where(present.sum(axis=0) > 1, rarity.argmin(axis=0), -1)

    def _finalize(self, table: Batch, present: NDArray[np.bool_]) -> None:
        """Freeze the map to the shared basis, from one float64 pass over the training data."""
        module = self.net_.module_
        projected = self._evaluate(table, lambda net, batch: net.project(batch).transpose(0, 1))
        z, mask = torch.from_numpy(projected).transpose(0, 1), torch.from_numpy(present).double()
        self.n_components_ = self.n_components
        if (alignment := self._alignment(z, mask)) is not None:
            center, basis = alignment
            self.n_components_ = basis.shape[2]
            module.center.copy_(center)
            module.basis.zero_()[..., : self.n_components_] = basis
            z = (z - center) @ basis * mask[..., None]
        count = mask.sum(0)
        module.fallback[: self.n_components_] = (z.sum(0) / count[:, None])[count > 0].mean(0)
        self.correlations_ = pair_correlations(z.numpy(), present)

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
        return self._latent_output(data, self._evaluate(Batch.from_views(data, data.omics)))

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

    def forward(self, views: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """Return the embedding as a differentiable function; see ``NeuralEstimator.forward``."""
        return super().forward(views, present)[:, : self.n_components_]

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

    def _view_outputs(self, data: Views) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        table = Batch.from_views(data, data.omics)
        z = self._evaluate(table, lambda module, batch: module.view_outputs(batch))
        present = _presence(table.without(self._ignored_views))
        return z.swapaxes(0, 1)[..., : self.n_components_], present

    def _n_latent(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "correlations_")


def _unit_columns(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Centre columns and scale them to length 1; a constant column becomes 0."""
    values = values - values.mean(axis=0)
    length = np.linalg.norm(values, axis=0)
    return values / np.where(length > 1e-6 * max(length.max(), 1.0), length, np.inf)


def pair_correlations(z: NDArray[np.float64], present: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return views × views × factors: same-factor correlations, NaN for too few patients."""
    correlations = np.full((len(z), len(z), z.shape[2]), np.nan)
    for v, u in combinations(range(len(z)), 2):
        if (both := present[v] & present[u]).sum() > 2:
            products = _unit_columns(z[v, both]) * _unit_columns(z[u, both])
            correlations[v, u] = correlations[u, v] = products.sum(axis=0)
    return correlations


def redundancy(z: NDArray[np.float64]) -> float:
    """Return the mean absolute correlation between different columns of one view."""
    unit = _unit_columns(z)
    between = np.abs(unit.T @ unit)[~np.eye(z.shape[1], dtype=bool)]
    return float(between.mean()) if len(between) else 0.0
