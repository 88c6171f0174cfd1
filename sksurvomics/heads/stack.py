"""Late fusion of survival estimators."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from sksurvomics.core.base import NON_NEGATIVE, TIES, ViewEstimator
from sksurvomics.core.views import STRATA, Features, Views, check_view_names, side_by_side
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._patients import effective_likelihood, inner_folds
from sksurvomics.metrics import predict_risk
from sksurvomics.preprocessing import SelectViews


@dataclass(eq=False, repr=False)
class SurvivalStack(SurvivalHead):
    """Combine any survival estimators with non-negative weights, learned out of sample.

    The members are cross-fitted, and a Cox model weighs their standardised held-out risks.
    Its weights are pulled towards equal ones by a prior worth ``shrinkage`` events, so a few
    dozen events cannot swing them. The baseline hazard also comes from held-out risks. The
    members are then refitted on all patients.

    Parameters
    ----------
    estimators : list of (name, estimator) or (name, estimator, views)
        Estimators or pipelines whose ``predict`` is higher for earlier events. Each sees all
        views, or those named. One from another library gets no strata, and 0 for a missing
        view, which is the mean after ``ViewScaler``. A patient who lacks all of a member's
        views gets its average risk. Nested parameters are set as ``<name>__<parameter>``.
    cv : int, splitter or list of splits, default=5
        A number gives folds balanced on status, stratum and time, with no randomness.
    shrinkage : float, default=30
        Precision of the prior on the differences between weights, roughly in events.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    n_jobs : int, optional
        Processes for the members' fits.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    estimators_ : dict of str to estimator
        The refitted members.
    weights_ : dict of str to float
        Log hazard ratio per standard deviation of each member's held-out risk.
    views_used_ : dict of str to list
        The views that each member sees.
    center_, scale_ : ndarray of shape (n_members,)
        What standardises the members' risks.

    References
    ----------
    Breiman (1996). Stacked regressions. Machine Learning 24:49.

    Examples
    --------
    >>> from sksurvomics import PenalizedCox, ViewScaler, make_cohort
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> members = [("clinical", PenalizedCox(), ["clinical"]), ("rna", PenalizedCox(1), ["rna"])]
    >>> stack = SurvivalStack(members).fit(ViewScaler().fit_transform(X), y)
    >>> min(stack.weights_.values()) > 0
    True
    """

    estimators: Sequence[tuple[Any, ...]]
    _: KW_ONLY
    cv: Any = 5
    shrinkage: float = 30.0
    ties: str = "efron"
    n_jobs: int | None = None
    views: Mapping[str, Any] | None = None

    _parameter_constraints = {
        "estimators": [list, tuple],
        "cv": ["cv_object"],
        "shrinkage": [NON_NEGATIVE],
        "ties": [TIES],
        "n_jobs": [Integral, None],
        "views": [Mapping, None],
    }

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with ``deep``, the members and theirs too."""
        params = super().get_params(deep)
        for name, estimator, *_ in self.estimators if deep and self._well_formed() else ():
            params[name] = estimator
            params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> "SurvivalStack":
        """Set parameters, members by name, or their parameters as ``<name>__<parameter>``."""
        self.estimators = params.pop("estimators", self.estimators)
        if self._well_formed() and any(member[0] in params for member in self.estimators):
            self.estimators = [
                (name, params.pop(name, old), *rest) for name, old, *rest in self.estimators
            ]
        return super().set_params(**params)

    def _members(self) -> dict[str, Any]:
        return getattr(self, "estimators_", None) or {name: e for name, e, *_ in self.estimators}

    def _well_formed(self) -> bool:
        return isinstance(self.estimators, list | tuple) and all(
            isinstance(member, list | tuple)
            and len(member) in (2, 3)
            and hasattr(member[1], "get_params")
            for member in self.estimators
        )

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        if not self.estimators or not self._well_formed():
            raise ValueError("estimators must list (name, estimator) or (name, estimator, views).")
        self.views_used_: dict[str, list[str]] = {}
        for name, estimator, *views in self.estimators:
            if name in self.views_used_ or name in self.get_params(deep=False) or "__" in name:
                raise ValueError(f"Rename member {name!r}: use no '__', repeat or parameter name.")
            sees_all = not views or views[0] is None
            named = data.features if sees_all else np.atleast_1d(views[0]).tolist()
            check_view_names(named, data.features, f"Member {name!r}")
            self.views_used_[name] = named
            walk(estimator).check_handles(cox.outcome)
        folds = list(inner_folds(self.cv, data, cox))
        everyone = np.arange(len(data))
        if not np.array_equal(np.sort(np.concatenate([test for _, test in folds])), everyone):
            raise ValueError("cv must hold each patient out exactly once, as KFold does.")
        fits = Parallel(self.n_jobs)(
            delayed(_fit_member)(estimator, self.views_used_[name], data, cox, train, test)
            for name, estimator, *_ in self.estimators
            for train, test in [*folds, (everyone, everyone[:0])]
        )
        held_out = np.empty((len(data), len(self.estimators)))
        self.estimators_, self.center_ = {}, np.empty(len(self.estimators))
        for m, name in enumerate(self.views_used_):
            *inner, final = fits[m * (len(folds) + 1) : (m + 1) * (len(folds) + 1)]
            self.estimators_[name], self.center_[m] = final.estimator, final.centre
            # Our heads predict log hazard ratios. Another's unit may depend on the training
            # set, as a forest's does, so each fold's is converted to the refitted member's.
            foreign = not isinstance(walk(self.estimators[m][1]).head, SurvivalHead)
            for (_, test), fit in zip(folds, inner, strict=True):
                unit = final.spread / fit.spread if foreign and fit.spread > 1e-9 else 1
                held_out[test, m] = fit.held_out * unit
        spread = np.sqrt(np.average(held_out**2, axis=0, weights=cox.weight))
        self.scale_ = np.where(spread > 1e-9, spread, np.inf)  # a constant member drops out
        held_out /= self.scale_
        weights = _stack_weights(held_out, effective_likelihood(data, cox), self.shrinkage)
        self.weights_ = dict(zip(self.views_used_, weights.tolist(), strict=True))
        return held_out @ weights

    def _risk(self, data: Views) -> Floats:
        members = self.estimators_.items()
        risks = np.column_stack([_member_risk(e, self.views_used_[m], data) for m, e in members])
        centred = np.where(np.isnan(risks), 0, risks - self.center_)
        return centred / self.scale_ @ np.array(list(self.weights_.values()))


class _Member(NamedTuple):
    """A fitted member, the mean and spread of its training risks, and centred held-out risks."""

    estimator: Any
    centre: float
    spread: float
    held_out: Floats


def _member_input(estimator: Any, views: list[str], data: Views) -> Features:
    """Return a member's views, with 0 for a missing one if its first step is not ours."""
    parts = walk(estimator).steps
    if not isinstance(parts[0], ViewEstimator):
        return np.hstack([np.nan_to_num(data.observed(view)[0]) for view in views])
    if STRATA in data.positions and isinstance(parts[-1], ViewEstimator):
        views = [*views, STRATA]
    frames = [data.frame(view) for view in views]
    if not str(frames[0].columns[0]).startswith(f"{views[0]}__"):  # views were given by position
        frames = [frame.add_prefix(f"{view}__") for view, frame in zip(views, frames, strict=True)]
    return side_by_side(frames)


def _copy_of_member(estimator: Any) -> Any:
    """Clone a member. Where our steps hand over to another library's, a missing view becomes 0."""
    parts = walk(estimator := clone(estimator))
    foreign = [
        name for name, step in parts.named_steps.items() if not isinstance(step, ViewEstimator)
    ]
    if foreign and isinstance(parts.steps[0], ViewEstimator):
        parts.insert_before(foreign[0], ("fill_missing_views", SelectViews(fill_missing=0)))
    return estimator


def _has_any(views: list[str], data: Views) -> NDArray[np.bool_]:
    return np.any([data.present(view) for view in views], axis=0)


def _member_risk(estimator: Any, views: list[str], data: Views) -> Floats:
    """Return a member's risks; NaN for patients who lack its views, or if it was never fitted."""
    risk, rows = np.full(len(data), np.nan), _has_any(views, data)
    if estimator is not None and rows.any():
        risk[rows] = predict_risk(estimator, _member_input(estimator, views, data.rows(rows)))
    return risk


def _fit_member(
    estimator: Any, views: list[str], data: Views, cox: PartialLikelihood, train: Any, test: Any
) -> _Member:
    """Fit a copy of a member on ``train``, and predict ``test``."""
    train = train[_has_any(views, data)[train]]
    if len(train) < 2 or not cox.event[train].any():
        return _Member(None, 0.0, 0.0, np.zeros(len(test)))
    seen, estimator, options = data.rows(train), _copy_of_member(estimator), {}
    if (cox.weight != 1).any():
        options = dict.fromkeys(walk(estimator).weight_parameters(), cox.weight[train])
    X, y = _member_input(estimator, views, seen), cox.outcome.rows(train).to_array()
    with config_context(enable_metadata_routing=False):  # the weights are addressed by step name
        estimator.fit(X, y, **options)
    fitted = _member_risk(estimator, views, seen)
    centre = np.average(fitted, weights=cox.weight[train])
    spread = np.sqrt(np.average((fitted - centre) ** 2, weights=cox.weight[train]))
    risk = _member_risk(estimator, views, data.rows(test)) if len(test) else np.zeros(0)
    return _Member(estimator, float(centre), float(spread), np.nan_to_num(risk - centre))


def _stack_weights(risks: Floats, cox: PartialLikelihood, shrinkage: float) -> Floats:
    def objective(weights: Floats) -> tuple[float, Floats]:
        likelihood, apart = cox.at(risks @ weights), weights - weights.mean()
        value = likelihood.loss + (shrinkage * apart @ apart + weights @ weights) / 2
        return value, risks.T @ likelihood.gradient + shrinkage * apart + weights

    # A small floor keeps the members' ranking when the held-out risks show no signal at all.
    floor = np.full(risks.shape[1], 1e-3)
    options = {"ftol": 1e-15, "gtol": 1e-9}
    bounds = optimize.Bounds(floor, np.inf)
    return optimize.minimize(
        objective, floor, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
