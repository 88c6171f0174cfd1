"""The types that a model file may name, besides the scikit-learn and NumPy ones that skops trusts.

Ours are found by their class name, so they may move. A new name needs a migration.
"""

from sksurvomics.io.saved._migrations import heads, networks, preprocessing

_OWN = heads.TYPES | networks.TYPES | preprocessing.TYPES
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
