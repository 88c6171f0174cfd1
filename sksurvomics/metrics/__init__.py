"""Scores for survival predictions, and scorers for scikit-learn."""

from sksurvomics.metrics._concordance import concordance_index, concordance_scorer

__all__ = ["concordance_index", "concordance_scorer"]
