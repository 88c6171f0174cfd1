"""From the layout of a folder or a portal's download to a cohort. Each portal is one file."""

from sksurvomics.io.portals._any import read_cohort
from sksurvomics.io.portals._cbioportal import read_cbioportal
from sksurvomics.io.portals._folder import write_cohort
from sksurvomics.io.portals._gdc import read_gdc
from sksurvomics.io.portals._geo import read_geo
from sksurvomics.io.portals._mudata import from_mudata, to_mudata
from sksurvomics.io.portals._xena import read_xena

__all__ = [
    "from_mudata",
    "read_cbioportal",
    "read_cohort",
    "read_gdc",
    "read_geo",
    "read_xena",
    "to_mudata",
    "write_cohort",
]
