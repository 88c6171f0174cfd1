"""Figures of cohorts, training, models and comparisons.

Every function takes ``ax=``, returns a :class:`Display`, and leaves showing it to the caller.
"""

from sksurvomics.plotting._attributions import CLEAR_DIRECTION, plot_shap_summary, plot_top_features
from sksurvomics.plotting._calibration import plot_calibration, plot_calibration_curve
from sksurvomics.plotting._canvas import COLUMN, Display, write_figure
from sksurvomics.plotting._convergence import plot_convergence
from sksurvomics.plotting._coverage import plot_coverage
from sksurvomics.plotting._curves import plot_survival_curves
from sksurvomics.plotting._forest import plot_comparison, plot_gain, plot_view_importance
from sksurvomics.plotting._inputs import level_text
from sksurvomics.plotting._kaplan_meier import plot_kaplan_meier, plot_risk_groups
from sksurvomics.plotting._latent import latent_values, plot_latent_space
from sksurvomics.plotting._oncoprint import call_views, plot_oncoprint
from sksurvomics.plotting._pairwise import plot_pairwise
from sksurvomics.plotting._paths import plot_path_diagram
from sksurvomics.plotting._style import mpl, p_equals, p_text, signed

__all__ = [
    "CLEAR_DIRECTION",
    "COLUMN",
    "Display",
    "call_views",
    "latent_values",
    "level_text",
    "mpl",
    "p_equals",
    "p_text",
    "plot_calibration",
    "plot_calibration_curve",
    "plot_comparison",
    "plot_convergence",
    "plot_coverage",
    "plot_gain",
    "plot_kaplan_meier",
    "plot_latent_space",
    "plot_oncoprint",
    "plot_pairwise",
    "plot_path_diagram",
    "plot_risk_groups",
    "plot_shap_summary",
    "plot_survival_curves",
    "plot_top_features",
    "plot_view_importance",
    "signed",
    "write_figure",
]
