"""A neural Cox model with an encoder per view."""

from collections.abc import Mapping
from dataclasses import dataclass

from sksurvomics.heads._neural import NeuralHead  # isort: skip (it names the extra to install)

import torch
from torch import Tensor

from sksurvomics.nn import Batch
from sksurvomics.nn._cox_module import CoxModule


class DeepCoxModule(CoxModule):
    """The risk network reads every view's hidden units, the flags and the clinical columns."""

    def correction(self, batch: Batch) -> Tensor:
        """Return what the network adds to each patient's clinical risk."""
        return self.risk_network(torch.cat([*self.encode(batch), self.clinical(batch)], 1))


@dataclass(eq=False, repr=False, kw_only=True)
class DeepCox(NeuralHead):
    """A neural Cox model with an encoder per view."""

    width: int | Mapping[str, int] = 32
    input_dropout: float | Mapping[str, float] = 0.3
    lr: float = 3e-4

    def _build_module(self) -> CoxModule:
        encoders = self._build_encoders(self.omics_views_)
        module = DeepCoxModule(encoders, self._n_clinical, self.ties)
        n_inputs = sum(width + 1 for width in encoders.widths.values())
        module.risk_network = self._build_risk_network(n_inputs)
        return module
