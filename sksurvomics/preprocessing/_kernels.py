"""The compiled loops of scaling: column statistics, z-scores and ranks, which pass over NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel, simd_kernel

Floats = NDArray[np.float64]
Values = NDArray[np.floating[Any]]  # float32 or float64

CLIP = 4.0  # deviations from the centre at which "auto" caps a value

# Columns of the table that `describe` fills.
MEAN, DEVIATION, LOW, HIGH, SCALE, TWO_VALUED = range(6)

_CHUNK_CELLS = 2**21


@simd_kernel
def _moments(column: Floats, origin: float, low: float, high: float) -> tuple[float, float]:
    """Return the mean and standard deviation of the values capped to [low, high]."""
    count, first, second = 0.0, 0.0, 0.0
    for i in range(len(column)):
        value = column[i]
        capped = low if value < low else value
        capped = high if capped > high else capped
        offset = capped - origin if value == value else 0.0
        count += 1.0 if value == value else 0.0
        first += offset
        second += offset * offset
    mean = first / count
    variance = second / count - mean * mean
    return origin + mean, variance**0.5 if variance > 0 else 0.0


def describe(columns: Values, robust: bool, fewest: int, table: Floats) -> None:
    """Fill in the mean, deviation and scale of each row of ``columns``, given its range.

    If ``robust``, they are ones that rare values do not distort.
    """
    columns = columns.astype(np.float64)  # one type, and so one compilation
    usual = np.full(len(columns), np.nan)
    _describe(columns, robust, fewest, table, usual)
    if len(at := np.flatnonzero(~np.isnan(usual))):
        # As for a mutation: half the typical departure from the usual value.
        departures = columns[at] - usual[at, None]
        sizes = np.sort(np.where(departures != 0, np.abs(departures), np.nan), axis=1)
        count, rows = (~np.isnan(sizes)).sum(axis=1), np.arange(len(at))
        table[at, SCALE] = (sizes[rows, (count - 1) // 2] + sizes[rows, count // 2]) / 4
        reach = 2 * CLIP * table[at, SCALE, None]
        capped = departures.clip(-reach, reach)
        table[at, MEAN] = usual[at] + np.nanmean(capped, axis=1)
        table[at, DEVIATION] = np.nanstd(capped, axis=1)


@simd_kernel
def _describe(columns: Floats, robust: bool, fewest: int, table: Floats, usual: Floats) -> None:
    """Do all but the columns with outliers that are mostly one value, which goes in ``usual``."""
    for j in range(len(columns)):
        column, low, high = columns[j], table[j, LOW], table[j, HIGH]
        count, at_ends = 0, 0
        for i in range(len(column)):
            count += column[i] == column[i]
            at_ends += (column[i] == low) | (column[i] == high)
        if count < fewest:
            low = high = table[j, LOW] = table[j, HIGH] = np.nan
        mean, deviation = low if low == low else 0.0, 0.0
        if low < high:
            mean, deviation = _moments(column, low, -np.inf, np.inf)
        # Among few values, even a wild one lies few deviations out.
        limit = CLIP if count > (CLIP / 0.7) ** 2 else 0.7 * count**0.5
        far = high - mean > limit * deviation or mean - low > limit * deviation
        if robust and far and at_ends < count and count >= 20:
            usual[j] = _usual_value(column, 0.75 * count)
            for _ in range(0 if usual[j] == usual[j] else 200):
                reach, before = limit * deviation, deviation
                mean, deviation = _moments(column, mean, mean - reach, mean + reach)
                if deviation > 0.999 * before:
                    break
        two_values = low < high and at_ends == count
        table[j, MEAN], table[j, DEVIATION], table[j, TWO_VALUED] = mean, deviation, two_values
        table[j, SCALE] = (high - low) / 2 if robust and two_values else deviation


@kernel
def _usual_value(column: Floats, least: float) -> float:
    """Return a value that more than ``least`` entries share, by Boyer and Moore's vote, or NaN."""
    candidate, lead, count = np.nan, 0, 0
    for i in range(len(column)):
        if column[i] == column[i]:
            candidate = column[i] if lead == 0 else candidate
            lead += 1 if column[i] == candidate else -1
    for i in range(len(column)):
        count += column[i] == candidate
    return candidate if count > least else np.nan


@simd_kernel
def rescale(
    columns: Values,
    centre: Floats,
    gain: Floats,
    fill: Floats,
    low: float,
    high: float,
    out: Values,
) -> None:
    """Write (x − centre)·gain, capped, with ``fill`` for NaN."""
    for j in range(len(columns)):
        column, target, shift, factor, blank = columns[j], out[j], centre[j], gain[j], fill[j]
        for i in range(len(column)):
            value = (column[i] - shift) * factor
            value = low if value < low else value
            value = high if value > high else value
            target[i] = value if value == value else blank


def rank_within_patients(block: Values, used: NDArray[np.bool_], quantiles: Floats) -> Values:
    """Replace each patient's used values by the ``quantiles`` of their ranks; the rest by NaN."""
    out = np.full(block.shape, np.nan, dtype=np.float32)
    columns = np.flatnonzero(used)
    height = max(16, _CHUNK_CELLS // block.shape[1])
    for start in range(0, len(block), height):
        rows = np.ascontiguousarray(block[start : start + height].T[columns].T)
        # NumPy sorts several times faster without NaN.
        known = len(columns) - (blank := np.isnan(rows)).sum(axis=1)
        rows[blank] = np.inf
        _assign(rows, np.argsort(rows, axis=1), known, columns, quantiles, out[start:])
    return out


@kernel
def _assign(
    rows: Values,
    order: NDArray[np.intp],
    known: NDArray[np.intp],
    columns: NDArray[np.intp],
    quantiles: Floats,
    out: Values,
) -> None:
    for i in range(len(rows)):
        first = 0
        while first < known[i]:
            stop = first + 1
            while stop < known[i] and rows[i, order[i, stop]] == rows[i, order[i, first]]:
                stop += 1
            # Ties share their mean rank. The lowest are undetected genes, whose number follows the
            # sequencing depth, so they all get the lowest rank.
            middle = (first + stop) / 2 if first else 0.0
            value = quantiles[int(middle / known[i] * len(quantiles))]
            for k in range(first, stop):
                out[i, columns[order[i, k]]] = value
            first = stop
