"""Scaling of one numeric view."""

from collections.abc import Iterator
from copy import copy

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import as_index, column_chunks
from sksurvomics.preprocessing._moments import (
    CLIP,
    DEVIATION,
    HIGH,
    LOW,
    MEAN,
    SCALE,
    Floats,
    Values,
    describe,
    rescale,
)
from sksurvomics.preprocessing._ranks import rank_within_patients

FEWEST_PATIENTS = 5  # a summary of fewer would give their values away
_QUANTILES = 101
_DEPTH_FEATURES = 100  # fewer counts are a panel whose total is itself the signal
_SAMPLE_COLUMNS, _SAMPLE_ROWS = 1000, 2000  # these decide what kind of view this is
_RANGE_IN_DEVIATIONS = 5  # of a few hundred normal values


class InfiniteValueError(ValueError):
    """Raised from inside a view, for the caller to name the columns."""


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
    rank_values : ndarray, optional
        If given, each patient's values are replaced by these, in the order of their ranks. Raw
        counts are corrected for depth instead.
    fewest : int
        Nothing is learned from a column with fewer values.

    Attributes
    ----------
    kept : ndarray
        The columns that are written.
    centre, gain, fill : ndarray
        A kept column becomes ``(x - centre) * gain``, or ``fill`` where it is blank.
    used : ndarray of shape (p,)
        The columns that are read, if patients are ranked.
    stretch : float
        A last factor on every column, which makes up for absent ones.
    missing : bool
        Whether the view counts as missing for every patient.
    ranges, values, n_patients, risk_variance
        What ``summarise`` found of the training patients, for the checks of new ones.
    """

    def __init__(
        self,
        block: Values,
        method: str,
        log: str | None = None,
        correct_depth: bool = True,
        rank_values: Floats | None = None,
        fewest: int = FEWEST_PATIENTS,
    ):
        self.method, self.log = method, "log1p" if log == "log1p" else None
        self.reference, self.reference_level = np.zeros(0, dtype=np.intp), np.zeros(0)
        self.rank_values, self.used = np.zeros(0), np.zeros(0, dtype=bool)
        self.stretch, self.missing = 1.0, False
        self.ranges: dict[str, tuple[float, float]] | None = {}  # None: nothing is checked
        self.values: str | None = None
        self.n_patients, self.risk_variance = 0, 0.0
        if log == "detect":
            self._detect_abundances(block, correct_depth)
        if rank_values is not None and not len(self.reference):
            self.log, self.rank_values, self.used = None, rank_values, varying(block)
        self._fit(self.ranked(block), fewest)

    def _fit(self, block: Values, fewest: int) -> None:
        table = np.empty((block.shape[1], 5))
        for at, columns in self._chunks(block, self._depth(block)):
            table[at, LOW], table[at, HIGH] = np.fmin.reduce(columns, 1), np.fmax.reduce(columns, 1)
            if np.isinf(table[at, LOW : HIGH + 1]).any():
                raise InfiniteValueError
            describe(columns, self.method == "auto", fewest, table[at])
        self.kept, self.deviation = np.arange(len(table)), table[:, DEVIATION].copy()
        self.centre, scale = table[:, MEAN].copy(), table[:, SCALE]
        if self.method == "minmax":
            self.centre, scale = np.nan_to_num(table[:, LOW]), table[:, HIGH] - table[:, LOW]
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
        for name in "kept", "centre", "gain", "fill", "deviation", "quantiles":
            setattr(part, name, getattr(self, name)[which])
        return part

    @property
    def caps(self) -> tuple[float, float]:
        """The least and the greatest value of ``(x - centre) * gain`` that is written."""
        return {"auto": (-CLIP, CLIP), "minmax": (0.0, 1.0)}.get(self.method, (-np.inf, np.inf))

    def mean_and_scale(self, which: NDArray[np.intp] | int) -> tuple[Floats, Floats]:
        """Return what turns some kept columns, whose gain is not 0, into z-scores."""
        scale = 1 / self.gain[which]
        mean = self.centre[which] + self.fill[which] * scale
        return mean, scale / _RANGE_IN_DEVIATIONS if self.method == "minmax" else scale

    def ranked(self, block: Values) -> Values:
        """Rank within patients, if this view is ranked. The other methods take the result."""
        if not len(self.rank_values):
            return block
        if np.isinf([np.fmin.reduce(block, None), np.fmax.reduce(block, None)]).any():
            raise InfiniteValueError
        return rank_within_patients(block, self.used, self.rank_values)

    def logged(self, block: Values, which: NDArray[np.intp]) -> Floats:
        """Return some of the kept columns as they are just before they are centred."""
        chunks = self._chunks(block[:, self.kept[which]], self._depth(block))
        return np.vstack([columns for _, columns in chunks], dtype=np.float64).T

    def transform(self, block: Values, out: Values) -> None:
        """Write the kept columns, scaled and imputed, to ``out`` (features × patients)."""
        # A patient or two are done before numba would have started.
        few = len(block) < FEWEST_PATIENTS and not rescale.is_loaded
        write = np.errstate(all="ignore")(rescale.interpreted) if few else rescale
        for at, columns in self._chunks(block[:, as_index(self.kept)], self._depth(block)):
            target = out[at]
            if write(columns, self.centre[at], self.gain[at], self.fill[at], *self.caps, target):
                raise InfiniteValueError
            if self.method in ("tanh", "arcsinh"):
                getattr(np, self.method)(target, out=target)
            if self.method == "rank":
                for j in np.flatnonzero(self.gain[at]):
                    target[j] = _ranks(columns[j], self.quantiles[at][j])
            if self.stretch != 1:
                target *= self.stretch

    def _detect_abundances(self, block: Values, correct_depth: bool) -> None:
        block = block[:: -(-len(block) // _SAMPLE_ROWS)]
        sample = block[:, :: -(-block.shape[1] // _SAMPLE_COLUMNS)]
        if (sample < 0).any() or not (sample > 50).any() or np.isinf(sample).any():
            return
        sample = sample[:, (sample > 0).any(axis=0)].astype(np.float64)
        centred = sample - np.nanmean(sample, axis=0)
        squares = centred * centred
        skewed = np.nanmean(squares * centred, axis=0) > 0.5 * np.nanmean(squares, axis=0) ** 1.5
        counts = not (sample % 1 > 0).any() and not _has_ceiling(sample)
        if not counts and skewed.mean() < 0.5:
            return
        self.log = "arcsinh"
        if counts and correct_depth and block.shape[1] >= _DEPTH_FEATURES:
            # Median of ratios (Anders and Huber, 2010), on well-covered features.
            failed = np.fmax.reduce(block, axis=1) <= 0  # a sample with no reads at all
            floor = np.fmin.reduce(block[~failed] if failed.any() else block, axis=0)
            floor = np.nan_to_num(floor, posinf=0)
            best = np.argsort(-floor, kind="stable")[:_SAMPLE_COLUMNS]
            best = np.sort(best[floor[best] > 0])
            if len(best := best[(block[:, best] > 0).sum(axis=0) >= FEWEST_PATIENTS]) >= 20:
                self.reference = best
                self.reference_level = np.nanmean(_log_positive(block[:, best]), axis=0)

    def _depth(self, block: Values) -> Values | None:
        """Return each patient's sequencing depth relative to the training patients'."""
        if not len(self.reference):
            return None
        depth = np.empty(len(block), dtype=block.dtype)
        for start in range(0, len(block), _SAMPLE_ROWS):
            at = slice(start, start + _SAMPLE_ROWS)
            # One sort for all patients: nanmedian would loop over them.
            ratios = np.sort(_log_positive(block[at, self.reference]) - self.reference_level, 1)
            count, rows = (~np.isnan(ratios)).sum(axis=1), np.arange(len(ratios))
            ratio = (ratios[rows, (count - 1) // 2] + ratios[rows, count // 2]) / 2
            depth[at] = np.exp(np.nan_to_num(ratio, posinf=0))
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
