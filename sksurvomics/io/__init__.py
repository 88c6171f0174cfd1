"""Files in, cohorts out; models saved and loaded."""

from sksurvomics.io._folder import read_cohort

__all__ = ["read_cohort"]
