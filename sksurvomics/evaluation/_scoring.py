"""From a record to every estimate, with its interval: in one set, over folds, or over cohorts.

The manual's page on statistics has the formulas.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from sksurvomics.cox import Floats
from sksurvomics.evaluation._measures import (
    C_INDEX,
    MEASURES,
    PAIRED,
    Measure,
    Scored,
    adjusted_for,
    concordance,
)
from sksurvomics.evaluation._ratios import SHARED_TRAINING
from sksurvomics.evaluation._record import (
    HeldOutSet,
    Json,
    Prediction,
    Settings,
    averaged,
    table_from_json,
)
from sksurvomics.metrics import Pairs, PooledEstimate, pool_estimates, with_interval
from sksurvomics.model_selection import corrected_estimate

N_RESAMPLES = 200  # enough for a standard error, which is all that they give
#: The models of this many folds also rank their training patients, to show how much fits vary.
N_COMPARED_FITS = 5

_SMALL_COHORT = 2000  # patients, who are resampled whole
_AMPLE = 100  # events before each time, and patients followed beyond it, in a smaller resample
# A model that overfits ranks its own training patients very differently from other patients,
# which overstates how much it varies. Simulations never needed more than this.
_MAX_TRAINING_SHARE = 1.5

Key = tuple[Measure, int | None]  # a measure, and the position of its horizon


class Score(NamedTuple):
    """An estimate. ``p_value`` tests a ratio against 1, or a difference against 0.

    The last six fields are those of :class:`~sksurvomics.metrics.PooledEstimate`.
    """

    estimate: float = np.nan
    ci_lower: float = np.nan
    ci_upper: float = np.nan
    standard_error: float = np.nan
    p_value: float = np.nan
    prediction_lower: float = np.nan
    prediction_upper: float = np.nan
    tau: float = np.nan
    i_squared: float = np.nan
    heterogeneity_pvalue: float = np.nan
    n_cohorts: float = np.nan

    def as_pooled(self) -> PooledEstimate:
        """Return the fields that a forest plot takes."""
        return PooledEstimate._make([*self[:3], *self[5:-1], int(self.n_cohorts)])


@dataclass
class Record:
    """Held-out predictions, and the estimates that follow from them.

    Attributes
    ----------
    sets : list of HeldOutSet
        One test set, several named cohorts, or the folds of a cross-validation.
    everyone : HeldOutSet or None
        The rows that the sets were taken from, if there is one table of them.
    n_train : float
        The mean number of training rows.
    few_groups : bool
        Whether folds kept whole sites, too few of them to count each as one observation.
    is_pooled : list of bool or None
        The cohorts that count in the pooled estimates; by default all.
    stated : dict
        Estimates of C that are taken as they are, by cohort, model and rival.
    """

    sets: list[HeldOutSet]
    everyone: HeldOutSet | None = None
    n_train: float = np.nan
    few_groups: bool = False
    is_pooled: list[bool] | None = None
    stated: dict[tuple[str | None, str, str | None], Score] = field(default_factory=dict)

    @classmethod
    def from_json(cls, run: Json, models: Iterable[str], fits: list[Json]) -> "Record":
        """Return the record of a comparison's design and fits, for the models that finished."""
        design, folds = run["design"], run["folds"]
        grid, level = np.array([design["tau"]]), design["confidence_level"]
        settings = Settings(np.array(run["horizons"]), grid, level, design["random_state"])
        everyone = HeldOutSet.from_json(run, settings, design["time_unit"], design["cause"])
        if design["resampled"] == "groups":
            everyone.patients["unit"] = run["groups"]
        sets = [everyone.take(np.array(fold["test"])) for fold in folds]
        if len(folds) == 1 or folds[0]["cohort"] is not None:
            sets = [held.as_cohort(fold["cohort"]) for held, fold in zip(sets, folds, strict=True)]
        done = {(f["model"], f["repeat"], f["fold"]): f for f in fits if f["error"] is None}
        for name in models:
            own: Any = [done.get((name, fold["repeat"], fold["fold"])) for fold in folds]
            for held, fit in zip(sets, own, strict=True) if all(own) else ():
                if fit["risk"] is not None:
                    held.predictions[name] = Prediction.from_json(fit, held.curve_name)
        # So that models can be compared, all are pooled over the same cohorts, if there are two.
        finished = {name for held in sets for name in held.predictions}
        shared = [held.predictions.keys() == finished for held in sets]
        record = cls(
            sets,
            everyone,
            float(np.mean([fold["n_train"] for fold in folds])),
            few_groups=bool(design["n_groups"]) and design["resampled"] == "patients",
            is_pooled=shared if sum(shared) > 1 else None,
            stated={tuple(row[:3]): Score(*np.array(row[3:], float)) for row in run["stated"]},
        )
        for held in record.parts:
            stored = run["ratios"].get(held.cohort or "", {})
            held.ratios = {name: table_from_json(table) for name, table in stored.items()}
        return record

    @property
    def cohorts(self) -> list[HeldOutSet]:
        """The cohorts, if there are several."""
        return self.sets if len(self.sets) > 1 and self.sets[0].cohort is not None else []

    @property
    def references(self) -> list[str]:
        """The names of the established scores."""
        return list(dict.fromkeys(name for held in self.sets for name in held.references))

    @property
    def is_cross_validation(self) -> bool:
        """Whether the sets are folds."""
        return len(self.sets) > 1 and not self.cohorts

    @property
    def pooled_sets(self) -> list[HeldOutSet]:
        """The sets that count in the estimates."""
        is_pooled = self.is_pooled or [True] * len(self.sets)
        return [held for held, counts in zip(self.sets, is_pooled, strict=True) if counts]

    @cached_property
    def parts(self) -> list[HeldOutSet]:
        """The sets that can be judged alone: each cohort, or all held-out patients together."""
        if self.everyone is not None and self.is_cross_validation:
            return [averaged(self.everyone, self.sets)]
        return self.sets

    def together(self, model: str) -> HeldOutSet:
        """Return a comparison's held-out patients as one set, less cohorts that a model lacks."""
        if self.everyone is None or not self.cohorts:
            return self.parts[0]
        return averaged(self.everyone, [s for s in self.pooled_sets if model in s.predictions])

    def scores(
        self,
        model: str | None,
        rivals: Sequence[str] = (),
        held: HeldOutSet | None = None,
        measures: Sequence[Measure] | None = None,
    ) -> dict[tuple[str, Any], Score]:
        """Return a model's scores by measure and horizon, with its differences from some rivals."""
        horizons, found = self.sets[0].settings.horizons, {}
        for measure, k in _keys(measures or MEASURES, len(horizons)):
            time = None if k is None else float(horizons[k])
            found[measure.name, time] = self.score(model, measure, k, held)
            for rival in rivals if measure is C_INDEX else ():
                found[f"delta_vs_{rival}", None] = self.gain(model, rival, held)
        for rival in filter(self.references.__contains__, rivals):
            for measure, k in _keys(PAIRED, len(horizons)):
                name = f"delta_{measure.name}_vs_{rival}"
                found[name, float(horizons[k])] = self.gain(model, rival, held, (measure, k))
            adds = adjusted_for(rival)
            found[adds.name, None] = self.score(model, adds, None, held)
        return found

    def score(
        self,
        model: Any,
        measure: Measure = C_INDEX,
        horizon: int | None = None,
        held: HeldOutSet | None = None,
    ) -> Score:
        """Return one measure of a model: in one of the cohorts, or else in the whole record."""
        if not self._has(held, model):
            return Score()
        stated = self.stated.get((held.cohort if held else None, model, None))
        if stated and measure is C_INDEX:
            return stated
        if held is None and self.cohorts:
            return self._pooled(
                [self.score(model, measure, horizon, s) for s in self.pooled_sets], measure
            )
        if self.is_cross_validation and measure is C_INDEX:
            return self._across_folds({model: 1})
        if self.is_cross_validation and measure.by_fold:
            lacks_curves = self.parts[0].predictions[model].curves is None
            if lacks_curves and measure.needs in ("probability", "grid_curves"):
                return Score()
            values = [_found(fold, model, measure, horizon, False)[0] for fold in self.sets]
            # A fold with no event before a horizon is skipped, for every model alike.
            return Score(pd.Series(values).mean())
        held = held or self.parts[0]
        value, error = _found(held, model, measure, horizon, True)
        by = None if horizon is None else held.settings.horizons[horizon]
        # A standard error of pairs or resamples rests on so many events, and is itself uncertain.
        dof = held.n_events(by) - 1 if measure.by_fold else np.inf
        return _with_interval(value, error, dof, held.settings.level, measure.scale)

    def gain(
        self, model: Any, rival: str, held: HeldOutSet | None = None, key: Key = (C_INDEX, None)
    ) -> Score:
        """Return a model's C, or another measure, less a rival's in the same patients."""
        if not (self._has(held, model) and self._has(held, rival)):
            return Score()
        if model == rival:
            return Score(0.0)
        if stated := self.stated.get((held.cohort if held else None, model, rival)):
            return stated
        if held is None and self.cohorts:
            return self._pooled([self.gain(model, rival, s, key) for s in self.pooled_sets], None)
        if key[1] is not None:
            ours, theirs = (self.score(name, *key, held).estimate for name in (model, rival))
            held = held or self.parts[0]
            error = _paired_error(held, model, rival, key)
            dof = held.n_events(held.settings.horizons[key[1]]) - 1
            return _with_interval(ours - theirs, error, dof, held.settings.level, None)
        if self.is_cross_validation:
            return self._across_folds({model: 1, rival: -1})
        held = held or self.sets[0]
        (ours, our_part), (theirs, their_part) = (concordance(held, m) for m in (model, rival))
        error = float(np.linalg.norm(our_part - their_part))
        return _with_interval(ours - theirs, error, held.n_events() - 1, held.settings.level, None)

    def _has(self, held: HeldOutSet | None, model: str | None) -> bool:
        return any(model in each.predictions for each in ([held] if held else self.sets))

    def _pooled(self, scores: list[Score], measure: Measure | None) -> Score:
        """Return the random-effects mean of the cohorts' measure or, for None, of a gain in C."""
        values, errors = np.array([(s.estimate, s.standard_error) for s in scores]).T
        level, scale = self.sets[0].settings.level, measure.scale if measure else None
        known = ~np.isnan(values)
        if not (errors[known] > 0).any():  # a measure with no errors, or models that never differ
            mean, error = (pd.Series(v[known]).mean() for v in (values, errors))
            return _with_interval(mean, error, np.inf, level, scale)._replace(n_cohorts=known.sum())
        if measure in (C_INDEX, None):
            # Where two models happen to agree, the error is near 0, and would take all the weight.
            n_events = np.array([held.n_events() for held in self.pooled_sets])
            errors = np.maximum(errors, np.sqrt(np.nanmean(errors**2 * n_events) / n_events) / 2)
            values = values if measure is None else values.clip(errors, 1 - errors)
        else:  # a score at the end of its scale, as from one or two events, has no usable error
            known = np.array([s.ci_lower < s.estimate < s.ci_upper < np.inf for s in scores])
        if known.sum() < 2:
            return next((scores[k]._replace(n_cohorts=1) for k in np.flatnonzero(known)), Score())
        pooled = pool_estimates(
            values[known], errors[known], scale=scale or "identity", confidence_level=level
        )
        pvalue, dof = np.nan, pooled.n_cohorts - 1
        if scale in (None, "log"):
            middle, _, upper = pooled[:3] if scale is None else np.log(pooled[:3])
            pvalue = _pvalue(middle, (upper - middle) / stdtrit(dof, (1 + level) / 2), dof)
        return Score(*pooled[:3], np.nan, pvalue, *pooled[3:])

    def _across_folds(self, signs: dict[str, int]) -> Score:
        """Return a mean C or a difference, with variance from the test patients and from training.

        All that is kept of a model is linear, so differences of it give the paired test.
        """
        folds, level = self._folds, self.sets[0].settings.level
        scores, influence, rankings = (
            np.sum([sign * kept[name] for name, sign in signs.items()], axis=0)
            for kept in (folds.scores, folds.influence, folds.rankings)
        )
        from_scores = corrected_estimate(scores, folds.ratio)
        candidates = [from_scores[1:]] if self.few_groups or not rankings.size else []
        if rankings.size:
            influence = influence / len(scores)
            sampling = np.sum(np.bincount(folds.units, influence) ** 2)
            of_one_round = np.sum(influence**2) * len(scores) * folds.share
            own, others = rankings[:, :1], rankings[:, 1:]
            change = np.mean((others - own) ** 2) / max(np.mean(own**2), 1e-12)
            # Two fits differ by one fold of training patients each. Scale that up to all of them.
            training = of_one_round * min(change / (2 * folds.ratio), _MAX_TRAINING_SHARE)
            variance = max(sampling, folds.share * scores.var(ddof=1)) + training
            candidates.append((float(np.sqrt(variance)), folds.dof))
        # How much a few sites differ shows only in the scores of their folds.
        found = [_with_interval(from_scores.value, *each, level, None) for each in candidates]
        widest = max(found, key=lambda score: score.ci_upper)
        if len(signs) > 1:
            return widest
        value, lower, upper = np.clip(widest[:3], 0, 1)
        return Score(value, lower, upper, widest.standard_error)

    @cached_property
    def _folds(self) -> "_Folds":
        everyone = self.everyone or self.parts[0]
        return _Folds(self.sets, self.parts[0], everyone.outcome.strata, self.n_train)


class _Folds:
    """Each model's C in each fold, each unit's influence on it, and how the fits rank patients."""

    def __init__(self, sets: list[HeldOutSet], whole: HeldOutSet, strata: Any, n_train: float):
        n_test = np.mean([len(held.outcome) for held in sets])
        self.ratio, self.share = n_test / n_train, n_test / len(whole.outcome)
        events = whole.outcome.of_interest.event & (whole.outcome.weight > 0)
        self.dof = max(len(np.unique(whole.units[events])) - 1, 1)
        self.units = np.concatenate([np.unique(held.patients.unit) for held in sets])
        remaining = np.concatenate([self._remaining(held) for held in sets])
        self.scores, self.influence, self.rankings = {}, {}, {}
        for name in whole.predictions:
            scores, influence = zip(*(concordance(held, name) for held in sets), strict=True)
            self.scores[name] = np.array(scores)
            self.influence[name] = np.concatenate(influence) / remaining
            self.rankings[name] = self._rankings(sets[:N_COMPARED_FITS], name, strata)

    @staticmethod
    def _remaining(held: HeldOutSet) -> Floats:
        """Return the share of the pairs that remain without each unit; floored for a lone event."""
        pairs = Pairs(held.followed)
        own = np.bincount(
            held.units, pairs.count_by_patient(pairs.ranks(np.zeros(len(held.units))))
        )
        return np.maximum(1 - 2 * own / own.sum(), 0.25)

    @staticmethod
    def _rankings(sets: list[HeldOutSet], name: str, strata: Any) -> Floats:
        """Return standardised ranks of test rows: by their own fold's fit, then by the others."""
        risks: Any = [held.predictions[name].cohort_risk for held in sets]
        if risks[0] is None:
            return np.zeros(0)
        ranks = pd.DataFrame(np.transpose(risks)).groupby(strata).rank(pct=True).fillna(0.5)
        blocks = []
        for fold, held in enumerate(sets):
            block = np.roll(ranks.to_numpy()[held.patients.index], -fold, axis=1)
            blocks.append((block - block.mean(axis=0)) / np.maximum(block.std(axis=0), 1e-9))
        return np.concatenate(blocks)


def score_set(held: HeldOutSet, model: str, measures: Sequence[Measure], errors: bool) -> None:
    """Keep some measures with a model's prediction. With ``errors``, the set is judged alone."""
    keys = _keys(measures, len(held.settings.horizons))
    wanted = [(m, k) for m, k in keys if k is None or not errors or held.usable[k]]
    with warnings.catch_warnings(action="ignore"):  # a score that cannot be had is NaN
        found: dict[Key, Any] = dict(zip(wanted, _apply(held, model, wanted), strict=True))
        bare = [key for key, value in found.items() if not np.ndim(value)]
        spread = _bootstrap(held, {model: 1}, bare) if errors and bare else [np.nan] * len(bare)
    found |= {key: (found[key], error) for key, error in zip(bare, spread, strict=True)}
    prediction = held.predictions[model]
    for measure in measures:
        pairs = [found.get(key, (np.nan, np.nan)) for key in keys if key[0] is measure]
        for position, kept in enumerate([prediction.scores, prediction.errors]):
            values = [float(pair[position]) for pair in pairs]
            kept[measure.name] = values if measure.at_horizons else values[0]


def _found(
    held: HeldOutSet, model: str, measure: Measure, horizon: int | None, errors: bool
) -> tuple[float, float]:
    """Return an estimate and its standard error, which are worked out only once."""
    prediction = held.predictions[model]
    if measure.name not in prediction.errors:
        alike = [m for m in MEASURES if m.name not in prediction.errors and m is not C_INDEX]
        alike = [m for m in alike if m.by_fold == measure.by_fold]  # they share the resamples
        score_set(held, model, alike if measure in alike else [measure], errors)
    pair = prediction.scores[measure.name], prediction.errors[measure.name]
    value, error = np.array(pair, dtype=np.float64)[..., horizon].ravel()
    return value, error


def _paired_error(held: HeldOutSet, model: str, rival: str, key: Key) -> float:
    """Return the standard error of a difference at a horizon. All of them share the resamples."""
    keys, errors = _keys(PAIRED, len(held.settings.horizons)), held.predictions[model].errors
    if f"vs {rival}" not in errors:
        with warnings.catch_warnings(action="ignore"):  # a score that cannot be had is NaN
            spread = _bootstrap(held, {model: 1, rival: -1}, keys)
        errors[f"vs {rival}"] = spread * (SHARED_TRAINING if held.shares_training else 1)
    return np.array(errors[f"vs {rival}"], dtype=np.float64)[keys.index(key)]


def _keys(measures: Sequence[Measure], n_horizons: int) -> list[Key]:
    return [(m, k) for m in measures for k in (range(n_horizons) if m.at_horizons else [None])]


def _apply(held: HeldOutSet, model: str, keys: list[Key]) -> list[Any]:
    views = {k: Scored(held, model, k) for k in {k for _, k in keys}}
    return [
        (np.nan, np.nan) if getattr(views[k], m.needs) is None else m.function(views[k])
        for m, k in keys
    ]


def _bootstrap(held: HeldOutSet, signs: dict[str, int], keys: list[Key]) -> Floats:
    """Return standard errors of a model's measures, or of differences, by resampling the units.

    Censoring is estimated anew each time.
    """
    outcome, times = held.outcome, [held.settings.horizons[k] for _, k in keys if k is not None]
    times.append(held.settings.grid[-1])
    first = np.unique(held.units, return_index=True)[1]
    n = len(first)
    # An error shrinks as the root of the size, so smaller resamples of a large cohort will do.
    scarcest = min(held.n_events(min(times)), outcome.n_patients(outcome.time > max(times)))
    size = int(np.clip(n * _AMPLE / max(scarcest, 1), min(n, _SMALL_COHORT), n))
    # In this order, that of the rows is no matter.
    risks = [held.predictions[name].risk[first] for name in signs]
    by = *risks, outcome.event[first], outcome.time[first]
    place = np.argsort(np.lexsort(by))[held.units]
    rng, resampled = np.random.default_rng(held.settings.seed), []
    alone = replace(held, predictions={name: held.predictions[name] for name in signs})
    for _ in range(N_RESAMPLES):
        copies = np.bincount(rng.integers(n, size=size), minlength=n)[place]
        drawn = alone.take(np.flatnonzero(copies))
        drawn.outcome = replace(drawn.outcome, weight=drawn.outcome.weight * copies[copies > 0])
        total = np.zeros(len(keys))
        for name, sign in signs.items():
            values = _apply(drawn, name, keys)
            total += [np.nan if np.ndim(value) else sign * value for value in values]
        resampled.append(total)
    return np.nanstd(resampled, axis=0, ddof=1) * np.sqrt(size / n)


def _with_interval(
    value: float, error: float, dof: float, level: float, scale: str | None
) -> Score:
    """Add Student's interval, and the test of a ratio or, with no scale, of a difference."""
    quantile = (1 + level) / 2
    wider = stdtrit(dof, quantile) / ndtri(quantile)
    _, lower, upper, _ = with_interval(np.float64(value), error * wider, level, scale or "identity")
    if scale is None and not np.isnan(value):
        return Score(value, max(lower, -1), min(upper, 1), error, _pvalue(value, error, dof))
    if scale == "log" and value > 0:
        return Score(value, lower, upper, error, _pvalue(np.log(value), error / value, dof))
    return Score(value, lower, upper, error)


def _pvalue(value: float, error: float, dof: float) -> float:
    if error < 1e-12:
        return float(abs(value) < 1e-12)
    return float(2 * stdtr(dof, -abs(value) / error))
