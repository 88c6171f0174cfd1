"""Comparisons of models, the test of added value, and the folders that keep the results."""

from sksurvomics.evaluation._added_value import added_value
from sksurvomics.evaluation._by_cohort import GAIN
from sksurvomics.evaluation._compare import compare
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._folder import REPORT, REPORT_MARK, RunFolder, StaleResultsError
from sksurvomics.evaluation._models import is_preset, make_compared, prepare_model
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._signature import selection_frequency, signature_sizes
from sksurvomics.evaluation._summary import beats_baselines
from sksurvomics.evaluation._tables import AVAILABILITY, BY_COHORT, SINGLE_SPLIT

__all__ = [
    "AVAILABILITY",
    "BY_COHORT",
    "GAIN",
    "REPORT",
    "REPORT_MARK",
    "SINGLE_SPLIT",
    "Comparison",
    "RunFolder",
    "Sample",
    "StaleResultsError",
    "WorkerDiedError",
    "added_value",
    "beats_baselines",
    "check_sample",
    "compare",
    "is_preset",
    "make_compared",
    "prepare_model",
    "run_tasks",
    "selection_frequency",
    "signature_sizes",
]
