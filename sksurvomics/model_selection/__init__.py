"""Folds, and the statistics of held-out scores."""

from sksurvomics.model_selection._inference import (
    ALPHA,
    Estimate,
    corrected_estimate,
    corrected_interval,
    corrected_t_test,
    holm,
    pairwise_table,
)
from sksurvomics.model_selection._resampling import (
    BootstrapResult,
    PermutationResult,
    bootstrap_concordance,
    pairwise_permutation_tests,
    permutation_test,
)
from sksurvomics.model_selection._split import (
    ENOUGH_GROUPS,
    Fold,
    Indices,
    OnEvents,
    RepeatedSurvivalKFold,
    can_resample,
    group_codes,
    make_folds,
    seeded_splitter,
    spread,
)

__all__ = [
    "ALPHA",
    "ENOUGH_GROUPS",
    "BootstrapResult",
    "Estimate",
    "Fold",
    "Indices",
    "OnEvents",
    "PermutationResult",
    "RepeatedSurvivalKFold",
    "bootstrap_concordance",
    "can_resample",
    "corrected_estimate",
    "corrected_interval",
    "corrected_t_test",
    "group_codes",
    "holm",
    "make_folds",
    "pairwise_permutation_tests",
    "pairwise_table",
    "permutation_test",
    "seeded_splitter",
    "spread",
]
