"""What a model's predictions rest on: features, and whole views."""

from sksurvomics.inspection._attributions import Attributions
from sksurvomics.inspection._explain import CompletenessWarning, explain
from sksurvomics.inspection._importance import view_importance
from sksurvomics.inspection._time_effects import time_effects

__all__ = ["Attributions", "CompletenessWarning", "explain", "time_effects", "view_importance"]
