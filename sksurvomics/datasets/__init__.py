"""Simulated cohorts and public downloads."""

from collections.abc import Callable
from functools import partial

from sksurvomics.core.cohort import Cohort
from sksurvomics.datasets._pancancer import SplitCohort, fetch_pancancer_demo, is_pancancer_demo
from sksurvomics.datasets._simulate import SimulatedCohort, make_cohort
from sksurvomics.datasets._tcga import CANCERS, fetch_glioma, fetch_pancancer_prior, fetch_tcga

# The names that the command line and ``open_cohort`` accept.
DATASETS: dict[str, Callable[[], Cohort]] = {
    "glioma": fetch_glioma,
    **{f"tcga-{cancer}": partial(fetch_tcga, cancer) for cancer in CANCERS},
    "pancancer-demo": fetch_pancancer_demo,
}

__all__ = [
    "DATASETS",
    "SimulatedCohort",
    "SplitCohort",
    "fetch_glioma",
    "fetch_pancancer_demo",
    "fetch_pancancer_prior",
    "fetch_tcga",
    "is_pancancer_demo",
    "make_cohort",
]
