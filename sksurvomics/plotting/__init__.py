"""Figures of cohorts, training, models and comparisons.

Every function takes ``ax=``, returns a :class:`Display`, and leaves showing it to the caller.
"""

from sksurvomics.plotting._accuracy import (
    plot_auc,
    plot_calibration_curve,
    plot_decision_curves,
    plot_roc,
)
from sksurvomics.plotting._canvas import COLUMN, PAGE, Display, write_figure
from sksurvomics.plotting._comparison import (
    level_text,
    plot_calibration,
    plot_comparison,
    plot_gain,
    plot_pairwise,
    plot_risk_groups,
)
from sksurvomics.plotting._coverage import plot_coverage
from sksurvomics.plotting._curves import (
    plot_cumulative_incidence,
    plot_kaplan_meier,
    plot_survival_curves,
)
from sksurvomics.plotting._effects import (
    CLEAR_DIRECTION,
    plot_gene_sets,
    plot_shap_summary,
    plot_time_effects,
    plot_top_features,
)
from sksurvomics.plotting._forest import (
    plot_added_value,
    plot_forest,
    plot_selection_frequency,
    plot_view_importance,
)
from sksurvomics.plotting._networks import (
    latent_values,
    plot_convergence,
    plot_factor_shares,
    plot_latent_space,
    plot_path_diagram,
)
from sksurvomics.plotting._nomogram import MOST_NOMOGRAM_SCALES, plot_nomogram
from sksurvomics.plotting._oncoprint import call_views, plot_oncoprint
from sksurvomics.plotting._signature import plot_signature_heatmap, plot_signature_size
from sksurvomics.plotting._style import mpl
from sksurvomics.plotting._text import cause_name, p_equals, p_text, signed

__all__ = [
    "CLEAR_DIRECTION",
    "COLUMN",
    "MOST_NOMOGRAM_SCALES",
    "PAGE",
    "Display",
    "call_views",
    "cause_name",
    "latent_values",
    "level_text",
    "mpl",
    "p_equals",
    "p_text",
    "plot_added_value",
    "plot_auc",
    "plot_calibration",
    "plot_calibration_curve",
    "plot_comparison",
    "plot_convergence",
    "plot_coverage",
    "plot_cumulative_incidence",
    "plot_decision_curves",
    "plot_factor_shares",
    "plot_forest",
    "plot_gain",
    "plot_gene_sets",
    "plot_kaplan_meier",
    "plot_latent_space",
    "plot_nomogram",
    "plot_oncoprint",
    "plot_pairwise",
    "plot_path_diagram",
    "plot_risk_groups",
    "plot_roc",
    "plot_selection_frequency",
    "plot_shap_summary",
    "plot_signature_heatmap",
    "plot_signature_size",
    "plot_survival_curves",
    "plot_time_effects",
    "plot_top_features",
    "plot_view_importance",
    "signed",
    "write_figure",
]
