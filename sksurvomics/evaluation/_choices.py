"""The one choice of the endpoint, the cause, weights, times and seed that a result rests on."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, as_outcome, by_patient, parse_starts
from sksurvomics.core.recoding import find_column
from sksurvomics.core.units import (
    Times,
    conversion,
    describe_time,
    parse_time,
    parse_times,
    round_horizons,
)
from sksurvomics.core.views import CLINICAL, label, split_name
from sksurvomics.cox import Floats
from sksurvomics.metrics import default_horizon, default_times
from sksurvomics.transfer import named_times


def choose_endpoint(cohort: Cohort, wanted: object = None, usual: str | None = None) -> str:
    """Return the endpoint that is wanted, or else the usual one, ``os`` or the only one."""
    if not isinstance(wanted, str | None):
        raise ValueError("A Cohort holds its outcomes. Name an endpoint, or pass X and y.")
    known = [*cohort.endpoints, *cohort.refused]
    # A combined cohort's "rfs_or_os" is whichever of the two another cohort has.
    endpoint = (wanted or usual or "os").lower()
    names = [endpoint, *endpoint.split("_or_")]
    if not cohort.endpoints or (wanted is None and len(known) == 1):
        names += known
    found = next((name for name in names if name in known), None)
    if found in cohort.refused:  # an endpoint with a fault is never passed over for another
        raise ValueError(cohort.refused[found])
    if not known:
        raise ValueError("The cohort has no outcomes. Add outcome.csv, or name it with outcome=.")
    if found is None:
        choices = listing(known, 20)
        raise ValueError(
            f"The cohort lacks the endpoint {endpoint!r}. Choose endpoint= from {choices}."
        )
    return found


def cause_names(names: dict[int, str] | None) -> dict[int, str]:
    """Return the causes that have a name; a cohort calls the others by their codes."""
    return {code: name for code, name in (names or {}).items() if name != str(code)}


def with_cause(outcome: Outcome, cause: int | str | None) -> Outcome:
    """Return the outcome with its cause of interest, given by code or by name."""
    names = cause_names(outcome.cause_names)
    if cause is None and (outcome.cause is None or not outcome.cause_names):
        return as_outcome(outcome, entry=True)  # a status coded 1/2 is never taken for two causes
    codes = {str(code): code for code in outcome.causes}
    codes |= {name.casefold(): code for code, name in names.items() if code in outcome.causes}
    code = codes.get(label(cause).casefold())
    if code is None:
        problem = "competing causes" if cause is None else f"no event of cause {cause!r}"
        choices = listing((names.get(code, code) for code in outcome.causes), 20)
        raise ValueError(f"The outcome has {problem}. Choose cause= from {choices}.")
    return outcome if outcome.cause is None else replace(outcome, cause_of_interest=code)


def choose_seed(random_state: Any) -> int:
    """Return the seed that is recorded with the results. None draws one."""
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise ValueError(
            "random_state must be None or a whole number from 0 to 2**32 - 1, which can be "
            f"recorded with the results; got {random_state!r}."
        )
    return int(random_state)


def has_column(X: Any, name: str) -> bool:
    """Whether a cohort or a table has a clinical column, under any spelling."""
    return name_key(split_name(name)[1]) in map(name_key, _clinical_names(X).values())


def take_weights(X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Take a clinical column that holds the weights out of a cohort or a table."""
    if not isinstance(sample_weight, str):
        return X, sample_weight
    found = find_column(sample_weight, _clinical_names(X), "sample_weight")
    if not isinstance(X, Cohort):
        return X.drop(columns=found), X[found]
    # Case–cohort weights follow from the status, so a cohort sets them aside.
    clinical = X.views.get(CLINICAL, pd.DataFrame())
    weights = X.set_aside.combine_first(clinical.filter([found]))[found].reindex(X.patients)
    return X.exclude(found) if found in clinical else X, weights


def _clinical_names(X: Any) -> dict[str, str]:
    if isinstance(X, Cohort):
        return {name: name for name in (*X.views.get(CLINICAL, ()), *X.set_aside)}
    names = {column: split_name(column) for column in getattr(X, "columns", ())}
    return {column: name for column, (view, name) in names.items() if view == CLINICAL}


def parse_given(given: Times, outcome: Outcome, ids: pd.Index | None) -> Any:
    """Return ``given=`` as None, one time, or an array with a time for each row."""
    if isinstance(given, str) and given == "entry":
        if outcome.entry is None:
            raise ValueError("given= is each patient's entry, but the outcome has no entry times.")
        return outcome.entry
    if given is None:
        return None
    if isinstance(given, str):
        named_times([given], outcome.time_unit, outcome.time.max())  # see choose_times
    starts = parse_starts(by_patient(given, ids, "given"), len(outcome), outcome.time_unit)
    if len(starts) > 1 and outcome.entry is not None and (starts < outcome.entry).any():
        raise ValueError(
            f"given= lies before the entry of {outcome.n_patients(starts < outcome.entry):,} "
            "patient(s), who are known to be event-free until they enter. Give their entry or a "
            "later time, or else one time for all."
        )
    if not outcome.given(starts)[0].of_interest.event.any():
        raise ValueError("There is no event after given=. Choose an earlier time.")
    return starts if len(starts) > 1 else float(starts[0])


def choose_times(
    outcomes: list[Outcome], given: list[Any], tau: Times, horizons: Times, trained: float
) -> tuple[Floats, Floats]:
    """Return the horizons, and the grid of the integrated Brier score, which ends at tau.

    They lie within the follow-up of the held-out patients, and of the training ones (``trained``).
    """
    unit = next(filter(None, (outcome.time_unit for outcome in outcomes)), None)
    event = np.concatenate([outcome.of_interest.event for outcome in outcomes])
    time = np.concatenate([outcome.time for outcome in outcomes])
    start = min(-1 if each is None else np.min(each) for each in given)

    def checked(times: Floats, name: str) -> Floats:
        for last, whose in (time.max(), "the held-out"), (trained, "the training"):
            if times.max() > last:
                end = describe_time(_rounded(last, 4), unit)
                raise ValueError(f"{name} must lie within {whose} patients' follow-up, {end}.")
        if times.min() <= start:
            raise ValueError(f"{name} must lie after given=. Times count from the origin.")
        return times

    seen, within = event & (time <= trained), np.minimum(time, trained)
    days = conversion(unit, "days") or 1  # tau is the same whatever the unit
    last = _rounded(default_horizon(seen, within) * days, 3) / days or float(time.max())
    if tau is not None:
        last = checked(np.array([parse_time(tau, unit)]), "tau")[0]
    if not last:
        raise ValueError("tau must be a positive time.")
    if horizons is None:
        chosen = np.minimum(_default_horizons(seen, within, unit, last), trained)
        chosen = chosen[chosen > start]
    else:
        typed = np.atleast_1d(np.array(horizons, object)).tolist()
        if all(isinstance(each, str) for each in typed):
            named_times(typed, unit, time.max())  # which refuses what may be months typed as days
        chosen = checked(parse_times(horizons, unit), "The times")
    grid = default_times(within, last)
    return np.unique(chosen), grid if start < 0 else grid.clip(min(time.min(), last))


def _default_horizons(event: Any, time: Floats, unit: str | None, tau: float) -> list[float]:
    """Return round times that a tenth of the patients outlast, or else quartiles of the events."""
    events = time[event]
    times = round_horizons(unit, np.quantile(time, 0.9))
    if times and events.min(initial=np.inf) < times[1]:  # not so if, say, time is the patients' age
        return times
    early = events[events <= tau]
    quartiles = np.quantile(early, [0.25, 0.5, 0.75]) if len(early) else [tau]
    return [_rounded(quartile, 2) for quartile in quartiles]


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
