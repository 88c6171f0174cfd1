"""Comparisons of models, and the folders that keep them."""

from sksurvomics.evaluation._compare import compare
from sksurvomics.evaluation._comparison import Comparison
from sksurvomics.evaluation._fit import fit_copy
from sksurvomics.evaluation._folder import StaleResultsError
from sksurvomics.evaluation._leakage import refuse_outcome_columns
from sksurvomics.evaluation._models import ready_model
from sksurvomics.evaluation._tables import AVAILABILITY, SINGLE_SPLIT

__all__ = [
    "AVAILABILITY",
    "SINGLE_SPLIT",
    "Comparison",
    "StaleResultsError",
    "compare",
    "fit_copy",
    "ready_model",
    "refuse_outcome_columns",
]
