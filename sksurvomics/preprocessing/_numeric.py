"""Scaling of one numeric view."""

from collections.abc import Iterator
from typing import Any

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
    describe,
    rescale,
)

_QUANTILES = 101
_DEPTH_FEATURES = 100  # fewer counts are a panel whose total is itself the signal
_SAMPLE = 1000  # columns that decide what kind of view this is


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
    log1p : bool
        Whether to take log(1 + x) first.
    max_features : int, optional
        How many of the most variable columns to keep.
    detect_counts : bool
        Whether ``"auto"`` may treat the view as abundances.
    """

    def __init__(
        self,
        block: NDArray[Any],
        method: str,
        log1p: bool,
        max_features: int | None,
        detect_counts: bool = True,
    ):
        self.method, self.log = method, "log1p" if log1p else None
        self.reference = np.zeros(0, dtype=np.intp)
        self.reference_level = np.zeros(0)
        if method == "auto" and detect_counts and not log1p:
            self._detect_abundances(block)
        table = np.empty((block.shape[1], 5))
        for at, columns in self._chunks(block, self._depth(block)):
            table[at, LOW], table[at, HIGH] = np.fmin.reduce(columns, 1), np.fmax.reduce(columns, 1)
            if np.isinf(table[at, LOW : HIGH + 1]).any():
                raise InfiniteValueError
            describe(columns, method == "auto", table[at])
        self.kept = np.arange(len(table))
        if max_features is not None:
            self.kept = np.sort(np.argsort(-table[:, DEVIATION], kind="stable")[:max_features])
            table = table[self.kept]
        self.centre = table[:, MEAN].copy()
        scale = table[:, SCALE]
        if method == "minmax":
            self.centre, scale = np.nan_to_num(table[:, LOW]), table[:, HIGH] - table[:, LOW]
        self.gain = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
        self.fill = (table[:, MEAN] - self.centre) * self.gain
        self.quantiles = np.zeros((0, 0))
        if method == "rank":
            chunks = self._chunks(block[:, as_index(self.kept)], None)
            self.quantiles = np.vstack([_quantiles(columns) for _, columns in chunks])

    def transform(self, block: NDArray[Any], out: NDArray[Any]) -> None:
        """Write the kept columns, scaled and imputed, to ``out`` (features × patients)."""
        low, high = {"auto": (-CLIP, CLIP), "minmax": (0.0, 1.0)}.get(
            self.method, (-np.inf, np.inf)
        )
        for at, columns in self._chunks(block[:, as_index(self.kept)], self._depth(block)):
            target = out[at]
            if rescale(columns, self.centre[at], self.gain[at], self.fill[at], low, high, target):
                raise InfiniteValueError
            if self.method in ("tanh", "arcsinh"):
                getattr(np, self.method)(target, out=target)
            if self.method == "rank":
                for j in np.flatnonzero(self.gain[at]):
                    target[j] = _ranks(columns[j], self.quantiles[at][j])

    def _detect_abundances(self, block: NDArray[Any]) -> None:
        sample = block[:, :: -(-block.shape[1] // _SAMPLE)]
        if (sample < 0).any() or not (sample > 50).any() or np.isinf(sample).any():
            return
        sample = sample[:, (sample > 0).any(axis=0)].astype(np.float64)
        centred = sample - np.nanmean(sample, axis=0)
        skewed = np.nanmean(centred**3, axis=0) > 0.5 * np.nanmean(centred**2, axis=0) ** 1.5
        whole = not (sample % 1 > 0).any()
        if not whole and skewed.mean() < 0.5:
            return
        self.log = "arcsinh"
        if whole and block.shape[1] >= _DEPTH_FEATURES:
            # Median of ratios (Anders and Huber, 2010), on well-covered features.
            failed = np.fmax.reduce(block, axis=1) <= 0  # a sample with no reads at all
            floor = np.fmin.reduce(block[~failed] if failed.any() else block, axis=0)
            floor = np.nan_to_num(floor, posinf=0)
            best = np.argsort(-floor, kind="stable")[:_SAMPLE]
            if len(best := np.sort(best[floor[best] > 0])) >= 20:
                self.reference = best
                self.reference_level = np.nanmean(_log_positive(block[:, best]), axis=0)

    def _depth(self, block: NDArray[Any]) -> NDArray[Any] | None:
        """Return each patient's sequencing depth relative to the training patients'."""
        if not len(self.reference):
            return None
        # One sort for all patients: nanmedian would loop over them.
        ratios = np.sort(_log_positive(block[:, self.reference]) - self.reference_level, axis=1)
        count, rows = (~np.isnan(ratios)).sum(axis=1), np.arange(len(ratios))
        ratio = (ratios[rows, (count - 1) // 2] + ratios[rows, count // 2]) / 2
        return np.exp(np.nan_to_num(ratio, posinf=0)).astype(block.dtype)

    def _chunks(
        self, block: NDArray[Any], depth: NDArray[Any] | None
    ) -> Iterator[tuple[slice, NDArray[Any]]]:
        for at, columns in column_chunks(block):
            if self.log is not None:
                if self.log == "log1p" and (columns <= -1).any():
                    raise ValueError("log1p needs values above -1. Name only the count views.")
                log = np.log1p if self.log == "log1p" else arcsinh
                columns = log(columns if depth is None else columns / depth)
                columns.flags.writeable = False
            yield at, columns


def arcsinh(values: NDArray[Any]) -> NDArray[Any]:
    """Return arcsinh by way of log: without AVX-512, NumPy's own adds 15% to an ``auto`` fit."""
    size = np.abs(values)
    if np.fmax.reduce(size, axis=None) > 1e18:  # its square would overflow
        return np.arcsinh(values)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), values)


def _log_positive(values: NDArray[Any]) -> NDArray[np.float64]:
    return np.log(np.where(values > 0, values, np.nan), dtype=np.float64)


def _quantiles(columns: NDArray[Any]) -> NDArray[Any]:
    """Return evenly spaced order statistics of each row."""
    last = np.maximum((~np.isnan(columns)).sum(axis=1) - 1, 0)
    where = np.rint(np.outer(last, np.linspace(0, 1, _QUANTILES))).astype(np.intp)
    return np.take_along_axis(np.sort(columns, axis=1), where, axis=1)


def _ranks(values: NDArray[Any], quantiles: NDArray[Any]) -> NDArray[np.float64]:
    """Return mid-ranks among the quantiles, scaled to mean 0 and variance 1 when untied."""
    knots, first, count = np.unique(quantiles, return_index=True, return_counts=True)
    rank = np.interp(values, knots, (first + count / 2) / _QUANTILES)
    return np.nan_to_num((rank - 0.5) * np.sqrt(12))
