"""Parts for neural models: the Cox loss, encoders, and the one training loop."""

from sksurvomics.core.extras import require

require("torch", "neural")
require("skorch", "neural")

from sksurvomics.nn._batch import Batch  # noqa: E402
from sksurvomics.nn._cox_loss import cox_loss  # noqa: E402
from sksurvomics.nn._cox_module import (  # noqa: E402
    CoxModule,
    RiskNetwork,
    outcome_fields,
    outcome_from,
)
from sksurvomics.nn._encoders import (  # noqa: E402
    LinearEncoder,
    MLPEncoder,
    PrincipalComponents,
    ResidualEncoder,
    ViewEncoders,
)
from sksurvomics.nn._estimator import NeuralEstimator  # noqa: E402
from sksurvomics.nn._layers import ACTIVATIONS, Dropout, MixedPrecision  # noqa: E402
from sksurvomics.nn._net import Terms, ViewModule  # noqa: E402
from sksurvomics.nn._settings import ACTIVATION  # noqa: E402
from sksurvomics.nn._split import repeated_ids  # noqa: E402
from sksurvomics.nn._vae_module import VAEModule  # noqa: E402

__all__ = [
    "ACTIVATION",
    "ACTIVATIONS",
    "Batch",
    "CoxModule",
    "Dropout",
    "LinearEncoder",
    "MLPEncoder",
    "MixedPrecision",
    "NeuralEstimator",
    "PrincipalComponents",
    "ResidualEncoder",
    "RiskNetwork",
    "Terms",
    "VAEModule",
    "ViewEncoders",
    "ViewModule",
    "cox_loss",
    "outcome_fields",
    "outcome_from",
    "repeated_ids",
]
