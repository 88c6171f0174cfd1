"""The outcome contract: scikit-survival's structured array, event then time."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics._messages import listing


def check_status(values: ArrayLike, name: str = "The event field") -> NDArray[np.bool_]:
    """Return 0/1 or boolean statuses as booleans, and refuse every other coding."""
    values = np.asarray(values)
    if values.dtype == bool:
        return values
    with suppress(TypeError, ValueError):
        values = values.astype(np.float64) if values.dtype.kind in "OU" else values
    if not ((values == 0) | (values == 1)).all():
        found = sorted({str(value) for value in values.tolist()})
        raise ValueError(
            f"{name} must be 1 (event) or 0 (censored), but holds {listing(found)}. Recode it "
            "(for a status coded 1/2 with 2 = event, subtract 1) and drop unknown statuses."
        )
    return np.asarray(values == 1)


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


def make_y(event: ArrayLike, time: ArrayLike) -> NDArray[np.void]:
    """Pack statuses and times into the structured array that estimators take."""
    event = check_status(event)
    y = np.empty(len(event), dtype=[("event", bool), ("time", np.float64)])
    y["event"], y["time"] = event, check_time(time)
    return y


def check_y(
    y: Any, n_rows: int | None = None, *, need_events: bool = True
) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Validate ``y`` and return contiguous ``(event, time)``."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = np.asarray(y)
    if y.ndim != 1 or y.dtype.names is None or len(y.dtype.names) != 2:
        raise ValueError(
            "y must be a structured array with two fields, event then time. Get one from "
            "Cohort.to_xy or sksurv.util.Surv.from_arrays(event, time)."
        )
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(f"y has {len(y)} patients, but {n_rows} rows were given; they must match.")
    first, second = y.dtype.names
    if y.dtype[second].kind == "b":
        raise ValueError(f"y's fields must be event, then time; swap {first!r} and {second!r}.")
    event = check_status(y[first], f"The event field {first!r} of y")
    time = check_time(y[second], f"The time field {second!r} of y")
    if need_events and not event.any():
        raise ValueError(
            f"y has no events: all {len(y)} patients are censored. Check the status coding "
            "(1 = event), or choose an endpoint with events."
        )
    return np.ascontiguousarray(event), time


def check_weight(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64]:
    """Return one non-negative weight per patient; ones by default."""
    if sample_weight is None:
        return np.ones(n_rows)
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
