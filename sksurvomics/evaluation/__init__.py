"""Comparisons of models, and the folders that keep them."""

from sksurvomics.evaluation._compare import compare
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._dispatch import WorkerDiedError, run_tasks
from sksurvomics.evaluation._folder import StaleResultsError
from sksurvomics.evaluation._models import seeded_model
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.evaluation._tables import AVAILABILITY, SINGLE_SPLIT

__all__ = [
    "AVAILABILITY",
    "SINGLE_SPLIT",
    "Comparison",
    "Sample",
    "StaleResultsError",
    "WorkerDiedError",
    "check_sample",
    "compare",
    "run_tasks",
    "seeded_model",
]
