"""From frames to a cohort: one sample a patient, endpoints, and clinical covariates."""

from sksurvomics.io.patients._assemble import assemble
from sksurvomics.io.patients._endpoints import name_endpoints
from sksurvomics.io.patients._outcomes import outcome_table
from sksurvomics.io.patients._samples import Kind, Samples, kind_of

__all__ = ["Kind", "Samples", "assemble", "kind_of", "name_endpoints", "outcome_table"]
