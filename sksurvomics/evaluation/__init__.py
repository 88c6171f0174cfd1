"""Comparisons and validations of models, the test of added value, and run folders."""

from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._adjusted import SCORE
from sksurvomics.evaluation._assessment import FEWEST_EVENTS, Assessment
from sksurvomics.evaluation._by_cohort import GAIN
from sksurvomics.evaluation._characteristics import patient_flow
from sksurvomics.evaluation._clinical_tables import BEYOND_CLINICAL
from sksurvomics.evaluation._compare import compare
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._folder import REPORT, REPORT_MARK, RunFolder, StaleResultsError
from sksurvomics.evaluation._intervals import N_RESAMPLES
from sksurvomics.evaluation._models import is_preset, make_compared, prepare_model
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._signature import selection_frequency, signature_sizes
from sksurvomics.evaluation._summary import beats_baselines
from sksurvomics.evaluation._tables import AVAILABILITY, BY_COHORT, SINGLE_SPLIT
from sksurvomics.evaluation._validate import validate
from sksurvomics.evaluation._validation import Validation

__all__ = [
    "AVAILABILITY",
    "BEYOND_CLINICAL",
    "BY_COHORT",
    "FEWEST_EVENTS",
    "GAIN",
    "N_RESAMPLES",
    "REPORT",
    "REPORT_MARK",
    "SCORE",
    "SINGLE_SPLIT",
    "Assessment",
    "Comparison",
    "RunFolder",
    "Sample",
    "StaleResultsError",
    "Validation",
    "WorkerDiedError",
    "added_value",
    "beats_baselines",
    "check_sample",
    "compare",
    "is_preset",
    "make_compared",
    "patient_flow",
    "prepare_model",
    "run_tasks",
    "selection_frequency",
    "signature_sizes",
    "validate",
]
