"""Patients as tensors, and their division into batches and into the inner split."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from sksurvomics.core.views import Views

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Batch:
    """Some patients, or all of them, as a network sees them.

    Attributes
    ----------
    views : dict of str to Tensor
        For each view, the rows of the patients who have it, in order.
    has : dict of str to ndarray
        For each view, one boolean per patient. It stays on the host, so that selecting
        patients never waits for a GPU.
    extra : dict of str to Tensor
        Other values with a row per patient, such as ``time``; also read as ``batch["time"]``.
    """

    views: dict[str, Tensor]
    has: dict[str, NDArray[np.bool_]]
    extra: dict[str, Tensor]
    _masks: dict[tuple, Tensor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_views(cls, data: Views, names: Iterable[str], **extra: NDArray) -> "Batch":
        """Copy the named views of a checked ``X`` to float32; ``extra`` keeps its types."""
        views, has = {}, {}
        for view in names:
            block, has[view] = data.observed(view)
            observed = block if has[view].all() else block[has[view]]
            with np.errstate(over="ignore"):
                rows = np.array(observed, dtype=np.float32, order="C")
            if block.dtype != np.float32:  # values beyond float32's range
                data.refuse_infinite(view, rows)
            views[view] = torch.from_numpy(rows)
        return cls(views, has, {k: torch.from_numpy(np.array(v)) for k, v in extra.items()})

    def __len__(self) -> int:
        return len(next(iter(self.has.values())))

    def __getitem__(self, name: str) -> Tensor:
        return self.extra[name]

    @cached_property
    def device(self) -> torch.device:
        """Where the values are."""
        return next(iter(self.views.values())).device

    @property
    def nbytes(self) -> int:
        """Memory taken by the values."""
        return sum(values.nbytes for values in [*self.views.values(), *self.extra.values()])

    def flags(self, views: Iterable[str], dtype: torch.dtype) -> Tensor:
        """Return views × patients: 1 where the patient has the view, and otherwise 0."""
        key = dtype, *views
        if key not in self._masks:
            flags = np.array([self.has[view] for view in views], np.float32)
            self._masks[key] = self._upload(flags).to(dtype)
        return self._masks[key]

    def positions(self, *views: str) -> Tensor:
        """Return the positions of the patients who have all of these views."""
        if views not in self._masks:
            has_all = np.logical_and.reduce([self.has[view] for view in views])
            self._masks[views] = self._upload(np.flatnonzero(has_all))
        return self._masks[views]

    def spread(self, view: str, values: Tensor) -> Tensor:
        """Return a view's ``values`` with a row for every patient, zero where it is missing."""
        if values.shape[0] == len(self):
            return values
        zeros = values.new_zeros(len(self), *values.shape[1:])
        return zeros.index_copy_(0, self.positions(view), values)

    def take(self, rows: Rows) -> "Batch":
        """Return the patients at these positions."""
        positions, has = self._upload(rows), {view: has[rows] for view, has in self.has.items()}
        views = {}
        for view, x in self.views.items():
            complete = x.shape[0] == len(self)
            at = positions if complete else self._upload(self._row_in_view[view][rows[has[view]]])
            views[view] = x.index_select(0, at)
        return Batch(views, has, {k: v.index_select(0, positions) for k, v in self.extra.items()})

    def followed_by(self, other: "Batch") -> "Batch":
        """Return these patients, and then those of a batch with the same views and extras."""
        return Batch(
            {view: torch.cat([x, other.views[view]]) for view, x in self.views.items()},
            {view: np.append(has, other.has[view]) for view, has in self.has.items()},
            {name: torch.cat([values, other[name]]) for name, values in self.extra.items()},
        )

    def without(self, missing: Collection[str]) -> "Batch":
        """Return the same patients, with these views missing for all of them."""
        views = {view: x[:0] if view in missing else x for view, x in self.views.items()}
        has = {view: has & (view not in missing) for view, has in self.has.items()}
        return Batch(views, has, self.extra)

    def to(self, device: torch.device | str, dtype: torch.dtype | None = None) -> "Batch":
        """Return the batch on a device, with its views as ``dtype``."""
        device = torch.device(device)
        if dtype is None and device == self.device:
            return self
        no_wait = device.type != "cpu"
        views = {k: x.to(device, dtype, non_blocking=no_wait) for k, x in self.views.items()}
        extra = {k: x.to(device, non_blocking=no_wait) for k, x in self.extra.items()}
        return Batch(views, self.has, extra)

    @cached_property
    def _row_in_view(self) -> dict[str, Rows]:
        return {view: has.cumsum() - 1 for view, has in self.has.items()}

    def _upload(self, values: NDArray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device, non_blocking=True)

    def canonical_order(self) -> Rows:
        """Order patients by their values, so that a fit ignores the order of the rows."""
        blocks = [self.spread(view, _fingerprint(x)) for view, x in self.views.items()]
        blocks += [_fingerprint(values.reshape(len(self), -1)) for values in self.extra.values()]
        return np.lexsort([*self.has.values(), *(block.numpy() for block in blocks)])


def _fingerprint(x: Tensor) -> Tensor:
    """Return a number per row that differs between rows that differ."""
    x = x if x.is_floating_point() else x.double()
    mix = np.random.default_rng(0).random(x.shape[1])
    # Unlike BLAS, einsum rounds a row the same wherever it stands.
    return torch.from_numpy(np.einsum("ij,j->i", x.numpy(), mix.astype(x.numpy().dtype)))


@dataclass(frozen=True)
class Batches:
    """Near-equal batches of some rows of a table, drawn anew on every pass.

    No batch is larger than ``size`` unless another would be left with a single row.
    """

    table: Batch
    rows: Rows
    size: int
    device: torch.device
    shuffle: bool = False

    def __len__(self) -> int:
        return max(1, min(math.ceil(len(self.rows) / self.size), len(self.rows) // 2))

    def __iter__(self) -> Iterator[Batch]:
        rows = self.rows[torch.randperm(len(self.rows)).numpy()] if self.shuffle else self.rows
        for part in np.array_split(rows, len(self)):
            yield self.table.take(part).to(self.device)

    def kept(self) -> "Batches | list[Batch]":
        """Return these batches, but a lone one gathered once and not in every epoch."""
        return list(self) if len(self) == 1 else self


Split = tuple[Rows, Rows]


def repeated_ids(data: Views) -> Rows | None:
    """Give the rows of each patient ID one code; None unless an ID is repeated."""
    if not data.is_frame or data.X.index.is_unique:
        return None
    return pd.factorize(data.X.index, use_na_sentinel=False)[0]


def hold_out(table: Batch, labels: NDArray, patient: Rows | None, share: float, seed: int) -> Split:
    """Return training and validation positions, each with its share of every label.

    Rows with the same ``patient`` code stay together, under the highest of their labels. Every
    label keeps a patient in training. If fewer than two rows would be left on either side,
    nothing is held out.
    """
    rows = np.random.default_rng(seed).permutation(table.canonical_order())
    patient = rows if patient is None else patient[rows]
    patient_labels = pd.Series(labels[rows]).groupby(patient, sort=False).max()
    held = np.zeros(len(rows), dtype=bool)
    for label in patient_labels.unique():
        members = patient_labels.index[patient_labels == label]
        count = int(np.ceil(share * len(members) - 1e-9))
        held |= np.isin(patient, members[: min(count, len(members) - 1)])
    if min(held.sum(), (~held).sum()) < 2:
        held[:] = False
    return rows[~held], rows[held]
