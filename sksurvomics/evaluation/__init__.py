"""Held-out predictions and their measures: comparisons, validations, added value, run folders."""

from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._benefit import Benefit, treatment_benefit
from sksurvomics.evaluation._choices import choose_endpoint, has_column, take_weights
from sksurvomics.evaluation._compare import compare
from sksurvomics.evaluation._comparison import (
    BY_COHORT,
    POWER,
    SINGLE_SPLIT,
    Comparison,
    beats_baselines,
)
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._factors import ASSAYS, Factors, describe_factors
from sksurvomics.evaluation._fingerprint import model_id
from sksurvomics.evaluation._folder import REPORT, RunFolder, StaleResultsError
from sksurvomics.evaluation._measures import MEASURES, PAIRED, Measure, Scored
from sksurvomics.evaluation._models import AVAILABILITY, fit_model, make_compared, prepare_model
from sksurvomics.evaluation._ratios import FINE_GRAY, SCORE
from sksurvomics.evaluation._record import Prediction, Settings
from sksurvomics.evaluation._result import Assessment, Result
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._scoring import N_COMPARED_FITS, N_RESAMPLES, Record, Score
from sksurvomics.evaluation._signature import selection_frequency, signature_sizes
from sksurvomics.evaluation._validate import validate
from sksurvomics.evaluation._validation import FITTED_HERE, MODEL, RECALIBRATED, Validation

__all__ = [
    "ASSAYS",
    "AVAILABILITY",
    "BY_COHORT",
    "FINE_GRAY",
    "FITTED_HERE",
    "MEASURES",
    "MODEL",
    "N_COMPARED_FITS",
    "N_RESAMPLES",
    "PAIRED",
    "POWER",
    "RECALIBRATED",
    "REPORT",
    "SCORE",
    "SINGLE_SPLIT",
    "Assessment",
    "Benefit",
    "Comparison",
    "Factors",
    "Measure",
    "Prediction",
    "Record",
    "Result",
    "RunFolder",
    "Sample",
    "Score",
    "Scored",
    "Settings",
    "StaleResultsError",
    "Validation",
    "WorkerDiedError",
    "added_value",
    "beats_baselines",
    "check_sample",
    "choose_endpoint",
    "compare",
    "describe_factors",
    "fit_model",
    "has_column",
    "make_compared",
    "model_id",
    "prepare_model",
    "run_tasks",
    "selection_frequency",
    "signature_sizes",
    "take_weights",
    "treatment_benefit",
    "validate",
]
