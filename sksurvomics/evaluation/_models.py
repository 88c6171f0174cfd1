"""Models as they are judged: named, seeded, fitted, and then known by the methods they have."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from sksurvomics import metrics
from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import fitted_columns, with_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target, rounded_up
from sksurvomics.core.prior import Prior, refuse_own_prior
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    RESERVED,
    UNNAMED,
    Features,
    parse_views,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.evaluation._choices import choose_seed, take_weights
from sksurvomics.evaluation._fingerprint import describe, digest
from sksurvomics.evaluation._record import HeldOutSet, Prediction, earliest_start
from sksurvomics.evaluation._sample import Sample, check_sample
from sksurvomics.heads import CauseSpecific
from sksurvomics.model_selection import seeded_splitter
from sksurvomics.preprocessing import PresenceFlags, SelectViews, without_checks
from sksurvomics.presets import DEFAULT_PRESETS, PRESETS, PRIOR_PRESETS, make_model
from sksurvomics.transfer import final_head

AVAILABILITY = "availability"
BASELINES = (CLINICAL, AVAILABILITY)


def fit_model(
    model: BaseEstimator | str,
    X: Features,
    y: Target,
    *,
    cause: int | str | None = None,
    sample_weight: ArrayLike | str | None = None,
    random_state: int = 0,
    cohort_name: str | None = None,
) -> BaseEstimator:
    """Fit a copy of a model on all patients, just as :func:`compare` fits it in a fold.

    Parameters
    ----------
    model : estimator, search or preset name
        It is not changed.
    X, y, cause, sample_weight, random_state
        As in :func:`compare`.
    cohort_name : str, optional
        What the model's pages call these patients. Combined cohorts have their own names.

    Returns
    -------
    estimator
        With competing causes, a :class:`CauseSpecific`.
    """
    X, weights = take_weights(X, sample_weight)
    sample = check_sample(parse_views(X), y, None, weights, cause)
    fitted = sample.fit_copy(prepare_model("to fit", model, sample, choose_seed(random_state)))
    for _, step in walk(fitted).everything():
        if cohort_name and EVERYONE in getattr(step, "cohorts_", ()):
            step.cohorts_[cohort_name] = step.cohorts_.pop(EVERYONE)
    return fitted


def resolve_models(named: dict[str, Any], sample: Sample, seed: int) -> dict[str, BaseEstimator]:
    """Return unfitted, seeded copies of the models by name, followed by the baselines."""
    data, named = sample.data, dict(named)
    own = own_baselines(named)
    # Patients are compared within cohorts, so a view that a whole cohort lacks tells nothing.
    present = [data.present(view) for view in data.omics if view != UNNAMED]
    present = [has[rows] for has in present for rows in data.cohorts().values()]
    wanted = {
        CLINICAL: CLINICAL in data.positions,
        AVAILABILITY: any(has.any() and not has.all() for has in present),
    }
    for name in BASELINES:
        if name not in own and (wanted[name] or name in named):
            named[name] = _make_baseline(name)
    named |= {name: _make_baseline(CLINICAL) for name in sample.references}
    if not named:
        raise ValueError("models is empty. Name at least one, or pass None for the defaults.")
    return {name: prepare_model(name, model, sample, seed) for name, model in named.items()}


def _make_baseline(name: str) -> Pipeline:
    """Return ``auto`` on the clinical data alone, or also on who had which assay.

    Whatever ``auto`` can do with clinical columns, so can the baselines. Otherwise omics would
    get the credit for, say, a curved effect of age.
    """
    first = ("select", SelectViews(CLINICAL)) if name == CLINICAL else ("flags", PresenceFlags())
    return Pipeline([first, *make_model("auto").steps])


def make_compared(name: str, seed: int, prior: Prior | None = None) -> Pipeline:
    """Return the baseline that a name stands for, or else the preset with any prior."""
    if name in BASELINES:
        return _make_baseline(name)
    return make_model(name, random_state=seed, prior=prior if name in PRIOR_PRESETS else None)


def is_preset(name: str, stored: Any, seed: int, prior: Prior | None) -> bool:
    """Whether a compared model is what its name stands for, and not a user's own of that name."""
    if name not in (*PRESETS, *BASELINES):
        return False
    return digest(stored) == digest(describe(_seed_parts(make_compared(name, seed, prior), seed)))


def own_baselines(named: dict[str, Any]) -> list[str]:
    """Return the baselines that the user has replaced. Merely listing one does not replace it."""
    return [name for name in BASELINES if named.get(name, name) != name]


def by_name(models: Any) -> dict[str, Any]:
    """Return the ``models`` argument as estimators or presets' names, by name."""
    models = DEFAULT_PRESETS if models is None else models
    if isinstance(models, Mapping):
        if odd := [name for name in models if not isinstance(name, str) or not name]:
            raise ValueError(f"Model names must be text, and not empty: rename {listing(odd)}.")
        return dict(models)
    single = isinstance(models, str) or hasattr(models, "fit") or not np.iterable(models)
    items = [models] if single else list(models)
    names = [item if isinstance(item, str) else type(item).__name__ for item in items]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(
            f"Several models are called {listing(repeated)}. Pass {{name: model, ...}}."
        )
    return dict(zip(names, items, strict=True))


def prepare_model(name: str, model: Any, sample: Sample, seed: int) -> BaseEstimator:
    """Return an unfitted, seeded copy of an estimator or preset that suits the outcome."""
    if isinstance(model, str):
        model = make_model(model, random_state=seed)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise ValueError(
            f"Model {name!r} must be a preset's name or an estimator, such as PenalizedCox(), "
            f"not {model!r}."
        )
    model = _seed_parts(deepcopy(clone(model)), seed)
    try:
        return _for_outcome(model, sample)
    except ValueError as error:
        raise ValueError(f"Model {name!r}: {error}") from None


def _for_outcome(model: BaseEstimator, sample: Sample) -> BaseEstimator:
    """Refuse a model that would ignore part of the outcome, and give it a copy for each cause."""
    if not walk(model).steps:  # a search that fills in every step
        return model
    own_cause, cause = metrics.model_cause(model), sample.outcome.cause_of_interest
    if own_cause not in (None, cause or 1):
        raise ValueError(
            f"It predicts cause {own_cause}, but cause {cause or 1} is scored. Give CauseSpecific "
            "the same cause=."
        )
    if cause and not own_cause and hasattr(walk(model).head, "predict_survival_function"):
        model = CauseSpecific(model, cause)
        walk(model.estimator).check_handles(sample.outcome.of_interest)
    walk(model).check_handles(sample.outcome)
    for candidate in _candidate_heads(model):
        walk(candidate).check_handles(sample.outcome.of_interest)
    refuse_own_prior(model, sample.outcome)
    if sample.weighted:
        walk(model).weight_parameters()
    return model


def _candidate_heads(model: BaseEstimator) -> list[BaseEstimator]:
    """Return the predictors that a search's grid would put in the place of its own."""
    grids = [
        getattr(s, "param_grid", None) or getattr(s, "param_distributions", {})
        for s in walk(model).searches
    ]
    grids = [grid for some in grids for grid in ([some] if isinstance(some, Mapping) else some)]
    choices = [
        values for grid in grids for values in grid.values() if isinstance(values, list | tuple)
    ]
    return [value for values in choices for value in values if hasattr(value, "predict")]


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
            changes["scoring"] = metrics.concordance_scorer
        if changes := {key: item for key, item in changes.items() if item is not params[key]}:
            value.set_params(**changes)
    return value


def predict(
    model: BaseEstimator, X: Features, held: HeldOutSet, time_factor: float | None = 1.0
) -> Prediction:
    """Return what a model says of a set's patients, whose features are ``X``.

    ``time_factor`` turns the set's times into the model's. With None, no curve is read.
    """
    parts = walk(model)
    head, scaled = parts.head, parts.head_input(X)  # scaling is the slow part, and is done once
    found = Prediction(metrics.predict_risk(head, scaled))
    if _gives_log_hazards(final_head(model)):
        competing = metrics.model_cause(head) is not None
        found.log_hazard = metrics.predict_log_hazard(head, scaled) if competing else found.risk
    if time_factor is None or not held.has_probabilities:
        return found
    horizons, grid = held.settings.horizons, held.settings.grid
    times = np.append(horizons, metrics.within_follow_up(grid, held.followed)) * time_factor
    read = []

    def read_curves(given: Any) -> None:
        read.append(metrics.predict_incidence(head, scaled, times, given=given))

    try:
        needed = earliest_start(
            read_curves, None if held.given is None else held.given * time_factor
        )
    except metrics.NoCurvesError as error:
        if hasattr(head, "predict_survival_function"):  # such as Coxnet without a baseline
            warnings.warn(f"No Brier score, as the model gave no curves: {error}", stacklevel=1)
        return found
    if needed is not None:
        found.needs_given = needed if time_factor == 1 else rounded_up(needed / time_factor)
        return found
    curves = 1 - read[0] if held.curve_name == "survival" else read[0]
    found.curves, found.grid_curves = np.hsplit(curves, [len(horizons)])
    return found


def without_omics(model: BaseEstimator, X: Features) -> Floats | None:
    """Return the log hazards of the same patients with no assay; None unless the model has both."""
    parts, wanted = walk(model), fitted_columns(model)
    parts = next(iter(parts.members.values())) if metrics.model_cause(model) else parts
    takes_missing_views = all(isinstance(step, ViewEstimator) for _, step in parts.everything())
    if wanted is None or not (takes_missing_views and isinstance(X, pd.DataFrame)):
        return None
    views = np.array([split_name(name)[0] for name in wanted])
    reserved = np.isin(views, RESERVED)
    if CLINICAL not in views or reserved.all():
        return None
    blanked = with_columns(X, np.where(reserved, X.columns.get_indexer(wanted), -1), wanted)
    return metrics.predict_log_hazard(without_checks(model), blanked)


def _gives_log_hazards(head: BaseEstimator) -> bool:
    """Whether a head has a baseline hazard, or coefficients and hazards as Cox models do."""
    is_cox = hasattr(head, "coef_") and hasattr(head, "predict_cumulative_hazard_function")
    return is_cox or hasattr(head, "baseline_")
