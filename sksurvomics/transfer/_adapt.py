"""Carrying a fitted model to another cohort, without that cohort's outcomes."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.leaks import name_key
from sksurvomics.core.matching import fitted_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    ORIGIN,
    STRATA,
    Features,
    check_view_names,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.heads import CauseSpecific, SurvivalHead
from sksurvomics.heads.signature_cox import FixedCox
from sksurvomics.metrics import predict_log_hazard
from sksurvomics.preprocessing import (
    COHORT,
    NEW_COHORT,
    MatchFeatures,
    NoSharedFeaturesError,
    NumberEncoder,
    ViewScaler,
    announce,
    naming_infinite,
)
from sksurvomics.transfer._diagnose import Match, ScalerInput, first_scalers, named_steps
from sksurvomics.transfer._rescale import MISSING, RESCALED, UNCHANGED, NewView, Rescaled

_MOST_RISK_ERROR = 0.25  # in the log hazard ratio, for a rescaled cohort to get probabilities
_MADE_UP, _CELLS = 200, 2**21
_RISKS_ONLY = "This adapted model gives risks, and no probabilities."
_IF_ALIKE = (
    "It cannot tell sicker patients from another scale. If the new patients are on average like "
    "the training patients, pass same_case_mix=True to adapt. With outcomes, use recalibrate."
)
_IF_MORE = (
    "A platform's bias would move every patient's survival alike. Adapt once to "
    f"{COHORT} or more patients from that platform, and use that model."
)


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
        Whether the scale of any view rests on the new cohort's own average. The model then cannot
        show a true difference in average risk between the cohorts.
    """

    notes: list[str]
    signal_left: float
    recentred: bool
    _views: dict[str, dict[str, Any]]

    @property
    def views(self) -> pd.DataFrame:
        """A row for each view: ``treatment``, ``n_features``, ``n_found`` and ``signal_left``.

        The treatment is ``"as in training"``, ``"rescaled"`` or ``"missing"``. ``stretch`` is the
        factor by which the features found make up for absent ones; at 1, those take their means.
        """
        return pd.DataFrame.from_dict(self._views, orient="index").rename_axis("view")

    def __str__(self) -> str:
        return "\n".join(self.notes) or "The data are as in training, so nothing was changed."


class RisksOnly(Pipeline):
    """An adapted pipeline that ends in another library's estimator, and withholds its curves."""

    def predict_survival_function(self, X: Features, **options: Any) -> NoReturn:
        """Refuse, and say why."""
        raise ValueError(self.adaptation_.notes[-1])

    predict_cumulative_hazard_function = predict_survival_function


def adapt(
    model: BaseEstimator,
    X: Features,
    *,
    recode: Declarations | None = None,
    same_case_mix: bool = False,
    rescale: Sequence[str] | None = None,
) -> Any:
    """Carry a fitted model to another cohort or platform. No outcome is used.

    It acts on what :func:`diagnose` finds. If one transform of a whole view explains its scale,
    such as a logarithm or another unit, that is undone, and true differences in risk stay.
    Otherwise each feature is centred within the new cohort, and the model then gives risks only,
    until :func:`recalibrate`. Absent features, views and columns are left out, and the result says
    how much of the model's signal is left. A clinical column is converted only between units that
    are known; any doubt about its unit or labels is an error that says what to declare.

    Parameters
    ----------
    model : estimator
        A fitted preset, or any pipeline, search or stack that scales with :class:`ViewScaler`.
        It is not changed.
    X : DataFrame
        The new cohort, or a single patient, under its own column names.
    recode : mapping, optional
        What ``X``'s clinical columns mean, as in :meth:`Cohort.recode`. The new model applies it.
    same_case_mix : bool, default=False
        Your statement that the new patients are, on average, like the training patients. A model
        that had to centre them then gives probabilities too.
    rescale : list of str, optional
        The omics views to rescale within the cohort, whatever their values. The others are then
        left as they are.

    Returns
    -------
    estimator
        A fitted model that takes ``X``'s columns as they are. Its ``adaptation_`` is an
        :class:`~sksurvomics.transfer.Adaptation`.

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
    adapted, biased = carry(model, X, recode, rescale)
    if biased or (adapted.adaptation_.recentred and not same_case_mix):
        reason = f"{_RISKS_ONLY} {_IF_MORE if biased else _IF_ALIKE}"
        adapted.adaptation_.notes.append(reason)
        for head in _heads(adapted):
            if isinstance(head, SurvivalHead):
                head.baseline_.withheld = reason
            elif hasattr(head, "predict_survival_function"):
                adapted.__class__ = RisksOnly
    return adapted


def carry(
    model: BaseEstimator,
    X: Features,
    recode: Declarations | None = None,
    rescale: Sequence[str] | None = None,
) -> tuple[Any, bool]:
    """Return an adapted model that withholds nothing, and whether a platform's bias is left."""
    rescale = [rescale] if isinstance(rescale, str) else rescale
    check_is_fitted(model)
    adapted, parts, notes = _with_matching(deepcopy(model), X, recode)
    if rescale is not None:
        check_view_names(rescale, {view for part in parts for view in part.data.omics}, "rescale")
    for part in parts:
        part.adapt(rescale)
    if not any(view.found.any() for part in parts for view in part.views.values()):
        why = [note for view in parts[0].views.values() for note in view.notes]
        raise NoSharedFeaturesError(" ".join(["Nothing that the model uses is left in X.", *why]))
    allow_probabilities(adapted)
    adapted.adaptation_ = _report(parts, notes)
    return adapted, any(view.level_error == np.inf for p in parts for view in p.views.values())


def allow_probabilities(adapted: BaseEstimator) -> None:
    """Undo, in place, the withholding of an adapted model's curves."""
    if isinstance(adapted, RisksOnly):
        adapted.__class__ = Pipeline
    for head in _heads(adapted):
        if isinstance(head, SurvivalHead):
            head.baseline_.withheld = None


def _heads(model: BaseEstimator) -> list[Any]:
    """Return the steps that hold a model's baseline hazards."""
    parts = walk(model)
    by_cause = isinstance(parts.head, CauseSpecific)
    return [member.head for member in parts.members.values()] if by_cause else [parts.head]


@dataclass
class _View:
    """What was done to one view, and its part in the risk.

    ``used`` and ``found`` say which of the view's output columns the model uses, and which of
    those the new patients have. ``variance`` is that of the risk which is due to the whole view,
    and ``left`` the share of it that the features found explain.
    """

    used: NDArray[np.bool_]
    found: NDArray[np.bool_]
    treatment: str = UNCHANGED
    notes: list[str] = field(default_factory=list)
    centred: bool = False
    level_error: float = 0.0
    factor_error: float = 0.0
    variance: float = 1.0
    left: float = 1.0
    stretch: float = 1.0


class _Part:
    """One of a model's first scalers, as it is fitted to the new patients."""

    def __init__(self, found: ScalerInput, match: Match | None):
        self.scaler, self.data, self.later = found
        self.match, self.views = match, dict[str, _View]()
        self.trained, self.encoders = self.scaler.scalers_, self.scaler.encoders_
        self.scaler.trained_ = self.trained, self.encoders
        # A second scaler would take absent features, now 0, for a fault.
        for _, step in walk(Pipeline(self.later)).everything() if self.later else ():
            if isinstance(step, ViewScaler):
                step.check = False

    def adapt(self, rescale: Sequence[str] | None) -> None:
        """Fit the scaler to the new patients, and measure what that does to the risk."""
        self.scaler.scalers_ = {}
        for view in self.trained:
            with naming_infinite(self.data, view):
                self.views[view] = self._omics(view, None if rescale is None else view in rescale)
        if self.encoders:
            self.views[CLINICAL] = self._clinical()
        if self.later and isinstance(head := self.later[-1][1], FixedCox):
            self._cancel_depth(head.coef_)
        # Another library's estimator cannot take a missing view.
        ours = all(isinstance(step, ViewEstimator) for _, step in self.later)
        missing = [name for name, view in self.views.items() if view.treatment == MISSING]
        self.scaler.imputed_ = [] if ours else missing
        whole = all((view.found == view.used).all() for view in self.views.values())
        estimated = any(0 < view.level_error < np.inf for view in self.views.values())
        if self.later and hasattr(self.later[-1][1], "predict") and (estimated or not whole):
            self._measure()
        else:
            for done in self.views.values():
                done.left = done.found.sum() / done.used.sum() if done.used.any() else 1.0

    def _omics(self, name: str, forced: bool | None) -> _View:
        trained, data = self.trained[name], self.data
        present, results = data.present(name), dict[str, Rescaled]()
        cohorts = {EVERYONE: np.arange(len(data))} if EVERYONE in trained else data.cohorts()
        for cohort, rows in cohorts.items():
            new = NewView(self.scaler, trained, data, name, rows[present[rows]])
            results[cohort] = new.rescaled(trained.get(cohort), forced)
        self.scaler.scalers_[name] = {
            EVERYONE if cohort == NEW_COHORT else cohort: result.scaler
            for cohort, result in results.items()
        }
        treatments = [result.treatment for result in results.values()]
        view = _View(
            used=np.any([scaler.gain > 0 for scaler in trained.values()], axis=0),
            found=np.any([result.scaler.gain > 0 for result in results.values()], axis=0),
            treatment=min(treatments, key=[RESCALED, UNCHANGED, MISSING].index),
            centred=any(result.centred for result in results.values()),
            level_error=max(result.level_error for result in results.values()),
            factor_error=max(result.factor_error for result in results.values()),
        )
        for cohort, result in results.items():
            where = f" of {cohort!r}" if len(results) > 1 else ""
            view.notes += [f"View {name!r}{where} {result.note}"] if result.note else []
        return view

    def _cancel_depth(self, coef: Floats) -> None:
        """Balance a signature's weights on raw counts again, so that sequencing depth cancels."""
        for name, scalers in self.scaler.scalers_.items():
            view, counts = self.views[name], [s for s in scalers.values() if s.counts]
            if not view.found.any() or (not view.centred and (view.found == view.used).all()):
                continue
            effects = self.scaler._depth_effects(self.data.X, [name]) * coef
            for scaler, effect in zip(
                counts, effects[self.data.names(name)].to_numpy(), strict=True
            ):
                up, down = effect[effect > 0].sum(), -effect[effect < 0].sum()
                if not down / 2 < up < 2 * down:
                    raise ValueError(
                        f"View {name!r} holds raw counts, whose sequencing depth would move the "
                        "risks of this signature. Normalise them first, as counts per million."
                    )
                scaler.gain = scaler.gain * (up + down) / 2 / np.where(effect > 0, up, down)
                view.notes.append(f"The weights of {name!r} were balanced, so that depth cancels.")

    def _clinical(self) -> _View:
        conversions = self.match.conversions if self.match else {}
        encoders, notes, absent, treatment = [], [], [], UNCHANGED
        for encoder, (name, column) in zip(
            self.encoders, self.data.frame(CLINICAL).items(), strict=True
        ):
            feature = split_name(name)[1]
            if encoder.informative and column.isna().all():
                absent.append(feature)
                encoder = encoder.changed(ignored=True)
            elif isinstance(encoder, NumberEncoder) and name in conversions:
                _, unit, factor = conversions[name]
                encoder = encoder.in_unit(unit, factor)
                if factor != 1:
                    notes.append(
                        f"Column {feature!r} is in another unit, {unit}, and was converted."
                    )
                    treatment = RESCALED
            encoders.append(encoder)
        self.scaler.encoders_ = encoders
        findings = self.scaler._clinical_findings(self.data)
        announce(finding for finding in findings if finding.refused)
        for finding in findings:  # notes are saved, so they quote no label
            if finding.code == "new_labels":
                feature = split_name(finding.name)[1]
                notes.append(f"Column {feature!r} has labels that are new, and are filled in.")
        if absent:
            notes.append(
                f"The clinical data lack {listing(absent, 20)}: all get the training mean."
            )
        for feature in absent:
            if self.match and (near := self.match.likely_name(feature)):
                notes.append(f"If {near!r} is {feature!r}, rename it in cohort.toml or recode=.")
        widths = [len(encoder.names) for encoder in encoders]
        used = np.repeat([encoder.informative for encoder in self.encoders], widths)
        found = np.repeat([encoder.informative for encoder in encoders], widths)
        return _View(used, found, treatment if found.any() else MISSING, notes)

    def _measure(self) -> None:
        """Ask the model for the risks of made-up patients, so that any kind of model will do."""
        scaler, data = self.scaler, self.data.rows(np.arange(min(len(self.data), 1000)))
        scaled = scaler._scaled(data)
        described = scaler.describe_columns().iloc[np.argsort(scaler._order())]
        self._average = described["blank"].to_numpy(np.float32)[: scaled.shape[1]]
        start = 0
        for name, view in self.views.items():
            columns, start = start + np.arange(len(view.used)), start + len(view.used)
            found, absent = columns[view.found], columns[view.used & ~view.found]
            made_up = self._made_up(name, len(columns))
            weights = [
                self._risk(columns[which], made_up[:, which]).var()
                for which in (view.found, view.used & ~view.found)
            ]
            view.variance = sum(weights)
            view.left = weights[0] / view.variance if view.variance > 1e-12 else 1.0
            if name == CLINICAL:  # its columns are taken to be independent
                continue
            values = np.nan_to_num(scaled[data.present(name)][:, found] - self._average[found])
            self._allow_for_correlation(name, found, len(absent), values[:_MADE_UP])
            if 0 < view.level_error < np.inf:
                shift = np.full(len(found), view.level_error)
                usual, *moved = self._risk(found, np.array([0 * shift, shift, values.mean(axis=0)]))
                error = abs(moved[0] - usual) + view.factor_error * abs(moved[1] - usual)
                view.centred = view.centred or error > _MOST_RISK_ERROR

    def _allow_for_correlation(
        self, name: str, found: NDArray[np.intp], n_absent: int, values: Floats
    ) -> None:
        """Correct a view's signal, and stretch the features found to make up for absent ones."""
        view, share, rng = self.views[name], self.views[name].left, np.random.default_rng(0)
        inflation = max(
            (s.profile or {}).get("risk_variance", 1) for s in self.trained[name].values()
        )
        if not (len(values) and share > 0):
            view.variance *= inflation
            return
        # The part of the risk that the features have in common is still there, only smaller, when
        # some are absent. Two halves of the features measure it (Spearman and Brown, 1910).
        common = 1 - 1 / (1 + share * max(inflation - 1, 0))
        if n_absent and len(values) >= COHORT and len(found) > 1:
            splits = (np.array_split(rng.permutation(len(found)), 2) for _ in range(4))
            sums = sum(np.cov([self._risk(found[h], values[:, h]) for h in two]) for two in splits)
            alike = max(sums[0, 1], 0) / (np.sqrt(sums[0, 0] * sums[1, 1]) or 1)  # type: ignore[index]
            common = 2 * alike / (1 + alike)
        # If a few strong features are what is absent, the others cannot stand in for them.
        stretch = 1 + common * min(1 / share - 1, 2 * n_absent / len(found))
        view.left = min(share * stretch, 1.0)
        risks = self._risk(found, np.vstack([values, 0 * values[:1]]))
        measured = np.mean((risks[:-1] - risks[-1]) ** 2) * stretch**2 / view.left
        view.variance = measured if len(values) >= COHORT else max(view.variance, measured)
        for cohort, scaler in self.scaler.scalers_[name].items():
            own = self.trained[name].get(cohort)
            intact = own is not None and np.array_equal(own.gain, scaler.gain)
            if not (intact or self.scaler.per_feature):  # a formula's features stand alone
                scaler.stretch_by(stretch)
                view.stretch = scaler.stretch

    def _made_up(self, name: str, width: int) -> Floats:
        """Return departures from the average in a view's columns, each drawn on its own."""
        rng = np.random.default_rng(0)
        count = int(np.clip(_CELLS // len(self._average), _MADE_UP, 10 * _MADE_UP))
        if name != CLINICAL:
            return rng.standard_normal((count, width))
        return np.hstack([encoder.made_up(count, rng) for encoder in self.encoders])

    def _risk(self, columns: NDArray[np.intp], departures: Floats) -> Floats:
        """Return the risks of patients who depart from the average in some scaled columns."""
        if not len(columns):
            return np.zeros(len(departures))
        rows = np.tile(self._average, (len(departures), 1))
        rows[:, columns] += departures
        table = self.scaler._table(self.data.rows(np.zeros(len(rows), dtype=np.intp)), rows)
        with warnings.catch_warnings(action="ignore"):
            return predict_log_hazard(Pipeline(self.later), table)


def _with_matching(
    model: Any, X: Features, recode: Declarations | None
) -> tuple[Any, list[_Part], list[str]]:
    """Put ``MatchFeatures`` ahead of a model as it was trained. Also return notes on that."""
    parts = walk(model)
    if len(parts.steps) == 1 and isinstance(model := parts.head, CauseSpecific):
        # A model for each cause: its own methods would be hidden inside a pipeline.
        causes = {key: _with_matching(m, X, recode) for key, m in model.estimators_.items()}
        model.estimators_ = {key: member for key, (member, _, _) in causes.items()}
        return (
            model,
            [part for _, own, _ in causes.values() for part in own],
            causes[model.cause][2],
        )
    for _, step in parts.everything():
        if isinstance(step, ViewScaler) and step.trained_:
            step.scalers_, step.encoders_ = step.trained_
    steps = [step for step in named_steps(parts) if not isinstance(step[1], MatchFeatures)]
    match, notes = None, []
    if (columns := fitted_columns(steps[0][1])) is not None:
        origins = X[ORIGIN].unique() if isinstance(X, pd.DataFrame) and ORIGIN in X else []
        if len(origins) > 1 and ORIGIN not in columns.tolist():
            raise ValueError(f"X combines the cohorts {listing(origins)}. Adapt to one at a time.")
        match = Match(Pipeline(steps), X, recode)
        first = MatchFeatures(columns, _with_renaming(match, recode or {}) or None).fit(X)
        steps, notes = [("match_features", first), *steps], list(_matching_notes(first))
    found = [_Part(scaler, match) for scaler in first_scalers(walk(Pipeline(steps)), X)]
    if not found:
        raise ValueError(
            f"adapt needs a ViewScaler ahead of {type(parts.head).__name__}: without one, the "
            "model does not know the scale of its training data."
        )
    return Pipeline(steps), found, notes


def _with_renaming(match: Match, recode: Declarations) -> Declarations:
    """Add to the declarations that ``size_cm``, once converted, is the model's ``size_mm``."""
    keys = {name_key(said.get("rename", split_name(key)[1])): key for key, said in recode.items()}
    recode = dict(recode)
    for name, conversion in match.conversions.items():
        if name in match.columns[~match.found]:
            key = keys.get(name_key(split_name(conversion.column)[1]), conversion.column)
            recode[key] = {**recode.get(key, {}), "rename": split_name(name)[1]}
    return recode


def _matching_notes(step: MatchFeatures) -> Iterator[str]:
    columns, found = np.asarray(step.columns), step.sources_ >= 0
    offered, wanted = step.feature_names_in_[step.sources_[found]], columns[found]
    if len(renamed := np.flatnonzero(offered.astype(str) != wanted.astype(str))):
        example = f"{str(offered[renamed[0]])!r} for {str(wanted[renamed[0]])!r}"
        yield f"{len(renamed):,} column(s) were found under another name, as in {example}."
    if step.declared_:
        yield f"{listing(split_name(c)[1] for c in step.declared_)} was recoded as declared."
    for column in columns[~found]:
        if column == ORIGIN:
            yield "The cohort is new, so survival uses the baseline hazard of all cohorts together."
        elif split_name(column)[0] == STRATA:
            yield f"X lacks {column!r}, so survival uses the baseline hazard of all patients."


def _report(parts: list[_Part], notes: list[str]) -> Adaptation:
    table: dict[str, dict[str, Any]] = {}
    variances = []
    for name in dict.fromkeys(name for part in parts for name in part.views):
        views = [part.views[name] for part in parts if name in part.views]
        weights = [view.variance + 1e-300 for view in views]
        left = float(np.average([view.left for view in views], weights=weights))
        used, found = int(views[0].used.sum()), int(views[0].found.sum())
        table[name] = {"treatment": views[0].treatment, "n_features": used, "n_found": found}
        table[name] |= {"signal_left": left, "stretch": views[0].stretch}
        variances.append(sum(weights))
        notes += views[0].notes
        if 0 < found < used and name != CLINICAL:
            how = "The others take their training means."
            if views[0].stretch > 1:
                how = f"They are multiplied by {views[0].stretch:.3g}, to make up for the others."
            notes.append(
                f"View {name!r} has {found:,} of the model's {used:,} features, which carry "
                f"{_share(left)} of that view's signal. {how}"
            )
    left = float(np.average([row["signal_left"] for row in table.values()], weights=variances))
    if any(row["n_found"] < row["n_features"] for row in table.values()):
        notes.append(f"In all, {_share(left)} of the model's signal is left.")
    recentred = any(view.centred for part in parts for view in part.views.values())
    if recentred:
        notes.append(
            "This assumes that the new cohort's mix of patients is like the training cohort's, so "
            "the model cannot show a true difference in their average risk."
        )
    return Adaptation(notes, left, bool(recentred), table)


def _share(share: float) -> str:
    return "all" if share == 1 else "over 99%" if share > 0.99 else f"about {share:.0%}"
