"""Transformers that prepare views for a model, and the carrying of a model to another cohort."""

from sksurvomics.preprocessing._findings import UnfamiliarDataWarning, made_up_patients
from sksurvomics.preprocessing.adaptation import (
    Adaptation,
    adapt,
    views_to_adapt,
)
from sksurvomics.preprocessing.cox_screen import CoxScreen
from sksurvomics.preprocessing.match_features import MatchFeatures, NoSharedFeaturesError
from sksurvomics.preprocessing.presence_flags import PresenceFlags
from sksurvomics.preprocessing.select_views import SelectViews
from sksurvomics.preprocessing.view_scaler import ViewScaler

__all__ = [
    "Adaptation",
    "CoxScreen",
    "MatchFeatures",
    "NoSharedFeaturesError",
    "PresenceFlags",
    "SelectViews",
    "UnfamiliarDataWarning",
    "ViewScaler",
    "adapt",
    "made_up_patients",
    "views_to_adapt",
]
