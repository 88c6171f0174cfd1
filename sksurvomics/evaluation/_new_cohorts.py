"""From what ``validate`` is given to cohorts of checked patients, with nobody in two of them."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.cohort import Cohort, DroppedPatientsWarning
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome, by_patient
from sksurvomics.core.overlap import shared_patients
from sksurvomics.core.units import conversion
from sksurvomics.core.views import ORIGIN, Features, check_table, label
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._choices import (
    cause_names,
    choose_endpoint,
    has_column,
    take_weights,
    with_cause,
)
from sksurvomics.evaluation._patients import dropped_patients
from sksurvomics.metrics import model_cause
from sksurvomics.transfer import final_head

#: One cohort, as users pass it.
Patients: TypeAlias = Cohort | tuple[Features, Target]

TRAINING = "the training cohort"


@dataclass(frozen=True)
class NewCohort:
    """One cohort's features and outcomes, and how many of its patients were left out and why."""

    name: str
    X: Features
    outcome: Outcome
    given: Any  # as the user gave it, with any value for each patient in the order of the rows
    dropped: dict[str, int]
    aside: pd.DataFrame  # the clinical columns that are no features, by patient ID

    def rows(self, which: NDArray[Any]) -> "NewCohort":
        """Return some of the rows."""
        given = self.given[which] if np.ndim(self.given) else self.given
        X = getattr(self.X, "iloc", self.X)[which]
        return replace(self, X=X, outcome=self.outcome.rows(which), given=given)

    def without(self, rows: NDArray[np.bool_], reason: str) -> "NewCohort":
        """Leave some rows out, with a warning if that loses patients."""
        if not rows.any():
            return self
        total = self.outcome.n_patients()
        if rows.all():
            raise ValueError(f"No patient of {self.name!r} is left: {total:,} with {reason}.")
        count, dropped = total - self.outcome.n_patients(~rows), dict(self.dropped)
        if count:
            message = f"Dropped {count:,} of the {total:,} patients of {self.name!r}"
            warnings.warn(f"{message}, with {reason}.", DroppedPatientsWarning, stacklevel=2)
            dropped[reason] = dropped.get(reason, 0) + count
        return replace(self.rows(~rows), dropped=dropped)

    def in_unit(self, unit: str | None) -> "NewCohort":
        """Convert the times, if both units are known."""
        outcome, factor = self.outcome, conversion(self.outcome.time_unit, unit)
        if factor is None or factor == 1:
            return self
        entry = None if outcome.entry is None else outcome.entry * factor
        outcome = replace(outcome, time=outcome.time * factor, entry=entry, time_unit=unit)
        return replace(self, outcome=outcome)


class Choice(NamedTuple):
    """What to take from a cohort. Without ``endpoint``, the usual one if the cohort has it."""

    endpoint: str | None = None
    usual_endpoint: str | None = None
    strata: str | None = None
    sample_weight: Any = None
    given: Any = None
    is_training: bool = False  # such a cohort is weighted only if it has the column of the weights


@contextmanager
def naming(name: str, is_needed: bool) -> Iterator[None]:
    """Say which of several cohorts an error is about."""
    try:
        yield
    except ValueError as error:
        if not is_needed:
            raise
        raise ValueError(f"{name}: {error}") from error


def new_cohorts(given: Patients | Mapping[str, Patients], choice: Choice) -> list[NewCohort]:
    """Return each cohort that is given, alone, by name or combined, in the first one's unit."""
    named = given if isinstance(given, Mapping) else {"new cohort": given}
    cohorts = []
    for name, patients in named.items():
        with naming(name, len(named) > 1):
            cohorts += _by_origin(as_cohort(label(name), patients, choice), patients)
    if len({cohort.name for cohort in cohorts}) < max(len(cohorts), 1):
        raise ValueError("Pass one cohort or more, each with a name of its own.")
    unit = next(filter(None, (cohort.outcome.time_unit for cohort in cohorts)), None)
    return [cohort.in_unit(unit) for cohort in cohorts]


def training_cohorts(model: BaseEstimator, given: Any, weights: Any = None) -> list[NewCohort]:
    """Check ``trained_on``. A search of any other patients would prove nothing."""
    head = final_head(model)
    choice = Choice(None, getattr(head, "endpoint_", None), sample_weight=weights, is_training=True)
    cohorts = new_cohorts(given, choice)
    factor = conversion(cohorts[0].outcome.time_unit, getattr(head, "time_unit_", None)) or 1
    theirs = np.concatenate([cohort.outcome.time for cohort in cohorts]) * factor
    own = np.asarray(getattr(head, "unique_times_", theirs))
    if np.isin(own.astype(np.float32), theirs.astype(np.float32)).mean() < 0.95:
        raise ValueError(
            "trained_on= is not all that the model was trained on: the model holds event times "
            "that none of these patients has. Give every training cohort, in the model's unit."
        )
    return cohorts


def as_cohort(name: str, patients: Patients, choice: Choice) -> NewCohort:
    """Check one cohort."""
    weights, aside = choice.sample_weight, getattr(patients, "set_aside", pd.DataFrame())
    source: Any = patients[0] if isinstance(patients, tuple) else patients
    if choice.is_training and not (isinstance(weights, str) and has_column(source, weights)):
        weights = None
    if isinstance(patients, Cohort):
        source, weights = take_weights(patients, weights)
        endpoint = choose_endpoint(source, choice.endpoint, choice.usual_endpoint)
        X, y = source.to_xy(endpoint, strata=choice.strata)
    elif choice.strata is not None:
        raise ValueError("strata= names a column of a Cohort. In X, call it 'strata__<name>'.")
    elif isinstance(patients, tuple) and len(patients) == 2:
        (X, weights), y = take_weights(check_table(source), weights), patients[1]
    else:
        raise ValueError(f"Give {name!r} as a Cohort or as (X, y), not {type(patients).__name__}.")
    outcome = as_outcome(y, X, sample_weight=weights, entry=True, causes=True)
    given = by_patient(choice.given, getattr(X, "index", None), "given")
    if np.ndim(given) and np.shape(given) != (len(outcome),):
        raise ValueError(f"given= must be one time, or one for each of {len(outcome)} patients.")
    given = np.asarray(given) if np.ndim(given) else given
    cohort = NewCohort(name, X, outcome, given, dropped_patients(X), aside)
    return cohort.without(outcome.weight == 0, "a weight of 0")


def match_causes(
    model: BaseEstimator, outcome: Outcome, cause: int | str | None
) -> tuple[Outcome, int | None]:
    """Return the outcome with the model's codes and its cause of interest, and that cause's code.

    Causes are matched by name. Codes count only if they are the user's own on both sides.
    """
    own, known = model_cause(model), cause_names(getattr(walk(model).head, "cause_names_", None))
    names = cause_names(outcome.cause_names)
    if known and names:
        codes = {name.casefold(): code for code, name in known.items()}
        wanted = known.get(own or 1, "")
        if cause is not None:
            wanted = names[with_cause(outcome, cause).cause_of_interest or 1]
        code = codes.get(wanted.casefold())
        if code is None or (own and str(cause).isdigit() and int(str(cause)) != code):
            raise ValueError(
                f"Cause {cause!r} of these patients is not that of the model. Name a cause= from "
                f"the model's: {listing(known.values(), 20)}."
            )
        return with_cause(outcome.with_causes_of(known), wanted), code
    if own and names:
        raise ValueError(
            f"The model knows its causes by number only, so they cannot be matched to "
            f"{listing(names.values(), 20)}. Fit it again on a cohort that names them, or give an "
            "outcome with the model's own numbers, as from make_outcome."
        )
    if known and cause is None:
        raise ValueError(
            f"The model predicts {known.get(own or 1)!r}, and this outcome does not name its "
            "events. Read the cohort with its causes=, or say with cause= which number that is."
        )
    outcome = with_cause(outcome, cause or (None if outcome.cause is None else own))
    return outcome, outcome.cause_of_interest


def independent(
    cohorts: list[NewCohort], training: list[NewCohort], drop_shared: bool
) -> list[NewCohort]:
    """Refuse patients who are in training or in two cohorts, or leave them out of the later one."""
    kept: list[NewCohort] = []
    for cohort in cohorts:
        for other, earlier in [(TRAINING, c) for c in training] + [(repr(c.name), c) for c in kept]:
            if not (isinstance(earlier.X, pd.DataFrame) and isinstance(cohort.X, pd.DataFrame)):
                continue
            pairs = shared_patients(earlier.X, cohort.X)
            shared = cohort.X.index.isin(pairs["second"])
            if shared.all():
                raise ValueError(f"Every patient of {cohort.name!r} is in {other}. Give others.")
            if shared.any() and not drop_shared:
                ids = pairs[["first", "second"]].to_numpy()
                raise ValueError(
                    f"{cohort.outcome.n_patients(shared):,} patient(s) of {cohort.name!r} are also "
                    f"in {other}, by their {' or '.join(pairs.evidence.unique())}: "
                    f"{listing(a if a == b else f'{a} = {b}' for a, b in ids)}. The cohorts must "
                    "be independent. Remove those patients, or pass drop_shared=True."
                )
            cohort = cohort.without(shared, f"a record in {other}")
        kept.append(cohort)
    return kept


def _by_origin(cohort: NewCohort, source: Patients) -> list[NewCohort]:
    """Split a combined cohort, and give each part only the columns that it has."""
    X = cohort.X
    if not isinstance(X, pd.DataFrame) or ORIGIN not in X:
        return [cohort]
    parts = []
    for name, rows in X.groupby(ORIGIN, sort=False, observed=True, dropna=False).indices.items():
        dropped = {}
        if isinstance(source, Cohort) and source.origin is not None:
            count = int((source.origin == name).sum()) - len(rows)
            dropped = {"no known outcome, or none of the views": count} if count else {}
        own = X.iloc[rows].drop(columns=ORIGIN).dropna(axis=1, how="all")
        parts.append(replace(cohort.rows(rows), name=label(name), X=own, dropped=dropped))
    return parts
