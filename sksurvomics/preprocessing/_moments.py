"""Compiled column statistics and scaling that pass over NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel, simd_kernel

Floats = NDArray[np.float64]
Values = NDArray[np.floating[Any]]  # float32 or float64

CLIP = 4.0  # deviations from the centre at which "auto" caps a value

# Columns of the table that `describe` fills.
MEAN, DEVIATION, LOW, HIGH, SCALE = range(5)


@simd_kernel
def _moments(column: Values, origin: float, low: float, high: float) -> tuple[float, float]:
    """Return the mean and standard deviation of the values capped to [low, high]."""
    count, first, second = 0.0, 0.0, 0.0
    for i in range(len(column)):
        value = np.float64(column[i])
        capped = low if value < low else value
        capped = high if capped > high else capped
        offset = capped - origin if value == value else 0.0
        count += 1.0 if value == value else 0.0
        first += offset
        second += offset * offset
    return origin + first / count, np.sqrt(max(second / count - (first / count) ** 2, 0.0))


@simd_kernel
def _count(column: Values, value: float) -> int:
    count = 0
    for i in range(len(column)):
        count += column[i] == value
    return count


@kernel
def _has_fewer(column: Values, count: int) -> bool:
    for value in column:
        count -= value == value
        if count == 0:
            return False
    return True


@kernel
def _majority(column: Values) -> float:
    """Return the value that most entries share, if there is one (Boyer and Moore's vote)."""
    candidate, lead = np.nan, 0
    for value in column:
        if value == value:
            candidate = value if lead == 0 else candidate
            lead += 1 if value == candidate else -1
    return candidate


@kernel
def _robust(column: Values, row: Floats) -> None:
    """Replace a column's centre and scale by ones that rare values do not distort."""
    mean, deviation, low, high = row[MEAN], row[DEVIATION], row[LOW], row[HIGH]
    count = len(column) - np.isnan(column).sum()
    if _count(column, low) + _count(column, high) == count:
        row[SCALE] = (high - low) / 2
        return
    # Among few values, even a wild one lies few deviations out.
    limit = min(CLIP, 0.7 * np.sqrt(count))
    if count < 20 or max(high - mean, mean - low) <= limit * deviation:
        return
    base = _majority(column)
    if _count(column, base) > 0.75 * count:
        # As for a mutation: half the typical departure from the usual value.
        departures = np.abs(column[(column != base) & (column == column)] - base)
        row[SCALE] = np.median(departures) / 2
        reach = 2 * CLIP * row[SCALE]
        row[MEAN], row[DEVIATION] = _moments(column, base, base - reach, base + reach)
        return
    for _ in range(200):
        reach, before = limit * deviation, deviation
        mean, deviation = _moments(column, mean, mean - reach, mean + reach)
        if deviation > 0.999 * before:
            break
    row[MEAN], row[DEVIATION], row[SCALE] = mean, deviation, deviation


@kernel
def describe(columns: Values, robust: bool, fewest: int, table: Floats) -> None:
    """Fill in the mean, deviation and scale of each row of ``columns``, given its range."""
    for j in range(len(columns)):
        row = table[j]
        if _has_fewer(columns[j], fewest):
            row[LOW] = row[HIGH] = np.nan
        if not row[LOW] < row[HIGH]:
            row[MEAN] = row[LOW] if row[LOW] == row[LOW] else 0.0
            row[DEVIATION] = row[SCALE] = 0.0
            continue
        row[MEAN], row[DEVIATION] = _moments(columns[j], row[LOW], -np.inf, np.inf)
        row[SCALE] = row[DEVIATION]
        if robust:
            _robust(columns[j], row)


@simd_kernel
def rescale(
    columns: Values,
    centre: Floats,
    gain: Floats,
    fill: Floats,
    low: float,
    high: float,
    out: Values,
) -> bool:
    """Write (x − centre)·gain, capped, with ``fill`` for NaN; return whether any x is infinite."""
    infinite = 0
    for j in range(len(columns)):
        column, target, shift, factor, blank = columns[j], out[j], centre[j], gain[j], fill[j]
        for i in range(len(column)):
            value = (column[i] - shift) * factor
            value = low if value < low else value
            value = high if value > high else value
            target[i] = value if value == value else blank
            infinite += abs(column[i]) == np.inf
    return infinite > 0
