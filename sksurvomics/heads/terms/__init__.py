"""The terms of the models whose penalties are learned by marginal likelihood."""

from sksurvomics.heads.terms._base import LinearTerm, Patients, Term
from sksurvomics.heads.terms._interaction import (
    Interaction,
    add_interactions,
    quadratic_attribution,
)
from sksurvomics.heads.terms._linear import (
    RIDGE,
    STRONG,
    add_prior_scores,
    add_ridges,
    add_strong_features,
)
from sksurvomics.heads.terms._spline import Spline, add_spline
from sksurvomics.heads.terms._time import TimeEffect, add_time_effects
from sksurvomics.heads.terms._training import Training
from sksurvomics.heads.terms._treatment import add_treatment
from sksurvomics.heads.terms._uncertainty import Uncertainty

__all__ = [
    "RIDGE",
    "STRONG",
    "Interaction",
    "LinearTerm",
    "Patients",
    "Spline",
    "Term",
    "TimeEffect",
    "Training",
    "Uncertainty",
    "add_interactions",
    "add_prior_scores",
    "add_ridges",
    "add_spline",
    "add_strong_features",
    "add_time_effects",
    "add_treatment",
    "quadratic_attribution",
]
