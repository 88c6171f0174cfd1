"""Folds, statistics, and the comparison of models."""

from sksurvomics.model_selection._compare import compare
from sksurvomics.model_selection._comparison import Comparison
from sksurvomics.model_selection._folder import StaleResultsError
from sksurvomics.model_selection._inference import Estimate, corrected_interval, corrected_t_test
from sksurvomics.model_selection._resampling import (
    BootstrapResult,
    PermutationResult,
    bootstrap_concordance,
    pairwise_permutation_tests,
    permutation_test,
)
from sksurvomics.model_selection._split import RepeatedSurvivalKFold

__all__ = [
    "BootstrapResult",
    "Comparison",
    "Estimate",
    "PermutationResult",
    "RepeatedSurvivalKFold",
    "StaleResultsError",
    "bootstrap_concordance",
    "compare",
    "corrected_interval",
    "corrected_t_test",
    "pairwise_permutation_tests",
    "permutation_test",
]
