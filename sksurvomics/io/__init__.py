"""Files in, cohorts out; models saved and loaded."""

from sksurvomics.io._prior import read_prior
from sksurvomics.io._read import draft_cohort_toml, open_cohort, read_cohort
from sksurvomics.io.options import AmbiguityError
from sksurvomics.io.portals.cbioportal import read_cbioportal
from sksurvomics.io.portals.folder import write_cohort
from sksurvomics.io.portals.gdc import read_gdc
from sksurvomics.io.portals.geo import read_geo
from sksurvomics.io.portals.mudata import from_mudata, to_mudata
from sksurvomics.io.portals.xena import read_xena
from sksurvomics.io.saved import load_model, save_model

__all__ = [
    "AmbiguityError",
    "draft_cohort_toml",
    "from_mudata",
    "load_model",
    "open_cohort",
    "read_cbioportal",
    "read_cohort",
    "read_gdc",
    "read_geo",
    "read_prior",
    "read_xena",
    "save_model",
    "to_mudata",
    "write_cohort",
]
