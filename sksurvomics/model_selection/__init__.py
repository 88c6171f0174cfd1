"""Folds, and the statistics of held-out scores."""

from sksurvomics.model_selection._folds import Fold, OnEvents, make_folds, ready_splitter
from sksurvomics.model_selection._inference import (
    ALPHA,
    Estimate,
    corrected_interval,
    corrected_t_test,
    holm,
    pairwise_table,
)
from sksurvomics.model_selection._paired import AcrossFolds, WithinSplit, can_resample
from sksurvomics.model_selection._resampling import (
    BootstrapResult,
    PermutationResult,
    bootstrap_concordance,
    pairwise_permutation_tests,
    permutation_test,
)
from sksurvomics.model_selection._split import RepeatedSurvivalKFold, align_groups

__all__ = [
    "ALPHA",
    "AcrossFolds",
    "BootstrapResult",
    "Estimate",
    "Fold",
    "OnEvents",
    "PermutationResult",
    "RepeatedSurvivalKFold",
    "WithinSplit",
    "align_groups",
    "bootstrap_concordance",
    "can_resample",
    "corrected_interval",
    "corrected_t_test",
    "holm",
    "make_folds",
    "pairwise_permutation_tests",
    "pairwise_table",
    "permutation_test",
    "ready_splitter",
]
