"""Transformers that prepare views for a model."""

from sksurvomics.preprocessing.cox_screen import CoxScreen
from sksurvomics.preprocessing.presence_flags import PresenceFlags
from sksurvomics.preprocessing.select_views import SelectViews
from sksurvomics.preprocessing.view_scaler import ViewScaler

__all__ = ["CoxScreen", "PresenceFlags", "SelectViews", "ViewScaler"]
