"""A variational autoencoder with a Cox risk network on its latent mean."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT, NON_NEGATIVE, POSITIVE, LatentTransformer
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.outcome import Target, by_patient, check_weight
from sksurvomics.core.views import RESERVED, Features, Views
from sksurvomics.heads.neural_head import NeuralHead
from sksurvomics.nn import ACTIVATION, Batch, Rows, VAEModule, inherit_docs

# Only now, so that a missing torch has already named the extra to install.
import torch  # isort: skip
from torch import Tensor  # isort: skip


@inherit_docs
@dataclass(eq=False, repr=False)
class VAECox(NeuralHead, LatentTransformer):
    """A variational autoencoder with a Cox risk network on its latent mean.

    Each omics view has its own encoder and decoder, and they meet in one Gaussian bottleneck.
    Clinical columns bypass the autoencoder and join the latent mean at the risk network. The
    loss is ``(squared error + kl_weight * KL) / n_features + cox_weight * Cox loss``, with the
    error summed over the views that a patient has. Scale the input with ``ViewScaler`` first.

    Patients who have assays but no outcome can train the autoencoder too; see :meth:`fit`.

    Parameters
    ----------
    n_components : int
        Size of the latent space.
    kl_weight : float
        Weight of the latent space's divergence (KL) from the standard normal distribution.
    cox_weight : float
        Weight of the Cox loss. Near 1, it crowds out reconstruction.
    decoder_activation : str
        The decoders' activation; the choices are those of ``activation``, which also serves the
        bottleneck.
    width : int, or mapping by view
        Units in each layer of a view's encoder and decoder.

    Attributes
    ----------
    history_ : DataFrame
        A row per epoch: ``epoch``, and with the prefixes ``train_`` and ``valid_``: ``loss``,
        ``kl`` (per patient), ``reconstruction_<view>`` (mean squared error), ``cox`` and
        ``c_index``.

    References
    ----------
    Kingma and Welling (2014). Auto-encoding variational Bayes. ICLR.

    JiaGengChang's VAE for multiple myeloma, https://github.com/JiaGengChang/myevae-paper.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X, y = make_cohort(100, random_state=0).to_xy("os", views=["rna", "protein"])
    >>> X = ViewScaler().fit_transform(X)
    >>> model = VAECox(n_components=2, max_epochs=5, random_state=0).fit(X, y)
    >>> list(model.transform(X))
    ['latent__0', 'latent__1']
    >>> print(X.isna().any(axis=None), model.reconstruct(X).isna().any(axis=None))
    True False
    """

    n_components: int = 16
    _: KW_ONLY
    decoder_activation: str = "tanh"
    kl_weight: float = 1.0
    cox_weight: float = 0.05
    width: int | Mapping[str, int] = 32
    batch_size: int = 128
    risk_widths: Sequence[int] = (8,)
    risk_activation: str = "tanh"

    _parameter_constraints = {
        **NeuralHead._parameter_constraints,
        "n_components": [COUNT],
        "decoder_activation": [ACTIVATION],
        "kl_weight": [NON_NEGATIVE],
        "cox_weight": [POSITIVE],
    }

    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the autoencoder, the risk network and the baseline hazard.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``. A patient's missing view is all NaN.
        y : structured array or DataFrame
            Event indicator, time and any entry time. A frame is matched to ``X`` by patient ID.
            A patient whose row in it is wholly blank trains only the autoencoder, as with
            ``X = cohort.to_x()`` and ``y = cohort.to_y("os").reindex(X.index)``.
        sample_weight : array of shape (n_patients,), optional
            Non-negative weights in the Cox loss. A patient of weight 0 is left out.

        Returns
        -------
        self
        """
        if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.DataFrame)):
            return super().fit(X, y, sample_weight)
        y = by_patient(y, X.index, "y")
        if (known := y.notna().any(axis=1).to_numpy()).all():
            return super().fit(X, y, sample_weight)
        if not known.any():
            raise ValueError("y is blank for every patient. Check that its IDs are those of X.")
        weight = np.ones(len(X)) if sample_weight is None else sample_weight
        weight = check_weight(by_patient(weight, X.index, "sample_weight"), len(X))
        self._without_outcome = X[~known & (weight > 0)]
        try:
            return super().fit(X[known], y[known], weight[known])
        finally:
            del self._without_outcome

    def _training_patients(self, table: Batch, train: Rows) -> tuple[Batch, Rows]:
        if not (count := len(getattr(self, "_without_outcome", ()))):
            return table, train
        table = replace(table, extra={"weight": torch.ones(len(table)).double()} | table.extra)
        # Censored and of weight 0, they are no part of the Cox loss.
        blank = {
            name: np.zeros(count, values.numpy().dtype) for name, values in table.extra.items()
        }
        blank["time"] += 1
        added = Batch.from_views(Views(self._without_outcome, self.views_), table.views, **blank)
        return table.followed_by(added), np.append(train, len(table) + added.canonical_order())

    def _build_module(self) -> VAEModule:
        encoders = self._build_encoders(self.omics_views_)
        return VAEModule(encoders, self._build_risk_network(self.n_components), self)

    def _initialize_module(self, module: Any, table: Batch, rows: Rows) -> None:
        super()._initialize_module(module, table, rows)
        # Decoders start at the training means, which Adam would take long to reach.
        trained = torch.zeros(len(table)).index_fill(0, torch.from_numpy(rows), 1)
        for view, decoder in zip(self.omics_views_, module.decoders, strict=True):
            share = trained[table.positions(view)]
            decoder.inner[-1].bias.data = share @ table.views[view] / share.sum().clamp(min=1)

    def transform(self, X: Features) -> Features:
        """Return the latent means.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
            ``latent__0``, ``latent__1``, ..., then the clinical and strata columns as they came.
        """
        data = match_views(self, X)
        table = Batch.from_views(data, data.features)
        means = self._evaluate(table, lambda module, batch: module.latent(batch))
        return self._latent_output(data, means)

    def reconstruct(self, X: Features) -> Features:
        """Return the omics views as decoded from the latent means, missing ones included.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
            The columns of ``X``, on its scale. Clinical and strata columns are as they came,
            and a view that no training patient had is NaN.
        """
        data = match_views(self, X)
        data.need_omics(1, "VAECox.reconstruct")

        def decode(module: VAEModule, batch: Batch) -> Tensor:
            return torch.cat(list(module.decode(module.latent(batch)).values()), 1)

        decoded = self._evaluate(Batch.from_views(data, data.features), decode)
        where = np.concatenate([self.views_[view] for view in self.omics_views_])
        for view in self._ignored_views:
            decoded[:, np.isin(where, self.views_[view])] = np.nan
        output = data.output(self._like(data, decoded), list(input_names(self)[where]))
        kept = [self.views_[view] for view in RESERVED if view in self.views_]
        order = np.argsort(np.concatenate([where, *kept]))
        if data.is_frame:
            return output.iloc[:, order].set_axis(data.X.columns, axis=1)
        return output[:, order]

    def forward_latent(self, views: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """Return the latent means as a differentiable function; arguments as in :meth:`forward`."""
        check_is_fitted(self)
        return self._differentiable(self.net_.module_.latent, views, present)

    def _n_latent(self) -> int:
        return int(self._built_with["n_components"])
