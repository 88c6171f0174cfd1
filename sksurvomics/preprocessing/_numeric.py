"""Scaling of one numeric view, and its compiled loops, which pass over NaN."""

from collections.abc import Callable, Iterator
from copy import copy
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from sksurvomics.core.kernels import kernel, simd_kernel
from sksurvomics.core.views import as_index, column_chunks
from sksurvomics.cox import Floats

Values = NDArray[np.floating[Any]]  # float32 or float64

CLIP = 4.0  # deviations from the centre at which "auto" caps a value
FEWEST_PATIENTS = 5  # a summary of fewer would give their values away
_QUANTILES = 101
_DEPTH_FEATURES = 100  # fewer counts are a panel whose total is itself the signal
_SAMPLE_COLUMNS, _SAMPLE_ROWS = 1000, 2000  # these decide what kind of view this is
_RANGE_IN_DEVIATIONS = 5  # of a few hundred normal values
_FEWEST_READS = 3
_MOST_STRETCH = 5.0
_CALLS = 7  # mutation and copy-number calls are whole numbers that span less
_AFTER = {"tanh": "tanh", "arcsinh": "arcsinh", "rank": "rank among training patients"}
_CHUNK_CELLS = 2**21

# Columns of the table that `describe` fills.
MEAN, DEVIATION, LOW, HIGH, SCALE, TWO_VALUED = range(6)


class NumericScaler:
    """What is learned from one numeric view.

    Parameters
    ----------
    block : ndarray of shape (n, p)
        Training values, NaN where unknown.
    method : str
        As in ``ViewScaler``.
    log : {"log1p", "detect", None}
        The logarithm to take first; ``"detect"`` takes ``arcsinh`` of abundances.
    correct_depth : bool
        Whether raw counts are divided by the patient's sequencing depth.
    rank : bool
        Whether each patient's values are replaced by the normal quantiles of their ranks. Raw
        counts are corrected for depth instead.
    fewest : int
        Nothing is learned from a column with fewer values.

    Attributes
    ----------
    kept : ndarray
        The columns that are written.
    centre, gain, caps, fill
        A kept column becomes ``(x - centre) * gain`` within ``caps``, or ``fill`` if it is blank.
    binary : ndarray
        Which columns are coded 0 and 1, or 1 and 2.
    counts : bool
        Whether the view holds raw counts.
    used, rank_values : ndarray
        If patients are ranked, which columns are read, and the values that the ranks are given.
    stretch : float
        A last factor on every column, which makes up for absent ones.
    missing : bool
        Whether the view counts as missing for every patient.
    profile : dict or None
        What the training patients were like, for the checks of new ones; see ``ViewCheck``.
    """

    def __init__(
        self,
        block: Values,
        method: str,
        log: str | None = None,
        correct_depth: bool = True,
        rank: bool = False,
        fewest: int = FEWEST_PATIENTS,
    ):
        self.method, self.log = method, "log1p" if log == "log1p" else None
        self.caps = {"auto": (-CLIP, CLIP), "minmax": (0.0, 1.0)}.get(method, (-np.inf, np.inf))
        self.reference, self.reference_level = np.zeros(0, dtype=np.intp), np.zeros(0)
        self.rank_values, self.used = np.zeros(0), np.zeros(0, dtype=bool)
        self.counts, self.stretch, self.missing = False, 1.0, False
        self.profile: dict[str, Any] | None = None
        if log == "detect":
            self._detect_abundances(block)
        if self.counts and correct_depth and block.shape[1] >= _DEPTH_FEATURES:
            self._choose_reference(block, fewest)
        if rank and not len(self.reference):
            self.log, self.used = None, varying(block)
            self.rank_values = normal_quantiles(int(self.used.sum()))
        self._fit(self.ranked(block), fewest)

    def _fit(self, block: Values, fewest: int) -> None:
        table = np.empty((block.shape[1], 6))
        for at, columns in self._chunks(block, self._depth(block)):
            table[at, LOW], table[at, HIGH] = np.fmin.reduce(columns, 1), np.fmax.reduce(columns, 1)
            describe(columns, self.method == "auto", fewest, table[at])
        low, span = table[:, LOW], table[:, HIGH] - table[:, LOW]
        self.binary = (table[:, TWO_VALUED] > 0) & (span == 1) & (low % 1 == 0)
        self.kept, self.deviation = np.arange(len(table)), table[:, DEVIATION].copy()
        self.centre, scale = table[:, MEAN].copy(), table[:, SCALE]
        if self.method == "minmax":
            self.centre, scale = np.nan_to_num(low), span
        self.gain = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
        self.fill = (table[:, MEAN] - self.centre) * self.gain
        self.quantiles = np.zeros((len(table), 0))
        if self.method == "rank":
            chunks = self._chunks(block, self._depth(block))
            self.quantiles = np.vstack([_quantiles(columns) for _, columns in chunks])
            self.quantiles[self.gain == 0] = 0

    def keeping(self, which: NDArray[np.intp]) -> "NumericScaler":
        """Return a copy that writes only some of the kept columns."""
        part = copy(self)
        for name in "kept", "centre", "gain", "fill", "binary", "deviation", "quantiles":
            setattr(part, name, getattr(self, name)[which])
        return part

    def changed(self, **attributes: Any) -> "NumericScaler":
        """Return a copy with some attributes replaced."""
        other = copy(self)
        vars(other).update(attributes)
        return other

    def on_scale(self, log: str | None, change: Callable[[Floats], Floats]) -> "NumericScaler":
        """Return a copy for values that are ``change`` of the training values, each after its log.

        Each column takes the straight line through ``change`` at one deviation on either side.
        """
        which = np.flatnonzero(self.gain)
        mean, scale = self.mean_and_scale(which)
        below, above = change(mean - scale), change(mean + scale)
        slope, offset = np.ones(len(self.gain)), np.zeros(len(self.gain))
        slope[which] = (above - below) / (2 * scale)
        offset[which] = (above + below) / 2 - slope[which] * mean
        return self.changed(
            log=log,
            counts=False,
            binary=np.zeros(len(slope), dtype=bool),
            centre=slope * self.centre + offset,
            gain=self.gain / slope,
            deviation=self.deviation * slope,
            quantiles=slope[:, None] * self.quantiles + offset[:, None],
        )

    def by_ranks(self, width: int) -> "NumericScaler":
        """Return a copy that gives a patient the training values, in the order of their ranks."""
        mean, scale = self.mean_and_scale(np.flatnonzero(self.gain))
        values = np.sort((mean[:, None] + scale[:, None] * normal_quantiles(16)).ravel())
        return self.changed(
            rank_values=values.reshape(-1, 16).mean(axis=1),
            used=np.isin(np.arange(width), self.kept[self.gain > 0]),
            log=None,
            reference=self.reference[:0],
            stretch=1.0,
        )

    def stretch_by(self, factor: float) -> None:
        """Make up for absent features, unless the method has a fixed range."""
        if self.method in ("auto", "standard"):
            self.stretch = float(min(factor, _MOST_STRETCH))

    @property
    def well_covered(self) -> NDArray[np.bool_]:
        """Which columns of raw counts stay so far above 0 that depth moves them as a logarithm."""
        return self.centre - 2 * self.deviation > np.arcsinh(_FEWEST_READS)

    @property
    def needs_view(self) -> bool:
        """Whether a column's result depends on the patient's other columns."""
        return bool(len(self.reference) or len(self.rank_values))

    def mean_and_scale(self, which: NDArray[np.intp] | int) -> tuple[Floats, Floats]:
        """Return what turns some kept columns, whose gain is not 0, into z-scores."""
        scale = 1 / self.gain[which]
        mean = self.centre[which] + self.fill[which] * scale
        return mean, scale / _RANGE_IN_DEVIATIONS if self.method == "minmax" else scale

    def ranked(self, block: Values) -> Values:
        """Rank within patients, if this view is ranked. The other methods take the result."""
        if not len(self.rank_values):
            return block
        return rank_within_patients(block, self.used, self.rank_values)

    def z_scores(self, block: Values, which: NDArray[np.intp]) -> Values:
        """Return some of the kept columns as capped z-scores, whatever the method; 0 if blank."""
        mean, scale = self.mean_and_scale(which)
        probe = self.changed(method="auto", caps=(-CLIP, CLIP), stretch=1, kept=self.kept[which])
        probe.centre, probe.gain, probe.fill = mean, 1 / scale, np.zeros(len(which))
        out = np.empty((len(which), len(block)), dtype=np.float32)
        # A value that has no logarithm is far out, so the checks can say that the scale is another.
        probe.transform(np.maximum(block, -0.999) if self.log == "log1p" else block, out)
        return out.T

    def transform(self, block: Values, out: Values) -> None:
        """Write the kept columns, scaled and imputed, to ``out`` (features × patients)."""
        # A patient or two are done before numba would have started.
        few = len(block) < FEWEST_PATIENTS and not rescale.is_loaded
        write = np.errstate(all="ignore")(rescale.interpreted) if few else rescale
        for at, columns in self._chunks(block[:, as_index(self.kept)], self._depth(block)):
            target = out[at]
            write(columns, self.centre[at], self.gain[at], self.fill[at], *self.caps, target)
            if self.method in ("tanh", "arcsinh"):
                getattr(np, self.method)(target, out=target)
            if self.method == "rank":
                for j in np.flatnonzero(self.gain[at]):
                    target[j] = _ranks(columns[j], self.quantiles[at][j])
            if self.stretch != 1:
                target *= self.stretch

    def restore(self, scaled: Values, block: Values) -> Floats:
        """Undo ``transform``. Counts get the usual depth, and ranks the values in ``block``."""
        values = scaled / self.stretch
        if self.method == "arcsinh":
            values = np.sinh(values)
        elif self.method == "tanh":
            values = np.arctanh(values.clip(-0.999, 0.999))
        values = self.centre + values.clip(*self.caps) / np.where(self.gain > 0, self.gain, np.inf)
        for j in np.flatnonzero(self.gain) if self.method == "rank" else ():
            ranks = _ranks(self.quantiles[j], self.quantiles[j])
            values[:, j] = np.interp(scaled[:, j], ranks, self.quantiles[j])
        if len(self.rank_values):
            shares = (np.arange(len(self.rank_values)) + 0.5) / len(self.rank_values)
            return np.interp(values, self.rank_values, np.nanquantile(block[:, self.used], shares))
        low = np.floor(self.centre)
        values = np.where(self.binary, values.clip(low, low + 1), values)
        if self.log is None:
            return values
        return np.expm1(values) if self.log == "log1p" else np.sinh(values.clip(min=0))

    def describe(self) -> pd.DataFrame:
        """Return the kept columns' rows of ``ViewScaler.describe_columns``."""
        before = self.log or ""
        if len(self.rank_values):
            before = "rank within patient"
        elif len(self.reference):
            before = "arcsinh of depth-corrected counts"
        used = self.gain > 0
        rows = {
            "kind": np.where(used, "number", "unused"),
            "before": before,
            "needs_view": self.needs_view,
            "centre": np.where(used, self.centre, np.nan),
            "scale": 1 / np.where(used, self.gain * self.stretch, np.nan),
            "after": _AFTER.get(self.method, ""),
            "lower": self.caps[0] * self.stretch,
            "upper": self.caps[1] * self.stretch,
            "blank": self.fill,
            "low": np.where(self.binary, np.floor(self.centre), np.nan),
        }
        return pd.DataFrame(rows)

    def _detect_abundances(self, block: Values) -> None:
        sample = _sample(block)
        if (sample < 0).any() or not (sample > 50).any():
            return
        sample = sample[:, (sample > 0).any(axis=0)].astype(np.float64)
        centred = sample - np.nanmean(sample, axis=0)
        squares = centred * centred
        skewed = np.nanmean(squares * centred, axis=0) > 0.5 * np.nanmean(squares, axis=0) ** 1.5
        self.counts = kind_of(sample) != "decimals" and not _has_ceiling(sample)
        if self.counts or skewed.mean() >= 0.5:
            self.log = "arcsinh"

    def _choose_reference(self, block: Values, fewest: int) -> None:
        """Choose well-covered features, for the median of ratios (Anders and Huber, 2010)."""
        block = block[:: every(len(block), _SAMPLE_ROWS)]
        failed = np.fmax.reduce(block, axis=1) <= 0  # a sample with no reads at all
        floor = np.fmin.reduce(block[~failed] if failed.any() else block, axis=0)
        floor = np.nan_to_num(floor)
        best = np.argsort(-floor, kind="stable")[:_SAMPLE_COLUMNS]
        best = np.sort(best[floor[best] > 0])
        best = best[(block[:, best] > 0).sum(axis=0) >= max(fewest, FEWEST_PATIENTS)]
        if len(best) >= 20:
            self.reference = best
            self.reference_level = np.nanmean(_log_positive(block[:, best]), axis=0)

    def _depth(self, block: Values) -> Values | None:
        """Return each patient's sequencing depth relative to the training patients'."""
        if not len(self.reference):
            return None
        depth = np.empty(len(block), dtype=block.dtype)
        for start in range(0, len(block), _SAMPLE_ROWS):
            at = slice(start, start + _SAMPLE_ROWS)
            ratios = _log_positive(block[at, self.reference]) - self.reference_level
            depth[at] = np.exp(np.nan_to_num(_row_medians(ratios)))
        return depth

    def _chunks(self, block: Values, depth: Values | None) -> Iterator[tuple[slice, Values]]:
        for at, columns in column_chunks(block):
            if self.log is not None:
                if self.log == "log1p" and (columns <= -1).any():
                    raise ValueError("log1p needs values above -1. Name only the count views.")
                log = np.log1p if self.log == "log1p" else arcsinh
                columns = log(columns if depth is None else columns / depth)
                columns.flags.writeable = False
            yield at, columns


def even_rows(ids: pd.Index, block: NDArray[Any]) -> tuple[NDArray[np.intp] | slice, int]:
    """Return rows in which each patient weighs the same, and how many of them each patient has.

    A patient's start–stop rows are one row if they are all alike, and else an even spread.
    """
    if ids.is_unique:
        return slice(None), 1
    patient = ids.factorize(use_na_sentinel=False)[0]
    order, sizes = np.argsort(patient, kind="stable"), np.bincount(patient)
    starts = np.cumsum(sizes) - sizes
    if np.array_equal(block, block[order[starts]][patient], equal_nan=True):
        return order[starts], 1
    each = min(sizes.max(), ceil(2 * sizes.mean()))
    steps = np.rint(np.outer(sizes - 1, np.linspace(0, 1, each))).astype(np.intp)
    return order[(starts[:, None] + steps).ravel()], int(each)


def every(length: int, most: int) -> int:
    """Return the step that leaves at most ``most`` of ``length`` items."""
    return max(ceil(length / most), 1)


def _sample(block: Values) -> Values:
    return block[:: every(len(block), _SAMPLE_ROWS), :: every(block.shape[1], _SAMPLE_COLUMNS)]


def kind_of(block: Values) -> str:
    """Say whether a view holds ``decimals``, ``whole`` numbers, or a few of those: ``calls``."""
    values = _sample(block)
    if (values > np.floor(values)).any():
        return "decimals"
    span = np.nanmax(values, initial=0) - np.nanmin(values, initial=0)
    return "calls" if span < _CALLS else "whole"


def normal_quantiles(count: int) -> Floats:
    """Return the values that ``count`` ranks have in a standard normal distribution."""
    return ndtri((np.arange(count) + 0.5) / count)


def varying(block: Values) -> NDArray[np.bool_]:
    """Say which columns hold more than one value."""
    return np.fmin.reduce(block, axis=0) < np.fmax.reduce(block, axis=0)


def arcsinh(values: Values) -> Values:
    """Return arcsinh by way of log: without AVX-512, NumPy's own adds 15% to an ``auto`` fit."""
    size = np.abs(values)
    if np.fmax.reduce(size, axis=None) > 1e18:  # its square would overflow
        return np.arcsinh(values)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), values)


def _has_ceiling(whole_numbers: Floats) -> bool:
    """Tell percentages, H-scores (0 to 300) and thousandths from counts, which have a long tail."""
    top = np.nanmax(whole_numbers)
    if not (240 < top <= 300 or 700 < top <= 1000):
        return bool(top <= 100)
    return bool(np.nanquantile(whole_numbers, 0.99) > 0.75 * top)


def _log_positive(values: Values) -> Floats:
    return np.log(np.where(values > 0, values, np.nan), dtype=np.float64)


def _row_medians(values: Floats) -> Floats:
    """Return the median of each row's known values by one sort; nanmedian would loop."""
    ordered, rows = np.sort(values, axis=1), np.arange(len(values))
    count = (~np.isnan(values)).sum(axis=1)
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2


def _quantiles(columns: Values) -> Values:
    """Return evenly spaced order statistics of each row."""
    last = np.maximum((~np.isnan(columns)).sum(axis=1) - 1, 0)
    where = np.rint(np.outer(last, np.linspace(0, 1, _QUANTILES))).astype(np.intp)
    return np.take_along_axis(np.sort(columns, axis=1), where, axis=1)


def _ranks(values: Values, quantiles: Values) -> Floats:
    """Return mid-ranks among the quantiles, scaled to mean 0 and variance 1 when untied."""
    knots, first, count = np.unique(quantiles, return_index=True, return_counts=True)
    rank = np.interp(values, knots, (first + count / 2) / _QUANTILES)
    return np.nan_to_num((rank - 0.5) * np.sqrt(12))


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
        table[at, SCALE] = _row_medians(np.where(departures != 0, np.abs(departures), np.nan)) / 2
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
