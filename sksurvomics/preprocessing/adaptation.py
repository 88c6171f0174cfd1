"""Carrying a fitted model to another cohort, without that cohort's outcomes."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import fitted_columns, match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    ORIGIN,
    STRATA,
    Features,
    check_view_names,
    split_name,
)
from sksurvomics.core.walker import Walk, walk
from sksurvomics.metrics import predict_risk
from sksurvomics.preprocessing._carry import (
    MISSING,
    UNCHANGED,
    Change,
    carry_clinical,
    carry_view,
)
from sksurvomics.preprocessing._cohorts import STRETCHED_METHODS
from sksurvomics.preprocessing._moments import Floats, Values
from sksurvomics.preprocessing._signal import Signal, view_signal
from sksurvomics.preprocessing.match_features import (
    NEW_COHORT,
    MatchFeatures,
    NoSharedFeaturesError,
)
from sksurvomics.preprocessing.view_scaler import ViewScaler, naming_infinite

_TYPICAL_SQUARED_CORRELATION = 0.02  # between two genes, for a scaler that did not measure it


@dataclass
class Adaptation:
    """What :func:`adapt` did. Printing it gives the notes.

    Attributes
    ----------
    notes : list of str
        Each change, in plain sentences.
    signal_left : float
        From 0 to 1: about how much of the variance of the model's risk the new cohort's features
        still explain. It counts absent features, and not the noise of another platform.
    recentred : bool
        Whether the new cohort's own means were taken out of any view. The model then cannot show
        a true difference in average risk between the cohorts.
    """

    notes: list[str]
    signal_left: float
    recentred: bool
    _views: dict[str, dict[str, Any]]

    @property
    def views(self) -> pd.DataFrame:
        """A row for each view: its ``treatment``, ``n_features``, ``n_found``, ``signal_left``.

        The treatment is ``"as in training"``, ``"rescaled"`` or ``"missing"``.
        """
        return pd.DataFrame.from_dict(self._views, orient="index").rename_axis("view")

    def __str__(self) -> str:
        return "\n".join(self.notes) or "The data are as in training, so nothing was changed."


def adapt(model: BaseEstimator, X: Features, *, rescale: Sequence[str] | None = None) -> Any:
    """Carry a fitted model to another cohort or platform. No outcome is used.

    Genes are matched by identity. A view that is not on the training scale is rescaled: from 20
    patients on within the new cohort, and for fewer by each patient's ranks. Clinical numbers are
    converted to the training unit. Absent features, views and columns are left out, and the
    result says how much of the model's signal is left. Data that are as in training keep their
    predictions.

    Parameters
    ----------
    model : estimator
        A fitted preset, or any pipeline, search or stack that scales with :class:`ViewScaler`.
        It is not changed.
    X : DataFrame
        The new cohort, or a single patient, under its own column names.
    rescale : list of str, optional
        The omics views to rescale, whatever their values. By default those that need it.

    Returns
    -------
    estimator
        A fitted model that takes ``X``'s columns as they are. Its ``adaptation_`` is an
        :class:`~sksurvomics.preprocessing.Adaptation`.

    Examples
    --------
    >>> import numpy as np
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(300, {"rna": ("count", 60)}, missing=0, random_state=0).to_xy("os")
    >>> model = make_model("auto").fit(X[:200], y[:200])
    >>> logged = np.log2(X[200:].filter(like="rna__") + 1)
    >>> adapt(model, logged).adaptation_.views["treatment"].to_dict()
    {'rna': 'rescaled', 'clinical': 'missing'}
    """
    rescale = [rescale] if isinstance(rescale, str) else rescale
    adapted, scalers = _with_matching(deepcopy(model), X)
    if rescale is not None:
        check_view_names(rescale, {v for found in scalers for v in found.data.omics}, "rescale")
    changes: dict[str, Change] = {}
    signals: dict[str, list[Signal]] = {}
    for found in scalers:
        own = found.carry(rescale)
        changes = own | changes
        for view, signal in found.signals(own).items():
            signals.setdefault(view, []).append(signal)
    if not any(change.found.any() for change in changes.values()):
        notes = [note for change in changes.values() for note in change.notes]
        raise NoSharedFeaturesError(" ".join(["Nothing that the model uses is left in X.", *notes]))
    adapted.adaptation_ = _report(adapted, changes, signals)
    return adapted


def views_to_adapt(model: BaseEstimator, X: Features) -> list[str]:
    """Return the views of ``X`` that a model cannot take as they are.

    Those are the views that :func:`adapt` would rescale, or that lack some or all of their
    features. Other names for the same genes do not count.

    Parameters
    ----------
    model, X
        As in :func:`adapt`.

    Returns
    -------
    list of str
    """
    changes = (
        item for found in _with_matching(deepcopy(model), X)[1] for item in found.carry().items()
    )
    return list(
        dict.fromkeys(
            view
            for view, change in changes
            if change.treatment != UNCHANGED or (change.found != change.used).any()
        )
    )


class _FoundScaler:
    """A model's first scaler, the new patients as they reach it, and the steps after it."""

    def __init__(self, scaler: ViewScaler, X: Features, later: list[tuple[str, Any]]):
        check_is_fitted(scaler)
        self.scaler, self.data, self.later = scaler, match_views(scaler, X), later
        scaler.trained_ = scaler.trained_ or (scaler.scalers_, scaler.encoders_)
        self.trained_scalers, self.trained_encoders = scaler.trained_
        # A second scaler would take absent features, now 0, for a fault.
        for _, step in walk(Pipeline(later)).everything() if later else ():
            if isinstance(step, ViewScaler):
                step.check = False

    def carry(self, rescale: Sequence[str] | None = None) -> dict[str, Change]:
        """Fit the scaler to the new patients."""
        scaler, data, changes = self.scaler, self.data, {}
        scaler.scalers_ = {}
        for view, trained in self.trained_scalers.items():
            forced = None if rescale is None else view in rescale
            with naming_infinite(data, view):
                carried, changes[view] = carry_view(trained, data, view, forced, scaler.per_feature)
            scaler.scalers_[view] = (
                {EVERYONE: carried[NEW_COHORT]} if NEW_COHORT in carried else carried
            )
        if self.trained_encoders:
            scaler.encoders_, changes[CLINICAL] = carry_clinical(self.trained_encoders, data)
        # Another library's estimator cannot take a missing view.
        ours = all(isinstance(step, ViewEstimator) for _, step in self.later)
        scaler.imputed_ = [v for v, c in changes.items() if c.treatment == MISSING and not ours]
        return changes

    def signals(self, changes: dict[str, Change]) -> dict[str, Signal]:
        """Measure each view's signal, and stretch its features to make up for absent ones."""
        whole = all((change.found == change.used).all() for change in changes.values())
        if whole or not (self.later and hasattr(self.later[-1][1], "predict")):
            shares = {v: c.found.sum() / max(c.used.sum(), 1) for v, c in changes.items()}
            return {v: Signal(1.0, 1.0 if whole else share, 1.0) for v, share in shares.items()}
        scaler, data = self.scaler, self.data.rows(np.arange(min(len(self.data), 1000)))
        scaled = scaler._scaled(data, check=False)
        described = scaler.describe_columns().iloc[np.argsort(scaler._order())][: scaled.shape[1]]
        average = described["blank"].to_numpy(np.float32)
        deviation = np.where(described["level"].isna(), 1, np.sqrt(np.abs(average * (1 - average))))

        def risk(columns: NDArray[np.intp], departures: Values) -> Floats:
            rows = np.tile(average, (len(departures), 1))
            rows[:, columns] += departures
            table = scaler._table(data.rows(np.zeros(len(rows), dtype=np.intp)), rows)
            with warnings.catch_warnings(action="ignore"):
                return predict_risk(Pipeline(self.later), table)

        signals, start = {}, 0
        for view, change in changes.items():
            used, found = (start + np.flatnonzero(mask) for mask in (change.used, change.found))
            start += len(change.used)
            values = np.nan_to_num(scaled[data.present(view)][:, found] - average[found])
            if view == CLINICAL:
                values = values[:0]  # clinical columns are taken to be independent
            signals[view] = view_signal(
                risk, used, found, values, deviation, self._risk_variance(view, len(used))
            )
        for view, scalers in scaler.scalers_.items():
            for cohort, carried in scalers.items():
                own = self.trained_scalers[view].get(cohort)
                intact = own is not None and np.array_equal(own.gain, carried.gain)
                if carried.method in STRETCHED_METHODS and not (intact or scaler.per_feature):
                    carried.stretch = signals[view].stretch
        return signals

    def _risk_variance(self, view: str, count: int) -> float:
        if view == CLINICAL:
            return 1.0
        measured = max(scaler.risk_variance for scaler in self.trained_scalers[view].values())
        return measured or 1 + _TYPICAL_SQUARED_CORRELATION * count


def _with_matching(model: Any, X: Features) -> tuple[Any, list[_FoundScaler]]:
    """Put ``MatchFeatures`` ahead of a model, and find its scalers."""
    parts = walk(model)
    if len(parts.steps) == 1 and not isinstance(parts.head, ViewEstimator) and parts.members:
        # A model for each cause: its own methods would be hidden inside a pipeline.
        check_is_fitted(model := parts.head)
        matched = {key: _with_matching(member, X) for key, member in model.estimators_.items()}
        model.estimators_ = {key: member for key, (member, _) in matched.items()}
        return model, [found for _, scalers in matched.values() for found in scalers]
    steps = [
        (name.replace("__", "_") or "model", step)
        for name, step in parts.named_steps.items()
        if not isinstance(step, MatchFeatures)
    ]
    check_is_fitted(steps[0][1])
    if (columns := fitted_columns(steps[0][1])) is not None:
        origins = X[ORIGIN].unique() if isinstance(X, pd.DataFrame) and ORIGIN in X else []
        if len(origins) > 1 and ORIGIN not in columns.tolist():
            raise ValueError(f"X combines the cohorts {listing(origins)}. Adapt to one at a time.")
        steps.insert(0, ("match_features", MatchFeatures(columns).fit(X)))
    pipeline = Pipeline(steps)
    return pipeline, list(_find_scalers(walk(pipeline), X))


def _find_scalers(parts: Walk, X: Features) -> Iterator[_FoundScaler]:
    steps = [(name.replace("__", "_") or "model", s) for name, s in parts.named_steps.items()]
    for at, (_, step) in enumerate(steps):
        if isinstance(step, ViewScaler):
            yield _FoundScaler(step, X, steps[at + 1 :])
            return
        if step is not parts.head:
            X = step.transform(X)
    if not parts.members:
        raise ValueError(
            f"adapt needs a ViewScaler ahead of {type(parts.head).__name__}: without one, the "
            "model does not know the scale of its training data."
        )
    for member in parts.members.values():
        columns = fitted_columns(member.steps[0])
        yield from _find_scalers(member, X if columns is None else X[columns])


def _report(model: Any, changes: dict[str, Change], signals: dict[str, list[Signal]]) -> Adaptation:
    notes, variances = _matching_notes(model), {}
    views: dict[str, dict[str, Any]] = {}
    for view, change in changes.items():
        variances[view] = sum(signal.variance for signal in signals[view]) + 1e-300
        left = sum((s.variance + 1e-300 / len(signals[view])) * s.left for s in signals[view])
        used, found = int(change.used.sum()), int(change.found.sum())
        views[view] = {
            "treatment": change.treatment,
            "n_features": used,
            "n_found": found,
            "signal_left": left / variances[view] if found < used else 1.0,
        }
        notes += change.notes
        if 0 < found < used and view != CLINICAL:
            notes.append(
                f"View {view!r} has {found:,} of the model's {used:,} features, which carry about "
                f"{views[view]['signal_left']:.0%} of that view's signal."
            )
    shares = [row["signal_left"] for row in views.values()]
    signal_left = float(np.average(shares, weights=list(variances.values())))
    if any(row["n_found"] < row["n_features"] for row in views.values()):
        notes.append(f"In all, about {signal_left:.0%} of the model's signal is left.")
    recentred = any(change.recentred for change in changes.values())
    if recentred:
        notes.append(
            "Centring within the new cohort assumes that its mix of patients is like the training "
            "cohort's, so the model cannot show a true difference in their average risk."
        )
    return Adaptation(notes, signal_left, recentred, views)


def _matching_notes(model: Any) -> list[str]:
    matcher = next((s for _, s in walk(model).everything() if isinstance(s, MatchFeatures)), None)
    if matcher is None:
        return []
    notes, columns, sources = [], np.asarray(matcher.columns), matcher.sources_
    offered, wanted = matcher.feature_names_in_[sources[sources >= 0]], columns[sources >= 0]
    if len(renamed := np.flatnonzero(offered.astype(str) != wanted.astype(str))):
        example = f"{str(offered[renamed[0]])!r} for {str(wanted[renamed[0]])!r}"
        notes.append(f"{len(renamed):,} column(s) were found under another name, as in {example}.")
    for column in columns[sources < 0]:
        if split_name(column)[0] == STRATA:
            lack = "The cohort is new" if column == ORIGIN else f"X lacks {column!r}"
            notes.append(f"{lack}, so survival uses the baseline hazard of all training patients.")
    return notes
