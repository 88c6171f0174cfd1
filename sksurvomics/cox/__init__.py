"""The Cox partial likelihood and its solvers, on arrays."""

from sksurvomics.cox._blocks import Block, Columns, Curvature
from sksurvomics.cox._elastic_net import elastic_net_path
from sksurvomics.cox._follow_up import split_periods, training_data
from sksurvomics.cox._inference import (
    ScoreTest,
    coefficient_covariance,
    redundant_columns,
    score_statistics,
    sign_evidence,
    unidentified,
)
from sksurvomics.cox._likelihood import Floats, Likelihood, PartialLikelihood
from sksurvomics.cox._posterior import Posterior, posterior
from sksurvomics.cox._ridge import (
    MAX_SQUARE,
    SINGLE_TOL,
    KeptHessian,
    Rotation,
    Solution,
    dot,
    gram,
    information,
    newton,
    ridge_path,
)
from sksurvomics.cox._threads import one_blas_pool

__all__ = [
    "MAX_SQUARE",
    "SINGLE_TOL",
    "Block",
    "Columns",
    "Curvature",
    "Floats",
    "KeptHessian",
    "Likelihood",
    "PartialLikelihood",
    "Posterior",
    "Rotation",
    "ScoreTest",
    "Solution",
    "coefficient_covariance",
    "dot",
    "elastic_net_path",
    "gram",
    "information",
    "newton",
    "one_blas_pool",
    "posterior",
    "redundant_columns",
    "ridge_path",
    "score_statistics",
    "sign_evidence",
    "split_periods",
    "training_data",
    "unidentified",
]
