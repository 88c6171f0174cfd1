"""Files in, cohorts out; models saved and loaded."""

from sksurvomics.io._cbioportal import read_cbioportal
from sksurvomics.io._folder import read_cohort, write_cohort
from sksurvomics.io._models import load_model, save_model
from sksurvomics.io._source import open_cohort
from sksurvomics.io._xena import read_xena

__all__ = [
    "load_model",
    "open_cohort",
    "read_cbioportal",
    "read_cohort",
    "read_xena",
    "save_model",
    "write_cohort",
]
