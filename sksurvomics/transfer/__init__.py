"""From one cohort to another: diagnosing new data, adapting a model, and combining cohorts."""

from sksurvomics.core.overlap import shared_patients
from sksurvomics.transfer._adapt import Adaptation, adapt, carry
from sksurvomics.transfer._combine import combine_cohorts
from sksurvomics.transfer._diagnose import align_features, diagnose, needed_columns
from sksurvomics.transfer._predict import (
    Carried,
    final_head,
    matched_views,
    named_times,
    prediction_table,
)

__all__ = [
    "Adaptation",
    "Carried",
    "adapt",
    "align_features",
    "carry",
    "combine_cohorts",
    "diagnose",
    "final_head",
    "matched_views",
    "named_times",
    "needed_columns",
    "prediction_table",
    "shared_patients",
]
