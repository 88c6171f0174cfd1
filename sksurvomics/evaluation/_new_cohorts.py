"""From what ``validate`` is given to cohorts of checked patients, with nobody in two of them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.cohort import Cohort, DroppedPatientsWarning
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.recoding import Declarations, recode
from sksurvomics.core.units import conversion
from sksurvomics.core.views import ORIGIN, Features, check_table, label
from sksurvomics.evaluation._characteristics import dropped_patients

#: One cohort, as users pass it.
Patients: TypeAlias = Cohort | tuple[Features, Target]

TRAINING = "the training cohort"
_UNNAMED = "new cohort"


@dataclass(frozen=True)
class NewCohort:
    """One cohort's features and outcomes, and how many of its patients were left out and why."""

    name: str
    X: Features
    outcome: Outcome
    cause: int | None = None
    cause_name: str | None = None
    dropped: dict[str, int] = field(default_factory=dict)

    def without(self, rows: NDArray[np.bool_], reason: str) -> "NewCohort":
        """Leave some patients out, with a warning."""
        if not rows.any():
            return self
        if rows.all():
            raise ValueError(f"No patient of {self.name!r} is left: {len(rows):,} with {reason}.")
        message = f"Dropped {rows.sum():,} of the {len(rows):,} patients of {self.name!r}"
        warnings.warn(f"{message}, with {reason}.", DroppedPatientsWarning, stacklevel=2)
        dropped = self.dropped | {reason: self.dropped.get(reason, 0) + int(rows.sum())}
        return replace(self, X=self.X[~rows], outcome=self.outcome.rows(~rows), dropped=dropped)

    def in_unit(self, unit: str | None) -> "NewCohort":
        """Convert the times, if both units are known."""
        outcome = self.outcome
        if (factor := conversion(outcome.time_unit, unit)) in (None, 1):
            return self
        entry = None if outcome.entry is None else outcome.entry * factor
        outcome = replace(outcome, time=outcome.time * factor, entry=entry, time_unit=unit)
        return replace(self, outcome=outcome)


class Choice(NamedTuple):
    """What to take from a cohort. Without ``endpoint``, the usual one if the cohort has it."""

    endpoint: str | None
    usual_endpoint: str | None
    cause: int | str | None
    strata: str | None


def new_cohorts(
    X: Features | Cohort | Mapping[str, Patients],
    y: Target | str | None,
    choice: Choice,
    declared: Declarations | None = None,
) -> list[NewCohort]:
    """Return each cohort that is given, alone, by name or combined, in the first one's unit."""
    if isinstance(X, Cohort | Mapping):
        if not isinstance(y, str | None):
            raise ValueError("A Cohort holds its outcomes. Name an endpoint, or pass X and y.")
    elif y is None or isinstance(y, str):
        raise ValueError("Call validate(model, X, y) or validate(model, cohort).")
    if isinstance(X, Mapping):
        given = {label(name): patients for name, patients in X.items()}
        if len(given) < max(len(X), 1):
            raise ValueError("Pass one cohort or more, each with a name of its own.")
    else:
        given = {_UNNAMED: X if isinstance(X, Cohort) else (X, y)}  # type: ignore[dict-item]
    cohorts = [
        part
        for name, patients in given.items()
        for part in _by_origin(as_cohort(name, patients, choice), patients)
    ]
    names = pd.Index([cohort.name for cohort in cohorts])
    if names.has_duplicates:
        raise ValueError(f"Several cohorts are called {listing(names[names.duplicated()])}.")
    if declared:
        cohorts = [replace(cohort, X=recode(cohort.X, declared)) for cohort in cohorts]
    for cohort in cohorts:
        if isinstance(cohort.X, pd.DataFrame) and (ids := cohort.X.index).has_duplicates:
            raise ValueError(
                f"Patient {listing(ids[ids.duplicated()].unique(), 3)} has several rows. A model "
                "is validated on one prediction for each patient: keep their first row."
            )
    unit = next(filter(None, (cohort.outcome.time_unit for cohort in cohorts)), None)
    return [cohort.in_unit(unit) for cohort in cohorts]


def as_cohort(name: str, patients: Patients, choice: Choice) -> NewCohort:
    """Check one cohort."""
    cause, cause_name = choice.cause, None
    if isinstance(patients, Cohort):
        chosen = _choose_endpoint(name, patients, choice.endpoint, choice.usual_endpoint)
        if cause is not None and chosen in patients.causes:
            cause = patients.cause_code(chosen, cause)
            cause_name = patients.causes[chosen][cause]
        X, y = patients.to_xy(chosen, strata=choice.strata)
    elif choice.strata is not None:
        raise ValueError("strata= names a column of a Cohort. In X, call it 'strata__<name>'.")
    elif isinstance(patients, tuple) and len(patients) == 2:
        X, y = check_table(patients[0]), patients[1]
    else:
        raise ValueError(f"Give {name!r} as a Cohort or as (X, y), not {type(patients).__name__}.")
    outcome = as_outcome(y, X, need_events=False, entry=True, causes=cause is not None)
    if not outcome.event.any():
        raise ValueError(
            f"{name!r} has no events: all {len(outcome):,} patients are censored. Check the status "
            "coding (1 = event), or choose an endpoint with events."
        )
    if outcome.cause is None:
        if label(cause or 1) != "1":
            raise ValueError(f"{name!r} has one kind of event, and no cause {cause!r}.")
        return NewCohort(name, X, outcome, dropped=dropped_patients(X))
    if not (codes := [code for code in outcome.causes if str(code) == label(cause)]):
        raise ValueError(
            f"{name!r} has no event of cause {cause!r}. Choose cause= from "
            f"{listing(outcome.causes)}."
        )
    cause_name = None if cause_name == str(cause) else cause_name
    return NewCohort(name, X, outcome, codes[0], cause_name, dropped_patients(X))


def independent(cohorts: list[NewCohort], drop_shared: bool) -> list[NewCohort]:
    """Refuse patients who are in two cohorts, or else leave them out of the later one."""
    cohorts = list(cohorts)
    for i, j in combinations(range(len(cohorts)), 2):
        first, second = cohorts[i], cohorts[j]
        if not (isinstance(first.X, pd.DataFrame) and isinstance(second.X, pd.DataFrame)):
            continue
        if (pairs := shared_patients(first.X, second.X)).empty:
            continue
        other = first.name if first.name == TRAINING else repr(first.name)
        shared = second.X.index.isin(pairs["second"])
        if shared.all():
            raise ValueError(
                f"Every patient of {second.name!r} is in {other}. Give other patients."
            )
        if not drop_shared:
            names = (
                a if a == b else f"{a} = {b}" for a, b in pairs[["first", "second"]].to_numpy()
            )
            raise ValueError(
                f"{shared.sum():,} patient(s) of {second.name!r} are also in {other}, by their "
                f"{' or '.join(pairs.evidence.unique())}: {listing(names)}. The cohorts must be "
                "independent. Remove those patients, or pass drop_shared=True."
            )
        cohorts[j] = second.without(shared, f"a record in {other}")
    return cohorts


def _choose_endpoint(name: str, cohort: Cohort, wanted: str | None, usual: str | None) -> str:
    known = [*cohort.endpoints, *cohort.refused]
    if not known:
        raise ValueError(f"{name!r} has no outcomes, so a model cannot be validated on it.")
    # A combined cohort's "rfs_or_os" is whichever of the two a new cohort has.
    endpoint = (wanted or usual or "os").lower()
    if found := next((e for e in (endpoint, *endpoint.split("_or_")) if e in known), None):
        return found
    if wanted is None and len(known) == 1:
        return known[0]
    raise ValueError(
        f"{name!r} lacks the endpoint {endpoint!r}. Choose an endpoint= from {listing(known, 20)}."
    )


def _by_origin(cohort: NewCohort, source: Patients) -> list[NewCohort]:
    """Split a combined cohort, and give each part only the columns that it has."""
    X = cohort.X
    if not isinstance(X, pd.DataFrame) or ORIGIN not in X:
        return [cohort]
    parts = []
    for name, rows in X.groupby(ORIGIN, sort=False, observed=True, dropna=False).indices.items():
        own = X.iloc[rows].drop(columns=ORIGIN).dropna(axis=1, how="all")
        dropped = {}
        if isinstance(source, Cohort) and source.origin is not None:
            count = int((source.origin == name).sum()) - len(rows)
            dropped = {"no known outcome, or none of the views": count} if count else {}
        outcome = cohort.outcome.rows(rows)
        parts.append(replace(cohort, name=label(name), X=own, outcome=outcome, dropped=dropped))
    return parts
