"""From the ``models`` argument to seeded estimators, the baselines among them."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, UNNAMED
from sksurvomics.evaluation._tables import AVAILABILITY
from sksurvomics.heads import PenalizedCox
from sksurvomics.metrics import concordance_scorer
from sksurvomics.model_selection import seeded_splitter
from sksurvomics.preprocessing import PresenceFlags, ViewScaler
from sksurvomics.presets import make_model

_DEFAULT = ("auto", "linear-cox")


def resolve_models(models: Any, cohort: dict[str, Any], seed: int) -> dict[str, BaseEstimator]:
    """Return unfitted, seeded copies of the models by name, followed by the baselines."""
    named = _by_name(_DEFAULT if models is None else models)
    views = cohort["views"]
    if CLINICAL in views:
        named.setdefault(CLINICAL, "clinical")
    assays = [facts for view, facts in views.items() if view not in (CLINICAL, UNNAMED)]
    if any(0 < facts["n_patients"] < cohort["n_patients"] for facts in assays):
        named.setdefault(AVAILABILITY, make_pipeline(PresenceFlags(), ViewScaler(), PenalizedCox()))
    if not named:
        raise ValueError("models is empty. Name at least one, or pass None for the defaults.")
    return {name: seeded_model(name, model, seed) for name, model in named.items()}


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        if odd := [name for name in models if not isinstance(name, str) or not name]:
            raise ValueError(f"Model names must be text, and not empty: rename {listing(odd)}.")
        return dict(models)
    single = isinstance(models, str) or hasattr(models, "fit")
    items = [models] if single else list(models)
    names = [item if isinstance(item, str) else type(item).__name__ for item in items]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(
            f"Several models are called {listing(repeated)}. Pass {{name: model, ...}}."
        )
    return dict(zip(names, items, strict=True))


def seeded_model(name: str, model: Any, seed: int) -> BaseEstimator:
    """Return an unfitted, seeded copy of an estimator, or make a preset."""
    if isinstance(model, str):
        model = make_model(model, random_state=seed)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise ValueError(
            f"Model {name!r} must be a preset's name or an estimator, such as PenalizedCox(), "
            f"not {model!r}."
        )
    return _seed_parts(deepcopy(clone(model)), seed)


def _seed_parts(value: Any, seed: int) -> Any:
    """Seed whatever is unseeded, down to a search's splitter and the candidates in its grid."""
    if type(value) in (list, tuple):
        return type(value)(_seed_parts(item, seed) for item in value)
    if type(value) is dict:
        return {key: _seed_parts(item, seed) for key, item in value.items()}
    if isinstance(value, type):
        return value
    if hasattr(value, "get_n_splits"):
        return seeded_splitter(value, seed)
    if hasattr(value, "get_params") and hasattr(value, "fit"):
        params = value.get_params(deep=False)
        changes = {key: _seed_parts(item, seed) for key, item in params.items()}
        if params.get("random_state", seed) is None:
            changes["random_state"] = seed
        if params.get("scoring", "") is None and not hasattr(params.get("estimator"), "score"):
            changes["scoring"] = concordance_scorer
        if changes := {key: item for key, item in changes.items() if item is not params[key]}:
            value.set_params(**changes)
    return value
