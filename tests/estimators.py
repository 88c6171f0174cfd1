"""Every public estimator, found by looking, with settings that make it quick."""

from sklearn.base import BaseEstimator

import sksurvomics

_PUBLIC = [getattr(sksurvomics, name) for name in sksurvomics.__all__]
CLASSES = [c for c in _PUBLIC if isinstance(c, type) and issubclass(c, BaseEstimator)]
CLASSES.remove(sksurvomics.Pretrained)  # it takes a fitted model, and has its own contract tests
CLASSES.remove(sksurvomics.BenefitCox)  # it needs a randomised arm, and has its own too

_QUICK = {
    "max_epochs": 2,
    "width": 8,
    "n_components": 2,
    "random_state": 0,
    "n_alphas": 4,
    "k": 5,
    "n_features": 3,
    "cv": 2,
}


def quick(cls):
    """Build an estimator that fits in a moment."""
    if issubclass(cls, sksurvomics.SurvivalStack):
        members = [("weak", sksurvomics.PenalizedCox(0.1)), ("strong", sksurvomics.PenalizedCox(1))]
        return cls(members, cv=2)
    if issubclass(cls, sksurvomics.CauseSpecific):
        return cls(sksurvomics.PenalizedCox(ties="breslow"))
    estimator = cls()
    return estimator.set_params(**{k: v for k, v in _QUICK.items() if k in estimator.get_params()})
