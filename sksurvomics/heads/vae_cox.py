"""A variational autoencoder with a Cox risk network on its latent mean."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

from sksurvomics.heads._neural import ACTIVATION, NeuralHead  # isort: skip

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from sksurvomics._base import Interval, ViewTransformer
from sksurvomics._views import LATENT, RESERVED, SEPARATOR, input_names, match_views
from sksurvomics.nn import Batch
from sksurvomics.nn._vae_module import VAEModule


@dataclass(eq=False, repr=False)
class VAECox(NeuralHead, ViewTransformer):
    """A variational autoencoder with a Cox risk network on its latent mean."""

    n_components: int = 16
    _: KW_ONLY
    decoder_activation: str = "leaky_relu"
    kl_weight: float = 1.0
    cox_weight: float = 0.1
    width: int | Mapping[str, int] = 32
    dropout: float | Mapping[str, float] = 0.0
    activation: str | Mapping[str, str] = "leaky_relu"
    risk_widths: Sequence[int] = (8,)
    batch_size: int = 128

    _parameter_constraints = {
        **NeuralHead._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "decoder_activation": ACTIVATION,
        "kl_weight": [Interval(Real, 0, None, closed="left")],
        "cox_weight": [Interval(Real, 0, None, closed="neither")],
    }

    def _build_module(self) -> VAEModule:
        views = self.omics_views_
        shared = self.activation if isinstance(self.activation, str) else type(self).activation
        module = VAEModule(
            self._build_encoders(views),
            self._n_clinical,
            self.ties,
            n_features={view: len(self.views_[view]) for view in views},
            depths={view: self._by_view("depth", view) for view in views},
            n_components=self.n_components,
            activation=str(shared),
            decoder_activation=self.decoder_activation,
            kl_weight=self.kl_weight,
            cox_weight=self.cox_weight,
        )
        module.risk_network = self._build_risk_network(self.n_components)
        return module

    def transform(self, X: Any) -> Any:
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
        return data.output(means.astype(_output_type(data.X)), self._latent_names())

    def reconstruct(self, X: Any) -> Any:
        """Return the omics views as decoded from the latent means, missing ones included.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
            The columns of ``X``, on its scale. Clinical and strata columns are as they came.
        """
        data = match_views(self, X)
        data.need_omics(1, "VAECox.reconstruct")

        def decode(module: VAEModule, batch: Batch) -> Tensor:
            return torch.cat(list(module.decode(module.latent(batch)).values()), 1)

        decoded = self._evaluate(Batch.from_views(data, data.features), decode)
        where = np.concatenate([self.views_[view] for view in self.omics_views_])
        output = data.output(decoded.astype(_output_type(data.X)), input_names(self)[where])
        kept = [self.views_[view] for view in RESERVED if view in self.views_]
        order = np.argsort(np.concatenate([where, *kept]))
        if data.is_frame:
            return output.iloc[:, order].set_axis(data.X.columns, axis=1)
        return output[:, order]

    def forward_latent(self, views: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """Return the latent means as a differentiable function; arguments as in :meth:`forward`."""
        check_is_fitted(self)
        batch = self._forward_batch(views, present).to(self.net_.device)
        return self.net_.module_.eval().latent(batch).to(next(iter(views.values())).device)

    def _latent_names(self) -> list[str]:
        return [f"{LATENT}{SEPARATOR}{k}" for k in range(self._built_with["n_components"])]

    def _output_names(self) -> list[str]:
        kept = [input_names(self)[self.views_[view]] for view in RESERVED if view in self.views_]
        return [*self._latent_names(), *(name for names in kept for name in names)]


def _output_type(X: Any) -> Any:
    return np.float64 if isinstance(X, np.ndarray) and X.dtype == np.float64 else np.float32
