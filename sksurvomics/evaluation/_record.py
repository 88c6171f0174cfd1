"""The record of held-out predictions, which ``compare`` and ``validate`` fill and all scores read.

A record is a list of sets of patients: the folds of a cross-validation, one test set, or several
cohorts. Each set holds one prediction under each name, be it of a model, a baseline or a score.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core.outcome import FEWEST, Outcome, UnknownCurveError, as_outcome, make_outcome
from sksurvomics.core.output import jsonable
from sksurvomics.cox import Floats
from sksurvomics.metrics import LifeTable, known_from, step_values
from sksurvomics.model_selection import Indices, permutation_test

Json = dict[str, Any]

_FEWEST_AT_RISK = 5  # at a horizon, for it to be scored
_STARTING_ALIKE, _MOST_STARTS = 50, 10  # patients in a group of like starts, and such groups
_BY_ROW = ("risk", "log_hazard", "without_omics", "curves", "grid_curves")


class Settings(NamedTuple):
    """What all scores of a record share. The integrated Brier score's ``grid`` ends at tau."""

    horizons: Floats
    grid: Floats
    level: float
    seed: int


@dataclass
class Prediction:
    """What one model says of the patients of one set. Only ``risk`` is always there.

    Attributes
    ----------
    risk : ndarray
        What patients are ranked by; with competing causes, their incidence.
    log_hazard, without_omics : ndarray or None
        Log hazard ratios, if the model gives them; and those of the same patients with no assay.
    curves, grid_curves : ndarray or None
        Survival or a cause's incidence, at the horizons and on the grid. The second is not stored.
    needs_given : float or None
        If the model refused its curves, the time from which it knows them.
    cohort_risk : ndarray or None
        The risk of every row of a cross-validation, which shows how far its fits disagree.
    scores, errors : dict
        The measures found so far and their standard errors: a number, or one for each horizon.
    """

    risk: Floats
    log_hazard: Floats | None = None
    without_omics: Floats | None = None
    curves: Floats | None = None
    grid_curves: Floats | None = None
    needs_given: float | None = None
    cohort_risk: Floats | None = None
    scores: Json = field(default_factory=dict)
    errors: Json = field(default_factory=dict)

    def take(self, rows: Any) -> "Prediction":
        """Return the prediction for some rows, not yet scored."""
        columns = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: values[rows] for name, values in columns.items() if values is not None}
        return Prediction(**taken, needs_given=self.needs_given)

    def to_json(self, curve_name: str) -> Json:
        """Return what is stored."""
        stored = vars(self) | {curve_name: self.curves}
        return {name: v for name, v in stored.items() if name not in ("curves", "grid_curves")}

    @classmethod
    def from_json(cls, stored: Json, curve_name: str) -> "Prediction":
        """Rebuild a stored prediction."""
        stored = stored | {"curves": stored.get(curve_name)}
        arrays: Json = {name: _floats(stored.get(name)) for name in (*_BY_ROW, "cohort_risk")}
        found: Json = {key: dict(stored[key]) for key in ("scores", "errors")}
        return cls(**arrays, **found, needs_given=stored.get("needs_given"))


class Reference(NamedTuple):
    """What is known of an established score, besides its predictions.

    Attributes
    ----------
    labels : array or None
        Each patient's, by the index of ``patients``; None for a number.
    n_without : int
        The patients who lack it, and so are not scored.
    genes : list of int or None
        For gene weights, how many of the genes are measured, and how many there are.
    is_fitted_here : bool
        Whether its probabilities were learned from the patients who are scored.
    """

    labels: Any
    n_without: int
    genes: list[int] | None
    is_fitted_here: bool = False


@dataclass
class HeldOutSet:
    """Patients whom the models have not seen, and each model's prediction for them.

    Attributes
    ----------
    patients : DataFrame
        A row for each row of ``outcome``, indexed by its position among all of a comparison's:
        the ID ``patient``, the independent ``unit`` that it belongs to, and any ``stratum``.
    outcome : Outcome
    given : float, ndarray or None
        When the patients are known to be event-free: at one time, or each at their own.
    needs_given : float or None
        If hardly anyone is at risk early on, the time from which their own curve is known.
    cohort : str or None
        The name of the set, if it is a whole cohort.
    predictions : dict of str to Prediction
        A model is absent if it has no feature in this cohort.
    ratios : dict of str to DataFrame
        Each model's hazard ratios. They need clinical values, which a record does not hold.
    references : dict of str to Reference
        The predictions that are of established scores.
    shares_training : bool
        Whether each patient also trained the models that predicted the others.
    """

    patients: pd.DataFrame
    outcome: Outcome
    settings: Settings
    given: Any = None
    needs_given: float | None = None
    cohort: str | None = None
    predictions: dict[str, Prediction] = field(default_factory=dict)
    ratios: dict[str, pd.DataFrame] = field(default_factory=dict)
    references: dict[str, Reference] = field(default_factory=dict)
    shares_training: bool = False

    def take(self, rows: Any) -> "HeldOutSet":
        """Return some of the rows, by mask or position."""
        return replace(
            self,
            patients=self.patients.iloc[rows],
            outcome=self.outcome.rows(rows),
            given=self.given[rows] if self.has_own_starts else self.given,
            predictions={name: found.take(rows) for name, found in self.predictions.items()},
            ratios={},
        )

    def as_cohort(self, name: str | None) -> "HeldOutSet":
        """Return the set as one that stands alone, and so must have enough patients at risk."""
        outcome, given = self.observed

        def read_curve(start: float | None) -> None:
            known_from(outcome if start is None else outcome.rows(outcome.time > start), start)

        return replace(self, cohort=name, needs_given=earliest_start(read_curve, given))

    @property
    def has_own_starts(self) -> bool:
        """Whether ``given`` is a time for each patient."""
        return np.ndim(self.given) == 1

    @property
    def has_probabilities(self) -> bool:
        """Whether the chance of an event by a horizon can be estimated from these rows.

        It cannot through a time with hardly anyone at risk, nor from start–stop rows, whose
        covariates do not last until the horizon.
        """
        is_known = self.needs_given is None or self.has_own_starts
        return is_known and not has_intervals(self.outcome)

    @property
    def curve_name(self) -> str:
        """What the probabilities are of."""
        return "survival" if self.outcome.cause_of_interest is None else "incidence"

    @property
    def curve_columns(self) -> dict[str, float]:
        """What tables call the probabilities at each horizon, and its time."""
        return {f"{self.curve_name}_{time:.12g}": time for time in self.settings.horizons.tolist()}

    @cached_property
    def followed(self) -> Outcome:
        """The outcome as it is scored: from ``given`` on."""
        if self.given is None or (self.outcome.entry is None and not self.has_own_starts):
            return self.outcome
        return self.outcome.given(self.given)[0]

    @property
    def observed(self) -> tuple[Outcome, float | None]:
        """The outcome of the patients' own curves, and any one time from which they are scored."""
        return (self.followed, None) if self.has_own_starts else (self.outcome, self.given)

    @cached_property
    def units(self) -> Indices:
        """The independent observation that each row belongs to, as 0, 1, ..."""
        return np.unique(self.patients.unit, return_inverse=True)[1]

    def n_events(self, by: float | None = None) -> int:
        """Count the patients who have the event of interest, ever or by a time."""
        outcome = self.outcome.of_interest
        in_time = outcome.time <= (np.inf if by is None else by)
        return outcome.n_patients(outcome.event & (outcome.weight > 0) & in_time)

    def sizes(self) -> dict[str, int]:
        """Count the patients and their events."""
        return {"n_patients": self.outcome.n_patients(), "n_events": self.n_events()}

    def permutation_pvalue(self, a: str, b: str, n_draws: int) -> float:
        """Test whether two models differ in C, by swapping each unit's two ranks."""
        first, second = self.predictions[a].risk, self.predictions[b].risk
        outcome, seed = self.followed, self.settings.seed
        return permutation_test(outcome, first, second, n_draws, seed, groups=self.units).pvalue

    @cached_property
    def at_risk(self) -> Floats:
        """How many patients are followed beyond each horizon."""
        return self.followed.n_followed(self.settings.horizons)

    @cached_property
    def usable(self) -> list[bool]:
        """Whether each horizon has an event before it, and some patients after it."""
        pairs = zip(self.settings.horizons, self.at_risk, strict=True)
        return [self.n_events(time) > 0 and count >= _FEWEST_AT_RISK for time, count in pairs]

    @cached_property
    def main_horizon(self) -> int | None:
        """The position of the last horizon with enough events and patients, or else the last."""
        usable = np.flatnonzero(self.usable).tolist() if self.has_probabilities else []
        times = self.settings.horizons
        enough = [k for k in usable if min(self.n_events(times[k]), self.at_risk[k]) >= FEWEST]
        return max(enough or usable, default=None)

    def at(self, time: float) -> tuple[Outcome, Any]:
        """Return the outcome to hold probabilities at one time against, and its rows."""
        if self.has_own_starts:
            return _with_known_status(self.followed, time)
        return self.followed, slice(None)

    def table(self) -> pd.DataFrame:
        """Return each row's ID and outcome, with any weight, stratum and ``given``."""
        outcome = self.outcome
        table = pd.DataFrame(outcome.to_array(), self.patients.index)
        table = pd.concat([self.patients.patient, table.time, table.drop(columns="time")], axis=1)
        weight = outcome.weight if (outcome.weight != 1).any() else None
        further = {"weight": weight, "stratum": self.patients.get("stratum"), "given": self.given}
        return table.assign(**{name: v for name, v in further.items() if v is not None})

    def to_json(self) -> Json:
        """Return the patients and their outcomes, as they are stored."""
        table = self.table()
        keys = {"patient": "patients", "stratum": "strata"}
        columns = ["patient", "event", "time", "entry", "weight", "stratum"]
        stored = {keys.get(c, c): table[c].to_numpy() if c in table else None for c in columns}
        references = {
            name: own if own.labels is None else own._replace(labels=own.labels[table.index])
            for name, own in self.references.items()
        }
        return stored | {"given": self.given, "references": references}

    @classmethod
    def from_json(
        cls, stored: Json, settings: Settings, unit: str | None, cause: int | None
    ) -> "HeldOutSet":
        """Rebuild a set, with no predictions."""
        labels = {"time_unit": unit, "endpoint": stored["endpoint"]}
        y = make_outcome(stored["event"], stored["time"], stored["entry"], **labels)
        ids, strata = pd.Series(0, stored["patients"]), stored["strata"]
        outcome = as_outcome(
            y, ids, strata=strata, sample_weight=stored["weight"], entry=True, causes=True
        )
        given = np.array(stored["given"]) if np.ndim(stored["given"]) else stored["given"]
        outcome = replace(outcome, cause_of_interest=cause)
        held = cls(patient_table(ids.index, strata), outcome, settings, given)
        for name, (labels, *facts) in stored["references"].items():
            held.references[name] = Reference(labels and np.array(labels, dtype=object), *facts)
        return held.as_cohort(None)


def patient_table(ids: pd.Index, strata: Any) -> pd.DataFrame:
    """Return a set's ``patients``, each of whom is a unit."""
    names = [name if isinstance(name, int) else str(name) for name in ids.tolist()]
    table = pd.DataFrame({"patient": names, "unit": ids.factorize(use_na_sentinel=False)[0]})
    return table if strata is None else table.assign(stratum=strata)


def has_intervals(outcome: Outcome) -> bool:
    """Whether some patient's follow-up is split into start–stop rows."""
    if outcome.entry is None or outcome.patient is None:
        return False
    return len(np.unique(outcome.patient + 1j * outcome.entry)) > outcome.n_patients()


def earliest_start(read_curve: Callable[[Any], object], given: Any) -> float | None:
    """Return None if a curve can be read from ``given``, or else the time from which it can."""
    needed = None
    while True:
        try:
            read_curve(given if needed is None else needed)
        except UnknownCurveError as error:
            needed = error.given
        else:
            return needed


def averaged(everyone: HeldOutSet, sets: Sequence[HeldOutSet]) -> HeldOutSet:
    """Return one set of all who were held out, with each patient's mean over their predictions.

    Each fold has its own model, so risks are first centred within it; a reference's are not.
    """
    tested, position = np.unique(
        [row for s in sets for row in s.patients.index], return_inverse=True
    )
    whole, counts = everyone.take(tested), np.bincount(position)
    for name in sets[0].predictions:
        if any(name not in part.predictions for part in sets):
            continue
        means: Json = {}
        for column in _BY_ROW:
            parts = [getattr(part.predictions[name], column) for part in sets]
            if all(part is not None for part in parts):
                is_centred = parts[0].ndim == 1 and name not in everyone.references
                values = np.concatenate([p - p.mean() if is_centred else p for p in parts])
                sums = np.zeros((len(tested), *values.shape[1:]))
                np.add.at(sums, position, values)
                means[column] = (sums.T / counts).T
        whole.predictions[name] = Prediction(**means)
    return replace(whole, shares_training=True).as_cohort(None)


def _with_known_status(outcome: Outcome, horizon: float) -> tuple[Outcome, Any]:
    """Return the patients whose status at a horizon was seen, weighted to stand for the others.

    The weight undoes the chance of staying uncensored from the patient's own start: G(t)/G(start).
    A study's end censors by the time since entry, so G is found among those who start alike. If
    none of them is followed to the horizon, they say nothing about it.
    """
    start: Any = outcome.entry
    ended, outlasts = outcome.event & (outcome.time <= horizon), outcome.time > horizon
    until = np.where(ended, np.nextafter(outcome.time, 0), horizon)
    censoring = replace(outcome, event=~outcome.event, cause=None, cause_of_interest=None)
    weight = np.zeros(len(outcome))
    counted = (start < horizon) & (outcome.weight > 0)
    for stratum in np.unique(outcome.strata[counted]):
        members = np.flatnonzero(counted & (outcome.strata == stratum))
        n_groups = np.clip(len(members) // _STARTING_ALIKE, 1, _MOST_STARTS)
        cuts = np.quantile(start[members], np.arange(1, n_groups) / n_groups)
        groups = np.searchsorted(cuts, start[members])
        for group in np.unique(groups[outlasts[members]]):
            rows = members[groups == group]
            table = LifeTable(censoring.rows(rows))
            hazard = np.cumsum(table.events / table.at_risk)
            first, last = (step_values(table.times, hazard, at[rows], 0) for at in (start, until))
            weight[rows] = outcome.weight[rows] * np.exp(last - first)
    known = (weight > 0) & (ended | outlasts)
    return replace(outcome, weight=weight, entry=None).rows(known), known


def _floats(values: Any) -> Floats | None:
    return None if values is None else np.array(values, dtype=np.float64)


def table_to_json(table: pd.DataFrame) -> Json:
    """Return a table as it is stored."""
    index = [name for name in table.index.names if name is not None]
    flat = table.reset_index(drop=not index)
    types = {name: str(kind) for name, kind in flat.dtypes.items()}
    return jsonable(
        {"columns": flat.to_dict("list"), "index": index, "types": types, **table.attrs}
    )


def table_from_json(stored: Json | None) -> pd.DataFrame:
    """Rebuild a stored table; None is an empty one."""
    attrs: Json = dict(stored or {"columns": {}, "index": [], "types": {}})
    table = pd.DataFrame(attrs.pop("columns")).astype(attrs.pop("types"))
    index = attrs.pop("index")
    table = table.set_index(index) if index else table
    table.attrs = attrs
    return table
