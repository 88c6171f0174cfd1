"""Transformers that prepare views for a model, and their checks of new patients."""

from sksurvomics.preprocessing._checks import (
    ADAPT,
    COHORT,
    GROUP,
    PANEL,
    Finding,
    UnfamiliarDataWarning,
    ViewCheck,
    announce,
)
from sksurvomics.preprocessing._clinical import Labels, fit_encoder
from sksurvomics.preprocessing._numeric import NumericScaler, kind_of
from sksurvomics.preprocessing.cox_screen import CoxScreen
from sksurvomics.preprocessing.match_features import (
    NEW_COHORT,
    MatchFeatures,
    NoSharedFeaturesError,
)
from sksurvomics.preprocessing.presence_flags import PresenceFlags
from sksurvomics.preprocessing.select_views import SelectViews
from sksurvomics.preprocessing.view_scaler import ViewScaler, without_checks

__all__ = [
    "ADAPT",
    "COHORT",
    "GROUP",
    "NEW_COHORT",
    "PANEL",
    "CoxScreen",
    "Finding",
    "Labels",
    "MatchFeatures",
    "NoSharedFeaturesError",
    "NumericScaler",
    "PresenceFlags",
    "SelectViews",
    "UnfamiliarDataWarning",
    "ViewCheck",
    "ViewScaler",
    "announce",
    "fit_encoder",
    "kind_of",
    "without_checks",
]
