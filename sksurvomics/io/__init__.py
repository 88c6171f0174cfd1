"""Files in, cohorts out; models saved and loaded."""

from sksurvomics.io._cbioportal import read_cbioportal
from sksurvomics.io._folder import read_cohort, write_cohort
from sksurvomics.io._source import open_cohort
from sksurvomics.io._xena import read_xena

__all__ = ["open_cohort", "read_cbioportal", "read_cohort", "read_xena", "write_cohort"]
