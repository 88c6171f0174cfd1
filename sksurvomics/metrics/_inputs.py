"""What the metrics are given, checked; and their horizons, where none are given."""

import reprlib
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.checks import check_count
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.units import parse_time, parse_times

Floats = NDArray[np.float64]


def scored_outcome(
    y: Target | Outcome,
    prediction: ArrayLike | None = None,
    cause: int | None = None,
    strata: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Outcome:
    """Check ``y`` for a metric, and match it to ``prediction`` if both have patient IDs."""
    if cause is None and isinstance(y, Outcome):
        cause = y.cause_of_interest
    outcome = as_outcome(
        y,
        prediction if isinstance(prediction, pd.Series | pd.DataFrame) else None,
        strata=strata,
        sample_weight=sample_weight,
        need_events=False,
        entry=True,
        causes=cause is not None,
    )
    if not len(outcome):
        raise ValueError("y has no patients.")
    if cause is not None:
        check_count(cause, "cause")
        # An Outcome may be a fold or a subgroup, which a rare cause can miss.
        if cause not in outcome.causes and outcome.event.any() and not isinstance(y, Outcome):
            raise ValueError(
                f"y has no event of cause {cause}. Choose cause= from {listing(outcome.causes)}."
            )
    if cause == outcome.cause_of_interest:  # the same object keeps its sorted risk sets
        return outcome
    return replace(outcome, cause_of_interest=cause)


def check_risk(risk: ArrayLike, n_rows: int, name: str = "risk") -> Floats:
    """Return one finite risk per patient."""
    values = np.asarray(risk, dtype=np.float64)
    if values.shape == (n_rows, 1):
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {values.shape}; give one for each of {n_rows} patients."
        )
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"{name} is missing or infinite for {bad.sum()} patient(s). Check the model's input."
        )
    return values


def check_probabilities(survival: ArrayLike, outcome: Outcome, times: Floats) -> Floats:
    """Return predicted survival or, for a cause, cumulative incidence, as patients × times."""
    n_rows, cause = len(outcome), outcome.cause_of_interest
    source = "predict_survival_function(X, times=times)"
    if cause is not None:
        source = f"predict_cumulative_incidence(X, times, cause={cause})"
    values = np.asarray(survival)
    if values.ndim == 1 and len(times) == 1:
        values = values[:, None]
    if values.shape != (n_rows, len(times)) or any(map(callable, values[0])):
        raise ValueError(
            f"survival must be numbers of shape ({n_rows}, {len(times)}), patients × times, but "
            f"has shape {np.shape(survival)}. Use {source}."
        )
    values = values.astype(np.float64, copy=False)
    if not ((values >= 0) & (values <= 1 + 1e-6)).all():
        raise ValueError(
            "survival must hold probabilities from 0 to 1, with none missing; these may be "
            f"risks. Use {source}."
        )
    if cause is not None:
        changes = np.diff(values[:, np.argsort(times)])
        if (changes <= 0).all() and (changes < -1e-6).any():
            raise ValueError(
                "With cause=, give the cumulative incidence, which rises with time; these "
                f"probabilities fall, as survival does. Use {source}."
            )
    return values


def check_horizon(time: float | str, outcome: Outcome) -> Floats:
    """Return a single horizon as a vector of one."""
    times = parse_times(time, outcome.time_unit)
    if len(times) > 1:
        raise ValueError("Give one time. Call the function once for each horizon.")
    return times


def check_tau(tau: float | str, unit: str | None) -> float:
    """Return the last time that counts, which must be positive."""
    if np.ndim(tau) or not (last := parse_time(tau, unit) if tau != np.inf else np.inf):
        raise ValueError(f"tau must be one positive time, not {reprlib.repr(tau)}.")
    return last


def default_horizon(event: NDArray[np.bool_], time: Floats) -> float:
    """Return the time that a fifth of the patients outlast, or else the median event time."""
    return float(max(np.quantile(time, 0.8), np.median(time[event]) if event.any() else 0))


def default_times(time: Floats, tau: float) -> Floats:
    """Return a grid for integrated scores, from the first decile of follow-up to ``tau``."""
    return np.linspace(min(np.quantile(time, 0.1), tau / 2), tau, 25)


def within_follow_up(times: Floats, outcome: Outcome, after_an_event: bool = False) -> Floats:
    """Move times to where somebody is followed and, if asked, an event has happened."""
    outcome = outcome.rows(outcome.weight > 0)
    last = max(np.nextafter(outcome.time.max(), 0), 0)
    first = outcome.time[outcome.event].min() if after_an_event and outcome.event.any() else 0
    times = np.clip(times, min(first, last), last)
    if outcome.entry is not None:
        for k in np.flatnonzero(outcome.n_followed(times) == 0):
            times[k] = outcome.entry[outcome.entry > times[k]].min()
    return times
