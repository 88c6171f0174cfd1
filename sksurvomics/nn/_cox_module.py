"""The network behind every neural head: a clinical risk plus a learned correction."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import CLINICAL
from sksurvomics.metrics import Pairs
from sksurvomics.nn._batch import Batch
from sksurvomics.nn._cox_loss import cox_loss
from sksurvomics.nn._encoders import ViewEncoders
from sksurvomics.nn._layers import ACTIVATIONS, Dropout
from sksurvomics.nn._net import Terms, ViewModule


def outcome_fields(outcome: Outcome) -> dict[str, NDArray]:
    """Return what :func:`cox_loss` needs of an outcome, under the names of its arguments."""
    fields: dict[str, NDArray] = {"event": outcome.event, "time": outcome.time}
    if np.ptp(outcome.weight):
        fields["weight"] = outcome.weight
    if outcome.strata.any():
        fields["strata"] = outcome.strata
    if outcome.entry is not None:
        fields["entry"] = outcome.entry
    return fields


def outcome_from(fields: Mapping[str, NDArray | Tensor]) -> Outcome:
    """Undo :func:`outcome_fields`."""
    n = len(fields["time"])
    arrays: dict = {"weight": np.ones(n), "strata": np.zeros(n, np.intp)}
    arrays |= {name: np.asarray(values) for name, values in fields.items()}
    return Outcome(**arrays)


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
            self.extend([nn.Linear(n_inputs, width), ACTIVATIONS[activation]()])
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
    """A network whose risk is ``clinical_risk + slope * (correction - shift)``.

    A subclass implements ``correction``, and overrides ``loss`` if it has further terms. The
    estimator sets the buffers: the clinical ones before training, slope and shift after it.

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

    cohort_specific = ("risk_network", "clinical_", "slope", "shift")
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
        self.register_buffer("slope", torch.ones(()))
        self.register_buffer("shift", torch.zeros(()))

    def correction(self, batch: Batch) -> Tensor:
        """Return what the network adds to each patient's clinical risk."""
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

    def clinical_risk(self, batch: Batch) -> Tensor:
        """Return the risk of the linear model that training starts from."""
        return self.clinical(batch) @ self.clinical_coef

    def parts(self, batch: Batch) -> Tensor:
        """Return two columns: the clinical risk, and the correction before calibration."""
        return torch.stack([self.clinical_risk(batch), self.correction(batch)], 1)

    def risk(self, batch: Batch, correction: Tensor) -> Tensor:
        """Add the calibrated correction to the clinical risk."""
        if not self.training:  # calibration comes after training
            correction = self.slope * (correction - self.shift)
        return correction + self.clinical_risk(batch) if CLINICAL in batch.views else correction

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
