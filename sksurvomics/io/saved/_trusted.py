"""The types that a model file may name, besides the scikit-learn and NumPy ones that skops trusts.

Ours are found by their class name, so they may move. A new name needs a migration.
"""

from pkgutil import resolve_name
from typing import Any

_OWN = {
    "core.prior": "Prior",
    "heads._baseline": "BaselineHazard",
    "heads.terms._uncertainty": "Uncertainty",
    "heads.adaptive_cox": "AdaptiveCox",
    "heads.benefit_cox": "ArmCox BenefitCox",
    "heads.terms._treatment": "Modifier",
    "heads.cause_specific": "CauseSpecific",
    "heads.deep_cox": "DeepCox",
    "heads.multiview_cox": "MultiViewCox",
    "heads.penalized_cox": "PenalizedCox",
    "heads.penalized_cox_cv": "PenalizedCoxCV",
    "heads.signature_cox": "FixedCox SignatureCox",
    "heads.stack": "SurvivalStack",
    "heads.terms._base": "LinearTerm",
    "heads.terms._interaction": "Interaction",
    "heads.terms._spline": "Spline",
    "heads.terms._time": "TimeEffect",
    "heads.vae_cox": "VAECox",
    "metrics._scorers": "SurvivalScorer",
    "model_selection._split": "RepeatedSurvivalKFold",
    "nn._encoders": "LinearEncoder MLPEncoder ResidualEncoder",
    "preprocessing._clinical": "CategoryEncoder NumberEncoder",
    "preprocessing._numeric": "NumericScaler",
    "preprocessing.cox_screen": "CoxScreen",
    "preprocessing.match_features": "MatchFeatures",
    "preprocessing.presence_flags": "PresenceFlags",
    "preprocessing.select_views": "SelectViews",
    "preprocessing.view_scaler": "ViewScaler",
    "representation.cca": "MultiViewCCA",
    "representation.clip": "CLIP",
    "representation.dgcca": "DGCCA",
    "representation.dlvpm": "DLVPM",
    "representation.lejepa": "LeJEPA",
    "representation.pretrained": "Pretrained PretrainedNetwork",
    "representation.vicreg": "VICReg",
    "transfer._adapt": "Adaptation RisksOnly",
}
_OTHERS = {
    "sksurv.ensemble.boosting": (
        "ComponentwiseGradientBoostingSurvivalAnalysis GradientBoostingSurvivalAnalysis "
        "_ComponentwiseLeastSquares"
    ),
    "sksurv.ensemble.forest": "ExtraSurvivalTrees RandomSurvivalForest",
    "sksurv.ensemble.survival_loss": "CoxPH",
    "sksurv.functions": "StepFunction",
    "sksurv.linear_model.aft": "IPCRidge",
    "sksurv.linear_model.coxnet": "CoxnetSurvivalAnalysis",
    "sksurv.linear_model.coxph": "BreslowEstimator CoxPHSurvivalAnalysis",
    "sksurv.svm.survival_svm": "FastSurvivalSVM",
    "scipy.optimize._optimize": "OptimizeResult",
    "sksurv.tree.tree": "ExtraSurvivalTree SurvivalTree",
    "sklearn.metrics._scorer": "_PassthroughScorer",
    "sklearn.model_selection._split": "KFold RepeatedKFold",
    "numpy": "dtype",
}

#: The dotted name of each of our classes.
OWN_TYPES = {
    name: f"sksurvomics.{module}.{name}" for module, names in _OWN.items() for name in names.split()
}
TRUSTED = (
    *OWN_TYPES.values(),
    *(f"{module}.{name}" for module, names in _OTHERS.items() for name in names.split()),
)


def own_class(name: str) -> Any:
    """Return one of our classes by its name in a file."""
    return resolve_name(OWN_TYPES[name])
