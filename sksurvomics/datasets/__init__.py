"""Simulated cohorts and public downloads."""

from sksurvomics.datasets._simulate import SimulatedCohort, make_cohort

__all__ = ["SimulatedCohort", "make_cohort"]
