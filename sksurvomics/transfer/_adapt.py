"""Carrying a fitted model to another cohort, without that cohort's outcomes."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import fitted_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.recoding import Declarations
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    ORIGIN,
    STRATA,
    Features,
    Views,
    any_known,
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
    GROUP,
    NEW_COHORT,
    PANEL,
    MatchFeatures,
    NoSharedFeaturesError,
    NumericScaler,
    ViewCheck,
    ViewScaler,
    announce,
    kind_of,
)
from sksurvomics.transfer._diagnose import Match, ScalerInput, first_scalers, named_steps

UNCHANGED, MISSING = "as in training", "missing"
UNDONE, CENTRED, RANKED = "undone", "centred", "ranked"

_BASES = {"log2": np.log(2), "natural log": 1.0, "log10": np.log(10)}
_MOST_BIAS = 0.15  # deviations per feature, that a fitted transform may leave unexplained
_WIDE = 50  # features; fewer, or few patients, can hardly tell a transform from a platform's bias
_WIDER = 0.25  # the share by which a subtype's z-scores can spread more widely than others'
_MOST_ERROR = 0.1  # in the log hazard ratio, which moves no probability by 0.04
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
    adapted, found, notes = _with_matching(deepcopy(model), X, recode)
    if rescale is not None:
        check_view_names(rescale, {view for part in found for view in part.data.omics}, "rescale")
    views = [view for part in found for view in _Part(part, rescale).views]
    if not any(view.found.any() for view in views):
        why = dict.fromkeys(note for view in views for note in view.notes)
        raise NoSharedFeaturesError(" ".join(["Nothing that the model uses is left in X.", *why]))
    if any(getattr(step, "converted_", ()) for _, step in walk(adapted).everything()):
        next(view for view in views if view.name == CLINICAL).how.add(UNDONE)
    allow_probabilities(adapted)
    adapted.adaptation_ = _report(views, notes)
    return adapted, any(RANKED in view.how for view in views)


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
    """What was done to one view, in each new cohort, and its part in the risk.

    ``used`` and ``found`` say which of the view's output columns the model uses, and which of
    those the new patients have. ``variance`` is that of the risk which is due to the whole view,
    and ``left`` the share of it that the features found explain.
    """

    name: str
    used: NDArray[np.bool_]
    found: NDArray[np.bool_]
    how: set[str]
    notes: list[str]
    changed: list[NumericScaler] = field(default_factory=list)
    doubts: tuple[Floats, ...] = ()
    variance: float = 1.0
    left: float = 1.0
    stretch: float = 1.0


class _Part:
    """One of a model's first scalers, fitted to the new patients. ``views`` says how."""

    def __init__(self, found: ScalerInput, rescale: Sequence[str] | None):
        scaler, self.data, later = found
        self.scaler, self.later = scaler, later
        self.trained, self.encoders = scaler.trained_ = scaler.scalers_, scaler.encoders_
        scaler.scalers_, scaler.encoders_ = dict(self.trained), deepcopy(self.encoders)
        # A second scaler would take absent features, now 0, for a fault.
        for _, step in walk(Pipeline(later)).everything() if later else ():
            if isinstance(step, ViewScaler):
                step.check = False
        self.views = [self._omics(name, rescale) for name in self.trained]
        self.views += [self._clinical()] if self.encoders else []
        # Another library's estimator cannot take a missing view.
        ours = all(isinstance(step, ViewEstimator) for _, step in later)
        scaler.imputed_ = [] if ours else [v.name for v in self.views if v.how == {MISSING}]
        for view in self.views:
            view.left = view.found.sum() / view.used.sum() if view.used.any() else 1.0
        predicts = later and hasattr(later[-1][1], "predict")
        if predicts and any(view.left < 1 or view.doubts for view in self.views):
            self._measure()

    def _omics(self, name: str, rescale: Sequence[str] | None) -> _View:
        trained, data, scalers = self.trained[name], self.data, {}
        used = np.any([scaler.gain > 0 for scaler in trained.values()], axis=0)
        view = _View(name, used, np.zeros_like(used), set(), [])
        cohorts = {EVERYONE: np.arange(len(data))} if EVERYONE in trained else data.cohorts()
        for cohort, rows in cohorts.items():
            own, forced = trained.get(cohort), None if rescale is None else name in rescale
            scaler, how, note, doubts = NewView(self.scaler, data, name, rows).rescaled(own, forced)
            scalers[EVERYONE if cohort == NEW_COHORT else cohort] = scaler
            view.found |= scaler.gain > 0
            view.how.add(how)
            view.doubts += doubts
            where = f" of {cohort!r}" if len(cohorts) > 1 else ""
            view.notes += [f"View {name!r}{where} {note}"] if note else []
            if own is not None and np.array_equal(own.gain, scaler.gain):
                continue
            view.changed.append(scaler)
            if scaler.counts and self.later and isinstance(head := self.later[-1][1], FixedCox):
                columns = np.isin(self.scaler.source_columns(), data.positions[name])
                view.notes.append(_cancel_depth(name, scaler, head.coef_[columns]))
        self.scaler.scalers_[name] = scalers
        return view

    def _clinical(self) -> _View:
        encoders, absent = self.scaler.encoders_, []
        for encoder, is_blank in zip(encoders, self.data.frame(CLINICAL).isna().all(), strict=True):
            if encoder.informative and is_blank:
                absent.append(encoder.feature)
                encoder.ignored = True
        findings = self.scaler._clinical_findings(self.data)
        announce(finding for finding in findings if finding.refused)
        notes = [  # they are saved, so they quote no label
            f"Column {split_name(finding.name)[1]!r} has labels that are new, and are filled in."
            for finding in findings
            if finding.code == "new_labels"
        ]
        if absent:
            notes.append(
                f"The clinical data lack {listing(absent, 20)}: all get the training mean."
            )
        widths = [len(encoder.names) for encoder in encoders]
        used = np.repeat([encoder.informative for encoder in self.encoders], widths)
        found = np.repeat([encoder.informative for encoder in encoders], widths)
        return _View(CLINICAL, used, found, {UNCHANGED if found.any() else MISSING}, notes)

    def _measure(self) -> None:
        """Ask the model for the risks of made-up patients, so that any kind of model will do."""
        scaled = self.scaler._scaled(self.data.rows(np.arange(min(len(self.data), 1000))))
        described = self.scaler.describe_columns().iloc[np.argsort(self.scaler._order())]
        self._average = described["blank"].to_numpy(np.float32)[: scaled.shape[1]]
        count = int(np.clip(_CELLS // len(self._average), _MADE_UP, 10 * _MADE_UP))
        rng, start = np.random.default_rng(0), 0
        for view in self.views:
            columns, start = start + np.arange(len(view.used)), start + len(view.used)
            if view.name == CLINICAL:
                made_up = np.hstack([encoder.made_up(count, rng) for encoder in self.encoders])
            else:
                spread = np.max([s.deviation * s.gain for s in self.trained[view.name].values()], 0)
                made_up = spread * rng.standard_normal((count, len(columns)))
            kept = self._risk(columns, made_up * view.found).var()
            view.variance = kept + self._risk(columns, made_up * ~view.found).var()
            view.left = kept / view.variance if view.variance > 1e-12 else 1.0
            if view.name != CLINICAL:  # whose columns are taken to be independent
                values = scaled[~np.isnan(scaled[:, columns[0]])][:_MADE_UP] - self._average
                self._allow_for_correlation(view, self._risk(columns, values[:, columns]))
            errors = self._risk(columns, np.reshape(view.doubts, (-1, len(columns))))
            if np.abs(errors).sum() > _MOST_ERROR:
                view.how.add(CENTRED)

    def _allow_for_correlation(self, view: _View, risks: Floats) -> None:
        """Correct a view's signal, and stretch the features found to make up for absent ones."""
        trained, share = self.trained[view.name], view.left
        inflation = max((s.profile or {}).get("risk_variance", 1) for s in trained.values())
        inflation = (1 + inflation) / 2  # a ridge damps the strongest axes; so in seven cohorts
        if len(risks) >= COHORT and share * view.variance > 1e-12:
            ratio = np.mean(risks**2) / (share * view.variance)
            inflation = max(1 + (ratio - 1) / share, ratio)
        view.variance *= inflation
        if not 0 < share < 1:
            return
        # The part of the risk that the features have in common is still there, only smaller, when
        # some are absent. That share is Cronbach's alpha.
        common = 1 - 1 / (1 + share * max(inflation - 1, 0))
        # If a few strong features are what is absent, the others cannot stand in for them.
        stretch = 1 + common * min(1 / share - 1, 2 * (view.used.sum() / view.found.sum() - 1))
        view.left = min(share * stretch, 1.0)
        for scaler in () if self.scaler.per_feature else view.changed:  # a formula's stand alone
            scaler.stretch_by(stretch)
            view.stretch = scaler.stretch

    def _risk(self, columns: NDArray[np.intp], departures: Floats) -> Floats:
        """Return the risks, beside the average patient's, of departures in some scaled columns."""
        rows = np.tile(self._average, (len(departures) + 1, 1))
        rows[1:, columns] += departures
        table = self.scaler._table(self.data.rows(np.zeros(len(rows), dtype=np.intp)), rows)
        with warnings.catch_warnings(action="ignore"):
            risks = predict_log_hazard(Pipeline(self.later), table)
        return risks[1:] - risks[0]


def _cancel_depth(view: str, scaler: NumericScaler, coef: Floats) -> str:
    """Balance a signature's weights on raw counts again, and return a note that says so."""
    effect = coef * scaler.gain
    up, down = effect[effect > 0].sum(), -effect[effect < 0].sum()
    if not (down / 2 < up < 2 * down and np.abs(effect) @ scaler.well_covered > 0.9 * (up + down)):
        raise ValueError(
            f"View {view!r} holds raw counts, whose sequencing depth would move the risks of this "
            "signature. Normalise them first, as counts per million."
        )
    scaler.gain = scaler.gain * (up + down) / 2 / np.where(effect > 0, up, down)
    return f"The weights of {view!r} were balanced, so that depth cancels."


def _with_matching(
    model: Any, X: Features, recode: Declarations | None
) -> tuple[Any, list[ScalerInput], list[str]]:
    """Put ``MatchFeatures`` ahead of a model as it was trained. Also return notes on that."""
    parts = walk(model)
    if len(parts.steps) == 1 and isinstance(head := parts.head, CauseSpecific):
        # A model for each cause: its own methods would be hidden inside a pipeline.
        causes = {key: _with_matching(m, X, recode) for key, m in head.estimators_.items()}
        head.estimators_ = {key: member for key, (member, _, _) in causes.items()}
        found = [part for _, own, _ in causes.values() for part in own]
        return head, found, causes[head.cause][2]
    for _, step in parts.everything():
        if isinstance(step, ViewScaler) and step.trained_:
            step.scalers_, step.encoders_ = step.trained_
    steps = [step for step in named_steps(parts) if not isinstance(step[1], MatchFeatures)]
    notes: list[str] = []
    if (columns := fitted_columns(steps[0][1])) is not None:
        origins = X[ORIGIN].unique() if isinstance(X, pd.DataFrame) and ORIGIN in X else []
        if len(origins) > 1 and ORIGIN not in columns.tolist():
            raise ValueError(f"X combines the cohorts {listing(origins)}. Adapt to one at a time.")
        match = Match(Pipeline(steps), X, recode)
        steps, notes = [("match_features", match.step), *steps], list(_matching_notes(match))
    found = list(first_scalers(walk(Pipeline(steps)), X))
    if not found:
        raise ValueError(
            f"adapt needs a ViewScaler ahead of {type(parts.head).__name__}: without one, the "
            "model does not know the scale of its training data."
        )
    return Pipeline(steps), found, notes


def _matching_notes(match: Match) -> Iterator[str]:
    step, found = match.step, match.found
    offered, wanted = step.feature_names_in_[step.sources_[found]], match.columns[found]
    if len(renamed := np.flatnonzero(offered.astype(str) != wanted.astype(str))):
        example = f"{str(offered[renamed[0]])!r} for {str(wanted[renamed[0]])!r}"
        yield f"{len(renamed):,} column(s) were found under another name, as in {example}."
    for column in step.declared_:
        how = "in another unit, and was converted" if column in step.converted_ else "recoded"
        yield f"Column {split_name(column)[1]!r} was {how}."
    for view, feature in map(split_name, match.columns[~found]):
        if view == STRATA:
            yield f"Without a known {feature!r}, survival uses the baseline hazard of all patients."
        elif view == CLINICAL and (near := match.likely_name(feature)):
            yield f"If {near!r} is {feature!r}, rename it in cohort.toml or recode=."


def _report(views: list[_View], notes: list[str]) -> Adaptation:
    table: dict[str, dict[str, Any]] = {}
    for view in views:
        if view.name in table:  # another member of a stack, or another cause, reads it too
            continue
        left = _mean_left([other for other in views if other.name == view.name])
        used, found = int(view.used.sum()), int(view.found.sum())
        treatment = UNCHANGED if UNCHANGED in view.how else MISSING
        treatment = "rescaled" if view.how - {UNCHANGED, MISSING} else treatment
        table[view.name] = {"treatment": treatment, "n_features": used, "n_found": found}
        table[view.name] |= {"signal_left": left, "stretch": view.stretch}
        notes += view.notes
        if 0 < found < used and view.name != CLINICAL:
            how = "The others take their training means."
            if view.stretch > 1:
                how = f"They are multiplied by {view.stretch:.3g}, to make up for the others."
            notes.append(
                f"View {view.name!r} has {found:,} of the model's {used:,} features, which carry "
                f"{_share(left)} of that view's signal. {how}"
            )
    if any(row["n_found"] < row["n_features"] for row in table.values()):
        notes.append(f"In all, {_share(_mean_left(views))} of the model's signal is left.")
    recentred = any(CENTRED in view.how for view in views)
    if recentred:
        notes.append(
            "This assumes that the new cohort's mix of patients is like the training cohort's, so "
            "the model cannot show a true difference in their average risk."
        )
    return Adaptation(notes, _mean_left(views), recentred, table)


def _mean_left(views: list[_View]) -> float:
    weights = [view.variance + 1e-300 for view in views]
    return float(np.average([view.left for view in views], weights=weights))


def _share(share: float) -> str:
    return "all" if share == 1 else "over 99%" if share > 0.99 else f"about {share:.0%}"


class Rescaled(NamedTuple):
    """A scaler for one view of one new cohort, and what it does.

    Each row of ``doubts`` is a true difference from the training patients, in every scaled column,
    which a fitted transform may have taken for one of scale.
    """

    scaler: NumericScaler
    how: str = UNCHANGED
    note: str = ""
    doubts: tuple[Floats, ...] = ()


class NewView:
    """One new cohort's rows of a view, and the scalers that training left for that view."""

    def __init__(self, owner: ViewScaler, data: Views, view: str, rows: NDArray[np.intp]):
        self.owner, self.data, self.view = owner, data, view
        self.trained = list(owner.scalers_[view].values())
        block = data.raw(view)
        data.refuse_infinite(view, block)
        rows = rows[any_known(block)[rows]]
        self.block, self.ids = block[rows], data.ids[rows]
        self.largest = np.fmax.reduce(np.abs(self.block), axis=0, initial=-1)[self.trained[0].kept]
        self.used = np.any([scaler.gain > 0 for scaler in self.trained], axis=0)
        self.found = self.used & (self.largest >= 0)

    def rescaled(self, own: NumericScaler | None, forced: bool | None) -> Rescaled:
        """Do the least that serves. ``own`` is this cohort's scaler, if training had one."""
        if not self.used.any():  # the model learned nothing from it
            return Rescaled(self.trained[0])
        finding = None
        if own is not None and not forced:
            if (absent := self._check(self._on_found(own)).absent()) and absent.refused:
                self.found &= self.largest > 0  # the others were filled with 0
            own = self._on_found(own)
            finding = self._check(own).finding()
            differs = finding is not None and finding.code in ("scale", "mixed", "shift")
            if self.found.any() and (forced is False or not differs):
                return Rescaled(own)
            if undone := self._undone(own):
                return undone
        if not self.found.any():
            return self._missing("has none of the model's features")
        if self.ids.nunique(dropna=False) < GROUP:
            return self._by_ranks_alone()
        result = self._centred("is not on the training scale, so it " if finding else "")
        if finding and finding.code == "mixed" and not len(result.scaler.used):
            announce([finding])  # only ranks can serve two scales at once
        return result

    def _on_found(self, scaler: NumericScaler) -> NumericScaler:
        return scaler.changed(gain=scaler.gain * self.found)

    def _check(self, scaler: NumericScaler) -> ViewCheck:
        return ViewCheck(scaler, self.view, self.block, self.ids)

    def _missing(self, cause: str) -> Rescaled:
        gain = np.zeros(len(self.found))
        scaler = self.trained[0].changed(gain=gain, missing=True, log=None, profile=None)
        return Rescaled(scaler, MISSING, f"{cause}, so it counts as missing.")

    def _undone(self, own: NumericScaler) -> Rescaled | None:
        """Find one transform of the whole view that leaves the patients like training patients."""
        if not own.profile or own.profile["values"] == "calls":
            return None
        if self.found.sum() < PANEL or own.needs_view:
            return None
        # Whether the values are whole numbers no longer says anything.
        own = own.changed(profile=own.profile | {"values": None})
        for scaler, how, is_exact in self._transforms(own):
            check = self._check(scaler)
            amiss = check.finding() or (not is_exact and check.shift(_MOST_BIAS))
            if not amiss and check.outside(margin=False).mean() <= 0.2:
                note = f"{how}, and was put back on the training scale, with no centring."
                return Rescaled(scaler, UNDONE, note, () if is_exact else self._doubts(scaler))
        return None

    def _transforms(self, own: NumericScaler) -> Iterator[tuple[NumericScaler, str, bool]]:
        """Yield scalers for other scales, what each undoes, and whether no data went into it."""
        check = self._check(own)
        is_group, is_wide = len(check.ids) >= GROUP, len(check.which) >= _WIDE
        logs = check.has_levels and (is_group or is_wide) and not (self.block < 0).any()
        for name, base in _BASES.items() if logs else ():
            if own.log:
                logged = own.on_scale(None, partial(_logged, own.log, base))
                yield logged, f"is {name}(1 + x) of the training values", True
            else:
                unlogged = own.on_scale("log1p", partial(np.multiply, base))
                yield unlogged, f"is unlogged, where training had {name}(1 + x)", True
        if is_group and (is_wide or check.has_levels):
            yield own.on_scale(None, _line(check, check.values)), "is in another unit", False
            if logs:
                line = _line(check, np.arcsinh(check.values))
                yield own.on_scale("arcsinh", line), "is unlogged, or in another unit", False

    def _doubts(self, scaler: NumericScaler) -> tuple[Floats, ...]:
        """Return how far these patients' true level, and true spread, may lie from the usual."""
        which, (level, spread) = np.flatnonzero(scaler.gain), np.zeros((2, len(scaler.gain)))
        mean, scale = scaler.mean_and_scale(which)
        tails = (scaler.profile or {})["tails"]
        reach = {name: np.ptp(rows[-1, 1:]) / 2 for name, rows in tails.items()}
        level[which] = reach["level"]
        spread[which] = scaler.z_scores(self.block, which).mean(0) + (mean - mean.mean()) / scale
        return level, spread * (reach.get("slope") or _WIDER)

    def _centred(self, why: str) -> Rescaled:
        scaler = self.owner._within_cohort(self.data, self.view, self.block, self.ids)
        scaler = self._on_found(scaler)
        if not scaler.gain.any():
            return self._missing("is the same for every patient")
        if scaler.method == "minmax":  # line up the means, which one extreme value cannot move
            fill = np.max([trained.fill for trained in self.trained], axis=0)
            scaler.centre += (scaler.fill - fill) / np.where(scaler.gain > 0, scaler.gain, np.inf)
            scaler.fill = fill
        first = "logged, then " if scaler.log else ""
        if len(scaler.used):
            first = "ranked within each patient, then "
        elif len(scaler.reference):
            first = "corrected for sequencing depth, logged, then "
        note = f"{why}was {first}centred and scaled feature by feature within the new cohort."
        return Rescaled(scaler, CENTRED, note)

    def _by_ranks_alone(self) -> Rescaled:
        """Give each patient the training values, in the order of that patient's own ranks."""
        choices = [
            self._on_found(scaler).by_ranks(self.block.shape[1])
            for scaler in self.trained
            if np.count_nonzero(scaler.gain * self.found) >= PANEL
            and (scaler.profile or {}).get("values") != "calls"
        ]
        if not choices or kind_of(self.block) == "calls":
            return self._missing(f"cannot be rescaled from fewer than {GROUP} patients")
        scaler = min(choices, key=lambda choice: self._check(choice).patients["distance"].mean())
        note = (
            "was put on the training scale by each patient's ranks. That cannot undo a platform's "
            f"bias in single features, which takes {COHORT} patients or more."
        )
        return Rescaled(scaler.changed(profile=None), RANKED, note)


def _line(check: ViewCheck, values: NDArray) -> np.poly1d:
    """Return the shift and factor that give the patients the training level and spread."""
    values = values.clip(*np.nanquantile(values, [0.001, 0.999])).astype(np.float64)
    if check.has_levels:
        return np.poly1d(np.polyfit(check.mean, np.nanmean(values, axis=0), 1, w=1 / check.scale))
    factor = np.nanstd(values) / np.sqrt(check.mean.var() + np.mean(check.scale**2)) or 1
    return np.poly1d([factor, np.nanmean(values) - factor * check.mean.mean()])


def _logged(trained_log: str, base: float, trained: Floats) -> Floats:
    """Return log(1 + x) / base from the logarithm that training took; a straight line below 0."""
    values = np.expm1(trained) if trained_log == "log1p" else np.sinh(trained)
    return np.where(values > 0, np.log1p(np.abs(values)), values) / base
