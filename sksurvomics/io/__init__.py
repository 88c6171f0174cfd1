"""Files in, cohorts out; models saved and loaded."""

from sksurvomics.io._source import open_cohort
from sksurvomics.io.portals import (
    from_mudata,
    read_cbioportal,
    read_cohort,
    read_gdc,
    read_geo,
    read_xena,
    to_mudata,
    write_cohort,
)
from sksurvomics.io.saved import load_model, save_model

__all__ = [
    "from_mudata",
    "load_model",
    "open_cohort",
    "read_cbioportal",
    "read_cohort",
    "read_gdc",
    "read_geo",
    "read_xena",
    "save_model",
    "to_mudata",
    "write_cohort",
]
