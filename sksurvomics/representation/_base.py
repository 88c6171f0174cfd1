"""What every representation inherits."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvomics.core.base import COUNT, NON_NEGATIVE
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, Views
from sksurvomics.nn import Batch, Encoder, NeuralEstimator, Rows, Terms, repeated_ids
from sksurvomics.representation._factors import (
    FactorModel,
    Flags,
    Floats,
    association,
    orthonormal,
    signs,
)
from sksurvomics.representation._module import CCAEncoder, RepresentationModule
from sksurvomics.representation._ridge import decompose
from sksurvomics.representation.cca import solve_cca
from sksurvomics.representation.impute import fit_imputer

# With fewer, whitening and rotation fit the sample: new patients are then predicted worse.
_PATIENTS_PER_FACTOR = 5
_FULL_RATE_FROM = 80  # patients per factor; with fewer, a network stays nearer its linear start


def _presence(table: Batch) -> NDArray[np.bool_]:
    """Return views × patients: who has which view."""
    return np.stack(list(table.has.values()))


@dataclass(eq=False, repr=False)
class Representation(NeuralEstimator, FactorModel):
    """Base class of the transformers that embed several omics views.

    A subclass states its loss in ``_loss(z, mask)``; see :class:`RepresentationModule` for
    the arguments. A patient's embedding is the mean over the views that they have.

    Parameters
    ----------
    n_components : int
        Size of the embedding.
    encoder : {"cca", "pca", "mlp", "residual", "linear"}, callable, or mapping by view
        The network that reads each omics view. ``"cca"`` starts at the factors of
        :class:`MultiViewCCA`, and an MLP of ``depth + 1`` layers learns what to add to them. The
        others start at random; ``"pca"`` is the MLP on principal components. A callable takes the
        number of features and returns a torch module. Here and in every mapping by view, a view
        that is left out gets the default.
    order : bool
        Whether to rotate the factors so that the best shared comes first, and to sign them so
        that their strongest features rise with them.
    lr : float or "auto"
        Adam's learning rate. ``"auto"`` is 0.003, or 0.001 in DLVPM. With the ``"cca"`` encoder it
        is twice that, and falls in proportion below 80 patients per factor.
    l1 : float
        Adds ``l1·Σ|W|`` to the loss, over the weights that map each encoder to the embedding.
    l2 : float
        Adds ``l2·ΣW²`` over the same weights.

    Attributes
    ----------
    association_ : ndarray of shape (n_components,)
        Each factor's path-weighted sum of covariances between views, in the training data.
    """

    n_components: int = 32
    _: KW_ONLY
    order: bool = True
    l1: float = 0.0
    l2: float = 0.0
    encoder: Encoder | Mapping[str, Encoder] = "cca"
    dropout: float | Mapping[str, float] = 0.2
    max_epochs: int = 20
    cooldown: float = 0.25
    validation_fraction: float = 0.0

    _parameter_constraints = {
        **NeuralEstimator._parameter_constraints,
        "n_components": [COUNT],
        "order": ["boolean"],
        "l1": [NON_NEGATIVE],
        "l2": [NON_NEGATIVE],
    }
    _validate_in_batches = True
    _usual_lr: ClassVar[float] = 3e-3
    _module_class: ClassVar[type[RepresentationModule]] = RepresentationModule

    def _loss(self, z: Tensor, mask: Tensor) -> Terms:
        """Return ``{"loss": ...}`` and any named terms to log."""
        raise NotImplementedError

    def _build_module(self) -> RepresentationModule:
        # A copy of the parameters, so that the module does not point back at this estimator.
        settings = type(self)(**self.get_params(deep=False) | {"callbacks": None})
        settings._paths = self._paths
        return self._module_class(self._build_encoders(self.omics_views_), settings)

    def _build_encoder(self, view: str, settings: dict[str, Any]) -> nn.Module:
        if settings["encoder"] == "cca":
            return CCAEncoder(len(self.views_[view]), self.n_components, settings)
        return super()._build_encoder(view, settings)

    def _auto_lr(self, n_patients: int) -> float:
        if any(self._by_view("encoder", view) != "cca" for view in self.omics_views_):
            return self._usual_lr
        return 2 * self._usual_lr * min(1, n_patients / self.n_components / _FULL_RATE_FROM)

    def _start(self, table: Batch, rows: Rows) -> tuple[RepresentationModule, Batch]:
        module, table = super()._start(table, rows)
        self._imputer: dict[str, Any] = {}
        encoders = module.cca_encoders()
        if encoders and not hasattr(self, "_pretrained"):
            self._start_from_cca(module, table.take(rows))
        for encoder in encoders.values():
            encoder.reads_scores = True
        scores = {view: encoder.scores(table.views[view]) for view, encoder in encoders.items()}
        return module, replace(table, views=table.views | scores)

    def _start_from_cca(self, module: RepresentationModule, table: Batch) -> None:
        """Make the network return the linear factors, scaled to a mean variance of 1."""
        blocks = {view: x.numpy() for view, x in table.views.items()}
        fits, present, paths = decompose(blocks, _presence(table), self._paths)
        self._imputer = fit_imputer(fits, present)
        found = solve_cca(fits, present, paths, self.n_components)
        for view, encoder in module.cca_encoders().items():
            projection = module.projections[self.omics_views_.index(view)]
            nn.init.eye_(projection.weight)
            if projection.bias is not None:
                nn.init.zeros_(projection.bias)
            if view in found:
                fit, weights = fits[view], found[view]
                size = (blocks[view] @ weights.astype(np.float32)).std() or 1
                # Larger principal components would let the MLP memorise a small cohort.
                components = fit.axes(len(encoder.offset) - self.n_components) / 3
                encoder.axes.numpy()[:] = axes = np.hstack([weights / size, components])
                encoder.offset.numpy()[:] = fit.mean @ axes

    def _alignment(self, z: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return each view's centre, and its map to the shared basis."""
        return torch.zeros_like(z[:, :1]), torch.eye(z.shape[2]).to(z).repeat(len(z), 1, 1)

    def _has_few(self, present: Any) -> bool:
        return bool(present.any(0).sum() < _PATIENTS_PER_FACTOR * self.n_components)

    def _ordering(self, between: Floats, may_rotate: bool) -> Floats:
        """Return the rotation, or else the permutation, that puts the best shared factor first."""
        if may_rotate:
            return np.linalg.eigh(between)[1][:, ::-1]
        return np.eye(len(between))[:, np.argsort(-between.diagonal(), kind="stable")]

    def _rotation(self, table: Batch, z: Floats, present: Flags) -> Floats:
        """Return the map to ordered and signed factors."""
        if len(self.net_.module_.cca_encoders()) < len(z):
            between = association(z, present, self._paths)
            rotation = self._ordering(between, may_rotate=not self._has_few(present))
            blocks = [x.numpy() for x in table.views.values()]
            return rotation * signs(blocks, z @ rotation, present)
        # By agreement alone, the seed would decide near ties. So the rank of the nearest linear
        # factor, from 1 down to 0, is added to it, and that factor gives the sign.
        count, white = self.n_components, np.zeros_like(z)
        white[present] = orthonormal(z[present]) * np.sqrt(present.sum())
        views = zip(z, present, table.views.values(), strict=True)
        linear = orthonormal(np.sum([f[has].T @ x[:, :count].numpy() for f, has, x in views], 0))
        between = association(white, present, self._paths / self._paths.sum())
        between += linear * np.linspace(1, 0, count) @ linear.T
        rotation = self._ordering(between, may_rotate=True)
        return rotation * np.where((linear * rotation).sum(axis=0) < 0, -1, 1)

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
        data = self._start_fit_on_paths(X, getattr(self, "path_matrix", None))
        table = Batch.from_views(data, data.omics)
        ignored = self._unlinked_views(_presence(table))
        present = _presence(table.without(ignored))
        train, valid = self._split(table, self._split_labels(present), repeated_ids(data))
        has_a_view = present.sum(axis=0) > 0
        table = self._train(table, (train[has_a_view[train]], valid[has_a_view[valid]]), ignored)
        self._finalize(table, present)
        return self

    @staticmethod
    def _split_labels(present: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Label patients by their rarest view, so that both sides of the split get each."""
        rarity = np.where(present, present.sum(axis=1, keepdims=True), np.inf)
        return np.where(present.sum(axis=0) > 1, rarity.argmin(axis=0), -1)

    def _finalize(self, table: Batch, present: NDArray[np.bool_]) -> None:
        """Freeze the map to the shared basis, from one float64 pass over the training data."""
        module = self.net_.module_
        z = self._evaluate(table, lambda net, batch: net.project(batch).transpose(0, 1))
        z, mask = z.swapaxes(0, 1), torch.from_numpy(present).double()
        center, basis = self._alignment(torch.from_numpy(z), mask)
        z = (z - center.numpy()) @ basis.numpy() * present[..., None]
        if self.order:
            rotation = self._rotation(table, z, present)
            z, basis = z @ rotation, basis @ torch.from_numpy(rotation)
        self.n_components_ = z.shape[2]
        module.center.copy_(center)
        module.basis.zero_()[..., : self.n_components_] = basis
        for encoder in module.cca_encoders().values():
            encoder.reads_scores = False
        self.association_ = association(z, present, self._paths).diagonal().copy()
        self.correlations_ = self._summarise(z, present)

    def forward(self, views: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """Return the embedding as a differentiable function; see ``NeuralEstimator.forward``."""
        mean = super().forward(views, present)[:, : self.n_components_]
        used = [view for view in self.omics_views_ if view not in self._ignored_views]
        has = torch.stack([torch.as_tensor(present[view]).bool() for view in used], 1)
        return mean.where(has.any(1, keepdim=True).to(mean.device), mean.new_tensor(self._fallback))

    def _view_outputs(self, data: Views) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        table = Batch.from_views(data, data.omics)
        z = self._evaluate(table, lambda module, batch: module.view_outputs(batch))
        present = _presence(table.without(self._ignored_views))
        return z.swapaxes(0, 1)[..., : self.n_components_], present
