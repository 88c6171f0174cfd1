"""The types that a model file may name, besides the scikit-learn and NumPy ones that skops trusts.

Saved files refer to these by module and name, so a class listed here cannot move or be renamed.
"""

_MODULES = {
    "sksurvomics.heads._bends": "Bends",
    "sksurvomics.heads._interactions": "Interaction",
    "sksurvomics.heads.adaptive_cox": "AdaptiveCox",
    "sksurvomics.heads._curves": "BaselineHazard",
    "sksurvomics.heads.deep_cox": "DeepCox",
    "sksurvomics.heads.multiview_cox": "MultiViewCox",
    "sksurvomics.heads.penalized_cox": "PenalizedCox",
    "sksurvomics.heads.penalized_cox_cv": "PenalizedCoxCV",
    "sksurvomics.heads.stack": "SurvivalStack",
    "sksurvomics.heads.vae_cox": "VAECox",
    "sksurvomics.metrics._scorers": "SurvivalScorer",
    "sksurvomics.model_selection._split": "RepeatedSurvivalKFold",
    "sksurvomics.nn._encoders": "LinearEncoder MLPEncoder ResidualEncoder",
    "sksurvomics.preprocessing._clinical": "CategoryEncoder NumberEncoder",
    "sksurvomics.preprocessing._numeric": "NumericScaler",
    "sksurvomics.preprocessing.cox_screen": "CoxScreen",
    "sksurvomics.preprocessing.presence_flags": "PresenceFlags",
    "sksurvomics.preprocessing.select_views": "SelectViews",
    "sksurvomics.preprocessing.view_scaler": "ViewScaler",
    "sksurvomics.representation.clip": "CLIP",
    "sksurvomics.representation.dgcca": "DGCCA",
    "sksurvomics.representation.dlvpm": "DLVPM",
    "sksurvomics.representation.lejepa": "LeJEPA",
    "sksurvomics.representation.vicreg": "VICReg",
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

TRUSTED = tuple(f"{module}.{name}" for module, names in _MODULES.items() for name in names.split())
