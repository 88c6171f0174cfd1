"""Survival prediction from several omics views and clinical data, in scikit-learn.

Public names load on first use, so the linear path never imports torch.
"""

from importlib import import_module
from typing import Any

__version__ = "0.4.0"

_PACKAGES = ("evaluation", "io", "nn", "plotting", "report")
_EXPORTS = {
    "core.cohort": ["Cohort"],
    "core.prior": ["Prior"],
    "core.outcome": ["make_outcome"],
    "io": [
        "read_cohort",
        "read_cbioportal",
        "read_xena",
        "read_geo",
        "read_gdc",
        "read_prior",
        "write_cohort",
        "draft_cohort_toml",
        "save_model",
        "load_model",
    ],
    "datasets": [
        "make_cohort",
        "fetch_glioma",
        "fetch_tcga",
        "fetch_pancancer_demo",
        "fetch_pancancer_prior",
    ],
    "preprocessing": ["ViewScaler", "CoxScreen", "SelectViews", "PresenceFlags"],
    "transfer": ["diagnose", "adapt", "align_features", "prediction_table", "combine_cohorts"],
    "representation": [
        "MultiViewCCA",
        "DLVPM",
        "CLIP",
        "VICReg",
        "LeJEPA",
        "DGCCA",
        "Pretrained",
        "impute_views",
    ],
    "heads": [
        "PenalizedCox",
        "PenalizedCoxCV",
        "cox_path",
        "MultiViewCox",
        "AdaptiveCox",
        "SurvivalStack",
        "CauseSpecific",
        "SignatureCox",
        "BenefitCox",
        "recalibrate",
        "predict_interval",
        "check_proportional_hazards",
        "median_survival_time",
        "restricted_mean_survival_time",
    ],
    "heads.deep_cox": ["DeepCox"],
    "heads.vae_cox": ["VAECox"],
    "metrics": [
        "concordance_index",
        "uno_concordance",
        "brier_score",
        "integrated_brier_score",
        "cumulative_auc",
        "calibration_curve",
        "calibration_slope",
        "net_benefit",
        "concordance_scorer",
        "make_survival_scorer",
    ],
    "model_selection": [
        "RepeatedSurvivalKFold",
        "permutation_test",
        "bootstrap_concordance",
    ],
    "evaluation": [
        "compare",
        "Comparison",
        "validate",
        "Validation",
        "treatment_benefit",
        "Benefit",
        "fit_model",
        "model_id",
        "added_value",
        "signature_sizes",
        "selection_frequency",
        "describe_factors",
        "Factors",
    ],
    "presets": ["make_model", "PRESETS"],
    "inspection": [
        "explain",
        "Attributions",
        "view_importance",
        "time_effects",
        "hazard_ratios",
        "formula",
    ],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_PACKAGES])
