"""From the layout of a folder or a portal to a cohort."""

from sksurvomics.io.portals._baseline import baseline_covariates
from sksurvomics.io.portals._cbioportal import read_cbioportal
from sksurvomics.io.portals._folder import read_cohort, write_cohort
from sksurvomics.io.portals._mudata import from_mudata, to_mudata
from sksurvomics.io.portals._study import is_study
from sksurvomics.io.portals._xena import read_survival_table, read_xena, xena_files

__all__ = [
    "baseline_covariates",
    "from_mudata",
    "is_study",
    "read_cbioportal",
    "read_cohort",
    "read_survival_table",
    "read_xena",
    "to_mudata",
    "write_cohort",
    "xena_files",
]
