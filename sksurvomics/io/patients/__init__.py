"""From frames to a cohort: one sample a patient, endpoints, and clinical covariates."""
