"""The Cox partial likelihood and its solvers, on arrays."""

from sksurvomics.cox._likelihood import Floats, Likelihood, RiskSets

__all__ = ["Floats", "Likelihood", "RiskSets"]
