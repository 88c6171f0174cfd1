"""The outcome contract: what users pass as ``y``, and the checked value that it becomes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.units import Times, describe_time, parse_times
from sksurvomics.core.views import Features, strata_codes

#: What users pass as ``y``: a structured array, or a frame indexed by patient ID.
Target: TypeAlias = NDArray[np.void] | pd.DataFrame

_FIELDS = ("event", "time", "entry")
#: With fewer events, or patients at risk, an estimate is too rough to rest anything on.
FEWEST = 10
_NEGLIGIBLE_HAZARD = 0.05
_LABELS = ("time_unit", "endpoint", "cause_names")


class UnknownCurveError(ValueError):
    """The data say nothing reliable about a probability that was asked for."""

    given: float  # the end of the stretch that stands in the way


class RiskSets(NamedTuple):
    """Patients grouped by stratum and distinct time, earliest first.

    A patient is at risk in the groups from ``first`` to their own. The last three arrays are
    empty without delayed entry, when everyone is at risk from the start of their stratum.

    Attributes
    ----------
    order, starts : ndarray
        The patients of group k are ``order[starts[k]:starts[k + 1]]``.
    ends_stratum : ndarray of bool
        Whether a group is the last of its stratum.
    first : ndarray
        Each patient's first group.
    entrants, entrant_starts : ndarray
        The patients whose first group is k, stored as ``order`` and ``starts`` are.
    """

    order: NDArray[np.intp]
    starts: NDArray[np.intp]
    ends_stratum: NDArray[np.bool_]
    first: NDArray[np.intp]
    entrants: NDArray[np.intp]
    entrant_starts: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Checked follow-up. :func:`as_outcome` makes one at a public entry, and it is passed inward.

    Attributes
    ----------
    event : ndarray of bool
        Whether follow-up ended in an event, of any cause.
    time, weight : ndarray of float
    strata : ndarray of int
        Codes from 0; all 0 without strata.
    entry : ndarray of float or None
        A patient is at risk after this time. None means from the start, time 0 included.
    cause : ndarray of int or None
        The cause of each event, and 0 for the censored. None unless causes compete.
    cause_of_interest : int or None
        The cause that is scored. Probabilities are then its incidences, and otherwise survival.
    patient : ndarray of int or None
        A code that the rows of one patient share. None if each row is a patient.
    time_unit, endpoint : str or None
        If ``y`` came from a cohort that knows them.
    cause_names : dict of int to str, or None
        The name of each cause, likewise.
    """

    event: NDArray[np.bool_]
    time: NDArray[np.float64]
    weight: NDArray[np.float64]
    strata: NDArray[np.intp]
    entry: NDArray[np.float64] | None = None
    cause: NDArray[np.int64] | None = None
    cause_of_interest: int | None = None
    patient: NDArray[np.intp] | None = None
    time_unit: str | None = None
    endpoint: str | None = None
    cause_names: dict[int, str] | None = None

    def __len__(self) -> int:
        return len(self.time)

    @property
    def n_events(self) -> float:
        """The total weight of the events."""
        return float(self.weight @ self.event)

    @property
    def causes(self) -> list[int]:
        """The causes that occur; ``[1]`` for a single kind of event."""
        return [1] if self.cause is None else np.unique(self.cause[self.event]).tolist()

    @property
    def patients(self) -> NDArray[np.intp]:
        """The patient of each row, as 0, 1, ... in the order of their first rows."""
        return np.arange(len(self)) if self.patient is None else pd.factorize(self.patient)[0]

    def n_patients(self, rows: NDArray[np.bool_] | slice = slice(None)) -> int:
        """Count the patients who have any of these rows."""
        return len(np.unique(self.patients[rows]))

    def first_rows(self) -> NDArray[np.intp]:
        """Return the position of each patient's earliest row."""
        order = np.arange(len(self)) if self.entry is None else np.argsort(self.entry, stable=True)
        return order[np.unique(self.patients[order], return_index=True)[1]]

    def rows(self, which: NDArray[Any] | slice) -> Outcome:
        """Return the outcome of some patients, by mask or position."""
        names = ("event", "time", "weight", "strata", "entry", "cause", "patient")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{k: v[which] for k, v in arrays.items() if v is not None})

    def pooled(self) -> Outcome:
        """Return the outcome with all patients in one stratum."""
        return replace(self, strata=np.zeros_like(self.strata))

    @cached_property
    def patient_weight(self) -> NDArray[np.float64]:
        """Each patient's weight: rows that end together add up, and successive rows do not."""
        if self.patient is None:
            return self.weight
        patients = self.patients
        stretches = np.unique(patients + 1j * self.time).real.astype(np.intp)
        return np.bincount(patients, self.weight) / np.bincount(stretches)

    def with_effective_weights(self) -> Outcome:
        """Scale the weights so that they hold as much information as so many patients would."""
        factor = self.information_per_weight
        return self if factor == 1 else replace(self, weight=self.weight * factor)

    @cached_property
    def information_per_weight(self) -> float:
        """How many independent patients a weight of 1 is worth.

        Weights are sampling weights, and a patient's several samples are no further patients. The
        factor is Kish's, in which each patient counts by their squared martingale residual: a
        heavy weight on someone who is hardly expected to have an event costs little.
        """
        weight = self.patient_weight
        if np.ptp(weight) <= 1e-9 * weight.max():
            return float(1 / weight.max())
        times = np.unique(self.time[self.event])
        events = np.bincount(np.searchsorted(times, self.time[self.event]), self.weight[self.event])
        hazard = np.append(0, np.cumsum(events / np.maximum(self.at_risk(times), 1e-300)))
        expected = hazard[np.searchsorted(times, self.time, side="right")]
        if self.entry is not None:
            expected -= hazard[np.searchsorted(times, self.entry, side="right")]
        residuals = np.bincount(self.patients, self.weight * (self.event - expected))
        squares = residuals**2 + 1e-12 * weight**2  # which leaves plain Kish if there are no events
        used = weight > 0
        return float(np.sum(squares[used] / weight[used]) / squares.sum())

    def at_risk(self, times: NDArray[np.float64], just_after: bool = False) -> NDArray[np.float64]:
        """Return the weight at risk at any times, or just after them, over all strata."""
        side: Any = "right" if just_after else "left"

        def from_then_on(when: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[np.float64]]:
            order = np.argsort(when)
            n_earlier = np.searchsorted(when[order], times, side)
            return n_earlier, np.append(np.cumsum(self.weight[order][::-1])[::-1], 0)[n_earlier]

        n_left, not_left = from_then_on(self.time)
        if self.entry is None:
            return not_left
        n_entered, not_entered = from_then_on(self.entry)
        return np.where(n_entered > n_left, not_left - not_entered, 0)

    def n_followed(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Count the patients who are under observation just after each time."""
        rows = self.weight > 0
        if self.patient is not None:
            rows &= ~pd.Index(self.patient + 1j * self.time).duplicated()
        return replace(self, weight=rows.astype(np.float64)).at_risk(times, just_after=True)

    def thin_stretches(self) -> NDArray[np.float64]:
        """Return the start and end of each stretch of time over which the hazard is unknown.

        Through delayed entry, hardly anyone was at risk there, though many more were later. A
        stretch does not count if it is so short that it neither holds nor can hide much hazard.
        """
        if self.entry is None:
            return np.zeros((0, 2))
        knots = np.unique([0, *self.entry, *self.time])
        count = self.n_followed(knots)
        most_later = np.maximum.accumulate(count[::-1])[::-1]
        thin = count < np.minimum(FEWEST, np.sqrt(most_later))
        thin &= most_later >= min(FEWEST, count.max())  # the end of any follow-up is sparse
        stretches = knots[np.flatnonzero(np.diff(thin, prepend=False))].reshape(-1, 2)
        rate = self.n_events / (self.weight @ (self.time - self.entry))
        times = self.time[self.event]
        steps = self.weight[self.event] / np.maximum(self.at_risk(times), 1e-300)
        hazards = [
            max(rate * (end - start), steps[(start < times) & (times <= end)].sum())
            for start, end in stretches
        ]
        stretches = stretches[np.array(hazards) > _NEGLIGIBLE_HAZARD]
        stretches[:, 1] = [rounded_up(end) for end in stretches[:, 1]]
        return stretches

    def given(self, start: Times) -> tuple[Outcome, NDArray[np.bool_]]:
        """Return the follow-up after a time, or one for each row, and the rows that have any."""
        start = np.broadcast_to(parse_starts(start, len(self), self.time_unit), len(self))
        kept = self.time > start
        if not kept.any():
            raise ValueError("given= lies after the end of everyone's follow-up.")
        entry = start if self.entry is None else np.maximum(self.entry, start)
        return replace(self, entry=entry).rows(kept), kept

    def with_causes_of(self, names: dict[int, str] | None) -> Outcome:
        """Give the causes a model's codes, if both name them. Further causes get new codes."""
        if not names or not self.cause_names or self.cause is None:
            return self
        codes = {name.casefold(): code for code, name in names.items()}
        renamed, new_code = {}, np.zeros(max(self.cause_names) + 1, dtype=np.int64)
        for code, name in self.cause_names.items():
            new_code[code] = codes.setdefault(name.casefold(), max(codes.values()) + 1)
            renamed[int(new_code[code])] = name
        return replace(self, cause=new_code[self.cause], cause_names=renamed)

    def of_cause(self, cause: int) -> Outcome:
        """Return the outcome in which one cause is the event, and the others are censored."""
        event = self.event & (cause == 1) if self.cause is None else self.cause == cause
        names = self.cause_names or {}
        name = {1: names[cause]} if cause in names else None
        return replace(self, event=event, cause=None, cause_of_interest=None, cause_names=name)

    @cached_property
    def of_interest(self) -> Outcome:
        """The outcome in which any causes but that of interest are censored."""
        return self if self.cause is None else self.of_cause(self.cause_of_interest or 1)

    def to_array(self) -> NDArray[np.void]:
        """Return the structured array that estimators take. It has no weights or strata."""
        fields = {"event": self.event if self.cause is None else self.cause, "time": self.time}
        if self.entry is not None:
            fields["entry"] = self.entry
        # NumPy keeps a type's metadata when it indexes, so the labels reach every fold.
        labels = {name: getattr(self, name) for name in _LABELS}
        labels = {name: value for name, value in labels.items() if value is not None}
        layout = [(name, values.dtype) for name, values in fields.items()]
        y = np.empty(len(self), np.dtype(layout, metadata=labels) if labels else layout)
        for name, values in fields.items():
            y[name] = values
        return y

    @cached_property
    def risk_sets(self) -> RiskSets:
        """Who is at risk at each distinct time of each stratum."""
        order = np.argsort(self.time)  # several times faster than lexsort
        if self.strata.any():
            order = order[np.argsort(self.strata[order], kind="stable")]
        time, strata = self.time[order], self.strata[order]
        new_stratum = strata[1:] != strata[:-1]
        breaks = np.flatnonzero(new_stratum | (time[1:] != time[:-1]))
        starts = np.concatenate([[0], breaks + 1, [len(time)]])
        ends_stratum = np.append(new_stratum[breaks], True)
        if self.entry is None:
            none = np.zeros(0, dtype=np.intp)
            return RiskSets(order, starts, ends_stratum, none, none, none)
        # Complex numbers sort by their real part first: the stratum, then the time.
        groups = strata[starts[:-1]] + 1j * time[starts[:-1]]
        first = np.searchsorted(groups, self.strata + 1j * self.entry, side="right")
        entrants = np.argsort(first, kind="stable")
        entrant_starts = np.searchsorted(first[entrants], np.arange(len(starts)))
        return RiskSets(order, starts, ends_stratum, first, entrants, entrant_starts)


def make_outcome(
    event: ArrayLike,
    time: ArrayLike,
    entry: ArrayLike | None = None,
    *,
    time_unit: str | None = None,
    endpoint: str | None = None,
) -> NDArray[np.void]:
    """Pack follow-up into the ``y`` that estimators and metrics take.

    Parameters
    ----------
    event : array of shape (n_patients,)
        1 or True for an event, and 0 or False for censoring. For competing causes, a whole
        number for each cause, and 0 for censoring.
    time : array of shape (n_patients,)
        When follow-up ended.
    entry : array of shape (n_patients,), optional
        When each patient came under observation, counted from the same origin as ``time``.
    time_unit : str, optional
        Such as ``"days"``. Models fitted on the result remember it.
    endpoint : str, optional
        A label, such as ``"os"``.

    Returns
    -------
    structured ndarray
        The fields ``event``, ``time`` and, if given, ``entry``.

    Examples
    --------
    >>> make_outcome([1, 0], [120, 400], entry=[30, 0]).tolist()
    [(True, 120.0, 30.0), (False, 400.0, 0.0)]
    """
    given = [values for values in (event, time, entry) if values is not None]
    if len({np.shape(values) for values in given}) > 1 or np.ndim(time) != 1:
        raise ValueError("event, time and entry must each hold one value for every patient.")
    ids = next((values.index for values in given if isinstance(values, pd.Series)), None)
    if ids is not None:
        given = [by_patient(v, ids, name) for name, v in zip(_FIELDS, given, strict=False)]
    fields = {name: np.asarray(values) for name, values in zip(_FIELDS, given, strict=False)}
    outcome = _checked(fields, ids, causes=True)
    return replace(outcome, time_unit=time_unit, endpoint=endpoint).to_array()


def as_outcome(
    y: Target | Outcome,
    X: Features | ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    need_events: bool = True,
    entry: bool = False,
    causes: bool = False,
) -> Outcome:
    """Check ``y`` against the rows of ``X``, which may also be one risk for each patient.

    A frame is matched to ``X`` by patient ID. ``entry`` and ``causes`` say whether the caller
    handles them; otherwise they are refused. An ``Outcome`` is not checked again.
    """
    ids = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
    if isinstance(y, pd.DataFrame):
        if ids is None and X is not None and np.ndim(X) == 2 and y.index.dtype.kind not in "iu":
            raise ValueError(
                "y is indexed by patient ID, but X has no IDs to match it to. Pass X as a "
                "DataFrame, and call .set_output(transform='pandas') on scikit-learn's steps."
            )
        y = y if ids is None else by_patient(y, ids, "y")
        outcome = _labelled(_checked(_frame_fields(y), ids := y.index, causes), y.attrs)
    elif isinstance(y, Outcome):
        outcome = y
    else:
        outcome = _checked(_array_fields(y), ids, causes)
        outcome = _labelled(outcome, np.asarray(y).dtype.metadata or {})
    if X is not None and len(outcome) != (n_rows := np.shape(X)[0]):
        raise ValueError(
            f"y has {len(outcome)} patients, but {n_rows} rows were given; they must match."
        )
    if outcome.entry is not None and not entry:
        raise ValueError("y has entry times, and this function cannot allow for delayed entry.")
    if outcome.cause is not None and not causes:
        check_status(outcome.cause, "The event field of y")
    if need_events and not outcome.event.any():
        raise ValueError(
            f"y has no events: all {len(outcome)} patients are censored. Check the status coding "
            "(1 = event), or choose an endpoint with events."
        )
    if ids is not None and ids.has_duplicates:
        outcome = replace(outcome, patient=pd.factorize(ids, use_na_sentinel=False)[0])
    if strata is not None:
        labels = by_patient(strata, ids, "strata")
        outcome = replace(outcome, strata=strata_codes(labels, len(outcome)))
    if sample_weight is not None:
        weight = by_patient(sample_weight, ids, "sample_weight")
        outcome = replace(outcome, weight=check_weight(weight, len(outcome)))
    return outcome


def parse_starts(given: Times, n_rows: int, unit: str | None) -> NDArray[np.float64]:
    """Return ``given=`` as a vector of one time, or of one for each row."""
    starts = parse_times(given, unit)
    if len(starts) not in (1, n_rows):
        raise ValueError(f"given= must be one time, or one for each of the {n_rows} patients.")
    return starts


def refuse_thin_stretches(
    stretches: NDArray[np.float64], start: ArrayLike, end: float, unit: str | None, whose: str
) -> None:
    """Refuse a curve from ``start`` to ``end`` that would rest on one of these stretches."""
    first = np.min(start)
    crossed = stretches[(stretches[:, 0] < end) & (first < stretches[:, 1]) & (first < end)]
    if len(crossed):
        since, until = crossed[-1]
        when = f"from {describe_time(rounded_up(since), unit)} to" if since else "before"
        error = UnknownCurveError(
            f"Hardly any of {whose} were under observation {when} {describe_time(until, unit)}, so "
            "survival through that time is unknown. Ask for the survival of patients who are "
            f"event-free at a later time: given={until:g} or more."
        )
        error.given = float(until)
        raise error


def rounded_up(time: float) -> float:
    """Return the next number above with two significant digits, which is no patient's own time."""
    step = 10 ** (np.floor(np.log10(time)) - 1) if time > 0 else 1
    return float(f"{(np.floor(time / step) + 1) * step:.2g}")


def by_patient(values: Any, ids: pd.Index | None, name: str) -> Any:
    """Put a frame or Series in the order of ``ids``. Anything else is taken by position."""
    if ids is None or not isinstance(values, pd.DataFrame | pd.Series) or values.index.equals(ids):
        return values
    if values.index.is_unique and ids.isin(values.index).all():
        return values.reindex(ids)
    numbered = any(isinstance(index, pd.RangeIndex) for index in (values.index, ids))
    if numbered and isinstance(values, pd.Series):  # row numbers are not IDs
        return values
    if not values.index.is_unique:
        repeated = values.index[values.index.duplicated()].unique()
        raise ValueError(
            f"{name} has several rows for patient {listing(repeated, 3)}, so it cannot be matched "
            "by ID. Give it the rows of X, in the same order."
        )
    raise ValueError(
        f"{name} has no row for patient {listing(ids.difference(values.index, sort=False), 3)}. "
        f"Index it by the patient IDs of X. scikit-learn's cross-validation splits by position, so "
        f"pass it {name}.loc[X.index]."
    )


def check_status(values: ArrayLike, name: str = "The event field") -> NDArray[np.bool_]:
    """Return 0/1 or boolean statuses as booleans, and refuse every other coding."""
    values = _numbers_if_possible(values)
    if values.dtype == bool:
        return values
    if not ((values == 0) | (values == 1)).all():
        found = sorted({str(value) for value in values.tolist()})
        raise ValueError(
            f"{name} must be 1 (event) or 0 (censored), but holds {listing(found)}. Recode it "
            "(for a status coded 1/2 with 2 = event, subtract 1) and drop unknown statuses. If "
            "these are competing causes, use CauseSpecific, or pass cause= where it is offered."
        )
    return np.asarray(values == 1)


def check_causes(values: ArrayLike, name: str = "The event field") -> NDArray[np.int64] | None:
    """Return the codes of competing causes, or None for a plain 0/1 status."""
    values = _numbers_if_possible(values)
    if values.dtype.kind not in "iuf" or not (values > 1).any():
        return None
    if not (np.isfinite(values).all() and (values >= 0).all() and (values % 1 == 0).all()):
        raise ValueError(
            f"{name} must be 0 (censored) or the number of a cause, such as 1 or 2, but holds "
            f"{listing(np.unique(values))}. Recode it, and drop unknown statuses."
        )
    return values.astype(np.int64)


def check_time(values: ArrayLike, name: str = "The time field") -> NDArray[np.float64]:
    """Return follow-up times as floats, and refuse negative, missing and infinite ones."""
    values = np.asarray(values)
    remedy = "Give each patient's follow-up as a number of 0 or more, or drop those patients."
    if values.dtype.kind in "bmM":
        raise ValueError(f"{name} has type {values.dtype}. {remedy}")
    try:
        time = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not numeric ({error}). {remedy}") from None
    for kind, bad in (
        ("missing", np.isnan(time)),
        ("infinite", np.isinf(time)),
        ("negative", time < 0),
    ):
        if bad.any():
            raise ValueError(f"{name} is {kind} for {bad.sum()} patient(s). {remedy}")
    return time


def check_entry(
    values: ArrayLike,
    time: NDArray[np.float64],
    ids: pd.Index | None = None,
    name: str = "The entry field",
) -> NDArray[np.float64]:
    """Return entry times, and name the patients who enter at or after their exit."""
    entry = check_time(values, name)
    if (late := entry >= time).any():
        who = f"row {listing(np.flatnonzero(late), 20)}"
        if ids is not None and len(ids) == len(time):
            who = f"patient {listing(ids[late], 20)}"
        raise ValueError(
            f"{name} is at or after the end of follow-up for {who}, who would never be at risk. "
            "Count both times from the same origin, or drop these patients."
        )
    return entry


def check_weight(sample_weight: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    """Return one non-negative weight per patient."""
    weight = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}; give one for each of {n_rows} rows."
        )
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weight.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weight


def _numbers_if_possible(values: ArrayLike) -> NDArray[Any]:
    values = np.asarray(values)
    with suppress(TypeError, ValueError):
        values = values.astype(np.float64) if values.dtype.kind in "OU" else values
    return values


def _array_fields(y: Any) -> dict[str, NDArray[Any]]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    names = list(y.dtype.names or ())
    if y.ndim != 1 or len(names) < 2 or names[2:] not in ([], ["entry"]):
        raise ValueError(
            "y must be a structured array with two fields, event then time, and optionally a "
            "third called entry. Get one from Cohort.to_xy or make_outcome(event, time), or pass "
            "a DataFrame with these columns."
        )
    if y.dtype[1].kind == "b" or (names[0] == "time" and names[1] != "time"):
        raise ValueError(
            f"y's fields must be event, then time; swap {names[0]!r} and {names[1]!r}."
        )
    return {name: y[name] for name in names}


def _frame_fields(y: pd.DataFrame) -> dict[str, NDArray[Any]]:
    """Return the columns ``event``, ``time`` and ``entry``, or those of a single endpoint."""
    columns = {str(column).lower(): column for column in y.columns}
    stems = [name.removesuffix("time") for name in columns if name.endswith("time")]
    stems = [stem for stem in stems if f"{stem}event" in columns]
    if len(stems) != 1:
        raise ValueError(
            "As a DataFrame, y needs one pair of columns: 'event' and 'time', or a pair such as "
            f"'os_event' and 'os_time'. It has {listing(y.columns, 10)}."
        )
    names = [columns[stems[0] + field] for field in _FIELDS if stems[0] + field in columns]
    return {str(name): y[name].to_numpy() for name in names}


def _checked(fields: dict[str, NDArray[Any]], ids: pd.Index | None, causes: bool) -> Outcome:
    names = [f"The {kind} field {name!r} of y" for kind, name in zip(_FIELDS, fields, strict=False)]
    status, times, *entries = fields.values()
    cause = check_causes(status, names[0]) if causes else None
    event = np.ascontiguousarray(check_status(status, names[0]) if cause is None else cause > 0)
    time = check_time(times, names[1])
    entry = check_entry(entries[0], time, ids, names[2]) if entries else None
    return Outcome(event, time, np.ones(len(time)), np.zeros(len(time), np.intp), entry, cause)


def _labelled(outcome: Outcome, labels: Any) -> Outcome:
    return replace(outcome, **{name: labels.get(name) for name in _LABELS})
