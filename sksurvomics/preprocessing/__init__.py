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
from sksurvomics.preprocessing._clinical import (
    NumberEncoder,
    declared_labels,
    is_common,
    label_counts,
    spellings_of,
)
from sksurvomics.preprocessing._numeric import NumericScaler, holds_calls
from sksurvomics.preprocessing.cox_screen import CoxScreen
from sksurvomics.preprocessing.match_features import (
    NEW_COHORT,
    MatchFeatures,
    NoSharedFeaturesError,
)
from sksurvomics.preprocessing.presence_flags import PresenceFlags
from sksurvomics.preprocessing.select_views import SelectViews
from sksurvomics.preprocessing.view_scaler import ViewScaler, naming_infinite, without_checks

__all__ = [
    "ADAPT",
    "COHORT",
    "GROUP",
    "NEW_COHORT",
    "PANEL",
    "CoxScreen",
    "Finding",
    "MatchFeatures",
    "NoSharedFeaturesError",
    "NumberEncoder",
    "NumericScaler",
    "PresenceFlags",
    "SelectViews",
    "UnfamiliarDataWarning",
    "ViewCheck",
    "ViewScaler",
    "announce",
    "declared_labels",
    "holds_calls",
    "is_common",
    "label_counts",
    "naming_infinite",
    "spellings_of",
    "without_checks",
]
