"""A neural Cox model with an encoder per view."""

from dataclasses import dataclass

from sksurvomics.heads.neural_head import NeuralHead
from sksurvomics.nn import Batch, CoxModule, inherit_docs

# Only now, so that a missing torch has already named the extra to install.
import torch  # isort: skip


class DeepCoxModule(CoxModule):
    """The risk network reads every view's hidden units, the flags and the clinical columns."""

    def correction(self, batch: Batch) -> torch.Tensor:
        """Return what the network adds to each patient's linear risk."""
        return self.risk_network(torch.cat([*self.encode(batch), self.clinical(batch)], 1))


@inherit_docs
@dataclass(eq=False, repr=False, kw_only=True)
class DeepCox(NeuralHead):
    """A neural Cox model with an encoder per view.

    A risk network reads each omics view's encoding (zero where the view is missing), a flag per
    view, and the clinical columns. It learns a correction to a linear Cox model's risk.
    Patients held out inside ``fit`` choose the epoch and scale the correction, so that survival
    curves are not overconfident. Scale the input with ``ViewScaler`` first.

    References
    ----------
    Katzman et al. (2018). DeepSurv: personalized treatment recommender system using a Cox
    proportional hazards deep neural network. BMC Medical Research Methodology 18:24.

    Examples
    --------
    >>> from sksurvomics import ViewScaler, make_cohort
    >>> X, y = make_cohort(100, random_state=0).to_xy("os")
    >>> X = ViewScaler().fit_transform(X)
    >>> model = DeepCox(width={"rna": 32}, max_epochs=5, random_state=0).fit(X, y)
    >>> model.predict_survival_function(X[:3], times=[365, 730]).shape
    (3, 2)
    """

    def _build_module(self) -> CoxModule:
        encoders = self._build_encoders(self.omics_views_)
        risk_network = self._build_risk_network(sum(w + 1 for w in encoders.widths.values()))
        return DeepCoxModule(encoders, self._n_clinical, risk_network, self.ties)
