"""The Cox partial likelihood and its solvers, on arrays."""

from sksurvomics.cox._likelihood import Likelihood, RiskSets

__all__ = ["Likelihood", "RiskSets"]
