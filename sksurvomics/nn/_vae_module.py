"""A variational autoencoder over several views, with a risk network on its latent mean."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sksurvomics.nn._batch import Batch
from sksurvomics.nn._cox_module import CoxModule
from sksurvomics.nn._encoders import MLPEncoder, ViewEncoders
from sksurvomics.nn._layers import ACTIVATIONS, MixedPrecision
from sksurvomics.nn._net import Terms


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Return each patient's divergence from the standard normal prior."""
    return (mean.square() + log_variance.expm1() - log_variance).sum(1) / 2


class VAEModule(CoxModule):
    """An encoder per view, a bottleneck, mirrored decoders and a risk network.

    ``n_features`` and ``depths`` give each view's width and its encoder's number of layers.
    The other parameters are those of :class:`CoxModule` and :class:`~sksurvomics.VAECox`.
    """

    def __init__(
        self,
        encoders: ViewEncoders,
        n_clinical: int,
        risk_network: nn.Module,
        ties: str,
        *,
        n_features: Mapping[str, int],
        depths: Mapping[str, int],
        n_components: int,
        activation: str,
        decoder_activation: str,
        kl_weight: float,
        cox_weight: float,
    ):
        super().__init__(encoders, n_clinical, risk_network, ties)
        self.kl_weight, self.cox_weight = kl_weight, cox_weight
        # Without omics views, one constant input stands in for them.
        self.n_features = max(sum(n_features.values()), 1)
        joint = max(sum(encoders.widths.values()), 1)
        self.mean, self.log_variance = (
            nn.Sequential(
                nn.Linear(joint, 2 * n_components),
                ACTIVATIONS[activation](),
                nn.Linear(2 * n_components, n_components),
            )
            for _ in range(2)
        )
        # Starting with little noise and orthogonal maps lets the signal through from the start.
        nn.init.constant_(self.log_variance.get_parameter("2.bias"), -4)
        self.expand = MLPEncoder(n_components, joint, activation=decoder_activation)
        self.decoders = nn.ModuleList(
            MixedPrecision(
                nn.Sequential(
                    MLPEncoder(width, width, max(depths[view] - 1, 0), 0, decoder_activation),
                    nn.Linear(width, n_features[view]),
                )
            )
            for view, width in encoders.widths.items()
        )
        for layer in *self.mean, *self.expand:
            if isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight)

    def joint(self, batch: Batch) -> Tensor:
        """Return the input of the bottleneck."""
        return self.encode(batch)[0] if self.decoders else self.shift.new_zeros(len(batch), 1)

    def latent(self, batch: Batch) -> Tensor:
        """Return the latent means."""
        return self.mean(self.joint(batch))

    def decode(self, z: Tensor, batch: Batch | None = None) -> dict[str, Tensor]:
        """Return every view, for all patients or only those who have it in ``batch``."""
        widths = self.encoders.widths
        parts = self.expand(z).split(list(widths.values()), 1) if widths else ()
        return {
            view: decoder(part if batch is None else part.index_select(0, batch.positions(view)))
            for view, decoder, part in zip(widths, self.decoders, parts, strict=True)
        }

    def correction(self, batch: Batch, mean: Tensor | None = None) -> Tensor:
        """Return what the network adds to each patient's clinical risk."""
        mean = self.latent(batch) if mean is None else mean
        return self.risk_network(torch.cat([mean, self.clinical(batch)], 1))

    def loss(self, batch: Batch) -> Terms:
        """Return the loss and its terms."""
        joint = self.joint(batch)
        mean, log_variance = self.mean(joint), self.log_variance(joint)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean) if self.training else mean
        terms = {"kl": kl_divergence(mean, log_variance).mean()}
        squares = mean.new_zeros(())
        for view, decoded in self.decode(z, batch).items():
            error = nn.functional.mse_loss(decoded, batch.views[view], reduction="sum")
            terms[f"reconstruction_{view}"] = error.detach() / decoded.numel()
            squares = squares + error
        terms |= self.survival_terms(batch, self.correction(batch, mean))
        autoencoder_loss = (squares / len(batch) + self.kl_weight * terms["kl"]) / self.n_features
        return {"loss": autoencoder_loss + self.cox_weight * terms["cox"], **terms}
