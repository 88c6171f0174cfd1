"""Parts for neural models: the Cox loss, encoders, and the one training loop."""

# ruff: noqa: E402
from sksurvomics.core.extras import require

require("torch", "neural")
require("skorch", "neural")

from sksurvomics.nn._batch import Batch, Rows, repeated_ids
from sksurvomics.nn._cox_loss import cox_loss, outcome_fields, outcome_from
from sksurvomics.nn._cox_module import CoxModule, RiskNetwork, VAEModule
from sksurvomics.nn._encoders import (
    ACTIVATION,
    NARROW,
    Encoder,
    LinearEncoder,
    MLPEncoder,
    PrincipalComponents,
    ResidualEncoder,
    ViewEncoders,
)
from sksurvomics.nn._estimator import NeuralEstimator, inherit_docs
from sksurvomics.nn._layers import Dropout, MixedPrecision
from sksurvomics.nn._net import Terms, ViewModule, ViewNet

__all__ = [
    "ACTIVATION",
    "NARROW",
    "Batch",
    "CoxModule",
    "Dropout",
    "Encoder",
    "LinearEncoder",
    "MLPEncoder",
    "MixedPrecision",
    "NeuralEstimator",
    "PrincipalComponents",
    "ResidualEncoder",
    "RiskNetwork",
    "Rows",
    "Terms",
    "VAEModule",
    "ViewEncoders",
    "ViewModule",
    "ViewNet",
    "cox_loss",
    "inherit_docs",
    "outcome_fields",
    "outcome_from",
    "repeated_ids",
]
