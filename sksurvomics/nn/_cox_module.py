"""The networks behind the neural heads: a linear risk plus a learned correction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvomics.core.views import CLINICAL
from sksurvomics.metrics import Pairs
from sksurvomics.nn._batch import Batch
from sksurvomics.nn._cox_loss import cox_loss, outcome_from
from sksurvomics.nn._encoders import MLPEncoder, ViewEncoders
from sksurvomics.nn._layers import ACTIVATIONS, Dropout, Linear, MixedPrecision
from sksurvomics.nn._net import Terms, ViewModule


class RiskNetwork(nn.Sequential):
    """Hidden layers, then one linear output with no bias, which a Cox loss could not see.

    Parameters
    ----------
    n_inputs : int
    widths : sequence of int
        Units in each hidden layer; empty for a linear map.
    activation : str
        A name in ``ACTIVATIONS``.
    dropout : float
        Dropout after the first hidden layer.
    batch_norm : bool
        Whether batch normalisation comes ahead of that dropout.
    """

    def __init__(
        self,
        n_inputs: int,
        widths: Sequence[int],
        activation: str,
        dropout: float = 0.0,
        batch_norm: bool = False,
    ):
        super().__init__()
        for layer, width in enumerate(widths):
            self.extend([Linear(n_inputs, width), ACTIVATIONS[activation]()])
            if layer == 0:
                if batch_norm:
                    self.append(nn.BatchNorm1d(width))
                self.append(Dropout(dropout))
            n_inputs = width
        self.extend([nn.Linear(n_inputs, 1, bias=False), nn.Flatten(0)])

    def start_at_zero(self) -> None:
        """Make the output 0 for every patient, until training moves it."""
        nn.init.zeros_(self[-2].get_parameter("weight"))


class CoxModule(ViewModule):
    """A network whose risk is ``linear_risk + slope * (correction - shift)``.

    A subclass implements ``correction``, and overrides ``loss`` if it has further terms. The
    estimator sets the buffers: the linear model's before training, slope and shift after it.

    Parameters
    ----------
    encoders : ViewEncoders
        One encoder per omics view.
    n_clinical : int
        Number of clinical columns, which may be 0.
    risk_network : Module
        Maps what ``correction`` gives it to one number per patient.
    ties : {"efron", "breslow"}
    """

    cohort_specific = ("risk_network", "clinical_", "linear.", "slope", "shift")
    clinical_mean: Tensor
    clinical_scale: Tensor
    clinical_coef: Tensor
    slope: Tensor
    shift: Tensor

    def __init__(self, encoders: ViewEncoders, n_clinical: int, risk_network: nn.Module, ties: str):
        super().__init__()
        self.encoders, self.risk_network, self.ties = encoders, risk_network, ties
        self.register_buffer("clinical_mean", torch.zeros(n_clinical))
        self.register_buffer("clinical_scale", torch.ones(n_clinical))
        self.register_buffer("clinical_coef", torch.zeros(n_clinical))
        self.linear, self.linear_views = nn.ModuleList(), list[str]()
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("shift", torch.zeros(()))

    def add_linear(self, view: str, n_features: int) -> None:
        """Make room for the linear model's coefficients of an omics view, which are not trained."""
        self.linear.append(nn.utils.skip_init(nn.Linear, n_features, 1).requires_grad_(False))
        self.linear_views.append(view)

    def correction(self, batch: Batch) -> Tensor:
        """Return what the network adds to each patient's linear risk."""
        raise NotImplementedError

    def clinical(self, batch: Batch) -> Tensor:
        """Return the clinical columns, centred and scaled; zero for a patient without them."""
        if CLINICAL not in batch.views:
            return self.shift.new_zeros(len(batch), 0)
        scaled = (batch.views[CLINICAL] - self.clinical_mean) / self.clinical_scale
        return batch.spread(CLINICAL, scaled)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return all views' hidden units side by side, zero where missing, and presence flags."""
        if not (encoded := self.encoders(batch)):
            none = self.shift.new_zeros(len(batch), 0)
            return none, none
        hidden = [batch.spread(view, units) for view, units in encoded.items()]
        flags = batch.flags(encoded, hidden[0].dtype).T
        return torch.cat(hidden, 1) if len(hidden) > 1 else hidden[0], flags

    def linear_risk(self, batch: Batch) -> Tensor:
        """Return the risk of the linear model that training starts from."""
        risk = self.clinical(batch) @ self.clinical_coef
        for view, layer in zip(self.linear_views, self.linear, strict=True):
            risk = risk + batch.spread(view, layer(batch.views[view]))[:, 0]
        return risk

    def parts(self, batch: Batch) -> Tensor:
        """Return two columns: the linear risk, and the correction before calibration."""
        return torch.stack([self.linear_risk(batch), self.correction(batch)], 1)

    def risk(self, batch: Batch, correction: Tensor) -> Tensor:
        """Add the calibrated correction to the linear risk."""
        if not self.training:  # calibration comes after training
            correction = self.slope * (correction - self.shift)
        has_linear = len(self.linear) or CLINICAL in batch.views
        return correction + self.linear_risk(batch) if has_linear else correction

    def forward(self, batch: Batch) -> Tensor:
        """Return each patient's log hazard ratio."""
        return self.risk(batch, self.correction(batch))

    def survival_terms(self, batch: Batch, correction: Tensor) -> Terms:
        """Return the Cox loss per event, and each patient's risk."""
        risk = self.risk(batch, correction)
        loss = cox_loss(risk, ties=self.ties, check_input=False, **batch.extra)
        return {"cox": loss, "risk": risk}

    def loss(self, batch: Batch) -> Terms:
        """Return the Cox loss and the risks."""
        terms = self.survival_terms(batch, self.correction(batch))
        return {"loss": terms["cox"], **terms}

    def epoch_scores(self, values: dict[str, NDArray], kept: dict) -> dict[str, float]:
        """Return Harrell's C, which is NaN without a comparable pair."""
        if (risk := values.pop("risk", None)) is None:  # a subclass's loss may leave it out
            return {}
        # A small cohort's one batch never changes, and listing its pairs is a tenth of the fit.
        outcomes = [column.tobytes() for column in values.values()]
        if kept.get("outcomes") != outcomes:
            kept.update(outcomes=outcomes, pairs=Pairs(outcome_from(values)))
        concordant, total = kept["pairs"].count(kept["pairs"].ranks(risk))
        return {"c_index": concordant / total if total else np.nan}


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Return each patient's divergence from the standard normal prior."""
    return (mean.square() + log_variance.expm1() - log_variance).sum(1) / 2


class VAEModule(CoxModule):
    """An encoder per view, a bottleneck, mirrored decoders and a risk network.

    ``model`` is the :class:`~sksurvomics.VAECox` whose parameters and views give the shapes.
    """

    def __init__(self, encoders: ViewEncoders, risk_network: nn.Module, model: Any):
        super().__init__(encoders, model._n_clinical, risk_network, model.ties)
        self.kl_weight, self.cox_weight = model.kl_weight, model.cox_weight
        n_components, decoder_activation = model.n_components, model.decoder_activation
        n_features = {view: len(model.views_[view]) for view in encoders.widths}
        depths = {view: model._by_view("depth", view) for view in encoders.widths}
        # The bottleneck belongs to no view, so a mapping by view leaves it the default.
        activation = (model if isinstance(model.activation, str) else type(model)).activation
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
                    Linear(width, n_features[view]),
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
        """Return what the network adds to each patient's linear risk."""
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
