"""Folds, and the statistics of held-out scores."""

from sksurvomics.model_selection._cohorts import AcrossCohorts, steadied_errors
from sksurvomics.model_selection._folds import Fold, OnEvents, make_folds, seeded_splitter, spread
from sksurvomics.model_selection._inference import (
    ALPHA,
    Estimate,
    corrected_interval,
    corrected_t_test,
    holm,
    pairwise_table,
)
from sksurvomics.model_selection._paired import (
    ENOUGH_GROUPS,
    N_COMPARED_FITS,
    HeldOutRisks,
    can_resample,
)
from sksurvomics.model_selection._resampling import (
    BootstrapResult,
    PermutationResult,
    bootstrap_concordance,
    pairwise_permutation_tests,
    permutation_test,
)
from sksurvomics.model_selection._split import (
    Indices,
    RepeatedSurvivalKFold,
    group_codes,
    patient_codes,
)

__all__ = [
    "ALPHA",
    "ENOUGH_GROUPS",
    "N_COMPARED_FITS",
    "AcrossCohorts",
    "BootstrapResult",
    "Estimate",
    "Fold",
    "HeldOutRisks",
    "Indices",
    "OnEvents",
    "PermutationResult",
    "RepeatedSurvivalKFold",
    "bootstrap_concordance",
    "can_resample",
    "corrected_interval",
    "corrected_t_test",
    "group_codes",
    "holm",
    "make_folds",
    "pairwise_permutation_tests",
    "pairwise_table",
    "patient_codes",
    "permutation_test",
    "seeded_splitter",
    "spread",
    "steadied_errors",
]
